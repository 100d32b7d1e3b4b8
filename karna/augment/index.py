"""The graph index: adjacency lists in CSR form, stored as `.npy` files and a manifest."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from isal import isal_zlib

from karna.errors import KarnaError
from karna.utils.atomic import STAGING_PREFIX, recover_directory, write_atomically
from karna.utils.manifest import read_manifest, write_manifest

INDEX_FORMAT_VERSION = 1
_MANIFEST_NAME = "index.json"
_MANIFEST_KEYS = {"relations", "language", "fingerprint", "checksum"}
# The stored file of each field of `IndexArrays`. The checksum and the fingerprint depend on this order.
ARRAY_FILE_NAMES = {
    "term_bytes": "text.npy",
    "term_offsets": "text_starts.npy",
    "compound_keys": "compound_keys.npy",
    "compound_ids": "compounds.npy",
    "indptr": "link_starts.npy",
    "neighbor_ids": "others.npy",
    "edge_types": "kinds.npy",
    "weight_ids": "weight_ids.npy",
    "unique_weights": "weights.npy",
}


class IndexArrays(NamedTuple):
    """The arrays of an index.

    The first four are those of `build_vocabulary`. Each edge is in the adjacency lists of both its terms, and an
    *adjacency index* identifies one such entry.

    Attributes:
        indptr: The first adjacency index of each term, and the total count.
        neighbor_ids: For each adjacency index, the term at the other end of the edge.
        edge_types: For each adjacency index, the `encode_edge_types` of its relation and direction.
        weight_ids: For each adjacency index, an index into `unique_weights`.
        unique_weights: The distinct weights, in ascending order.
    """

    term_bytes: np.ndarray
    term_offsets: np.ndarray
    compound_keys: np.ndarray
    compound_ids: np.ndarray
    indptr: np.ndarray
    neighbor_ids: np.ndarray
    edge_types: np.ndarray
    weight_ids: np.ndarray
    unique_weights: np.ndarray


def encode_edge_types(relation_ids: np.ndarray, is_outgoing: bool) -> np.ndarray:
    """Store the direction in the lowest bit, and the relation id in the bits above it."""
    return relation_ids << 1 | is_outgoing


@dataclass(frozen=True)
class GraphIndex:
    """An indexed graph.

    Args:
        arrays: The terms and edges.
        relations: The relation names, in the order of their ids.
        language: The language code of the terms.
        fingerprint: A hash of the other three.
        directory: The directory from which `arrays` are memory-mapped, or None if they are in memory.
    """

    arrays: IndexArrays
    relations: list[str]
    language: str
    fingerprint: str
    directory: Path | None = None

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Memory-map the index in `directory`, or raise `KarnaError` if it is corrupt."""
        arrays, metadata = load_arrays(directory, ARRAY_FILE_NAMES)
        return cls(
            IndexArrays(**arrays), metadata["relations"], metadata["language"], metadata["fingerprint"], directory
        )

    def save(self, directory: Path) -> None:
        """Write the index to `directory` atomically."""
        metadata = {"relations": self.relations, "language": self.language, "fingerprint": self.fingerprint}
        save_arrays(directory, self.arrays._asdict(), ARRAY_FILE_NAMES, metadata)


def load_arrays(directory: Path, file_names: Mapping[str, str]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the memory-mapped arrays and the metadata that `save_arrays` wrote, or raise `KarnaError`."""
    recover_directory(directory)
    metadata = read_manifest(directory / _MANIFEST_NAME, INDEX_FORMAT_VERSION)
    try:
        if metadata.pop("checksum", None) != _compute_checksum(directory, file_names.values(), metadata):
            raise OSError("checksum mismatch")
    except OSError as error:
        raise KarnaError(
            f"{directory}: the index is corrupt ({error}). Delete the directory and run `karna index` again."
        ) from error
    # Indexing a plain view of the mapped file is several times faster than indexing an `np.memmap`.
    arrays = {name: np.asarray(np.load(directory / file_names[name], mmap_mode="r")) for name in file_names}
    return arrays, metadata


def save_arrays(
    directory: Path, arrays: Mapping[str, np.ndarray], file_names: Mapping[str, str], metadata: Mapping[str, object]
) -> None:
    """Write `arrays` and a manifest atomically. The files are verified before they replace earlier ones."""
    with write_atomically(directory) as staging_directory:
        staging_directory.mkdir()
        for name, file_name in file_names.items():
            _save_array(staging_directory / file_name, arrays[name])
        manifest = {**metadata, "checksum": _compute_checksum(staging_directory, file_names.values(), metadata)}
        write_manifest(staging_directory / _MANIFEST_NAME, INDEX_FORMAT_VERSION, manifest)


def is_replaceable_by_index(path: Path) -> bool:
    """Return whether `path` is absent, an empty directory, or a directory with an index that karna saved."""
    if not path.is_dir():
        return not path.exists()
    recover_directory(path)
    if all(entry.name.startswith(STAGING_PREFIX) for entry in path.iterdir()):
        return True
    try:
        return read_manifest(path / _MANIFEST_NAME, INDEX_FORMAT_VERSION).keys() == _MANIFEST_KEYS
    except KarnaError:
        return False


def _save_array(path: Path, array: np.ndarray) -> None:
    np.save(path, array, allow_pickle=False)
    # On a full disk, NumPy can lose its last buffer without raising.
    try:
        np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise OSError(f"{path.name} was truncated") from error


def _compute_checksum(directory: Path, file_names: Iterable[str], metadata: Mapping[str, object]) -> int:
    checksum = isal_zlib.crc32(json.dumps(metadata, sort_keys=True).encode())
    for file_name in file_names:
        with (directory / file_name).open("rb") as stream:
            while chunk := stream.read(2**18):
                checksum = isal_zlib.crc32(chunk, checksum)
    return checksum
