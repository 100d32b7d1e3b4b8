"""`load_dataset`, the public entry to every source."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack, overload

from karna.data.arrow import convert_to_dataset
from karna.data.data_source import Source
from karna.data.label_files import LabelSource
from karna.data.mixture import Mixture
from karna.errors import KarnaError
from karna.tables.candidates import ColumnMapping

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

logger = logging.getLogger(__name__)

LabelFormat = Literal["index", "letter", "text"]


class _Options(TypedDict, total=False):
    revision: str | None
    columns: ColumnMapping | None
    label_base: int | None
    label_format: LabelFormat | None
    labels: LabelSource | Mapping[str, LabelSource] | None


@overload
def load_dataset(source: Source, name: str | None = None, *, split: str, **options: Unpack[_Options]) -> "Dataset": ...


@overload
def load_dataset(
    source: Source, name: str | None = None, *, split: None = None, **options: Unpack[_Options]
) -> "DatasetDict": ...


def load_dataset(
    source: Source,
    name: str | None = None,
    *,
    split: str | None = None,
    revision: str | None = None,
    columns: ColumnMapping | None = None,
    label_base: int | None = None,
    label_format: LabelFormat | None = None,
    labels: LabelSource | Mapping[str, LabelSource] | None = None,
) -> "Dataset | DatasetDict":
    """Load multiple-choice questions in karna's columns.

    Args:
        source: A file, a directory, an archive, "coin", "race", a Hub id, a DataFrame, a Dataset, a list of dicts, or
            a dict with a file or a table for each split. A list of sources is concatenated split by split, with
            each one's name in `dataset`. A source can be written as `{"data": "race", "size": 20000, "weight": 0.5}`.
        name: The configuration of a Hub dataset.
        split: The split to load, optionally with a slice: `train[:200]` or `train[:10%]`. By default, all splits.
        revision: The branch, tag or commit of a Hub dataset.
        columns: The column, or list of columns, that holds "id", "context", "question", "choices", "label" or
            "question_type". Roles that are left out are inferred. Blank cells of the columns under "fill_down"
            repeat the cell above.
        label_base: The number of the first choice, 0 or 1, if the labels leave it open.
        label_format: "index", "letter" or "text", if the labels leave it open.
        labels: A file or a list with a label per question, or a dict with one for each split.

    Returns:
        A `Dataset` if `split` is given, else a `DatasetDict`.

    Raises:
        KarnaError: If a row is invalid, or the table could be read in more than one way.

    Example:
        >>> dataset = karna.load_dataset("quiz.csv", split="train", columns={"question": "Frage"})
        >>> dataset[0]["choices"]
        ['Hund', 'Katze']
    """
    from datasets import DatasetDict

    mixture = Mixture(
        source,
        name=name,
        revision=revision,
        columns=columns,
        label_base=label_base,
        label_format=label_format,
        labels=labels,
    )
    if revision and not mixture.has_hub_source:
        raise KarnaError(f"revision={revision!r} applies only to a Hub dataset. Remove it.")
    if name and not mixture.has_hub_source:  # a caller may pass one name for several sources
        logger.warning("name=%r applies only to a Hub dataset. To select a split, pass split=.", name)
    if split is not None:
        return convert_to_dataset(mixture.read_split(split))
    return DatasetDict({name: convert_to_dataset(rows) for name, rows in mixture.read_all_splits().items()})
