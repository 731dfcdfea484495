"""The figures of a study's report."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islands.analysis.compare import statistics
from islands.analysis.compare.comparison import Comparison
from islands.analysis.compare.outcomes import COST_METRICS, Group
from islands.analysis.compare.statistics import FloatArray
from islands.analysis.report import style
from islands.analysis.report.page import Plot

LINE_STYLES = ("-", "--", ":", "-.")
# With more groups, the interquartile bands would overlap too much to be read.
MAX_BAND_COUNT = 6
CURVE_POINT_COUNT = 200
MAX_LEGEND_ROWS = 16


def build_plots(comparison: Comparison) -> Iterator[Plot]:
    """Yield the plots for which `comparison` has data."""
    groups = comparison.groups
    row_plot_height = 0.6 + 0.25 * len(groups)
    if any(summary.solved_count for summary in comparison.summaries):
        caption = "The fraction of runs that have succeeded. Each line ends with its longest run."
        yield Plot("success", "Success over evaluations", caption, partial(_draw_success, groups))
        caption = (
            "The number of individuals that independent runs of this length must process to "
            "succeed with probability 99%. The dot marks the minimum: the computational effort."
        )
        yield Plot("effort", "Koza's performance curve", caption, partial(_draw_effort, groups))
    has_interval = any(_has_interval(contrast.change) for contrast in comparison.contrasts)
    if comparison.metric in COST_METRICS and has_interval:
        yield Plot(
            "ratios",
            f"Cost per success, relative to {comparison.baseline.name}",
            "Includes the cost of failures. Bars are 95% bootstrap intervals. Lower is better.",
            partial(_draw_ratios, comparison),
            row_plot_height - 0.25,
        )
    if any(len(group.get_scores()) for group in groups):
        caption = (
            f"The median over the runs that have ended, with quartiles for up to {MAX_BAND_COUNT} "
            "conditions. Failed runs rank last, so a condition has no line if half of its runs "
            "failed."
        )
        draw = partial(_draw_progress, groups)
        yield Plot("progress", "Best score over evaluations", caption, draw)
    for metric, name, title in (
        ("score", "scores", "Best scores"),
        ("held-out", "held-out", "Held-out scores"),
    ):
        if len({score for group in groups for score in group.get_scores(metric)}) > 1:
            caption = (
                "One dot per run that has a score. The box spans the quartiles, with a line at "
                "the median. Failures rank last."
            )
            yield Plot(name, title, caption, partial(_draw_scores, metric, groups), row_plot_height)


def _get_line_style(index: int) -> dict[str, Any]:
    """Return a group's colour and dashes, which also distinguish lines in greyscale."""
    colours = style.COLOURS[:-1]
    return {
        "color": colours[index % len(colours)],
        "linestyle": LINE_STYLES[index % len(LINE_STYLES)],
    }


def _add_legend(figure: Figure, axes: Axes, groups: Sequence[Group]) -> None:
    handles = [axes.plot([], [], **_get_line_style(index))[0] for index in range(len(groups))]
    labels, column_count = (
        [group.name for group in groups],
        math.ceil(len(groups) / MAX_LEGEND_ROWS),
    )
    figure.legend(handles, labels, loc="outside right upper", ncols=column_count)


def _draw_success(groups: Sequence[Group], figure: Figure) -> None:
    label_by_metric = {"evaluations": "evaluations"}
    if len({group.island_count for group in groups}) > 1:
        label_by_metric["per-island"] = "evaluations per island"
    panels = figure.subplots(1, len(label_by_metric), sharey=True, squeeze=False)[0]
    for axes, (metric, label) in zip(panels, label_by_metric.items(), strict=True):
        for index, group in enumerate(groups):
            trials = group.get_trials(metric)
            costs, probabilities = statistics.compute_success_curve(trials)
            x = [0, *costs, trials.costs.max()]
            y = [0, *probabilities, probabilities.max(initial=0)]
            axes.step(x, y, where="post", clip_on=False, **_get_line_style(index))
        axes.set(xlabel=label, xlim=(0, None), ylim=(-0.02, 1.02))
        axes.grid(axis="y")
        style.set_compact_ticks(axes.xaxis)
    panels[0].set_ylabel("runs solved")
    panels[0].yaxis.set_major_formatter("{x:.0%}")
    _add_legend(figure, panels[0], groups)


