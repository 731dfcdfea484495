"""The formulas of a regression run: the recommended one, and the front of accuracy against size."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from islands.analysis.run import Run
from islands.errors import InputError
from islands.problems.regression import Regression
from islands.problems.regression.formula import Formula
from islands.problems.regression.result import FitResult

if TYPE_CHECKING:
    import pandas as pd

# The number of past champions that are candidates for a front that has to be recomputed.
MAX_CHAMPION_COUNT = 200


def get_problem(run: Run) -> Regression:
    """Return the run's problem. Raises InputError if the run is not a fit."""
    if not isinstance(problem := run.components.problem, Regression):
        raise InputError(f"{run.path} has no formula: it is not a run of `islands fit`")
    return problem


def load_result(run: Run) -> FitResult:
    """Return the stored result, or else compute it from the genomes in the archive."""

    def read_genomes() -> Iterator[bytes]:
        yield from (champion.genome for champion in run.sample_champions(MAX_CHAMPION_COUNT))
        individuals = run.read_checkpoint().get_scored_individuals()
        yield from (individual.genome for individual in individuals)

    return get_problem(run).load_result(run.genome, read_genomes())


def select_formula(run: Run, max_size: int | None) -> Formula:
    """Return the recommended formula, or the front's best formula of at most `max_size` nodes."""
    if max_size is None:
        return get_problem(run).load_result(run.genome).formula
    front = load_result(run).front
    if not (candidates := [point for point in front if point.size <= max_size]):
        raise InputError(f"the smallest formula of {run.path} has {front[0].size} nodes")
    return candidates[-1].formula


def build_front_table(run: Run) -> "pd.DataFrame":
    """Return the front, with one row per formula."""
    import pandas as pd

    result = load_result(run)
    rows = [
        (
            point.size,
            point.training,
            point.validation,
            index == result.recommended,
            str(point.formula),
        )
        for index, point in enumerate(result.front)
    ]
    return pd.DataFrame(rows, columns=["size", "training", "validation", "recommended", "formula"])
