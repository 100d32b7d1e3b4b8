"""The rule model's encoded questions, and their conversion to tensors of bounded size.

A question has one rule for each premise element, hypothesis element and relation of a level, which can be billions in
one batch. So the arrays of a large question are built on demand, for a few choices at a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import torch

from karna.models.rule_model.element_features import WORD_VECTOR_START, build_element_features
from karna.models.rule_model.style import MAX_NGRAMS_PER_TOKEN
from karna.rules.elements import Element, Level
from karna.rules.lexicon import Lexicon, Words
from karna.rules.relations import Relation
from karna.utils.iteration import iter_chunks

# Both count array entries. The forward pass allocates about 20 float32 tensors of a micro-batch's size.
MAX_MICRO_BATCH_SIZE = 2**23
_MAX_PRECOMPUTED_SIZE = 2**16


class EncodedChoice(NamedTuple):
    """A choice's elements, which are its hypothesis, and its tokens with their n-gram ids."""

    elements: dict[Level, list[Element]]
    tokens: list[str]
    ngram_ids: np.ndarray


class QuestionArrays(NamedTuple):
    """The unpadded `LevelInputs` of one question. Each list has one entry per choice."""

    premise: np.ndarray
    hypotheses: list[np.ndarray]
    costs: list[np.ndarray]
    embeddings: list[np.ndarray]


class RuleFeatures(TypedDict):
    """One encoded question.

    Attributes:
        premise: The elements of the passage and question.
        choices: The hypotheses.
        model_outputs: The output of each `SentenceModel`, by task and sentence. Several questions share it.
        arrays: None if they are too large to retain between epochs.
        truncated: Whether any text was dropped.
    """

    premise: dict[Level, list[Element]]
    choices: list[EncodedChoice]
    model_outputs: Mapping[str, Mapping[str, np.ndarray]]
    arrays: dict[Level, QuestionArrays] | None
    truncated: bool


class LevelInputs(TypedDict):
    """The elements of one level, padded with zeros.

    Attributes:
        premise: Element features: `[questions, 1, premise elements, features]`.
        hypotheses: Element features: `[questions, choices, hypothesis elements, features]`.
        costs: Uncalibrated costs: `[questions, choices, hypothesis elements, premise elements, relations]`.
        embeddings: `[questions, choices, hypothesis elements, dimensions]`. Only sentences have any dimensions.
    """

    premise: torch.Tensor
    hypotheses: torch.Tensor
    costs: torch.Tensor
    embeddings: torch.Tensor


class RuleInputs(TypedDict):
    """The tensors of a batch or micro-batch. `ngram_ids` are the style's: `[questions, choices, tokens, n-grams]`."""

    levels: dict[Level, LevelInputs]
    ngram_ids: torch.Tensor


