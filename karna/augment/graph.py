"""The knowledge graph interface, and the spelling of its terms."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from karna.errors import KarnaError

# ConceptNet omits these from its English terms.
ARTICLES = frozenset({"a", "an", "the"})
_DOTLESS_I_LANGUAGES = ("az", "kk", "tr")

# What precedes `c/` in a term URI and `r/` in a relation URI. RDF exports include the host.
URI_PREFIX_PATTERN = r"(?:(?P<origin><?https?://(?:\w+\.)?conceptnet\.io)?/)"
_LANGUAGE_PATTERN = r"[a-z]{2,3}(?:-[a-z]{2,3})*"
# /c/LANGUAGE/term[/part of speech[/sense]]
_TERM_URI_PATTERN = re.compile(rf"{URI_PREFIX_PATTERN}?c/(?P<language>{_LANGUAGE_PATTERN})/(?P<term>[^/]*)")


class Edge(NamedTuple):
    """A directed, weighted edge, such as `Edge("UsedFor", "knife", "cut", 2.0)`."""

    relation: str
    start: str
    end: str
    weight: float = 1.0


class TermUri(NamedTuple):
    """The parts of a term's URI: `/c/en/ice_cream/n` has the language "en" and the term "ice cream"."""

    language: str
    term: str


def parse_term_uri(text: str) -> TermUri | None:
    """Return the parts of a ConceptNet term URI, or None if `text` is not one."""
    match = _TERM_URI_PATTERN.match(text.strip())
    if not match:
        return None
    term = unquote(match["term"].removesuffix(">")) if match["origin"] else match["term"]
    return TermUri(match["language"], " ".join(term.replace("_", " ").split()))


def normalize_text(text: str, language: str = "en") -> str:
    """Return `text` case-folded, in Unicode NFC, and with ASCII apostrophes."""
    if language in _DOTLESS_I_LANGUAGES:
        text = unicodedata.normalize("NFC", text).replace("İ", "i").replace("I", "\N{LATIN SMALL LETTER DOTLESS I}")
    return unicodedata.normalize("NFC", text.casefold()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def normalize_term(text: str, language: str) -> str:
    """Convert a word or phrase to the spelling of the graph: "The Ice_Cream" gives "ice cream"."""
    words = normalize_text(text, language).replace("_", " ").split()
    if language == "en":
        words = [word for word in words if word not in ARTICLES] or words
        if len(words) > 1 and words[0] == "to":
            del words[0]
    return " ".join(words)


def validate_language(language: str) -> str:
    """Return `language`, or raise `KarnaError` if it does not have the form of a ConceptNet language code."""
    if not re.fullmatch(_LANGUAGE_PATTERN, language):
        raise KarnaError(f"language must be a ConceptNet language code such as 'en' or 'de', got {language!r}.")
    return language


class Graph(ABC):
    """Terms of one language and the edges between them. A term is case-folded, with spaces between its words.

    Attributes:
        language: The language code of the terms.
        fingerprint: A hash of the content, by which a saved model identifies its graph.
        source: The argument with which `ConceptNet.load` opens this graph again, if there is one.
    """

    language: str
    fingerprint: str
    source: str | None = None

    @abstractmethod
    def edges_at(self, term: str) -> Iterable[Edge]:
        """Look up a term by its exact spelling in the graph. A subclass implements this.

        Args:
            term: The term, case-folded and with spaces between its words.

        Returns:
            The edges that start or end at `term`, in any order.
        """

    def edges(self, term: str) -> list[Edge]:
        """Look up a term, ignoring case, articles, hyphens and underscores where the exact spelling has no edge.

        Args:
            term: A word, a phrase or a ConceptNet URI.

        Returns:
            The edges that start or end at the term, by descending weight.

        Example:
            >>> ConceptNet.load([("IsA", "t_shirt", "shirt")]).edges("T-shirt")
            [Edge(relation='IsA', start='t shirt', end='shirt', weight=1.0)]
        """
        if uri := parse_term_uri(term):
            if uri.language != self.language:
                return []
            term = uri.term
        normalized_term = normalize_term(term, self.language)
        spellings = [
            term,
            normalize_text(term, self.language).replace("_", " "),
            normalized_term,
            normalized_term.replace("-", " "),
            normalized_term.replace(" ", "-"),
        ]
        for spelling in dict.fromkeys(spellings):
            if edges := set(self.edges_at(spelling)):
                return sorted(edges, key=lambda edge: (-edge.weight, edge))
        return []
