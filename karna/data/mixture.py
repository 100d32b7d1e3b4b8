"""One source or several, each with its own settings, size and weight."""

import logging
import math
import os
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, cast

from annotated_types import Interval

from karna.data.data_source import DataSource
from karna.data.splits import SPLITS_BY_WORD, get_split_name, resolve_split_name, sample_passages, slice_rows
from karna.errors import KarnaError
from karna.schema import Row, get_passage_key, is_missing
from karna.settings import PositiveInt
from karna.settings.declarations import DataSettings
from karna.tables.nesting import has_choices

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SourceSettings(DataSettings):
    """A source written as a mapping, such as `{data: race, size: 20000}`. `docs/data.md` describes each key."""

    data: Any
    labels: Any = None
    name: str | None = None
    split: str | None = None
    size: PositiveInt | None = None
    weight: Annotated[float, Interval(gt=0, lt=math.inf)] = 1.0


class Mixture:
    """What `--data` and `karna.load_dataset` take: a source or a list of them, each optionally a `SourceSettings`.

    Args:
        data: The source or the list.
        **options: The attributes of `DataSource`, for each source that does not set its own.

    Example:
        >>> rows = Mixture([{"data": "race", "size": 20000}, "dream/"]).read_split("train")
    """

    def __init__(self, data: Any, **options: Any) -> None:
        self._is_list = isinstance(data, list | tuple) and any(map(_is_source, data[:1]))
        items = data if self._is_list else [data]
        if len(items) > 1 and options.get("labels") is not None:
            raise KarnaError("labels belongs to one source. Write that source as {data: SOURCE, labels: FILE}.")
        all_settings = [
            SourceSettings.from_dict(item) if _is_source_settings(item) else SourceSettings(data=item)
            for item in items
        ]
        self.names = _name_sources(all_settings)
        self._settings = dict(zip(self.names, all_settings))
        self._sources: dict[str, DataSource] = {}
        for name, settings in self._settings.items():
            overrides = {key: value for key, value in settings.get_data_options().items() if value is not None}
            source = DataSource(settings.data, **options | overrides, split=settings.split)
            if not source.is_hub_id:
                settings.reject_hub_options()
            if self._is_list and source.file_split and not source.split:  # so that `dev.csv` is never trained on
                source = replace(source, source={source.file_split: settings.data})
            self._sources[name] = source
        self.has_hub_source = any(source.is_hub_id for source in self._sources.values())

    def read_split(self, split: str | None = None, with_labels: bool = True) -> list[Row]:
        """Like `DataSource.read_split`, for the sources that have the split. A slice applies to all their rows."""
        rows: list[Row] = []
        split_names: dict[str, None] = {}
        for name, source in self._sources.items():
            if not get_split_name(split):
                rows += self._mark_rows(name, self._select_rows(name, source.read_split(None, with_labels)))
                continue
            with source.open_splits() as readers:
                split_names |= dict.fromkeys(readers)
                if (split_name := source.find_split(get_split_name(split), readers)) in readers:
                    rows += self._convert_split(name, split_name, readers[split_name](with_labels))
        if not rows and split_names:
            resolve_split_name(split, split_names)  # raises, with the nearest name
        return slice_rows(rows, split)

    def read_all_splits(self) -> dict[str, list[Row]]:
        """Return the rows of every split, by its name."""
        splits: dict[str, list[Row]] = {}
        for name, source in self._sources.items():
            for split_name, rows in source.read_all_splits().items():
                splits.setdefault(split_name, []).extend(self._convert_split(name, split_name, rows))
        return splits

    def read_evaluation_sets(self) -> list[Row] | dict[str, list[Row]]:
        """Return the rows of the default split: for a list, those of each source by its name."""
        row_sets = {name: self._select_rows(name, source.read_split()) for name, source in self._sources.items()}
        return row_sets if self._is_list else row_sets[self.names[0]]

    def read_training_splits(
        self, with_validation: bool, excluded_passages: Collection[Hashable] = ()
    ) -> tuple[list[Row], list[Row] | dict[str, list[Row]] | None]:
        """Like `DataSource.read_training_splits`. A list gives the validation rows of each source by its name.

        No source trains on `excluded_passages`, or on a passage of another source's validation rows.
        """
        splits = {
            name: source.read_training_splits(with_validation, self._is_list) for name, source in self._sources.items()
        }
        validation_sets = {name: rows for name, (_, rows) in splits.items() if rows}
        train_rows: list[Row] = []
        for name, (rows, _) in splits.items():
            other_rows = (row for other_name in validation_sets.keys() - {name} for row in validation_sets[other_name])
            excluded_keys = {*excluded_passages, *map(get_passage_key, other_rows)}
            included_rows = [row for row in rows if get_passage_key(row) not in excluded_keys]
            selected_rows = self._convert_split(name, "train", included_rows)
            train_rows += selected_rows
            if self._is_list:
                overlap_count = len(rows) - len(included_rows)
                overlap_note = f", without {overlap_count} on validation passages" if overlap_count else ""
                logger.info("%s: training on %d questions%s.", name, len(selected_rows), overlap_note)
        return train_rows, (validation_sets or None) if self._is_list else validation_sets.get(self.names[0])

    def _convert_split(self, name: str, split_name: str, rows: list[Row]) -> list[Row]:
        return self._mark_rows(name, self._select_rows(name, rows) if split_name == "train" else rows)

    def _select_rows(self, name: str, rows: list[Row]) -> list[Row]:
        """Apply the `size` and the `weight` of the source `name`."""
        settings = self._settings[name]
        rows = sample_passages(rows, settings.size, seed=0) if settings.size else rows
        for row in rows if settings.weight != 1 else ():
            row_weight = 1.0 if is_missing(row.get("weight")) else row["weight"]
            if isinstance(row_weight, int | float):  # The trainer rejects any other value, with its row.
                row["weight"] = row_weight * settings.weight
        return rows

    def _mark_rows(self, name: str, rows: list[Row]) -> list[Row]:
        """If there is a list of sources, put `name` into `id` and `dataset`."""
        for row in cast(list[dict[str, Any]], rows if self._is_list else []):
            if "dataset" in row:
                row["source_dataset"] = row["dataset"]
            row.update(id=f"{name}/{row['id']}", dataset=name)
        return rows


