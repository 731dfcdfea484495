"""Rescores a few genomes, to detect a fitness function that is noisy or has changed.

A function can read files, hosts and random numbers that the experiment does not declare, so
calling it again is the only way to find out whether stored scores still hold.
"""

import contextlib
import logging
import math
import time
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from islands._native.core.evaluator import EvaluationCancelled, Evaluator
from islands._native.core.search_loop import SearchLoop
from islands.errors import IslandsError
from islands.genomes import GenomeKind
from islands.individual import Individual

# Differences below these fractions are rounding errors. They allow for single precision.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-6
# A large constant offset must not hide a change, so the tolerance is also limited to this
# fraction of the range of the known scores, down to the precision of a double.
MAX_RANGE_FRACTION, MIN_RELATIVE_TOLERANCE = 1e-3, 1e-12
# Once a check has taken this long, it omits the evaluations that are optional.
OPTIONAL_EVALUATION_SECONDS = 2.0
# How many times a genome is scored after a mismatch, to distinguish noise from a change.
MIN_REPEAT_COUNT, MAX_REPEAT_COUNT = 2, 5


class EvaluatorFactory(Protocol):
    """The part of a problem that the checker uses."""

    @property
    def kind(self) -> GenomeKind[Any]: ...

    def create_evaluator(self) -> Evaluator: ...


class Probe(NamedTuple):
    """A genome with the results that it got earlier, or on another host."""

    genome: bytes
    # The reported score and, where they are known, the per-case errors and the objectives' costs.
    values: list[float]

    @classmethod
    def from_individual(cls, individual: Individual) -> "Probe":
        return cls(individual.genome, [individual.reported_score, *array("d", individual.errors)])


class Mismatch(NamedTuple):
    """The first of a probe's values that was not reproduced."""

    # 0 for the reported score.
    value_index: int
    expected_value: float
    values: list[float]
    # Whether all of `values` agree, so that the function has changed and is not merely noisy.
    is_repeatable: bool
    # Whether every one of the evaluations solved the problem.
    is_solved: bool


class ConsistencyChecker:
    """Scores genomes outside the search, and counts the calls.

    Its methods raise `EvaluationCancelled` once `should_cancel` returns true.
    """

    def __init__(self, problem: EvaluatorFactory, should_cancel: Callable[[], bool]) -> None:
        self.problem = problem
        self.should_cancel = should_cancel
        self.evaluation_count = 0

    def create_random_genomes(self, count: int, seed: int) -> list[bytes]:
        """Return `count` genomes like those of an initial population."""
        kind = self.problem.kind.native
        population = SearchLoop(kind, Evaluator(), seed, 0, max(count, 1)).population
        return [population.get_genome_bytes(index) for index in range(count)]

    def compute_probes(self, genomes: Sequence[bytes]) -> list[Probe]:
        """Score the first genome, and the others while there is time."""
        probes, deadline = [], time.monotonic() + OPTIONAL_EVALUATION_SECONDS
        for genome in genomes:
            if not (individual := self._evaluate_genome(genome, 0)):
                break
            probes.append(Probe.from_individual(individual))
            if time.monotonic() > deadline:
                break
        return probes

    def find_mismatch(
        self, probes: Sequence[Probe], known_scores: Sequence[float]
    ) -> Mismatch | None:
        """Rescore the first probe, and the others while there is time. Return the first mismatch.

        `known_scores` are reported scores from the run, which give the scale of rounding errors.
        """
        deadline = time.monotonic() + OPTIONAL_EVALUATION_SECONDS
        for probe in probes:
            if not (individual := self._evaluate_genome(probe.genome, 0)):
                break
            if find_difference(probe, Probe.from_individual(individual), known_scores) is not None:
                mismatch = self._confirm_mismatch(probe, individual, known_scores, deadline)
                if mismatch:
                    return mismatch
            if time.monotonic() > deadline:
                break
        return None

    def _confirm_mismatch(
        self, probe: Probe, first: Individual, known_scores: Sequence[float], deadline: float
    ) -> Mismatch | None:
        """Evaluate a mismatched probe again, to distinguish a change from noise or a failure."""
        individuals = [first]
        while len(individuals) < (
            MAX_REPEAT_COUNT if time.monotonic() < deadline else MIN_REPEAT_COUNT
        ):
            individuals.append(self._evaluate_genome(probe.genome, len(individuals)) or first)
        # A timeout or a crash says nothing about the score, unless it happens every time.
        individuals = [
            individual for individual in individuals if individual.reported_score > -math.inf
        ] or individuals
        results = [Probe.from_individual(individual) for individual in individuals]
        indices = [find_difference(probe, result, known_scores) for result in results]
        index = min((index for index in indices if index is not None), default=None)
        if index is None:
            return None
        values = [result.values[index] for result in results]
        is_repeatable = is_same_value(min(values), max(values), [1.0] if index else known_scores)
        is_solved = all(individual.solved for individual in individuals)
        return Mismatch(index, probe.values[index], values, is_repeatable, is_solved)

    def _evaluate_genome(self, genome: bytes, repeat_index: int) -> Individual | None:
        """Return None if a batch function cannot score a small batch."""
        with contextlib.closing(self.problem.create_evaluator()) as evaluator:
            # Each repeat has other companions, so a score that depends on them shows as noise.
            has_companions = evaluator.is_batched and not evaluator.validation_count
            companions = self.create_random_genomes(
                has_companions * (1 + repeat_index), repeat_index
            )
            try:
                individual = evaluator.evaluate(
                    self.problem.kind.native, genome, self.should_cancel, companions
                )
            except IslandsError as error:
                if not has_companions or isinstance(error, EvaluationCancelled):
                    raise
                logging.getLogger("islands").warning(
                    "The fitness function fails on a batch of %d, so its scores are not verified.",
                    1 + len(companions),
                )
                return None
            self.evaluation_count += (evaluator.validation_count or 1) + len(companions)
        return individual


def find_difference(first: Probe, second: Probe, known_scores: Sequence[float]) -> int | None:
    """Return the index of the first value in which two probes differ by more than rounding."""
    for index, pair in enumerate(zip(first.values, second.values, strict=False)):
        if pair[0] != pair[1] and not is_same_value(*pair, [1.0] if index else known_scores):
            return index
    return None


def is_same_value(first: float, second: float, known_values: Sequence[float]) -> bool:
    """Return whether two values differ by no more than a rounding error."""
    return math.isclose(first, second, rel_tol=0, abs_tol=compute_tolerance(first, known_values))


def compute_tolerance(value: float, known_values: Sequence[float]) -> float:
    """Return the largest difference from `value` that counts as a rounding error."""
    if not math.isfinite(value):
        return 0.0
    finite_values = [value, *filter(math.isfinite, known_values)]
    value_range = max(finite_values) - min(finite_values) or math.inf
    return max(
        min(RELATIVE_TOLERANCE * abs(value), MAX_RANGE_FRACTION * value_range),
        MIN_RELATIVE_TOLERANCE * abs(value),
        # Near 0 the error of a sum follows the size of its terms, not that of the result.
        ABSOLUTE_TOLERANCE * min(max(map(abs, finite_values)), 1.0),
    )
