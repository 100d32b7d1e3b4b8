"""Word links: all edges whose terms contain both a word of a choice and a word of a text.

"A bakery is used for selling fresh bread" links "bakery" to "bread", though no text has the term "sell fresh bread".
"""

from itertools import product

import numpy as np

from karna.augment.conceptnet import TermSets
from karna.augment.graph_score.links import TEXT_NAMES, FilteredGraph, LinkPaths, Links, RowTerms
from karna.augment.ragged import gather_segments
from karna.augment.vocabulary import MISSING_ID

_MEASURE_NAMES = ("association", "relative_association")
# Added to the denominator of `relative_association`, so that a word's only link is not 1 if it is weak.
_ASSOCIATION_SMOOTHING = 0.5


class WordLinkFinder:
    """Finds and measures word links.

    Attributes:
        names: The name of each feature.
    """

    def __init__(self, filtered_graph: FilteredGraph) -> None:
        self._filters, self._index = filtered_graph, filtered_graph.word_index
        self.names = list(map("/".join, product(TEXT_NAMES, ["word"], _MEASURE_NAMES)))

    def find_links(self, terms: RowTerms) -> Links:
        """Return the links between each choice and the texts of its row."""
        lemma_ids = self._index.lemma_ids
        sources, targets = self._select_words(terms.sources), self._select_words(terms.targets)
        source_row_indices = terms.row_indices[sources.segment_ids]
        target_indices, source_indices = gather_segments(targets.segment_ids // 2, source_row_indices)
        choice_indices = sources.segment_ids[source_indices]
        source_words = lemma_ids[sources.term_ids[source_indices]].astype(np.int64)
        target_words = lemma_ids[targets.term_ids[target_indices]]

        pair_keys, pair_indices = np.unique(source_words << 32 | target_words, return_inverse=True)
        edge_counts, best_edges = (column[pair_indices] for column in self._count_shared_edges(pair_keys))
        # A link to a word of the choice itself would only measure word overlap.
        own_keys = terms.choice_terms.segment_ids << 32 | lemma_ids[terms.choice_terms.term_ids]
        is_link = (edge_counts > 0) & ~np.isin(choice_indices << 32 | target_words, own_keys)
        paths = LinkPaths(
            choice_indices=choice_indices,
            text_indices=targets.segment_ids[target_indices],
            source_ids=sources.term_ids[source_indices],
            target_ids=targets.term_ids[target_indices],
            first_edges=best_edges,
            second_edges=np.full(len(best_edges), MISSING_ID),
        )

        associations = self._index.compute_associations(source_words, target_words, edge_counts * is_link)
        associations /= np.bincount(sources.segment_ids)[choice_indices]
        totals = np.bincount(target_indices, associations)[target_indices]
        values = np.column_stack([associations, associations / (totals + _ASSOCIATION_SMOOTHING)])
        values /= np.sqrt(np.bincount(targets.segment_ids))[paths.text_indices, None]
        feature_indices = paths.text_indices[:, None] % 2 * len(_MEASURE_NAMES) + np.arange(len(_MEASURE_NAMES))
        return Links(paths.select_paths(is_link), feature_indices[is_link], values[is_link])

    def _select_words(self, terms: TermSets) -> TermSets:
        """Keep the terms of one word, and of those with the same lemma only the first."""
        word_ids = self._index.lemma_ids[terms.term_ids]
        indices = np.unique(terms.segment_ids << 32 | word_ids, return_index=True)[1]
        indices = indices[self._index.word_degrees[word_ids[indices]] > 0]
        return TermSets(terms.segment_ids[indices], terms.term_ids[indices])

    def _count_shared_edges(self, pair_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each sorted `word id << 32 | word id`, the number of edges with both words, and the best."""
        filters, shared = self._filters, self._index.find_shared_edges(*np.divmod(pair_keys, 2**32))
        keys = shared.first_words << 32 | shared.second_words
        pair_indices = pair_keys.searchsorted(keys).clip(max=len(pair_keys) - 1)
        indices = np.flatnonzero(pair_keys[pair_indices] == keys)
        end_ids = shared.end_ids[indices]
        indices = indices[filters.is_allowed(end_ids).all(1) & ~filters.names_group(end_ids).any(1)]
        pair_indices, edges = pair_indices[indices], shared.adjacency_indices[indices]

        # The best edge is the shortest, and then the one with the highest weight.
        word_counts = filters.count_words(shared.end_ids[indices]).sum(1)
        order = np.lexsort((-filters.graph.get_weights(edges), word_counts, pair_indices))
        best_indices = order[np.diff(pair_indices[order], prepend=-1) > 0]
        best_edges = np.full(len(pair_keys), MISSING_ID)
        best_edges[pair_indices[best_indices]] = edges[best_indices]
        return np.bincount(pair_indices, minlength=len(pair_keys)), best_edges
