"""Load a model's config and weights, and save them."""

import json
import logging
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from transformers import CONFIG_MAPPING, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ADAPTER_CONFIG_NAME, CONFIG_NAME

from karna.errors import KarnaError
from karna.models import adapters
from karna.models.reports import hide_loading_reports
from karna.models.source import ModelSource

logger = logging.getLogger(__name__)

SHARED_MODEL_TYPE_PREFIX = "karna-shared-"
MAX_FLOAT32_PARAMETER_COUNT = 10**9
_STOCK_PACKAGES = ("karna", "peft", "torch", "transformers")
_STOCK_TRAINER_FILES = ("training_args.bin", "trainer_state.json")


def unwrap_model(model: torch.nn.Module) -> PreTrainedModel:
    """Return the `PreTrainedModel` inside any PEFT, `torch.compile`, DDP or FSDP wrappers."""
    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            return module
    raise KarnaError(f"model must be or contain a transformers.PreTrainedModel, got {type(model).__name__}.")


def has_custom_modules(model: torch.nn.Module) -> bool:
    """Return whether a module of `model` is of a user's class, whose `forward` must not be bypassed."""
    return any(type(module).__module__.partition(".")[0] not in _STOCK_PACKAGES for module in model.modules())


def load_model_config(source: ModelSource) -> PreTrainedConfig:
    """Read `config.json`, or for a bare adapter that of its base model. No code from `source` runs."""
    config_path = source.find_file(CONFIG_NAME)
    if config_path is None:
        if adapter_path := source.find_file(ADAPTER_CONFIG_NAME):
            base_name = json.loads(adapter_path.read_bytes())["base_model_name_or_path"]
            config_path = ModelSource(base_name, token=source.hub_options["token"]).find_file(CONFIG_NAME)
        if config_path is None:
            raise KarnaError(f"{source}: found no {CONFIG_NAME}. Check the path, or the Hub id and the connection.")
    values, _ = PreTrainedConfig.get_config_dict(config_path)
    model_type = values.pop("model_type").removeprefix(SHARED_MODEL_TYPE_PREFIX)
    if model_type not in CONFIG_MAPPING:
        raise ValueError(f"unknown model_type {model_type!r}")
    return CONFIG_MAPPING[model_type].from_dict(values)


def get_model_class(config: PreTrainedConfig, source: str) -> type[PreTrainedModel]:
    """Return the multiple-choice class that is registered for `config`, or else its language-model class."""
    language_model_classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if config.is_encoder_decoder:
        language_model_classes = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    for classes_by_config in (transformers.MODEL_FOR_MULTIPLE_CHOICE_MAPPING, language_model_classes):
        if type(config) in classes_by_config:
            return classes_by_config[type(config)]
    raise KarnaError(
        f"{source}: {config.model_type} has no multiple-choice class and is not a language model. "
        "Use an encoder, a text-to-text model or a causal one."
    )


def load_tokenizer(source: ModelSource, config: PreTrainedConfig) -> PreTrainedTokenizerBase:
    """Load the tokenizer that is stored with the model. No code from `source` runs."""
    if not source:
        raise KarnaError("This model has no directory to load a tokenizer from. Pass one as processing_class=.")
    tokenizer = AutoTokenizer.from_pretrained(
        str(source), config=config, trust_remote_code=False, **source.hub_options
    )
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise KarnaError(f"{source}: the tokenizer's files are missing. Save the tokenizer beside the model.")
    return tokenizer


def validate_token_id(token_id: int, tokenizer: PreTrainedTokenizerBase, vocabulary_size: int) -> None:
    """Reject a token that was added to `tokenizer` but has no embedding in the model."""
    if token_id >= vocabulary_size:
        raise KarnaError(
            f"The token {tokenizer.convert_ids_to_tokens(token_id)!r} has id {token_id}, but the model has "
            f"{vocabulary_size} embeddings. Call model.resize_token_embeddings(len(tokenizer))."
        )


def find_saved_class(
    model_class: type[PreTrainedModel], config: PreTrainedConfig, source: str
) -> type[PreTrainedModel]:
    """Return the class that a trained model was saved from: `model_class`, or a subclass that is already defined."""
    saved_name = (config.architectures or [model_class.__name__])[0]
    # Up to checkpoint format 3, the class name of a `shared` model has a prefix.
    if saved_name.removeprefix("Shared") == model_class.__name__ or hasattr(transformers, saved_name):
        return model_class
    classes = [model_class]
    for defined_class in classes:
        classes += defined_class.__subclasses__()
    if matching_classes := [defined_class for defined_class in classes if defined_class.__name__ == saved_name]:
        return matching_classes[-1]
    raise KarnaError(
        f"{source} was trained as the class {saved_name}, whose `forward` {model_class.__name__} lacks. "
        f"Import its module first (--import MODULE), or pass {saved_name}.from_pretrained(...)."
    )


