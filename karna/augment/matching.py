"""Find the terms of a graph in many texts at once."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from karna.augment.conceptnet import ConceptNet, TermSets
from karna.augment.language import BOUNDARY, Language, TokenAnalysis, Version1Language, WordForms
from karna.augment.lexicon import Lexicon
from karna.augment.ragged import concatenate_ranges, expand_segment_ids, sort_unique
from karna.augment.vocabulary import MISSING_ID

_FORM_COUNT = len(WordForms._fields)
# A token is encoded as int32 values: the key id of each form, `is_content_word` and `can_start_term`.
_VALUES_PER_TOKEN = _FORM_COUNT + 2
# This chunk follows each text, and stops a match there.
_END_OF_TEXT = "\n"


class _EncodedTokens(NamedTuple):
    """The tokens of several texts, concatenated. `form_ids` has the shape (tokens, forms)."""

    text_indices: np.ndarray
    form_ids: np.ndarray
    is_content_word: np.ndarray
    can_start_term: np.ndarray


class _TermMatches(NamedTuple):
    """For each match: its text, its term, and its range in the concatenated tokens."""

    text_indices: np.ndarray
    term_ids: np.ndarray
    token_starts: np.ndarray
    token_stops: np.ndarray


class TermMatcher:
    """Matches the terms of `graph`, of any length, against the surface forms and lemmas of a text's words.

    Attributes:
        lexicon: The keys of the terms. It is None in version 1, where a term's only key is its spelling.
    """

    def __init__(self, graph: ConceptNet, language: Language) -> None:
        self.lexicon = None if isinstance(language, Version1Language) else Lexicon(graph, language)
        self._keys = self.lexicon or graph
        self._language = language
        self._get_encoded_token = lru_cache(2**16)(lambda token: self._encode_token(language.analyze_token(token)))
        self._get_encoded_chunk = lru_cache(2**17)(self._encode_chunk)

    def find_terms(self, texts: Sequence[str]) -> TermSets:
        """Return the distinct terms of each text, with the text's index as the segment id."""
        matches = self._find_matches(texts)
        unique_keys = sort_unique(matches.text_indices << 32 | matches.term_ids)
        return TermSets(segment_ids=unique_keys >> 32, term_ids=unique_keys & (2**32 - 1))

    def find_surface_forms(self, text: str) -> dict[int, str]:
        """Return the words of `text` that matched each term id."""
        words = [self._language.analyze_token(token).forms.surface for token in self._language.tokenize(text)]
        matches = self._find_matches([text])
        spans = zip(matches.term_ids.tolist(), matches.token_starts.tolist(), matches.token_stops.tolist())
        return {term_id: " ".join(words[start:stop]) for term_id, start, stop in spans}

    def _find_matches(self, texts: Sequence[str]) -> _TermMatches:
        tokens = self._encode_texts(texts)
        starts, key_ids = _list_forms(np.where(tokens.can_start_term[:, None], tokens.form_ids, MISSING_ID))
        has_content_word = tokens.is_content_word[starts]
        text_lengths = np.bincount(tokens.text_indices) - 1
        # A term of stop words matches too, if it is the whole text.
        whole_text_lengths = text_lengths.repeat(text_lengths + 1) * (self.lexicon is not None)
        matches_by_length = []
        for token_count in count(1):
            is_match = has_content_word | (whole_text_lengths[starts] == token_count)
            match_starts = starts[is_match]
            matches_by_length.append((key_ids[is_match], match_starts, match_starts + token_count))

            # Extend each candidate by each form of its next token, and keep the results that are keys.
            next_indices = starts + token_count
            candidate_indices, word_ids = _list_forms(tokens.form_ids.take(next_indices, axis=0))
            compound_ids = self._keys.get_compound_ids(key_ids[candidate_indices], word_ids)
            is_key = compound_ids != MISSING_ID
            if not is_key.any():
                break
            candidate_indices = candidate_indices[is_key]
            starts, key_ids = starts[candidate_indices], compound_ids[is_key]
            is_next_content_word = tokens.is_content_word[next_indices[candidate_indices]]
            has_content_word = has_content_word[candidate_indices] | is_next_content_word

        term_ids, starts, stops = map(np.concatenate, zip(*matches_by_length))
        if self.lexicon:
            term_ids, match_indices = self.lexicon.terms_by_key.gather_values(term_ids)
            starts, stops = starts[match_indices], stops[match_indices]
        return _TermMatches(tokens.text_indices[starts], term_ids, starts, stops)

    def _encode_texts(self, texts: Sequence[str]) -> _EncodedTokens:
        """Split the texts at whitespace into chunks, encode each distinct chunk once, and gather the results."""
        ids_by_chunk: dict[str, int] = defaultdict(count().__next__)
        chunk_ids: list[int] = []
        chunk_counts = []
        for text in texts:
            # Detaching the most frequent punctuation halves the number of distinct chunks.
            chunks = text.replace(".", " . ").replace(",", " , ").replace('"', ' " ').replace("?", " ? ").split()
            chunks.append(_END_OF_TEXT)
            chunk_ids += map(ids_by_chunk.__getitem__, chunks)
            chunk_counts.append(len(chunks))
        chunk_id_array = np.fromiter(chunk_ids, np.intp, len(chunk_ids))

        encoded_chunks = list(map(self._get_encoded_chunk, ids_by_chunk))
        token_table = np.frombuffer(b"".join(encoded_chunks), np.int32).reshape(-1, _VALUES_PER_TOKEN)
        token_counts = np.fromiter(map(len, encoded_chunks), np.intp) // token_table.strides[0]
        table_starts = token_counts.cumsum() - token_counts

        chunk_lengths = token_counts[chunk_id_array]
        values = token_table.take(concatenate_ranges(table_starts[chunk_id_array], chunk_lengths), axis=0)
        return _EncodedTokens(
            text_indices=expand_segment_ids(chunk_counts).repeat(chunk_lengths),
            form_ids=np.ascontiguousarray(values[:, :_FORM_COUNT]),
            is_content_word=values[:, _FORM_COUNT] > 0,
            can_start_term=values[:, _FORM_COUNT + 1] > 0,
        )

    def _encode_chunk(self, chunk: str) -> bytes:
        if chunk == _END_OF_TEXT:
            return self._encode_token(BOUNDARY)
        return b"".join(map(self._get_encoded_token, self._language.tokenize(chunk)))

    def _encode_token(self, analysis: TokenAnalysis) -> bytes:
        form_ids = [self._keys.get_term_id(form) for form in dict.fromkeys(analysis.forms)]
        padding = [MISSING_ID] * (_FORM_COUNT - len(form_ids))
        return array("i", [*form_ids, *padding, analysis.is_content_word, analysis.can_start_term]).tobytes()


def _list_forms(form_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row index and the value of each entry of `form_ids` that is not `MISSING_ID`."""
    indices = np.flatnonzero(form_ids != MISSING_ID)
    return indices // _FORM_COUNT, form_ids.take(indices)
