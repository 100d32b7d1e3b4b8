"""Infer which column holds the label, and read it."""

from collections.abc import Sequence
from math import prod

from karna.errors import KarnaError
from karna.schema import Label, convert_scores_to_label
from karna.tables import labels, names
from karna.tables.candidates import CandidateMapping
from karna.tables.cells import convert_to_score, is_blank
from karna.tables.choices import Choices
from karna.tables.labels import RawLabel
from karna.tables.table import Record


def assign_label_columns(mapping: CandidateMapping) -> None:
    """Assign the "label" role. Report columns that disagree, and an unknown column that fits as the label."""
    if not mapping.choices or "label" in mapping.overrides:
        return
    named_columns = _list_label_columns(mapping)
    flag_columns = [
        name for name in named_columns if not names.get_standard_role(name) and _has_only_flags(mapping, name)
    ]
    if _has_flag_per_choice(mapping, flag_columns):
        mapping.roles["label"] = sorted(flag_columns)
        return
    class_columns = [name for name in mapping.list_unused_columns() if _is_class_label(mapping, name)]
    candidates = [name for name in named_columns if _is_plausible(mapping, name)] or class_columns
    has_flags = any(choices.scores for choices in mapping.choices)
    if candidates:
        mapping.roles["label"] = mapping.select_complementary(candidates)
        alternatives = [[name] for name in candidates if name not in mapping.roles["label"]]
        _report_disagreement(mapping, alternatives + [mapping.get_columns("choices")] * has_flags)
        mapping.report_complementary_columns("label", lambda name: _compute_match_ratio(mapping, name) == 1)
        if names.suggests_correctness(candidates[0]) and _has_only_flags(mapping, candidates[0]):
            _report_unknown_column(mapping)  # 0 and 1 under "correct" may grade someone's attempt
    elif has_flags:
        mapping.roles["label"] = mapping.get_columns("choices")
    else:
        # Reading a column that is clearly named as the label gives the row of the first invalid cell.
        mapping.roles["label"] = [name for name in named_columns if _is_clearly_named(name)][:1]
        if not mapping.roles["label"]:
            _report_unknown_column(mapping)


def read_label_columns(mapping: CandidateMapping, label_formats: Sequence[str]) -> list[Label]:
    """Return the label of each record, in one of `label_formats`."""
    columns = mapping.get_columns("label")
    if not columns:
        return [None] * len(mapping.choices)
    if _is_within_choice_columns(mapping, columns):
        return _read_flags(mapping)
    raw_labels, label_formats = _get_raw_labels(mapping, columns, label_formats)
    row_labels = labels.read_labels(raw_labels, label_formats, mapping.source)
    # One-hot lists say no more than an index does.
    if all(not isinstance(label, list) or max(label) == 1 for label in row_labels):
        return [label.index(1) if isinstance(label, list) else label for label in row_labels]
    return row_labels


def reject_shifted_cells(mapping: CandidateMapping) -> None:
    """Reject a short row whose last choice is really its label. Other short rows only omit trailing empty cells."""
    columns = mapping.get_columns("label") or _list_label_columns(mapping)
    if not columns or len(mapping.get_columns("choices")) < 2:
        return
    profile = mapping.get_profile(columns[0])
    raw_labels = [RawLabel("", text, mapping.choices[index]) for index, text in zip(profile.indices, profile.texts)]
    label_formats = list(labels.find_fitting_labels(raw_labels, labels.ALL_FORMATS)) if raw_labels else [labels.LETTER]
    for (location, cells), (texts, _, _) in zip(mapping.records, mapping.choices):
        if len(cells) == len(mapping.columns) or not is_blank(cells.get(columns[0])) or not texts:
            continue
        if labels.find_fitting_labels([RawLabel(location, texts[-1], Choices([*texts[:-1], ""]))], label_formats):
            raise KarnaError(
                f"{location}: fewer cells than the header has names, so the label {texts[-1]!r} would be "
                "read as a choice. Add the missing cell, even if it is empty."
            )


def _list_label_columns(mapping: CandidateMapping) -> list[str]:
    """Return the unused columns whose names suggest the label, in order of preference."""
    unused_columns = [name for name in mapping.list_unused_columns() if not _is_prediction(name, mapping.columns)]
    columns = names.select_standard_columns(unused_columns, "label")
    suggested_columns = [name for name in unused_columns if name not in columns and names.suggests_label(name)]
    return columns + sorted(suggested_columns, key=lambda name: not names.suggests_correctness(name))


def _is_prediction(name: str, columns: Sequence[str]) -> bool:
    """Return whether `name` is the `answer` that a pipeline added, which must never be scored as gold."""
    has_pipeline_output = "predicted_label" in columns or ("scores" in columns and "evidence" in columns)
    return name == "answer" and has_pipeline_output and "predicted_answer" not in columns


def _is_within_choice_columns(mapping: CandidateMapping, columns: Sequence[str]) -> bool:
    return set(columns) <= set(mapping.get_columns("choices"))


def _read_flags(mapping: CandidateMapping) -> list[Label]:
    return [
        convert_scores_to_label(choices.scores, record.location) if choices.scores else None
        for record, choices in zip(mapping.records, mapping.choices)
    ]


