import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from karna import KarnaError
from karna.augment import Augmenter, ConceptNet
from karna.augment.language import Language


def is_matched(term, text, language="en", **settings):
    graph = ConceptNet.load([("IsA", f"/c/{language}/{term}", "zork")], language=language)
    return graph.get_term_id(term) in Augmenter(graph, **settings).matcher.find_terms([text]).term_ids


def find_terms_that_miss_own_spelling(graph):
    term_ids = np.flatnonzero(graph.get_degrees(np.arange(graph.term_count)))
    terms = list(map(graph.get_term, term_ids))
    matches = Augmenter(graph).matcher.find_terms(terms)
    matched_indices = matches.segment_ids[matches.term_ids == term_ids[matches.segment_ids]]
    unmatched_terms = set(terms) - {terms[index] for index in matched_indices}
    return set(filter(Language(graph.language).tokenize, unmatched_terms))  # An article alone has no token.


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("knife", "She picked up the KNIVES."),
        ("knife", "the knife\N{RIGHT SINGLE QUOTATION MARK}s edge"),
        ("knife", "I do n't own the knife 's twin"),
        ("knife", "fork/'knife'"),
        ("wash dish", "He washed the dishes"),
        ("go to bed", "We went to bed."),
        ("ice cream", "Ice-cream!"),
        ("café", "the cafe\N{COMBINING ACUTE ACCENT}"),
    ],
)
def test_matcher_finds_term(term, text, version):
    assert is_matched(term, text, version=version)


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("owls", "An owl sat there."),
        ("cutting", "to cut bread"),
        ("children", "one child"),
        ("sell loaves", "to sell a loaf"),
        ("going to bed", "We went to bed."),
        ("driver's license", "She showed her driver's license."),
        ("driver's license", "her driver 's license"),
        ("wind-up toy", "a wind up toy"),
        ("mr. big", "Ask Mr. Big."),
        ("in pocket", "It is in a pocket."),
        ("think", "Think"),
    ],
)
def test_matcher_finds_term_that_version_1_misses(term, text):
    assert is_matched(term, text)
    assert not is_matched(term, text, version=1)


@pytest.mark.parametrize(
    ("term", "text"),
    [("ice cream", "ice. Cream"), ("it", "it rains"), ("ca", "ca n't"), ("won", "won't"), ("felt", "to feel cold")],
)
def test_matcher_rejects_false_match(term, text):
    assert not is_matched(term, text)


def test_matcher_does_not_match_across_texts():
    matcher = Augmenter(ConceptNet.load([("IsA", "mr. big", "zork")])).matcher
    assert len(matcher.find_terms(["ask mr", "big", "ask mr.", "big"]).term_ids) == 0


@pytest.mark.parametrize(
    ("language", "term", "text"),
    [
        ("de", "haus", "Häuser und Gärten"),
        ("de", "strasse", "auf den Straßen"),
        ("de", "füsse", "ein Fuß"),
        ("tr", "istanbul", "İstanbul'da deniz"),
        ("tr", "\u0131ş\u0131k", "IŞIK deniz"),
        ("ro", "școală", "o ŞCOALĂ mare"),
        ("el", "σκύλοσ", "δύο σκύλοι"),
        ("fr", "eau", "de l'eau froide"),
        ("ar", "كلمة", "كَلِمَة، جديدة"),
        ("hi", "पानी", "ठंडा पानी।"),
        ("sh", "ljubav", "велика Љубав"),
    ],
)
def test_matcher_follows_normalization_of_language(language, term, text):
    assert is_matched(term, text, language)


def test_own_graph_folds_turkish_case():
    assert ConceptNet.load([("IsA", "İzmir", "şehir")], language="tr").edges("izmir")


@pytest.mark.parametrize("language", ["zh", "ja", "th"])
def test_augmenter_rejects_unsegmented_language(language):
    with pytest.raises(KarnaError, match=f"cannot segment.*{language}"):
        Augmenter(ConceptNet.load([("AtLocation", "冰箱", "廚房")], language=language))


@given(
    terms=st.lists(st.from_regex(r"[bnstİß1é'.+-]{1,5}( [bnst'.-]{1,4})?", fullmatch=True), min_size=1, max_size=20),
    language=st.sampled_from(["en", "tr", "xx"]),
)
def test_every_random_term_matches_own_spelling(terms, language):
    graph = ConceptNet.load([("IsA", f"/c/{language}/{term}", "zork") for term in terms], language=language)
    assert find_terms_that_miss_own_spelling(graph) == set()


def test_every_real_term_matches_own_spelling(real_data_directory):
    graph = ConceptNet.load(real_data_directory / "conceptnet/conceptnet-en-partial.csv.gz")
    assert find_terms_that_miss_own_spelling(graph) == set()
    assert graph.fingerprint.startswith("aaed3efe026dbe26")  # as in 0.3.1, whose models recorded it
