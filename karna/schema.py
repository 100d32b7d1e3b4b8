"""The row that every reader yields and every head reads."""

import hashlib
import json
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NotRequired, TypedDict, cast

from karna.errors import KarnaError
from karna.utils.delimited import MAX_FIELD_LENGTH, normalize_whitespace

Label = int | list[float] | None


class Row(TypedDict):
    """One validated question. A row also keeps any other columns of its source.

    `label` is the zero-based index of the correct choice, a probability per choice, or None. `instance_id`,
    `question_id` and `choice_ids` are the ids in COIN or SemEval XML. The control `shuffled_knowledge` adds
    `shuffle_seed`.
    """

    id: NotRequired[str]
    context: str
    question: str
    choices: list[str]
    label: Label
    question_type: str | None
    knowledge: NotRequired[list[list[str]] | None]
    weight: NotRequired[float | None]
    instance_id: NotRequired[str]
    question_id: NotRequired[str]
    choice_ids: NotRequired[list[str]]
    shuffle_seed: NotRequired[int]


COLUMNS = ("id", "context", "question", "choices", "label", "question_type")
MAX_CHOICES = 1000
_HASHED_COLUMNS = ("context", "question", "choices", "label", "knowledge")
# Probabilities that were rounded to two decimals do not sum to exactly 1.
_PROBABILITY_SUM_TOLERANCE = 0.03
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


def validate_row(record: Mapping[str, Any], location: str, min_choice_count: int = 2) -> Row:
    """Validate a record that has karna's columns, and fill in the optional ones.

    Args:
        record: A mapping with `choices`, and `context` or `question`.
        location: The record's file and row, for error messages.
        min_choice_count: The fewest choices that a question may have.

    Returns:
        A new row, which keeps the other keys of `record`.

    Raises:
        KarnaError: If the record cannot be scored.
    """
    choices = convert_to_python(record.get("choices"))
    if not isinstance(choices, list | tuple):
        raise KarnaError(
            f"{location}: no list of `choices`. Pass each row as a dict with that key, "
            "or read other shapes with karna.load_dataset."
        )
    if not min_choice_count <= len(choices) <= MAX_CHOICES:
        raise KarnaError(
            f"{location}: {len(choices)} choice(s). A question must have {min_choice_count} to {MAX_CHOICES}."
        )
    if "context" not in record and "question" not in record:
        raise KarnaError(f"{location}: neither `context` nor `question` is among {list(record)}. Add one.")
    context, question, question_type = record.get("context"), record.get("question"), record.get("question_type")
    row = {
        **record,
        "context": "" if is_missing(context) else _validate_text(context, location),
        "question": "" if is_missing(question) else _validate_text(question, location),
        "choices": [_validate_text(choice, location) for choice in choices],
        "label": validate_label(record.get("label"), len(choices), location),
        "question_type": None if is_missing(question_type) else _validate_text(str(question_type), location) or None,
    }
    if isinstance(record.get("id"), str):
        _validate_text(record["id"], location)
    if "knowledge" in record:
        row["knowledge"] = _validate_knowledge(record["knowledge"], len(choices), location)
    return cast(Row, row)


def validate_label(label: object, choice_count: int, location: str) -> Label:
    """Validate an index or a list of probabilities.

    Args:
        label: A zero-based index; a probability, or a flag of 0 or 1, per choice; or None, NaN, -1 or "" for no label.
        choice_count: The number of choices.
        location: The row's file and number, for error messages.

    Returns:
        The index, probabilities that sum to 1, or None.
    """
    label = convert_to_python(label)
    if is_missing(label) or label in (-1, ""):
        return None
    if isinstance(label, list | tuple):
        return _validate_probabilities(label, choice_count, location)
    if isinstance(label, bool) or not isinstance(label, Real) or label not in range(choice_count):
        raise KarnaError(
            f"{location}: label {label!r:.80} matches none of the {choice_count} choices. "
            f"Use an index from 0 to {choice_count - 1}."
        )
    return int(float(label))


