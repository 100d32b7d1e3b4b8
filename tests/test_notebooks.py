"""The notebooks run, and are committed with their plots."""

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT_DIRECTORY
from tests.models.language_model.helpers import create_language_model
from tests.models.rule_model.helpers import save_sentiment_model


def count_image_outputs(notebook):
    return sum("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


@pytest.mark.parametrize("path", sorted(ROOT_DIRECTORY.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_and_contains_its_plots(path, encoder_directories, tmp_path, request, monkeypatch):
    text = path.read_text(encoding="utf-8")
    text = text.replace("sentence-transformers/all-MiniLM-L6-v2", encoder_directories["bert"].as_posix())
    if path.stem == "rules":
        monkeypatch.setenv("SPACY_MODEL", request.getfixturevalue("spacy_model"))
        model_directory = save_sentiment_model(encoder_directories["bert"], tmp_path / "sentiment")
        text = text.replace("distilbert/distilbert-base-uncased-finetuned-sst-2-english", model_directory.as_posix())
    if path.stem == "quiz":
        for model_or_tokenizer in create_language_model("t5"):
            model_or_tokenizer.save_pretrained(tmp_path)
        text = text.replace("karna.pipeline()", f"karna.pipeline('{tmp_path.as_posix()}')")
    notebook = nbformat.reads(text, as_version=4)
    committed_image_count = count_image_outputs(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": path.parent}}).execute()
    assert count_image_outputs(notebook) == committed_image_count > 0
