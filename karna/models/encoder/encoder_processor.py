"""Encode rows for a pretrained encoder."""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from transformers import PreTrainedConfig, PreTrainedModel

from karna.errors import KarnaError
from karna.models.batch_forward import override_batch_forward
from karna.models.choice_references import resolve_choice_references
from karna.models.encoder.architecture import (
    SHARED_LAYOUT_MODEL_TYPES,
    PositionEncoding,
    set_dropout,
    supports_shared_layout,
)
from karna.models.encoder.budget import ChoiceTokens, TokenBudget
from karna.models.encoder.encoder_settings import EncoderSettings
from karna.models.encoder.forward import forward_batch
from karna.models.encoder.micro_batches import EncoderFeatures, Implementation, MicroBatchCollator, get_encoded_ids
from karna.models.encoder.prefix_cache import enable_prefix_cache
from karna.models.encoder.tokenization import PairTemplate, TextTokenizer, TokenSequence
from karna.models.encoder.unpadded import supports_unpadded_inputs
from karna.models.loading import SHARED_MODEL_TYPE_PREFIX, load_tokenizer, validate_token_id
from karna.models.processor import Processor
from karna.models.source import ModelSource
from karna.models.windows import PassageWindows, TermVocabulary
from karna.schema import Row

DEFAULT_MAX_LENGTH = 384
_MIN_MAX_LENGTH = 16
# The largest batch that runs whole: 16 questions of four choices. Training a base-size model keeps about half a
# megabyte of activations per token.
_DEFAULT_MAX_TOKEN_COUNT = 16 * 4 * DEFAULT_MAX_LENGTH
_CUDA_BYTES_PER_TOKEN = 2**20
_SINGLE_WINDOW_WEIGHTS = np.ones(1, np.float32)
_BLANK = re.compile(r"(?<!\w)_+(?!\w)")


class _ChoiceTexts(NamedTuple):
    question: str
    answer: str
    phrases: list[str]


