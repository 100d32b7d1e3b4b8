"""The comparison of two models, or of their saved answers, on the same questions."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from karna.data import DataSource, Mixture
from karna.data.table_formats import TABLE_READERS
from karna.errors import KarnaError
from karna.inference.answer_table import ANSWER_COLUMN, TEXT_COLUMN
from karna.inference.held_out import select_held_out_rows
from karna.inference.interval import compute_paired_interval
from karna.inference.metrics import compute_tie_aware_accuracy, get_group_names, require_labels
from karna.inference.overlap import find_trained_rows
from karna.inference.pipeline import MultipleChoicePipeline, resolve_pipeline
from karna.schema import Row, get_correct_indices, get_passage_key
from karna.tables.candidates import ColumnMapping
from karna.tables.cells import parse_container
from karna.tables.reader import TableReader
from karna.utils.files import PathLike, get_format_suffix, read_bytes, resolve_existing_path

if TYPE_CHECKING:
    import torch

    Predictor: TypeAlias = PathLike | torch.nn.Module | MultipleChoicePipeline


def compare(
    baseline: "Predictor",
    candidate: "Predictor",
    data: Any,
    *,
    group_by: str = "question_type",
    split: str | None = None,
    **data_options: Any,
) -> pd.DataFrame:
    """Compare the accuracy of two models on the same questions.

    Args:
        baseline: A model as `karna.pipeline` takes it, a pipeline, or a file that `karna predict` wrote.
        candidate: The same, for the model whose gain is reported.
        data: The labeled questions, as any source of `karna.load_dataset`.
        group_by: The column whose values are also compared separately.
        split: By default the only split, else `validation`.
        **data_options: Arguments of `karna.load_dataset`, such as `columns`.

    Returns:
        The row `all`, and a row per group: `scored`, both accuracies, their `difference`, and its paired 95% interval
        from a bootstrap over passages. Rows that either model has trained on are treated as in `evaluate`.

    Example:
        >>> karna.compare("runs/joint", "runs/shared", "coin").loc["all", ["difference", "ci95_low", "ci95_high"]]
    """
    rows = Mixture(data, **data_options).read_split(split)
    require_labels(rows)
    rows = [row for row in rows if row["label"] is not None]
    scores = pd.DataFrame({"group": get_group_names(rows, group_by)})
    scores["passage"] = pd.factorize(pd.Series(map(get_passage_key, rows)))[0]
    is_trained = np.zeros(len(rows), dtype=bool)
    for name, predictor in (("baseline", baseline), ("candidate", candidate)):
        if isinstance(predictor, str | os.PathLike) and _is_answer_file(Path(predictor).expanduser()):
            choice_scores = _read_probabilities(resolve_existing_path(predictor), rows, data_options.get("columns"))
        else:
            pipe = resolve_pipeline(predictor)
            choice_scores = [answer.logits for answer in pipe(rows)]
            is_trained |= find_trained_rows(rows, pipe.scorer)
        scores[name] = list(map(compute_tie_aware_accuracy, choice_scores, map(get_correct_indices, rows)))
    scores = scores[select_held_out_rows(rows, is_trained.tolist())]
    group_names, group_scores = zip(("all", scores), *scores.groupby("group"))
    return pd.DataFrame(map(_summarize_scores, group_scores), pd.Index(group_names, name="group"))


def _summarize_scores(scores: pd.DataFrame) -> dict[str, float]:
    accuracies = scores[["baseline", "candidate"]].mean()
    lower_bound = upper_bound = float("nan")
    if scores["passage"].nunique() > 1:  # Resampling one passage would give an interval of no width.
        lower_bound, upper_bound = compute_paired_interval(
            scores["candidate"].to_frame(0), scores["baseline"].to_frame(0), scores["passage"].to_numpy()
        )
    difference = accuracies["candidate"] - accuracies["baseline"]
    return {
        "scored": len(scores),
        **accuracies,
        "difference": difference,
        "ci95_low": lower_bound,
        "ci95_high": upper_bound,
    }


def _is_answer_file(path: Path) -> bool:
    return path.is_file() or (get_format_suffix(path) in TABLE_READERS and not path.is_dir())


def _read_probabilities(path: Path, rows: Sequence[Row], columns: ColumnMapping | None) -> list[Sequence[float]]:
    """Return the probabilities that a file of answers gives each of `rows`. A table's answers count as certain."""
    read_table = TABLE_READERS.get(get_format_suffix(path), TABLE_READERS[".txt"])
    table = read_table(read_bytes(path), path, TableReader(columns or {}))
    entries = [entry if isinstance(entry, dict) else {} for _, entry in table.entries]
    if answer_columns := [name for name in table.header if name.startswith(ANSWER_COLUMN)]:
        # A table may have no ids, and may have been sorted.
        text_column = answer_columns[-1].replace(ANSWER_COLUMN, TEXT_COLUMN)
        answers_by_question = {
            _get_question_key(row): _unescape_cell(row.get(text_column) or row.get(answer_columns[-1]))
            for row in DataSource(path, columns=columns).read_split(with_labels=False)
        }
        answer_texts = [answers_by_question.get(_get_question_key(row)) for row in rows]
        probabilities = [
            [_unescape_cell(choice) == text for choice in row["choices"]] for row, text in zip(rows, answer_texts)
        ]
    else:
        entries_by_id = {_unescape_cell(entry.get("id")): entry for entry in entries if "scores" in entry}
        entries = [entries_by_id.get(_unescape_cell(row["id"]), {}) for row in rows]
        answer_texts = [_unescape_cell(entry["answer"]) if "answer" in entry else None for entry in entries]
        probabilities = [parse_container(entry.get("scores")) for entry in entries]
    for row, text, values in zip(rows, answer_texts, probabilities):
        # Generated ids are the same in every file, so the answer's text must fit too.
        if text not in list(map(_unescape_cell, row["choices"])) or np.shape(values) != (len(row["choices"]),):
            raise KarnaError(
                f"{path} has no answer to question {row['id']!r}. Pass what `karna predict` wrote for this data."
            )
    return list(probabilities)


def _get_question_key(row: Row) -> Hashable:
    return tuple(map(_unescape_cell, [row["context"], row["question"], *row["choices"]]))


def _unescape_cell(cell: object) -> str:
    """Remove the apostrophe with which CSV escapes a formula."""
    return str(cell).lstrip("'")
