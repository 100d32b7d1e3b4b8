"""Explain why one choice has a higher logit than another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypedDict

from karna.errors import KarnaError

# The terms are float32, so a smaller difference is the rounding error of terms that cancel.
_MIN_CONTRIBUTION = 1e-9


class MarginRule(TypedDict):
    """What one rule adds to a margin. A positive `contribution` favors the first choice of the pair."""

    antecedent: str
    consequent: str
    relation: str
    contribution: float


class Margin(TypedDict):
    """The difference between the logits of two choices.

    Attributes:
        pair: The indices of the two choices.
        margin: The first choice's logit minus the second's. It equals `story + style`.
        story: The sum of `story_rules`.
        style: The sum of `style_rules`.
        story_rules: The rules that have an antecedent, by descending magnitude.
        style_rules: The rules that read only the choices, by descending magnitude.
    """

    pair: tuple[int, int]
    margin: float
    story: float
    style: float
    story_rules: list[MarginRule]
    style_rules: list[MarginRule]


def compute_margin(terms_by_choice: Sequence[Sequence[Mapping[str, Any]]], pair: Sequence[int] | None) -> Margin:
    """Subtract the terms of one choice from those of another, and merge the terms of equal rules.

    Args:
        terms_by_choice: The result of `Processor.contributions`.
        pair: The indices of the two choices. None selects the highest logit and the second highest.

    Raises:
        KarnaError: If `pair` is not two different indices into `terms_by_choice`.
    """
    indices = range(len(terms_by_choice))
    if pair is None:
        pair = sorted(indices, key=lambda index: -sum(term["contribution"] for term in terms_by_choice[index]))[:2]
    is_index_sequence = isinstance(pair, Sequence) and all(isinstance(index, Integral) for index in pair)
    if not is_index_sequence or len(pair) != 2 or len(set(pair) & set(indices)) != 2:
        raise KarnaError(f"pair must be two different choice indices from 0 to {indices[-1]}, got {pair!r:.80}.")
    totals: dict[tuple[str, str, str], float] = defaultdict(float)
    for sign, index in zip((1, -1), pair):
        for term in terms_by_choice[index]:
            totals[term["antecedent"], term["consequent"], term["relation"]] += sign * term["contribution"]
    rules = [
        MarginRule(antecedent=antecedent, consequent=consequent, relation=relation, contribution=total)
        for (antecedent, consequent, relation), total in sorted(totals.items(), key=lambda item: -abs(item[1]))
        if abs(total) > _MIN_CONTRIBUTION
    ]
    story_rules = [rule for rule in rules if rule["antecedent"]]
    style_rules = [rule for rule in rules if not rule["antecedent"]]
    story, style = (sum(rule["contribution"] for rule in part) for part in (story_rules, style_rules))
    return Margin(
        pair=(pair[0], pair[1]),
        margin=story + style,
        story=story,
        style=style,
        story_rules=story_rules,
        style_rules=style_rules,
    )
