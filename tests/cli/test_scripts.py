import os
import runpy
import sys

import pytest

from tests.helpers import ROOT_DIRECTORY, run_python

EXAMPLES_DIRECTORY = ROOT_DIRECTORY / "examples"


def test_accelerate_launch_runs_coin_example(encoder_directories, tmp_path):
    argv = ("--model", encoder_directories["bert"], "--max_steps", 2, "--output_dir", tmp_path)
    stdout = run_python("-m", "accelerate.commands.launch", EXAMPLES_DIRECTORY / "train_coin.py", *argv).stdout
    assert "of 24 questions" in stdout and " fork is used for eat" in stdout and "model-written" in stdout


@pytest.mark.parametrize(
    ("script_name", "argv", "message"),
    [
        ("train_coin.py", ["--data", "absent.csv"], "absent.csv: no such file"),
        ("train_rocstories.py", ["--data", "d"], "Give either --stories"),
        ("train_rocstories.py", ["--data", "d", "--model", "m", "--stories", "s"], "--stories has no effect"),
        ("train_rocstories.py", ["--data", "d", "--model", "m", "--wikipedia", "w"], "--wikipedia has no effect"),
    ],
)
def test_example_reports_invalid_input_with_status_2(tmp_path, monkeypatch, capsys, script_name, argv, message):
    monkeypatch.setattr(sys, "argv", [script_name, "--output_dir", str(tmp_path), *argv])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(EXAMPLES_DIRECTORY / script_name), run_name="__main__")
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("user_variables", "thread_count"), [({}, 2), ({"OMP_NUM_THREADS": "1"}, 1)])
def test_tune_for_tensors_overrides_only_launcher_thread_count(tmp_path, user_variables, thread_count):
    (script_path := tmp_path / "threads.py").write_text(
        "import os, psutil, torch; from karna.cli.process import tune_for_tensors\n"
        "psutil.cpu_count = lambda logical: 2; os.sched_getaffinity = lambda _: {0, 1}\n"
        "tune_for_tensors(); print(torch.get_num_threads())"
    )
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | user_variables
    assert run_python("-m", "accelerate.commands.launch", script_path, env=environment).stdout == f"{thread_count}\n"
