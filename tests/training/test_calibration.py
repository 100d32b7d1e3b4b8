import json
import random
from itertools import product

import numpy as np
import pytest
import torch

import karna
from karna.augment import Augmenter, ConceptNet
from karna.models.calibration import get_fold_index, hash_passage
from karna.training.calibration_fitting import fit_calibration
from tests.helpers import create_trainer, train_and_save_model
from tests.models.language_model.helpers import create_language_model
from tests.training.helpers import assert_pipeline_matches_trainer, assert_same_weights

TERMS = ["zq" + "".join(letters) for letters in product("bcdfg", repeat=3)]


@pytest.fixture(scope="module")
def linked_rows():
    """Rows that only the graph can answer, since the tokenizer knows none of their terms."""
    rng = random.Random(0)
    rows = []
    for index, term in enumerate(TERMS):
        label = rng.randrange(choice_count := 2 + index % 2)
        choices = [f"{other}o" for other in rng.sample(TERMS[:index] + TERMS[index + 1 :], choice_count)]
        choices[label] = f"{term}o"
        rows.append({"context": f"She has {term}.", "question": "Why?", "choices": choices, "label": label})
    return rows


@pytest.fixture(scope="module")
def augmenter(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "graph.csv"
    path.write_text("".join(f"UsedFor,{term},{term}o\n" for term in TERMS))
    return Augmenter(ConceptNet.load(path))


@pytest.fixture(scope="module")
def scored_trainer(bert_directory, linked_rows, augmenter, tmp_path_factory):
    directory = tmp_path_factory.mktemp("scored")
    return train_and_save_model(
        bert_directory, directory, linked_rows[:50], eval_rows=linked_rows[50:110], augmenter=augmenter
    )


def sample_rows(logits):
    labels = torch.multinomial(torch.tensor(logits).softmax(1), 1, generator=torch.Generator().manual_seed(0))
    choices = ["a", "b", "c"]
    return [{"context": str(index), "choices": choices, "label": label.item()} for index, label in enumerate(labels)]


@pytest.mark.parametrize("temperature", [0.5, 4.0])
def test_fit_recovers_the_temperature(temperature):
    logits = np.random.default_rng(0).normal(size=(2000, 3))
    calibration = fit_calibration(sample_rows(logits), logits * temperature, None)
    assert calibration.overall.temperature == pytest.approx(temperature, rel=0.1)


def test_temperature_never_reverses_answers():
    logits = np.random.default_rng(0).normal(size=(200, 3))
    assert fit_calibration(sample_rows(logits), -logits, None).overall.temperature > 1


def test_terms_of_a_row_do_not_depend_on_its_label():
    logits = np.random.default_rng(0).normal(size=(60, 3))
    rows = sample_rows(logits)
    changed_rows = [{**rows[0], "label": (rows[0]["label"] + 1) % 3}, *rows[1:]]
    calibration, changed_calibration = (fit_calibration(row_set, logits, None) for row_set in (rows, changed_rows))
    for row in [*rows, {"context": "another passage"}]:
        is_in_first_fold = row in rows and get_fold_index(hash_passage(row)) == get_fold_index(hash_passage(rows[0]))
        assert (calibration.get_terms(row) == changed_calibration.get_terms(row)) == is_in_first_fold


def test_graph_score_answers_new_rows_and_leaves_the_weights(scored_trainer, bert_directory, linked_rows, tmp_path):
    plain_trainer = train_and_save_model(bert_directory, tmp_path, linked_rows[:50])
    assert_same_weights(scored_trainer, plain_trainer)
    assert plain_trainer.scorer.config.calibration is None
    assert karna.pipeline(tmp_path).evaluate(linked_rows[110:])["accuracy"] < 0.7
    assert karna.pipeline(scored_trainer.args.output_dir).evaluate(linked_rows[110:])["accuracy"] == 1
    for model in (scored_trainer.args.output_dir, scored_trainer.model):
        assert_pipeline_matches_trainer(model, scored_trainer, linked_rows[100:])


def test_explanation_sums_to_the_logits_and_names_the_fact(scored_trainer, linked_rows):
    pipe = karna.pipeline(scored_trainer.args.output_dir)
    row = {name: linked_rows[-1][name] for name in ("context", "question", "choices")}
    answer, terms = pipe(**row), pipe.explain(**row)
    totals = [sum(term["contribution"] for term in choice_terms) for choice_terms in terms]
    assert totals == pytest.approx(answer.logits, abs=1e-5)
    fact = next(term for term in terms[answer["label"]] if term["relation"] == "UsedFor")
    assert (fact["antecedent"], fact["consequent"]) == (TERMS[-1], answer["answer"])
    assert answer["evidence"][answer["label"]] == [fact["phrase"]]


def test_shuffled_knowledge_removes_the_gain(scored_trainer, linked_rows):
    pipe = karna.pipeline(scored_trainer.args.output_dir, control="shuffled_knowledge")
    assert pipe.evaluate(linked_rows[50:])["accuracy"] < 0.7


@pytest.mark.parametrize("options", [{"calibrate": True}, {"knowledge_form": "both"}])
def test_calibration_without_eval_dataset_holds_out_passages(
    bert_directory, linked_rows, augmenter, tmp_path, options
):
    augmenter = augmenter if "knowledge_form" in options else None
    trainer = train_and_save_model(bert_directory, tmp_path, linked_rows[:100], augmenter=augmenter, **options)
    trained_hashes = {hash_passage(example.row) for example in trainer.train_dataset}
    fitted_hashes = trainer.scorer.config.calibration.passage_hashes
    assert (len(trained_hashes), len(fitted_hashes - trained_hashes), len(fitted_hashes)) == (90, 10, 10)


def test_calibration_skips_rows_that_the_model_trained_on(bert_directory, linked_rows, tmp_path):
    eval_rows = {"first": linked_rows[:60], "second": linked_rows[60:80]}
    trainer = train_and_save_model(bert_directory, tmp_path, linked_rows[:20], eval_rows=eval_rows)
    assert trainer.scorer.config.calibration.passage_hashes == set(map(hash_passage, linked_rows[20:80]))


def test_further_training_ignores_and_replaces_the_calibration(scored_trainer, linked_rows, tmp_path):
    options = {"train_rows": linked_rows[:50], "eval_rows": linked_rows[65:]}
    trainer = train_and_save_model(scored_trainer.args.output_dir, tmp_path / "same", **options)
    plain_trainer = train_and_save_model(
        scored_trainer.args.output_dir, tmp_path / "plain", **options, augmenter=False, calibrate=False
    )
    assert_same_weights(trainer, plain_trainer)
    assert trainer.scorer.knowledge.form == "score"
    assert trainer.scorer.config.calibration.passage_hashes == set(map(hash_passage, linked_rows[65:]))
    assert json.loads((tmp_path / "plain" / "karna_config.json").read_text())["calibration"] is None


def test_fit_calibration_adds_a_graph_score_to_a_trained_model(
    trained_model_directory, linked_rows, augmenter, tmp_path
):
    trainer = create_trainer(trained_model_directory, tmp_path, eval_rows=linked_rows[:100], augmenter=augmenter)
    trainer.fit_calibration()
    trainer.save_model()
    assert karna.pipeline(tmp_path).evaluate(linked_rows[100:])["accuracy"] == 1


@pytest.mark.parametrize(("settings", "expected"), [({}, "score"), ({"templates": "paper"}, "phrases")])
def test_default_form_follows_the_augmenter_settings(bert_directory, rows, graph, tmp_path, settings, expected):
    trainer = create_trainer(bert_directory, tmp_path, rows, rows, Augmenter(graph, **settings))
    assert trainer.scorer.knowledge.form == expected


def test_trainer_rejects_knowledge_settings_without_effect(bert_directory, rows, graph, augmenter, tmp_path):
    with pytest.raises(karna.KarnaError, match="knowledge_form has no effect"):
        create_trainer(bert_directory, tmp_path, rows, knowledge_form="score")
    with pytest.raises(karna.KarnaError, match="unfitted"):
        create_trainer(bert_directory, tmp_path, rows, augmenter=Augmenter(graph), calibrate=False)
    with pytest.raises(karna.KarnaError, match="no edge matches"):
        create_trainer(bert_directory, tmp_path, rows, augmenter=augmenter)


def test_untrained_language_model_takes_a_graph_score_or_phrases(linked_rows, augmenter, tmp_path):
    for component in create_language_model("llama"):
        component.save_pretrained(tmp_path / "base")
    answer = karna.pipeline(tmp_path / "base", conceptnet=augmenter.graph)(linked_rows[0])
    assert answer["evidence"] == augmenter.augment(linked_rows[:1])[0]["knowledge"]

    trainer = create_trainer(tmp_path / "base", tmp_path / "out", eval_rows=linked_rows[:100], augmenter=augmenter)
    trainer.fit_calibration()
    assert karna.pipeline(trainer.model).evaluate(linked_rows[100:])["accuracy"] == 1