def convert_scores_to_label(scores: Sequence[float], location: str) -> int | list[float]:
    """Return the index of the only choice with a positive score, or else the scores as probabilities."""
    if not all(0 <= score < math.inf for score in scores) or not any(scores):
        raise KarnaError(
            f"{location}: the choices are flagged {list(scores)}. "
            "Flag at least one as correct, and use no negative score."
        )
    positive_indices = [index for index, score in enumerate(scores) if score]
    if len(positive_indices) == 1:
        return positive_indices[0]
    total_score = sum(scores)
    return [score / total_score for score in scores]


def get_correct_indices(row: Row) -> list[int]:
    """Return the indices of the choices with the highest target, or none if `row` is unlabeled."""
    label = row["label"]
    if isinstance(label, list):
        highest_target = max(label)
        return [index for index, target in enumerate(label) if target == highest_target]
    return [] if label is None else [label]


def get_passage_key(row: Row) -> Hashable:
    """Return the key that groups a passage's questions. A question with no passage is grouped with its duplicates."""
    return row["context"] or (row["question"], *sorted(row["choices"]))


def hash_rows(rows: Iterable[Row], every_column: bool = False) -> str:
    """Compute a SHA-256 of rows. Finished studies are keyed on it, so its values must not change.

    Args:
        rows: The rows, in order.
        every_column: Whether to hash all columns, and not only the texts, label, knowledge and weight.

    Returns:
        The hexadecimal digest.
    """
    digest = hashlib.sha256()
    for row in rows:
        content: object
        if every_column:
            derived_columns = ("instance_id", "question_id") if "choice_ids" in row else ()  # both are part of `id`
            content = {name: value for name, value in row.items() if name not in derived_columns}
        else:
            weights = [] if row.get("weight") is None else [row["weight"]]
            content = [*map(row.get, _HASHED_COLUMNS), *weights]
        digest.update(json.dumps(content, default=lambda value: str(convert_to_python(value))).encode())
    return digest.hexdigest()


def is_missing(value: object) -> bool:
    """Return whether `value` is None or NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def convert_to_python(value: Any) -> Any:
    """Convert a NumPy or torch value to a Python scalar or list, and return any other value unchanged."""
    return value.tolist() if hasattr(value, "tolist") else value


def _validate_text(text: object, location: str) -> str:
    if not isinstance(text, str):
        raise KarnaError(f"{location}: {text!r:.80} is not text. Write it as a string.")
    if len(text) > MAX_FIELD_LENGTH:
        raise KarnaError(f"{location}: a text has over {MAX_FIELD_LENGTH:,} characters. Shorten it.")
    if text.isascii():
        return text
    if surrogate := _SURROGATE_PATTERN.search(text):
        raise KarnaError(
            f"{location}: a text contains the lone surrogate {surrogate[0]!a}, which is not valid Unicode. "
            "It is usually half of a truncated emoji: remove it."
        )
    return normalize_whitespace(text)


def _validate_probabilities(values: Sequence[object], choice_count: int, location: str) -> list[float]:
    targets = [
        float(value) for value in map(convert_to_python, values) if isinstance(value, int | float) and 0 <= value <= 1
    ]
    total = sum(targets)
    is_normalized = abs(total - 1) <= _PROBABILITY_SUM_TOLERANCE or set(targets) in ({0, 1}, {1})
    if not len(values) == len(targets) == choice_count or not is_normalized:
        raise KarnaError(
            f"{location}: label {values!r:.80} is not a probability for each of the {choice_count} choices. "
            f"Use {choice_count} numbers from 0 to 1 that sum to 1, or the index of the correct choice."
        )
    return targets if math.isclose(total, 1, abs_tol=1e-6) else [target / total for target in targets]


def _validate_knowledge(knowledge: object, choice_count: int, location: str) -> list[list[str]] | None:
    knowledge = convert_to_python(knowledge)
    if is_missing(knowledge):
        return None
    phrase_lists = list(map(convert_to_python, knowledge)) if isinstance(knowledge, list | tuple) else []
    if len(phrase_lists) != choice_count or not all(map(_is_phrase_list, phrase_lists)):
        raise KarnaError(
            f"{location}: `knowledge` must contain a list of phrases for each of the {choice_count} choices. "
            "Fix the column, or rename it."
        )
    for phrases in phrase_lists:
        _validate_text("".join(phrases), location)
    return phrase_lists


def _is_phrase_list(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(phrase, str) for phrase in value)
