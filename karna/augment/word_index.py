"""Index a graph by the words of its terms, to find the edges in which two words co-occur."""

from typing import NamedTuple

import numpy as np

from karna.augment.conceptnet import ConceptNet
from karna.augment.lexicon import Lexicon
from karna.augment.ragged import RaggedArray, sort_unique

# An association is `log(1 + lift / _LIFT_SCALE)`, which stays near zero for two words that co-occur by chance.
_LIFT_SCALE = 5


class SharedEdges(NamedTuple):
    """Edges whose terms contain two given words, as parallel arrays. `end_ids` has the shape `[edges, 2]`."""

    first_words: np.ndarray
    second_words: np.ndarray
    adjacency_indices: np.ndarray
    end_ids: np.ndarray


class WordIndex:
    """The lemmas that each term consists of. A word id is the id of one lemma in `keys`.

    Args:
        graph: The graph.
        lexicon: Its lemmas, or None to take each word as it is spelled.
        is_usable_relation: For each relation id, whether its edges count.

    Attributes:
        keys: The vocabulary of the word ids and of `lemma_ids`.
        lemma_ids: For each term, the id of its lemmas, which all its inflections share.
        words_by_term: For each term, its distinct word ids.
        word_degrees: For each id in `keys`, the total degree of the terms that contain it as a word.
    """

    def __init__(self, graph: ConceptNet, lexicon: Lexicon | None, is_usable_relation: np.ndarray) -> None:
        self._graph, self._is_usable_relation = graph, is_usable_relation
        self.keys = lexicon or graph
        self.lemma_ids = lexicon.lemma_ids if lexicon else np.arange(graph.term_count)
        degrees = graph.get_degrees(np.arange(graph.term_count))
        term_ids = np.flatnonzero(degrees)
        term_indices, word_ids = self.keys.split_compounds(self.lemma_ids[term_ids])
        term_ids, word_ids = np.divmod(sort_unique(term_ids[term_indices] << 32 | word_ids), 2**32)
        self.words_by_term = RaggedArray.from_pairs(term_ids, word_ids, graph.term_count)
        self._terms_by_word = RaggedArray.from_pairs(word_ids, term_ids, self.keys.term_count)
        self.word_degrees = np.bincount(word_ids, degrees[term_ids], self.keys.term_count)
        self._total_degree = degrees.sum()

    def find_shared_edges(self, first_words: np.ndarray, second_words: np.ndarray) -> SharedEdges:
        """Return an entry for each edge and each pair of one of `first_words` and one of `second_words` in it."""
        graph, first_words = self._graph, sort_unique(first_words)
        term_ids, word_indices = self._terms_by_word.gather_values(first_words)
        term_indices, edges = graph.find_incident_edges(term_ids)
        is_usable = self._is_usable_relation[graph.get_relation_ids(edges)]
        term_indices, edges = term_indices[is_usable], edges[is_usable]
        end_ids = np.column_stack([term_ids[term_indices], graph.get_neighbor_ids(edges)])

        word_ids, end_indices = self.words_by_term.gather_values(end_ids.ravel())
        is_second = np.isin(word_ids, second_words, kind="table")
        indices = end_indices[is_second] // 2
        first_words = first_words[word_indices[term_indices[indices]]]
        return SharedEdges(first_words, word_ids[is_second], edges[indices], end_ids[indices])

    def compute_associations(
        self, first_words: np.ndarray, second_words: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return how much more often than by chance two words co-occur, given the `counts` of their shared edges."""
        lifts = counts * self._total_degree / self.word_degrees[first_words] / self.word_degrees[second_words]
        return np.log1p(lifts / _LIFT_SCALE)
