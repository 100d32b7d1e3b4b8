"""Listing the mined rules of an antecedent."""

import pytest

from karna import KarnaError
from karna.models.rule_model.lookup import find_rules


def test_find_rules_lists_consequents_by_relation(mined_rules_directory):
    rules = find_rules(mined_rules_directory, "Knife", limit=2)
    assert rules["conceptnet"] == {"cut": 0.25}
    assert len(rules["similarity"]) == 2 and "knife" not in rules["similarity"]
    assert "association" not in rules


def test_find_rules_orders_events_in_time(sentence_rules_directory):
    assert find_rules(sentence_rules_directory, "hungry")["conceptnet_events"] == {"go restaurant": -0.75}
    assert find_rules(sentence_rules_directory, "go restaurant") == {"conceptnet_events": {"order food": -0.5}}


@pytest.mark.parametrize("antecedent", ["zxqv", " "])
def test_find_rules_rejects_unknown_antecedent(mined_rules_directory, antecedent):
    with pytest.raises(KarnaError, match="has no word or event"):
        find_rules(mined_rules_directory, antecedent)
