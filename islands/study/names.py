"""Validates condition names, which must be usable as directory names on any file system."""

import re
import unicodedata
from collections.abc import Iterable

from islands.errors import InputError
from islands.study.directory import RESERVED_NAMES

MAX_NAME_LENGTH = 60
NAME_PATTERN = re.compile(rf"[^\W_](?:[\w.,=+ -]{{0,{MAX_NAME_LENGTH - 2}}}[\w+-])?")


def normalize_name(name: str) -> str:
    """Return the form in which a case-insensitive file system compares `name`."""
    return unicodedata.normalize("NFKC", name).casefold()


def is_valid_name(name: str) -> bool:
    """Return whether `name` can name a condition's directory."""
    return bool(NAME_PATTERN.fullmatch(name)) and normalize_name(name) not in RESERVED_NAMES


def check_names(names: Iterable[str]) -> None:
    """Raise InputError if a name is invalid, or if two names could share a directory."""
    seen_names: dict[str, str] = {}
    for name in names:
        normalized = normalize_name(name)
        if normalized in RESERVED_NAMES:
            raise InputError(f"the name {name!r} is reserved in a study directory. Choose another.")
        if not is_valid_name(name):
            raise InputError(
                f"the condition {name!r} cannot name a directory. Begin with a letter or a digit, "
                f"and use up to {MAX_NAME_LENGTH} letters, digits, inner spaces and _ - + = . ,"
            )
        if seen_names.setdefault(normalized, name) != name:
            raise InputError(
                f"the conditions {seen_names[normalized]!r} and {name!r} would share a directory "
                "on some file systems. Rename one."
            )
