"""A ring of cells must settle on the colour that most of them began with."""

import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from islands._native.cells.examples import ExampleSet
from islands._native.cells.task import CurriculumEvaluator, TaskEvaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.errors import InputError
from islands.genomes.cells.layout import MAX_MESSAGES
from islands.problems.cellular import (
    Cases,
    CellsTask,
    IntegerArray,
    LossWeights,
    StableRandom,
    Steps,
)
from islands.problems.grids.settings import ANNEALING_DEFAULTS, GENOME_DEFAULTS
from islands.problems.grids.training import Canvas, build_example_set, list_ring_sizes

# With this range, and cells that update together, nothing travels more than three cells a step.
MAX_RANGE = 2
VALIDATION_COUNT, STARTS_PER_VALIDATION = 128, 16
STARTS_PER_CHUNK = 1000
STARTS_PER_SMALL_RING = 32
# The score that one bit of description length is worth.
SCORE_RESOLUTION = 0.0005


class DensitySettings(Settings, frozen=True):
    cells: Annotated[int, Meta(ge=3, le=9999, description="Cells in the ring: an odd number.")] = (
        149
    )
    steps: Annotated[
        Steps | None, Meta(description="Steps in which to settle. Default: twice the cells.")
    ] = None
    starts: Annotated[int, Meta(ge=2, le=100_000, description="Starts in an evaluation.")] = 32
    lean: Annotated[
        float,
        Meta(
            ge=0,
            lt=0.5,
            description="In training, the majority's fraction is up to this much above a half.",
        ),
    ] = 0.05
    redraw: Annotated[
        int, Meta(ge=1, le=2**53, description="Evaluations that share one draw of starts.")
    ] = 1000
    held_out: Annotated[
        int, Meta(ge=1, le=10_000_000, description="Held-out starts that judge the champion.")
    ] = 100_000


class Density(CellsTask[DensitySettings]):
    """A genome must pass smaller rings before it is run on the whole ring."""

    version = 2
    settings_type = DensitySettings
    toroidal = synchronous = True
    range_limits = (MAX_RANGE,) * MAX_MESSAGES
    # Two steps, so that a ring which blinks has not settled.
    hold = 2
    annealing_defaults = ANNEALING_DEFAULTS

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        cells = self.settings.cells
        if cells % 2 == 0:
            raise InputError(f"problem.cells = {cells} must be odd, so that there is a majority")
        self.shape, self.steps = (1, cells), max(self.settings.steps or 2 * cells, self.hold)
        self.check_size(self.settings.starts)
        self.choose_kind(**GENOME_DEFAULTS | {"colours": 2, "messages": 4, "max_genes": 128})
        self.require_setting("colours", 2, "the colours of a start")

    def create_evaluator(self) -> TaskEvaluator:
        evaluator = self.create_task_evaluator(
            SCORE_RESOLUTION, self.settings.redraw, VALIDATION_COUNT, CurriculumEvaluator
        )
        assert isinstance(evaluator, CurriculumEvaluator)
        evaluator.set_examples(self._example_set)
        return evaluator

    @functools.cached_property
    def small_rings(self) -> list[Canvas]:
        """Rings with unbiased starts, and with steps in proportion to their size."""
        canvases, count = [], STARTS_PER_SMALL_RING
        for index, size in enumerate(list_ring_sizes(self.shape[1])):
            cases = self._build_cases(StableRandom(2, size).draw_integers(2, count, 1, size))
            inputs, targets, indices = (
                np.moveaxis(np.broadcast_to(array, cases.cells.shape), 0, -1)
                for array in (cases.cells, cases.targets, np.arange(count)[:, None, None])
            )
            step_count = max(self.steps * size // self.shape[1], self.hold)
            arrays = inputs.astype(np.int16), targets.astype(np.int16), indices + index * count
            canvases.append(Canvas(*arrays, step_count, self.hold))
        return canvases

    @functools.cached_property
    def _example_set(self) -> ExampleSet:
        has_modules = min(self.kind.settings.registers, self.kind.settings.colour_registers) >= 32
        return build_example_set(
            self.small_rings,
            lambda canvas: self.create_grid(canvas.inputs.shape, STARTS_PER_SMALL_RING),
            has_modules,
        )

    def get_library_inputs(self) -> object:
        return self.shape, self.steps

    def draw_training_cases(self, case_seed: int) -> Cases:
        random = StableRandom(0, case_seed)
        if case_seed <= VALIDATION_COUNT:
            return self._build_cases(random.draw_integers(2, STARTS_PER_VALIDATION, *self.shape))
        # Each start comes with its complement, so that favouring one colour gains nothing.
        count, cells = self.settings.starts, self.shape[1]
        pair_count, max_excess = (count + 1) // 2, int(self.settings.lean * cells)
        one_counts = cells // 2 + 1 + random.draw_integers(max_excess + 1, pair_count, 1, 1)
        bits = 1 * (random.draw_permutations(pair_count, *self.shape) < one_counts)
        bits = np.stack([bits, 1 - bits], axis=1).reshape(-1, *self.shape)[:count]
        # Half of the score is for right cells, which gives a gradient towards settling.
        return self._build_cases(bits, LossWeights(1, 1, cells, 2 * cells * count))

    def iter_held_out_cases(self) -> Iterator[Cases]:
        for first in range(0, self.settings.held_out, STARTS_PER_CHUNK):
            count = min(STARTS_PER_CHUNK, self.settings.held_out - first)
            yield self._build_cases(StableRandom(1, first).draw_integers(2, count, *self.shape))

    def _build_cases(self, bits: IntegerArray, weights: LossWeights | None = None) -> Cases:
        majority = 2 * bits.sum(axis=-1, keepdims=True) > bits.shape[-1]
        targets = np.broadcast_to(1 + majority, bits.shape)
        weights = weights or LossWeights(0, 0, 1, len(bits))
        return Cases(1 + bits, targets, weights, abandon_margin=1.2)

    def compute_baselines(self) -> dict[str, float]:
        return {"always one colour": 0.5}
