from islands._native.core.evaluator import Evaluator
from islands._native.core.kind import Kind
from islands._native.core.search_loop import SearchLoop

class AnnealingLoop(SearchLoop):
    temperature: float
    gene_penalty: float
    def __init__(
        self,
        kind: Kind,
        evaluator: Evaluator,
        seed: int,
        island: int,
        size: int,
        temperature: float,
        gene_penalty: float,
        lineage_timeout: int = 0,
        champion_restart_share: float = 0,
    ) -> None: ...
