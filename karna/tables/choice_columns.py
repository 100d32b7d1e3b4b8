"""Infer which columns hold the choices."""

import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from karna.errors import KarnaError
from karna.tables import names
from karna.tables.candidates import CandidateMapping
from karna.tables.choices import read_choices
from karna.tables.profiles import SAMPLE_SIZE


def assign_choice_columns(mapping: CandidateMapping) -> None:
    """Assign the "choices" role, or report that no columns or several sets of columns fit it."""
    if "choices" in mapping.overrides:
        return
    candidates = _find_named_choices(mapping) or _find_answer_with_distractors(mapping) or _find_choice_lists(mapping)
    if not candidates:
        mapping.report_conflict("choices", _guess_choices(mapping), "Cannot tell which columns hold the choices.")
        return
    columns, *alternatives = candidates
    if all(len(candidate) == 1 for candidate in candidates):
        columns = mapping.select_complementary([name for (name,) in candidates])
        alternatives = [candidate for candidate in alternatives if candidate[0] not in columns]
    mapping.roles["choices"] = columns
    for alternative in alternatives:
        if not _repeats_choices(mapping, alternative, columns):
            mapping.report_conflict("choices", columns, f"Both {columns} and {alternative} could be the choices.")


def read_choice_columns(mapping: CandidateMapping) -> None:
    """Set `mapping.choices`, unless they cannot be read under a mapping that is only a guess."""
    if not (columns := mapping.get_columns("choices")):
        mapping.conflicts = mapping.conflicts or ['"choices" must name at least one column.']
        return
    with suppress(KarnaError) if mapping.conflicts else nullcontext():
        mapping.choices = read_choices(mapping.records, columns, find_correct_column(mapping))


def report_unused_choices(mapping: CandidateMapping) -> None:
    """Report each unused column that looks like one more choice, if the choices have a column each."""
    columns = mapping.get_columns("choices")
    if len(columns) < 2 or mapping.conflicts or "choices" in mapping.overrides:
        return
    series_columns = {name for series in names.find_series(mapping.columns).values() for name in series}
    for name in mapping.list_unexplained_columns():
        if names.is_metadata(name) or name in series_columns:
            continue
        if _continues_series(name, columns[-1]) or (
            not _is_outside_choices(mapping, name) and _is_choice_like(mapping, name, columns)
        ):
            description = f"Column {name!r} looks like another choice. If it is not, remove it from the mapping."
            mapping.report_conflict("choices", [*mapping.get_columns("choices"), name], description)


def find_correct_column(mapping: CandidateMapping) -> str | None:
    """Return the choice column that always holds the correct answer, if the other ones hold distractors."""
    columns, label_columns = mapping.get_columns("choices"), mapping.get_columns("label")
    if len(columns) < 2:
        return None
    if len(label_columns) == 1 and label_columns[0] in columns:
        return label_columns[0]
    correct_columns = [name for name in columns if not names.suggests_distractor(name)]
    return correct_columns[0] if len(correct_columns) == 1 else None


def _find_named_choices(mapping: CandidateMapping) -> list[list[str]]:
    unused_columns = mapping.list_unused_columns()
    named_columns = names.select_standard_columns(unused_columns, "choices")
    lists = [[name] for name in named_columns if mapping.get_profile(name).is_container]
    series = [columns for stem, columns in names.find_series(unused_columns).items() if names.is_choice_stem(stem)]
    # If nothing fits, reading a column that is named as the choices gives the row of the malformed cell.
    return lists + series or [[name] for name in named_columns if name.casefold() in ("choices", "options")]


def _find_choice_lists(mapping: CandidateMapping) -> list[list[str]]:
    list_columns = filter(names.suggests_choice_list, mapping.list_unused_columns())
    return [[name] for name in list_columns if mapping.get_profile(name).is_container]


