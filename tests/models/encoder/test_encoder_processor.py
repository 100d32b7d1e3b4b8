"""What the encoder reads of a row."""

import random
from itertools import chain

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from karna import KarnaError
from karna.models.encoder.budget import ChoiceTokens, TokenBudget
from karna.models.knowledge import KnowledgePolicy
from karna.models.scorer import MultipleChoiceScorer
from tests.models.helpers import collate_rows, compute_logits, create_model, encode_row

LAYOUTS = ["joint", "shared"]
FILLER = "the water is hot . " * 120


@pytest.fixture
def create_scorer(encoder_directories):
    def create_bert_scorer(**settings):
        return MultipleChoiceScorer(encoder_directories["bert"], settings)

    return create_bert_scorer


def decode_suffixes(scorer, row):
    return [scorer.processor.tokenizer.decode(suffix.input_ids) for suffix in encode_row(scorer, row)["suffixes"][0]]


@pytest.mark.parametrize(
    ("question", "settings", "expected"),
    [
        ("the _ is hot", {}, "[CLS] [SEP] the tea is hot [SEP]"),
        ("_ and _", {}, "[CLS] _ and _ [SEP] tea [SEP]"),
        ("hot_", {}, "[CLS] hot _ [SEP] tea [SEP]"),
        ("what", {"include_question": False}, "[CLS] [SEP] tea [SEP]"),
        ("what", {"question_segment": "second"}, "[CLS] [SEP] what tea [SEP]"),
        ("[SEP]", {}, "[CLS] [ [UNK] ] [SEP] tea [SEP]"),
    ],
)
def test_suffix_holds_the_question_and_the_choice(create_scorer, question, settings, expected):
    assert (
        decode_suffixes(create_scorer(**settings), {"question": question, "choices": ["tea", "soup"]})[0] == expected
    )


@pytest.mark.parametrize(
    ("settings", "expected", "expected_types"),
    [
        ({}, "[CLS] what [SEP] tea [SEP] soup is hot.", "000110000"),
        ({"question_segment": "second"}, "[CLS] [SEP] what tea [SEP] soup is hot.", "001110000"),
        ({"trailing_phrases": False}, "[CLS] soup is hot. what [SEP] tea [SEP]", "000000011"),
    ],
)
def test_phrases_follow_the_choice_by_default(create_scorer, settings, expected, expected_types):
    row = {"question": "what", "choices": ["tea", "soup"], "knowledge": [["soup is hot"], []]}
    scorer = create_scorer(**settings)
    scorer.knowledge = KnowledgePolicy(is_enabled=True)
    assert decode_suffixes(scorer, row)[0] == expected
    assert "".join(map(str, encode_row(scorer, row)["suffixes"][0][0].token_type_ids)) == expected_types


def test_phrases_do_not_follow_a_final_classification_token(tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "▁", "▁tea", "▁soup", "."]
    tokenizer = transformers.XLNetTokenizer(vocab=[(token, -1.0) for token in tokens])
    config = transformers.XLNetConfig(vocab_size=len(tokenizer), d_model=8, n_layer=1, n_head=1, d_inner=8)
    for component in (tokenizer, transformers.XLNetModel(config)):
        component.save_pretrained(tmp_path)
    scorer = MultipleChoiceScorer(tmp_path)
    scorer.knowledge = KnowledgePolicy(is_enabled=True)
    row = {"choices": ["tea", "soup"], "question": "tea", "knowledge": [["soup"], []]}
    assert decode_suffixes(scorer, row)[0] == "soup. tea<sep> tea<sep><cls>"


def test_shared_passage_has_its_own_special_tokens(create_scorer):
    scorer = create_scorer(layout="shared")
    input_ids = collate_rows(scorer, [{"context": "water", "choices": ["tea", "soup"]}])["input_ids"]
    expected = "[CLS] water [SEP] [CLS] [SEP] tea [SEP] [CLS] [SEP] soup [SEP]"
    assert scorer.processor.tokenizer.decode(input_ids) == expected


