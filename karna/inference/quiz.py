"""The check of a quiz: its answers, its suspect keys, and its questions that need no passage."""

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from karna.data import Mixture
from karna.inference.answer_table import assess_key, build_answer_table
from karna.inference.answers import Answer
from karna.inference.protection import reject_input_as_output
from karna.inference.writers import write_answers
from karna.schema import Row
from karna.tables.origin import FormattedValue, get_origin
from karna.utils.files import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

    from karna.inference.pipeline import MultipleChoicePipeline

logger = logging.getLogger(__name__)

_MAX_LISTED_KEYS = 15


def check_quiz(
    data: Any,
    model: "PathLike | MultipleChoicePipeline | None" = None,
    *,
    output: PathLike | None = None,
    split: str | None = None,
    **data_options: Any,
) -> "DataFrame":
    """Answer a quiz with and without its passages, and assess its keys.

    Args:
        data: The quiz, as any source of `karna.load_dataset`.
        model: A directory, a Hub id or a pipeline. By default, the model of `karna.pipeline()`.
        output: An `.xlsx` or `.csv` file to also write the table to.
        split: By default the only split, else `validation`.
        **data_options: Arguments of `karna.load_dataset`, such as `columns`.

    Returns:
        The quiz's own columns, then `predicted_answer`, a probability per choice, `key_probability`, `suspect_key`,
        `probability_no_passage` and `guessable`.

    Example:
        >>> karna.check_quiz("quiz.xlsx").sort_values("key_probability").head(15)
    """
    from pandas import DataFrame

    from karna.inference.pipeline import resolve_pipeline

    reject_input_as_output(output, {"data": data, "model": model, **data_options})
    rows = Mixture(data, keeps_origin=True, **data_options).read_split(split)
    answers: list[Answer] = []

    def compute_answers() -> list[Answer]:
        answers.extend(iter_checked_answers(resolve_pipeline(model), rows))
        return answers

    if output is None:
        compute_answers()
    else:
        write_answers(rows, compute_answers, output, "table")
    table = DataFrame(build_answer_table(zip(rows, answers)))
    return table.map(lambda cell: cell.value if isinstance(cell, FormattedValue) else cell)


def iter_checked_answers(pipe: "MultipleChoicePipeline", rows: Sequence[Row]) -> Iterator[Answer]:
    """Yield the answers to `rows`, with `scores_no_passage` where there is a passage, and then log a summary."""
    if rows_with_passage := [row for row in rows if row["context"]]:
        logger.info("Answering without the passages, and then with them.")
    control_answers = iter(pipe(rows_with_passage, control="no_passage"))
    answers = []
    for row, answer in zip(rows, pipe.iter_answers(rows), strict=True):
        if row["context"]:
            answer["scores_no_passage"] = next(control_answers)["scores"]
        answers.append(answer)
        yield answer
    _log_summary(rows, answers)


def _log_summary(rows: Sequence[Row], answers: Sequence[Answer]) -> None:
    if all(row["label"] is None for row in rows):
        logger.warning("The quiz has no keys to check. Put them in a column named `key`, or pass them as `labels`.")
    assessments = list(map(assess_key, rows, answers))
    for name, noun in (("guessable", "Questions that need no passage"), ("suspect_key", "Suspect keys")):
        if flags := [assessment[name] for assessment in assessments if assessment[name] is not None]:
            logger.info("%s: %d of %d.", noun, sum(flags), len(flags))
    suspects = [
        (columns["key_probability"], index) for index, columns in enumerate(assessments) if columns["suspect_key"]
    ]
    for key_probability, index in sorted(suspects)[:_MAX_LISTED_KEYS]:
        origin = get_origin(rows[index])
        label = origin.choice_labels[answers[index]["label"]]
        logger.info(
            "  %s: the key has probability %.3f. The model answers %s.", origin.location, key_probability, label
        )
