"""Parse text into elements: the lemmatized words, the events and the sentences that rules connect."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypedDict

from tqdm.auto import tqdm

from karna.errors import KarnaError
from karna.rules.optional_dependencies import load_spacy_pipeline
from karna.rules.parse_cache import get_or_parse
from karna.utils.cache import register_local_path, resolve_local_path
from karna.utils.iteration import iter_chunks

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

_CACHE_VERSION = 2
_KINDS_BY_POS_TAG = {"NOUN": "noun", "PROPN": "noun", "VERB": "verb", "ADJ": "adjective"}
_COMPLEMENT_DEPENDENCIES = ("acomp", "attr", "xcomp")
EVENT_WINDOW_SIZE = 4  # in content words, so that "went to a small restaurant" contains "go restaurant"
_MAX_TEXTS_PER_BATCH = 64
_MAX_CHARACTERS_PER_BATCH = 50_000  # spaCy's memory grows with the length of a batch

Sentences = tuple[str, ...]
Level = Literal["word", "event", "sentence"]
"""The type of the elements that a relation connects."""


class Element(NamedTuple):
    """One token, event or sentence of a text. The parse cache stores the fields in this order.

    Attributes:
        lemma: A token's case-folded lemma, the lemmas of an event's content words, or a sentence's text.
        kind: "noun", "verb" or "adjective", or "other" for the words that the paper omits; "event"; or "sentence".
        sentence: The index of the element's sentence in the text.
        is_negated: Whether the element, or one of its words, is negated.
        entity_type: spaCy's named-entity label, or "".
        start: The index of the element's first character in the text.
    """

    lemma: str
    kind: str
    sentence: int
    is_negated: bool
    entity_type: str
    start: int = 0


def select_content_words(elements: Iterable[Element]) -> list[Element]:
    """Return the nouns, verbs and adjectives of `elements`."""
    return [element for element in elements if element.kind != "other"]


def find_events(tokens: Iterable[Element], event_names: Container[str]) -> list[Element]:
    """Return each content word of `tokens`, and each sequence of nearby ones that is in `event_names`."""
    events = []
    for _, sentence in groupby(select_content_words(tokens), lambda word: word.sentence):
        words = list(sentence)
        for index, first_word in enumerate(words):
            next_words = words[index + 1 : index + EVENT_WINDOW_SIZE]
            for length in range(EVENT_WINDOW_SIZE):
                for other_words in combinations(next_words, length):
                    name = " ".join(word.lemma for word in (first_word, *other_words))
                    if not other_words or name in event_names:
                        events.append(merge_tokens([first_word, *other_words], name, "event"))
    return events


def find_sentences(tokens: Iterable[Element], text: str) -> list[Element]:
    """Return the sentences of `text`, whose parse is `tokens`."""
    sentences = [list(sentence) for _, sentence in groupby(tokens, lambda token: token.sentence)]
    stops = [*(sentence[0].start for sentence in sentences[1:]), len(text)]
    return [
        merge_tokens(sentence, " ".join(text[sentence[0].start : stop].split()), "sentence")
        for sentence, stop in zip(sentences, stops)
    ]


def merge_tokens(tokens: Sequence[Element], name: str, kind: str) -> Element:
    """Return one element that represents `tokens`."""
    return Element(name, kind, tokens[0].sentence, any(token.is_negated for token in tokens), "", tokens[0].start)


class ParserConfig(TypedDict):
    """The description of an `ElementParser` in `rules.json`."""

    model: str
    package: str
    model_version: str


@dataclass(frozen=True)
class ElementParser:
    """Converts texts to elements with a spaCy model, which is loaded only for texts that are not in the cache.

    Attributes:
        model: The spaCy model's directory or package name.
        package: The name under which spaCy distributes the model.
        model_version: The version of the model that the rules were mined with.
    """

    model: str
    package: str
    model_version: str

    @classmethod
    def load(cls, model: str) -> Self:
        """Return a parser for `model`, the directory or package name of a spaCy model."""
        if (directory := Path(model).expanduser()).is_dir():
            model = str(directory.resolve())
        package = Path(model).name.partition("-")[0]
        metadata = load_spacy_pipeline(model, package).meta
        return cls(model, f"{metadata['lang']}_{metadata['name']}", metadata["version"])

    @classmethod
    def from_config(cls, config: ParserConfig) -> Self:
        """Return the parser that `to_config` described, with its directory if that is on this machine."""
        package, model_version = config["package"], config["model_version"]
        return cls(resolve_local_path(f"{package}-{model_version}", config["model"]), package, model_version)

    def to_config(self) -> ParserConfig:
        """Return the description to store, which contains no absolute path."""
        source = self.model if Path(self.model).is_dir() else self.package
        model = register_local_path(f"{self.package}-{self.model_version}", source)
        return {"model": model, "package": self.package, "model_version": self.model_version}

    @property
    def pipeline(self) -> "Language":
        """The loaded spaCy model."""
        return load_spacy_pipeline(self.model, self.package)

    def parse_texts(self, texts: Iterable[str]) -> dict[str, list[Element]]:
        """Return the elements of each distinct text, with negation and entity types."""
        distinct_texts = list(dict.fromkeys(texts))
        parses = self._parse_cached([(text,) for text in distinct_texts], disabled_components=())
        return dict(zip(distinct_texts, parses))

    def tag_stories(self, stories: Sequence[Sentences]) -> list[list[Element]]:
        """Return the elements of each story, without negation and entity types, which take most of the time."""
        return self._parse_cached(stories, disabled_components=("parser", "ner"))

    def _parse_cached(self, texts: Sequence[Sentences], disabled_components: tuple[str, ...]) -> list[list[Element]]:
        parser_key = [_CACHE_VERSION, self.package, self.model_version, disabled_components]
        keys = [hashlib.sha256(json.dumps([parser_key, text]).encode()).digest() for text in texts]

        def parse_to_json(uncached_texts: list[Sentences]) -> Iterator[str]:
            documents = self._iter_documents(uncached_texts, disabled_components)
            progress = tqdm(documents, "Parsing", len(uncached_texts), unit=" texts", delay=2)
            for document, sentences in zip(progress, uncached_texts):
                yield json.dumps(_extract_elements(document, sentences))

        parses = get_or_parse(dict(zip(keys, texts)), parse_to_json)
        return [[Element(*fields) for fields in json.loads(parses[key])] for key in keys]

    def _iter_documents(self, texts: list[Sentences], disabled_components: tuple[str, ...]) -> Iterator["Doc"]:
        if (installed_version := self.pipeline.meta["version"]) != self.model_version:
            raise KarnaError(
                f"These rules were mined with {self.package} {self.model_version}, not {installed_version}. "
                f"Run: python -m spacy download {self.package}-{self.model_version} --direct"
            )
        for chunk in iter_chunks(map(" ".join, texts), _MAX_TEXTS_PER_BATCH):
            max_length = max(len(text) for text in chunk)
            batch_size = 1 + _MAX_CHARACTERS_PER_BATCH // (max_length + 1)
            yield from self.pipeline.pipe(chunk, disable=disabled_components, batch_size=batch_size)


def _extract_elements(document: "Doc", sentences: Sentences) -> list[Element]:
    if document.has_annotation("DEP"):
        sentence_ends = [sentence.end_char for sentence in document.sents]
    else:
        sentence_ends = list(accumulate(len(sentence) + 1 for sentence in sentences))
    negated_indices = _find_negated_indices(document)
    return [
        Element(
            lemma=token.lemma_.casefold(),
            kind=_KINDS_BY_POS_TAG.get(token.pos_, "other"),
            sentence=bisect_right(sentence_ends, token.idx),
            is_negated=token.i in negated_indices,
            entity_type=token.ent_type_,
            start=token.idx,
        )
        for token in document
        if not token.is_space
    ]


def _find_negated_indices(document: "Doc") -> set[int]:
    """Return the indices of negated tokens ("never won", "no money") and their complements ("was not happy")."""
    indices = set()
    for token in document:
        if token.dep_ == "neg" or (token.dep_ == "det" and token.lower_ == "no"):
            indices.add(token.head.i)
    for token in document:
        if token.dep_ in _COMPLEMENT_DEPENDENCIES and token.head.i in indices:
            indices.add(token.i)
    return indices
