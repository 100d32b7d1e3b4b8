"""Expand a setting that is given as a list into one variant per value."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from itertools import product
from typing import Any

from karna.ablation.study import RunSettings, Study
from karna.augment import AugmenterSettings
from karna.errors import KarnaError
from karna.models import loading
from karna.models.heads import get_processor_class
from karna.models.source import ModelSource, wrap_load_errors
from karna.settings import merge_settings
from karna.training.arguments import MultipleChoiceArguments

VARIANT_SEPARATOR = ": "


def expand_sweeps(study: Study) -> Study:
    """Return `study` with a variant for each combination of listed values. The base takes the first of its own."""
    (_, base), *base_variants = _list_combinations(study.base, study.base)
    variants = list(base_variants)
    base = merge_settings(study.base, base)
    for name, overrides in study.variants.items():
        variants += [
            (VARIANT_SEPARATOR.join(filter(None, [name, label])), merge_settings(overrides, values))
            for label, values in _list_combinations(overrides, base | overrides)
        ]
    names = [name for name, _ in variants]
    if repeated_names := [name for name in names if names.count(name) > 1]:
        raise KarnaError(f"The variant {repeated_names[0]!r} occurs twice. Remove the repeated value, or rename one.")
    return replace(study, base=base, variants=dict(variants))


def _list_combinations(settings: Mapping[str, Any], merged: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the label and the overrides of each combination. Without any list, that is one with neither."""
    sweeps = dict(_find_sweeps(settings, merged))
    combinations = []
    for values in product(*sweeps.values()):
        overrides: dict[str, Any] = {}
        for (group, name), value in zip(sweeps, values):
            overrides = merge_settings(overrides, {group: {name: value}} if group else {name: value})
        combinations.append((", ".join(f"{name}={value}" for (_, name), value in zip(sweeps, values)), overrides))
    return combinations


def _find_sweeps(
    settings: Mapping[str, Any], merged: Mapping[str, Any]
) -> Iterator[tuple[tuple[str, str], list[Any]]]:
    """Yield each list that is not itself a valid value, as `relations` is, with its group ("" if none) and name."""
    run_setting_names = {setting.name for setting in fields(RunSettings)}
    for group in ("", "head_settings", "augmenter"):
        values = settings.get(group) if group else settings
        for name, value in values.items() if isinstance(values, Mapping) else ():
            if not isinstance(value, list) or not value or name == "seeds":
                continue
            settings_class: Any = RunSettings if name in run_setting_names else MultipleChoiceArguments
            if group:
                settings_class = AugmenterSettings if group == "augmenter" else _load_head_settings_class(merged)
            with suppress(KarnaError):
                settings_class.convert_values({name: value})
                if name != "conceptnet":
                    continue
            yield (group, name), value


def _load_head_settings_class(settings: Mapping[str, Any]) -> type:
    model = settings["model"]
    source = ModelSource(model[0] if isinstance(model, list) else model, settings.get("model_revision"))
    with wrap_load_errors(source):
        return get_processor_class(loading.get_model_class(loading.load_model_config(source), source)).settings_class
