from enum import IntEnum

from islands._native.core.kind import Kind
from islands.genomes.cells.settings import CellsSettings

class Operator(IntEnum):
    # Python names no other member.
    OPERATOR_COUNT = ...

class CellsOperators(Kind):
    def __init__(
        self,
        settings: CellsSettings,
        initial_genome: bytes,
        orders: int,
        probabilities: list[float],
    ) -> None: ...
    def measure_genealogical_distance(self, first: bytes, second: bytes) -> int | None: ...
