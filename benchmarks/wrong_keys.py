"""Inject wrong keys into a workbook, check it, and count those that sorting by `key_probability` puts on top.

python benchmarks/wrong_keys.py DREAM_DIRECTORY OUTPUT_DIRECTORY [--model MODEL]
"""

import argparse
import json
from pathlib import Path
from random import Random
from string import ascii_uppercase

import numpy as np
import pandas as pd

import karna
from karna.data.splits import sample_passages
from karna.inference.answer_table import SUSPECT_FRACTION_OF_CHANCE

QUESTION_COUNT, WRONG_KEY_COUNT, REVIEWED_COUNT, INJECTION_COUNT = 150, 12, 15, 1000


def inject_wrong_keys(labels: np.ndarray, choice_count: int, seed: int) -> np.ndarray:
    """Return `labels` with a random other choice in `WRONG_KEY_COUNT` random rows."""
    rng, keys = Random(seed), labels.copy()
    for index in rng.sample(range(len(labels)), WRONG_KEY_COUNT):
        keys[index] = (labels[index] + rng.randrange(1, choice_count)) % choice_count
    return keys


def score_injection(probabilities: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, int]:
    """Count the wrong keys among the `REVIEWED_COUNT` least likely ones, and among the suspect ones."""
    keys = inject_wrong_keys(labels, probabilities.shape[1], seed)
    key_probabilities, is_wrong = probabilities[np.arange(len(keys)), keys], keys != labels
    is_suspect = key_probabilities < SUSPECT_FRACTION_OF_CHANCE / probabilities.shape[1]
    return {
        "wrong_on_top": int(is_wrong[key_probabilities.argsort()[:REVIEWED_COUNT]].sum()),
        "suspect": int(is_suspect.sum()),
        "wrong_and_suspect": int((is_wrong & is_suspect).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="A dataset whose questions all have the same number of choices.")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0, help="Selects the questions, and the workbook's wrong keys.")
    args = parser.parse_args()

    rows = sample_passages(karna.load_dataset(args.data, split="validation").to_list(), QUESTION_COUNT, args.seed)
    labels, letters = np.array([row["label"] for row in rows]), ascii_uppercase[: len(rows[0]["choices"])]
    records = [
        {
            "passage": row["context"],
            "question": row["question"],
            **dict(zip(letters, row["choices"])),
            "key": letters[key],
        }
        for row, key in zip(rows, inject_wrong_keys(labels, len(letters), args.seed))
    ]
    args.output_directory.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(records).to_excel(quiz_path := args.output_directory / "quiz.xlsx", index=False)
    table = karna.check_quiz(quiz_path, args.model, output=args.output_directory / "checked.xlsx")

    probabilities = table[[f"probability_{letter}" for letter in letters]].to_numpy()
    injections = pd.DataFrame(score_injection(probabilities, labels, seed) for seed in range(INJECTION_COUNT))
    result = {
        "accuracy": (probabilities.argmax(axis=1) == labels).mean(),
        "guessable": int(table["guessable"].sum()),
        "workbook": score_injection(probabilities, labels, args.seed),
        "mean_of_injections": injections.mean().to_dict(),
        "wrong_on_top_counts": injections["wrong_on_top"].value_counts().sort_index().to_dict(),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    with karna.handle_cli_errors():
        main()
