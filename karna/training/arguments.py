"""The trainer's arguments."""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_type_hints

import torch
from annotated_types import Ge, Interval
from transformers import TrainingArguments

from karna.errors import KarnaError, validate_names
from karna.settings import PositiveInt, convert_setting
from karna.settings.declarations import HEAD_SETTING_SHORTCUTS, LORA_SETTINGS, TrainingOptions, declare_setting

if TYPE_CHECKING:
    from peft import LoraConfig

# The arguments that a checkpoint records and a head may tune, with the values that apply if neither gives one.
DEFAULT_TRAINING_ARGUMENTS = {
    "optim": "adamw_torch_fused",
    "learning_rate": 5e-5,
    "lr_scheduler_type": "linear",
    "warmup_steps": 0,
    "weight_decay": 0.0,
    "max_grad_norm": 1.0,
    "num_train_epochs": 3,
    "per_device_train_batch_size": 16,
}

_FiniteFloat = Annotated[float, Interval(ge=0, lt=math.inf)]
# The inherited fields whose annotation is wider or narrower than the values that work.
_ANNOTATION_OVERRIDES: dict[str, Any] = {
    "accelerator_config": Any,
    "parallelism_config": Any,
    "debug": Any,
    "fsdp": bool | str | list[str] | None,
    "hub_token": bool | str | None,
    "resume_from_checkpoint": bool | str | None,
    "max_steps": Annotated[int, Ge(-1)],
    "local_rank": Annotated[int, Ge(-1)],
    "seed": Annotated[int, Interval(ge=0, lt=2**32)],
    "gradient_accumulation_steps": PositiveInt,
    "eval_accumulation_steps": PositiveInt | None,
    "dataloader_prefetch_factor": PositiveInt | None,
    "save_total_limit": Annotated[int, Ge(-1)] | None,
    "max_grad_norm": Annotated[float, Ge(-1)] | None,
    **dict.fromkeys(["learning_rate", "num_train_epochs", "warmup_steps", "weight_decay"], _FiniteFloat | None),
    "label_smoothing_factor": Annotated[float, Interval(ge=0, le=1)],
}
_FROM_CHECKPOINT = "Default: the checkpoint's, else the head's."


