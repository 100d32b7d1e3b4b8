import json
import shutil

import datasets
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import karna
from karna import KarnaError
from karna.augment import Augmenter
from tests.helpers import create_trainer, train_and_save_model
from tests.training.helpers import assert_pipeline_matches_trainer, assert_same_weights, create_callback


@pytest.mark.parametrize("head", ["joint", "shared", "rules"])
def test_trainer_round_trips_through_pipeline(request, rows, tmp_path, head):
    model = request.getfixturevalue("mined_rules_directory" if head == "rules" else "bert_directory")
    arguments = {"max_steps": 30, "learning_rate": 0.01, "per_device_eval_batch_size": 2}
    layout = None if head == "rules" else head
    trainer = create_trainer(model, tmp_path / "run", rows, rows, layout=layout, **arguments)
    initial_metrics = trainer.evaluate()
    trainer.train()
    metrics = trainer.evaluate()
    assert metrics["eval_loss"] < 0.8 * initial_metrics["eval_loss"]
    assert metrics["eval_scored_text"] == metrics["eval_scored_commonsense"] == 8
    trainer.save_model()

    moved_directory = (tmp_path / "run").rename(tmp_path / "moved")
    assert_pipeline_matches_trainer(moved_directory, trainer, rows)
    assert karna.pipeline(moved_directory).evaluate(rows)["accuracy"] == metrics["eval_accuracy"]
    assert {path.suffix for path in moved_directory.iterdir()} == {".json", ".md", ".safetensors"}


def test_shared_layout_batches_questions_by_passage(bert_directory, rows, tmp_path):
    interleaved_rows = rows[::2] + rows[1::2]
    trainer = create_trainer(
        bert_directory, tmp_path, interleaved_rows, layout="shared", per_device_train_batch_size=4
    )
    batches = trainer.get_train_dataloader().batch_sampler
    assert [len({interleaved_rows[index]["context"] for index in batch}) for batch in batches] == [1] * 4


def test_unset_settings_come_from_checkpoint(bert_directory, rows, graph, tmp_path):
    arguments = {"layout": "shared", "max_length": 64, "learning_rate": 0.003}
    train_and_save_model(
        bert_directory, tmp_path / "first", rows, augmenter=Augmenter(graph, max_phrases=1), **arguments
    )
    trainer = create_trainer(tmp_path / "first", tmp_path / "second", rows)
    head_settings = trainer.scorer.processor.settings
    assert (head_settings.layout, head_settings.max_length, trainer.args.learning_rate) == ("shared", 64, 0.003)
    assert trainer.scorer.knowledge.augmenter.settings.max_phrases == 1
    train_and_save_model(tmp_path / "first", tmp_path / "joint", rows, layout="joint", augmenter=False)
    config = json.loads((tmp_path / "joint/config.json").read_text())
    assert (config["model_type"], config["architectures"]) == ("bert", ["BertForMultipleChoice"])
    assert not any(karna.pipeline(tmp_path / "joint")(rows[0])["evidence"])


def test_legacy_keys_and_fp16_weights_are_saved_in_current_format(bert_directory, rows, tmp_path):
    directory = shutil.copytree(bert_directory, tmp_path / "legacy")
    legacy_weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight.half()
        for name, weight in load_file(directory / "model.safetensors").items()
    }
    save_file(legacy_weights, directory / "model.safetensors", {"format": "pt"})
    (directory / "config.json").write_text((directory / "config.json").read_text().replace("float32", "float16"))
    trainer = train_and_save_model(directory, tmp_path / "run", rows)
    assert trainer.model.dtype == torch.float32
    assert load_file(tmp_path / "run/model.safetensors").keys() == trainer.model.state_dict().keys()


