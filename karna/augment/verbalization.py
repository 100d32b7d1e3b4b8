"""Rank the paths between texts in one indexed graph, and convert them to phrases."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from karna.augment.augmenter_settings import AugmenterSettings
from karna.augment.conceptnet import MISSING_ID, ConceptNet, TermSets
from karna.augment.facts import FactScorer
from karna.augment.graph import Edge
from karna.augment.language import Language
from karna.augment.matching import TermMatcher
from karna.augment.offensive import mentions_group
from karna.augment.paths import PathFinder, Paths
from karna.augment.ragged import expand_segment_ids, gather_segments
from karna.augment.templates import WEAK_RELATION_WEIGHTS, fill_template, is_negative_relation
from karna.augment.word_index import WordIndex

_UNPARSED_FACT_FACTOR = 0.05


class Phrase(NamedTuple):
    """A phrase with its provenance, as `Augmenter.trace` returns it.

    Attributes:
        text: The phrase.
        edges: Its one or two edges.
        words: The words of the input that matched the ends of the path, those of the first text first.
        score: The score by which it was ranked. Higher is better.
    """

    text: str
    edges: tuple[Edge, ...]
    words: tuple[str, ...]
    score: float


class QuestionTexts(NamedTuple):
    """The texts of one question. Paths lead from each choice to `context` or `question`."""

    context: str
    question: str
    choices: Sequence[str]


@dataclass(slots=True)
class VerbalizedPath:
    """A path from the term `source_id` to the term `target_id`, with its phrase.

    Attributes:
        lemma_pair: The lemmas of the two terms, sorted and joined. Unlike a tuple, a string caches its hash.
        deduplication_key: `lemma_pair`. In version 1, the relation follows if the path is one edge that is not weak.
        is_parsed: False if the phrase may be ungrammatical.
    """

    text: str
    source_id: int
    target_id: int
    first_edge: int
    second_edge: int
    lemma_pair: str
    deduplication_key: str
    is_parsed: bool = True


@dataclass(slots=True)
class RankedPath:
    """A selected path with its score."""

    path: VerbalizedPath
    score: float


class Verbalizer:
    """Produces the phrases of one indexed graph.

    Args:
        graph: The graph.
        language: The language of its terms.
        templates: The template of each relation to use.
        settings: The augmenter's settings.
        is_term_allowed: Whether a phrase may contain a term that is not in the input.
    """

    def __init__(
        self,
        graph: ConceptNet,
        language: Language,
        templates: Mapping[str, str],
        settings: AugmenterSettings,
        is_term_allowed: Callable[[str], bool],
    ) -> None:
        self._graph = graph
        self._language = language
        self._templates = templates
        self._settings = settings
        self._is_term_allowed = is_term_allowed
        self.matcher = TermMatcher(graph, language)
        self._path_finder = PathFinder(graph, templates, settings)
        self._get_term = lru_cache(2**16)(graph.get_term)
        self._get_verbalized_edge = lru_cache(2**17)(self._verbalize_edge)

    @cached_property
    def word_index(self) -> WordIndex:
        """The index of the words in the graph's terms."""
        return WordIndex(self._graph, self.matcher.lexicon, np.isin(self._graph.relations, list(self._templates)))

    @cached_property
    def _fact_scorer(self) -> FactScorer:
        return FactScorer(self._graph, self._language, self.matcher, self._path_finder, self.word_index)

    def rank_choice_paths(self, questions: Sequence[QuestionTexts], limit: int) -> Iterator[list[RankedPath]]:
        """Yield, for each choice of each question, its `limit` best paths to the context or the question."""
        target_texts = [text for question in questions for text in (question.context, question.question)]
        choice_texts = [choice for question in questions for choice in question.choices]
        # Questions share passages, so each distinct text is matched once.
        indices_by_text = {text: index for index, text in enumerate(dict.fromkeys(target_texts + choice_texts))}
        text_terms = self.matcher.find_terms(list(indices_by_text))

        def gather_terms(texts: list[str]) -> TermSets:
            text_indices = np.fromiter(map(indices_by_text.__getitem__, texts), np.intp)
            term_indices, segment_ids = gather_segments(text_terms.segment_ids, text_indices)
            return TermSets(segment_ids, text_terms.term_ids[term_indices])

        choice_terms, target_terms = gather_terms(choice_texts), gather_terms(target_texts)
        question_indices = expand_segment_ids([len(question.choices) for question in questions])
        if self._settings.distinctive:
            choice_terms = drop_shared_terms(choice_terms, question_indices)
        sources = choice_terms._replace(segment_ids=question_indices[choice_terms.segment_ids])
        targets = target_terms._replace(segment_ids=target_terms.segment_ids // 2)  # Two texts for each question.
        paths = self._path_finder.find_paths(sources, targets)
        return self._rank_paths(paths, choice_terms, len(choice_texts), limit)

    def trace_links(self, text: str, other_text: str, limit: int) -> list[Phrase]:
        """Return the `limit` best phrases that connect two texts."""
        (ranked_paths,) = self.rank_choice_paths([QuestionTexts(text, "", [other_text])], limit)
        source_words, target_words = map(self.matcher.find_surface_forms, (other_text, text))
        return [self._build_phrase(ranked_path, source_words, target_words) for ranked_path in ranked_paths]

    def trace_facts(self, text: str, limit: int) -> list[Phrase]:
        """Return the `limit` best phrases about the terms of one text."""
        words = self._fact_scorer.find_topic_terms(text)
        term_ids = sorted(words)
        paths = self._fact_scorer.score_edges(text, words)
        paths = paths.select_paths(np.argsort(-paths.scores, kind="stable"))

        # A score is lowered only after the edge is verbalized, so the queue is evaluated lazily.
        queue = [(-score, index) for index, score in enumerate(paths.scores.tolist())]
        ranked_paths: list[RankedPath] = []
        seen_keys: set[str] = set()
        phrase_counts = Counter[str]()
        while queue and len(ranked_paths) < limit:
            negative_score, index = heappop(queue)
            path = self._get_verbalized_edge(term_ids[paths.term_indices[index]], paths.first_edges.item(index))
            if not path or path.lemma_pair in seen_keys or path.text in seen_keys:
                continue
            target = self._get_term(path.target_id)
            # Scores decay within a word, so that no word dominates.
            word = words[path.source_id]
            score = paths.scores.item(index) / (1 + phrase_counts[word]) ** 0.5 / max(target.count(" "), 1) ** 0.5
            score *= 1 if path.is_parsed else _UNPARSED_FACT_FACTOR
            if score < -negative_score:
                heappush(queue, (-score, index))
            elif path.target_id in words or self._is_term_allowed(target):
                ranked_paths.append(RankedPath(path, score))
                seen_keys.update((path.lemma_pair, path.text))
                phrase_counts[word] += 1
        return [self._build_phrase(ranked_path, words, words) for ranked_path in ranked_paths]

    def find_induced_edges(self, texts: Sequence[str]) -> list[Edge]:
        """Return the edges between any two terms of `texts`."""
        term_ids = np.unique(self.matcher.find_terms(texts).term_ids)
        terms = TermSets(np.zeros_like(term_ids), term_ids)
        edges = self._graph.find_edges_between(terms, terms)
        is_outgoing = self._graph.is_outgoing(edges.adjacency_indices)  # Each edge was found from both ends.
        start_ids = term_ids[edges.term_indices[is_outgoing]]
        return list(map(self._graph.get_edge, start_ids.tolist(), edges.adjacency_indices[is_outgoing].tolist()))

    def get_path_edges(self, path: VerbalizedPath) -> tuple[Edge, ...]:
        """Return the one or two edges of `path`."""
        first_edge = self._graph.get_edge(path.source_id, path.first_edge)
        if path.second_edge == MISSING_ID:
            return (first_edge,)
        return first_edge, self._graph.get_edge(self._graph.get_neighbor_id(path.first_edge), path.second_edge)

    def _build_phrase(
        self, ranked_path: RankedPath, source_words: Mapping[int, str], target_words: Mapping[int, str]
    ) -> Phrase:
        path = ranked_path.path
        words: tuple[str, ...] = (source_words[path.source_id],)
        if path.target_id in target_words:
            words = (target_words[path.target_id], *words)
        return Phrase(path.text, self.get_path_edges(path), words, ranked_path.score)

    def _rank_paths(
        self, paths: Paths, sources: TermSets, segment_count: int, limit: int
    ) -> Iterator[list[RankedPath]]:
        """Yield the best paths from each set of `sources`, without duplicates. Ties keep the order of the index."""
        paths = paths.select_paths(np.lexsort((-paths.scores, sources.segment_ids[paths.term_indices])))
        segment_bounds = sources.segment_ids[paths.term_indices].searchsorted(np.arange(segment_count + 1)).tolist()
        # A memoryview reads one element several times faster than an array does.
        source_ids, scores = sources.term_ids[paths.term_indices].data, paths.scores.data
        first_edges, second_edges = paths.first_edges.data, paths.second_edges.data

        for start, stop in pairwise(segment_bounds):
            ranked_paths: list[RankedPath] = []
            seen_keys: set[str] = set()
            for index in range(start, stop):
                if len(ranked_paths) == limit:
                    break
                path = self._get_verbalized_edge(source_ids[index], first_edges[index])
                if path and second_edges[index] != MISSING_ID:
                    path = None if path.lemma_pair in seen_keys else self._extend_path(path, second_edges[index])
                if path and path.deduplication_key not in seen_keys:
                    seen_keys.add(path.lemma_pair)
                    seen_keys.add(path.deduplication_key)
                    ranked_paths.append(RankedPath(path, scores[index]))
            yield ranked_paths

    def _verbalize_edge(self, source_id: int, adjacency_index: int) -> VerbalizedPath | None:
        """Return the path of one edge, or None if the edge is redundant or a stereotype."""
        relation, start_id, end_id = self._graph.get_triple(source_id, adjacency_index)
        start, end = self._get_term(start_id), self._get_term(end_id)
        lemmas = self._get_sorted_lemmas(start, end)
        if _is_redundant_edge(relation, *lemmas) or is_stereotype(start, end, self._settings):
            return None
        text, _, is_parsed = fill_template(self._templates[relation], start, end)
        repeats_pairs = self._settings.version == 1 and relation not in WEAK_RELATION_WEIGHTS
        lemma_pair = "\n".join(lemmas)
        key = f"{lemma_pair}\n{relation}" if repeats_pairs else lemma_pair
        target_id = end_id if source_id == start_id else start_id
        return VerbalizedPath(text, source_id, target_id, adjacency_index, MISSING_ID, lemma_pair, key, is_parsed)

    def _extend_path(self, first_hop: VerbalizedPath, adjacency_index: int) -> VerbalizedPath | None:
        """Append a second edge. Return None if it is redundant, forms a cycle, or the middle term is not allowed."""
        second_hop = self._get_verbalized_edge(first_hop.target_id, adjacency_index)
        if not second_hop:
            return None
        source_id, middle_id, target_id = first_hop.source_id, first_hop.target_id, second_hop.target_id
        lemmas = self._get_sorted_lemmas(self._get_term(source_id), self._get_term(target_id))
        if lemmas[0] == lemmas[1] or not self._is_term_allowed(self._get_term(middle_id)):
            return None
        text, lemma_pair = f"{first_hop.text} and {second_hop.text}", "\n".join(lemmas)
        return VerbalizedPath(
            text, source_id, target_id, first_hop.first_edge, adjacency_index, lemma_pair, lemma_pair
        )

    def _get_sorted_lemmas(self, term: str, other_term: str) -> tuple[str, str]:
        lemma, other_lemma = self._language.get_term_lemma(term), self._language.get_term_lemma(other_term)
        return (lemma, other_lemma) if lemma < other_lemma else (other_lemma, lemma)


def is_stereotype(start: str, end: str, settings: AugmenterSettings) -> bool:
    """Return whether `settings` exclude an edge because it generalizes about a group of people."""
    return settings.version > 1 and not settings.allow_offensive and (mentions_group(start) or mentions_group(end))


def drop_shared_terms(choice_terms: TermSets, question_indices: np.ndarray) -> TermSets:
    """Remove the terms that occur in every choice of a question. `question_indices` has an entry for each choice."""
    term_question_indices = question_indices[choice_terms.segment_ids]
    keys = term_question_indices << 32 | choice_terms.term_ids
    _, key_indices, occurrence_counts = np.unique(keys, return_inverse=True, return_counts=True)
    choice_counts = np.bincount(question_indices).clip(min=2)  # A single choice keeps its terms.
    is_distinctive = occurrence_counts[key_indices] < choice_counts[term_question_indices]
    return TermSets(choice_terms.segment_ids[is_distinctive], choice_terms.term_ids[is_distinctive])


def _is_redundant_edge(relation: str, lemma: str, other_lemma: str) -> bool:
    """Return whether an edge only restates its own words, as "apple pie is a kind of pie" does."""
    if lemma not in other_lemma and other_lemma not in lemma:
        return False
    is_subphrase = f" {lemma} " in f" {other_lemma} " or f" {other_lemma} " in f" {lemma} "
    is_weak_positive = relation in WEAK_RELATION_WEIGHTS and not is_negative_relation(relation)
    return lemma == other_lemma or (is_subphrase and is_weak_positive)
