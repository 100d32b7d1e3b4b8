"""Read a user's own edges, from a delimited file or from tuples."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cache
from pathlib import Path
from typing import Any

from karna.augment.edge_columns import (
    DEFAULT_COLUMNS,
    EdgeColumns,
    infer_columns,
    is_complete_header,
    is_exact_relation,
    is_header,
    is_header_name,
    map_header,
    normalize_relation,
)
from karna.augment.graph import Edge, normalize_term, normalize_text, parse_term_uri
from karna.errors import KarnaError
from karna.utils.delimited import MAX_TITLE_ROWS, read_grid
from karna.utils.files import read_bytes

MAX_TERM_LENGTH = 2000

# The cells of each row, by its one-based row number.
_CellsByRow = dict[int, Sequence[Any]]


def read_edge_file(path: Path, language: str) -> list[Edge]:
    """Read a CSV or TSV file of edges, with or without a header.

    Args:
        path: The file, plain or compressed.
        language: The language of the terms. An edge with a URI of another language is skipped, as in a dump.

    Returns:
        The edges, with normalized terms.

    Raises:
        KarnaError: If the column order is ambiguous, or a row is not an edge.
    """
    rows = list(read_grid(read_bytes(path), path, is_header_name))
    # A title precedes the header or, if there is none, the first row with several cells.
    top_rows = rows[:MAX_TITLE_ROWS]
    header_indices = [index for index, row in enumerate(top_rows) if is_complete_header(row.cells)]
    edge_indices = [index for index, row in enumerate(top_rows) if sum(map(bool, row.cells)) > 1]
    first_index = [*header_indices, *edge_indices, 0][0]
    return _convert_rows({row.number: row.cells for row in rows[first_index:]}, path, language, is_file=True)


def read_edge_tuples(edges: Iterable[Sequence[Any]], location: str, language: str) -> list[Edge]:
    """Convert `(relation, start, end[, weight])` tuples, as `read_edge_file` does the rows of a file."""
    rows: _CellsByRow = {}
    for row_number, cells in enumerate(edges, 1):
        if isinstance(cells, str | Mapping | Set) or not isinstance(cells, Iterable):
            raise _build_edge_error(location, row_number, cells, "it is not a tuple")
        rows[row_number] = cells if isinstance(cells, tuple) else tuple(cells)
    return _convert_rows(rows, location, language, is_file=False)


def _convert_rows(rows: _CellsByRow, location: object, language: str, *, is_file: bool) -> list[Edge]:
    if not rows:
        return []
    first_row_number, first_cells = next(iter(rows.items()))
    column_count = len(DEFAULT_COLUMNS)
    if all(isinstance(cells, Edge) for cells in rows.values()):
        columns = DEFAULT_COLUMNS
    elif is_header(first_cells):
        columns, column_count = map_header(rows.pop(first_row_number), location), len(first_cells)
    else:
        triples = [[*map(str, cells[:3]), "", "", ""][:3] for cells in rows.values()]
        columns = infer_columns(triples, location, is_file=is_file)

    parser = _EdgeParser(columns, column_count, language)
    edges = []
    for row_number, cells in rows.items():
        try:
            if edge := parser.parse_row(cells):
                edges.append(edge)
        except ValueError as error:
            raise _build_edge_error(location, row_number, cells, str(error)) from None
    return edges


class _EdgeParser:
    """Validates and normalizes rows. Each distinct relation and term is parsed once."""

    def __init__(self, columns: EdgeColumns, column_count: int, language: str) -> None:
        self._columns = columns
        self._column_count = column_count
        self._language = language
        self._get_relation = cache(self._parse_relation)
        self._get_term = cache(self._parse_term)
        self._is_exact_relation = cache(is_exact_relation)

    def parse_row(self, cells: Sequence[Any]) -> Edge | None:
        """Return the row's edge, or None if it has a term of another language. Raise `ValueError` if it is invalid."""
        if any(cell not in ("", None) for cell in cells[self._column_count :]):
            raise ValueError(f"it has more than {self._column_count} cells")
        relation_cell, start_cell, end_cell, weight_cell = [
            cells[index] if index is not None and index < len(cells) else "" for index in self._columns
        ]
        if not (isinstance(relation_cell, str) and isinstance(start_cell, str) and isinstance(end_cell, str)):
            raise ValueError("the relation, start and end must be strings")
        relation = self._get_relation(relation_cell)
        if not self._is_exact_relation(relation) and any(map(self._is_exact_relation, (start_cell, end_cell))):
            raise ValueError("a relation is in the column of a term")
        start, end, weight = self._get_term(start_cell), self._get_term(end_cell), _parse_weight(weight_cell)
        return None if start is None or end is None else Edge(relation, start, end, weight)

    def _parse_relation(self, cell: str) -> str:
        if parse_term_uri(cell):
            raise ValueError("a term URI is in the column of the relation")
        return _validate_text(normalize_relation(cell), "the relation")

    def _parse_term(self, cell: str) -> str | None:
        uri = parse_term_uri(cell)
        if uri and uri.language != self._language:
            return None
        return _validate_text(normalize_text(uri.term) if uri else normalize_term(cell, self._language), "a term")


def _validate_text(text: str, description: str) -> str:
    if not text:
        raise ValueError(f"{description} is missing")
    if len(text) > MAX_TERM_LENGTH:
        raise ValueError(f"{description} must have at most {MAX_TERM_LENGTH:,} characters, got {len(text):,}")
    text.encode()  # UTF-8 cannot encode a lone surrogate.
    return text


def _parse_weight(cell: Any) -> float:
    try:
        weight = 1.0 if cell in ("", None) else float(cell)
    except (ValueError, TypeError):
        weight = math.nan
    if not math.isfinite(weight):
        raise ValueError(f"the weight must be a finite number such as 1.5, got {cell!r:.40}")
    return weight


def _build_edge_error(location: object, row_number: int, cells: object, cause: str) -> KarnaError:
    return KarnaError(
        f"{location}, row {row_number}: {cells!r:.200} is not an edge: {cause}. Give a relation, a start, an end and, "
        "optionally, a weight, in that order or under a header with those names."
    )
