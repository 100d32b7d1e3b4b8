"""Saving destroys nothing that karna did not write, and survives kills, divergence and a full disk."""

import re
import shutil

import peft
import pytest
import torch
import transformers

import karna
from karna import KarnaError
from karna.augment import Augmenter
from karna.utils.model_directory import stage_model_directory
from tests.helpers import ROOT_DIRECTORY, create_trainer, limit_file_size, train_and_save_model
from tests.training.helpers import (
    assert_pipeline_matches_trainer,
    assert_same_weights,
    create_callback,
    list_checkpoint_names,
    read_files,
)
from tests.utils.crashes import iter_crashed_writes

SAVE_EACH_STEP = {"save_strategy": "steps", "save_steps": 1}
SELECT_BEST = {"eval_strategy": "steps", "eval_steps": 1, "load_best_model_at_end": True}
SELECT_WORST = SELECT_BEST | {"greater_is_better": True}  # The loss decreases, so this selects an early step.


def interrupt_at(step):
    def raise_interrupt(state, *_):
        if state.global_step == step:
            raise KeyboardInterrupt

    return create_callback("on_step_begin", raise_interrupt)


def test_model_is_replaced_only_with_permission(bert_directory, rows, tmp_path):
    train_and_save_model(bert_directory, tmp_path, rows, save_strategy="steps", max_steps=3)
    original_files, trainer = read_files(tmp_path), create_trainer(bert_directory, tmp_path, rows)
    for write_directory in (trainer.train, trainer.save_model):
        with pytest.raises(KarnaError, match="already holds a model"):
            write_directory()
    with pytest.raises(KeyboardInterrupt):
        train_and_save_model(
            bert_directory, tmp_path, rows, overwrite_output_dir=True, trainer_options=interrupt_at(1)
        )
    assert read_files(tmp_path) == original_files

    (tmp_path / "special_tokens_map.json").write_text('{"cls_token": "[MASK]"}')
    train_and_save_model(bert_directory, tmp_path, rows, save_strategy="steps", overwrite_output_dir=True)
    assert list_checkpoint_names(tmp_path) == ["checkpoint-2"]
    assert karna.pipeline(tmp_path).scorer.processor.tokenizer.cls_token == "[CLS]"


def test_training_keeps_foreign_checkpoints_and_readme(bert_directory, rows, tmp_path):
    for name in ("checkpoint-1", "checkpoint-2", "checkpoint-500"):
        shutil.copytree(bert_directory, tmp_path / name)
    (tmp_path / "README.md").write_text("mine")
    original_files = read_files(tmp_path)
    arguments = {"save_total_limit": 1, "overwrite_output_dir": True, **SAVE_EACH_STEP, **SELECT_BEST}
    trainer = train_and_save_model(bert_directory, tmp_path, rows, eval_rows=rows, **arguments)
    assert original_files.items() <= read_files(tmp_path).items()
    assert trainer.state.best_model_checkpoint == str(tmp_path / f"checkpoint-0{trainer.state.best_global_step}")
    assert len(list_checkpoint_names(tmp_path)) == 4


def test_training_keeps_its_input_checkpoint(bert_directory, rows, tmp_path):
    directory = tmp_path / "run"
    train_and_save_model(bert_directory, directory, rows, **SAVE_EACH_STEP)
    input_files = read_files(model := directory / "checkpoint-2")
    arguments = {"max_steps": 3, "save_total_limit": 1, "overwrite_output_dir": True, **SAVE_EACH_STEP}
    with pytest.raises(KeyboardInterrupt):
        train_and_save_model(model, directory, rows, trainer_options=interrupt_at(1), **arguments)
    resumed_trainer = train_and_save_model(model, directory, rows, resume_from_checkpoint=True, **arguments)
    assert read_files(model) == input_files
    assert_same_weights(resumed_trainer, train_and_save_model(model, tmp_path / "uninterrupted", rows, **arguments))


def test_second_training_in_one_directory_is_rejected(bert_directory, rows, tmp_path):
    second_trainer = create_trainer(bert_directory, tmp_path, rows)

    def start_second_training(*_):
        with pytest.raises(KarnaError, match="Another process is training"):
            second_trainer.train()

    options = create_callback("on_step_end", start_second_training)
    first_trainer = create_trainer(bert_directory, tmp_path, rows, trainer_options=options)
    first_trainer.train()
    second_trainer.train()
    first_trainer.save_model()
    with pytest.raises(KarnaError, match="already holds a model"):
        second_trainer.save_model()


