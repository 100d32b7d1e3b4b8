"""Read Parquet and Arrow files, and convert rows to an Arrow-backed `Dataset`."""

import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from karna.errors import KarnaError
from karna.schema import COLUMNS, Label, Row
from karna.tables.table import Table
from karna.utils.files import get_format_suffix, validate_compression_ratio
from karna.utils.iteration import iter_chunks

if TYPE_CHECKING:
    import pyarrow as pa
    from datasets import Dataset

# One stored value can stand for millions of rows, so the size is checked after each small batch.
_BATCH_SIZE = 128
_BYTES_PER_ROW = 100
_ROWS_PER_CHUNK = 1000
# Arrow stores every key of a column's dicts in every row, and `datasets` recurses over nested types.
_MAX_NESTED_KEYS = 100
_MAX_NESTING_DEPTH = 8


def read_arrow_table(content: bytes, path: Path) -> Table:
    """Read Parquet, Feather or the stream of `Dataset.save_to_disk`, with the `ClassLabel` columns of `datasets`."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with _wrap_arrow_errors(path):
        if get_format_suffix(path) == ".parquet":
            parquet_file = ParquetFile(pa.BufferReader(content))
            schema, batches = parquet_file.schema_arrow, parquet_file.iter_batches(_BATCH_SIZE)
        elif content.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(content)
            schema, batches = reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(content)
            schema = batches.schema
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    class_names = {
        name: feature["names"]
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
    return Table(str(path), enumerate(_iter_entries(batches, len(content), path), 1), class_names=class_names)


def convert_to_dataset(rows: list[Row]) -> "Dataset":
    """Move `rows` into a `Dataset`, which empties the list. Beside a soft label, an index becomes a one-hot list."""
    import pyarrow as pa
    from datasets import Dataset

    types = dict.fromkeys(COLUMNS, pa.string()) | {
        "choices": pa.list_(pa.string()),
        "label": pa.int64(),
        "knowledge": pa.list_(pa.list_(pa.string())),
    }
    names = list(dict.fromkeys(chain(COLUMNS, *rows)))
    values_by_name = {name: [row.get(name) for row in rows] for name in names}
    if any(isinstance(row["label"], list) for row in rows):
        types["label"], values_by_name["label"] = pa.list_(pa.float64()), list(map(_convert_to_probabilities, rows))
    rows.clear()
    columns = {}
    # Arrow stores a passage once per question, so it is converted last, when the other columns have been freed.
    for name in sorted(names, key="context".__eq__):
        if name in types:  # A single array would be copied each time that it grows.
            chunks = iter_chunks(values_by_name.pop(name), _ROWS_PER_CHUNK)
            columns[name] = pa.chunked_array((pa.array(chunk, types[name]) for chunk in chunks), types[name])
        else:
            columns[name] = _convert_other_column(values_by_name.pop(name))
    # A new fingerprint keeps `Dataset.map` from serving a cached result after the file was edited.
    return Dataset(pa.table({_escape_surrogates(name): columns[name] for name in names}), fingerprint=uuid.uuid4().hex)


def _iter_entries(batches: Iterable["pa.RecordBatch"], file_size: int, path: Path) -> Iterator[dict[str, Any]]:
    decoded_size = 0
    with _wrap_arrow_errors(path):
        for batch in batches:
            decoded_size += batch.nbytes + _BYTES_PER_ROW * len(batch)
            validate_compression_ratio(path, file_size, decoded_size)
            yield from batch.to_pylist(maps_as_pydicts="strict")


@contextmanager
def _wrap_arrow_errors(path: Path) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise KarnaError(f"{path}: not readable Parquet or Arrow ({error}). Copy the file again.") from error


def _convert_to_probabilities(row: Row) -> Label:
    label = row["label"]
    return [float(index == label) for index in range(len(row["choices"]))] if isinstance(label, int) else label


def _convert_other_column(values: Sequence[object]) -> "pa.Array":
    """Keep the values of a column that karna does not read, as text if they have no common Arrow type."""
    import pyarrow as pa

    try:
        if _has_bounded_type(values):
            return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        pass
    return pa.array([None if value is None else _escape_surrogates(str(value)) for value in values])


def _has_bounded_type(values: Sequence[object]) -> bool:
    for _ in range(_MAX_NESTING_DEPTH):
        containers = [value for value in values if isinstance(value, list | tuple | dict)]
        if not containers:
            return True
        if len({key for value in containers if isinstance(value, dict) for key in value}) > _MAX_NESTED_KEYS:
            return False
        values = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
    return False


def _escape_surrogates(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
