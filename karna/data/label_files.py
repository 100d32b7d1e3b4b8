"""Labels that are kept in a second file, as PIQA, HellaSwag and Social IQa distribute them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from karna.data import mctest
from karna.data.table_formats import TABLE_READERS
from karna.errors import KarnaError
from karna.schema import Row
from karna.tables import names
from karna.tables.cells import convert_to_text
from karna.tables.choices import Choices
from karna.tables.labels import RawLabel, get_label_formats, read_labels
from karna.tables.reader import TableReader
from karna.utils.delimited import decode_text, normalize_column_name, read_grid
from karna.utils.files import PathLike, get_format_suffix, read_bytes, resolve_existing_path

LabelSource = PathLike | Sequence[object]


def apply_labels(rows: Sequence[Row], source: LabelSource, reader: TableReader) -> None:
    """Set the label of each row from a file or a list."""
    if isinstance(source, str | os.PathLike):
        path = resolve_existing_path(source)
        apply_label_file(rows, read_bytes(path), path, reader)
    else:
        _set_labels(rows, [[cell] for cell in source], "labels", reader)


def apply_label_file(rows: Sequence[Row], content: bytes, path: Path, reader: TableReader) -> None:
    """Set the label of each row from a file with one label per line, or from a table of ids and labels."""
    suffix = get_format_suffix(path)
    if suffix in (".csv", ".tsv"):
        entries = _drop_header([row.cells for row in read_grid(content, path, reader.is_header_name)], path)
    elif suffix in TABLE_READERS and suffix != ".txt":
        values = [entry for _, entry in TABLE_READERS[suffix](content, path, reader).entries]
        entries = _convert_to_cells(values, path)
    elif suffix == mctest.LABEL_SUFFIX:
        entries = [[letter] for letter in decode_text(content).split()]
    else:
        entries = [[line] for line in decode_text(content).rstrip().splitlines()]
    _set_labels(rows, entries, str(path), reader)


def _drop_header(cell_lists: Sequence[Sequence[str]], path: Path) -> list[list[object]]:
    if cell_lists and any(names.suggests_label(cell) and len(cell) < 30 for cell in cell_lists[0]):
        return _convert_to_cells([dict(zip(cell_lists[0], cells)) for cells in cell_lists[1:]], path)
    return [list(cells) for cells in cell_lists]


def _convert_to_cells(entries: Iterable[object], path: Path) -> list[list[object]]:
    """Return `[label]` or `[id, label]` for each entry."""
    cell_lists: list[list[object]] = []
    for entry in entries:
        if not isinstance(entry, dict):
            cell_lists.append([entry])
            continue
        id_columns = [name for name in entry if normalize_column_name(name).endswith("id")]
        label_columns = [name for name in entry if names.suggests_label(name)]
        id_columns = [name for name in id_columns if name not in label_columns]
        if len(label_columns) != 1 or len(id_columns) > 1:
            raise KarnaError(f"{path}: the columns are {list(entry)}. Keep one named `label`, and optionally `id`.")
        cell_lists.append([entry[name] for name in id_columns + label_columns])
    return cell_lists


def _set_labels(rows: Sequence[Row], entries: Sequence[Sequence[object]], source: str, reader: TableReader) -> None:
    if len(entries) != len(rows):
        raise KarnaError(f"{source}: {len(entries)} labels for {len(rows)} questions. Give one label per question.")
    if any(len(cells) > 2 for cells in entries):
        raise KarnaError(f"{source}: a row has more than two cells. Give a label, or an id and a label.")
    located_entries = [(f"{source}, row {number}", cells) for number, cells in enumerate(entries, 1)]
    if any(len(cells) == 2 for cells in entries):
        entries_by_id = {convert_to_text(cells[0], location): (location, cells) for location, cells in located_entries}
        if missing_ids := [row["id"] for row in rows if row["id"] not in entries_by_id]:
            raise KarnaError(f"{source}: no label has the id {missing_ids[0]!r}. Use the ids of the questions.")
        located_entries = [entries_by_id[row["id"]] for row in rows]
    raw_labels = [
        RawLabel(location, cells[-1], Choices(row["choices"])) for row, (location, cells) in zip(rows, located_entries)
    ]
    label_formats = get_label_formats(reader.label_base, reader.label_format)
    for row, label in zip(rows, read_labels(raw_labels, label_formats, source)):
        row["label"] = label
