"""Excel workbooks, with each cell as the spreadsheet displays it."""

import datetime
import io
import logging
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any

from xlfmt import format_value

from karna.data.grids import convert_grid_to_table, count_header_names
from karna.errors import KarnaError
from karna.tables.cells import UncomputedFormula
from karna.tables.names import get_standard_role
from karna.tables.origin import FormattedValue
from karna.tables.reader import TableReader
from karna.tables.table import MAX_COLUMNS, Table
from karna.utils.delimited import MAX_TITLE_ROWS, GridRow
from karna.utils.files import validate_compression_ratio

logger = logging.getLogger(__name__)

# The text of each cell that is not empty, by one-based row and column.
SparseSheet = dict[int, dict[int, str]]
_MAX_EMPTY_CELLS = 5_000_000


def read_excel_table(content: bytes, path: Path, reader: TableReader) -> Table:
    """Read the one sheet of a workbook that contains questions."""
    from openpyxl import load_workbook

    try:
        decompressed_size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
        validate_compression_ratio(path, len(content), decompressed_size)
        workbook = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        grids = {sheet.title: _convert_to_grid(_read_sheet(sheet), path) for sheet in workbook.worksheets}
    except KarnaError:
        raise
    except (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, OSError, ValueError, ArithmeticError) as error:
        raise KarnaError(
            f"{path}: not a readable workbook ({error}). Save it again as .xlsx, with no password."
        ) from error
    tables = {
        title: rows
        for title, rows in grids.items()
        if any(sum(map(bool, row.cells)) > 1 for row in rows[:MAX_TITLE_ROWS])
    }
    titles = [title for title, rows in tables.items() if _is_part_of_questions(title, rows, reader)] or list(tables)
    if len(titles) > 1:
        raise KarnaError(
            f"{path}: the sheets {titles} each contain a table. Save one as a file of its own, or join them."
        )
    if len(tables) > 1:
        logger.warning("%s: reading only the sheet %r of %s.", path, titles[0], list(tables))
    return convert_grid_to_table(tables[titles[0]] if titles else [], path, reader)


def _is_part_of_questions(title: str, rows: list[GridRow], reader: TableReader) -> bool:
    """Return whether a sheet may hold questions, passages or keys, unlike one of instructions or grades."""
    names = [title.removesuffix("s"), *(cell for row in rows[:2] for cell in row.cells)]
    has_role = any(get_standard_role(name) in ("context", "label") for name in names)
    return has_role or any(count_header_names(row, reader) > 2 for row in rows[:MAX_TITLE_ROWS])


def _read_sheet(sheet: Any) -> SparseSheet:
    """Read cells through openpyxl's parser: its worksheets hide merged cells and formulas, or allocate every cell."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class CellTextParser(WorkSheetParser):
        def parse_cell(self, element: Any) -> tuple[int, str]:
            fields = super().parse_cell(element)
            if fields["value"] is not None:
                cell = ReadOnlyCell(sheet, **fields)
                text, is_text = _format_cell(cell), isinstance(cell.value, str)
                return fields["column"], text if is_text else FormattedValue(text, cell.value, cell.number_format)
            # A formula that evaluates to "" has the type "str".
            is_uncomputed = element.find(FORMULA_TAG) is not None and fields["data_type"] != "str"
            coordinate = f"{get_column_letter(fields['column'])}{fields['row']}"
            return fields["column"], UncomputedFormula(coordinate) if is_uncomputed else ""

    workbook = sheet.parent
    with sheet._get_source() as stream:
        parser = CellTextParser(
            stream,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        rows = {number: {column: text for column, text in cells if text} for number, cells in parser.parse()}
    rows = {number: cells for number, cells in sorted(rows.items()) if cells}
    row_numbers = list(rows)
    for merged_range in parser.merged_cells.mergeCell if parser.merged_cells else []:
        if text := rows.get(merged_range.min_row, {}).get(merged_range.min_col):
            start = bisect_left(row_numbers, merged_range.min_row)
            for number in row_numbers[start : bisect_right(row_numbers, merged_range.max_row)]:
                rows[number][merged_range.min_col] = text
    return rows


def _format_cell(cell: Any) -> str:
    """Return a cell as it is displayed, so that 007, 1.50 and 25% stay what was typed."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):  # the display of a date depends on the viewer's locale
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if not isinstance(value, int | float | datetime.time):
        return str(value).strip()
    if cell.number_format in ("General", "@") and not isinstance(value, datetime.time):
        return f"{value:.15g}"  # the display would depend on the column's width
    return " ".join(format_value(value, cell.number_format).split())


def _convert_to_grid(rows: SparseSheet, path: Path) -> list[GridRow]:
    """Return dense rows, without the columns that are empty throughout."""
    columns = sorted({column for cells in rows.values() for column in cells})
    empty_cell_count = len(rows) * len(columns) - sum(map(len, rows.values()))
    if len(columns) > MAX_COLUMNS or empty_cell_count > _MAX_EMPTY_CELLS:
        raise KarnaError(
            f"{path}: a sheet has text in {len(columns):,} columns, with {empty_cell_count:,} empty cells between. "
            "Delete the cells outside the table."
        )
    return [GridRow(number, [cells.get(column, "") for column in columns]) for number, cells in rows.items()]
