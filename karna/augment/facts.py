"""Score the edges of a text's terms by how relevant they are to the text and its question."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import simplemma

from karna.augment.conceptnet import ConceptNet
from karna.augment.grammar import inflect_term
from karna.augment.inflection import get_singular, has_word_class
from karna.augment.language import Language
from karna.augment.matching import TermMatcher
from karna.augment.paths import PathFinder, Paths
from karna.augment.word_index import WordIndex

# The wording of a question, and the relations that answer it. The first match applies.
_RELATIONS_BY_WORDING = {
    r"\bma[dk]e (of|from|out of)\b|\bmaterial\b": "MadeOf CreatedBy",
    r"\bpart of\b": "PartOf",
    r"\bwhere\b|\bwh(at|ich) (place|room|area|location)\b": "AtLocation LocatedNear PartOf",
    r"\bused? (for|to)\b|\bfor\W*$|\bpurpose\b|\b(what|how)\b.* use[ds]?\b": "UsedFor",
    r"\bwhy\b|\bgoal\b|\bhop(e|ing) to\b|\breason\b": "MotivatedByGoal Causes UsedFor",
    r"\bneeds?\b|\bbefore\b|\brequire|\bmust\b|\bfirst\b": "HasPrerequisite HasFirstSubevent",
    r"\bfeel|\bhappen|\bresult|\bcause|\bleads? to\b|\beffect|\bnext\b|\bafter": "Causes HasSubevent",
    r"\bwants?\b": "Desires CausesDesire NotDesires",
    r"\bopposite\b": "Antonym DistinctFrom",
    r"\bdescribe|\blike\W*$": "HasProperty",
    r"\bwhat\b.* (do|doing)\W*$|\bdo what\b": "CapableOf HasSubevent",
    r"\bwhat\b.* (have|contain)\W*$": "HasA",
    r"\bwh(at|o) (is|are)( an?| the)?( \w+){1,2}\W*$|\b(kind|type|example) of\b|\bcalled\b": "IsA DefinedAs",
}
# In a question, these words say what is asked for, and are not its topic.
_QUESTION_WORDS = frozenset(
    """afterward afterwards area ask best call cause consider contain describe effect example expect feel feeling find
    first follow goal happen hope lead likely locate location long material name next opposite order part place
    possible purpose reason require result room type word""".split()  # noqa: SIM905
)
# Without an article these are verbs: "She felt bad" is not about felt.
_PAST_TENSE_NOUNS = frozenset(
    {"bit", "drove", "felt", "left", "lent", "rose", "saw", "shot", "spoke", "stole", "thought"}
)
_NOUN_RELATIONS = ["AtLocation", "CapableOf", "HasA", "HasProperty", "IsA", "MadeOf", "PartOf", "ReceivesAction"]
# These seldom help to answer a question whose wording does not ask for them.
_DESCRIPTIVE_RELATIONS = ["CausesDesire", "HasA", "HasProperty", "IsA", "PartOf", "Synonym"]
_SENTENCE_END_PATTERN = re.compile(r"(?<=[.!?])\s+")
# Each is a factor of an edge's score.
_ANSWERING_EDGE_FACTOR = 8
_DESCRIPTIVE_EDGE_FACTOR = 0.4
_TEXT_TERM_FACTOR = 2
_COMPOUND_FACTOR = 2
_INCOMING_EDGE_FACTOR = 0.3
_SUBPHRASE_FACTOR = 0.5
_INFLECTION_FACTOR = 0.5
_VERB_AS_NOUN_FACTOR = 0.2
_TEXT_WORD_FACTOR = 5
# Only this many of the best edges are compared with the rest of the text.
_MAX_COMPARED_EDGES = 400


class _Question(NamedTuple):
    """The last sentence of a text, in lower case, and the relations that its wording asks for."""

    text: str
    relations: list[str]


class FactScorer:
    """Finds the terms that a text is about, and scores their edges."""

    def __init__(
        self,
        graph: ConceptNet,
        language: Language,
        matcher: TermMatcher,
        path_finder: PathFinder,
        word_index: WordIndex,
    ) -> None:
        self._graph = graph
        self._language = language
        self._matcher = matcher
        self._path_finder = path_finder
        self._word_index = word_index

    def find_topic_terms(self, text: str) -> dict[int, str]:
        """Return the words that matched each term id of `text`, without names and the question's wording."""
        words_by_term = self._matcher.find_surface_forms(text)
        if self._language.code != "en" or len(text.split()) == 1:
            return words_by_term
        question = _parse_question(text)
        is_question = "?" in text or bool(question.relations)

        def is_topic(words: str) -> bool:
            lemmas = self._language.get_lemma(words).split()
            is_wording = is_question and words in question.text
            return not is_wording or any(
                lemma not in _QUESTION_WORDS and not self._language.is_stop_word(lemma) for lemma in lemmas
            )

        topics = {term_id: words for term_id, words in words_by_term.items() if is_topic(words)}
        names = _find_names(text)
        common_topics = {term_id: words for term_id, words in topics.items() if words not in names}
        # "Where is Paris?" has no other topic.
        return topics if not common_topics and re.match(r"wh(at|ere) (is|are)\b", question.text) else common_topics

    def score_edges(self, text: str, words_by_term: Mapping[int, str]) -> Paths:
        """Return the edges of the sorted terms of `words_by_term`, with their relevance to `text` as the score."""
        graph, question = self._graph, _parse_question(text)
        term_ids = np.array(sorted(words_by_term), np.intp)
        paths = self._path_finder.find_incident_edges(term_ids)
        if not len(paths.scores):
            return paths
        edges, neighbor_ids = paths.first_edges, graph.get_neighbor_ids(paths.first_edges)
        relation_ids = graph.get_relation_ids(edges)

        # `paths.scores` favors rare neighbors, which suits a link between two texts, but here selects obscure terms.
        scores = paths.scores * graph.get_degrees(neighbor_ids).clip(max=50) ** 0.75
        is_answer = np.isin(graph.relations, question.relations)[relation_ids]
        scores *= np.where(
            graph.is_outgoing(edges), np.where(is_answer, _ANSWERING_EDGE_FACTOR, 1), _INCOMING_EDGE_FACTOR
        )
        if "?" in question.text:
            is_descriptive = np.isin(graph.relations, _DESCRIPTIVE_RELATIONS)[relation_ids]
            scores *= np.where(is_descriptive & ~is_answer, _DESCRIPTIVE_EDGE_FACTOR, 1)
        scores *= np.where(np.isin(neighbor_ids, term_ids), _TEXT_TERM_FACTOR, 1)
        scores *= self._weight_terms(text, question, term_ids, words_by_term)[paths.term_indices]
        # "She checked" is not about "a check", which can be found in a bank.
        is_verb = np.array([_is_verb_form(words_by_term[term_id], graph.get_term(term_id)) for term_id in term_ids])
        needs_noun = np.isin(graph.relations, _NOUN_RELATIONS)[relation_ids]
        scores *= np.where(is_verb[paths.term_indices] & needs_noun, _VERB_AS_NOUN_FACTOR, 1)
        best = np.argsort(-scores, kind="stable")[:_MAX_COMPARED_EDGES]
        is_in_question = np.array([words_by_term[term_id] in question.text for term_id in term_ids.tolist()])
        scores[best] *= self._measure_fit(term_ids, is_in_question, paths.term_indices[best], neighbor_ids[best])
        return paths._replace(scores=scores)

    def _weight_terms(
        self, text: str, question: _Question, term_ids: np.ndarray, words_by_term: Mapping[int, str]
    ) -> np.ndarray:
        """Prefer terms that are in the question, repeated, spelled as in the text, and not part of a longer term."""
        weights, lower_text = [], text.lower()
        compound_words = {word for words in words_by_term.values() if " " in words for word in words.split()}
        for term_id in term_ids.tolist():
            words, term = words_by_term[term_id], self._graph.get_term(term_id)
            weight = max(lower_text.count(words), 1) ** 0.5
            if words in question.text:
                weight *= len(term_ids) ** 0.35  # A longer passage competes with more terms.
            if term not in (words, self._language.get_lemma(words)):
                weight *= _INFLECTION_FACTOR
            if term in _PAST_TENSE_NOUNS and not re.search(rf"\b(a|the|of|is) {term}\b|^{term}", lower_text):
                weight *= _VERB_AS_NOUN_FACTOR**2
            if " " in words:
                weight *= _COMPOUND_FACTOR
            if words in compound_words:
                weight *= _SUBPHRASE_FACTOR
            weights.append(weight)
        return np.array(weights)

    def _measure_fit(
        self, term_ids: np.ndarray, is_in_question: np.ndarray, term_indices: np.ndarray, neighbor_ids: np.ndarray
    ) -> np.ndarray:
        """Return a factor of at least 1 for each edge: how well its neighbor fits the *other* words of the text."""
        index = self._word_index
        text_words = self._find_content_words(term_ids)
        neighbor_words = self._find_content_words(neighbor_ids)
        shared = index.find_shared_edges(text_words, neighbor_words)
        counts = np.zeros((len(neighbor_words), len(text_words)))
        cells = neighbor_words.searchsorted(shared.second_words), text_words.searchsorted(shared.first_words)
        np.add.at(counts, cells, shared.first_words != shared.second_words)
        associations = np.log1p(counts) * index.compute_associations(text_words, neighbor_words[:, None], counts)

        is_question_word = np.isin(text_words, index.words_by_term.gather_values(term_ids[is_in_question])[0])
        weights = np.where(is_question_word, len(text_words) ** 0.35, 1)
        is_other_word = ~self._mark_words(term_ids[term_indices], text_words)
        fit = (self._mark_words(neighbor_ids, neighbor_words) @ associations * is_other_word) @ (
            weights / weights.sum()
        )
        has_text_word = (self._mark_words(neighbor_ids, text_words) & is_other_word).any(axis=1)
        return (1 + 10 * fit) ** 0.7 * np.where(has_text_word, _TEXT_WORD_FACTOR, 1)

    def _find_content_words(self, term_ids: np.ndarray) -> np.ndarray:
        """Return the sorted ids of the terms' words other than stop words."""
        index = self._word_index
        word_ids = np.unique(index.words_by_term.gather_values(term_ids)[0])
        is_stop_word = [self._language.is_stop_word(index.keys.get_term(word_id)) for word_id in word_ids.tolist()]
        return word_ids[~np.array(is_stop_word, bool)]

    def _mark_words(self, term_ids: np.ndarray, word_ids: np.ndarray) -> np.ndarray:
        """Return whether each term contains each of the sorted `word_ids`: `[terms, words]`."""
        own_ids, term_indices = self._word_index.words_by_term.gather_values(term_ids)
        is_listed = np.isin(own_ids, word_ids)
        has_word = np.zeros((len(term_ids), len(word_ids)), bool)
        has_word[term_indices[is_listed], word_ids.searchsorted(own_ids[is_listed])] = True
        return has_word


