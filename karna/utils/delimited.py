"""Cells of text from CSV and TSV files, as spreadsheets save them."""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from csv import QUOTE_MINIMAL, QUOTE_NONE
from functools import cache
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TextIO

from karna.errors import KarnaError

MAX_FIELD_LENGTH = 1_000_000
MAX_TITLE_ROWS = 30
_DELIMITERS = "\t,;|"
_MAX_SAMPLE_LINE_LENGTH = 20_000

NamePredicate = Callable[[str], bool]


class GridRow(NamedTuple):
    """The cells of one row, with the one-based row number that a spreadsheet shows."""

    number: int
    cells: list[str]


def decode_text(content: bytes, declared_encoding: str | None = None) -> str:
    """Decode `content` by its byte-order mark, else as UTF-8, else as `declared_encoding` or Windows-1252."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4.dammit import UnicodeDammit

        return UnicodeDammit(content, user_encodings=[declared_encoding or "windows-1252"]).unicode_markup or ""


def normalize_whitespace(text: str) -> str:
    """Replace no-break spaces, which byte-level tokenizers and spaCy read as words."""
    return text.replace("\N{NO-BREAK SPACE}", " ")


def normalize_column_name(column: object) -> str:
    """Remove case, spaces and punctuation, so that `Choice 1` equals `choice_1`."""
    return re.sub(r"[\W_]", "", str(column).casefold())


def find_header(rows: Sequence[Sequence[str]], is_known: NamePredicate) -> int:
    """Return the index of the header below any title: the first row with known names, else with several cells."""
    named_indices = [index for index, cells in enumerate(rows) if _count_known_names(cells, is_known) > 1]
    filled_indices = [index for index, cells in enumerate(rows) if sum(map(bool, cells)) > 1]
    return [*named_indices, *filled_indices, 0][0]


def read_delimited(content: bytes, path: Path, is_known: NamePredicate) -> Iterator[GridRow]:
    """Yield the header and then each row that is not empty. The arguments are those of `read_grid`."""
    rows = read_grid(content, path, is_known)
    top_rows = list(islice(rows, MAX_TITLE_ROWS))
    header_index = find_header([row.cells for row in top_rows], is_known)
    return chain(top_rows[header_index:], rows)


def read_grid(content: bytes, path: Path, is_known: NamePredicate) -> Iterator[GridRow]:
    """Yield each row that is not empty, title rows included.

    Args:
        content: The bytes of a file whose delimiter is a comma, semicolon, tab or bar.
        path: The file's path, for error messages.
        is_known: Tells whether a normalized name is one that the header is expected to contain.

    Raises:
        KarnaError: If a quote is not closed, or a cell exceeds `MAX_FIELD_LENGTH`.
    """
    # A `StringIO` would take four bytes per character.
    stream = io.TextIOWrapper(io.BytesIO(decode_text(content).encode(errors="replace")), "utf-8")
    top_lines = [line[:_MAX_SAMPLE_LINE_LENGTH] for line in islice(stream, MAX_TITLE_ROWS)]
    delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(top_lines, candidate, is_known))
    quoting = QUOTE_NONE if delimiter == "\t" and b'"' in content and _has_literal_quotes(stream) else QUOTE_MINIMAL
    stream.seek(0)
    row_number = 0
    try:
        for row_number, raw_cells in enumerate(_parse_lines(stream, delimiter, quoting=quoting, strict=True), 1):
            if any(cells := [cell.strip() for cell in raw_cells]):
                yield GridRow(row_number, cells)
    except _load_csv_module().Error as error:
        if "field limit" in str(error):
            cause = f"a cell has over {MAX_FIELD_LENGTH:,} characters. Shorten it, or close its quote."
        else:
            cause = f'a quoted cell is malformed ({error}). Close its quote, and write each " inside it as "".'
        raise KarnaError(f"{path}, row {row_number + 1}: not a readable table: {cause}") from error


@cache
def _load_csv_module() -> ModuleType:
    """Load a private instance of the C parser, because `csv.field_size_limit` would affect the whole process."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_FIELD_LENGTH)
    return module


def _parse_lines(lines: Iterable[str], delimiter: str, **dialect: int) -> Iterator[list[str]]:
    return _load_csv_module().reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def _count_known_names(cells: Sequence[str], is_known: NamePredicate) -> int:
    return sum(is_known(normalize_column_name(cell)) for cell in cells if len(cell) < 100)


def _score_delimiter(lines: list[str], delimiter: str, is_known: NamePredicate) -> tuple[int, int]:
    """Score by the known names in a header, then by the rows of equal width: prose is full of commas."""
    split_rows = [cells for cells in _parse_lines(lines, delimiter) if len(cells) > 1]
    known_name_count = max((_count_known_names(cells, is_known) for cells in split_rows), default=0)
    row_counts_by_width = Counter(map(len, split_rows))
    return known_name_count if known_name_count > 1 else 0, max(row_counts_by_width.values(), default=0)


def _has_literal_quotes(stream: TextIO) -> bool:
    """Return whether a TSV file has no quoting: its lines are a table, which reading quotes as quoting would break."""
    stream.seek(0)
    line_widths = [line.count("\t") + 1 for line in stream if "\t" in line]
    stream.seek(0)
    try:
        row_widths = [len(cells) for cells in _parse_lines(stream, "\t", strict=True) if len(cells) > 1]
    except _load_csv_module().Error:
        return True
    short_row_count = sum(width not in line_widths[:1] for width in row_widths)
    has_merged_cells = len(row_widths) < len(line_widths) or 0 < 2 * short_row_count < len(row_widths)
    return len(set(line_widths)) == 1 and has_merged_cells
