"""The settings of the augmenter. A saved model stores them under these field names."""

from dataclasses import dataclass
from typing import Literal

from karna.settings import Settings


@dataclass(frozen=True)
class AugmenterSettings(Settings):
    """The keyword arguments of `Augmenter`.

    Args:
        templates: The name of a set in `TEMPLATES`, or a template with `{start}` and `{end}` for each relation.
            A field can name an English form, as in `{end:gerund}`.
        relations: The relations to use. By default, all that have a template.
        max_phrases: The maximum number of phrases for each choice.
        min_score: The minimum score of an edge.
        passage_links: Whether to use edges between a choice and the passage.
        question_links: Whether to use edges between a choice and the question.
        distinctive: Whether to ignore the terms that occur in every choice of a question.
        max_steps: The maximum number of edges in a path.
        hub_degree: The maximum degree of the middle term of a two-edge path.
        allow_offensive: Whether a phrase may contain an offensive term that is not in the input, or
            generalize about a sex, race, religion or nationality.
        version: The version of the matching and ranking. Models saved before karna 0.5 were trained with 1.
    """

    templates: Literal["natural", "grammatical", "paper"] | dict[str, str] = "natural"
    relations: list[str] | None = None
    max_phrases: int = 3
    min_score: float = 0.015
    passage_links: bool = True
    question_links: bool = True
    distinctive: bool = False
    max_steps: Literal[1, 2] = 1
    hub_degree: int = 200
    allow_offensive: bool = False
    version: Literal[1, 2] = 2
