"""The inputs that relations are mined from, and the statistics that several relations share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from karna.augment import ConceptNet
from karna.rules.elements import Element, Sentences, select_content_words
from karna.rules.event_edges import EventEdge
from karna.rules.lexicon import Lexicon
from karna.rules.optional_dependencies import import_optional_module, load_corpus
from karna.rules.sentence_models import SentenceModel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_SENTIMENT_STORY_COUNT = 4000  # enough to fit a linear function of the embeddings, which replaces the rest


@dataclass(frozen=True)
class Sources:
    """The argument of `Relation.mine`. `Relation.needs` names one of the optional fields.

    Attributes:
        lexicon: The words to mine rules for.
        stories: The elements of each story, without negation and entity types.
        wikipedia: A table of links or a `pages-articles` dump, if one was given.
        conceptnet: The graph, if one was given.
        event_edges: The graph's edges between events, whose names are in `lexicon`.
        embedding_model: The model that embeds sentences, if one was given.
        sentiment_model: The model that scores their sentiment, if one was given.
        story_texts: The sentences of each story.
    """

    lexicon: Lexicon
    stories: list[list[Element]]
    wikipedia: Path | None = None
    conceptnet: ConceptNet | None = None
    event_edges: Sequence[EventEdge] = ()
    embedding_model: SentenceModel | None = None
    sentiment_model: SentenceModel | None = None
    story_texts: Sequence[Sentences] = ()

    @cached_property
    def ordered_counts(self) -> "csr_array":
        """The paper's C(e1, e2): how often e1 occurs in an earlier sentence of a story than e2, by word id."""
        sparse = import_optional_module("scipy.sparse")
        occurrences = [
            (story_index, element.sentence, self.lexicon.ids[element.lemma])
            for story_index, story in enumerate(self.stories)
            for element in select_content_words(story)
        ]
        story_indices, sentence_indices, word_ids = np.array(occurrences, np.int32).reshape(-1, 3).T
        word_count = len(self.lexicon.ids)
        earlier_counts = sparse.csr_array((len(self.stories), word_count), dtype=np.float32)
        pair_counts = sparse.csr_array((word_count, word_count), dtype=np.float32)
        for sentence_index in np.unique(sentence_indices):
            mask = sentence_indices == sentence_index
            ones = np.ones(mask.sum(), np.float32)
            sentence_counts = sparse.csr_array((ones, (story_indices[mask], word_ids[mask])), earlier_counts.shape)
            pair_counts += earlier_counts.T @ sentence_counts
            earlier_counts += sentence_counts
        return pair_counts

    @cached_property
    def sentiment_scores(self) -> np.ndarray:
        """Each word's positivity and negativity in SentiWordNet, averaged over its synsets: `[2, words]`."""
        word_ids = self.lexicon.ids
        score_sums = np.zeros((len(word_ids), 2))
        synset_counts = np.zeros(len(word_ids))
        for scored_synset in load_corpus("sentiwordnet").all_senti_synsets():
            for lemma in word_ids.keys() & map(str.casefold, scored_synset.synset.lemma_names()):
                score_sums[word_ids[lemma]] += scored_synset.pos_score(), scored_synset.neg_score()
                synset_counts[word_ids[lemma]] += 1
        return score_sums.T / np.maximum(synset_counts, 1)

    @cached_property
    def ending_embeddings(self) -> np.ndarray:
        """The embeddings of each story's last two sentences, in a shuffled order: `[2, stories, dimensions]`."""
        return self._encode_endings(self.embedding_model, None)

    @cached_property
    def ending_sentiments(self) -> np.ndarray:
        """The sentiments for the first stories of `ending_embeddings`: `[2, stories, 1]`."""
        return self._encode_endings(self.sentiment_model, _MAX_SENTIMENT_STORY_COUNT)

    def _encode_endings(self, model: SentenceModel | None, max_story_count: int | None) -> np.ndarray:
        assert model
        pairs = [story[-2:] for story in self.story_texts if len(story) > 1]
        pairs = Random(0).sample(pairs, len(pairs))[:max_story_count]
        outputs = model.encode(chain.from_iterable(pairs))
        return np.array([[outputs[text] for text in texts] for texts in zip(*pairs)])
