"""Add a `knowledge` column to a Dataset, DatasetDict, DataFrame or list of dicts, and keep its type."""

import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np

from karna.schema import convert_to_python

# For each choice of one row, its phrases.
Knowledge = list[list[str]]

# Arrow infers a column's type from its first rows, and could not infer `string` from empty Python lists.
EMPTY_STRING_ARRAY = np.array([], dtype=str)


def add_knowledge_column(data: Any, name: str, compute_column: Callable[[Any, str], list[Knowledge]]) -> Any:
    """Return a copy of `data` with a new or replaced `knowledge` column.

    Args:
        data: One split, a mapping of splits, or the row or batch that `Dataset.map` passes.
        name: What error messages call `data`.
        compute_column: Takes one split and its name, and returns the knowledge of each row.
    """
    if isinstance(data, Mapping):
        return _add_to_mapping(data, name, compute_column)
    if _is_instance(data, "datasets", "Dataset"):
        return _add_to_dataset(data, name, compute_column)
    if _is_instance(data, "pandas", "DataFrame"):
        column = sys.modules["pandas"].Series(compute_column(data, name), index=data.index, dtype=object)
        return data.assign(knowledge=column)
    if _is_instance(data, "pyarrow", "Table"):  # `Dataset.map` passes this under the Arrow format.
        pyarrow = sys.modules["pyarrow"]
        column = pyarrow.array(compute_column(data.to_pylist(), name), pyarrow.list_(pyarrow.list_(pyarrow.string())))
        return data.drop_columns({"knowledge"} & set(data.column_names)).append_column("knowledge", column)
    records: Any = data if isinstance(data, str) else list(data)
    return [{**record, "knowledge": knowledge} for record, knowledge in zip(records, compute_column(records, name))]


def add_mapped_knowledge_column(data: Any, name: str, compute_column: Callable[[Any, str], list[Knowledge]]) -> Any:
    """Like `add_knowledge_column`, for what `Dataset.map` passes in any format. Arrow can infer the column's type."""
    if isinstance(data, Mapping):
        return _add_to_mapping(data, name, compute_column, is_for_arrow=True)
    return add_knowledge_column(sys.modules["pyarrow"].table(data), name, compute_column)


def _add_to_mapping(
    data: Any, name: str, compute_column: Callable[[Any, str], list[Knowledge]], is_for_arrow: bool = False
) -> Any:
    # Reading a value of the lazy row or batch of `Dataset.map` would make `datasets` encode that column again.
    cells = {key: convert_to_python(value) for key, value in copy(data).items()}
    is_batch = all(isinstance(value, list | tuple) for value in cells.values())
    is_batch &= not _is_text_list(cells.get("choices"))
    if "choices" not in cells and all(map(_is_split, cells.values())) and not _is_lazy(data):
        return type(data)(
            {key: add_knowledge_column(rows, f"{name}[{key!r}]", compute_column) for key, rows in data.items()}
        )
    if _is_lazy(data):
        is_batch = _is_instance(data, "datasets.formatting.formatting", "LazyBatch")
    records = [dict(zip(cells, values)) for values in zip(*cells.values())] if is_batch else [cells]
    column: list[Any] = compute_column(records, name)
    if is_for_arrow or _is_lazy(data) or any(hasattr(value, "tolist") for value in data.values()):
        column = [[phrases or EMPTY_STRING_ARRAY for phrases in knowledge] for knowledge in column]
    result = copy(data) if _is_lazy(data) else dict(data)
    result["knowledge"] = column if is_batch else column[0]
    return result


def _add_to_dataset(dataset: Any, name: str, compute_column: Callable[[Any, str], list[Knowledge]]) -> Any:
    from datasets import Dataset, List, Value

    if dataset.format["type"] == "custom":
        # Apply `with_transform` once: it could hide the new column, or reorder the choices on every access.
        dataset = Dataset.from_dict(dataset[:])
    other_column_names = [column_name for column_name in dataset.column_names if column_name != "knowledge"]
    return dataset.select_columns(other_column_names).add_column(
        "knowledge",
        compute_column(dataset, name),
        new_fingerprint=uuid.uuid4().hex,  # Hashing the column would take longer than computing it.
        feature=List(List(Value("string"))),
    )


def _is_split(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(record, Mapping) for record in value)
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)


def _is_lazy(data: object) -> bool:
    return _is_instance(data, "datasets.formatting.formatting", "LazyDict")


def _is_text_list(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], str)


def _is_instance(data: object, module_name: str, class_name: str) -> bool:
    # An instance can exist only if its module is already imported, so this never imports it.
    return module_name in sys.modules and isinstance(data, getattr(sys.modules[module_name], class_name))
