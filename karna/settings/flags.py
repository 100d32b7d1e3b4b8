"""Settings as command-line flags and as a `--config` file, under the names of their dataclass fields."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from importlib import import_module
from pathlib import Path
from types import NoneType
from typing import Any, Literal, NoReturn, Self, get_args, get_origin, get_type_hints

from karna.errors import KarnaError, validate_names
from karna.settings.conversion import Settings, get_member_types, is_required
from karna.settings.declarations import declare_setting, merge_training_settings
from karna.utils.files import resolve_existing_path
from karna.utils.parsing import read_yaml

SettingValues = dict[str, Any]
# The names that other tools use, for which the closest spelling is an unrelated flag.
_FLAG_SYNONYMS = {
    "--lr": "--learning_rate",
    "--batch_size": "--per_device_train_batch_size",
    "--max_seq_length": "--max_length",
    "--model_name_or_path": "--model",
    "--validation_file": "--eval_data",
    **dict.fromkeys(["--dataset", "--dataset_name", "--train_file"], "--data"),
}


@dataclass(frozen=True, kw_only=True)
class CommandSettings(Settings):
    """The base class of the settings of a command or a script."""

    config: str | None = declare_setting("A YAML file with the same names as the flags. A flag overrides it.")
    imports: list[str] | None = field(
        default=None, metadata={"help": "Modules or .py files to import, which add heads.", "flag": "import"}
    )

    @classmethod
    def from_layers(cls, layers: Iterable[Mapping[str, Any]]) -> Self:
        """Create the settings from `layers` of values, each of which overrides those before it."""
        values = merge_layers(layers, cls.convert_values)
        return cls.from_dict({name: value for name, value in values.items() if value is not None})

    def import_modules(self) -> None:
        """Import each value of `--import`: a .py file, or a module that may be in the working directory."""
        for name in self.imports or []:
            is_file = name.endswith(".py")
            sys.path.append(str(resolve_existing_path(name).parent if is_file else Path.cwd()))
            try:
                import_module(Path(name).stem if is_file else name)
            except ModuleNotFoundError as error:
                raise KarnaError(f"--import {name}: {error}. Give a module's name or a .py file.") from error


class FlagParser(argparse.ArgumentParser):
    """A parser with a flag per dataclass field. It collects the values as text, and leaves conversion to the class."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        self._member_types_by_name: dict[str, set[Any]] = {}

    def add_settings(self, settings_class: type) -> None:
        """Add a flag for each field of the dataclass `settings_class` that has none yet, the required ones first."""
        annotations = get_type_hints(settings_class)
        for setting in sorted(fields(settings_class), key=lambda setting: not is_required(setting)):
            if setting.init and setting.name not in self._member_types_by_name:
                self._add_setting(setting, annotations[setting.name])

    def parse_flags(self, argv: Sequence[str], allow_unknown: bool = False) -> SettingValues:
        """Return the value of each setting that `argv` gives.

        Args:
            argv: The arguments. `--max-steps` is the same flag as `--max_steps`.
            allow_unknown: Whether to skip the arguments that belong to no setting, instead of rejecting them.

        Raises:
            KarnaError: If a flag is unknown, is repeated or lacks its value.
        """
        namespace, unknown_arguments = self.parse_known_args([_normalize_flag(argument) for argument in argv])
        if unknown_arguments and not allow_unknown:
            argument = unknown_arguments[0]
            flag = argument.partition("=")[0]
            if (synonym := _FLAG_SYNONYMS.get(flag)) in self._option_string_actions:
                raise KarnaError(f"Unknown flag {flag!r}. Did you mean {synonym!r}?")
            if flag.startswith("-"):
                validate_names([flag], self._option_string_actions, "flag")
            self.error(f"unexpected argument {argument!r}")
        flag_values = vars(namespace)
        for name, value in flag_values.items():
            if {list, str} <= self._member_types_by_name[name] and len(value) == 1:
                flag_values[name] = value[0]
            elif value == "null" and self._member_types_by_name[name] & {NoneType, str} == {NoneType}:
                flag_values[name] = None
        return flag_values

    def error(self, message: str) -> NoReturn:
        raise KarnaError(f"{message}. See `{self.prog} --help`.")

    def _add_setting(self, setting: Field[Any], annotation: Any) -> None:
        member_types = self._member_types_by_name[setting.name] = get_member_types(annotation)
        description = setting.metadata.get("help")
        if setting.metadata.get("is_positional"):
            self.add_argument(setting.name, help=description)
            return
        options: dict[str, Any] = {"dest": setting.name, "action": _StoreOnce, "help": description}
        if list in member_types:
            options |= {"nargs": "+", "action": "extend"}
        elif bool in member_types or setting.metadata.get("const") is True:
            options |= {"nargs": "?", "const": True, "metavar": "true|false"}
        elif dict in member_types:
            options["metavar"] = "JSON"
        elif Literal in member_types:
            literal = annotation if get_origin(annotation) is Literal else get_args(annotation)[0]
            options["metavar"] = "|".join(map(str, get_args(literal)))
        self.add_argument(f"--{setting.metadata.get('flag', setting.name)}", **options)
        if setting.default is True:  # as in transformers' own parser
            self.add_argument(f"--no_{setting.name}", dest=setting.name, action=_StoreOnce, nargs=0, const=False)


class _StoreOnce(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if self.dest in namespace:
            raise KarnaError(f"--{self.dest} is given more than once, but takes one value. Remove all but one.")
        setattr(namespace, self.dest, self.const if self.nargs == 0 else values)


def read_config(flag_values: Mapping[str, Any]) -> SettingValues:
    """Return the settings in the file that `flag_values["config"]` names, if any."""
    if "config" not in flag_values:
        return {}
    path = resolve_existing_path(flag_values["config"])
    values = read_yaml(path)
    if "config" in values:
        raise KarnaError(f"{path}: a --config file cannot include another. Remove `config` from it.")
    if "import" in values:  # a keyword cannot be a field's name
        names = values.pop("import")
        values["imports"] = [names] if isinstance(names, str) else names
    return values


def merge_layers(
    layers: Iterable[Mapping[str, Any]], convert_values: Callable[[Mapping[str, Any]], SettingValues]
) -> SettingValues:
    """Convert each layer's values with `convert_values`, and apply it over the layers before it. None stays None."""
    merged: SettingValues = {}
    for layer in layers:
        converted_values = convert_values({name: value for name, value in layer.items() if value is not None})
        merged = merge_training_settings(merged, {**layer, **converted_values})
    return merged


def _normalize_flag(argument: str) -> str:
    if not argument.startswith("--"):
        return argument
    name, separator, value = argument.removeprefix("--").partition("=")
    return f"--{name.replace('-', '_')}{separator}{value}"
