import json
import pickle
import re
import shutil

import datasets
import pandas as pd
import pytest
import torch
import transformers
from huggingface_hub import constants

import karna
from karna import KarnaError
from karna.augment import Augmenter, ConceptNet
from tests.helpers import SAMPLE_DIRECTORY, create_trainer, train_and_save_model
from tests.models.language_model.helpers import create_language_model

TEA_ROW = {"context": "I stirred my tea.", "question": "With what?", "choices": ["a spoon", "a door"]}


def test_pipeline_answers_one_row_or_many_in_order(pipe, rows):
    interleaved_rows = rows[::2] + rows[1::2]
    single_answers = [pipe(**{name: row[name] for name in TEA_ROW}) for row in interleaved_rows]
    first_answer = single_answers[0]
    assert list(first_answer) == ["answer", "label", "scores", "evidence"]
    assert pickle.loads(pickle.dumps(first_answer)) == json.loads(json.dumps(first_answer)) == first_answer
    for data in (interleaved_rows, datasets.Dataset.from_list(interleaved_rows), pd.DataFrame(interleaved_rows)):
        for answers in (pipe(data), pipe.iter_answers(data)):
            for row, expected, actual in zip(interleaved_rows, single_answers, answers, strict=True):
                assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-5)
                assert actual["answer"] == row["choices"][actual["scores"].index(max(actual["scores"]))]
    assert pipe([]) == []


@pytest.mark.parametrize("label", ["B", 7, "a fork", [0.5]])
def test_pipeline_ignores_invalid_labels(pipe, label):
    row = TEA_ROW | {"label": label}
    assert [pipe(row), pipe(**row), *pipe([row]), *pipe.iter_answers([row])] == [pipe(TEA_ROW)] * 4


@pytest.mark.parametrize(
    ("control", "cells"),
    [
        ("no_passage", {"context": ""}),
        ("choices_only", {"context": "", "question": ""}),
        ("shuffled_passages", {"context": "I cut the bread."}),
    ],
)
def test_control_changes_the_input_of_a_call_or_of_a_pipeline(pipe, trained_model_directory, control, cells):
    rows = [TEA_ROW, TEA_ROW | {"context": "I cut the bread."}]
    expected = pytest.approx(pipe(TEA_ROW | cells)["scores"], abs=1e-6)
    assert pipe(rows, control=control)[0]["scores"] == expected != pipe(TEA_ROW)["scores"]
    assert next(karna.pipeline(trained_model_directory, control=control).iter_answers(rows))["scores"] == expected


@pytest.mark.parametrize(
    ("control", "message"),
    [("nopassage", "Did you mean"), ("shuffled_passages", "nothing to shuffle"), ("shuffled_knowledge", "no effect")],
)
def test_control_is_rejected_if_it_would_change_nothing(pipe, control, message):
    with pytest.raises(KarnaError, match=message):
        pipe(**TEA_ROW, control=control)


def test_controls_drop_or_swap_the_phrases_of_the_rows(encoder_directories, tmp_path):
    rows = [TEA_ROW | {"label": 0, "knowledge": [[phrase], []]} for phrase in ("a spoon stirs", "a door opens")]
    pipe = karna.pipeline(train_and_save_model(encoder_directories["bert"], tmp_path, rows).model)
    assert pipe(rows, control="no_passage")[0]["evidence"] == [[], []]
    assert pipe(rows, control="shuffled_knowledge")[0]["evidence"] == [["a door opens"], []]


def test_default_model_answers_untrained_with_its_temperature(tmp_path, monkeypatch):
    for component in create_language_model("t5"):
        component.save_pretrained(tmp_path)
    logits = karna.pipeline(tmp_path)(TEA_ROW).logits
    monkeypatch.setattr("karna.inference.pipeline.DEFAULT_MODEL", str(tmp_path))
    monkeypatch.setattr("karna.inference.pipeline.DEFAULT_MODEL_REVISION", None)
    assert karna.pipeline()(TEA_ROW).logits == pytest.approx([2 * logit for logit in logits])
    assert karna.pipeline(head_settings={"length_normalization": "tokens"})(TEA_ROW).logits == pytest.approx(logits)


