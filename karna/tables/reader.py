"""Convert the records of any table to rows, through a column mapping that is validated against the cells."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from karna.schema import COLUMNS, Row, validate_row
from karna.tables import labels, names, text_columns
from karna.tables.candidates import CandidateMapping, ColumnMapping, list_names
from karna.tables.cells import (
    UncomputedFormula,
    convert_to_passage,
    convert_to_score,
    convert_to_text,
    parse_container,
)
from karna.tables.label_columns import read_label_columns
from karna.tables.mapping import describe_mapping, infer_mapping
from karna.tables.nesting import flatten_entry
from karna.tables.origin import attach_origins
from karna.tables.table import Record, SizeLimit, Table, TextPool
from karna.utils.delimited import normalize_column_name

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableReader:
    """Reads tables with one set of the user's settings.

    Attributes:
        columns: The columns of each role. Other roles are inferred.
        label_base: The number of the first choice, 0 or 1.
        label_format: "index", "letter" or "text".
        with_labels: If false, every label is None, and no label can cause an error.
        min_choice_count: The fewest choices that a question may have.
        keeps_origin: Whether each row keeps its cells and notation, for `karna.tables.origin.get_origin`.
    """

    columns: ColumnMapping = field(default_factory=dict)
    label_base: int | None = None
    label_format: str | None = None
    with_labels: bool = True
    min_choice_count: int = 2
    keeps_origin: bool = False

    def is_header_name(self, normalized_name: str) -> bool:
        """Return whether a cell is a usual column name, or one in `columns`."""
        mapped_names = (normalize_column_name(name) for value in self.columns.values() for name in list_names(value))
        return names.is_header_name(normalized_name) or normalized_name in mapped_names

    def read_table(self, table: Table, size_limit: SizeLimit | None = None) -> list[Row]:
        """Return a row for each question of `table`, and log the mapping. An `id` may be blank or repeated."""
        records = list(_iter_records(table, size_limit))
        if not records:
            return []
        mapping = infer_mapping(records, table, self.columns, self.with_labels)
        logger.log(*describe_mapping(mapping))
        return self.build_rows(mapping)

    def build_rows(self, mapping: CandidateMapping) -> list[Row]:
        """Return a validated row for each record of `mapping`, with the unused columns kept."""
        ids = [_join_cells(record, mapping.roles["id"]) for record in mapping.records]
        output_names = _name_other_columns(mapping, keeps_id=not all(ids) or len(set(ids)) < len(ids))
        text_roles = {role: mapping.get_columns(role) for role in ("context", "question", "question_type")}
        text_pool = TextPool()
        rows = []
        for record, row_id, row_choices in zip(mapping.records, ids, mapping.choices):
            cells = {
                name: _convert_other_cell(name, record.cells.get(column)) for column, name in output_names.items()
            }
            for role, columns in text_roles.items():
                cells[role] = _join_cells(record, columns)
            cells |= {"id": row_id, "choices": row_choices.texts, "context": text_pool[cells["context"]]}
            rows.append(validate_row(cells, record.location, self.min_choice_count))
        if self.with_labels:
            for row, label in zip(rows, read_label_columns(mapping, self._get_formats(mapping))):
                row["label"] = label
        if self.keeps_origin:
            attach_origins(rows, mapping, mapping.choices)
        return rows

    def _get_formats(self, mapping: CandidateMapping) -> list[str]:
        """Story Cloze and karna's own complete rows define the base of their labels."""
        label_columns = mapping.get_columns("label")
        label_base = self.label_base
        if label_base is None and list(map(normalize_column_name, label_columns)) == ["answerrightending"]:
            label_base = 1
        elif label_base is None and label_columns == ["label"] and set(COLUMNS) <= set(mapping.columns):
            label_base = 0
        return labels.get_label_formats(label_base, self.label_format)


def assign_unique_ids(rows: Sequence[Row], split: str) -> None:
    """Give each row whose `id` is blank or repeated the id `split/index`, and leave the other ids unchanged."""
    id_counts = Counter(row["id"] for row in rows)
    for index, row in enumerate(rows):
        if not row["id"] or id_counts[row["id"]] > 1:
            row["id"] = f"{split}/{index}"
            while id_counts[row["id"]] == 1:
                row["id"] += "_"


def _iter_records(table: Table, size_limit: SizeLimit | None) -> Iterator[Record]:
    text_pool = TextPool()
    for number, entry in table.entries:
        location = f"{table.source}, row {number}"
        entry = text_pool.deduplicate_cells(entry) if isinstance(entry, dict) else entry
        for record in [Record(location, entry)] if table.header else flatten_entry(entry, location):
            if size_limit:
                size_limit.count_record(record.cells, record.location)
            yield record


def _name_other_columns(mapping: CandidateMapping, keeps_id: bool) -> dict[str, str]:
    """Return the name in the row of each unused column. One that could be read as a role gets the prefix `source_`."""
    reserved_names = {*COLUMNS, *text_columns.list_shadowed_passages(mapping)}
    kept_columns = {*mapping.list_unused_columns(), *(mapping.roles["id"] if keeps_id else [])}
    output_names = {}
    for column in filter(kept_columns.__contains__, mapping.columns):
        name = column
        while name in reserved_names or (name != column and name in mapping.columns):
            name = f"source_{name}"
        output_names[column] = name
    return output_names


def _convert_other_cell(name: str, cell: object) -> object:
    """Restore the type of the optional columns of a row, which CSV and Excel store as text."""
    if not isinstance(cell, str):
        return cell
    if isinstance(cell, UncomputedFormula):
        return convert_to_text(cell, f"column {name!r}") if name in ("knowledge", "weight") else None
    if name in ("knowledge", "choice_ids"):
        return parse_container(cell) if cell else None
    if name == "weight":
        weight = convert_to_score(cell)
        return (cell or None) if weight is None else weight
    return str(cell)


def _join_cells(record: Record, columns: Sequence[str]) -> str:
    if len(columns) == 1:
        return convert_to_passage(record.cells.get(columns[0]), record.location)
    return " ".join(filter(None, [convert_to_passage(record.cells.get(name), record.location) for name in columns]))
