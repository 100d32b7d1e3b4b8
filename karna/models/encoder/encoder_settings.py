"""The encoder head's `head_settings`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from karna.settings import Settings

Fraction = Annotated[float, Interval(ge=0, lt=1)]


@dataclass(frozen=True)
class EncoderSettings(Settings):
    """The encoder head's settings, which a checkpoint stores. `docs/heads.md` explains them."""

    layout: Literal["joint", "shared"] = "joint"
    max_length: int | None = None
    """The most tokens in one window of the passage, its phrases, the question and one choice."""
    truncation: bool | None = None
    """Whether to drop the end of a passage that exceeds `max_length`, instead of reading it in windows."""
    knowledge_share: Fraction = 0.25
    """The largest fraction of `max_length` for a choice's phrases."""
    trailing_phrases: bool = True
    """Whether a choice's phrases follow it. Before the question, they shift its position by a different amount for
    each choice, which costs accuracy."""
    branch_share: Fraction = 0.25
    """In `shared`, the fraction of `max_length` that a window leaves for the question and the choice."""
    frame_passage: bool = True
    """In `shared`, whether the passage has its own `[CLS]` and `[SEP]`, which pretrained attention relies on."""
    question_prefix: bool | None = None
    """In `shared`, whether the question of a row with no passage is the prefix, which is encoded once."""
    include_question: bool = True
    question_segment: Literal["first", "second"] | None = None
    """The side of `[SEP]` that holds the question. Unset, it is the first, with the passage."""
    resolve_references: bool = True
    """Whether to spell out a choice such as "both A and B"."""
    dropout: Fraction | None = 0.0
    """None keeps the model's rate. Its noise can exceed the difference between two choices, and stall training."""
    attention_dropout: Fraction = 0.0
