"""The optimized implementation: a stock encoder's modules over unpadded tokens, the last layer for `[CLS]` only."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling

from karna.models.cpu_kernels import attend_in_float32, count_padding_tokens
from karna.models.encoder.block_attention import Block, BlockAttention, build_blocks
from karna.models.encoder.prefix_cache import get_prefix_cache
from karna.models.loading import has_custom_modules
from karna.models.packing import PrefixGroup

MODEL_TYPES = ("bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta")
# The feed-forward layer's wide states set the peak memory of prediction, so it takes this many tokens at a time.
_FEED_FORWARD_CHUNK_SIZE = 2048
_MAX_CACHED_BATCH_LENGTH = 4096


class UnpaddedInputs(TypedDict):
    """Tokens of shape `[1, tokens]`, their blocks, the index of each suffix's `[CLS]`, and the suffixes to score."""

    input_ids: torch.Tensor
    token_type_ids: torch.Tensor
    position_ids: torch.Tensor
    cls_indices: torch.Tensor
    suffix_indices: torch.Tensor
    blocks: list[Block]


class _LayerModules(NamedTuple):
    query: torch.nn.Module
    key: torch.nn.Module
    value: torch.nn.Module
    attention_dropout: torch.nn.Dropout
    apply_output_block: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def supports_unpadded_inputs(model: PreTrainedModel) -> bool:
    """Return whether `model` is a stock class of a known architecture, whose classifier reads only `[CLS]`."""
    config = model.config
    return (
        config.model_type in MODEL_TYPES
        and getattr(config, "summary_type", "first") == "first"
        and not (has_custom_modules(model) or config.output_attentions or config.output_hidden_states)
        and not getattr(config, "is_decoder", False)
    )


def collate_unpadded(groups: Sequence[PrefixGroup], suffix_indices: np.ndarray) -> UnpaddedInputs:
    """Concatenate `groups`. `suffix_indices` gives each sequence that the model scores, numbered across groups."""
    segments = [segment for group in groups for segment in (group.prefix, *group.suffixes)]
    is_suffix = [index > 0 for group in groups for index in range(len(group.suffixes) + 1)]
    segment_starts = np.cumsum([0, *(len(segment.input_ids) for segment in segments)])[:-1]
    input_ids, token_type_ids, position_ids = (
        torch.from_numpy(np.concatenate(arrays, dtype=np.int64))[None] for arrays in zip(*segments)
    )
    return UnpaddedInputs(
        input_ids=input_ids,
        token_type_ids=token_type_ids,
        position_ids=position_ids,
        cls_indices=torch.from_numpy(segment_starts[is_suffix]),
        suffix_indices=torch.from_numpy(suffix_indices),
        blocks=build_blocks(groups),
    )


@torch.compiler.disable  # the blocks differ in every batch
def encode_unpadded(encoder: PreTrainedModel, inputs: UnpaddedInputs) -> BaseModelOutputWithPooling:
    """Return the last hidden state of each scored sequence's `[CLS]`, with shape `[sequences, 1, hidden]`."""
    # A large batch seldom repeats a passage of an earlier one, and its prefixes would only evict each other.
    is_small = inputs["input_ids"].numel() <= _MAX_CACHED_BATCH_LENGTH
    cache = get_prefix_cache(encoder)
    attention = BlockAttention(inputs["blocks"], encoder.config.num_attention_heads, cache if is_small else None)
    hidden_states = _embed_tokens(encoder, inputs, attention.is_encoded)
    hidden_states = pad(hidden_states, (0, 0, 0, count_padding_tokens(hidden_states.shape[1])))
    cls_indices = attention.is_encoded.cumsum(0)[inputs["cls_indices"]] - 1
    layers = _get_layer_modules(encoder)
    run_layer: Callable[..., torch.Tensor] = _run_layer
    if encoder.training and encoder.is_activation_checkpointing:
        run_layer = partial(checkpoint, _run_layer, use_reentrant=False)
    for layer_index, layer in enumerate(layers):
        query_indices = cls_indices if layer is layers[-1] else None
        hidden_states = run_layer(layer, partial(attention, layer_index), hidden_states, query_indices)
    if cache:
        for prefix_key, states in attention.new_states.items():
            cache.add_states(prefix_key, states)
    return BaseModelOutputWithPooling(last_hidden_state=hidden_states[0, inputs["suffix_indices"], None])


def _embed_tokens(encoder: PreTrainedModel, inputs: UnpaddedInputs, is_encoded: torch.Tensor) -> torch.Tensor:
    input_ids, position_ids = inputs["input_ids"][:, is_encoded], inputs["position_ids"][:, is_encoded]
    if encoder.config.model_type == "distilbert":
        return encoder.embeddings(input_ids, position_ids=position_ids)
    token_type_ids = inputs["token_type_ids"][:, is_encoded]
    embeddings = encoder.embeddings(input_ids=input_ids, token_type_ids=token_type_ids, position_ids=position_ids)
    return encoder.embeddings_project(embeddings) if hasattr(encoder, "embeddings_project") else embeddings


def _get_layer_modules(encoder: PreTrainedModel) -> list[_LayerModules]:
    if encoder.config.model_type == "distilbert":
        return [_get_distilbert_modules(layer) for layer in encoder.transformer.layer]
    return [_get_bert_modules(layer) for layer in encoder.encoder.layer]


def _get_bert_modules(layer: Any) -> _LayerModules:
    def apply_output_block(attention_output: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        return layer.feed_forward_chunk(layer.attention.output(attention_output, residual))

    attention = layer.attention.self
    return _LayerModules(attention.query, attention.key, attention.value, attention.dropout, apply_output_block)


def _get_distilbert_modules(layer: Any) -> _LayerModules:
    def apply_output_block(attention_output: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        hidden_states = layer.sa_layer_norm(layer.attention.out_lin(attention_output) + residual)
        return layer.output_layer_norm(layer.ffn(hidden_states) + hidden_states)

    attention = layer.attention
    return _LayerModules(attention.q_lin, attention.k_lin, attention.v_lin, attention.dropout, apply_output_block)


def _run_layer(
    layer: _LayerModules,
    attention: Callable[..., torch.Tensor],
    hidden_states: torch.Tensor,
    query_indices: torch.Tensor | None,
) -> torch.Tensor:
    """Return the layer's output for the tokens at `query_indices`, or for all tokens."""
    query_states = hidden_states if query_indices is None else hidden_states[:, query_indices]
    attention_output = attend_in_float32(
        attention,
        layer.query(query_states),
        layer.key(hidden_states),
        layer.value(hidden_states),
        dropout_rate=layer.attention_dropout.p if layer.attention_dropout.training else 0.0,
        is_cls_only=query_indices is not None,
    )
    if torch.is_grad_enabled():
        return layer.apply_output_block(attention_output, query_states)
    chunks = (states.split(_FEED_FORWARD_CHUNK_SIZE, dim=1) for states in (attention_output, query_states))
    return torch.cat(list(map(layer.apply_output_block, *chunks)), dim=1)