@dataclass(frozen=True)
class RuleInputBuilder:
    """Computes the element features and rule costs of encoded questions."""

    lexicon: Lexicon
    relations: dict[Level, list[Relation]]

    def precompute_arrays(self, question: RuleFeatures) -> RuleFeatures:
        """Return `question` with its `arrays` if they are small, else unchanged."""
        if self._compute_padded_size([question]) > _MAX_PRECOMPUTED_SIZE:
            return question
        return {**question, "arrays": self._build_arrays(question)}

    def split_batch(self, questions: Sequence[RuleFeatures]) -> list[Sequence[RuleFeatures]]:
        """Split a batch into micro-batches of at most `MAX_MICRO_BATCH_SIZE` entries, or of one choice.

        Returns:
            The whole batch if it fits. Otherwise, each micro-batch holds consecutive choices of one question.
        """
        if self._compute_padded_size(questions) <= MAX_MICRO_BATCH_SIZE:
            return [questions]
        micro_batches: list[Sequence[RuleFeatures]] = []
        for question in questions:
            size = self._compute_padded_size([question])
            if size <= MAX_MICRO_BATCH_SIZE:
                micro_batches.append([question])
                continue
            choices_per_micro_batch = max(1, len(question["choices"]) * MAX_MICRO_BATCH_SIZE // size)
            for choices in iter_chunks(question["choices"], choices_per_micro_batch):
                micro_batches.append([{**question, "choices": choices, "arrays": None}])
        return micro_batches

    def build_inputs(self, questions: Sequence[RuleFeatures]) -> RuleInputs:
        """Return the padded tensors of `questions`."""
        question_arrays = [question["arrays"] or self._build_arrays(question) for question in questions]
        ngram_ids = [[choice.ngram_ids for choice in question["choices"]] for question in questions]
        levels = {
            level: LevelInputs(
                premise=_pad_and_stack([[arrays[level].premise] for arrays in question_arrays]),
                hypotheses=_pad_and_stack([arrays[level].hypotheses for arrays in question_arrays]),
                costs=_pad_and_stack([arrays[level].costs for arrays in question_arrays]),
                embeddings=_pad_and_stack([arrays[level].embeddings for arrays in question_arrays]),
            )
            for level in self.relations
        }
        return {"levels": levels, "ngram_ids": _pad_and_stack(ngram_ids).long()}

    def _compute_padded_size(self, questions: Sequence[RuleFeatures]) -> int:
        """Return the number of entries in `build_inputs(questions)`, without building it."""
        choices = [choice for question in questions for choice in question["choices"]]
        choice_count = max(len(question["choices"]) for question in questions)
        feature_size = WORD_VECTOR_START + self.lexicon.vectors.shape[1]
        size = choice_count * max(len(choice.tokens) for choice in choices) * MAX_NGRAMS_PER_TOKEN
        for level, relations in self.relations.items():
            premise_length = max(len(question["premise"][level]) for question in questions) or 1
            hypothesis_length = max(len(choice.elements[level]) for choice in choices) or 1
            hypothesis_element_size = feature_size + premise_length * len(relations)
            size += premise_length * feature_size + choice_count * hypothesis_length * hypothesis_element_size
        return len(questions) * size

    def _build_arrays(self, question: RuleFeatures) -> dict[Level, QuestionArrays]:
        return {level: self._build_level_arrays(question, level) for level in self.relations}

    def _build_level_arrays(self, question: RuleFeatures, level: Level) -> QuestionArrays:
        def encode_elements(elements: list[Element]) -> tuple[Words, np.ndarray]:
            words = self.lexicon.look_up([element.lemma for element in elements])
            if level == "sentence" and elements:
                words = words.with_model_outputs(question["model_outputs"])
            return words, build_element_features(elements, words, self.lexicon)

        premise, premise_features = encode_elements(question["premise"][level])
        arrays = QuestionArrays(premise_features, hypotheses=[], costs=[], embeddings=[])
        for choice in question["choices"]:
            hypothesis, hypothesis_features = encode_elements(choice.elements[level])
            costs = np.zeros((len(hypothesis.ids), len(premise.ids), len(self.relations[level])), np.float32)
            for index, relation in enumerate(self.relations[level] if costs.size else []):
                costs[..., index] = relation.costs(premise, hypothesis).T
            arrays.hypotheses.append(hypothesis_features)
            arrays.costs.append(costs)
            arrays.embeddings.append(hypothesis.model_outputs.get("embedding", np.zeros((0, 0))))
        return arrays


@dataclass(frozen=True)
class SplitBatch:
    """A batch that is too large for one set of tensors. The model builds one micro-batch's inputs at a time."""

    builder: RuleInputBuilder
    micro_batches: list[Sequence[RuleFeatures]]
    choice_counts: list[int]


def _pad_and_stack(arrays_by_question: list[list[np.ndarray]]) -> torch.Tensor:
    """Stack each question's arrays into `[questions, choices, ...]`. Only the last dimension may have size 0."""
    shapes = [(len(arrays), *array.shape) for arrays in arrays_by_question for array in arrays]
    max_shape = np.max(shapes, axis=0)
    batch = np.zeros((len(arrays_by_question), *max_shape[:-1].clip(1), max_shape[-1]), np.float32)
    for question_index, arrays in enumerate(arrays_by_question):
        for choice_index, array in enumerate(arrays):
            batch[question_index, choice_index][tuple(map(slice, array.shape))] = array
    return torch.from_numpy(batch)
