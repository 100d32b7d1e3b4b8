import json
import shutil
import signal
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from huggingface_hub import constants
from transformers import Trainer

import karna
from karna import KarnaError
from karna.ablation import Results
from karna.augment import Augmenter
from karna.data.splits import sample_passages
from karna.models.encoder import EncoderProcessor
from karna.models.scorer import MultipleChoiceScorer
from tests.helpers import SAMPLE_DIRECTORY, run_python

CRASHING_STUDY_SCRIPT = """
import os, signal, sys, karna
save_checkpoint, saves = karna.MultipleChoiceTrainer._save_checkpoint, []
def save_then_crash(*args):
    saves.append(save_checkpoint(*args))
    if len(saves) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
karna.MultipleChoiceTrainer._save_checkpoint = save_then_crash
karna.ablate(sys.argv[1])
"""


@pytest.fixture
def count_trainings(study, trainers):
    def run_with_overrides(**overrides):
        trainers.clear()
        karna.ablate(study, base=study["base"] | overrides)
        return len(trainers)

    return run_with_overrides


def load_results(study):
    return Results(f"{study['output_dir']}/study.json")


def get_probabilities(study):
    return load_results(study).predictions()["scores"].tolist()


def get_training_rows(trainer):
    return [example.row for example in trainer.train_dataset]


def replace_text(path, old_text, new_text):
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text))


def test_run_equals_the_trainer_and_the_pipeline(study, graph, tmp_path):
    table = karna.ablate(study, seeds=[3, 4], variants={"plain": {"conceptnet": None, "reported": 0.5}})
    data = karna.load_dataset(study["base"]["data"])
    settings = {"layout": "shared", "max_steps": 3, "learning_rate": 0.02, "seed": 4, "knowledge_form": "phrases"}
    arguments = karna.MultipleChoiceArguments(str(tmp_path / "direct"), **settings)
    trainer = karna.MultipleChoiceTrainer(study["base"]["model"], arguments, data["train"], augmenter=Augmenter(graph))
    trainer.train()
    trainer.save_model()
    results = load_results(study)
    predictions = results.predictions().query("variant == 'base' and seed == 4")
    for model_directory in (tmp_path / "direct", results.model("base", 4)):
        expected = [answer["scores"] for answer in karna.pipeline(model_directory)(data["validation"])]
        np.testing.assert_allclose(predictions["scores"].tolist(), expected, atol=1e-5)

    pipes = [karna.pipeline(results.model("plain", seed)) for seed in (3, 4)]
    metrics = pd.DataFrame(pipe.evaluate(data["validation"]) for pipe in pipes)
    table_row = table.loc["plain", "validation"]
    for column in ("accuracy", "accuracy_text", "accuracy_commonsense"):
        assert table_row[column] == pytest.approx(metrics[column].mean())
    assert table_row[["seeds", "reported", "std"]].tolist() == pytest.approx([2, 0.5, metrics["accuracy"].std()])
    assert table_row["difference"] == pytest.approx(table_row["accuracy"] - table["accuracy"].iloc[0])
    assert results.table("plain")["difference"].iloc[0] == pytest.approx(-table_row["difference"])


def test_ablate_retrains_only_after_a_relevant_change(study, count_trainings, tmp_path):
    assert [count_trainings(), count_trainings()] == [1, 0]
    assert count_trainings(logging_steps=1, max_length=384, weight_decay=0) == 0
    for overrides in ({"learning_rate": 0.1}, {"augmenter": {"max_phrases": 1}}, {"max_length": 32}):
        assert count_trainings(**overrides) == 1
    model_directory = shutil.copytree(study["base"]["model"], tmp_path / "model")
    assert count_trainings(model=model_directory) == 0
    replace_text(model_directory / "config.json", '"hidden_dropout_prob": 0.0', '"hidden_dropout_prob": 0.1')
    assert count_trainings(model=model_directory) == 1

    count_trainings()
    previous_probabilities = get_probabilities(study)
    replace_text(tmp_path / "coin" / "dev-data.xml", " the ", " a ")
    assert count_trainings() == 0
    assert not np.allclose(previous_probabilities, get_probabilities(study))
    shutil.rmtree(tmp_path / "out" / "models")
    assert count_trainings() == 0
    replace_text(tmp_path / "coin" / "train-data.xml", " the ", " a ")
    assert count_trainings() == 1


@pytest.mark.parametrize(("max_length", "expected_counts"), [(384, [1, 0]), (32, [1, 1])])
def test_truncation_changes_the_key_only_if_a_row_is_too_long(count_trainings, max_length, expected_counts):
    counts = [count_trainings(max_length=max_length, head_settings={"truncation": value}) for value in (True, False)]
    assert counts == expected_counts


def test_long_evaluation_row_changes_only_the_scores_key(study, count_trainings, rows, tmp_path):
    eval_rows = [rows[0] | {"context": "the " * 500}]
    counts = [count_trainings(eval_data=eval_rows, head_settings={"truncation": value}) for value in (True, False)]
    assert counts == [1, 0] and len(list((tmp_path / "out" / "scores").iterdir())) == 2


