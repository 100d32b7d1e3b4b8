"""The conversion of a setting's value to its annotated type, by pydantic."""

import os
from collections.abc import Mapping, Set
from dataclasses import MISSING, Field, dataclass, fields
from datetime import date
from functools import reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from annotated_types import Ge

from karna.errors import KarnaError, validate_names
from karna.utils.parsing import parse_yaml

PositiveInt = Annotated[int, Ge(1)]


@dataclass(frozen=True)
class Settings:
    """The base class of a group of settings. Each field of a subclass declares one.

    A plain `int` or `float` must be at least 0. `Annotated[float, annotated_types.Ge(-1)]` sets other bounds.

    Example:
        >>> @dataclass(frozen=True)
        ... class MlpSettings(Settings):
        ...     layer_sizes: list[int] | None = None
        ...     dropout: float = 0.1
        >>> MlpSettings.from_dict({"layer_sizes": [256, 64], "dropout": "2e-1"})
        MlpSettings(layer_sizes=[256, 64], dropout=0.2)
    """

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create the settings from values that a user gave in Python, YAML or flags.

        Args:
            values: The value of each field that does not keep its default.

        Returns:
            The settings, with each value converted to its field's type.

        Raises:
            KarnaError: If a name is unknown, a value is invalid, or a field without a default has no value.
        """
        converted_values = cls.convert_values(values)
        for setting in fields(cls):
            if is_required(setting) and setting.name not in values:
                raise KarnaError(f"Setting {setting.name} is required. Set it, as with --{setting.name} VALUE.")
        return cls(**converted_values)

    @classmethod
    def convert_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return `values`, which may cover only some of the fields, converted to the fields' types."""
        annotations = get_type_hints(cls, include_extras=True)
        validate_names(values, [setting.name for setting in fields(cls)], "setting")
        return {name: convert_setting(name, value, annotations[name]) for name, value in values.items()}


def convert_setting(name: str, value: Any, annotation: Any) -> Any:
    """Convert one value to the type `annotation`.

    Text is parsed, so "false" is False, "2e-5" is a float and '{"a": 1}' is a dict. A list keeps its order, and a
    set becomes a sorted list.

    Args:
        name: The setting's name, for the error message.
        value: The value as the user gave it.
        annotation: The setting's type.

    Returns:
        The converted value.

    Raises:
        KarnaError: If `value` is not valid for `annotation`.
    """
    member_types = get_member_types(annotation)
    if isinstance(value, list) and dict in member_types:  # a repeated flag, each value of which may be a mapping
        value = [_parse_mapping(name, item, member_types) for item in value]
    value = _parse_mapping(name, value, member_types)
    if annotation is Any or (type(value) is str and str in member_types and bool not in member_types):
        return value  # a command that is given only paths then starts without importing pydantic

    from pydantic import ConfigDict, TypeAdapter, ValidationError

    adapter = TypeAdapter(_add_validators(annotation), config=ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        messages = dict.fromkeys(detail["msg"].removeprefix("Value error, ") for detail in error.errors())
        raise KarnaError(f"Setting {name} cannot be {value!r:.80}. {'. Or: '.join(messages)}.") from None


def merge_settings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `overrides` to `base`. A setting that is a mapping in both is merged key by key."""
    merged = {**base, **overrides}
    for name, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(base.get(name), Mapping):
            merged[name] = {**base[name], **value}
    return merged


def is_required(setting: Field[Any]) -> bool:
    """Return whether a dataclass field has no default."""
    return setting.default is MISSING and setting.default_factory is MISSING


def get_member_types(annotation: Any) -> set[Any]:
    """Return the unparameterized members of a union, such as `{list, NoneType}` for `list[str] | None`."""
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        return {member_type for member in get_args(annotation) for member_type in get_member_types(member)}
    return {origin or annotation}


def _parse_mapping(name: str, value: Any, member_types: set[Any]) -> Any:
    if isinstance(value, str) and dict in member_types and (str not in member_types or value.startswith("{")):
        parsed_value = parse_yaml(value, f"Setting {name}")
        return parsed_value if isinstance(parsed_value, dict) else value
    return value


def _add_validators(annotation: Any) -> Any:
    """Return `annotation` with karna's rules attached to each type that it contains."""
    from pydantic import BeforeValidator
    from pydantic import Field as PydanticField

    origin, parameters = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        if bool in parameters and str in parameters:  # "false" is a boolean before it is text
            members = sorted(parameters, key=lambda member: member is not bool)
            return Annotated[reduce(or_, map(_add_validators, members)), PydanticField(union_mode="left_to_right")]
        return reduce(or_, map(_add_validators, parameters))
    if origin is list:
        return Annotated[origin[_add_validators(parameters[0])], BeforeValidator(_sort_set)]
    if origin is dict:
        key_type = Annotated[str, BeforeValidator(str)] if parameters[0] is str else parameters[0]
        return origin[key_type, _add_validators(parameters[1])]
    if origin is Literal:
        options_by_text = {str(option): option for option in parameters}
        return Annotated[annotation, BeforeValidator(lambda value: options_by_text.get(str(value), str(value)))]
    if annotation in (int, float):
        return Annotated[annotation, Ge(0), BeforeValidator(_reject_boolean)]
    if origin is Annotated and parameters[0] in (int, float):
        return Annotated[annotation, BeforeValidator(_reject_boolean)]
    if annotation is str:
        return Annotated[str, BeforeValidator(_convert_to_text)]
    return annotation


def _sort_set(value: object) -> object:
    if not isinstance(value, Set):
        return value
    try:
        return sorted(value)
    except TypeError:
        raise ValueError("Input should have items of one type") from None


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not a boolean")
    return value


def _convert_to_text(value: object) -> object:
    """Convert a path, or text that YAML parsed as an integer or a date."""
    if isinstance(value, bool | float):  # `no` and `1.10` cannot be restored from False and 1.1
        raise ValueError("Input should be a valid string, which YAML needs in quotes")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int | date) else value
