"""Infer which columns hold the passage and the question."""

import re

from karna.tables import names
from karna.tables.candidates import FILL_DOWN, CandidateMapping
from karna.tables.cells import is_blank
from karna.tables.profiles import join_texts

# The median number of words from which a column may be a passage, by its position and its name.
_MIN_WORDS_OF_PHRASE = 3
_MIN_WORDS_OF_UNKNOWN = 5
_MIN_WORDS_OF_METADATA = 10
_MIN_WORDS_OF_COMMENTARY = 40
_WORD_PATTERN = re.compile(r"[^\W\d]{3,}")


def assign_text_columns(mapping: CandidateMapping) -> None:
    """Assign the "question" and "context" roles, and report a second column that fits either."""
    candidates = {}
    if "question" not in mapping.overrides:
        candidates["question"] = _find_questions(mapping)
        mapping.roles["question"] = mapping.select_complementary(candidates["question"])
    if "context" not in mapping.overrides:
        series = _find_passage_series(mapping)
        candidates["context"] = [name for name in _find_passages(mapping) if name not in series]
        mapping.roles["context"] = series or mapping.select_complementary(candidates["context"])
    for role, columns in candidates.items():
        for name in columns:
            if name in mapping.list_unused_columns() and _is_alternative(mapping, name, role):
                _report_alternative(mapping, name, role)


def report_unused_texts(mapping: CandidateMapping) -> None:
    """Report an unused column whose cells look like the question or the passage, if the mapping lacks that."""
    for role in ("context", "question"):
        mapping.report_complementary_columns(role, lambda name: not names.is_choice_name(name))
    columns = sorted(mapping.list_unexplained_columns(), key=lambda name: mapping.get_profile(name).text_length)
    if "question" not in mapping.overrides:
        _report_unused_question(mapping, columns)
    has_passage = any(profile.is_prose for profile in mapping.list_profiles("context"))
    if "context" not in mapping.overrides and not has_passage:
        passages = [name for name in columns if name not in mapping.get_columns("question")]
        if passages := [name for name in passages if _is_passage_like(mapping, name)]:
            leading_passages = [name for name in passages if _precedes_question(mapping, name)]
            mapping.report_unused_column((leading_passages or passages)[-1], "context")
    if not mapping.get_columns("context", "question"):
        mapping.report_conflict("question", columns[-1:], "Cannot tell which column holds the question.")


def list_possible_passages(mapping: CandidateMapping) -> list[str]:
    """Return the unused columns of a table with no passage that are too short to tell from a category."""
    if mapping.get_columns("context") or "context" in mapping.overrides:
        return []
    profiles = {name: mapping.get_profile(name) for name in mapping.list_unexplained_columns()}
    return [
        name
        for name, profile in profiles.items()
        if not (names.is_metadata(name) or profile.is_numeric or profile.is_identifier or profile.is_container)
        and _adds_text(mapping, name)
    ]


def list_shadowed_passages(mapping: CandidateMapping) -> list[str]:
    """Return the unused columns, named as the passage, that have text in a row whose `context` is blank."""
    context_columns = mapping.get_columns("context")
    return [
        name
        for name in names.select_standard_columns(mapping.list_unused_columns(), "context")
        if not mapping.get_profile(name).is_numeric
        and any(
            not is_blank(cells.get(name)) and all(is_blank(cells.get(column)) for column in context_columns)
            for _, cells in mapping.records
        )
    ]


def report_blank_passages(mapping: CandidateMapping) -> None:
    """Report a spreadsheet in which blank passage cells could mean either "none" or "same as above"."""
    columns = mapping.get_columns("context")
    # A table with its choices in one cell was written by a program. SciQ has no `support` for some questions.
    if FILL_DOWN in mapping.overrides or len(mapping.get_columns("choices")) < 2 or columns == ["support"]:
        return
    passages: set[str] = set()
    blank_location = None
    for record in mapping.records:
        cells = [record.cells.get(name) for name in columns]
        if all(map(is_blank, cells)):
            blank_location = blank_location or (record.location if passages else None)
        elif (passage := join_texts(cells)) in passages:
            return  # the author repeats a shared passage, so a blank cell means none
        else:
            passages.add(passage)
    if blank_location:
        description = (
            f"The passage is blank at {blank_location.removeprefix(f'{mapping.source}, ')}, below a row that has one. "
            f'"{FILL_DOWN}" repeats the passage above it. If such rows have no passage, set "{FILL_DOWN}" to [].'
        )
        mapping.report_conflict(FILL_DOWN, columns, description)


