"""Tokenize users' text, and add the special tokens of a sequence pair."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase


class TokenSequence(NamedTuple):
    """Token ids with their token types."""

    input_ids: np.ndarray
    token_type_ids: np.ndarray


class TextTokenizer:
    """Tokenizes text so that a typed `[SEP]` or `</s>` stays text, and a token that the user added is one token."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        named_tokens = {token for token in tokenizer.special_tokens_map.values() if isinstance(token, str)}
        self._control_ids = set(tokenizer.convert_tokens_to_ids(list(named_tokens))) - {tokenizer.unk_token_id}
        added_tokens = sorted(set(tokenizer.get_added_vocab()) - named_tokens, key=len, reverse=True)
        self._added_token_pattern = f"({'|'.join(map(re.escape, added_tokens)) or '(?!)'})"

    def tokenize(self, texts: Iterable[str]) -> dict[str, list[int]]:
        """Return the token ids of each distinct text, without special tokens."""
        distinct_texts = list(dict.fromkeys(texts))
        unknown_token = self._tokenizer.unk_token
        ids_by_text = dict(zip(distinct_texts, self._tokenize_batch(distinct_texts)))
        for text, ids in ids_by_text.items():
            if not self._control_ids.isdisjoint(ids) or (unknown_token and unknown_token in text):
                ids_by_text[text] = self._tokenize_control_tokens_as_text(text)
        return ids_by_text

    def _tokenize_batch(self, texts: list[str], split_special_tokens: bool = False) -> list[list[int]]:
        encoding = self._tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=split_special_tokens,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return encoding["input_ids"]

    def _tokenize_control_tokens_as_text(self, text: str) -> list[int]:
        ids = []
        for index, span in enumerate(re.split(self._added_token_pattern, text)):
            is_added_token = index % 2 == 1
            ids += self._tokenize_batch([span], split_special_tokens=not is_added_token)[0]
        # A SentencePiece vocabulary also holds the control tokens as ordinary entries.
        spellings = {
            control_id: self._tokenize_batch([" ".join(self._tokenizer.convert_ids_to_tokens(control_id))])[0]
            for control_id in self._control_ids.intersection(ids)
        }
        return [text_id for token_id in ids for text_id in spellings.get(token_id, [token_id])]


class PairTemplate:
    """A tokenizer's special tokens around a pair of texts: `start first separator second end`."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, has_token_types: bool) -> None:
        single_token = tokenizer.unk_token or tokenizer.mask_token
        pair = tokenizer(single_token, single_token, return_special_tokens_mask=True, return_token_type_ids=True)
        ids = pair["input_ids"]
        self._text_indices = [index for index, is_special in enumerate(pair["special_tokens_mask"]) if not is_special]
        first_index, second_index = self._text_indices
        self.start_ids: list[int] = ids[:first_index]
        self.separator_ids: list[int] = ids[first_index + 1 : second_index]
        self.end_ids: list[int] = ids[second_index + 1 :]
        self.special_token_count = len(ids) - 2
        self._token_type_ids = np.array(pair["token_type_ids"], np.int8) * has_token_types

    def build_pair(self, first_ids: list[int], second_ids: list[int]) -> TokenSequence:
        """Return two texts' tokens with the special tokens."""
        repeat_counts = np.ones(len(self._token_type_ids), np.intp)
        repeat_counts[self._text_indices] = len(first_ids), len(second_ids)
        input_ids = np.array(self.start_ids + first_ids + self.separator_ids + second_ids + self.end_ids, np.int32)
        return TokenSequence(input_ids, self._token_type_ids.repeat(repeat_counts))

    def append_text(self, pair: TokenSequence, text_ids: list[int]) -> TokenSequence:
        """Return `pair` followed by `text_ids`, which have the token type of its first text."""
        input_ids = np.concatenate([pair.input_ids, np.array(text_ids, np.int32)])
        text_type_ids = np.full(len(text_ids), pair.token_type_ids[0])
        return TokenSequence(input_ids, np.concatenate([pair.token_type_ids, text_type_ids]))

    def insert_passage(self, pair: TokenSequence, passage_ids: np.ndarray) -> TokenSequence:
        """Return `pair` with `passage_ids` at the beginning of its first text."""
        start_length = len(self.start_ids)
        input_ids = np.concatenate([pair.input_ids[:start_length], passage_ids, pair.input_ids[start_length:]])
        passage_type_ids = np.full(len(passage_ids), pair.token_type_ids[0])
        return TokenSequence(input_ids, np.concatenate([passage_type_ids, pair.token_type_ids]))
