from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from islands._native.core.evaluator import Evaluator
from islands._native.core.kind import Kind
from islands._native.core.population import Population
from islands.individual import Individual, SearchState

ISLAND_LIMIT: int

class SearchLoop:
    kind: Kind
    evaluator: Evaluator
    population: Population
    offspring: Population
    best_individual: Population
    algorithm_state: NDArray[np.float64]
    halts_when_solved: bool
    improvements: list[tuple[int, int, int, float, int, bool]]
    evaluation_log: list[tuple[int, int, int, float, float, int]] | None
    variation_operator: Callable[[bytes, int], bytes] | None
    evaluation_count: int
    failure_count: int
    is_halted: bool
    unscored_count: int
    def __init__(
        self,
        kind: Kind,
        evaluator: Evaluator,
        seed: int,
        island: int,
        size: int,
        batch_size: int = 0,
        state_size: int = 0,
    ) -> None: ...
    def advance(self, count: int, limit: int) -> int: ...
    def take_operator_counts(self) -> list[tuple[int, int, int]]: ...
    def draw_uint64(self) -> int: ...
    def receive_donor(self, donor: bytes) -> None: ...
    def replace_individual(self, slot: int, individual: Individual) -> None: ...
    def invalidate_score(self, slot: int) -> None: ...
    def reinitialize_slot(self, slot: int, genome: bytes | None = None) -> None: ...
    def vary_in_place(self, slot: int) -> None: ...
    def take_census(self, slots: Iterable[int]) -> dict[int, list[Any]]: ...
    def contains_gene(self, gene_id: int) -> bool: ...
    def fill_digest(self, digest: Any) -> None: ...
    def save_state(self) -> SearchState: ...
    def restore_state(self, state: SearchState) -> None: ...
