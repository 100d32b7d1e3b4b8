"""What a table of answers needs from the user's table: each row's cells, and its notation for the choices."""

import re
from collections.abc import Callable, Mapping, Sequence
from statistics import mode
from typing import Any, NamedTuple, Self

from karna.schema import Row
from karna.tables import labels, names
from karna.tables.candidates import CandidateMapping
from karna.tables.cells import convert_to_text, parse_container
from karna.tables.choice_columns import find_correct_column
from karna.tables.choices import Choices
from karna.tables.profiles import list_texts

_ORIGIN_KEY = "karna_origin"
# The text before and after the letter of a label such as "b", "(B)" or "Option B".
_LETTER_TEMPLATE_PATTERN = re.compile(r"((?:option|choice|answer|ending)?[ _]?\(?)([a-z])([.):]?)", re.IGNORECASE)


class FormattedValue(str):
    """The displayed text of a spreadsheet's number, date or Boolean, with its `value` and `number_format`."""

    value: object
    number_format: str

    def __new__(cls, text: str, value: object = None, number_format: str = "General") -> Self:
        formatted_value = super().__new__(cls, text)
        formatted_value.value, formatted_value.number_format = value, number_format
        return formatted_value


class Origin(NamedTuple):
    """A question as its source wrote it.

    Attributes:
        location: Its file and row.
        cells: Its cells by column name, with merged and filled-down cells repeated.
        choice_names: A short name for each choice, such as "A".
        choice_labels: For each choice, what the label's column would contain if that choice were correct.
    """

    location: str
    cells: Mapping[str, Any]
    choice_names: Sequence[str]
    choice_labels: Sequence[str | int]


def get_origin(row: Row) -> Origin:
    """Return the origin that `attach_origins` gave `row`. Any other row has karna's columns, with lettered choices."""
    if isinstance(origin := row.get(_ORIGIN_KEY), Origin):
        return origin
    letters = [_get_letter(index) for index in range(len(row["choices"]))]
    cells = {name: value for name, value in row.items() if name in ("id", "context", "question")}
    cells |= dict(zip(letters, row["choices"]))
    cells["key"] = letters[row["label"]] if isinstance(row["label"], int) else row["label"]
    cells |= {name: value for name, value in row.items() if name not in (*cells, "choices", "choice_ids", "label")}
    return Origin(str(row.get("id")), cells, letters, letters)


def attach_origins(rows: Sequence[Row], mapping: CandidateMapping, choices: Sequence[Choices]) -> None:
    """Add to each of `rows` the `Origin` of the record that it was built from."""
    format_label = _infer_label_notation(rows, mapping, choices)
    columns, is_shuffled = mapping.get_columns("choices"), find_correct_column(mapping) is not None
    for row, (location, cells), row_choices in zip(rows, mapping.records, choices):
        choice_names: Sequence[str]
        choice_labels: Sequence[str | int]
        if is_shuffled:  # The answer precedes its distractors in the table, but not in the row.
            listed_texts = list_texts([parse_container(cells.get(name)) for name in columns])
            positions = {convert_to_text(text, location): number for number, text in enumerate(listed_texts, 1)}
            choice_names = [str(positions.get(text, text)) for text in row_choices.texts]
            choice_labels = row_choices.texts
        else:
            choice_names = _name_choices(columns, row_choices)
            indices = range(len(row_choices.texts))
            choice_labels = [format_label(index, row_choices) for index in indices] if format_label else choice_names
            if not row_choices.keys and len(columns) == 1 and isinstance(choice_labels[0], int):
                choice_names = list(map(str, choice_labels))
        own_cells = dict.fromkeys(mapping.columns) | dict(cells)
        row[_ORIGIN_KEY] = Origin(location, own_cells, choice_names, choice_labels)  # type: ignore[literal-required]


def _name_choices(columns: Sequence[str], choices: Choices) -> Sequence[str]:
    """Return the choices' own keys; else their columns' names, with `Option B` shortened to `B`; else letters."""
    if len(choices.keys) == len(choices.texts):
        return choices.keys
    if len(columns) < len(choices.texts):
        return [_get_letter(index) for index in range(len(choices.texts))]
    columns = columns[: len(choices.texts)]
    if columns not in names.find_series(columns).values():
        return columns
    ordinals = [series_name.ordinal for name in columns if (series_name := names.parse_series_name(name))]
    is_numbered = any(map(str.isdecimal, columns[0]))
    return [str(ordinal) if is_numbered else _get_letter(ordinal - 1) for ordinal in ordinals]


def _infer_label_notation(
    rows: Sequence[Row], mapping: CandidateMapping, choices: Sequence[Choices]
) -> Callable[[int, Choices], str | int] | None:
    """Return the function that writes a choice's index as the label's column does, if there is such a column."""
    columns = mapping.get_columns("label")
    labeled_indices = [index for index, row in enumerate(rows) if isinstance(row["label"], int)]
    if len(columns) != 1 or columns == mapping.get_columns("choices") or not labeled_indices:
        return None
    raw_labels = [
        labels.RawLabel("", mapping.records[index].cells.get(columns[0]), choices[index]) for index in labeled_indices
    ]
    expected_labels = [rows[index]["label"] for index in labeled_indices]
    labels_by_format = labels.find_fitting_labels(raw_labels, labels.get_label_formats(None, None))
    label_format = next((name for name, values in labels_by_format.items() if values == expected_labels), None)
    if label_format in (labels.ZERO_BASED, labels.ONE_BASED):
        return lambda index, _: index + (label_format == labels.ONE_BASED)
    if label_format == labels.TEXT:
        return lambda index, row_choices: row_choices.texts[index]
    if label_format is None or raw_labels[0].choices.keys:
        return None
    match = _LETTER_TEMPLATE_PATTERN.fullmatch(mode(str(raw_label.cell).strip() for raw_label in raw_labels))
    prefix, letter, suffix = match.groups() if match else ("", "A", "")
    return lambda index, _: prefix + (_get_letter(index) if letter.isupper() else _get_letter(index).lower()) + suffix


def _get_letter(index: int) -> str:
    """Return A to Z, then AA, AB and so on."""
    return (_get_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
