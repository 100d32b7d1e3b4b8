"""Metrics that keep a model's training questions apart from held-out questions."""

import logging
from collections.abc import Sequence
from itertools import compress

from karna.inference.answers import Answer
from karna.inference.metrics import compute_metrics
from karna.inference.overlap import find_trained_rows
from karna.models.scorer import MultipleChoiceScorer
from karna.schema import Row

logger = logging.getLogger(__name__)

# Public splits share a few duplicates. Up to this fraction, `accuracy` stays comparable with published figures.
MAX_TRAINED_FRACTION = 0.01


def evaluate_answers(rows: Sequence[Row], answers: Sequence[Answer], scorer: MultipleChoiceScorer) -> dict[str, float]:
    """Score `answers`, and report separately the rows that the model of `scorer` has trained on."""
    truncated_count = sum(answer.is_truncated for answer in answers)

    def score_rows(mask: Sequence[bool]) -> dict[str, float]:
        logits = [answer.logits for answer in compress(answers, mask)]
        return compute_metrics(list(compress(rows, mask)), logits, truncated_count)

    is_trained = find_trained_rows(rows, scorer)
    is_scored = select_held_out_rows(rows, is_trained)
    metrics = score_rows(is_scored)
    if not all(is_scored):
        trained_metrics = score_rows(is_trained)
        metrics |= {f"trained_on_{name}": trained_metrics[name] for name in ("accuracy", "ci95_low", "ci95_high")}
    return metrics | ({"trained_on": sum(is_trained)} if any(is_trained) else {})


def select_held_out_rows(rows: Sequence[Row], is_trained: Sequence[bool]) -> list[bool]:
    """Return, for each of `rows`, whether `accuracy` covers it, and warn of those that a model has trained on."""
    trained_count, labeled_count = sum(is_trained), sum(row["label"] is not None for row in rows)
    excludes_trained = MAX_TRAINED_FRACTION * labeled_count < trained_count < labeled_count
    if trained_count:
        logger.warning(
            "The model has trained on %d of the %d labeled rows. `accuracy` covers %s.",
            trained_count,
            labeled_count,
            "only the others" if excludes_trained else "them too",
        )
    return [not (excludes_trained and value) for value in is_trained]
