"""Measure what the graph score and its controls add to models that were trained without knowledge.

python benchmarks/graph_score.py MODEL [MODEL ...] --conceptnet GRAPH --data DATA [--eval_data DATA] [--fit_data DATA]

Give one model for each seed. The terms are fitted as in `karna train`, so a score on the rows that they were fitted
on is cross-validated by passage.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from random import Random
from typing import Any

import numpy as np
import pandas as pd

import karna
from karna.augment import Augmenter, ConceptNet, Edge
from karna.augment.graph_score import GraphFeatures
from karna.augment.language import Language
from karna.data import DataSource
from karna.inference.interval import compute_paired_interval
from karna.inference.metrics import compute_calibration_error, compute_tie_aware_accuracy
from karna.schema import Row, get_correct_indices, get_passage_key
from karna.training.calibration_fitting import fit_calibration
from karna.utils.iteration import iter_chunks

FREQUENCY_BAND_SIZE = 50


class WordOverlap:
    """A control: how many of a choice's lemmas are in the question and in the passage, and what fraction."""

    names = ("question/count", "question/fraction", "context/count", "context/fraction")

    def __init__(self) -> None:
        self._language = Language("en")
        self._get_lemmas = cache(self._find_lemmas)

    def compute_features(self, rows: Sequence[Row]) -> np.ndarray:
        return np.array([list(self._iter_values(row, choice)) for row in rows for choice in row["choices"]])

    def _iter_values(self, row: Row, choice: str) -> Iterator[float]:
        for text in (row["question"], row["context"]):
            shared_count = len(self._get_lemmas(choice) & self._get_lemmas(text))
            yield from (np.log1p(shared_count), shared_count / max(len(self._get_lemmas(choice)), 1))

    def _find_lemmas(self, text: str) -> set[str]:
        words = re.findall(r"\w+", text.lower())
        return {self._language.get_lemma(word) for word in words if not self._language.is_stop_word(word)}


class CachedFeatures:
    """Concatenates the features of several sources, and computes each row's only once."""

    def __init__(self, rows: Sequence[Row], *sources: Any) -> None:
        self.names = [f"{index}/{name}" for index, source in enumerate(sources) for name in source.names]
        features = np.column_stack([source.compute_features(rows) for source in sources])
        row_starts = np.cumsum([len(row["choices"]) for row in rows])[:-1]
        self._features_by_id = dict(zip(map(id, rows), np.split(features, row_starts)))

    def compute_features(self, rows: Sequence[Row]) -> np.ndarray:
        return np.concatenate([np.zeros((0, len(self.names))), *(self._features_by_id[id(row)] for row in rows)])


def list_edges(graph: ConceptNet) -> list[Edge]:
    terms = map(graph.get_term, range(graph.term_count))
    return [edge for term in terms for edge in graph.edges_at(term) if edge.start == term]


def shuffle_edges(graph: ConceptNet) -> ConceptNet:
    """Return a control: the graph with the ends of its edges permuted, which keeps each term's degree.

    It still knows which words form a term, such as "cut bread".
    """
    edges = list_edges(graph)
    other_indices = np.random.default_rng(0).permutation(len(edges))
    return ConceptNet.load([edge._replace(end=edges[index].end) for edge, index in zip(edges, other_indices)])


def shuffle_words(graph: ConceptNet) -> ConceptNet:
    """Return a control with no knowledge: each word is renamed to a random one of about the same frequency."""
    edges, language, rng = list_edges(graph), Language(graph.language), Random(0)
    word_counts = Counter(word for edge in edges for word in f"{edge.start} {edge.end}".split())
    words = [word for word, _ in word_counts.most_common() if not language.is_stop_word(word)]
    replacements = {}
    for chunk in iter_chunks(words, FREQUENCY_BAND_SIZE):
        cycle = rng.sample(chunk, len(chunk))
        replacements |= zip(cycle, cycle[1:] + cycle[:1])

    def rename_term(term: str) -> str:
        return " ".join(replacements.get(word, word) for word in term.split())

    return ConceptNet.load([edge._replace(start=rename_term(edge.start), end=rename_term(edge.end)) for edge in edges])


