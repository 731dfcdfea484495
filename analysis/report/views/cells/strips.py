"""Development for print: rows of frames, or space-time diagrams."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from islands.analysis.report.page import Grid
from islands.analysis.report.views.cells.development import FrameSequence
from islands.analysis.report.views.cells.tiles import Tile, draw_tiles, split_rows

FRAMES_PER_ROW = 8
DIAGRAMS_PER_ROW = 5


def select_frames(cells: NDArray[np.uint8]) -> list[int]:
    """Return the last frame, and evenly spaced ones from those in which the cells still change."""
    last = len(cells) - 1
    first_constant = np.flatnonzero((cells != cells[last]).any(axis=(1, 2))).max(initial=-1) + 1
    end = min(max(first_constant, FRAMES_PER_ROW - 2), last)
    frames = np.linspace(0, end, FRAMES_PER_ROW - (end < last)).round().astype(int).tolist()
    return sorted({*frames, last})


def create_frame_tiles(panel: Grid, sequence: FrameSequence) -> list[Tile]:
    """Return one row of a panel's frames, each with its step as the title."""
    return [Tile(sequence.labels[frame], panel, frame) for frame in select_frames(sequence.cells)]


def draw_variables(figure: Figure, panels: Sequence[Grid], sequence: FrameSequence) -> None:
    """Draw a row of frames for each panel."""
    first, *others = (create_frame_tiles(panel, sequence) for panel in panels)
    rows = [first, *([tile._replace(title="") for tile in row] for row in others)]
    draw_tiles(figure, rows, FRAMES_PER_ROW, [panel.title.replace(", ", "\n") for panel in panels])


def draw_diagrams(figure: Figure, panels: Sequence[Grid], sequence: FrameSequence) -> None:
    """Draw the space-time diagrams of a one-dimensional organism side by side."""
    column_count = min(max(len(panels), 3), DIAGRAMS_PER_ROW)
    rows = split_rows([Tile(panel.title, panel) for panel in panels], column_count)
    draw_tiles(figure, rows, column_count, [f"← steps 0 to {sequence.steps[-1]}"] * len(rows))
