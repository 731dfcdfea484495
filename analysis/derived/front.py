"""The Pareto front of a multi-objective run."""

import numpy as np
import pandas as pd

from islands._native.selection.pareto import compute_pareto_fitness
from islands.analysis.derived import formulas
from islands.analysis.run import Run
from islands.errors import InputError
from islands.problems.regression import Regression


def build_front_table(run: Run) -> pd.DataFrame:
    """Return the table `Run.front`: one row per distinct objective vector, best first."""
    problem, kind = run.components.problem, run.components.kind
    if isinstance(problem, Regression):
        return formulas.build_front_table(run)
    if not problem.objective_signs:
        raise InputError(f"{run.path} has no front, since its problem.goal is not a list of goals")
    signs = np.array(problem.objective_signs)
    individuals = [
        individual
        for state in run.read_checkpoint().get_search_states()
        for individual in (state.best_individual, *state.population)
        if individual.score > -np.inf
    ]
    # An individual's errors end with one cost per objective, for which lower is better.
    rows = [np.frombuffer(individual.errors)[-len(signs) :] for individual in individuals]
    costs, indices = np.unique(np.reshape(rows, (-1, len(signs))), axis=0, return_index=True)
    # Only non-dominated points have a non-negative Pareto fitness.
    is_nondominated = compute_pareto_fitness(costs) >= 0
    front = [individuals[index] for index in indices[is_nondominated]]
    columns = [f"objective_{index + 1}" for index in range(len(signs))]
    # Subtracting from 0.0 avoids negative zeros.
    frame = pd.DataFrame(0.0 - costs[is_nondominated] * signs, columns=columns)
    frame.insert(0, "id", [individual.id for individual in front])
    frame["text"] = [kind.format_genome(individual.genome).rstrip() for individual in front]
    return frame
