"""Runs a program on an input grid. It needs none of the training pairs."""

from typing import Any

from numpy.typing import ArrayLike

from islands.genomes import GenomeKind
from islands.genomes.cells import CellsKind, Organism, ProgramEnvironment
from islands.problems.grids.task_files import Grid, convert_grid
from islands.problems.grids.training import get_training_step_count

# A prediction may take a step for each site, but no more than this many site-steps.
MAX_PREDICTION_WORK = 2 * 10**9


def create_input_organism(kind: GenomeKind[Any], genome: bytes, grid: Grid) -> Organism:
    """Return the organism with a cell of the input's colour on every site."""
    assert isinstance(kind, CellsKind)
    return kind.create_organism(genome, (grid.shape[0], grid.shape[1]), cells=grid)


def get_step_limit(grid: Grid, min_steps: int | None) -> int:
    """Return the steps after which a prediction is taken, if it has no fixed point."""
    affordable_steps = min(grid.size, MAX_PREDICTION_WORK // grid.size)
    return max(get_training_step_count(grid.shape), min_steps or 0, affordable_steps)


def predict_grid(
    kind: GenomeKind[Any], genome: bytes, grid: ArrayLike, min_steps: int | None
) -> Grid:
    """Return the colours on which the program settles. Raises InputError for a malformed grid."""
    checked = convert_grid(grid, "the grid")
    organism = create_input_organism(kind, genome, checked)
    organism.settle(get_step_limit(checked, min_steps))
    return organism.cells


def get_program_environment(min_steps: int | None) -> ProgramEnvironment:
    """Return the environment in which an exported program computes what `predict_grid` does."""
    steps = max(get_training_step_count((1, 1)), min_steps or 0)
    return ProgramEnvironment(steps, MAX_PREDICTION_WORK, zero_is_colour=True)
