"""The section "Migration": traffic between islands, retained donors, and the spread of genes."""

import itertools
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from islands.analysis.derived.dataframes import get_birthplace
from islands.analysis.derived.gene_ancestry import get_champion_ancestors
from islands.analysis.report import style
from islands.analysis.report.migration_summary import Flow, MigrationSummary
from islands.analysis.report.page import Deferred, Part, Player, Plot, Summary, Table
from islands.analysis.report.page.ring import Arrow, Ring, Track
from islands.analysis.report.sections.axes import (
    compute_island_edges,
    describe_grouping,
    set_island_axis,
    set_time_axis,
)
from islands.analysis.report.series import RunSeries, fill_forward
from islands.analysis.run import find_last_rescoring
from islands.archive.tables import RecordArray

FLOW_NAMES = {
    Flow.DONORS: "donors",
    Flow.RETAINED_DONORS: "retained donors",
    Flow.INDIVIDUALS: "whole individuals",
}
FLOW_COLOURS = {
    Flow.DONORS: style.GREY,
    Flow.RETAINED_DONORS: style.BLUE,
    Flow.INDIVIDUALS: style.VERMILION,
}
# Per flow and frame. More arrows would be unreadable.
MAX_ARROW_COUNT = 40
# With more islands than this, a colour bar replaces the numbers in a matrix.
MAX_ANNOTATED_ISLAND_COUNT = 8
SCORE_LEVEL_COUNT = 24
MAX_LISTED_DONORS = 200
# An island's state in the track of one gene, which is an index into `GENE_STATE_COLOURS`.
ABSENT, ARRIVED, RETAINED, BIRTHPLACE = range(4)
GENE_STATE_COLOURS = "white", style.LIGHT_GREY, style.BLUE, style.ORANGE


def build_parts(series: RunSeries) -> Iterator[Part]:
    """Yield the section's parts, or none if the run has no migrations."""
    if not series.archive.count_rows("migrations"):
        return
    summary = MigrationSummary(series)
    flows = [flow for flow in FLOW_NAMES if summary.count_arrivals(flow)]
    fields = {FLOW_NAMES[flow]: f"{summary.count_arrivals(flow):,}" for flow in flows}
    if summary.local_donor_count:
        fields["donors to their own island"] = f"{summary.local_donor_count:,}"
    yield Summary(fields, is_headline=True)
    if series.island_count > 1:
        caption = _describe_flows(flows) + describe_grouping(series)
        draw = partial(_draw_matrices, series, summary, flows)
        size = (2.15, style.FIGURE_WIDTH) if len(flows) == 3 else (2.4, 3.0 * len(flows))
        yield Plot("migration", "Migration between islands", caption.strip(), draw, *size)
    draw = partial(_draw_arrival_rates, series, summary, flows)
    yield Plot("arrivals", "Arrivals over time", "Summed over all islands.", draw, 1.8)
    yield Deferred(partial(_build_gene_parts, series, summary, flows))


def _describe_flows(flows: list[Flow]) -> str:
    caption = ""
    if Flow.INDIVIDUALS in flows:
        caption += "Whole individuals are migrants, and replacements from another island."
    if Flow.RETAINED_DONORS in flows:
        caption += (
            " A donor is retained if it was new to its island, and one epoch later the island "
            "holds it or a descendant that still records it as an ancestor. Copies that arrive in "
            "one epoch count once."
        )
    return caption


def _build_gene_parts(
    series: RunSeries, summary: MigrationSummary, flows: list[Flow]
) -> Iterator[Part]:
    """Yield the parts that need the ancestry of the champion's genes, and therefore a replay."""
    ancestors = get_champion_ancestors(series.run) if len(summary.retained_rows) else None
    if series.island_count > 1:
        gene_ids = summary.choose_genes(ancestors or ())
        arrivals, frame_count = summary.find_arrivals(gene_ids), len(summary.time_edges) - 1
        tracks = [_build_traffic_track(series, summary, flows)] + [
            _build_gene_track(series, arrivals, frame_count, gene_id, ancestors or ())
            for gene_id in gene_ids
        ]
        labels = [str(group * series.group_size) for group in range(series.group_count)]
        caption = "Each frame shows the busiest routes of its period."
        caption += " Select a gene to follow it from its birthplace." * bool(gene_ids)
        ring = Ring(labels, tracks)
        yield Player("spread", "Spread across islands", caption, tracks[0].labels, [ring])
    if len(summary.retained_rows):
        yield _build_retained_table(summary.retained_rows, ancestors)