def _find_answer_with_distractors(mapping: CandidateMapping) -> list[list[str]]:
    unused_columns = mapping.list_unused_columns()
    distractors_by_stem: dict[str, list[str]] = {}
    for name in sorted(filter(names.suggests_distractor, unused_columns), key=len):
        series_name = names.parse_series_name(name)
        if series_name or not name.casefold().endswith("s") or mapping.get_profile(name).is_list:
            distractors_by_stem.setdefault("".join(series_name.stem) if series_name else name, []).append(name)
    answer_columns = [
        *mapping.get_columns("label"),
        *sorted(filter(names.suggests_label, unused_columns), key=lambda name: not names.suggests_correctness(name)),
    ]
    for name in sorted(answer_columns, key=lambda name: mapping.get_profile(name).is_list):
        if not names.is_metadata(name):
            return [[name, *distractors] for distractors in distractors_by_stem.values()]
    return []


def _repeats_choices(mapping: CandidateMapping, alternative: Sequence[str], columns: Sequence[str]) -> bool:
    """Return whether `alternative` adds no text to `columns`, as a copy or a list of the correct answers does."""
    records = mapping.records[:SAMPLE_SIZE]
    try:
        pairs = list(zip(read_choices(records, alternative), read_choices(records, columns)))
    except KarnaError:
        return False
    return all(set(other.texts) <= set(choices.texts) for other, choices in pairs)


def _continues_series(name: str, last_column: str) -> bool:
    series_name, last_name = names.parse_series_name(name), names.parse_series_name(last_column)
    if not series_name or not last_name or series_name.ordinal <= last_name.ordinal:
        return False
    gap = series_name.ordinal - last_name.ordinal - 1
    has_same_stem = bool(series_name.stem) and series_name.stem == last_name.stem
    return gap == 0 or has_same_stem or (gap == 1 and names.is_choice_stem(series_name.stem))


def _is_outside_choices(mapping: CandidateMapping, name: str) -> bool:
    """Return whether the choices follow the question in adjacent columns, and `name` is not next to them."""
    first_index, *_, last_index = indices = list(map(mapping.columns.index, mapping.get_columns("choices")))
    is_adjacent = first_index - 1 <= mapping.columns.index(name) <= last_index + 1
    follows_question = set(mapping.get_columns("context", "question")) <= set(mapping.columns[:first_index])
    return indices == list(range(first_index, last_index + 1)) and follows_question and not is_adjacent


def _is_choice_like(mapping: CandidateMapping, name: str, choice_columns: Sequence[str]) -> bool:
    """Return whether the cells of `name` vary as choices do, and have their length and their use of digits."""
    profile = mapping.get_profile(name)
    choice_profiles = [mapping.get_profile(column) for column in choice_columns]
    choice_texts = {text for choice_profile in choice_profiles for text in choice_profile.texts}
    lengths = [choice_profile.text_length for choice_profile in choice_profiles]
    has_digits = re.compile(r"\d").search
    is_varied = len(set(profile.texts)) > max(len(profile.texts) / 2, 1)
    is_similar = min(lengths) / 2 <= profile.text_length <= max(lengths) * 2 and any(
        profile.has_majority(has_digits) == choice_profile.has_majority(has_digits)
        for choice_profile in choice_profiles
    )
    if not (is_varied and is_similar) and not profile.has_majority(choice_texts.__contains__):
        return False
    return not mapping.is_redundant(name, counts_excerpts=False)


def _guess_choices(mapping: CandidateMapping) -> list[str]:
    """Propose columns by their cells alone, for the error message."""
    columns = [name for name in mapping.list_unexplained_columns() if not names.is_metadata(name)]
    columns = [name for name in columns if not names.get_standard_role(name) and not names.suggests_passage(name)]
    if list_columns := [name for name in columns if mapping.get_profile(name).is_container]:
        return [min(list_columns, key=lambda name: mapping.get_profile(name).text_length)]
    for stem, series in names.find_series(columns).items():
        if stem != ("column",):
            return series
    columns = [name for name in columns if mapping.get_profile(name).text_length > 1 or name != columns[-1]]
    if not any(names.get_standard_role(name) == "question" for name in mapping.columns):
        is_question = [mapping.get_profile(name).is_interrogative for name in columns]
        columns = columns[is_question.index(True) + 1 if any(is_question) else 1 :]
    return columns
