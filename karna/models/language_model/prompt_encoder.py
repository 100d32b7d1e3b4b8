"""Tokenize prompts and answers within `max_length`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain
from typing import NotRequired, TypedDict

import numpy as np
from transformers import PreTrainedTokenizerBase

from karna.errors import KarnaError
from karna.models.language_model.language_model_settings import LanguageModelSettings
from karna.models.language_model.micro_batches import Prompt
from karna.models.language_model.prefix_tree import count_common_tokens
from karna.models.language_model.prompts import PromptBuilder, Question
from karna.models.windows import PassageWindows, TermVocabulary
from karna.schema import Row

# An answer is tokenized after this many characters of its prompt, which determine the tokens at the boundary.
_PROMPT_TAIL_LENGTH = 64
# A window that is decoded and tokenized again can gain a few tokens.
_WINDOW_MARGIN = 4
_MIN_CAPACITY = 32


class LanguageModelFeatures(TypedDict):
    """One encoded question. A choice's logit is a weighted mean over `prompts`, one per window of the passage."""

    prompts: list[Prompt]
    answers: list[np.ndarray]
    """The distinct token sequences to score, sorted."""
    answer_lengths: list[int]
    """The divisor of each answer's log-likelihood."""
    canonical_indices: list[int]
    """Per choice, its index in `answers`. Choices with the same tokens thus tie exactly."""
    evidence: list[list[str]]
    truncated: NotRequired[bool]


