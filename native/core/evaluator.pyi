from collections.abc import Callable, Sequence, Set

from islands._native.core.kind import Kind
from islands._native.core.population import Population
from islands._native.core.search_loop import SearchLoop
from islands.errors import IslandsError
from islands.individual import Individual

class EvaluationCancelled(IslandsError): ...

class Evaluator:
    case_count: int
    objective_count: int
    score_resolution: float
    estimated_nanoseconds: float
    resample_interval: int
    validation_count: int
    solving_score: float
    is_batched: bool
    work_count: int
    timed_out_ids: list[int]
    forced_timeout_ids: Set[int] | None
    def prepare_advance(self, search_loop: SearchLoop, goal: int, limit: int) -> None: ...
    def wait(self, seconds: float) -> None: ...
    def close(self) -> None: ...
    def score_slot(self, batch: Population, slot: int, best_score: float) -> None: ...
    def evaluate(
        self,
        kind: Kind,
        genome: bytes,
        should_cancel: Callable[[], bool] = ...,
        companions: Sequence[bytes] = (),
    ) -> Individual: ...
