from enum import IntEnum

import numpy as np

from islands._native.core.evaluator import Evaluator
from islands._native.tree.interpreter import TreeInterpreter

class Task(IntEnum):
    SUM = ...
    MAXIMUM = ...
    RANGE = ...
    VARIATION = ...

class CaseEvaluator(Evaluator):
    def evaluate_held_out(self, genome: bytes) -> float | None: ...
    def solves_held_out(self, genome: bytes) -> bool: ...

class NumericEvaluator(CaseEvaluator):
    def __init__(
        self,
        machine: TreeInterpreter,
        counts: tuple[int, int, int],
        redraw: int,
        keeps_errors: bool,
        tolerance: float,
        longest: int = 0,
    ) -> None: ...
    def validation_cases(self) -> np.ndarray: ...

class Quadratic(NumericEvaluator): ...

class Sequence(NumericEvaluator):
    task: Task
