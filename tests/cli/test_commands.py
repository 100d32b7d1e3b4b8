import csv
import io
import json
import os
import re
import shutil
import signal

import datasets
import pytest
import transformers

import karna
from karna import MultipleChoiceTrainer
from tests.helpers import SAMPLE_DIRECTORY, run_python

COIN_DIRECTORY, GRAPH_PATH, QUIZ_PATH = (SAMPLE_DIRECTORY / name for name in ("coin", "graph.csv", "quiz.csv"))


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_commands_chain_from_index_to_submission(run_karna, encoder_directories, tmp_path):
    graph_directory, model_directory = tmp_path / "graph", tmp_path / "out"
    run_karna("index", GRAPH_PATH, "--output_dir", graph_directory)
    rows = parse_json_lines(run_karna("augment", "--conceptnet", graph_directory, "--data", COIN_DIRECTORY).out)
    (config_path := tmp_path / "run.yaml").write_text("learning_rate: 2e-5\nmax_steps: 99\nsave_strategy: no\n")
    training_output = run_karna(
        *("train", "--model", encoder_directories["bert"], "--data", COIN_DIRECTORY / "train-data.xml"),
        *("--config", config_path, "--conceptnet", graph_directory, "--max_steps", 2, "--output_dir", model_directory),
        *("--knowledge_form", "phrases"),
    )
    assert "holding out" in training_output.err.lower()
    assert json.loads(training_output.out)["scored"] == 8
    assert json.loads((model_directory / "karna_config.json").read_text())["training"]["learning_rate"] == 2e-5

    flags = ("--model", model_directory, "--data", COIN_DIRECTORY)
    answers = parse_json_lines(run_karna("predict", *flags).out)
    assert [(answer["id"], answer["evidence"]) for answer in answers] == [
        (row["id"], row["knowledge"]) for row in rows
    ]
    indices = [row["choices"].index(answer["answer"]) for answer, row in zip(answers, rows)]
    correct_count = sum(index == row["label"] for index, row in zip(indices, rows))
    assert json.loads(run_karna("evaluate", *flags).out)["accuracy"] == pytest.approx(correct_count / 24)
    submission = run_karna("predict", *flags, "--format", "semeval").out.splitlines()
    assert submission == [f"{row_index // 4},{row_index % 4},{index}" for row_index, index in enumerate(indices)]


def test_train_uses_lora_and_sample_limits(run_karna, encoder_directories, tmp_path):
    output = run_karna(
        *("train", "--model", encoder_directories["bert"], "--data", COIN_DIRECTORY, "--output_dir", tmp_path),
        *("--use_peft", "--lora_r", 2, "--max_train_samples", 4, "--max_eval_samples", 3, "--num_train_epochs", 1),
    )
    assert json.loads(output.out)["scored"] == 3
    assert json.loads((tmp_path / "adapter_config.json").read_text())["r"] == 2
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == ["checkpoint-1"]


def test_predict_keeps_formulas_as_text_and_logs_column_mapping(run_karna, trained_model_directory, tmp_path):
    (tmp_path / "quiz.csv").write_text("id,ask,x,y\n@SUM(A1),Q,=1+1,=1+1\n")
    flags = ("--model", trained_model_directory, "--data", tmp_path / "quiz.csv")
    flags += ("--columns", "{question: ask, choices: [x, y]}")
    log = run_karna("predict", *flags, "--output", tmp_path / "answers.csv").err
    assert sum("ask" in line and "question" in line for line in log.splitlines()) == 1
    (row,) = csv.DictReader(io.StringIO((tmp_path / "answers.csv").read_text("utf-8-sig")))
    assert (row["id"], row["predicted_text"]) == ("'@SUM(A1)", "'=1+1")
    assert "label" in run_karna("evaluate", *flags, status=2).err
    assert "XML" in run_karna("predict", *flags, "--format", "semeval", "--output", tmp_path / "x", status=2).err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["answers.csv", "quiz.csv"]


