"""Run micro-batches through a model's own `forward`.

The model keeps its class. During one call, three `forward` methods are overridden on the instances: the model's
loops over the micro-batches, its encoder's reads packed tokens, and its classifier's computes in float32.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from inspect import signature
from types import MethodType
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel
from transformers.modeling_outputs import MultipleChoiceModelOutput
from transformers.utils import ModelOutput

from karna.models.batch_forward import Forward, skip_compilation
from karna.models.encoder.micro_batches import MicroBatch
from karna.models.encoder.reference import encode_reference
from karna.models.encoder.unpadded import encode_unpadded
from karna.models.loading import find_classifiers
from karna.utils.attributes import override_attributes


def forward_batch(model: PreTrainedModel, forward: Forward, inputs: Mapping[str, Any]) -> MultipleChoiceModelOutput:
    """Return the logits of the batch `inputs`, where `forward` is the model's own."""
    micro_batches: Sequence[MicroBatch] = inputs["micro_batches"]
    canonical_indices: torch.Tensor = inputs["canonical_indices"]
    logits = torch.zeros(canonical_indices.numel(), device=canonical_indices.device)
    forward_micro_batch = partial(skip_compilation(_forward_micro_batch), model, forward)
    for micro_batch in micro_batches:
        if torch.is_grad_enabled() and micro_batch is not micro_batches[-1]:
            # Only the last keeps its activations. The backward pass recomputes the others, one at a time.
            output = checkpoint(forward_micro_batch, micro_batch, use_reentrant=False)
        else:
            output = forward_micro_batch(micro_batch)
        weighted_logits = output.logits.float() * micro_batch["logit_weights"]
        logits = logits.index_add(0, micro_batch["logit_indices"].flatten(), weighted_logits.flatten())
    logits = logits.view_as(canonical_indices).gather(1, canonical_indices)
    return replace(output, logits=logits) if len(micro_batches) == 1 else MultipleChoiceModelOutput(logits=logits)


def _forward_micro_batch(model: PreTrainedModel, forward: Forward, micro_batch: MicroBatch) -> Any:
    encoder = model.base_model
    with ExitStack() as overrides:
        if "reference_inputs" in micro_batch or "unpadded_inputs" in micro_batch:
            encoder_forward = partial(skip_compilation(_forward_encoder), encoder, encoder.forward, micro_batch)
            overrides.enter_context(override_attributes(encoder, forward=encoder_forward))
        head_modules = [module for module in model.children() if module is not encoder]
        for classifier in (layer for module in head_modules for layer in find_classifiers(module)):
            classifier_forward = MethodType(_forward_classifier, classifier)
            overrides.enter_context(override_attributes(classifier, forward=classifier_forward))
        return forward(**micro_batch["model_inputs"])


def _forward_encoder(
    encoder: PreTrainedModel, forward: Forward, micro_batch: MicroBatch, *args: Any, **options: Any
) -> ModelOutput:
    if "unpadded_inputs" in micro_batch:
        output = encode_unpadded(encoder, micro_batch["unpadded_inputs"])
    else:
        options |= dict(zip(signature(forward).parameters, args))
        output = encode_reference(encoder, forward, micro_batch["reference_inputs"], **options)
    if getattr(encoder, "pooler", None) is None:
        return output
    return replace(output, pooler_output=_pool_states(encoder, output.last_hidden_state))


def _pool_states(encoder: PreTrainedModel, hidden_states: torch.Tensor) -> torch.Tensor:
    if hasattr(encoder, "pooler_activation"):  # ALBERT's pooler is a bare linear layer
        return encoder.pooler_activation(encoder.pooler(hidden_states[:, 0]))
    return encoder.pooler(hidden_states)


def _forward_classifier(classifier: torch.nn.Linear, states: torch.Tensor) -> torch.Tensor:
    """Compute the logits in float32. In bfloat16, those of two choices would often be equal."""
    logits = (states.float() * classifier.weight.float()).sum(dim=-1, keepdim=True)  # autocast lowers a matmul
    return logits if classifier.bias is None else logits + classifier.bias.float()
