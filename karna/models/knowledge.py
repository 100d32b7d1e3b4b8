"""The knowledge policy: where a row's knowledge comes from, what a model records of that, and what is rejected."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, Literal, Self

from karna.augment import Augmenter, AugmenterSettings, ConceptNet, Graph
from karna.augment.graph_score import GraphFeatures
from karna.errors import KarnaError
from karna.models.configuration import AugmenterConfig, KarnaConfig
from karna.schema import Row
from karna.utils.cache import register_local_path, resolve_local_path
from karna.utils.files import PathLike

AugmenterOverride = Augmenter | Literal[False] | None
"""The trainer's `augmenter`: False disables knowledge, and None keeps the checkpoint's policy."""
KnowledgeForm = Literal["score", "phrases", "both"]
"""How a model uses its augmenter: for a graph score that is added to its logits, for phrases in its input, or both."""


class KnowledgePolicy:
    """One of three policies: no knowledge, the rows' own `knowledge`, or an augmenter for rows that have none.

    Args:
        is_enabled: Whether the model reads phrases.
        augmenter_config: The description of the augmenter. Its graph is loaded on first use.
        uses_graph_score: Whether the augmenter's graph gives a score, which is added to the logits.
    """

    def __init__(
        self, is_enabled: bool = False, augmenter_config: AugmenterConfig | None = None, uses_graph_score: bool = False
    ) -> None:
        self.is_enabled = is_enabled
        self.augmenter_config = augmenter_config
        self.uses_graph_score = uses_graph_score
        self._augmenter: Augmenter | None = None

    @classmethod
    def from_config(cls, config: KarnaConfig) -> Self:
        """Return the policy that a checkpoint was trained with."""
        return cls(config.uses_knowledge, config.augmenter, config.uses_graph_score)

    @classmethod
    def from_augmenter(cls, augmenter: Augmenter, form: KnowledgeForm = "phrases") -> Self:
        """Return the policy that uses `augmenter` in the given `form`."""
        if form != "phrases" and not isinstance(augmenter.graph, ConceptNet):
            raise KarnaError(
                f"The graph score needs an indexed graph, got {type(augmenter.graph).__name__}. "
                "Use ConceptNet.load, or train with knowledge_form='phrases'."
            )
        graph = augmenter.graph
        augmenter_config: AugmenterConfig = {
            "settings": asdict(augmenter.settings),
            "graph": {"source": graph.source, "language": graph.language, "fingerprint": graph.fingerprint},
        }
        policy = cls(form != "score", augmenter_config, form != "phrases")
        policy._augmenter = augmenter
        return policy

    @property
    def augmenter(self) -> Augmenter | None:
        """The policy's augmenter, if it has one."""
        if self._augmenter is None and self.augmenter_config:
            self._augmenter = _load_augmenter(self.augmenter_config)
        return self._augmenter

    @property
    def form(self) -> KnowledgeForm:
        """How the policy uses an augmenter."""
        return "phrases" if not self.uses_graph_score else "both" if self.is_enabled else "score"

    @cached_property
    def graph_features(self) -> GraphFeatures | None:
        """The features of the graph score, if the policy has one."""
        return GraphFeatures(self.augmenter) if self.uses_graph_score and self.augmenter else None

    def resolve_augmenter(
        self, conceptnet: PathLike | Graph | None, language: str | None, settings: Mapping[str, Any] | None
    ) -> AugmenterOverride:
        """Convert `--conceptnet`, `--language` and `--augmenter` to the trainer's `augmenter` argument.

        A value that is None comes from this policy. `conceptnet="none"` disables knowledge.
        """
        if conceptnet == "none":
            return False
        if not conceptnet and not settings:
            return None
        stored_config = self.augmenter_config
        if isinstance(conceptnet, Graph):
            graph = conceptnet
        elif conceptnet:
            stored_language = stored_config["graph"]["language"] if stored_config else None
            graph = ConceptNet.load(conceptnet, language=language or stored_language)
        elif self.augmenter:
            graph = self.augmenter.graph
        else:
            raise KarnaError("The augmenter settings need a graph. Add --conceptnet GRAPH.")
        stored_settings = stored_config["settings"] if stored_config else {}
        return Augmenter(graph, **{**stored_settings, **(settings or {})})

    def resolve_for_training(
        self, augmenter: AugmenterOverride, rows: Sequence[Row], form: KnowledgeForm | None = None
    ) -> "KnowledgePolicy":
        """Return the policy for training a checkpoint with this policy on `rows`.

        An unset `form` is the checkpoint's if it has an augmenter, and otherwise the one that measured best.
        """
        rows_have_knowledge = any(row.get("knowledge") is not None for row in rows)
        if augmenter is None and form:
            augmenter = self.augmenter
        if form and not augmenter:
            raise KarnaError("knowledge_form has no effect without a graph. Add --conceptnet GRAPH, or remove it.")
        if augmenter is None:
            return KnowledgePolicy(is_enabled=True) if rows_have_knowledge else self
        if augmenter is False:
            return KnowledgePolicy(is_enabled=False)
        if not isinstance(augmenter, Augmenter):
            raise KarnaError(f"augmenter must be an Augmenter, False or None, got {augmenter!r:.80}.")
        if rows_have_knowledge:
            raise KarnaError("The rows have a `knowledge` column and an augmenter is set. Drop one of the two.")
        default_form = self.form if self.augmenter_config else _select_form(augmenter)
        return KnowledgePolicy.from_augmenter(augmenter, form or default_form)

    def resolve_for_inference(
        self, conceptnet: PathLike | Graph | None, augmenter: Augmenter | None, is_zero_shot: bool = False
    ) -> "KnowledgePolicy":
        """Return this policy with its graph loaded from `conceptnet`, or with `augmenter` instead of its own.

        An untrained model that `is_zero_shot` gets a graph score from `conceptnet`, and phrases from `augmenter`.
        """
        if not conceptnet and not augmenter:
            return self
        if not (self.is_enabled or self.uses_graph_score):
            if not is_zero_shot:
                raise KarnaError("This model was trained without knowledge. Omit the graph, or train it with one.")
            if augmenter:
                return KnowledgePolicy.from_augmenter(augmenter)
            augmenter = self.resolve_augmenter(conceptnet, None, None) or None
            return KnowledgePolicy.from_augmenter(augmenter, _select_form(augmenter)) if augmenter else self
        if not augmenter:
            if not self.augmenter_config:
                raise _build_missing_knowledge_error()
            augmenter = _load_augmenter(self.augmenter_config, conceptnet)
        return KnowledgePolicy.from_augmenter(augmenter, self.form)

    def apply_to_rows(self, rows: Sequence[Row]) -> list[Row]:
        """Return `rows` with the `knowledge` that the model reads. A row's own takes precedence."""
        if not self.is_enabled:
            return [{**row, "knowledge": None} for row in rows]
        rows_without_knowledge = [row for row in rows if row.get("knowledge") is None]
        if not rows_without_knowledge:
            return list(rows)
        if not self.augmenter:
            raise _build_missing_knowledge_error()
        augmented_rows = iter(self.augmenter.augment(rows_without_knowledge))
        return [next(augmented_rows) if row.get("knowledge") is None else row for row in rows]

    def apply_to_training_rows(self, rows: Sequence[Row]) -> list[Row]:
        """Like `apply_to_rows`, but raise `KarnaError` if the augmenter finds nothing for any row."""
        augmented_rows = self.apply_to_rows(rows)
        has_knowledge = any(any(row["knowledge"] or []) for row in augmented_rows)
        if self.graph_features and not has_knowledge:
            has_knowledge = any(features.any() for features in self.graph_features.iter_features(rows))
        if self.augmenter_config and not has_knowledge:
            source = self.augmenter_config["graph"]["source"] or "The graph"
            raise KarnaError(
                f"{source}: no edge matches any of the {len(rows)} training rows. Check the graph's terms and "
                "language and the augmenter settings, or train without knowledge (--conceptnet none)."
            )
        return augmented_rows

    def serialize_augmenter(self) -> AugmenterConfig | None:
        """Return the description of the augmenter to store, which contains no absolute path."""
        if not self.augmenter_config:
            return None
        graph = self.augmenter_config["graph"]
        source = graph["source"] and register_local_path(graph["fingerprint"], graph["source"])
        return {"settings": self.augmenter_config["settings"], "graph": {**graph, "source": source}}


