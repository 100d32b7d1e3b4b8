"""Build a graph index from edges."""

import hashlib
import json
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np

from karna.augment.index import ARRAY_FILE_NAMES, GraphIndex, IndexArrays, encode_edge_types
from karna.augment.vocabulary import build_vocabulary
from karna.errors import KarnaError


def build_index(edges: Iterable[tuple[str, str, str, float]], language: str, location: object) -> GraphIndex:
    """Index edges. Of those with the same relation, start and end, keep the highest weight.

    Args:
        edges: Each relation, start, end and weight, with normalized terms.
        language: The language code of the terms.
        location: The origin of `edges`, for error messages.

    Returns:
        The index, in memory.

    Raises:
        KarnaError: If `edges` is empty, or its terms are too long.
    """
    # Until all are known, terms and relations are numbered in the order of their first occurrence.
    term_numbers: dict[str, int] = defaultdict(count().__next__)
    relation_numbers: dict[str, int] = defaultdict(count().__next__)
    triples, edge_weights = array("i"), array("d")
    for relation, start, end, weight in edges:
        triples.extend((relation_numbers[relation], term_numbers[start], term_numbers[end]))
        edge_weights.append(weight)
    if not triples:
        raise KarnaError(f"{location}: no edge joins two {language!r} terms. Check the file and `language`.")
    vocabulary_arrays, ids_by_term = build_vocabulary(term_numbers, location)
    relations, relation_ids = np.unique(np.array(list(relation_numbers), object), return_inverse=True)
    term_ids = np.fromiter(map(ids_by_term.__getitem__, term_numbers), np.int32)
    term_count = len(ids_by_term)
    del ids_by_term, term_numbers

    # The adjacency entries: every edge at its start, then every edge at its end.
    triple_columns = np.reshape(triples, (-1, 3)).T
    relation_ids, term_ids = relation_ids[triple_columns[0]], term_ids[triple_columns[1:].ravel()]
    neighbor_ids = np.roll(term_ids, len(edge_weights))
    edge_types = np.concatenate([encode_edge_types(relation_ids, is_outgoing) for is_outgoing in (True, False)])
    edge_types = _cast_to_smallest_dtype(edge_types)
    weights, weight_ids = np.unique(edge_weights, return_inverse=True)
    weight_ids = np.tile(_cast_to_smallest_dtype(weight_ids), 2)

    # Duplicates sort by ascending weight, so the last of each group has the highest.
    term_pairs = term_ids.astype(np.int64) * term_count + neighbor_ids
    order = np.lexsort((weight_ids, edge_types, term_pairs))
    is_last_duplicate = np.append((np.diff(term_pairs[order]) != 0) | (np.diff(edge_types[order]) != 0), True)
    entry_indices = order[is_last_duplicate]
    used_weight_ids, weight_ids = np.unique(weight_ids[entry_indices], return_inverse=True)
    degrees = np.bincount(term_ids[entry_indices], minlength=term_count)

    arrays = IndexArrays(
        **vocabulary_arrays,
        indptr=np.append(0, degrees.cumsum()).astype(np.int32),
        neighbor_ids=neighbor_ids[entry_indices],
        edge_types=edge_types[entry_indices],
        weight_ids=_cast_to_smallest_dtype(weight_ids),
        unique_weights=weights[used_weight_ids],
    )
    relation_names = relations.tolist()
    return GraphIndex(arrays, relation_names, language, _compute_fingerprint(arrays, relation_names, language))


def _cast_to_smallest_dtype(ids: np.ndarray) -> np.ndarray:
    return ids.astype(np.min_scalar_type(ids.max()))


def _compute_fingerprint(arrays: IndexArrays, relations: list[str], language: str) -> str:
    digest = hashlib.sha256(json.dumps([language, relations]).encode())
    for field_name in ARRAY_FILE_NAMES:
        digest.update(getattr(arrays, field_name).data)
    return digest.hexdigest()
