"""Assign the files of a directory or an archive to splits."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from karna.data import mctest, race
from karna.data.splits import SPLITS_BY_WORD, find_split_word
from karna.data.table_formats import DATA_SUFFIXES
from karna.errors import KarnaError
from karna.utils.files import get_format_suffix

logger = logging.getLogger(__name__)

_MAX_LISTED_NAMES = 20
_SHARD_PATTERN = re.compile(r"-\d+-of-\d+")
_LABEL_FILE_PATTERN = re.compile(r"(.+)[-_.]labels?", re.IGNORECASE)
_IGNORED_NAME_PATTERN = re.compile(
    r"\.|~\$|__MACOSX$|(readme|licen[cs]e)\b|(dataset_dict|dataset_infos?|state)\.json$|cache-\w+\.arrow$",
    re.IGNORECASE,
)


@dataclass
class SplitFiles:
    """The data files of one split, in order, and the file of its labels, if they are kept apart."""

    paths: list[Path] = field(default_factory=list)
    label_path: Path | None = None


def list_directory(directory: Path) -> list[Path]:
    """Return the entries of `directory`, and the deeper files that can belong to a split."""
    patterns = ["*", "*/data-*.arrow", "*/*.txt", "*/*/*.txt", "*/*/*/*.txt"]
    return [path for pattern in patterns for path in directory.glob(pattern)]


def assign_splits(paths: Collection[Path], root: Path) -> dict[str, SplitFiles]:
    """Group the files under `root` by split, and name in a warning each file or subdirectory that is not read."""
    articles = sorted(filter(race.is_article, paths), key=lambda path: (path.parts[:-1], path.name.zfill(20)))
    other_paths = sorted(path for path in set(paths).difference(articles) if not _is_ignored(path, root))
    splits: dict[str, SplitFiles] = defaultdict(SplitFiles)
    for path in articles:
        splits[find_split_word("".join(path.parts[-3:-2])) or "train"].paths.append(path)
    if not articles:
        _assign_table_files(other_paths, root, splits)
    read_paths = {path for files in splits.values() for path in (*files.paths, files.label_path) if path}
    read_directories = {
        parent for directory in {path.parent for path in read_paths} for parent in (directory, *directory.parents)
    }
    if skipped_paths := [path for path in other_paths if path not in read_paths and path not in read_directories]:
        logger.warning(
            "%s: not reading %s. A split is a top-level data file with train, dev or test in its name.",
            *(root, _format_names(skipped_paths, root)),
        )
    standard_names = [name for name in dict.fromkeys(SPLITS_BY_WORD.values()) if name in splits]
    return {name: splits[name] for name in [*standard_names, *splits]}


def _assign_table_files(paths: list[Path], root: Path, splits: dict[str, SplitFiles]) -> None:
    top_paths = [path for path in paths if path.parent == root]
    data_paths = [path for path in top_paths if get_format_suffix(path) in DATA_SUFFIXES]
    data_stems = set(map(_get_stem, data_paths))
    label_matches = {path: _LABEL_FILE_PATTERN.fullmatch(_get_stem(path)) for path in top_paths}
    label_paths = {match[1]: path for path, match in label_matches.items() if match and match[1] in data_stems}
    label_paths |= {_get_stem(path): path for path in top_paths if path.suffix == mctest.LABEL_SUFFIX}
    data_paths = [path for path in data_paths if path not in label_paths.values()]
    is_single_table = len({_SHARD_PATTERN.sub("", path.name) for path in data_paths}) == 1

    unnamed_paths = []
    for path in data_paths:
        if not (split := find_split_word(path.name) or ("train" if is_single_table else None)):
            unnamed_paths.append(path)
            continue
        files = splits[split]
        if files.paths and _SHARD_PATTERN.sub("", files.paths[0].name) != _SHARD_PATTERN.sub("", path.name):
            raise KarnaError(
                f"{root}: both {files.paths[0].name} and {path.name} are the {split} split. "
                "Move one away, or pass one file."
            )
        files.paths.append(path)
        files.label_path = label_paths.get(_get_stem(path))
    for path in paths:  # `DatasetDict.save_to_disk` writes a subdirectory per split
        if not data_paths and path.parent.parent == root and path.suffix == ".arrow":
            splits[path.parent.name].paths.append(path)
    # One stray file next to named splits is an extra. A majority of them is the data.
    if not splits or ("train" not in splits and len(unnamed_paths) > len(splits)):
        raise KarnaError(
            f"{root}: no split (train, dev or test) is in the name of {_format_names(unnamed_paths or paths, root)}. "
            f"Rename or merge the data files ({', '.join(DATA_SUFFIXES)}), or pass one file."
        )


def _is_ignored(path: Path, root: Path) -> bool:
    return any(map(_IGNORED_NAME_PATTERN.match, path.relative_to(root).parts))


def _get_stem(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").removesuffix(".bz2").rpartition(".")[0]


def _format_names(paths: Iterable[Path], root: Path) -> str:
    names = [str(path.relative_to(root)) for path in paths]
    remainder = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
    return (", ".join(names[:_MAX_LISTED_NAMES]) or "any file") + remainder