class PromptEncoder:
    """Converts rows to features, with the same tokens as lm-evaluation-harness gives a prompt and a continuation."""

    def __init__(self, settings: LanguageModelSettings, tokenizer: PreTrainedTokenizerBase, is_causal: bool) -> None:
        self._settings, self._tokenizer, self._is_causal = settings, tokenizer, is_causal
        self._builder = PromptBuilder(settings, tokenizer)
        self._max_length = settings.max_length or 0
        self._has_prefix = settings.layout == "shared" and not is_causal
        fixed_length = self._count_prompt_tokens(Question(".", ".", (".",)))
        self._capacity = self._max_length - fixed_length
        if self._capacity < _MIN_CAPACITY:
            raise KarnaError(
                f"The prompt and its {settings.num_fewshot or 0} examples take {fixed_length} tokens, but max_length "
                f"is {self._max_length}. Raise max_length to at least {fixed_length + _MIN_CAPACITY}, or shorten them."
            )

    def __call__(self, rows: Sequence[Row]) -> list[LanguageModelFeatures]:
        windows_cache: dict[tuple[str, int], tuple[PassageWindows, list[str]]] = {}
        return [self._encode_row(row, windows_cache) for row in rows]

    def _encode_row(
        self, row: Row, windows_cache: dict[tuple[str, int], tuple[PassageWindows, list[str]]]
    ) -> LanguageModelFeatures:
        question, choice_indices = self._builder.parse_row(row)
        evidence = self._select_phrases(row)
        phrases = dict.fromkeys(chain(*(phrases for _, phrases in sorted(zip(choice_indices, evidence)))))
        question = replace(question, knowledge=" ".join(f"{phrase}." for phrase in phrases))
        prompts, answers = [self._encode_prompt(question)], self._encode_answers(question)
        is_truncated = False
        if len(prompts[0].input_ids) + max(map(len, answers)) > self._max_length:
            question, window_length = self._shorten_question(question)
            evidence = evidence if question.knowledge else [[] for _ in evidence]
            whole_answers = self._encode_answers(question)
            answers = [answer[: self._capacity // 2] for answer in whole_answers]
            windows, weights = self._split_passage(question, window_length, windows_cache)
            is_truncated = answers != whole_answers or bool(
                self._settings.truncation and windows != [question.context]
            )
            prompts = [
                self._encode_prompt(
                    replace(question, context=window), weight, self._max_length - max(map(len, answers))
                )
                for window, weight in zip(windows, weights)
            ]
        lengths_by_answer = {
            answer: {"tokens": len(answer), "characters": len(text), "none": 1}[self._settings.length_normalization]
            for answer, text in zip(answers, self._builder.build_answers(question))
        }
        distinct_answers = sorted(lengths_by_answer)
        features = LanguageModelFeatures(
            prompts=prompts,
            answers=[np.array(answer, np.int32) for answer in distinct_answers],
            answer_lengths=[max(lengths_by_answer[answer], 1) for answer in distinct_answers],
            canonical_indices=[distinct_answers.index(answers[index]) for index in choice_indices],
            evidence=evidence,
        )
        if is_truncated or self._settings.truncation:
            features["truncated"] = is_truncated
        return features

    def _tokenize_texts(self, texts: list[str], add_special_tokens: bool = False) -> list[list[int]]:
        options = {"return_attention_mask": False, "verbose": False}
        return self._tokenizer(texts, add_special_tokens=add_special_tokens, **options)["input_ids"] if texts else []

    def _encode_prompt(self, question: Question, weight: float = 1.0, max_length: int = 0) -> Prompt:
        texts = [self._builder.build_prompt(question).rstrip()]
        if self._has_prefix:
            texts.append(self._builder.build_prompt(question, is_prefix_only=True).rstrip())
        token_ids = self._tokenize_texts(texts, add_special_tokens=not self._settings.chat_template)
        input_ids = np.array(token_ids[0][-max_length:] or [self._tokenizer.eos_token_id], np.int32)
        prefix_length = count_common_tokens(input_ids[:-1], np.array(token_ids[1])) if self._has_prefix else 0
        return Prompt(input_ids, prefix_length, weight)

    def _count_prompt_tokens(self, question: Question) -> int:
        return len(self._encode_prompt(question).input_ids)

    def _encode_answers(self, question: Question) -> list[tuple[int, ...]]:
        texts = self._builder.build_answers(question)
        if self._is_causal:
            tail = self._builder.build_prompt(question)[-_PROMPT_TAIL_LENGTH:]
            delimiter = "" if self._settings.chat_template or tail[-1:].isspace() else " "
            tail_ids, *token_ids = self._tokenize_texts([tail.rstrip(), *(tail + delimiter + text for text in texts)])
            token_ids = [ids[len(tail_ids) :] for ids in token_ids]
        else:
            token_ids = self._tokenize_texts(texts)
        end_id = self._tokenizer.eos_token_id
        return [(*ids, end_id) if self._settings.score_eos or not ids else tuple(ids) for ids in token_ids]

    def _select_phrases(self, row: Row) -> list[list[str]]:
        """Keep each choice's first whole phrases that fit its part of the budget."""
        knowledge = row.get("knowledge") or [[] for _ in row["choices"]]
        if any(knowledge) and "{knowledge}" not in self._builder.get_template(row["context"]):
            raise KarnaError("The rows have knowledge, but prompt has no {knowledge}. Add it, or omit the knowledge.")
        max_length = self._settings.knowledge_share * self._max_length / len(knowledge)
        ends = [
            accumulate(map(len, self._tokenize_texts([f" {phrase}." for phrase in phrases]))) for phrases in knowledge
        ]
        return [
            [phrase for phrase, end in zip(phrases, phrase_ends) if end <= max_length]
            for phrases, phrase_ends in zip(knowledge, ends)
        ]

    def _shorten_question(self, question: Question) -> tuple[Question, int]:
        """Leave a quarter of the capacity for the passage. Return the question, and the length of a window."""
        (question_ids,) = self._tokenize_texts([question.question])
        kept_length = self._capacity // 8
        steps: list[dict] = [{}, {"lists_choices": False}, {"knowledge": ""}]
        if len(question_ids) > self._capacity // 4:  # its beginning is read with the passage
            start, end = map(self._tokenizer.decode, (question_ids[:-kept_length], question_ids[-kept_length:]))
            steps.insert(1, {"context": f"{question.context}\n{start}".strip(), "question": end.strip()})
        for changes in steps:
            question = replace(question, **changes)
            answer_length = min(max(map(len, self._encode_answers(question))), self._capacity // 2)
            prompt_length = self._count_prompt_tokens(replace(question, context="."))
            window_length = self._max_length - prompt_length - answer_length - _WINDOW_MARGIN
            if window_length >= self._capacity // 4:
                break
        # Rounding lets the questions of a passage share their windows.
        return question, max(window_length // kept_length, 1) * kept_length

    def _split_passage(
        self, question: Question, window_length: int, cache: dict[tuple[str, int], tuple[PassageWindows, list[str]]]
    ) -> tuple[list[str], list[float]]:
        """Return the texts of the passage's windows, and their weights."""
        key = question.context, window_length
        if key not in cache:
            (passage_ids,) = self._tokenize_texts([question.context])
            if len(passage_ids) <= window_length:
                return [question.context], [1.0]
            if self._settings.truncation:
                return [self._tokenizer.decode(passage_ids[:window_length])], [1.0]
            windows = PassageWindows(np.array(passage_ids), window_length, self._term_vocabulary)
            cache[key] = windows, [self._tokenizer.decode(window).strip() for window in windows.windows]
        windows, texts = cache[key]
        query_ids = self._tokenize_texts([f" {text}" for text in (question.question, *question.choices)])
        return texts, windows.compute_weights(chain(*query_ids)).tolist()

    @cached_property
    def _term_vocabulary(self) -> TermVocabulary:
        return TermVocabulary(self._tokenizer)