def test_row_weights_change_the_key(count_trainings, rows):
    weighted_rows = [row | {"weight": 1 + index % 2} for index, row in enumerate(rows)]
    assert [count_trainings(data=data, label_base=0) for data in (rows, weighted_rows)] == [1, 1]


@pytest.mark.parametrize("reads_other_columns", [False, True])
def test_other_column_changes_the_key_if_the_head_reads_it(study, rows, trainers, monkeypatch, reads_other_columns):
    monkeypatch.setattr(EncoderProcessor, "reads_other_columns", reads_other_columns)
    for topic in ("food", "food", "travel"):
        karna.ablate(study, base=study["base"] | {"data": [row | {"topic": topic} for row in rows]})
    expected_topics = ["food", "travel"] if reads_other_columns else ["food"]
    assert [get_training_rows(trainer)[0]["topic"] for trainer in trainers] == expected_topics


def test_hub_model_is_identified_by_its_commit(study, count_trainings, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--karna--tiny"
    (repository / "refs").mkdir(parents=True)
    for commit, expected_count in [("a" * 40, 1), ("a" * 40, 0), ("b" * 40, 1)]:
        shutil.copytree(study["base"]["model"], repository / "snapshots" / commit, dirs_exist_ok=True)
        (repository / "refs" / "main").write_text(commit)
        assert count_trainings(model="karna/tiny") == expected_count
    assert count_trainings(model="karna/tiny", model_revision="a" * 40) == 0


def test_scoring_follows_the_bf16_argument(study, monkeypatch):
    monkeypatch.setattr(MultipleChoiceScorer, "prefers_bf16", lambda *_: True)  # As on a GPU.
    karna.ablate(study, base=study["base"] | {"bf16": False})
    pipe = karna.pipeline(load_results(study).model("base", 0), bf16=False)
    expected = [answer["scores"] for answer in pipe(karna.load_dataset(study["base"]["data"], split="validation"))]
    np.testing.assert_allclose(get_probabilities(study), expected, atol=1e-6)


def test_ablate_applies_sample_limits_and_trains_an_adapter(study, trainers):
    overrides = {"max_train_samples": 6, "max_eval_samples": 5, "use_peft": True}
    karna.ablate(study, base=study["base"] | overrides)
    assert (len(trainers[0].train_dataset), len(get_probabilities(study))) == (6, 5)
    assert (load_results(study).model("base", 0) / "adapter_config.json").exists()


def test_stage_trains_once_and_evaluator_trains_nothing(study, trainers):
    study["base"]["start_from"] = "first"
    stages = {"first": {"data": str(SAMPLE_DIRECTORY / "quiz.csv"), "conceptnet": "none", "num_train_epochs": 7}}
    variants = {
        "no stage": {"start_from": None},
        "cut graph": {"evaluate": "base", "cut_graph": True},
        "no graph": {"evaluate": "cut graph", "conceptnet": "none", "cut_graph": False},
    }
    table = karna.ablate(study, seeds=[0, 1], stages=stages, variants=variants)
    assert [trainer.args.num_train_epochs for trainer in trainers] == [7, 2, 2, 2, 2]
    initial_models = [trainer.scorer.source for trainer in trainers[1:]]
    assert initial_models == [trainers[0].args.output_dir, study["base"]["model"]] * 2
    assert list(table.index.unique("variant")) == ["base", *variants]
    evidence = load_results(study).predictions().explode("evidence").groupby("variant")["evidence"]
    phrase_counts = evidence.agg(lambda phrase_lists: sum(map(len, phrase_lists)))
    assert phrase_counts["base"] > phrase_counts["cut graph"] > phrase_counts["no graph"] == 0


def test_graph_score_is_fitted_for_each_variant(study):
    study["base"]["knowledge_form"] = "score"
    karna.ablate(study, variants={"none": {"conceptnet": "none"}, "shuffled": {"control": "shuffled_knowledge"}})
    results = load_results(study)
    scores = {name: np.stack(table["scores"]).tolist() for name, table in results.predictions().groupby("variant")}
    assert scores["none"] != scores["base"] != scores["shuffled"] != scores["none"]
    answers = karna.pipeline(results.model("base", 0))(karna.load_dataset(study["base"]["data"], split="validation"))
    np.testing.assert_allclose([answer["scores"] for answer in answers], scores["base"], atol=1e-5)
    with pytest.raises(KarnaError, match="Set knowledge_form to score"):
        karna.ablate(study, variants={"phrases": {"evaluate": "base", "knowledge_form": "phrases"}})


def test_controls_apply_to_training_and_evaluation(study, trainers):
    names = ["no_passage", "choices_only", "shuffled_knowledge", "shuffled_passages"]
    karna.ablate(study, variants={name: {"control": name} for name in names} | {"dropped": {"drop_phrases": 1}})
    tables = [pd.DataFrame(get_training_rows(trainer)) for trainer in trainers]
    base, no_passage, choices_only, shuffled_knowledge, shuffled_passages, dropped = tables
    assert set(no_passage["context"]) == set(choices_only["question"]) == {""} and no_passage["question"].all()
    assert not any(map(any, [*choices_only["knowledge"], *dropped["knowledge"]]))
    assert sorted(shuffled_knowledge["knowledge"]) == sorted(base["knowledge"])
    assert list(shuffled_knowledge["knowledge"]) != list(base["knowledge"])
    assert (shuffled_passages["context"] != base["context"]).all()
    predictions = load_results(study).predictions().groupby("variant")
    assert not predictions.get_group("choices_only")["evidence"].explode().map(len).any()
    assert predictions.get_group("dropped")["evidence"].explode().map(len).any()
    assert predictions["passage"].nunique().nunique() == 1


def test_sample_passages_takes_whole_passages_and_is_nested(rows):
    small_sample, large_sample = (sample_passages(rows, size, seed=1) for size in (4, 10))
    assert len({row["context"] for row in small_sample}) == 1 and len(large_sample) == 10
    assert all(row in large_sample for row in small_sample)


def test_held_out_passages_are_excluded_from_every_variant(study, rows, trainers):
    karna.ablate(study, base=study["base"] | {"data": rows}, variants={"reversed": {"data": rows[::-1]}})
    assert len(trainers) == 2
    for trainer in trainers:
        held_out_passages = {row["context"] for row in trainer.eval_dataset}
        assert len(held_out_passages) == 1
        assert held_out_passages.isdisjoint(row["context"] for row in get_training_rows(trainer))


def test_finished_run_frees_its_model(study, monkeypatch):
    model_references = []
    train = Trainer.train

    def record_and_train(trainer, *args, **kwargs):
        model_references.append(weakref.ref(trainer.model))
        return train(trainer, *args, **kwargs)

    monkeypatch.setattr(Trainer, "train", record_and_train)
    karna.ablate(study, seeds=[0, 1])
    assert [reference() for reference in model_references] == [None, None]


def test_ablate_expands_the_home_directory(study, monkeypatch):
    model_directory = Path(study["base"]["model"])
    monkeypatch.setenv("HOME", str(model_directory.parent))
    assert len(karna.ablate(study, base=study["base"] | {"model": f"~/{model_directory.name}"})) == 1


def test_ablate_runs_the_rule_head(mined_rules_directory, tmp_path):
    base = {"model": mined_rules_directory, "data": SAMPLE_DIRECTORY / "cloze", "max_steps": 2}
    variants = {"average": {"head_settings": {"selection": "average"}}}
    table = karna.ablate(base=base, variants=variants, seeds=[0], output_dir=tmp_path)
    assert len(table) == 2 and table["accuracy"].between(0, 1).all()
    base |= {"conceptnet": SAMPLE_DIRECTORY / "graph.csv", "knowledge_form": "phrases"}
    with pytest.raises(KarnaError, match="reads no phrases"):
        karna.ablate(base=base, output_dir=tmp_path)


def test_ablate_resumes_after_sigkill(study, tmp_path):
    study["base"]["save_steps"] = 1
    study["variants"] = {"a|$b_": {"control": "no_passage"}}
    (study_path := tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    assert run_python("-c", CRASHING_STUDY_SCRIPT, study_path, check=False).returncode == -signal.SIGKILL
    assert len(load_results(study).table()) == 1

    process = run_python("-m", "karna.cli", "ablate", study_path, "--table", "json", "--plot", tmp_path / "plot.png")
    assert "Training base" not in process.stderr and (tmp_path / "plot.png").read_bytes()[1:4] == b"PNG"
    assert [record["variant"] for record in json.loads(process.stdout)] == ["base", "a|$b_"]
    uninterrupted_study = study | {"output_dir": tmp_path / "uninterrupted"}
    karna.ablate(uninterrupted_study)
    np.testing.assert_allclose(get_probabilities(study), get_probabilities(uninterrupted_study), atol=1e-5)


def test_mixture_scores_each_source_separately(study, trainers):
    study["base"]["data"] = [{"data": study["base"]["data"], "size": 5}, str(SAMPLE_DIRECTORY / "quiz.csv")]
    assert karna.ablate(study).index.tolist() == [("base", "coin"), ("base", "quiz")]
    assert [row["dataset"] for row in get_training_rows(trainers[0])].count("coin") == 5


def test_predictions_include_question_and_correct_answer(study):
    karna.ablate(study)
    shutil.rmtree(Path(study["output_dir"], "questions"))  # as in a study of an earlier version
    assert "question" not in load_results(study).predictions()
    karna.ablate(study)
    predictions = load_results(study).predictions()
    rows = karna.load_dataset(study["base"]["data"], split="validation")
    assert predictions["question"].tolist() == rows["question"]
    assert predictions["scenario"].tolist() == rows["scenario"]
    assert predictions["correct_answer"].tolist() == [row["choices"][row["label"]] for row in rows]
