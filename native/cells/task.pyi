from collections.abc import Callable

from islands._native.cells.examples import ExampleSet
from islands._native.cells.grid import CellGrid
from islands._native.core.evaluator import Evaluator
from islands.problems.cellular import Cases

class TaskEvaluator(Evaluator):
    def __init__(
        self,
        grid: CellGrid,
        step_count: int,
        hold: int,
        draw_cases: Callable[[int], Cases],
        score_resolution: float,
        resample_interval: int,
        validation_count: int,
        keeps_errors: bool,
        takes_samples: bool,
    ) -> None: ...
    def score_cases(self, genome: bytes, cases: Cases) -> float: ...

class CurriculumEvaluator(TaskEvaluator):
    def set_examples(self, examples: ExampleSet) -> None: ...
