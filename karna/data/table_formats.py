"""The reader of each table format."""

from collections.abc import Callable
from pathlib import Path

from karna.data.arrow import read_arrow_table
from karna.data.excel import read_excel_table
from karna.data.grids import convert_grid_to_table
from karna.data.json_files import is_json, read_json_table
from karna.tables.reader import TableReader
from karna.tables.table import Table
from karna.utils.delimited import read_grid


def _read_text_table(content: bytes, path: Path, reader: TableReader) -> Table:
    if is_json(content):
        return read_json_table(content, path)
    return convert_grid_to_table(read_grid(content, path, reader.is_header_name), path, reader)


TABLE_READERS: dict[str, Callable[[bytes, Path, TableReader], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _read_text_table),
    **dict.fromkeys([".xlsx", ".xlsm"], read_excel_table),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], lambda content, path, _: read_json_table(content, path)),
    **dict.fromkeys([".arrow", ".feather", ".parquet"], lambda content, path, _: read_arrow_table(content, path)),
}
DATA_SUFFIXES = (".xml", *TABLE_READERS)
