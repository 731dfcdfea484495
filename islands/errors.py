"""Errors that are reported as one message, without a traceback."""

import contextlib
import difflib
import errno
from collections.abc import Iterable, Iterator

# How Python and the dynamic loader report an exhausted address space, other than by MemoryError.
OUT_OF_MEMORY_MESSAGES = (
    "can't start new thread",
    "failed to map segment",
    "Cannot allocate memory",
)


class IslandsError(Exception):
    """An operation failed. The message names the cause."""

    exit_status = 1


class InputError(IslandsError):
    """An argument, a setting or an input file is invalid."""

    exit_status = 2


class OutOfMemoryError(IslandsError, MemoryError):
    """A memory allocation failed."""


def translate_error(error: BaseException) -> IslandsError | None:
    """Return a one-line error for an environment failure, or None for a programming error."""
    if isinstance(error, IslandsError):
        return error
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (
            isinstance(error, RuntimeError | ImportError)
            and any(message in str(error) for message in OUT_OF_MEMORY_MESSAGES)
        )
    ):
        detail = next((f" ({line.strip()})" for line in str(error).splitlines()[::-1] if line), "")
        return OutOfMemoryError(
            f"out of memory{detail}. Give the job more memory, or use a smaller population, "
            "genome or input."
        )
    if isinstance(error, RecursionError):
        return InputError("an input is nested too deeply: Python's recursion limit was reached")
    if isinstance(error, OSError) and error.strerror:
        return IslandsError(f"{error.filename}: " * bool(error.filename) + error.strerror)
    return None


@contextlib.contextmanager
def translate_errors() -> Iterator[None]:
    """Raise the result of `translate_error` in place of any exception that has one."""
    try:
        yield
    except Exception as error:
        if (translated := translate_error(error)) and translated is not error:
            raise translated from error
        raise


def build_unknown_name_error(
    category: str, name: str, choices: Iterable[str], location: str = ""
) -> InputError:
    """Return the error for a `name` that is not among `choices`, suggesting the closest one.

    Args:
        category: What the name should identify, such as "scheme".
        name: The name that the user gave.
        choices: The valid names.
        location: Where the name occurs, such as a file or a section.
    """
    names = sorted(choices)
    name_by_lowercase = {choice.lower(): choice for choice in names}
    if matches := difflib.get_close_matches(name.lower(), name_by_lowercase, n=1):
        hint = f"Did you mean {name_by_lowercase[matches[0]]!r}?"
    else:
        hint = f"Choose from: {', '.join(names)}."
    return InputError(f"unknown {category} {name!r}{location and ' in ' + location}. {hint}")
