import os
import platform

import pytest

from karna.utils import allocator


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("is_enabled", [False, True])
def test_retain_memory_lasts_until_the_outermost_block_ends(monkeypatch, is_enabled):
    for name in [name for name in os.environ if name.startswith("MALLOC_")]:
        monkeypatch.delenv(name)
    allocator.set_memory_retention(False)
    with pytest.raises(ZeroDivisionError), allocator.retain_memory(is_enabled):
        with allocator.retain_memory():
            assert allocator._is_retaining
        assert allocator._is_retaining == is_enabled
        raise ZeroDivisionError
    assert not allocator._is_retaining
