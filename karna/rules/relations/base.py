"""The interface of a relation, and a lookup table for relations that enumerate their word pairs."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from karna.rules.elements import Level
from karna.rules.lexicon import Words
from karna.rules.sources import Sources

Arrays = dict[str, np.ndarray]
"""A relation's mined data. The keys are stored in `rules.safetensors`."""

RELATIONS: dict[str, type["Relation"]] = {}
"""Every imported subclass of `Relation`, by name."""


class Relation(ABC):
    """One type of inference rule. Defining a subclass registers it, and `karna.mine` then mines it.

    Attributes:
        name: The name in `rules.json`, in `head_settings["relations"]` and in explanations.
        level: Whether `costs` receives content words, events or sentences.
        negation_reverses: Whether negating one side of a rule changes its calibrated cost `c` to `1 - c`.
        neutral_cost: The cost of a word pair for which the relation has no data.
        needs: The optional field or fields of `Sources` that the relation is mined from. Without one, it is omitted.
        arrays: The result of `mine`.

    Example:
        ```python
        class Rhyme(Relation):
            name = "rhyme"
            neutral_cost = 1.0

            @staticmethod
            def mine(sources):
                return {}

            def costs(self, premise, hypothesis):
                premise_suffixes = np.array([lemma[-3:] for lemma in premise.lemmas], object)
                hypothesis_suffixes = np.array([lemma[-3:] for lemma in hypothesis.lemmas], object)
                return premise_suffixes[:, None] != hypothesis_suffixes
        ```
    """

    name: ClassVar[str]
    level: ClassVar[Level] = "word"
    negation_reverses: ClassVar[bool] = False
    neutral_cost: ClassVar[float] = 0.0
    needs: ClassVar[str | tuple[str, ...] | None] = None

    def __init_subclass__(cls) -> None:
        RELATIONS[cls.name] = cls

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    @staticmethod
    @abstractmethod
    def mine(sources: Sources) -> Arrays:
        """Compute the data that `costs` requires.

        Args:
            sources: The lexicon, the parsed stories and the optional inputs.

        Returns:
            Arrays that refer to words by their lexicon ids. They are saved with the model.
        """

    @abstractmethod
    def costs(self, premise: Words, hypothesis: Words) -> np.ndarray:
        """Compute the cost of inferring each hypothesis word from each premise word. Lower is more plausible.

        Args:
            premise: The elements of the passage and question, of the relation's `level`.
            hypothesis: Those of one choice.

        Returns:
            An array of shape `[premise words, hypothesis words]`.
        """


def pair_table(firsts: np.ndarray, seconds: np.ndarray, costs: np.ndarray) -> Arrays:
    """Build a table of word pairs for `look_up`. A repeated pair retains its lowest cost.

    Args:
        firsts: The word id of each pair's antecedent.
        seconds: The word id of each pair's consequent.
        costs: The cost of each pair.

    Returns:
        The sorted pair keys and their costs, which `Relation.mine` can return.
    """
    keys = _encode_pairs(firsts, seconds)
    order = np.lexsort((costs, keys))
    unique_keys, first_indices = np.unique(keys[order], return_index=True)
    # The final sentinel key exceeds all others, so that `look_up` requires no bounds check.
    return {
        "pairs": np.append(unique_keys, np.iinfo(np.int64).max),
        "costs": np.append(costs[order][first_indices], 0).astype(np.float32),
    }


def look_up(table: Arrays, premise: Words, hypothesis: Words, default: float | np.ndarray) -> np.ndarray:
    """Look up the cost of every pair of a premise word and a hypothesis word.

    Args:
        table: The result of `pair_table`.
        premise: The antecedents.
        hypothesis: The consequents.
        default: The cost of a pair that is not in `table`: a scalar, or an array of the result's shape.

    Returns:
        An array of shape `[premise words, hypothesis words]`.
    """
    keys = _encode_pairs(premise.ids[:, None], hypothesis.ids)
    indices = table["pairs"].searchsorted(keys)
    return np.where(table["pairs"][indices] == keys, table["costs"][indices], default)


def _encode_pairs(antecedent_ids: np.ndarray, consequent_ids: np.ndarray) -> np.ndarray:
    return antecedent_ids.astype(np.int64) << 32 | consequent_ids
