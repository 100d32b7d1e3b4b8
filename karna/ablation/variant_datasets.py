"""The rows that a variant trains and is evaluated on, with their knowledge and their control."""

import os
from collections.abc import Hashable, Mapping
from functools import cached_property

from karna.ablation.study import RunSettings
from karna.data.mixture import Mixture, convert_named_sources
from karna.data.splits import sample_passages
from karna.errors import KarnaError
from karna.inference import controls
from karna.inference.metrics import require_labels
from karna.models.knowledge import KnowledgeForm, KnowledgePolicy
from karna.schema import Row, get_passage_key

EvaluationSets = Mapping[str, list[Row]]


class StudyDatasets:
    """The labeled rows of a study. Each source is read once, however many variants use it.

    Args:
        base_settings: The base's settings, which select the evaluation sets.
        max_eval_samples: The number of rows to keep from the start of each evaluation set, or None for all.
    """

    def __init__(self, base_settings: RunSettings, max_eval_samples: int | None) -> None:
        self._training_rows: dict[str, list[Row]] = {}
        self._held_out_passages: set[Hashable] = set()
        options = base_settings.get_data_options()
        mixture = Mixture(base_settings.data, **options)
        # A variant with local data also inherits a `data_name` that the base needs.
        self._is_hub_base = mixture.has_hub_source
        if base_settings.eval_data is None:
            _, held_out = mixture.read_training_splits(with_validation=True)
        else:
            eval_mixture = Mixture(convert_named_sources(base_settings.eval_data), **options | {"labels": None})
            held_out = eval_mixture.read_evaluation_sets()
            self._is_hub_base |= eval_mixture.has_hub_source
        rows_by_name = held_out if isinstance(held_out, dict) else {"validation": held_out or []}
        if base_settings.eval_data is None:
            self._held_out_passages = {get_passage_key(row) for rows in rows_by_name.values() for row in rows}
        self.evaluation_sets: EvaluationSets = {
            name: _select_labeled_rows(rows[:max_eval_samples], f"Evaluation set {name!r}")
            for name, rows in rows_by_name.items()
        }

    def read_training_rows(self, settings: RunSettings) -> list[Row]:
        """Return the rows of `settings.data`, without the passages that were held out from the base's data."""
        options = settings.get_data_options()
        cache_key = repr(
            (settings.data if isinstance(settings.data, str | os.PathLike) else id(settings.data), options)
        )
        if cache_key not in self._training_rows:
            mixture = Mixture(settings.data, **options)
            if not (mixture.has_hub_source or self._is_hub_base):
                settings.reject_hub_options()
            rows, _ = mixture.read_training_splits(False, self._held_out_passages)
            self._training_rows[cache_key] = _select_labeled_rows(rows, "Training data outside the evaluation set")
        return self._training_rows[cache_key]


class VariantDatasets:
    """The rows of one variant or stage, as its model reads them.

    Args:
        settings: The variant's settings.
        study_datasets: The rows before any control or augmenter.
        stored_knowledge: The knowledge policy of the model that the variant starts from.
        form: The variant's `knowledge_form`.
    """

    def __init__(
        self,
        settings: RunSettings,
        study_datasets: StudyDatasets,
        stored_knowledge: KnowledgePolicy,
        form: KnowledgeForm | None,
    ) -> None:
        self._settings = settings
        self._original_training_rows = study_datasets.read_training_rows(settings)
        self.original_evaluation_sets = study_datasets.evaluation_sets

        augmenter = stored_knowledge.resolve_augmenter(settings.conceptnet, settings.language, settings.augmenter)
        self.knowledge = stored_knowledge.resolve_for_training(augmenter, self._original_training_rows, form)
        is_shuffling_phrases = settings.control == "shuffled_knowledge" and not self.knowledge.uses_graph_score
        if not self.knowledge.is_enabled and (is_shuffling_phrases or settings.drop_phrases):
            raise KarnaError(
                "There are no phrases to shuffle or drop. Add `conceptnet` and `knowledge_form: phrases`."
            )
        if settings.cut_graph:
            if not self.knowledge.augmenter:
                raise KarnaError("cut_graph needs a graph. Add `conceptnet`.")
            restricted_augmenter = self.knowledge.augmenter.cut_to(self._original_training_rows)
            self.knowledge = KnowledgePolicy.from_augmenter(restricted_augmenter, self.knowledge.form)

    def describe_graph_score(self) -> list[object]:
        """Return what determines the graph score other than the rows, for the run keys. It is empty without one."""
        config = self.knowledge.augmenter_config
        if not (config and self.knowledge.uses_graph_score):
            return []
        return [config["settings"], config["graph"]["fingerprint"], self._settings.control]

    def get_training_rows(self, seed: int) -> list[Row]:
        """Return the training rows of the run with `seed`."""
        if self._settings.train_size:
            sampled_rows = sample_passages(self._original_training_rows, self._settings.train_size, seed)
            rows = self._prepare_rows(sampled_rows, is_training=True)
        else:
            rows = self._all_training_rows
        if self._settings.drop_phrases:
            rows = controls.drop_phrases(rows, self._settings.drop_phrases, seed)
        return self._apply_knowledge_control(rows, seed)

    def get_evaluation_sets(self, seed: int) -> EvaluationSets:
        """Return the evaluation sets of the run with `seed`, by name."""
        return {name: self._apply_knowledge_control(rows, seed) for name, rows in self._evaluation_sets.items()}

    @cached_property
    def _all_training_rows(self) -> list[Row]:
        return self._prepare_rows(self._original_training_rows, is_training=True)

    @cached_property
    def _evaluation_sets(self) -> EvaluationSets:
        return {name: self._prepare_rows(rows) for name, rows in self.original_evaluation_sets.items()}

    def _prepare_rows(self, rows: list[Row], is_training: bool = False) -> list[Row]:
        rows = controls.apply_text_control(rows, self._settings.control)
        if self.knowledge.is_enabled and not self.knowledge.augmenter:
            # A text control has dropped the rows' own phrases, and no augmenter replaces them.
            return [{**row, "knowledge": row.get("knowledge") or [[] for _ in row["choices"]]} for row in rows]
        # With text removed, a valid graph may match nothing.
        must_match_graph = is_training and self._settings.control not in ("no_passage", "choices_only")
        return self.knowledge.apply_to_training_rows(rows) if must_match_graph else self.knowledge.apply_to_rows(rows)

    def _apply_knowledge_control(self, rows: list[Row], seed: int) -> list[Row]:
        return controls.shuffle_knowledge(rows, seed) if self._settings.control == "shuffled_knowledge" else rows


def _select_labeled_rows(rows: list[Row], description: str) -> list[Row]:
    try:
        require_labels(rows)
    except KarnaError as error:
        raise KarnaError(f"{description}: {error}") from error
    return [row for row in rows if row["label"] is not None]
