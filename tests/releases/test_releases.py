"""Files stored by released versions load, and give the outputs that those versions gave.

`write_fixtures.py` wrote each archive under the commit that `RELEASE_COMMITS` names.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import transformers

import karna
from karna.augment import Augmenter, ConceptNet

RELEASE_COMMITS = {"0.1.0": "56817c0", "0.2.1": "b117815", "0.3.1": "fa60e95"}


@pytest.fixture
def extract_release(tmp_path, monkeypatch):
    def extract_into_working_directory(version="0.3.1", spacy_model=""):
        with tarfile.open(Path(__file__).with_name(f"{version}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        for path in tmp_path.rglob("*.json"):
            text = path.read_text().replace("@FIXTURE_DIRECTORY@", str(tmp_path))
            path.write_text(text.replace("@SPACY_MODEL@", spacy_model))
        monkeypatch.chdir(tmp_path)
        return json.loads(Path("rows.json").read_text()), json.loads(Path("outputs.json").read_text())

    return extract_into_working_directory


def assert_same_answers(actual_answers, expected_answers):
    for actual, expected in zip(actual_answers, expected_answers, strict=True):
        assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-4)
        assert (actual["answer"], actual["evidence"]) == (expected["answer"], expected["evidence"])


def assert_same_table(table, expected_records):
    actual_records = json.loads(table.reset_index().to_json(orient="records"))
    pd.testing.assert_frame_equal(pd.DataFrame(actual_records), pd.DataFrame(expected_records))


@pytest.mark.parametrize("version", RELEASE_COMMITS)
@pytest.mark.parametrize("layout", ["joint", "shared"])
def test_checkpoint_gives_released_answers(extract_release, version, layout):
    rows, outputs = extract_release(version)
    assert_same_answers(karna.pipeline(layout)(rows), outputs[layout])


def test_interrupted_run_resumes_to_released_answers(extract_release):
    rows, outputs = extract_release()
    shutil.copytree("resumable/checkpoint-1", "interrupted/checkpoint-1")
    arguments = karna.MultipleChoiceArguments("interrupted", max_steps=2, save_steps=1, learning_rate=0.01)
    trainer = karna.MultipleChoiceTrainer("base", arguments, rows)
    trainer.train(resume_from_checkpoint=True)
    trainer.save_model()
    assert_same_answers(karna.pipeline("interrupted")(rows), outputs["resumable"])


def test_index_gives_released_phrases(extract_release):
    rows, outputs = extract_release()
    graph = ConceptNet.load("index")
    assert Augmenter(graph, templates="grammatical", version=1).augment(rows) == outputs["index"]
    assert graph.fingerprint == ConceptNet.load("graph.csv").fingerprint


def test_rules_give_released_answers(extract_release, spacy_model):
    rows, outputs = extract_release(spacy_model=spacy_model)
    assert_same_answers(karna.pipeline("rule_model")(rows), outputs["rule_model"])
    trainer = karna.MultipleChoiceTrainer("mined", karna.MultipleChoiceArguments("retrained", max_steps=2), rows)
    trainer.train()
    trainer.save_model()
    assert_same_answers(karna.pipeline("retrained")(rows), outputs["rule_model"])


def test_study_gives_released_table(extract_release):
    rows, outputs = extract_release()
    results = karna.ablation.Results("study/study.json")
    assert_same_table(results.table(), outputs["study"])
    expected_answers = results.predictions().query("variant == 'phrases'")["answer"].tolist()
    actual_answers = karna.pipeline(results.model("phrases", seed=0))(rows)
    assert [answer["answer"] for answer in actual_answers] == expected_answers


def test_finished_study_is_not_retrained(extract_release, monkeypatch):
    _, outputs = extract_release()
    monkeypatch.setattr(transformers.Trainer, "train", lambda *_, **__: pytest.fail("A finished run was repeated."))
    study = json.loads(Path("study.yaml").read_text())
    study["variants"]["phrases"]["augmenter"] = {"templates": "grammatical", "version": 1}  # the defaults of 0.3.1
    study["variants"]["phrases"]["head_settings"] = {"trailing_phrases": False}
    Path("study.yaml").write_text(json.dumps(study))
    assert_same_table(karna.ablate("study.yaml"), outputs["study"])
