"""Reads archives: `Run`, exports, comparisons and reports.

The scikit-learn estimators are documented under this package, and are re-exported here.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from islands.estimators import SymbolicClassifier, SymbolicRegressor

__all__ = ["SymbolicClassifier", "SymbolicRegressor"]


def __getattr__(name: str) -> Any:
    # Imported lazily, because every rank imports this package and scikit-learn is slow to load.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("islands.estimators"), name)
