"""Rejection of an output file that would replace one of the command's inputs."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from karna.errors import KarnaError
from karna.utils.file_record import list_recorded_files
from karna.utils.files import PathLike

# The settings, of a command or of a study, whose values can be paths that are read.
_INPUT_SETTINGS = {"config", "imports", "study", "model", "data", "eval_data", "labels", "conceptnet", "fewshot_data"}
# A model's own files have none of these suffixes, unless karna recorded them, so results beside it can be rewritten.
_RESULT_SUFFIXES = {".csv", ".jsonl", ".xlsx", ".png", ".pdf", ".svg"}
# Under another suffix, earlier answers are recognized by their first line: JSON Lines, CSV or a submission.
_ANSWERS_PATTERN = re.compile(rb'\{"id": .*"answer": |"id","answer",|[^\s,]+,[^\s,]+,[^\s,]+\n')


def reject_input_as_output(output_file: PathLike | None, settings: Mapping[str, object]) -> None:
    """Raise `KarnaError` if `output_file` is an input file that `settings` names, or is in an input directory.

    Files are compared by identity, so a symbolic link or a hard link to an input is rejected too.

    Args:
        output_file: The file that the command will write, or None for stdout.
        settings: A command's or a study's settings, by name. Nested mappings are searched too.
    """
    if output_file is None or not (output_path := Path(output_file).expanduser()).is_file():
        return
    for setting_name, source in _find_input_sources(settings):
        source_path = Path(source).expanduser()
        for path in _iter_files(source_path):
            if path.samefile(output_path) and not (setting_name == "model" and _is_result(path, source_path)):
                raise KarnaError(f"{output_path} is an input ({setting_name}: {source}). Write to another file.")


def _find_input_sources(value: object, setting_name: str | None = None) -> Iterator[tuple[str, str]]:
    """Yield each path in or below one of `_INPUT_SETTINGS`, with that setting's name."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _find_input_sources(item, name if name in _INPUT_SETTINGS else setting_name)
    elif isinstance(value, list):
        for item in value:
            yield from _find_input_sources(item, setting_name)
    elif setting_name and isinstance(value, str | os.PathLike) and value:
        yield setting_name, os.fspath(value)


def _iter_files(root: Path) -> Iterator[Path]:
    """Yield `root` if it is a file, else the files below it. Symbolic links are followed, each directory once."""
    if os.path.isfile(root):  # noqa: PTH113 (never raises)
        yield root
    visited_directories = set()
    for directory, subdirectory_names, file_names in os.walk(root, followlinks=True):
        if (real_directory := os.path.realpath(directory)) in visited_directories:
            subdirectory_names.clear()
            continue
        visited_directories.add(real_directory)
        yield from filter(os.path.isfile, (Path(directory, name) for name in file_names))


def _is_result(path: Path, model_directory: Path) -> bool:
    with path.open("rb") as stream:
        has_answers = _ANSWERS_PATTERN.match(stream.readline(4096)) is not None
    return (has_answers or path.suffix.lower() in _RESULT_SUFFIXES) and path not in list_recorded_files(
        model_directory
    )
