"""Fit the temperature and the graph score to a trained model's logits on held-out rows."""

import logging
import random
from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch

from karna.augment.graph_score import GraphFeatures
from karna.models.calibration import FOLD_COUNT, Calibration, LogitTerms, get_fold_index, hash_passage
from karna.schema import Row
from karna.training.collator import build_targets
from karna.training.loss import compute_row_losses

logger = logging.getLogger(__name__)

_MAX_TEMPERATURE = 100.0
_MAX_PRIOR_ROW_COUNT = 10_000
# The precisions of the Gaussian priors on the weights.
_SCALE_PRECISION = 1.0
_FEATURE_PRECISION = 10.0
_RESIDUAL_PRECISION = 100.0


def fit_calibration(
    rows: Sequence[Row], logits: np.ndarray, graph_features: GraphFeatures | None, train_rows: Sequence[Row] = ()
) -> Calibration:
    """Fit the terms by maximum a posteriori estimation, on all `rows` and once without each fold of their passages.

    Args:
        rows: Labeled rows that the model has not trained on.
        logits: The head's `[rows, choices]` logits, with any value for padding.
        graph_features: The features of the graph score, or None for only a temperature.
        train_rows: The model's training rows. They are too many to waste, but its logits on them are overconfident.
            So they fit a score from the graph alone, which `rows` then scale and correct.
    """
    inputs = logits[_get_choice_mask(rows).numpy()][:, None]
    names: list[str] = []
    prior_weights = np.zeros(0)
    if graph_features:
        names, features = graph_features.names, graph_features.compute_features(rows)
        prior_weights = _fit_graph_alone(graph_features, train_rows)
        inputs = np.column_stack([inputs, features @ prior_weights, features])
    input_count = inputs.shape[1]
    means = np.eye(input_count)[0]
    precisions = np.where(np.arange(input_count) < 2, _SCALE_PRECISION, _RESIDUAL_PRECISION)

    def fit_terms(is_selected: np.ndarray) -> LogitTerms:
        selected_inputs = inputs[is_selected.repeat([len(row["choices"]) for row in rows])]
        weights = _fit_softmax_regression(list(compress(rows, is_selected)), selected_inputs, means, precisions)
        graph_weights = weights[1:2] * prior_weights + weights[2:]
        # A model at chance can get a negative weight, which would reverse its answers.
        temperature = 1 / max(weights.item(0), 1 / _MAX_TEMPERATURE)
        return LogitTerms(temperature, {name: weight for name, weight in zip(names, graph_weights.tolist()) if weight})

    passage_hashes = list(map(hash_passage, rows))
    fold_indices = np.array(list(map(get_fold_index, passage_hashes)))
    folds = [fit_terms(fold_indices != fold_index) for fold_index in range(FOLD_COUNT)]
    return Calibration(fit_terms(np.ones(len(rows), bool)), folds, frozenset(passage_hashes))


def _fit_graph_alone(graph_features: GraphFeatures, rows: Sequence[Row]) -> np.ndarray:
    rows = random.Random(0).sample(rows, min(len(rows), _MAX_PRIOR_ROW_COUNT))
    means = np.zeros(len(graph_features.names))
    return _fit_softmax_regression(rows, graph_features.compute_features(rows), means, means + _FEATURE_PRECISION)


@torch.enable_grad()
def _fit_softmax_regression(
    rows: Sequence[Row], inputs: np.ndarray, means: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Return the most probable weights of `inputs`, which has a row for each choice, under a Gaussian prior."""
    if not rows:
        return means
    is_choice, targets = _get_choice_mask(rows), build_targets(rows)
    input_tensor, mean_tensor, precision_tensor = (
        torch.tensor(array, dtype=torch.float64) for array in (inputs, means, precisions)
    )
    weights = mean_tensor.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=200, tolerance_change=1e-6, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = weights.new_full(is_choice.shape, -torch.inf).masked_scatter(is_choice, input_tensor @ weights)
        loss = compute_row_losses(logits, targets, ~is_choice).sum()
        loss += precision_tensor @ (weights - mean_tensor) ** 2 / 2
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return weights.detach().numpy()


def _get_choice_mask(rows: Sequence[Row]) -> torch.Tensor:
    choice_counts = torch.tensor([len(row["choices"]) for row in rows])
    return torch.arange(int(max(choice_counts.tolist(), default=1))) < choice_counts[:, None]
