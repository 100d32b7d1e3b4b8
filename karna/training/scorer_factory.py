"""Load the trainer's model, once or for each result of `model_init`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from transformers import PreTrainedTokenizerBase

from karna.errors import KarnaError
from karna.models.knowledge import AugmenterOverride
from karna.models.scorer import MultipleChoiceScorer
from karna.schema import Row
from karna.training.arguments import MultipleChoiceArguments
from karna.utils.files import PathLike

if TYPE_CHECKING:
    from peft import PeftConfig


@dataclass(frozen=True, repr=False)  # A generated repr would show `token`.
class ScorerFactory:
    """The arguments of `MultipleChoiceTrainer` that apply to every model that it loads."""

    augmenter: AugmenterOverride
    processing_class: PreTrainedTokenizerBase | None
    peft_config: "PeftConfig | None"
    revision: str | None
    token: str | bool | None
    model_kwargs: Mapping[str, Any] | None

    def create_scorer(
        self, model: PathLike | torch.nn.Module, args: MultipleChoiceArguments, train_rows: list[Row]
    ) -> MultipleChoiceScorer:
        """Load `model` with the head settings of `args`, its knowledge policy for `train_rows`, and its adapter."""
        self._validate_options(args)
        scorer = MultipleChoiceScorer(
            model,
            args.get_head_settings(),
            self.processing_class,
            revision=self.revision or args.model_revision,
            token=self.token,
            model_kwargs=self.model_kwargs,
        )
        scorer.knowledge = scorer.knowledge.resolve_for_training(self.augmenter, train_rows, args.knowledge_form)
        if scorer.knowledge.uses_graph_score and args.calibrate is False:
            raise KarnaError("calibrate=False would leave the graph score unfitted. Use knowledge_form phrases.")
        if peft_config := self.peft_config or args.get_peft_config():
            scorer.add_adapter(peft_config)
        return scorer

    def _validate_options(self, args: MultipleChoiceArguments) -> None:
        if self.processing_class is not None and not hasattr(self.processing_class, "save_pretrained"):
            raise KarnaError(f"processing_class must be a tokenizer, got {type(self.processing_class).__name__}.")
        if self.peft_config and args.use_peft:
            raise KarnaError("peft_config and use_peft both define the adapter. Remove one of them.")
        if self.revision and args.model_revision not in (None, self.revision):
            raise KarnaError(
                f"revision is {self.revision!r}, but model_revision is {args.model_revision!r}. Remove one of them."
            )
