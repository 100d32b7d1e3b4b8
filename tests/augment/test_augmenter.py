import os
import random

import datasets
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from karna import KarnaError
from karna.augment import TEMPLATES, Augmenter, ConceptNet, Edge
from tests.helpers import SAMPLE_DIRECTORY, run_python


def create_augmenter(*edges, **settings):
    """Return an augmenter whose phrases spell the terms as `edges` do."""
    return Augmenter(ConceptNet.load([edge.split(",") for edge in edges]), **{"templates": "grammatical", **settings})


def test_templates_match_paper():
    phrases = [
        create_augmenter(f"{name},cat,dog", templates="paper").phrases("cat", "dog")[0] for name in TEMPLATES["paper"]
    ]
    assert [phrase.removeprefix("cat ").removesuffix(" dog") for phrase in phrases] == [
        *("is related to", "is a form of", "is a part of", "is used for", "is at", "causes"),
        *("is synonym of", "is antonym of", "is derived from"),
    ]


def test_phrases_keep_edge_direction_and_negation():
    augmenter = create_augmenter("NotDesires,cat,bath")
    assert augmenter.phrases("cat", "bath") == augmenter.phrases("bath", "cat") == ["cat does not want bath"]


def test_templates_can_be_custom():
    augmenter = create_augmenter("Treats,aspirin,pain", templates={"Treats": "{start} eases {end}"})
    assert augmenter.facts("pain") == ["aspirin eases pain"]


def test_templates_default_to_name_of_custom_relation():
    assert create_augmenter("IsSoldAt,aspirin,pharmacy").facts("aspirin") == ["aspirin is sold at pharmacy"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_phrase": 2}, "Did you mean 'max_phrases'"),
        ({"max_phrases": -1}, "max_phrases.*-1"),
        ({"relations": ["UsedFr"]}, "Did you mean 'UsedFor'"),
        ({"templates": {"IsA": "{start.__class__} {end}"}}, "no other braces"),
    ],
)
def test_augmenter_rejects_invalid_settings(graph, settings, message):
    with pytest.raises(KarnaError, match=message):
        Augmenter(graph, **settings)


def test_passage_and_question_links_can_be_disabled():
    edges, row = ("UsedFor,knife,cut", "UsedFor,scissors,cut"), ("A knife.", "Scissors?", ["cut", "sing"])
    assert create_augmenter(*edges, question_links=False)(*row) == [["knife is used for cut"], []]
    assert create_augmenter(*edges, passage_links=False)(*row) == [["scissors is used for cut"], []]


def test_ranking_penalizes_weak_relations_and_hubs():
    hub_edges = [f"AtLocation,thing{index},house" for index in range(50)]
    augmenter = create_augmenter("RelatedTo,pan,heat", "AtLocation,pan,house", "AtLocation,pan,stove", *hub_edges)
    assert augmenter.phrases("heat house stove", "pan") == [
        "pan can be found at stove",
        "pan can be found at house",
        "pan is related to heat",
    ]


def test_ranking_drops_redundant_and_duplicate_edges():
    edges = ["FormOf,knives,knife", "UsedFor,knife,cut", "UsedFor,knives,cut", "RelatedTo,cut,knife"]
    augmenter = create_augmenter(*edges, "RelatedTo,bread knife,knife", templates="paper", max_phrases=9)
    assert len(augmenter.phrases("bread knives", "knives cut")) == 1


def test_two_edge_paths_avoid_hubs_negations_and_slurs():
    edges = ["AtLocation,pan,kitchen", "AtLocation,sink,kitchen", "Antonym,pan,pot", "RelatedTo,pot,sink"]
    edges += ["IsA,pan,zork", "IsA,sink,zork", "HasContext,zork,ethnic slur"]
    assert create_augmenter(*edges).phrases("sink", "pan") == []
    assert create_augmenter(*edges, max_steps=2, hub_degree=1).phrases("sink", "pan") == []
    assert create_augmenter(*edges, max_steps=2).phrases("sink", "pan") == [
        "pan can be found at kitchen and sink can be found at kitchen"
    ]


def test_facts_introduce_no_offensive_term():
    edges = [
        "Synonym,zork,tourist",
        "HasContext,zork,offensive",
        "IsA,tourist,rich bastards",
        "IsA,tourist,visitor",
    ]
    assert create_augmenter(*edges).facts("tourist") == ["tourist is a kind of visitor"]
    assert create_augmenter(*edges).facts("zork") == ["zork means the same as tourist"]
    assert len(create_augmenter(*edges, allow_offensive=True).facts("tourist")) == 3


def test_trace_returns_edges_and_matched_words():
    (phrase,) = create_augmenter("UsedFor,knife,cut,2").trace("The knives", "cuts")
    assert (phrase.edges, phrase.words) == ((Edge("UsedFor", "knife", "cut", 2.0),), ("knives", "cuts"))


