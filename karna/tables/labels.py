"""Read labels as indices, letters or the answer's text, and never guess between them."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from karna.errors import KarnaError
from karna.schema import Label, convert_scores_to_label, validate_label
from karna.tables.cells import convert_to_score, convert_to_text, is_blank, parse_container
from karna.tables.choices import Choices

_NO_MATCH = -1
_UNLABELED_TEXTS = ("", "-1", "-1.0")
_PREFIX = r"(?:(?:option|choice|answer|ending)[ _]?)?"
_NUMBER_PATTERN = re.compile(r"(\d{1,9})(?:[.,]0+)?")
_LETTER_PATTERN = re.compile(_PREFIX + r"\(?([a-z])(?:[.):]\s*(.*))?", re.IGNORECASE | re.DOTALL)
_LETTER_LIST_PATTERN = re.compile(r"[A-Z](?: ?[,;] ?[A-Z])+")

ZERO_BASED, ONE_BASED, LETTER, TEXT = "label_base=0", "label_base=1", "label_format='letter'", "label_format='text'"
ALL_FORMATS = (ZERO_BASED, ONE_BASED, LETTER, TEXT)


class RawLabel(NamedTuple):
    """A label cell as it was written, with the choices that it must identify."""

    location: str
    cell: object
    choices: Choices


def get_label_formats(label_base: int | None, label_format: str | None) -> list[str]:
    """Return the label formats that the two settings allow, each named by the setting that selects it."""
    if label_base not in (None, 0, 1):
        raise KarnaError(f"label_base must be 0 or 1, got {label_base!r}.")
    if label_format not in (None, "index", "letter", "text"):
        raise KarnaError(f"label_format must be 'index', 'letter' or 'text', got {label_format!r}.")
    if label_format in ("letter", "text"):
        return [LETTER if label_format == "letter" else TEXT]
    if label_base is not None:
        return [ONE_BASED if label_base else ZERO_BASED]
    return [ZERO_BASED, ONE_BASED] if label_format else list(ALL_FORMATS)


def is_unlabeled(cell: object) -> bool:
    """Return whether `cell` is blank or -1."""
    return is_blank(cell) or (isinstance(cell, str | int | float) and str(cell).strip() in _UNLABELED_TEXTS)


def find_fitting_labels(raw_labels: Sequence[RawLabel], label_formats: Sequence[str]) -> dict[str, list[Label]]:
    """Return the labels under each of `label_formats` that fits every row."""
    labels_by_format = {}
    for label_format in label_formats:
        labels = []
        for raw_label in raw_labels:
            if (label := _convert_label(raw_label, label_format)) == _NO_MATCH:
                break
            labels.append(label)
        else:
            labels_by_format[label_format] = labels
    # Keys that the data itself gives the choices, such as ARC's "1" to "4", leave nothing to guess.
    if LETTER in labels_by_format and all(raw_label.choices.keys for raw_label in raw_labels):
        return {LETTER: labels_by_format[LETTER]}
    return labels_by_format


def compute_match_ratio(raw_labels: Sequence[RawLabel]) -> float:
    """Return the fraction of `raw_labels` that identify a choice, under the format that fits best."""

    def is_match(raw_label: RawLabel, label_format: str) -> bool:
        try:
            return _convert_label(raw_label, label_format) != _NO_MATCH
        except KarnaError:
            return False

    match_counts = [sum(is_match(raw_label, name) for raw_label in raw_labels) for name in ALL_FORMATS]
    return max(match_counts) / max(len(raw_labels), 1)


def read_labels(raw_labels: Sequence[RawLabel], label_formats: Sequence[str], source: str) -> list[Label]:
    """Return the labels under the one of `label_formats` that fits every row. Raise if none does, or two disagree."""
    labels_by_format = find_fitting_labels(raw_labels, label_formats)
    if not labels_by_format:
        raise _build_mismatch_error(raw_labels, label_formats)
    labels, *alternatives = labels_by_format.values()
    if any(alternative != labels for alternative in alternatives):
        raise KarnaError(
            f"{source}: the labels can be read in more than one way. Pass {' or '.join(labels_by_format)} "
            "to karna.load_dataset (on the command line: --label_base, --label_format)."
        )
    return labels


def decode_class_labels(raw_labels: Sequence[RawLabel], class_names: Sequence[str]) -> list[RawLabel] | None:
    """Replace class ids by their names if those identify the choices. Otherwise an id is a zero-based index."""
    if all(name.isdecimal() for name in class_names) and len(class_names) == max(
        len(raw_label.choices.texts) for raw_label in raw_labels
    ):
        return None
    names_by_id = dict(enumerate(class_names))
    named_labels = [
        raw_label._replace(cell=names_by_id.get(raw_label.cell)) if isinstance(raw_label.cell, int) else raw_label
        for raw_label in raw_labels
    ]
    return named_labels if find_fitting_labels(named_labels, [LETTER, TEXT]) else None


def _build_mismatch_error(raw_labels: Sequence[RawLabel], label_formats: Sequence[str]) -> KarnaError:
    mismatches_by_format = {
        name: [raw_label for raw_label in raw_labels if _convert_label(raw_label, name) == _NO_MATCH]
        for name in label_formats
    }
    closest_format = min(label_formats, key=lambda name: len(mismatches_by_format[name]))
    mismatch = mismatches_by_format[closest_format][0]
    return KarnaError(
        f"{mismatch.location}: label {str(mismatch.cell)!r:.80} matches none of the {len(mismatch.choices.texts)} "
        f"choices when the column is read with {closest_format}. Correct the label, or leave it empty. "
        'If the column holds no labels, pass columns={"label": None}.'
    )


def _convert_label(raw_label: RawLabel, label_format: str) -> Label:
    location, cell, choices = raw_label
    container = parse_container(cell)
    if isinstance(cell, str) and _LETTER_LIST_PATTERN.fullmatch(cell):
        container = re.findall(r"\w", cell)
    is_choice_text = isinstance(cell, str) and cell in choices.texts
    if is_choice_text or not isinstance(container, list | tuple):
        text = convert_to_text(cell, location)
        index = _INDEX_FINDERS[label_format](text, choices) if text else _NO_MATCH
        if 0 <= index < len(choices.texts):
            return index
        return None if text in _UNLABELED_TEXTS else _NO_MATCH
    if not container:
        return None
    scores = [convert_to_score(item) for item in container]
    if len(scores) == len(choices.texts) and all(score is not None and 0 <= score <= 1 for score in scores):
        return validate_label(scores, len(scores), location)
    # Any other list names each correct choice.
    correct_indices = {_INDEX_FINDERS[label_format](convert_to_text(item, location), choices) for item in container}
    if not correct_indices <= set(range(len(choices.texts))):
        return _NO_MATCH
    return convert_scores_to_label([index in correct_indices for index in range(len(choices.texts))], location)


def _find_by_number(text: str, choices: Choices, base: int) -> int:
    match = _NUMBER_PATTERN.fullmatch(text)
    return int(match[1]) - base if match else _NO_MATCH


def _find_by_letter(text: str, choices: Choices) -> int:
    if text in choices.keys:
        return choices.keys.index(text)
    if not (match := _LETTER_PATTERN.fullmatch(text)):
        return _NO_MATCH
    index = ord(match[1].lower()[0]) - ord("a")
    quoted_choice = match[2]  # as in "B) blue"
    return _NO_MATCH if quoted_choice and quoted_choice not in choices.texts[index : index + 1] else index


def _find_by_text(text: str, choices: Choices) -> int:
    if text in choices.texts:
        return choices.texts.index(text)
    matches = {choice for choice in choices.texts if choice.casefold() == text.casefold()}
    return choices.texts.index(matches.pop()) if len(matches) == 1 else _NO_MATCH


_INDEX_FINDERS: Mapping[str, Callable[[str, Choices], int]] = {
    ZERO_BASED: partial(_find_by_number, base=0),
    ONE_BASED: partial(_find_by_number, base=1),
    LETTER: _find_by_letter,
    TEXT: _find_by_text,
}
