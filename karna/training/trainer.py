"""One trainer for every head."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader
from transformers import PreTrainedTokenizerBase, set_seed
from transformers.trainer_pt_utils import nested_numpify
from transformers.trainer_utils import BestRun, EvalLoopOutput, TrainOutput

from karna.data.splits import split_by_passage
from karna.errors import KarnaError
from karna.inference.overlap import find_trained_rows, record_training_rows, save_question_hashes
from karna.models.cpu_kernels import use_training_kernels
from karna.models.knowledge import AugmenterOverride
from karna.models.loading import unwrap_model
from karna.models.scorer import Example
from karna.schema import Row
from karna.training.arguments import DEFAULT_TRAINING_ARGUMENTS, MultipleChoiceArguments
from karna.training.calibration_fitting import fit_calibration
from karna.training.callbacks import DivergenceCallback, add_early_stopping
from karna.training.checkpointing import CheckpointingTrainer
from karna.training.collator import LabeledCollator, compute_mean_weight
from karna.training.distributed import configure_fsdp
from karna.training.evaluation import (
    compute_custom_scores,
    compute_scores,
    count_truncated,
    get_best_scores,
    mask_padded_choices,
    select_scalars,
)
from karna.training.history import TrainingHistory
from karna.training.internals import disable_data_parallel, release_global_precision
from karna.training.loss import compute_loss_sum
from karna.training.model_card import write_model_card
from karna.training.rows import (
    RowSource,
    read_evaluation_datasets,
    read_evaluation_rows,
    read_first_rows,
    read_training_rows,
)
from karna.training.run_config import describe_adapter, describe_optimizer, hash_values
from karna.training.sampler import GroupSampler
from karna.training.scorer_factory import ScorerFactory
from karna.training.threads import restore_thread_count
from karna.training.validation import (
    validate_arguments,
    validate_best_metric,
    validate_model_features,
    validate_trainer_options,
    validate_training_arguments,
    wrap_setting_errors,
)
from karna.utils.allocator import retain_memory
from karna.utils.attributes import override_attributes
from karna.utils.files import PathLike
from karna.utils.model_directory import validate_model_directory

if TYPE_CHECKING:
    from peft import PeftConfig

logger = logging.getLogger(__name__)

Batch = dict[str, Any]
_INTEGRATION_ARGUMENTS = ("report_to", "push_to_hub", "fsdp", "deepspeed", "torch_compile_backend")
_MIN_CALIBRATION_ROW_COUNT = 50  # With fewer rows, a fitted temperature is no more reliable than none.


class MultipleChoiceTrainer(CheckpointingTrainer):
    """A `transformers.Trainer` for multiple-choice questions, which takes rows of text and a model of any head.

    Args:
        model: A Hub id, a directory, or a model object, which can be a subclass, a PEFT model or compiled.
        args: The training arguments. An unset one comes from the checkpoint, then from the head.
        train_dataset: The training rows. A `label` is an index or a probability per choice, and `weight` is optional.
        eval_dataset: The validation rows, or a dict of several sets of them. The calibration is fitted on them.
        augmenter: The source of knowledge. None uses the checkpoint's, and False trains without one.
        processing_class: The tokenizer, for a model that was not saved with one.
        model_init: In place of `model`, a function that returns it. It is called for each `train()`, with the trial
            of `hyperparameter_search` if it has a parameter.
        peft_config: The adapter to train instead of all weights.
        revision: The branch, tag or commit of a Hub model.
        token: The Hub token for loading the model.
        model_kwargs: Keyword arguments for `from_pretrained`.
        **trainer_options: Other keyword arguments of `transformers.Trainer`, such as `callbacks`.

    Raises:
        KarnaError: If a row is invalid, or a setting cannot take effect.

    Example:
        >>> data = karna.load_dataset("quiz.csv")
        >>> args = karna.MultipleChoiceArguments(output_dir="runs/quiz")
        >>> trainer = karna.MultipleChoiceTrainer("FacebookAI/roberta-base", args, data["train"])
        >>> trainer.train()
        >>> trainer.save_model()
    """

    loss_is_scaled_for_ga = True
    train_dataset: list[Example] | None
    eval_dataset: Any  # Users can replace it with any `RowSource`, or a dict of them.

    def __init__(
        self,
        model: PathLike | torch.nn.Module | None = None,
        args: MultipleChoiceArguments | None = None,
        train_dataset: RowSource | None = None,
        eval_dataset: RowSource | Mapping[str, RowSource] | None = None,
        *,
        augmenter: AugmenterOverride = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        model_init: Callable[..., PathLike | torch.nn.Module] | None = None,
        peft_config: "PeftConfig | None" = None,
        revision: str | None = None,
        token: str | bool | None = None,
        model_kwargs: Mapping[str, Any] | None = None,
        **trainer_options: Any,
    ) -> None:
        args = args or MultipleChoiceArguments()
        validate_arguments(args)
        if (model is None) == (model_init is None):
            raise KarnaError("Pass either model or model_init, and not both.")
        rows = [] if train_dataset is None else read_training_rows(train_dataset, args.max_train_samples)
        eval_rows = None if eval_dataset is None else read_evaluation_datasets(eval_dataset, args.max_eval_samples)
        validate_trainer_options({**trainer_options, "model_init": model_init}, args, rows)
        if rows:
            validate_model_directory(Path(args.output_dir), overwrite=True)

        self._scorer_factory = ScorerFactory(augmenter, processing_class, peft_config, revision, token, model_kwargs)
        self.model_init = model_init
        self.args = args
        self.eval_dataset = eval_rows
        self._labeled_rows = rows
        self._load_model(model, trial=None)
        self.data_description: dict[str, object] = {"training_questions": len(self._train_rows)}
        """What the model card states about the data."""

        if self.args.n_gpu > 1:
            logger.warning("Using one GPU of %d. To use them all, start with `accelerate launch`.", self.args.n_gpu)
            disable_data_parallel(self.args)
        trainer_options |= {"data_collator": self.data_collator, "processing_class": self.processing_class}
        with wrap_setting_errors(*(name for name in _INTEGRATION_ARGUMENTS if getattr(args, name))):
            super().__init__(
                self.scorer.model,
                self.args,
                train_dataset=self.train_dataset,
                eval_dataset=eval_rows,
                **trainer_options,
            )
        self.model_init = model_init
        self._custom_optimizer_settings = describe_optimizer(self.optimizer, self.optimizer_cls_and_kwargs)
        self._sampler = GroupSampler()
        self._divergence_callback = DivergenceCallback()
        self.add_callback(self._sampler)
        self.add_callback(self._divergence_callback)
        add_early_stopping(self)
        self._configure_runtime()

    def _load_model(self, model: PathLike | torch.nn.Module | None, trial: Any) -> None:
        """Load `model`, or the result of `model_init`, and set every attribute that depends on it."""
        set_seed(self.args.seed)  # A new classifier or adapter is initialized at random.
        model = self.call_model_init(trial) if model is None else model
        self.scorer = scorer = self._scorer_factory.create_scorer(model, self.args, self._labeled_rows)
        self._train_rows, self._held_out_rows = self._labeled_rows, list[Row]()
        if self._train_rows and self.eval_dataset is None and self._requires_calibration:
            self._train_rows, self._held_out_rows = split_by_passage(self._labeled_rows)
            logger.info("There is no eval_dataset: holding out %d questions to calibrate.", len(self._held_out_rows))
        scorer.processor.observe_training_rows(self._train_rows)
        scorer.config.head_settings = asdict(scorer.processor.settings)
        self.args = args = self.args.with_defaults(scorer.training_defaults)
        if args.bf16 is None and args.mixed_precision == "no" and scorer.prefers_bf16(args.device):
            args.bf16, args.mixed_precision = True, "bf16"
        self._history = TrainingHistory.load(scorer)  # before `scorer.config` describes this run
        self.processing_class = scorer.processor
        self.data_collator = LabeledCollator(scorer.processor)
        self.train_dataset = None
        self._eval_examples: dict[str | None, list[Example]] = {}
        self._scores_by_step: dict[int, dict[str, dict[str, float]]] = {}
        self._parameter_count = unwrap_model(scorer.model).num_parameters(exclude_embeddings=True)
        self._record_training_arguments()
        if self._train_rows:
            validate_training_arguments(args, len(self._train_rows), self.eval_dataset is not None)
            augmented_rows = scorer.knowledge.apply_to_training_rows(self._train_rows)
            self.train_dataset = self._encode_rows(augmented_rows, is_calibrated=False)

    @property
    def _requires_calibration(self) -> bool:
        return bool(self.args.calibrate) or self.scorer.knowledge.uses_graph_score

    def _record_training_arguments(self) -> None:
        values = self.args.to_dict()
        self.scorer.config.training_arguments = {name: values[name] for name in DEFAULT_TRAINING_ARGUMENTS}

    def _encode_rows(self, rows: list[Row], is_calibrated: bool = True) -> list[Example]:
        examples = self.scorer.encode(rows, is_calibrated)
        if truncated_count := count_truncated(examples):
            logger.info("Truncated %d of %d questions to max_length.", truncated_count, len(rows))
        return examples

    def create_accelerator_and_postprocess(self) -> None:
        release_global_precision(self.args.mixed_precision)
        super().create_accelerator_and_postprocess()
        self._accelerator_precision = self.accelerator.mixed_precision
        # A blocking copy makes the host wait for the previous step. On `mps`, an asynchronous one reads freed memory.
        self.accelerator.dataloader_config.non_blocking = self.args.device.type == "cuda"
        if self.args.fsdp and not self.is_fsdp_enabled:
            raise KarnaError("fsdp needs several GPU processes. Start them with `accelerate launch`, or remove fsdp.")
        if self.is_fsdp_enabled:
            configure_fsdp(self.accelerator.state.fsdp_plugin, self.scorer.model)

    def _configure_runtime(self) -> None:
        # Creating another trainer or its arguments changes the state that all accelerators share.
        if getattr(self.accelerator.state, "mixed_precision", None) != self._accelerator_precision:
            self.create_accelerator_and_postprocess()
        self.scorer.configure_runtime(self.args.device, self.is_sharded)

    def train(
        self,
        resume_from_checkpoint: str | Path | bool | None = None,
        trial: Any = None,
        ignore_keys_for_eval: list[str] | None = None,
    ) -> TrainOutput:
        """Train the model, and then call `fit_calibration`.

        Args:
            resume_from_checkpoint: A checkpoint, or True for the last one in `output_dir` if there is one.
                The default is `args.resume_from_checkpoint`.
            trial: The trial of `hyperparameter_search`.
            ignore_keys_for_eval: Unused, since only the logits are gathered.

        Returns:
            The last step, the mean loss and the speed metrics.

        Raises:
            KarnaError: If `output_dir` is in use, the checkpoint is from another run, or training diverges.
            TrainingTerminated: After SIGTERM, if `args.enable_jit_checkpoint` is set.
        """
        if self.model_init:
            self._reload_model(trial)
        self._configure_runtime()
        validate_model_features(self.args, self.scorer, self._get_train_examples()[0])
        validate_best_metric(self)
        self._record_training_arguments()
        record_training_rows(self.scorer, self._train_rows)
        self.scorer.config.calibration = None  # It was fitted to the initial weights.
        self._eval_examples.clear()
        self._scores_by_step.clear()
        if is_cpu := self.args.device.type == "cpu":
            restore_thread_count()
        with (
            override_attributes(self, model_init=self.model_init and (lambda: self.scorer.model)),
            retain_memory(is_cpu),
        ):
            output = super().train(resume_from_checkpoint, trial, ignore_keys_for_eval)
        if self.args.load_best_model_at_end and self.state.best_model_checkpoint:
            self._scores_by_step = {self.state.global_step: {"eval": get_best_scores(self.state)}}
        if self.args.calibrate is not False:
            row_count = len(self._get_calibration_rows())
            if self._requires_calibration or row_count >= _MIN_CALIBRATION_ROW_COUNT:
                self.fit_calibration()
        return output

    def fit_calibration(self) -> None:
        """Fit the temperature, and the graph score if the model has one, without changing the weights.

        They are fitted on `eval_dataset`, or else on a held-out tenth of the training passages. Each of those rows is
        later scored by a fit that excluded its passage, so its metrics are cross-validated. `train` calls this.
        Call it instead of `train` for a model that is trained already, or for a language model.
        """
        rows, scorer = self._get_calibration_rows(), self.scorer
        logits = np.zeros((0, 1))
        if rows:
            with override_attributes(self.callback_handler, callbacks=[]):  # They would count it as an evaluation.
                dataloader = self._build_eval_dataloader(scorer.encode(rows, is_calibrated=False))
                logits = self._gather_logits(dataloader, "Calibration").predictions
        else:
            logger.warning("There is no labeled row that the model has not trained on. Pass some as eval_dataset.")
        scorer.config.calibration = fit_calibration(rows, logits, scorer.knowledge.graph_features, self._train_rows)
        logger.info(
            "Calibrated on %d questions: temperature %.2f.", len(rows), scorer.config.calibration.overall.temperature
        )
        if scorer.config.is_trained or scorer.processor.supports_zero_shot:
            scorer.mark_trained()
        # The model card must not state a score that the new terms change.
        for scores in self._scores_by_step.get(self.state.global_step, {}).values():
            for name in list(scores) if scorer.knowledge.uses_graph_score else ("loss", "calibration_error"):
                scores.pop(name, None)

    def _get_calibration_rows(self) -> list[Row]:
        rows = self._held_out_rows
        if self.eval_dataset is not None:
            row_sets = read_evaluation_datasets(self.eval_dataset)
            rows = list(chain(*row_sets.values())) if isinstance(row_sets, dict) else row_sets
        is_trained = find_trained_rows(rows, self.scorer) if rows else []
        return [row for row, is_skipped in zip(rows, is_trained) if row["label"] is not None and not is_skipped]

    def _reload_model(self, trial: Any) -> None:
        # `Trainer` applies a trial's values only after `model_init`, and casts each to the type of the current value.
        for name in ("learning_rate", "max_grad_norm", "num_train_epochs", "warmup_steps", "weight_decay"):
            setattr(self.args, name, float(getattr(self.args, name)))
        self._hp_search_setup(trial)
        self._load_model(None, trial)
        self.model = self.scorer.model

    def hyperparameter_search(
        self,
        hp_space: Callable[[Any], dict[str, Any]] | None = None,
        compute_objective: Callable[[dict[str, float]], float] | None = None,
        n_trials: int = 20,
        direction: str | list[str] = "minimize",
        *args: Any,
        **kwargs: Any,
    ) -> BestRun | list[BestRun]:
        """Run `Trainer.hyperparameter_search`. By default it minimizes the loss, or maximizes the accuracy."""
        if not self.model_init:
            raise KarnaError("hyperparameter_search needs a new model per trial. Pass model_init instead of model.")
        if compute_objective is None:  # The stock default sums all metrics, including the counts.
            if not isinstance(self.eval_dataset, list) or not isinstance(direction, str):
                raise KarnaError("Pass compute_objective, or one eval_dataset and one direction.")
            compute_objective = itemgetter("eval_accuracy" if direction == "maximize" else "eval_loss")
        return super().hyperparameter_search(hp_space, compute_objective, n_trials, direction, *args, **kwargs)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        with wrap_setting_errors("optimizer_cls_and_kwargs" if self.optimizer_cls_and_kwargs else "optim"):
            return super().create_optimizer(*args, **kwargs)

    def create_scheduler(self, *args: Any, **kwargs: Any) -> torch.optim.lr_scheduler.LRScheduler:
        with wrap_setting_errors("lr_scheduler_type", "lr_scheduler_kwargs"):
            return super().create_scheduler(*args, **kwargs)

    def _get_train_examples(self) -> list[Example]:
        if not self.train_dataset:
            raise KarnaError("There is nothing to train on. Pass train_dataset.")
        return self.train_dataset

    def get_train_dataloader(self) -> DataLoader:
        examples = self._get_train_examples()
        rows = [example.row for example in examples]
        self._sampler.set_rows(rows, self._train_batch_size, self.scorer.processor.groups_passages)
        return self._build_dataloader(
            examples,
            batch_size=self._train_batch_size,
            collate_fn=replace(self.data_collator, mean_weight=compute_mean_weight(rows)),
            sampler=None if self.args.train_sampling_strategy == "sequential" else self._sampler,
            drop_last=self.args.dataloader_drop_last,
            persistent_workers=self.args.dataloader_persistent_workers,
        )

    def get_eval_dataloader(self, eval_dataset: RowSource | str | None = None) -> DataLoader:
        if eval_dataset is not None and not isinstance(eval_dataset, str):
            return self._build_eval_dataloader(self._encode_rows(read_evaluation_rows(eval_dataset)))
        if self.eval_dataset is None:
            raise KarnaError("There is nothing to evaluate on. Pass eval_dataset.")
        if not self.is_in_train or eval_dataset not in self._eval_examples:  # Encode once per training run.
            dataset = self.eval_dataset if eval_dataset is None else self.eval_dataset[eval_dataset]
            self._eval_examples[eval_dataset] = self._encode_rows(read_evaluation_rows(dataset))
        return self._build_eval_dataloader(self._eval_examples[eval_dataset])

    def get_test_dataloader(self, test_dataset: RowSource) -> DataLoader:
        return self._build_eval_dataloader(self._encode_rows(read_first_rows(test_dataset, "test_dataset")))

    def _build_eval_dataloader(self, examples: list[Example]) -> DataLoader:
        self._configure_runtime()
        return self._build_dataloader(examples, batch_size=self.args.eval_batch_size, collate_fn=self.data_collator)

    def _build_dataloader(self, examples: Any, **options: Any) -> DataLoader:
        dataloader = DataLoader(
            examples,
            num_workers=self.args.dataloader_num_workers,
            prefetch_factor=self.args.dataloader_prefetch_factor,
            multiprocessing_context=self.args.dataloader_multiprocessing_context,
            pin_memory=self.args.dataloader_pin_memory and self.args.device.type == "cuda",
            generator=torch.Generator(),  # Drawing from dropout's generator would make a resumed run differ.
            **options,
        )
        return self.accelerator.prepare(dataloader)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device
    ) -> tuple[list[Batch], int]:
        """Return the batches of one update and their question count, which is equal in all processes."""
        batches = list(islice(epoch_iterator, num_batches))
        question_count = sum(len(batch["labels"]) for batch in batches)
        return batches, question_count * (self.args.world_size if self.args.average_tokens_across_devices else 1)

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: int | torch.Tensor | None = None,
    ) -> torch.Tensor | tuple[torch.Tensor, Any]:
        """Return the batch's weighted cross-entropy, divided by the number of questions in the update."""
        logits, output = self.scorer.compute_logits(model, inputs)
        labels = inputs["labels"]
        if self.compute_loss_func:
            masked_output = replace(output, logits=logits)
            loss = self.compute_loss_func(masked_output, labels, num_items_in_batch=num_items_in_batch)
        else:
            loss_sum = compute_loss_sum(logits, inputs, self.args.label_smoothing_factor)
            loss = loss_sum / (len(labels) if num_items_in_batch is None else num_items_in_batch)
        if self.args.world_size > 1 and self.args.average_tokens_across_devices and num_items_in_batch is not None:
            loss = loss * self.args.world_size  # The count is over all processes, and their gradients are averaged.
        return (loss, output) if return_outputs else loss

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        # A subclass's `compute_loss` can call the model.
        with self.scorer.processor.accept_batches(self.model), use_training_kernels(self.model):
            loss = super().training_step(*args, **kwargs)
        self._divergence_callback.add_loss(loss)
        return loss

    def floating_point_ops(self, inputs: Batch) -> int:
        """Return the stock estimate, without counting the parameters at every step."""
        return 6 * inputs["input_ids"].numel() * self._parameter_count if "input_ids" in inputs else 0

    def prediction_step(
        self, model: torch.nn.Module, inputs: Batch, *_: Any, **__: Any
    ) -> tuple[None, torch.Tensor, torch.Tensor]:
        inputs = send_to_device(inputs, self.args.device)
        with torch.no_grad(), self.compute_loss_context_manager():
            logits, _output = self.scorer.compute_logits(model, inputs)
        return None, logits, inputs["labels"]

    def evaluation_loop(
        self, dataloader: DataLoader, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any
    ) -> EvalLoopOutput:
        """Gather all logits, and compute karna's metrics from them and then those of `compute_metrics`."""
        output = self._gather_logits(dataloader, *args, metric_key_prefix=metric_key_prefix, **kwargs)
        examples: Any = dataloader.dataset
        predictions = mask_padded_choices(output.predictions, examples)
        scores = compute_scores(predictions, examples)
        labels = torch.from_numpy(output.label_ids)
        if self.preprocess_logits_for_metrics:
            predictions = nested_numpify(self.preprocess_logits_for_metrics(torch.from_numpy(predictions), labels))
        if scores and self.compute_metrics and not self.args.prediction_loss_only:
            is_batched = self.args.batch_eval_metrics
            custom_scores = compute_custom_scores(self.compute_metrics, predictions, output.label_ids, is_batched)
            scores |= {name.removeprefix(f"{metric_key_prefix}_"): value for name, value in custom_scores.items()}
        if scores:
            self._scores_by_step.setdefault(self.state.global_step, {})[metric_key_prefix] = select_scalars(scores)
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        return output._replace(predictions=predictions, metrics=output.metrics | metrics)

    def _gather_logits(self, dataloader: DataLoader, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        with (
            override_attributes(self, compute_metrics=None, preprocess_logits_for_metrics=None),
            override_attributes(self.args, batch_eval_metrics=False),
        ):
            return super().evaluation_loop(dataloader, *args, **kwargs)

    def log(self, *args: Any, **kwargs: Any) -> None:
        with redirect_stdout(sys.stderr):  # stdout is for results.
            super().log(*args, **kwargs)

    def write_model_files(self, directory: Path, state_dict: dict[str, torch.Tensor] | None) -> None:
        # `save_pretrained` writes only on global rank 0, even under `save_on_each_node`.
        with override_attributes(unwrap_model(self.scorer.model), should_save_on_this_rank=lambda _: True):
            self.scorer.save(directory, state_dict)
        save_question_hashes(directory, self.scorer)
        scores = self._scores_by_step.get(self.state.global_step, {})
        write_model_card(directory, self, self._history, scores)

    def get_run_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"optimizers": self._custom_optimizer_settings}
        if self.compute_loss_func:
            settings["compute_loss_func"] = getattr(self.compute_loss_func, "__name__", "custom")
        if model_kwargs := self._scorer_factory.model_kwargs:
            settings["model_kwargs"] = hash_values(dict(model_kwargs))
        return settings | describe_adapter(unwrap_model(self.scorer.model))
