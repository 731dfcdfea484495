import numpy as np
from numpy.typing import NDArray

from islands._native.core.evaluator import Evaluator
from islands._native.push.code import Language

class StructureEvaluator(Evaluator):
    def __init__(self, language: Language, size: int, compares_order: bool) -> None: ...

class ExamplesEvaluator(Evaluator):
    def __init__(
        self,
        language: Language,
        inputs: NDArray[np.uint64],
        outputs: NDArray[np.float64],
        stacks: NDArray[np.int32],
        tolerance: float,
        penalty: float,
    ) -> None: ...