class EncoderProcessor(Processor):
    """The processor of every model class that names no other. `docs/heads.md` describes its input format."""

    settings: EncoderSettings
    settings_class = EncoderSettings
    training_defaults: ClassVar[Mapping[str, Any]] = {
        "learning_rate": 5e-5,
        "num_train_epochs": 2,
        "warmup_steps": 0.1,
    }
    reads_knowledge = True
    reads_other_columns = False
    runs_in_bf16 = True
    row_dependent_settings = ("truncation", "resolve_references", "trailing_phrases")

    def __init__(self, source: ModelSource, config: PreTrainedConfig, settings: EncoderSettings) -> None:
        super().__init__(source, config, settings)
        self._is_shared = self.groups_passages = settings.layout == "shared"
        self.model_type_prefix = SHARED_MODEL_TYPE_PREFIX if self._is_shared else ""
        if self._is_shared and not supports_shared_layout(config):
            raise KarnaError(
                f"The `shared` layout needs an encoder that takes a 4-D mask and position_ids, which "
                f"{config.model_type} is not. Use layout joint, or one of {sorted(SHARED_LAYOUT_MODEL_TYPES)}."
            )
        self.tokenizer = load_tokenizer(source, config)
        has_token_types = "token_type_ids" in self.tokenizer.model_input_names
        self._template = PairTemplate(self.tokenizer, has_token_types and getattr(config, "type_vocab_size", 2) > 1)
        self._text_tokenizer = TextTokenizer(self.tokenizer)
        # XLNet has no start token, and its classifier reads the last token.
        self._appends_phrases = settings.trailing_phrases and bool(self._template.start_ids)

    def adapt(self, model: PreTrainedModel) -> None:
        self._positions = PositionEncoding.from_model(model)
        model_limit = self._positions.max_length or self.tokenizer.model_max_length
        max_length = self.settings.max_length
        self._max_length = min(DEFAULT_MAX_LENGTH, model_limit) if max_length is None else max_length
        if not _MIN_MAX_LENGTH <= self._max_length <= model_limit:
            raise KarnaError(
                f"max_length must be from {_MIN_MAX_LENGTH} to {model_limit} for this model, got {max_length}."
            )
        self.settings = replace(self.settings, max_length=self._max_length)
        self._budget = self._create_budget()
        self._vocabulary_size = getattr(model.config, "vocab_size", len(self.tokenizer))
        self._supports_unpadded_inputs = supports_unpadded_inputs(model)
        self.configure_runtime(model.device, use_reference=False)

    def prepare_training(self, model: PreTrainedModel) -> None:
        set_dropout(model, self.settings.dropout, self.settings.attention_dropout)

    def prepare_inference(self, model: PreTrainedModel) -> None:
        if self._is_shared:
            enable_prefix_cache(model.base_model)

    def _create_budget(self) -> TokenBudget:
        capacity = self._max_length - self._template.special_token_count
        max_knowledge_length = int(self._max_length * self.settings.knowledge_share)
        if not self._is_shared:
            return TokenBudget(capacity, max_knowledge_length, shared_window_length=None)
        capacity -= len(self._template.end_ids) if self.settings.frame_passage else 0
        window_length = max(int(capacity * (1 - self.settings.branch_share)), 1)
        return TokenBudget(capacity, max_knowledge_length, window_length)

    def configure_runtime(self, device: torch.device, use_reference: bool) -> None:
        implementation: Implementation = "reference" if self._is_shared else "padded"
        # One attention call per block suits a CPU. A GPU would wait for the kernel launches.
        if self._supports_unpadded_inputs and device.type == "cpu" and not use_reference:
            implementation = "unpadded"
        max_token_count = _DEFAULT_MAX_TOKEN_COUNT
        if use_reference:  # every FSDP process must run each layer equally often
            max_token_count = sys.maxsize
        elif device.type == "cuda":
            max_token_count = torch.cuda.get_device_properties(device).total_memory // _CUDA_BYTES_PER_TOKEN
        self.micro_batch_collator = MicroBatchCollator(
            settings=self.settings,
            template=self._template,
            positions=self._positions,
            implementation=implementation,
            max_length=self._max_length,
            max_token_count=max_token_count,
            pad_token_id=self.tokenizer.pad_token_id,
            pads_left=self.tokenizer.padding_side == "left",
        )

    def encode(self, rows: Sequence[Row]) -> list[EncoderFeatures]:
        if self._is_shared and self.settings.question_prefix and self.settings.include_question:
            rows = list(map(_move_question_to_passage, rows))
        choices_by_row = [
            resolve_choice_references(row["choices"]) if self.settings.resolve_references else row["choices"]
            for row in rows
        ]
        texts_by_row = list(map(self._build_choice_texts, rows, choices_by_row))
        passages = dict.fromkeys(row["context"] for row in rows)
        choice_texts = (
            text for texts in chain(*texts_by_row) for text in (texts.question, texts.answer, *texts.phrases)
        )
        ids_by_text = self._text_tokenizer.tokenize(chain(passages, choice_texts))
        self._validate_token_ids(ids_by_text)
        ids_by_passage = {passage: np.array(ids_by_text[passage], np.int32) for passage in passages}
        windows_cache: dict[tuple[str | bytes, int], PassageWindows] = {}
        features = []
        for row, resolved_choices, row_texts in zip(rows, choices_by_row, texts_by_row):
            choices = [
                ChoiceTokens(ids_by_text[question], ids_by_text[answer], [ids_by_text[phrase] for phrase in phrases])
                for question, answer, phrases in row_texts
            ]
            features.append(self._encode_row(row, ids_by_passage[row["context"]], choices, windows_cache))
            if resolved_choices != row["choices"]:
                features[-1]["applied_settings"].append("resolve_references")
        return features

    def _build_choice_texts(self, row: Row, choices: list[str]) -> list[_ChoiceTexts]:
        """Return each choice's texts. One that follows another has the leading space that byte-level BPE needs."""
        question = row["question"] if self.settings.include_question else ""
        if len(question_parts := _BLANK.split(question)) == 2:
            question, choices = "", [choice.join(question_parts) for choice in choices]
        texts = []
        for choice, phrases in zip(choices, _get_knowledge(row)):
            phrase_texts = [f" {phrase}." for phrase in phrases]
            if question and self.settings.question_segment == "second":
                texts.append(_ChoiceTexts(question, f" {choice}", phrase_texts))
            else:
                follows_text = row["context"] or (phrases and not self._appends_phrases)
                question_text = f" {question}" if question and follows_text else question
                texts.append(_ChoiceTexts(question_text, choice, phrase_texts))
        return texts

    def _validate_token_ids(self, ids_by_text: Mapping[str, list[int]]) -> None:
        if len(self.tokenizer) > self._vocabulary_size:
            validate_token_id(max(chain(*ids_by_text.values()), default=0), self.tokenizer, self._vocabulary_size)

    def _encode_row(
        self,
        row: Row,
        passage_ids: np.ndarray,
        choices: list[ChoiceTokens],
        windows_cache: dict[tuple[str | bytes, int], PassageWindows],
    ) -> EncoderFeatures:
        fitted = self._budget.fit_truncated(passage_ids, choices)
        applied_settings = []
        if fitted.is_truncated and not self.settings.truncation:
            fitted = self._budget.fit_whole(passage_ids, choices)
            applied_settings.append("truncation")
        if self._appends_phrases and any(choice.phrases for choice in choices):
            applied_settings.append("trailing_phrases")
        windows, window_weights = [fitted.passage_ids], _SINGLE_WINDOW_WEIGHTS
        if len(fitted.passage_ids) > fitted.window_length:
            # The passage's own text is the key unless a long question overflowed into it.
            text = row["context"] if fitted.passage_ids is passage_ids else fitted.passage_ids.tobytes()
            key = text, fitted.window_length
            if key not in windows_cache:
                windows_cache[key] = PassageWindows(fitted.passage_ids, fitted.window_length, self._term_vocabulary)
            passage_windows = windows_cache[key]
            query_ids = (token_id for choice in choices for token_id in (*choice.question_ids, *choice.answer_ids))
            windows, window_weights = passage_windows.windows, passage_windows.compute_weights(query_ids)
        suffixes = [[self._build_suffix(choice) for choice in part] for part in fitted.parts]
        choice_keys = [tuple(suffix.input_ids.tobytes() for suffix in parts) for parts in zip(*suffixes)]
        first_indices: dict[tuple[bytes, ...], int] = {}
        features = EncoderFeatures(
            applied_settings=applied_settings,
            windows=windows,
            window_weights=window_weights,
            suffixes=suffixes,
            canonical_indices=[first_indices.setdefault(key, index) for index, key in enumerate(choice_keys)],
            evidence=[phrases[: len(choice.phrases)] for phrases, choice in zip(_get_knowledge(row), fitted.parts[0])],
        )
        if self.settings.truncation:
            features["truncated"] = fitted.is_truncated
        return features

    @cached_property
    def _term_vocabulary(self) -> TermVocabulary:
        return TermVocabulary(self.tokenizer)

    def _build_suffix(self, choice: ChoiceTokens) -> TokenSequence:
        knowledge_ids = list(chain(*choice.phrases))
        first_ids, second_ids = choice.question_ids, choice.answer_ids
        if self.settings.question_segment == "second":
            first_ids, second_ids = [], first_ids + second_ids
        if knowledge_ids and self._appends_phrases:
            return self._template.append_text(self._template.build_pair(first_ids, second_ids), knowledge_ids)
        return self._template.build_pair(knowledge_ids + first_ids, second_ids)

    def collate(self, features: Sequence[EncoderFeatures]) -> dict[str, Any]:
        max_choice_count = max(len(question["canonical_indices"]) for question in features)
        canonical_indices = np.zeros((len(features), max_choice_count), np.int64)
        for indices, question in zip(canonical_indices, features):
            indices[: len(question["canonical_indices"])] = question["canonical_indices"]
        micro_batches = self.micro_batch_collator(features, max_choice_count)
        return {
            # The Trainer counts tokens and floating-point operations from this key.
            "input_ids": torch.cat([get_encoded_ids(micro_batch).flatten() for micro_batch in micro_batches]),
            "micro_batches": micro_batches,
            "canonical_indices": torch.from_numpy(canonical_indices),
        }

    def accept_batches(self, model: torch.nn.Module) -> AbstractContextManager[None]:
        return override_batch_forward(model, forward_batch)

    def evidence(self, features: Sequence[EncoderFeatures], output: Any) -> list[list[list[str]]]:
        return [question["evidence"] for question in features]

    def save_pretrained(self, directory: str | Path) -> None:
        self.tokenizer.save_pretrained(directory)


def _move_question_to_passage(row: Row) -> Row:
    if row["context"] or _BLANK.search(row["question"]):  # each choice fills the blank
        return row
    return {**row, "context": row["question"], "question": ""}


def _get_knowledge(row: Row) -> list[list[str]]:
    return row.get("knowledge") or [[] for _ in row["choices"]]
