import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from karna.augment import Augmenter, ConceptNet
from karna.augment.graph_score import GraphFeatures

WORDS = ["knife", "bread", "kitchen", "spoon", "soup", "garden", "door"]
words = st.sampled_from(WORDS)
word_lists = st.lists(words, min_size=1, max_size=3)
edge_lists = st.lists(
    st.tuples(st.sampled_from(["UsedFor", "AtLocation"]), words, words).filter(lambda edge: edge[1] != edge[2]),
    min_size=1,
    max_size=12,
)
texts = word_lists.map(", ".join)
row_lists = st.lists(
    st.fixed_dictionaries({"context": texts, "question": texts, "choices": st.lists(texts, min_size=2, max_size=4)}),
    min_size=1,
    max_size=3,
)


def create_features(edges, **settings):
    return GraphFeatures(Augmenter(ConceptNet.load(edges), templates="grammatical", **settings))


def list_phrases(features, **row):
    weights = dict.fromkeys(features.names, 1.0)
    ((_, facts),) = features.score_rows([{"context": "", "question": "", **row}], [weights], None)
    return [sorted(fact["phrase"] for fact in choice_facts) for choice_facts in facts]


@given(edge_lists, row_lists)
def test_link_counts_match_a_search_of_the_graph(edges, rows):
    def find_neighbors(terms):
        return {other for _, *ends in edges for term, other in (ends, ends[::-1]) if term in terms}

    features = create_features(edges)
    values = iter(features.compute_features(rows))
    for row in rows:
        word_sets = [set(choice.split(", ")) for choice in row["choices"]]
        for choice_words, choice_values in zip(word_sets, values):
            neighbors = find_neighbors(choice_words - set.intersection(*word_sets))
            reachable_words = {"1": neighbors, "2": find_neighbors(neighbors)}
            for text_name, length in product(("question", "context"), "12"):
                expected = len(reachable_words[length] & set(row[text_name].split(", ")) - choice_words)
                actual = choice_values[features.names.index(f"{text_name}/{length}/count")]
                assert actual == pytest.approx(math.log1p(expected))


@given(edge_lists, row_lists)
def test_score_is_the_sum_of_its_facts_in_any_batch_and_choice_order(edges, rows):
    features = create_features(edges)
    weights = [dict(zip(features.names, np.random.default_rng(seed).normal(size=999))) for seed in range(len(rows))]
    results = list(features.score_rows(rows * 33, weights * 33, None))[-len(rows) :]
    for row, row_weights, (scores, facts) in zip(rows, weights, results, strict=True):
        assert scores == pytest.approx([sum(fact["contribution"] for fact in choice) for choice in facts])
        ((reversed_scores, _),) = features.score_rows([{**row, "choices": row["choices"][::-1]}], [row_weights], 0)
        assert scores == pytest.approx(reversed_scores[::-1])


def test_long_rows_are_measured_one_at_a_time():
    features = create_features([("UsedFor", "knife", "cut")])
    row = {"context": "cut " * 2000, "question": "", "choices": ["knife " * 500, "door"]}
    chunks = list(features.iter_features([row] * 3))
    assert [chunk.any(1).tolist() for chunk in chunks] == [[True, False]] * 3


def test_facts_name_paths_of_one_and_two_edges():
    features = create_features([("UsedFor", "knife", "cut"), ("AtLocation", "knife", "kitchen")])
    assert list_phrases(features, context="She cut it.", choices=["knives", "the kitchen", "a door"]) == [
        ["knife is used for cut"],
        ["knife can be found at kitchen and knife is used for cut"],
        [],
    ]


@pytest.mark.parametrize("settings", [{"passage_links": False}, {"relations": ["IsA"]}])
def test_augmenter_settings_select_the_links(settings):
    features = create_features([("UsedFor", "knife", "cut")], **settings)
    assert list_phrases(features, context="She cut it.", choices=["a knife", "a door"]) == [[], []]


@pytest.mark.parametrize("allow_offensive", [False, True])
def test_stereotypes_move_no_score_by_default(allow_offensive):
    edges = [("CapableOf", "woman", "cook"), ("AtLocation", "woman", "kitchen")]
    rows = [{"context": "", "question": "Who can cook?", "choices": ["a woman", "the kitchen"]}]
    values = create_features(edges, allow_offensive=allow_offensive).compute_features(rows)
    assert values.any(1).tolist() == [allow_offensive] * 2


terms = st.lists(words, min_size=1, max_size=3, unique=True).map(" ".join)
compound_edge_lists = st.lists(
    st.tuples(st.just("UsedFor"), terms, terms).filter(lambda edge: edge[1] != edge[2]), min_size=1, max_size=8
)


@given(compound_edge_lists, row_lists)
def test_word_links_match_a_search_of_the_edges(edges, rows):
    # A word of a text must be a term of the graph.
    features = create_features([*edges, *(("FormOf", word, "word") for word in WORDS)])
    edge_word_sets = [set(f"{start} {end}".split()) for _, start, end in edges]
    values = iter(features.compute_features(rows))
    for row in rows:
        word_sets = [set(choice.split(", ")) for choice in row["choices"]]
        for choice_words, choice_values in zip(word_sets, values):
            sources = choice_words - set.intersection(*word_sets)
            for text_name in ("question", "context"):
                targets = set(row[text_name].split(", ")) - choice_words
                expected = any(edge_words & sources and edge_words & targets for edge_words in edge_word_sets)
                assert (choice_values[features.names.index(f"{text_name}/word/association")] > 0) == expected


@pytest.mark.parametrize("version", [1, 2])
def test_word_link_is_shown_by_its_shortest_edge(version):
    edges = [
        ("UsedFor", "bakery", "sell fresh bread", 9.0),
        ("UsedFor", "bakery", "buy bread", 1.0),
        ("IsA", "bread", "food"),
    ]
    features = create_features(edges, version=version)
    assert list_phrases(features, question="Where is bread?", choices=["bakeries", "a door"]) == [
        ["bakery is used for buy bread"],
        [],
    ]


def test_word_link_measures_match_their_formulas():
    edges = [("UsedFor", "bakery", "buy bread"), ("UsedFor", "knife", "cut bread"), ("IsA", "bread", "food")]
    features = create_features(edges)
    row = {"context": "", "question": "bread, food", "choices": ["bakery", "knife"]}
    values = dict(zip(features.names, features.compute_features([row])[0]))
    lift = 1 * 6 / (1 * 3)  # shared edges * edge ends / (ends with "bakery" * ends with "bread")
    association = math.log1p(lift / 5)
    assert values["question/word/association"] == pytest.approx(math.log1p(association / math.sqrt(2)))
    relative_association = association / (2 * association + 0.5)
    assert values["question/word/relative_association"] == pytest.approx(
        math.log1p(relative_association / math.sqrt(2))
    )


@pytest.mark.parametrize("allow_offensive", [False, True])
def test_word_links_skip_stereotypes_by_default(allow_offensive):
    edges = [("CapableOf", "old woman", "cook soup"), ("IsA", "soup", "food"), ("IsA", "cook", "job")]
    rows = [{"context": "", "question": "Who can cook?", "choices": ["soup", "a door"]}]
    features = create_features(edges, allow_offensive=allow_offensive)
    assert (
        features.compute_features(rows)[0, features.names.index("question/word/association")].any() == allow_offensive
    )