def test_evaluate_scores_each_value_of_a_column(pipe):
    rows = [TEA_ROW | {"label": label, "grade": grade} for label, grade in [(0, 3), (1, 3), (0, 4), (0, None)]]
    metrics = pipe.evaluate(rows, group_by="grade")
    assert {name: value for name, value in metrics.items() if "scored" in name} == {
        "scored": 4,
        "scored_3": 2,
        "scored_4": 1,
    }
    assert (metrics["accuracy_3"], metrics["accuracy_4"]) == (0.5, pipe(TEA_ROW)["label"] == 0)
    with pytest.raises(KarnaError, match="Did you mean 'grade'"):
        pipe.evaluate(rows, group_by="grades")


def test_pipeline_rejects_a_dataset_dict(pipe, rows):
    with pytest.raises(KarnaError, match="one split"):
        pipe(datasets.DatasetDict(train=datasets.Dataset.from_list(rows)))


def test_iter_answers_validates_first_and_then_streams(pipe, rows, monkeypatch):
    with pytest.raises(KarnaError, match="row 17"):
        pipe.iter_answers([*rows, {"question": "Why?", "choices": ["one"]}])
    calls = []
    compute_logits = pipe.scorer.compute_logits
    monkeypatch.setattr(pipe.scorer, "compute_logits", lambda *args: calls.append(args) or compute_logits(*args))
    answers = pipe.iter_answers([TEA_ROW | {"context": "tea " * length} for length in range(1, 61)])
    next(answers)
    assert len(calls) == 1
    assert (len(list(answers)), len(calls)) == (59, 20)


def test_answer_reports_a_tie_between_choices_that_tokenize_alike(pipe):
    answer = pipe(context="狗", question="Which?", choices=["猫", "狗"])
    assert answer["tie"] is True and answer["scores"] == [0.5, 0.5]
    assert "Tie" in answer._repr_html_()
    assert "tie" not in pipe(TEA_ROW) and "Tie" not in pipe(TEA_ROW)._repr_html_()


def test_answer_reports_truncation(trained_model_directory):
    pipe = karna.pipeline(trained_model_directory, head_settings={"truncation": True, "max_length": 32})
    rows = [TEA_ROW | {"label": 0}, TEA_ROW | {"context": "tea " * 40, "label": 0}]
    assert [answer["truncated"] for answer in pipe(rows)] == [False, True]
    assert pipe.evaluate(rows)["truncated"] == 1


def test_answer_card_escapes_all_text(pipe):
    answer = pipe(context="<x>1", question="<x>2", choices=["<x>3", "b"])
    answer["evidence"][0] = ["<x>4"]
    assert re.findall(r"&lt;x&gt;(\d)", answer._repr_html_()) == list("1234")


def test_pipeline_rejects_an_untrained_head(encoder_directories):
    with pytest.raises(KarnaError, match="untrained"):
        karna.pipeline(encoder_directories["bert"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("device", "cuda:99"),
        ("device", "gpu"),
        ("device", 99),
        ("batch_size", 0),
        ("batch_size", "16"),
        ("batch_size", 1.5),
        ("bf16", "false"),
        ("head_settings", "shared"),
        ("model_kwargs", ["dtype"]),
        ("augmenter", "graph.csv"),
        ("conceptnet", 5),
        ("tokenizer", 5),
        ("revision", 5),
        ("model", 5),
    ],
)
def test_pipeline_rejects_an_invalid_argument_before_loading(tmp_path, name, value):
    with pytest.raises(KarnaError, match=rf"^{name}\b"):
        karna.pipeline(**{"model": tmp_path, name: value})


def test_pipeline_rejects_cuda_without_an_accelerator(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: None)
    with pytest.raises(KarnaError, match=r"device='cuda' is not available.*Use cpu"):
        karna.pipeline(tmp_path, device="cuda")


def test_pipeline_loads_a_hub_id_at_a_revision(pipe, trained_model_directory, tmp_path, monkeypatch):
    repository = tmp_path / "models--karna--tiny"
    shutil.copytree(trained_model_directory, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/v1").write_text("a" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert karna.pipeline("karna/tiny", revision="v1")(TEA_ROW) == pipe(TEA_ROW)
    (repository / "refs/v1").rename(repository / "refs/main")
    assert karna.pipeline("karna/tiny")(TEA_ROW) == pipe(TEA_ROW)


def test_pipeline_passes_model_kwargs(trained_model_directory):
    pipe = karna.pipeline(trained_model_directory, model_kwargs={"dtype": torch.float64})
    assert pipe.model.dtype == torch.float64
    assert sum(pipe(TEA_ROW)["scores"]) == pytest.approx(1)


def test_pipeline_leaves_a_model_object_on_its_device(pipe, trained_model_directory, monkeypatch):
    model = transformers.AutoModelForMultipleChoice.from_pretrained(trained_model_directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained_model_directory)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: torch.device("meta"))
    object_pipe = karna.pipeline(model, tokenizer=tokenizer)
    assert object_pipe.model is model and model.device.type == "cpu"
    assert object_pipe(TEA_ROW)["scores"] == pytest.approx(pipe(TEA_ROW)["scores"], abs=1e-5)


