"""The section "Progress": fitness and diversity over evaluations and time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from islands.analysis.derived import diversity
from islands.analysis.report import style
from islands.analysis.report.page import Note, Part, Plot
from islands.analysis.report.sections.axes import (
    compute_island_edges,
    describe_grouping,
    mark_phases,
    set_island_axis,
    set_log_axis,
    set_time_axis,
)
from islands.analysis.report.series import RunSeries
from islands.analysis.run import Run
from islands.archive.tables import RecordArray

# With more islands than this, a heat map replaces the lines.
MAX_LINE_COUNT = 7
# What each built-in kind's native distance computes.
GENOME_DISTANCE_DESCRIPTIONS = {
    "bits": "Twice the fraction of bits in which two genomes differ, limited to 1.",
    "cells": "The fraction of two genomes' genes that have no exact copy in the other. A change of "
    "one number makes a gene differ, even if it has no effect.",
    "critter": "The fraction of positions, including the 4-byte header, at which genomes differ.",
    "push": "The fraction of points in which two programs differ, aligned at their starts or ends.",
    "tree": "The fraction of two trees' nodes outside the part that they share from the root.",
}
DEFAULT_DISTANCE_DESCRIPTION = "The distance between genomes, from 0 to 1."


def build_parts(series: RunSeries) -> Iterator[Part]:
    """Yield the section's parts."""
    if not series.history or not series.epochs:
        yield Note("No island had finished an epoch at the last checkpoint.")
        return
    run = series.run
    yield Plot("fitness", "Fitness", _describe_fitness(run), partial(_draw_fitness, series))
    has_within = bool(series.epochs["seconds"].get_sums("diversity").any())
    has_between = bool(np.isfinite(series.history["seconds"].compute_means("diversity")).any())
    metric = diversity.get_metric(run.components) if run.has_current_kind(-1) else None
    if metric and (has_within or has_between):
        caption = (
            f"{metric.description}, averaged over pairs of individuals on one island, or of the "
            "islands' best individuals. Each point is a sample from a replay or a checkpoint."
        )
        draw = partial(_draw_phenotype_diversity, series, metric.label)
        yield Plot("diversity", "Phenotypic diversity", caption, draw, 2.1)
    if has_within or has_between:
        kind_name = run.components.kind.name
        caption = GENOME_DISTANCE_DESCRIPTIONS.get(kind_name, DEFAULT_DISTANCE_DESCRIPTION)
        caption += " Between islands, it compares their best individuals." * has_between
        caption += " Distant genomes can have the same phenotype."
        draw = partial(_draw_genome_distance, series, has_within)
        yield Plot(
            "genome-distance" if metric else "diversity", "Genome distance", caption, draw, 2.1
        )
    averaging = " Neighbouring epochs are averaged." + describe_grouping(series)
    if series.island_count > 1:
        caption = "The best individual of each island at the start of an epoch." + averaging
        draw = partial(_draw_islands, series, "best", "best score")
        yield Plot("island-fitness", "Fitness by island", caption, draw)
    if series.island_count > 1 and has_within:
        caption = "The distance between the genomes on one island." + averaging
        draw = partial(_draw_islands, series, "diversity", "genome distance")
        yield Plot("island-diversity", "Genome distance by island", caption, draw)


def _describe_fitness(run: Run) -> str:
    problem = run.components.problem
    direction = "Higher" if problem.maximize else "Lower"
    caption = f"The best score so far, and the mean of the populations. {direction} is better."
    if problem.logged_fitness == "score" and any(
        individual.score != individual.reported_score
        for individual in run.read_checkpoint().get_scored_individuals()
    ):
        caption += (
            " The two are not comparable: the mean is of the selection scores, while champions "
            "are evaluated separately, for example on validation cases."
        )
    if len(run.metadata.phases) > 1:
        caption += " Dashed lines mark new phases, and are dark where the run was rescored."
    return caption


def _create_panels(figure: Figure) -> dict[str, Axes]:
    """Return two axes with a shared y axis, keyed by the column on their x axis."""
    return dict(zip(("evaluations", "seconds"), figure.subplots(1, 2, sharey=True), strict=True))


def _set_x_axes(panels: dict[str, Axes], series: RunSeries, label: str = "evaluations") -> None:
    set_log_axis(panels["evaluations"], label)
    set_time_axis(panels["seconds"], series)
    panels["seconds"].grid(axis="y")


