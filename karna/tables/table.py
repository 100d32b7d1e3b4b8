"""A table as a file or an in-memory container provides it, before its columns are mapped."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from karna.errors import KarnaError

MAX_COLUMNS = 2000
# The memory that a record and a cell take beyond their text, in characters.
_RECORD_OVERHEAD = 400
_CELL_OVERHEAD = 16
_MIN_POOLED_LENGTH = 200


class Record(NamedTuple):
    """One entry of a table: its cells by column name, and its file and row for error messages."""

    location: str
    cells: Mapping[str, Any]


@dataclass
class SizeLimit:
    """The number of characters that a source may still expand to. Each question repeats its passage."""

    remaining_characters: float = float("inf")

    def count_record(self, cells: Mapping[str, object], location: str) -> None:
        """Count one record against the limit, and raise `KarnaError` if that exceeds it."""
        text_length = sum([len(cell if isinstance(cell, str) else repr(cell)) for cell in cells.values()])
        self.remaining_characters -= text_length + _CELL_OVERHEAD * len(cells) + _RECORD_OVERHEAD
        if self.remaining_characters < 0:
            raise KarnaError(
                f"{location}: the questions expand to hundreds of times the size of the file, as a decompression "
                "bomb does. If you trust the file, decompress it, or split it into smaller files."
            )


class TextPool(dict[Any, Any]):
    """Maps a text to its first occurrence, so that the questions of a passage share one string."""

    def __missing__(self, text: Any) -> Any:
        return self.setdefault(text, text)

    def deduplicate_cells(self, cells: Mapping[Any, Any]) -> dict[Any, Any]:
        """Return a copy of `cells` whose names and long texts come from the pool."""
        return {
            self[name]: self[cell] if type(cell) is str and len(cell) > _MIN_POOLED_LENGTH else cell
            for name, cell in cells.items()
        }


@dataclass(frozen=True)
class Table:
    """The entries of one file or split.

    Attributes:
        source: The file or container, for messages.
        entries: The one-based row number and the value of each entry, which may nest several questions.
        header: The names in the header, some of which short rows may lack.
        is_grid: Whether the entries are spreadsheet rows, in which a blank cell may mean "same as above".
        class_names: The class names of each `ClassLabel` column.
    """

    source: str
    entries: Iterable[tuple[int, Any]]
    header: Sequence[str] = ()
    is_grid: bool = False
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)


def list_columns(records: Sequence[Record], table: Table) -> list[str]:
    """Return the column names in order of first occurrence, and reject a table that is mostly absent cells."""
    columns = list(dict.fromkeys(chain(table.header, *(record.cells for record in records))))
    cell_count = sum(len(record.cells) for record in records)
    if len(columns) > MAX_COLUMNS or len(columns) * len(records) > 20 * cell_count + 1_000_000:
        raise KarnaError(
            f"{table.source}: the rows have {len(columns):,} different columns, such as {columns[-1]!r:.80}. "
            f"Use the same names in every row, and at most {MAX_COLUMNS:,}."
        )
    return columns


def transpose_columns(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    """Yield a dict for each position of equally long `columns`."""
    for values in zip(*columns.values(), strict=True):
        yield dict(zip(columns, values))
