"""The finished runs of a study, as tables."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from karna.ablation.artifact_store import ArtifactStore
from karna.ablation.study_manifest import StudyManifest
from karna.errors import KarnaError, validate_names
from karna.inference.interval import compute_paired_interval
from karna.utils.files import PathLike, resolve_existing_path


class Results:
    """The finished runs of a study. Reading them needs neither its data nor its models.

    Args:
        path: The study's `OUTPUT_DIR/NAME.json`.

    Example:
        >>> results = karna.ablation.Results("runs/studies/study.json")
        >>> results.table(against="no passage")
    """

    def __init__(self, path: PathLike) -> None:
        self.path = resolve_existing_path(path)
        self._store = ArtifactStore(self.path.parent)
        self._variants = StudyManifest.load(self.path).variants

    def scores(self) -> pd.DataFrame:
        """Return a row for each variant, evaluation set, seed and question. `correct` is 1, 0, or 1/k for a tie."""
        return self._read_finished_runs(partial(self._store.read_table, "scores"))

    def predictions(self) -> pd.DataFrame:
        """Return `scores()` with each question, its correct answer and the model's.

        The question is in `context`, `question`, `choices` and the data's other columns. `correct_answer` and
        `correct_label` are the right choice; `answer`, `label`, `scores` and `evidence` are the model's.
        """
        return self._read_finished_runs(self._read_predictions)

    def model(self, variant: str, seed: int) -> Path:
        """Locate the model of one run.

        Args:
            variant: The name of the base or a variant.
            seed: One of its seeds.

        Returns:
            The model's directory, for `karna.pipeline`.
        """
        validate_names([variant], self._variants, "variant")
        runs = self._variants[variant].runs
        validate_names([str(seed)], list(map(str, runs)), "seed")
        return self._store.get_model_directory(runs[int(seed)].model_key)

    def table(self, against: str | None = None) -> pd.DataFrame:
        """Summarize the study.

        Args:
            against: The variant that differences are relative to. By default, the base.

        Returns:
            A row for each variant and evaluation set, with its accuracy, and its difference with an interval.
        """
        all_scores = self.scores()
        reference_name = against or next(iter(self._variants))
        validate_names([reference_name], self._variants, "variant")
        table_rows = {}
        for evaluation_name, evaluation_scores in all_scores.groupby("eval_data", sort=False):
            scores_by_variant = dict(list(evaluation_scores.groupby("variant", sort=False)))
            for name, scores in scores_by_variant.items():
                reference_scores = None if name == reference_name else scores_by_variant.get(reference_name)
                table_row = _summarize_scores(scores, reference_scores)
                if (reported_accuracy := self._variants[name].reported_accuracy) is not None:
                    table_row["reported"] = reported_accuracy
                table_rows[name, evaluation_name] = table_row
        index = pd.MultiIndex.from_tuples(table_rows, names=["variant", "eval_data"])
        return pd.DataFrame(list(table_rows.values()), index)

    def _read_predictions(self, key: str) -> pd.DataFrame:
        scores, answers = self._store.read_table("scores", key), self._store.read_table("predictions", key)
        questions = self._store.read_questions(key).drop(columns=[*scores, *answers], errors="ignore")
        return pd.concat([scores, questions, answers], axis=1)

    def _read_finished_runs(self, read_run: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
        frames = []
        for name, variant in self._variants.items():
            for seed, run in variant.runs.items():
                for evaluation_name, key in run.scores_keys.items():
                    if self._store.has_scores(key):
                        frames.append(read_run(key).assign(variant=name, eval_data=evaluation_name, seed=seed))
        if not frames:
            raise KarnaError(f"{self.path}: no run of this study has finished. Run it with `karna ablate`.")
        return pd.concat(frames).set_index(["variant", "eval_data", "seed"]).reset_index()


def _summarize_scores(scores: pd.DataFrame, reference_scores: pd.DataFrame | None) -> dict[str, float]:
    seed_accuracies = scores.groupby("seed")["correct"].mean()
    type_accuracies = scores.groupby("question_type")["correct"].mean()
    difference = lower_bound = upper_bound = float("nan")
    if reference_scores is not None:
        difference = scores["correct"].mean() - reference_scores["correct"].mean()
        scores_by_seed = _pivot_seeds(scores)
        passage_ids = scores["passage"].to_numpy()[: len(scores_by_seed)]
        lower_bound, upper_bound = compute_paired_interval(scores_by_seed, _pivot_seeds(reference_scores), passage_ids)
    return {
        "seeds": len(seed_accuracies),
        "accuracy": seed_accuracies.mean(),
        "std": seed_accuracies.std(),
        "difference": difference,
        "ci95_low": lower_bound,
        "ci95_high": upper_bound,
        **type_accuracies.add_prefix("accuracy_").to_dict(),
    }


def _pivot_seeds(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `correct` with a row per question and a column per seed."""
    return pd.DataFrame({seed: column.to_numpy() for seed, column in scores.groupby("seed")["correct"]})
