"""The models, predictions and scores in a study's output directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from karna.data.arrow import convert_to_dataset
from karna.errors import KarnaError
from karna.inference.answers import Answer
from karna.inference.metrics import compute_tie_aware_accuracy
from karna.schema import Row, get_correct_indices, get_passage_key
from karna.utils.atomic import write_atomically


@dataclass(frozen=True)
class ArtifactStore:
    """A directory in which each artifact is named by its key, so that studies share their equal runs."""

    directory: Path

    def get_model_directory(self, key: str) -> Path:
        """Return the directory of the model with `key`, which need not exist."""
        return self.directory / "models" / key

    def has_scores(self, key: str) -> bool:
        """Return whether the evaluation with `key` has finished."""
        return self._get_table_path("scores", key).exists()

    def save_answers(self, key: str, rows: Sequence[Row], answers: Sequence[Answer]) -> None:
        """Store the answers, and their scores, which contain no text and no label.

        Args:
            key: The key of the evaluation.
            rows: The evaluation set, before any control.
            answers: One answer per row.
        """
        passage_ids, _ = pd.factorize(pd.Series(map(get_passage_key, rows)))
        scores = {
            "id": [str(row["id"]) for row in rows],
            "passage": passage_ids,
            "question_type": [row["question_type"] for row in rows],
            "correct": [
                compute_tie_aware_accuracy(answer.logits, get_correct_indices(row))
                for row, answer in zip(rows, answers, strict=True)
            ],
        }
        self._write_table("predictions", key, pd.DataFrame(answer.to_record() for answer in answers))
        self._write_table("scores", key, pd.DataFrame(scores))  # Last, since it marks the evaluation as finished.

    def save_questions(self, key: str, rows: Sequence[Row]) -> None:
        """Store the evaluation set with its correct answers, under names that differ from those of an answer."""
        table = convert_to_dataset(list(rows)).to_pandas().drop(columns=["label", "knowledge"], errors="ignore")
        table["correct_label"] = [get_correct_indices(row)[0] for row in rows]
        table["correct_answer"] = [row["choices"][label] for row, label in zip(rows, table["correct_label"])]
        self._write_table("questions", key, table)

    def read_questions(self, key: str) -> pd.DataFrame:
        """Read what `save_questions` stored. A study of an earlier version has none until it is run again."""
        is_stored = self._get_table_path("questions", key).exists()
        return self.read_table("questions", key) if is_stored else pd.DataFrame()

    def read_table(self, table_name: str, key: str) -> pd.DataFrame:
        """Read the "scores" or "predictions" of the evaluation with `key`."""
        path = self._get_table_path(table_name, key)
        try:
            return pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise KarnaError(
                f"{path}: missing or corrupt ({error}). Delete scores/{path.name}, and run the study again."
            ) from error

    def _write_table(self, table_name: str, key: str, table: pd.DataFrame) -> None:
        with write_atomically(self._get_table_path(table_name, key)) as temporary_path:
            table.to_parquet(temporary_path, compression="zstd")

    def _get_table_path(self, table_name: str, key: str) -> Path:
        return self.directory / table_name / f"{key}.parquet"
