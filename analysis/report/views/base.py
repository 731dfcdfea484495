"""The base class of the views that present a run's champion."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from islands.analysis.report.page import Grid, Listing, Part, Player, Plot
from islands.analysis.report.page.animation import MAX_FRAME_COUNT, add_empty_colour
from islands.analysis.run import Run
from islands.picture import Picture


class View:
    """Presents the champion of any genome kind: as text, and as pictures if the problem has them.

    A view must not execute untrusted code. Unless `run.can_evaluate`, it may neither create an
    evaluator nor request a held-out score.

    Raises:
        InputError: The run has no champion.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.problem: Any = run.components.problem
        self.kind: Any = run.components.kind
        self.genome = run.genome

    def build_parts(self) -> Iterator[Part]:
        """Yield the report's section "Champion". `export figure` offers each `Plot` in it."""
        yield from self.build_plots()
        if animation := self.build_animation():
            yield animation
        yield self.build_listing()

    def build_plots(self) -> Iterator[Plot]:
        """Yield a plot of the target and the champion, if the problem can render either."""
        pictures = {
            "target": self.problem.render_target(),
            "champion": self.problem.render_genome(self.genome),
        }
        if grids := [
            _create_grid(title, [picture]) for title, picture in pictures.items() if picture
        ]:
            yield Plot(
                "champion", "Champion", "", partial(_draw_grids, grids), 2.4, 2.4 * len(grids)
            )

    def build_animation(self) -> Player | None:
        """Return what `export movie` saves: a player of `Grid` and `Scatter` panels, or None."""
        if not self.problem.render_genome(self.genome):
            return None
        champions = self.run.sample_champions(MAX_FRAME_COUNT)
        pictures = [self.problem.render_genome(champion.genome) for champion in champions]
        if len(pictures) < 2 or len({picture.sites.shape for picture in pictures}) > 1:
            return None
        return Player(
            "champions",
            "Successive champions",
            "Each frame shows the best individual so far.",
            [f"{count:,} evaluations, score {score:.6g}" for count, score, _ in champions],
            [_create_grid("champion", pictures)],
        )

    def build_listing(self) -> Listing:
        """Return the champion's genome as text."""
        text = self.kind.format_genome(self.genome)
        return Listing("Genome", text, "In the format of `islands show`.")

    def evaluate_genomes(self, genomes: Sequence[bytes]) -> list[float]:
        """Return each genome's reported score as the user sees it, or NaN for a failure."""
        with contextlib.closing(self.problem.create_evaluator()) as evaluator:
            results = [evaluator.evaluate(self.kind.native, genome) for genome in genomes]
        return [self.problem.to_user_score(result.reported_score) for result in results]


def _create_grid(title: str, pictures: Sequence[Picture]) -> Grid:
    frames = np.stack([picture.sites for picture in pictures])
    return Grid(title, frames, add_empty_colour(pictures[0].palette))


def _draw_grids(grids: Sequence[Grid], figure: Figure) -> None:
    for axes, grid in zip(figure.subplots(1, len(grids), squeeze=False)[0], grids, strict=True):
        grid.draw_frame(axes)
        axes.set_title(grid.title)
