"""The feature vector of an element, which attention and the word prior read.

Its columns are negation, sentence distance, and then the paper's Table 3: part of speech, entity type, WordNet
classes and word vector.
"""

from collections.abc import Sequence

import numpy as np

from karna.rules.elements import Element
from karna.rules.lexicon import WORDNET_CLASSES, Lexicon, Words

_SENTENCE_DISTANCE_COUNT = 4
_KINDS = ("noun", "verb", "adjective")
_ENTITY_TYPES = (
    *("CARDINAL", "DATE", "EVENT", "FAC", "GPE", "LANGUAGE", "LAW", "LOC", "MONEY", "NORP", "ORDINAL"),
    *("ORG", "PERCENT", "PERSON", "PRODUCT", "QUANTITY", "TIME", "WORK_OF_ART"),
)

NEGATION_COLUMN = 0
_SENTENCE_DISTANCE_START = 1
PAPER_FEATURES_START = _SENTENCE_DISTANCE_START + _SENTENCE_DISTANCE_COUNT
_ENTITY_TYPE_START = PAPER_FEATURES_START + len(_KINDS)
_WORDNET_CLASS_START = _ENTITY_TYPE_START + len(_ENTITY_TYPES)
WORD_VECTOR_START = _WORDNET_CLASS_START + len(WORDNET_CLASSES)

_KIND_COLUMNS = {kind: column for column, kind in enumerate(_KINDS, PAPER_FEATURES_START)}
_ENTITY_TYPE_COLUMNS = {name: column for column, name in enumerate(_ENTITY_TYPES, _ENTITY_TYPE_START)}


def build_element_features(elements: Sequence[Element], words: Words, lexicon: Lexicon) -> np.ndarray:
    """Build the feature vectors of a text's elements.

    Args:
        elements: The elements of one level, in text order.
        words: The result of `lexicon.look_up` for their lemmas.
        lexicon: The source of the WordNet classes.

    Returns:
        An array of shape `[elements, features]`. No row is all zeros, which denotes padding.
    """
    indicators = np.zeros((len(elements), _WORDNET_CLASS_START))
    for row, element in zip(indicators, elements):
        sentence_distance = min(elements[-1].sentence - element.sentence, _SENTENCE_DISTANCE_COUNT - 1)
        row[NEGATION_COLUMN] = element.is_negated
        row[_SENTENCE_DISTANCE_START + sentence_distance] = 1
        if element.kind in _KIND_COLUMNS:
            row[_KIND_COLUMNS[element.kind]] = 1
        if element.entity_type in _ENTITY_TYPE_COLUMNS:
            row[_ENTITY_TYPE_COLUMNS[element.entity_type]] = 1
    return np.hstack([indicators, lexicon.classes[words.ids], words.vectors], dtype=np.float16)
