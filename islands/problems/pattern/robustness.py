"""Measures how an organism withstands disturbances, whether or not it was trained for them."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from islands.problems.pattern import HELD_OUT_COUNT, Pattern, compute_organism_accuracy
from islands.problems.pattern.scenarios import Scenario
from islands.problems.pattern.target import MAX_SIDE

STEP_FACTOR, UPDATE_RATE, NOISE = 100, 0.5, 0.01
# A condition gets as many trials as fit into this many executions of a gene on a site.
MAX_WORK = 2 * 10**9
# How many times slower the kernel is if cells update one by one.
SEQUENTIAL_COST_FACTOR = 20


class Condition(NamedTuple):
    """A disturbance, and the trials that test it.

    Attributes:
        name: "steps", "wounds", "asynchrony", "noise" or "larger grid".
        description: Its parameters, in words.
        is_trained: Whether the search selected for this type of disturbance.
        problem: A copy of the problem, with the condition's grid, update rate and noise.
        scenarios: One for each trial.
    """

    name: str
    description: str
    is_trained: bool
    problem: Pattern
    scenarios: list[Scenario]


class RobustnessResult(NamedTuple):
    """The outcome of a condition's trials.

    Attributes:
        condition: What was tested.
        exact_count: The trials that are exact, as the problem defines it: in every held step and,
            where a state can repeat, permanently.
        accuracy: The mean of `compute_organism_accuracy` after the last step.
        median_cells: The last state of the trial with the median accuracy.
    """

    condition: Condition
    exact_count: int
    accuracy: float
    median_cells: NDArray[np.uint8]


def measure_robustness(problem: Pattern, genome: bytes) -> list[RobustnessResult]:
    """Return the result of each condition. The same arguments give the same results."""
    return [_measure_condition(item, genome) for item in _iterate_conditions(problem, genome)]


def create_wound_condition(problem: Pattern, genome: bytes) -> Condition:
    """Return held-out wounds, under the update rate and the noise that the problem has."""
    settings = problem.settings
    description = "ellipses and oblique cuts, at any time"
    description += f", with update_rate = {settings.update_rate:g}" * (settings.update_rate < 1)
    description += f", with noise = {settings.noise:g}" * (settings.noise > 0)
    variant = _copy_problem(problem)
    scenarios = _draw_scenarios(variant, genome, has_wounds=True)
    return Condition("wounds", description, settings.wounds > 0, variant, scenarios)


def _measure_condition(condition: Condition, genome: bytes) -> RobustnessResult:
    exact_flags, last_states = condition.problem.develop_scenarios(genome, condition.scenarios)
    states = list(last_states)
    target = condition.problem.visible_target
    accuracies = [compute_organism_accuracy(cells, target) for cells in states]
    median_index = np.argsort(accuracies, kind="stable")[(len(states) - 1) // 2]
    return RobustnessResult(
        condition, sum(exact_flags), float(np.mean(accuracies)), states[median_index]
    )


def _iterate_conditions(problem: Pattern, genome: bytes) -> Iterator[Condition]:
    settings = problem.settings
    yield _create_duration_condition(problem, genome)
    yield create_wound_condition(problem, genome)
    for name, description, is_trained, update_rate, noise in (
        ("asynchrony", f"update_rate = {UPDATE_RATE}", settings.update_rate < 1, UPDATE_RATE, 0),
        ("noise", f"noise = {NOISE}", settings.noise > 0, 1, NOISE),
    ):
        variant = _copy_problem(problem, update_rate=update_rate, noise=noise)
        scenarios = _draw_scenarios(variant, genome, has_wounds=False)
        yield Condition(name, description, is_trained, variant, scenarios)
    if min(problem.shape) < MAX_SIDE - 1:
        yield _create_size_condition(problem)


def _create_duration_condition(problem: Pattern, genome: bytes) -> Condition:
    """Judge every step from the first held one. Without a fixed point, `MAX_WORK` limits them."""
    steps, factor = problem.steps, STEP_FACTOR
    if not problem.create_organism(genome).settle(2 * steps):
        factor = min(max(_count_affordable_steps(problem, genome) // steps, 2), STEP_FACTOR)
    scenario = Scenario(factor * steps, (factor - 1) * steps + problem.hold)
    description = f"{factor} times as many: {scenario.step_count:,}"
    is_trained = not problem.settings.any_step
    return Condition("steps", description, is_trained, _copy_problem(problem), [scenario])


def _create_size_condition(problem: Pattern) -> Condition:
    """Surround the target with empty sites, to twice its height and width."""
    margins = [min((side + 1) // 2, (MAX_SIDE - side) // 2) for side in problem.shape]
    colours = np.pad(problem.connected_target.colours, [(margin, margin) for margin in margins])
    variant = _copy_problem(problem)
    variant.connected_target = problem.connected_target._replace(colours=colours)
    variant.shape = colours.shape[0], colours.shape[1]
    variant.start = problem.start[0] + margins[0], problem.start[1] + margins[1]
    description = f"{colours.shape[0]} × {colours.shape[1]} sites"
    scenario = Scenario(2 * problem.steps, problem.hold)
    return Condition("larger grid", description, False, variant, [scenario])


def _copy_problem(problem: Pattern, **settings: Any) -> Pattern:
    """Return a copy with other settings that shares the target, and judges the held steps."""
    variant = copy.copy(problem)
    variant.settings = structs.replace(problem.settings, any_step=False, **settings)
    return variant


def _draw_scenarios(problem: Pattern, genome: bytes, has_wounds: bool) -> list[Scenario]:
    """Return the first held-out scenarios: at least one, and as many as `MAX_WORK` allows."""
    source = dataclasses.replace(
        problem.scenario_source,
        has_wounds=has_wounds,
        update_rate=problem.settings.update_rate,
        is_perturbed=problem.settings.is_perturbed,
    )
    # One of each three scenarios has an early wound, and two have a late one.
    mean_step_count = sum(item.step_count for item in source.draw_scenarios(3, True)) // 3
    count = _count_affordable_steps(problem, genome) // mean_step_count
    return source.draw_scenarios(min(max(count, 1), HELD_OUT_COUNT), True)


def _count_affordable_steps(problem: Pattern, genome: bytes) -> int:
    unpacked = problem.kind.unpack(genome)
    # Divisions and messages cost about as much as a few genes.
    site_cost = 8 + sum(gene.copy_count for gene in unpacked.genes)
    site_cost *= 1 if unpacked.order == "together" else SEQUENTIAL_COST_FACTOR
    return MAX_WORK // (site_cost * problem.shape[0] * problem.shape[1])
