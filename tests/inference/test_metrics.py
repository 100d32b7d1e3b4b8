import numpy as np
import pytest

from karna.inference.metrics import compute_metrics, compute_wilson_interval, require_labels


def create_row(choice_count, label, question_type=None):
    return {"choices": list("abcd"[:choice_count]), "label": label, "question_type": question_type}


def test_accuracy_gives_partial_credit_for_ties_and_skips_unlabeled_rows():
    rows = [create_row(4, 0, "x"), create_row(2, 1), create_row(2, None, "x")]
    metrics = compute_metrics(rows, [[1, 1, 1, 1], [0, 2, -np.inf, -np.inf], [0, 0]], truncated=1)
    expected = {"accuracy": 0.625, "accuracy_x": 0.25, "scored": 2, "unlabelled": 1, "truncated": 1}
    assert {name: metrics[name] for name in expected} == expected


@pytest.mark.parametrize(("logits", "expected"), [([2, 0, 0], 1), ([0, 0, 2], 1), ([0, 2, 0], 0), ([2, 2, 0], 0.5)])
def test_accuracy_counts_any_choice_of_the_highest_target(logits, expected):
    assert compute_metrics([create_row(3, [0.4, 0.2, 0.4])], [logits], truncated=0)["accuracy"] == expected


def test_calibration_error_matches_a_worked_value():
    # Two of three answers at 0.95 are correct, and the one at 0.65 is: (3 * |0.95 - 2/3| + |0.65 - 1|) / 4.
    logits = np.log([[0.95, 0.05], [0.05, 0.95], [0.95, 0.05], [0.65, 0.35]])
    metrics = compute_metrics([create_row(2, 0)] * 4, logits.tolist(), truncated=0)
    assert metrics["calibration_error"] == pytest.approx(0.3)


def test_calibration_error_is_small_only_at_the_true_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    rows = [create_row(3, int(label)) for label in (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    errors = [compute_metrics(rows, (logits * scale).tolist(), 0)["calibration_error"] for scale in (1, 0.5, 2)]
    assert errors[0] < 0.02 and min(errors[1:]) > 0.08


def test_wilson_interval_matches_a_worked_value():
    assert compute_wilson_interval(0.8, 100) == pytest.approx((0.7112, 0.8666), abs=1e-4)


@pytest.mark.parametrize(
    "columns",
    [
        {"scores": [0.9, 0.1]},
        {"scores": [5, 1], "evidence": "the first sentence"},
        {"scores": {"fluency": 1}, "evidence": []},
        {"scores": [0.9, 0.1], "evidence": [[], []], "label": [0.9, 0.1]},
    ],
)
def test_require_labels_accepts_user_columns_and_distillation_targets(columns):
    require_labels([create_row(2, 0) | columns])
