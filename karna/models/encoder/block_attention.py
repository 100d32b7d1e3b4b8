"""Attention over one unpadded run of tokens, with a call for each block instead of one dense mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from karna.models.encoder.prefix_cache import PrefixCache, PrefixStates
from karna.models.packing import PrefixGroup

# Suffixes share an attention call up to this many tokens. A larger block wastes work on masked pairs.
_MAX_SUFFIX_BLOCK_LENGTH = 128


@dataclass
class Block:
    """A prefix, or consecutive suffixes that each attend to themselves and to the block at `prefix_index`."""

    segment_lengths: list[int]
    prefix_key: bytes | None = None
    """For a prefix, the bytes that identify its tokens and positions."""
    prefix_index: int | None = None

    @property
    def is_prefix(self) -> bool:
        """Whether the block is a prefix."""
        return self.prefix_key is not None


def build_blocks(groups: Sequence[PrefixGroup]) -> list[Block]:
    """Return the blocks of the concatenated `groups`."""
    blocks: list[Block] = []
    for group in groups:
        prefix_length = len(group.prefix.input_ids)
        prefix_index = len(blocks) if prefix_length else None
        if prefix_length:
            blocks.append(Block([prefix_length], prefix_key=np.array(group.prefix, np.int32).tobytes()))
        remaining_length = 0
        for suffix in group.suffixes:
            if len(suffix.input_ids) > remaining_length:
                blocks.append(Block([], prefix_index=prefix_index))
                remaining_length = _MAX_SUFFIX_BLOCK_LENGTH
            blocks[-1].segment_lengths.append(len(suffix.input_ids))
            remaining_length -= len(suffix.input_ids)
    return blocks


class BlockAttention:
    """The attention pattern of one micro-batch, which all layers share.

    The tokens of a prefix that is in `cache` must be omitted from the states: `is_encoded` marks the others.
    """

    def __init__(self, blocks: Sequence[Block], head_count: int, cache: PrefixCache | None) -> None:
        self._blocks = blocks
        self._head_count = head_count
        self._cached_states: dict[int, PrefixStates] = {}
        self.new_states: dict[bytes, PrefixStates] = {}
        """By `prefix_key`, the states that the layers computed and that `cache` lacks."""
        for index, block in enumerate(blocks):
            if cache and block.prefix_key:
                if states := cache.get_states(block.prefix_key):
                    self._cached_states[index] = states
                else:
                    self.new_states[block.prefix_key] = []
        block_lengths = [sum(block.segment_lengths) for block in blocks]
        is_block_encoded = [index not in self._cached_states for index in range(len(blocks))]
        self.is_encoded = torch.from_numpy(np.repeat(is_block_encoded, block_lengths))
        self._token_counts = [length * is_encoded for length, is_encoded in zip(block_lengths, is_block_encoded)]
        self._cls_counts = [0 if block.is_prefix else len(block.segment_lengths) for block in blocks]
        self._cls_masks = [self._build_cls_mask(block) for block in blocks]
        self._token_masks = [
            None if mask is None else mask.repeat_interleave(torch.tensor(block.segment_lengths), dim=0)
            for block, mask in zip(blocks, self._cls_masks)
        ]

    def _build_cls_mask(self, block: Block) -> torch.Tensor | None:
        """Return the additive mask with one row per segment of `block`, or None if nothing is masked."""
        if len(block.segment_lengths) == 1:
            return None
        segment_indices = torch.arange(len(block.segment_lengths))
        key_segment_indices = segment_indices.repeat_interleave(torch.tensor(block.segment_lengths))
        mask = torch.where(segment_indices[:, None] == key_segment_indices, 0.0, -torch.inf)
        prefix_length = 0 if block.prefix_index is None else self._blocks[block.prefix_index].segment_lengths[0]
        return pad(mask, (prefix_length, 0))

    def __call__(
        self,
        layer_index: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        dropout_rate: float,
        is_cls_only: bool,
    ) -> torch.Tensor:
        """Attend over states of shape `[1, tokens, hidden]`. With `is_cls_only`, `query` has one token per suffix."""
        queries = self._split_blocks(query, self._cls_counts if is_cls_only else self._token_counts)
        keys = self._split_blocks(key, self._token_counts)
        values = self._split_blocks(value, self._token_counts)
        for index, states in self._cached_states.items():
            keys[index], values[index] = states[layer_index]
        masks = self._cls_masks if is_cls_only else self._token_masks
        outputs = []
        for block, mask, block_query, block_key, block_value in zip(self._blocks, masks, queries, keys, values):
            if block.prefix_key in self.new_states:  # copies, since a view would keep the whole batch in memory
                self.new_states[block.prefix_key].append((block_key.clone(), block_value.clone()))
            if not block_query.shape[1]:
                continue
            if block.prefix_index is not None:
                block_key = torch.cat([keys[block.prefix_index], block_key], dim=1)
                block_value = torch.cat([values[block.prefix_index], block_value], dim=1)
            output = scaled_dot_product_attention(
                block_query.transpose(1, 2), block_key.transpose(1, 2), block_value.transpose(1, 2), mask, dropout_rate
            )
            outputs.append(output.transpose(1, 2))
        padding = queries[-1]
        return torch.cat([*outputs, padding], dim=1).flatten(2)

    def _split_blocks(self, states: torch.Tensor, token_counts: list[int]) -> list[torch.Tensor]:
        """Return each block's states, and then those of any padding."""
        padding_count = states.shape[1] - sum(token_counts)
        return list(states.unflatten(2, (self._head_count, -1)).split([*token_counts, padding_count], dim=1))
