"""Merge token sequences so that each distinct prefix occurs once: examples, then passage, then question."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch


class PrefixTree(NamedTuple):
    """Tokens in depth-first order. Token `i` precedes exactly the tokens before index `subtree_ends[i]`."""

    input_ids: np.ndarray
    position_ids: np.ndarray
    subtree_ends: np.ndarray
    paths: list[np.ndarray]
    """For each sequence, the indices of its tokens."""


def count_common_tokens(first_ids: np.ndarray, second_ids: np.ndarray) -> int:
    """Return the length of the longest common prefix."""
    length = min(len(first_ids), len(second_ids))
    return int(np.append(first_ids[:length] != second_ids[:length], True).argmax())


def build_prefix_tree(sequences: Sequence[np.ndarray]) -> PrefixTree:
    """Merge each sequence's common prefix with the previous one. Sorted sequences give the smallest tree."""
    input_ids, position_ids, subtree_ends = np.empty((3, sum(map(len, sequences))), np.int64)
    paths = []
    path, token_count = np.zeros(0, np.int64), 0
    for sequence in sequences:
        common_length = count_common_tokens(input_ids[path], sequence)
        start, token_count = token_count, token_count + len(sequence) - common_length
        path = np.concatenate([path[:common_length], np.arange(start, token_count)])
        input_ids[path], position_ids[path], subtree_ends[path] = sequence, np.arange(len(path)), token_count
        paths.append(path)
    return PrefixTree(input_ids[:token_count], position_ids[:token_count], subtree_ends[:token_count], paths)


def build_tree_mask(subtree_ends: torch.Tensor) -> torch.Tensor:
    """Return whether each token attends to each other, `[..., queries, keys]`: to itself and its ancestors."""
    indices = torch.arange(subtree_ends.shape[-1], device=subtree_ends.device)
    is_ancestor = (indices < indices[:, None]) & (indices[:, None] < subtree_ends[..., None, :])
    return is_ancestor | (indices == indices[:, None])
