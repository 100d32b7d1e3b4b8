"""Draw the edges that connect a question's choices to its text."""

import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from karna.augment.augmenter import Augmenter
from karna.augment.verbalization import Phrase
from karna.utils.figures import create_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# In inches. Each edge has a row of its own, and bends only outside the span of the labels, so no label is overprinted.
_WIDTH, _ROW_HEIGHT = 9.6, 0.55
_CHOICE_X, _LABEL_START_X, _LABEL_END_X, _WORD_X = 2.1, 2.9, 6.7, 7.5


def draw_subgraph(
    augmenter: Augmenter, context: str = "", question: str = "", choices: Sequence[str] = ()
) -> "Figure":
    """Draw the phrases of one question, as edges from its choices to the words of its text.

    Args:
        augmenter: Its graph and settings select the edges, as in `augmenter(context, question, choices)`.
        context: The passage.
        question: The question.
        choices: One or more answer choices.

    Returns:
        A matplotlib figure. Each edge is labeled with its phrase, relation and score, and a higher score is wider.

    Example:
        >>> draw_subgraph(augmenter, "I sliced the loaf.", "With what?", ["a knife", "a pencil"]).savefig("graph.png")
    """
    phrases_by_choice = _trace_choices(augmenter, context, question, choices)
    # A choice without a phrase still occupies one row.
    row_bounds = np.cumsum([0, *(max(len(phrases), 1) for phrases in phrases_by_choice)])
    row_count = row_bounds[-1]
    words = list(dict.fromkeys(phrase.words[0] for phrases in phrases_by_choice for phrase in phrases))
    word_ys = {word: (index + 0.5) * row_count / len(words) for index, word in enumerate(words)}
    max_score = max((phrase.score for phrases in phrases_by_choice for phrase in phrases), default=1)

    figure = create_figure(_WIDTH, _ROW_HEIGHT * (row_count + 1.7))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(row_count + 0.2, -1.5))
    axes.set_axis_off()
    axes.text(_WIDTH / 2, -1.1, _wrap_text(question, 90, 1), ha="center", fontsize=12, parse_math=False)
    axes.text(_CHOICE_X, -0.3, "choice", ha="right", color="dimgray")
    axes.text(_WORD_X, -0.3, "word of the text", color="dimgray")
    for index, (choice, phrases) in enumerate(zip(choices, phrases_by_choice)):
        color, choice_y = f"C{index}", row_bounds[index : index + 2].mean()
        _draw_node(axes, _CHOICE_X, choice_y, choice, color, "right")
        if not phrases:
            axes.text(_WIDTH / 2, choice_y, "no edge", ha="center", va="center", color="dimgray", style="italic")
        for y, phrase in enumerate(phrases, row_bounds[index]):
            line_width = 1 + 3 * phrase.score / max_score
            _draw_edge(axes, phrase, [choice_y, y + 0.5, y + 0.5, word_ys[phrase.words[0]]], color, line_width)
    for word, y in word_ys.items():
        _draw_node(axes, _WORD_X, y, word, "dimgray", "left")
    return figure


def _trace_choices(augmenter: Augmenter, context: str, question: str, choices: Sequence[str]) -> list[list[Phrase]]:
    """Return the question's `knowledge` with its provenance."""
    knowledge, settings = augmenter(context, question, choices), augmenter.settings
    text = f"{context if settings.passage_links else ''} . {question if settings.question_links else ''}"
    return [
        [phrase for phrase in augmenter.trace(text, choice, limit=sys.maxsize) if phrase.text in phrase_texts]
        for choice, phrase_texts in zip(choices, knowledge)
    ]


def _draw_node(axes: "Axes", x: float, y: float, text: str, color: str, alignment: str) -> None:
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": color, "linewidth": 1.5}
    axes.text(x, y, _wrap_text(text, 24, 2), ha=alignment, va="center", bbox=box, parse_math=False)


def _draw_edge(axes: "Axes", phrase: Phrase, ys: list[float], color: str, line_width: float) -> None:
    axes.plot([_CHOICE_X, _LABEL_START_X, _LABEL_END_X, _WORD_X], ys, color=color, linewidth=line_width)
    details = f"{' + '.join(edge.relation for edge in phrase.edges)}, {phrase.score:.3f}"
    style = {"ha": "center", "parse_math": False}
    axes.text(_WIDTH / 2, ys[1] - 0.07, _wrap_text(phrase.text, 56, 1), va="bottom", **style)
    axes.text(_WIDTH / 2, ys[1] + 0.1, details, va="top", fontsize=7.5, color="dimgray", **style)


def _wrap_text(text: str, width: int, line_count: int) -> str:
    return textwrap.fill(text, width, max_lines=line_count, placeholder=" …")
