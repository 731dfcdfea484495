"""Deterministic, evenly spaced subsampling."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def sample_indices(length: int, max_count: int) -> list[int]:
    """Return up to `max_count` evenly spaced indices, from 0 to `length - 1`."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(int).tolist()


def sample_items(items: Sequence[Item], max_count: int) -> list[Item]:
    """Return up to `max_count` evenly spaced items, from the first to the last."""
    return [items[index] for index in sample_indices(len(items), max_count)]
