"""The flags of `karna train`, for the command and for scripts. Importing them loads nothing heavy."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from karna.errors import KarnaError, validate_names
from karna.settings.declarations import (
    NO_GRAPH,
    DatasetSettings,
    KnowledgeSettings,
    ModelSettings,
    Sources,
    TrainingOptions,
    declare_required_setting,
    declare_setting,
)
from karna.settings.flags import CommandSettings, FlagParser, merge_layers, read_config

if TYPE_CHECKING:
    from karna.data import Mixture
    from karna.models.knowledge import AugmenterOverride
    from karna.schema import Row
    from karna.training.arguments import MultipleChoiceArguments

TRAIN_DESCRIPTION = "Train a model. Every flag of transformers.TrainingArguments works too: --help-all lists them."


@dataclass(frozen=True, kw_only=True)
class ScriptArguments(CommandSettings, KnowledgeSettings, DatasetSettings, ModelSettings):
    """The settings of `karna train` that name the model, the data and the graph. A subclass adds a script's own.

    Args:
        model: A directory or a Hub id.
        data: A file, a directory, an archive, a Hub id, "coin", "race", or a list of them. `columns`, `label_base`,
            `label_format`, `labels`, `data_name` and `data_revision` are the settings of `karna.load_dataset`.
        output_dir: The directory to write the model to. `MultipleChoiceArguments` gets the same value.
        eval_data: The data to evaluate on. Default: each source's validation split, else a tenth of its passages.
        conceptnet: The graph, or "none" to train without knowledge. Default: the checkpoint's.
        language: The graph's language.
        augmenter: The settings of `Augmenter`.
    """

    output_dir: str = declare_required_setting("The directory to write the model to.")
    eval_data: Sources | None = declare_setting(
        "Like --data. Default: each source's validation split, else a tenth of its passages."
    )

    def __post_init__(self) -> None:
        if self.language and self.conceptnet in (None, NO_GRAPH):
            raise KarnaError("language has no effect without a graph. Add --conceptnet GRAPH, or remove language.")
        if self.augmenter and self.conceptnet == NO_GRAPH:
            raise KarnaError("augmenter has no effect with `--conceptnet none`. Remove one of them.")

    def load_rows(self) -> tuple[list["Row"], list["Row"] | dict[str, list["Row"]] | None]:
        """Read `data` and `eval_data`.

        Returns:
            The training rows, and the evaluation rows: by name if there are several sources, and None if `data` has
            a single passage.
        """
        mixture, eval_mixture = self._create_mixtures()
        if not (mixture.has_hub_source or eval_mixture.has_hub_source):
            self.reject_hub_options()
        train_rows, validation_rows = mixture.read_training_splits(with_validation=not self.eval_data)
        return train_rows, eval_mixture.read_evaluation_sets() if self.eval_data else validation_rows

    def load_augmenter(self, model_revision: str | None = None) -> "AugmenterOverride":
        """Create `Augmenter(ConceptNet.load(conceptnet, language=language), **augmenter)`.

        A value that is unset comes from the checkpoint `model`, so that continued training does not change it.

        Args:
            model_revision: The branch, tag or commit of `model` on the Hub.

        Returns:
            The trainer's `augmenter` argument: an `Augmenter`, False for no knowledge, or None for the checkpoint's.
        """
        from karna.models.configuration import KarnaConfig
        from karna.models.knowledge import KnowledgePolicy
        from karna.models.source import ModelSource

        policy = KnowledgePolicy.from_config(KarnaConfig.load(ModelSource(self.model, model_revision)))
        return policy.resolve_augmenter(self.conceptnet, self.language, self.augmenter)

    def get_data_description(self) -> dict[str, str]:
        """Return the names of the datasets for `trainer.data_description`, without their local directories."""
        mixture, eval_mixture = self._create_mixtures()
        return {"training_data": ", ".join(mixture.names), "evaluation_data": ", ".join(eval_mixture.names)}

    def _create_mixtures(self) -> tuple["Mixture", "Mixture"]:
        from karna.data.mixture import Mixture, convert_named_sources

        options = self.get_data_options()
        eval_data = convert_named_sources(self.eval_data) or self.data
        return Mixture(self.data, **options), Mixture(eval_data, **options | {"labels": None})


ScriptArgumentsT = TypeVar("ScriptArgumentsT", bound=ScriptArguments)


def parse_training_arguments(
    script_class: type[ScriptArgumentsT],
    argv: Sequence[str] | None = None,
    *,
    defaults: Mapping[str, Any] | None = None,
    program_name: str | None = None,
) -> tuple[ScriptArgumentsT, "MultipleChoiceArguments"]:
    """Read the flags of `karna train` and its `--config` file, and import the modules that `--import` names.

    A flag overrides the file, and the file overrides `defaults`. Mappings such as `head_settings` are merged by key.

    Args:
        script_class: `ScriptArguments`, or a subclass with more flags.
        argv: The command-line arguments. Default: `sys.argv[1:]`.
        defaults: The script's own defaults, by setting name.
        program_name: The name that `--help` shows. Default: the script's.

    Returns:
        An instance of `script_class`, and the trainer's arguments.

    Raises:
        KarnaError: If a setting is unknown, repeated, invalid or without effect, or `output_dir` contains a model
            that may not be replaced.

    Example:
        >>> script_args, args = karna.parse_training_arguments(karna.ScriptArguments, defaults={"data": "coin"})
        >>> train_rows, eval_rows = script_args.load_rows()
        >>> trainer = karna.MultipleChoiceTrainer(script_args.model, args, train_rows, eval_rows)
    """
    argv = sys.argv[1:] if argv is None else argv
    parser = FlagParser(prog=program_name, description=TRAIN_DESCRIPTION)
    parser.add_settings(script_class)
    parser.add_settings(TrainingOptions)
    if "--help-all" in argv:
        argv, config_values = ["--help"], {}
    else:  # `--help` and an unreadable config exit here, before the slow import
        config_values = read_config(parser.parse_flags(argv, allow_unknown=True))

    from karna.training.arguments import MultipleChoiceArguments
    from karna.training.checkpoints import resolve_resume_checkpoint

    parser.add_settings(MultipleChoiceArguments)
    layers = [defaults or {}, config_values, parser.parse_flags(argv)]
    script_names = {setting.name for setting in fields(script_class)}
    training_names = set(MultipleChoiceArguments.get_setting_names())
    for layer in layers:
        validate_names(layer, script_names | training_names, "setting")

    script_args = script_class.from_layers(_select_settings(layer, script_names) for layer in layers)
    training_layers = (_select_settings(layer, training_names) for layer in layers)
    args = MultipleChoiceArguments.from_dict(merge_layers(training_layers, MultipleChoiceArguments.convert_values))
    # The trainer checks this too, but only after the data, the graph and the model have loaded.
    resolve_resume_checkpoint(Path(args.output_dir), args.resume_from_checkpoint, args.overwrite_output_dir)
    script_args.import_modules()
    return script_args, args


def _select_settings(values: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in names}
