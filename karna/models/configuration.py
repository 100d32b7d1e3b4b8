"""`karna_config.json`: every setting of the path from a model's rows to its logits."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypedDict

from karna.models.calibration import Calibration
from karna.models.source import ModelSource, wrap_load_errors
from karna.utils.manifest import read_manifest, write_manifest
from karna.utils.model_directory import KARNA_CONFIG_NAME

FORMAT_VERSION = 6


class GraphConfig(TypedDict):
    """The stored description of a graph."""

    source: str | None
    language: str
    fingerprint: str


class AugmenterConfig(TypedDict):
    """The stored description of an augmenter."""

    settings: dict[str, Any]
    graph: GraphConfig


@dataclass
class KarnaConfig:
    """The content of `karna_config.json`. A model without that file has the default values."""

    is_trained: bool = False
    head_settings: dict[str, Any] = field(default_factory=dict)
    uses_knowledge: bool = False
    uses_graph_score: bool = False
    augmenter: AugmenterConfig | None = None
    calibration: Calibration | None = None
    training_arguments: dict[str, Any] = field(default_factory=dict)
    training_rows_hash: str | None = None

    @classmethod
    def load(cls, source: ModelSource | str) -> Self:
        """Read the config of a directory or Hub id, in any released format."""
        source = source if isinstance(source, ModelSource) else ModelSource(source)
        with wrap_load_errors(source):
            path = source.find_file(KARNA_CONFIG_NAME)
            if path is None:
                return cls()
            content = read_manifest(path, FORMAT_VERSION, _MIGRATIONS)
            return cls(
                is_trained=content["is_trained"],
                head_settings=content["head_settings"],
                uses_knowledge=content["uses_knowledge"],
                uses_graph_score=content["uses_graph_score"],
                augmenter=content["augmenter"],
                calibration=content["calibration"] and Calibration.from_dict(content["calibration"]),
                training_arguments=content["training"],
                training_rows_hash=content["training_rows_hash"],
            )

    def to_dict(self) -> dict[str, Any]:
        """Return the values other than `calibration` under their stored keys."""
        return {
            "is_trained": self.is_trained,
            "head_settings": self.head_settings,
            "uses_knowledge": self.uses_knowledge,
            "uses_graph_score": self.uses_graph_score,
            "augmenter": self.augmenter,
            "training": self.training_arguments,
            "training_rows_hash": self.training_rows_hash,
        }

    def save(self, directory: Path) -> None:
        """Write `karna_config.json` into `directory`."""
        content = {**self.to_dict(), "calibration": self.calibration and self.calibration.to_dict()}
        write_manifest(directory / KARNA_CONFIG_NAME, FORMAT_VERSION, content)

    def get_preprocessing_config(self) -> dict[str, Any]:
        """Return the settings that determine a row's tensors, by name."""
        preprocessing_config = {**self.head_settings, "uses_knowledge": self.uses_knowledge}
        if self.augmenter:
            preprocessing_config |= {**self.augmenter["settings"], "graph": self.augmenter["graph"]["fingerprint"]}
        return preprocessing_config


def _migrate_from_version_1(content: dict[str, Any]) -> None:
    if _has_encoder_head(content):
        content["head_settings"]["frame_passage"] = content["head_settings"]["layout"] != "shared"
    if content["augmenter"]:
        content["augmenter"]["settings"]["distinctive"] = False


def _migrate_from_version_2(content: dict[str, Any]) -> None:
    if _has_encoder_head(content):
        content["head_settings"]["dropout"] = None


def _migrate_from_version_3(content: dict[str, Any]) -> None:
    if _has_encoder_head(content):
        content["head_settings"]["resolve_references"] = False


def _migrate_from_version_4(content: dict[str, Any]) -> None:
    content |= {"uses_graph_score": False, "calibration": None}
    if content["augmenter"]:
        content["augmenter"]["settings"]["version"] = 1


def _migrate_from_version_5(content: dict[str, Any]) -> None:
    if _has_encoder_head(content):
        content["head_settings"]["trailing_phrases"] = not content["uses_knowledge"]


def _has_encoder_head(content: dict[str, Any]) -> bool:
    return {"layout", "branch_share"} <= content["head_settings"].keys()


_MIGRATIONS = {
    1: _migrate_from_version_1,
    2: _migrate_from_version_2,
    3: _migrate_from_version_3,
    4: _migrate_from_version_4,
    5: _migrate_from_version_5,
}
