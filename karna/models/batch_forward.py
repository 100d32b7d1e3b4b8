"""Let a stock model take a head's whole batch in one call, without a change of its class."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from karna.models.loading import unwrap_model
from karna.utils.attributes import override_attributes

Forward = Callable[..., Any]
_locks_by_model: WeakKeyDictionary[torch.nn.Module, threading.RLock] = WeakKeyDictionary()


@contextmanager
def override_batch_forward(model: torch.nn.Module, forward_batch: Forward) -> Iterator[None]:
    """Route calls of `model` with `micro_batches` to `forward_batch(pretrained_model, own_forward, inputs)`.

    A wrapper such as DDP then sees one forward pass per batch.
    """
    pretrained_model = unwrap_model(model)
    with _locks_by_model.setdefault(pretrained_model, threading.RLock()):
        forward = partial(skip_compilation(_dispatch_call), forward_batch, pretrained_model, pretrained_model.forward)
        with override_attributes(pretrained_model, forward=forward):
            yield


def skip_compilation(function: Forward) -> Forward:
    """Make `torch.compile` skip `function`, which sets attributes, and compile the model code that it calls."""
    return function if torch.compiler.is_exporting() else torch.compiler.disable(function, recursive=False)


def _dispatch_call(forward_batch: Forward, model: PreTrainedModel, forward: Forward, *args: Any, **inputs: Any) -> Any:
    if "micro_batches" not in inputs:
        return forward(*args, **inputs)
    output = skip_compilation(forward_batch)(model, forward, inputs)
    if inputs.get("labels") is None:
        return output
    masked_logits = output.logits.masked_fill(inputs["choice_padding_mask"], -torch.inf)
    return replace(output, loss=cross_entropy(masked_logits, inputs["labels"]))
