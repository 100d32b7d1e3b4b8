"""Spell out a choice that refers to other choices, which a head that scores each choice alone could not see."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

_LETTER = r"\(?\b[A-Za-z]\b\)?"
_CONNECTOR = r"(?:\s*,\s*(?:(?:and|or|nor)\s+)?|\s+(?:and|or|nor)\s+|\s*&\s*)"
_LETTER_REFERENCE = re.compile(
    rf"(?P<quantifier>(?:both|either|neither|only|all of)\s+)?(?:(?:options?|choices?|answers?)\s+)?"
    rf"(?P<letters>{_LETTER}(?:{_CONNECTOR}{_LETTER})+)"
    r"(?P<ending>(?:\s+(?:only|(?:are|is)\s+(?:both\s+|all\s+)?(?:right|correct|true|wrong|false)))?\.?)",
    re.IGNORECASE,
)
_COLLECTIVE_REFERENCE = re.compile(
    r"(?P<quantifier>all|both|none|neither|any|either)\s+(?:of\s+)?(?:the\s+)?(?:above|these|the others)"
    r"(?:\s+(?:answers|options|choices))?(?:\s+(?:are|is)\s+(?:right|correct|true))?\.?",
    re.IGNORECASE,
)
_ONLY_LETTERS = re.compile(rf"(?:\w+\s+)?{_LETTER}(?:\s+only)?\.?")
_MAX_REFERENCE_LENGTH = 80


def resolve_choice_references(choices: Sequence[str]) -> list[str]:
    """Return `choices`, with those like "both A and B" and "none of the above" spelled out.

    A choice is a reference only if every letter in it identifies another choice that is ordinary text.

    Example:
        >>> resolve_choice_references(["tea", "milk", "both A and B"])
        ['tea', 'milk', 'both tea and milk']
    """
    matches = [_match_reference(choice) for choice in choices]
    if not any(matches):
        return list(choices)
    texts_by_letter = {
        letter: choice.strip().removesuffix(".")
        for letter, choice, match in zip(ascii_uppercase, choices, matches)
        if not match
    }
    return [(match and _spell_out(match, texts_by_letter)) or choice for choice, match in zip(choices, matches)]


def is_collective_reference(choice: str) -> bool:
    """Return whether `choice` refers to all other choices, as "none of the above" does."""
    return bool((match := _match_reference(choice)) and match.re is _COLLECTIVE_REFERENCE)


def _match_reference(choice: str) -> re.Match[str] | None:
    if len(choice) > _MAX_REFERENCE_LENGTH:
        return None
    return _LETTER_REFERENCE.fullmatch(choice.strip()) or _COLLECTIVE_REFERENCE.fullmatch(choice.strip())


def _spell_out(match: re.Match[str], texts_by_letter: dict[str, str]) -> str | None:
    if match.re is _COLLECTIVE_REFERENCE:
        # Sorted, so that the score does not depend on the order of the choices.
        texts = sorted(texts_by_letter.values())
        return f"{match['quantifier']} of: {'; '.join(texts)}" if texts else None
    letters = [letter.strip("()").upper() for letter in re.findall(_LETTER, match["letters"])]
    # In "Vitamin A", "Vitamin B", "A and B", the letters are the question's own.
    if not all(
        letter in texts_by_letter and not _ONLY_LETTERS.fullmatch(texts_by_letter[letter]) for letter in letters
    ):
        return None
    spelled_out = re.sub(_LETTER, lambda letter: texts_by_letter[letter[0].strip("()").upper()], match["letters"])
    return f"{match['quantifier'] or ''}{spelled_out}{match['ending']}"
