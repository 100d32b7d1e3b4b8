"""English parts of speech and inflections, from LemmInflect's table of the SPECIALIST Lexicon."""

import gzip
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

WordClass = Literal["noun", "verb", "adj", "adv"]

_PLURAL_NOUNS = {
    "cattle",
    "clothes",
    "feet",
    "geese",
    "jeans",
    "mice",
    "odds",
    "people",
    "police",
    "scissors",
    "teeth",
}
_PLURAL_SUFFIXES = [
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ves", "f"),
    ("ves", "fe"),
    ("men", "man"),
    ("ren", ""),
    ("ia", "ium"),
]


def has_word_class(lemma: str, word_class: WordClass) -> bool:
    """Return whether `lemma` is the base form of a word of this class. A proper noun is capitalized."""
    return f"{lemma},{word_class}" in _load_table()


def get_inflections(lemma: str, word_class: WordClass) -> list[list[str]]:
    """Return the spellings of a noun's plural, or of a verb's past, past participle, gerund and third person."""
    row = _load_table().get(f"{lemma},{word_class}")
    return [spellings.split("/") for spellings in row.split(",")] if row else []


def get_singular(noun: str) -> str | None:
    """Return the singular of a plural noun, the noun itself if it has none ("scissors"), or None if it is singular."""
    if noun in _PLURAL_NOUNS:
        return noun
    for suffix, replacement in _PLURAL_SUFFIXES:
        if noun.endswith(suffix):
            singular = noun.removesuffix(suffix) + replacement
            if any(noun in spellings for spellings in get_inflections(singular, "noun")):
                return singular
    # The table has no plural for a mass noun, such as "soaps".
    is_unlisted = noun.endswith("s") and not any(has_word_class(noun, name) for name in ("noun", "adj", "adv"))
    return noun[:-1] if is_unlisted and has_word_class(noun[:-1], "noun") else None


def find_gerund_stem(word: str) -> str | None:
    """Return the verb of which `word` is the gerund, if there is one."""
    if not word.endswith("ing"):
        return None
    stems = (word[:-3] + "e", word[:-3], word[:-4], word[:-4] + "ie")
    return next((stem for stem in stems if any(word in forms for forms in get_inflections(stem, "verb"))), None)


@cache
def _load_table() -> dict[str, str]:
    # Importing lemminflect would import spaCy, if that is installed.
    spec = find_spec("lemminflect")
    assert spec and spec.origin, "lemminflect is not installed"
    content = gzip.decompress(Path(spec.origin).with_name("resources").joinpath("infl_lu.csv.gz").read_bytes())
    rows = (line.split(",", 2) for line in content.decode().splitlines())
    missing_nouns = {f"{noun},noun": f"{noun}s" for noun in ("bar", "pan", "tin")}
    return missing_nouns | {f"{lemma},{word_class}": inflections for lemma, word_class, inflections in rows}
