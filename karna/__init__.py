"""Multiple-choice comprehension with common-sense knowledge that a person can read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from karna.errors import KarnaError

if TYPE_CHECKING:
    from karna.ablation import ablate
    from karna.data import load_dataset
    from karna.inference.comparison import compare
    from karna.inference.pipeline import pipeline
    from karna.inference.quiz import check_quiz
    from karna.models.rule_model.lookup import find_rules
    from karna.models.rule_model.pretraining import mine
    from karna.training.arguments import MultipleChoiceArguments
    from karna.training.script_arguments import ScriptArguments, parse_training_arguments
    from karna.training.trainer import MultipleChoiceTrainer
    from karna.utils.console import handle_cli_errors

__all__ = [
    "KarnaError",
    "MultipleChoiceArguments",
    "MultipleChoiceTrainer",
    "ScriptArguments",
    "ablate",
    "check_quiz",
    "compare",
    "find_rules",
    "handle_cli_errors",
    "load_dataset",
    "mine",
    "parse_training_arguments",
    "pipeline",
]

# Imported on first use, so that `karna.augment` and `karna --help` never import torch.
_LAZY_IMPORTS = {
    "MultipleChoiceArguments": "karna.training.arguments",
    "MultipleChoiceTrainer": "karna.training.trainer",
    "ScriptArguments": "karna.training.script_arguments",
    "ablate": "karna.ablation",
    "check_quiz": "karna.inference.quiz",
    "compare": "karna.inference.comparison",
    "find_rules": "karna.models.rule_model.lookup",
    "handle_cli_errors": "karna.utils.console",
    "load_dataset": "karna.data",
    "mine": "karna.models.rule_model.pretraining",
    "parse_training_arguments": "karna.training.script_arguments",
    "pipeline": "karna.inference.pipeline",
}


def __getattr__(name: str) -> Any:
    if name == "ablation":
        return import_module("karna.ablation")
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'karna' has no attribute {name!r}")
    return getattr(import_module(_LAZY_IMPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
