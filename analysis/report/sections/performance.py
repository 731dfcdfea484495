"""The section "Performance": throughput, and how each rank spent its time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from islands.analysis.report import style
from islands.analysis.report.page import Part, Plot, Summary
from islands.analysis.run import Run

ACTIVITY_COLOURS = {"breeding": style.BLUE, "overhead": style.ORANGE, "waiting": style.LIGHT_GREY}
# With more ranks than this, the bars have no gaps.
MAX_SEPARATE_BAR_COUNT = 128


def build_parts(run: Run) -> Iterator[Part]:
    """Yield the section's parts, or none if no rank has logged any time."""
    ranks, status = run.ranks, run.metadata.status
    if not (total_seconds := ranks["total"].sum()):
        return
    count_by_unit = {"evaluations": status.evaluations}
    count_by_unit.setdefault(run.components.problem.work_unit, ranks["work"].sum())
    fields = {
        f"{unit} per second": style.format_compact(count / max(status.seconds, 1e-9))
        for unit, count in count_by_unit.items()
        if count
    }
    fields["time spent breeding"] = f"{ranks['breeding'].sum() / total_seconds:.0%}"
    yield Summary(fields, is_headline=True)
    caption = (
        "Breeding is variation and evaluation, and waiting is idle time. Overhead is messaging, "
        "checkpoints and, on rank 0, the Ooopse."
    )
    width = min(3 + (ranks["rank"].max() + 1) / 3, style.FIGURE_WIDTH)
    yield Plot("ranks", "Time use by rank", caption, partial(_draw_time_use, run), 1.9, width)


def _draw_time_use(run: Run, figure: Figure) -> None:
    axes, seconds = figure.subplots(), run.ranks.groupby("rank").sum()
    seconds["overhead"] = (seconds["total"] - seconds["breeding"] - seconds["waiting"]).clip(0)
    seconds = seconds[list(ACTIVITY_COLOURS)]
    fractions = seconds.div(seconds.sum(axis=1), axis=0).fillna(0)
    bar_width = 0.8 if len(seconds) <= MAX_SEPARATE_BAR_COUNT else 1
    edges = np.ravel(seconds.index.to_numpy()[:, None] + [-bar_width / 2, bar_width / 2])
    # One step patch per activity is much faster than a bar per rank. Zeros form the gaps.
    for activity, tops in list(fractions.cumsum(axis=1).items())[::-1]:
        heights = np.column_stack([tops, np.zeros(len(tops))]).ravel()[:-1]
        axes.stairs(heights, edges, fill=True, color=ACTIVITY_COLOURS[activity], label=activity)
    axes.set(xlabel="rank", ylabel="fraction of time", ylim=(0, 1), xmargin=0.01)
    axes.yaxis.set_major_formatter("{x:.0%}")
    style.set_integer_ticks(axes.xaxis)
    figure.legend(loc="outside right upper")
