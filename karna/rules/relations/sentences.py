"""Relations between a sentence and a whole choice. They are not in the paper.

Each cost is a bilinear form of the two sentences' embeddings or sentiments. It is fitted in closed form to the last
two sentences of each story, and scaled on them.
"""

from typing import ClassVar

import numpy as np

from karna.rules.lexicon import Words
from karna.rules.relations.base import Arrays, Relation
from karna.rules.relations.mood import fit_ridge_regression
from karna.rules.sentence_models import Task
from karna.rules.sources import Sources

_COST_DEVIATION = 0.4  # within the range where the initial calibration is linear
# Both penalties are per story.
_OUTLOOK_PENALTY = 1e-3
_NARRATIVE_PENALTY = 1e-2


class SentenceSimilarity(Relation):
    """The cost is minus the cosine of the two embeddings, relative to that of an average ending."""

    name = "sentence_similarity"
    level = "sentence"
    needs: ClassVar[str | tuple[str, ...]] = "embedding_model"
    tasks: ClassVar[tuple[Task, Task]] = ("embedding", "embedding")
    """The model whose output represents the antecedent, and that for the consequent."""

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        antecedents, consequents = sources.ending_embeddings
        return _build_form(np.eye(antecedents.shape[1]), antecedents, consequents, has_offset=True)

    def costs(self, premise: Words, hypothesis: Words) -> np.ndarray:
        antecedents = premise.model_outputs[self.tasks[0]] - self.arrays["antecedent_center"]
        consequents = hypothesis.model_outputs[self.tasks[1]] - self.arrays["consequent_center"]
        return self.arrays["offset"] - antecedents @ (self.arrays["matrix"] @ consequents.T)


class SentenceNarrative(SentenceSimilarity):
    """What follows what: the cost is minus the cross term of the PMI of two Gaussian embeddings, to first order."""

    name = "sentence_narrative"

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        antecedents, consequents = sources.ending_embeddings
        centers = (antecedents.mean(0), consequents.mean(0))
        # This is the cross-covariance, multiplied on each side by that side's inverse covariance.
        penalty = _NARRATIVE_PENALTY * len(antecedents)
        predictor = fit_ridge_regression(antecedents, consequents, penalty)
        precision = np.linalg.inv(np.cov(consequents.T, ddof=0) + _NARRATIVE_PENALTY * np.eye(len(predictor)))
        return _build_form(predictor @ precision, antecedents, consequents, centers, has_offset=True)


class SentenceSentiment(SentenceSimilarity):
    """The cost is minus the product of the two sentiments."""

    name = "sentence_sentiment"
    needs = "sentiment_model"
    tasks = ("sentiment", "sentiment")

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        return _build_form(np.eye(1), *sources.ending_sentiments)


class SentenceMood(SentenceSimilarity):
    """As `SentenceSentiment`, with sentiments that are smoothed by regression on the embeddings."""

    name = "sentence_mood"
    needs = ("embedding_model", "sentiment_model")

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        antecedents, consequents = sources.ending_embeddings
        axis = _fit_sentiment_axis(sources)
        return _build_form(axis @ axis.T, antecedents, consequents, (antecedents.mean(0), consequents.mean(0)))


class SentenceOutlook(SentenceMood):
    """The cost is minus the predicted sentiment of an ending after the antecedent, times that of the consequent."""

    name = "sentence_outlook"
    tasks = ("embedding", "sentiment")

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        antecedents, consequents = sources.ending_embeddings
        sentiments = sources.ending_sentiments[1]
        smoothed_sentiments = consequents @ _fit_sentiment_axis(sources)
        predictor = fit_ridge_regression(antecedents, smoothed_sentiments, _OUTLOOK_PENALTY * len(antecedents))
        return _build_form(predictor, antecedents[: len(sentiments)], sentiments, centers=(antecedents.mean(0), 0))


def _fit_sentiment_axis(sources: Sources) -> np.ndarray:
    """Return the weights that predict a sentence's sentiment from its embedding: `[dimensions, 1]`."""
    sentiments = sources.ending_sentiments
    embeddings = sources.ending_embeddings[:, : sentiments.shape[1]]
    return fit_ridge_regression(np.concatenate(embeddings), np.concatenate(sentiments), penalty=1)


def _build_form(
    matrix: np.ndarray,
    antecedents: np.ndarray,
    consequents: np.ndarray,
    centers: tuple[np.ndarray | float, ...] = (0, 0),
    has_offset: bool = False,
) -> Arrays:
    """Scale `matrix` to `_COST_DEVIATION` on the row pairs. With `has_offset`, their mean cost is 0 too."""
    scores = ((antecedents - centers[0]) @ matrix * (consequents - centers[1])).sum(1)
    scale = _COST_DEVIATION / (scores.std() or 1)
    arrays = {
        "matrix": scale * matrix,
        "offset": has_offset * scale * scores.mean(),
        "antecedent_center": centers[0],
        "consequent_center": centers[1],
    }
    return {key: np.array(array, np.float32, ndmin=1) for key, array in arrays.items()}
