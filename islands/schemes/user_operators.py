"""Calls a user's selection and variation functions, and validates their results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from islands._native.core.population import Population
from islands.errors import InputError, IslandsError
from islands.genomes import GenomeKind
from islands.user_code.loader import UserFunction
from islands.user_code.results import convert_to_indices


def call_user_selection(
    function: UserFunction, population: Population, count: int, seed: int
) -> NDArray[np.integer]:
    """Return the slots of `count` parents, as `function(scores, errors, count, rng)` selects them.

    Raises:
        IslandsError: The function fails, or returns anything else.
    """
    scores = population.records["score"].copy()
    errors = None
    if population.error_count:
        errors = np.where((scores == -np.inf)[:, None], np.inf, population.errors)
    result = function(scores, errors, count, np.random.default_rng(seed))
    if (slots := convert_to_indices(result, count, 0, population.size)) is None:
        raise IslandsError(
            f"{function.display_name} must return {count} whole numbers from 0 to "
            f"{population.size - 1}, but returned {_describe_value(result)}"
        )
    return slots


def call_user_variation(
    function: UserFunction, kind: GenomeKind[Any], genome: bytes, seed: int
) -> bytes:
    """Return the genome that `function(editable_genome, rng)` produces.

    Raises:
        IslandsError: The function fails, or returns no valid genome.
    """
    try:
        result = function(kind.to_editable(genome), np.random.default_rng(seed))
    except IslandsError as error:
        text = kind.format_genome(genome).rstrip()
        raise type(error)(f"{error}\nIt was given:\n{text}") from None
    try:
        return kind.from_editable(result)
    except InputError as error:
        raise IslandsError(
            f"{function.display_name} must return the varied genome: {error}"
        ) from None


def _describe_value(value: Any) -> str:
    if np.ma.is_masked(value):
        return f"an array with {np.ma.count_masked(value)} masked values"
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.size:
        return f"{value.dtype} of shape {value.shape}, from {value.min()} to {value.max()}"
    length_prefix = f"{len(value)} items: " if isinstance(value, list | tuple) else ""
    return f"{length_prefix}{value!r:.200}"
