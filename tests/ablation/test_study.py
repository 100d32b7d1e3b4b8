import pytest

import karna
from karna import KarnaError
from karna.ablation.study import Study
from karna.ablation.sweeps import expand_sweeps
from karna.augment import Augmenter
from karna.utils.parsing import read_yaml
from tests.helpers import ROOT_DIRECTORY

PUBLISHED_SETTINGS = {"truncation": True, "resolve_references": False}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"lerning_rate": 1}, "In 'v'.*Did you mean 'learning_rate'"),
        ({"learning_rate": "high"}, "In 'v'.*learning_rate cannot be 'high'"),
        ({"head_settings": {"layuot": "joint"}}, "Did you mean 'layout'"),
        ({"control": "none at all"}, "no_passage"),
        ({"control": "shuffled_knowledge", "conceptnet": "none"}, "no phrases to shuffle"),
        ({"cut_graph": True, "conceptnet": "none"}, "needs a graph"),
        ({"augmenter": {"min_score": 1000}}, "In 'v'.*no edge matches"),
        ({"drop_phrases": 1.5}, "drop_phrases"),
        ({"learning_rate": [1, "high"]}, "In 'v: learning_rate=high'"),
        ({"learning_rate": [1, 1]}, "'v: learning_rate=1' occurs twice"),
        ({"train_size": 0}, "train_size"),
        ({"evaluate": "v"}, "Unknown variant to evaluate"),
        ({"evaluate": "base", "learning_rate": 1}, "learning_rate changes training"),
        ({"start_from": "race"}, "Unknown stage"),
        ({"start_from": "a"}, "Cyclic.*'a' -> 'b' -> 'a'"),
        ({"eval_data": "other"}, "same questions"),
        ({"data": "missing.csv"}, "no such file"),
        ({"data_name": "middle"}, "In 'v'.*data_name has no effect"),
        (None, "must be a mapping"),
    ],
)
def test_ablate_rejects_an_invalid_variant_before_training(study, trainers, overrides, message):
    with pytest.raises(KarnaError, match=message):
        karna.ablate(study, variants={"v": overrides}, stages={"a": {"start_from": "b"}, "b": {"start_from": "a"}})
    assert not trainers


def test_ablate_rejects_a_repeated_variant(tmp_path):
    (path := tmp_path / "twice.yaml").write_text("variants:\n  a: {}\n  a: {max_length: 32}\n")
    with pytest.raises(KarnaError, match=r"line 3.*'a'"):
        karna.ablate(path)


def test_variant_merges_head_settings_and_replaces_columns():
    base = {"model": "m", "data": "d", "columns": {"context": "a"}, "head_settings": {"dropout": 0.1}, "labels": "l"}
    overrides = {"data": "e", "columns": {"question": "b"}, "head_settings": {"layout": "shared"}}
    settings, arguments = Study(base, {"v": overrides}).resolve_settings("v")
    assert (settings.columns, settings.labels) == ({"question": "b"}, None)
    assert arguments.head_settings == {"dropout": 0.1, "layout": "shared"}


@pytest.mark.parametrize("path", sorted(ROOT_DIRECTORY.glob("examples/studies/*.yaml")), ids=lambda path: path.stem)
def test_bundled_study_is_valid(path, graph):
    study = Study.from_dict(read_yaml(path))
    assert study.variants and study.output_dir.startswith("runs/")
    for name in (study.base_name, *study.variants, *study.stages):
        settings, arguments = study.resolve_settings(name)
        Augmenter(graph, **settings.augmenter or {})
        if arguments.layout and path.stem not in ("race_layouts", "small_encoders"):  # these ran with today's defaults
            assert arguments.head_settings.items() >= PUBLISHED_SETTINGS.items()
        if settings.augmenter:
            assert arguments.head_settings["trailing_phrases"] is False


def test_lists_expand_to_variants_unless_they_are_valid_values(study):
    study["base"] |= {"learning_rate": [0.1, 0.2], "data": ["a", "b"], "report_to": ["none"]}
    grid = {"head_settings": {"dropout": [0, 0.1]}, "augmenter": {"max_phrases": [1], "relations": ["IsA"]}}
    expanded = expand_sweeps(Study.from_dict(study | {"variants": {"grid": grid, "graph": {"conceptnet": ["g"]}}}))
    assert expanded.base == study["base"] | {"learning_rate": 0.1}
    augmenter = {"max_phrases": 1, "relations": ["IsA"]}
    assert expanded.variants == {
        "learning_rate=0.2": {"learning_rate": 0.2},
        "grid: dropout=0, max_phrases=1": {"head_settings": {"dropout": 0}, "augmenter": augmenter},
        "grid: dropout=0.1, max_phrases=1": {"head_settings": {"dropout": 0.1}, "augmenter": augmenter},
        "graph: conceptnet=g": {"conceptnet": "g"},
    }


def test_only_selects_every_value_of_a_variant(study):
    table = karna.ablate(study, variants={"steps": {"max_steps": [1, 2]}}, only="steps")
    assert table.index.unique("variant").tolist() == ["steps: max_steps=1", "steps: max_steps=2"]
