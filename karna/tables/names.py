"""What a column's name suggests. A name only proposes a role, which the cells must confirm."""

# ruff: noqa: SIM905

import re
from collections import defaultdict
from collections.abc import Iterable, Set
from functools import lru_cache
from typing import NamedTuple

from karna.utils.delimited import normalize_column_name

# Within a role, an earlier name is preferred.
STANDARD_NAMES = {
    "id": "id inputstoryid".split(),
    "context": "context passage article story paragraph premise sent1 ctx text".split(),
    "question": "question questionstem questiontext stem sent2 prompt query".split(),
    "choices": "choices options answers endings candidates choice option alternatives".split(),
    "label": (
        "label answerkey answerrightending correctanswer correctoption correctchoice answer answerindex "
        "rightanswer correct solution key gold"
    ).split(),
    "question_type": ["questiontype"],
}
_STANDARD_ROLES = {name: role for role, names in STANDARD_NAMES.items() for name in names}

_PASSAGE_WORDS = frozenset("context passage article story paragraph premise".split())
_FILLER_WORDS = frozenset("the text content body full main reading".split())
# These also name things other than a passage, so the cells must be prose.
_AMBIGUOUS_PASSAGE_WORDS = frozenset(
    "dialogue dialog conversation turns document reading excerpt stimulus narrative support sentence sentences "
    "documents passages paragraphs inputsentence obs observation".split()
)
_FALLBACK_QUESTION_NAMES = frozenset("goal sentence input inputs q problem".split())
_CHOICE_WORDS = frozenset(
    "answer ans choice ending option opt op sol solution alternative candidate hypothesis hyp quiz "
    "randomfifthsentencequiz".split()
)
_CHOICE_LIST_WORDS = frozenset("choices options answers endings candidates alternatives targets target".split())
_DISTRACTOR_WORDS = frozenset("incorrect wrong distractor distractors".split())
_CORRECTNESS_WORDS = frozenset("correct right gold truth best".split())
_LABEL_WORDS = _CORRECTNESS_WORDS | frozenset("answer answers ans label labels key target solution cop".split())
# A column with one of these words reveals the answer or is someone's attempt at it, so it is never an input.
_ANSWER_REVEALING_WORDS = frozenset(
    "exp reason reasoning justification fact facts "
    "combinedfact hint hints evidence cot why analysis lecture prediction predicted pred student user model "
    "selected chosen given guess knowledge supporting human majority probability suspect guessable".split()
)
# These also count inside a compound, such as Moodle's `partiallycorrectfeedback`.
_EXPLANATION_PATTERN = re.compile("explanation|explica|erklärung|解析|解释|rationale|feedback", re.IGNORECASE)
_INDEX_WORDS = frozenset("id ids idx index number num no nr".split())
_COUNT_WORDS = frozenset("n num number times total".split())
# Metadata that is often a sentence.
_COMMENTARY_WORDS = frozenset(
    "title note notes comment comments remark remarks instruction instructions directions reference citation summary "
    "objective standard metadata original translation translated".split()
)
_ATTRIBUTE_WORDS = frozenset(
    "name type kind category topic theme subject domain tag tags keyword keywords genre concept activity skill level "
    "difficulty grade points marks score scores weight count length status author teacher reviewer source origin url "
    "link image audio file date time year week unit chapter section lesson page book course exam group version fold "
    "module strand subtopic timestamp split language lang dialect license code qid uid uuid unnamed".split()
)
_METADATA_WORDS = _INDEX_WORDS | _COMMENTARY_WORDS | _ATTRIBUTE_WORDS
_LANGUAGE_WORDS = frozenset(
    "ar bn cn cs de el en es fa fr he hi it ja jp ko nl pl pt ru sv sw th tr uk ur vi zh arabic chinese english "
    "french german hindi italian japanese korean portuguese russian spanish".split()
)
_COMPACT_SERIES_PATTERN = re.compile(rf"({'|'.join(_CHOICE_WORDS)}|inputsentence|)(\d{{1,4}}|[a-z])")


