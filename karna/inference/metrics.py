"""Accuracy and calibration, as a local `evaluate.Metric` that needs no network."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from math import isclose, sqrt
from statistics import NormalDist, fmean

import evaluate
import numpy as np
from datasets import Features, List, Value

from karna.errors import KarnaError, validate_names
from karna.inference.answers import find_best_indices
from karna.schema import Row, get_correct_indices
from karna.tables.cells import is_blank

CALIBRATION_BIN_COUNT = 10


class MultipleChoiceAccuracy(evaluate.Metric):
    """Accuracy and its 95% Wilson interval, overall and per question type, and the calibration error.

    `predictions` holds each question's logits, `references` the indices of its correct choices, and `types` its
    type or an empty string.
    """

    def _info(self) -> evaluate.MetricInfo:
        columns = {"predictions": List(Value("float64")), "references": List(Value("int64")), "types": Value("string")}
        return evaluate.MetricInfo(
            description="Accuracy from logits, with a 95% Wilson interval. A tie between k choices scores 1/k.",
            citation="",
            features=Features(columns),
        )

    def _compute(
        self, predictions: Sequence[Sequence[float]], references: Sequence[Sequence[int]], types: Sequence[str]
    ) -> dict[str, float]:
        row_scores_by_suffix: dict[str, list[float]] = defaultdict(list)
        for logits, correct_indices, question_type in zip(predictions, references, types):
            row_score = compute_tie_aware_accuracy(logits, correct_indices)
            row_scores_by_suffix[""].append(row_score)
            if question_type:
                row_scores_by_suffix[f"_{question_type}"].append(row_score)

        metrics: dict[str, float] = {}
        for suffix, row_scores in sorted(row_scores_by_suffix.items()):
            accuracy = fmean(row_scores)
            lower_bound, upper_bound = compute_wilson_interval(accuracy, len(row_scores))
            metrics[f"accuracy{suffix}"] = accuracy
            metrics[f"ci95_low{suffix}"] = lower_bound
            metrics[f"ci95_high{suffix}"] = upper_bound
            metrics[f"scored{suffix}"] = len(row_scores)
        return metrics | {"calibration_error": compute_calibration_error(predictions, row_scores_by_suffix[""])}


def compute_metrics(rows: Sequence[Row], logits: Sequence[Sequence[float]], truncated: int) -> dict[str, float]:
    """Score the labeled rows.

    Args:
        rows: The questions, of which at least one has a label.
        logits: Per row, a logit for each choice, followed by any padding.
        truncated: The number of truncated rows.

    Returns:
        The metrics of `MultipleChoiceAccuracy`, and the counts `unlabelled` and `truncated`.
    """
    labeled_pairs = [(row, values) for row, values in zip(rows, logits, strict=True) if row["label"] is not None]
    metrics = MultipleChoiceAccuracy(keep_in_memory=True).compute(
        predictions=[list(values[: len(row["choices"])]) for row, values in labeled_pairs],
        references=[get_correct_indices(row) for row, _ in labeled_pairs],
        types=[row["question_type"] or "" for row, _ in labeled_pairs],
    )
    return (metrics or {}) | {"unlabelled": len(rows) - len(labeled_pairs), "truncated": truncated}


def compute_tie_aware_accuracy(logits: Sequence[float], correct_indices: Collection[int]) -> float:
    """Return the fraction of the highest-scoring choices that are correct."""
    return fmean(index in correct_indices for index in find_best_indices(logits))


def compute_calibration_error(logits: Sequence[Sequence[float]], row_scores: Sequence[float]) -> float:
    """Return the expected calibration error of the answers' probabilities, over bins of equal width.

    Args:
        logits: Per row, a logit for each choice.
        row_scores: Per row, the result of `compute_tie_aware_accuracy`.
    """
    confidences = np.array([1 / np.exp(np.subtract(values, max(values))).sum() for values in logits])
    bin_indices = np.digitize(confidences, np.linspace(0, 1, CALIBRATION_BIN_COUNT + 1), right=True)
    return float(np.abs(np.bincount(bin_indices, weights=confidences - row_scores)).sum() / len(confidences))


def get_group_names(rows: Sequence[Row], column: str) -> list[str | None]:
    """Return each row's value in `column` as text, or None where it is blank. Raise `KarnaError` if no row has it."""
    validate_names([column], {name for row in rows for name in row}, "group_by column")
    return [None if is_blank(value := row.get(column)) else str(value) for row in rows]


def compute_wilson_interval(accuracy: float, row_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of `accuracy` on `row_count` independent rows."""
    z = NormalDist().inv_cdf(0.975)
    center = accuracy + z**2 / (2 * row_count)
    margin = z * sqrt(accuracy * (1 - accuracy) / row_count + z**2 / (4 * row_count**2))
    scale = 1 + z**2 / row_count
    return max((center - margin) / scale, 0.0), min((center + margin) / scale, 1.0)


def require_labels(rows: Sequence[Row]) -> None:
    """Validate that `rows` have gold labels to train on or to score against.

    Raises:
        KarnaError: If no row has a label, or if merging answers into the rows has overwritten their labels.
    """
    if all(row["label"] is None for row in rows):
        raise KarnaError("No row has a label. Add the labels, name their column with `columns`, or use predict.")
    merged_rows = [(number, row, scores) for number, row in enumerate(rows, 1) if (scores := _get_merged_scores(row))]
    # One label that differs from its prediction shows that the gold labels were restored.
    if merged_rows and all(row["label"] in find_best_indices(scores) for _, row, scores in merged_rows):
        raise KarnaError(
            f"Row {merged_rows[0][0]} contains a model's answer (`scores` and `evidence`), so its `label` is a "
            "prediction, not a gold label. Use the original rows, or `dataset.map(pipe)`, which keeps `label`. "
            "To use these labels deliberately, remove the columns `scores` and `evidence`."
        )


def _get_merged_scores(row: Row) -> list[float] | None:
    """Return the probabilities of an answer whose keys were merged over `row`, if there is one."""
    if "evidence" not in row or "predicted_label" in row or not isinstance(row["label"], int):
        return None
    scores = row.get("scores")
    if isinstance(scores, str):  # A CSV file stores a list as text.
        scores = re.findall(r"\d[\d.e+-]*", scores)
    try:
        probabilities = np.asarray(scores, dtype=float)
    except (TypeError, ValueError):
        return None
    is_distribution = probabilities.shape == (len(row["choices"]),) and isclose(probabilities.sum(), 1, abs_tol=0.02)
    return probabilities.tolist() if is_distribution else None
