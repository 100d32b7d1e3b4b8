"""The model card that is saved with a model."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from karna.errors import KarnaError
from karna.inference.pipeline import MultipleChoicePipeline
from karna.models.scorer import MultipleChoiceScorer
from karna.training.history import TrainingHistory, describe_training_rows
from karna.utils.markdown import escape_markdown, format_markdown_table
from karna.utils.model_directory import CARD_NAME

if TYPE_CHECKING:
    from karna.training.trainer import MultipleChoiceTrainer

_TEMPLATE = """\
---
{metadata}
---

# {base_model} for multiple-choice questions

This model reads a passage, a question and its choices, and gives each choice a probability. It was trained with the
karna library, starting from {base_model}.

## Use

Run this in the model's directory, or replace `"."` with its path or Hub id:

```python
import karna

pipe = karna.pipeline(".")
answer = pipe(
{arguments}
)
print(answer["answer"]){expected_output}
```

## Scores

{scores}

## Training

{stages}

`karna_config.json` has every other setting.

## Limits

{limits}

## License

{license} The training data and any knowledge graph have their own terms, which can restrict the use of this model.
"""
# Model-written, since a card must not publish the user's data. Each has its correct choice first.
_EXAMPLES = [
    (
        "Mia was hungry. She took a knife and cut the bread.",
        "What did Mia cut?",
        "She cut the bread.",
        "She cut a rope.",
    ),
    ("It began to rain, so Tom opened his umbrella.", "Why did Tom open it?", "to stay dry", "to cook dinner"),
    ("I boiled water and poured it over the tea bag.", "What did I make?", "a cup of tea", "a wooden chair"),
    ("Sam trained for months and won the race.", "How did Sam feel?", "Sam was proud.", "Sam hated to win."),
    ("Ana planted seeds and watered them daily.", "What happened next?", "Flowers grew.", "Her car broke down."),
]
_CONTEXT_DEPENDENT_LIMITS = {
    "is_selected": "The checkpoint was selected on the evaluation data, so its scores there are slightly optimistic.",
    "needs_graph": "It needs the knowledge graph that it was trained with. Pass its location as `conceptnet=`.",
    "needs_phrases": "It needs each choice's phrases in `knowledge`, or an `augmenter=`.",
}
_LIMITS = [
    "Expect lower accuracy on other domains, languages and kinds of question than those above.",
    "It always picks a choice, even if none is right, and it can reflect the biases of its base model and its data.",
    "The base model may have seen public benchmarks in its own training.",
]


class _ScoreRow(NamedTuple):
    dataset: str
    question_type: str
    scored: float
    accuracy: float
    ci95_low: float
    ci95_high: float


def write_model_card(
    directory: Path,
    trainer: "MultipleChoiceTrainer",
    history: TrainingHistory,
    scores: Mapping[str, Mapping[str, float]],
) -> None:
    """Write the card and the history, which contain no local path and no text of the data, to `directory`.

    Args:
        directory: The model's directory.
        trainer: The trainer, with the model, its data and its arguments.
        history: The stages before this trainer's.
        scores: The metrics of these weights, by the prefix of their dataset.
    """
    scorer, description = trainer.scorer, dict(trainer.data_description)
    evaluation_name = str(description.pop("evaluation_data", "validation"))
    state: Any = trainer.state
    if state.global_step:
        is_restored = trainer.args.load_best_model_at_end and state.best_model_checkpoint and not trainer.is_in_train
        epoch_count = state.epoch * (state.best_global_step / state.global_step if is_restored else 1)
        description |= describe_training_rows([example.row for example in trainer.train_dataset or []])
        history = history.add_stage(scorer.config, description | {"epochs": f"{epoch_count:.3g}"})
    history.save(directory)

    metrics = {f"{prefix}_{name}": value for prefix, values in scores.items() for name, value in values.items()}
    score_rows = _pop_accuracies(metrics, evaluation_name)
    conditions = {
        "is_selected": trainer.args.load_best_model_at_end,
        "needs_graph": scorer.config.augmenter,
        "needs_phrases": scorer.config.uses_knowledge and not scorer.config.augmenter,
    }
    limits = [text for name, text in _CONTEXT_DEPENDENT_LIMITS.items() if conditions[name]] + _LIMITS
    # A checkpoint is saved between steps, and only all processes together can run a sharded model.
    can_run = not (trainer.is_in_train or trainer.is_sharded or scorer.processor.reads_other_columns)
    example, expected_answer = _select_example(scorer, bool(conditions["needs_phrases"]), can_run)
    content = _TEMPLATE.format(
        metadata=_build_metadata(history, score_rows, metrics.get("eval_loss")).to_yaml(),
        base_model=escape_markdown(history.base_model or "An unnamed model"),
        arguments="\n".join(f"    {name}={json.dumps(value)}," for name, value in example.items()),
        expected_output=f"  # {expected_answer}" if expected_answer else "",
        scores=_format_scores(score_rows, metrics),
        stages=_format_stages(history),
        limits="\n".join(f"- {limit}" for limit in limits),
        license=f"That of the base model: {escape_markdown(history.license or 'its card states none')}.",
    )
    ModelCard(content).save(directory / CARD_NAME)


def _select_example(
    scorer: MultipleChoiceScorer, needs_phrases: bool, can_run: bool
) -> tuple[dict[str, Any], str | None]:
    """Return the example that the model answers correctly with most confidence, and that answer, if there is one."""
    examples: list[dict[str, Any]] = [
        {"context": context, "question": question, "choices": choices}
        | ({"knowledge": [[], []]} if needs_phrases else {})
        for context, question, *choices in _EXAMPLES
    ]
    with suppress(KarnaError):  # An unavailable graph must not prevent saving.
        answers = MultipleChoicePipeline(scorer, None)(examples) if can_run else []
        correct_pairs = [pair for pair in zip(examples, answers) if pair[1]["label"] == 0 and "tie" not in pair[1]]
        if correct_pairs:
            example, answer = max(correct_pairs, key=lambda pair: pair[1]["scores"][0])
            return example, answer["answer"]
    return examples[0], None


def _pop_accuracies(metrics: dict[str, float], evaluation_name: str) -> list[_ScoreRow]:
    """Remove from `metrics` each group of `PREFIX_scored_TYPE`, `PREFIX_accuracy_TYPE` and its interval."""
    score_rows = []
    for match in filter(None, map(re.compile(r"(.+?)_scored(_.*)?", re.DOTALL).fullmatch, list(metrics))):
        prefix, suffix = match[1], match[2] or ""
        names = [f"{prefix}_{name}{suffix}" for name in ("scored", "accuracy", "ci95_low", "ci95_high")]
        if all(name in metrics for name in names):
            dataset = evaluation_name if prefix == "eval" else prefix.removeprefix("eval_")
            score_rows.append(_ScoreRow(dataset, suffix[1:], *map(metrics.pop, names)))
    return score_rows


def _build_metadata(history: TrainingHistory, score_rows: list[_ScoreRow], eval_loss: float | None) -> ModelCardData:
    results = [
        EvalResult("multiple-choice", row.dataset, row.dataset, "accuracy", round(row.accuracy, 4))
        for row in score_rows
        if not row.question_type
    ]
    return ModelCardData(
        library_name="karna",
        pipeline_tag="multiple-choice",
        license=history.license,  # type: ignore[arg-type]
        base_model=history.base_model if history.is_base_on_hub else None,
        metrics=["accuracy"],
        model_name=f"{Path(history.base_model).name}-multiple-choice" if results else None,
        eval_results=results or None,
        eval_loss=eval_loss,  # Unrounded, so that it identifies the checkpoint in the training log.
    )


def _format_scores(score_rows: list[_ScoreRow], other_metrics: Mapping[str, float]) -> str:
    if not score_rows:
        return "Not evaluated."
    accuracy_rows = [
        (
            f"{row.dataset}: {row.question_type}" if row.question_type else row.dataset,
            f"{row.scored:,.0f}",
            f"{row.accuracy:.1%}",
            f"{row.ci95_low:.1%} to {row.ci95_high:.1%}",
        )
        for row in score_rows
    ]
    other_rows = [
        (name.removeprefix("eval_"), value if isinstance(value, int) else f"{value:.3f}")
        for name, value in other_metrics.items()
        if value or isinstance(value, float)  # Counts of zero say nothing.
    ]
    accuracy_table = format_markdown_table([("Data", "Questions", "Accuracy", "95% interval"), *accuracy_rows])
    return "\n\n".join([accuracy_table, format_markdown_table([("Metric", "Value"), *other_rows])])


def _format_stages(history: TrainingHistory) -> str:
    if not history.stages:
        return "Not fine-tuned."
    names = list(dict.fromkeys(name for stage in history.stages for name in stage))
    names.sort(key="training_data".__ne__)
    header = ["Stage", *(name.removeprefix("training_").replace("_", " ").capitalize() for name in names)]
    rows = [[number, *(stage.get(name, "") for name in names)] for number, stage in enumerate(history.stages, 1)]
    return format_markdown_table([header, *rows])
