"""Assign a table's columns to roles, and validate that mapping against the cells."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from karna.schema import COLUMNS
from karna.tables import choice_columns, label_columns, names, text_columns
from karna.tables.candidates import FILL_DOWN, CandidateMapping, ColumnMapping, list_names
from karna.tables.cells import is_blank
from karna.tables.table import Record, Table, list_columns

# A table with all of these was written by karna or to its schema, so its mapping needs no inference.
SCHEMA_COLUMNS = frozenset(COLUMNS) - {"id"}


def infer_mapping(
    records: Sequence[Record], table: Table, user_mapping: ColumnMapping, with_labels: bool
) -> CandidateMapping:
    """Complete `user_mapping` for the flattened `records` of `table`.

    Raises:
        KarnaError: If a likely passage, question, choice or label is left unused, or two mappings fit.
    """
    columns = list_columns(records, table)
    overrides = {role: value for role, value in user_mapping.items() if with_labels or role != "label"}
    if SCHEMA_COLUMNS.issubset(columns):
        excluded_names = {name for value in overrides.values() for name in list_names(value)}
        if all(is_blank(record.cells.get("label")) for record in records):  # another column may hold it
            excluded_names.add("label")
        overrides = {FILL_DOWN: None} | {name: name for name in SCHEMA_COLUMNS - excluded_names} | overrides
    elif not with_labels and set(list_names(user_mapping.get("label"))) <= set(columns):
        overrides = dict(user_mapping)  # the label may be the correct one of the choice columns
    mapping = CandidateMapping(records, columns, overrides, table)
    if fill_down_columns := mapping.get_columns(FILL_DOWN):
        mapping.records = list(_fill_down(records, fill_down_columns)) or records

    for role in ("id", "question_type"):
        mapping.roles.setdefault(role, names.select_standard_columns(mapping.list_unused_columns(), role)[:1])
    choice_columns.assign_choice_columns(mapping)
    text_columns.assign_text_columns(mapping)
    choice_columns.read_choice_columns(mapping)
    if with_labels:
        label_columns.assign_label_columns(mapping)

    text_columns.report_unused_texts(mapping)
    choice_columns.report_unused_choices(mapping)
    if "context" in overrides and "context" not in user_mapping:  # a table in karna's schema
        for name in text_columns.list_shadowed_passages(mapping)[:1]:
            mapping.report_unused_column(name, "context")
    if table.is_grid:
        text_columns.report_blank_passages(mapping)
    mapping.raise_for_conflicts()
    if table.is_grid:
        label_columns.reject_shifted_cells(mapping)
    return mapping


def describe_mapping(mapping: CandidateMapping) -> tuple[int, str]:
    """Return a log level and one line that says which column became what. It warns if a passage may be unused."""
    roles = [f"{role}={'+'.join(map(repr, columns))}" for role in COLUMNS if (columns := mapping.get_columns(role))]
    message = f"{mapping.source}: {', '.join(roles)}"
    if unused_columns := mapping.list_unused_columns():
        message += f"; not read: {unused_columns!r:.300}"
    for name in text_columns.list_possible_passages(mapping)[:1]:
        return logging.WARNING, f'{message}. There is no passage: set "context" in `columns` to {name!r} or to [].'
    return logging.INFO, message


def _fill_down(records: Sequence[Record], columns: Sequence[str]) -> Iterator[Record]:
    """Repeat the cells of `columns` in the blank rows below, and drop a row that has nothing but those cells."""
    cells_above: dict[str, Any] = {}
    for location, cells in records:
        if not all(is_blank(cells.get(name)) for name in columns):
            cells_above = {name: cells.get(name) for name in columns}
        if not all(name in columns or is_blank(cell) for name, cell in cells.items()):
            yield Record(location, {**cells, **cells_above})
