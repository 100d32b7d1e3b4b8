"""The token sequences under which a text matches the terms of a graph."""

from contextlib import suppress

import numpy as np
import simplemma
from tqdm.auto import tqdm

from karna.augment.conceptnet import ConceptNet
from karna.augment.index import load_arrays, save_arrays
from karna.augment.index_cache import load_cache_entry
from karna.augment.language import Language
from karna.augment.ragged import RaggedArray
from karna.augment.vocabulary import MISSING_ID, Vocabulary, build_vocabulary
from karna.errors import KarnaError

# Increment this when the same graph gives other keys, so that its cached lexicon is not reused.
_LEXICON_VERSION = 3
_FILE_NAMES = {
    name: f"{name}.npy"
    for name in ("term_bytes", "term_offsets", "compound_keys", "compound_ids", "lemma_ids", "indptr", "term_ids")
}


class Lexicon(Vocabulary):
    """A vocabulary of *keys*. Each term of the graph has two, which can be equal: its tokens, and their lemmas.

    A term is tokenized as a text is, so it matches its own spelling. The lexicon of a stored graph is built once,
    into the cache.

    Attributes:
        lemma_ids: For each term of the graph, the id of the key that consists of its lemmas.
        terms_by_key: For each key, the ids of the graph's terms that have it.
    """

    def __init__(self, graph: ConceptNet, language: Language) -> None:
        arrays = _load_arrays(graph, language)
        super().__init__(arrays)
        self.lemma_ids = arrays["lemma_ids"]
        self.terms_by_key = RaggedArray(arrays["indptr"], arrays["term_ids"])


def _load_arrays(graph: ConceptNet, language: Language) -> dict[str, np.ndarray]:
    if graph.source is not None:
        with suppress(KarnaError):  # An index directory also loads where the cache is read-only.
            return load_cache_entry(
                f"lexicon-{graph.fingerprint[:32]}-v{_LEXICON_VERSION}-{simplemma.__version__}",
                lambda directory: load_arrays(directory, _FILE_NAMES)[0],
                lambda directory: save_arrays(directory, _build_arrays(graph, language), _FILE_NAMES, {}),
            )
    return _build_arrays(graph, language)


def _build_arrays(graph: ConceptNet, language: Language) -> dict[str, np.ndarray]:
    term_ids = np.flatnonzero(graph.get_degrees(np.arange(graph.term_count)))
    spelling_keys, lemma_keys = [], []
    for term_id in tqdm(term_ids.tolist(), desc="Lemmatizing the graph", unit=" terms", unit_scale=True, delay=1):
        tokens = language.tokenize(graph.get_term(term_id))
        spelling_keys.append(" ".join(tokens))
        lemma_keys.append(" ".join(map(language.get_term_lemma, tokens)))
    keys = spelling_keys + lemma_keys
    arrays, ids_by_key = build_vocabulary(keys, graph.source or "edges")
    key_ids = np.fromiter(map(ids_by_key.__getitem__, keys), np.int64)

    lemma_ids = np.full(graph.term_count, MISSING_ID, np.int32)
    lemma_ids[term_ids] = key_ids[len(term_ids) :]
    key_ids, term_ids = np.divmod(np.unique(key_ids * graph.term_count + np.tile(term_ids, 2)), graph.term_count)
    indptr = key_ids.searchsorted(np.arange(len(ids_by_key) + 1))
    return arrays | {"lemma_ids": lemma_ids, "indptr": indptr.astype(np.int32), "term_ids": term_ids.astype(np.int32)}
