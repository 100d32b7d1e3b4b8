"""Keep glibc from returning large tensors to the kernel. The user's `MALLOC_*` variables take precedence."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameter numbers of glibc's mallopt.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_RETAINING_OPTIONS = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# The values that glibc's own adjustment reaches once large blocks have been freed.
_DEFAULT_OPTIONS = {_M_MMAP_MAX: 2**16, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}
_is_retaining = False


def set_memory_retention(is_retaining: bool) -> None:
    """Set whether glibc keeps freed memory. Otherwise every step page-faults its large tensors in again."""
    global _is_retaining
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    _is_retaining = is_retaining
    libc = ctypes.CDLL(None)
    for parameter, value in (_RETAINING_OPTIONS if is_retaining else _DEFAULT_OPTIONS).items():
        libc.mallopt(parameter, value)
    if not is_retaining:
        libc.malloc_trim(0)


@contextmanager
def retain_memory(is_enabled: bool = True) -> Iterator[None]:
    """Keep freed memory within a block, and return it to the system afterwards, unless it is already being kept."""
    if not is_enabled or _is_retaining:
        yield
        return
    set_memory_retention(True)
    try:
        yield
    finally:
        set_memory_retention(False)
