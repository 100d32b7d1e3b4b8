"""Convert the rule model's output to lists of rules that a person can read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import torch

from karna.models.rule_model.rule_inputs import EncodedChoice, RuleFeatures
from karna.rules.elements import Element, Level
from karna.rules.relations import Relation

_EVIDENCE_LINE_COUNT = 5


class LevelTerms(NamedTuple):
    """The rules between the elements of one level.

    Attributes:
        costs: Calibrated costs: `[questions, choices, hypothesis elements, rules]`. An element's rule 0 is its
            prior, and the rest are each premise element under each relation.
        weights: The selection weight of each rule, in the same shape.
        contributions: What each rule adds to the logit, in the same shape.
    """

    costs: torch.Tensor
    weights: torch.Tensor
    contributions: torch.Tensor


@dataclass(frozen=True)
class LogitTerms:
    """The terms that the logits of one micro-batch are the sum of.

    Attributes:
        levels: The rules of each level.
        style_contributions: What each token adds to the logit: `[questions, choices, tokens]`.
    """

    levels: dict[Level, LevelTerms]
    style_contributions: torch.Tensor

    def compute_logits(self) -> torch.Tensor:
        """Return the sum of each choice's terms: `[questions, choices]`."""
        return sum(
            (terms.contributions.sum((2, 3)) for terms in self.levels.values()), self.style_contributions.sum(2)
        )


class AppliedRule(TypedDict):
    """One term of a choice's logit. The `antecedent` of a `prior` or `style` rule is ""."""

    antecedent: str
    consequent: str
    relation: str
    cost: float
    weight: float
    contribution: float


@dataclass(frozen=True)
class ChoiceTerms:
    """The terms of one choice's logit, with the elements and relations that index them."""

    question: RuleFeatures
    choice: EncodedChoice
    relations: Mapping[Level, list[Relation]]
    levels: dict[Level, np.ndarray]
    """The fields of each `LevelTerms`, stacked: `[3, hypothesis elements, rules]`."""
    style_contributions: np.ndarray

    def list_rules(self, gamma: float, limit: int | None = None) -> list[AppliedRule]:
        """Return the `limit` rules of greatest magnitude. `gamma` converts a style contribution to a cost."""
        rules = [
            AppliedRule(
                antecedent="",
                consequent=token,
                relation="style",
                cost=-contribution / gamma,
                weight=1.0,
                contribution=contribution,
            )
            for token, contribution in zip(self.choice.tokens, self.style_contributions.tolist())
            if contribution
        ]
        for level, terms in self.levels.items():
            rules += self._iter_level_rules(level, terms, limit)
        return _select_largest(rules, limit)

    def list_evidence(self, gamma: float) -> list[str]:
        """Return the largest rules of any type."""
        template = "{antecedent} → {consequent} ({relation}): cost {cost:.2f}, weight {weight:.2f}"
        return [template.format(**rule).strip() for rule in self.list_rules(gamma, _EVIDENCE_LINE_COUNT)]

    def list_story_evidence(self) -> list[str]:
        """Return the largest rules that have an antecedent, with duplicates merged, and then the sum of the others."""
        rule_count = _EVIDENCE_LINE_COUNT - 1
        rules: list[AppliedRule] = []
        style = self.style_contributions.sum()
        for level, (costs, weights, contributions) in self.levels.items():
            style += contributions[:, 0].sum()
            relation_count = len(self.relations[level])
            antecedent_indices = _find_first_occurrences(self.question["premise"][level])
            rule_indices = 1 + (antecedent_indices[:, None] * relation_count + np.arange(relation_count)).ravel()
            consequent_indices = _find_first_occurrences(self.choice.elements[level])
            unpadded_contributions = contributions[: len(consequent_indices), 1 : 1 + len(rule_indices)]
            merged_contributions = np.zeros_like(contributions)
            np.add.at(merged_contributions, np.ix_(consequent_indices, rule_indices), unpadded_contributions)
            rules += self._iter_level_rules(level, np.stack([costs, weights, merged_contributions]), rule_count)
        template = "{antecedent} → {consequent} ({relation}): {contribution:+.2f}"
        lines = [template.format(**rule) for rule in _select_largest(rules, rule_count)]
        return [*lines, f"→ the choice alone (style): {style:+.2f}"] if style else lines

    def _iter_level_rules(self, level: Level, terms: np.ndarray, limit: int | None) -> Iterator[AppliedRule]:
        for element_index, rule_index in _find_largest_indices(terms[-1], limit):
            antecedent, relation_name = "", "prior"
            if rule_index:
                premise_index, relation_index = divmod(rule_index - 1, len(self.relations[level]))
                antecedent = _format_element(self.question["premise"][level][premise_index])
                relation_name = self.relations[level][relation_index].name
            cost, weight, contribution = terms[:, element_index, rule_index].tolist()
            yield AppliedRule(
                antecedent=antecedent,
                consequent=_format_element(self.choice.elements[level][element_index]),
                relation=relation_name,
                cost=cost,
                weight=weight,
                contribution=contribution,
            )


def iter_choice_terms(
    questions: Sequence[RuleFeatures], terms: LogitTerms, relations: Mapping[Level, list[Relation]]
) -> Iterator[ChoiceTerms]:
    """Yield the terms of each choice of each question of one micro-batch."""
    levels = {level: torch.stack(tensors, 2).detach().float().cpu().numpy() for level, tensors in terms.levels.items()}
    style_contributions = terms.style_contributions.detach().float().cpu().numpy()
    for question_index, question in enumerate(questions):
        for choice_index, choice in enumerate(question["choices"]):
            index = (question_index, choice_index)
            choice_levels = {level: arrays[index] for level, arrays in levels.items()}
            yield ChoiceTerms(question, choice, relations, choice_levels, style_contributions[index])


def _select_largest(rules: list[AppliedRule], limit: int | None) -> list[AppliedRule]:
    return sorted(rules, key=lambda rule: -abs(rule["contribution"]))[:limit]


def _find_first_occurrences(elements: list[Element]) -> np.ndarray:
    """Return, for each element, the index of the first one that is formatted alike."""
    first_indices: dict[str, int] = {}
    return np.array(
        [first_indices.setdefault(_format_element(element), index) for index, element in enumerate(elements)], int
    )


def _find_largest_indices(matrix: np.ndarray, limit: int | None) -> Iterator[tuple[int, int]]:
    """Yield the row and column of the `limit` nonzero entries of greatest magnitude. Earlier entries win ties."""
    magnitudes = abs(matrix).ravel()
    threshold = np.partition(magnitudes, -limit)[-limit] if limit and limit < magnitudes.size else 0
    candidates = np.flatnonzero((magnitudes >= threshold) & (magnitudes > 0))
    order = np.argsort(-magnitudes[candidates], kind="stable")[:limit]
    for flat_index in candidates[order].tolist():
        yield divmod(flat_index, matrix.shape[1])


def _format_element(element: Element) -> str:
    return f"not {element.lemma}" if element.is_negated and element.kind != "sentence" else element.lemma
