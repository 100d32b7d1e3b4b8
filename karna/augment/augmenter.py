"""The augmenter: ranked phrases from a knowledge graph, for texts and for datasets."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from itertools import islice, repeat
from typing import Any, TypedDict, TypeVar

from tqdm.auto import tqdm

from karna.augment.augmenter_settings import AugmenterSettings
from karna.augment.conceptnet import ConceptNet
from karna.augment.containers import Knowledge, add_knowledge_column, add_mapped_knowledge_column
from karna.augment.graph import Edge, Graph
from karna.augment.language import Language, Version1Language
from karna.augment.matching import TermMatcher
from karna.augment.offensive import is_offensive
from karna.augment.templates import TEMPLATES, build_default_templates, fill_template, validate_templates
from karna.augment.verbalization import Phrase, QuestionTexts, RankedPath, Verbalizer, is_stereotype
from karna.augment.word_index import WordIndex
from karna.errors import KarnaError, validate_names
from karna.tables import read_rows
from karna.tables.candidates import ColumnMapping
from karna.utils.iteration import iter_chunks

ContainerT = TypeVar("ContainerT")
Texts = str | Iterable[str]
Ranker = Callable[[str, list[str]], Sequence[float]]

_ROWS_PER_BATCH = 2048
_RANKER_CANDIDATE_COUNT = 50
# An index cannot be empty. No text matches this edge.
_PLACEHOLDER_EDGE = Edge("IsA", "/", "/")


class SplitCoverage(TypedDict):
    """How much knowledge one split gets.

    Attributes:
        choices: The number of choices.
        share_with_knowledge: The fraction of the choices that have at least one phrase.
        phrases_per_choice: The mean number of phrases.
        relations: How many edges of each relation the phrases use, most frequent first.
    """

    choices: int
    share_with_knowledge: float
    phrases_per_choice: float
    relations: dict[str, int]


class Augmenter:
    """Finds the edges of a graph that are relevant to texts, and converts them to short phrases.

    Args:
        graph: The knowledge graph, such as `ConceptNet.load("conceptnet")`.
        **settings: The fields of `AugmenterSettings`.

    Attributes:
        templates: The template of each relation in use.
        is_term_allowed: Returns whether a phrase may contain a term that is not in the input.

    Example:
        >>> augmenter = Augmenter(ConceptNet.load([("UsedFor", "knife", "cut")]), max_phrases=2)
        >>> augmenter(context="She picked up the knives.", choices=["to cut bread", "to sing"])
        [['a knife is used for cutting'], []]
    """

    def __init__(self, graph: Graph, **settings: Any) -> None:
        if not isinstance(graph, Graph):
            raise KarnaError(f"graph must be a Graph. Use Augmenter(ConceptNet.load({graph!r:.200})).")
        self.graph = graph
        self.settings = AugmenterSettings.from_dict(settings)
        self.templates = _resolve_templates(self.settings, graph)
        self._language = (Version1Language if self.settings.version == 1 else Language)(graph.language)
        self.is_term_allowed = lru_cache(2**16)(self._evaluate_term_filters)
        self._local_verbalizer = self._create_verbalizer(graph) if isinstance(graph, ConceptNet) else None

    @property
    def matcher(self) -> TermMatcher:
        """The matcher of the graph's terms, which must be indexed."""
        return self._get_local_verbalizer().matcher

    @property
    def word_index(self) -> WordIndex:
        """The index of the words in the graph's terms, which must be indexed. It is built on first use."""
        return self._get_local_verbalizer().word_index

    def __call__(self, context: str = "", question: str = "", choices: Sequence[str] = ()) -> Knowledge:
        """Compute the `knowledge` of one question.

        Args:
            context: The passage.
            question: The question.
            choices: One or more answer choices.

        Returns:
            For each choice, the phrases that connect it to `context` or `question`, best first.
        """
        questions = _read_questions([{"context": context, "question": question, "choices": choices}], "the arguments")
        return self._compute_knowledge(questions)[0]

    def phrases(
        self, text: Texts, other_text: Texts, *, limit: int | None = None, ranker: Ranker | None = None
    ) -> list[str] | list[list[str]]:
        """Find the phrases that connect two texts.

        Args:
            text: A text in the role of the passage, or a list of them.
            other_text: A text in the role of a choice, or a list of them. Two lists are paired by index.
            limit: The maximum number of phrases. The default is the setting `max_phrases`.
            ranker: See `trace`.

        Returns:
            The phrases, best first. If an argument is a list, one such list for each of its texts.
        """
        return self._map_texts(limit, ranker, text=text, other_text=other_text)

    def facts(self, text: Texts, limit: int = 10, *, ranker: Ranker | None = None) -> list[str] | list[list[str]]:
        """Find phrases about the topic of a text or question.

        Args:
            text: Any text, or a list of them. The wording of a final question selects the relations.
            limit: The maximum number of phrases.
            ranker: See `trace`.

        Returns:
            The phrases, best first. If `text` is a list, one such list for each of its texts.
        """
        return self._map_texts(limit, ranker, text=text)

    def trace(
        self, text: str, other_text: str | None = None, *, limit: int | None = None, ranker: Ranker | None = None
    ) -> list[Phrase]:
        """Compute `phrases`, or `facts` if `other_text` is None, with their provenance.

        Args:
            text: Any text.
            other_text: The text to connect to `text`.
            limit: The maximum number of phrases. The default is the setting `max_phrases`.
            ranker: A function that reorders the 50 best phrases, or `limit` if that is more. It takes the text
                (with `other_text` appended) and the phrases, and returns a score for each phrase. Higher is better.

        Returns:
            Each phrase with its edges, matched words and score, best first.
        """
        limit = self.settings.max_phrases if limit is None else limit
        candidate_count = max(limit, _RANKER_CANDIDATE_COUNT) if ranker else limit
        if other_text is None:
            phrases = self._get_verbalizer([text]).trace_facts(text, candidate_count)
        else:
            phrases = self._get_verbalizer([other_text]).trace_links(text, other_text, candidate_count)
        if not ranker or not phrases:
            return phrases
        query = text if other_text is None else f"{text} {other_text}"
        scores = ranker(query, [phrase.text for phrase in phrases])
        if len(scores) != len(phrases):
            raise KarnaError(f"ranker must return one score for each of {len(phrases)} phrases, got {len(scores)}.")
        phrases = [phrase._replace(score=float(score)) for phrase, score in zip(phrases, scores)]
        return sorted(phrases, key=lambda phrase: -phrase.score)[:limit]

    def augment(self, data: ContainerT, columns: ColumnMapping | None = None) -> ContainerT:
        """Add a `knowledge` column with the phrases of each choice, or replace an existing one.

        Args:
            data: A Dataset, DatasetDict, DataFrame or list of dicts, or the row or batch that `Dataset.map` passes.
            columns: The columns of "context", "question" or "choices", as for `karna.load_dataset`.

        Returns:
            A copy of `data` with its other columns unchanged. A Dataset's `with_transform` is applied.

        Raises:
            KarnaError: If a row is invalid, or the column mapping is ambiguous.

        Example:
            >>> dataset = augmenter.augment(dataset)
            >>> dataset = dataset.map(augmenter.augment, batched=True, num_proc=4)
        """

        def compute_column(split_data: object, name: str) -> list[Knowledge]:
            return self._compute_knowledge(_show_progress(_read_questions(split_data, name, columns)))

        # A formatted dataset passes a plain dict or DataFrame, which only the caller distinguishes from a user's.
        if sys._getframe(1).f_globals.get("__name__") == "datasets.arrow_dataset":
            return add_mapped_knowledge_column(data, "data", compute_column)
        return add_knowledge_column(data, "data", compute_column)

    def coverage(self, data: object, columns: ColumnMapping | None = None) -> dict[str, SplitCoverage]:
        """Measure how much knowledge the graph provides for a dataset.

        Args:
            data: A Dataset, DataFrame or list of dicts, which is reported as "train", or a mapping of such splits.
            columns: As for `augment`.

        Returns:
            The statistics of each split.
        """
        splits = data if isinstance(data, Mapping) else {"train": data}
        return {split: self._measure_coverage(_read_questions(rows, split, columns)) for split, rows in splits.items()}

    def cut_to(self, rows: object) -> "Augmenter":
        """Restrict the graph to the vocabulary of a dataset.

        Args:
            rows: A Dataset, DataFrame or list of dicts.

        Returns:
            An augmenter with the same settings, on the subgraph induced by the terms of `rows`.
        """
        texts: set[str] = set()
        for question in _read_questions(rows, "rows"):
            texts.update([question.context, question.question, *question.choices])
        edges = self._get_local_verbalizer().find_induced_edges(sorted(texts))
        return Augmenter(ConceptNet.load(edges, language=self.graph.language), **asdict(self.settings))

    def verbalize_edge(self, edge: Edge) -> str | None:
        """Return the phrase of one edge, whose relation must be in `templates`, or None if it is a stereotype."""
        if is_stereotype(edge.start, edge.end, self.settings):
            return None
        return fill_template(self.templates[edge.relation], edge.start, edge.end).text

    def _map_texts(self, limit: int | None, ranker: Ranker | None, **texts: Texts) -> list[str] | list[list[str]]:
        """Call `trace` with the texts. A single text is repeated for each entry of a list."""
        lists = {name: _validate_texts(value, name) for name, value in texts.items() if not isinstance(value, str)}
        if len({len(values) for values in lists.values()}) > 1:
            lengths = " and ".join(str(len(values)) for values in lists.values())
            raise KarnaError(f"text and other_text must have the same length, got {lengths}.")
        arguments = zip(*(lists[name] if name in lists else repeat(value) for name, value in texts.items()))
        phrase_lists = (
            [phrase.text for phrase in self.trace(*pair, limit=limit, ranker=ranker)] for pair in arguments
        )
        return list(phrase_lists) if lists else next(phrase_lists)

    def _compute_knowledge(self, questions: Iterable[QuestionTexts]) -> list[Knowledge]:
        return [
            [[ranked_path.path.text for ranked_path in ranked_paths] for ranked_paths in paths_by_choice]
            for _, paths_by_choice in self._iter_ranked_paths(questions)
        ]

    def _measure_coverage(self, questions: Iterable[QuestionTexts]) -> SplitCoverage:
        phrase_counts = []
        relation_counts = Counter[str]()
        for verbalizer, paths_by_choice in self._iter_ranked_paths(_show_progress(questions)):
            for ranked_paths in paths_by_choice:
                phrase_counts.append(len(ranked_paths))
                for ranked_path in ranked_paths:
                    relation_counts.update(edge.relation for edge in verbalizer.get_path_edges(ranked_path.path))
        denominator = max(len(phrase_counts), 1)
        return {
            "choices": len(phrase_counts),
            "share_with_knowledge": sum(map(bool, phrase_counts)) / denominator,
            "phrases_per_choice": sum(phrase_counts) / denominator,
            "relations": dict(relation_counts.most_common()),
        }

    def _iter_ranked_paths(
        self, questions: Iterable[QuestionTexts]
    ) -> Iterator[tuple[Verbalizer, list[list[RankedPath]]]]:
        """Yield, for each row, the verbalizer of its graph and the best paths of each choice."""
        if not self.settings.passage_links:
            questions = (question._replace(context="") for question in questions)
        if not self.settings.question_links:
            questions = (question._replace(question="") for question in questions)
        # A remote graph is fetched for each row, so that no row's ranking depends on another row.
        for batch in iter_chunks(questions, _ROWS_PER_BATCH if self._local_verbalizer else 1):
            verbalizer = self._get_verbalizer(batch[0].choices)
            paths_by_choice = verbalizer.rank_choice_paths(batch, self.settings.max_phrases)
            for question in batch:
                yield verbalizer, list(islice(paths_by_choice, len(question.choices)))

    def _get_local_verbalizer(self) -> Verbalizer:
        if not self._local_verbalizer:
            raise KarnaError(f"This needs an indexed graph, got {type(self.graph).__name__}. Use ConceptNet.load.")
        return self._local_verbalizer

    def _get_verbalizer(self, texts: Iterable[str]) -> Verbalizer:
        return self._local_verbalizer or self._create_verbalizer(self._fetch_subgraph(texts))

    def _fetch_subgraph(self, texts: Iterable[str]) -> ConceptNet:
        """Index the edges of a remote graph that are within `max_steps` of the terms of `texts`."""
        edges = set[Edge]()
        frontier = {term for text in texts for term in self._language.find_candidate_terms(text)}
        for _ in range(self.settings.max_steps):
            for term in sorted(frontier):
                edges.update(self.graph.edges_at(term))
            usable_edges = [edge for edge in edges if edge.relation in self.templates]
            frontier = {term for edge in usable_edges for term in (edge.start, edge.end)} - frontier
        return ConceptNet.load(edges or [_PLACEHOLDER_EDGE], language=self.graph.language)

    def _create_verbalizer(self, graph: ConceptNet) -> Verbalizer:
        return Verbalizer(graph, self._language, self.templates, self.settings, self.is_term_allowed)

    def _evaluate_term_filters(self, term: str) -> bool:
        """Return whether a phrase may contain `term` although the input does not."""
        if all(map(self._language.is_stop_word, term.split())):
            return False
        return self.settings.allow_offensive or not is_offensive(term, self._language.get_lemma(term), self.graph)

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Augmenter, **asdict(self.settings)), (self.graph,)