def compare_variants(
    variants: Mapping[str, Any],
    train_rows: list[Row],
    fit_rows: list[Row],
    rows: list[Row],
    logits_by_seed: Sequence[tuple[np.ndarray, np.ndarray]],
) -> pd.DataFrame:
    """Score `rows` with each variant's features, given each seed's logits on `fit_rows` and on `rows`."""
    passage_ids = pd.factorize(pd.Series(map(get_passage_key, rows)))[0]
    scores, table = {}, {}
    for name, features in {"no knowledge": None, "temperature": None, **variants}.items():
        scores[name], calibration_errors = pd.DataFrame(), []
        for seed, (fit_logits, head_logits) in enumerate(logits_by_seed):
            logits = [values[: len(row["choices"])] for row, values in zip(rows, head_logits)]
            if name != "no knowledge":
                calibration = fit_calibration(fit_rows, fit_logits, features, train_rows)
                for index, (row, terms) in enumerate(zip(rows, map(calibration.get_terms, rows))):
                    logits[index] = logits[index] / terms.temperature
                    if features:
                        weights = [terms.graph_weights.get(feature_name, 0) for feature_name in features.names]
                        logits[index] += features.compute_features([row]) @ weights
            scores[name][seed] = list(map(compute_tie_aware_accuracy, logits, map(get_correct_indices, rows)))
            calibration_errors.append(compute_calibration_error(logits, scores[name][seed]))
        ci95_low, ci95_high = compute_paired_interval(scores[name], scores["no knowledge"], passage_ids)
        table[name] = {
            "accuracy": scores[name].mean().mean(),
            "std": scores[name].mean().std(),
            "difference": (scores[name] - scores["no knowledge"]).mean().mean(),
            "ci95_low": ci95_low,
            "ci95_high": ci95_high,
            "calibration_error": np.mean(calibration_errors),
        }
    return pd.DataFrame(table).T.assign(seeds=len(logits_by_seed)).rename_axis("variant")


def create_variants(graph: ConceptNet, rows: list[Row]) -> dict[str, CachedFeatures]:
    """Return the features of the graph score and of each control, for `rows`."""
    graph_features = CachedFeatures(rows, GraphFeatures(Augmenter(graph)))
    overlap = CachedFeatures(rows, WordOverlap())
    return {
        "graph score": graph_features,
        "shuffled edges": CachedFeatures(rows, GraphFeatures(Augmenter(shuffle_edges(graph)))),
        "shuffled words": CachedFeatures(rows, GraphFeatures(Augmenter(shuffle_words(graph)))),
        "word overlap": overlap,
        "word overlap and graph score": CachedFeatures(rows, overlap, graph_features),
    }


def compute_head_logits(model: str, rows: list[Row]) -> np.ndarray:
    """Return the logits without the model's own calibration, padded to `[rows, choices]`."""
    pipe = karna.pipeline(model)
    pipe.scorer.config.calibration = None
    return pd.DataFrame(answer.logits for answer in pipe(rows)).to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--conceptnet", required=True)
    parser.add_argument("--data", required=True, help="The models' training data.")
    parser.add_argument("--eval_data", help="The rows to score. Default: the validation split of --data.")
    parser.add_argument("--fit_data", help="The rows to fit the terms on. Default: the rows to score.")
    args = parser.parse_args()

    train_rows, _ = DataSource(args.data).read_training_splits(with_validation=False)
    rows = DataSource(args.eval_data or args.data).read_split()
    fit_rows = DataSource(args.fit_data).read_split() if args.fit_data else rows
    logits_by_seed = []
    for model in args.models:
        logits = compute_head_logits(model, rows)
        logits_by_seed.append((compute_head_logits(model, fit_rows) if args.fit_data else logits, logits))
    variants = create_variants(ConceptNet.load(args.conceptnet), train_rows + fit_rows + rows)
    print(compare_variants(variants, train_rows, fit_rows, rows, logits_by_seed).round(4).to_csv(), end="")


if __name__ == "__main__":
    main()
