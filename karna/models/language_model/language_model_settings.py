"""The language-model head's `head_settings`."""

from dataclasses import dataclass
from typing import Any, Literal

from karna.models.encoder.encoder_settings import Fraction
from karna.settings import Settings


@dataclass(frozen=True)
class LanguageModelSettings(Settings):
    """The language-model head's settings, which a checkpoint stores. `docs/heads.md` explains them."""

    prompt: str | list[str] | None = None
    """A template with `{context}`, `{knowledge}`, `{question}` and `{choices}`, or one each for rows with and without
    a passage. If the second has `{context}`, it also takes short passages. Unset, it depends on the model."""
    choice_format: str = "- {choice}"
    """One line of `{choices}`, with `{choice}` and `{letter}`."""
    answer_format: str = "{choice}"
    """The text that is scored, with `{choice}` and `{letter}`."""
    chat_template: bool | None = None
    """Whether the prompt is a user's message. Unset, it is if the tokenizer has a chat template."""
    length_normalization: Literal["tokens", "characters", "none"] = "tokens"
    """The length that divides an answer's log-likelihood."""
    score_eos: bool | None = None
    """Whether an answer ends with the end-of-sequence token. Unset, it does for a text-to-text model."""
    num_fewshot: int | None = None
    """The number of solved examples before each question. Unset, it is all of `fewshot_data`."""
    fewshot_data: Any = None
    """Labeled rows, or a source whose train split has them. Unset, the trainer uses its training rows."""
    layout: Literal["joint", "shared"] = "joint"
    """In `shared`, a text-to-text model encodes a passage without its question. A causal model always does."""
    max_length: int | None = None
    """The most tokens in one prompt and one answer."""
    truncation: bool | None = None
    """Whether to drop the end of a passage that exceeds `max_length`, instead of reading it in windows."""
    knowledge_share: Fraction = 0.25
    """The largest fraction of `max_length` for the phrases of all choices."""
    resolve_references: bool = True
    """Whether to spell out a choice such as "both A and B"."""
    dropout: Fraction | None = 0.0
    """The rate of all dropout in training. None keeps the model's."""
