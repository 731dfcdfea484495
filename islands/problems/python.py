"""Problems that a Python function scores, for the phenotypes of any genome kind."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from islands import launcher
from islands._native.core.evaluator import EvaluationCancelled, Evaluator
from islands._native.function_evaluators import InProcessEvaluator
from islands.config.durations import parse_duration
from islands.config.experiment import Experiment
from islands.config.files import read_if_exists
from islands.config.settings import Settings, SettingsT
from islands.errors import InputError, build_unknown_name_error
from islands.evaluation.fitness_function import FitnessFunction
from islands.evaluation.subprocess_evaluator import (
    POLL_INTERVAL_SECONDS,
    SharedWorker,
    SubprocessEvaluator,
    is_stop_requested,
)
from islands.evaluation.worker import Worker
from islands.individual import Individual
from islands.problems import Problem
from islands.user_code.directory import localize_experiment
from islands.user_code.loader import UserFunction

SIGN_BY_GOAL = {"maximize": 1.0, "maximise": 1.0, "minimize": -1.0, "minimise": -1.0}
MAX_OBJECTIVES = 64
# How many stored individuals are evaluated again to explain a replay mismatch.
MISMATCH_SAMPLE_SIZE = 8


class PythonSettings(Settings, frozen=True):
    function: Annotated[str, Meta(description="Your fitness function, as 'file.py:function'.")]
    goal: Annotated[
        str | tuple[str, ...],
        Meta(description='"maximize" or "minimize". For several objectives, a list of these.'),
    ] = "maximize"
    solved_at: Annotated[
        float | None, Meta(description="A score this good solves the problem. Default: none does.")
    ] = None
    batch: Annotated[
        bool, Meta(description="The function takes many phenotypes, and returns a score for each.")
    ] = False
    cases: Annotated[
        int,
        Meta(ge=0, le=1_000_000, description="How many per-case errors the function also returns."),
    ] = 0
    held_out: Annotated[
        str | None,
        Meta(description="A function that scores the final best individual on held-out data."),
    ] = None
    held_out_solved_at: Annotated[
        float | None,
        Meta(description="What `held_out` must reach for a solution to count. Default: solved_at."),
    ] = None
    noisy: Annotated[
        bool, Meta(description="The function takes a seeded NumPy generator as second argument.")
    ] = False
    validation: Annotated[
        int,
        Meta(ge=1, le=1_000_000, description="If noisy: fixed seeds that validate each new best."),
    ] = 16
    redraw: Annotated[
        int,
        Meta(ge=1, le=2**53, description="If noisy: evaluations that share one seed."),
    ] = 16
    timeout: Annotated[
        str | float | None, Meta(description='An evaluation fails after this long, such as "30s".')
    ] = None
    on_error: Annotated[
        Literal["stop", "fail"],
        Meta(description="Whether an exception stops the run, or only fails its evaluation."),
    ] = "stop"
    data: Annotated[
        tuple[str, ...],
        Meta(description="Files that the function reads, to be archived and checked on resume."),
    ] = ()
    worker: Annotated[
        bool,
        Meta(description="Call the function in a separate process. Turn it off for a debugger."),
    ] = True


class CallableProblem(Problem[SettingsT]):
    """The base class of problems that a Python callable scores.

    It provides the worker process, timeouts, noise, per-case errors and held-out scoring. A
    subclass's constructor sets `kind`, and then calls `configure_evaluation`.

    Attributes:
        options: How the function is called.
        fitness: The fitness function.
        fitness_functions: `fitness`, followed by the held-out function if there is one.
    """

    runs_user_code = True
    _shared_worker: SharedWorker | None = None

    def configure_evaluation(
        self, options: PythonSettings, function: UserFunction, held_out: UserFunction | None
    ) -> None:
        """Set the functions that score genomes, without loading them.

        Args:
            options: How to call them.
            function: The fitness function.
            held_out: The held-out function. It returns one number, unless it is `function` or
                `options` gives both the same name.

        Raises:
            InputError: `options` is invalid, or a file in `options.data` cannot be read.
        """
        if options.timeout is not None and not options.worker:
            raise InputError(
                "problem.timeout needs problem.worker = true, since only a process can be killed"
            )
        for name in options.data:
            self.experiment.read_file(name)
        signs = _parse_goal(options.goal)
        timeout = options.timeout
        self.options = options
        self.maximize = signs[0] > 0
        self.objective_signs = signs if len(signs) > 1 else ()
        self.fitness = FitnessFunction(
            function,
            self.kind,
            signs,
            case_count=options.cases,
            is_batched=options.batch,
            solving_score=math.inf if options.solved_at is None else signs[0] * options.solved_at,
            validation_count=options.validation if options.noisy else 0,
            resample_interval=options.redraw if options.noisy else 0,
            timeout=None if timeout is None else parse_duration(timeout, "problem.timeout"),
            ignores_errors=options.on_error == "fail",
            should_warn=launcher.get_rank() == 0,
        )
        self.fitness_functions = [self.fitness]
        self._held_out_fitness = None
        if held_out:
            fitness = replace(self.fitness, user_function=held_out, is_held_out=True)
            if held_out is not function and options.held_out != options.function:
                fitness = replace(fitness, signs=signs[:1], case_count=0)
            self._held_out_fitness = fitness
            self.fitness_functions.append(fitness)

    def get_preferred_scheme(self) -> str | None:
        # The default scheme would make batches of one, and would use only the first objective.
        return "generational" if self.options.batch or self.objective_signs else None

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        if self.objective_signs and scheme in ("generational", "steady-state"):
            return {"selection": "pareto"}
        return super().get_search_defaults(scheme, user_settings)

    def run_startup_checks(self) -> None:
        self._check_data_files()
        if not self.options.worker:
            for fitness in self.fitness_functions:
                fitness.load_function()
            return
        worker = self._get_shared_worker().worker
        while not is_stop_requested() and not worker.ensure_loaded(POLL_INTERVAL_SECONDS):
            pass

    def close(self) -> None:
        if self._shared_worker:
            self._shared_worker.worker.close()

    def create_evaluator(self) -> Evaluator:
        return self._create_function_evaluator(self.fitness)

    def evaluate_held_out(self, genome: bytes) -> float | None:
        if self._held_out_fitness:
            with contextlib.suppress(EvaluationCancelled):
                score = self._evaluate_genome(self._held_out_fitness, genome)
                if score > -math.inf:
                    return self.to_user_score(score)
        return None

    def passes_held_out(self, genome: bytes, held_out: float | None) -> bool:
        if not self._held_out_fitness:
            return True
        sign = self.fitness.signs[0]
        target = self.options.held_out_solved_at
        min_score = self.fitness.solving_score if target is None else sign * target
        return held_out is not None and sign * held_out >= min_score

    def explain_mismatch(self, individuals: Sequence[Individual]) -> str:
        name = self.fitness.user_function.display_name
        advice = (
            "It must depend only on its arguments. "
            "For random numbers, set problem.noisy and use the generator that it is then given."
        )
        individual_by_genome = {
            individual.genome: individual
            for individual in individuals
            if individual.reported_score > -math.inf
        }
        for individual in list(individual_by_genome.values())[:MISMATCH_SAMPLE_SIZE]:
            stored_score = individual.reported_score
            score = self._evaluate_genome(self.fitness, individual.genome)
            if score != stored_score:
                return (
                    f"The cause: {name} is not repeatable. It gave individual {individual.id} the "
                    f"score {self.to_user_score(stored_score)!r} in the run, and gives it "
                    f"{self.to_user_score(score)!r} now. {advice}"
                )
        return f"Unless the archive is damaged, {name} is not repeatable. {advice}"

    def _get_shared_worker(self) -> SharedWorker:
        if not self._shared_worker:
            name = self.fitness.user_function.display_name
            self._shared_worker = SharedWorker(Worker(self.experiment, self.worker_module, name))
        return self._shared_worker

    def _create_function_evaluator(self, fitness: FitnessFunction) -> Evaluator:
        if self.options.worker:
            return SubprocessEvaluator(fitness, self._get_shared_worker())
        return InProcessEvaluator(fitness)

    def _evaluate_genome(self, fitness: FitnessFunction, genome: bytes) -> float:
        with contextlib.closing(self._create_function_evaluator(fitness)) as evaluator:
            return evaluator.evaluate(self.kind.native, genome).reported_score

    def _check_data_files(self) -> None:
        """Raise InputError unless the declared files on disk equal the experiment's copies."""
        local_experiment = localize_experiment(self.experiment)
        for name in self.options.data:
            path = local_experiment.resolve_path(name)
            if read_if_exists(path) != self.experiment.read_file(name):
                raise InputError(
                    f"{path} is missing or has changed, and "
                    f"{self.fitness.user_function.display_name} reads it from disk. "
                    "`islands export RUN experiment` writes out the stored copy."
                )


class FunctionProblem(CallableProblem[PythonSettings]):
    """The problem "python", whose functions are named by its settings."""

    settings_type = PythonSettings
    supported_kinds = ()

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        self.choose_kind()
        settings = self.settings
        function = UserFunction(experiment, settings.function)
        held_out = UserFunction(experiment, settings.held_out) if settings.held_out else None
        self.configure_evaluation(settings, function, held_out)


def _parse_goal(goal: str | tuple[str, ...]) -> tuple[float, ...]:
    """Return the sign of each objective in problem.goal."""
    names = [goal] if isinstance(goal, str) else goal
    if not 1 <= len(names) <= MAX_OBJECTIVES:
        raise InputError(
            f"problem.goal must list from 1 to {MAX_OBJECTIVES} goals, not {len(names)}"
        )
    for name in names:
        if name.lower() not in SIGN_BY_GOAL:
            raise build_unknown_name_error("goal", name, ["maximize", "minimize"], "[problem]")
    return tuple(SIGN_BY_GOAL[name.lower()] for name in names)
