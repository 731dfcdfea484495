"""Finds and replaces the file names in settings, which may have the form "file.py:function"."""

from collections.abc import Iterator, Mapping
from typing import Any


def find_strings(value: Any) -> Iterator[str]:
    """Yield every string value in nested tables and lists."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_strings(item)


def find_file_names(value: Any) -> set[str]:
    """Return the strings in nested settings that may be file names."""
    return {name for text in find_strings(value) for name in (text, text.rpartition(":")[0])}


def rename_files(value: Any, names: Mapping[str, str]) -> Any:
    """Return a copy of nested settings in which each key of `names` is replaced by its value."""
    if isinstance(value, dict):
        return {key: rename_files(item, names) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rename_files(item, names) for item in value]
    if isinstance(value, str):
        file, _, function = value.rpartition(":")
        return f"{names[file]}:{function}" if file in names else names.get(value, value)
    return value
