"""Flatten nested entries into one record per question."""

from collections.abc import Iterator, Mapping
from typing import Any

from karna.errors import KarnaError
from karna.schema import convert_to_python
from karna.tables import names
from karna.tables.cells import is_blank
from karna.tables.profiles import join_texts
from karna.tables.table import Record, transpose_columns

_QUESTION_LIST_NAMES = ("questions", "qas")
_MAX_DEPTH = 5


def flatten_entry(entry: Any, location: str, depth: int = 0) -> Iterator[Record]:
    """Yield a record for each question in an object or an array. A nested one inherits the fields of its passage."""
    cells = _convert_to_cells(entry, location)
    question_lists = {} if depth == _MAX_DEPTH or has_choices(cells) else _pop_question_lists(cells)
    if len(question_lists) > 1:
        raise KarnaError(f"{location}: {list(question_lists)} each contain questions. Save each as its own file.")
    if not question_lists and not all(map(is_blank, cells.values())):
        yield Record(location, cells)
    for questions in question_lists.values():
        for number, question in enumerate(questions, 1):
            if "text" in question and "question" not in question and has_choices(question):
                question = {"question" if name == "text" else name: cell for name, cell in question.items()}
            inherited_cells = {
                f"passage_{name}" if name in question or name == "id" else name: cell for name, cell in cells.items()
            }
            yield from flatten_entry({**inherited_cells, **question}, f"{location}, question {number}", depth + 1)


def has_choices(cells: Mapping[str, Any]) -> bool:
    """Return whether an object is a single question, judging by a field that holds its choices."""
    if "choices" in cells and not isinstance(cells.get("questions"), list):
        return True
    return "questions" not in cells and any(map(names.is_choice_name, cells))


def list_keyed_objects(value: object) -> list[Mapping[str, Any]]:
    """Convert `{id: object, ...}` to a list of objects with an `id`. Return an empty list for any other value."""
    if not isinstance(value, Mapping) or not all(isinstance(item, Mapping) for item in value.values()):
        return []
    return [{"id": key, **item} for key, item in value.items()]


def _convert_to_cells(entry: Any, location: str) -> dict[str, Any]:
    if isinstance(entry, list | tuple):
        cells = {f"column {number}": cell for number, cell in enumerate(entry, 1)}
        plain_columns = [name for name, cell in cells.items() if not _is_object_list(cell)]
        if 0 < len(plain_columns) < len(cells):  # [passage, questions, id], as in DREAM
            cells["context"] = cells.pop(max(plain_columns, key=lambda name: len(join_texts(cells[name]))))
        return cells
    if not isinstance(entry, Mapping):
        raise KarnaError(f"{location}: {entry!r:.80} is not a record. Write each row as an object with named fields.")
    cells = {str(name): cell for name, cell in entry.items()}
    for name in ("question", "passage"):  # CommonsenseQA nests `stem` and `choices` in `question`
        if isinstance(cells.get(name), Mapping):
            nested_cells = cells.pop(name)
            cells |= {name if key == "text" else str(key): cell for key, cell in nested_cells.items()}
    return cells


def _pop_question_lists(cells: dict[str, Any]) -> dict[str, list[Mapping[str, Any]]]:
    """Remove and return the fields that hold a list of questions."""
    fields = cells.get("questions")
    if isinstance(fields, Mapping) and is_columnar(fields):  # `datasets` stores a list of dicts as a dict of lists
        cells["questions"] = list(transpose_columns(fields))
    elif keyed_questions := list_keyed_objects(cells.get("questions")):
        cells["questions"] = keyed_questions
    questions = convert_to_python(cells.get("questions"))
    if isinstance(questions, list) and not _is_object_list(questions):  # parallel lists, as in RACE
        parallel_names = [name for name, cell in cells.items() if _is_parallel_list(name, cell, len(questions))]
        return {"questions": list(transpose_columns({name: cells.pop(name) for name in parallel_names}))}
    list_names = [name for name, cell in cells.items() if _is_question_list(name, cell)]
    return {name: convert_to_python(cells.pop(name)) for name in list_names}


def is_columnar(fields: Mapping[str, Any]) -> bool:
    """Return whether every value of `fields` is a list, and all have the same length."""
    values = list(map(convert_to_python, fields.values()))
    return all(isinstance(value, list) and len(value) == len(values[0]) for value in values)


def _is_object_list(cell: object) -> bool:
    cell = convert_to_python(cell)
    return isinstance(cell, list) and bool(cell) and all(isinstance(item, Mapping) for item in cell)


def _is_question_list(name: str, cell: Any) -> bool:
    if not _is_object_list(cell):
        return False
    first_item = cell[0]
    has_question = any(names.get_standard_role(str(key)) == "question" for key in first_item)
    has_nested_list = any(isinstance(convert_to_python(value), list | Mapping) for value in first_item.values())
    return name in _QUESTION_LIST_NAMES or has_question or has_nested_list


def _is_parallel_list(name: str, cell: object, question_count: int) -> bool:
    cell = convert_to_python(cell)
    is_passage = names.get_standard_role(name) == "context" or names.suggests_passage(name)
    return isinstance(cell, list) and len(cell) == question_count and not is_passage
