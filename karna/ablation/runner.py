"""Validate a whole study, then execute the runs that have no result yet."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from karna.ablation.artifact_store import ArtifactStore
from karna.ablation.results import Results
from karna.ablation.run_keys import compute_key
from karna.ablation.study import Study
from karna.ablation.study_manifest import RunKeys, StudyManifest, VariantEntry
from karna.ablation.sweeps import VARIANT_SEPARATOR, expand_sweeps
from karna.ablation.variant import Variant
from karna.ablation.variant_datasets import StudyDatasets
from karna.errors import KarnaError, validate_names
from karna.utils.atomic import create_file_lock
from karna.utils.files import PathLike, resolve_existing_path
from karna.utils.parsing import read_yaml

logger = logging.getLogger(__name__)


def ablate(
    study: PathLike | Mapping[str, Any] | None = None, *, only: Sequence[str] | None = None, **settings: Any
) -> pd.DataFrame:
    """Run a study. Finished runs are stored, so a second call resumes it.

    Args:
        study: A YAML file or a dict with `base`, `variants`, `stages`, `seeds`, `output_dir`, `name` and `base_name`.
        only: The names of the variants to run now. By default, all.
        **settings: Values for the same keys, which override those of `study`.

    Returns:
        The study's `Results.table()`. Its `attrs["path"]` is the file to pass to `Results`.

    Raises:
        KarnaError: Before any training, if a setting, model or data source is invalid.

    Example:
        >>> karna.ablate(
        ...     base={"model": "sentence-transformers/all-MiniLM-L6-v2", "data": "examples/sample/coin"},
        ...     variants={"no passage": {"control": "no_passage"}},
        ... )
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise KarnaError("A study runs in one process. For several GPUs, start it once on each: they share the runs.")
    study_path = None
    if isinstance(study, str | os.PathLike):
        study_path = resolve_existing_path(study)
        study = read_yaml(study_path)
    runner = StudyRunner(expand_sweeps(Study.from_dict({**(study or {}), **settings})), study_path)
    names = list(runner.manifest.variants)
    selected_names = []
    for selector in [only] if isinstance(only, str) else only or names:
        matches = [name for name in names if selector in (name, name.partition(VARIANT_SEPARATOR)[0])]
        validate_names([] if matches else [selector], names, "variant")
        selected_names += matches

    runner.save_manifest()
    runner.run_variants(selected_names)
    # Until a run had finished, another study could claim the same file.
    manifest_path = runner.save_manifest()
    logger.info("The study's runs are listed in %s.", manifest_path)
    table = Results(manifest_path).table()
    table.attrs["path"] = str(manifest_path)
    return table


class StudyRunner:
    """Plans and executes the runs of a study. Creating it validates every variant, and writes nothing.

    Args:
        study: The study.
        study_path: The file that it was read from, if any.
    """

    def __init__(self, study: Study, study_path: Path | None) -> None:
        self._study = study
        self._name = study.name or (study_path.stem if study_path else "study")
        self._store = ArtifactStore(Path(study.output_dir).expanduser())
        self._variants: dict[str, Variant] = {}
        with _prefix_errors(study.base_name):
            base_settings, base_arguments = study.resolve_settings(study.base_name)
            self._datasets = StudyDatasets(base_settings, base_arguments.max_eval_samples)

        # Files in different directories can have the same name.
        identity = study.name or (
            study_path and os.path.relpath(study_path.resolve(), self._store.directory.resolve())
        )
        entries = {name: self._plan_runs(name) for name in (study.base_name, *study.variants)}
        self.manifest = StudyManifest(entries, compute_key(identity) if identity else None)

    def save_manifest(self) -> Path:
        """Write the list of the study's runs without replacing another study or a user's file, and return its path."""
        path = self.manifest.save(self._store, self._name)
        if path.stem != self._name:
            logger.warning("%s.json is another study or another kind of file. This study uses %s.", self._name, path)
            self._name = path.stem
        return path

    def run_variants(self, names: Sequence[str]) -> None:
        """Complete every run of the named variants."""
        # In seed order, an interrupted study has results for as many variants as possible.
        runs = sorted(
            ((seed, name) for name in names for seed in self.manifest.variants[name].runs), key=itemgetter(0)
        )
        # With `timeout=0`, skip the runs that another process has locked. With `timeout=-1`, wait for each.
        for timeout in (0, -1):
            for seed, name in runs:
                scores_keys = self.manifest.variants[name].runs[seed].scores_keys
                lock_path = self._store.get_model_directory(min(scores_keys.values()))
                with suppress(Timeout), create_file_lock(lock_path, timeout):
                    self._variants[name].complete_run(seed, scores_keys)

    def _plan_runs(self, name: str) -> VariantEntry:
        variant = self._get_or_create_variant(name)
        seeds = variant.settings.seeds or self._study.seeds
        if not seeds:
            raise KarnaError("The study has no seeds. Add some, as in `seeds: [0, 1, 2]`.")
        with _prefix_errors(name):
            runs = {seed: RunKeys(variant.get_model_key(seed), variant.compute_scores_keys(seed)) for seed in seeds}
        return VariantEntry(runs, variant.settings.reported, self._hash_definition(name))

    def _get_or_create_variant(self, name: str, dependent_names: tuple[str, ...] = ()) -> Variant:
        if name in dependent_names:
            cycle = " -> ".join(map(repr, (*dependent_names, name)))
            raise KarnaError(f"Cyclic `start_from` dependency: {cycle}. Remove `start_from` from one of these stages.")
        if name not in self._variants:
            with _prefix_errors(name):
                settings, arguments = self._study.resolve_settings(name)
            parent_name = settings.evaluate or settings.start_from
            parent = self._get_or_create_variant(parent_name, (*dependent_names, name)) if parent_name else None
            with _prefix_errors(name):
                self._variants[name] = Variant(name, settings, arguments, self._datasets, self._store, parent)
        return self._variants[name]

    def _hash_definition(self, name: str) -> str | None:
        """Hash the variant's settings as written. Return None if they include an object such as a Dataset."""
        definition = [Path.cwd(), self._study.merge_overrides(name), self._study.stages]
        with suppress(TypeError):
            return compute_key(json.dumps(definition, sort_keys=True, default=os.fspath))
        return None


@contextmanager
def _prefix_errors(variant_name: str) -> Iterator[None]:
    try:
        yield
    except KarnaError as error:
        raise KarnaError(f"In {variant_name!r}: {error}") from error
