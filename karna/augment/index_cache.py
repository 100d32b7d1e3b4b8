"""Index a graph file once, into the cache."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from karna.augment.dump import read_dump
from karna.augment.edge_tables import read_edge_file
from karna.augment.index import INDEX_FORMAT_VERSION, GraphIndex
from karna.augment.index_builder import build_index
from karna.errors import KarnaError
from karna.utils.atomic import create_file_lock
from karna.utils.cache import get_cache_directory, get_content_hash
from karna.utils.files import open_decompressed

EntryT = TypeVar("EntryT")

# Increment this when the same table gives other edges, so that its cached index is not reused.
_TABLE_READER_VERSION = 3


def load_cached_index(path: Path, language: str) -> GraphIndex:
    """Return the index of a dump or an edge table, and build it if the cache has no intact one.

    Args:
        path: The graph file, whose content is the cache key.
        language: The language code of the terms.

    Returns:
        The index, memory-mapped from the cache.
    """
    is_dump = _is_dump(path)
    cache_key = f"{get_content_hash(path)[:32]}-{language}-v{INDEX_FORMAT_VERSION}"
    if not is_dump:
        cache_key += f"-table{_TABLE_READER_VERSION}"
    read_edges = read_dump if is_dump else read_edge_file
    return load_cache_entry(
        cache_key,
        GraphIndex.load,
        lambda directory: build_index(read_edges(path, language), language, path).save(directory),
    )


def copy_to_cache(index: GraphIndex) -> Path:
    """Return a directory with a copy of `index`. Its name depends on the content, so no other graph replaces it."""
    if index.directory and index.directory.parent == get_cache_directory("graphs") and index.directory.exists():
        return index.directory
    load_cache_entry(index.fingerprint, GraphIndex.load, index.save)
    return get_cache_directory("graphs") / index.fingerprint


def load_cache_entry(cache_key: str, load: Callable[[Path], EntryT], create: Callable[[Path], None]) -> EntryT:
    """Return `load(directory)` for a directory in the cache. Call `create(directory)` first if that fails."""
    directory = get_cache_directory("graphs") / cache_key
    with suppress(KarnaError):
        return load(directory)
    with create_file_lock(directory):
        with suppress(KarnaError):  # Another process may have created it while this one waited for the lock.
            return load(directory)
        create(directory)
        return load(directory)


def _is_dump(path: Path) -> bool:
    with open_decompressed(path) as stream:
        first_bytes = stream.read(4096)
    return b"/a/[" in first_bytes and b"\t/r/" in first_bytes
