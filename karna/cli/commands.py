"""One function per command. Each imports only what it needs."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import karna
from karna.augment import Augmenter, ConceptNet
from karna.cli.command_settings import (
    AblateSettings,
    AugmentSettings,
    CheckSettings,
    CompareSettings,
    EvaluateSettings,
    IndexSettings,
    MineSettings,
    PipelineSettings,
    PredictSettings,
    SplitSettings,
)
from karna.cli.process import tune_for_tensors
from karna.data import Mixture
from karna.errors import KarnaError, validate_names
from karna.inference.protection import reject_input_as_output
from karna.inference.quiz import iter_checked_answers
from karna.inference.writers import resolve_format, write_answers, write_rows
from karna.schema import Row
from karna.training.script_arguments import ScriptArguments
from karna.utils.atomic import write_atomically
from karna.utils.cache import resolve_local_path
from karna.utils.files import get_format_suffix, resolve_existing_path
from karna.utils.iteration import iter_chunks
from karna.utils.parsing import read_yaml

if TYPE_CHECKING:
    from karna.inference.pipeline import MultipleChoicePipeline
    from karna.models.scorer import MultipleChoiceScorer
    from karna.training.arguments import MultipleChoiceArguments

logger = logging.getLogger(__name__)

_ROWS_PER_CHUNK = 8192
_SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")


def run_train(script_args: ScriptArguments, args: "MultipleChoiceArguments") -> None:
    """Train and save a model, and print its metrics as JSON."""
    train_rows, eval_rows = script_args.load_rows()
    tune_for_tensors()
    augmenter = script_args.load_augmenter(args.model_revision)
    trainer = karna.MultipleChoiceTrainer(script_args.model, args, train_rows, eval_rows, augmenter=augmenter)
    trainer.data_description |= script_args.get_data_description()
    trainer.train()
    trainer.save_model()  # first, so that an error in evaluation cannot lose the weights
    metrics = {}
    if eval_rows:
        metrics = {name.removeprefix("eval_"): value for name, value in trainer.evaluate().items()}
        trainer.save_model()  # adds the metrics to the model card
    if trainer.is_world_process_zero():
        print(json.dumps(metrics))


def run_evaluate(settings: EvaluateSettings) -> None:
    """Print a model's metrics as JSON."""
    rows = _open_data(settings).read_split(settings.split)
    metrics = _load_pipeline(settings).evaluate(rows, control=settings.control, group_by=settings.get_group_column())
    print(json.dumps(metrics))


def run_predict(settings: PredictSettings) -> None:
    """Write a model's answers."""
    reject_input_as_output(settings.output, asdict(settings))
    output_format = resolve_format(settings.output, settings.format)
    is_spreadsheet = isinstance(settings.data, str) and get_format_suffix(Path(settings.data)) in _SPREADSHEET_SUFFIXES
    if output_format == "csv" and not settings.format and is_spreadsheet:
        output_format = "table"
    if output_format == "table":
        rows = _read_rows_with_optional_labels(settings, keeps_origin=True)
    elif settings.labels:
        raise KarnaError(f"labels has no effect on the {output_format} format. Remove it, or run `karna evaluate`.")
    elif output_format == "soft_labels" and not settings.split:  # A student must not train on the validation split.
        rows, _ = _open_data(settings).read_training_splits(with_validation=False)
    else:
        rows = _open_data(settings).read_split(settings.split, with_labels=False)
    write_answers(
        rows,
        lambda: _load_pipeline(settings, settings.output).iter_answers(rows, control=settings.control),
        settings.output,
        output_format,
    )


def run_check(settings: CheckSettings) -> None:
    """Write the table of answers with the columns that assess each question, and log a summary."""
    reject_input_as_output(settings.output, asdict(settings))
    rows = _open_data(settings, keeps_origin=True).read_split(settings.split)
    write_answers(
        rows, lambda: iter_checked_answers(_load_pipeline(settings, settings.output), rows), settings.output, "table"
    )


def run_compare(settings: CompareSettings) -> None:
    """Print a line of JSON for all questions, and one for each group."""
    _open_data(settings)  # rejects settings that have no effect
    tune_for_tensors()
    table = karna.compare(
        settings.baseline,
        settings.candidate,
        settings.data,
        group_by=settings.get_group_column(),
        split=settings.split,
        **settings.get_data_options(),
    )
    print(table.reset_index().to_json(orient="records", lines=True), end="")


