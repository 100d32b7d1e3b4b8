"""The optimized implementation of T5: its own modules over unpadded tokens, with an attention call per block."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np
import torch
from torch.nn.functional import gelu, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions as StackOutput

from karna.models.cpu_kernels import attend_in_float32, count_padding_tokens
from karna.models.language_model.prefix_tree import PrefixTree, build_prefix_tree, build_tree_mask
from karna.models.loading import has_custom_modules

T5_MODEL_TYPES = ("mt5", "t5")
Attention = Callable[[Any, torch.Tensor], torch.Tensor]


class T5Blocks(TypedDict):
    """How the encoder's tokens divide into segments, and the decoder's into one prefix tree per prompt."""

    segment_lengths: list[int]
    segment_keys: list[list[int]]
    """For each segment, the segments that it attends to: its prefix, if it has one, and itself."""
    tree_keys: list[list[int]]
    """For each tree, the segments of its prompt."""
    tree_positions: list[torch.Tensor]
    tree_subtree_ends: list[torch.Tensor]


def supports_t5_blocks(model: PreTrainedModel) -> bool:
    """Return whether `model` is a stock T5 on one device, in a dtype that needs no clamping."""
    return (
        model.config.model_type in T5_MODEL_TYPES
        and model.dtype != torch.float16
        and not any(hasattr(module, "_hf_hook") for module in model.modules())
        and not has_custom_modules(model)
    )


def collate_blocks(
    prompts: Sequence[Sequence[np.ndarray]], trees: Sequence[PrefixTree]
) -> tuple[dict[str, torch.Tensor], T5Blocks]:
    """Concatenate the distinct segments of `prompts`, each a prefix and a suffix, and concatenate `trees`."""
    segments: list[np.ndarray] = []
    indices_by_key: dict[tuple[bytes, ...], int] = {}
    segment_keys, tree_keys = [], []
    for prompt in prompts:
        key: tuple[bytes, ...] = ()
        indices: list[int] = []
        for segment in filter(len, prompt):
            key += (segment.tobytes(),)
            indices = [*indices, indices_by_key.setdefault(key, len(segments))]
            if indices[-1] == len(segments):
                segments.append(segment)
                segment_keys.append(indices)
        tree_keys.append(indices)
    if padding_length := count_padding_tokens(sum(map(len, segments))):
        segment_keys.append([len(segments)])
        segments.append(np.zeros(padding_length, np.int32))
    if padding_length := count_padding_tokens(sum(len(tree.input_ids) for tree in trees)):
        tree_keys.append([len(segments) - 1])
        trees = [*trees, build_prefix_tree([np.zeros(padding_length, np.int32)])]
    model_inputs = {
        "input_ids": torch.from_numpy(np.concatenate(segments, dtype=np.int64))[None],
        "decoder_input_ids": torch.from_numpy(np.concatenate([tree.input_ids for tree in trees]))[None],
    }
    return model_inputs, T5Blocks(
        segment_lengths=list(map(len, segments)),
        segment_keys=segment_keys,
        tree_keys=tree_keys,
        tree_positions=[torch.from_numpy(tree.position_ids) for tree in trees],
        tree_subtree_ends=[torch.from_numpy(tree.subtree_ends) for tree in trees],
    )


@torch.compiler.disable  # the blocks differ in every batch
def run_encoder(encoder: PreTrainedModel, blocks: T5Blocks, input_ids: torch.Tensor, **_: Any) -> StackOutput:
    """Encode `input_ids`, of shape `[1, tokens]`."""
    lengths = blocks["segment_lengths"]
    ends = [sum(lengths[index] for index in indices) for indices in blocks["segment_keys"]]
    bias = _compute_position_bias(encoder, max(ends))
    biases = [bias[:, :, end - length : end, :end].contiguous() for length, end in zip(lengths, ends)]
    return _run_stack(encoder, input_ids, partial(_attend_to_self, lengths, blocks["segment_keys"], biases))


@torch.compiler.disable
def run_decoder(
    decoder: PreTrainedModel, blocks: T5Blocks, input_ids: torch.Tensor, encoder_hidden_states: torch.Tensor, **_: Any
) -> StackOutput:
    """Decode `input_ids`, of shape `[1, tokens]`, after the output of `run_encoder`."""
    lengths = list(map(len, blocks["tree_positions"]))
    bias = _compute_position_bias(decoder, max(lengths))
    biases = [
        bias[:, :, positions[:, None], positions].masked_fill(~build_tree_mask(subtree_ends), -torch.inf).contiguous()
        for positions, subtree_ends in zip(blocks["tree_positions"], blocks["tree_subtree_ends"])
    ]
    self_attention = partial(_attend_to_self, lengths, [[index] for index in range(len(lengths))], biases)
    return _run_stack(decoder, input_ids, self_attention, partial(_attend_to_prompt, blocks, encoder_hidden_states))


def _compute_position_bias(stack: PreTrainedModel, length: int) -> torch.Tensor:
    return stack.block[0].layer[0].SelfAttention.compute_bias(length, length)


def _run_stack(stack: PreTrainedModel, input_ids: torch.Tensor, *attentions: Attention) -> StackOutput:
    states = stack.dropout(stack.embed_tokens(input_ids))
    run_block: Callable[..., torch.Tensor] = partial(_run_block, attentions, stack.config.dense_act_fn == "gelu_new")
    if stack.training and stack.is_activation_checkpointing:
        run_block = partial(checkpoint, run_block, use_reentrant=False)
    for block in stack.block:
        states = run_block(block, states)
    return StackOutput(last_hidden_state=stack.dropout(stack.final_layer_norm(states)))


def _run_block(attentions: Sequence[Attention], has_tanh_gelu: bool, block: Any, states: torch.Tensor) -> torch.Tensor:
    for layer, attend in zip(block.layer, attentions):
        module = layer.SelfAttention if layer is block.layer[0] else layer.EncDecAttention
        states = states + layer.dropout(module.o(attend(module, layer.layer_norm(states))))
    layer = block.layer[-1]
    dense = layer.DenseReluDense
    if not (has_tanh_gelu and hasattr(dense, "wi_0")):
        return layer(states)
    normalized_states = layer.layer_norm(states)
    # One kernel, where the stock activation takes eight passes over the widest tensor.
    wide_states = gelu(dense.wi_0(normalized_states), approximate="tanh") * dense.wi_1(normalized_states)
    return states + layer.dropout(dense.wo(dense.dropout(wide_states)))


def _attend_to_self(
    lengths: list[int], block_keys: list[list[int]], biases: list[torch.Tensor], module: Any, states: torch.Tensor
) -> torch.Tensor:
    query, key, value = (_split_heads(module, linear(states)) for linear in (module.q, module.k, module.v))
    keys, values = (_gather_blocks(tensor, lengths, block_keys) for tensor in (key, value))
    return _attend_by_block(module, query.split(lengths, dim=1), keys, values, biases).flatten(2)


def _attend_to_prompt(
    blocks: T5Blocks, prompt_states: torch.Tensor, module: Any, states: torch.Tensor
) -> torch.Tensor:
    lengths = list(map(len, blocks["tree_positions"]))
    gather_prompts = partial(_gather_blocks, lengths=blocks["segment_lengths"], block_keys=blocks["tree_keys"])
    query = _split_heads(module, module.q(states))
    pair_count = sum(
        length * blocks["segment_lengths"][index]
        for length, keys in zip(lengths, blocks["tree_keys"])
        for index in keys
    )
    head_size = module.key_value_proj_dim
    has_few_queries = pair_count / head_size + states.shape[1] < prompt_states.shape[1]
    if not (has_few_queries and type(module.k) is type(module.v) is torch.nn.Linear):
        keys, values = (gather_prompts(_split_heads(module, linear(prompt_states))) for linear in (module.k, module.v))
        return _attend_by_block(module, query.split(lengths, dim=1), keys, values).flatten(2)
    # With few queries, it is cheaper to apply the key and value weights to them than to every token of the prompt.
    key_weight, value_weight = (linear.weight.unflatten(0, (module.n_heads, -1)) for linear in (module.k, module.v))
    queries = torch.einsum("bthk,hkd->bthd", query, key_weight).split(lengths, dim=1)
    keys = gather_prompts(prompt_states[:, :, None].to(query.dtype))
    output = _attend_by_block(module, [block.flatten(1, 2)[:, :, None] for block in queries], keys, keys)
    return torch.einsum("bthd,hkd->bthk", output.view(*query.shape[:3], -1), value_weight).flatten(2)


def _split_heads(module: Any, states: torch.Tensor) -> torch.Tensor:
    return states.unflatten(2, (module.n_heads, -1))


def _gather_blocks(states: torch.Tensor, lengths: list[int], block_keys: list[list[int]]) -> list[torch.Tensor]:
    segments = states.split(lengths, dim=1)
    return [
        torch.cat([segments[index] for index in indices], dim=1) if len(indices) > 1 else segments[indices[0]]
        for indices in block_keys
    ]


def _attend_by_block(
    module: Any,
    queries: Sequence[torch.Tensor],
    keys: Sequence[torch.Tensor],
    values: Sequence[torch.Tensor],
    biases: Sequence[torch.Tensor] = (),
) -> torch.Tensor:
    """Attend within each block, whose tensors have shape `[1, tokens, heads, size]`, and concatenate the outputs."""
    dropout_rate = module.dropout if module.training else 0.0
    attend = partial(scaled_dot_product_attention, dropout_p=dropout_rate, scale=1)
    outputs = []
    for index, tensors in enumerate(zip(queries, keys, values)):
        query, key, value = (tensor.transpose(1, 2) for tensor in tensors)
        arguments = query, key, value, biases[index] if biases else None
        output = attend_in_float32(attend, *arguments) if query.requires_grad else attend(*arguments)
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, dim=1)
