from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from islands._native.core.evaluator import Evaluator
from islands.genomes.critter import GridOffset
from islands.problems.critters import CrittersSettings

MAX_POPULATION: int
MAX_TICKS: int

class WorldStream(IntEnum):
    SEARCH = 0
    VALIDATION = 1
    HELD_OUT = 2
    DISPLAY = 3

class SiteContent(IntEnum):
    NOTHING = 0
    SCENT = 1
    TRAIL = 2
    FOOD = 3
    STARVED = 4
    CRITTER = 5

class WorldEvaluator(Evaluator):
    def __init__(
        self,
        settings: CrittersSettings,
        effects: Sequence[tuple[GridOffset, GridOffset | None, int]],
        critter_count: int,
        max_length: int,
    ) -> None: ...
    def evaluate_held_out(self, genome: bytes) -> float: ...
    def simulate_lifetimes(self, genomes: list[bytes], world_count: int) -> NDArray[np.int32]: ...
    def record_frames(
        self, genomes: list[bytes], world_index: int, ticks: Sequence[int]
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
