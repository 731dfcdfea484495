"""Converts the arguments of the Python API to built-in types, or raises InputError.

A NumPy scalar or zero-dimensional array is accepted for the corresponding built-in value.
"""

import contextlib
import numbers
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

from islands.errors import InputError


def unwrap_scalar(value: Any) -> Any:
    """Return the built-in value of a NumPy scalar or zero-dimensional array, or else `value`."""
    if getattr(value, "shape", None) != ():
        return value
    # For a long double, `item` returns the NumPy scalar again.
    item = value.item()
    return float(item) if isinstance(item, numbers.Real) and hasattr(item, "shape") else item


@overload
def convert_integer(value: None, name: str) -> None: ...
@overload
def convert_integer(value: float, name: str) -> int: ...
def convert_integer(value: Any, name: str) -> int | None:
    """Return the parameter `name` as an int. It may be a whole float such as 1e6, or None."""
    if value is None:
        return None
    number = unwrap_scalar(value)
    if isinstance(number, numbers.Number) and not isinstance(number, bool):
        with contextlib.suppress(TypeError, ValueError, ArithmeticError):
            if (integer := int(number)) == number and abs(integer) < 2**63:  # type: ignore[call-overload]
                return int(integer)
    raise build_type_error(name, value, "a whole number of at most 63 bits")


def convert_boolean(value: Any, name: str) -> bool:
    """Return the parameter `name` as a bool. It may be 0, 1 or None, but not text."""
    flag = unwrap_scalar(value)
    if flag is None or (isinstance(flag, int) and flag in (0, 1)):
        return bool(flag)
    raise build_type_error(name, value, "True or False")


def convert_path(value: Any, name: str) -> Path:
    """Return the parameter `name` as a Path."""
    with contextlib.suppress(TypeError):
        if "\0" not in (text := os.fsdecode(value)):
            return Path(str(text))
    raise build_type_error(name, value, "a path")


def convert_mapping(value: Any, name: str) -> dict[str, Any]:
    """Return the parameter `name` as a dict with text keys. None gives an empty dict."""
    if value is None:
        return {}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {str.__str__(key): item for key, item in value.items()}
    raise build_type_error(name, value, "a dict with text keys")


def build_type_error(name: str, value: Any, expected: str) -> InputError:
    """Return the error for a parameter or setting whose value has the wrong type."""
    return InputError(f"{name} = {format_value(value)}: expected {expected}")


def format_value(value: Any) -> str:
    """Return a repr of one line and bounded length, however large or nested the value is."""
    formatter = reprlib.Repr()
    formatter.maxlevel, formatter.maxstring, formatter.maxother = 3, 80, 80
    try:
        return " ".join(formatter.repr(value).splitlines())
    except ValueError:
        # `repr` raises this for an integer of thousands of digits.
        return f"<{type(value).__name__}>"
