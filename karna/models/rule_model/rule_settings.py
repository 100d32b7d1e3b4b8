"""The rule head's options. `examples/recipes/paper_rules.yaml` sets them as in the paper."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Gt, Interval

from karna.errors import KarnaError
from karna.settings import Settings


@dataclass(frozen=True)
class RuleSettings(Settings):
    """The `head_settings` of the rule head.

    Attributes:
        relations: The names of the relations to use. None selects all that were mined.
        negation: Whether negating one side of a narrative or sentiment rule reverses its cost.
        selection: How a hypothesis word's rules are weighted.
        gamma: The factor from distance to logit (eq. 16).
        offset: What is subtracted from each cost, so that length alone does not penalize a choice.
        length_power: The distance is divided by the choice's element count to this power: 0 sums, 1 averages.
        word_prior: Whether each word of a choice has a rule without an antecedent, computed from its features.
        style: Whether each token has such a rule too, computed from its n-grams. Neither type reads the passage.
        extra_features: Whether a word's sentence distance and negation are added to the features of Table 3.
        dropout: The dropout probability of the word features and n-grams.
        style_dropout: The probability that a training question is scored without its `prior` and `style` rules.
        story_evidence: Whether `evidence` lists merged rules that have an antecedent, or the largest of any type.
    """

    relations: list[str] | None = None
    negation: bool = True
    selection: Literal["attention", "minimum", "average"] = "attention"
    gamma: Annotated[float, Gt(0)] = 20.0
    offset: Literal["neutral", "half", "none"] = "neutral"
    length_power: float = 0.5
    word_prior: bool = True
    style: bool = True
    extra_features: bool = True
    dropout: Annotated[float, Interval(ge=0, lt=1)] = 0.2
    style_dropout: Annotated[float, Interval(ge=0, lt=1)] | None = None
    story_evidence: bool | None = None

    def __post_init__(self) -> None:
        if self.relations == []:
            raise KarnaError('head_settings["relations"] is empty. Name a relation, or omit it to use all.')
        if self.relations:
            # The order has no meaning, so it must affect neither tie-breaking nor a study's run keys.
            object.__setattr__(self, "relations", sorted(self.relations))