def test_truncation_keeps_the_choice_and_question_then_whole_phrases(create_scorer):
    knowledge = [["tea is hot", "soup is in a bowl"], []]
    row = {"context": "water " * 99, "question": "what", "choices": ["tea", "soup"], "knowledge": knowledge}
    scorer = create_scorer(max_length=32, truncation=True)
    scorer.knowledge = KnowledgePolicy(is_enabled=True)
    assert decode_suffixes(scorer, row) == ["[CLS] what [SEP] tea [SEP] tea is hot.", "[CLS] what [SEP] soup [SEP]"]
    features = encode_row(scorer, row)
    assert [len(window) for window in features["windows"]] == [32 - 9]
    assert (features["evidence"], features["truncated"]) == ([["tea is hot"], []], True)
    assert encode_row(scorer, row | {"context": "water"})["truncated"] is False


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("insertion_index", [0, 250, 600])
def test_every_part_of_a_long_passage_affects_the_scores(create_scorer, layout, insertion_index):
    words = FILLER.split()
    long_rows = [
        {"context": " ".join([*words[:insertion_index], noun, *words[insertion_index:]]), "choices": ["tea", "soup"]}
        for noun in ("door", "spoon")
    ]
    first_logits, second_logits = compute_logits(create_scorer(layout=layout), long_rows)
    assert not torch.allclose(first_logits, second_logits, atol=1e-5, rtol=0)


def test_shared_passage_that_fits_max_length_is_one_window(create_scorer):
    features = encode_row(create_scorer(layout="shared"), {"context": "water " * 303, "choices": ["tea", "soup"]})
    assert [len(window) for window in features["windows"]] == [303]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_token_count_grows_linearly_with_the_passage(create_scorer, layout):
    scorer = create_scorer(layout=layout)
    words = random.Random(0).choices(FILLER.split(), k=60_000)
    short_count, long_count = (
        len(collate_rows(scorer, [{"context": " ".join(words[:count]), "choices": ["tea", "soup"]}])["input_ids"])
        for count in (6000, 60_000)
    )
    assert 9 < long_count / short_count < 11


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("truncation", [False, True])
@pytest.mark.parametrize("question", [f"{FILLER} _ .", f"_ {FILLER}", f"{FILLER} _ {FILLER}", FILLER], ids=range(4))
def test_long_question_keeps_its_choices(create_scorer, layout, truncation, question):
    row = {"context": FILLER, "question": question, "choices": ["tea", "soup", "door"]}
    assert len(compute_logits(create_scorer(layout=layout, truncation=truncation), [row]).unique()) == 3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_long_choices_that_differ_only_in_the_middle_get_different_scores(create_scorer, layout):
    choices = [f"{FILLER} {noun} {FILLER}" for noun in ("tea", "soup")] + ["door"]
    assert len(compute_logits(create_scorer(layout=layout), [{"question": "what", "choices": choices}]).unique()) == 3


token_lists = st.lists(st.integers(1, 4), max_size=40)


@given(
    passage=token_lists,
    question=token_lists,
    common_ends=st.tuples(token_lists, token_lists),
    answers=st.lists(token_lists, min_size=2, max_size=3),
    phrases=st.lists(st.lists(st.just(9), min_size=1, max_size=4), max_size=3),
    shared_window_length=st.sampled_from([None, 9, 18]),
)
def test_budget_is_never_exceeded_and_drops_no_text(
    passage, question, common_ends, answers, phrases, shared_window_length
):
    answers = [common_ends[0] + answer + common_ends[1] for answer in answers]
    choices = [ChoiceTokens(question, answer, phrases) for answer in answers]
    budget, passage_ids = TokenBudget(24, 6, shared_window_length), np.array(passage, np.int32)
    whole, truncated = budget.fit_whole(passage_ids, choices), budget.fit_truncated(passage_ids, choices)
    for fitted in (whole, truncated):
        window_length = min(fitted.window_length, len(fitted.passage_ids))
        assert window_length + max(choice.total_length for choice in chain(*fitted.parts)) <= 24
    assert whole.window_length > 0 or not len(whole.passage_ids)
    assert whole.passage_ids[: len(passage)].tolist() == passage
    for answer, parts in zip(answers, zip(*whole.parts)):
        read_length = len(whole.passage_ids) + sum(part.text_length for part in parts)
        assert read_length >= len(passage) + len(question) + len(answer)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_choices_that_tokenize_alike_tie_exactly(create_scorer, layout):
    row = {"context": FILLER, "question": "what", "choices": ["猫", "tea", "狗"]}
    first, second, third = compute_logits(create_scorer(layout=layout), [row])[0]
    assert first == third != second