def test_predict_and_augment_do_not_need_valid_labels(run_karna, trained_model_directory, tmp_path):
    (data_path := tmp_path / "quiz.csv").write_text("question,A,B,answer\nWith what?,a knife,a door,Z\n")
    run_karna("evaluate", "--model", trained_model_directory, "--data", data_path, status=2)
    assert len(run_karna("predict", "--model", trained_model_directory, "--data", data_path).out.splitlines()) == 1
    table = run_karna("predict", "--model", trained_model_directory, "--data", data_path, "--format", "table")
    assert '"Z"' in table.out and "row 2" in table.err
    augment_argv = ("augment", "--conceptnet", GRAPH_PATH, "--data", data_path)
    assert json.loads(run_karna(*augment_argv).out)["label"] is None
    run_karna(*augment_argv, "--label_format", "letter", status=2)
    data_path.write_text("question,A,B,answer\nWith what?,a knife,a door,B\n")
    assert json.loads(run_karna(*augment_argv).out)["label"] == 1


def test_evaluate_reads_labels_file_and_split_slice(run_karna, trained_model_directory, tmp_path):
    (data_path := tmp_path / "questions.jsonl").write_text('{"question": "Q", "choices": ["knife", "door"]}\n' * 4)
    (labels_path := tmp_path / "labels.lst").write_text("0\n1\n1\n0\n")
    flags = ("--model", trained_model_directory, "--data", data_path, "--labels", labels_path)
    metrics = json.loads(run_karna("evaluate", *flags, "--split", "train[:2]").out)
    assert (metrics["scored"], metrics["accuracy"]) == (2, 0.5)


def test_csv_output_is_a_table_only_for_a_spreadsheet(run_karna, trained_model_directory, tmp_path):
    def read_header(*flags):
        run_karna("predict", "--model", trained_model_directory, "--output", path := tmp_path / "a.csv", *flags)
        return next(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))

    assert read_header("--data", QUIZ_PATH)[:7] == ["passage", "question", *"ABC", "answer", "predicted_answer"]
    for flags in (("--data", QUIZ_PATH, "--format", "csv"), ("--data", COIN_DIRECTORY)):
        assert read_header(*flags)[:5] == ["id", "answer", "label", "scores", "evidence"]


def test_check_lists_suspect_keys_by_their_source_rows(run_karna, trained_model_directory, monkeypatch):
    monkeypatch.setattr("karna.inference.answer_table.SUSPECT_FRACTION_OF_CHANCE", 10)
    out, err = run_karna("check", "--model", trained_model_directory, "--data", QUIZ_PATH, "--bf16", "false")
    probabilities = [float(record["key_probability"]) for record in csv.DictReader(io.StringIO(out))]
    assert "Suspect keys: 6 of 6" in err
    row_numbers = [int(number) for number in re.findall(r"row (\d): the key", err)]
    assert [probabilities[number - 2] for number in row_numbers] == sorted(probabilities)


def test_compare_reads_the_answers_of_a_control(run_karna, trained_model_directory, tmp_path):
    flags = ("--model", trained_model_directory, "--data", COIN_DIRECTORY, "--control", "choices_only")
    run_karna("predict", *flags, "--output", path := tmp_path / "answers.jsonl")
    metrics = json.loads(run_karna("evaluate", *flags, "--group_by", "scenario").out)
    argv = ("compare", path, trained_model_directory, "--data", COIN_DIRECTORY, "--group_by", "scenario")
    overall, first_group, *_ = parse_json_lines(run_karna(*argv).out)
    assert overall["baseline"] == pytest.approx(metrics["accuracy"])
    assert first_group["baseline"] == pytest.approx(metrics[f"accuracy_{first_group['group']}"])


