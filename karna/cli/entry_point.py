"""Parse the command line and run a command. Nothing heavy is imported until the flags have been read."""

import sys
from collections.abc import Sequence
from importlib import import_module

from karna.cli import command_settings
from karna.settings.flags import CommandSettings, FlagParser, read_config
from karna.training.script_arguments import ScriptArguments, parse_training_arguments
from karna.utils.console import handle_cli_errors

SETTINGS_CLASSES: dict[str, type[CommandSettings]] = {
    "evaluate": command_settings.EvaluateSettings,
    "predict": command_settings.PredictSettings,
    "check": command_settings.CheckSettings,
    "compare": command_settings.CompareSettings,
    "augment": command_settings.AugmentSettings,
    "index": command_settings.IndexSettings,
    "mine": command_settings.MineSettings,
    "ablate": command_settings.AblateSettings,
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the `karna` command.

    Args:
        argv: The command's name, then its flags. Default: `sys.argv[1:]`.
    """
    argv = sys.argv[1:] if argv is None else argv
    with handle_cli_errors():
        command = _build_command_parser().parse_args(argv[:1]).command
        command_arguments: tuple[object, ...]
        if command == "train":
            command_arguments = parse_training_arguments(ScriptArguments, argv[1:], program_name="karna train")
        else:
            command_arguments = (_parse_settings(command, argv[1:]),)
        run_command = getattr(import_module("karna.cli.commands"), f"run_{command}")
        run_command(*command_arguments)


def _build_command_parser() -> FlagParser:
    parser = FlagParser(prog="karna", description="Multiple-choice comprehension with common-sense knowledge.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    subparsers.add_parser("train", help="Train a model.")
    for command, settings_class in SETTINGS_CLASSES.items():
        subparsers.add_parser(command, help=settings_class.__doc__)
    return parser


def _parse_settings(command: str, argv: Sequence[str]) -> CommandSettings:
    settings_class = SETTINGS_CLASSES[command]
    parser = FlagParser(prog=f"karna {command}", description=settings_class.__doc__)
    parser.add_settings(settings_class)
    flag_values = parser.parse_flags(argv)
    settings = settings_class.from_layers([read_config(flag_values), flag_values])
    settings.import_modules()
    return settings
