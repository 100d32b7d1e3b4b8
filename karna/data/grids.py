"""Find the header of a CSV or Excel grid, and name each row's cells."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import median_low

from karna.errors import KarnaError
from karna.tables.candidates import list_names
from karna.tables.names import get_standard_role
from karna.tables.profiles import is_prose
from karna.tables.reader import TableReader
from karna.tables.table import Table
from karna.utils.delimited import MAX_TITLE_ROWS, GridRow, normalize_column_name

logger = logging.getLogger(__name__)

_POSITIONAL_NAME_PATTERN = re.compile(r"column \d+")
_PREAMBLE_COLUMN = "preamble"
_MIN_PREAMBLE_WORDS = 25
_MAX_NAME_LENGTH = 60
_HEADING_PATTERN = re.compile(r"(section|part|unit|chapter|total|end of)\b.{0,60}", re.IGNORECASE)


def convert_grid_to_table(rows: Iterable[GridRow], path: Path, reader: TableReader) -> Table:
    """Convert rows of cells, title rows included, to a table. A column with no header is named `column N`."""
    rows = iter(rows)
    top_rows = list(islice(rows, MAX_TITLE_ROWS))
    if not top_rows:
        return Table(str(path), [])
    first_index, has_header = _find_first_row(top_rows, reader)
    header = top_rows[first_index].cells if has_header else []
    body_rows = top_rows[first_index + has_header :]
    column_names = _name_columns(header, body_rows, path)
    preamble = _find_preamble(top_rows[:first_index])
    entries = _iter_entries(chain(body_rows, rows), header, column_names, preamble, path)
    source = str(path) if has_header else f"{path} (no header row)"
    return Table(source, entries, header=column_names, is_grid=True)


def _find_first_row(rows: Sequence[GridRow], reader: TableReader) -> tuple[int, bool]:
    """Return the index of the first row below any title, and whether that row is a header."""
    name_counts = [count_header_names(row, reader) for row in rows]
    for index, name_count in enumerate(name_counts):
        if name_count > 1 and name_count >= max(name_counts) - 1:  # a title such as "Story, answer key" has fewer
            return index, True
    widths = [sum(map(bool, row.cells)) for row in rows]
    min_table_width = min(median_low(widths[len(widths) // 2 :]), 3)
    first_index = next(index for index, width in enumerate(widths) if width >= min_table_width)
    mapped_names = [name for value in reader.columns.values() for name in list_names(value)]
    is_positional = bool(mapped_names) and all(map(_POSITIONAL_NAME_PATTERN.fullmatch, mapped_names))
    ends_with_label = not name_counts[first_index] and all(len(row.cells[-1]) == 1 for row in rows[first_index:])
    return first_index, not (is_positional or ends_with_label or _contains_prose(rows[first_index]))


def count_header_names(row: GridRow, reader: TableReader) -> int:
    """Return the number of cells of `row` that are usual column names, with a series such as A, B counted as 2."""
    cell_names = [normalize_column_name(cell) for cell in row.cells if len(cell) < _MAX_NAME_LENGTH]
    name_count = sum(map(reader.is_header_name, cell_names))
    has_letters = {"a", "b"} <= set(cell_names) and (name_count > 0 or not _contains_prose(row))
    has_numbers = {"1", "2"} <= set(cell_names) and name_count > 0 and not _contains_prose(row)
    return name_count + 2 * (has_letters or has_numbers)


def _contains_prose(row: GridRow) -> bool:
    return any(map(is_prose, row.cells))


def _name_columns(header: Sequence[str], body_rows: Sequence[GridRow], path: Path) -> list[str]:
    """Without a header, the widest row sets the number of columns."""
    cell_lists = [header] if header else [row.cells for row in body_rows]
    width = max(number for cells in cell_lists for number, cell in enumerate(cells, 1) if cell)
    column_names = [(header[index] if header else "") or f"column {index + 1}" for index in range(width)]
    name, occurrence_count = Counter(column_names).most_common(1)[0]
    if occurrence_count > 1:
        raise KarnaError(f"{path}: two columns are named {name!r}. Rename one.")
    return column_names


def _find_preamble(title_rows: Sequence[GridRow]) -> dict[str, str]:
    """Return the text above the header as a column if it may be a passage, so that the mapping must account for it."""
    cells = [cell for row in title_rows for cell in row.cells if cell]
    for index, cell in enumerate(cells):
        caption, _, text = cell.partition(":")
        if get_standard_role(caption) == "context" and is_prose(text := " ".join([text, *cells[index + 1 :]]).strip()):
            return {_PREAMBLE_COLUMN: text}
    text = " ".join(filter(is_prose, cells))
    return {_PREAMBLE_COLUMN: text} if len(text.split()) >= _MIN_PREAMBLE_WORDS else {}


def _iter_entries(
    rows: Iterable[GridRow], header: Sequence[str], column_names: list[str], preamble: dict[str, str], path: Path
) -> Iterator[tuple[int, dict[str, str]]]:
    for number, cells in rows:
        if cells == header:  # concatenated files repeat it
            continue
        texts = list(islice(filter(None, cells), 3))
        if 0 < len(texts) < 3 < len(header) and _is_heading(*texts):
            logger.warning("%s, row %d: skipped %r, which is not a question.", path, number, texts[0])
            continue
        if any(cells[len(column_names) :]):
            raise KarnaError(
                f"{path}, row {number}: more cells than the header has names. "
                "Name each column, and put quotes around a text that contains the delimiter."
            )
        yield number, dict(zip(column_names, cells)) | preamble


def _is_heading(text: str, number: str = "") -> bool:
    """Return whether the only cells of a row are like "Section 2", or "Total" and a number."""
    return bool(_HEADING_PATTERN.fullmatch(text)) and not is_prose(text) and not any(map(str.isalpha, number))
