from collections.abc import Callable

from islands._native.core.evaluator import Evaluator
from islands._native.regression.fitting import Fitter
from islands._native.tree.grammar import Grammar

class RegressionEvaluator(Evaluator):
    def __init__(
        self,
        grammar: Grammar,
        training: Fitter,
        validation: Fitter,
        tuning_steps: int,
        case_count: int,
        is_exact: Callable[[list[tuple[float, bytes]], float, int, float], bool] | None = ...,
        max_exact_loss: float = ...,
    ) -> None: ...
    def get_work_counts(self) -> tuple[int, int]: ...
    def compute_training_loss(self, genome: bytes) -> float: ...
    def measure_genome(self, genome: bytes) -> tuple[int, float, float]: ...
    def fit_terms(self, genome: bytes) -> tuple[list[tuple[float, bytes]], float]: ...
    def tune_genome(self, genome: bytes) -> bytes: ...
