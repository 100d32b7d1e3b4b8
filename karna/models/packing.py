"""Pack shared prefixes and their suffixes into rows of tokens, under one attention mask.

A prefix attends only to itself, and a suffix attends to its prefix and itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np
import torch

# Rounding the row length up bounds the number of shapes, each of which a GPU or a compiler plans separately.
_LENGTH_MULTIPLE = 64
_NO_SEGMENT = -1


class Segment(NamedTuple):
    """The tokens of a prefix or a suffix."""

    input_ids: np.ndarray
    token_type_ids: np.ndarray
    position_ids: np.ndarray


@dataclass
class PrefixGroup:
    """A prefix, which may be empty, and the suffixes that attend to it."""

    prefix: Segment
    suffixes: list[Segment] = field(default_factory=list)

    @property
    def token_count(self) -> int:
        """The number of tokens in the prefix and all suffixes."""
        return sum(len(segment.input_ids) for segment in (self.prefix, *self.suffixes))


class PackedRows(TypedDict):
    """Tensors of shape `[rows, tokens]`."""

    input_ids: torch.Tensor
    token_type_ids: torch.Tensor
    position_ids: torch.Tensor
    segment_ids: torch.Tensor
    prefix_segment_ids: torch.Tensor


def pack_rows(groups: Sequence[PrefixGroup], max_row_length: int, pad_token_id: int) -> tuple[PackedRows, np.ndarray]:
    """Bin-pack `groups` into rows. A group that exceeds `max_row_length` repeats its prefix in several.

    Returns:
        The rows, and the index of each suffix's first token in the flattened rows, in the order of `groups`.
    """
    parts = [part for group in groups for part in _split_group(group, max_row_length)]
    part_lengths = [part.token_count for part in parts]
    row_lengths: list[int] = []
    locations = {}
    for part_index in np.argsort(part_lengths, kind="stable")[::-1]:
        max_used_length = max_row_length - part_lengths[part_index]
        row_index = next(
            (index for index, used in enumerate(row_lengths) if used <= max_used_length), len(row_lengths)
        )
        if row_index == len(row_lengths):
            row_lengths.append(0)
        locations[part_index] = row_index, row_lengths[row_index]
        row_lengths[row_index] += part_lengths[part_index]

    row_length = -(-max(row_lengths) // _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
    padding = [pad_token_id, 0, 0, _NO_SEGMENT, _NO_SEGMENT]
    columns = np.array(padding, np.int64)[:, None].repeat(len(row_lengths) * row_length, axis=1)
    suffix_starts = []
    for part_index, part in enumerate(parts):
        row_index, offset = locations[part_index]
        start = row_index * row_length + offset
        # A segment's id is its end, which is unique. An empty prefix has no id.
        prefix_id = start + len(part.prefix.input_ids) if len(part.prefix.input_ids) else None
        for segment in (part.prefix, *part.suffixes):
            end = start + len(segment.input_ids)
            columns[:3, start:end] = segment
            columns[3:, start:end] = [[end], [prefix_id or end]]
            if segment is not part.prefix:
                suffix_starts.append(start)
            start = end
    input_ids, token_type_ids, position_ids, segment_ids, prefix_ids = torch.from_numpy(columns).view(
        5, -1, row_length
    )
    rows = PackedRows(
        input_ids=input_ids,
        token_type_ids=token_type_ids,
        position_ids=position_ids,
        segment_ids=segment_ids,
        prefix_segment_ids=prefix_ids,
    )
    return rows, np.array(suffix_starts)


def build_attention_mask(rows: PackedRows) -> torch.Tensor:
    """Return whether each query token attends to each key token, with shape `[rows, 1, queries, keys]`."""
    key_segment_ids = rows["segment_ids"][:, None, None, :]
    is_same_segment = rows["segment_ids"][:, None, :, None] == key_segment_ids
    return is_same_segment | (rows["prefix_segment_ids"][:, None, :, None] == key_segment_ids)


def convert_to_additive_mask(is_attended: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Return 0 where `is_attended` and minus infinity elsewhere, since eager attention misreads a boolean mask."""
    return torch.zeros_like(is_attended, dtype=dtype).masked_fill_(~is_attended, -torch.inf)


def _split_group(group: PrefixGroup, max_length: int) -> list[PrefixGroup]:
    parts: list[PrefixGroup] = []
    remaining_length = -1
    for suffix in group.suffixes:
        if len(suffix.input_ids) > remaining_length:
            parts.append(PrefixGroup(group.prefix))
            remaining_length = max_length - len(group.prefix.input_ids)
        parts[-1].suffixes.append(suffix)
        remaining_length -= len(suffix.input_ids)
    return parts
