"""The section "Search": operator success, the parent table and heritable traits."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure

from islands.analysis.report import style
from islands.analysis.report.page import Part, Plot
from islands.analysis.report.sections.axes import set_time_axis
from islands.analysis.report.series import MAX_BIN_COUNT, RunSeries
from islands.analysis.sampling import sample_indices

TRAITS_PER_ROW = 3
COMPACT_LEGEND_STYLE: dict[str, Any] = {
    "fontsize": 6,
    "handlelength": 0.8,
    "labelspacing": 0.15,
    "borderaxespad": 0.1,
}


def build_parts(series: RunSeries) -> Iterator[Part]:
    """Yield the plots for which the run has data."""
    if operator_count := int(np.count_nonzero(series.operators.applications.sum(axis=1))):
        caption = (
            "The fraction of children whose selection score is better than their parent's. A child "
            "of several operators counts for each. On the right, each logged count is spread "
            "evenly over its interval, and grey marks a period without a success."
        )
        height = 0.9 + 0.16 * max(operator_count, 4)
        yield Plot(
            "operators", "Operator success", caption, partial(_draw_operators, series), height
        )
    if history := series.history.get("linear evaluations"):
        caption = "The number of individuals that are available as replacements."
        if has_newcomers := history.get_sums("newcomers").any():
            is_ooops = series.run.components.scheme.name == "ooops"
            cause = "the table is empty" if is_ooops else "the search restarts or culls lineages"
            caption += f" Shaded: replacements are random individuals, because {cause}."
        if has_newcomers or history.get_sums("parents").any():
            yield Plot("parents", "Parent table", caption, partial(_draw_parents, series), 2.1)
    if series.archive.count_rows("traits"):
        height = 0.3 + 1.6 * math.ceil(series.run.traits["trait"].nunique() / TRAITS_PER_ROW)
        caption = "The fraction of the ranked individuals that carry each value."
        yield Plot("traits", "Heritable traits", caption, partial(_draw_traits, series), height)


def _draw_operators(series: RunSeries, figure: Figure) -> None:
    time_edges, applications, improvements = series.operators
    total_applications, total_improvements = applications.sum(axis=1), improvements.sum(axis=1)
    with np.errstate(invalid="ignore"):
        rates = 100 * improvements / applications
        total_rates = 100 * total_improvements / total_applications
    order = np.argsort(-total_rates, kind="stable")[: np.isfinite(total_rates).sum()]
    left, right = figure.subplots(1, 2, sharey=True)

    bars = left.barh(range(len(order)), total_rates[order], 0.68, color=style.BLUE)
    counts = np.column_stack([total_improvements, total_applications])[order].round()
    labels = [" of ".join(map(style.format_compact, pair)) for pair in counts]
    left.bar_label(bars, labels, padding=3, fontsize=6, color=style.GREY)
    names = series.run.components.kind.operators
    left.set_yticks(range(len(order)), [names[index].replace("_", " ") for index in order])
    left.set(xlabel="success rate (%)", xlim=(0, 1.5 * total_rates[order[0]] or 1))
    left.set_ylim(len(order) - 0.5, -0.5)

    edges = time_edges, np.arange(len(order) + 1) - 0.5
    zero_rates = np.where(rates[order] == 0, 1, np.nan)
    right.pcolormesh(*edges, zero_rates, cmap=ListedColormap([style.LIGHT_GREY]))
    positive_rates = rates[rates > 0] if improvements.any() else np.array([1, 100])
    # A bin at the end of an interval gets a fraction of a success, which must not extend the scale.
    min_rate, max_rate = max(positive_rates.min(), 100 / applications.max()), positive_rates.max()
    norm = LogNorm(min(min_rate, max_rate) / 1.1, max_rate)
    mesh = right.pcolormesh(*edges, np.ma.masked_equal(rates[order], 0), norm=norm, rasterized=True)
    style.set_compact_ticks(figure.colorbar(mesh, label="success rate (%)", pad=0.02).ax.yaxis)
    set_time_axis(right, series)


def _draw_parents(series: RunSeries, figure: Figure) -> None:
    history = series.history["linear evaluations"]
    newcomers = history.get_sums("newcomers")[0]
    ratios = [2, 1] if newcomers.any() else [1]
    panels = figure.subplots(len(ratios), sharex=True, height_ratios=ratios, squeeze=False)[:, 0]
    top, bottom = panels[0], panels[-1]
    top.plot(*history.compute_line("parents"), color=style.BLUE)
    top.set(ylabel="parents", ylim=(0, 1.1 * np.nanmax(history.compute_means("parents")) or 1))
    style.set_integer_ticks(top.yaxis)
    if newcomers.any():
        fill_style = {"color": style.ORANGE, "linewidth": 0, "fill": True}
        top.stairs((newcomers > 0) * top.get_ylim()[1], history.edges, alpha=0.2, **fill_style)
        bottom.stairs(100 * newcomers / np.diff(history.edges), history.edges, **fill_style)
        bottom.set_ylabel("random per\n100 evaluations")
        figure.align_ylabels()
    bottom.set(xlabel="evaluations", xlim=(0, series.evaluations))
    style.set_compact_ticks(bottom.xaxis)


def _draw_traits(series: RunSeries, figure: Figure) -> None:
    traits = series.run.traits.groupby("trait")
    column_count = min(len(traits), TRAITS_PER_ROW)
    for index, (name, rows) in enumerate(traits):
        axes = figure.add_subplot(math.ceil(len(traits) / column_count), column_count, index + 1)
        fractions = rows.pivot_table("share", "evaluations", "value", aggfunc="sum", fill_value=0)
        # Normalise again, because several samples can have the same evaluation count.
        fractions = fractions.div(fractions.sum(axis=1), axis=0)
        fractions = fractions.iloc[sample_indices(len(fractions), MAX_BIN_COUNT)]
        values, colours = fractions.columns, style.choose_category_colours(fractions.shape[1])
        axes.stackplot(fractions.index, fractions.to_numpy().T, labels=values, colors=colours)
        axes.set(title=name, xlabel="evaluations", ylim=(0, 1), xmargin=0)
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True, **COMPACT_LEGEND_STYLE)
        style.set_compact_ticks(axes.xaxis)
