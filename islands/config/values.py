"""Converts the values of settings to the types that TOML and MessagePack share."""

import datetime
import decimal
import enum
import numbers
import os
import re
from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any

from islands.config.arguments import build_type_error
from islands.errors import InputError

# Of tables and lists, in a TOML file or in the value of a setting.
MAX_NESTING_DEPTH = 32
MAX_LIST_LENGTH = 16 << 20


def convert_value(value: Any, name: str, depth: int = 0) -> Any:
    """Return the value of the setting `name` as None, a bool, a number, text, a list or a dict.

    Raises InputError for another type, or for nesting deeper than `MAX_NESTING_DEPTH`.
    """
    if depth > MAX_NESTING_DEPTH:
        raise build_nesting_error(name)
    if isinstance(value, enum.Enum):
        value = value.value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | os.PathLike):
        text = str.__str__(os.fsdecode(value))
        if re.search("[\ud800-\udfff]", text):
            raise build_type_error(name, text, "valid Unicode text")
        return text
    if isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**64:
            raise build_type_error(name, value, "an integer of at most 64 bits")
        return int(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return {
            convert_value(key, name, depth + 1): convert_value(item, name, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, bytes | bytearray):
        if len(value) > MAX_LIST_LENGTH:
            raise build_type_error(name, value, f"at most {MAX_LIST_LENGTH:,} items")
        items = [convert_value(item, name, depth + 1) for item in value]
        # The order of a set differs between processes, and a seed must give one result.
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
    raise build_type_error(name, value, "a number, text, a path or a list")


def build_nesting_error(name: str) -> InputError:
    """Return the error for a setting or file that exceeds `MAX_NESTING_DEPTH`."""
    return InputError(f"{name} is nested more deeply than the limit of {MAX_NESTING_DEPTH} levels")
