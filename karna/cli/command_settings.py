"""The settings of each command except `train`. A class's docstring is its `--help` text, and a field is a flag."""

from dataclasses import dataclass, field
from typing import Any, Literal

from karna.inference.controls import Control
from karna.settings import PositiveInt
from karna.settings.declarations import (
    GRAPH_HELP,
    DatasetSettings,
    GraphSettings,
    KnowledgeSettings,
    declare_required_setting,
    declare_setting,
)
from karna.settings.flags import CommandSettings


@dataclass(frozen=True, kw_only=True)
class SplitSettings(CommandSettings, DatasetSettings):
    """The rows that a command reads."""

    split: str | None = declare_setting("Such as test or 'train[:200]'. Default: the only split, else validation.")


@dataclass(frozen=True, kw_only=True)
class OutputSettings(CommandSettings):
    """Where a command writes its rows."""

    output: str | None = declare_setting("The file to write. Default: stdout.")


@dataclass(frozen=True, kw_only=True)
class PipelineSettings(GraphSettings, SplitSettings):
    """The model that a command runs on the rows, and how."""

    model: str | None = declare_setting("A directory or a Hub id. Default: Flan-T5-base, which needs no training.")
    model_revision: str | None = declare_setting("The branch, tag or commit of a Hub model.")
    head_settings: dict[str, Any] | None = declare_setting(
        """Overrides the model's head settings, as in '{"max_length": 256}'."""
    )
    batch_size: PositiveInt = declare_setting("Questions per batch. Default: 16.", 16)
    device: str | None = declare_setting("Default: the GPU if there is one.")
    bf16: bool | None = declare_setting("Compute in bfloat16. Default: where the device and the head support it.")


@dataclass(frozen=True, kw_only=True)
class ControlSettings(CommandSettings):
    """The control that a command applies to the rows."""

    control: Control | None = declare_setting("Remove or shuffle an input, to show what the answers depend on.")


@dataclass(frozen=True, kw_only=True)
class GroupSettings(SplitSettings):
    """The groups of rows that a command scores separately."""

    group_by: str | None = declare_setting("The column to score by. Default: question_type; for a mixture, dataset.")

    def get_group_column(self) -> str:
        """Return `group_by` or its default."""
        return self.group_by or ("dataset" if isinstance(self.data, list) else "question_type")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(GroupSettings, ControlSettings, PipelineSettings):
    """Print a model's accuracy and calibration error as JSON."""


@dataclass(frozen=True, kw_only=True)
class PredictSettings(ControlSettings, OutputSettings, PipelineSettings):
    """Answer questions."""

    format: str | None = declare_setting(
        "table, jsonl, csv, soft_labels, semeval or story_cloze. Default: from the suffix of --output, else jsonl."
    )


@dataclass(frozen=True, kw_only=True)
class CheckSettings(OutputSettings, PipelineSettings):
    """Answer a quiz, and find its suspect keys and the questions that need no passage."""

    output: str | None = declare_setting("The .xlsx or .csv file to write. Default: CSV on stdout.")


@dataclass(frozen=True, kw_only=True)
class CompareSettings(GroupSettings):
    """Print the difference in accuracy between two models, with its paired interval, as JSON Lines."""

    baseline: str = field(metadata={"help": "A model, or a file that `karna predict` wrote.", "is_positional": True})
    candidate: str = field(metadata={"help": "The same, for the other model.", "is_positional": True})


@dataclass(frozen=True, kw_only=True)
class AugmentSettings(OutputSettings, SplitSettings, KnowledgeSettings):
    """Print the rows with their knowledge, as JSON Lines."""

    conceptnet: str = declare_required_setting(GRAPH_HELP)


@dataclass(frozen=True, kw_only=True)
class IndexSettings(CommandSettings):
    """Index a ConceptNet dump."""

    dump: str = field(metadata={"help": GRAPH_HELP, "is_positional": True})
    output_dir: str = declare_required_setting("The directory to write the index to.")
    language: str | None = declare_setting("The language to index. Default: en.")


@dataclass(frozen=True, kw_only=True)
class MineSettings(CommandSettings, GraphSettings):
    """Mine inference rules into a model directory for `karna train`."""

    stories: str = declare_required_setting("A CSV file of stories, with a column per sentence.")
    wikipedia: str | None = declare_setting("A table of links, or a pages-articles dump.")
    spacy_model: str | None = declare_setting("A name or a directory. Default: en_core_web_lg.")
    vectors: str | None = declare_setting("A word2vec file, to use instead of the spaCy model's vectors.")
    embedding_model: str | None = declare_setting("A sentence encoder: a Hub id or a directory.")
    sentiment_model: str | None = declare_setting("A classifier with the labels positive and negative.")
    output_dir: str = declare_required_setting("The directory to write the model to.")
    overwrite_output_dir: bool = declare_setting("Replace a model in output_dir.", False)


@dataclass(frozen=True, kw_only=True)
class AblateSettings(CommandSettings):
    """Run a study's variants over its seeds, and compare them."""

    study: str = field(metadata={"help": "A YAML file.", "is_positional": True})
    output_dir: str | None = declare_setting("Overrides the study's output_dir.")
    only: list[str] | str | None = declare_setting("The variants to run now. Default: all.")
    table: Literal["markdown", "latex", "json"] = declare_setting("The table's format. Default: markdown.", "markdown")
    plot: str | None = declare_setting("An image file to plot the differences into.")
