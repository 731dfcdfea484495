"""The view of bit strings: population samples, and their points on a one-parameter function."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import NDArray

from islands.analysis.derived.populations import MAX_SAMPLE_SIZE, PopulationSample, collect_samples
from islands.analysis.report import style
from islands.analysis.report.page import Grid, Note, Part, Player, Plot, Scatter
from islands.analysis.report.views.base import View
from islands.analysis.run import find_last_rescoring
from islands.analysis.sampling import sample_indices, sample_items
from islands.individual import Individual

# A longer string is divided into blocks, each shaded by its fraction of ones.
MAX_COLUMN_COUNT = 500
MAX_SHADE_LEVEL = 16
CURVE_POINT_COUNT = 400
PLOTTED_FRAME_COUNT = 4


class PopulationFrame(NamedTuple):
    """One frame of the animation of the population."""

    evaluations: int
    # The best score of all islands, as the user sees it.
    best_score: float
    # Ordered by island, and within an island from the best.
    individuals: list[Individual]


class BitsView(View):
    """Shows the population as a bitmap with one row per individual."""

    def build_parts(self) -> Iterator[Part]:
        if not (self.run.can_replay or self.run.trust_code or self.run.omits_inputs):
            yield Note(
                "Only the checkpoints are shown. `--trust-code` allows the run's Python code to "
                "execute, so that a replay can add the first generations."
            )
        yield from super().build_parts()

    def build_plots(self) -> Iterator[Plot]:
        if self._frames:
            height = 1.7 + 1.2 * self._has_one_parameter
            yield Plot("population", "Population samples", "", self._draw_samples, height)

    def build_animation(self) -> Player | None:
        if not self._frames:
            return None
        labels = [f"{count:,} evaluations, best {score:.6g}" for count, score, _ in self._frames]
        panels: list[Grid | Scatter] = [self._bitmap]
        if self._has_one_parameter:
            panels.append(Scatter("scores", self._draw_function, self._points))
        caption = (
            f"One row for each of up to {MAX_SAMPLE_SIZE} individuals, ordered by island and then "
            "from the best. Ones are dark."
        )
        if self._bits_per_column > 1:
            caption += f" Each column represents {self._bits_per_column:,} bits."
        if self.kind.is_real:
            caption += " The most significant bit of each real is on the left."
        return Player("population", "Population", caption, labels, panels)

    @property
    def _has_one_parameter(self) -> bool:
        return self.kind.is_real and self.kind.length == 1 and np.ptp(self.kind.bounds) > 0

    @property
    def _bits_per_column(self) -> int:
        return math.ceil(self.kind.native.bit_count / MAX_COLUMN_COUNT)

    @functools.cached_property
    def _frames(self) -> list[PopulationFrame]:
        """One frame for each population sample since the last rescoring."""
        first_phase = self.run.metadata.get_phase_index(find_last_rescoring(self.run.metadata))
        samples = collect_samples(self.run)
        return [
            self._build_frame(sample) for sample in samples if sample.phase_index >= first_phase
        ]

    def _build_frame(self, sample: PopulationSample) -> PopulationFrame:
        individuals: list[Individual] = []
        for island in sample.islands:
            individuals += sorted(island.individuals, key=lambda individual: -individual.score)
        best_score = max(island.best.score for island in sample.islands if island.best)
        return PopulationFrame(
            sample.evaluations,
            self.problem.to_user_score(best_score),
            sample_items(individuals, MAX_SAMPLE_SIZE),
        )

    @functools.cached_property
    def _bitmap(self) -> Grid:
        height = max(len(frame.individuals) for frame in self._frames)
        images = []
        for frame in self._frames:
            rows = np.array([self._compute_shades(item.genome) for item in frame.individuals])
            # Rows of a smaller sample are repeated, so that all frames have the same height.
            images.append(rows[np.arange(height) * len(rows) // height])
        gradient = np.linspace([255] * 3, np.array(to_rgb(style.BLUE)) * 255, MAX_SHADE_LEVEL + 1)
        colours = [tuple(colour) for colour in gradient.astype(int).tolist()]
        aspect = np.clip(images[0].shape[1] / height, 0.8, 1.2 if self._has_one_parameter else 3)
        return Grid("genomes", np.array(images, np.uint8), colours, float(aspect))

    def _compute_shades(self, genome: bytes) -> NDArray[np.float64]:
        """Return each column's fraction of ones, as a level from 0 to `MAX_SHADE_LEVEL`."""
        bit_count = self.kind.native.bit_count
        bits = np.unpackbits(np.frombuffer(genome, np.uint8), count=bit_count, bitorder="little")
        bits = bits.reshape(self.kind.native.length, -1)[:, ::-1].ravel()
        starts = np.arange(0, bit_count, self._bits_per_column)
        one_counts = np.add.reduceat(bits, starts, dtype=np.int32)
        return (MAX_SHADE_LEVEL * one_counts / np.diff(starts, append=bit_count)).round()

    @functools.cached_property
    def _points(self) -> list[NDArray[np.float64]]:
        """For each frame, rows of (parameter, score)."""

        def get_point(individual: Individual) -> tuple[float, float]:
            parameter = self.kind.create_phenotype(individual.genome)[0]
            return parameter, self.problem.to_user_score(individual.score)

        return [np.array(list(map(get_point, frame.individuals))) for frame in self._frames]

    @functools.cached_property
    def _function_points(self) -> NDArray[np.float64]:
        """Rows of (parameter, score): over the whole range if possible, else the sampled points."""
        if not self.run.can_evaluate:
            return np.concatenate(self._points)
        low, high = self.kind.bounds[0]
        genomes = [
            self.kind.encode_phenotype([x]) for x in np.linspace(low, high, CURVE_POINT_COUNT)
        ]
        parameters = [self.kind.create_phenotype(genome)[0] for genome in genomes]
        return np.column_stack([parameters, self.evaluate_genomes(genomes)])

    def _draw_function(self, axes: Axes) -> None:
        axes.plot(*self._function_points.T, "-" if self.run.can_evaluate else ".", color=style.GREY)
        axes.set(xlabel="x", ylabel="score", xlim=self.kind.bounds[0])

    def _draw_samples(self, figure: Figure) -> None:
        indices = sample_indices(len(self._frames), PLOTTED_FRAME_COUNT)
        row_count = 2 if self._has_one_parameter else 1
        panels = figure.subplots(row_count, len(indices), squeeze=False, sharey="row")
        for column, index in zip(panels.T, indices, strict=True):
            self._bitmap.draw_frame(column[0], index)
            column[0].set(aspect="auto", xlabel="bits")
            column[0].set_title(f"{self._frames[index].evaluations:,} evaluations")
            if self._has_one_parameter:
                self._draw_function(column[1])
                x, y = self._points[index].T
                column[1].plot(x, y, "o", color=style.VERMILION, markersize=3, clip_on=False)
                column[1].label_outer()
        panels[0, 0].set_ylabel("individuals")
