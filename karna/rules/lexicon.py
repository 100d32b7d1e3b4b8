"""The vocabulary of a rule model, with each word's vector and WordNet classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from karna.rules.optional_dependencies import load_corpus
from karna.rules.word2vec import read_word_vectors

if TYPE_CHECKING:
    from spacy.vectors import Vectors

UNKNOWN_ID = 0
# The features is_event, is_entity and is_attr of the paper's Table 3.
WORDNET_CLASSES = ("event.n.01", "physical_entity.n.01", "attribute.n.02")


class Words(NamedTuple):
    """A sequence of words, or of events or sentences, as parallel arrays.

    Attributes:
        lemmas: The words, as `str` objects.
        ids: Each word's index in the lexicon, or `UNKNOWN_ID`.
        vectors: Each word's vector, of unit length or zero: `[words, dimensions]`.
        model_outputs: For sentences only, the outputs of each `SentenceModel` by task: `[sentences, dimensions]`.
    """

    lemmas: np.ndarray
    ids: np.ndarray
    vectors: np.ndarray
    model_outputs: Mapping[str, np.ndarray] = {}

    def with_model_outputs(self, outputs: Mapping[str, Mapping[str, np.ndarray]]) -> "Words":
        """Return these sentences with their rows of `outputs`, which is indexed by task and then by text."""
        arrays = {task: np.array([vectors[text] for text in self.lemmas]) for task, vectors in outputs.items()}
        return self._replace(model_outputs=arrays)


@dataclass(frozen=True)
class Lexicon:
    """The words that rules are mined for.

    Attributes:
        lemmas: The words, by id. The first is "", and represents every unknown word.
        vectors: Each word's vector, of unit length or zero: `[words, dimensions]`.
        classes: Whether each word is in each of `WORDNET_CLASSES`: `[words, classes]`.
    """

    lemmas: list[str]
    vectors: np.ndarray
    classes: np.ndarray

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each lemma's id."""
        return {lemma: word_id for word_id, lemma in enumerate(self.lemmas)}

    def look_up(self, lemmas: Sequence[str]) -> Words:
        """Return `lemmas` with their ids and vectors."""
        word_ids = np.array([self.ids.get(lemma, UNKNOWN_ID) for lemma in lemmas], np.int64)
        return Words(np.array(lemmas, object), word_ids, self.vectors[word_ids].astype(np.float32))


def build_lexicon(
    story_lemmas: set[str], event_names: set[str], spacy_vectors: "Vectors", vectors_path: Path | None
) -> Lexicon:
    """Build a lexicon that includes all of WordNet's single words, so that a saved model requires no corpus.

    Args:
        story_lemmas: The lemmas that occur in the stories.
        event_names: The events that rules are mined for.
        spacy_vectors: The spaCy model's vector table.
        vectors_path: A word2vec file, which replaces `spacy_vectors`.

    Returns:
        The lexicon: the words in alphabetical order, and then the events, which therefore change no word's id.
    """
    wordnet_lemmas = {lemma for lemma in load_corpus("wordnet").all_lemma_names() if "_" not in lemma}
    words = story_lemmas | wordnet_lemmas | {""}
    lemmas = sorted(words) + sorted(event_names - words)
    vectors = read_word_vectors(vectors_path, lemmas) if vectors_path else _gather_vectors(spacy_vectors, lemmas)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    class_members = [_find_hyponym_lemmas(synset_name) for synset_name in WORDNET_CLASSES]
    classes = np.array([[lemma in members for members in class_members] for lemma in lemmas])
    return Lexicon(lemmas, vectors.astype(np.float16), classes)


def _gather_vectors(spacy_vectors: "Vectors", lemmas: list[str]) -> np.ndarray:
    # `find` returns -1 for a missing word, which selects the appended row of zeros.
    padded_table = np.vstack([spacy_vectors.data, np.zeros((1, spacy_vectors.shape[1]), np.float32)])
    return padded_table[np.array(spacy_vectors.find(keys=lemmas))]


def _find_hyponym_lemmas(synset_name: str) -> set[str]:
    """Return the lemmas of a synset and of all its direct and indirect hyponyms."""
    root = load_corpus("wordnet").synset(synset_name)
    hyponyms = root.closure(lambda synset: synset.hyponyms() + synset.instance_hyponyms())
    return {lemma.casefold() for synset in chain([root], hyponyms) for lemma in synset.lemma_names()}
