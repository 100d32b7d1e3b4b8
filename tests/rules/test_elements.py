"""Parsing, its cache, and the stored description of the parser."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from karna import KarnaError
from karna.rules import elements
from karna.rules.elements import Element, ElementParser, find_events, find_sentences, select_content_words


def test_parser_extracts_negation_and_entities_once(rule_set, monkeypatch):
    text = "Mary was not happy. She had no money, but she bought puppies."
    parse = rule_set.parser.parse_texts([text])[text]
    content_words = select_content_words(parse)
    assert content_words[:2] == [
        Element("mary", "noun", 0, False, "PERSON"),
        Element("happy", "adjective", 0, True, "", 13),
    ]
    assert [(element.lemma, element.sentence, element.is_negated) for element in content_words[-3:]] == [
        ("money", 1, True),
        ("buy", 1, False),
        ("puppy", 1, False),
    ]
    monkeypatch.delattr(elements, "load_spacy_pipeline")
    assert rule_set.parser.parse_texts([text])[text] == parse


def test_events_and_sentences_inherit_negation(rule_set):
    text = "Mr. Lee never went to a small restaurant.\n He ate  bread."
    tokens = rule_set.parser.parse_texts([text])[text]
    events = find_events(tokens, {"go restaurant", "eat bread", "restaurant eat", "bread eat"})
    assert [(event.lemma, event.is_negated) for event in events if " " in event.lemma] == [
        ("go restaurant", True),
        ("eat bread", False),
    ]
    assert [(sentence.lemma, sentence.is_negated) for sentence in find_sentences(tokens, text)] == [
        ("Mr. Lee never went to a small restaurant.", True),
        ("He ate bread.", False),
    ]


def test_parser_names_install_command_of_missing_model():
    with pytest.raises(KarnaError, match="python -m spacy download xx_absent"):
        ElementParser("deleted", "xx_absent", "1.0").parse_texts(["A new text."])


def test_parser_rejects_other_model_version(rule_set):
    with pytest.raises(KarnaError, match=r"spacy download en_core_web_md-0\.1 --direct"):
        replace(rule_set.parser, model_version="0.1").parse_texts(["A new text."])


def test_parser_config_omits_absolute_path_and_resolves_locally(tmp_path, cache, monkeypatch):
    (model_directory := tmp_path / "private" / "my_model").mkdir(parents=True)
    parser = ElementParser(str(model_directory), "en_core_web_md", "3.8.0")
    config = parser.to_config()
    assert config == {"model": "my_model", "package": "en_core_web_md", "model_version": "3.8.0"}
    assert ElementParser.from_config(config) == parser
    monkeypatch.setenv("KARNA_CACHE", str(tmp_path / "cache_of_another_machine"))
    assert ElementParser.from_config(config).model == "my_model"


@pytest.mark.parametrize(("is_installed", "expected_name"), [(True, "my_model"), (False, "en_core_web_md")])
def test_parser_config_drops_absolute_path_of_older_release(tmp_path, cache, is_installed, expected_name):
    if is_installed:
        (tmp_path / "my_model").mkdir()
    stored_config = {"model": str(tmp_path / "my_model"), "package": "en_core_web_md", "model_version": "3.8.0"}
    assert ElementParser.from_config(stored_config).to_config()["model"] == expected_name


def test_mined_manifest_contains_no_absolute_path(mined_rules_directory):
    manifest = json.loads((mined_rules_directory / "rules.json").read_text())
    assert not Path(manifest["parser"]["model"]).is_absolute()