def test_pipeline_does_not_disturb_training(trained_model_directory, rows, tmp_path):
    class PredictionCallback(transformers.TrainerCallback):
        def on_step_end(self, *_, model, **__):
            pipe = karna.pipeline(model)
            assert pipe(TEA_ROW) == pipe(TEA_ROW)
            assert all(module.training for module in model.modules())

    def train_and_predict(name, callbacks):
        settings = {"head_settings": {"dropout": 0.3}, "trainer_options": {"callbacks": callbacks}}
        trainer = create_trainer(trained_model_directory, tmp_path / name, rows, learning_rate=0.01, **settings)
        trainer.train()
        trainer.save_model()
        scores = karna.pipeline(trainer.model)(TEA_ROW)["scores"]
        assert scores == pytest.approx(karna.pipeline(tmp_path / name)(TEA_ROW)["scores"], abs=1e-6)
        return scores

    assert train_and_predict("with", [PredictionCallback()]) == train_and_predict("without", [])


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("karna_config.json", '{"format_version": 99}', "Upgrade karna"),
        ("karna_config.json", "{", "corrupt"),
        ("model.safetensors", "truncated", "could not load"),
        ("config.json", '{"model_type": "x", "auto_map": {"AutoConfig": "code.Config"}}', "could not load"),
    ],
)
def test_pipeline_rejects_a_newer_or_corrupt_model_without_running_its_code(
    trained_model_directory, tmp_path, file_name, content, message
):
    model_directory = shutil.copytree(trained_model_directory, tmp_path / "model")
    (model_directory / "code.py").write_text("raise SystemExit('ran')")
    (model_directory / file_name).write_text(content)
    with pytest.raises(KarnaError, match=message):
        karna.pipeline(model_directory)


def test_pipeline_rejects_a_moved_or_changed_graph_until_one_is_given(encoder_directories, rows, tmp_path):
    def get_evidence(row=TEA_ROW, **options):
        return karna.pipeline(model_directory, **options)(row)["evidence"]

    graph_path = shutil.copy(SAMPLE_DIRECTORY / "graph.csv", tmp_path / "graph.csv")
    model_directory = tmp_path / "model"
    augmenter = Augmenter(ConceptNet.load(graph_path), templates="grammatical")
    train_and_save_model(encoder_directories["bert"], model_directory, rows, augmenter=augmenter)
    assert get_evidence() == [["spoon is used for stir"], []]
    assert str(tmp_path) not in (model_directory / "README.md").read_text()

    graph_path.write_text("UsedFor,door,stir\n")
    with pytest.raises(KarnaError, match=r"has changed.*conceptnet="):
        get_evidence()
    assert get_evidence(augmenter=Augmenter(ConceptNet.load(graph_path), templates="grammatical"))[1] == [
        "door is used for stir"
    ]

    graph_path.unlink()
    with pytest.raises(KarnaError, match=r"no such file.*conceptnet="):
        get_evidence()
    assert get_evidence(conceptnet=SAMPLE_DIRECTORY / "graph.csv")[0] == ["spoon is used for stir"]
    assert get_evidence(TEA_ROW | {"knowledge": [[], ["mine"]]}) == [[], ["mine"]]


def test_pipeline_requires_row_knowledge_only_if_trained_with_it(pipe, trained_model_directory, rows, graph, tmp_path):
    assert pipe(**TEA_ROW, knowledge=[["tea"], []]) == pipe(TEA_ROW)
    train_and_save_model(trained_model_directory, tmp_path, Augmenter(graph).augment(rows))
    with pytest.raises(KarnaError, match="Give every row that column"):
        karna.pipeline(tmp_path)(TEA_ROW)
