import mmap

from islands._native.core.evaluator import Evaluator
from islands._native.core.population import Population
from islands.evaluation.fitness_function import FitnessFunction

class SharedResultBuffer:
    row_count: int
    is_call_in_progress: bool
    is_deadline_exceeded: bool
    def __init__(self, memory: mmap.mmap, row_length: int) -> None: ...
    @staticmethod
    def compute_size(row_count: int, row_length: int) -> int: ...
    def clear(self) -> None: ...
    def record_aborted_call(self) -> None: ...

class FunctionEvaluator(Evaluator):
    error_count: int
    row_length: int
    result_buffer: SharedResultBuffer | None
    def __init__(self, fitness: FitnessFunction) -> None: ...

class InProcessEvaluator(FunctionEvaluator):
    def score_population(
        self, population: Population, count: int, halts_when_solved: bool
    ) -> None: ...

class BufferEvaluator(FunctionEvaluator):
    consumed_count: int
    available_count: int
    def fetch_results(self, batch: Population, start: int, stop: int) -> None: ...
    def truncate_at_first_failure(self) -> None: ...

def kill_group_on_close(pipe_descriptor: int) -> None: ...
