"""Defines how a fitness function is called, and what its results and exceptions mean."""

import functools
import itertools
import math
import reprlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from islands._native.core.population import Population
from islands.errors import IslandsError
from islands.genomes import GenomeKind
from islands.user_code.loader import UserFunction
from islands.user_code.results import Floats, convert_to_float, convert_to_floats

NO_ERRORS = np.empty((0, 0))


@dataclass
class FitnessFunction:
    """A user's function, with the settings that say how to call it and interpret its results.

    Attributes:
        user_function: The function.
        kind: The genome kind, which creates the phenotypes that the function takes.
        signs: For each objective, 1 to maximise it or -1 to minimise it.
        case_count: The number of per-case errors that the function returns.
        is_batched: Whether it takes a sequence of phenotypes, and returns a result for each.
        solving_score: The engine score (higher is better) that solves the problem.
        validation_count: For a noisy function, the number of fixed seeds on which a new best
            individual is validated. 0 if it is deterministic.
        resample_interval: For a noisy function, the number of evaluations that share a seed.
        timeout: The time limit of one evaluation in seconds, or None.
        ignores_errors: Whether an exception fails only its evaluation, and not the run.
        should_warn: Whether to print the next ignored exception.
        is_held_out: Whether this is the held-out function, which gets other random numbers.
    """

    user_function: UserFunction
    kind: GenomeKind[Any]
    signs: tuple[float, ...]
    case_count: int
    is_batched: bool
    solving_score: float
    validation_count: int
    resample_interval: int
    timeout: float | None
    ignores_errors: bool
    should_warn: bool
    is_held_out: bool = False
    # The last case seed, its generator, and that generator's initial state.
    _generator_cache: tuple[int, np.random.Generator, Any] | None = field(default=None, init=False)

    @property
    def objective_count(self) -> int:
        """The number of objective costs that an individual stores: 0 for a single objective."""
        return len(self.signs) if len(self.signs) > 1 else 0

    def load_function(self) -> Callable[..., Any]:
        """Load the user's code, and return the callable for an evaluator."""
        function = self.user_function.function
        return functools.partial(_call_batched, function) if self.is_batched else function

    def get_generator(self, case_seed: int) -> np.random.Generator:
        """Return a generator in the initial state for `case_seed`."""
        if self._generator_cache and self._generator_cache[0] == case_seed:
            _, generator, initial_state = self._generator_cache
            bit_generator: Any = generator.bit_generator
            # Resetting the state is ten times faster than seeding, but does not undo `spawn`.
            if not bit_generator.seed_seq.n_children_spawned:
                bit_generator.state = initial_state
                return generator
        generator = np.random.default_rng([self.is_held_out, case_seed])
        self._generator_cache = case_seed, generator, generator.bit_generator.state
        return generator

    def convert_result(self, result: Any, batch: Population, slot: int) -> Floats:
        """Convert the function's result for batch[slot] to a row, as `convert_batch_result`."""
        return self._build_rows(result, (), batch, slot, slot + 1)[0]

    def convert_batch_result(self, result: Any, batch: Population, start: int, stop: int) -> Floats:
        """Convert the function's result for batch[start:stop].

        Returns:
            An array of shape (stop - start, 1 + case_count + objective_count). Each row has the
            engine score, the errors and the objective costs. If any of them is not finite, the
            score is -infinity.

        Raises:
            IslandsError: `result` has the wrong type or shape.
        """
        return self._build_rows(result, (stop - start,), batch, start, stop)

    def _build_rows(
        self, result: Any, shape: tuple[int, ...], batch: Population, start: int, stop: int
    ) -> Floats:
        try:
            values, errors = self._split_result(result, shape)
        except (TypeError, ValueError, RuntimeError):
            raise self.build_error(
                self._describe_mismatch(result, shape), batch, start, stop
            ) from None
        rows = np.empty((stop - start, 1 + self.case_count + self.objective_count))
        rows[:, 0] = values[:, 0] * self.signs[0] + 0.0
        if self.case_count:
            rows[:, 1 : 1 + self.case_count] = errors
        if self.objective_count:
            rows[:, 1 + self.case_count :] = 0.0 - values * self.signs
        # count_nonzero is several times faster than `all` on a small array.
        if np.count_nonzero(finite := np.isfinite(rows)) != finite.size:
            rows[~finite.all(axis=1), 0] = -math.inf
        return rows

    def _split_result(self, result: Any, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Return the objectives and the errors, each with a row per genome.

        `shape` is () for one genome and (count,) for a batch. Raises TypeError or ValueError.
        """
        try:
            return self._split_arrays(result, shape)
        except (TypeError, ValueError):
            if not shape and not math.isfinite(convert_to_float(result)):
                # A single NaN fails the evaluation, whatever shape a success would have.
                return np.full((1, len(self.signs)), math.nan), np.full(
                    (1, self.case_count), math.nan
                )
            if not (isinstance(result, list) and (len(result),) == shape):
                raise
        # A list of single results, as `pool.map` gives.
        values, errors = zip(*(self._split_result(item, ()) for item in result), strict=True)
        return np.concatenate(values), np.concatenate(errors)

    def _split_arrays(self, result: Any, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        goal_count = len(self.signs)
        if not self.case_count:
            return _convert_to_table(result, shape, goal_count), NO_ERRORS
        if isinstance(result, tuple) and len(result) == 2:
            errors = convert_to_floats(result[1])
            if errors.ndim > len(shape):
                values = _convert_to_table(result[0], shape, goal_count)
                return values, _convert_to_table(errors, shape, self.case_count)
        if self.signs != (-1,):
            raise ValueError("errors without a score are valid only for one minimised objective")
        errors = _convert_to_table(result, shape, self.case_count)
        # cumsum adds from left to right. The order in which `sum` adds depends on the CPU.
        with np.errstate(all="ignore"):
            return errors.cumsum(axis=1)[:, -1:], errors

    def _describe_mismatch(self, result: Any, shape: tuple[int, ...]) -> str:
        expected = (
            f"{self.objective_count} numbers, one per goal" if self.objective_count else "a number"
        )
        errors = f"{self.case_count} errors"
        if shape:
            expected, errors = (
                f"{part} for each of {shape[0]} phenotypes" for part in (expected, errors)
            )
        if self.case_count:
            expected = f"a pair ({expected}; {errors})"
            if not self.objective_count:
                expected += ', or with goal = "minimize" the errors alone'
        elif not self.objective_count and not shape and _has_several_numbers(result):
            expected += ". To return more, set problem.cases or give problem.goal a list"
        actual = reprlib.repr(result)
        if hasattr(result, "shape") and hasattr(result, "dtype") and result.shape:
            actual = f"an array of {result.dtype} with the shape {tuple(result.shape)}"
        advice = "" if _has_several_numbers(result) else " For a failed evaluation, return NaN."
        return f"returned {actual}, but must return {expected}.{advice}"

    def handle_exception(
        self, error: BaseException, batch: Population, start: int, stop: int
    ) -> None:
        """Handle an exception that the function raised for batch[start:stop].

        Raises:
            IslandsError: Unless `ignores_errors` is set.
        """
        function = self.user_function
        if not self.ignores_errors:
            if stop - start > 1:
                self._isolate_failure(error, batch, start, stop)
            raise self.build_error(
                f"failed:\n{function.format_error(error)}", batch, start, stop
            ) from None
        if self.should_warn:
            self.should_warn = False
            print(
                f"islands: {function.display_name} failed, which counts as a failed evaluation. "
                f"Only this first exception is shown.\n{function.format_error(error)}",
                file=sys.stderr,
            )

    def _isolate_failure(
        self, batch_error: BaseException, batch: Population, start: int, stop: int
    ) -> None:
        """Call the function on each genome of a failed batch, and raise for the first to fail."""
        for slot in range(start, stop):
            case_seed = int(batch.records["case_seed"][slot])
            extra_arguments = [self.get_generator(case_seed)] if self.validation_count else []
            try:
                self.load_function()(
                    self.kind.create_phenotypes(batch, slot, slot + 1), *extra_arguments
                )
            except BaseException as error:
                if error.__context__ is batch_error:
                    error.__context__ = None
                self.handle_exception(error, batch, slot, slot + 1)

    def build_error(
        self, description: str, batch: Population, start: int, stop: int
    ) -> IslandsError:
        """Return an error with `description`, the genome batch[start], and how to resume."""
        genome_label = "The genome" if stop - start == 1 else f"The first genome of {stop - start}"
        remedy = "islands.run(..., resume=True, rescore=True)"
        if not self.user_function.is_pickled:
            remedy = "`islands resume RUN --rescore`"
        return IslandsError(
            f"{self.user_function.display_name} {description}\n\n{genome_label}:\n"
            f"{self.kind.format_genome(batch.get_genome_bytes(start)).rstrip()}\n\n"
            f"Once it is fixed, {remedy} continues from the last checkpoint."
        )


def _convert_to_table(values: Any, shape: tuple[int, ...], column_count: int) -> Floats:
    """Return `values` with a row per genome. Axes of length 1 may be added or left out."""
    array, expected_shape = convert_to_floats(values), (*shape, column_count)
    if array.shape != (shape if column_count == 1 else expected_shape) and (
        array.squeeze().shape != tuple(length for length in expected_shape if length != 1)
    ):
        raise ValueError(f"expected the shape {expected_shape}, not {array.shape}")
    return array.reshape(-1, column_count)


def _has_several_numbers(result: Any) -> bool:
    try:
        return convert_to_floats(result).size > 1
    except (TypeError, ValueError):
        return False


def _call_batched(function: Callable[..., Any], phenotypes: Any, *arguments: Any) -> Any:
    """Consume a lazy result, such as that of `executor.map`, as part of the call."""
    count = len(phenotypes)
    result = function(phenotypes, *arguments)
    return list(itertools.islice(result, count + 1)) if isinstance(result, Iterator) else result
