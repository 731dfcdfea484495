"""The view of critters: the first and the last generation side by side, and their food intake."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL.ImageColor import getrgb

from islands._native.critter.world import SiteContent
from islands.analysis.report import style
from islands.analysis.report.page import Grid, Listing, Part, Player, Plot, Table
from islands.analysis.report.views.base import View
from islands.analysis.run import find_last_rescoring
from islands.model.island import Island, IslandState
from islands.problems.critters import Critters

SITE_COLOURS = {
    SiteContent.NOTHING: "#f6f7f8",
    SiteContent.SCENT: style.YELLOW,
    SiteContent.TRAIL: "#f3c9a8",
    SiteContent.FOOD: style.GREEN,
    SiteContent.STARVED: style.BLACK,
    SiteContent.CRITTER: style.VERMILION,
}
MIN_FRAME_COUNT, MAX_FRAME_COUNT = 8, 200
# Over all frames of one panel.
MAX_SITE_COUNT = 8_000_000
# The limits on simulating one row of the table of food eaten.
MAX_WORLD_COUNT, MAX_STEP_COUNT = 100, 20_000_000
# The food eaten in Bayne's article, for each row of that table.
PUBLISHED_FRACTIONS = ("about 5%", "about 95%", "–")


class Population(NamedTuple):
    """Critters that are simulated together."""

    title: str
    genomes: list[bytes]


class CritterView(View):
    """Simulates stored generations in held-out worlds, if the problem is `critters`."""

    def build_parts(self) -> Iterator[Part]:
        if not (animation := self.build_animation()):
            yield self.build_listing()
            return
        yield animation
        yield Plot("food", "Remaining food", "In the world shown above.", self._draw_food, 2, 4.5)
        yield self._build_food_table()
        yield Listing(
            "Genome",
            self.kind.format_genome(self.genome),
            "Among the longest-lived critters of their generations, this is the one whose clones "
            "survive longest together. Its score is their mean lifetime in ticks.",
        )

    def build_animation(self) -> Player | None:
        if not isinstance(self.problem, Critters):
            return None
        colours: list[Any] = [getrgb(SITE_COLOURS[content]) for content in SiteContent]
        return Player(
            "generations",
            "First and last generation",
            "Both start in the same held-out world. Food is green, critters are red with pale "
            "trails, and starved critters are black. "
            + "Scent is yellow. " * self.problem.settings.pheromones
            + "Later frames cover more ticks.",
            [f"tick {tick:,}" for tick in self._ticks],
            [Grid(title, frames, colours) for title, (frames, _) in self._recordings.items()],
        )

    @functools.cached_property
    def _generations(self) -> list[Population]:
        """The first stored and the last generation of the island that has the champion."""
        run, min_checkpoint = self.run, find_last_rescoring(self.run.metadata)
        checkpoint = min(
            number for number in run.archive.list_checkpoints() if number >= min_checkpoint
        )
        first_states = run.read_checkpoint(checkpoint).islands
        last = run.read_checkpoint().get_best_island()
        first = next(
            (state for state in first_states if state.number == last.number), first_states[0]
        )
        return [self._load_generation("first", first), self._load_generation("last", last)]

    def _load_generation(self, label: str, state: IslandState) -> Population:
        size = self.problem.population_size
        generation = max((state.evaluation_offset + state.evaluations) // size, 1)
        # An island that had not started has no stored population, and creates it from the seed.
        population = Island(
            self.run.components, self.run.metadata.seed, state
        ).search_loop.population
        genomes = [population.get_genome_bytes(slot) for slot in range(size)]
        return Population(f"{label}: generation {generation:,}", genomes)

    @functools.cached_property
    def _ticks(self) -> list[int]:
        """The tick of each frame, spaced quadratically because random critters die early."""
        settings, world = self.problem.settings, self.problem.world
        end = max(world.simulate_lifetimes(genomes, 1).max() for _, genomes in self._generations)
        frame_count = MAX_SITE_COUNT // (settings.rows * settings.columns)
        fractions = np.linspace(0, 1, np.clip(frame_count, MIN_FRAME_COUNT, MAX_FRAME_COUNT)) ** 2
        return np.unique(np.ceil(end * fractions).astype(int)).tolist()

    @functools.cached_property
    def _recordings(self) -> dict[str, tuple[Any, Any]]:
        """Each generation's frames and remaining food at `_ticks`, by title."""
        record_frames = self.problem.world.record_frames
        return {
            title: record_frames(genomes, 0, self._ticks) for title, genomes in self._generations
        }

    def _draw_food(self, figure: Figure) -> None:
        axes = figure.subplots()
        for title, (_, food_counts) in self._recordings.items():
            axes.plot(self._ticks, food_counts / max(food_counts[0], 1), label=title, clip_on=False)
        axes.set(xlabel="tick", ylabel="remaining food", xlim=(0, None), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()

    def _build_food_table(self) -> Table:
        settings, size = self.problem.settings, self.problem.population_size
        steps_per_world = size * settings.start_energy + settings.food_count * settings.food_energy
        world_count = int(np.clip(MAX_STEP_COUNT // steps_per_world, 1, MAX_WORLD_COUNT))
        populations = [
            *self._generations,
            Population("clones of the champion", [self.genome] * size),
        ]
        rows = []
        for (title, genomes), published in zip(populations, PUBLISHED_FRACTIONS, strict=True):
            lifetimes = self.problem.world.simulate_lifetimes(genomes, world_count)
            fraction = self.problem.compute_eaten_fraction(lifetimes)
            rows.append([title, f"{fraction:.1%}", f"{lifetimes.mean():,.0f}", published])
        return Table(
            "Food eaten",
            ["critters", "eaten", "mean lifetime in ticks", "in Bayne's article"],
            rows,
            f"Means over {world_count} held-out worlds. Bayne's applet has 64 × 64 sites, 15% of "
            "them with food, and evolves 20 critters for 40 generations.",
        )
