"""From any start, all cells of a ring must come to change their colour in unison."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from islands._native.cells.examples import ExampleEvaluator, ExampleSet, SynchronyBatch
from islands._native.cells.grid import CellGrid
from islands._native.cells.library import ModuleLibrary
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.genomes.cells import Organism, ProgramEnvironment
from islands.genomes.cells.layout import HIDDEN_COLOUR, MAX_MESSAGES
from islands.picture import Picture
from islands.problems.cellular import CellsProblem, StableRandom
from islands.problems.density import MAX_RANGE
from islands.problems.grids.settings import (
    ANNEALING_DEFAULTS,
    DEFAULT_SHRINK_EVALUATIONS,
    DEFAULT_STOP,
    GENOME_DEFAULTS,
    ShrinkEvaluations,
)
from islands.problems.grids.training import COMMON_COST, list_ring_sizes

STARTS_PER_RING = 32
MIN_STEPS = 16
# Without target colours, variation cannot be directed by errors, and samples cells instead.
VARIATION_DEFAULTS = {"error_covering": 0.0, "error_refitting": 0.0, "gene_covering": 0.01}


class SynchronisationSettings(Settings, frozen=True):
    cells: Annotated[int, Meta(ge=3, le=9999, description="Cells in the largest ring.")] = 149
    held_out: Annotated[
        int, Meta(ge=1, le=100_000, description="Held-out starts that judge the champion.")
    ] = 1000
    shrink: ShrinkEvaluations = DEFAULT_SHRINK_EVALUATIONS


class Synchronisation(CellsProblem[SynchronisationSettings]):
    """Rings from small to large. See `SynchronyBatch` for the protocol."""

    settings_type = SynchronisationSettings
    annealing_defaults = ANNEALING_DEFAULTS
    default_stop = DEFAULT_STOP
    logged_fitness = "reported_score"

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        self.shape, self.steps = (1, self.settings.cells), _get_step_count(self.settings.cells)
        defaults = {"colours": 2, "registers": 2, "colour_registers": 2}
        self.choose_kind(**GENOME_DEFAULTS | VARIATION_DEFAULTS | defaults)
        self.require_setting("colours", 2, "the colours of a start")
        self.simplification_evaluations = self.settings.shrink

    def _create_grid(self, size: int, case_count: int) -> CellGrid:
        grid = self.kind.create_grid(1, size, cases=case_count, toroidal=True)
        grid.synchronous, grid.range_limits = True, bytes([MAX_RANGE] * MAX_MESSAGES)
        return grid

    def _create_batch(self, size: int, count: int, first_index: int, seed: int) -> SynchronyBatch:
        inputs = 1 + StableRandom(seed, first_index).draw_integers(2, 1, size, count)
        indices = np.broadcast_to(first_index + np.arange(count, dtype=np.int32), inputs.shape)
        grid = self._create_grid(size, count)
        return SynchronyBatch(grid, inputs.astype(np.int16), indices, _get_step_count(size), seed)

    @functools.cached_property
    def _rings(self) -> list[SynchronyBatch]:
        sizes = sorted({*list_ring_sizes(self.settings.cells), self.settings.cells})
        return [
            self._create_batch(size, STARTS_PER_RING, index * STARTS_PER_RING, 0)
            for index, size in enumerate(sizes)
        ]

    def create_evaluator(self) -> ExampleEvaluator:
        library = ModuleLibrary([1, 2], [COMMON_COST] * (HIDDEN_COLOUR + 1), is_one_row=True)
        case_count = len(self._rings) * STARTS_PER_RING * self.needs_case_errors
        examples = ExampleSet(self._rings, library)
        return ExampleEvaluator(examples, case_count, self.kind.settings.takes_samples)

    def evaluate_held_out(self, genome: bytes) -> float:
        """Return the fraction of held-out starts that synchronise, on the largest ring."""
        batches = (
            self._create_batch(self.settings.cells, 1, 0, seed)
            for seed in range(1, self.settings.held_out + 1)
        )
        return sum(not batch.count_errors(genome) for batch in batches) / self.settings.held_out

    def create_organism(self, genome: bytes) -> Organism:
        """Return a ring at the end of its asynchronous steps."""
        grid = self._create_grid(self.settings.cells, 1)
        grid.set_perturbation(0.5, 0)
        organism = Organism(self.kind, grid, genome, has_cases=False, seed=1)
        organism.reset(1 + StableRandom(1, 0).draw_integers(2, *self.shape))
        organism.step(self.settings.cells)
        grid.set_perturbation(1, 0)
        return organism

    def render_target(self) -> Picture:
        """Either colour will do, so no site is marked."""
        return Picture(np.zeros(self.shape, np.uint8), self.palette)

    def get_program_environment(self) -> ProgramEnvironment:
        return ProgramEnvironment(self.steps, toroidal=True, synchronous=True, max_range=MAX_RANGE)


def _get_step_count(cell_count: int) -> int:
    return max(2 * cell_count, MIN_STEPS)
