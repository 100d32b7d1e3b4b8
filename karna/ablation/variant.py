"""One variant or stage of a study, which trains and scores its runs."""

import gc
import logging
from collections.abc import Mapping
from copy import copy
from pathlib import Path

from karna.ablation.artifact_store import ArtifactStore
from karna.ablation.run_keys import RunHasher
from karna.ablation.study import RunSettings
from karna.ablation.variant_datasets import StudyDatasets, VariantDatasets
from karna.data import Mixture
from karna.errors import KarnaError
from karna.inference.pipeline import MultipleChoicePipeline
from karna.models.scorer import MultipleChoiceScorer
from karna.schema import Row
from karna.training.arguments import MultipleChoiceArguments
from karna.training.trainer import MultipleChoiceTrainer
from karna.utils.atomic import create_file_lock
from karna.utils.model_directory import contains_model, list_checkpoints, remove_checkpoint

logger = logging.getLogger(__name__)

_STAGE_SEED = 0


class Variant:
    """The base, a variant or a stage. Creating it validates its model, data and settings, and trains nothing.

    Args:
        name: Its name in the study.
        settings: Its settings other than training arguments.
        arguments: Its training arguments.
        study_datasets: The study's rows.
        store: The store of the study's models and scores.
        parent: The variant that `settings.evaluate` names, else the stage that `settings.start_from` names.
    """

    def __init__(
        self,
        name: str,
        settings: RunSettings,
        arguments: MultipleChoiceArguments,
        study_datasets: StudyDatasets,
        store: ArtifactStore,
        parent: "Variant | None",
    ) -> None:
        self.name = name
        self.settings = settings
        self._store = store
        self._evaluated_variant = parent if settings.evaluate else None
        self._stage = None if settings.evaluate else parent
        self._model_keys: dict[int, str] = {}

        scorer = MultipleChoiceScorer(settings.model, arguments.get_head_settings(), revision=arguments.model_revision)
        self._datasets = VariantDatasets(settings, study_datasets, scorer.knowledge, arguments.knowledge_form)
        scorer.knowledge = self._datasets.knowledge  # Raises now if the head reads no phrases.
        # With every value explicit, a run inherits nothing but weights from its stage's checkpoint.
        self._arguments = arguments.with_defaults(scorer.training_defaults)
        self._arguments.head_settings = scorer.config.head_settings
        self._arguments.layout = self._arguments.max_length = None
        self._arguments.knowledge_form = None  # The rows and the graph score's description determine it.
        self._hasher: RunHasher = RunHasher(scorer, self._arguments, self._datasets.describe_graph_score())
        knowledge, evaluated = self._datasets.knowledge, self._evaluated_variant
        if evaluated and knowledge.augmenter_config and knowledge.form != evaluated._datasets.knowledge.form:
            raise KarnaError(
                f"It evaluates {evaluated.name!r}. Set knowledge_form to {evaluated._datasets.knowledge.form}."
            )
        if self._stage and self._stage._hasher.source_key != self._hasher.source_key:
            raise KarnaError(f"Its stage {self._stage.name!r} has a different `model`. Use the same one in both.")

    def get_model_key(self, seed: int) -> str:
        """Return the key of the model that the run with `seed` scores."""
        if self._evaluated_variant:
            return self._evaluated_variant.get_model_key(seed)
        if seed not in self._model_keys:
            row_sets = [self._datasets.get_training_rows(seed)]
            if self._arguments.load_best_model_at_end or self._datasets.knowledge.uses_graph_score:
                row_sets.append(self._get_validation_rows(seed))
            initial_model_key = self._stage.get_model_key(_STAGE_SEED) if self._stage else self._hasher.source_key
            self._model_keys[seed] = self._hasher.compute_model_key(initial_model_key, seed, row_sets)
        return self._model_keys[seed]

    def compute_scores_keys(self, seed: int) -> dict[str, str]:
        """Return the key of the run's scores on each evaluation set."""
        original_sets = self._datasets.original_evaluation_sets
        return {
            name: self._hasher.compute_scores_key(self.get_model_key(seed), rows, original_sets[name])
            for name, rows in self._datasets.get_evaluation_sets(seed).items()
        }

    def complete_run(self, seed: int, scores_keys: Mapping[str, str]) -> None:
        """Score the evaluation sets that have no stored scores, after training the model if necessary."""
        for name, rows in self._datasets.get_evaluation_sets(seed).items():
            self._store.save_questions(scores_keys[name], self._datasets.original_evaluation_sets[name])
            if self._store.has_scores(scores_keys[name]):
                continue
            model_directory = self._get_or_train_model(seed)
            logger.info("Scoring %s, seed %d, on %s.", self.name, seed, name)
            arguments = self._arguments
            scorer = MultipleChoiceScorer(str(model_directory), arguments.get_head_settings(), require_trained=True)
            scorer.knowledge = self._datasets.knowledge
            pipe = MultipleChoicePipeline(scorer, arguments.device, arguments.eval_batch_size, arguments.bf16)
            self._store.save_answers(scores_keys[name], self._datasets.original_evaluation_sets[name], pipe(rows))

    def _get_validation_rows(self, seed: int) -> list[Row]:
        return next(iter(self._datasets.get_evaluation_sets(seed).values()))

    def _get_or_train_model(self, seed: int) -> Path:
        if self._evaluated_variant:
            return self._evaluated_variant._get_or_train_model(seed)
        model_directory = self._store.get_model_directory(self.get_model_key(seed))
        with create_file_lock(model_directory):
            if not contains_model(model_directory):
                self._train_model(seed, model_directory)
                gc.collect()  # A trainer is in a reference cycle, which would keep its optimizer in memory.
        return model_directory

    def _train_model(self, seed: int, output_directory: Path) -> None:
        initial_model = str(self._stage._get_or_train_model(_STAGE_SEED)) if self._stage else self.settings.model
        logger.info("Training %s, seed %d.", self.name, seed)
        arguments = copy(self._arguments)
        arguments.output_dir = str(output_directory)
        arguments.seed = seed
        knowledge = self._datasets.knowledge
        trainer = MultipleChoiceTrainer(
            initial_model,
            arguments,
            self._datasets.get_training_rows(seed),
            self._get_validation_rows(seed),
            augmenter=None if knowledge.is_enabled else False,
        )
        trainer.data_description["training_data"] = ", ".join(Mixture(self.settings.data).names)
        if knowledge.uses_graph_score:  # `train` fits it at the end.
            trainer.scorer.knowledge = knowledge
        trainer.train(resume_from_checkpoint=True)
        # The rows were augmented in advance. With the augmenter, the saved model can answer new rows too.
        trainer.scorer.knowledge = knowledge
        trainer.save_model()
        for checkpoint in list_checkpoints(output_directory):
            remove_checkpoint(checkpoint)