@dataclass
class MultipleChoiceArguments(TrainingOptions, TrainingArguments):
    """`transformers.TrainingArguments` with karna's settings.

    Each value is converted to its field's type, as in a YAML file or a flag. A value left at None comes from the
    checkpoint, then from the head. Some inherited defaults differ: evaluation takes 32 questions per batch, the loss
    is logged every 50 steps with no NaN filtered out, and the two latest checkpoints are kept.

    Args:
        layout: The encoder's layout, "joint" or "shared". Short for `head_settings["layout"]`.
        max_length: The maximum number of tokens in one sequence. Short for `head_settings["max_length"]`.
        head_settings: The head's own settings.
        model_revision: The branch, tag or commit of a Hub model.
        overwrite_output_dir: Whether to replace a model in `output_dir`.
        max_train_samples: Train on only this many questions, from the start of the dataset.
        max_eval_samples: Evaluate on only this many questions, from the start of the dataset.
        early_stopping_patience: Stop after this many evaluations without a better `metric_for_best_model`, and load
            the best model. The defaults become the accuracy, and an evaluation per epoch or per `eval_steps`.
        knowledge_form: How the model uses the graph: as a "score" added to its logits, as "phrases" in its input, or
            "both". Default: the checkpoint's, else the form that suits the data.
        calibrate: Whether to fit a temperature after training. Default: if there is an `eval_dataset`. Without one,
            True holds out a tenth of the training passages.
        use_peft: Whether to train a LoRA adapter instead of all weights.
        lora_r: The adapter's rank. Like the next three, it defaults to the value in `peft.LoraConfig`.
        lora_alpha: The numerator of the adapter's scaling factor.
        lora_dropout: The adapter's dropout probability.
        lora_target_modules: The names of the modules to adapt, or "all-linear".

    Raises:
        KarnaError: If a value is invalid, contradicts another or would have no effect.

    Example:
        >>> args = MultipleChoiceArguments(output_dir="runs/quiz", layout="shared", learning_rate=3e-5)
    """

    __repr__ = TrainingArguments.__repr__  # unlike a generated one, it hides hub_token

    optim: str | None = declare_setting(f"The optimizer. {_FROM_CHECKPOINT}")
    learning_rate: float | None = declare_setting(f"The peak learning rate. {_FROM_CHECKPOINT}")
    lr_scheduler_type: str | None = declare_setting(f"The learning rate schedule. {_FROM_CHECKPOINT}")
    warmup_steps: float | None = declare_setting(f"Warm-up steps or, below 1, their fraction. {_FROM_CHECKPOINT}")
    weight_decay: float | None = declare_setting(f"The weight decay. {_FROM_CHECKPOINT}")
    max_grad_norm: float | None = declare_setting(f"The norm that gradients are clipped to. {_FROM_CHECKPOINT}")
    num_train_epochs: float | None = declare_setting(f"The number of epochs. {_FROM_CHECKPOINT}")
    per_device_train_batch_size: PositiveInt | None = declare_setting(f"Questions per batch. {_FROM_CHECKPOINT}")

    bf16: bool | None = declare_setting(
        "Use bf16 mixed precision. Default: on a GPU or CPU that has the instructions."
    )
    per_device_eval_batch_size: PositiveInt = declare_setting("Questions per evaluation batch.", 32)
    logging_steps: float = declare_setting("The number of steps between logs.", 50)
    logging_nan_inf_filter: bool = declare_setting("Filter a NaN loss out of the logs.", False)
    save_total_limit: int | None = declare_setting("The number of checkpoints to keep.", 2)

    def __post_init__(self) -> None:
        # A subclass's own fields are left as they are.
        explicit_values = {
            setting.name: getattr(self, setting.name)
            for setting in fields(MultipleChoiceArguments)
            if setting.init and getattr(self, setting.name) is not setting.default
        }
        self.__dict__.update(MultipleChoiceArguments.convert_values(explicit_values))
        self._reject_unused_settings()
        self._derive_settings()

        # The base class cannot validate None, so the unset arguments have their fallback values meanwhile.
        unset_names = self._get_unset_names()
        self.__dict__.update({name: DEFAULT_TRAINING_ARGUMENTS[name] for name in unset_names})
        try:
            super().__post_init__()
        except (ValueError, TypeError, OSError, ImportError) as error:
            cause = " ".join(str(error).split())  # It does not always name the argument.
            names = ", ".join(name for name, value in explicit_values.items() if value != [])
            raise KarnaError(f"One of the arguments {names} is invalid: {cause}") from error
        self.__dict__.update(dict.fromkeys(unset_names))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create the arguments from the settings of a YAML file or a study.

        Args:
            values: The value of each field that does not keep its default. None selects the default, except for
                `save_total_limit`, where it means no limit.

        Returns:
            The validated arguments.

        Raises:
            KarnaError: If a name is unknown or a value is invalid.
        """
        validate_names(values, cls.get_setting_names(), "setting")
        return cls(**{name: value for name, value in values.items() if not _selects_default(name, value)})

    @classmethod
    def get_setting_names(cls) -> list[str]:
        """Return the names that the constructor accepts."""
        return [setting.name for setting in fields(cls) if setting.init]

    @classmethod
    def convert_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return `values`, which may cover only some of the fields, converted to the fields' types."""
        validate_names(values, cls.get_setting_names(), "setting")
        annotations = get_type_hints(cls, include_extras=True) | _ANNOTATION_OVERRIDES
        for setting in fields(cls):
            if "choices" in setting.metadata:
                annotations[setting.name] = Literal[*setting.metadata["choices"], setting.default]
        converted_values = {}
        for name, value in values.items():
            if value is False and name.endswith("_strategy"):  # YAML parses `no` as false
                value = "no"
            converted_values[name] = convert_setting(name, value, annotations[name])
        return converted_values

    def get_head_settings(self) -> dict[str, Any]:
        """Return `head_settings`, including `layout` and `max_length` if they are set."""
        shortcuts = {name: getattr(self, name) for name in HEAD_SETTING_SHORTCUTS if getattr(self, name) is not None}
        head_settings = self.head_settings if isinstance(self.head_settings, dict) else {}
        return head_settings | shortcuts

    def get_peft_config(self) -> "LoraConfig | None":
        """Return the adapter's configuration, or None if `use_peft` is false."""
        if not self.use_peft:
            return None
        from peft import LoraConfig

        target_modules = self.lora_target_modules
        if isinstance(target_modules, str) and target_modules != "all-linear":
            target_modules = [target_modules]  # peft would take a string for a regular expression
        options: dict[str, Any] = {
            "r": self.lora_r,
            "lora_alpha": self.lora_alpha,
            "lora_dropout": self.lora_dropout,
            "target_modules": target_modules,
        }
        return LoraConfig(**{name: value for name, value in options.items() if value is not None})

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """Return a copy with no argument unset. This object is unchanged, so it can be reused for another head.

        Args:
            defaults: The checkpoint's or the head's values for the names in `DEFAULT_TRAINING_ARGUMENTS`.
        """
        default_values = {**DEFAULT_TRAINING_ARGUMENTS, **defaults}
        arguments = copy(self)
        arguments.__dict__.update({name: default_values[name] for name in self._get_unset_names()})
        return arguments

    def _get_unset_names(self) -> list[str]:
        return [name for name in DEFAULT_TRAINING_ARGUMENTS if getattr(self, name) is None]

    def _derive_settings(self: Any) -> None:  # mypy cannot infer the types of the inherited fields
        if self.early_stopping_patience:
            self.load_best_model_at_end = True
            self.metric_for_best_model = self.metric_for_best_model or "accuracy"
            if self.eval_strategy == "no":
                self.eval_strategy = "steps" if self.eval_steps else "epoch"
            if self.save_strategy == "no":
                self.save_strategy = "best"
            elif self.save_strategy == "steps" and self.save_steps == TrainingArguments.save_steps:
                self.save_strategy, self.save_steps = self.eval_strategy, self.eval_steps or self.logging_steps
        if self.greater_is_better is None and (self.metric_for_best_model or "").endswith("calibration_error"):
            self.greater_is_better = False
        if self.bf16 and not torch.accelerator.is_available():  # transformers would ask for use_cpu
            self.use_cpu = True

    def _reject_unused_settings(self) -> None:
        if isinstance(self.head_settings, str):
            raise KarnaError(f"head_settings must be a mapping such as {{dropout: 0.1}}, got {self.head_settings!r}.")
        merged_head_settings = self.get_head_settings()
        for name, value in (self.head_settings or {}).items():
            if name in HEAD_SETTING_SHORTCUTS and str(value) != str(merged_head_settings[name]):
                raise KarnaError(
                    f"{name} is {merged_head_settings[name]!r}, but head_settings[{name!r}] is {value!r}. "
                    "Remove one of them."
                )
        for name in LORA_SETTINGS:
            if getattr(self, name) is not None and not self.use_peft:
                raise KarnaError(f"{name} has no effect without use_peft. Set use_peft to true, or remove {name}.")


def _selects_default(name: str, value: object) -> bool:
    return value is None and name != "save_total_limit"
