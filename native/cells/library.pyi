from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from islands._native.cells.grid import CellGrid

class ModuleLibrary:
    module_count: int
    def __init__(
        self, literals: Sequence[int], literal_costs: Sequence[float], is_one_row: bool
    ) -> None: ...
    def set_columns(
        self,
        plain_operands: Sequence[tuple[int, int, int]],
        directed_operands: Sequence[tuple[int, int, int]],
    ) -> None: ...

class FeatureSet:
    def __init__(
        self, library: ModuleLibrary, grid: CellGrid, inputs: NDArray[np.int16], step_count: int
    ) -> None: ...
    def add_module(
        self,
        template: bytes,
        is_colour: bool,
        is_directed: bool,
        arguments: Sequence[int],
        cost: float,
    ) -> int: ...
    def find_range(self, variable: int, background: int) -> tuple[int, int]: ...