def _draw_matrices(
    series: RunSeries, summary: MigrationSummary, flows: list[Flow], figure: Figure
) -> None:
    edges = compute_island_edges(series)
    panels = figure.subplots(1, len(flows), sharey=True, squeeze=False)[0]
    for axes, flow in zip(panels, flows, strict=True):
        counts = summary.counts[flow].sum(axis=0)
        mesh = axes.pcolormesh(edges, edges, counts, cmap="Blues", vmin=0, rasterized=True)
        axes.set(title=FLOW_NAMES[flow], xlabel="to island", aspect=1)
        axes.spines[:].set_visible(True)
        style.set_integer_ticks(axes.xaxis)
        # Wider numbers need wider cells.
        if series.island_count > MAX_ANNOTATED_ISLAND_COUNT // (2 if counts.max() > 999 else 1):
            colour_bar = figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.05, 1)))
            style.set_compact_ticks(colour_bar.ax.yaxis)
            continue
        for source, target in np.argwhere(counts):
            count = counts[source, target]
            colour = "white" if count > 0.6 * counts.max() else style.BLACK
            label = style.format_compact(count)
            axes.text(target, source, label, color=colour, size=6, ha="center", va="center")
    set_island_axis(panels[0], series, "from island")


def _draw_arrival_rates(
    series: RunSeries, summary: MigrationSummary, flows: list[Flow], figure: Figure
) -> None:
    panels = figure.subplots(1, len(flows), squeeze=False)[0]
    for axes, flow in zip(panels, flows, strict=True):
        rates = summary.counts[flow].sum(axis=(1, 2)) / np.diff(summary.time_edges)
        axes.stairs(rates, summary.time_edges, fill=True, color=FLOW_COLOURS[flow])
        axes.set_title(FLOW_NAMES[flow])
        style.set_compact_ticks(axes.yaxis)
        set_time_axis(axes, series)
    panels[0].set_ylabel("per second")


def _build_traffic_track(series: RunSeries, summary: MigrationSummary, flows: list[Flow]) -> Track:
    arrows = []
    for flow in flows:
        max_weight = 0.5 if flow == Flow.DONORS else 1
        for frame, counts in enumerate(summary.counts[flow]):
            busiest = np.argsort(-counts, axis=None, kind="stable")[:MAX_ARROW_COUNT]
            for route in busiest[counts.flat[busiest] > 0].tolist():
                weight = round(max_weight * counts.flat[route] / counts.max(), 2)
                source, target = divmod(route, series.group_count)
                arrows.append(Arrow(source, target, FLOW_COLOURS[flow], weight, frame, frame))
    colours = ["white", *style.sample_sequential_colours(SCORE_LEVEL_COUNT)]
    totals = summary.counts[[Flow.DONORS, Flow.INDIVIDUALS]].sum(axis=(0, 2, 3))
    labels = [
        f"{style.format_duration(start)} to {style.format_duration(end)}: {total:,} arrivals"
        for total, (start, end) in zip(totals, itertools.pairwise(summary.time_edges), strict=True)
    ]
    return Track(
        name="all traffic, and each island's score",
        labels=labels,
        colour_indices=_compute_score_levels(series, summary.time_edges[1:]).tolist(),
        colours=colours,
        arrows=arrows,
        island_legend={colours[-1]: "best scores of the run", colours[1]: "worst scores"},
        arrow_legend={FLOW_COLOURS[flow]: FLOW_NAMES[flow] for flow in flows},
    )