def test_trainer_saves_again_after_the_user_saved_its_model(bert_directory, rows, tmp_path):
    trainer = train_and_save_model(bert_directory, tmp_path, rows, layout="shared")
    trainer.model.save_pretrained(tmp_path)
    trainer.save_model()
    assert_pipeline_matches_trainer(tmp_path, trainer, rows)


def test_negative_save_total_limit_keeps_every_checkpoint(bert_directory, rows, tmp_path):
    create_trainer(bert_directory, tmp_path, rows, max_steps=3, save_total_limit=-1, **SAVE_EACH_STEP).train()
    assert len(list_checkpoint_names(tmp_path)) == 3


def test_sigkill_during_save_leaves_old_or_new_model(bert_directory, trained_model_directory, rows, tmp_path):
    train_and_save_model(bert_directory, tmp_path / "new", rows, layout="shared", learning_rate=0.1)
    expected_answers = [karna.pipeline(path)(rows[0]) for path in (trained_model_directory, tmp_path / "new")]

    def save_new_model(directory):  # The forked child must not use torch's or the tokenizer's threads.
        with stage_model_directory(directory) as staging_directory:
            for path in (tmp_path / "new").iterdir():
                shutil.copy(path, staging_directory)

    def copy_old_model(index):
        return shutil.copytree(trained_model_directory, tmp_path / str(index))

    outcomes = []
    for directory in iter_crashed_writes(copy_old_model, save_new_model):
        outcomes.append(expected_answers.index(karna.pipeline(directory)(rows[0])))
        save_new_model(directory)
        assert [path.name for path in directory.glob(".*")] == [".karna-files.json"]
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize(
    ("event_name", "quantity", "arguments"),
    [("on_step_begin", "loss", {"logging_nan_inf_filter": True}), ("on_optimizer_step", "weights", {})],
)
def test_nan_stops_training_and_keeps_checkpoint(bert_directory, rows, tmp_path, event_name, quantity, arguments):
    def inject_nan(state, control, model):
        if state.global_step == 2:
            model.classifier.weight.data.fill_(torch.nan)

    arguments = arguments | SAVE_EACH_STEP | {"max_steps": 5, "save_total_limit": 1}
    options = create_callback(event_name, inject_nan)
    with pytest.raises(KarnaError, match=f"{quantity} became NaN"):
        train_and_save_model(bert_directory, tmp_path, rows, trainer_options=options, **arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-2"]
    assert sum(karna.pipeline(tmp_path / "checkpoint-2")(rows[0])["scores"]) == pytest.approx(1)


@pytest.mark.parametrize("failing_file", ["weights", "tokenizer"])
def test_full_disk_keeps_old_model(trained_model_directory, rows, tmp_path, capsys, failing_file):
    directory = shutil.copytree(trained_model_directory, tmp_path / "model")
    original_files = read_files(directory)
    trainer = create_trainer(trained_model_directory, directory, rows, overwrite_output_dir=True)
    max_bytes = (directory / "model.safetensors").stat().st_size + (1000 if failing_file == "tokenizer" else -1000)
    trainer.scorer.processor.tokenizer.add_tokens(["x" * max_bytes])
    with pytest.raises(KarnaError, match="could not write"), limit_file_size(max_bytes):
        trainer.save_model()
    assert read_files(directory) == original_files


def test_full_disk_leaves_no_partial_checkpoint(trained_model_directory, rows, tmp_path, capsys):
    trainer = create_trainer(trained_model_directory, tmp_path, rows, save_strategy="steps")
    weights_size = (trained_model_directory / "model.safetensors").stat().st_size
    with pytest.raises(KarnaError, match="could not write"), limit_file_size(weights_size + 1000):
        trainer.train()  # The optimizer's state is twice as large as the weights.
    assert not list(tmp_path.iterdir())
    with pytest.raises(KarnaError, match="not a complete checkpoint"):
        trainer.train(str(tmp_path / "checkpoint-2"))


@pytest.mark.parametrize(
    "arguments",
    [{"save_strategy": "steps"}, {"save_strategy": "best"}, {"save_total_limit": 1, **SAVE_EACH_STEP}],
    ids=str,
)
def test_best_model_is_loaded_with_its_own_scores(bert_directory, rows, tmp_path, arguments):
    wrong_rows = [row | {"label": 1 - row["label"]} for row in rows]
    arguments = arguments | SELECT_BEST | {"max_steps": 6, "learning_rate": 0.01}
    trainer = train_and_save_model(bert_directory, tmp_path, rows, eval_rows=wrong_rows, **arguments)
    card_loss = float(re.search(r"\| loss \| (\S+)", (tmp_path / "README.md").read_text())[1])
    assert trainer.state.best_global_step < 6
    assert trainer.evaluate()["eval_loss"] == trainer.state.best_metric == pytest.approx(card_loss, abs=5e-4)


def test_pushed_files_are_complete_and_contain_no_local_path(bert_directory, rows, graph, tmp_path, hub_commits):
    arguments = {"push_to_hub": True, "hub_strategy": "checkpoint", **SAVE_EACH_STEP, **SELECT_BEST}
    directory = tmp_path / "run"
    train_and_save_model(bert_directory, directory, rows, eval_rows=rows, augmenter=Augmenter(graph), **arguments)
    first_model_commit, first_checkpoint_commit, *_, final_commit = hub_commits
    assert first_model_commit.keys() == final_commit.keys() >= {"karna_config.json", "tokenizer.json", "README.md"}
    assert {"last-checkpoint/karna_config.json", "last-checkpoint/optimizer.pt"} <= first_checkpoint_commit.keys()
    for files in (*hub_commits, read_files(directory)):
        for name, content in files.items():
            assert not any(bytes(path) in content for path in (tmp_path.parent, ROOT_DIRECTORY)), name


def test_compiled_model_resumes_and_loads_best_model(bert_directory, rows, tmp_path):
    def create_model():
        transformers.set_seed(0)
        return transformers.AutoModelForMultipleChoice.from_pretrained(bert_directory)

    arguments = {"max_steps": 3, "learning_rate": 0.01, "save_total_limit": None, **SAVE_EACH_STEP, **SELECT_WORST}
    expected_trainer = train_and_save_model(create_model(), tmp_path / "run", rows, eval_rows=rows, **arguments)
    trainer = create_trainer(
        torch.compile(create_model(), backend="eager"), tmp_path / "compiled", rows, rows, **arguments
    )
    trainer.train(tmp_path / "run/checkpoint-2")
    trainer.save_model()
    assert trainer.state.log_history[-2]["eval_loss"] == pytest.approx(
        expected_trainer.state.log_history[-2]["eval_loss"], abs=1e-4
    )
    assert trainer.state.best_global_step < 3
    assert_same_weights(trainer, expected_trainer)
    assert_pipeline_matches_trainer(tmp_path / "compiled", expected_trainer, rows)


@pytest.mark.parametrize("layout", ["joint", "shared"])
@pytest.mark.parametrize("adapter_source", ["peft_config", "use_peft", "get_peft_model", "add_adapter"])
def test_adapter_trains_saves_resumes_and_predicts(bert_directory, rows, tmp_path, layout, adapter_source):
    def create_adapter_trainer(name, rank=2):
        model, arguments = bert_directory, {"max_steps": 3, "learning_rate": 0.01, "save_total_limit": None}
        peft_config = peft.LoraConfig(r=rank)
        if adapter_source == "peft_config":
            arguments["trainer_options"] = {"peft_config": peft_config}
        elif adapter_source == "use_peft":
            arguments |= {"use_peft": True, "lora_r": rank}
        else:  # The classifier is frozen, and differs between the runs.
            torch.manual_seed(len(name))
            model = transformers.AutoModelForMultipleChoice.from_pretrained(bert_directory)
            if adapter_source == "add_adapter":
                model.add_adapter(peft_config)
            else:
                model = peft.get_peft_model(model, peft_config)
        return create_trainer(
            model, tmp_path / name, rows, rows, layout=layout, **arguments, **SAVE_EACH_STEP, **SELECT_WORST
        )

    trainer = create_adapter_trainer("run")
    trainer.train()
    trainer.save_model()
    weights = dict(trainer.model.named_parameters())
    assert all(weight.any() for name, weight in weights.items() if "lora_B" in name)
    assert not any(weight.requires_grad for name, weight in weights.items() if "embeddings" in name)
    assert trainer.state.best_global_step < 3
    assert trainer.evaluate()["eval_loss"] == pytest.approx(trainer.state.best_metric)
    assert_pipeline_matches_trainer(tmp_path / "run", trainer, rows)
    assert not any(bytes(tmp_path.parent) in content for content in read_files(tmp_path).values())

    create_adapter_trainer("resumed").train(tmp_path / "run/checkpoint-1")
    for name in ("model.safetensors", "adapter_model.safetensors"):
        assert (
            len({(tmp_path / run_name / "checkpoint-3" / name).read_bytes() for run_name in ("run", "resumed")}) == 1
        )
    with pytest.raises(KarnaError, match=r"peft_config\.r was 2 and is now 4"):
        create_adapter_trainer("run", rank=4).train(True)
