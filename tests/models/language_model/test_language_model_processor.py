from itertools import permutations

import pytest
import torch

import karna
from karna.augment import Augmenter, ConceptNet
from karna.errors import KarnaError
from karna.models.scorer import MultipleChoiceScorer
from tests.helpers import SAMPLE_DIRECTORY
from tests.models.helpers import compute_logits, encode_row
from tests.models.language_model.helpers import create_language_model, create_scorer

PROMPT = "{context}\n{knowledge}\nQ: {question}\n{choices}\nA:"
ROW = {"context": "I had tea.", "question": "What?", "choices": ["tea", "milk"], "label": 0}
EXAMPLE = {"context": "", "question": "Color?", "choices": ["red", "blue"], "label": 0}


def decode_features(scorer, row):
    features = encode_row(scorer, row)
    decode = scorer.processor.tokenizer.decode
    answers = [decode(features["answers"][index]) for index in features["canonical_indices"]]
    return [decode(prompt.input_ids) for prompt in features["prompts"]], answers


def enable_knowledge(scorer):
    scorer.knowledge = type(scorer.knowledge)(is_enabled=True)
    return scorer


@pytest.mark.parametrize(
    ("settings", "row", "expected_prompt", "expected_answers"),
    [
        ({}, ROW, "I had tea.\nQ: What?\n- milk\n- tea\nA:", [" tea", " milk"]),
        ({}, ROW | {"question": ""}, "I had tea.\n- milk\n- tea\nA:", [" tea", " milk"]),
        ({}, EXAMPLE | {"question": "{choices} {0}"}, "Q: {choices} {0}\n- blue\n- red\nA:", [" red", " blue"]),
        (
            {"choice_format": "({letter}) {choice}", "answer_format": "{letter}", "score_eos": True},
            EXAMPLE,
            "Q: Color?\n(A) blue\n(B) red\nA:",
            [" B<|endoftext|>", " A<|endoftext|>"],
        ),
        (
            {},
            EXAMPLE | {"choices": ["red", "blue", "A and B", "all of the above"]},
            "Q: Color?\n- blue\n- red\n- red and blue\n- all of the above\nA:",
            [" red", " blue", " red and blue", " all of the above"],
        ),
        (
            {"fewshot_data": [EXAMPLE]},
            ROW,
            "Q: Color?\n- blue\n- red\nA: red\n\nI had tea.\nQ: What?\n- milk\n- tea\nA:",
            [" tea", " milk"],
        ),
        (
            {"prompt": ["{context} {question}", "Q: {question}"], "fewshot_data": [EXAMPLE]},
            ROW,
            "Q: Color? red\n\nI had tea. What?",
            [" tea", " milk"],
        ),
        ({"fewshot_data": [EXAMPLE]}, EXAMPLE, "Q: Color?\n- blue\n- red\nA:", [" red", " blue"]),
        (
            {"prompt": "{question}", "chat_template": True, "fewshot_data": [EXAMPLE]},
            ROW,
            "<|start|>user\nColor?<|endoftext|><|start|>assistant\nred<|endoftext|>"
            "<|start|>user\nWhat?<|endoftext|><|start|>assistant",
            ["\ntea", "\nmilk"],
        ),
    ],
)
def test_prompt_and_answers(settings, row, expected_prompt, expected_answers):
    scorer = create_scorer("llama", **{"prompt": PROMPT} | settings)
    assert decode_features(scorer, row) == ([expected_prompt], expected_answers)


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_special_tokens_in_rows_stay_text(model_type):
    scorer = enable_knowledge(create_scorer(model_type, prompt=PROMPT, score_eos=False))
    text = "a </s> <pad> <|endoftext|><|start|> b"
    features = encode_row(
        scorer, {"context": text, "question": text, "choices": [text, "c"], "knowledge": [[text], []]}
    )
    token_ids = {*features["prompts"][0].input_ids[:-1], *features["answers"][0], *features["answers"][1]}
    assert token_ids.isdisjoint(scorer.processor.tokenizer.all_special_ids)


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_logits_ignore_choice_order_and_tie_for_equal_choices(model_type):
    scorer = enable_knowledge(create_scorer(model_type, prompt=PROMPT))
    choices, knowledge = ["tea", "milk", "tea"], [["tea is hot"], ["milk is white"], []]
    expected = compute_logits(scorer, [ROW | {"choices": choices, "knowledge": knowledge}])[0]
    assert expected[0] == expected[2] != expected[1]
    for order in permutations(range(3)):
        row = ROW | {
            "choices": [choices[index] for index in order],
            "knowledge": [knowledge[index] for index in order],
        }
        assert torch.equal(compute_logits(scorer, [row])[0], expected[list(order)])


def test_length_normalization_divides_log_likelihood():
    totals, *normalized = (
        compute_logits(create_scorer("llama", length_normalization=name), [ROW])[0]
        for name in ("none", "tokens", "characters")
    )
    torch.testing.assert_close(normalized, [totals / torch.tensor([4, 5]), totals / torch.tensor([3, 4])])


