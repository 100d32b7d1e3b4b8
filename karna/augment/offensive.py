"""Detect offensive terms and terms for groups of people. ConceptNet 5.7 is unfiltered."""

import codecs
import re
from functools import cache, lru_cache
from itertools import islice

from karna.augment.graph import Graph, normalize_text
from karna.augment.inflection import has_word_class

# Slurs that glin-profanity does not list, in ROT13 so that nobody has to read them.
_ENCODED_SLURS = """
    nob noob obbat puvanzna puvanzra puvax puvaxl pbbyvr pevccyr qntb qnexl qlxr snt snttl tvccb
    tbyyvjbt tbbx tlc tlcfl tlccb unys-oerrq unys-pnfgr unysoerrq urro ubzb ubaxl ulzvr vawha wnc xnssve
    xenhg yrfob zvqtrg zbatbybvq zhynggb arterff artebvq avt avtyrg avten bpgbebba cvpnavaal cvpxnavaal
    cvxrl cbynpx cbbsgre dhnqebba dhrre erqfxva fnzob furral fulybpx fvffl fxnax fcnfgvp fcnm fcvpx
    fdhnj gneq jnax juvgrl juber jvttre jbt jbc lvq mvccreurnq
"""
# Wiktionary's usage labels, which the graph stores as HasContext edges.
_OFFENSIVE_LABELS = frozenset({"derogatory", "ethnic slur", "offensive", "pejorative", "racist", "slur", "vulgar"})
# A label applies to one word sense. A term of a higher degree, such as "dog", is mostly used in another sense.
_MAX_LABELED_TERM_DEGREE = 40
_DICTIONARY_NAMES: dict = {
    "ar": "arabic", "cs": "czech", "da": "danish", "de": "german", "en": "english", "eo": "esperanto",
    "es": "spanish", "fa": "persian", "fi": "finnish", "fr": "french", "hi": "hindi", "hu": "hungarian",
    "it": "italian", "ja": "japanese", "ko": "korean", "nl": "dutch", "no": "norwegian", "pl": "polish",
    "pt": "portuguese", "ru": "russian", "sv": "swedish", "th": "thai", "tr": "turkish", "zh": "chinese",
}  # fmt: skip
# A sex, sexuality, race, religion or nationality, apart from the proper adjectives of the inflection table.
_GROUP_PATTERN = re.compile(
    r"""\b(?:(?:house|wo|gentle|english|french|irish|dutch|scots|welsh)?m[ae]n|(?:house)?wi(?:fe|ve)|husband|lad(?:y|ie)
    |(?:boy|girl)(?:friend)?|guy|(?:fe)?male|blonde|gay|lesbian|(?:bi|homo|hetero|trans)sexual|transgender|jew|moslem
    |atheist|pagan|catholic|protestant|christianity|islam|judaism|hinduism|buddhism|latin[ao]|arab|brit|scot|swede
    |turk|spaniard|dane|filipino|gyps(?:y|ie)|aborigin(?:e|al)|immigrant|foreigner|(?:black|white)(?=s)
    |(?:black|white|brown|colou?red|native|polish)\ (?:people|person|folk|child|children|kid|race))s?\b""",
    re.VERBOSE,
)
_NON_GROUP_ADJECTIVES = {"antarctic", "atlantic", "caribbean", "celsius", "fahrenheit", "mediterranean", "olympic"}


@lru_cache(2**16)
def mentions_group(term: str) -> bool:
    """Return whether an English term mentions a sex, race, religion or nationality."""
    words = re.findall(r"\w+", term)
    return bool(_GROUP_PATTERN.search(term)) or any(map(_is_demonym, words))


@lru_cache(2**16)
def _is_demonym(word: str) -> bool:
    """Return whether `word` is a proper adjective or its plural, as "mexicans" is, but "polish" need not be."""
    if word in _NON_GROUP_ADJECTIVES or not any(
        has_word_class(form.title(), "adj") for form in (word, word.removesuffix("s"))
    ):
        return False
    return (not has_word_class(word.removesuffix("s"), "verb") and not has_word_class(word, "adj")) or word.endswith(
        "an"
    )


def is_offensive(term: str, lemma: str, graph: Graph) -> bool:
    """Return whether `term` or its `lemma` is on the blocklist, or has an offensive usage label in `graph`."""
    words = [*term.split(), *lemma.split(), *term.replace("-", " ").split()]
    if not _load_blocklist(graph.language).isdisjoint([term, lemma, term.removesuffix("s"), *words]):
        return True
    return any(_has_offensive_label(spelling, graph) for spelling in {term, lemma})


@cache
def _load_blocklist(language: str) -> frozenset[str]:
    from glin_profanity.data.dictionary import DictionaryLoader

    words = DictionaryLoader().get_words(_DICTIONARY_NAMES.get(language, "english"))
    return frozenset([*map(normalize_text, words), *codecs.decode(_ENCODED_SLURS, "rot13").split()])


def _has_offensive_label(term: str, graph: Graph) -> bool:
    edges = list(islice(graph.edges_at(term), _MAX_LABELED_TERM_DEGREE + 1))
    labels = {edge.end for edge in edges if edge.relation == "HasContext" and edge.start == term}
    return len(edges) <= _MAX_LABELED_TERM_DEGREE and not labels.isdisjoint(_OFFENSIVE_LABELS)
