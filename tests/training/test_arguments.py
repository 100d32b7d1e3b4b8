from dataclasses import dataclass, field, fields, replace

import pytest
from transformers import HfArgumentParser

from karna import KarnaError, MultipleChoiceArguments, ScriptArguments, parse_training_arguments
from karna.settings.declarations import TrainingOptions
from tests.helpers import ROOT_DIRECTORY, SAMPLE_DIRECTORY


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def parse_with_config(*argv, config="{}", script_class=ScriptArguments):
        (tmp_path / "run.yaml").write_text(config)
        defaults = {"model": "m", "data": "d", "output_dir": "out"}
        return parse_training_arguments(script_class, ["--config", "run.yaml", *map(str, argv)], defaults=defaults)

    return parse_with_config


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("overwrite_output_dir", "false", False),
        ("overwrite_output_dir", "true", True),
        ("learning_rate", "2e-5", 2e-5),
        # The run keys of finished studies hash 2.0 and 2 differently.
        ("num_train_epochs", "2", 2.0),
        ("warmup_steps", "0", 0.0),
        ("per_device_train_batch_size", "2", 2),
        ("max_steps", "-1", -1),
        ("max_grad_norm", "-1", -1.0),
        ("save_strategy", "no", "no"),
        ("resume_from_checkpoint", "false", False),
        ("run_name", "2016", "2016"),
        ("head_settings", '{"dropout": 0.1}', {"dropout": 0.1}),
        ("lr_scheduler_kwargs", '{"min_lr": 1e-6}', {"min_lr": 1e-6}),
    ],
)
def test_arguments_convert_alike_in_python_yaml_and_flags(parse, name, text, expected):
    for args in (
        MultipleChoiceArguments(**{name: text}),
        parse(config=f"{name}: {text}")[1],
        parse(config=f"{name}: '{text}'")[1],
        parse(f"--{name}", text)[1],
    ):
        actual = args.to_dict()[name]
        assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"learning_rate": "fast"}, "learning_rate"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"max_steps": 1.5}, "max_steps"),
        ({"num_train_epochs": "inf"}, "num_train_epochs"),
        ({"eval_accumulation_steps": 0}, "eval_accumulation_steps"),
        ({"dataloader_prefetch_factor": 0, "dataloader_num_workers": 1}, "dataloader_prefetch_factor"),
        ({"seed": 2**32}, "seed"),
        ({"overwrite_output_dir": "maybe"}, "overwrite_output_dir"),
        ({"per_device_train_batch_size": 0}, "per_device_train_batch_size"),
        ({"max_train_samples": 0}, "max_train_samples"),
        ({"head_settings": "dropout"}, "head_settings must be a mapping"),
        ({"head_settings": ["dropout"]}, "head_settings"),
        ({"log_level": "loud"}, "log_level"),
        ({"optim": "adam-w"}, "arguments optim is invalid: adam-w is not a valid"),
        ({"accelerator_config": {"splits": True}}, "splits"),
        ({"lora_r": 4}, "lora_r has no effect without use_peft"),
        ({"layout": "joint", "head_settings": {"layout": "shared"}}, "Remove one of them"),
    ],
)
def test_arguments_reject_invalid_value(values, message):
    with pytest.raises(KarnaError, match=message):
        MultipleChoiceArguments(**values)


def test_arguments_are_unchanged_by_second_conversion():
    args = MultipleChoiceArguments("out", layout="shared", report_to="none", save_strategy="epoch", max_steps=3)
    assert replace(args).to_dict() == args.to_dict()


def test_arguments_work_with_transformers_parser():
    argv = ["--head_settings", '{"dropout": 0.1}', "--layout", "shared", "--max_train_samples", "3"]
    (args,) = HfArgumentParser(MultipleChoiceArguments).parse_args_into_dataclasses(argv)
    assert (args.get_head_settings(), args.max_train_samples) == ({"dropout": 0.1, "layout": "shared"}, 3)


def test_arguments_repr_hides_token():
    assert "secret" not in repr(MultipleChoiceArguments(hub_token="secret"))


def test_arguments_docstring_lists_every_added_field():
    assert all(f" {setting.name}: " in MultipleChoiceArguments.__doc__ for setting in fields(TrainingOptions))


def test_from_dict_takes_none_for_default_except_checkpoint_limit():
    args = MultipleChoiceArguments.from_dict({"max_steps": None, "report_to": None, "save_total_limit": None})
    assert (args.max_steps, args.report_to, args.save_total_limit) == (-1, [], None)


def test_with_defaults_fills_only_unset_arguments():
    args = MultipleChoiceArguments(learning_rate=0.5)
    filled_args = args.with_defaults({"learning_rate": 0.1, "num_train_epochs": 7})
    assert (filled_args.learning_rate, filled_args.num_train_epochs, filled_args.weight_decay) == (0.5, 7, 0)
    assert args.num_train_epochs is None