def _select_form(augmenter: Augmenter) -> KnowledgeForm:
    """Return the form that measured best, unless `augmenter` was configured for phrases or can give only those."""
    if augmenter.settings != AugmenterSettings() or not isinstance(augmenter.graph, ConceptNet):
        return "phrases"
    return "score"


def _load_augmenter(config: AugmenterConfig, conceptnet: PathLike | Graph | None = None) -> Augmenter:
    hint = "Pass the graph that it was trained with as conceptnet= (--conceptnet), or another as augmenter=."
    graph_config = config["graph"]
    source = conceptnet
    if not source:
        if graph_config["source"] is None:
            raise KarnaError(f"This model's graph was not read from a file. {hint}")
        source = resolve_local_path(graph_config["fingerprint"], graph_config["source"])
    try:
        graph = source if isinstance(source, Graph) else ConceptNet.load(source, language=graph_config["language"])
    except KarnaError as error:
        raise KarnaError(f"This model needs its ConceptNet graph. {error} {hint}") from error
    if graph.fingerprint != graph_config["fingerprint"]:
        raise KarnaError(f"{source}: not the graph that this model was trained with, or it has changed. {hint}")
    return Augmenter(graph, **config["settings"])


def _build_missing_knowledge_error() -> KarnaError:
    return KarnaError(
        "This model was trained on rows with their own `knowledge`. "
        "Give every row that column, or pass augmenter=Augmenter(...)."
    )
