"""The view of trees: a program's diagram, or a fitted formula with its front and predictions."""

import itertools
from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from islands.analysis.derived import formulas
from islands.analysis.report import style
from islands.analysis.report.page import Listing, Note, Part, Plot, Table
from islands.analysis.report.views.base import View
from islands.genomes.tree.nodes import Node, decode_genome
from islands.problems.regression import Regression
from islands.problems.regression.result import FitResult

# A larger tree is easier to read as text.
MAX_DRAWN_LEAF_COUNT = 40


class TreeView(View):
    """Shows the result of a regression, or else the champion's program."""

    def build_parts(self) -> Iterator[Part]:
        if isinstance(self.problem, Regression):
            yield from _build_fit_parts(formulas.load_result(self.run))
            return
        yield from super().build_parts()
        branches = decode_genome(self.genome).children
        leaf_count = sum(not node.children for branch in branches for node in branch.walk())
        if leaf_count <= MAX_DRAWN_LEAF_COUNT:
            caption = "The result branch comes first, followed by any definitions."
            yield Plot("tree", "Program tree", caption, self._draw_tree, 0.6 + leaf_count / 6)

    def _draw_tree(self, figure: Figure) -> None:
        """Draw the tree from left to right with one leaf per row, so that long labels fit."""
        axes, leaf_rows = figure.subplots(), itertools.count()

        def draw_subtree(node: Node, depth: int) -> float:
            child_rows = [draw_subtree(child, depth + 1) for child in node.children]
            row = (child_rows[0] + child_rows[-1]) / 2 if child_rows else next(leaf_rows)
            for child_row in child_rows:
                axes.plot([depth, depth + 1], [row, child_row], color=style.GREY, lw=0.6)
            fill_colour = style.LIGHT_GREY if child_rows else "white"
            box = {"fc": fill_colour, "ec": style.GREY, "lw": 0.4, "pad": 1.2}
            label = self.kind.printer.format_label(node)
            axes.text(depth, row, label, ha="center", va="center", size=7, bbox=box)
            return row

        for branch in decode_genome(self.genome).children:
            draw_subtree(branch, 0)
        axes.set(xlim=(-0.5, max(axes.get_xlim()[1], 4) + 0.5), ylim=(next(leaf_rows) - 0.5, -0.5))
        axes.set_axis_off()


def _build_fit_parts(result: FitResult) -> Iterator[Part]:
    yield Listing("Recommended formula", str(result.formula))
    yield from map(Note, result.notes)
    caption = "The fraction of the target that the best formula of each size explains."
    yield Plot("front", "Accuracy against size", caption, partial(_draw_front, result), 2.4, 4.5)
    if result.training_sample:
        draw = partial(_draw_predictions, result)
        yield Plot("predictions", "Predicted against measured", "", draw, 3, 3.6)
    rows = [
        [point.size, f"{point.training:.4f}", f"{point.validation:.4f}", str(point.formula)]
        for point in result.front
    ]
    caption = "`islands export RUN formula --size N` prints any of these."
    yield Table("Pareto front", ["size", "training", "validation", "formula"], rows, caption)


def _draw_front(result: FitResult, figure: Figure) -> None:
    axes, sizes = figure.subplots(), [point.size for point in result.front]
    axes.plot(sizes, [point.training for point in result.front], ".-", label="training rows")
    axes.plot(sizes, [point.validation for point in result.front], ".-", label="validation rows")
    recommended = result.front[result.recommended]
    axes.plot(recommended.size, recommended.validation, "k*", ms=9, label="recommended")
    axes.set(xlabel="nodes", ylabel="explained")
    axes.legend()


def _draw_predictions(result: FitResult, figure: Figure) -> None:
    axes = figure.subplots()
    for label, sample, colour in (
        ("fitted rows", result.training_sample, style.SKY),
        ("test rows", result.test_sample, style.VERMILION),
    ):
        if sample:
            axes.plot(*zip(*sample, strict=True), ".", ms=2.5, color=colour, label=label)
    measured = result.training_sample[0][0]
    axes.axline((measured, measured), slope=1, color=style.GREY, lw=0.6)
    axes.set(xlabel="measured", ylabel="predicted")
    axes.legend()
