"""The terms that are fitted after training and applied to any head's logits: a temperature and a graph score."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from karna.schema import Row, get_passage_key

FOLD_COUNT = 10
_HASH_SIZE = 6


@dataclass(frozen=True)
class LogitTerms:
    """A choice's final logit is the head's divided by `temperature`, plus its graph features times `graph_weights`."""

    temperature: float = 1.0
    graph_weights: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Calibration:
    """Cross-fitted terms: no row is scored with terms that were fitted on its passage.

    Attributes:
        overall: The terms fitted on all calibration rows, for any other passage.
        folds: For each fold, the terms fitted on the other folds.
        passage_hashes: The calibration rows' `hash_passage`.
    """

    overall: LogitTerms
    folds: list[LogitTerms]
    passage_hashes: frozenset[bytes]

    def get_terms(self, row: Row) -> LogitTerms:
        """Return the terms to score `row` with."""
        passage_hash = hash_passage(row)
        return self.folds[get_fold_index(passage_hash)] if passage_hash in self.passage_hashes else self.overall

    def to_dict(self) -> dict[str, Any]:
        """Return the values under their stored keys."""
        overall, *folds = (
            {"temperature": terms.temperature, "graph_weights": terms.graph_weights}
            for terms in (self.overall, *self.folds)
        )
        hashes = base64.b64encode(b"".join(sorted(self.passage_hashes))).decode()
        return {"overall": overall, "folds": folds, "passage_hashes": hashes}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Read the output of `to_dict`."""
        overall, *folds = (
            LogitTerms(terms["temperature"], terms["graph_weights"])
            for terms in (content["overall"], *content["folds"])
        )
        hashes = base64.b64decode(content["passage_hashes"], validate=True)
        starts = range(0, len(hashes), _HASH_SIZE)
        return cls(overall, folds, frozenset(hashes[start : start + _HASH_SIZE] for start in starts))


def hash_passage(row: Row) -> bytes:
    """Hash the passage of `row` or, if it has none, its question and choices."""
    return hashlib.sha256(json.dumps(get_passage_key(row)).encode()).digest()[:_HASH_SIZE]


def get_fold_index(passage_hash: bytes) -> int:
    """Return the fold of a passage."""
    return int.from_bytes(passage_hash) % FOLD_COUNT