def _find_questions(mapping: CandidateMapping) -> list[str]:
    unused_columns = mapping.list_unused_columns()
    columns = _drop_identifiers(mapping, names.select_standard_columns(unused_columns, "question"))
    if columns:
        return columns
    suggested_columns = list(filter(names.suggests_question, unused_columns))
    phrases = [name for name in suggested_columns if _is_phrase(mapping, name)]
    has_passage = mapping.get_columns("context") or _find_passages(mapping)
    return phrases or ([] if has_passage else _drop_identifiers(mapping, suggested_columns))


def _find_passages(mapping: CandidateMapping) -> list[str]:
    unused_columns = mapping.list_unused_columns()
    columns = names.select_standard_columns(unused_columns, "context")
    suggested_columns = [name for name in unused_columns if names.suggests_passage(name) and name not in columns]
    return _drop_identifiers(
        mapping, columns + [name for name in suggested_columns if _has_passage_cells(mapping, name)]
    )


def _has_passage_cells(mapping: CandidateMapping, name: str) -> bool:
    profile = mapping.get_profile(name)
    return profile.is_prose or (not profile.is_numeric and names.ends_with_passage_word(name))


def _find_passage_series(mapping: CandidateMapping) -> list[str]:
    """Return columns such as `sentence1` to `sentence4`, which hold one passage between them."""
    for stem, columns in names.find_series(mapping.list_unused_columns()).items():
        if names.suggests_passage(" ".join(stem)) and mapping.get_profile(columns[0]).cells:
            return columns
    return []


def _drop_identifiers(mapping: CandidateMapping, columns: list[str]) -> list[str]:
    """Drop the columns that only number the passages or questions, unless that leaves none."""
    if len(columns) < 2:
        return columns
    text_columns = [name for name in columns if not mapping.get_profile(name).is_identifier]
    return text_columns or sorted(columns, key=lambda name: not mapping.get_profile(name).cells)


def _is_phrase(mapping: CandidateMapping, name: str) -> bool:
    profile = mapping.get_profile(name)
    return profile.is_prose or profile.word_count >= 3


def _is_instruction(mapping: CandidateMapping, name: str) -> bool:
    """Return whether a column that is named like a question has one value in all rows, as `prompt` may."""
    texts = mapping.get_profile(name).texts
    is_constant = len(texts) > 1 and len(set(texts)) == 1
    return is_constant and names.get_standard_role(name) == "question" and len(texts[0].split()) < 20


def _is_alternative(mapping: CandidateMapping, name: str, role: str) -> bool:
    if any(names.is_translation(name, column) for column in mapping.get_columns(role)):
        return False
    profile = mapping.get_profile(name)
    assigned_length = sum(assigned.text_length for assigned in mapping.list_profiles(role))
    is_substantial = profile.is_prose or (profile.text_length >= assigned_length and not profile.is_identifier)
    return is_substantial and not _is_instruction(mapping, name) and not mapping.is_redundant(name)


def _report_alternative(mapping: CandidateMapping, name: str, role: str) -> None:
    assigned_columns = mapping.get_columns(role)
    if role == "question" and not mapping.get_columns("context") and "context" not in mapping.overrides:
        mapping.report_unused_column(name, "context")
        return
    is_longer = mapping.get_profile(name).text_length > 2 * mapping.get_profile(assigned_columns[0]).text_length
    description = f"Both {assigned_columns[0]!r} and {name!r} could be the {role}. A list of columns is joined."
    mapping.report_conflict(role, [name] if is_longer and role == "context" else assigned_columns, description)


