"""Pretrained models that compute a sentence's embedding or sentiment."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

import numpy as np
from tqdm.auto import tqdm

from karna.errors import KarnaError
from karna.rules.parse_cache import get_or_parse
from karna.utils.cache import register_local_path, resolve_local_path
from karna.utils.iteration import iter_chunks

Task = Literal["embedding", "sentiment"]

_MAX_TOKEN_COUNT = 128
_BATCH_SIZE = 64
_TEXTS_PER_TRANSACTION = 4096  # an interrupted run loses at most this many results


class SentenceModelConfig(TypedDict):
    """The description of a `SentenceModel` in `rules.json`."""

    source: str
    revision: str | None
    fingerprint: str


@dataclass(frozen=True)
class SentenceModel:
    """A transformers model, which is loaded only for sentences that are not in the cache.

    Attributes:
        task: "embedding" is the mean of the hidden states at unit length. "sentiment" is the log-odds of the label
            "positive" against "negative".
        source: The Hub id or directory.
        revision: The commit of a Hub model.
        fingerprint: The SHA-256 of the weights that the rules were mined with.
    """

    task: Task
    source: str
    revision: str | None
    fingerprint: str

    @classmethod
    def load(cls, task: Task, source: str) -> Self:
        """Load the current version of the Hub id or directory `source`."""
        from transformers.utils.hub import cached_file, extract_commit_hash

        if (directory := Path(source).expanduser()).is_dir():
            source = str(directory.resolve())
        _, model, fingerprint = _load_pretrained(task, source, None)
        if task == "sentiment":
            _find_polarity_ids(model)  # raises before the slow steps of mining
        return cls(task, source, extract_commit_hash(cached_file(source, "config.json"), None), fingerprint)

    @classmethod
    def from_config(cls, task: Task, config: SentenceModelConfig) -> Self:
        """Return the model that `to_config` described, with its directory if that is on this machine."""
        source = resolve_local_path(config["fingerprint"], config["source"])
        return cls(task, source, config["revision"], config["fingerprint"])

    def to_config(self) -> SentenceModelConfig:
        """Return the description to store, which contains no absolute path."""
        source = register_local_path(self.fingerprint, self.source)
        return {"source": source, "revision": self.revision, "fingerprint": self.fingerprint}

    def encode(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        """Return the output vector of each distinct text. A sentiment has one dimension."""
        keys = {text: hashlib.sha256(ascii([self.task, self.fingerprint, text]).encode()).digest() for text in texts}
        outputs: dict[bytes, bytes] = {}
        progress = tqdm(sorted(keys, key=len), self.task.capitalize(), unit=" sentences", delay=2)
        for chunk in iter_chunks(progress, _TEXTS_PER_TRANSACTION):
            outputs |= get_or_parse({keys[text]: text for text in chunk}, self._compute_outputs)
        return {text: np.frombuffer(outputs[key], np.float32) for text, key in keys.items()}

    def _compute_outputs(self, texts: list[str]) -> list[bytes]:
        import torch

        tokenizer, model, fingerprint = _load_pretrained(self.task, self.source, self.revision)
        if fingerprint != self.fingerprint:
            raise KarnaError(
                f"{self.source}: its weights differ from those of the {self.task}_model that the rules were mined "
                "with. Restore that model, or mine and train again."
            )
        token_ids = tokenizer(texts, truncation=True, max_length=_MAX_TOKEN_COUNT)["input_ids"]
        outputs: dict[int, np.ndarray] = {}
        for indices in _iter_equal_length_batches(token_ids):
            with torch.no_grad():
                output = model(torch.tensor([token_ids[index] for index in indices]))
            if self.task == "embedding":
                vectors = torch.nn.functional.normalize(output.last_hidden_state.mean(1))
            else:
                positive_logits, negative_logits = output.logits[:, _find_polarity_ids(model)].T
                vectors = positive_logits - negative_logits
            outputs.update(zip(indices, vectors.numpy()))
        return [outputs[index].tobytes() for index in range(len(texts))]


def _iter_equal_length_batches(token_ids: list[list[int]]) -> Iterator[list[int]]:
    """Yield batches of indices into `token_ids` that require no padding."""
    lengths = np.array(list(map(len, token_ids)))
    for length in np.unique(lengths):
        yield from iter_chunks(np.flatnonzero(lengths == length).tolist(), _BATCH_SIZE)


@cache
def _load_pretrained(task: Task, source: str, revision: str | None) -> tuple[Any, Any, str]:
    """Return the tokenizer, the model and its fingerprint, without changing the caller's RNG state."""
    import torch
    from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

    model_class = AutoModel if task == "embedding" else AutoModelForSequenceClassification
    options = {"revision": revision, "trust_remote_code": False}
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # an unused pooler may be initialized, and is in the fingerprint
            model = model_class.from_pretrained(source, dtype=torch.float32, **options)
        tokenizer = AutoTokenizer.from_pretrained(source, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise KarnaError(
            f"{source}: could not load the {task}_model ({cause}). Check the directory or Hub id."
        ) from error
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().contiguous().numpy())
    return tokenizer, model, digest.hexdigest()


def _find_polarity_ids(model: Any) -> list[int]:
    """Return the ids of the labels "positive" and "negative"."""
    label_ids = {label.casefold(): label_id for label_id, label in model.config.id2label.items()}
    if not {"positive", "negative"} <= label_ids.keys():
        raise KarnaError(
            f"{model.name_or_path}: a sentiment_model requires the labels 'positive' and 'negative', got "
            f"{list(label_ids)!r:.80}. Choose a sentiment classifier, or correct id2label in its config.json."
        )
    return [label_ids["positive"], label_ids["negative"]]
