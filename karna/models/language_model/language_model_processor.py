"""Encode rows for a text-to-text or causal language model."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import MODEL_FOR_MULTIPLE_CHOICE_MAPPING, PreTrainedConfig, PreTrainedModel

from karna.errors import KarnaError
from karna.models.batch_forward import override_batch_forward
from karna.models.encoder.architecture import set_dropout
from karna.models.language_model.forward import forward_batch
from karna.models.language_model.language_model_settings import LanguageModelSettings
from karna.models.language_model.micro_batches import Answer, MicroBatch, collate_causal, collate_text_to_text
from karna.models.language_model.prompt_encoder import LanguageModelFeatures, PromptEncoder
from karna.models.language_model.prompts import CAUSAL_PROMPT, TEXT_TO_TEXT_PROMPTS, select_examples
from karna.models.language_model.t5 import T5_MODEL_TYPES, supports_t5_blocks
from karna.models.loading import load_tokenizer, validate_token_id
from karna.models.processor import Processor
from karna.models.source import ModelSource
from karna.schema import Row

DEFAULT_MAX_LENGTH = 2048
# These mix tokens only through attention, which follows a 4-D mask, and take all positions from `position_ids`.
PACKED_MODEL_TYPES = frozenset(
    {
        *("cohere", "gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral", "mixtral"),
        *("olmo", "olmo2", "phi", "phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3", "stablelm"),
    }
)
# Training keeps about this many bytes per token, layer and hidden unit.
_ACTIVATION_BYTES = 160
_HOST_ACTIVATION_MEMORY = 6 * 2**30
_CPU_MICRO_BATCH_LENGTH = 2048


class LanguageModelProcessor(Processor):
    """The processor of every model class that generates text. `docs/heads.md` describes its input format."""

    settings: LanguageModelSettings
    settings_class = LanguageModelSettings
    supports_zero_shot = True
    reads_knowledge = True
    reads_other_columns = False
    runs_in_bf16 = True

    def __init__(self, source: ModelSource, config: PreTrainedConfig, settings: LanguageModelSettings) -> None:
        self._is_causal = not config.is_encoder_decoder
        if type(config) in MODEL_FOR_MULTIPLE_CHOICE_MAPPING and not getattr(config, "is_decoder", False):
            raise KarnaError(f"{config.model_type} is not causal. Load it with AutoModelForMultipleChoice.")
        if settings.layout == "shared" and not self._is_causal and config.model_type not in T5_MODEL_TYPES:
            raise KarnaError(f"The `shared` layout needs T5 or mT5, not {config.model_type}. Use layout joint.")
        self.tokenizer = load_tokenizer(source, config)
        self.groups_passages = self._is_causal or settings.layout == "shared"
        self._text_config = config.get_text_config(decoder=True)
        model_limit = getattr(self._text_config, "max_position_embeddings", None) or sys.maxsize
        if (settings.max_length or 0) > model_limit:
            raise KarnaError(f"max_length must be at most {model_limit} for this model, got {settings.max_length}.")
        defaults: dict[str, Any] = {
            "prompt": CAUSAL_PROMPT if self._is_causal else list(TEXT_TO_TEXT_PROMPTS),
            "chat_template": bool(self.tokenizer.chat_template),
            "score_eos": not self._is_causal,
            "max_length": min(DEFAULT_MAX_LENGTH, model_limit),
        }
        unset_names = [name for name in defaults if getattr(settings, name) is None]
        super().__init__(source, config, replace(settings, **{name: defaults[name] for name in unset_names}))
        self._set_examples(settings.fewshot_data)

    @property
    def training_defaults(self) -> Mapping[str, Any]:  # type: ignore[override]
        # T5's weights are larger than a causal model's, and Adam's step does not scale with them.
        return {"learning_rate": 2e-5 if self._is_causal else 1e-4, "num_train_epochs": 2, "warmup_steps": 0.1}

    def _set_examples(self, data: Any) -> None:
        if data is not None:
            self.settings = select_examples(self.settings, data)
        self._prompt_encoder = PromptEncoder(self.settings, self.tokenizer, self._is_causal)

    def observe_training_rows(self, rows: Sequence[Row]) -> None:
        if rows and self.settings.num_fewshot and not self.settings.fewshot_data:
            self._set_examples(rows)

    def adapt(self, model: PreTrainedModel) -> None:
        config = model.config
        self._supports_t5_blocks = supports_t5_blocks(model)
        self._max_packed_length = 0
        if config.model_type in PACKED_MODEL_TYPES and config._attn_implementation in ("eager", "sdpa"):
            self._max_packed_length = getattr(config, "sliding_window", None) or sys.maxsize
        start_id = getattr(config, "decoder_start_token_id", None)
        self._start_id: int = (self.tokenizer.bos_token_id or 0) if start_id is None else start_id
        self._vocabulary_size = model.config.get_text_config(decoder=True).vocab_size
        self.configure_runtime(model.device, use_reference=False)

    def prepare_training(self, model: PreTrainedModel) -> None:
        if self.settings.dropout is not None:
            set_dropout(model, self.settings.dropout, self.settings.dropout)

    def configure_runtime(self, device: torch.device, use_reference: bool) -> None:
        self._uses_t5_blocks = self._supports_t5_blocks and not use_reference
        memory = _HOST_ACTIVATION_MEMORY
        if device.type == "cuda":
            memory = torch.cuda.get_device_properties(device).total_memory // 2
        unit_count = self._text_config.hidden_size * self._text_config.num_hidden_layers
        # Every FSDP process must run each layer equally often.
        self.max_kept_length = sys.maxsize if use_reference else memory // (_ACTIVATION_BYTES * unit_count)
        """The most tokens whose activations training keeps. The backward pass recomputes the others."""
        self.micro_batch_length = self.max_kept_length
        if device.type == "cpu" and not use_reference:  # a packed row is as fast alone, and then has no padding
            self.micro_batch_length = 0 if self._max_packed_length else _CPU_MICRO_BATCH_LENGTH

    def encode(self, rows: Sequence[Row]) -> list[LanguageModelFeatures]:
        if self.settings.num_fewshot and not self.settings.fewshot_data:
            raise KarnaError("num_fewshot needs labeled examples. Set fewshot_data to rows, a file or a directory.")
        return self._prompt_encoder(rows)

    def collate(self, features: Sequence[LanguageModelFeatures]) -> dict[str, Any]:
        canonical_indices = pad_sequence([torch.tensor(question["canonical_indices"]) for question in features], True)
        answers = [
            Answer(prompt, target_ids, question_index * canonical_indices.shape[1] + index, prompt.weight / length)
            for question_index, question in enumerate(features)
            for prompt in question["prompts"]
            for index, (target_ids, length) in enumerate(zip(question["answers"], question["answer_lengths"]))
        ]
        micro_batches: list[MicroBatch]
        if self._is_causal:
            max_length = max(len(answer.prompt.input_ids) + len(answer.target_ids) for answer in answers)
            is_packed = max_length <= self._max_packed_length
            micro_batches = list(collate_causal(answers, is_packed, self.micro_batch_length))
        else:
            micro_batches = list(
                collate_text_to_text(answers, self._start_id, self._uses_t5_blocks, self.micro_batch_length)
            )
        input_ids = [micro_batch["model_inputs"]["input_ids"].flatten() for micro_batch in micro_batches]
        batch = {
            "input_ids": torch.cat(input_ids),  # the Trainer counts tokens and floating-point operations from this key
            "micro_batches": micro_batches,
            "canonical_indices": canonical_indices,
        }
        max_id = int(torch.cat([*input_ids, *(micro_batch["target_ids"] for micro_batch in micro_batches)]).max())
        validate_token_id(max_id, self.tokenizer, self._vocabulary_size)
        remaining_lengths = np.cumsum([len(ids) for ids in reversed(input_ids)])
        if recomputed_count := int((remaining_lengths[1:] > self.max_kept_length).sum()):
            batch["recomputed_count"] = recomputed_count
        return batch

    def accept_batches(self, model: torch.nn.Module) -> AbstractContextManager[None]:
        return override_batch_forward(model, forward_batch)

    def evidence(self, features: Sequence[LanguageModelFeatures], output: Any) -> list[list[list[str]]]:
        return [question["evidence"] for question in features]

    def save_pretrained(self, directory: str | Path) -> None:
        self.tokenizer.save_pretrained(directory)
