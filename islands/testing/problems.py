"""The contract checks of a problem."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence

import msgspec

from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.testing.support import create_drifting_loop, list_genomes, require_condition

GENOME_COUNT = 8


def check_repeatability(components: ExperimentComponents) -> None:
    """A result depends neither on the evaluator object nor on earlier evaluations."""
    genomes = _create_genomes(components)
    forward = _evaluate_genomes(components, genomes)
    backward = _evaluate_genomes(components, genomes[::-1])[::-1]
    for first, second in zip(forward, backward, strict=True):
        require_condition(
            (first.reported_score, first.solved) == (second.reported_score, second.solved),
            f"this genome scored {first.reported_score!r} and then {second.reported_score!r}:\n"
            f"{components.kind.format_genome(first.genome)}",
        )


def check_scores(components: ExperimentComponents) -> None:
    """Some random genome has a score, and the user's score follows `maximize`."""
    problem = components.problem
    individuals = _evaluate_genomes(components, _create_genomes(components))
    scores = [
        individual.reported_score
        for individual in individuals
        if individual.reported_score > -math.inf
    ]
    require_condition(scores, f"the evaluation of all {GENOME_COUNT} random genomes failed")
    user_scores = [problem.to_user_score(score) for score in sorted(scores)]
    require_condition(
        user_scores == sorted(user_scores, reverse=not problem.maximize),
        f"from worst to best the scores are {user_scores}, but maximize is {problem.maximize}",
    )
    require_condition(math.isnan(problem.to_user_score(-math.inf)), "a failure must show as NaN")


def check_summary_fields(components: ExperimentComponents) -> None:
    """The summary fields are strings."""
    fields = components.problem.get_summary_fields(_create_genomes(components)[0])
    require_condition(
        all(isinstance(text, str) for item in fields.items() for text in item),
        f"get_summary_fields returned {fields!r}",
    )


def check_stored_experiment(components: ExperimentComponents) -> None:
    """The settings and files that an archive stores describe the same problem."""
    sections = msgspec.json.decode(msgspec.json.encode(components.resolve_config()))
    restored = ExperimentComponents(dataclasses.replace(components.experiment, sections=sections))
    genomes = _create_genomes(components)
    with contextlib.closing(restored.problem):
        require_condition(
            restored.resolve_config() == components.resolve_config(),
            "the resolved settings change when they are resolved again",
        )
        expected, actual = (
            [individual.reported_score for individual in _evaluate_genomes(instance, genomes)]
            for instance in (components, restored)
        )
    require_condition(actual == expected, f"the scores {expected} become {actual}")


def _create_genomes(components: ExperimentComponents) -> list[bytes]:
    return list_genomes(create_drifting_loop(components.kind))[:GENOME_COUNT]


def _evaluate_genomes(
    components: ExperimentComponents, genomes: Sequence[bytes]
) -> list[Individual]:
    with contextlib.closing(components.problem.create_evaluator()) as evaluator:
        return [evaluator.evaluate(components.kind.native, genome) for genome in genomes]


PROBLEM_CHECKS = (check_repeatability, check_scores, check_summary_fields, check_stored_experiment)
