from enum import IntEnum

from islands._native.core.evaluator import Evaluator
from islands._native.core.kind import Kind
from islands._native.core.search_loop import SearchLoop
from islands._native.selection.methods import Selection

class RateSchedule(IntEnum):
    FIXED = 0
    DECAYING = 1
    ADAPTIVE = 2
    EVOLVING = 3

class Replacement(IntEnum):
    WORST = 0
    TOURNAMENT = 1
    RANDOM = 2

class GeneticLoop(SearchLoop):
    selection: Selection
    elite_count: int
    crossover_probability: float
    mutation_probability: float
    has_exclusive_operators: bool
    children_per_mating: int
    mutation_scale: float
    pending_count: int
    def __init__(
        self, kind: Kind, evaluator: Evaluator, seed: int, island: int, size: int, uses_pareto: bool
    ) -> None: ...
    def set_rate_schedule(
        self, schedule: RateSchedule, min_scale: float, max_scale: float, decay: float
    ) -> None: ...
    def find_extreme_slots(self, count: int, sign: int) -> list[int]: ...

class GenerationalLoop(GeneticLoop):
    rescores_elite: bool

class SteadyStateLoop(GeneticLoop):
    batch_size: int
    replacement: Replacement

class RandomSearchLoop(SearchLoop): ...