@pytest.mark.parametrize(
    ("modules", "expected"),
    [(["query"], {"query"}), (["query", "key"], {"query", "key"}), (["all-linear"], "all-linear")],
)
def test_lora_flags_give_peft_config(parse, modules, expected):
    _, args = parse("--use_peft", "--lora_r", 4, "--lora_dropout", 0.1, "--lora_target_modules", *modules)
    config = args.get_peft_config()
    assert (config.r, config.lora_dropout, config.target_modules) == (4, 0.1, expected)
    assert parse()[1].get_peft_config() is None


def test_mapping_flags_merge_over_config_by_key(parse):
    config = """
    head_settings: {dropout: 0.1, include_question: false}
    augmenter: {max_phrases: 1, distinctive: true}
    columns: {question: ask, choices: [b, a]}
    """
    argv = ("--head_settings", "{dropout: 0.2}", "--augmenter", '{"max_phrases": 2}', "--columns", "context: text")
    script_args, args = parse(*argv, config=config)
    assert args.head_settings == {"dropout": 0.2, "include_question": False}
    assert script_args.augmenter == {"max_phrases": 2, "distinctive": True}
    assert script_args.columns == {"question": "ask", "choices": ["b", "a"], "context": "text"}


def test_flag_overrides_config_and_config_overrides_defaults(parse):
    script_args, args = parse(
        "--data", "flag", "--overwrite_output_dir", "false", config="data: c\nmodel: c\noverwrite_output_dir: true"
    )
    assert (script_args.data, script_args.model, args.output_dir) == ("flag", "c", "out")
    assert args.overwrite_output_dir is False


def test_flags_accept_transformers_spellings(parse):
    _, args = parse("--max-steps=3", "--no_dataloader_in_order", "--use_cpu", "--include_for_metrics", "loss")
    assert (args.max_steps, args.dataloader_in_order, args.use_cpu) == (3, False, True)
    assert args.include_for_metrics == ["loss"]


@pytest.mark.parametrize(
    ("flag", "expected"),
    [("--epochs", "--num_train_epochs"), ("--lr", "--learning_rate"), ("--dataset", "--data"), ("-data", "--data")],
)
def test_unknown_flag_gets_its_nearest_match(parse, flag, expected):
    with pytest.raises(KarnaError, match=f"^Unknown flag '{flag}'. Did you mean '{expected}'.$"):
        parse(flag, 1)


def test_script_class_adds_flag_and_config_key(parse):
    @dataclass(frozen=True, kw_only=True)
    class FoldArguments(ScriptArguments):
        fold: int = field(default=0, metadata={"help": "The fold."})

    assert parse("--fold", 2, script_class=FoldArguments)[0].fold == 2
    assert parse(config="fold: 3", script_class=FoldArguments)[0].fold == 3


def test_labels_file_applies_only_to_training_data(parse, tmp_path):
    (tmp_path / "questions.jsonl").write_text('{"question": "Q", "choices": ["a", "b"]}\n' * 2)
    (tmp_path / "labels.lst").write_text("1\n0\n")
    argv = ("--data", "questions.jsonl", "--labels", "labels.lst", "--eval_data", SAMPLE_DIRECTORY / "quiz.csv")
    train_rows, eval_rows = parse(*argv)[0].load_rows()
    assert ([row["label"] for row in train_rows], len(eval_rows)) == ([1, 0], 6)


def test_repeated_data_flag_replaces_config_with_mixture(parse):
    sized_source = f"{{data: {SAMPLE_DIRECTORY / 'coin'}, size: 3}}"
    argv = ("--data", sized_source, "--data", SAMPLE_DIRECTORY / "quiz.csv")
    train_rows, eval_sets = parse(*argv, config="data: [a, b]")[0].load_rows()
    assert (len(train_rows) + len(eval_sets["quiz"]), list(eval_sets)) == (9, ["coin", "quiz"])
    assert len(parse("--data", sized_source, config="data: {data: a, split: test}")[0].load_rows()[0]) == 3


def test_null_flag_resets_config_value_unless_setting_is_text(parse):
    argv = ("--max_eval_samples", "null", "--learning_rate", "null", "--run_name", "null")
    _, args = parse(*argv, config="data: a\nmax_eval_samples: 100\nlearning_rate: 0.1")
    assert (args.max_eval_samples, args.learning_rate, args.run_name) == (None, None, "null")


@pytest.mark.parametrize("path", sorted(ROOT_DIRECTORY.glob("examples/recipes/*.yaml")), ids=lambda path: path.name)
def test_recipe_parses(parse, path):
    _, args = parse(config=path.read_text())
    assert args.output_dir.startswith("runs/")
    assert args.get_head_settings().get("truncation", False) == (path.stem in ("paper_race", "paper_coin"))
