"""Parses TOML files and `--set` assignments, within limits on their size and nesting."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from islands.config.files import decode_utf8, read_file
from islands.config.values import MAX_NESTING_DEPTH, build_nesting_error, convert_value
from islands.errors import InputError

MAX_TOML_BYTES = 16 << 20
TOML_STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\"]++|"(?!""))*+"{0,5}|"(?:\\.|[^\\"\n]++)*+"?'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
DEEP_DOTTED_KEY = re.compile(rf"(?:\.[\w \t-]++){{{MAX_NESTING_DEPTH}}}")


def read_toml(path: Path) -> dict[str, Any]:
    """Return the contents of a TOML file. Dates and times become text. Raises InputError."""
    text = re.sub("\r\n?", "\n", decode_utf8(read_file(path, MAX_TOML_BYTES), str(path)))
    try:
        return _parse_toml(text, str(path))
    except tomllib.TOMLDecodeError as error:
        location = _describe_location(text, str(error))
        raise InputError(f"{path} is not valid TOML: {error}{location}") from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `key=value` assignments. A value that is not valid TOML is an unquoted string."""
    settings = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise InputError(f"--set {assignment:.80}: expected key=value")
        try:
            settings[key] = _parse_toml(f"value = {text}", f"--set {key}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def _parse_toml(text: str, name: str) -> dict[str, Any]:
    """Raises TOMLDecodeError for invalid syntax, and InputError if a limit is exceeded."""
    # tomllib takes quadratic time and memory in the length of a dotted key.
    if DEEP_DOTTED_KEY.search(TOML_STRING_OR_COMMENT.sub("_", text)):
        raise build_nesting_error(name)
    try:
        document: dict[str, Any] = convert_value(tomllib.loads(text), name)
    except RecursionError:
        raise build_nesting_error(name) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise InputError(f"{name} has an integer of more than 64 bits") from None
    return document


def _describe_location(text: str, message: str) -> str:
    """Quote the line of a syntax error, and name a character there that only resembles ASCII."""
    if not (match := re.search(r"line (\d+), column (\d+)", message)):
        return ""
    line, index = text.split("\n")[int(match[1]) - 1], int(match[2]) - 1
    description = f": {line[max(index - 60, 0) : index + 40]!r}"
    if not (character := line[index : index + 1]).isascii():
        description += f". Replace the {unicodedata.name(character, 'control character')} there."
    return description
