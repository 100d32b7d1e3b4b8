import pandas as pd
import pytest

import karna
from karna.data import DataSource
from karna.inference.answers import Answer
from karna.inference.writers import write_answers
from tests.helpers import SAMPLE_DIRECTORY


@pytest.fixture
def quiz_path(tmp_path):
    lines = [f"The farm has {index} animals.,Which is it?,=cat,cow,A,{'xy'[index % 2]}" for index in range(40)]
    (path := tmp_path / "quiz.csv").write_text("\n".join(["passage,question,A,B,answer,unit", *lines]))
    return path


def write_labels(data_path, labels, path, output_format=None):
    rows = DataSource(data_path, keeps_origin=True).read_split()
    answers = [Answer(row, [1.0 - label, label], [[], []]) for row, label in zip(rows, labels)]
    write_answers(rows, lambda: answers, path, output_format)
    return path


@pytest.mark.parametrize(
    ("name", "output_format"), [("b.jsonl", None), ("b.csv", "csv"), ("b.csv", "table"), ("b.xlsx", None)]
)
def test_compare_pairs_the_answers_of_each_format(quiz_path, tmp_path, name, output_format):
    baseline_path = write_labels(quiz_path, [1] * 20 + [0] * 20, tmp_path / "a.jsonl")
    candidate_path = write_labels(quiz_path, [0, 1] * 10 + [0] * 20, tmp_path / name, output_format)
    if name == "b.csv":
        pd.read_csv(candidate_path)[::-1].to_csv(candidate_path, index=False)
    table = karna.compare(baseline_path, candidate_path, quiz_path, group_by="unit")
    assert table.iloc[:, :4].T.to_dict("list") == {
        "all": [40, 0.5, 0.75, 0.25],
        "x": [20, 0.5, 1.0, 0.5],
        "y": [20, 0.5, 0.5, 0.0],
    }
    assert table.loc["all", ["ci95_low", "ci95_high"]].tolist() == pytest.approx([0.125, 0.4], abs=0.03)
    assert table.loc["y", ["ci95_low", "ci95_high"]].tolist() == [0, 0]  # An unpaired interval would have width.


def test_compare_rejects_answers_to_other_questions(quiz_path, tmp_path):
    path = write_labels(quiz_path, [0] * 40, tmp_path / "a.jsonl")
    quiz_path.write_text(quiz_path.read_text().replace("cat", "dog"))
    for other_path in (path, quiz_path):
        with pytest.raises(karna.KarnaError, match="has no answer to question"):
            karna.compare(other_path, other_path, quiz_path)


def test_compare_scores_models_as_evaluate_does(pipe, trained_model_directory, rows):
    rows = [*rows, *DataSource(SAMPLE_DIRECTORY / "quiz.csv").read_split()]
    control_pipe = karna.pipeline(trained_model_directory, control="choices_only")
    result = karna.compare(control_pipe, trained_model_directory, rows).loc["all"]
    metrics = pipe.evaluate(rows)
    assert metrics["trained_on"] and result["scored"] == metrics["scored"] < len(rows)
    assert result["candidate"] == pytest.approx(metrics["accuracy"])
    assert result["baseline"] == pytest.approx(pipe.evaluate(rows, control="choices_only")["accuracy"])
