"""Configures the axes that several sections share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from islands.analysis.report import style
from islands.analysis.report.series import RunSeries
from islands.archive.tables import RecordArray

# With more phase boundaries than this, only rescorings are marked.
MAX_PHASE_LINE_COUNT = 24


def set_time_axis(axes: Axes, series: RunSeries) -> None:
    """Make the x axis span the run. Data is in seconds, and labels are in a suitable unit."""
    unit_seconds, symbol = style.choose_time_unit(series.seconds)
    duration = series.seconds / unit_seconds
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, duration))
    ticks = ticks[ticks <= duration * 1.01]
    axes.set_xticks(ticks * unit_seconds, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(0, series.seconds * 1.01), xlabel=f"time ({symbol})")


def set_log_axis(axes: Axes, label: str) -> None:
    """Make the x axis logarithmic."""
    axes.set(xscale="log", xlabel=label)
    style.set_compact_ticks(axes.xaxis)


def set_island_axis(axes: Axes, series: RunSeries, label: str = "island") -> None:
    """Make the y axis show island numbers, from 0 at the top."""
    axes.set(ylabel=label, ylim=(series.island_count - 0.5, -0.5))
    style.set_integer_ticks(axes.yaxis)


def compute_island_edges(series: RunSeries) -> RecordArray:
    """Return the boundaries of the groups of islands, in the coordinates of an island axis."""
    return np.arange(series.group_count + 1) * series.group_size - 0.5


def mark_phases(axes: Axes, series: RunSeries, column: str) -> None:
    """Draw a line at each phase boundary. `column` is the x axis: "evaluations" or "seconds"."""
    phases, checkpoints = series.run.metadata.phases[1:], series.archive.read_table("checkpoints")
    for phase in phases:
        if phase.rescored or len(phases) <= MAX_PHASE_LINE_COUNT:
            colour = style.BLACK if phase.rescored else style.LIGHT_GREY
            x = checkpoints[column][phase.first_checkpoint]
            axes.axvline(x, color=colour, linewidth=0.6, linestyle="--", zorder=1)


def describe_grouping(series: RunSeries) -> str:
    """Return a sentence to append to a caption if islands are grouped, or an empty string."""
    return f" Islands are shown in groups of {series.group_size}." * (series.group_size > 1)
