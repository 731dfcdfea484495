"""Reads the input files of an experiment, within a size limit."""

import os
from pathlib import Path

from islands.config.arguments import format_value
from islands.errors import InputError

MAX_INPUT_BYTES = 1 << 30
READ_BLOCK_BYTES = 1 << 16


def read_file(path: Path, max_bytes: int = MAX_INPUT_BYTES) -> bytes:
    """Return the contents of a file or pipe. Raises InputError if it is unreadable or too large."""
    try:
        with path.open("rb") as file:
            # A pipe or a device reports a size of 0, so the bytes are also counted as they arrive.
            blocks: list[bytes] = []
            reported_size, read_size = os.fstat(file.fileno()).st_size, 0
            while max(reported_size, read_size) <= max_bytes:
                if not (block := file.read(max(reported_size - read_size, READ_BLOCK_BYTES))):
                    return b"".join(blocks)
                blocks.append(block)
                read_size += len(block)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot read {format_value(str(path))}: {error}") from None
    raise InputError(f"{path} is larger than the limit of {max_bytes >> 20:,} MiB")


def read_if_exists(path: Path) -> bytes | None:
    """Return the contents of a file, or None if it is missing, unreadable or too large."""
    try:
        return read_file(path)
    except InputError:
        return None


def decode_utf8(data: bytes, name: str) -> str:
    """Decode a file whose format prescribes UTF-8, such as TOML, and drop any byte-order mark.

    Data files may have any encoding, which `islands.data.text` detects.
    """
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
