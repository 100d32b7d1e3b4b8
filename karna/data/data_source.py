"""Where rows come from, and the settings with which they are read."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from karna.data import mctest, race, splits
from karna.data.archives import ARCHIVE_SUFFIXES, FileLoaders, open_archive
from karna.data.directories import SplitFiles, assign_splits, list_directory
from karna.data.label_files import LabelSource, apply_labels
from karna.data.split_files import read_split_files
from karna.data.table_formats import DATA_SUFFIXES
from karna.errors import KarnaError, validate_names
from karna.schema import Row
from karna.tables.candidates import ColumnMapping
from karna.tables.in_memory import convert_to_table
from karna.tables.labels import get_label_formats
from karna.tables.reader import TableReader, assign_unique_ids
from karna.utils.downloads import Download
from karna.utils.files import PathLike, get_format_suffix, read_bytes, resolve_existing_path

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict
    from pandas import DataFrame

logger = logging.getLogger(__name__)

DOWNLOADS = {
    "coin": Download(
        "https://fedora.clarin-d.uni-saarland.de/sfb1102/MCScript-2.0.zip",
        "50037b08123a4660e2e00ad07bcfa2a7ddc1d666b05b198d359cd2cda8f5e88c",
    ),
    "race": Download("http://www.cs.cmu.edu/~glai1/data/race/RACE.tar.gz"),
}

SplitSource: TypeAlias = "PathLike | Dataset | DataFrame | Iterable[Mapping[str, Any]]"
Source: TypeAlias = "SplitSource | DatasetDict | Mapping[str, Any] | Sequence[Any]"
# For each split, a function that reads it, so that only the requested splits are read.
SplitLoaders = dict[str, Callable[[TableReader], list[Row]]]


@dataclass(frozen=True)
class DataSource:
    """A source of rows. The attributes are the arguments of `karna.load_dataset`.

    With `split`, the source consists of those rows alone, under the name `train`.

    Example:
        >>> rows = DataSource("quiz.csv", label_base=1).read_split("train[:200]")
    """

    source: Source
    name: str | None = None
    revision: str | None = None
    columns: ColumnMapping | None = None
    label_base: int | None = None
    label_format: str | None = None
    labels: LabelSource | Mapping[str, LabelSource] | None = None
    keeps_origin: bool = False  # see `TableReader`
    split: str | None = None

    def __post_init__(self) -> None:
        get_label_formats(self.label_base, self.label_format)
        if not isinstance(self.columns, Mapping | None):
            raise KarnaError(f'columns must be a dict such as {{"question": "Frage"}}, got {self.columns!r:.80}.')

    @property
    def is_hub_id(self) -> bool:
        """Whether the source has the form `owner/name`, and is not a local path."""
        if not isinstance(self.source, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", self.source):
            return False
        path = Path(self.source)
        return get_format_suffix(path) not in DATA_SUFFIXES + ARCHIVE_SUFFIXES and not path.parent.exists()

    @property
    def file_split(self) -> str | None:
        """The split that the name of a lone data file states, such as `validation` for `dev-data.xml`."""
        if not isinstance(self.source, str | os.PathLike) or Path(self.source).is_dir():
            return None
        path = Path(self.source)
        return splits.find_split_word(path.name) if get_format_suffix(path) in DATA_SUFFIXES else None

    def find_split(self, name: str, split_names: Collection[str]) -> str:
        """Return the key for the requested `name`. A lone file is `train`, and also answers to its `file_split`."""
        if name in split_names:
            return name
        name = splits.SPLITS_BY_WORD.get(name, name)
        return "train" if name == self.file_split else name

    def read_split(self, split: str | None = None, with_labels: bool = True) -> list[Row]:
        """Read `split`, which may have a slice, as in `train[:200]`. The default is the only split, else `validation`.

        Without `with_labels`, every label is None, and no label can cause an error.
        """
        with self.open_splits() as readers:
            name = splits.resolve_split_name(self.find_split(splits.get_split_name(split), readers), readers)
            return splits.slice_rows(readers[name](with_labels), split)

    def read_all_splits(self) -> dict[str, list[Row]]:
        """Return the rows of every split, by its name."""
        with self.open_splits() as readers:
            self._require_labels_per_split(readers)
            return {split: read_rows(True) for split, read_rows in readers.items()}

    def read_training_splits(
        self, with_validation: bool, requires_train: bool = False
    ) -> tuple[list[Row], list[Row] | None]:
        """Return the training rows and, if `with_validation`, the validation split or else held-out training rows.

        A source's only split is trained on whatever its name, unless `requires_train` is set.
        """
        with self.open_splits() as readers:
            if requires_train and "train" not in readers:
                raise KarnaError(
                    f"The source {self.source!s:.200} has no train split. Pass it as eval_data, or train on it with "
                    f"{{data: SOURCE, split: {next(iter(readers))}}}."
                )
            if with_validation and "validation" in readers:
                self._require_labels_per_split(readers)
            rows = readers[splits.resolve_split_name("train" if len(readers) > 1 else None, readers)](True)
            if not with_validation:
                return rows, None
            if len(readers) > 1 and "validation" in readers:
                return rows, readers["validation"](True)
        labeled_rows = [row for row in rows if row["label"] is not None]
        if not labeled_rows:
            return rows, None
        train_rows, held_out_rows = splits.split_by_passage(labeled_rows)
        logger.info(
            "There is no validation data: holding out a tenth of the passages, %d questions.", len(held_out_rows)
        )
        return train_rows + [row for row in rows if row["label"] is None], held_out_rows or None

    @contextmanager
    def open_splits(self) -> Iterator[dict[str, Callable[[bool], list[Row]]]]:
        """Yield a function for each split, which takes `with_labels` and reads its rows."""
        if self.split:
            yield {"train": partial(replace(self, split=None).read_split, self.split)}
            return
        source = self._load_from_hub() if self.is_hub_id else self.source
        with ExitStack() as exit_stack:
            if isinstance(source, str | os.PathLike):
                loaders = _open_path(source, exit_stack)
            else:
                source_name = str(self.source) if self.is_hub_id else type(source).__name__
                tables = source if isinstance(source, Mapping) else {"train": source}
                loaders = {str(split): _create_loader(data, str(split), source_name) for split, data in tables.items()}
            yield {split: partial(self._read_rows, loaders, split) for split in loaders}

    def _require_labels_per_split(self, split_names: Collection[str]) -> None:
        if len(split_names) > 1 and not isinstance(self.labels, Mapping | None):
            raise KarnaError(
                f"labels must name a split of {list(split_names)}, as in labels={{'train': 'labels.lst'}}."
            )

    def _read_rows(self, loaders: SplitLoaders, split: str, with_labels: bool) -> list[Row]:
        labels = self.labels
        if isinstance(labels, Mapping):
            labels_by_split = {self.find_split(name, loaders): source for name, source in labels.items()}
            validate_names(labels_by_split, loaders, "split in `labels`")
            labels = labels_by_split.get(split)
        reader = TableReader(
            self.columns or {}, self.label_base, self.label_format, with_labels, keeps_origin=self.keeps_origin
        )
        rows = loaders[split](reader if labels is None else replace(reader, with_labels=False))
        race.restore_levels(rows)
        if labels is not None and with_labels:
            apply_labels(rows, labels, reader)
        return rows

    def _load_from_hub(self) -> "DatasetDict":
        import datasets

        name = self.name or ("all" if self.source == "ehovy/race" else None)
        hub_options = {"revision": self.revision} if self.revision else {}
        try:
            return datasets.load_dataset(self.source, name, **hub_options)
        except (OSError, ValueError, RuntimeError) as error:
            raise KarnaError(f"{self.source}: no such path, and loading it from the Hub failed ({error}).") from error


def _open_path(source: PathLike, exit_stack: ExitStack) -> SplitLoaders:
    if source in DOWNLOADS and not Path(source).exists():
        source = DOWNLOADS[str(source)].fetch_file()
    path = resolve_existing_path(source)
    loaders: FileLoaders
    if path.is_dir():
        loaders = {file_path: partial(read_bytes, file_path) for file_path in list_directory(path)}
        split_files = assign_splits(loaders, path)
        sizes = {
            split: sum(file_path.stat().st_size for file_path in files.paths) for split, files in split_files.items()
        }
    elif get_format_suffix(path) in ARCHIVE_SUFFIXES:
        loaders = exit_stack.enter_context(open_archive(path))
        member_paths = [member_path for member_path in loaders if "__MACOSX" not in member_path.parts]
        root = Path(os.path.commonpath({member_path.parent for member_path in member_paths} or [path]))
        split_files = assign_splits(member_paths, root)
        sizes = dict.fromkeys(split_files, path.stat().st_size)
    else:
        return {"train": _create_loader(path, splits.find_split_word(path.name) or "train", "")}
    return {
        split: partial(read_split_files, files, loaders, sizes[split], split) for split, files in split_files.items()
    }


def _create_loader(data: Any, split: str, source_name: str) -> Callable[[TableReader], list[Row]]:
    """Return the function that reads one file, or one in-memory table, as `split`."""
    if isinstance(data, str | os.PathLike):
        path = resolve_existing_path(data)
        label_path = path.parent / f"{path.stem}{mctest.LABEL_SUFFIX}"
        loaders: FileLoaders = {file_path: partial(read_bytes, file_path) for file_path in (path, label_path)}
        files = SplitFiles([path], label_path if path.suffix == ".tsv" and label_path.is_file() else None)
        return partial(read_split_files, files, loaders, path.stat().st_size, split)

    def read_table(reader: TableReader) -> list[Row]:
        rows = reader.read_table(convert_to_table(data, f"{source_name} ({split})"))
        assign_unique_ids(rows, split)
        return rows

    return read_table
