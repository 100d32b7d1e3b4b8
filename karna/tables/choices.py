"""Read the choices of each record, with the keys and correctness flags that they carry."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from karna.errors import KarnaError
from karna.schema import convert_to_python
from karna.tables import names
from karna.tables.cells import convert_to_score, convert_to_text, is_blank, parse_container
from karna.tables.table import Record

_TEXT_FIELDS = ("text", "choices", "choice", "options", "option", "content", "answer", "answers", "value")
_KEY_FIELDS = ("label", "labels", "key", "letter", "id")
_FLAG_WORDS = frozenset("label labels score scores target targets answer true key points fraction weight".split())  # noqa: SIM905


class Choices(NamedTuple):
    """The choices of one question.

    Attributes:
        texts: The text of each choice.
        keys: What the data calls each choice, such as "A", or nothing.
        scores: The correctness flag or score of each choice, or nothing.
    """

    texts: list[str]
    keys: Sequence[str] = ()
    scores: Sequence[float] = ()


def read_choices(
    records: Sequence[Record], columns: Sequence[str], correct_column: str | None = None
) -> list[Choices]:
    """Read the choices of every record.

    Args:
        records: The table's records.
        columns: A column for each choice, or one that holds them all, which may have another name in some records.
        correct_column: The one of `columns` that always holds the correct answer, if the others hold distractors.
    """
    if correct_column:
        return [_mix_distractors(record, columns, correct_column) for record in records]
    if not _find_filled_column(records[0], columns):
        cell_lists = ([record.cells.get(name) for name in columns] for record in records)
        return [Choices(_convert_to_texts(cells, record.location)) for record, cells in zip(records, cell_lists)]
    # `{"1": 0, "2": 1}` alone could map keys to texts or texts to flags, so the whole column decides.
    field_lists = [_split_fields(record, _find_filled_column(record, columns) or columns[0]) for record in records]
    field_names = dict.fromkeys(name for fields in field_lists for name in fields if name != "text")
    if "mapped value" in field_names:
        _orient_mappings([fields for fields in field_lists if "mapped value" in fields])
        field_names = {"key": None, "score": None}
    flag_field = _find_flag_field(field_lists, list(field_names), records[0].location)
    key_field = next((name for name in _KEY_FIELDS if name in field_names and name != flag_field), "")
    return [
        _build_choices(fields["text"], fields.get(key_field, ()), fields.get(flag_field, ()), record.location)
        for record, fields in zip(records, field_lists)
    ]


def _split_fields(record: Record, column: str) -> dict[str, Sequence[Any]]:
    """Convert any form of one cell to a list per field, with the choices themselves under `text`."""
    cell = record.cells.get(column)
    container = parse_container(cell)
    if isinstance(container, list | tuple):
        if not container or not all(isinstance(item, Mapping) for item in container):
            return {"text": container}
        field_names = dict.fromkeys(name for item in container for name in item)
        container = {name: [item.get(name) for item in container] for name in field_names}
    if isinstance(container, Mapping):
        fields = {str(name).casefold(): parse_container(value) for name, value in container.items()}
        list_fields = {name: value for name, value in fields.items() if isinstance(value, list | tuple)}
        if text_field := next((name for name in _TEXT_FIELDS if name in list_fields), None):
            texts = list_fields.pop(text_field)
            return {**list_fields, "text": texts}
        if all(isinstance(value, str | int | float | None) for value in container.values()):
            return {"key": list(container), "mapped value": list(container.values())}
    raise KarnaError(
        f'{record.location}: {cell!r:.80} in column {column!r} is not a list of choices. Write ["one", "two"], '
        '[{"text": "one", "correct": true}, ...] or {"A": "one", "B": "two"} with distinct keys, '
        "or use a column for each."
    )


def _orient_mappings(field_lists: list[dict[str, Sequence[Any]]]) -> None:
    """Rename the fields of `{key: text}` or `{text: score}` cells."""

    def has_enumerated_keys(fields: dict[str, Sequence[Any]]) -> bool:
        pairs = [(key, value) for key, value in zip(fields["key"], fields["mapped value"]) if value is not None]
        values = [value for _, value in pairs]
        has_repeated_flags = len(set(values)) < len(values) and set(values) == {0, 1}
        key_series = names.find_series(str(key) for key, _ in pairs).values()
        return [len(series) for series in key_series] == [len(pairs)] and not has_repeated_flags

    values = [value for fields in field_lists for value in fields["mapped value"] if value is not None]
    has_scores = all(not isinstance(value, str) or value.lower() in ("0", "1", "true", "false") for value in values)
    maps_texts_to_scores = has_scores and not all(map(has_enumerated_keys, field_lists))
    for fields in field_lists:
        mapped_values = fields.pop("mapped value")
        if maps_texts_to_scores:
            # Arrow gives each row the keys of all rows, with None for those that it lacks.
            scores = {text: score for text, score in zip(fields.pop("key"), mapped_values) if score is not None}
            fields.update(text=list(scores), score=list(scores.values()))
        else:
            fields["text"] = mapped_values


def _find_flag_field(field_lists: list[dict[str, Sequence[Any]]], field_names: list[str], location: str) -> str:
    """Return the field that says which choices are correct, or "" if there is none."""
    for name in sorted(field_names, key=lambda name: not names.suggests_correctness(name)):
        value_lists = [fields[name] for fields in field_lists if name in fields]
        values = [value for value_list in value_lists for value in value_list if not is_blank(value)]
        if names.suggests_correctness(name) and not names.is_answer_revealing(name):
            return name
        if not values or any(convert_to_score(value) is None for value in values):
            continue
        are_booleans = all(isinstance(value, bool) for value in values)
        if _FLAG_WORDS.intersection(names.split_words(name)):
            are_keys = name in _KEY_FIELDS and not are_booleans and all(map(_is_numbering, value_lists))
            if not are_keys:
                return name
        elif are_booleans and not names.is_answer_revealing(name) and "label" not in field_names:
            raise KarnaError(
                f"{location}: the choices have the flag {name!r}, which may or may not mean correct. "
                'Rename it to "correct", or remove it.'
            )
    return ""


def _is_numbering(values: Sequence[object]) -> bool:
    numbers = [convert_to_score(value) or 0 for value in values]
    return max(numbers, default=0) > 1 or numbers == [0, 1]


def _build_choices(cells: Sequence[object], keys: Sequence[object], flags: Sequence[object], location: str) -> Choices:
    texts = _convert_to_texts(cells, location, allow_empty_text=True)
    if not keys and not flags:
        return Choices(texts)
    key_texts = [convert_to_text(key, location) for key in keys if key is not None]
    if all(map(is_blank, flags)):
        return Choices(texts, key_texts)
    scores = [0.0 if is_blank(flag) else convert_to_score(flag) for flag in flags]
    # NaN is rejected when the label is read, so that an invalid flag does not prevent prediction.
    is_valid = None not in scores and len(scores) == len(cells)
    return Choices(texts, key_texts, [score or 0.0 for score in scores[: len(texts)]] if is_valid else [float("nan")])


def _convert_to_texts(cells: Sequence[object], location: str, allow_empty_text: bool = False) -> list[str]:
    texts = [convert_to_text(cell, location) for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts and (not allow_empty_text or None in cells[: len(texts)]):
        raise KarnaError(f"{location}: choice {texts.index('') + 1} is empty, but a later one is not. Fill the gap.")
    return texts


def _mix_distractors(record: Record, columns: Sequence[str], correct_column: str) -> Choices:
    """Order the correct answers and their distractors by a hash, so that no position reveals the answer."""
    texts_by_column = {}
    for name in columns:
        cell = record.cells.get(name)
        # In a single answer, "[1, 2]" is text.
        container = parse_container(cell) if names.is_plural(name) else convert_to_python(cell)
        items = container if isinstance(container, list | tuple) else [cell]
        texts_by_column[name] = [text for item in items if (text := convert_to_text(item, record.location))]
    if not (correct_texts := texts_by_column[correct_column]):
        raise KarnaError(f"{record.location}: the correct answer in column {correct_column!r} is empty. Fill it in.")
    texts = sorted(text for column_texts in texts_by_column.values() for text in column_texts)
    salt = ascii(texts)
    texts.sort(key=lambda text: hashlib.sha256(f"{salt}{text!a}".encode()).digest())
    correct_indices = set(map(texts.index, correct_texts))
    return Choices(texts, scores=[float(index in correct_indices) for index in range(len(texts))])


def _find_filled_column(record: Record, columns: Sequence[str]) -> str | None:
    """Return the column that holds all of a record's choices, if there is one."""
    if len(columns) == 1:
        return columns[0]
    filled_columns = [name for name in columns if not is_blank(record.cells.get(name))]
    is_list = len(filled_columns) == 1 and isinstance(record.cells[filled_columns[0]], list | Mapping)
    return filled_columns[0] if is_list else None
