"""Tokenization, lemmatization and stop words."""

# ruff: noqa: SIM905

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import simplemma
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES
from stopwordsiso import stopwords

from karna.augment.graph import ARTICLES, normalize_text
from karna.augment.inflection import find_gerund_stem, get_singular, has_word_class
from karna.errors import KarnaError

# Published English stop lists include content words such as "fire", "home" and "open".
FUNCTION_WORDS = """
    about above after again against all almost along already also although always am among and another any
    anybody anyone anything are around as at be because been before behind being below between both but by ca
    can cannot could did do does doing done down during each either else enough even ever every everybody
    everyone everything few for from further he her here hers herself him himself his how however i if in into
    is it its itself just least less many may maybe me might mine more most much must my myself neither never no
    nobody none nor not nothing now of off often on once one only onto or other others our ours ourselves out
    over own per perhaps probably quite rather really same sha shall she should since so some somebody someone
    something sometimes still such than that their theirs them themselves then there these they this those
    though through to too toward towards under until up upon us usually very was we well were what whatever when
    where whether which while who whom whose why will with within without wo would yes yet you your yours yourself
"""
# These are stop words too, but can start a term such as "take shower" or "go to bed".
GENERIC_WORDS = """
    able come get give go good have keep kind know let like look lot make mean need people person put say see
    seem sure take tell thing think time try use want way
"""
# Written without spaces between words or, in Korean, between a word and its particles.
_UNSEGMENTED_LANGUAGES = "bo cmn dz gan hak ja km ko lo lzh my nan nod ojp ryu shn th wuu yue zh".split()

_CLITIC = r"(?:n't|'(?:s|d|m|ll|re|ve))"
_CLITIC_PATTERN = re.compile(rf"{_CLITIC}\b")
# ConceptNet splits a word at a hyphen. Outside English, an apostrophe separates an article or a suffix too.
_ENGLISH_JOINER_PATTERN = re.compile(r"(?<=\w)[-_](?=\w)")
_JOINER_PATTERN = re.compile(r"""(?<=[^\s.,"?])[-_'](?=[^\s.,"?])""")
# A token is a clitic, a word with its inner apostrophes, or one punctuation mark.
_WORD = r"[^\s\0-/:-@\[-`{-¿\u2000-\u206f\u3000-\u303f،؛؟\u06d4।॥\u0589።፣]+"
_TOKEN_PATTERN = re.compile(rf"{_CLITIC}\b|{_WORD}(?:'{_WORD})*|\S")
# In version 1, a word includes its inner hyphens and its clitic.
_VERSION_1_TOKEN_PATTERN = re.compile(
    r"(?:'(?=(?:s|d|m|ll|re|ve)\b))?[^\s\0-/:-@\[-`{-¿\u2000-\u206f\u3000-\u303f]+(?:['-][^\W_]+)*|\S"
)
_VERSION_1_CLITIC_PATTERN = re.compile(rf"{_CLITIC}$")

# ConceptNet spells terms as wordfreq's `preprocess_text` does. It removes the tatweel and Hebrew and Arabic vowels.
_ABJAD_MARKS = {code: None for code in range(0x590, 0x700) if unicodedata.category(chr(code)) == "Mn" or code == 0x640}
_SERBIAN_LETTERS = dict(
    zip("абвгдђежзијклљмнњопрстћуфхцчџш", "a b v g d đ e ž z i j k l lj m n nj o p r s t ć u f h c č dž š".split())
)
_LETTER_REPLACEMENTS: dict[str, dict] = {
    **dict.fromkeys(["az", "kk", "tr"], str.maketrans("șț", "şţ")),
    **dict.fromkeys(["sh", "sr"], str.maketrans(_SERBIAN_LETTERS)),
    "ro": str.maketrans("şţ", "șț"),
}
# The lemmatizer knows these words only as they are spelled before case folding.
_CASE_FOLDING_INVERSES = {"de": ("ss(?!s)", "ß"), "el": ("\N{GREEK SMALL LETTER SIGMA}$", "ς")}


class WordForms(NamedTuple):
    """The spellings under which a token can match a term. `alternative` is a second lemma, or has no hyphens."""

    surface: str
    lemma: str
    alternative: str


class TokenAnalysis(NamedTuple):
    """How a token takes part in matching. A matched term must include at least one content word."""

    forms: WordForms
    is_content_word: bool
    can_start_term: bool


# No term contains a newline, so these forms match nothing.
BOUNDARY = TokenAnalysis(WordForms("\n", "\n", "\n"), is_content_word=False, can_start_term=False)


