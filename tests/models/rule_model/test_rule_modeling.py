"""The rule model's logits, against a naive implementation and in batches of any shape."""

import math
from itertools import product

import pytest
import torch

from karna.models.rule_model import rule_inputs
from karna.models.rule_model.rule_inputs import SplitBatch
from karna.models.scorer import Collator, MultipleChoiceScorer
from karna.tables import read_rows

SELECTIONS = ["attention", "minimum", "average"]
PAPER_SETTINGS = {"gamma": 0.5, "offset": "none", "length_power": 0, "word_prior": False}
ROW = {"context": "The puppy was not happy.", "choices": ["The dog smiled.", "It never ate."]}
DEGENERATE_ROWS = [{"context": "", "choices": ["", "Zxqv vqxz."]}, {"question": "It?", "choices": ["", "!", "It is."]}]


def score_examples(scorer, examples):
    return scorer.compute_logits(scorer.model, Collator(scorer.processor)(examples))


def randomize_parameters(parameters):
    for parameter in parameters:
        parameter.data.normal_(generator=torch.Generator().manual_seed(parameter.numel()))


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("negation", [True, False])
def test_distance_equals_expected_cost_over_all_inferences(mined_rules_directory, selection, negation):
    relation_names = ["coreference", "sentiment"]
    settings = {**PAPER_SETTINGS, "relations": relation_names, "selection": selection, "negation": negation}
    scorer = MultipleChoiceScorer(mined_rules_directory, settings)
    model, rule_set = scorer.model.eval().requires_grad_(False), scorer.processor.rule_set
    randomize_parameters([model.cost_scale, model.cost_bias, model.attention_bias])
    (example,) = scorer.encode(read_rows([ROW], "rows"))
    premise, hypothesis = ["puppy", "happy"], ["dog", "smile"]
    arrays = example.features["arrays"]["word"]
    features_by_word = dict(zip(premise + hypothesis, [*arrays.premise, *arrays.hypotheses[0]], strict=True))

    def compute_attention(word, relation_index):
        features = torch.tensor(features_by_word[word]).float()
        hidden_state = model.attention_weight[relation_index] @ features + model.attention_bias[relation_index]
        return float(model.attention_vector[relation_index] @ hidden_state.tanh())

    def list_rules(consequent):
        """Return the probability and the cost of each rule that infers `consequent`."""
        costs, attention_weights = [], []
        for antecedent, name in product(premise, relation_names):
            index = model.config.relations.index(name)
            antecedent_words = rule_set.lexicon.look_up([antecedent])
            consequent_words = rule_set.lexicon.look_up([consequent])
            raw_cost = rule_set.relations[name].costs(antecedent_words, consequent_words).item()
            cost = float(torch.sigmoid(model.cost_scale[index] * raw_cost + model.cost_bias[index]))
            costs.append(1 - cost if negation and (antecedent, name) == ("happy", "sentiment") else cost)
            similarity = (antecedent_words.vectors @ consequent_words.vectors.T).item()
            score = similarity + compute_attention(consequent, index) + compute_attention(antecedent, index)
            attention_weights.append(math.exp(score))
        is_minimum = [cost == min(costs) for cost in costs]
        weights = {"attention": attention_weights, "average": [1] * 4, "minimum": is_minimum}[selection]
        return [(weight / sum(weights), cost) for weight, cost in zip(weights, costs)]

    inferences = list(product(*map(list_rules, hypothesis)))
    assert len(inferences) == 16
    expected_distance = 0
    for rules in inferences:
        probabilities, costs = zip(*rules)
        expected_distance += math.prod(probabilities) * sum(costs)
    logits, _ = score_examples(scorer, [example])
    assert logits[0, 0] == pytest.approx(-0.5 * expected_distance, abs=1e-4)


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("relations", [None, ["sentence_narrative"]])
def test_logits_are_finite_and_independent_of_batch(sentence_rules_directory, selection, relations):
    scorer = MultipleChoiceScorer(sentence_rules_directory, {"selection": selection, "relations": relations})
    scorer.model.eval()
    examples = scorer.encode(read_rows([ROW, *DEGENERATE_ROWS], "rows"))
    batch_logits, _ = score_examples(scorer, examples)
    for example, logits in zip(examples, batch_logits):
        single_logits, _ = score_examples(scorer, [example])
        assert single_logits.isfinite().all()
        torch.testing.assert_close(logits[logits.isfinite()], single_logits[0], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("max_size", [1, 12_000], ids=["one choice", "several choices"])
def test_split_batch_equals_whole_batch(sentence_rules_directory, monkeypatch, max_size):
    scorer = MultipleChoiceScorer(sentence_rules_directory, {"dropout": 0, "style_dropout": 0})
    model = scorer.model.train()
    randomize_parameters([model.prior, model.sentence_prior, model.style])
    many_choices = {**ROW, "choices": [f"The {noun} slept." for noun in ("cat", "boy", "owl", "baby", "fox", "bear")]}
    rows = read_rows([ROW, many_choices, *DEGENERATE_ROWS], "rows")

    def score_rows():
        examples = scorer.encode(rows)
        logits, output = score_examples(scorer, examples)
        model.zero_grad()
        logits.log_softmax(1)[:, 0].sum().backward()
        gradients = [parameter.grad for parameter in model.parameters()]
        return logits, gradients, scorer.processor.evidence([example.features for example in examples], output)

    expected_logits, expected_gradients, expected_evidence = score_rows()
    monkeypatch.setattr(rule_inputs, "MAX_MICRO_BATCH_SIZE", max_size)
    monkeypatch.setattr(rule_inputs, "_MAX_PRECOMPUTED_SIZE", 0)
    assert len(Collator(scorer.processor)(scorer.encode(rows))["inputs"].micro_batches) > len(rows)
    logits, gradients, evidence = score_rows()
    torch.testing.assert_close((logits, gradients), (expected_logits, expected_gradients), atol=1e-4, rtol=1e-4)
    assert evidence == expected_evidence


def test_style_dropout_drops_whole_questions_in_training_only(sentence_rules_directory):
    scorer = MultipleChoiceScorer(sentence_rules_directory, {"dropout": 0, "style_dropout": 0.5})
    model, examples = scorer.model.eval(), scorer.encode(read_rows([ROW] * 16, "rows"))
    story_logits, _ = score_examples(scorer, examples)  # the style's parameters are still 0
    randomize_parameters([model.prior, model.sentence_prior, model.style])
    full_logits, _ = score_examples(scorer, examples)
    model.train()
    torch.manual_seed(0)
    logits, _ = score_examples(scorer, examples)
    is_dropped = logits.isclose(story_logits).all(1)
    assert 0 < is_dropped.sum() < len(examples)
    torch.testing.assert_close(logits[~is_dropped], full_logits[~is_dropped])


def test_split_batch_retains_no_activations_for_backward(mined_rules_directory, monkeypatch):
    monkeypatch.setattr(rule_inputs, "MAX_MICRO_BATCH_SIZE", 1)
    scorer = MultipleChoiceScorer(mined_rules_directory)
    examples = scorer.encode(read_rows([ROW], "rows"))
    saved_tensors = []
    with torch.autograd.graph.saved_tensors_hooks(saved_tensors.append, id):
        logits, _ = score_examples(scorer, examples)
    assert logits.requires_grad
    assert all(tensor.dim() <= 2 for tensor in saved_tensors if not isinstance(tensor, torch.nn.Parameter))


def test_many_choices_and_long_passages_give_bounded_tensors(mined_rules_directory):
    scorer = MultipleChoiceScorer(mined_rules_directory)
    choices = [f"The hungry dog chased cat number {number} over the old garden wall." for number in range(150)]
    row = {"context": "Young farmers plant green beans. " * 300, "choices": choices}
    examples = scorer.encode(read_rows([row] * 16, "rows"))
    assert all(example.features["arrays"] is None for example in examples)
    batch = Collator(scorer.processor)(examples)["inputs"]
    assert isinstance(batch, SplitBatch)
    assert sum(len(question["choices"]) for questions in batch.micro_batches for question in questions) == 16 * 150
    inputs = batch.builder.build_inputs(batch.micro_batches[0])
    assert inputs["levels"]["word"]["costs"].numel() <= rule_inputs.MAX_MICRO_BATCH_SIZE
