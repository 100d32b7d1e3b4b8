"""Read the files of one split into rows."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tqdm.auto import tqdm

from karna.data import mctest, race
from karna.data.archives import FileLoaders
from karna.data.coin import read_coin_records
from karna.data.directories import SplitFiles
from karna.data.json_files import iter_json_entries
from karna.data.label_files import apply_label_file
from karna.data.table_formats import DATA_SUFFIXES, TABLE_READERS
from karna.errors import KarnaError
from karna.schema import Row, validate_row
from karna.tables.reader import TableReader, assign_unique_ids
from karna.tables.table import Record, SizeLimit, Table
from karna.utils.files import MAX_EXPANSION, get_format_suffix, open_decompressed

# Any source may expand to this many characters, however small it is.
_BASE_SIZE_LIMIT = 64 * 2**20


def read_split_files(
    files: SplitFiles, loaders: FileLoaders, stored_size: int, split: str, reader: TableReader
) -> list[Row]:
    """Read the rows of one split. `stored_size`, the bytes that its files take on disk, limits their size."""
    size_limit = SizeLimit(_BASE_SIZE_LIMIT + MAX_EXPANSION * stored_size)
    file_reader = replace(reader, with_labels=False) if files.label_path else reader
    rows: list[Row] = []
    for path in tqdm(files.paths, desc=f"Reading {split}", unit=" files", delay=2, disable=len(files.paths) == 1):
        rows += _read_file(path, loaders[path], split, file_reader, size_limit)
    if not rows:
        raise KarnaError(f"{files.paths[0]}: contains no questions. Check that it is the right file.")
    assign_unique_ids(rows, split)
    if files.label_path and reader.with_labels:
        apply_label_file(rows, loaders[files.label_path](), files.label_path, reader)
    return rows


def _read_file(
    path: Path, load_content: Callable[[], bytes], split: str, reader: TableReader, size_limit: SizeLimit
) -> list[Row]:
    suffix = get_format_suffix(path)
    if suffix not in DATA_SUFFIXES:
        raise KarnaError(f"{path}: karna does not read this format. Save it as one of {', '.join(DATA_SUFFIXES)}.")
    with ExitStack() as exit_stack:
        if path.suffix in (".jsonl", ".ndjson") and path.is_file():  # It repeats each passage, so it can be large.
            stream = exit_stack.enter_context(open_decompressed(path))
            table = Table(str(path), enumerate(iter_json_entries(stream, path), 1))
        else:
            content = load_content()
            if read_records := _find_record_reader(path, content):
                records = read_records(content, path, split, reader.with_labels)
                return _convert_records(records, path, reader, size_limit)
            table = TABLE_READERS[suffix](content, path, reader)
            del content  # so that it is freed once the entries have been read
        entries = tqdm(table.entries, desc=f"Reading {path.name}", unit=" rows", delay=2)
        return reader.read_table(replace(table, entries=entries), size_limit)


def _find_record_reader(path: Path, content: bytes) -> Callable[[bytes, Path, str, bool], Iterable[Record]] | None:
    """Return the reader of a format that needs no column mapping."""
    if race.is_article(path):
        return race.read_article_records
    if get_format_suffix(path) == ".xml":
        return read_coin_records
    return mctest.read_mctest_records if mctest.is_mctest(content) else None


def _convert_records(records: Iterable[Record], path: Path, reader: TableReader, size_limit: SizeLimit) -> list[Row]:
    """Validate records that are already in karna's columns, or map them as a table if the user gave `columns`."""
    if reader.columns:
        table = Table(str(path), enumerate((record.cells for record in records), 1))
        return replace(reader, label_base=0, label_format=None).read_table(table, size_limit)
    rows = []
    for location, cells in records:
        row = validate_row(cells, location)
        size_limit.count_record({"context": row["context"]}, location)
        rows.append(row)
    return rows
