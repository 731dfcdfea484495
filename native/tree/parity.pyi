from islands._native.tree.cases import CaseEvaluator
from islands._native.tree.interpreter import TreeInterpreter

class ParityEvaluator(CaseEvaluator):
    def __init__(
        self,
        interpreter: TreeInterpreter,
        set_sizes: tuple[int, int, int],
        resample_interval: int,
        needs_case_errors: bool,
        input_count: int,
        is_boolean: bool,
        max_nodes: int,
    ) -> None: ...