def _draw_effort(groups: Sequence[Group], figure: Figure) -> None:
    axes = figure.subplots()
    for index, group in enumerate(groups):
        curve = statistics.compute_effort_curve(
            group.get_generation_trials(), group.population_size
        )
        if not curve:
            continue
        line_style, (min_effort, _, run_count) = _get_line_style(index), min(curve)
        # Between two successes the run length grows, while the required run count is constant.
        generation_counts = np.repeat([point.generation + 1 for point in curve], 2)[1:]
        run_counts = np.repeat([point.run_count for point in curve], 2)[:-1]
        run_lengths = group.population_size * generation_counts
        axes.plot(run_lengths, run_lengths * run_counts, **line_style)
        axes.plot(min_effort / run_count, min_effort, "o", color=line_style["color"])
    axes.set(xlabel="evaluations per run", ylabel="individuals", xscale="log", yscale="log")
    axes.grid(axis="y")
    style.set_compact_ticks(axes.xaxis)
    style.set_compact_ticks(axes.yaxis)
    _add_legend(figure, axes, groups)


def _has_interval(estimate: statistics.Estimate) -> bool:
    return 0 < estimate.value < math.inf and not math.isnan(estimate.low)


def _draw_ratios(comparison: Comparison, figure: Figure) -> None:
    axes, contrasts = figure.subplots(), comparison.contrasts
    ratios = [ratio for contrast in contrasts for ratio in contrast.change if 0 < ratio < math.inf]
    limits = min([1.0, *ratios]) / 1.3, max([1.0, *ratios]) * 1.3
    for row, contrast in enumerate(contrasts):
        colour = _get_line_style(comparison.groups.index(contrast.group))["color"]
        if 0 < contrast.change.value < math.inf:
            value, low, high = np.clip(contrast.change, *limits)
            axes.plot([low, high], [row, row], color=colour)
            axes.plot(value, row, "o", color=colour)
        else:
            axes.text(limits[1], row, "no success", ha="right", va="center", color=style.GREY)
    axes.axvline(1, color=style.GREY, linewidth=0.6)
    axes.set(xscale="log", xlim=limits, xlabel="ratio of the cost per success")
    style.set_compact_ticks(axes.xaxis)
    _set_row_labels(axes, [contrast.group.name for contrast in contrasts])


def _compute_best_scores(group: Group, evaluations: FloatArray) -> FloatArray:
    """Return the best score so far, of shape (ended run, len(evaluations)).

    Before a run's first improvement, its score is infinitely bad.
    """
    worst, select_best = (-np.inf, np.fmax) if group.maximize else (np.inf, np.fmin)
    rows = []
    for run in group.outcomes:
        if not run.is_unfinished:
            best_scores = select_best.accumulate(np.append(worst, run.progress.scores))
            rows.append(
                best_scores[np.searchsorted(run.progress.evaluations, evaluations, "right")]
            )
    return np.array(rows)


def _draw_progress(groups: Sequence[Group], figure: Figure) -> None:
    axes = figure.subplots()
    for index, group in enumerate(groups):
        if totals := [run.status.evaluations for run in group.outcomes if not run.is_unfinished]:
            end, line_style = max(*totals, 1), _get_line_style(index)
            x = np.geomspace(min(group.population_size, end), end, CURVE_POINT_COUNT)
            best_scores = _compute_best_scores(group, x)
            quartiles = np.array([statistics.compute_quartiles(column) for column in best_scores.T])
            median, low, high = np.where(np.isfinite(quartiles), quartiles, np.nan).T
            axes.plot(x, median, **line_style)
            if len(groups) <= MAX_BAND_COUNT:
                axes.fill_between(x, low, high, color=line_style["color"], alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlabel="evaluations", ylabel="best score")
    axes.grid(axis="y")
    style.set_compact_ticks(axes.xaxis)
    _add_legend(figure, axes, groups)


def _draw_scores(metric: str, groups: Sequence[Group], figure: Figure) -> None:
    axes, random, labels = figure.subplots(), np.random.default_rng(0), []
    for row, group in enumerate(groups):
        scores, colour = group.get_scores(metric), _get_line_style(row)["color"]
        median, low, high = statistics.compute_quartiles(scores)
        if math.isfinite(high - low):
            axes.barh(row, high - low, 0.64, low, color=colour, alpha=0.18)
        if math.isfinite(median):
            axes.plot([median, median], [row - 0.32, row + 0.32], color=style.BLACK)
        jitter = random.uniform(-0.22, 0.22, len(scores))
        axes.plot(scores, row + jitter, "o", color=colour, markersize=2.5, markeredgewidth=0)
        failure_count = np.isinf(scores).sum()
        failures = f", {failure_count} failed" if failure_count else ""
        labels.append(f"{group.name} (n={len(scores)}{failures})")
    axes.use_sticky_edges = False
    axes.set_xlabel("best score" if metric == "score" else "held-out score")
    axes.grid(axis="x")
    _set_row_labels(axes, labels)


def _set_row_labels(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
