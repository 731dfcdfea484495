"""The regulatory network: which variables control which, and through which genes."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch

from islands.analysis.report import style
from islands.analysis.report.views.cells.tiles import create_inch_axes
from islands.genomes.cells.layout import COLOUR, FIRST_MESSAGE, INPUT, Gene, Opcode, Operand
from islands.genomes.cells.syntax import format_instruction, format_operand

CAPTION = (
    "Above, an arrow leads from a message, register or colour to each variable that it controls, "
    "with the number of genes that make the link. A loop is a variable that controls itself, in "
    "one cell or between neighbours. Below, each row is a gene, in the order in which they run."
)
MAX_GENE_COUNT, MAX_VARIABLE_COUNT, MAX_LABELLED_EDGE_COUNT = 160, 24, 40
# Pseudo-variables for the effects that write no variable.
DIVISION, DEATH = 1 << 16, 1 << 17
SPECIAL_NAMES = {INPUT: "input", COLOUR: "colour", DIVISION: "divide", DEATH: "die"}
# In inches.
ROW_HEIGHT, COLUMN_WIDTH, HEADER_HEIGHT, NODE_RADIUS = 0.115, 0.15, 0.6, 0.19
FONT_SIZE, CHARACTER_WIDTH = 5.5, 0.041


class Role(NamedTuple):
    """How a gene uses a variable, and its marker, which is `offset` columns from the centre."""

    label: str
    colour: str
    marker: str
    size: float
    offset: float = 0


WRITES = Role("writes or produces", "#9fdcc6", "s", 7)
CONSUMES = Role("consumes", "#e8c0d6", "s", 7)
REQUIRES = Role("requirement or if", style.BLUE, "^", 3, -0.16)
INHIBITS = Role("inhibitor or unless", style.VERMILION, "v", 3, 0.16)
READS = Role("reads the value", style.BLACK, "o", 1.6)
ROLES = (WRITES, CONSUMES, REQUIRES, INHIBITS, READS)


class GeneLinks(NamedTuple):
    """A gene's uses of variables, and its edges from a variable to one that it controls."""

    roles: set[tuple[int, Role]]
    edges: set[tuple[int, int]]


def find_links(gene: Gene) -> GeneLinks:
    """Return a gene's links. A test controls only the effects that follow it."""
    links = GeneLinks(set(), set())
    tested: set[int] = set()

    def add_effect(target: int, role: Role, sources: set[int]) -> None:
        links.roles.update({(target, role), *((source, READS) for source in sources)})
        links.edges.update((source, target) for source in tested | sources)

    for instruction in gene.expand_copy(0):
        sources = {instruction.b.variable} - {0}
        if instruction.is_test:
            variables = sources | {instruction.a.variable}
            role = INHIBITS if instruction.negated else REQUIRES
            links.roles.update((variable, role) for variable in variables)
            tested |= variables
        elif instruction.opcode in (Opcode.DIVIDE, Opcode.DIE):
            add_effect(DIVISION if instruction.opcode == Opcode.DIVIDE else DEATH, WRITES, set())
        else:
            add_effect(instruction.a.variable, WRITES, sources)
    if gene.amount:
        add_effect(FIRST_MESSAGE + gene.message, WRITES if gene.amount > 0 else CONSUMES, set())
    return links


def format_variable(variable: int) -> str:
    """Return the name of a variable or pseudo-variable."""
    return SPECIAL_NAMES.get(variable) or format_operand(Operand(variable))


def draw_network(figure: Figure, genes: Sequence[Gene]) -> None:
    """Draw the graph of variables above the matrix of genes, and set the figure's height."""
    links = [find_links(gene) for gene in genes]
    use_counts = collections.Counter(
        variable for item in links for variable in sorted({use[0] for use in item.roles})
    )
    variables = sorted(
        (variable for variable, _ in use_counts.most_common(MAX_VARIABLE_COUNT)),
        key=lambda variable: (variable >= DIVISION, variable == COLOUR, variable),
    )
    graph_height = min(1.5 + 0.17 * len(variables), 4.6)
    top = graph_height + HEADER_HEIGHT
    bottom = top + ROW_HEIGHT * min(len(genes), MAX_GENE_COUNT)
    axes = create_inch_axes(figure, bottom + 0.25)
    edge_counts = collections.Counter(
        edge for item in links for edge in sorted(item.edges) if set(edge) <= set(variables)
    )
    _draw_graph(axes, variables, edge_counts, figure.get_figwidth(), graph_height)
    _draw_matrix(axes, genes[:MAX_GENE_COUNT], links, variables, figure.get_figwidth(), top)
    remarks = [
        "Every gene is silent." * (not genes),
        f"The rows are the first {MAX_GENE_COUNT} of {len(genes):,} genes."
        * (len(genes) > MAX_GENE_COUNT),
        f"These are the {len(variables)} most used of {len(use_counts)} variables."
        * (len(use_counts) > len(variables)),
    ]
    axes.text(0.05, bottom + 0.08, " ".join(remarks).strip(), size=6.5, va="top")