def test_untrained_model_gets_a_score_from_conceptnet_and_phrases_from_an_augmenter():
    model, tokenizer = create_language_model("llama")
    graph = ConceptNet.load(
        [("UsedFor", "spoon", "stir hot tea"), ("IsA", "tea", "drink"), ("IsA", "door", "barrier")]
    )
    row = {"question": "What goes with tea?", "choices": ["spoon", "door"]}
    plain_answer, answer = (
        karna.pipeline(model, tokenizer=tokenizer, conceptnet=value)(row) for value in (None, graph)
    )
    assert answer.logits[0] > plain_answer.logits[0] and answer.logits[1] == plain_answer.logits[1]
    assert answer["evidence"] == [["a spoon is used for stirring hot tea"], []]
    assert karna.pipeline(model, tokenizer=tokenizer, augmenter=Augmenter(graph)).scorer.knowledge.form == "phrases"


def test_evidence_is_the_knowledge_in_the_prompt():
    scorer = enable_knowledge(create_scorer("llama", prompt=PROMPT, max_length=128))
    row = ROW | {"knowledge": [["tea is hot", "tea is a drink"], ["milk is white"]]}
    assert encode_row(scorer, row)["evidence"] == [["tea is hot"], ["milk is white"]]
    assert "\nmilk is white. tea is hot.\n" in decode_features(scorer, row)[0][0]
    with pytest.raises(KarnaError, match=r"prompt has no \{knowledge"):
        encode_row(enable_knowledge(create_scorer("llama", prompt="{question}")), row)


@pytest.mark.parametrize("model_type", ["llama", "t5"])
@pytest.mark.parametrize("column", ["context", "question"])
def test_long_text_is_read_whole_within_max_length(model_type, column):
    scorer = create_scorer(model_type, prompt=PROMPT, max_length=160)
    words = [f"w{number}." for number in range(150)]
    row = ROW | {column: " ".join(words)}
    features = encode_row(scorer, row)
    assert max(len(prompt.input_ids) for prompt in features["prompts"]) + max(map(len, features["answers"])) <= 160
    assert sum(prompt.weight for prompt in features["prompts"]) == pytest.approx(1)
    text = " ".join(decode_features(scorer, row)[0])
    assert sum(word not in text for word in words) <= (column == "question")  # the question is split inside a word
    assert "truncated" not in features
    assert compute_logits(scorer, [row]).isfinite().all()


def test_truncation_is_reported():
    scorer = create_scorer("llama", max_length=128, truncation=True)
    assert encode_row(scorer, ROW)["truncated"] is False
    features = encode_row(scorer, ROW | {"context": "word " * 100})
    assert features["truncated"] and len(features["prompts"]) == 1
    assert encode_row(create_scorer("llama", max_length=128), ROW | {"choices": ["a" * 200, "b"]})["truncated"]


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_choices_that_exceed_max_length_are_scored_without_a_list(model_type):
    scorer = create_scorer(model_type, prompt=PROMPT, max_length=128)
    row = ROW | {"choices": [f"choice {number}" for number in range(200)]}
    (prompt,), _ = decode_features(scorer, row)
    assert "I had tea." in prompt and "choice" not in prompt
    assert len(compute_logits(scorer, [row])[0].unique()) > 190


def test_fewshot_examples_come_from_a_source():
    scorer = create_scorer("t5", num_fewshot=2, fewshot_data=str(SAMPLE_DIRECTORY / "coin"))
    questions = karna.load_dataset(SAMPLE_DIRECTORY / "coin", split="train")["question"]
    assert [example["question"] in questions for example in scorer.config.head_settings["fewshot_data"]] == [True] * 2


def test_token_without_an_embedding_is_rejected():
    model, tokenizer = create_language_model("llama", vocab_size=258)
    tokenizer.add_tokens(["milk"])
    with pytest.raises(KarnaError, match="'milk' has id 258"):
        compute_logits(MultipleChoiceScorer(model, {}, tokenizer), [ROW])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompt": "{passage}"}, "placeholder of prompt 'passage'"),
        ({"prompt": ["{question}"] * 3}, "prompt has 3 templates"),
        ({"prompt": "Answer:"}, "prompt has no placeholder"),
        ({"answer_format": "{letter}"}, "choice_format needs"),
        ({"chat_template": True}, "no chat template"),
        ({"max_length": 2000}, "at most 1024"),
        ({"max_length": 20}, "Raise max_length"),
        ({"num_fewshot": 2}, "Set fewshot_data"),
        ({"num_fewshot": 2, "fewshot_data": [ROW]}, "only 1 rows"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    model, tokenizer = create_language_model("llama")
    with pytest.raises(KarnaError, match=message):
        encode_row(MultipleChoiceScorer(model, settings, tokenizer), ROW)
