"""Rows from a Dataset, a DataFrame or a list of dicts."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from karna.errors import KarnaError
from karna.schema import COLUMNS, Row, convert_to_python, validate_row
from karna.tables import names
from karna.tables.candidates import ColumnMapping
from karna.tables.cells import is_blank
from karna.tables.mapping import SCHEMA_COLUMNS, describe_mapping, infer_mapping
from karna.tables.nesting import flatten_entry
from karna.tables.profiles import is_prose
from karna.tables.reader import TableReader
from karna.tables.table import Record, Table, TextPool, transpose_columns

logger = logging.getLogger(__name__)

_ROW_KEYS = frozenset(Row.__annotations__)
_BATCH_SIZE = 4096


def read_rows(
    data: Any,
    name: str,
    *,
    columns: ColumnMapping | None = None,
    with_labels: bool = True,
    with_knowledge: bool = True,
    min_choice_count: int = 2,
) -> list[Row]:
    """Validate in-memory rows, and map their columns if they are not karna's.

    Args:
        data: A Dataset, a DataFrame or an iterable of dicts, with one question each.
        name: The argument that `data` was passed as, for error messages.
        columns: The columns of each role. Other roles are inferred.
        with_labels: If false, every label is None, and no label can cause an error.
        with_knowledge: If false, a `knowledge` column is dropped without being validated.
        min_choice_count: The fewest choices that a question may have.

    Returns:
        A new row for each entry of `data`, in order, with its other columns kept.

    Raises:
        KarnaError: If a row is invalid, or the columns could be mapped in more than one way.
    """
    if isinstance(data, Mapping):
        raise KarnaError(f"{name} has the keys {list(data)}. Pass one split, such as data['train'], or a list.")
    if isinstance(data, str | os.PathLike):
        raise KarnaError(
            f"{name} is a text or a path, not rows. Read a file with karna.load_dataset({str(data)!r:.200})."
        )
    records = []
    for number, entry in enumerate(_iter_entries(data, name), 1):
        if not isinstance(entry, Mapping):
            raise KarnaError(f"{name}, row {number}: {entry!r:.80} is not a dict. Pass each row as a dict.")
        location = f"{name}, row {number} ({entry['id']})" if "id" in entry else f"{name}, row {number}"
        if not with_knowledge and "knowledge" in entry:
            entry = {key: cell for key, cell in entry.items() if key != "knowledge"}
        records.append(Record(location, entry))
    if (columns and records) or not all(_has_schema_columns(record.cells, with_labels) for record in records):
        table = Table(name, (), class_names=_get_class_names(data))
        reader = TableReader(columns or {}, with_labels=with_labels, min_choice_count=min_choice_count)
        if mapped_rows := _map_columns(records, table, reader):
            return mapped_rows
    return [
        validate_row(cells if with_labels else {**cells, "label": None}, location, min_choice_count)
        for location, cells in records
    ]


def convert_to_table(data: Any, source: str) -> Table:
    """Wrap a Dataset, a DataFrame or an iterable of dicts as a `Table` named `source`."""
    entries = enumerate(_iter_entries(data, source), 1)
    return Table(source, entries, is_grid=hasattr(data, "iloc"), class_names=_get_class_names(data))


def _iter_entries(data: Any, name: str) -> Iterable[Any]:
    if isinstance(data, list):
        return data
    if hasattr(data, "column_names") and hasattr(data, "to_list"):
        if data.format["type"] == "custom":  # `to_list` ignores `with_transform`
            return (entry for batch in data.iter(_BATCH_SIZE) for entry in transpose_columns(batch))
        indices = range(len(data))
        batches = (data.select(indices[start : start + _BATCH_SIZE]) for start in indices[::_BATCH_SIZE])
        return map(TextPool().deduplicate_cells, (entry for batch in batches for entry in batch.to_list()))
    if hasattr(data, "iloc"):
        if not data.columns.is_unique:
            raise KarnaError(
                f"{name}: two columns are named {data.columns[data.columns.duplicated()][0]!r}. Rename one."
            )
        return data.astype(object).where(data.notna(), None).to_dict("records")
    if not isinstance(data, Iterable) and hasattr(data, "__len__"):  # a map-style torch Dataset
        return (data[index] for index in range(len(data)))
    if not isinstance(data, Iterable):
        raise KarnaError(f"{name} must be a Dataset, a DataFrame or a list of dicts, got {type(data).__name__}.")
    return data


def _get_class_names(data: Any) -> dict[str, Sequence[str]]:
    features = getattr(data, "features", None)
    if not isinstance(features, Mapping):
        return {}
    return {name: feature.names for name, feature in features.items() if hasattr(feature, "names")}


def _has_schema_columns(cells: Mapping[str, Any], with_labels: bool) -> bool:
    """Return whether a record leaves nothing to infer: it has only karna's columns, or has every role filled."""
    if _has_structured_choices(cells):
        return False
    if cells.keys() <= _ROW_KEYS:
        return True
    if cells.keys() >= SCHEMA_COLUMNS:
        return not is_blank(cells["context"]) or not _has_role_name(tuple(cells))
    has_texts = all(isinstance(text := cells.get(role), str) and is_prose(text) for role in ("context", "question"))
    has_roles = has_texts and "choices" in cells and ("label" in cells or not with_labels)
    return has_roles and not _has_role_name(tuple(cells))


@lru_cache(256)
def _has_role_name(columns: tuple[object, ...]) -> bool:
    other_columns = [str(name) for name in columns if name not in _ROW_KEYS]
    return any(
        names.get_standard_role(name) not in (None, "label") or names.suggests_passage(name) for name in other_columns
    )


def _has_structured_choices(cells: Mapping[str, Any]) -> bool:
    choices = convert_to_python(cells.get("choices"))
    if isinstance(choices, list):
        return bool(choices) and isinstance(choices[0], dict)
    return isinstance(choices, dict) or isinstance(cells.get("question"), dict)


def _map_columns(records: list[Record], table: Table, reader: TableReader) -> list[Row]:
    """Return the rows under the inferred mapping, or none if every role is already in the column of its name."""
    flat_records = []
    for location, cells in records:
        questions = list(flatten_entry(cells, location))
        if len(questions) != 1:
            raise KarnaError(f"{location}: contains {len(questions)} questions, not one. Use karna.load_dataset.")
        flat_records += questions
    is_structured = any(_has_structured_choices(record.cells) for record in records)
    # Next to a plain list of `choices`, `label` is karna's own zero-based index.
    if not is_structured and all({"choices", "label"} <= record.cells.keys() for record in records):
        reader = replace(reader, columns={"label": "label", **reader.columns}, label_base=0)
    mapping = infer_mapping(flat_records, table, reader.columns, reader.with_labels)
    needs_mapping = is_structured or any(mapping.get_columns(role) not in ([], [role]) for role in COLUMNS)
    log_level, message = describe_mapping(mapping)
    if needs_mapping or log_level == logging.WARNING:
        _log_once(log_level, message)
    rows = reader.build_rows(mapping) if needs_mapping else []
    for row in rows:
        if not row["id"]:
            del row["id"]
    return rows


@lru_cache(64)
def _log_once(level: int, message: str) -> None:
    logger.log(level, message)
