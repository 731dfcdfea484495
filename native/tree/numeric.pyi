from enum import IntEnum

from islands._native.tree.cases import CaseEvaluator
from islands._native.tree.interpreter import TreeInterpreter

class SequenceTask(IntEnum):
    SUM = ...
    MAXIMUM = ...
    RANGE = ...
    VARIATION = ...

class NumericEvaluator(CaseEvaluator):
    def __init__(
        self,
        interpreter: TreeInterpreter,
        set_sizes: tuple[int, int, int],
        resample_interval: int,
        needs_case_errors: bool,
        tolerance: float,
        max_sequence_length: int = 0,
    ) -> None: ...

class QuadraticEvaluator(NumericEvaluator): ...

class SequenceEvaluator(NumericEvaluator):
    task: SequenceTask