def run_augment(settings: AugmentSettings) -> None:
    """Write the rows with their knowledge."""
    reject_input_as_output(settings.output, asdict(settings))
    rows = _read_rows_with_optional_labels(settings)

    def iter_augmented_rows() -> Iterator[Row]:
        graph = ConceptNet.load(settings.conceptnet, language=settings.language)
        augmenter = Augmenter(graph, **settings.augmenter or {})
        for chunk in iter_chunks(rows, _ROWS_PER_CHUNK):
            yield from augmenter.augment(chunk)

    write_rows(iter_augmented_rows(), settings.output)


def run_index(settings: IndexSettings) -> None:
    """Write the index of a graph."""
    graph = ConceptNet.load(settings.dump, language=settings.language)
    graph.save(settings.output_dir)
    logger.info("Wrote %r to %s.", graph, settings.output_dir)


def run_mine(settings: MineSettings) -> None:
    """Write an untrained model with mined rules."""
    values = asdict(settings) | {"config": None, "imports": None}
    karna.mine(**{name: value for name, value in values.items() if value is not None})


def run_ablate(settings: AblateSettings) -> None:
    """Run a study, print its table, and optionally plot it."""
    if settings.plot:
        _validate_image_format(settings.plot)
        study = read_yaml(resolve_existing_path(settings.study))
        reject_input_as_output(settings.plot, study | asdict(settings))
    tune_for_tensors()
    from karna import ablation

    overrides = {"output_dir": settings.output_dir} if settings.output_dir else {}
    table = ablation.ablate(settings.study, only=settings.only, **overrides)
    if settings.table == "json":
        print(table.reset_index().to_json(orient="records"))
    else:
        print(ablation.to_latex(table) if settings.table == "latex" else ablation.to_markdown(table))
    if settings.plot:
        with write_atomically(Path(settings.plot).expanduser()) as staging_path:
            ablation.plot(table).savefig(staging_path, format=_get_image_format(settings.plot))


def _open_data(settings: SplitSettings, keeps_origin: bool = False) -> Mixture:
    mixture = Mixture(settings.data, keeps_origin=keeps_origin, **settings.get_data_options())
    if not mixture.has_hub_source:
        settings.reject_hub_options()
    return mixture


def _read_rows_with_optional_labels(settings: SplitSettings, keeps_origin: bool = False) -> list[Row]:
    mixture = _open_data(settings, keeps_origin)
    try:
        return mixture.read_split(settings.split)
    except KarnaError as error:
        if settings.labels or settings.label_format or settings.label_base is not None:
            raise
        rows = mixture.read_split(settings.split, with_labels=False)
        logger.warning("The labels are ignored, as they could not be read: %s", error)
        return rows


def _load_pipeline(settings: PipelineSettings, output_file: str | None = None) -> "MultipleChoicePipeline":
    tune_for_tensors()
    pipeline = karna.pipeline(
        settings.model,
        revision=settings.model_revision,
        head_settings=settings.head_settings,
        conceptnet=settings.conceptnet,
        device=settings.device,
        batch_size=settings.batch_size,
        bf16=settings.bf16,
    )
    if output_file:
        reject_input_as_output(output_file, _get_model_inputs(pipeline.scorer))
    return pipeline


def _get_model_inputs(scorer: "MultipleChoiceScorer") -> dict[str, object]:
    """Return the paths that only a loaded model reveals: its Hub snapshot, its adapter's base and its graph."""
    config_path = scorer.source.find_file("config.json")
    inputs: dict[str, object] = {"model": [config_path and str(config_path.parent), scorer.model.name_or_path]}
    if augmenter_config := scorer.knowledge.augmenter_config:
        graph_config = augmenter_config["graph"]
        inputs["conceptnet"] = resolve_local_path(graph_config["fingerprint"], graph_config["source"] or "")
    return inputs


def _get_image_format(image_file: str) -> str:
    return Path(image_file).suffix.removeprefix(".").lower()


def _validate_image_format(image_file: str) -> None:
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError as error:
        raise KarnaError("--plot needs matplotlib. Install it with `pip install matplotlib`.") from error
    validate_names([_get_image_format(image_file)], FigureCanvasBase.get_supported_filetypes(), "image format")
