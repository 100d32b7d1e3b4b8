"""Find and score paths of one or two edges."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from karna.augment.augmenter_settings import AugmenterSettings
from karna.augment.conceptnet import MISSING_ID, ConceptNet, IncidentEdges, TermSets
from karna.augment.templates import WEAK_RELATION_WEIGHTS, is_negative_relation

_TWO_EDGE_DISCOUNT = 0.3


class Paths(NamedTuple):
    """Scored paths, as parallel arrays.

    Attributes:
        term_indices: The index, among the queried terms, of the term at which each path starts.
        scores: The score of each path. Higher is better.
        first_edges: The adjacency index of the first edge.
        second_edges: The adjacency index of the second edge, or `MISSING_ID`.
    """

    term_indices: np.ndarray
    scores: np.ndarray
    first_edges: np.ndarray
    second_edges: np.ndarray

    def select_paths(self, indices: np.ndarray) -> "Paths":
        """Return the paths at `indices`, which can also be a boolean mask."""
        return Paths(*(column[indices] for column in self))


class PathFinder:
    """Finds the paths of `graph` that use only `relations` and satisfy `settings`."""

    def __init__(self, graph: ConceptNet, relations: Collection[str], settings: AugmenterSettings) -> None:
        self._graph = graph
        self._settings = settings
        self._relation_weights = np.array(
            [
                WEAK_RELATION_WEIGHTS.get(relation, 1.0) if relation in relations else 0.0
                for relation in graph.relations
            ]
        )
        self._is_negative_relation = np.array(list(map(is_negative_relation, graph.relations)))

    def find_paths(self, sources: TermSets, targets: TermSets) -> Paths:
        """Return the paths from each source term to the target set with the same segment id."""
        direct_paths = self._score_edges(sources.term_ids, self._graph.find_edges_between(sources, targets))
        if self._settings.max_steps == 1:
            return direct_paths
        return Paths(*map(np.concatenate, zip(direct_paths, self._find_two_edge_paths(sources, targets))))

    def find_incident_edges(self, term_ids: np.ndarray) -> Paths:
        """Return the edges of the terms."""
        return self._score_edges(term_ids, self._graph.find_incident_edges(term_ids))

    def _find_two_edge_paths(self, sources: TermSets, targets: TermSets) -> Paths:
        graph = self._graph
        first_hops = self.find_incident_edges(sources.term_ids)
        is_hub = graph.get_degrees(graph.get_neighbor_ids(first_hops.first_edges)) > self._settings.hub_degree
        first_hops = first_hops.select_paths(~is_hub & ~self._is_negative(first_hops))

        middles = TermSets(
            sources.segment_ids[first_hops.term_indices], graph.get_neighbor_ids(first_hops.first_edges)
        )
        second_hops = self._score_edges(middles.term_ids, graph.find_edges_between(middles, targets))
        second_hops = second_hops.select_paths(~self._is_negative(second_hops))

        first_hops = first_hops.select_paths(second_hops.term_indices)
        scores = _TWO_EDGE_DISCOUNT * first_hops.scores * second_hops.scores
        return first_hops._replace(scores=scores, second_edges=second_hops.first_edges)

    def _is_negative(self, paths: Paths) -> np.ndarray:
        return self._is_negative_relation[self._graph.get_relation_ids(paths.first_edges)]

    def _score_edges(self, term_ids: np.ndarray, edges: IncidentEdges) -> Paths:
        """Score edges as `relation weight * log(1 + edge weight) / (product of the two degrees) ** 0.25`."""
        graph, adjacency_indices = self._graph, edges.adjacency_indices
        relation_weights = self._relation_weights[graph.get_relation_ids(adjacency_indices)]
        log_weights = np.log1p(graph.get_weights(adjacency_indices).clip(0))
        term_degrees = graph.get_degrees(term_ids)[edges.term_indices]
        neighbor_degrees = graph.get_degrees(graph.get_neighbor_ids(adjacency_indices))
        scores = relation_weights * log_weights / np.sqrt(np.sqrt(term_degrees * neighbor_degrees))
        paths = Paths(edges.term_indices, scores, adjacency_indices, np.full(len(scores), MISSING_ID))
        return paths.select_paths(np.flatnonzero((scores > 0) & (scores >= self._settings.min_score)))
