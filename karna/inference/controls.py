"""Transformations of the rows that show which input a model's accuracy depends on."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Literal, TypeVar, get_args

from karna.errors import KarnaError, validate_names
from karna.schema import Row
from karna.utils.iteration import group_indices_by_key

if TYPE_CHECKING:
    from karna.models.knowledge import KnowledgePolicy

T = TypeVar("T")
Control = Literal["no_passage", "choices_only", "shuffled_passages", "shuffled_knowledge"]


def validate_control(control: str | None) -> None:
    """Raise `KarnaError` if `control` is neither None nor a `Control`."""
    validate_names([] if control is None else [control], get_args(Control), "control")


def apply_control(rows: list[Row], control: Control | None, knowledge: "KnowledgePolicy") -> list[Row]:
    """Return `rows` as a model with the policy `knowledge` reads them under `control`."""
    validate_control(control)
    if control is None or not rows:
        return rows
    if control == "shuffled_knowledge" and not (knowledge.is_enabled or knowledge.uses_graph_score):
        raise KarnaError("control='shuffled_knowledge' has no effect on a model without knowledge. Remove it.")
    item_count = len({row["context"] for row in rows}) if control == "shuffled_passages" else len(rows)
    if control.startswith("shuffled") and item_count < 2:
        raise KarnaError(f"control={control!r} has nothing to shuffle. Pass questions on two or more passages.")
    if control == "shuffled_knowledge":
        return shuffle_knowledge(knowledge.apply_to_rows(rows), seed=0)
    rows = apply_text_control(rows, control)
    if knowledge.is_enabled and not knowledge.augmenter_config:  # No augmenter replaces the rows' own phrases.
        return [{**row, "knowledge": [[] for _ in row["choices"]]} for row in rows]
    return rows


def apply_text_control(rows: list[Row], control: Control | None) -> list[Row]:
    """Remove or shuffle the rows' text, before augmentation. Their own phrases are dropped, as they would leak it."""
    if control == "no_passage":
        return [{**row, "context": "", "knowledge": None} for row in rows]
    if control == "choices_only":
        return [{**row, "context": "", "question": "", "knowledge": None} for row in rows]
    if control == "shuffled_passages":
        passages = list(dict.fromkeys(row["context"] for row in rows))
        replacements = _sample_derangement(passages, seed=0)
        return [{**row, "context": replacements[row["context"]], "knowledge": None} for row in rows]
    return rows


def shuffle_knowledge(rows: Sequence[Row], seed: int) -> list[Row]:
    """Give each question the phrases of another question with the same number of choices.

    The graph score reads the choices in the random order that `shuffle_seed` gives.
    """
    source_indices: dict[int, int] = {}
    for indices in group_indices_by_key(len(row["choices"]) for row in rows):
        source_indices |= _sample_derangement(indices, seed)
    return [
        {**row, "knowledge": rows[source_indices[index]]["knowledge"], "shuffle_seed": seed * len(rows) + index}
        for index, row in enumerate(rows)
    ]


def drop_phrases(rows: Sequence[Row], drop_probability: float, seed: int) -> list[Row]:
    """Remove each phrase independently with `drop_probability`."""
    rng = Random(seed)

    def sample_phrases(phrases: list[str]) -> list[str]:
        return [phrase for phrase in phrases if rng.random() >= drop_probability]

    return [{**row, "knowledge": list(map(sample_phrases, row["knowledge"] or []))} for row in rows]


def _sample_derangement(items: Sequence[T], seed: int) -> dict[T, T]:
    """Map each item to its successor in a random cycle, so that none of several items maps to itself."""
    cycle = Random(seed).sample(items, len(items))
    return dict(zip(cycle, cycle[1:] + cycle[:1]))
