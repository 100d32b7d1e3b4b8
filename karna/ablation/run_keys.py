"""The keys of a study's runs: hashes of everything that determines a model or its scores.

Keys name stored files, so a change to what is hashed makes every finished run train again.
"""

import hashlib
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from karna.models.scorer import MultipleChoiceScorer
from karna.models.source import ModelSource
from karna.schema import Row, hash_rows
from karna.training.arguments import MultipleChoiceArguments
from karna.utils.cache import get_content_hash
from karna.utils.iteration import iter_chunks

# These training arguments do not affect the weights, unless the best checkpoint is selected.
UNHASHED_ARGUMENT_PREFIXES = (
    *("log", "save_", "eval_", "per_device_eval", "max_eval_samples"),
    *("disable_tqdm", "report_to", "run_name", "output_dir", "model_revision"),
)
_ENCODING_CHUNK_SIZE = 2048


class RunHasher:
    """Computes the keys of one variant's runs.

    Args:
        scorer: The variant's initial model. No reference to its weights is kept.
        arguments: The variant's training arguments, with the defaults filled in.
        graph_score: The description of its graph score, which is empty if it has none.
    """

    def __init__(
        self, scorer: MultipleChoiceScorer, arguments: MultipleChoiceArguments, graph_score: list[object]
    ) -> None:
        self._graph_score = graph_score
        self.source_key = _hash_source(scorer.source)
        row_dependent_names = scorer.processor.row_dependent_settings
        # None is omitted, so that a head can gain a setting. A row-dependent setting is hashed only with the rows
        # that it changes, so that a run with the same result keeps its key.
        self._head_settings = {
            name: value
            for name, value in scorer.config.head_settings.items()
            if value is not None and name not in row_dependent_names
        }
        self._processor = scorer.processor if row_dependent_names else None
        self._applied_settings_by_hash: dict[str, list[str]] = {}
        self._hashes_every_column = scorer.processor.reads_other_columns

        default_values = MultipleChoiceArguments().to_dict()
        values = arguments.to_dict() | {"head_settings": self._head_settings}
        self._arguments = {
            name: value
            for name, value in values.items()
            if value != default_values[name]
            and (arguments.load_best_model_at_end or not name.startswith(UNHASHED_ARGUMENT_PREFIXES))
        }

    def compute_model_key(self, initial_model_key: str, seed: int, row_sets: Sequence[list[Row]]) -> str:
        """Return the key of the model that training on `row_sets` produces from `initial_model_key`."""
        row_hashes = list(map(self._hash_model_inputs, row_sets))
        return compute_key(initial_model_key, self._arguments, seed, row_hashes, *self._graph_score)

    def compute_scores_key(self, model_key: str, rows: list[Row], original_rows: list[Row]) -> str:
        """Return the key of a model's scores on `rows`, which a control or augmenter made from `original_rows`."""
        row_hashes = self._hash_model_inputs(rows), hash_rows(original_rows)
        ids_and_types = [(str(row["id"]), row["question_type"]) for row in original_rows]
        return compute_key(model_key, self._head_settings, row_hashes, ids_and_types, *self._graph_score)

    def _hash_model_inputs(self, rows: list[Row]) -> str:
        rows_hash = hash_rows(rows, self._hashes_every_column)
        if rows_hash not in self._applied_settings_by_hash:
            self._applied_settings_by_hash[rows_hash] = self._find_applied_settings(rows)
        return " ".join([rows_hash, *self._applied_settings_by_hash[rows_hash]])

    def _find_applied_settings(self, rows: list[Row]) -> list[str]:
        """Return the names of the row-dependent settings that change the features of any of `rows`."""
        if self._processor is None:
            return []
        feature_chunks = map(self._processor.encode, iter_chunks(rows, _ENCODING_CHUNK_SIZE))
        features = chain.from_iterable(feature_chunks)
        return sorted({name for row_features in features for name in row_features["applied_settings"]})


def compute_key(*values: object) -> str:
    """Return a short hash of JSON-serializable values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:20]


def _hash_source(source: ModelSource) -> str:
    """Hash a directory's content, or a Hub model's id and commit."""
    directory = Path(source)
    if not directory.is_dir():
        config_path = source.find_file("config.json")
        return compute_key(source, config_path and config_path.parent.name)
    paths_by_name = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    model_names = [name for name in paths_by_name if not name.startswith((".", "checkpoint-"))]
    return compute_key({name: get_content_hash(paths_by_name[name]) for name in model_names})
