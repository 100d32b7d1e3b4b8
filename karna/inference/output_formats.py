"""The text formats of answers, in which each line is written as soon as its answer is known."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from karna.errors import KarnaError
from karna.inference.answers import Answer
from karna.inference.spreadsheets import escape_formula, write_csv
from karna.schema import Row

AnsweredRows = Iterable[tuple[Row, Answer]]


def write_json_lines(records: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """Write each record as one line of JSON."""
    for record in records:
        stream.write(json.dumps(record, default=str) + "\n")


def write_answer_lines(answered_rows: AnsweredRows, stream: TextIO) -> None:
    """Write each answer as one line of JSON, with its row's `id`."""
    write_json_lines(({"id": row.get("id"), **answer} for row, answer in answered_rows), stream)


def write_answer_csv(answered_rows: AnsweredRows, stream: TextIO) -> None:
    """Write a header, and each answer as one line of CSV, with its row's `id`."""
    write_csv(({"id": row.get("id"), **answer.to_record()} for row, answer in answered_rows), stream)


def write_soft_labels(answered_rows: AnsweredRows, stream: TextIO) -> None:
    """Write each row as one line of JSON, with the answer's probabilities as its `label`."""
    write_json_lines(({**row, "label": answer["scores"]} for row, answer in answered_rows), stream)


def write_semeval(answered_rows: AnsweredRows, stream: TextIO) -> None:
    """Write `instance id,question id,answer id` for each question, with no header."""
    writer = csv.writer(stream, lineterminator="\n")
    for row, answer in answered_rows:
        ids = [*get_semeval_ids(row), row["choice_ids"][answer["label"]]]
        writer.writerow([escape_formula(str(value)) for value in ids])


def write_story_cloze(answered_rows: AnsweredRows, stream: TextIO) -> None:
    """Write a header, and each story's id with the number of its ending, counted from 1."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["InputStoryid", "AnswerRightEnding"])
    writer.writerows([escape_formula(get_story_id(row)), answer["label"] + 1] for row, answer in answered_rows)


def get_semeval_ids(row: Row) -> list[str]:
    """Return the ids of the row's instance and question in the task's XML, or raise `KarnaError`."""
    ids = [row.get("instance_id"), row.get("question_id")]
    if None in ids:  # Rows exported without those columns still have an `id` of the form split/instance/question.
        ids = list(str(row.get("id")).split("/")[1:])
    if len(ids) != 2 or len(row.get("choice_ids") or []) != len(row["choices"]):
        raise KarnaError(
            f"Row {row.get('id')!r}: the semeval format needs the ids of the task's XML. Use --format jsonl or csv."
        )
    return list(map(str, ids))


def get_story_id(row: Row) -> str:
    """Return the row's `InputStoryid`. Raise `KarnaError` if karna generated its id, or it is not a story."""
    if len(row["choices"]) != 2 or re.fullmatch(r".+/\d+_*", row["id"]):
        raise KarnaError(
            f"Row {row['id']!r}: the story_cloze format needs a unique InputStoryid and two endings. "
            "Use --format jsonl or csv."
        )
    return row["id"]
