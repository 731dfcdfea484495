from islands._native.bits.kind import Bits
from islands._native.core.evaluator import Evaluator

class OneMaxEvaluator(Evaluator):
    def __init__(self, kind: Bits, has_cases: bool) -> None: ...

class WaveEvaluator(Evaluator):
    def __init__(self, kind: Bits, solving_value: float) -> None: ...
