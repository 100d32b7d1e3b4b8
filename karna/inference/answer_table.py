"""The table of answers: the user's own columns, then the answer in the user's notation and its probabilities."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from karna.inference.answers import Answer
from karna.schema import Row, get_correct_indices
from karna.tables.origin import get_origin

ANSWER_COLUMN = "predicted_answer"
TEXT_COLUMN = "predicted_text"
# A key is suspect below this fraction of the probability that a random guess gives it.
SUSPECT_FRACTION_OF_CHANCE = 0.5
MIN_GUESSABLE_PROBABILITY = 0.75


def build_answer_table(answered_rows: Iterable[tuple[Row, Answer]]) -> list[dict[str, Any]]:
    """Return a record for each row, all with the same columns. A new column that would be empty is omitted."""
    own_records, new_records = [], []
    for row, answer in answered_rows:
        origin = get_origin(row)
        label = origin.choice_labels[answer["label"]]
        probabilities = {f"probability_{name}": score for name, score in zip(origin.choice_names, answer["scores"])}
        prediction = {ANSWER_COLUMN: label, TEXT_COLUMN: None if label == answer["answer"] else answer["answer"]}
        remarks = {name: answer.get(name) or None for name in ("tie", "truncated")}
        remarks["evidence"] = "; ".join(answer["evidence"][answer["label"]]) or None
        own_records.append(origin.cells)
        new_records.append((prediction, dict(sorted(probabilities.items())), assess_key(row, answer), remarks))

    own_names = dict.fromkeys(name for record in own_records for name in record)
    new_names = []
    for records in zip(*new_records):  # By group, since a later question can have more choices than the first.
        names = dict.fromkeys(name for record in records for name in record)
        new_names += [name for name in names if any(record.get(name) is not None for record in records)]
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    suffix = next(suffix for suffix in suffixes if not any(name + suffix in own_names for name in new_names))
    table = []
    for own_record, groups in zip(own_records, new_records):
        new_record = {name: value for group in groups for name, value in group.items()}
        table.append(own_names | dict(own_record) | {name + suffix: new_record.get(name) for name in new_names})
    return table


def assess_key(row: Row, answer: Answer) -> dict[str, Any]:
    """Return the columns that judge the key of `row`, with None where it has no key or was not run without passage."""
    key_texts = {row["choices"][index] for index in get_correct_indices(row)}

    def sum_probabilities(scores: list[float]) -> float:
        return sum(score for text, score in zip(row["choices"], scores) if text in (key_texts or {answer["answer"]}))

    columns: dict[str, Any] = dict.fromkeys(["key_probability", "suspect_key", "probability_no_passage", "guessable"])
    if key_texts:
        columns["key_probability"] = sum_probabilities(answer["scores"])
        columns["suspect_key"] = columns["key_probability"] < SUSPECT_FRACTION_OF_CHANCE / len(row["choices"])
    if "scores_no_passage" in answer:
        columns["probability_no_passage"] = sum_probabilities(answer["scores_no_passage"])
        columns["guessable"] = columns["probability_no_passage"] >= MIN_GUESSABLE_PROBABILITY
    return columns