@given(seed=st.integers(0, 1000), max_steps=st.sampled_from([1, 2]))
def test_augment_is_independent_of_choice_order_label_and_other_rows(graph, rows, seed, max_steps):
    rng, augmenter = random.Random(seed), Augmenter(graph, max_steps=max_steps)
    shuffled_rows = [
        {**row, "choices": rng.sample(row["choices"], 2), "label": "junk"} for row in rng.sample(rows[:8], 6)
    ]
    for row in augmenter.augment(shuffled_rows):
        assert row["knowledge"] == [
            augmenter(row["context"], row["question"], [choice])[0] for choice in row["choices"]
        ]


def test_augment_gives_same_knowledge_for_every_container(graph, rows):
    augmenter, dataset = Augmenter(graph), datasets.Dataset.from_list(rows)
    expected = [row["knowledge"] for row in augmenter.augment(rows)]
    assert any(map(any, expected))
    assert list(augmenter.augment(augmenter.augment(dataset))["knowledge"]) == expected
    assert list(augmenter.augment(dataset.select([3, 0]))["knowledge"]) == [expected[3], expected[0]]
    assert list(augmenter.augment(datasets.DatasetDict(dev=dataset))["dev"]["knowledge"]) == expected
    assert list(augmenter.augment(pd.DataFrame(rows, index=range(16, 0, -1)))["knowledge"]) == expected
    assert list(augmenter.augment(dataset.to_pandas())["knowledge"]) == expected
    assert list(dataset.map(augmenter.augment, num_proc=2)["knowledge"]) == expected
    assert list(dataset.map(augmenter.augment, batched=True)["knowledge"]) == expected


def test_coverage_reports_each_split():
    splits = {
        "dev": [{"context": "knife", "choices": ["cut", "fly"]}],
        "test": [{"context": "owl", "choices": ["fly"]}],
    }
    report = create_augmenter("UsedFor,knife,cut").coverage(splits)
    assert [
        (split_coverage["share_with_knowledge"], split_coverage["relations"]) for split_coverage in report.values()
    ] == [
        (0.5, {"UsedFor": 1}),
        (0, {}),
    ]


def test_augmenter_ignores_hash_seed_and_imports_no_heavy_library():
    code = f"""
import sys, pathlib
from karna.augment import *
augmenter = Augmenter(ConceptNet.load({str(SAMPLE_DIRECTORY / "graph.csv")!r}), max_steps=2)
text = pathlib.Path({str(SAMPLE_DIRECTORY / "coin/train-data.xml")!r}).read_text()
print(augmenter.phrases(text, text, limit=99), augmenter.facts(text, 99))
assert not {{"torch", "transformers", "datasets", "pandas", "spacy"}} & set(sys.modules)
"""
    ConceptNet.load(SAMPLE_DIRECTORY / "graph.csv")
    first_output, second_output = (
        run_python("-c", code, env={**os.environ, "PYTHONHASHSEED": seed}).stdout for seed in "12"
    )
    assert first_output == second_output
    assert "a knife is used for cutting" in first_output


def test_distinctive_ignores_terms_of_every_choice():
    edges = ("UsedFor,knife,cut", "MadeOf,toast,bread")
    row = {"context": "a knife and some toast", "choices": ["cut bread", "cut paper"]}
    assert create_augmenter(*edges)(**row)[1] == ["knife is used for cut"]
    assert create_augmenter(*edges, distinctive=True)(**row) == [["toast is made of bread"], []]
    assert create_augmenter(*edges, distinctive=True).phrases("knife", "cut") == ["knife is used for cut"]


def test_phrases_have_one_edge_for_each_pair_of_terms():
    edges = ("UsedFor,knife,cut,9", "CapableOf,knives,cutting")
    assert create_augmenter(*edges).phrases("knives", "cutting") == ["knife is used for cut"]
    assert len(create_augmenter(*edges, version=1).phrases("knives", "cut cutting")) == 2


def test_facts_and_phrases_take_lists():
    augmenter, phrases = create_augmenter("UsedFor,knife,cut"), ["knife is used for cut"]
    assert augmenter.facts(["a knife", "a door"]) == [phrases, []]
    assert augmenter.phrases("a knife", ["to sing", "to cut"]) == [[], phrases]
    assert augmenter.phrases(pd.Series(["a knife", "a door"]), ("to cut", "to cut")) == [phrases, []]
    assert augmenter.facts([]) == []
    with pytest.raises(KarnaError, match="same length, got 1 and 2"):
        augmenter.phrases(["a knife"], ["to sing", "to cut"])
    with pytest.raises(KarnaError, match="text must be a string or a list of strings, but has None"):
        augmenter.facts(["a knife", None])


def test_cut_to_keeps_induced_subgraph():
    edges = [("UsedFor", "knife", "cut", 2.0), ("IsA", "knife", "tool", 1.0), ("MadeOf", "toast", "bread", 1.0)]
    subgraph = Augmenter(ConceptNet.load(edges)).cut_to([{"context": "knives", "choices": ["to cut", "bread"]}]).graph
    assert (subgraph.edges("knife"), subgraph.edges("bread")) == (edges[:1], [])


