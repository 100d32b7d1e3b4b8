"""Measure the rule head on Story Cloze 2016: by cross-validation on the validation set, or on the test set.

python benchmarks/story_cloze.py MINED CLOZE_DIRECTORY [--test] [--config RECIPE.yaml] [--shuffled]
"""

import argparse
import csv
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev

import yaml

import karna

RUN_COUNT = 5  # the number of folds, or of seeds on the test set
PAIRS_PATH = Path(__file__).with_name("story_pairs.csv")  # model-written and model-labelled


def shuffle_premises(rows):
    """Return `rows` with their contexts permuted, so that only the endings are informative."""
    premises = random.Random(0).sample([row["context"] for row in rows], len(rows))
    return [{**row, "context": premise} for row, premise in zip(rows, premises)]


def iter_folds(rows):
    """Yield the training rows and the held-out rows of each fold."""
    for fold in range(RUN_COUNT):
        yield [row for index, row in enumerate(rows) if index % RUN_COUNT != fold], rows[fold::RUN_COUNT]


def measure_pairs(model):
    """Return the percentage of the story pairs in which both stories get their correct ending, overall and by kind."""
    pipe = karna.pipeline(model)
    results = defaultdict(list)
    with PAIRS_PATH.open(encoding="utf-8") as stream:
        for pair in csv.DictReader(stream):
            choices = [pair["ending_a"], pair["ending_b"]]
            contexts = [pair["story"].format(pair[column]) for column in ("sentence_a", "sentence_b")]
            is_correct = [pipe(context=context, choices=choices)["answer"] for context in contexts] == choices
            for name in ("pairs", f"pairs of the kind {pair['kind']}"):
                results[name].append(is_correct)
    return {name: 100 * mean(values) for name, values in results.items()}


def measure_run(mined_directory, settings, train_rows, eval_rows, seed, with_pairs):
    """Train one model, and return its measurements by name."""
    with tempfile.TemporaryDirectory() as output_directory:
        overrides = {"output_dir": output_directory, "seed": seed, "save_strategy": "no", "logging_strategy": "no"}
        start_time = time.perf_counter()
        arguments = karna.MultipleChoiceArguments(**settings | overrides)
        trainer = karna.MultipleChoiceTrainer(mined_directory, arguments, train_rows)
        trainer.train()
        training_seconds = time.perf_counter() - start_time
        return {
            "accuracy": 100 * trainer.evaluate(eval_rows)["eval_accuracy"],
            "with shuffled premises": 100 * trainer.evaluate(shuffle_premises(eval_rows))["eval_accuracy"],
            "seconds to encode and train": training_seconds,
            **(measure_pairs(trainer.model) if with_pairs else {}),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mined", help="the output directory of `karna mine`")
    parser.add_argument("cloze", help="a directory with the validation and test files")
    parser.add_argument("--config", type=Path, help="a YAML file of training arguments")
    parser.add_argument(
        "--test", action="store_true", help="train on the validation set, and score the test set and pairs"
    )
    parser.add_argument("--shuffled", action="store_true", help="shuffle the premises of the validation set")
    options = parser.parse_args()
    settings = yaml.safe_load(options.config.read_text()) if options.config else {}
    rows = karna.load_dataset(options.cloze, split="validation").to_list()
    if options.shuffled:
        rows = shuffle_premises(rows)
    if options.test:
        splits = [(rows, karna.load_dataset(options.cloze, split="test").to_list())] * RUN_COUNT
    else:
        splits = iter_folds(rows)

    runs = [
        measure_run(options.mined, settings, train_rows, eval_rows, seed, with_pairs=options.test)
        for seed, (train_rows, eval_rows) in enumerate(splits)
    ]
    for name in runs[0]:
        values = [run[name] for run in runs]
        print(f"{name}: {mean(values):.1f} ± {stdev(values):.1f}")


if __name__ == "__main__":
    main()
