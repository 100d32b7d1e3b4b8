"""`draw_subgraph` shows the question's phrases, legibly."""

from itertools import combinations

import pytest

from karna.augment import Augmenter, draw_subgraph

QUESTION = {
    "context": "In the kitchen I stirred the soup, cut a slice, and ate it.",
    "question": "What did I rinse, for $1 or $2_^?",
    "choices": ["a spoon and a bowl", "a spoon, a knife, a mug and a hose, which " * 5, "a spoon in water", "a spoon"],
}


@pytest.mark.parametrize("settings", [{}, {"passage_links": False}, {"distinctive": True}, {"max_steps": 2}])
def test_subgraph_shows_each_phrase_without_overlapping_labels(graph, settings):
    augmenter = Augmenter(graph, **settings)
    figure = draw_subgraph(augmenter, **QUESTION)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    phrases = [phrase for choice_phrases in augmenter(**QUESTION) for phrase in choice_phrases]
    assert [text.get_text() for text in axes.texts if text.get_text() in phrases] == phrases
    assert len(axes.lines) == len(phrases) > 0
    boxes = [text.get_window_extent() for text in axes.texts]
    assert not any(box.overlaps(other_box) for box, other_box in combinations(boxes, 2))
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_subgraph_without_edges_shows_the_choices(graph):
    (axes,) = draw_subgraph(Augmenter(graph), question="Who?", choices=["me", "you"]).axes
    assert [text.get_text() for text in axes.texts][-4:] == ["me", "no edge", "you", "no edge"]