def _draw_fitness(series: RunSeries, figure: Figure) -> None:
    panels, status, champions = (
        _create_panels(figure),
        series.run.metadata.status,
        series.run.champions,
    )
    # The last score is repeated, to extend the line to the end of the run.
    best = np.append(champions["score"], champions["score"].iloc[-1] if len(champions) else np.nan)
    for column, axes in panels.items():
        x = np.append(champions[column], getattr(status, column))
        axes.plot(*series.history[column].compute_line("mean"), color=style.ORANGE, label="mean")
        axes.step(x, best, where="post", color=style.BLUE, label="best")
        mark_phases(axes, series, column)
    left = panels["evaluations"]
    style.fit_score_axis(left, best, series.history["evaluations"].compute_line("mean")[1])
    left.set_ylabel("score")
    _set_x_axes(panels, series)
    figure.legend(*left.get_legend_handles_labels(), loc="outside right upper", reverse=True)


def _draw_genome_distance(series: RunSeries, has_within: bool, figure: Figure) -> None:
    panels = _create_panels(figure)
    for column, axes in panels.items():
        x, y = series.history[column].compute_line("diversity")
        if len(x):
            axes.plot(x, y, color=style.GREEN, label="between islands")
        if has_within:
            x, y = series.compute_island_diversity(column)
            axes.plot(x, y, color=style.PURPLE, label="within islands")
        mark_phases(axes, series, column)
    _set_diversity_axes(panels, series, "genome distance", figure)


def _draw_phenotype_diversity(series: RunSeries, label: str, figure: Figure) -> None:
    panels, samples = _create_panels(figure), series.run.diversity
    for column, axes in panels.items():
        for name, colour in (("between_islands", style.GREEN), ("within_islands", style.PURPLE)):
            if len(rows := samples.dropna(subset=name)):
                line_label = name.replace("_", " ")
                axes.plot(rows[column], rows[name], ".-", color=colour, lw=0.5, label=line_label)
        mark_phases(axes, series, column)
    panels["evaluations"].yaxis.set_major_formatter(PercentFormatter(1))
    _set_diversity_axes(panels, series, label, figure)


def _set_diversity_axes(
    panels: dict[str, Axes], series: RunSeries, label: str, figure: Figure
) -> None:
    left = panels["evaluations"]
    left.set(ylabel=label, ylim=(0, max(1.06 * left.dataLim.y1, 0) or 1))
    left.grid(axis="y")
    _set_x_axes(panels, series)
    figure.legend(*left.get_legend_handles_labels(), loc="outside right upper")


def _draw_islands(series: RunSeries, name: str, label: str, figure: Figure) -> None:
    """Draw the column `name` of `epochs` for each island, as lines or as a heat map."""
    panels, epochs = _create_panels(figure), series.epochs
    left, values = panels["evaluations"], epochs["evaluations"].compute_means(name)
    if series.island_count <= MAX_LINE_COUNT:
        for column, axes in panels.items():
            for island in range(series.island_count):
                x, y = epochs[column].compute_line(name, island)
                axes.plot(x, y, color=style.COLOURS[island], linewidth=0.9, label=island)
        style.fit_score_axis(left, values)
        left.set_ylabel(label)
        figure.legend(*left.get_legend_handles_labels(), loc="outside right upper", title="island")
    else:
        norm = _create_colour_norm(np.append(values, epochs["seconds"].compute_means(name)))
        is_reversed = name == "best" and not series.run.components.problem.maximize
        colormap = style.COLORMAP + "_r" * is_reversed
        for column, axes in panels.items():
            edges = epochs[column].edges, compute_island_edges(series)
            means = epochs[column].compute_filled_means(name)
            mesh = axes.pcolormesh(*edges, means, norm=norm, cmap=colormap, rasterized=True)
        set_island_axis(left, series)
        figure.colorbar(mesh, ax=list(panels.values()), label=label, extend="both", pad=0.02)
    _set_x_axes(panels, series, "evaluations of the island")


def _create_colour_norm(values: RecordArray) -> Normalize:
    """Exclude the lowest 2%, because the first epochs would use most of the colour range."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.02, 1]) if len(finite) else (0, 1)
    return (LogNorm if 0 < low * style.MIN_LOG_SCALE_RATIO < high else Normalize)(low, high)
