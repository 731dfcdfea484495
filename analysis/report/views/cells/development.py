"""Develops a genome, and records a bounded number of its states as panels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from islands.analysis.report.page import Grid
from islands.analysis.report.page.animation import (
    MAX_FRAME_COUNT,
    add_empty_colour,
    sample_colormap,
)
from islands.analysis.sampling import sample_indices
from islands.genomes.cells import Organism
from islands.picture import Colour

# A larger grid is subsampled: every second site, or every third, and so on.
MAX_DISPLAYED_SIDE = 256
# The limit on the sites in all frames of one panel.
MAX_PANEL_SITES = 1 << 20
# The limit on the rows of a one-dimensional organism's space-time diagram.
MAX_DIAGRAM_ROWS = 600
# It is odd, so that a register's 0 has the middle shade.
SHADE_COUNT = 33


@dataclass(frozen=True)
class FrameSequence:
    """Subsampled states of one development.

    Attributes:
        steps: The step of each frame.
        cells: Colours, indexed [frame, row, column].
        variables: The values of messages and registers by name, indexed like `cells`.
    """

    steps: Sequence[int]
    cells: NDArray[np.uint8]
    variables: dict[str, NDArray[np.int16]]

    @property
    def labels(self) -> list[str]:
        """The label of each frame."""
        return [f"step {step}" for step in self.steps]


class DevelopmentRenderer:
    """Records developments on one grid.

    Args:
        create_organism: Returns a genome's organism before its first step.
        shape: The rows and columns of that organism's grid.
        step_count: The steps of a development.
        palette: The RGB colours of the cell colours from 1.
    """

    def __init__(
        self,
        create_organism: Callable[[bytes], Organism],
        shape: tuple[int, int],
        step_count: int,
        palette: Sequence[Colour],
    ) -> None:
        self.create_organism = create_organism
        self.shape = shape
        self.step_count = step_count
        self.colours = add_empty_colour(palette)
        self.is_one_dimensional = shape[0] == 1 < shape[1]

    def sample_steps(self, step_count: int) -> list[int]:
        """Return as many evenly spaced steps from 0 to `step_count` as one panel can hold."""
        max_count = MAX_DIAGRAM_ROWS if self.is_one_dimensional else MAX_FRAME_COUNT
        site_count = subsample_sites(np.empty(self.shape, bool)).size
        return sample_indices(step_count + 1, min(max_count, MAX_PANEL_SITES // site_count))

    def record_development(
        self, genome: bytes, step_count: int, register_indices: Sequence[int]
    ) -> FrameSequence:
        """Record the cells, and each message and listed numeric register that is ever nonzero."""
        organism, steps = self.create_organism(genome), self.sample_steps(step_count)
        cells, planes = [], []
        for _ in iterate_steps(organism, steps):
            registers = organism.registers[list(register_indices)] if register_indices else ()
            cells.append(subsample_sites(organism.cells))
            planes.append(subsample_sites(np.array([*organism.fields, *registers])))
        names = [f"m{index}" for index in range(len(organism.fields))]
        names += [f"r{index}" for index in register_indices]
        variables = zip(names, np.array(planes).swapaxes(0, 1), strict=False)
        return FrameSequence(
            steps, np.array(cells), {name: values for name, values in variables if values.any()}
        )

    def render_outcome(self, genome: bytes) -> Grid:
        """Return the last state or, in one dimension, the space-time diagram."""
        organism = self.create_organism(genome)
        if self.is_one_dimensional:
            return self.create_panel("", record_cells(organism, self.sample_steps(self.step_count)))
        organism.settle(self.step_count)
        return self.create_static_panel("", organism.cells)

    def create_static_panel(self, title: str, cells: NDArray[np.uint8]) -> Grid:
        """Return a panel with one frame."""
        return Grid(title, subsample_sites(cells)[None], self.colours)

    def create_panel(
        self, title: str, frames: NDArray[np.uint8], colours: Sequence[Colour] | None = None
    ) -> Grid:
        """Return an animated panel, by default in the colours of the cells."""
        colours = colours or self.colours
        if self.is_one_dimensional:
            return Grid(title, frames.swapaxes(0, 1), colours, 0.75, reveals_rows=True)
        return Grid(title, frames, colours)

    def create_panels(self, sequence: FrameSequence) -> list[Grid]:
        """Return a panel of the cells, and one of each recorded variable."""
        panels = [self.create_panel("cells", sequence.cells)]
        for name, values in sequence.variables.items():
            low, high = int(values.min()), int(values.max())
            if name.startswith("m"):
                # The square root makes the low end of a gradient visible.
                shades = np.ceil((SHADE_COUNT - 1) * np.sqrt(values.clip(0) / max(high, 1)))
                colormap = "viridis"
            else:
                magnitudes = np.ceil(SHADE_COUNT // 2 * np.abs(values / max(high, -low)))
                shades, colormap = SHADE_COUNT // 2 + np.sign(values) * magnitudes, "RdBu_r"
            colours = sample_colormap(colormap, SHADE_COUNT)
            title = f"{name}, {low} to {high}"
            panels.append(self.create_panel(title, shades.astype(np.uint8), colours))
        return panels


def subsample_sites(values: NDArray[np.generic]) -> NDArray:
    """Return a copy whose last two axes have at most `MAX_DISPLAYED_SIDE` sites, or one row."""
    row_count, column_count = values.shape[-2:]
    stride = 1 if row_count == 1 else math.ceil(max(row_count, column_count) / MAX_DISPLAYED_SIDE)
    return values[..., ::stride, ::stride].copy()


def iterate_steps(organism: Organism, steps: Sequence[int]) -> Iterator[int]:
    """Advance to each of the ascending `steps`, counted from the present state, and yield it."""
    for previous_step, step in zip([0, *steps], steps, strict=False):
        organism.settle(step - previous_step)
        yield step


def record_cells(organism: Organism, steps: Sequence[int]) -> NDArray[np.uint8]:
    """Return the subsampled cells at each of the ascending `steps`."""
    return np.array([subsample_sites(organism.cells) for _ in iterate_steps(organism, steps)])


def describe_errors(cells: NDArray[np.uint8], expected: NDArray[np.uint8]) -> str:
    """Return "exact", or the number of wrong sites."""
    error_count = np.count_nonzero(cells != expected)
    return f"{error_count:,} wrong" if error_count else "exact"
