"""Evolve multicellular programs on asynchronous MPI islands."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from islands.api import open, replay, resume, run
    from islands.errors import InputError, IslandsError

__version__ = "0.3.0"
__all__ = ["InputError", "IslandsError", "open", "replay", "resume", "run"]


def __getattr__(name: str) -> Any:
    # Import lazily: every rank imports this package, and most never use the API.
    if name not in __all__:
        raise AttributeError(f"module 'islands' has no attribute {name!r}")
    return getattr(importlib.import_module("islands.api"), name)