def _get_raw_labels(
    mapping: CandidateMapping, columns: Sequence[str], label_formats: Sequence[str]
) -> tuple[list[RawLabel], Sequence[str]]:
    """Return each record's label cell, and the formats that remain once a `ClassLabel` is considered."""
    are_flags = _has_flag_per_choice(mapping, columns)
    raw_labels = [
        RawLabel(record.location, _get_label_cell(record, columns, choices, are_flags), choices)
        for record, choices in zip(mapping.records, mapping.choices)
    ]
    if columns[0] not in mapping.class_names or len(label_formats) == 1:
        return raw_labels, label_formats
    if named_labels := labels.decode_class_labels(raw_labels, mapping.class_names[columns[0]]):
        return named_labels, [labels.LETTER, labels.TEXT]
    return raw_labels, [labels.ZERO_BASED]


def _has_flag_per_choice(mapping: CandidateMapping, columns: Sequence[str]) -> bool:
    """Return whether `columns` are like `A correct`, `B correct`, and not one label under several names."""
    has_equal_count = len(columns) == len(mapping.get_columns("choices")) > 1
    return has_equal_count and not any(map(names.get_standard_role, columns))


def _has_only_flags(mapping: CandidateMapping, name: str) -> bool:
    return all(convert_to_score(cell) in (0, 1) for cell in mapping.get_profile(name).cells)


def _compute_match_ratio(mapping: CandidateMapping, name: str) -> float:
    profile = mapping.get_profile(name)
    raw_labels = [RawLabel("", cell, mapping.choices[index]) for index, cell in zip(profile.indices, profile.cells)]
    return labels.compute_match_ratio([label for label in raw_labels if not labels.is_unlabeled(label.cell)])


def _is_plausible(mapping: CandidateMapping, name: str) -> bool:
    if name in mapping.class_names:
        return names.get_standard_role(name) == "label" or _is_class_label(mapping, name)
    match_ratio = _compute_match_ratio(mapping, name)
    return match_ratio > 0 if names.get_standard_role(name) else match_ratio >= 0.8


def _is_clearly_named(name: str) -> bool:
    return names.get_standard_role(name) == "label" or names.split_words(name)[0] in ("correct", "answer")


def _is_class_label(mapping: CandidateMapping, name: str) -> bool:
    """Return whether `name` is a `ClassLabel` of choices, and not of something like topics."""
    if name not in mapping.class_names:
        return False
    raw_labels, label_formats = _get_raw_labels(mapping, [name], labels.ALL_FORMATS)
    are_names_informative = labels.TEXT in label_formats or all(map(str.isdecimal, mapping.class_names[name]))
    has_class_per_choice = len(mapping.class_names[name]) == max(len(choices.texts) for choices in mapping.choices)
    is_label = are_names_informative or (has_class_per_choice and not names.is_metadata(name))
    return is_label and bool(labels.find_fitting_labels(raw_labels, label_formats))


def _list_interpretations(mapping: CandidateMapping, columns: Sequence[str]) -> list[list[Label]]:
    try:
        if _is_within_choice_columns(mapping, columns):
            return [_read_flags(mapping)]
        return list(labels.find_fitting_labels(*_get_raw_labels(mapping, columns, labels.ALL_FORMATS)).values())
    except KarnaError:
        return []


def _report_disagreement(mapping: CandidateMapping, alternatives: list[list[str]]) -> None:
    columns = mapping.get_columns("label")
    interpretations = _list_interpretations(mapping, columns) if alternatives else []
    for alternative in alternatives:
        agreements = [
            all(other_label in (None, label) for label, other_label in zip(row_labels, other_labels))
            for other_labels in _list_interpretations(mapping, alternative)
            for row_labels in interpretations
        ]
        if agreements and not any(agreements):
            description = f"Both {columns[0]!r} and {alternative[0]!r} could be the label, and they disagree."
            mapping.report_conflict("label", columns, description)


def _report_unknown_column(mapping: CandidateMapping) -> None:
    for name in reversed(mapping.list_unused_columns()):
        if names.is_answer_revealing(name) or names.is_metadata(name) or _is_prediction(name, mapping.columns):
            continue
        profile = mapping.get_profile(name)
        # pandas writes its index, which may be shuffled, under an empty name.
        is_row_index = name == mapping.columns[0] and (
            profile.is_row_index or (name == "column 1" and profile.is_identifier)
        )
        # Labels would be unlikely to name only the first two of several choices.
        chance = prod(2 / max(len(mapping.choices[index].texts), 2) for index in profile.indices)
        is_flag = _has_only_flags(mapping, name) and chance < 0.05
        if not (is_row_index or is_flag or name in mapping.class_names) and _compute_match_ratio(mapping, name) == 1:
            mapping.report_unused_column(name, "label")
            return


def _get_label_cell(record: Record, columns: Sequence[str], choices: Choices, are_flags: bool) -> object:
    if len(columns) == 1:
        return record.cells.get(columns[0])
    cells = [record.cells.get(name) for name in columns]
    filled_cells = [cell for cell in cells if not is_blank(cell)]
    if are_flags and filled_cells:
        return [0 if is_blank(cell) else cell for cell in cells[: len(choices.texts)]]
    return filled_cells[0] if len(filled_cells) == 1 else filled_cells
