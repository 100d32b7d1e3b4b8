"""The result of mining, and its two files in a model directory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from safetensors.numpy import load_file, save_file

from karna.errors import KarnaError
from karna.rules.elements import ElementParser
from karna.rules.lexicon import Lexicon
from karna.rules.relations import RELATIONS, Relation
from karna.rules.sentence_models import SentenceModel, Task
from karna.utils.manifest import Migration, read_manifest, write_manifest

FORMAT_VERSION = 2
MANIFEST_NAME = "rules.json"
ARRAYS_NAME = "rules.safetensors"
_MIGRATIONS: dict[int, Migration] = {1: lambda manifest: manifest.update(sentence_models={})}


class FileFinder(Protocol):
    """A model's directory or Hub repository, such as the `source` that a processor receives."""

    def find_file(self, file_name: str) -> Path | None:
        """Return the local path of a file, or None if the model has no such file."""


@dataclass(frozen=True)
class RuleSet:
    """Everything that is required to compute the cost of a rule between two elements of any text.

    Attributes:
        parser: Converts text to elements.
        lexicon: The words that the relations' arrays are indexed by.
        relations: The mined relations, by name.
        sentence_models: The pretrained models that the relations between sentences read.
    """

    parser: ElementParser
    lexicon: Lexicon
    relations: dict[str, Relation]
    sentence_models: dict[Task, SentenceModel] = field(default_factory=dict)

    def save(self, directory: Path) -> None:
        """Write `rules.json` and `rules.safetensors` into `directory`."""
        arrays = {"vectors": self.lexicon.vectors, "classes": self.lexicon.classes}
        for relation_name, relation in self.relations.items():
            arrays |= {f"{relation_name}/{key}": array for key, array in relation.arrays.items()}
        save_file({key: array.copy("C") for key, array in arrays.items()}, directory / ARRAYS_NAME)
        manifest = {
            "parser": self.parser.to_config(),
            "sentence_models": {task: model.to_config() for task, model in self.sentence_models.items()},
            "relations": list(self.relations),
            "lemmas": self.lexicon.lemmas,
        }
        write_manifest(directory / MANIFEST_NAME, FORMAT_VERSION, manifest)

    @classmethod
    def load(cls, source: FileFinder) -> Self:
        """Read the files that `save` wrote.

        Args:
            source: The model that contains them.

        Returns:
            The rule set.

        Raises:
            KarnaError: If a file is missing, or a relation's class has not been imported.
        """
        manifest = read_manifest(_find_required_file(source, MANIFEST_NAME), FORMAT_VERSION, _MIGRATIONS)
        arrays = load_file(_find_required_file(source, ARRAYS_NAME))
        relations = {}
        for name in manifest["relations"]:
            if name not in RELATIONS:
                raise KarnaError(f"{source}: unknown relation {name!r}. Import its module, or upgrade karna.")
            prefix = f"{name}/"
            relations[name] = RELATIONS[name](
                {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
            )
        lexicon = Lexicon(manifest["lemmas"], arrays["vectors"], arrays["classes"])
        models = {
            task: SentenceModel.from_config(task, config) for task, config in manifest["sentence_models"].items()
        }
        return cls(ElementParser.from_config(manifest["parser"]), lexicon, relations, models)


def _find_required_file(source: FileFinder, file_name: str) -> Path:
    if (path := source.find_file(file_name)) is None:
        raise KarnaError(f"{source}: {file_name} is missing. Copy the model again, or create it with `karna mine`.")
    return path
