"""Ragged arrays: segments of different lengths, stored consecutively in one flat array."""

from typing import NamedTuple, Self

import numpy as np


class RaggedArray(NamedTuple):
    """The values of segment `i` are `values[indptr[i] : indptr[i + 1]]`."""

    indptr: np.ndarray
    values: np.ndarray

    @classmethod
    def from_pairs(cls, segment_ids: np.ndarray, values: np.ndarray, segment_count: int) -> Self:
        """Group `values`, which are below 2**32, by their `segment_ids`."""
        indptr = np.append(0, np.bincount(segment_ids, minlength=segment_count).cumsum())
        return cls(indptr, np.sort(segment_ids << 32 | values) % 2**32)

    def gather_values(self, segment_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of these segments, and for each the index in `segment_ids`."""
        starts = self.indptr[segment_ids]
        lengths = self.indptr[segment_ids + 1] - starts
        return self.values[concatenate_ranges(starts, lengths)], expand_segment_ids(lengths)


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each pair: starts [5, 0] and lengths [2, 1] give [5, 6, 0]."""
    output_starts = lengths.cumsum() - lengths
    indices = (starts - output_starts).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def expand_segment_ids(lengths: np.ndarray | list[int]) -> np.ndarray:
    """Return the segment id of each element: lengths [2, 1] give [0, 0, 1]."""
    return np.arange(len(lengths)).repeat(lengths)


def gather_segments(segment_ids: np.ndarray, query_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices where sorted `segment_ids` equals an entry of `query_ids`, and that entry's index."""
    starts = segment_ids.searchsorted(query_ids)
    lengths = segment_ids.searchsorted(query_ids, "right") - starts
    return concatenate_ranges(starts, lengths), expand_segment_ids(lengths)


def sort_unique(keys: np.ndarray) -> np.ndarray:
    """Return the distinct `keys`, which are not negative. `np.unique` hashes them first, which is slower."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]
