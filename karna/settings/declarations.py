"""The settings that several commands, the trainer and studies share. Importing them loads nothing heavy."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Interval

from karna.errors import KarnaError
from karna.settings.conversion import PositiveInt, Settings, merge_settings

HEAD_SETTING_SHORTCUTS = ("layout", "max_length")
LORA_SETTINGS = ("lora_r", "lora_alpha", "lora_dropout", "lora_target_modules")
NO_GRAPH = "none"
GRAPH_HELP = "The graph: a dump, an index, a table of edges, or conceptnet to download it."
Sources = list[dict[str, Any] | str] | dict[str, Any] | str


def declare_setting(description: str, default: Any = None) -> Any:
    """Return a dataclass field with `description` as its `--help` text."""
    return field(default=default, metadata={"help": description})


def declare_required_setting(description: str) -> Any:
    """Return a dataclass field without a default, with `description` as its `--help` text."""
    return declare_setting(f"{description} Required.", MISSING)


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    """How a dataset is read."""

    columns: dict[str, Any] | None = declare_setting("""The column mapping, as in '{"choices": ["a", "b"]}'.""")
    label_base: Literal[0, 1] | None = declare_setting("The number of the first choice in the labels.")
    label_format: Literal["index", "letter", "text"] | None = declare_setting("What the labels are.")
    labels: str | None = declare_setting("A separate file with the label of each row of the data.")
    data_name: str | None = declare_setting("The configuration of a Hub dataset.")
    data_revision: str | None = declare_setting("The branch, tag or commit of a Hub dataset.")

    def get_data_options(self) -> dict[str, Any]:
        """Return these settings as keyword arguments of `karna.load_dataset` and `karna.data.DataSource`."""
        return {
            "name": self.data_name,
            "revision": self.data_revision,
            "columns": self.columns,
            "label_base": self.label_base,
            "label_format": self.label_format,
            "labels": self.labels,
        }

    def reject_hub_options(self) -> None:
        """Raise `KarnaError` if a setting of Hub datasets is set. Call it if no source is on the Hub."""
        for name in ("data_name", "data_revision"):
            if getattr(self, name):
                raise KarnaError(f"{name} has no effect, since the data is not a Hub dataset. Remove it.")


@dataclass(frozen=True, kw_only=True)
class DatasetSettings(DataSettings):
    """The dataset that a command reads, and how."""

    data: Sources = declare_required_setting(
        "A file, a directory, an archive, a Hub id, coin or race. Repeat it for a mixture, and write a source as "
        "'{data: race, size: 20000, weight: 0.5}' to sample or weight it."
    )


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    """The model that a command loads."""

    model: str = declare_required_setting("A directory or a Hub id.")


@dataclass(frozen=True, kw_only=True)
class GraphSettings(Settings):
    """The graph to load."""

    conceptnet: str | None = declare_setting(GRAPH_HELP)


@dataclass(frozen=True, kw_only=True)
class KnowledgeSettings(GraphSettings):
    """The graph, and how it is converted to phrases."""

    language: str | None = declare_setting("The graph's language. Default: en.")
    augmenter: dict[str, Any] | None = declare_setting("""The augmenter's settings, as in '{"max_phrases": 2}'.""")


@dataclass
class TrainingOptions:
    """The fields that `MultipleChoiceArguments` adds to those of `TrainingArguments`."""

    layout: str | None = declare_setting("The encoder's layout: joint, or the much faster shared.")
    max_length: int | None = declare_setting("The maximum number of tokens in one sequence.")
    head_settings: dict[str, Any] | str | None = declare_setting("""The head's settings, as in '{"dropout": 0.1}'.""")
    model_revision: str | None = declare_setting("The branch, tag or commit of a Hub model.")
    overwrite_output_dir: bool = declare_setting("Replace a model in output_dir.", False)
    max_train_samples: PositiveInt | None = declare_setting("Train on only this many questions, from the start.")
    max_eval_samples: PositiveInt | None = declare_setting("Evaluate on only this many questions, from the start.")
    early_stopping_patience: PositiveInt | None = declare_setting(
        "Stop after this many evaluations without a better accuracy, and keep the best model."
    )
    knowledge_form: Literal["score", "phrases", "both"] | None = declare_setting(
        "How the model uses the graph. Default: the checkpoint's, else the form that suits the data."
    )
    calibrate: bool | None = declare_setting("Fit a temperature after training. Default: if there is evaluation data.")
    use_peft: bool = declare_setting("Train a LoRA adapter instead of all weights.", False)
    lora_r: PositiveInt | None = declare_setting("The adapter's rank. Default: peft's.")
    lora_alpha: PositiveInt | None = declare_setting("The adapter's scaling numerator. Default: peft's.")
    lora_dropout: Annotated[float, Interval(ge=0, lt=1)] | None = declare_setting("The adapter's dropout. Default: 0.")
    lora_target_modules: list[str] | str | None = declare_setting(
        "The names of the modules to adapt, or all-linear. Default: peft's for the architecture."
    )


def merge_training_settings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Like `merge_settings`, but first drop the settings of `base` that `overrides` makes obsolete.

    Those are a head setting that `overrides` gives in its other form (`layout` or `head_settings["layout"]`), the
    sources that it replaces, and the settings of a graph or an adapter that it turns off.
    """
    head_overrides = overrides.get("head_settings")
    obsolete_names = set(HEAD_SETTING_SHORTCUTS) & set(head_overrides if isinstance(head_overrides, Mapping) else ())
    obsolete_names |= {"data", "eval_data"} & overrides.keys()
    if overrides.get("conceptnet") == NO_GRAPH:
        obsolete_names |= {"language", "augmenter", "knowledge_form"}
    if overrides.get("use_peft") is False:
        obsolete_names |= set(LORA_SETTINGS)
    inherited = {name: value for name, value in base.items() if name not in obsolete_names}
    if isinstance(inherited.get("head_settings"), Mapping):
        shortcut_names = [name for name in HEAD_SETTING_SHORTCUTS if overrides.get(name) is not None]
        inherited["head_settings"] = {
            name: value for name, value in inherited["head_settings"].items() if name not in shortcut_names
        }
    return merge_settings(inherited, overrides)
