"""Select the precision and the matrix kernels that suit a CPU's instructions, for any head.

A linear layer keeps its class and its float32 weights: only its `forward` is overridden, on the instance.
torch has no public call for oneDNN's linear kernel on dense tensors, so this uses the operators of its compiler.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch.nn.functional import linear
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from karna.utils.attributes import override_attributes

# oneDNN chooses a weight's layout for an expected number of tokens. It is the same for most numbers.
_EXPECTED_TOKEN_COUNT = 512
_SIGNIFICANT_BIT_COUNT = 6


class _PackedWeights(NamedTuple):
    version: tuple[int, ...]
    weight: torch.Tensor
    bias: torch.Tensor | None


_packed_weights_by_layer: WeakKeyDictionary[torch.nn.Linear, _PackedWeights] = WeakKeyDictionary()


@cache
def has_bf16_instructions() -> bool:
    """Return whether this CPU multiplies in bfloat16. Emulating that is several times slower than float32."""
    return _uses_avx512() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def _prefers_onednn_float32() -> bool:
    """Return whether oneDNN outruns torch's default, MKL, which leaves AVX-512 unused on AMD processors."""
    return _uses_avx512() and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def _uses_avx512() -> bool:
    # Unlike `get_capabilities`, these follow ATEN_CPU_CAPABILITY and ONEDNN_MAX_CPU_ISA.
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def count_padding_tokens(token_count: int) -> int:
    """Return how many tokens, at most 1 in 32, round `token_count` up to one of few values.

    oneDNN compiles and caches a kernel for each shape. A new shape in every batch costs time, and fragments the heap.
    """
    return -token_count % 2 ** max(token_count.bit_length() - _SIGNIFICANT_BIT_COUNT, 0)


def enable_inference_kernels(model: torch.nn.Module) -> None:
    """Override the linear layers of a model that karna loaded, so that their weights are cast and packed only once."""
    if has_bf16_instructions() or _prefers_onednn_float32():
        for layer in _find_linear_layers(model):
            layer.forward = partial(_forward_linear, layer)  # type: ignore[method-assign]


@contextmanager
def use_training_kernels(model: torch.nn.Module) -> Iterator[None]:
    """Use the fastest kernels for `model` in a block that spans both the forward and the backward pass."""
    with ExitStack() as overrides:
        if _prefers_onednn_float32():
            for layer in _find_linear_layers(model):
                overrides.enter_context(override_attributes(layer, forward=partial(_forward_linear, layer)))
        if next(model.parameters()).is_cpu:
            attend = ALL_ATTENTION_FUNCTIONS["sdpa"]
            overrides.callback(ALL_ATTENTION_FUNCTIONS.__setitem__, "sdpa", attend)
            ALL_ATTENTION_FUNCTIONS["sdpa"] = partial(attend_in_float32, attend)
        yield


def attend_in_float32(attend: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `attend` outside autocast. On a CPU, the backward pass of fused attention is very slow in bfloat16."""
    if not torch.is_autocast_enabled("cpu"):
        return attend(*args, **kwargs)

    def cast_value(value: Any) -> Any:
        return value.float() if isinstance(value, torch.Tensor) and value.is_floating_point() else value

    with torch.autocast("cpu", enabled=False):
        return attend(*map(cast_value, args), **{name: cast_value(value) for name, value in kwargs.items()})


def _find_linear_layers(model: torch.nn.Module) -> list[torch.nn.Linear]:
    """Return the stock linear layers on the CPU whose `forward` nothing else has overridden."""
    layers = (module for module in model.modules() if type(module) is torch.nn.Linear)
    return [layer for layer in layers if layer.weight.is_cpu and "forward" not in vars(layer)]


def _forward_linear(layer: torch.nn.Linear, states: torch.Tensor) -> torch.Tensor:
    if torch.compiler.is_compiling() or not states.is_cpu or not states.numel() or layer.weight.dtype != torch.float32:
        return linear(states, layer.weight, layer.bias)
    if torch.is_grad_enabled():
        _packed_weights_by_layer.pop(layer, None)  # a fused optimizer changes a weight but not its version
    if not torch.is_autocast_enabled("cpu"):
        multiply = _OneDnnLinear.apply if _prefers_onednn_float32() else linear
        return multiply(states, layer.weight, layer.bias)
    if torch.is_grad_enabled() or torch.get_autocast_dtype("cpu") != torch.bfloat16 or not has_bf16_instructions():
        return linear(states, layer.weight, layer.bias)
    _, weight, bias = _get_packed_weights(layer)
    return _multiply_in_onednn(states.bfloat16(), weight, bias)


def _get_packed_weights(layer: torch.nn.Linear) -> _PackedWeights:
    version = get_weights_version(layer)
    packed_weights = _packed_weights_by_layer.get(layer)
    if packed_weights is None or packed_weights.version != version:
        weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.bfloat16(), _EXPECTED_TOKEN_COUNT)
        bias = None if layer.bias is None else layer.bias.bfloat16()
        packed_weights = _packed_weights_by_layer[layer] = _PackedWeights(version, weight, bias)
    return packed_weights


def get_weights_version(module: torch.nn.Module) -> tuple[int, ...]:
    """Return a value that changes when a weight of `module` is updated in place, cast or replaced."""
    return tuple(value for weight in module.parameters() for value in (weight._version, weight.data_ptr()))


def _multiply_in_onednn(states: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.save_for_backward(states, weight)
        return _multiply_in_onednn(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        states, weight = context.saved_tensors
        needs_states, needs_weight, needs_bias = context.needs_input_grad
        flat_gradient, flat_states = (tensor.reshape(-1, tensor.shape[-1]) for tensor in (gradient, states))
        return (
            _multiply_in_onednn(gradient, weight.T) if needs_states else None,
            flat_gradient.T @ flat_states if needs_weight else None,  # oneDNN would copy both to transpose them
            flat_gradient.sum(0) if needs_bias else None,
        )
