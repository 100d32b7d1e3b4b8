"""The pipeline: rows of text in, answers out."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from numbers import Integral
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from accelerate.utils import send_to_device
from tqdm.auto import tqdm

from karna.augment import Augmenter, Graph
from karna.errors import KarnaError, validate_names
from karna.inference.answers import Answer
from karna.inference.controls import Control, apply_control, validate_control
from karna.inference.dataset_map import answer_columns, answer_mapped_input, is_column_batch, is_datasets_module
from karna.inference.devices import resolve_device
from karna.inference.margins import Margin, compute_margin
from karna.inference.ordering import order_for_streaming, order_for_throughput, restore_order
from karna.models.calibration import Calibration, LogitTerms
from karna.models.heads import DEFAULT_MODEL, DEFAULT_MODEL_REVISION
from karna.models.scorer import Collator, Example, MultipleChoiceScorer
from karna.schema import Row
from karna.tables import read_rows
from karna.utils.allocator import retain_memory
from karna.utils.files import PathLike
from karna.utils.iteration import iter_chunks

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame
    from transformers import PreTrainedTokenizerBase
    from transformers.utils import ModelOutput

    Rows: TypeAlias = Iterable[Mapping[str, Any]] | Dataset | DataFrame

# Mean log-probabilities per token are underconfident. The fitted value is 0.40 on DREAM dev and 0.52 on COIN dev.
DEFAULT_MODEL_TEMPERATURE = 0.5
# On CommonsenseQA train, the first is fitted as 1.3 for Flan-T5-base and 2.5 for -small. Their ratio is MCScript's.
DEFAULT_GRAPH_WEIGHTS = {"question/word/relative_association": 2.0, "context/word/relative_association": 0.5}
_ENCODING_CHUNK_SIZE = 1024
_ROW_KEYWORDS = ("context", "question", "choices", "knowledge", "id", "label", "question_type")


class MultipleChoicePipeline:
    """Answers and evaluates multiple-choice questions. `karna.pipeline` creates one.

    Args:
        scorer: The model, with its processor and knowledge policy.
        device: The device that the model is moved to. None leaves the model where it is.
        batch_size: The number of questions in a batch.
        bf16: Whether to compute in bfloat16. None selects the head's default for the device.
        control: The control of each call that names none.
    """

    def __init__(
        self,
        scorer: MultipleChoiceScorer,
        device: torch.device | None,
        batch_size: int = 16,
        bf16: bool | None = None,
        control: Control | None = None,
    ) -> None:
        self.control = control
        self.scorer = scorer
        self.model = scorer.model if device is None else scorer.model.to(device)
        self.device: torch.device = device or self.model.device
        self.batch_size = batch_size
        self.bf16 = scorer.prefers_bf16(self.device) if bf16 is None else bf16
        self._process_id = os.getpid()
        scorer.configure_runtime(self.device)

    def __call__(
        self, rows: "Rows | Mapping[str, Any] | None" = None, *, control: Control | None = None, **row: Any
    ) -> Any:
        """Answer one question or many. Labels are ignored.

        Args:
            rows: One question as a dict; a list, Dataset or DataFrame of questions; or a dict of columns.
            control: The input to remove or shuffle, as in `karna.pipeline`.
            **row: One question, as `context=`, `question=` and `choices=`.

        Returns:
            An `Answer` for one question, and a list of them, in order, for many. For a dict of columns, and under
            `Dataset.map`, columns whose names differ from the input's: the index is `predicted_label`.

        Example:
            >>> pipe(context="I stirred my tea.", question="With what?", choices=["a spoon", "a door"])["answer"]
            'a spoon'
            >>> dataset = dataset.map(pipe, batched=True)
        """
        validate_names(row, _ROW_KEYWORDS, "keyword")
        answer_rows = partial(self._answer_rows, control=control)
        if rows is None:
            return answer_rows([row])[0]
        if row:
            raise KarnaError("Pass either rows, or the context=, question= and choices= of one question, not both.")

        # A formatted or iterable dataset passes a plain dict, which only the caller distinguishes from a user's row.
        caller_module = sys._getframe(1).f_globals.get("__name__", "")
        if is_datasets_module(caller_module) or (isinstance(rows, Mapping) and _is_lazy_mapping(rows)):
            if os.getpid() != self._process_id:
                torch.set_num_threads(1)  # OpenMP's thread pool deadlocks in a forked `num_proc` worker.
            return answer_mapped_input(rows, answer_rows)
        if isinstance(rows, Mapping) and is_column_batch(rows):
            return answer_columns(rows, answer_rows, is_for_arrow=False)
        if isinstance(rows, Mapping) and ("choices" in rows or any(isinstance(cell, str) for cell in rows.values())):
            return answer_rows([rows])[0]
        return answer_rows(rows)

    def iter_answers(self, rows: "Rows", *, control: Control | None = None) -> Iterator[Answer]:
        """Validate all rows, then yield their answers in order as they are computed, in bounded memory.

        Args:
            rows: A list, Dataset or DataFrame of questions.
            control: The input to remove or shuffle, as in `karna.pipeline`.

        Returns:
            An iterator over one `Answer` per row.
        """
        input_rows = self._read_input_rows(rows, control)
        return self._compute_answers(input_rows, order_for_streaming(input_rows, self.batch_size))

    def evaluate(
        self, rows: "Rows", *, control: Control | None = None, group_by: str = "question_type"
    ) -> dict[str, float]:
        """Compute the accuracy on the labeled rows.

        Args:
            rows: A list, Dataset or DataFrame of questions.
            control: The input to remove or shuffle, as in `karna.pipeline`.
            group_by: The column whose values are also scored separately.

        Returns:
            `accuracy`, its 95% interval and the row count, overall and per group, and `calibration_error`. If the
            model has trained on over 1% of the rows but not on all, these cover the others, and
            `trained_on_accuracy` covers those.

        Raises:
            KarnaError: If no row has a label, or the labels are a model's predictions.
        """
        from karna.inference.held_out import evaluate_answers
        from karna.inference.metrics import get_group_names, require_labels

        validated_rows = read_rows(rows, "rows")
        require_labels(validated_rows)
        group_names = get_group_names(validated_rows, group_by)
        grouped_rows: list[Row] = [{**row, "question_type": name} for row, name in zip(validated_rows, group_names)]
        return evaluate_answers(grouped_rows, self._answer_rows(validated_rows, control), self.scorer)

    def explain(self, **row: Any) -> Sequence[Sequence[Mapping[str, Any]]]:
        """Decompose the logits of one question, for a head whose logit is a sum of rules, or a graph score.

        Args:
            **row: The question, as `context=`, `question=` and `choices=`.

        Returns:
            For each choice, every term of its logit, largest first.
        """
        (example,) = self.scorer.encode(self._read_input_rows([row], None))
        _, output = self._run_model(Collator(self.scorer.processor)([example]))
        return self.scorer.explain(example, output)

    def explain_margin(self, *, pair: tuple[int, int] | None = None, **row: Any) -> Margin:
        """Decompose the difference between the logits of two choices, for a head whose logit is a sum of rules.

        Args:
            pair: The indices of the two choices. By default, the answer and the runner-up.
            **row: The question, as `context=`, `question=` and `choices=`.

        Returns:
            The `margin`, its `story` and `style` parts, and the signed rules of each part with duplicates merged.
        """
        return compute_margin(self.explain(**row), pair)

    def _read_input_rows(self, rows: "Rows | Mapping[str, Any]", control: Control | None) -> list[Row]:
        return apply_control(
            read_rows(rows, "rows", with_labels=False), control or self.control, self.scorer.knowledge
        )

    def _answer_rows(self, rows: "Rows | Mapping[str, Any]", control: Control | None) -> list[Answer]:
        input_rows = self._read_input_rows(rows, control)
        return list(self._compute_answers(input_rows, order_for_throughput(input_rows, self.batch_size)))

    def _compute_answers(self, rows: Sequence[Row], order: Sequence[int]) -> Iterator[Answer]:
        """Run the model on `rows` in the given `order` of indices, and yield the answers in the order of `rows`."""
        row_chunks = iter_chunks((rows[index] for index in order), _ENCODING_CHUNK_SIZE)
        examples = chain.from_iterable(map(self.scorer.encode, row_chunks))
        answers = self._answer_batches(iter_chunks(examples, self.batch_size))
        with (
            retain_memory(self.device.type == "cpu" and len(rows) > self.batch_size),  # Later batches reuse it.
            tqdm(answers, "Answering", len(rows), unit=" questions", delay=2) as progress_bar,
        ):
            yield from restore_order(order, progress_bar)

    def _answer_batches(self, batches: Iterable[list[Example]]) -> Iterator[Answer]:
        collate = Collator(self.scorer.processor)
        # Reading logits waits for the device, so it is deferred until the next batch has been encoded and collated.
        pending_answers: Iterable[Answer] = ()
        for batch in batches:
            inputs = collate(batch)
            yield from pending_answers
            pending_answers = self._convert_to_answers(batch, *self._run_model(inputs))
        yield from pending_answers

    def _convert_to_answers(
        self, batch: Sequence[Example], logits: torch.Tensor, output: "ModelOutput"
    ) -> Iterator[Answer]:
        evidence = self.scorer.get_evidence(batch, output)
        for example, row_logits, row_evidence in zip(batch, logits.tolist(), evidence, strict=True):
            choice_count, is_truncated = len(example.row["choices"]), example.features.get("truncated")
            yield Answer(example.row, row_logits[:choice_count], row_evidence[:choice_count], is_truncated)

    # Under `inference_mode`, a tensor that the model caches would break its later training.
    @torch.no_grad()
    def _run_model(self, inputs: Mapping[str, Any]) -> tuple[torch.Tensor, "ModelOutput"]:
        autocast = torch.autocast(self.device.type, torch.bfloat16) if self.bf16 else nullcontext()
        with autocast, _use_eval_mode(self.model):
            return self.scorer.compute_logits(self.model, send_to_device(inputs, self.device))


def pipeline(
    model: PathLike | torch.nn.Module | None = None,
    *,
    tokenizer: "PreTrainedTokenizerBase | None" = None,
    head_settings: Mapping[str, Any] | None = None,
    conceptnet: PathLike | Graph | None = None,
    augmenter: Augmenter | None = None,
    device: str | int | torch.device | None = None,
    batch_size: int = 16,
    bf16: bool | None = None,
    control: Control | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    model_kwargs: Mapping[str, Any] | None = None,
) -> MultipleChoicePipeline:
    """Create a pipeline for a trained model or a language model.

    Args:
        model: A directory, a Hub id, or a model object such as `trainer.model`. By default, Flan-T5-base.
        tokenizer: The tokenizer, for a model that has none in its directory.
        head_settings: Overrides of the stored head settings, such as `{"max_length": 256}`.
        conceptnet: The current location of the graph that the model was trained with. For an untrained language
            model, a graph whose score is added to the logits, with default weights.
        augmenter: A replacement for the augmenter that the model was trained with. An untrained language model reads
            its phrases in the prompt.
        device: By default, a model object stays on its device, and a loaded model uses the GPU if there is one.
        batch_size: The number of questions in a batch.
        bf16: Whether to compute in bfloat16. By default, on a GPU that supports it and on a CPU with avx512_bf16.
        control: Shows what the answers depend on. "no_passage" and "choices_only" remove text from each question,
            and "shuffled_passages" and "shuffled_knowledge" give it another question's from the same call.
        revision: The branch, tag or commit of a Hub model.
        token: The Hub access token.
        model_kwargs: Further arguments of `from_pretrained`.

    Returns:
        A callable that answers questions, with methods such as `iter_answers`, `evaluate` and `explain`.

    Raises:
        KarnaError: If an argument is invalid, or the model cannot be loaded or is untrained.

    Example:
        >>> pipe = karna.pipeline()
        >>> pipe(context="I stirred my tea.", question="With what?", choices=["a spoon", "a door"])
    """
    if model is None:
        model, revision = DEFAULT_MODEL, revision or DEFAULT_MODEL_REVISION
    validate_control(control)
    _validate_type("model", model, str | os.PathLike | torch.nn.Module, "a directory, a Hub id or a model")
    _validate_type("head_settings", head_settings, Mapping | None, "a dict")
    _validate_type("conceptnet", conceptnet or None, str | os.PathLike | Graph | None, "a path or a graph")
    _validate_type("augmenter", augmenter or None, Augmenter | None, "an Augmenter")
    _validate_type("bf16", bf16, bool | None, "True, False or None")
    _validate_type("revision", revision, str | None, "a branch, tag or commit")
    _validate_type("model_kwargs", model_kwargs, Mapping | None, "a dict")
    if tokenizer is not None and not hasattr(tokenizer, "save_pretrained"):
        raise KarnaError(f"tokenizer must be a tokenizer object, got {tokenizer!r:.80}. Load it with AutoTokenizer.")
    if isinstance(batch_size, bool) or not isinstance(batch_size, Integral) or batch_size < 1:
        raise KarnaError(f"batch_size must be an integer of at least 1, got {batch_size!r:.80}.")
    has_own_device = isinstance(model, torch.nn.Module) or "device_map" in (model_kwargs or {})
    target_device = None if device is None and has_own_device else resolve_device(device)

    scorer = MultipleChoiceScorer(
        model,
        head_settings,
        tokenizer,
        require_trained=True,
        revision=revision,
        token=token,
        model_kwargs=model_kwargs,
    )
    is_zero_shot = scorer.processor.supports_zero_shot and not scorer.config.is_trained
    scorer.knowledge = scorer.knowledge.resolve_for_inference(conceptnet, augmenter, is_zero_shot)
    if is_zero_shot:
        has_temperature = model == DEFAULT_MODEL and "length_normalization" not in (head_settings or {})
        terms = LogitTerms(DEFAULT_MODEL_TEMPERATURE if has_temperature else 1.0, DEFAULT_GRAPH_WEIGHTS)
        scorer.config.calibration = Calibration(terms, [], frozenset())
    return MultipleChoicePipeline(scorer, target_device, batch_size, bf16, control)


def resolve_pipeline(model: PathLike | torch.nn.Module | MultipleChoicePipeline | None) -> MultipleChoicePipeline:
    """Return `model` if it is a pipeline, else its pipeline with the default arguments."""
    return model if isinstance(model, MultipleChoicePipeline) else pipeline(model)


def _validate_type(name: str, value: object, expected_type: type | UnionType, description: str) -> None:
    if not isinstance(value, expected_type):
        raise KarnaError(f"{name} must be {description}, got {value!r:.80}.")


def _is_lazy_mapping(data: Mapping[str, Any]) -> bool:
    """Return whether `data` is the `LazyRow` or `LazyBatch` of `Dataset.map`, rather than a `DatasetDict`."""
    return not isinstance(data, dict) and is_datasets_module(type(data).__module__)


@contextmanager
def _use_eval_mode(model: torch.nn.Module) -> Iterator[None]:
    """Disable dropout, then restore each module's mode: the caller may be in the middle of training `model`."""
    training_modules = [module for module in model.modules() if module.training]
    for module in training_modules:
        module.training = False
    try:
        yield
    finally:
        for module in training_modules:
            module.training = True
