"""The section "Heredity": the champion's ancestry, the origins of its genes, and gene fitness."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from islands.analysis.derived.dataframes import get_birthplace
from islands.analysis.derived.gene_ancestry import get_champion_ancestors
from islands.analysis.derived.observation import estimate_replay_seconds
from islands.analysis.export.redaction import redact_paths
from islands.analysis.report import style
from islands.analysis.report.page import Deferred, Note, Part, Plot, Table
from islands.analysis.report.sections.axes import mark_phases, set_island_axis, set_log_axis
from islands.analysis.report.series import MAX_BIN_COUNT, RunSeries
from islands.analysis.run import Run
from islands.analysis.sampling import sample_indices

MAX_DRAWN_IMPROVEMENTS = 5000
MAX_LISTED_ANCESTORS = 300
MAX_DRAWN_GENES = 48
GENE_FITNESS_DESCRIPTIONS = {
    "gain": "the largest increase in a carrier's selection score in one epoch",
    "mean": "the mean selection score of a gene's carriers",
    "best": "the best selection score that a carrier of the gene has had",
    "hosts": "a gene's number of carriers",
    "uniform": "0 for every gene",
}


def build_parts(series: RunSeries) -> Iterator[Part]:
    """Yield the parts for which the run has data."""
    run, components = series.run, series.run.components
    if len(run.lineage):
        draw, height = partial(_draw_ancestry, series), 3.4 if series.island_count > 1 else 2.2
        yield Plot("ancestry", "Ancestry of the champion", _describe_lineage(run), draw, height)
        yield _build_ancestor_table(run)
    gene_ids = components.kind.native.get_gene_ids(run.genome) if run.has_gene_ancestry else []
    if gene_ids:
        yield Deferred(partial(_describe_unknown_origins, run))
    if gene_ids and series.island_count > 1:
        caption = (
            "Each row traces one of the champion's genes back to the island that created it, or to "
            "its oldest known ancestor if marked `?`. Every change to a gene creates a new "
            "version, which is coloured by the island on which it arose."
        ) + f" The first {MAX_DRAWN_GENES} genes are shown." * (len(gene_ids) > MAX_DRAWN_GENES)
        draw, height = partial(_draw_origins, run), 0.9 + 0.14 * min(len(gene_ids), MAX_DRAWN_GENES)
        yield Plot("origins", "Origins of the champion's genes", caption, draw, height)
    if series.archive.count_rows("genes"):
        measure = components.scheme.settings.gene_fitness
        is_negated = measure in ("mean", "best") and not components.problem.maximize
        caption = (
            f"Periodic samples of the fittest genes of all islands. Fitness is `{measure}`: "
            f"{GENE_FITNESS_DESCRIPTIONS[measure]}{', negated' * is_negated}. A gene's carriers "
            "are the reported individuals in which it was expressed."
        )
        yield Plot("genes", "Gene fitness", caption, partial(_draw_gene_fitness, run))
        yield Deferred(lambda: [_build_gene_table(run)])


def _describe_lineage(run: Run) -> str:
    lineage = run.lineage
    move_count = np.count_nonzero(np.diff(lineage["island"]))
    caption = (
        f"The champion descends from {len(lineage) - 1:,} improvements, and its lineage changes "
        f"islands at {move_count:,} of them. For a crossover, it follows the first parent."
    )
    if (island := lineage["birthplace"].iloc[0]) >= run.metadata.phases[0].island_count:
        caption += (
            f" The lineage begins on island {island}, which was added later. The ancestors of such "
            "an island's initial genomes are not counted."
        )
    return f"{caption} Grey: the other improvements of all islands."


def _describe_unknown_origins(run: Run) -> Iterator[Part]:
    lineages = run.gene_lineages
    if not (unknown_count := sum(not lineage.is_complete for lineage in lineages)):
        return
    if error := run.observation.error:
        advice = f"The replay failed: {redact_paths(error)}."
    elif not run.can_replay:
        advice = "That needs the run's inputs and release, and `--trust-code` for any Python code."
    else:
        duration = style.format_duration(estimate_replay_seconds(run))
        advice = f"`islands report RUN --replay` runs one, in about {duration}."
    yield Note(
        f"The origin of {unknown_count} of the champion's {len(lineages)} genes is unknown, so the "
        "report cannot tell which other genes led to the champion. A gene stores only its nearest "
        f"ancestors, and recovering the others requires a replay. {advice}"
    )


def _draw_ancestry(series: RunSeries, figure: Figure) -> None:
    taxa, lineage = series.run.phylogeny, series.run.lineage
    children = taxa.iloc[sample_indices(len(taxa), MAX_DRAWN_IMPROVEMENTS)]
    parents = taxa.set_index("id").reindex(children["ancestor"])
    columns = ["score", "island"] if series.island_count > 1 else ["score"]
    panels = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0]
    # The time axis is logarithmic, because most improvements occur early.
    min_seconds = max(taxa["seconds"].min(), 1e-3)
    background_style: dict[str, Any] = {"color": style.LIGHT_GREY, "rasterized": True, "zorder": 1}
    for axes, column in zip(panels, columns, strict=True):
        starts, ends = (
            np.column_stack([rows["seconds"].clip(min_seconds), rows[column]])
            for rows in (parents, children)
        )
        segments = list(np.stack([starts, ends], 1))
        axes.add_collection(LineCollection(segments, linewidth=0.5, **background_style))
        axes.plot(*ends.T, ".", markersize=2.5, **background_style)
        x, y = lineage["seconds"].clip(min_seconds), lineage[column]
        axes.plot(x, y, "o-", color=style.VERMILION, markersize=2.2, linewidth=0.9)
        axes.plot(x.iloc[-1], y.iloc[-1], "*", color=style.BLACK, markersize=8)
    style.fit_score_axis(panels[0], lineage["score"])
    panels[0].set_ylabel("score")
    if series.island_count > 1:
        set_island_axis(panels[1], series)
    for axes in panels:
        mark_phases(axes, series, "seconds")
    set_log_axis(panels[-1], "time (s)")
    figure.align_ylabels()


def _build_ancestor_table(run: Run) -> Table:
    rows = [
        (
            row.id,
            row.island,
            f"{row.evaluations:,}",
            f"{row.seconds:,.3f}",
            f"{row.score:.6g}",
            row.operators.replace(" ", ", ").replace("_", " ") or "–",
        )
        for row in run.lineage[::-1][:MAX_LISTED_ANCESTORS].itertuples()
    ]
    columns = "individual", "island", "island evaluations", "seconds", "score", "operators"
    caption = (
        "The champion first. Neutral steps between improvements are not stored. Operators are "
        "unknown for a new individual, and for one that became the best when it was re-evaluated."
    )
    if len(rows) < len(run.lineage):
        caption += f" The most recent {len(rows)} are shown."
    return Table("Ancestors of the champion", columns, rows, caption)


def _draw_origins(run: Run, figure: Figure) -> None:
    axes, lineages = figure.subplots(), run.gene_lineages[:MAX_DRAWN_GENES]
    # For each gene, the birthplace of each version from the oldest.
    paths = [get_birthplace(np.array(lineage.ids[::-1])).tolist() for lineage in lineages]
    islands = sorted({island for path in paths for island in path})
    if islands[-1] < len(style.COLOURS):
        # Each island has the same colour as in the other figures.
        colours = {island: style.COLOURS[island] for island in islands}
    else:
        colours = dict(zip(islands, style.choose_category_colours(len(islands)), strict=True))
    max_length = max(map(len, paths))
    for row, (lineage, path) in enumerate(zip(lineages, paths, strict=True)):
        extents, fill_colours, left = [], [], -len(path)
        for island, versions in itertools.groupby(path):
            width = len(list(versions))
            extents.append((left, width))
            fill_colours.append(colours[island])
            left += width
        axes.broken_barh(extents, (row - 0.4, 0.8), facecolors=fill_colours)
        origin = f"from {path[0]}" if lineage.is_complete else "from ?"
        axes.text(-len(path) - 0.006 * max_length, row, origin, ha="right", va="center", size=6)
    axes.set_yticks(range(len(paths)), [str(lineage.ids[0]) for lineage in lineages], size=6)
    axes.set(xlim=(-1.1 * max_length, 0), ylim=(len(paths) - 0.5, -0.5))
    axes.set(xlabel="versions of the gene, counted back from the champion's", ylabel="gene")
    style.set_integer_ticks(axes.xaxis)
    axes.xaxis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")
    axes.spines["left"].set_visible(False)
    axes.tick_params("y", length=0)
    handles = [Patch(color=colour, label=str(island)) for island, colour in colours.items()]
    figure.legend(
        handles=handles, loc="outside right upper", title="island", ncols=1 + len(handles) // 12
    )


def _draw_gene_fitness(run: Run, figure: Figure) -> None:
    # Keep the samples nearest to logarithmically spaced evaluation counts.
    counts = run.genes["evaluations"].unique()
    targets = np.geomspace(max(counts.min(), 1), max(counts.max(), 1), MAX_BIN_COUNT)
    selected_counts = counts[np.searchsorted(counts, targets).clip(max=len(counts) - 1)]
    genes = run.genes[run.genes["evaluations"].isin(selected_counts)]
    layers = [(genes, style.SKY, "gene")]
    if lineages := run.gene_lineages:
        ancestors = {gene_id for lineage in lineages for gene_id in lineage.ids}
        article = "an" if all(lineage.is_complete for lineage in lineages) else "a known"
        label = f"the champion's, or\n{article} ancestor of one"
        layers.append((genes[genes["id"].isin(ancestors)], style.VERMILION, label))
    columns = ["fitness", "hosts"] if genes["hosts"].max() > 1 else ["fitness"]
    panels = figure.subplots(1, len(columns), squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        for rows, colour, label in layers:
            points = rows.drop_duplicates(["evaluations", column])
            x, y = points["evaluations"], points[column]
            axes.plot(x, y, "o", color=colour, label=label, ms=2.5, mew=0, rasterized=True)
        axes.set_ylabel("carriers" if column == "hosts" else column)
        axes.grid(axis="y")
        set_log_axis(axes, "evaluations")
        if column == "hosts":
            axes.set_ylim(0, None)
            style.set_integer_ticks(axes.yaxis)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")


def _build_gene_table(run: Run) -> Table:
    genes, ancestors = run.genes, get_champion_ancestors(run)
    evaluations = genes["evaluations"].iloc[-1]
    rows = list(genes[genes["evaluations"] == evaluations].itertuples())
    # Several samples can have the same evaluation count. Each is sorted in descending order, so
    # the last one starts where the key last fails to decrease.
    keys = [(row.fitness, row.hosts, row.id) for row in rows]
    start = max(
        (index for index in range(1, len(keys)) if keys[index] >= keys[index - 1]), default=0
    )
    columns = ["gene", "birthplace", "fitness", "carriers"]
    if ancestors is not None:
        columns.append("led to the champion")
    cells = [
        (
            row.id,
            row.birthplace,
            f"{row.fitness:.6g}",
            row.hosts,
            "yes" if row.id in (ancestors or ()) else "no",
        )[: len(columns)]
        for row in rows[start:]
    ]
    caption = (
        f"At the last sample, after {evaluations:,} evaluations. `islands show RUN --genes` prints "
        "those of the last checkpoint."
    )
    return Table("Fittest genes", columns, cells, caption)
