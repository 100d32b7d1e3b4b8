from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from karna.models.windows import PassageWindows, TermVocabulary

TOKENS = [".", "the", "what", "Oven", "##ovens", *(f"{topic}{index}" for topic in "ab" for index in range(30))]
TOKEN_IDS = {token: index for index, token in enumerate(TOKENS)}
VOCABULARY = TermVocabulary(SimpleNamespace(get_vocab=lambda: TOKEN_IDS))
token_ids = st.integers(0, len(TOKENS) - 1)


def create_sentences(topic, sentence_count, seed=0):
    words = np.random.default_rng(seed).integers(30, size=(sentence_count, 9))
    return [TOKEN_IDS[token] for sentence in words for token in (*(f"{topic}{word}" for word in sentence), ".")]


@given(st.lists(token_ids, min_size=1, max_size=200), st.integers(1, 50), st.lists(token_ids))
def test_windows_cover_the_passage_and_all_have_weight(passage_ids, max_length, query_ids):
    passage = PassageWindows(np.array(passage_ids), max_length, VOCABULARY)
    indices = [
        index for start, window in zip(passage._starts, passage.windows) for index in range(start, start + len(window))
    ]
    assert set(indices) == set(range(len(passage_ids)))
    assert np.concatenate(passage.windows).tolist() == [passage_ids[index] for index in indices]
    assert all(0 < len(window) <= max_length for window in passage.windows)
    weights = passage.compute_weights(query_ids)
    assert weights.sum() == pytest.approx(1) and weights.min() > 0


@pytest.mark.parametrize("first_sentence_count", [8, 15, 23])
def test_window_ends_where_the_topic_changes(first_sentence_count):
    passage_ids = create_sentences("a", first_sentence_count) + create_sentences("b", 22) + create_sentences("a", 22)
    windows = PassageWindows(np.array(passage_ids), 250, VOCABULARY).windows
    assert list(map(len, windows)) == [10 * first_sentence_count, 220, 220]


def test_slightly_long_passage_gets_full_overlapping_windows():
    passage_ids = create_sentences("a", 30)
    windows = PassageWindows(np.array(passage_ids), 250, VOCABULARY).windows
    assert [window.tolist() for window in windows] == [passage_ids[:250], passage_ids[50:]]


def test_weight_follows_content_terms_in_any_inflection():
    first_topic = [TOKEN_IDS["what"], *create_sentences("a", 20)]
    second_topic = [*create_sentences("b", 20), TOKEN_IDS["##ovens"], TOKEN_IDS["."]]
    passage = PassageWindows(np.array(first_topic + second_topic), 250, VOCABULARY)
    assert passage.compute_weights([TOKEN_IDS["what"]]).tolist() == [0.5, 0.5]
    assert passage.compute_weights([TOKEN_IDS["what"], TOKEN_IDS["Oven"]])[1] > 0.75
