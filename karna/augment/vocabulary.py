"""A sorted table of terms in flat arrays, in which a term of several words can be found word by word."""

from bisect import bisect_right
from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np

from karna.errors import KarnaError

MISSING_ID = -1
_TERMS_PER_PAGE = 16
# Every prefix of a term is stored, which takes space quadratic in its word count. These bound the total.
_MAX_PREFIX_EXPANSION = 10
_PREFIX_LENGTH_ALLOWANCE = 2**24


class Vocabulary:
    """Converts between terms and ids. A term's id is its rank among the sorted terms.

    A *compound* is a term of several words. Its prefixes and words are terms too.

    Args:
        arrays: The result of `build_vocabulary`, among any others.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.term_count = len(arrays["term_offsets"]) - 1
        # A memoryview reads one element several times faster than an array does.
        self._term_bytes = arrays["term_bytes"].data
        self._term_offsets = arrays["term_offsets"].data
        self._compound_keys = arrays["compound_keys"]
        self._compound_ids = arrays["compound_ids"]

    @cached_property
    def _page_first_terms(self) -> list[str]:
        return list(map(self.get_term, range(0, self.term_count, _TERMS_PER_PAGE)))

    def get_term(self, term_id: int) -> str:
        """Return the term with the id `term_id`."""
        return str(self._term_bytes[self._term_offsets[term_id] : self._term_offsets[term_id + 1] - 1], "utf-8")

    def get_term_id(self, term: str) -> int:
        """Return the id of the term with exactly this spelling, or `MISSING_ID`."""
        page_index = max(bisect_right(self._page_first_terms, term) - 1, 0)
        start_id = page_index * _TERMS_PER_PAGE
        stop_id = min(start_id + _TERMS_PER_PAGE, self.term_count)
        page_bytes = self._term_bytes[self._term_offsets[start_id] : self._term_offsets[stop_id] - 1]
        page_terms = str(page_bytes, "utf-8").split("\n")
        return start_id + page_terms.index(term) if term in page_terms else MISSING_ID

    def get_compound_ids(self, prefix_ids: np.ndarray, word_ids: np.ndarray) -> np.ndarray:
        """Return the id of the term that each prefix forms with the following word, or `MISSING_ID`."""
        keys = _encode_compound_keys(prefix_ids, word_ids)
        order = keys.argsort()  # Searching for sorted keys is several times faster.
        key_indices = np.empty_like(order)
        key_indices[order] = self._compound_keys.searchsorted(keys[order])
        return np.where(self._compound_keys[key_indices] == keys, self._compound_ids[key_indices], MISSING_ID)

    def split_compounds(self, term_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an index into `term_ids` and a word id for each word of each term, in no particular order."""
        keys = _encode_compound_keys(np.full(self.term_count, MISSING_ID), np.arange(self.term_count))
        keys[self._compound_ids[:-1]] = self._compound_keys[:-1]
        indices = np.arange(len(term_ids))
        index_arrays, word_id_arrays = [indices[:0]], [indices[:0]]
        while len(indices):
            prefix_ids, word_ids = np.divmod(keys[term_ids], 2**32)
            index_arrays.append(indices)
            word_id_arrays.append(word_ids)
            has_prefix = prefix_ids != MISSING_ID
            indices, term_ids = indices[has_prefix], prefix_ids[has_prefix]
        return np.concatenate(index_arrays), np.concatenate(word_id_arrays)


def build_vocabulary(terms: Collection[str], location: object) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Index `terms` with their prefixes and words.

    Args:
        terms: The terms, in any order.
        location: Their origin, for error messages.

    Returns:
        The id of each term, after these arrays:
        `term_bytes`: the terms in UTF-8, each followed by a newline.
        `term_offsets`: where each term starts in `term_bytes`, and the total length.
        `compound_keys`: for each compound, the ids of its prefix and last word in one integer, sorted.
        `compound_ids`: the term id for each of `compound_keys`.
    """
    sorted_terms = sorted(_add_prefixes_and_words(terms, location))
    ids_by_term = dict(zip(sorted_terms, range(len(sorted_terms))))
    term_bytes = np.frombuffer("\n".join([*sorted_terms, ""]).encode(), np.uint8)

    compounds = [term for term in sorted_terms if " " in term]
    part_ids = np.fromiter((ids_by_term[part] for term in compounds for part in term.rsplit(" ", 1)), np.int32)
    keys = _encode_compound_keys(part_ids[::2], part_ids[1::2])
    order = keys.argsort()
    compound_ids = np.fromiter(map(ids_by_term.__getitem__, compounds), np.int32)
    arrays: dict[str, np.ndarray] = {
        "term_bytes": term_bytes,
        "term_offsets": np.append(0, np.flatnonzero(term_bytes == ord("\n")) + 1).astype(np.uint32),
        # With the sentinel, the result of a binary search needs no bounds check.
        "compound_keys": np.append(keys[order], np.iinfo(np.int64).max),
        "compound_ids": np.append(compound_ids[order], 0).astype(np.int32),
    }
    return arrays, ids_by_term


def _add_prefixes_and_words(terms: Collection[str], location: object) -> set[str]:
    remaining_length = _MAX_PREFIX_EXPANSION * sum(map(len, terms)) + _PREFIX_LENGTH_ALLOWANCE
    all_terms, new_terms = set(terms), terms
    while new_terms:
        new_terms = {part for term in new_terms if " " in term for part in term.rsplit(" ", 1)} - all_terms
        all_terms |= new_terms
        remaining_length -= sum(map(len, new_terms))
        if remaining_length < 0:
            longest_term = max(terms, key=len)
            raise KarnaError(
                f"{location}: the terms have too many words to index, such as {longest_term[:60]!r}... with "
                f"{len(longest_term.split()):,}. Use words and short phrases as terms."
            )
    return all_terms


def _encode_compound_keys(prefix_ids: np.ndarray, last_word_ids: np.ndarray) -> np.ndarray:
    return prefix_ids.astype(np.int64) << 32 | last_word_ids
