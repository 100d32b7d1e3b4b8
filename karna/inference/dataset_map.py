"""The pipeline as the function of `Dataset.map`, which merges the returned columns over the existing ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import Any

from karna.augment.containers import EMPTY_STRING_ARRAY
from karna.errors import KarnaError
from karna.inference.answers import RECORD_KEYS, Answer

AnswerFunction = Callable[[Sequence[Mapping[str, Any]]], list[Answer]]

_PREFIX = "predicted_"


class _AnswerColumns(dict[str, Any]):
    """The columns that `map` adds. A wrapper, as in `pipe(row)["label"]`, can still read the keys of an `Answer`."""

    def __init__(self, values: Mapping[str, Any], existing_names: Collection[str]) -> None:
        super().__init__({_get_column_name(key, existing_names): value for key, value in values.items()})
        self._values_by_answer_key = values

    def __missing__(self, key: str) -> Any:
        return self._values_by_answer_key[key]


def is_datasets_module(module_name: str) -> bool:
    """Return whether `module_name` is in the `datasets` package, which is too slow to import for `isinstance`."""
    return module_name.startswith("datasets.")


def is_column_batch(data: Mapping[str, Any]) -> bool:
    """Return whether `data` maps each column to its values for several rows, as opposed to being one row."""
    data = copy(data)  # Reading a value of a lazy batch would make `datasets` encode that column again.
    if not data or not all(map(_is_array, data.values())):
        return False
    return "choices" not in data or not any(isinstance(choices, str) for choices in data["choices"])


def answer_columns(batch: Mapping[str, Any], get_answers: AnswerFunction, is_for_arrow: bool) -> dict[str, list[Any]]:
    """Answer a batch of columns, and return the answers as new columns.

    Args:
        batch: A list or array of values for each column.
        get_answers: Answers a list of rows.
        is_for_arrow: Whether Arrow will infer the columns' types from the returned values.
    """
    columns = dict(copy(batch))
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise KarnaError(f"The columns have different lengths: {lengths}. Pass one split, or one value for each row.")
    rows = [dict(zip(columns, values)) for values in zip(*columns.values())]
    records = [
        _convert_to_arrow_record(answer) if is_for_arrow else answer.to_record() for answer in get_answers(rows)
    ]
    return _AnswerColumns({key: [record[key] for record in records] for key in RECORD_KEYS}, columns)


def answer_mapped_input(data: Any, get_answers: AnswerFunction) -> Any:
    """Answer the row, batch or table that `Dataset.map` passes, and return what it expects for that input."""
    if not isinstance(data, Mapping):
        import pyarrow

        # Under the pandas, Arrow and Polars formats, the returned table replaces the input.
        table = pyarrow.table(data)
        for name, values in answer_columns(table.to_pydict(), get_answers, is_for_arrow=True).items():
            table = table.append_column(name, pyarrow.array(values))
        return table
    if is_column_batch(data):
        return answer_columns(data, get_answers, is_for_arrow=True)
    row = dict(copy(data))
    (answer,) = get_answers([row])
    return _AnswerColumns(_convert_to_arrow_record(answer), row)


def _convert_to_arrow_record(answer: Answer) -> dict[str, Any]:
    return answer.to_record() | {"evidence": [phrases or EMPTY_STRING_ARRAY for phrases in answer["evidence"]]}


def _get_column_name(key: str, existing_names: Collection[str]) -> str:
    """Return a name for the answer's `key` that overwrites no column, and that is never read as the gold label."""
    name = key
    while name == "label" or name in existing_names:
        name = _PREFIX + name
    return name


def _is_array(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
