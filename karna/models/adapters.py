"""PEFT adapters, from `get_peft_model` or from `add_adapter`.

A saved directory holds the base weights beside the adapter. It then loads without the base model, whose pooler and
classifier may have been random.
"""

from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel
from transformers.utils import ADAPTER_SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_NAME

from karna.errors import KarnaError

if TYPE_CHECKING:
    from peft import PeftConfig, PeftModel

_WRAPPER_ATTRIBUTES = ("base_layer", "original_module", "token_adapter")


def has_adapter(model: PreTrainedModel) -> bool:
    """Return whether an adapter was injected into the unwrapped `model`."""
    return bool(getattr(model, "peft_config", None))


def create_peft_model(model: PreTrainedModel, peft_config: "PeftConfig") -> "PeftModel":
    """Wrap `model` so that only a new adapter and any pooler and classifier train."""
    from peft import PeftConfig, get_peft_model
    from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING

    if not isinstance(peft_config, PeftConfig) or peft_config.is_prompt_learning:
        raise KarnaError(f"peft_config must configure an adapter such as LoRA, got {type(peft_config).__name__}.")
    if has_adapter(model):
        raise KarnaError("The model already has an adapter, which continues to train. Omit peft_config (--use_peft).")
    head_modules = {name: module for name, module in model.named_children() if module is not model.base_model}
    head_modules["pooler"] = getattr(model.base_model, "pooler", None)
    head_names = [name for name, module in head_modules.items() if module is not None and list(module.parameters())]
    if model.can_generate():  # its output layer is pretrained
        head_names = []
    peft_config = deepcopy(peft_config)
    peft_config.task_type = None  # PEFT has no multiple-choice task, and its other wrappers change `forward`
    peft_config.modules_to_save = sorted({*(peft_config.modules_to_save or []), *head_names})
    if (
        not peft_config.target_modules
        and model.config.model_type not in TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING
    ):
        peft_config.target_modules = "all-linear"
    try:
        return get_peft_model(model, peft_config)
    except ValueError as error:
        raise KarnaError(f"peft_config does not fit the model: {error}") from error


def save_with_adapter(model: PreTrainedModel, directory: Path, state_dict: dict[str, torch.Tensor] | None) -> None:
    """Write the config, the base weights and the adapter of the unwrapped `model` into `directory`."""
    from peft import get_peft_model_state_dict

    state_dict = state_dict or model.state_dict()
    adapter_name = _get_adapter_name(model)
    base_weights = {stored_name: state_dict[name] for name, stored_name in _get_base_weight_names(model).items()}
    for tied_name, source_name in model.all_tied_weights_keys.items():  # safetensors rejects shared memory
        if tied_name in base_weights and torch.equal(base_weights[tied_name], base_weights[source_name]):
            del base_weights[tied_name]
    adapter_weights = get_peft_model_state_dict(model, state_dict, adapter_name, save_embedding_layers=False)
    adapter_weights = {f"base_model.model.{name}": weight for name, weight in adapter_weights.items()}
    for file_name, weights in ((SAFE_WEIGHTS_NAME, base_weights), (ADAPTER_SAFE_WEIGHTS_NAME, adapter_weights)):
        contiguous_weights = {name: weight.contiguous() for name, weight in weights.items()}
        save_file(contiguous_weights, directory / file_name, {"format": "pt"})
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(directory)
    peft_config = deepcopy(model.peft_config[adapter_name])
    if Path(peft_config.base_model_name_or_path or "").exists():
        peft_config.base_model_name_or_path = None  # a local path must not be published
    peft_config.save_pretrained(directory)


def restore_with_adapter(model: PreTrainedModel, directory: Path) -> None:
    """Load what `save_with_adapter` wrote into the unwrapped `model`, which has the same adapter."""
    from peft import set_peft_model_state_dict

    base_weights = load_file(directory / SAFE_WEIGHTS_NAME)
    weights = {
        name: base_weights[stored_name]
        for name, stored_name in _get_base_weight_names(model).items()
        if stored_name in base_weights or stored_name not in model.all_tied_weights_keys
    }
    model.load_state_dict(weights, strict=False)
    adapter_weights = load_file(directory / ADAPTER_SAFE_WEIGHTS_NAME)
    adapter_weights = {name.removeprefix("base_model.model."): weight for name, weight in adapter_weights.items()}
    set_peft_model_state_dict(model, adapter_weights, _get_adapter_name(model))


def _get_adapter_name(model: PreTrainedModel) -> str:
    adapter_name, *other_names = model.peft_config
    if other_names:
        raise KarnaError(f"The model has the adapters {list(model.peft_config)}. Merge or delete all but one.")
    return adapter_name


def _get_base_weight_names(model: PreTrainedModel) -> dict[str, str]:
    """Map the name of each weight outside the adapter to its name in a model with no adapter."""
    adapter_name = _get_adapter_name(model)
    components_by_name = {name: name.split(".") for name in model.state_dict()}
    return {
        name: ".".join(component for component in components if component not in _WRAPPER_ATTRIBUTES)
        for name, components in components_by_name.items()
        if adapter_name not in components
    }
