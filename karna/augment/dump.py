"""Read ConceptNet's assertion dump."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from karna.errors import KarnaError
from karna.utils.files import open_decompressed

_BLOCK_SIZE = 2**20
# The columns are the assertion's URI, the relation, the start, the end and a JSON object.
_ROW_SEPARATORS = np.frombuffer(b"\t\t\t\t\n", np.uint8)
_ASSERTION_PATTERN = re.compile(
    r'/r/([^\t]+)\t/c/[^/]+/([^/\t]+)[^\t]*\t/c/[^/]+/([^/\t]+)[^\t]*\t.*"weight": ?(-?[0-9][0-9.eE+-]*)'
)


def read_dump(path: Path, language: str) -> Iterator[tuple[str, str, str, float]]:
    """Read the edges between two terms of one language.

    Args:
        path: The dump, plain or compressed.
        language: The language code of the terms to keep.

    Yields:
        Each relation, start, end and weight.

    Raises:
        KarnaError: If the dump is truncated or corrupt.
    """
    term_prefix = f"/c/{language}/".encode()
    progress_bar = tqdm(desc=f"Indexing {path.name}", unit=" rows", unit_scale=True, delay=1)
    row_count = 0
    with open_decompressed(path) as stream, progress_bar:
        try:
            while block := stream.read(_BLOCK_SIZE) + stream.readline():
                block = block.replace(b"\r", b"")
                separator_indices = _find_separators(block if block.endswith(b"\n") else block + b"\n", row_count)
                for assertion in _select_assertions(block, separator_indices, term_prefix):
                    if not (match := _ASSERTION_PATTERN.match(assertion)):
                        raise ValueError(f"cannot parse {assertion!r:.200}")
                    relation, start, end, weight = match.groups()
                    yield relation, start.replace("_", " "), end.replace("_", " "), float(weight)
                row_count += len(separator_indices)
                progress_bar.update(len(separator_indices))
        except ValueError as error:
            raise KarnaError(f"{path}: the dump is truncated or corrupt ({error}). Download it again.") from error


def _find_separators(block: bytes, preceding_row_count: int) -> np.ndarray:
    """Return the indices of each row's four tabs and its newline, or raise `ValueError` if a row is incomplete."""
    codes = np.frombuffer(block, np.uint8)
    indices = np.flatnonzero(codes <= ord("\n"))
    is_blank_line = (codes[indices] == ord("\n")) & (codes[indices - 1] == ord("\n"))
    indices = indices[~is_blank_line]
    is_invalid = codes[indices] != _ROW_SEPARATORS[np.arange(len(indices)) % len(_ROW_SEPARATORS)]
    is_invalid |= (codes[indices] == ord("\n")) & (codes[indices - 1] != ord("}"))
    if is_invalid.any():
        row_number = preceding_row_count + is_invalid.argmax() // len(_ROW_SEPARATORS) + 1
        raise ValueError(f"row {row_number} does not have five columns that end with a JSON object")
    return indices.reshape(-1, len(_ROW_SEPARATORS))


def _select_assertions(block: bytes, separator_indices: np.ndarray, term_prefix: bytes) -> list[str]:
    """Return the rows whose start and end have `term_prefix`, without their first column."""
    codes = np.frombuffer(block, np.uint8)
    for column_index in (1, 2):
        for offset, code in enumerate(term_prefix, 1):
            term_codes = codes.take(separator_indices[:, column_index] + offset, mode="clip")
            if not (is_match := term_codes == code).all():
                separator_indices = separator_indices[is_match]
    return [block[start + 1 : stop].decode() for start, stop in separator_indices[:, [0, -1]].tolist()]
