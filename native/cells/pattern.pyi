import numpy as np
from numpy.typing import NDArray

from islands._native.cells.grid import CellGrid
from islands._native.core.evaluator import Evaluator

class PatternGrower:
    scenario_count: int
    def __init__(
        self,
        grid: CellGrid,
        target: NDArray[np.integer],
        start: tuple[int, int],
        scenarios: NDArray[np.int32],
        wound_sites: NDArray[np.int32],
        shape_weight: float,
        is_any_step: bool,
    ) -> None: ...
    def evaluate_scenarios(self, genome: bytes) -> list[tuple[bool, float]]: ...

class PatternGuide:
    def __init__(
        self, forced: PatternGrower, real: PatternGrower, colour_test_probability: float
    ) -> None: ...

class GrowthTable:
    def __init__(self, grower: PatternGrower, table_grid: CellGrid) -> None: ...

class PatternEvaluator(Evaluator):
    def __init__(
        self, grower: PatternGrower, guide: PatternGuide | GrowthTable | None, takes_samples: bool
    ) -> None: ...
