"""Run micro-batches through a language model's own `forward`, and sum the log-probabilities of each choice.

The model keeps its class. During one call, `forward` is overridden on some instances: the output layer's reads only
the scored positions, and an encoder's reads each prompt once.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel
from transformers.modeling_outputs import MultipleChoiceModelOutput

from karna.models.batch_forward import Forward, skip_compilation
from karna.models.language_model import t5
from karna.models.language_model.micro_batches import MicroBatch
from karna.models.language_model.prefix_tree import build_tree_mask
from karna.models.packing import convert_to_additive_mask
from karna.utils.attributes import override_attributes


def forward_batch(model: PreTrainedModel, forward: Forward, inputs: Mapping[str, Any]) -> MultipleChoiceModelOutput:
    """Return the logits of the batch `inputs`, where `forward` is the model's own."""
    canonical_indices: torch.Tensor = inputs["canonical_indices"]
    logits = torch.zeros(canonical_indices.numel(), device=canonical_indices.device)
    score_tokens = partial(skip_compilation(_score_tokens), model, forward)
    for index, micro_batch in enumerate(inputs["micro_batches"]):
        if torch.is_grad_enabled() and index < inputs.get("recomputed_count", 0):
            log_probabilities = checkpoint(score_tokens, micro_batch, use_reentrant=False)
        else:
            log_probabilities = score_tokens(micro_batch)
        logits = logits.index_add(0, micro_batch["logit_indices"], log_probabilities * micro_batch["logit_weights"])
    return MultipleChoiceModelOutput(logits=logits.view_as(canonical_indices).gather(1, canonical_indices))


def _score_tokens(model: PreTrainedModel, forward: Forward, micro_batch: MicroBatch) -> torch.Tensor:
    """Return the log-probability of each of the micro-batch's `target_ids`."""
    model_inputs = dict(micro_batch["model_inputs"])
    output_layer = model.get_output_embeddings()
    forwards = {output_layer: partial(_project_states, output_layer, output_layer.forward, micro_batch)}
    if "subtree_ends" in micro_batch:
        is_attended = build_tree_mask(micro_batch["subtree_ends"])
        model_inputs["attention_mask"] = convert_to_additive_mask(is_attended[:, None], model.dtype)
    elif "t5_blocks" in micro_batch:
        forwards[model.encoder] = partial(t5.run_encoder, model.encoder, micro_batch["t5_blocks"])
        forwards[model.decoder] = partial(t5.run_decoder, model.decoder, micro_batch["t5_blocks"])
    elif "prompt_indices" in micro_batch:
        encoder, input_ids = model.get_encoder(), model_inputs["input_ids"]
        is_token = torch.arange(input_ids.shape[1], device=input_ids.device) < micro_batch["prompt_lengths"][:, None]
        model_inputs["attention_mask"] = is_token[micro_batch["prompt_indices"]].long()
        forwards[encoder] = partial(_encode_prompts, encoder, encoder.forward, micro_batch, is_token)
    with ExitStack() as overrides:
        for module, module_forward in forwards.items():
            overrides.enter_context(override_attributes(module, forward=module_forward))
        logits = forward(**model_inputs, use_cache=False, return_dict=True).logits
    logits = logits.reshape(micro_batch["state_indices"].shape[0], logits.shape[-1]).to(micro_batch["logit_weights"])
    return logits.log_softmax(dim=-1)[micro_batch["target_state_indices"], micro_batch["target_ids"]]


def _project_states(layer: Any, forward: Forward, micro_batch: MicroBatch, states: torch.Tensor) -> torch.Tensor:
    """Compute the vocabulary's logits at the scored positions, in the precision of the layer's weights."""
    scored_states = states.flatten(0, 1)[micro_batch["state_indices"].to(states.device)]
    with torch.autocast(states.device.type, enabled=False):
        return forward(scored_states[None].to(layer.weight.dtype))


def _encode_prompts(
    encoder: PreTrainedModel, forward: Forward, micro_batch: MicroBatch, is_token: torch.Tensor, **options: Any
) -> Any:
    """Encode each prompt once, and repeat its states for each of its answers."""
    attention_mask = is_token.long()
    if "prefix_lengths" in micro_batch:
        is_prefix = torch.arange(is_token.shape[1], device=is_token.device) < micro_batch["prefix_lengths"][:, None]
        is_attended = is_token[:, None] & (is_prefix[:, None] | ~is_prefix[:, :, None])
        attention_mask = convert_to_additive_mask(is_attended[:, None], encoder.dtype)
    output = forward(**options | {"attention_mask": attention_mask})
    return replace(output, last_hidden_state=output.last_hidden_state[micro_batch["prompt_indices"]])
