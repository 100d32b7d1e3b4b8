"""Reject, by name and before training, the `Trainer` settings that would fail or have no effect."""

import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from transformers import EarlyStoppingCallback, Trainer

from karna.errors import KarnaError, validate_names
from karna.models.scorer import Example, MultipleChoiceScorer
from karna.schema import Row
from karna.training.arguments import MultipleChoiceArguments
from karna.training.collator import has_soft_labels, has_weights
from karna.training.evaluation import list_score_names
from karna.training.rows import read_evaluation_datasets

_CASTS_WEIGHTS = "It would cast the weights in place, and they would be saved so. Use bf16 or fp16 mixed precision."
_PACKS_BATCHES = "The head packs its own batches."

# For each argument, the values that work and the reason that others do not.
_RESTRICTED_ARGUMENTS: dict[str, tuple[tuple[object, ...], str]] = {
    "bf16_full_eval": ((False,), _CASTS_WEIGHTS),
    "fp16_full_eval": ((False,), _CASTS_WEIGHTS),
    "dataloader_in_order": ((True,), "Logits are matched to rows by their order."),
    "eval_do_concat_batches": ((True,), "The metrics need one row of logits per question."),
    "eval_use_gather_object": ((False,), "The metrics need one row of logits per question."),
    "include_for_metrics": (([],), "compute_metrics receives the logits and the labels only."),
    "include_num_input_tokens_seen": (("no", "all"), _PACKS_BATCHES),
    "label_names": ((None, ["labels"]), "A row's label is its `label`."),
    "length_column_name": (("length",), _PACKS_BATCHES),
    "liger_kernel_config": ((None,), "Liger has no kernels for multiple-choice models."),
    "use_liger_kernel": ((False,), "Liger has no kernels for multiple-choice models."),
    "parallelism_config": ((None,), "A packed sequence cannot be split across devices. Use fsdp or deepspeed."),
}
_DEPENDENT_ARGUMENTS = {"activation_checkpointing_kwargs": "activation_checkpointing", "fsdp_config": "fsdp"}


def validate_arguments(args: MultipleChoiceArguments) -> None:
    """Reject the values of `args` that work with no head and no dataset."""
    if not isinstance(args, MultipleChoiceArguments):
        raise KarnaError("Pass args=karna.MultipleChoiceArguments(...): it takes every TrainingArguments field.")
    for name, (supported_values, reason) in _RESTRICTED_ARGUMENTS.items():
        if getattr(args, name) not in supported_values:
            raise _build_unsupported_error(name, getattr(args, name), reason)
    if args.accelerator_config.dispatch_batches:
        raise _build_unsupported_error(
            "accelerator_config.dispatch_batches", True, "Each process must collate its own packed batch."
        )
    if not args.accelerator_config.even_batches:
        raise _build_unsupported_error(
            "accelerator_config.even_batches", False, "Every process must run the same number of questions."
        )
    if args.fp16 and args.device.type == "cpu":
        raise _build_unsupported_error("fp16", True, "It needs a GPU. Use bf16 on a CPU.")
    if args.dataloader_num_workers == 0:
        for name in ("dataloader_persistent_workers", "dataloader_multiprocessing_context"):
            if getattr(args, name):
                raise _build_unsupported_error(name, getattr(args, name), "It needs dataloader_num_workers above 0.")
    for name, switch_name in _DEPENDENT_ARGUMENTS.items():
        if getattr(args, name) and not getattr(args, switch_name):
            raise _build_unsupported_error(name, getattr(args, name), f"It has no effect without {switch_name}.")


def validate_training_arguments(args: MultipleChoiceArguments, row_count: int, has_eval_dataset: bool) -> None:
    """Reject the values of `args`, which has no field unset, that cannot train on `row_count` rows."""
    if args.train_sampling_strategy not in ("random", "sequential"):
        raise _build_unsupported_error("train_sampling_strategy", args.train_sampling_strategy, _PACKS_BATCHES)
    if args.max_steps == 0:
        raise _build_unsupported_error("max_steps", 0, "No step would run.")
    if args.max_steps < 0 and not args.num_train_epochs:
        raise _build_unsupported_error("num_train_epochs", args.num_train_epochs, "No step would run.")
    if args.dataloader_drop_last and row_count < args.per_device_train_batch_size * args.world_size:
        raise _build_unsupported_error("dataloader_drop_last", True, f"It would drop all {row_count} rows.")
    if args.optim_args and args.optim in ("adamw_torch", "adamw_torch_fused", "adafactor"):
        raise _build_unsupported_error("optim_args", args.optim_args, "This optim does not read it.")
    if args.optim_target_modules and not args.optim.startswith(("galore", "apollo")):  # type: ignore[union-attr]
        raise _build_unsupported_error("optim_target_modules", args.optim_target_modules, "This optim ignores it.")
    if args.early_stopping_patience and not has_eval_dataset:
        raise _build_unsupported_error(
            "early_stopping_patience", args.early_stopping_patience, "It needs an eval_dataset."
        )
    if args.eval_on_start and not has_eval_dataset:
        raise _build_unsupported_error("eval_on_start", True, "It needs an eval_dataset.")
    if args.eval_strategy == "no":
        if args.load_best_model_at_end:
            raise _build_unsupported_error("load_best_model_at_end", True, "It needs an eval_strategy.")
        if args.save_strategy == "best":
            raise _build_unsupported_error("save_strategy", "best", "It needs an eval_strategy.")


