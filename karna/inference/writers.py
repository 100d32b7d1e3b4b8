"""Streaming of answers and rows to a file or stdout."""

import logging
import os
import shutil
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from karna.errors import KarnaError, validate_names
from karna.inference import output_formats, spreadsheets
from karna.inference.answer_table import build_answer_table
from karna.inference.answers import Answer
from karna.inference.output_formats import AnsweredRows
from karna.schema import Row
from karna.tables.origin import get_origin
from karna.utils.atomic import wrap_write_errors, write_atomically
from karna.utils.files import PathLike

logger = logging.getLogger(__name__)

_TEXT_WRITERS = {
    "jsonl": output_formats.write_answer_lines,
    "csv": output_formats.write_answer_csv,
    "soft_labels": output_formats.write_soft_labels,
    "semeval": output_formats.write_semeval,
    "story_cloze": output_formats.write_story_cloze,
}
OUTPUT_FORMATS = (*_TEXT_WRITERS, "table")
_ID_GETTERS: dict[str, Callable[[Row], object]] = {
    "semeval": output_formats.get_semeval_ids,
    "story_cloze": output_formats.get_story_id,
}
# The formats that a file with each suffix may contain, of which the first is the default. Any other suffix takes all.
_FORMATS_BY_SUFFIX: dict[str, tuple[str, ...]] = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], ("jsonl", "soft_labels")),
    ".csv": ("csv", "table", "semeval", "story_cloze"),
    ".xlsx": ("table",),
    **dict.fromkeys([".tsv", ".xls", ".xlsm", ".xlsb", ".ods", ".parquet", ".arrow", ".feather", ".pkl", ".npy"], ()),
    **dict.fromkeys([".xml", ".html", ".yaml", ".yml", ".pdf", ".docx", ".db", ".sqlite"], ()),
    **dict.fromkeys([".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz", ".7z"], ()),
}


def write_answers(
    rows: Sequence[Row],
    get_answers: Callable[[], Iterable[Answer]],
    output_path: PathLike | None = None,
    output_format: str | None = None,
) -> None:
    """Validate the output format, then stream the answers to `rows`.

    `output_path` is replaced only by a complete file. After an exception or Ctrl-C, the answers so far are in a new
    file beside it, such as `answers.partial.csv`, whose path is logged.

    Args:
        rows: The questions.
        get_answers: Returns an answer per row, in order. It is called after validation, so it may load the model.
        output_path: The file to write, or None for stdout.
        output_format: One of `OUTPUT_FORMATS`. By default it follows the suffix of `output_path`, else is "jsonl".

    Raises:
        KarnaError: If the format does not fit the suffix or the rows, or the file cannot be written.
    """
    path = _resolve_output_path(output_path)
    output_format = resolve_format(path, output_format)
    suffix = path.suffix.lower() if path else ""
    if output_format in _ID_GETTERS:
        list(map(_ID_GETTERS[output_format], rows))
    if suffix == ".xlsx":
        spreadsheets.validate_workbook_size(get_origin(row).cells for row in rows)
    # Excel needs a byte order mark to read UTF-8, but other programs would read it as part of the first cell.
    encoding = "utf-8-sig" if suffix == ".csv" and output_format in ("csv", "table") else "utf-8"
    counts: Counter[str] = Counter()

    def iter_answered_rows() -> Iterator[tuple[Row, Answer]]:
        for row, answer in zip(rows, answers, strict=True):
            yield row, answer
            counts.update(written=1, tie=int("tie" in answer), truncated=int(answer.is_truncated))

    with _stage_output(path) as staging_path:
        answers = get_answers()
        try:
            if output_format == "table":
                _write_table(iter_answered_rows(), staging_path, suffix, encoding)
            else:
                with _open_text(staging_path, encoding) as stream:
                    _TEXT_WRITERS[output_format](iter_answered_rows(), stream)
        except BaseException:
            if path and staging_path and counts["written"] and _is_readable(staging_path, suffix):
                logger.warning("Stopped early. The answers so far are in %s.", _keep_partial_file(staging_path, path))
            raise
    if counts["tie"]:
        logger.warning(
            "%d of %d answers are ties: the model cannot distinguish their best choices.", counts["tie"], len(rows)
        )
    if counts["truncated"]:
        logger.info("%d of %d questions were truncated to the model's max_length.", counts["truncated"], len(rows))


