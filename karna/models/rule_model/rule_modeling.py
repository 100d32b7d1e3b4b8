"""The reasoning distance from a premise to each choice, as the expected cost of its inference rules."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import nn
from torch.func import functional_call
from torch.nn.functional import dropout, one_hot, pad
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, AutoModelForMultipleChoice, PreTrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from karna.models.rule_model.element_features import NEGATION_COLUMN, PAPER_FEATURES_START, WORD_VECTOR_START
from karna.models.rule_model.explanations import LevelTerms, LogitTerms
from karna.models.rule_model.rule_inputs import LevelInputs, RuleFeatures, RuleInputs, SplitBatch
from karna.models.rule_model.rule_processor import RuleProcessor
from karna.models.rule_model.rule_settings import RuleSettings
from karna.models.rule_model.style import HASH_BUCKET_COUNT
from karna.rules.elements import Level
from karna.rules.relations import RELATIONS

# A choice has dozens of n-grams, whose weights would otherwise learn faster than the rules and dominate the logit.
_STYLE_SCALE = 0.15
# An embedding has unit length, so its weights would otherwise learn too slowly.
_EMBEDDING_SCALE = 8.0


class RuleConfig(PreTrainedConfig):
    """The sizes of a rule model.

    Args:
        relations: The names of the mined relations, in the order of the model's parameters.
        vector_size: The number of dimensions of a word vector.
        attention_size: The hidden size of each relation's attention network.
        embedding_size: The number of dimensions of a sentence embedding, or 0 without an embedding model.
        story_evidence: The default of that setting. Models that were mined before it existed keep their evidence.
    """

    model_type = "karna-rules"

    def __init__(
        self,
        relations: Iterable[str] = (),
        vector_size: int = 0,
        attention_size: int = 32,
        embedding_size: int = 0,
        story_evidence: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.relations = list(relations)
        self.vector_size = vector_size
        self.attention_size = attention_size
        self.embedding_size = embedding_size
        self.story_evidence = story_evidence


@dataclass
class RuleOutput(ModelOutput):
    """The output of `RulesForMultipleChoice`.

    Attributes:
        logits: `[questions, choices]`.
        terms: The terms of each micro-batch. For a `SplitBatch`, this is a generator that recomputes them.
    """

    logits: torch.Tensor
    terms: Iterable[LogitTerms] = None  # type: ignore[assignment]  # ModelOutput requires this default


class RulesForMultipleChoice(PreTrainedModel):
    """The model of Lin, Sun and Han 2017. Its parameters calibrate the mined costs, and select rules by attention.

    The parameters' names are keys of `model.safetensors`. `RuleProcessor.adapt` sets `settings`.
    """

    config_class = RuleConfig
    processor_class = RuleProcessor

    def __init__(self, config: RuleConfig) -> None:
        super().__init__(config)
        relation_count = len(config.relations)
        feature_size = WORD_VECTOR_START + config.vector_size
        self.settings = RuleSettings()
        self.cost_scale = nn.Parameter(torch.ones(relation_count))
        self.cost_bias = nn.Parameter(torch.zeros(relation_count))
        self.attention_weight = nn.Parameter(torch.empty(relation_count, config.attention_size, feature_size))
        self.attention_bias = nn.Parameter(torch.zeros(relation_count, config.attention_size))
        self.attention_vector = nn.Parameter(torch.empty(relation_count, config.attention_size))
        self.prior = nn.Parameter(torch.zeros(feature_size))
        if config.embedding_size:
            self.sentence_prior = nn.Parameter(torch.zeros(config.embedding_size))
        self.style = nn.Parameter(torch.zeros(HASH_BUCKET_COUNT))
        for weight, vector in zip(self.attention_weight.data, self.attention_vector.data):
            nn.init.xavier_uniform_(weight)
            nn.init.xavier_uniform_(vector[None])
        self.post_init()

    def forward(self, inputs: RuleInputs | SplitBatch) -> RuleOutput:
        """Score the choices of a batch.

        Args:
            inputs: The batch that `RuleProcessor.collate` built.

        Returns:
            The logits, and the terms that they are the sum of.
        """
        if isinstance(inputs, SplitBatch):
            return self._score_split_batch(inputs)
        terms = self._compute_terms(**inputs)
        return RuleOutput(terms.compute_logits(), [terms])

    def _score_split_batch(self, batch: SplitBatch) -> RuleOutput:
        """Retain one micro-batch's tensors at a time. The backward pass and the explanations recompute them."""
        parameters = dict(self.named_parameters())

        def score_micro_batch(micro_batch: Sequence[RuleFeatures], *parameter_values: torch.Tensor) -> RuleOutput:
            inputs = send_to_device(batch.builder.build_inputs(micro_batch), self.device)
            return functional_call(self, dict(zip(parameters, parameter_values)), (inputs,))

        def compute_logits(micro_batch: Sequence[RuleFeatures], *parameter_values: torch.Tensor) -> torch.Tensor:
            return score_micro_batch(micro_batch, *parameter_values).logits.flatten()

        @torch.no_grad()
        def iter_terms() -> Iterator[LogitTerms]:
            for micro_batch in batch.micro_batches:
                yield from score_micro_batch(micro_batch).terms

        # The non-reentrant variant retains a graph per micro-batch, whose nodes fragment the heap without bound.
        # The parameters are arguments, so that DDP receives each gradient once.
        choice_logits = [
            checkpoint(partial(compute_logits, micro_batch), *parameters.values(), use_reentrant=True)
            for micro_batch in batch.micro_batches
        ]
        logits = pad_sequence(list(torch.cat(choice_logits).split(batch.choice_counts)), batch_first=True)
        return RuleOutput(logits, iter_terms())

    def _compute_terms(self, levels: dict[Level, LevelInputs], ngram_ids: torch.Tensor) -> LogitTerms:
        # Where the terms that do not read the story are dropped, the story's rules must find the answer alone.
        has_style = torch.ones(len(ngram_ids), 1, 1, dtype=torch.bool, device=ngram_ids.device)
        if self.training and self.settings.style_dropout:
            has_style.bernoulli_(1 - self.settings.style_dropout)
        level_terms = {
            level: self._compute_level_terms(level, has_style, **inputs) for level, inputs in levels.items()
        }
        return LogitTerms(level_terms, self._compute_style_contributions(ngram_ids) * has_style)

    def _compute_level_terms(
        self,
        level: Level,
        has_style: torch.Tensor,
        premise: torch.Tensor,
        hypotheses: torch.Tensor,
        costs: torch.Tensor,
        embeddings: torch.Tensor,
    ) -> LevelTerms:
        settings = self.settings
        names = settings.relations or self.config.relations
        indices = [self.config.relations.index(name) for name in names if RELATIONS[name].level == level]
        is_hypothesis_element = hypotheses.any(-1)
        is_premise_element = premise.any(-1)
        is_element_pair = is_hypothesis_element[..., None] & is_premise_element[:, :, None]
        is_rule = is_element_pair[..., None].expand_as(costs)
        is_one_side_negated = hypotheses[..., NEGATION_COLUMN, None] != premise[:, :, None, :, NEGATION_COLUMN]
        costs, offsets = self._calibrate_costs(costs, is_one_side_negated & settings.negation, indices)

        similarities = hypotheses[..., WORD_VECTOR_START:] @ premise[..., WORD_VECTOR_START:].mT
        premise, hypotheses = self._mask_features(premise), self._mask_features(hypotheses)
        if settings.selection == "attention":
            # Eq. 9 with each factor as an exponent. As printed, its denominator can cross zero.
            consequent_scores = self._score_elements(hypotheses, indices)[..., None, :]
            antecedent_scores = self._score_elements(premise, indices)[:, :, None]
            scores = similarities[..., None] + consequent_scores + antecedent_scores
        else:
            scores = -costs.detach() if settings.selection == "minimum" else torch.zeros_like(costs)
        weights = self._normalize_scores(scores, is_rule)

        # Prepend each element's prior, as a rule with weight 1 and no offset.
        prior_weights = (is_hypothesis_element & has_style & settings.word_prior).to(costs.dtype)
        if level == "word":
            prior_costs = hypotheses @ self.prior / settings.gamma
        elif embeddings.shape[3]:
            embeddings = dropout(embeddings, settings.dropout, self.training)
            prior_costs = _EMBEDDING_SCALE * embeddings @ self.sentence_prior / settings.gamma
        else:
            prior_costs = torch.zeros_like(prior_weights)
        weights = torch.cat([prior_weights[..., None], weights], dim=3)
        costs = torch.cat([prior_costs[..., None], costs.flatten(3)], dim=3)
        offsets = pad(offsets.flatten(3), (1, 0))

        element_counts = is_hypothesis_element.sum(2).clamp(min=1)
        scales = settings.gamma / element_counts**settings.length_power
        contributions = -scales[..., None, None] * weights * (costs - offsets)  # eq. 15 and 16
        return LevelTerms(costs, weights, contributions)

    def _calibrate_costs(
        self, costs: torch.Tensor, is_negated: torch.Tensor, indices: list[int]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Apply eq. 4 and negation for the relations at `indices`. Return the costs, and the offsets to subtract."""
        relations = [RELATIONS[self.config.relations[index]] for index in indices]
        is_reversible = costs.new_tensor([relation.negation_reverses for relation in relations]).bool()
        is_reversed = is_negated[..., None] & is_reversible

        def apply_calibration(raw_costs: torch.Tensor) -> torch.Tensor:
            calibrated_costs = torch.sigmoid(self.cost_scale[indices] * raw_costs + self.cost_bias[indices])
            return torch.where(is_reversed, 1 - calibrated_costs, calibrated_costs)

        if self.settings.offset == "neutral":
            neutral_costs = costs.new_tensor([relation.neutral_cost for relation in relations])
            return apply_calibration(costs), apply_calibration(neutral_costs)
        return apply_calibration(costs), torch.full_like(costs, 0.5 if self.settings.offset == "half" else 0)

    def _mask_features(self, features: torch.Tensor) -> torch.Tensor:
        """Zero the features that the settings exclude, and apply dropout."""
        if not self.settings.extra_features:
            features = pad(features[..., PAPER_FEATURES_START:], (PAPER_FEATURES_START, 0))
        return dropout(features, self.settings.dropout, self.training)

    def _score_elements(self, features: torch.Tensor, indices: list[int]) -> torch.Tensor:
        """Eq. 10: how likely each element is to take part in a rule of each relation at `indices`."""
        projections = torch.einsum("...f,rhf->...rh", features, self.attention_weight[indices])
        hidden_states = (projections + self.attention_bias[indices]).tanh()
        return (hidden_states * self.attention_vector[indices]).sum(-1)

    def _normalize_scores(self, scores: torch.Tensor, is_rule: torch.Tensor) -> torch.Tensor:
        """Convert scores to a distribution over each hypothesis element's rules, in which padding has weight 0."""
        scores = scores.masked_fill(~is_rule, torch.finfo(scores.dtype).min).flatten(3)
        is_hard_selection = self.settings.selection == "minimum" and scores.numel()
        weights = one_hot(scores.argmax(3), scores.shape[3]) if is_hard_selection else scores.softmax(3)
        return weights * is_rule.flatten(3)

    def _compute_style_contributions(self, ngram_ids: torch.Tensor) -> torch.Tensor:
        ngram_weights = dropout(self.style[ngram_ids] * (ngram_ids > 0), self.settings.dropout, self.training)
        return ngram_weights.sum(3) * _STYLE_SCALE * self.settings.style


AutoConfig.register(RuleConfig.model_type, RuleConfig)
AutoModelForMultipleChoice.register(RuleConfig, RulesForMultipleChoice)