KNIFE_KNOWLEDGE = [["knife is used for cut"], []]
CONTAINERS = {"list": list, "Dataset": datasets.Dataset.from_list, "DataFrame": pd.DataFrame}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("passage_column", ["passage", "article"])
def test_dataset_methods_read_passage_under_other_name(container, passage_column):
    augmenter = create_augmenter("UsedFor,knife,cut", "IsA,cat,pet")
    record = {passage_column: "She took a knife.", "question": "Why?", "choices": ["to cut", "to sing"]}
    data = CONTAINERS[container]([record])
    assert pd.DataFrame(augmenter.augment(data)).to_dict("records") == [{**record, "knowledge": KNIFE_KNOWLEDGE}]
    assert augmenter.coverage(data)["train"]["relations"] == {"UsedFor": 1}
    assert augmenter.cut_to(data).graph.edges("knife") == [Edge("UsedFor", "knife", "cut")]


@pytest.mark.parametrize("batched", [False, True])
def test_augment_reads_other_column_names_under_dataset_map(batched):
    record = {"article": "She took a knife.", "question": "Why?", "options": ["to cut", "to sing"], "answer": "A"}
    dataset = datasets.Dataset.from_list([record] * 2).map(
        create_augmenter("UsedFor,knife,cut").augment, batched=batched
    )
    assert dataset.to_list() == [{**record, "knowledge": KNIFE_KNOWLEDGE}] * 2


def test_dataset_methods_apply_transform():
    augmenter = create_augmenter("UsedFor,knife,cut")
    dataset = datasets.Dataset.from_list([{"context": "A spoon.", "choices": ["to cut", "to sing"]}]).with_transform(
        lambda batch: {"context": ["A knife."] * len(batch["choices"]), "choices": batch["choices"]}
    )
    assert augmenter.augment(dataset)[0] == {**dataset[0], "knowledge": KNIFE_KNOWLEDGE}
    assert augmenter.coverage(dataset)["train"]["relations"] == {"UsedFor": 1}
    assert augmenter.cut_to(dataset).graph.edges("knife") == [Edge("UsedFor", "knife", "cut")]


def test_augment_replaces_stale_knowledge():
    record = {"context": "A knife.", "choices": ["to cut", "to sing"], "knowledge": [["for an earlier choice"]]}
    assert create_augmenter("UsedFor,knife,cut").augment([record])[0]["knowledge"] == KNIFE_KNOWLEDGE


def test_augment_error_names_split_and_row():
    valid_record = {"context": "A knife.", "choices": ["to cut", "to sing"]}
    with pytest.raises(KarnaError, match=r"data\['dev'\], row 2"):
        create_augmenter("UsedFor,knife,cut").augment({"dev": [valid_record, {**valid_record, "choices": None}]})


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("format_type", [None, "numpy", "torch", "pandas", "arrow", "transform"])
def test_map_accepts_phrases_that_start_after_first_written_batch(batched, format_type):
    records = [{"context": context, "choices": ["to cut", "to sing"]} for context in ["A door."] * 4 + ["A knife."]]
    dataset = datasets.Dataset.from_list(records)
    dataset = dataset.with_transform(dict) if format_type == "transform" else dataset.with_format(format_type)
    augment = create_augmenter("UsedFor,knife,cut").augment
    mapped = dataset.map(augment, batched=batched, batch_size=2, writer_batch_size=2)
    assert mapped.to_dict()["knowledge"] == [[[], []]] * 4 + [KNIFE_KNOWLEDGE]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("record", "columns"),
    [
        ({"question": "Why a knife?", "choices": {"label": ["A", "B"], "text": ["to cut", "to sing"]}}, None),
        ({"question": {"stem": "Why a knife?", "choices": [{"text": "to cut"}, {"text": "to sing"}]}}, None),
        ({"context": "A knife.", "question": "Why?", "answerA": "to cut", "answerB": "to sing", "label": "1"}, None),
        ({"x": "A knife.", "y": "to cut", "z": "to sing"}, {"context": "x", "choices": ["y", "z"]}),
        ({"context": "A door.", "x": "A knife.", "choices": ["to cut", "to sing"]}, {"context": ["context", "x"]}),
    ],
)
def test_map_reads_other_table_shapes(record, columns, batched):
    augment, dataset = create_augmenter("UsedFor,knife,cut").augment, datasets.Dataset.from_list([record] * 2)
    expected = [{**record, "knowledge": KNIFE_KNOWLEDGE}] * 2
    assert dataset.map(augment, batched=batched, fn_kwargs={"columns": columns}).to_list() == expected
    assert augment(dataset, columns=columns).to_list() == expected


def test_index_directory_needs_no_writable_cache(tmp_path, monkeypatch):
    ConceptNet.load([("CapableOf", "owls", "hoot")]).save(tmp_path / "index")
    (tmp_path / "file").touch()
    monkeypatch.setenv("KARNA_CACHE", str(tmp_path / "file" / "cache"))
    assert Augmenter(ConceptNet.load(tmp_path / "index")).phrases("An owl sat there.", "it hoots") == ["owls can hoot"]
