"""What every kind of link shares: the terms of the rows, the filters, and the result's type."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from karna.augment.augmenter import Augmenter
from karna.augment.conceptnet import ConceptNet, IncidentEdges, TermSets
from karna.augment.verbalization import is_stereotype

TEXT_NAMES = ("question", "context")


class RowTerms(NamedTuple):
    """The terms of some rows. Their choices are numbered consecutively, and so are their `TEXT_NAMES`.

    Attributes:
        targets: The terms of each text.
        choice_terms: The terms of each choice.
        sources: Those of `choice_terms` that are not in every choice of their row.
        row_indices: The row of each choice.
        choice_lengths: The word count of each choice.
    """

    targets: TermSets
    choice_terms: TermSets
    sources: TermSets
    row_indices: np.ndarray
    choice_lengths: np.ndarray


class LinkPaths(NamedTuple):
    """Paths from a term of a choice to a term of a text, as parallel arrays.

    Each edge is an adjacency index. `second_edges` is `MISSING_ID` for a path of one edge.
    """

    choice_indices: np.ndarray
    text_indices: np.ndarray
    source_ids: np.ndarray
    target_ids: np.ndarray
    first_edges: np.ndarray
    second_edges: np.ndarray

    def select_paths(self, indices: np.ndarray) -> "LinkPaths":
        """Return the paths at `indices`, which can also be a boolean mask."""
        return LinkPaths(*(column[indices] for column in self))


class Links(NamedTuple):
    """Measured links.

    Attributes:
        paths: The best path of each link.
        feature_indices: `[links, measures]`: the feature that each measure adds to.
        values: `[links, measures]`: the value of each measure.
    """

    paths: LinkPaths
    feature_indices: np.ndarray
    values: np.ndarray


class FilteredGraph:
    """An augmenter's graph, with its filters as functions of arrays."""

    def __init__(self, augmenter: Augmenter) -> None:
        self.graph = graph = cast(ConceptNet, augmenter.graph)
        self.word_index = augmenter.word_index
        self.count_words = _vectorize_term_function(graph, lambda term: len(term.split()))
        self.is_allowed = _vectorize_term_function(graph, augmenter.is_term_allowed)
        self.names_group = _vectorize_term_function(graph, lambda term: is_stereotype(term, term, augmenter.settings))
        self._is_usable_relation = np.isin(graph.relations, list(augmenter.templates))

    def select_usable_edges(self, edges: IncidentEdges) -> IncidentEdges:
        """Return the edges whose relation the augmenter uses."""
        is_usable = self._is_usable_relation[self.graph.get_relation_ids(edges.adjacency_indices)]
        return IncidentEdges(edges.term_indices[is_usable], edges.adjacency_indices[is_usable])


def _vectorize_term_function(graph: ConceptNet, function: Callable[[str], int]) -> Callable[[np.ndarray], np.ndarray]:
    """Return `function`, whose results are not negative, as a cached function of an array of term ids."""
    results = np.full(graph.term_count, -1, np.int16)

    def get_results(term_ids: np.ndarray) -> np.ndarray:
        new_ids = np.unique(term_ids[results[term_ids] < 0])
        results[new_ids] = [function(graph.get_term(term_id)) for term_id in new_ids.tolist()]
        return results[term_ids]

    return get_results
