"""The docs' examples run as pasted, and their links resolve."""

import json
import re
import shlex
from pathlib import Path

import pytest

from karna.cli import main
from tests.helpers import ROOT_DIRECTORY
from tests.models.language_model.helpers import create_language_model

PAGES = [path for pattern in ("*.md", "[a-z]*/*.md", "notebooks/*.ipynb") for path in ROOT_DIRECTORY.glob(pattern)]


def read_page(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return text
    return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown")


def read_snippet(page, heading):
    return re.search(rf"# {heading}\n.*?```python\n(.*?)```", read_page(ROOT_DIRECTORY / page), re.DOTALL)[1]


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", read_page(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture(autouse=True)
def examples_working_directory(tmp_path, monkeypatch, encoder_directories):
    """A directory with the examples, in which the documented Hub ids are paths of tiny models."""
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT_DIRECTORY / "examples")
    Path("sentence-transformers").mkdir()
    Path("sentence-transformers/all-MiniLM-L6-v2").symlink_to(encoder_directories["bert"])


@pytest.fixture
def tiny_default_model(examples_working_directory, monkeypatch):
    for model_or_tokenizer in create_language_model("t5"):
        model_or_tokenizer.save_pretrained("google/flan-t5-base")
    monkeypatch.setattr("karna.inference.pipeline.DEFAULT_MODEL_REVISION", None)


def test_links_resolve():
    broken_links = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(page)):
            path = page.parent / (target or page.name)
            if not path.exists() or (anchor and anchor not in list_anchors(path)):
                broken_links.append((page.name, target, anchor))
    assert not broken_links


def test_readme_checks_a_quiz_trains_and_compares(tiny_default_model, capsys):
    text = read_page(ROOT_DIRECTORY / "README.md")
    for language, code in re.findall(r"^```(\w+)\n(.*?)```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, {})
        elif code.startswith("karna "):
            main(shlex.split(code)[1:])
    assert Path("checked.xlsx").is_file() and Path("runs/coin/README.md").is_file()
    assert "difference" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["README.md", "docs/augment.md"])
def test_augmenter_example_returns_the_values_in_its_comments(page):
    code, namespace = read_snippet(page, "The augmenter alone"), {}
    exec(code, namespace)
    calls_and_results = re.findall(r"^(\w.*)\n# (\[.*\])$", code, re.MULTILINE)
    assert calls_and_results
    for call, expected in calls_and_results:
        assert eval(call, namespace) == eval(expected)


def test_study_example_prints_its_table(capsys):
    exec("".join(read_snippet("docs/ablations.md", heading) for heading in ("A first study", "What is kept")), {})
    assert "| no passage | validation | 3 |" in capsys.readouterr().out


def test_custom_head_example_answers():
    exec(read_snippet("docs/heads.md", "Adding a head"), namespace := {"__name__": __name__})
    assert namespace["answer"]["answer"] in namespace["rows"][0]["choices"]