class Language:
    """The tokenizer, lemmatizer and stop words of one language.

    Args:
        code: A ConceptNet language code, such as "en".

    Raises:
        KarnaError: If the language does not separate its words by spaces.
    """

    def __init__(self, code: str) -> None:
        self.code = code
        self._validate_code()
        self._letter_replacements = _ABJAD_MARKS | _LETTER_REPLACEMENTS.get(code, {})
        if code == "en":
            self._articles = ARTICLES
            self._function_words = set(FUNCTION_WORDS.split())
            self._stop_words = self._function_words | ARTICLES | set(GENERIC_WORDS.split())
        else:
            self._articles = frozenset()
            self._function_words = self._stop_words = self._load_stop_words()
        self.get_lemma = lru_cache(2**16)(self._compute_lemma)
        self.get_term_lemma = lru_cache(2**16)(self._compute_term_lemma)

    def is_stop_word(self, word: str) -> bool:
        """Return whether `word` is a stop word, a single character, or has no letter."""
        return len(word) < 2 or word in self._stop_words or not any(map(str.isalpha, word))

    def normalize_text(self, text: str) -> str:
        """Return `text` with its letters as ConceptNet spells them in this language."""
        return normalize_text(unicodedata.normalize("NFKC", text), self.code).translate(self._letter_replacements)

    def tokenize(self, text: str) -> list[str]:
        """Return the normalized words, clitics and punctuation marks of `text`, without articles."""
        if self.code == "en" and text.isascii() and text.replace(" ", "").isalpha():
            tokens = text.lower().split()  # The common case needs no regular expression.
        elif self.code == "en":
            text = _ENGLISH_JOINER_PATTERN.sub(" ", self.normalize_text(text))
            tokens = _TOKEN_PATTERN.findall(_CLITIC_PATTERN.sub(r" \g<0>", text))
        else:
            tokens = _TOKEN_PATTERN.findall(_JOINER_PATTERN.sub(" ", self.normalize_text(text)))
        return [token for token in tokens if token not in self._articles]

    def analyze_token(self, token: str) -> TokenAnalysis:
        """Return the forms and flags of a token from `tokenize`."""
        if "'" in token and _CLITIC_PATTERN.fullmatch(token):
            return TokenAnalysis(WordForms(token, token, token), is_content_word=False, can_start_term=True)
        lemma = self.get_lemma(token)
        is_content_word = not self.is_stop_word(token) and not self.is_stop_word(lemma)
        # The lemmatizer reads "leaves" and "loaves" only as verbs, and "cutting" only as a noun.
        if self.code == "en" and token.endswith(("ves", "ing")):
            return TokenAnalysis(
                WordForms(token, get_singular(token) or find_gerund_stem(token) or lemma, lemma), is_content_word, True
            )
        return TokenAnalysis(WordForms(token, lemma, token), is_content_word, can_start_term=True)

    def find_candidate_terms(self, text: str) -> set[str]:
        """Return the unigrams and bigrams of `text` that can be terms, for a graph that cannot list its terms."""
        tokens = list(map(self.analyze_token, self.tokenize(text)))
        terms = {form for token in tokens if token.is_content_word for form in token.forms}
        for first, second in pairwise(tokens):
            are_words = first.forms.surface[0].isalnum() and second.forms.surface[0].isalnum()
            has_content_word = first.is_content_word or second.is_content_word
            if are_words and has_content_word and self._function_words.isdisjoint(first.forms):
                terms.update(map(" ".join, product(first.forms, second.forms)))
        return terms

    def _validate_code(self) -> None:
        if self.code.split("-")[0] in _UNSEGMENTED_LANGUAGES:
            raise KarnaError(
                f"The augmenter cannot segment text with language={self.code!r} into words. "
                "Segment it yourself, and look up each word with graph.edges(word)."
            )

    def _load_stop_words(self) -> set[str]:
        return set(map(self.normalize_text, stopwords(self.code)))

    def _compute_lemma(self, term: str) -> str:
        if " " in term:
            return " ".join(map(self.get_lemma, term.split()))
        return self.normalize_text(self._lemmatize_word(term)) if self.code in SUPPORTED_LANGUAGES else term

    def _lemmatize_word(self, word: str) -> str:
        if self.code in _CASE_FOLDING_INVERSES:
            unfolded_word = re.sub(*_CASE_FOLDING_INVERSES[self.code], word)
            word = unfolded_word if simplemma.is_known(unfolded_word, self.code) else word
        return simplemma.lemmatize(word, self.code)

    def _compute_term_lemma(self, term: str) -> str:
        """Return the lemmas of a term's words. The nouns "felt" and "saw" are not forms of "feel" and "see"."""
        if " " in term:
            return " ".join(map(self.get_term_lemma, term.split()))
        is_noun = self.code == "en" and not term.endswith(("s", "ing")) and has_word_class(term, "noun")
        return term if is_noun else self.analyze_token(term).forms.lemma


class Version1Language(Language):
    """The tokens that models trained with the setting `version=1` expect. Punctuation is never part of a term."""

    def normalize_text(self, text: str) -> str:
        return normalize_text(text)

    def tokenize(self, text: str) -> list[str]:
        return [
            token for token in _VERSION_1_TOKEN_PATTERN.findall(normalize_text(text)) if token not in self._articles
        ]

    def analyze_token(self, token: str) -> TokenAnalysis:
        if self.code == "en" and "'" in token:
            token = _VERSION_1_CLITIC_PATTERN.sub("", token)
        if not token[:1].isalnum():
            return BOUNDARY
        forms = WordForms(token, self.get_lemma(token), token.replace("-", " "))
        is_content_word = not any(map(self.is_stop_word, set(forms)))
        return TokenAnalysis(forms, is_content_word, self._function_words.isdisjoint(forms))

    def _validate_code(self) -> None:
        pass

    def _compute_term_lemma(self, term: str) -> str:
        return self.get_lemma(term)

    def _load_stop_words(self) -> set[str]:
        return set(stopwords(self.code))

    def _lemmatize_word(self, word: str) -> str:
        return simplemma.lemmatize(word, self.code)
