"""`training_history.json`: each stage of training that led to a model, for its card."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml
from huggingface_hub import metadata_load

from karna.models.configuration import KarnaConfig
from karna.models.scorer import MultipleChoiceScorer
from karna.schema import Row
from karna.training.collator import has_soft_labels
from karna.utils.manifest import read_manifest, write_manifest
from karna.utils.model_directory import CARD_NAME

FORMAT_VERSION = 1
HISTORY_NAME = "training_history.json"
_MAX_LISTED_SOURCES = 20
_STORED_KEYS = {
    "base_model": "base_model",
    "is_base_on_hub": "base_on_hub",
    "license": "license",
    "stages": "stages",
    "rows_hash": "training_rows_hash",
}


@dataclass(frozen=True)
class TrainingHistory:
    """Where a model comes from. It contains no local path and no text of the data.

    Args:
        base_model: The Hub id of the model that the first stage started from, or the name of its directory.
        is_base_on_hub: Whether `base_model` is a Hub id.
        license: The license in the card of the model that the last stage started from.
        stages: For each stage, what the card states about it, by name.
        rows_hash: The last stage's `KarnaConfig.training_rows_hash`.
    """

    base_model: str
    is_base_on_hub: bool
    license: str | list[str] | None
    stages: list[dict[str, Any]]
    rows_hash: str | None = None

    @classmethod
    def load(cls, scorer: MultipleChoiceScorer) -> Self:
        """Read the history of a model that is about to be trained. A missing or corrupt file never stops that."""
        source, config = scorer.source, scorer.config
        name = Path(source).resolve().name if source.is_directory or Path(source).is_absolute() else str(source)
        history = cls(name, name == source and bool(name) and not source.is_directory, None, [])
        with suppress(OSError, ValueError, LookupError):
            if path := source.find_file(HISTORY_NAME):
                content = read_manifest(path, FORMAT_VERSION)
                history = cls(*(content[key] for key in _STORED_KEYS.values()))
        with suppress(OSError, ValueError, yaml.YAMLError):
            if path := source.find_file(CARD_NAME):
                history = replace(history, license=(metadata_load(path) or {}).get("license", history.license))
        if config.is_trained and config.training_rows_hash != history.rows_hash:  # an older or an unsaved model
            history = history.add_stage(config, {"training_data": "not recorded"})
        return history

    def add_stage(self, config: KarnaConfig, description: Mapping[str, object]) -> Self:
        """Return a copy that ends with the stage that produced `config`."""
        knowledge = "phrases in the rows" if config.uses_knowledge else None
        if config.augmenter:
            knowledge = Path(config.augmenter["graph"]["source"] or "a graph").name
        values = {
            **description,
            "learning_rate": config.training_arguments.get("learning_rate"),
            "batch_size": config.training_arguments.get("per_device_train_batch_size"),
            "knowledge": knowledge,
        }
        stage = {
            name: f"{value:,}" if type(value) is int else str(value)
            for name, value in values.items()
            if value is not None
        }
        return replace(self, stages=[*self.stages, stage], rows_hash=config.training_rows_hash)

    def save(self, directory: Path) -> None:
        """Write the file into `directory`."""
        content = {key: getattr(self, name) for name, key in _STORED_KEYS.items()}
        write_manifest(directory / HISTORY_NAME, FORMAT_VERSION, content)


def describe_training_rows(rows: Sequence[Row]) -> dict[str, str]:
    """Return what the rows show about a stage: the size of each source of a mixture, and whether labels are soft."""
    description = {"labels": "soft"} if has_soft_labels(rows) else {}
    counts = Counter(str(row.get("dataset")) for row in rows)
    if "None" not in counts and 0 < len(counts) <= _MAX_LISTED_SOURCES:
        description["training_data"] = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    return description
