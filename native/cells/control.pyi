from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from islands._native.cells.grid import CellGrid

class GridSampler:
    def __init__(self, seed: int) -> None: ...
    def advance(self, grid: CellGrid, step_count: int) -> None: ...
    def get_trace(self) -> bytes: ...

class Controller:
    def __init__(
        self,
        organism: object,
        grid: CellGrid,
        sampler: GridSampler | None,
        inputs: Sequence[tuple[int, int, int, int]],
        outputs: Sequence[tuple[int, int, int, int]],
        has_cases: bool,
    ) -> None: ...
    def __call__(self, values: ArrayLike, steps: int = 1) -> list[int] | NDArray[Any]: ...