def _resolve_templates(settings: AugmenterSettings, graph: Graph) -> dict[str, str]:
    """Return the template of each relation that `settings` selects."""
    templates = TEMPLATES[settings.templates] if isinstance(settings.templates, str) else settings.templates
    if settings.templates == "natural" and graph.language != "en":
        templates = TEMPLATES["grammatical"]  # English inflection does not apply to these terms.
    if settings.templates in ("natural", "grammatical") and isinstance(graph, ConceptNet):
        templates = templates | build_default_templates(graph.relations)
    validate_templates(templates)
    if settings.relations is None:
        return dict(templates)
    validate_names(settings.relations, templates, "relation")
    return {relation: templates[relation] for relation in settings.relations}


def _validate_texts(texts: object, name: str) -> list[str]:
    values: list[Any] = list(texts) if isinstance(texts, Iterable) else [texts]
    for value in values:
        if not isinstance(value, str):
            raise KarnaError(f"{name} must be a string or a list of strings, but has {value!r:.80}.")
    return values


def _read_questions(data: object, name: str, columns: ColumnMapping | None = None) -> list[QuestionTexts]:
    rows = read_rows(data, name, columns=columns, with_labels=False, with_knowledge=False, min_choice_count=1)
    # Unlike a list, a tuple of strings is not traversed by the garbage collector.
    return [QuestionTexts(row["context"], row["question"], tuple(row["choices"])) for row in rows]


def _show_progress(questions: Iterable[QuestionTexts]) -> Iterable[QuestionTexts]:
    return tqdm(questions, desc="Adding knowledge", unit=" rows", delay=1)