@hide_loading_reports()
def load_model(
    model_class: type[PreTrainedModel], source: ModelSource, config: PreTrainedConfig, model_kwargs: Mapping[str, Any]
) -> tuple[PreTrainedModel, list[str]]:
    """Load the weights at `source`, in `model_kwargs["dtype"]`, else in float32 or a large language model's own.

    Returns:
        The model, and the names of the parameters that `source` lacks or has in another shape, which are random.
    """
    # `from_pretrained` applies config overrides only to a config that it reads itself.
    overrides = {name: value for name, value in model_kwargs.items() if name != "dtype" and hasattr(config, name)}
    config.update(overrides)
    options = {"dtype": _select_dtype(model_class, config), **source.hub_options}
    options |= {name: value for name, value in model_kwargs.items() if name not in overrides}
    path = str(source)
    if not source.is_directory and source.find_file(ADAPTER_CONFIG_NAME):
        # For a Hub id, transformers would ignore the base weights that are stored beside the adapter.
        path = snapshot_download(path, ignore_patterns=["*checkpoint*/*"], **source.hub_options)
    model, report = model_class.from_pretrained(
        path, config=config, ignore_mismatched_sizes=True, output_loading_info=True, **options
    )
    mismatched_names = [name for name, *_ in report["mismatched_keys"]]
    if encoder_names := [name for name in mismatched_names if name.startswith(f"{model.base_model_prefix}.")]:
        raise KarnaError(f"{source}: the shape of {min(encoder_names)} contradicts the config. Check model_kwargs.")
    base_names = [name for name in report["missing_keys"] if name.startswith(f"{model.base_model_prefix}.")]
    if random_names := [name for name in base_names if ".pooler." not in name]:
        logger.warning(
            "%s lacks %d weights, such as %s. They are random.", source, len(random_names), min(random_names)
        )
    if adapters.has_adapter(model):
        model.set_adapter(model.active_adapters())  # loading freezes it
    return model, sorted([*report["missing_keys"], *mismatched_names])


def _select_dtype(model_class: type[PreTrainedModel], config: PreTrainedConfig) -> torch.dtype:
    """Prefer float32, which is faster on most CPUs and which training needs, unless its memory is too much."""
    if config.dtype not in (torch.bfloat16, torch.float16) or not model_class.can_generate():
        return torch.float32
    with torch.device("meta"):
        parameter_count = model_class(deepcopy(config)).num_parameters()
    return config.dtype if parameter_count > MAX_FLOAT32_PARAMETER_COUNT else torch.float32


@hide_loading_reports()
def save_model(
    model: torch.nn.Module, directory: Path, state_dict: dict[str, torch.Tensor] | None, model_type_prefix: str
) -> None:
    """Write `config.json`, the weights and any adapter of `model`, which may be wrapped, into `directory`."""
    pretrained_model = unwrap_model(model)
    if state_dict is not None:
        wrapper_prefix = next(name for name, module in model.named_modules() if module is pretrained_model)
        state_dict = {name.removeprefix(f"{wrapper_prefix}."): weight for name, weight in state_dict.items()}
    if adapters.has_adapter(pretrained_model):
        adapters.save_with_adapter(pretrained_model, directory, state_dict)
    else:
        # Under its original key names, such as `LayerNorm.gamma`, a checkpoint would resume only in part.
        pretrained_model.save_pretrained(directory, state_dict=state_dict, save_original_format=False)
    if model_type_prefix:
        values = json.loads((directory / CONFIG_NAME).read_bytes())
        values["model_type"] = model_type_prefix + values["model_type"]
        (directory / CONFIG_NAME).write_text(json.dumps(values, indent=2) + "\n")


def find_classifiers(model: torch.nn.Module) -> list[torch.nn.Linear]:
    """Return the linear layers of `model` that output one logit."""
    return [module for module in model.modules() if isinstance(module, torch.nn.Linear) and module.out_features == 1]


def has_trained_classifier(model: PreTrainedModel, source: ModelSource) -> bool:
    """Return whether a model with no karna config was fine-tuned for multiple choice.

    A new classifier's bias is zero. Its gradient under a softmax is rounding error, which a very short run may
    lack, so the stock Trainer's files count too.
    """
    if any(layer.bias is not None and layer.bias.any() for layer in find_classifiers(model)):
        return True
    was_saved_for_multiple_choice = type(model).__name__ in (model.config.architectures or [])
    return was_saved_for_multiple_choice and any(map(source.find_file, _STOCK_TRAINER_FILES))
