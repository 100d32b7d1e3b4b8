import re
import shutil

import pytest
from huggingface_hub import ModelCard

import karna
from karna.augment import Augmenter
from karna.training.history import HISTORY_NAME
from tests.helpers import create_trainer, train_and_save_model


def read_table_rows(card, heading):
    section = card.text.partition(f"## {heading}\n\n")[2].partition("\n\n")[0]
    header, _, *rows = (line[2:-2].split(" | ") for line in section.splitlines())
    return [dict(zip(header, cells)) for cells in rows]


def test_card_has_rounded_scores_in_table_and_metadata(bert_directory, rows, tmp_path):
    trainer = create_trainer(bert_directory, tmp_path, rows, {"a|b": rows[:3], "other": rows[3:]})
    trainer.train()
    metrics = trainer.evaluate()
    trainer.save_model()
    card = ModelCard.load(tmp_path / "README.md")
    assert {result.dataset_name: result.metric_value for result in card.data.eval_results} == {
        name: round(metrics[f"eval_{name}_accuracy"], 4) for name in ("a|b", "other")
    }
    first_row = read_table_rows(card, "Scores")[0]
    assert list(first_row.values())[:3] == ["a\\|b", "3", f"{metrics['eval_a|b_accuracy']:.1%}"]
    assert str(bert_directory) not in card.content and rows[0]["context"] not in card.content


@pytest.mark.parametrize("has_history", [True, False])
def test_card_lists_every_stage_and_inherits_license(bert_directory, rows, tmp_path, has_history):
    base_directory = shutil.copytree(bert_directory, tmp_path / "base")
    (base_directory / "README.md").write_text("---\nlicense: mit\n---\n")
    mixture = karna.load_dataset([{"data": rows[:4], "name": "a"}, {"data": rows[4:6], "name": "b"}], split="train")
    train_and_save_model(base_directory, tmp_path / "first", mixture, learning_rate=0.5)
    if not has_history:
        (tmp_path / "first" / HISTORY_NAME).unlink()
    train_and_save_model(tmp_path / "first", tmp_path / "second", rows, learning_rate=0.25).save_model()
    card = ModelCard.load(tmp_path / "second" / "README.md")
    assert [(stage["Data"], stage["Learning rate"]) for stage in read_table_rows(card, "Training")] == [
        ("a (4), b (2)" if has_history else "not recorded", "0.5"),
        ("", "0.25"),
    ]
    assert card.data.license == "mit"


@pytest.mark.parametrize("has_row_knowledge", [False, True])
def test_card_example_prints_its_correct_answer(
    bert_directory, rows, graph, tmp_path, monkeypatch, capsys, has_row_knowledge
):
    train_and_save_model(bert_directory, tmp_path, Augmenter(graph).augment(rows) if has_row_knowledge else rows)
    code = re.search(r"```python\n(.*?)```", (tmp_path / "README.md").read_text(), re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    exec(code)
    answer = capsys.readouterr().out.strip()
    assert f'choices=["{answer}"' in code and code.endswith(f"# {answer}\n")