def _report_unused_question(mapping: CandidateMapping, columns: list[str]) -> None:
    """Propose one of `columns` as the question, if the assigned column is absent or only numbers the questions."""
    profiles = mapping.list_profiles("question")
    if not all(profile.is_identifier for profile in profiles):
        return
    phrases = [name for name in columns if not names.is_metadata(name) and _is_phrase(mapping, name)]
    questions = [name for name in columns if mapping.get_profile(name).is_interrogative]
    questions = [name for name in questions if not names.is_commentary(name)]
    # Beside a question such as "Q1", the longest text is more likely the passage.
    is_passage = bool(profiles and phrases) and not mapping.get_columns("context")
    candidates = questions + (phrases[:-1] if is_passage else phrases)
    if question := next((name for name in candidates if not mapping.is_redundant(name)), None):
        mapping.report_unused_column(question, "question")
    elif profiles and profiles[0].is_numeric:  # numbers under "Question", and the question under "Text"
        for name in mapping.get_columns("context")[:1]:
            if mapping.get_profile(name).is_interrogative:
                mapping.roles["context"] = []
                mapping.report_unused_column(name, "question")


def _precedes_question(mapping: CandidateMapping, name: str) -> bool:
    positions = map(mapping.columns.index, mapping.get_columns("question", "choices"))
    return mapping.columns.index(name) < min(positions, default=0)


def _is_short_passage(mapping: CandidateMapping, name: str) -> bool:
    """Return whether a column with no sentences has a passage's name, position or relation to the choices."""
    profile = mapping.get_profile(name)
    if mapping.get_columns("context") or profile.is_numeric:
        return False
    question_profiles = mapping.list_profiles("question")
    is_leading = _precedes_question(mapping, name) and len(set(profile.texts)) >= min(len(profile.texts), 2)
    if question_profiles and question_profiles[0].is_identifier:  # "P1" beside "Q1"
        return is_leading or names.suggests_passage(name)
    if profile.is_identifier:
        return False
    question_word_count = sum(question_profile.word_count for question_profile in question_profiles)
    min_word_count = min(_MIN_WORDS_OF_PHRASE, max(question_word_count, 1) + 1) if is_leading else _MIN_WORDS_OF_PHRASE
    is_category = len(set(profile.texts)) <= max(len(profile.texts) / 2, 1) and not is_leading
    has_enough_words = profile.word_count >= min_word_count and not is_category
    return has_enough_words or names.suggests_passage(name) or _shares_words_with_choices(mapping, name)


def _shares_words_with_choices(mapping: CandidateMapping, name: str) -> bool:
    """Return whether most cells have a word of one of their row's choices, unlike a topic or a category."""
    profile, choice_columns = mapping.get_profile(name), mapping.get_columns("choices")
    choice_texts = (
        join_texts(list(map(mapping.records[index].cells.get, choice_columns))) for index in profile.indices
    )
    match_count = sum(
        not set(_WORD_PATTERN.findall(text.casefold())).isdisjoint(_WORD_PATTERN.findall(choice_text.casefold()))
        for text, choice_text in zip(profile.texts, choice_texts)
    )
    return 2 * match_count > len(profile.texts)


def _is_passage_like(mapping: CandidateMapping, name: str) -> bool:
    profile = mapping.get_profile(name)
    if profile.is_phrase_container:
        return False
    if names.is_metadata(name):
        min_word_count = _MIN_WORDS_OF_COMMENTARY if names.is_commentary(name) else _MIN_WORDS_OF_METADATA
        is_passage = profile.word_count >= min_word_count
    elif "question" in names.split_words(name):  # usually a translation or a draft of the question
        question_length = sum(question.text_length for question in mapping.list_profiles("question"))
        is_passage = profile.is_prose and profile.text_length > 2 * question_length
    else:
        is_long = profile.word_count >= _MIN_WORDS_OF_UNKNOWN
        is_passage = profile.is_prose or is_long or _is_short_passage(mapping, name)
    return is_passage and _adds_text(mapping, name)


def _adds_text(mapping: CandidateMapping, name: str) -> bool:
    """Return whether a column is none of a choice, a label, an instruction and a copy of the assigned columns."""
    is_choice_text = names.is_choice_name(name) or names.suggests_choice_list(name) or names.suggests_label(name)
    return not (is_choice_text or _is_instruction(mapping, name) or mapping.is_redundant(name))