def test_soft_labels_of_the_training_split_train_a_student(run_karna, trained_model_directory, tmp_path):
    flags = ("--model", trained_model_directory, "--data")
    run_karna("predict", *flags, COIN_DIRECTORY, "--format", "soft_labels", "--output", path := tmp_path / "s.jsonl")
    answers = parse_json_lines(run_karna("predict", *flags, COIN_DIRECTORY, "--split", "train").out)
    assert list(karna.load_dataset(path, split="train")["label"]) == [answer["scores"] for answer in answers]
    run_karna("train", *flags, path, "--max_steps", 1, "--output_dir", tmp_path / "student")


def test_head_settings_state_input_format_of_stock_model(run_karna, trained_model_directory, tmp_path):
    for auto_class in (transformers.AutoModelForMultipleChoice, transformers.AutoTokenizer):
        auto_class.from_pretrained(trained_model_directory).save_pretrained(tmp_path)
    assert not (tmp_path / "karna_config.json").exists()
    argv = ("predict", "--model", tmp_path, "--data", QUIZ_PATH, "--head_settings")
    with_question, without_question = (
        parse_json_lines(run_karna(*argv, f"{{layout: joint, include_question: {value}}}").out) for value in (1, 0)
    )
    assert with_question[0]["scores"] != without_question[0]["scores"]


def test_revision_flags_reach_hub_calls(run_karna, trained_model_directory, monkeypatch):
    revisions = {}
    pipeline = karna.pipeline(trained_model_directory)
    dataset = datasets.Dataset.from_list([{"question": "Q", "choices": ["knife", "door"]}])

    def load_hub_dataset(*_, revision, **__):
        revisions["data"] = revision
        return datasets.DatasetDict(train=dataset)

    def load_hub_model(_, revision, **__):
        revisions["model"] = revision
        return pipeline

    monkeypatch.setattr(datasets, "load_dataset", load_hub_dataset)
    monkeypatch.setattr(karna, "pipeline", load_hub_model)
    run_karna("predict", "--model", "a/m", "--model_revision", "v1", "--data", "a/d", "--data_revision", "v2")
    assert revisions == {"model": "v1", "data": "v2"}


@pytest.mark.parametrize(
    ("argv", "config", "message"),
    [
        (["--learning_rat", "1"], "{}", "Did you mean '--learning_rate'"),
        ([], "max_lenght: 9", "Did you mean 'max_length'"),
        ([], "1: no", "the key 1 is not the name of a setting"),
        ([], "learning_rate: fast", "learning_rate cannot be 'fast'"),
        ([], "a: [", "not readable YAML"),
        ([], "config: other.yaml", "cannot include another"),
        (["--eval_data", "absent.csv"], "{}", "absent.csv: no such file"),
        (["--augmenter", "{}x"], "{}", "Setting augmenter"),
        (["--model", "other"], "{}", "--model is given more than once"),
        (["--max_steps", "1", "--max-steps=2"], "{}", "--max_steps is given more than once"),
        (["--config", "other.yaml"], "{}", "--config is given more than once"),
        (["stray"], "{}", "unexpected argument 'stray'"),
        (["--language", "de"], "{}", "language has no effect"),
        (["--conceptnet", "none", "--augmenter", "{max_phrases: 1}"], "{}", "augmenter has no effect"),
        (["--data_name", "high"], "{}", "data_name has no effect"),
        (["--eval_data", QUIZ_PATH, "--data_revision", "v1"], "{}", "data_revision has no effect"),
        (["--model_revision", "v1"], "{}", "revision"),
        (["--lora_r", "4"], "{}", "lora_r has no effect"),
        (["--import", "absent_module"], "{}", "--import absent_module"),
        ([], "import: absent_module", "--import absent_module"),
    ],
)
def test_train_reports_invalid_input_in_one_line(run_karna, tmp_path, argv, config, message):
    (tmp_path / "run.yaml").write_text(config)
    flags = ("--model", tmp_path, "--data", COIN_DIRECTORY, "--output_dir", tmp_path / "out")
    out, err = run_karna("train", *flags, "--config", tmp_path / "run.yaml", *argv, status=2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "COMMAND"),
        (["train", "--model", "m", "--data", "d"], "output_dir is required"),
        (["augment", "--data", "d"], "conceptnet is required"),
        (["evaluate", "--model", "m", "--data", "d", "--output", "o"], "Unknown flag '--output'"),
        (["evaluate", "--model", "m", "--data", "d", "--batch_size", "0"], "batch_size"),
        (["predict", "--model", "m", "--data", "d", "--labels", "l"], "labels has no effect"),
        (["predict", "--model", "m", "--data", QUIZ_PATH, "--format", "xml"], "output format"),
        (["predict", "--model", "m", "--data", QUIZ_PATH, "--data_name", "high"], "data_name has no effect"),
        (["predict", "--model", "m", "--data", QUIZ_PATH, "--output", "x" * 300], "name too long"),
        (["ablate", "study.yaml", "--plot", "plot.docx"], "image format 'docx'"),
    ],
)
def test_command_rejects_invalid_flags_before_loading(run_karna, argv, message):
    assert message in run_karna(*argv, status=2).err