def write_rows(rows: Iterable[Mapping[str, Any]], output_path: PathLike | None = None) -> None:
    """Write rows as JSON Lines.

    Args:
        rows: The rows, which are consumed only after `output_path` has been validated.
        output_path: The file to write, or None for stdout.

    Raises:
        KarnaError: If the suffix of `output_path` denotes another format, or the file cannot be written.
    """
    path = _resolve_output_path(output_path)
    resolve_format(path, "jsonl")
    with _stage_output(path) as staging_path, _open_text(staging_path, "utf-8") as stream:
        output_formats.write_json_lines(rows, stream)


def _resolve_output_path(output_path: PathLike | None) -> Path | None:
    path = None if output_path is None else Path(output_path).expanduser()
    if path and path.is_dir():
        raise KarnaError(f"{path} is a directory. Give --output the path of a file.")
    return path


def resolve_format(output_path: PathLike | None, output_format: str | None) -> str:
    """Return `output_format`, or the default for the suffix of `output_path`. Raise `KarnaError` if they conflict."""
    validate_names([output_format] if output_format else [], OUTPUT_FORMATS, "output format")
    suffix = Path(output_path or "").suffix.lower()
    valid_formats = _FORMATS_BY_SUFFIX.get(suffix, OUTPUT_FORMATS)
    if not valid_formats or (output_format and output_format not in valid_formats):
        cause = (
            f"a {suffix} file cannot contain {output_format}"
            if valid_formats
            else f"karna does not write {suffix} files"
        )
        suffixes = [name for name in (".jsonl", ".csv", ".xlsx") if output_format in (None, *_FORMATS_BY_SUFFIX[name])]
        raise KarnaError(f"{output_path}: {cause}. Use the suffix {' or '.join(suffixes)}.")
    return output_format or valid_formats[0]


def _write_table(answered_rows: AnsweredRows, path: Path | None, suffix: str, encoding: str) -> None:
    """Write the table, whose columns depend on all answers. After an exception, write the answers so far."""
    finished_rows: list[tuple[Row, Answer]] = []
    try:
        finished_rows.extend(answered_rows)
    finally:
        if path and suffix == ".xlsx" and finished_rows:
            spreadsheets.write_workbook(build_answer_table(finished_rows), path)
        else:
            with _open_text(path, encoding) as stream:
                spreadsheets.write_csv(build_answer_table(finished_rows), stream)


@contextmanager
def _stage_output(path: Path | None) -> Iterator[Path | None]:
    """Yield the path to write to, or None for stdout."""
    if path is None:
        with wrap_write_errors(Path("stdout")):
            yield None
    else:
        with write_atomically(path) as staging_path:
            yield staging_path


@contextmanager
def _open_text(path: Path | None, encoding: str) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        sys.stdout.flush()
    else:
        # A file name that is not UTF-8 puts lone surrogates into the ids of its rows.
        with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as stream:
            yield stream


def _is_readable(path: Path, suffix: str) -> bool:
    """Return False for a FIFO or device, and for a workbook that a failed write has truncated."""
    return path.is_file() and (suffix != ".xlsx" or zipfile.is_zipfile(path))


def _keep_partial_file(staging_path: Path, path: Path) -> Path:
    """Rename `staging_path` to an unused name derived from `path`, and return that."""
    suffixes = (".partial" if number == 1 else f".partial-{number}" for number in count(1))
    candidates = (staging_path.with_name(f"{path.stem}{suffix}{path.suffix}") for suffix in suffixes)
    partial_path = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    if path.is_file():
        shutil.copymode(path, staging_path)
    return staging_path.rename(partial_path)