def _compute_score_levels(series: RunSeries, times: RecordArray) -> RecordArray:
    """Return ranks of the best scores, of shape (time, group), from 1 to `SCORE_LEVEL_COUNT`.

    A group without a score has level 0.
    """
    if not (epochs := series.epochs.get("seconds")):
        return np.zeros((len(times), series.group_count), int)
    sign = 1 if series.run.components.problem.maximize else -1
    best = sign * epochs.compute_filled_means("best")
    checkpoint_times = series.archive.read_table("checkpoints")["seconds"]
    best[:, epochs.edges[:-1] < checkpoint_times[find_last_rescoring(series.run.metadata)]] = np.nan
    # An island that has ended keeps its last score.
    scores = fill_forward(best)[:, np.searchsorted(epochs.edges[1:-1], times)].T
    sorted_scores = np.unique(scores[np.isfinite(scores)])
    quantiles = np.searchsorted(sorted_scores, scores, "right") / max(len(sorted_scores), 1)
    return np.where(np.isnan(scores), 0, np.ceil(SCORE_LEVEL_COUNT * quantiles)).astype(int)


def _build_gene_track(
    series: RunSeries,
    arrivals: pd.DataFrame,
    frame_count: int,
    gene_id: int,
    ancestors: Collection[int],
) -> Track:
    """Return a track whose frames span only the period of the gene's arrivals."""
    rows, group_size = arrivals[arrivals["id"] == gene_id], series.group_size
    times = np.linspace(rows["seconds"].min(), rows["seconds"].max(), frame_count - 1)
    states, arrows = np.full((frame_count, series.group_count), ABSENT), []
    for row in rows.itertuples():
        frame = 1 + int(np.searchsorted(times[:-1], row.seconds))
        source, target = row.source // group_size, row.island // group_size
        state = RETAINED if row.is_retained else ARRIVED
        states[frame:, target] = np.maximum(states[frame:, target], state)
        if row.is_retained:
            arrows.append(Arrow(source, target, style.BLUE, 1, frame, frame_count))
        else:
            arrows.append(Arrow(source, target, style.GREY, 0.3, frame, frame))
    states[:, get_birthplace(gene_id) // group_size] = BIRTHPLACE
    retention_times = rows["seconds"][rows["is_retained"]]
    labels = [f"{time:,.2f} s: retained on {(retention_times <= time).sum()}" for time in times]
    suffix = ", led to the champion" if gene_id in ancestors else ""
    return Track(
        name=f"gene {gene_id}: retained on {len(retention_times)}{suffix}",
        labels=["before its first migration", *labels],
        colour_indices=states.tolist(),
        colours=GENE_STATE_COLOURS,
        arrows=arrows,
        island_legend={
            GENE_STATE_COLOURS[BIRTHPLACE]: "birthplace",
            GENE_STATE_COLOURS[RETAINED]: "retained",
            GENE_STATE_COLOURS[ARRIVED]: "arrived only",
        },
        arrow_legend={style.BLUE: "retained arrival", style.GREY: "other arrival"},
    )


def _build_retained_table(retained: RecordArray, ancestors: set[int] | None) -> Table:
    """List rows of `migrations`. `ancestors` is the result of `get_champion_ancestors`."""
    is_ancestor = np.isin(retained["id"], list(ancestors or ()))
    columns = ["seconds", "gene", "birthplace", "from", "to", "epoch"]
    caption = "The most recent first."
    if ancestors is not None:
        columns.append("led to the champion")
        caption = (
            f"Of the {len(np.unique(retained['id'])):,} distinct retained genes, "
            f"{len(np.unique(retained['id'][is_ancestor])):,} led to the champion: each is one of "
            "its genes or an ancestor of one, by this route or another. Those are listed first, "
            "followed by the most recent."
        )
    rows = [
        (
            f"{retained['seconds'][index]:,.3f}",
            retained["id"][index],
            get_birthplace(retained["id"][index]),
            *retained[["source", "island", "epoch"]][index].tolist(),
            "yes" if is_ancestor[index] else "no",
        )[: len(columns)]
        for index in np.lexsort((-retained["seconds"], ~is_ancestor))[:MAX_LISTED_DONORS]
    ]
    if len(rows) < len(retained):
        caption += f" {len(rows)} rows are shown. `islands export RUN migrations` writes all."
    return Table("Retained donors", columns, rows, caption)
