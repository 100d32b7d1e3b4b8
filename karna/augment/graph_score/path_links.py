"""Path links: all paths of one length, one edge or two, from the terms of a choice to one term of a text."""

from itertools import product

import numpy as np

from karna.augment.conceptnet import TermSets
from karna.augment.graph_score.links import TEXT_NAMES, FilteredGraph, LinkPaths, Links, RowTerms
from karna.augment.ragged import gather_segments
from karna.augment.vocabulary import MISSING_ID

_MEASURE_NAMES = ("count", "strength", "rare_target", "rare_source", "coverage", "one_choice", "many_choices")


class PathLinkFinder:
    """Finds and measures path links.

    Attributes:
        names: The name of each feature.
    """

    def __init__(self, filtered_graph: FilteredGraph) -> None:
        self._filters, self._graph = filtered_graph, filtered_graph.graph
        self.names = [
            *map("/".join, product(TEXT_NAMES, "12", _MEASURE_NAMES)),
            *map("/".join, product(self._graph.relations, ("incoming", "outgoing"))),
        ]

    def find_links(self, terms: RowTerms) -> Links:
        """Return the links between each choice and the texts of its row."""
        paths, measures = self._measure_links(self._find_paths(terms), terms.choice_lengths)
        graph, is_direct = self._graph, paths.second_edges == MISSING_ID
        # A link adds each measure to the group of its text and length. A direct one also counts for its relation.
        group_indices = paths.text_indices % 2 * 2 + ~is_direct
        measure_indices = group_indices[:, None] * len(_MEASURE_NAMES) + np.arange(len(_MEASURE_NAMES))
        relation_ids = graph.get_relation_ids(paths.first_edges).astype(np.intp)
        relation_indices = 4 * len(_MEASURE_NAMES) + 2 * relation_ids + graph.is_outgoing(paths.first_edges)
        values = np.column_stack([*(measures[name] for name in _MEASURE_NAMES), is_direct])
        return Links(paths, np.column_stack([measure_indices, relation_indices]), values)

    def _measure_links(self, paths: LinkPaths, choice_lengths: np.ndarray) -> tuple[LinkPaths, dict[str, np.ndarray]]:
        """Group `paths` into links, and return the strongest path and the measures of each."""
        graph, has_two_edges = self._graph, paths.second_edges != MISSING_ID
        first_weights, second_weights = (
            np.log1p(graph.get_weights(edges).clip(0)) for edges in (paths.first_edges, paths.second_edges)
        )
        # The constants bring a typical measure near 1, where the logarithm starts to saturate.
        source_rarities, middle_rarities, target_rarities = (
            10 / np.sqrt(graph.get_degrees(term_ids))
            for term_ids in (paths.source_ids, graph.get_neighbor_ids(paths.first_edges), paths.target_ids)
        )
        strengths = np.sqrt(source_rarities * target_rarities) * first_weights
        strengths *= np.where(has_two_edges, middle_rarities * second_weights / 10, 0.5)
        coverages = (self._filters.count_words(paths.source_ids) / choice_lengths[paths.choice_indices]).clip(max=1)

        # All inflections of a word are one target.
        target_keys = (paths.text_indices * 2 + has_two_edges) << 32 | self._filters.word_index.lemma_ids[
            paths.target_ids
        ]
        target_indices = np.unique(target_keys, return_inverse=True)[1]
        link_keys = target_indices << 32 | paths.choice_indices
        order = np.lexsort((-strengths, link_keys))
        link_starts = np.flatnonzero(np.diff(link_keys[order], prepend=-1))
        best_indices = order[link_starts]
        linked_choice_counts = np.bincount(target_indices[best_indices])[target_indices[best_indices]]
        return paths.select_paths(best_indices), {
            "count": np.ones(len(best_indices)),
            "strength": strengths[best_indices],
            "rare_target": target_rarities[best_indices],
            "rare_source": source_rarities[best_indices],
            "coverage": np.maximum.reduceat(coverages[order], link_starts),
            "one_choice": linked_choice_counts == 1,
            "many_choices": linked_choice_counts > 2,
        }

    def _find_paths(self, terms: RowTerms) -> LinkPaths:
        graph, filters = self._graph, self._filters
        targets, choice_terms, sources = terms.targets, terms.choice_terms, terms.sources
        target_row_indices = targets.segment_ids // 2

        # A path is a neighbor of a source that is a target, or is a neighbor of a target too.
        source_indices, first_edges = filters.select_usable_edges(graph.find_incident_edges(sources.term_ids))
        neighbor_keys = terms.row_indices[sources.segment_ids[source_indices]] << 32
        neighbor_keys |= graph.get_neighbor_ids(first_edges)
        order = neighbor_keys.argsort(kind="stable")
        neighbor_keys, source_indices, first_edges = neighbor_keys[order], source_indices[order], first_edges[order]
        neighbors = TermSets(neighbor_keys >> 32, graph.get_neighbor_ids(first_edges))
        target_edges = graph.find_edges_between(TermSets(target_row_indices, targets.term_ids), neighbors)
        target_indices, second_edges = filters.select_usable_edges(target_edges)
        is_allowed = filters.is_allowed(graph.get_neighbor_ids(second_edges)) > 0
        query_ids = np.concatenate([targets.term_ids, graph.get_neighbor_ids(second_edges[is_allowed])])
        second_edges = np.concatenate([np.full(len(targets.term_ids), MISSING_ID), second_edges[is_allowed]])
        target_indices = np.concatenate([np.arange(len(targets.term_ids)), target_indices[is_allowed]])
        query_keys = target_row_indices[target_indices] << 32 | query_ids
        neighbor_indices, query_indices = gather_segments(neighbor_keys, query_keys)

        source_indices, target_indices = source_indices[neighbor_indices], target_indices[query_indices]
        paths = LinkPaths(
            choice_indices=sources.segment_ids[source_indices],
            text_indices=targets.segment_ids[target_indices],
            source_ids=sources.term_ids[source_indices],
            target_ids=targets.term_ids[target_indices],
            first_edges=first_edges[neighbor_indices],
            second_edges=second_edges[query_indices],
        )
        # A path to a word of the choice itself would only measure word overlap.
        own_keys = choice_terms.segment_ids << 32 | choice_terms.term_ids
        is_own_word = np.isin(paths.choice_indices << 32 | paths.target_ids, own_keys)
        term_ids = np.stack([paths.source_ids, query_ids[query_indices], paths.target_ids])
        has_stereotype = filters.names_group(term_ids).any(0)
        return paths.select_paths(~is_own_word & ~has_stereotype)
