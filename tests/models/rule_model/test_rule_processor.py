"""The rule head's settings and explanations."""

import re

import pytest

import karna
from karna import KarnaError
from karna.models.rule_model import RuleSettings, rule_inputs
from tests.helpers import create_trainer, train_and_save_model

ROW = {"context": "The puppy was not happy.", "choices": ["The dog smiled.", "It never ate."]}


@pytest.mark.parametrize("max_micro_batch_size", [rule_inputs.MAX_MICRO_BATCH_SIZE, 1], ids=["whole", "split"])
def test_explanation_sums_to_logit(mined_rules_directory, rows, tmp_path, monkeypatch, max_micro_batch_size):
    monkeypatch.setattr(rule_inputs, "MAX_MICRO_BATCH_SIZE", max_micro_batch_size)
    train_and_save_model(mined_rules_directory, tmp_path, rows, head_settings={"relations": ["coreference"]})
    pipe = karna.pipeline(tmp_path)
    answer, rules_by_choice = pipe(ROW), pipe.explain(**ROW)
    contribution_sums = [sum(rule["contribution"] for rule in rules) for rules in rules_by_choice]
    assert contribution_sums == pytest.approx(answer.logits, abs=1e-5)
    assert re.fullmatch(r"puppy → dog \(coreference\): \+\d\.\d\d", answer["evidence"][0][0])
    assert {rule["relation"] for rule in rules_by_choice[0]} == {"coreference", "prior", "style"}


def test_saved_model_explains_new_story_on_every_level(sentence_rules_directory, rows, tmp_path):
    train_and_save_model(sentence_rules_directory, tmp_path / "trained", rows)
    pipe = karna.pipeline(tmp_path / "trained")
    row = {"context": "Tom felt hungry. He sat down.", "choices": ["He went to a small restaurant.", "He wept."]}
    rules_by_choice = pipe.explain(**row)
    contribution_sums = [sum(rule["contribution"] for rule in rules) for rules in rules_by_choice]
    assert contribution_sums == pytest.approx(pipe(row).logits, abs=1e-4)
    assert {(rule["antecedent"], rule["consequent"], rule["relation"]) for rule in rules_by_choice[0]} >= {
        ("hungry", "go restaurant", "conceptnet_events"),
        ("He sat down.", row["choices"][0], "sentence_outlook"),
        ("", row["choices"][0], "prior"),
    }


def test_evidence_merges_duplicates_and_ends_with_style(mined_rules_directory, rows, tmp_path):
    train_and_save_model(mined_rules_directory, tmp_path, rows, head_settings={"relations": ["coreference"]})
    pipe = karna.pipeline(tmp_path)
    row = {"context": "A puppy saw a puppy.", "choices": ["The dog chased a dog.", "It slept."]}
    rules = pipe.explain(**row)[0]
    story, style = (sum(rule["contribution"] for rule in rules if bool(rule["antecedent"]) == has) for has in (1, 0))
    assert pipe(row)["evidence"][0] == [
        f"puppy → dog (coreference): {story:+.2f}",
        f"→ the choice alone (style): {style:+.2f}",
    ]


def test_pipeline_rejects_untrained_rule_model(mined_rules_directory):
    with pytest.raises(KarnaError, match="untrained"):
        karna.pipeline(mined_rules_directory)


@pytest.mark.parametrize(
    ("head_settings", "expected_message"),
    [
        ({"layout": "shared"}, "Unknown setting 'layout'"),
        ({"relations": ["sentimnet"]}, "Did you mean 'sentiment'"),
        ({"relations": []}, "relations.* is empty"),
        ({"gamma": 0}, "gamma.*greater than 0"),
        ({"dropout": 1}, "dropout.*less than 1"),
    ],
)
def test_rule_head_rejects_invalid_settings(mined_rules_directory, rows, tmp_path, head_settings, expected_message):
    with pytest.raises(KarnaError, match=expected_message):
        create_trainer(mined_rules_directory, tmp_path, rows, head_settings=head_settings)


def test_rule_settings_ignore_order_of_relations():
    assert RuleSettings.from_dict({"relations": ["sentiment", "mood"]}).relations == ["mood", "sentiment"]
