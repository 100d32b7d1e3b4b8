"""The keys and values of recent prefixes, so that later questions on a passage do not encode it again."""

from collections import OrderedDict
from collections.abc import Hashable
from weakref import WeakKeyDictionary

import torch

from karna.models.cpu_kernels import get_weights_version

PrefixStates = list[tuple[torch.Tensor, torch.Tensor]]
"""The keys and values of each layer."""

_MAX_CACHE_BYTES = 128 * 2**20


class PrefixCache:
    """A least-recently-used cache of bounded size. It is used only under its model's lock."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, PrefixStates] = OrderedDict()
        self._model_state: Hashable = None

    def invalidate_if_changed(self, model_state: Hashable) -> None:
        """Drop all entries if `model_state` differs from that of the previous call."""
        if model_state != self._model_state:
            self._entries.clear()
            self._model_state = model_state

    def get_states(self, key: bytes) -> PrefixStates | None:
        """Return the states of the prefix with these token bytes, if they are cached."""
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def add_states(self, key: bytes, states: PrefixStates) -> None:
        """Store a prefix's states, and evict the oldest entries beyond the size limit."""
        self._entries[key] = states
        while sum(2 * len(entry) * entry[0][0].nbytes for entry in self._entries.values()) > _MAX_CACHE_BYTES:
            self._entries.popitem(last=False)


_caches_by_encoder: WeakKeyDictionary[torch.nn.Module, PrefixCache] = WeakKeyDictionary()


def enable_prefix_cache(encoder: torch.nn.Module) -> None:
    """Cache prefixes for `encoder`, until it is trained."""
    _caches_by_encoder[encoder] = PrefixCache()


def get_prefix_cache(encoder: torch.nn.Module) -> PrefixCache | None:
    """Return the cache of `encoder` if it has one, with only entries of its current weights and precision."""
    if torch.is_grad_enabled() or encoder.training:
        _caches_by_encoder.pop(encoder, None)
    if (cache := _caches_by_encoder.get(encoder)) is not None:
        cache.invalidate_if_changed((torch.is_autocast_enabled("cpu"), get_weights_version(encoder)))
    return cache
