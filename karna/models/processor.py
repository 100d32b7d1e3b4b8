"""The half of a head that converts rows to tensors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import torch

from karna.errors import KarnaError
from karna.models.source import ModelSource
from karna.schema import Row
from karna.settings import Settings

Features = Mapping[str, Any]
"""One encoded question, whose keys each head defines. `truncated`, if present, is whether any text was dropped."""


class Processor(ABC):
    """Encodes and collates rows for one kind of model, which names it in its `processor_class` attribute.

    The model's `forward` takes the output of `collate`. It returns `logits` of shape `[questions, choices]`,
    with any finite value for a padded choice.

    Args:
        source: The directory or Hub id of the model.
        config: The model's `PreTrainedConfig`.
        settings: The head's settings, an instance of `settings_class`.
    """

    settings_class: ClassVar[type[Settings]] = Settings
    training_defaults: ClassVar[Mapping[str, Any]] = {}
    """The head's default optimizer, learning rate and so on, under their `TrainingArguments` names."""
    supports_zero_shot: ClassVar[bool] = False
    """Whether a model that was never fine-tuned for multiple choice can answer."""
    reads_knowledge: ClassVar[bool] = False
    """Whether the head reads a row's `knowledge`."""
    reads_other_columns: ClassVar[bool] = True
    """Whether it may read more than a row's texts and knowledge. A study then retrains when any column changes."""
    runs_in_bf16: ClassVar[bool] = False
    """Whether the head computes in bfloat16 by default, on a GPU that supports it."""
    row_dependent_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that most rows are unaffected by. Features list under `applied_settings` those that changed them."""
    groups_passages = False
    """Whether a batch is cheaper when it holds all the questions of a passage."""
    model_type_prefix = ""
    """Prepended to the saved `model_type`, so that transformers rejects weights that it would run incorrectly."""

    def __init__(self, source: ModelSource, config: Any, settings: Any) -> None:
        self.settings = settings

    @abstractmethod
    def encode(self, rows: Sequence[Row]) -> Sequence[Features]:
        """Return the features of each row."""

    @abstractmethod
    def collate(self, features: Sequence[Any]) -> dict[str, Any]:
        """Return the model's inputs for a batch of features."""

    def accept_batches(self, model: torch.nn.Module) -> AbstractContextManager[None]:
        """Return a context in which `model(**batch)` takes the output of `collate`. `model` may be wrapped."""
        return nullcontext()

    def evidence(self, features: Sequence[Any], output: Any) -> list[list[list[str]]]:
        """Return what each score is based on, per question and choice. `output` is the model's for `features`."""
        return [[[] for _ in logits] for logits in output.logits]

    def contributions(self, features: Any, output: Any) -> Sequence[Sequence[Mapping[str, Any]]]:
        """Return, for each choice of one question, terms whose `contribution` values sum to its logit."""
        raise KarnaError("This head's score is not a sum of rules. See the answer's `evidence`.")

    def adapt(self, model: Any) -> None:  # noqa: B027
        """Apply the settings to the loaded `PreTrainedModel`."""

    def prepare_training(self, model: Any) -> None:  # noqa: B027
        """Apply the settings that matter only in training to the `PreTrainedModel`."""

    def observe_training_rows(self, rows: Sequence[Row]) -> None:  # noqa: B027
        """Complete the `settings` that depend on the training rows, before any row is encoded."""

    def prepare_inference(self, model: Any) -> None:  # noqa: B027
        """Optimize a `PreTrainedModel` that a pipeline loaded, and whose weights no caller is expected to change."""

    def configure_runtime(self, device: torch.device, use_reference: bool) -> None:  # noqa: B027
        """Select the batch format for `device`. With `use_reference`, the model's own layers must run on it."""

    def save_pretrained(self, directory: str | Path) -> None:  # noqa: B027
        """Write the files that `__init__` reads into `directory`."""
