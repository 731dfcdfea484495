"""Builds cell problems, and develops their genomes in the oracle."""

import numpy as np

from islands.config.experiment import Experiment, load_experiment
from islands.loading.components import ExperimentComponents


def load_components(name, **sections):
    """Return the components of a built-in experiment, with some settings overridden."""
    overrides = {
        f"{section}.{key}": value
        for section, settings in sections.items()
        for key, value in settings.items()
    }
    return ExperimentComponents(load_experiment(name).apply_overrides(overrides))


def create_problem(name, genome=None, **settings):
    sections = {"problem": {"name": name, **settings}, "genome": genome or {}}
    return ExperimentComponents(Experiment.from_sections(sections)).problem


def search_best_individual(components, evaluation_count, seed=1):
    """Run one island, until it has a solution or has made `evaluation_count` evaluations."""
    search_loop = components.scheme.create_search_loop(
        components.problem.create_evaluator(), seed, 0
    )
    search_loop.halts_when_solved = True
    search_loop.advance(evaluation_count, evaluation_count)
    return search_loop.best_individual.get_individual(0)


def evaluate_text(problem, text):
    return problem.create_evaluator().evaluate(problem.kind.native, problem.kind.parse_genome(text))


def record_cells(oracle, step_count):
    """Step the oracle, and return its cells after each step."""
    states = []
    for _ in range(step_count):
        oracle.step()
        states.append(oracle.cells)
    return np.array(states)
