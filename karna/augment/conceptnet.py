"""ConceptNet, or a custom graph, served from a memory-mapped index."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from karna.augment.edge_tables import read_edge_tuples
from karna.augment.graph import Edge, Graph, validate_language
from karna.augment.index import GraphIndex, is_replaceable_by_index
from karna.augment.index_builder import build_index
from karna.augment.index_cache import copy_to_cache, load_cached_index
from karna.augment.ragged import concatenate_ranges, expand_segment_ids
from karna.augment.vocabulary import MISSING_ID, Vocabulary
from karna.errors import KarnaError
from karna.utils.downloads import Download
from karna.utils.files import PathLike, resolve_existing_path

DUMP_DOWNLOAD = Download(
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
    "accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e",
)
_SEGMENTS_PER_BLOCK = 32  # One bit of a uint32 for each.


class TermSets(NamedTuple):
    """Several sets of terms as a ragged array: `term_ids[i]` is in the set `segment_ids[i]`, which is sorted."""

    segment_ids: np.ndarray
    term_ids: np.ndarray


class IncidentEdges(NamedTuple):
    """For each edge, the index of its term among the queried terms, and its adjacency index at that term."""

    term_indices: np.ndarray
    adjacency_indices: np.ndarray


class ConceptNet(Graph, Vocabulary):
    """An indexed graph. Create one with `ConceptNet.load`.

    Besides `edges`, it has vectorized lookups on term ids and adjacency indices. An adjacency index identifies an
    edge as seen from one of its two terms; the other is the neighbor.

    Attributes:
        relations: The relation names, in the order of their ids.
        term_count: The number of term ids.
    """

    def __init__(self, index: GraphIndex, source: str | None = None) -> None:
        super().__init__(index.arrays._asdict())
        self.source = source
        self.language = index.language
        self.fingerprint = index.fingerprint
        self.relations = index.relations
        self._index = index
        self._arrays = index.arrays
        # A memoryview reads one element several times faster than an array does.
        self._neighbor_ids = index.arrays.neighbor_ids.data
        self._edge_types = index.arrays.edge_types.data

    @classmethod
    def load(
        cls, source: PathLike | Iterable[Sequence[str | float]] = "conceptnet", *, language: str | None = None
    ) -> Self:
        """Open a graph. A file is indexed on first use, into the cache.

        Args:
            source: "conceptnet" to download ConceptNet 5.7; the path of a dump, of an index directory, or of a CSV
                or TSV file of `relation, start, end[, weight]`; or tuples of those.
            language: The language code of the terms to keep. The default is "en", or the language of an index.

        Returns:
            The graph.

        Raises:
            KarnaError: If `source` is missing, corrupt or ambiguous, or has no edge in `language`.

        Example:
            >>> ConceptNet.load([("UsedFor", "knife", "cut"), ("IsA", "knife", "tool", 2.0)])
            ConceptNet(language='en', edges=2)
        """
        term_language = validate_language(language or "en")
        if not isinstance(source, str | os.PathLike):
            return cls(build_index(read_edge_tuples(source, "edges", term_language), term_language, "edges"))
        if source == "conceptnet" and not Path(source).exists():
            return cls(load_cached_index(DUMP_DOWNLOAD.fetch_file(), term_language), "conceptnet")
        path = resolve_existing_path(source).resolve()
        index = GraphIndex.load(path) if path.is_dir() else load_cached_index(path, term_language)
        if language not in (None, index.language):
            raise KarnaError(
                f"{path}: the index has language={index.language!r}, not {language!r}. "
                f"Run `karna index` again with --language {language}."
            )
        return cls(index, str(path))

    def save(self, directory: PathLike) -> None:
        """Write the index atomically, for `load` to open.

        Args:
            directory: A new or empty directory, or one with an earlier index, whose other files are kept.

        Raises:
            KarnaError: If `directory` is none of those, or the write fails. It is then unchanged.
        """
        directory = Path(directory).expanduser()
        if not is_replaceable_by_index(directory):
            raise KarnaError(f"{directory} exists, and is not an index that karna saved. Choose a new directory.")
        self._index.save(directory)

    def edges_at(self, term: str) -> Iterable[Edge]:
        """Return the edges of the term with exactly this spelling."""
        term_id = self.get_term_id(term)
        if term_id == MISSING_ID:
            return ()
        start, stop = self._arrays.indptr[term_id : term_id + 2]
        return (self.get_edge(term_id, adjacency_index) for adjacency_index in range(start, stop))

    def get_degrees(self, term_ids: np.ndarray) -> np.ndarray:
        """Return the number of edges of each term."""
        return (self._arrays.indptr[term_ids + 1] - self._arrays.indptr[term_ids]).astype(np.intp)

    def get_edge(self, term_id: int, adjacency_index: int) -> Edge:
        """Return the edge at `adjacency_index`, which must be in the adjacency list of `term_id`."""
        relation, start_id, end_id = self.get_triple(term_id, adjacency_index)
        weight = self._arrays.unique_weights.item(self._arrays.weight_ids.item(adjacency_index))
        return Edge(relation, self.get_term(start_id), self.get_term(end_id), weight)

    def get_triple(self, term_id: int, adjacency_index: int) -> tuple[str, int, int]:
        """Return the relation, start id and end id of the edge that `get_edge` returns, without decoding its terms."""
        edge_type, neighbor_id = self._edge_types[adjacency_index], self._neighbor_ids[adjacency_index]
        relation = self.relations[edge_type >> 1]
        return (relation, term_id, neighbor_id) if edge_type & 1 else (relation, neighbor_id, term_id)

    def find_term_id(self, adjacency_index: int) -> int:
        """Return the id of the term whose adjacency list contains `adjacency_index`."""
        return bisect_right(self._arrays.indptr.data, adjacency_index) - 1

    def get_neighbor_id(self, adjacency_index: int) -> int:
        """Return the id of the term at the other end of one edge."""
        return self._neighbor_ids[adjacency_index]

    def get_neighbor_ids(self, adjacency_indices: np.ndarray) -> np.ndarray:
        """Return the id of the term at the other end of each edge."""
        return self._arrays.neighbor_ids.take(adjacency_indices)

    def get_relation_ids(self, adjacency_indices: np.ndarray) -> np.ndarray:
        """Return the index in `relations` of each edge's relation."""
        return self._arrays.edge_types.take(adjacency_indices) >> 1

    def is_outgoing(self, adjacency_indices: np.ndarray) -> np.ndarray:
        """Return whether each edge ends at its neighbor."""
        return (self._arrays.edge_types.take(adjacency_indices) & 1).astype(bool)

    def get_weights(self, adjacency_indices: np.ndarray) -> np.ndarray:
        """Return the weight of each edge."""
        return self._arrays.unique_weights.take(self._arrays.weight_ids.take(adjacency_indices))

    def find_incident_edges(self, term_ids: np.ndarray) -> IncidentEdges:
        """Return all edges of the terms, in the order of `term_ids`."""
        degrees = self.get_degrees(term_ids)
        return IncidentEdges(expand_segment_ids(degrees), concatenate_ranges(self._arrays.indptr[term_ids], degrees))

    def find_edges_between(self, sources: TermSets, targets: TermSets) -> IncidentEdges:
        """Return the edges of `sources.term_ids` whose neighbor is in the target set with the same segment id."""
        adjacency_starts, degrees = self._arrays.indptr[sources.term_ids], self.get_degrees(sources.term_ids)
        # A block of segments is tested at once: a term's bitmask says which of the block's target sets contain it.
        bitmasks = np.zeros(self.term_count, np.uint32)
        source_bits, target_bits = _get_segment_bits(sources), _get_segment_bits(targets)
        block_bounds = np.arange(0, sources.segment_ids.max(initial=0) + _SEGMENTS_PER_BLOCK + 1, _SEGMENTS_PER_BLOCK)
        term_indices, adjacency_indices = [], []
        for source_block, target_block in zip(_slice_sets(sources, block_bounds), _slice_sets(targets, block_bounds)):
            target_ids, block_degrees = targets.term_ids[target_block], degrees[source_block]
            np.bitwise_or.at(bitmasks, target_ids, target_bits[target_block])
            candidates = concatenate_ranges(adjacency_starts[source_block], block_degrees)
            candidate_bits = source_bits[source_block].repeat(block_degrees)
            (hit_indices,) = (bitmasks.take(self.get_neighbor_ids(candidates)) & candidate_bits > 0).nonzero()
            term_indices.append(source_block.start + block_degrees.cumsum().searchsorted(hit_indices, "right"))
            adjacency_indices.append(candidates[hit_indices])
            bitmasks[target_ids] = 0
        return IncidentEdges(np.concatenate(term_indices), np.concatenate(adjacency_indices))

    def __reduce__(self) -> tuple[object, ...]:
        if self._index.directory is None:
            return type(self), (self._index, self.source)
        # A worker maps the files. The user's directory can be rewritten in the meantime, but the cached copy cannot.
        return self._map_index, (copy_to_cache(self._index), self.source)

    @classmethod
    def _map_index(cls, directory: Path, source: str | None) -> Self:
        return cls(GraphIndex.load(directory), source)

    def __repr__(self) -> str:
        return f"ConceptNet(language={self.language!r}, edges={len(self._neighbor_ids) // 2})"


def _get_segment_bits(term_sets: TermSets) -> np.ndarray:
    return (1 << (term_sets.segment_ids % _SEGMENTS_PER_BLOCK)).astype(np.uint32)


def _slice_sets(term_sets: TermSets, segment_bounds: np.ndarray) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(term_sets.segment_ids.searchsorted(segment_bounds))]
