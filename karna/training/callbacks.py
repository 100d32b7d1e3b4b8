"""Callbacks that stop training: on a non-finite loss, on SIGTERM, and when the metric stops improving."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate.utils import gather_object, reduce
from transformers import (
    EarlyStoppingCallback,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)

from karna.errors import KarnaError


class TrainingTerminated(SystemExit):
    """Raised by `train()` after SIGTERM, once the checkpoint is saved. The exit status is 143, as for the signal."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


class DivergenceCallback(TrainerCallback):
    """Checks the losses before each log, evaluation and save, since a check at every step would stall the GPU."""

    def __init__(self) -> None:
        self._loss_sum: torch.Tensor | None = None

    def add_loss(self, loss: torch.Tensor) -> None:
        """Include a detached `loss` in the next check."""
        self._loss_sum = loss if self._loss_sum is None else self._loss_sum + loss

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if control.should_log or control.should_evaluate or control.should_save:
            self.on_epoch_end(args, state, control)

    def on_epoch_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        loss_sum, self._loss_sum = self._loss_sum, None
        if loss_sum is not None and not reduce(loss_sum).isfinite():
            raise build_divergence_error("loss", args, state)


class TerminationCallback(TrainerCallback):
    """Implements `enable_jit_checkpoint`. Unlike the stock callback, it saves between steps, so resuming is exact.

    Args:
        save_checkpoint: Called in every process, before the first step that would follow SIGTERM in any process.
    """

    def __init__(self, save_checkpoint: Callable[[], None]) -> None:
        self._save_checkpoint = save_checkpoint
        self._has_received_signal = False

    @contextmanager
    def handle_sigterm(self) -> Iterator[None]:
        """Defer SIGTERM to the next step within the block."""
        previous_handler = signal.signal(signal.SIGTERM, self._record_signal)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous_handler)

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if any(gather_object([self._has_received_signal])):
            self._save_checkpoint()
            raise TrainingTerminated

    def _record_signal(self, *_: object) -> None:
        self._has_received_signal = True


class MultiDatasetEarlyStoppingCallback(EarlyStoppingCallback):
    """Ignores the evaluation sets that do not have the metric, about each of which the stock callback warns."""

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **kwargs: Any) -> None:
        if f"eval_{args.metric_for_best_model.removeprefix('eval_')}" in metrics:
            super().on_evaluate(args, state, control, metrics, **kwargs)


def add_early_stopping(trainer: Trainer) -> None:
    """Implement `early_stopping_patience`. Of several evaluation sets, the first one's accuracy is the default."""
    args: Any = trainer.args
    if args.early_stopping_patience:
        if isinstance(trainer.eval_dataset, dict) and args.metric_for_best_model == "accuracy":
            args.metric_for_best_model = f"{next(iter(trainer.eval_dataset))}_accuracy"
        trainer.add_callback(MultiDatasetEarlyStoppingCallback(args.early_stopping_patience))


def build_divergence_error(quantity: str, args: TrainingArguments, state: TrainerState) -> KarnaError:
    """Return the error for a `quantity`, the loss or the weights, that is not finite."""
    return KarnaError(
        f"The {quantity} became NaN or infinite by step {state.global_step}; no checkpoint was replaced. "
        f"Lower learning_rate (now {args.learning_rate:g}), or replace fp16 with bf16 or full precision."
    )