def test_bf16_training_selects_best_model_and_logs_to_stderr(bert_directory, rows, tmp_path, capsys):
    arguments = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1, "save_steps": 1, "max_steps": 4}
    arguments |= {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    arguments |= {"bf16": True, "use_cpu": True, "layout": "shared", "learning_rate": 0.01}
    losses = []
    options = create_callback("on_evaluate", lambda state, *_: losses.append(state.log_history[-1]["eval_loss"]))
    trainer = train_and_save_model(
        bert_directory, tmp_path, rows, eval_rows=rows, trainer_options=options, **arguments
    )
    assert losses[-1] < max(losses) == pytest.approx(trainer.evaluate()["eval_loss"])
    assert capsys.readouterr().out == ""


def test_trainers_of_different_precision_coexist(bert_directory, rows, tmp_path):
    all_args = [karna.MultipleChoiceArguments(str(tmp_path), bf16=bf16, use_cpu=True) for bf16 in (True, False)]
    trainers = [karna.MultipleChoiceTrainer(bert_directory, args, rows) for args in all_args]
    autocast_states = []
    for trainer in trainers:
        embeddings = trainer.model.get_input_embeddings()
        embeddings.register_forward_hook(lambda *_: autocast_states.append(torch.is_autocast_enabled("cpu")))
        trainer.predict(rows[:1])
    assert autocast_states == [True, False]


def test_training_step_does_not_read_the_loss(bert_directory, rows, tmp_path):
    trainer = create_trainer(bert_directory, tmp_path, rows)
    # Reading a value of a meta tensor raises an error, where a GPU tensor would make the host wait.
    logits = torch.zeros(16, 4, device="meta", requires_grad=True)
    trainer.scorer.compute_logits = lambda *_: (logits, None)
    trainer.accelerator.backward = torch.Tensor.backward
    trainer._prepare_inputs = lambda batch: {
        name: batch[name].to("meta") for name in ("labels", "choice_padding_mask")
    }
    (batch,), question_count = trainer.get_batch_samples(iter(trainer.get_train_dataloader()), 1, "cpu")
    assert trainer.training_step(trainer.model, batch, question_count).is_meta


@pytest.mark.parametrize(
    ("row_changes", "arguments", "message"),
    [
        ({"label": 9}, {}, r"row 1 \(train/0/0\): label 9"),
        ({"label": None}, {}, "No training row has a label"),
        ({"choices": "ab"}, {}, "choices"),
        ({}, {"head_settings": {"include_questoin": False}}, "Did you mean 'include_question'"),
        ({}, {"layout": "both"}, "'joint' or 'shared'"),
    ],
)
def test_invalid_input_is_rejected_before_weights_load(
    bert_directory, rows, tmp_path, row_changes, arguments, message
):
    directory = shutil.copytree(bert_directory, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(KarnaError, match=message):
        create_trainer(directory, tmp_path / "run", [rows[0] | row_changes], **arguments)
    assert not (tmp_path / "run").exists()


def test_trainer_rejects_two_knowledge_sources(bert_directory, rows, graph, tmp_path):
    with pytest.raises(KarnaError, match="Drop one"):
        create_trainer(bert_directory, tmp_path, Augmenter(graph).augment(rows), augmenter=Augmenter(graph))


def test_trainer_rejects_dataset_dict_for_training(bert_directory, rows, tmp_path):
    with pytest.raises(KarnaError, match="Pass one split"):
        create_trainer(bert_directory, tmp_path, datasets.DatasetDict(train=datasets.Dataset.from_list(rows)))


def test_sample_limits_select_the_first_rows(bert_directory, rows, tmp_path):
    eval_rows = {"first": rows, "second": iter(rows)}
    trainer = create_trainer(bert_directory, tmp_path, rows, eval_rows, max_train_samples=5, max_eval_samples=3)
    assert [example.row["id"] for example in trainer.train_dataset] == [row["id"] for row in rows[:5]]
    metrics = trainer.evaluate()
    assert metrics["eval_first_scored"] == metrics["eval_second_scored"] == 3


def test_predict_keeps_row_order_under_length_grouping(trained_model_directory, rows, tmp_path):
    grouping_trainer = create_trainer(trained_model_directory, tmp_path, train_sampling_strategy="group_by_length")
    expected_logits = create_trainer(trained_model_directory, tmp_path).predict(rows).predictions
    np.testing.assert_array_equal(grouping_trainer.predict(rows).predictions, expected_logits)


def test_custom_metrics_receive_masked_and_preprocessed_logits(trained_model_directory, rows, tmp_path):
    options = {
        "preprocess_logits_for_metrics": lambda logits, labels: logits.argmax(1),
        "compute_metrics": lambda output: {
            "custom_accuracy": (output.predictions == output.label_ids).mean(),
            "answers": output.predictions,
        },
    }
    trainer = create_trainer(trained_model_directory, tmp_path, trainer_options=options, per_device_eval_batch_size=1)
    trainer.model.classifier.bias.data.fill_(-200)  # below the value that `Trainer` pads with
    metrics = trainer.evaluate(rows)
    assert metrics["eval_custom_accuracy"] == metrics["eval_accuracy"]
    trainer.save_model()
    assert r"| custom\_accuracy | " in (tmp_path / "README.md").read_text()


def test_model_built_in_memory_takes_tokenizer(bert_directory, rows, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert_directory)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    model = transformers.BertForMultipleChoice(transformers.BertConfig(vocab_size=len(tokenizer), **sizes))
    trainer = train_and_save_model(model, tmp_path, rows, trainer_options={"processing_class": tokenizer})
    assert karna.pipeline(tmp_path).scorer.processor.tokenizer.get_vocab() == tokenizer.get_vocab()
    assert_pipeline_matches_trainer(trainer.model, trainer, rows)


def test_loading_options_reach_the_hub(bert_directory, rows, tmp_path, monkeypatch):
    requests = []

    def reject_download(repo_id, file_name, **options):
        requests.append((repo_id, options))
        raise OSError("offline")

    monkeypatch.setattr("karna.models.source.hf_hub_download", reject_download)
    for arguments, options in (({"model_revision": "v1"}, {}), ({}, {"revision": "v1"})):
        with pytest.raises(KarnaError, match="offline"):
            create_trainer(
                "user/model", tmp_path, rows, trainer_options={"token": "placeholder", **options}, **arguments
            )
    assert requests == [("user/model", {"revision": "v1", "token": "placeholder"})] * 2


def test_model_kwargs_reach_from_pretrained(bert_directory, tmp_path):
    trainer = create_trainer(bert_directory, tmp_path, trainer_options={"model_kwargs": {"layer_norm_eps": 0.5}})
    assert trainer.model.bert.embeddings.LayerNorm.eps == 0.5


def test_model_init_restarts_each_training(bert_directory, rows, tmp_path):
    options = {"model_init": lambda: transformers.AutoModelForMultipleChoice.from_pretrained(bert_directory)}
    trainer = train_and_save_model(None, tmp_path / "run", rows, trainer_options=options, overwrite_output_dir=True)
    trainer.train()
    trainer.save_model()
    assert_same_weights(trainer, train_and_save_model(bert_directory, tmp_path / "expected", rows))
    assert_pipeline_matches_trainer(tmp_path / "run", trainer, rows)


def test_hyperparameter_search_applies_each_trial(bert_directory, rows, tmp_path):
    import optuna

    grid = {"layout": ["joint", "shared"], "learning_rate": [0.01], "num_train_epochs": [1.5], "seed": [7]}
    arguments = {"max_steps": -1, "per_device_train_batch_size": 8, "save_strategy": "steps"}
    options = {"model_init": lambda trial: bert_directory}
    trainer = create_trainer(None, tmp_path / "search", rows, rows, trainer_options=options, **arguments)
    best_run = trainer.hyperparameter_search(
        lambda trial: {name: trial.suggest_categorical(name, values) for name, values in grid.items()},
        n_trials=2,
        backend="optuna",
        sampler=optuna.samplers.GridSampler(grid),
    )
    checkpoints = (tmp_path / "search").glob("run-*/checkpoint-3")
    assert {karna.pipeline(path).scorer.processor.settings.layout for path in checkpoints} == {"joint", "shared"}
    best_trainer = train_and_save_model(
        bert_directory, tmp_path / "best", rows, **arguments, **best_run.hyperparameters
    )
    assert best_run.objective == pytest.approx(best_trainer.evaluate(rows)["eval_loss"])

    vars(trainer.args).update(best_run.hyperparameters)
    trainer.train()
    assert_same_weights(trainer, best_trainer)


def test_hyperparameter_search_needs_model_init(bert_directory, rows, tmp_path):
    with pytest.raises(KarnaError, match="model_init"):
        create_trainer(bert_directory, tmp_path, rows, rows).hyperparameter_search()
