"""JSON and JSON Lines, in the layouts that datasets, pandas and public sets use."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from karna.errors import KarnaError
from karna.tables import names
from karna.tables.cells import JSON_DECODER
from karna.tables.nesting import has_choices, is_columnar, list_keyed_objects
from karna.tables.profiles import is_prose
from karna.tables.table import Table, transpose_columns
from karna.utils.delimited import decode_text

MAX_DEPTH = 100
_NON_WHITESPACE_PATTERN = re.compile(r"\S")
_JSON_START_PATTERN = re.compile(rb'[\xef\xbb\xbf\xfe\xff\s]*(?:(?:\[\s*)?\{\s*"|\[\s*\[)')


def is_json(content: bytes) -> bool:
    """Return whether a text file begins as JSON records do, whatever its suffix."""
    return _JSON_START_PATTERN.match(content[:1000].replace(b"\0", b"")) is not None  # UTF-16 too


def read_json_table(content: bytes, path: Path) -> Table:
    """Read an object per line, one array, or one object that wraps the table."""
    return Table(str(path), enumerate(iter_json_entries(io.BytesIO(content), path), 1))


def iter_json_entries(stream: IO[bytes], path: Path) -> Iterator[Any]:
    """Yield the entries of `read_json_table`. JSON Lines in UTF-8 is parsed a line at a time."""
    values = _iter_stream_values(stream, path)
    first_values = list(islice(values, 2))
    yield from _unwrap_document(first_values[0]) if len(first_values) == 1 else chain(first_values, values)


def _iter_stream_values(stream: IO[bytes], path: Path) -> Iterator[Any]:
    for line_index, line in enumerate(stream):
        try:
            yield from list(_iter_values(line.decode("utf-8-sig"), path))
        except (UnicodeDecodeError, KarnaError):  # another encoding, a value of several lines, or an invalid one
            yield from _iter_values("\n" * line_index + decode_text(line + stream.read()), path)


def _iter_values(text: str, path: Path) -> Iterator[Any]:
    end = 0
    while match := _NON_WHITESPACE_PATTERN.search(text, end):
        start = match.start()
        try:
            value, end = JSON_DECODER.raw_decode(text, start)
            if _is_too_deep(value, text.count("[", start, end) + text.count("{", start, end)):
                raise RecursionError
        except KeyError as error:
            raise KarnaError(
                f"{path}, row {_find_duplicate_key_row(text, start)}: the key {error} occurs twice in one object, "
                "so one of its values would be lost. Rename or remove one."
            ) from error
        except RecursionError as error:
            line_number = text.count("\n", 0, start) + 1
            raise KarnaError(
                f"{path}, line {line_number}: the JSON is nested over {MAX_DEPTH} deep. Flatten it."
            ) from error
        except ValueError as error:
            raise KarnaError(f"{path}: not readable JSON ({error}). Fix it, or copy the file again.") from error
        yield value


def _is_too_deep(value: object, bracket_count: int) -> bool:
    if bracket_count <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, list | dict)
        )
        level = [child for container in containers for child in container if isinstance(child, list | dict)]
    return bool(level)


def _find_duplicate_key_row(text: str, start: int) -> int:
    """Return the line of the value at `start` or, if that is an array, the number of its invalid element."""
    if text[start] != "[":
        return text.count("\n", 0, start) + 1
    row_number, end = 0, start
    try:
        while match := re.compile(r"[^\s,]").search(text, end + (row_number == 0)):
            row_number += 1
            _, end = JSON_DECODER.raw_decode(text, match.start())
    except KeyError:
        pass
    return row_number


def _unwrap_document(document: Any) -> Iterable[Any]:
    """Return the entries of a file that has a single top-level value."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    values = list(document.values())
    if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"} and _is_list_of_lists(document["data"]):
        return [dict(zip(map(str, document["columns"]), cells)) for cells in document["data"]]  # orient="split"
    if len(values) > 1 and any(map(names.get_standard_role, document)):
        if is_columnar(document):  # Dataset.to_dict
            return transpose_columns(document)
        if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):  # orient="columns"
            return transpose_columns({name: map(cells.get, values[0]) for name, cells in document.items()})
    if has_choices(document) and not all(isinstance(value, dict) for value in values):
        return [document]
    for entries_by_id in (document, document.get("data")):  # orient="index", or QuAIL
        if (entries := list_keyed_objects(entries_by_id)) and all(map(_is_entry, entries)):
            return entries
    list_names = [name for name, value in document.items() if value and _is_entry_list(value)]
    if len(list_names) != 1:
        return [document]
    passage_fields = {name: value for name, value in document.items() if _is_passage_field(name, value)}
    questions = document[list_names[0]]
    return [passage_fields | {"questions": questions}] if passage_fields else questions


def _is_list_of_lists(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, list) for value in values)


def _is_entry(value: Mapping[str, Any]) -> bool:
    return has_choices(value) or "questions" in value or "question" in value


def _is_entry_list(value: object) -> bool:
    """Return whether `value` is a list of records, and not the choices of a single question."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return False
    return "text" not in value[0] or _is_entry(value[0])


def _is_passage_field(name: str, value: object) -> bool:
    """The other fields of a wrapper describe the file, and not its questions."""
    if names.get_standard_role(name) == "context" or names.suggests_passage(name):
        return not _is_entry_list(value)
    is_description = names.is_metadata(name) or name in ("description", "canary") or name.endswith("prefix")
    return isinstance(value, str) and is_prose(value) and not is_description
