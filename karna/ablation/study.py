"""The definition of a study: its base, stages and variants, and the settings that each resolves to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

from annotated_types import Interval

from karna.errors import KarnaError, validate_names
from karna.inference.controls import Control
from karna.settings import PositiveInt, Settings
from karna.settings.declarations import NO_GRAPH, DataSettings, KnowledgeSettings, merge_training_settings
from karna.training.arguments import MultipleChoiceArguments

# The settings that a variant with `evaluate` may override.
_EVALUATION_SETTINGS = {
    *("evaluate", "seeds", "reported", "control", "conceptnet", "language", "augmenter", "cut_graph"),
    *("knowledge_form", "layout", "max_length", "head_settings"),
}
# Variants are compared on the same questions, so only the base selects them.
_BASE_ONLY_SETTINGS = {"eval_data", "max_eval_samples"}
# An override changes these mappings key by key, and replaces any other value.
_MERGED_SETTINGS = {"augmenter", "head_settings"}


@dataclass(frozen=True, kw_only=True)
class RunSettings(DataSettings, KnowledgeSettings):
    """The settings of a variant or stage that are not training arguments. `docs/ablations.md` describes each."""

    model: str
    # Each is a path or, in Python, rows or a graph.
    data: Any
    eval_data: Any = None
    conceptnet: Any = None

    start_from: str | None = None
    evaluate: str | None = None
    seeds: list[int] | None = None
    control: Control | None = None
    train_size: PositiveInt | None = None
    drop_phrases: Annotated[float, Interval(ge=0, le=1)] = 0.0
    cut_graph: bool = False
    reported: float | None = None


@dataclass(frozen=True)
class Study(Settings):
    """A base configuration, with the overrides of each variant and stage by name."""

    base: dict[str, Any] = field(default_factory=dict)
    variants: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2])
    output_dir: str = "runs/studies"
    name: str | None = None
    base_name: str = "base"

    def __post_init__(self) -> None:
        if not self.base.get("model") or self.base.get("data") is None:
            raise KarnaError("A study needs `base` settings with a `model` and `data`. Add them.")
        if "evaluate" in self.base:
            raise KarnaError("The base trains its own model. Move `evaluate` to a variant.")
        if self.name is not None and (not self.name or {"/", "\\", "\0"} & set(self.name)):
            raise KarnaError(f"The study's name must be a valid file name, got {self.name!r}.")
        names = [self.base_name, *self.variants, *self.stages]
        for name, overrides in (self.variants | self.stages).items():
            if names.count(name) > 1:
                raise KarnaError(f"{name!r} occurs twice among the base, the variants and the stages. Rename one.")
            if not isinstance(overrides, Mapping):
                raise KarnaError(f"{name!r} must be a mapping of the settings that it overrides, got {overrides!r}.")

    def resolve_settings(self, name: str) -> tuple[RunSettings, MultipleChoiceArguments]:
        """Return the validated settings and training arguments of the base, a variant or a stage."""
        values = self.merge_overrides(name)
        run_setting_names = {setting.name for setting in fields(RunSettings)}
        argument_names = set(MultipleChoiceArguments.get_setting_names()) - {"output_dir", "seed"}
        validate_names(values, run_setting_names | argument_names, "setting")

        run_values = {key: value for key, value in values.items() if key in run_setting_names and value is not None}
        if values.get("conceptnet", NO_GRAPH) in (None, False):
            run_values["conceptnet"] = NO_GRAPH
        settings = RunSettings.from_dict(run_values)
        if settings.start_from:
            validate_names([settings.start_from], self.stages, "stage")
        argument_values = {key: value for key, value in values.items() if key not in run_setting_names}
        return settings, MultipleChoiceArguments.from_dict(argument_values)

    def merge_overrides(self, name: str, evaluator_names: tuple[str, ...] = ()) -> dict[str, Any]:
        """Return the raw settings of `name`. `evaluator_names` are the variants whose `evaluate` led to it."""
        if name == self.base_name:
            return self.base
        overrides = (self.variants | self.stages)[name]
        if name in self.variants and (base_only_names := _BASE_ONLY_SETTINGS & set(overrides)):
            raise KarnaError(f"Variants are compared on the same questions. Move {min(base_only_names)} to the base.")

        if overrides.get("conceptnet", NO_GRAPH) in (None, False):
            overrides = {**overrides, "conceptnet": NO_GRAPH}

        inherited = self.base
        if evaluated_name := overrides.get("evaluate"):
            valid_names = {self.base_name, *self.variants} - {name, *evaluator_names}
            validate_names([str(evaluated_name)], valid_names, "variant to evaluate")
            if training_names := set(overrides) - _EVALUATION_SETTINGS:
                raise KarnaError(f"{min(training_names)} changes training, but `evaluate` trains nothing. Remove one.")
            inherited = self.merge_overrides(str(evaluated_name), (*evaluator_names, name))

        excluded_names = {"reported", *overrides} - _MERGED_SETTINGS
        if name in self.stages:
            excluded_names.add("start_from")
        if "data" in overrides:
            excluded_names.add("labels")
        inherited = {key: value for key, value in inherited.items() if key not in excluded_names}
        return merge_training_settings(inherited, overrides)
