from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from islands._native.core.population import Population
from islands._native.core.random import Random

class Scaling(IntEnum):
    NONE = 0
    WINDOWING = 1
    EXPONENTIAL = 2
    LINEAR = 3
    NORMALISATION = 4
    ADJUSTED = 5

class Selection:
    def sample_parents(
        self, population: Population, count: int, random: Random
    ) -> NDArray[np.int32]: ...

class TournamentSelection(Selection):
    def __init__(self, tournament_size: int) -> None: ...

class RankSelection(Selection):
    def __init__(self, pressure: float) -> None: ...

class RouletteSelection(Selection):
    def __init__(self, size: int, scaling: Scaling, slope: float, intercept: float) -> None: ...
    def compute_weights(self, scores: ArrayLike) -> list[float]: ...

class CallbackSelection(Selection):
    def __init__(self, function: Callable[[Population, int, int], NDArray[Any]]) -> None: ...