def validate_trainer_options(options: Mapping[str, Any], args: MultipleChoiceArguments, rows: Sequence[Row]) -> None:
    """Reject the keyword arguments of `Trainer` that cannot take effect."""
    validate_names(options, inspect.signature(Trainer).parameters, "trainer option")
    if options.get("data_collator") is not None:
        raise KarnaError(
            "data_collator is not supported: the head's processor defines the format of a batch. Remove it, or "
            "override `collate` in a custom head."
        )
    for name in ("model_init", "compute_loss_func", "compute_metrics", "preprocess_logits_for_metrics"):
        if options.get(name) is not None and not callable(options[name]):
            raise KarnaError(f"{name} must be a function, got {options[name]!r:.80}.")
    for name in ("model_init", "optimizer_cls_and_kwargs"):
        if options.get(name) and any(options.get("optimizers") or ()):
            raise KarnaError(f"optimizers cannot be combined with {name}. Remove one of them.")
    needs_default_loss = args.label_smoothing_factor or has_soft_labels(rows) or has_weights(rows)
    if options.get("compute_loss_func") and needs_default_loss:
        raise KarnaError(
            "compute_loss_func receives one label index per question, so it would ignore label_smoothing_factor, "
            "soft labels and `weight`. Remove them, or override `compute_loss` instead."
        )


def validate_model_features(args: MultipleChoiceArguments, scorer: MultipleChoiceScorer, example: Example) -> None:
    """Reject the values of `args` that the head, which encoded `example`, does not support."""
    if args.activation_checkpointing and not scorer.model.supports_gradient_checkpointing:
        raise _build_unsupported_error("activation_checkpointing", True, "This model does not implement it.")
    token_count_mode = args.include_num_input_tokens_seen
    if token_count_mode != "no" and "input_ids" not in scorer.processor.collate([example.features]):
        raise _build_unsupported_error("include_num_input_tokens_seen", token_count_mode, "This head has no tokens.")
    if args.neftune_noise_alpha is not None:
        with wrap_setting_errors("neftune_noise_alpha"):
            scorer.model.get_input_embeddings()


def validate_best_metric(trainer: Trainer) -> None:
    """Check before training that `metric_for_best_model` will exist, unless the user's code can add metrics."""
    metric_name, callbacks = trainer.args.metric_for_best_model, trainer.callback_handler.callbacks
    stops_early = any(isinstance(callback, EarlyStoppingCallback) for callback in callbacks)
    if stops_early and (not metric_name or trainer.args.eval_strategy == "no"):
        raise KarnaError("callbacks: EarlyStoppingCallback needs metric_for_best_model and an eval_strategy.")
    packages = {type(source).__module__.partition(".")[0] for source in (trainer, *callbacks)}
    can_add_metrics = trainer.compute_metrics or packages - {"karna", "transformers"}
    if metric_name and trainer.eval_dataset is not None and not can_add_metrics:
        validate_metric_name(metric_name, list_score_names(read_evaluation_datasets(trainer.eval_dataset)))


def validate_metric_name(name: str, metric_names: Collection[str]) -> None:
    """Reject a `metric_for_best_model` that is not in `metric_names`, which have the prefix `eval_`."""
    valid_names = [metric_name.removeprefix("eval_") for metric_name in metric_names]
    validate_names([name.removeprefix("eval_")], valid_names, "metric_for_best_model")


@contextmanager
def wrap_setting_errors(*names: str) -> Iterator[None]:
    """Convert the error with which transformers rejects one of the settings `names` to a `KarnaError`."""
    try:
        yield
    except KarnaError:
        raise
    except (ValueError, TypeError, ImportError, RuntimeError, OSError) as error:
        cause = " ".join(str(error).split())
        raise KarnaError(f"Cannot train with {' and '.join(names) or 'these settings'}: {cause}") from error


def _build_unsupported_error(name: str, value: object, reason: str) -> KarnaError:
    return KarnaError(f"{name}={value!r} is not supported here. {reason}")