def test_choice_that_names_others_is_spelled_out(create_scorer):
    row = {"question": "what", "choices": ["tea", "soup", "both A and B"]}
    assert decode_suffixes(create_scorer(), row)[2].endswith("tea and soup [SEP]")
    assert "tea" not in decode_suffixes(create_scorer(resolve_references=False), row)[2]


@pytest.mark.parametrize("is_special", [False, True])
def test_added_token_is_one_token_beside_a_typed_control_token(tokenizer, is_special):
    tokenizer.add_tokens(["[BLANK]"], special_tokens=is_special)
    scorer = MultipleChoiceScorer(create_model("bert", tokenizer), tokenizer=tokenizer)
    row = {"question": "the [BLANK] is hot", "choices": ["[BLANK] [SEP]", "soup"]}
    assert decode_suffixes(scorer, row)[0].lower() == "[cls] the [blank] is hot [sep] [blank] [ [unk] ] [sep]"


def test_token_without_an_embedding_is_rejected(tokenizer):
    model = create_model("bert", tokenizer)
    tokenizer.add_tokens(["the water"])
    with pytest.raises(KarnaError, match=r"'the water'.*resize_token_embeddings"):
        encode_row(MultipleChoiceScorer(model, tokenizer=tokenizer), {"context": "the water", "choices": ["a", "b"]})


@pytest.mark.parametrize("text", ["a </s> b", "a</s>", "<s><pad>", "a <mask>"])
def test_typed_control_token_stays_text_in_a_sentencepiece_vocabulary(text):
    vocabulary = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>")]
    vocabulary += [(character, -1.0) for character in "▁<>/absdkmp"]
    tokenizer = transformers.XLMRobertaTokenizer(vocab=vocabulary)
    scorer = MultipleChoiceScorer(create_model("xlm-roberta", tokenizer), tokenizer=tokenizer)
    (window,) = encode_row(scorer, {"context": text, "choices": ["a", "b"]})["windows"]
    assert not set(window) & set(tokenizer.all_special_ids)
    assert tokenizer.decode(window).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_position_limit_comes_from_the_padding_id(tokenizer, layout):
    tokenizer.pad_token = "[MASK]"
    model = create_model("roberta", tokenizer, max_position_embeddings=64)
    scorer = MultipleChoiceScorer(model, {"layout": layout}, tokenizer)
    assert scorer.processor.settings.max_length == 64 - tokenizer.mask_token_id - 1
    assert compute_logits(scorer, [{"context": FILLER, "choices": ["tea " * 40, "soup"]}]).isfinite().all()
    with pytest.raises(KarnaError, match="from 16 to 59"):
        MultipleChoiceScorer(model, {"max_length": 60}, tokenizer)


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("distilbert", {}),
        ("electra", {}),
        ("deberta-v2", {"pooler_hidden_size": 16}),
        ("modernbert", {"attention_dropout": 0.1, "mlp_dropout": 0.1}),
    ],
)
def test_dropout_is_off_unless_set(tokenizer, rows, model_type, options):
    def is_stochastic(**settings):
        scorer = MultipleChoiceScorer(create_model(model_type, tokenizer, **options), settings, tokenizer)
        batch = collate_rows(scorer, rows[:2])
        return not torch.equal(*(scorer.compute_logits(scorer.model.train(), batch)[0] for _ in range(2)))

    assert not is_stochastic()
    assert is_stochastic(dropout=None) and is_stochastic(dropout=0.3) and is_stochastic(attention_dropout=0.3)


def test_question_prefix_replaces_only_a_missing_passage(create_scorer):
    scorer = create_scorer(layout="shared", question_prefix=True)
    row = {"question": "the water is hot", "choices": ["tea", "soup"]}
    assert scorer.processor.tokenizer.decode(encode_row(scorer, row)["windows"][0]) == "the water is hot"
    assert decode_suffixes(scorer, row)[0] == "[CLS] [SEP] tea [SEP]"
    assert decode_suffixes(scorer, row | {"context": "soup"})[0] == "[CLS] the water is hot [SEP] tea [SEP]"
    assert decode_suffixes(scorer, row | {"question": "the _ is hot"})[0] == "[CLS] [SEP] the tea is hot [SEP]"