def convert_named_sources(data: Any) -> Any:
    """Convert `{name: source, ...}`, as `eval_data` may be written, to a list. Return any other value unchanged."""
    if not isinstance(data, Mapping) or _is_source_settings(data):
        return data
    if not data:
        raise KarnaError("eval_data is empty. Name an evaluation set, or remove eval_data.")
    return [
        {**(source if _is_source_settings(source) else {"data": source}), "name": str(name)}
        for name, source in data.items()
    ]


def _is_source_settings(item: object) -> bool:
    """One unknown key is a typo to report. With more, `item` is a row that has a column named `data`."""
    if not isinstance(item, Mapping) or "data" not in item or has_choices(item):
        return False
    return len(item.keys() - {setting.name for setting in fields(SourceSettings)}) <= 1


def _is_source(item: object) -> bool:
    """Return whether an item of a list is a source, and not a row."""
    if isinstance(item, Mapping):
        return _is_source_settings(item) or (bool(item) and item.keys() <= SPLITS_BY_WORD.keys())
    if isinstance(item, list):
        return bool(item) and isinstance(item[0], Mapping)
    return isinstance(item, str | os.PathLike) or hasattr(item, "iloc") or hasattr(item, "column_names")


def _name_sources(all_settings: list[SourceSettings]) -> list[str]:
    """Name each source after its file or directory. Equal names get the parent directory's too, then a number."""

    def build_name(settings: SourceSettings, number: int, part_count: int) -> str:
        if settings.name or not isinstance(settings.data, str | os.PathLike):
            return settings.name or f"data{number}"
        path = Path(os.path.abspath(settings.data))  # noqa: PTH100 (a link keeps its own name)
        stem = path.name.partition(".")[0] if path.is_file() else path.name
        return "-".join(filter(None, [*path.parts[-part_count:-1], stem, settings.data_name]))

    for part_count in (1, 2):
        names = [build_name(settings, number, part_count) for number, settings in enumerate(all_settings, 1)]
        if len(set(names)) == len(names):
            return names
    return [f"{build_name(settings, number, 1)}-{number}" for number, settings in enumerate(all_settings, 1)]
