"""Continuous sentiment scores for every word that has a vector. These relations are not in the paper."""

import numpy as np

from karna.rules.elements import select_content_words
from karna.rules.lexicon import Words
from karna.rules.relations.base import Arrays, Relation
from karna.rules.sources import Sources

_POSITIVE_SEED_WORDS = """happy glad enjoy love proud win success good great wonderful delighted relieved thrilled
pleased fun excited grateful delicious succeed praise"""
_NEGATIVE_SEED_WORDS = """sad unhappy hate dislike ashamed lose failure bad terrible awful upset angry disappointed
miserable boring afraid furious disgusting fail regret"""
_FREQUENT_WORD_COUNT = 8000


class Mood(Relation):
    """The cost is minus the product of two words' SentiWordNet scores, smoothed by regression on their vectors."""

    name = "mood"
    negation_reverses = True

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        positivity, negativity = sources.sentiment_scores
        word_ids = _find_frequent_word_ids(sources)
        targets = (positivity - negativity)[word_ids]
        regression_weights = fit_ridge_regression(sources.lexicon.vectors[word_ids], targets, penalty=30)
        scores = _project_onto(regression_weights, sources)
        return {"premise": scores, "hypothesis": scores}

    def costs(self, premise: Words, hypothesis: Words) -> np.ndarray:
        return -np.outer(self.arrays["premise"][premise.ids], self.arrays["hypothesis"][hypothesis.ids])


class Outlook(Mood):
    """As `Mood`, but a premise word's score is the predicted sentiment of the ending of a story that contains it."""

    name = "outlook"

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        positive_centroid = sources.lexicon.look_up(_POSITIVE_SEED_WORDS.split()).vectors.mean(0)
        negative_centroid = sources.lexicon.look_up(_NEGATIVE_SEED_WORDS.split()).vectors.mean(0)
        sentiment_axis = positive_centroid - negative_centroid
        context_vectors, ending_vectors = _embed_stories(sources)
        regression_weights = fit_ridge_regression(context_vectors, ending_vectors @ sentiment_axis, penalty=20)
        return {
            "premise": _project_onto(regression_weights, sources),
            "hypothesis": _project_onto(sentiment_axis, sources),
        }


def _embed_stories(sources: Sources) -> tuple[np.ndarray, np.ndarray]:
    """Return each story's mean word vectors: of its context, weighted by recency, and of its last sentence."""
    context_vectors = np.zeros((len(sources.stories), sources.lexicon.vectors.shape[1]), np.float32)
    ending_vectors = np.zeros_like(context_vectors)
    for story_index, story in enumerate(sources.stories):
        elements = select_content_words(story)
        vectors = sources.lexicon.look_up([element.lemma for element in elements]).vectors
        sentence_distances = np.array([story[-1].sentence - element.sentence for element in elements])
        is_context = sentence_distances > 0
        if is_context.any() and not is_context.all():
            recency_weights = 1 / sentence_distances[is_context]
            context_vectors[story_index] = np.average(vectors[is_context], axis=0, weights=recency_weights)
            ending_vectors[story_index] = vectors[~is_context].mean(0)
    return context_vectors, ending_vectors


def _find_frequent_word_ids(sources: Sources) -> np.ndarray:
    return np.argsort(-sources.ordered_counts.sum(1), kind="stable")[:_FREQUENT_WORD_COUNT]


def fit_ridge_regression(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """Return the weights of a linear function of `inputs` that predicts `targets`, without its intercept."""
    centered_inputs = inputs - inputs.mean(0, dtype=np.float32)
    gram_matrix = centered_inputs.T @ centered_inputs + penalty * np.eye(inputs.shape[1])
    return np.linalg.solve(gram_matrix, centered_inputs.T @ targets)


def _project_onto(axis: np.ndarray, sources: Sources) -> np.ndarray:
    """Return each word's coordinate on `axis`, standardized over the frequent words. It is 0 without a vector."""
    vectors = sources.lexicon.vectors
    coordinates = vectors @ axis.astype(np.float32)
    frequent_coordinates = coordinates[_find_frequent_word_ids(sources)]
    z_scores = (coordinates - frequent_coordinates.mean()) / max(frequent_coordinates.std(), 1e-9)
    return z_scores * vectors.any(1)
