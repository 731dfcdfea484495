"""Declares the typed settings of a section, and validates a user's values against them."""

import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Meta

from islands.config.arguments import format_value
from islands.errors import InputError, build_unknown_name_error


class Settings(msgspec.Struct, frozen=True):
    """The base class for the settings of one section of an experiment. A field is a TOML key.

    Annotate each field with `Meta(description=...)` and its bounds, which `islands init` prints.
    Check constraints on several fields in `__post_init__`, and raise ValueError there.
    """


SettingsT = TypeVar("SettingsT", bound=Settings)

Probability = Annotated[float, Meta(ge=0, le=1)]


def parse_settings(
    settings_type: type[SettingsT], values: Mapping[str, Any], section: str
) -> SettingsT:
    """Validate the values of one section.

    Args:
        settings_type: The class that declares the section's keys.
        values: The user's values by key. Missing keys take their defaults.
        section: The section's name, for error messages.

    Raises:
        InputError: If a key is unknown, a required key is missing, or a value is invalid.
    """
    fields = _get_fields(settings_type)
    for key in values:
        if key not in fields:
            raise build_unknown_name_error("key", key, fields, f"[{section}]")
    arguments = {}
    for key, field in fields.items():
        if key in values:
            arguments[field.name] = _convert_field(values[key], field.type, f"{section}.{key}")
        elif field.required:
            raise InputError(f"[{section}] needs the key {key!r}")
    try:
        return settings_type(**arguments)
    except ValueError as error:
        raise InputError(f"[{section}]: {error}") from None


def convert_to_dict(settings: Settings) -> dict[str, Any]:
    """Return the settings by key, without those that are None, which TOML cannot represent."""
    return {key: value for key, value in msgspec.to_builtins(settings).items() if value is not None}


def get_descriptions(settings_type: type[Settings]) -> dict[str, str]:
    """Return the description of each key."""
    descriptions = {}
    for key, field in _get_fields(settings_type).items():
        parts = [meta.description for meta in getattr(field.type, "__metadata__", ())]
        descriptions[key] = " ".join(filter(None, parts))
    return descriptions


@functools.cache
def _get_fields(settings_type: type) -> Mapping[str, msgspec.structs.FieldInfo]:
    """Return the fields by key. Cached because msgspec evaluates the annotations on each call."""
    return {field.encode_name: field for field in msgspec.structs.fields(settings_type)}


def _convert_field(value: Any, annotation: Any, name: str) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{name} = {value}: expected a finite number")
    # A single string is accepted for a list of strings.
    if isinstance(value, str) and get_args(annotation)[:1] == (tuple[str, ...],):
        value = [value]
    try:
        # Lax conversion accepts 1e6 as an integer.
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError as error:
        if choices := _list_choices(msgspec.inspect.type_info(annotation)):
            raise build_unknown_name_error("value", str(value), choices, name) from None
        reason = str(error).replace("`", "").replace(" | null", "").replace("Expected", "expected")
        raise InputError(f"{name} = {format_value(value)}: {reason}") from None


def _list_choices(info: msgspec.inspect.Type) -> list[str]:
    """Return the values of a Literal type, which may be optional, or none for any other type."""
    if isinstance(info, msgspec.inspect.Metadata):
        return _list_choices(info.type)
    if isinstance(info, msgspec.inspect.UnionType):
        members = [part for part in info.types if not isinstance(part, msgspec.inspect.NoneType)]
        return _list_choices(members[0]) if len(members) == 1 else []
    return list(map(str, info.values)) if isinstance(info, msgspec.inspect.LiteralType) else []
