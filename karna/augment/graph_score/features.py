"""Sum the measures of links into features, and attribute a score to the facts that it comes from."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from random import Random
from typing import TypedDict

import numpy as np

from karna.augment.augmenter import Augmenter
from karna.augment.graph_score.links import FilteredGraph, LinkPaths, Links, RowTerms
from karna.augment.graph_score.path_links import PathLinkFinder
from karna.augment.graph_score.word_links import WordLinkFinder
from karna.augment.ragged import expand_segment_ids
from karna.augment.verbalization import drop_shared_terms
from karna.augment.vocabulary import MISSING_ID
from karna.schema import Row

_MAX_CHUNK_ROW_COUNT = 64
# The number of links, and so the memory, grows with the length of a row's texts times that of its choices.
_MAX_CHUNK_LENGTH_PRODUCT = 2**24


class Fact(TypedDict):
    """What one fact adds to a choice's logit.

    Attributes:
        antecedent: The term of the passage or the question.
        consequent: The term of the choice.
        relation: The relation of the fact's edge, or those of its two edges.
        phrase: The fact in words.
        contribution: The amount added to the logit.
    """

    antecedent: str
    consequent: str
    relation: str
    phrase: str
    contribution: float


class GraphFeatures:
    """Measures the links of each choice. A feature is `log(1 + sum)` of one measure over one group of links.

    Args:
        augmenter: Provides the indexed graph, the matcher and the phrases. Its filters apply to every link.

    Attributes:
        names: The name of each feature, such as "question/1/count". A saved model stores its weights by name.
    """

    def __init__(self, augmenter: Augmenter) -> None:
        filtered_graph = FilteredGraph(augmenter)
        self._augmenter, self._graph = augmenter, filtered_graph.graph
        self._finders = PathLinkFinder(filtered_graph), WordLinkFinder(filtered_graph)
        self.names = [name for finder in self._finders for name in finder.names]

    def compute_features(self, rows: Sequence[Row]) -> np.ndarray:
        """Return the features of all choices of `rows`: `[choices, features]`."""
        return np.concatenate([np.zeros((0, len(self.names))), *self.iter_features(rows)])

    def iter_features(self, rows: Sequence[Row]) -> Iterator[np.ndarray]:
        """Yield the features of each chunk of `rows`."""
        return (np.log1p(self._find_links(rows[chunk])[1]) for chunk in _iter_chunk_slices(rows))

    def score_rows(
        self, rows: Sequence[Row], weights: Sequence[Mapping[str, float]], fact_count: int | None
    ) -> Iterator[tuple[np.ndarray, list[list[Fact]]]]:
        """Yield the graph score of each choice of each row, and the facts that it is the sum of.

        Args:
            rows: The questions.
            weights: For each row, the weights of the features by name. A missing one is zero.
            fact_count: How many facts of each choice to return, by descending contribution, or None for all.
        """
        for chunk in _iter_chunk_slices(rows):
            choice_counts = [len(row["choices"]) for row in rows[chunk]]
            weight_matrix = np.array([[weight.get(name, 0.0) for name in self.names] for weight in weights[chunk]])
            link_sets, sums = self._find_links(rows[chunk])
            feature_scores = np.log1p(sums) * weight_matrix.repeat(choice_counts, axis=0)
            # The links share a feature's score in proportion to their measures.
            unit_scores = feature_scores / np.where(sums > 0, sums, 1)
            contributions = [
                (values * unit_scores[paths.choice_indices[:, None], feature_indices]).sum(1)
                for paths, feature_indices, values in link_sets
            ]
            paths = LinkPaths(*map(np.concatenate, zip(*(links.paths for links in link_sets))))
            facts = self._list_facts(paths, np.concatenate(contributions), len(sums), fact_count)
            for start, stop in pairwise(accumulate(choice_counts, initial=0)):
                yield feature_scores[start:stop].sum(1), facts[start:stop]

    def _find_links(self, rows: Sequence[Row]) -> tuple[list[Links], np.ndarray]:
        """Return each finder's links, and the `[choices, features]` sums of their measures."""
        terms = self._find_terms(rows)
        link_sets, sums = [], np.zeros((len(terms.row_indices), len(self.names)))
        for finder in self._finders:
            paths, feature_indices, values = finder.find_links(terms)
            feature_indices += self.names.index(finder.names[0])
            cell_indices = paths.choice_indices[:, None] * len(self.names) + feature_indices
            sums += np.bincount(cell_indices.ravel(), values.ravel(), sums.size).reshape(sums.shape)
            link_sets.append(Links(paths, feature_indices, values))
        return link_sets, sums

    def _find_terms(self, rows: Sequence[Row]) -> RowTerms:
        matcher, settings = self._augmenter.matcher, self._augmenter.settings
        choices = [choice for row in rows for choice in _get_choices(row)]
        texts = [
            text
            for row in rows
            for text in (row["question"] * settings.question_links, row["context"] * settings.passage_links)
        ]
        choice_terms = matcher.find_terms(choices)
        row_indices = expand_segment_ids([len(row["choices"]) for row in rows])
        return RowTerms(
            targets=matcher.find_terms(texts),
            choice_terms=choice_terms,
            sources=drop_shared_terms(choice_terms, row_indices),
            row_indices=row_indices,
            choice_lengths=np.array([len(choice.split()) for choice in choices]),
        )

    def _list_facts(
        self, paths: LinkPaths, contributions: np.ndarray, choice_count: int, fact_count: int | None
    ) -> list[list[Fact]]:
        """Return each choice's facts by descending contribution. Links through the same single edge are one fact."""
        is_direct = paths.second_edges == MISSING_ID
        keys = np.where(is_direct, paths.choice_indices << 32 | paths.first_edges, ~np.arange(len(is_direct)))
        _, first_indices, fact_indices = np.unique(keys, return_index=True, return_inverse=True)
        paths, contributions = paths.select_paths(first_indices), np.bincount(fact_indices, contributions)
        order = np.lexsort((first_indices, -contributions, paths.choice_indices))
        return [
            [self._build_fact(paths, index, contributions.item(index)) for index in indices[:fact_count]]
            for indices in np.split(order, paths.choice_indices[order].searchsorted(np.arange(1, choice_count)))
        ]

    def _build_fact(self, paths: LinkPaths, index: int, contribution: float) -> Fact:
        graph = self._graph
        _, _, source_id, target_id, *adjacency_indices = (column.item(index) for column in paths)
        edges = [graph.get_edge(graph.find_term_id(edge), edge) for edge in adjacency_indices if edge != MISSING_ID]
        return Fact(
            antecedent=graph.get_term(target_id),
            consequent=graph.get_term(source_id),
            relation=", ".join(edge.relation for edge in edges),
            phrase=" and ".join(filter(None, map(self._augmenter.verbalize_edge, edges))),
            contribution=contribution,
        )


def _iter_chunk_slices(rows: Sequence[Row]) -> Iterator[slice]:
    start = length_product = 0
    for stop, row in enumerate(rows, 1):
        length_product += (len(row["context"]) + len(row["question"])) * sum(map(len, row["choices"]))
        if stop in (start + _MAX_CHUNK_ROW_COUNT, len(rows)) or length_product >= _MAX_CHUNK_LENGTH_PRODUCT:
            yield slice(start, stop)
            start, length_product = stop, 0


def _get_choices(row: Row) -> list[str]:
    """Return the choices, in a random order if the control `shuffled_knowledge` gave the row a seed."""
    seed = row.get("shuffle_seed")
    return Random(seed).sample(row["choices"], len(row["choices"])) if isinstance(seed, int) else row["choices"]