def test_quoted_false_does_not_overwrite_model(run_karna, trained_model_directory, tmp_path):
    model_directory = shutil.copytree(trained_model_directory, tmp_path / "out")
    (config_path := tmp_path / "run.yaml").write_text(f'overwrite_output_dir: "false"\noutput_dir: {model_directory}')
    for argv in (("train", "--model", trained_model_directory, "--data", QUIZ_PATH), ("mine", "--stories", "s.csv")):
        assert "overwrite_output_dir" in run_karna(*argv, "--config", config_path, status=2).err


@pytest.fixture
def default_sigint_handler():
    """A background job, as in some CI runners, starts with SIGINT ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("default_sigint_handler")
@pytest.mark.parametrize(
    ("signal_number", "use_jit_checkpoint"), [(signal.SIGINT, False), (signal.SIGTERM, False), (signal.SIGTERM, True)]
)
def test_signal_ends_training_without_final_model(
    run_karna, encoder_directories, tmp_path, monkeypatch, signal_number, use_jit_checkpoint
):
    training_step = MultipleChoiceTrainer.training_step

    def signal_in_first_step(trainer, *args, **kwargs):
        if trainer.state.global_step == 0:
            os.kill(os.getpid(), signal_number)
        return training_step(trainer, *args, **kwargs)

    monkeypatch.setattr(MultipleChoiceTrainer, "training_step", signal_in_first_step)
    previous_handler = signal.getsignal(signal.SIGTERM)
    out, err = run_karna(
        *("train", "--model", encoder_directories["bert"], "--data", COIN_DIRECTORY, "--output_dir", tmp_path),
        *("--max_steps", 20, "--enable_jit_checkpoint", use_jit_checkpoint, "--disable_tqdm"),
        status=128 + signal_number,
    )
    assert out == ""
    assert ("Ctrl-C" if signal_number == signal.SIGINT else "SIGTERM") in err.splitlines()[-1]
    assert not (tmp_path / "config.json").exists()
    assert signal.getsignal(signal.SIGTERM) == previous_handler


@pytest.mark.parametrize(
    ("command", "expected_text"), [([], "predict"), (["train"], "--lora_r"), (["predict"], "--split")]
)
def test_help_imports_nothing_heavy(command, expected_text):
    process = run_python("-X", "importtime", "-m", "karna.cli", *command, "--help")
    assert expected_text in process.stdout
    heavy_modules = ("torch", "transformers", "datasets", "numpy", "pydantic")
    assert not [name for name in heavy_modules if f" {name}\n" in process.stderr]


def test_help_all_lists_inherited_flags(run_karna):
    assert "--gradient_accumulation_steps" in run_karna("train", "--help-all").out
