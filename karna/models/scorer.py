"""The one path from rows to logits, which training, evaluation and prediction share."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from karna.augment.graph_score import Fact
from karna.errors import KarnaError
from karna.models import adapters, loading
from karna.models.configuration import KarnaConfig
from karna.models.cpu_kernels import enable_inference_kernels, has_bf16_instructions
from karna.models.heads import get_processor_class
from karna.models.knowledge import KnowledgePolicy
from karna.models.processor import Features, Processor
from karna.models.source import ModelSource, wrap_load_errors
from karna.schema import Row
from karna.utils.files import PathLike
from karna.utils.iteration import iter_chunks

if TYPE_CHECKING:
    from peft import PeftConfig

logger = logging.getLogger(__name__)

_NON_MODEL_KEYS = ("labels", "targets", "weights", "choice_padding_mask", "temperatures", "graph_scores")
_EVIDENCE_FACT_COUNT = 3
_ENCODING_CHUNK_SIZE = 2048


class Example(NamedTuple):
    """A row with its features, and the terms that calibration applies to its logits."""

    row: Row
    features: Features
    temperature: float = 1.0
    graph_scores: np.ndarray | None = None
    graph_evidence: list[list[str]] | None = None


@dataclass(frozen=True)
class _TrainedState:
    """What a model object keeps from its training, since its `name_or_path` still names the base model."""

    config: KarnaConfig
    processor: Processor
    knowledge: KnowledgePolicy


class MultipleChoiceScorer:
    """A model with its processor, its knowledge policy and its config.

    Args:
        model: A Hub id, a directory, or a model object, which may be a subclass, a PEFT model or compiled.
        head_settings: The head's settings. One that is omitted comes from the checkpoint, then from the head.
        tokenizer: Replaces the tokenizer that is stored with the model.
        require_trained: Whether to reject a model whose classifier is random.
        revision: The branch, tag or commit of a Hub id.
        token: The Hub access token.
        model_kwargs: Keywords for the model's `from_pretrained`, such as `dtype` or `attn_implementation`.

    Raises:
        KarnaError: If the model cannot be loaded, or a setting is invalid.
    """

    def __init__(
        self,
        model: PathLike | torch.nn.Module,
        head_settings: Mapping[str, Any] | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        require_trained: bool = False,
        revision: str | None = None,
        token: str | bool | None = None,
        model_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self.model: Any
        head_settings = head_settings or {}
        state: _TrainedState | None = None
        if isinstance(model, torch.nn.Module):
            if revision or model_kwargs:
                raise KarnaError("revision and model_kwargs apply to loading, but model is an object. Omit them.")
            self.model, pretrained_model = model, loading.unwrap_model(model)
            self.source = ModelSource(pretrained_model.name_or_path, token=token)
            state = getattr(pretrained_model, "karna_trained_state", None)
            self.config = deepcopy(state.config) if state else KarnaConfig.load(self.source)
            files = tokenizer if tokenizer is not None else state and state.processor
            self.processor = self._load_processor(
                type(pretrained_model), pretrained_model.config, head_settings, files
            )
            random_weight_names: list[str] = []
        else:
            self.source = ModelSource(model, revision, token)
            self.config = KarnaConfig.load(self.source)
            with wrap_load_errors(self.source):
                model_config = loading.load_model_config(self.source)
                model_class = loading.get_model_class(model_config, self.source)
                if self.config.is_trained or require_trained:
                    model_class = loading.find_saved_class(model_class, model_config, self.source)
                self.processor = self._load_processor(model_class, model_config, head_settings, tokenizer)
                self.model, random_weight_names = loading.load_model(
                    model_class, self.source, model_config, model_kwargs or {}
                )
        if random_weight_names and (self.config.is_trained or self.processor.supports_zero_shot):
            raise KarnaError(f"{self.source}: weights such as {random_weight_names[0]} are missing. Copy it again.")
        if require_trained and not self.config.is_trained:
            self._validate_external_model(random_weight_names)
        self.processor.adapt(loading.unwrap_model(self.model))
        if not require_trained:
            self.processor.prepare_training(loading.unwrap_model(self.model))
        elif not isinstance(model, torch.nn.Module):
            self.processor.prepare_inference(self.model)
            enable_inference_kernels(self.model)
        self.applied_settings: set[str] = set()
        """Those of the processor's `row_dependent_settings` that changed a row that was encoded so far."""
        self.config.head_settings = asdict(self.processor.settings)
        self.knowledge = state.knowledge if state else KnowledgePolicy.from_config(self.config)

    def _load_processor(
        self,
        model_class: type[PreTrainedModel],
        model_config: PreTrainedConfig,
        head_settings: Mapping[str, Any],
        files: PreTrainedTokenizerBase | Processor | None,
    ) -> Processor:
        """Create the head's processor from what `files.save_pretrained` writes, or else from `self.source`."""
        processor_class = get_processor_class(model_class)
        settings = processor_class.settings_class.from_dict({**self.config.head_settings, **head_settings})
        with wrap_load_errors(self.source):
            if files is None:
                return processor_class(self.source, model_config, settings)
            with TemporaryDirectory() as directory:
                files.save_pretrained(directory)
                return processor_class(ModelSource(directory), model_config, settings)

    def _validate_external_model(self, random_weight_names: list[str]) -> None:
        """Accept a model that karna did not train only if it was fine-tuned for multiple choice elsewhere."""
        model = loading.unwrap_model(self.model)
        name = self.source or "The model"
        if getattr(model.config, "requires_karna_config", False):
            raise KarnaError(f"{name} was trained by karna but lacks its config. Save it with trainer.save_model().")
        if self.processor.supports_zero_shot:
            return
        if random_weight_names or not loading.has_trained_classifier(model, self.source):
            raise KarnaError(
                f"{name}: the classifier is untrained, so its answers would be noise. "
                f"Run: karna train --model {self.source or 'MODEL'} --data DATA --output_dir OUTPUT_DIR"
            )
        logger.info("%s has no karna config, so its input format comes from head_settings and the defaults.", name)

    @property
    def training_defaults(self) -> dict[str, Any]:
        """The values of unset training arguments: the checkpoint's, else the head's."""
        return {**self.processor.training_defaults, **self.config.training_arguments}

    @property
    def knowledge(self) -> KnowledgePolicy:
        """Where the rows' knowledge comes from. Setting it updates `config`."""
        return self._knowledge

    @knowledge.setter
    def knowledge(self, policy: KnowledgePolicy) -> None:
        if policy.is_enabled and not self.processor.reads_knowledge:
            if policy.augmenter_config:
                raise KarnaError(
                    f"{self.source}: this head reads no phrases. Set knowledge_form to score, or omit the augmenter "
                    "(--conceptnet)."
                )
            policy = KnowledgePolicy()
        self._knowledge = policy
        self.config.uses_knowledge = policy.is_enabled
        self.config.uses_graph_score = policy.uses_graph_score
        self.config.augmenter = policy.serialize_augmenter()

    @property
    def has_adapter(self) -> bool:
        """Whether the model has a PEFT adapter."""
        return adapters.has_adapter(loading.unwrap_model(self.model))

    def add_adapter(self, peft_config: "PeftConfig") -> None:
        """Replace `model` by a PEFT model in which only a new adapter, the pooler and the classifier train."""
        self.model = adapters.create_peft_model(loading.unwrap_model(self.model), peft_config)

    def restore_adapter(self, directory: Path) -> None:
        """Load the base weights and the adapter that `save` wrote to `directory` into `model`."""
        adapters.restore_with_adapter(loading.unwrap_model(self.model), directory)

    def mark_trained(self) -> None:
        """Record that the model is trained, in `config` and on the model object, which a pipeline then accepts."""
        self.config.is_trained = True
        model = loading.unwrap_model(self.model)
        model.karna_trained_state = _TrainedState(self.config, self.processor, self.knowledge)
        model.config.requires_karna_config = True  # `save_pretrained` alone would lose the input format

    def prefers_bf16(self, device: torch.device) -> bool:
        """Return whether the head computes in bfloat16 by default on `device`."""
        if device.type == "cuda":
            return self.processor.runs_in_bf16 and torch.cuda.is_bf16_supported(including_emulation=False)
        return self.processor.runs_in_bf16 and device.type == "cpu" and has_bf16_instructions()

    def configure_runtime(self, device: torch.device, is_sharded: bool = False) -> None:
        """Select the batch format for `device`. A sharded model, as under FSDP, needs the reference implementation."""
        self.processor.configure_runtime(device, use_reference=is_sharded)

    def encode(self, rows: Sequence[Row], is_calibrated: bool = True) -> list[Example]:
        """Add the knowledge that the model reads to validated `rows`, and encode them.

        Unless `is_calibrated`, the logits of the examples are the head's own.
        """
        rows = self.knowledge.apply_to_rows(rows)
        features: list[Features] = []
        with tqdm(desc="Encoding", total=len(rows), unit=" questions", delay=2) as progress_bar:
            for chunk in iter_chunks(rows, _ENCODING_CHUNK_SIZE):
                features += self.processor.encode(chunk)
                progress_bar.update(len(chunk))
        if self.processor.row_dependent_settings:
            self.applied_settings.update(*(row_features["applied_settings"] for row_features in features))
        if not (is_calibrated and self.config.calibration):
            return list(map(Example, rows, features))
        terms = list(map(self.config.calibration.get_terms, rows))
        graph_terms: Iterable[tuple[Any, ...]] = repeat(())
        if graph_features := self.knowledge.graph_features:
            weights = [row_terms.graph_weights for row_terms in terms]
            graph_terms = (
                (scores, [[fact["phrase"] for fact in facts if fact["contribution"] > 0] for facts in choice_facts])
                for scores, choice_facts in graph_features.score_rows(rows, weights, _EVIDENCE_FACT_COUNT)
            )
        return [
            Example(row, row_features, row_terms.temperature, *row_graph_terms)
            for row, row_features, row_terms, row_graph_terms in zip(rows, features, terms, graph_terms)
        ]

    def compute_logits(self, model: torch.nn.Module, batch: Mapping[str, Any]) -> tuple[torch.Tensor, Any]:
        """Run `model`, which is `self.model` or a wrapper of it, on a batch from `Collator`.

        Returns:
            The calibrated float32 logits, with minus infinity for padded choices, and the model's output.
        """
        inputs = {name: value for name, value in batch.items() if name not in _NON_MODEL_KEYS}
        with self.processor.accept_batches(model):
            output = model(**inputs)
        logits = output.logits.float()
        if "temperatures" in batch:
            logits = logits / batch["temperatures"] + batch["graph_scores"]
        return logits.masked_fill(batch["choice_padding_mask"], -torch.inf), output

    def get_evidence(self, examples: Sequence[Example], output: Any) -> list[list[list[str]]]:
        """Return, per example and choice, the head's evidence and then the facts that raised the graph score most."""
        evidence = self.processor.evidence([example.features for example in examples], output)
        return [
            [list(dict.fromkeys(chain(*lists))) for lists in zip(head_evidence, example.graph_evidence)]
            if example.graph_evidence
            else head_evidence
            for example, head_evidence in zip(examples, evidence, strict=True)
        ]

    def explain(self, example: Example, output: Any) -> list[list[dict[str, Any]]]:
        """Return, for each choice, the terms that sum to its logit, by descending magnitude.

        Args:
            example: One question.
            output: The model's output for a batch of only `example`.
        """
        calibration, graph_features = self.config.calibration, self.knowledge.graph_features
        facts: list[list[Fact]] = [[] for _ in example.row["choices"]]
        if calibration and graph_features:
            weights = calibration.get_terms(example.row).graph_weights
            ((_, facts),) = graph_features.score_rows([example.row], [weights], fact_count=None)
        head_terms: Sequence[Sequence[Mapping[str, Any]]]
        if graph_features and type(self.processor).contributions is Processor.contributions:
            head_terms = [
                [Fact(antecedent="", consequent="", relation="model", phrase="", contribution=logit)]
                for logit in output.logits[0].tolist()
            ]
        else:
            head_terms = self.processor.contributions(example.features, output)
        return [
            sorted(
                [{**term, "contribution": term["contribution"] / example.temperature} for term in terms]
                + list(map(dict, choice_facts)),
                key=lambda term: -abs(term["contribution"]),
            )
            for terms, choice_facts in zip(head_terms, facts)
        ]

    def save(self, directory: Path, state_dict: dict[str, torch.Tensor] | None = None) -> None:
        """Write the model, the processor and the config into `directory`. `state_dict` replaces the weights."""
        model_config = loading.unwrap_model(self.model).config
        requires_karna_config = vars(model_config).pop("requires_karna_config", False)
        try:
            loading.save_model(self.model, directory, state_dict, self.processor.model_type_prefix)
        finally:
            if requires_karna_config:
                model_config.requires_karna_config = True
        self.processor.save_pretrained(directory)
        self.config.save(directory)


@dataclass
class Collator:
    """Collates examples into the model's inputs, a `choice_padding_mask`, and the terms of any calibration."""

    processor: Processor

    def __call__(self, examples: Sequence[Example]) -> dict[str, Any]:
        choice_counts = torch.tensor([len(example.row["choices"]) for example in examples])
        choice_padding_mask = torch.arange(int(choice_counts.max())) >= choice_counts[:, None]
        batch = {"choice_padding_mask": choice_padding_mask}
        if any(example.temperature != 1 or example.graph_scores is not None for example in examples):
            batch["temperatures"] = torch.tensor([[example.temperature] for example in examples])
            batch["graph_scores"] = torch.zeros(choice_padding_mask.shape)
            for row_scores, example in zip(batch["graph_scores"].numpy(), examples):
                if example.graph_scores is not None:
                    row_scores[: len(example.graph_scores)] = example.graph_scores
        return {**batch, **self.processor.collate([example.features for example in examples])}
