import pytest

import karna
from karna import KarnaError
from tests.helpers import create_trainer


def test_early_stopping_watches_first_evaluation_set(bert_directory, rows, tmp_path, caplog):
    accuracies = iter([0.5, 0.1, 0.6, 0.2, 0.6, 0.3, 0.4, 0.9])  # the two sets alternate
    options = {"compute_metrics": lambda _: {"accuracy": next(accuracies)}}
    eval_sets = {"first": rows[:2], "second": rows[:2]}
    arguments = {"early_stopping_patience": 2, "eval_steps": 1, "max_steps": 9}
    trainer = create_trainer(bert_directory, tmp_path, rows, eval_sets, None, options, **arguments)
    assert trainer.train().global_step == 4
    assert trainer.state.best_global_step == 2
    assert "early stopping" not in caplog.text


def test_early_stopping_needs_evaluation_rows(bert_directory, rows, tmp_path):
    with pytest.raises(KarnaError, match=r"early_stopping_patience=1 .* needs an eval_dataset"):
        create_trainer(bert_directory, tmp_path, rows, early_stopping_patience=1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("epoch", "epoch")),
        ({"eval_steps": 7}, ("steps", "steps")),
        ({"save_strategy": "no"}, ("epoch", "best")),
    ],
)
def test_early_stopping_enables_evaluation(settings, expected):
    args = karna.MultipleChoiceArguments(early_stopping_patience=1, **settings)
    assert (args.eval_strategy, args.save_strategy, args.load_best_model_at_end) == (*expected, True)