def _parse_question(text: str) -> _Question:
    question = _SENTENCE_END_PATTERN.split(text.strip())[-1].lower()
    relations = (names for pattern, names in _RELATIONS_BY_WORDING.items() if re.search(pattern, question))
    return _Question(question, next(relations, "").split() if re.search(r"\?|\bwh|\bhow\b", question) else [])


def _is_verb_form(word: str, term: str) -> bool:
    return word != term and not word.endswith("s") and has_word_class(term, "verb")


def _find_names(text: str) -> set[str]:
    """Return, in lower case, the words that are capitalized inside a sentence, or are known only as proper nouns."""
    names: set[str] = set()
    for sentence in _SENTENCE_END_PATTERN.split(text):
        first_word, *other_words = re.findall(r"[^\W\d_]+", sentence) or [""]
        if not sentence.istitle():
            names.update(word.lower() for word in other_words if word.istitle())
        word = first_word.lower()
        # A singular count noun, unlike the name "Robin", needs an article.
        is_common = get_singular(word) or any(has_word_class(word, name) for name in ("noun", "verb", "adj"))
        is_common = is_common and not inflect_term(word, "noun").text.startswith(("a ", "an "))
        if (
            word
            and not is_common
            and (has_word_class(word.title(), "noun") or simplemma.lemmatize(word, "en").istitle())
        ):
            names.add(word)
    return names
