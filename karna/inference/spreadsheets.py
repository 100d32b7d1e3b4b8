"""Records as CSV or as an Excel workbook, in which no text becomes a formula."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from karna.errors import KarnaError
from karna.schema import is_missing
from karna.tables.cells import UncomputedFormula
from karna.tables.origin import FormattedValue

Cell = str | float | None

_MAX_WORKSHEET_ROWS = 1_048_576
_MAX_CELL_LENGTH = 32_767
_MAX_EXCEL_INTEGER = 10**15
_MAX_COLUMN_WIDTH = 40
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")
# A lone sign, or a signed number with an optional unit: it has no operator and no call for a spreadsheet to evaluate.
_SIGNED_NUMBER = re.compile(r" *[+-](?: *[$€£¥]?\.?\d(?:[\w .,%°]|(?<=\d[eE])[+-])*)?")
# Excel stores as `_xHHHH_` the characters that XML forbids, and so the underscore that begins such a sequence too.
_EXCEL_ESCAPED_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_csv(records: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """Write a header, and a line for each of `records`, which have the same keys."""
    # With quotes, a spreadsheet that splits at semicolons finds no formula inside a cell either.
    writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for index, record in enumerate(records):
        if index == 0:
            writer.writerow(map(escape_formula, record))
        cells = map(_convert_to_cell, record.values())
        writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)


def write_workbook(records: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Write `records`, which have the same keys, under a frozen header from which Excel sorts and filters them."""
    from lxml.etree import SerialisationError
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font, PatternFill
    from openpyxl.utils import get_column_letter

    workbook = Workbook(write_only=True)
    worksheet = workbook.create_sheet("answers")
    header_font, flag_fill = Font(bold=True), PatternFill("solid", fgColor="FFE699")

    def create_cell(value: object, is_header: bool = False) -> WriteOnlyCell:
        cell = WriteOnlyCell(worksheet)
        content = _convert_to_cell(value)
        if isinstance(content, FormattedValue):
            cell.value, cell.number_format = content.value, content.number_format
        elif isinstance(content, str):
            cell.value = _escape_for_excel(content)
            cell.data_type = "s"  # openpyxl would store "=1+1" as a formula, and "#N/A" as an error.
        else:
            cell.value = content
        if isinstance(content, float) and 0 <= content <= 1:
            cell.number_format = "0.000"
        if content is True:
            cell.fill = flag_fill
        if is_header:
            cell.font = header_font
        return cell

    header = list(records[0])
    for number, name in enumerate(header, 1):
        text_lengths = [len(record[name]) for record in records if isinstance(record[name], str)]
        width = min(max([len(name) + 4, *text_lengths]), _MAX_COLUMN_WIDTH)  # The filter's button is 4 wide.
        worksheet.column_dimensions[get_column_letter(number)].width = width
    worksheet.freeze_panes = "A2"
    worksheet.auto_filter.ref = f"A1:{get_column_letter(len(header))}{len(records) + 1}"
    try:
        worksheet.append([create_cell(name, is_header=True) for name in header])
        for record in records:
            worksheet.append(list(map(create_cell, record.values())))
        workbook.save(path)
    except SerialisationError as error:  # How lxml reports a full disk under openpyxl's temporary file.
        raise OSError(str(error)) from error


def validate_workbook_size(records: Iterable[Mapping[str, Any]]) -> None:
    """Raise `KarnaError` if `records` exceed the rows of a worksheet, or a text the length of a cell."""
    for row_number, record in enumerate(records, 2):
        if row_number > _MAX_WORKSHEET_ROWS:
            raise KarnaError("The answers exceed the rows of an Excel worksheet. Write a .jsonl or .csv file.")
        for value in record.values():
            _escape_for_excel(str(_convert_to_cell(value)))


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    is_formula = _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _convert_to_cell(value: Any) -> Cell:
    if is_missing(value) or isinstance(value, UncomputedFormula):
        return None
    if isinstance(value, str) or (type(value) in (bool, int, float) and abs(value) < _MAX_EXCEL_INTEGER):
        return value
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)


def _escape_for_excel(text: str) -> str:
    escaped_text = _EXCEL_ESCAPED_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(escaped_text) > _MAX_CELL_LENGTH:
        raise KarnaError(
            f"{text!r:.80} exceeds the {_MAX_CELL_LENGTH:,} characters of an Excel cell. Use .jsonl or .csv."
        )
    return escaped_text
