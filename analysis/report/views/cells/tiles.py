"""Draws rows of small pictures on one Axes, since laying out an Axes for each takes seconds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from islands.analysis.report import style
from islands.analysis.report.page import Grid

# In inches.
TILE_GAP, ROW_LABEL_WIDTH, MAX_TILE_HEIGHT = 0.07, 0.3, 1.7
# The height of a line of text in inches, for each point of its font size.
LINE_HEIGHT = 1.25 / 72


class Tile(NamedTuple):
    """One frame of a panel. `outline` is a mask of sites to draw a line around."""

    title: str
    panel: Grid
    frame: int = -1
    outline: NDArray[np.bool_] | None = None


def create_inch_axes(figure: Figure, height: float) -> Axes:
    """Set the figure's height, and fill it with Axes in inches from the top left corner."""
    figure.set_layout_engine("none")
    figure.set_figheight(height)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, figure.get_figwidth()), ylim=(height, 0))
    axes.set_axis_off()
    return axes


def split_rows(tiles: Sequence[Tile], column_count: int) -> list[Sequence[Tile]]:
    """Return rows of up to `column_count` tiles."""
    return [tiles[start : start + column_count] for start in range(0, len(tiles), column_count)]


def draw_tiles(
    figure: Figure,
    rows: Sequence[Sequence[Tile]],
    column_count: int,
    row_labels: Sequence[str] = (),
    font_size: float = 7,
) -> None:
    """Draw the rows across the figure's width, and set its height to fit them."""
    left = ROW_LABEL_WIDTH if row_labels else TILE_GAP / 2
    pitch = (figure.get_figwidth() - left) / column_count
    max_width = pitch - TILE_GAP
    heights = [
        [min(max_width / tile.panel.aspect, max(MAX_TILE_HEIGHT, max_width)) for tile in row]
        for row in rows
    ]
    title_heights = [
        max(len(tile.title.splitlines()) for tile in row) * font_size * LINE_HEIGHT + TILE_GAP
        for row in rows
    ]
    axes = create_inch_axes(figure, sum(title_heights) + sum(map(max, heights)) + TILE_GAP)
    top = 0.0
    for index, row in enumerate(rows):
        top += title_heights[index]
        for column, (tile, height) in enumerate(zip(row, heights[index], strict=True)):
            centre, width = left + column * pitch + max_width / 2, height * tile.panel.aspect
            _draw_tile(axes, tile, centre - width / 2, top, width, height)
            axes.text(centre, top - 0.025, tile.title, size=font_size, ha="center", va="bottom")
        if row_labels:
            position = left / 2, top + max(heights[index]) / 2
            axes.text(*position, row_labels[index], size=6.5, rotation=90, ha="center", va="center")
        top += max(heights[index])


def _draw_tile(
    axes: Axes, tile: Tile, left: float, top: float, width: float, height: float
) -> None:
    extent = left, left + width, top + height, top
    axes.imshow(tile.panel.get_pixels(tile.frame), extent=extent, aspect="auto")
    axes.add_artist(Rectangle((left, top), width, height, fill=False, ec=style.GREY, lw=0.4))
    if tile.outline is None:
        return
    mask = tile.outline
    segments = [
        [(column, row), (column + 1 - axis, row + axis)]
        for axis in (0, 1)
        for row, column in np.argwhere(np.diff(mask, axis=axis, prepend=False, append=False))
    ]
    site_size = width / mask.shape[1], height / mask.shape[0]
    lines = list(np.reshape(segments, (-1, 2, 2)) * site_size + (left, top))
    # A light line on a dark one is visible on any palette.
    for colour, line_width in ((style.BLACK, 1.6), (style.YELLOW, 0.8)):
        outline = LineCollection(lines, colors=colour, linewidths=line_width, capstyle="round")
        axes.add_collection(outline, autolim=False)
