"""The pretrained sentence models, and the relations that are fitted to their outputs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import transformers

from karna import KarnaError
from karna.rules.lexicon import Lexicon
from karna.rules.relations import RELATIONS
from karna.rules.sentence_models import SentenceModel
from karna.rules.sources import Sources

TEXTS = ["I made tea.", "We went to the store.", "I made bread."]


def test_sentiment_is_log_odds_of_positive_against_negative(sentiment_model_directory):
    sentiments = SentenceModel.load("sentiment", str(sentiment_model_directory)).encode(TEXTS)
    classify = transformers.pipeline("text-classification", str(sentiment_model_directory), top_k=None, device="cpu")
    for text, results in zip(TEXTS, classify(TEXTS)):
        scores = {result["label"]: result["score"] for result in results}
        assert sentiments[text] == pytest.approx(np.log(scores["POSITIVE"] / scores["NEGATIVE"]), abs=1e-4)


def test_sentence_model_rejects_changed_weights(encoder_directories):
    model = SentenceModel.load("embedding", str(encoder_directories["bert"]))
    assert SentenceModel.from_config("embedding", model.to_config()) == model
    assert "/" not in model.to_config()["source"]
    with pytest.raises(KarnaError, match="weights differ"):
        replace(model, source=str(encoder_directories["distilbert"])).encode(["An uncached sentence."])


def test_sentence_model_rejects_invalid_source(encoder_directories, tmp_path):
    with pytest.raises(KarnaError, match="requires the labels 'positive' and 'negative'"):
        SentenceModel.load("sentiment", str(encoder_directories["bert"]))
    with pytest.raises(KarnaError, match="could not load the embedding_model"):
        SentenceModel.load("embedding", str(tmp_path))


@pytest.mark.parametrize(
    ("name", "antecedent", "expected_consequent", "other_consequent"),
    [
        ("sentence_similarity", "rain", "rain", "sad"),
        ("sentence_narrative", "rain", "sad", "rain"),
        ("sentence_sentiment", "sad", "sad", "happy"),
        ("sentence_mood", "happy", "happy", "sad"),
        ("sentence_outlook", "rain", "sad", "happy"),
        ("sentence_outlook", "sun", "happy", "sad"),
    ],
)
def test_sentence_relation_prefers_expected_consequent(name, antecedent, expected_consequent, other_consequent):
    texts = ["rain", "sun", "sad", "happy"]
    outputs = {"embedding": dict(zip(texts, np.eye(4))), "sentiment": dict(zip(texts, np.c_[[0, 0, -1, 1]]))}
    models = {f"{task}_model": SimpleNamespace(encode=lambda _, task=task: outputs[task]) for task in outputs}
    lexicon = Lexicon([""], np.zeros((1, 0)), np.zeros((1, 3)))
    sources = Sources(lexicon, [], story_texts=[("rain", "sad"), ("sun", "happy")] * 5, **models)
    premise, hypothesis = (
        lexicon.look_up(sentences).with_model_outputs(outputs)
        for sentences in ([antecedent], [expected_consequent, other_consequent])
    )
    ((expected_cost, other_cost),) = RELATIONS[name](RELATIONS[name].mine(sources)).costs(premise, hypothesis)
    assert expected_cost < other_cost
