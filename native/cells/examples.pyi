from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from islands._native.cells.grid import CellGrid
from islands._native.cells.library import FeatureSet, ModuleLibrary
from islands._native.core.evaluator import Evaluator

class ExampleBatch:
    def __init__(
        self,
        grid: CellGrid,
        inputs: NDArray[np.int16],
        targets: NDArray[np.int16],
        example_indices: NDArray[np.int32],
        step_count: int,
        hold: int = 0,
        features: FeatureSet | None = None,
    ) -> None: ...
    def count_errors(self, genome: bytes) -> int: ...

class SynchronyBatch(ExampleBatch):
    def __init__(
        self,
        grid: CellGrid,
        inputs: NDArray[np.int16],
        example_indices: NDArray[np.int32],
        step_count: int,
        seed: int,
    ) -> None: ...

class ExampleSet:
    cell_count: int
    def __init__(self, batches: Sequence[ExampleBatch], library: ModuleLibrary) -> None: ...
    def count_errors(self, genome: bytes) -> int: ...

class ExampleEvaluator(Evaluator):
    def __init__(self, examples: ExampleSet, case_count: int, takes_samples: bool) -> None: ...
