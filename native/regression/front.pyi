from islands._native.core.evaluator import Evaluator
from islands._native.core.kind import Kind
from islands._native.core.search_loop import SearchLoop
from islands.individual import Individual

class FrontSearchLoop(SearchLoop):
    def __init__(
        self,
        kind: Kind,
        evaluator: Evaluator,
        seed: int,
        island: int,
        lineage_count: int,
        temperature: float,
        stagnation_limit: int,
    ) -> None: ...
    def insert_migrant(self, migrant: Individual) -> None: ...