def _draw_graph(
    axes: Axes,
    variables: Sequence[int],
    edge_counts: dict[tuple[int, int], int],
    width: float,
    height: float,
) -> None:
    angles = 2 * math.pi * np.arange(len(variables)) / max(len(variables), 1)
    directions = dict(zip(variables, -np.transpose([np.cos(angles), np.sin(angles)]), strict=True))
    radii = np.array([min(0.75 * height, width / 2 - 0.7), height / 2 - 0.45])
    positions = {key: (width / 2, height / 2) + radii * value for key, value in directions.items()}
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0}
    for (source, target), count in edge_counts.items():
        start, end = positions[source], positions[target]
        line: dict[str, Any] = {"linewidth": 0.5 + 0.4 * math.log2(count), "color": style.GREY}
        if source == target:
            centre = start + 1.15 * NODE_RADIUS * directions[source]
            axes.add_artist(Circle(centre, 0.12, fill=False, **line))
            label_position = centre + 0.12 * directions[source]
        else:
            # The curvature separates the two directions between a pair of variables.
            curvature, gap = 0.12, 72 * NODE_RADIUS + 1
            arrow = FancyArrowPatch(
                start,
                end,
                arrowstyle="-|>",
                connectionstyle=f"arc3,rad={curvature}",
                mutation_scale=8 + 1.2 * math.log2(count),
                shrinkA=gap,
                shrinkB=gap,
                joinstyle="miter",
                **line,
            )
            axes.add_artist(arrow)
            normal = (end - start)[::-1] * (-1, 1)
            label_position = 0.58 * start + 0.42 * end + 0.487 * curvature * normal
        if len(edge_counts) <= MAX_LABELLED_EDGE_COUNT:
            x, y = label_position
            axes.text(x, y, str(count), size=6, ha="center", va="center", bbox=box)
    for variable, (x, y) in positions.items():
        fill = "#cfe6f5" if Operand(variable).is_message else "white"
        fill = "#fbe8bf" if variable in SPECIAL_NAMES else fill
        axes.add_artist(Circle((x, y), NODE_RADIUS, fc=fill, ec=style.BLACK, lw=0.7, zorder=2))
        axes.text(x, y, format_variable(variable), size=6.5, ha="center", va="center")


def _draw_matrix(
    axes: Axes,
    genes: Sequence[Gene],
    links: Sequence[GeneLinks],
    variables: Sequence[int],
    width: float,
    top: float,
) -> None:
    labels = [f"{gene.origin} " * (gene.origin != "evolved") + str(gene.id) for gene in genes]
    left = 0.15 + 1.2 * CHARACTER_WIDTH * max(map(len, labels), default=0)
    pitch = min(COLUMN_WIDTH, 2.7 / max(len(variables), 1))
    columns = {variable: left + (index + 0.5) * pitch for index, variable in enumerate(variables)}
    code_left = left + pitch * len(variables) + 0.08
    max_length = int((width - code_left) / CHARACTER_WIDTH)
    rows = top + ROW_HEIGHT * (np.arange(len(genes)) + 0.5)
    axes.barh(rows[::2], width, ROW_HEIGHT, color="#f3f4f6", zorder=0)
    axes.vlines(
        list(columns.values()), top, top + ROW_HEIGHT * len(genes), style.LIGHT_GREY, lw=0.3
    )
    for variable, x in columns.items():
        axes.text(
            x, top - 0.03, format_variable(variable), size=6, rotation=90, ha="center", va="bottom"
        )
    for y, gene, label in zip(rows, genes, labels, strict=True):
        code = "; ".join(_iterate_statements(gene))
        if len(code) > max_length:
            # The end is kept, since it has the gene's effect.
            code = f"{code[: max_length - 27]} … {code[-24:]}"
        axes.text(left - 0.05, y, label, size=FONT_SIZE, ha="right", va="center")
        axes.text(code_left, y, code, size=FONT_SIZE, va="center")
    handles: list[Line2D] = []
    for role in ROLES:
        points = sorted(
            (columns[variable] + role.offset * pitch, y)
            for y, item in zip(rows, links, strict=False)
            for variable, other in item.roles
            if other == role and variable in columns
        )
        if points:
            handles += axes.plot(
                *np.transpose(points),
                role.marker,
                color=role.colour,
                ms=role.size,
                mew=0,
                label=role.label,
            )
    if handles:
        axes.legend(
            handles=handles,
            loc="lower left",
            bbox_to_anchor=(code_left - 0.1, top),
            bbox_transform=axes.transData,
            ncols=3,
            fontsize=6,
            handletextpad=0.2,
            columnspacing=0.8,
        )


def _iterate_statements(gene: Gene) -> Iterator[str]:
    if gene.copy_count > 1:
        yield f"×{gene.copy_count}"
    yield from map(format_instruction, gene.expand_copy(0))
    if gene.amount:
        yield f"produces m{gene.message} {gene.amount}"
