"""Split a long passage into windows, and weight them by their relevance to a question.

The constants were chosen on MCScript dev with RACE text around each passage, and on held-out RACE training passages.
"""

from collections.abc import Iterable
from itertools import pairwise
from math import ceil

import numpy as np
from transformers import PreTrainedTokenizerBase

from karna.augment.language import FUNCTION_WORDS

_STEM_LENGTH = 4
_SUBWORD_MARKERS = "#\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}\N{LOWER ONE EIGHTH BLOCK}"
_SENTENCE_TERMINATORS = (".", "!", "?", "\N{IDEOGRAPHIC FULL STOP}")
# A passage up to this many times `max_length` is treated as one topic, which loses accuracy when it is partitioned.
_MAX_SINGLE_TOPIC_WINDOWS = 2
_MIN_OVERLAP_FRACTION = 0.25
# How many tokens of the whole passage smooth a window's counts.
_PRIOR_TOKEN_COUNT = 300
# In nats: the cost of one more window, and of ending it inside a sentence.
_WINDOW_PENALTY = 9.0
_MID_SENTENCE_PENALTY = 50.0
_BM25_K1 = 1.2
_TEMPERATURE = 0.5
# Spread evenly, so that every window affects the scores.
_UNIFORM_WEIGHT_FRACTION = 0.02


class TermVocabulary:
    """Maps each token id to a term, which ignores case, subword markers and endings."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        ids_by_token = tokenizer.get_vocab()
        tokens = [""] * (max(ids_by_token.values()) + 1)
        for token, token_id in ids_by_token.items():
            tokens[token_id] = token.lstrip(_SUBWORD_MARKERS).lower()
        stop_words = {*FUNCTION_WORDS.split(), "a", "an", "the"}
        self.term_ids = np.unique([token[:_STEM_LENGTH] for token in tokens], return_inverse=True)[1]
        self.is_content = np.array([token.isalnum() and token not in stop_words for token in tokens])
        self.ends_sentence = np.array([token.endswith(_SENTENCE_TERMINATORS) for token in tokens])


class PassageWindows:
    """Windows of at most `max_length` tokens that cover `passage_ids`: overlapping, or split at changes of topic."""

    def __init__(self, passage_ids: np.ndarray, max_length: int, vocabulary: TermVocabulary) -> None:
        self._vocabulary = vocabulary
        self._terms, self._term_indices, term_counts = np.unique(
            vocabulary.term_ids[passage_ids], return_inverse=True, return_counts=True
        )
        self._prior_counts = _PRIOR_TOKEN_COUNT * term_counts / len(passage_ids)
        # The token indices grouped by term, and where each term's begin.
        self._occurrences = np.argsort(self._term_indices, kind="stable")
        self._occurrence_starts = np.append(0, term_counts.cumsum())
        if len(passage_ids) <= _MAX_SINGLE_TOPIC_WINDOWS * max_length:
            last_start = max(len(passage_ids) - max_length, 0)
            window_count = ceil(last_start / (max_length * (1 - _MIN_OVERLAP_FRACTION))) + 1
            self._starts = np.linspace(0, last_start, window_count).round().astype(np.intp)
            self._ends = self._starts + max_length
        else:
            boundaries = self._find_boundaries(vocabulary.ends_sentence[passage_ids], max_length)
            self._starts, self._ends = boundaries[:-1], boundaries[1:]
        self.windows = [passage_ids[start:end] for start, end in zip(self._starts, self._ends)]

    def _find_boundaries(self, ends_sentence: np.ndarray, max_length: int) -> np.ndarray:
        """Return the token indices at which windows begin or end.

        Dynamic programming maximizes the passage's likelihood, where each token is predicted from the counts of the
        earlier terms in its window. A window then ends where the vocabulary changes.
        """
        token_count = len(ends_sentence)
        fallback_boundaries = np.append(np.arange(0, token_count, max(max_length // 4, 1)), token_count)
        candidates = np.union1d(np.flatnonzero(ends_sentence) + 1, fallback_boundaries)
        penalties = _WINDOW_PENALTY + _MID_SENTENCE_PENALTY * ~ends_sentence[candidates - 1]
        occurrence_ranks = np.empty(token_count)
        occurrence_ranks[self._occurrences] = np.arange(token_count)
        # Per token: the prior count of its term, plus the term's earlier occurrences in the passage.
        smoothed_counts = occurrence_ranks + (self._prior_counts - self._occurrence_starts[:-1])[self._term_indices]
        denominators = np.arange(max_length) + _PRIOR_TOKEN_COUNT
        counts_before_start = np.zeros(len(self._terms))
        costs = np.append(0, np.full(len(candidates) - 1, np.inf))
        previous_indices = np.zeros(len(candidates), np.intp)
        end_limits = candidates.searchsorted(candidates + max_length, "right")
        for start_index, (start, next_start) in enumerate(pairwise(candidates)):
            span = slice(start, start + max_length)
            counts = smoothed_counts[span] - counts_before_start[self._term_indices[span]]
            log_likelihoods = np.log(counts / denominators[: len(counts)]).cumsum()
            ends = slice(start_index + 1, end_limits[start_index])
            new_costs = costs[start_index] + penalties[ends] - log_likelihoods[candidates[ends] - start - 1]
            previous_indices[ends][new_costs < costs[ends]] = start_index
            costs[ends] = np.minimum(costs[ends], new_costs)
            np.add.at(counts_before_start, self._term_indices[start:next_start], 1)
        boundary_indices = [len(candidates) - 1]
        while boundary_indices[-1]:
            boundary_indices.append(previous_indices[boundary_indices[-1]])
        return candidates[boundary_indices[::-1]]

    def compute_weights(self, query_ids: Iterable[int]) -> np.ndarray:
        """Return a weight per window: a softmax of its BM25 score for the query's content terms."""
        token_ids = np.fromiter(query_ids, np.intp)
        query_terms = np.unique(self._vocabulary.term_ids[token_ids[self._vocabulary.is_content[token_ids]]])
        term_indices = self._terms.searchsorted(query_terms).clip(max=len(self._terms) - 1)
        window_count = len(self.windows)
        scores = np.zeros(window_count)
        for term_index in term_indices[self._terms[term_indices] == query_terms]:
            occurrences = self._occurrences[slice(*self._occurrence_starts[term_index : term_index + 2])]
            counts = occurrences.searchsorted(self._ends) - occurrences.searchsorted(self._starts)
            inverse_frequency = np.log(window_count / np.count_nonzero(counts))
            scores += inverse_frequency * counts * (_BM25_K1 + 1) / (counts + _BM25_K1)
        weights = np.exp((scores - scores.max()) / _TEMPERATURE)
        weights *= (1 - _UNIFORM_WEIGHT_FRACTION) / weights.sum()
        return (weights + _UNIFORM_WEIGHT_FRACTION / window_count).astype(np.float32)
