"""Converts what user code returns to numbers, so that no missing value reads as one."""

import math
import numbers
import sys
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
PLAIN_NUMBER_TYPES = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.bool_])
SEQUENCE_TYPES = list, tuple, deque
# Deeper lists are not a result, and may contain themselves.
MAX_DIMENSIONS = 8


def convert_to_floats(value: Any, depth: int = 0) -> Floats:
    """Convert a real number, or an array or nested list of them, to an array of the same shape.

    A masked or missing value becomes NaN, and one beyond the range of a double becomes infinite.
    Raises TypeError or ValueError for anything else: None, text, complex numbers, ragged lists.
    """
    if type(value) is np.ndarray:
        array = value
    elif type(value) in PLAIN_NUMBER_TYPES:
        return np.array(convert_to_float(value))
    elif isinstance(value, SEQUENCE_TYPES):
        return _convert_sequence(value, depth)
    else:
        array = _convert_to_array(value)
    if array.dtype.kind == "O":
        items = [_convert_object(item) for item in array.flat]
        return np.array(items, float).reshape(array.shape)
    if array.dtype.itemsize <= 8:
        return array.astype(float, casting="same_kind")
    with np.errstate(over="ignore"):
        return array.astype(float, casting="same_kind")


def convert_to_float(value: Any) -> float:
    """Convert one real number, of any type or array shape, as `convert_to_floats` does."""
    if type(value) in PLAIN_NUMBER_TYPES:
        try:
            return float(value)
        except OverflowError:
            return math.inf
    return convert_to_floats(value).item()


def convert_to_indices(value: Any, count: int, low: int, stop: int) -> NDArray[np.integer] | None:
    """Return `value` as `count` integers in [low, stop), or None if it is anything else."""
    try:
        indices = np.asarray(value)
    except (TypeError, ValueError):
        return None
    if indices.shape != (count,) or indices.dtype.kind not in "iu" or np.any(_get_mask(value)):
        return None
    return indices if low <= indices.min() <= indices.max() < stop else None


def _convert_sequence(items: Any, depth: int) -> Floats:
    if PLAIN_NUMBER_TYPES.issuperset(map(type, items)):
        try:
            return np.array(items, float)
        except OverflowError:
            pass
    if depth >= MAX_DIMENSIONS:
        raise ValueError(f"more than {MAX_DIMENSIONS} dimensions")
    # np.array would drop the masks of the items.
    return np.array([convert_to_floats(item, depth + 1) for item in items])


def _get_mask(value: Any) -> Any:
    """Return the mask of a NumPy or Astropy masked array, or False."""
    return getattr(value, "mask", False) if isinstance(value, np.ndarray) else False


def _convert_to_array(value: Any) -> NDArray[Any]:
    """Return a plain array, with NaN in place of masked values."""
    if isinstance(value, bytearray | memoryview) and memoryview(value).format == "B":
        raise TypeError("bytes are not numbers")
    try:
        array = np.asanyarray(value)
    except (TypeError, RuntimeError):
        # Tensors refuse the conversion if they are on a GPU or carry gradients.
        if not hasattr(value, "tolist"):
            raise TypeError(f"{type(value).__name__} is not an array") from None
        array = np.asarray(value.tolist())
    mask = _get_mask(array)
    if mask is False or array.dtype.kind not in "biufO":
        return np.asarray(array)
    return np.where(mask, math.nan, np.asarray(array))


def _convert_object(value: Any) -> float:
    if isinstance(value, np.ndarray | np.generic):
        return convert_to_float(value)
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return math.nan
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    if is_complex or not hasattr(value, "__float__") or isinstance(value, str):
        raise TypeError(f"{type(value).__name__} is not a real number")
    try:
        return float(value)
    except OverflowError:
        return math.inf