class SeriesName(NamedTuple):
    """A numbered or lettered column name: `Option B` has the stem `("option",)` and the ordinal 2."""

    stem: tuple[str, ...]
    ordinal: int


@lru_cache(4096)
def split_words(name: str) -> tuple[str, ...]:
    """Split a name at punctuation, case changes and digits: `mcAnswer1` gives `mc`, `answer` and `1`."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " number "))
    return tuple(re.findall(r"\d+|[^\W\d_]+", spaced_name.casefold()))


def get_standard_role(name: str) -> str | None:
    """Return the role for which `name` is a documented name, if any."""
    words = split_words(name)
    if _PASSAGE_WORDS.intersection(words) and _PASSAGE_WORDS.union(_FILLER_WORDS).issuperset(words):
        return "context"
    return _STANDARD_ROLES.get("".join(words))


def select_standard_columns(columns: Iterable[str], role: str) -> list[str]:
    """Return the columns that have a documented name for `role`, in order of preference."""
    ranks = {name: rank for rank, name in enumerate(STANDARD_NAMES[role])}
    matches = [name for name in columns if get_standard_role(name) == role]
    return sorted(matches, key=lambda name: ranks.get(normalize_column_name(name), len(ranks)))


def is_header_name(normalized_name: str) -> bool:
    """Return whether a cell looks like a column name. A lone letter or digit does not: it may be a choice."""
    series_match = _COMPACT_SERIES_PATTERN.fullmatch(normalized_name)
    has_role_prefix = normalized_name.startswith(("passage", "question", "correct", "distractor"))
    return normalized_name in _STANDARD_ROLES or has_role_prefix or bool(series_match and series_match[1])


@lru_cache(4096)
def is_choice_name(name: object) -> bool:
    """Return whether the column is named as the choices, or as one of them."""
    series_name = parse_series_name(str(name))
    is_series_member = series_name is not None and series_name.ordinal <= 2 and is_choice_stem(series_name.stem)
    return is_series_member or get_standard_role(str(name)) == "choices" or suggests_distractor(str(name))


def is_answer_revealing(name: str) -> bool:
    """Return whether the column holds something like an explanation or a prediction."""
    return _has_word(name, _ANSWER_REVEALING_WORDS) or _EXPLANATION_PATTERN.search(name) is not None


def is_metadata(name: str) -> bool:
    """Return whether the column holds something like a number, a title or a topic."""
    return is_commentary(name) or (_has_word(name, _METADATA_WORDS) and not _has_word(name, {"text"}))


def is_commentary(name: str) -> bool:
    """Return whether the column holds metadata that is often a sentence, such as a note."""
    return _has_word(name, _COMMENTARY_WORDS)


def is_translation(name: str, original_name: str) -> bool:
    """Return whether `name` is `original_name` with a language, as `context_zh` is for `context`."""
    words = split_words(name)
    remaining_words = tuple(word for word in words if word not in _LANGUAGE_WORDS)
    return words != remaining_words == split_words(original_name)


def suggests_passage(name: str) -> bool:
    """Return whether the column is a passage, provided that its cells are prose."""
    return _suggests_role(name, _PASSAGE_WORDS | _AMBIGUOUS_PASSAGE_WORDS, _METADATA_WORDS | {"answer", "correct"})


def ends_with_passage_word(name: str) -> bool:
    """Return whether the name is like `flores_passage`, and not like `passage_topic`."""
    return not _PASSAGE_WORDS.isdisjoint(split_words(name)[-1:])


def suggests_question(name: str) -> bool:
    """Return whether the column is the question, provided that no column has a documented name for it."""
    excluded_words = _METADATA_WORDS | _PASSAGE_WORDS | _LABEL_WORDS | _CHOICE_LIST_WORDS
    has_question_word = _suggests_role(name, {"question", "questions"}, excluded_words)
    return has_question_word or normalize_column_name(name) in _FALLBACK_QUESTION_NAMES


def suggests_choice_list(name: str) -> bool:
    """Return whether the column holds the choices, provided that its cells are lists."""
    return _suggests_role(name, _CHOICE_LIST_WORDS, _INDEX_WORDS | _DISTRACTOR_WORDS | _CORRECTNESS_WORDS)


def suggests_distractor(name: str) -> bool:
    """Return whether the column holds one or more wrong answers."""
    return _suggests_role(name, _DISTRACTOR_WORDS, _METADATA_WORDS)


def suggests_label(name: str) -> bool:
    """Return whether the column is the label, provided that its cells identify choices."""
    is_count = not _COUNT_WORDS.isdisjoint(split_words(name)[:1])  # `num_correct`, but not `correct_num`
    excluded_words = _DISTRACTOR_WORDS | _COMMENTARY_WORDS | _ATTRIBUTE_WORDS
    return _suggests_role(name, _LABEL_WORDS, excluded_words) and not is_count


def suggests_correctness(name: str) -> bool:
    """Return whether the name says "correct", as `is_correct` and `best_answer` do."""
    return _has_word(name, _CORRECTNESS_WORDS | {"iscorrect"})


def is_plural(name: str) -> bool:
    """Return whether the name is like `incorrect_answers` or `incorrect`, whose cells may be lists."""
    last_word = "".join(split_words(name)[-1:])
    return last_word.endswith("s") or last_word in ("incorrect", "wrong", "list")


def is_choice_stem(stem: tuple[str, ...]) -> bool:
    """Return whether a series with this stem holds one choice per column."""
    last_word = _CHOICE_WORDS.intersection(stem[-1:])
    return not stem or _suggests_role(" ".join(stem), last_word, _DISTRACTOR_WORDS | _CORRECTNESS_WORDS)


@lru_cache(4096)
def parse_series_name(name: str) -> SeriesName | None:
    """Split a name such as `ending0`, `C` or `Option D (optional)`. `Option D feedback` is not part of a series."""
    words = split_words(name)
    compact_name = "".join(words)
    match = _COMPACT_SERIES_PATTERN.fullmatch(compact_name)
    if match and compact_name not in _CHOICE_LIST_WORDS | _CHOICE_WORDS:
        words = tuple(filter(None, match.groups()))
    for index, word in enumerate(words):
        if re.fullmatch(r"[0-9]{1,4}|[a-z]", word):
            stem, suffix = words[:index], set(words[index + 1 :])
            is_annotation = suffix & (_METADATA_WORDS | _CORRECTNESS_WORDS) or is_answer_revealing(" ".join(suffix))
            if is_annotation or not (stem or suffix <= _CHOICE_WORDS | {"text", "optional"}):
                return None
            return SeriesName(stem, int(word) if word.isdecimal() else ord(word) - ord("a") + 1)
    return None


def find_series(columns: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    """Return, by stem, each run of two or more consecutively numbered columns that starts at 0, 1 or A."""
    names_by_stem: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for name in sorted(columns, key=len):
        if series_name := parse_series_name(name):
            names_by_stem[series_name.stem].setdefault(series_name.ordinal, name)
    series = {}
    for stem, names_by_ordinal in names_by_stem.items():
        first_ordinal = 0 if 0 in names_by_ordinal else 1
        members: list[str] = []
        while first_ordinal + len(members) in names_by_ordinal:
            members.append(names_by_ordinal[first_ordinal + len(members)])
        if len(members) > 1:
            series[stem] = members
    return series


def _suggests_role(name: str, role_words: Set[str], excluded_words: Set[str]) -> bool:
    return _has_word(name, role_words) and not _has_word(name, excluded_words) and not is_answer_revealing(name)


def _has_word(name: str, words: Set[str]) -> bool:
    return not words.isdisjoint(split_words(name))
