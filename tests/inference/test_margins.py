"""The difference between two choices' terms."""

import pytest

from karna import KarnaError
from karna.inference.margins import compute_margin

KEYS = ("antecedent", "consequent", "relation", "contribution")
TERMS_BY_CHOICE = [
    [dict(zip(KEYS, term)) for term in terms]
    for terms in [
        [("rain", "dry", "mood", -1), ("", "tom", "style", 3), ("", "dry", "prior", 0.5)],
        [("rain", "wet", "mood", 1), ("rain", "wet", "mood", 1), ("", "tom", "style", 3)],
        [],
    ]
]


def test_margin_merges_duplicates_and_separates_story_from_style():
    margin = compute_margin(TERMS_BY_CHOICE, None)
    assert (margin["pair"], margin["margin"], margin["story"], margin["style"]) == ((1, 0), 2.5, 3, -0.5)
    assert [(rule["consequent"], rule["contribution"]) for rule in margin["story_rules"]] == [("wet", 2), ("dry", 1)]
    assert [rule["consequent"] for rule in margin["style_rules"]] == ["dry"]
    assert compute_margin(TERMS_BY_CHOICE, (2, 1))["margin"] == -5


@pytest.mark.parametrize("pair", [(0, 0), (0, 3), (-1, 0), (0, 1, 1), (0.0, 1), "01", 1])
def test_margin_rejects_invalid_pair(pair):
    with pytest.raises(KarnaError, match="from 0 to 2"):
        compute_margin(TERMS_BY_CHOICE, pair)
