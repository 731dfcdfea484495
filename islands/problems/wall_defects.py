"""Paint particles with noisy sensors and short-range radio must signal where a wall is cracked."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from islands._native.cells.task import TaskEvaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.errors import InputError
from islands.genomes.cells.layout import MAX_CONCENTRATION, MAX_MESSAGES, MAX_RANGE
from islands.problems.cellular import Cases, CellsTask, LossWeights, StableRandom, Steps

QUIET, SIGNAL = 1, 2
# A sensor reads BASE_READING, and CONTRAST more if it senses a crack, before noise.
BASE_READING, CONTRAST = 512, 512
VALIDATION_COUNT, WALLS_PER_VALIDATION = 64, 8
HELD_OUT_WALLS, WALLS_PER_CHUNK = 2000, 100
# The eight moves of a crack, clockwise from the north.
MOVES = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])

Distance = Annotated[float, Meta(ge=0, le=16)]
Mask = NDArray[np.bool_]


class WallSettings(Settings, frozen=True):
    size: Annotated[int, Meta(ge=8, le=256, description="Sites along a side of the wall.")] = 24
    coverage: Annotated[
        float, Meta(ge=0.05, le=1, description="The fraction of sites that hold a particle.")
    ] = 0.5
    cracks: Annotated[
        int, Meta(ge=1, le=64, description="A wall has from 0 to this many cracks.")
    ] = 2
    sensing: Annotated[Distance, Meta(description="A particle senses a crack this near.")] = 1.5
    alarm: Annotated[Distance, Meta(description="It must signal if a crack is this near.")] = 3.0
    noise: Annotated[
        float,
        Meta(ge=0, le=2, description="A reading's standard deviation. A sensed crack adds 1."),
    ] = 0.4
    radio: Annotated[
        int,
        Meta(
            ge=0, le=MAX_RANGE, description="The maximum distance that a message travels in a step."
        ),
    ] = 2
    steps: Annotated[Steps, Meta(description="Steps before the particles are read.")] = 12
    walls: Annotated[int, Meta(ge=4, le=100_000, description="Walls in an evaluation.")] = 32
    redraw: Annotated[
        int, Meta(ge=1, le=2**53, description="Evaluations that share one draw of walls.")
    ] = 1000


class WallDefects(CellsTask[WallSettings]):
    """The score is the balanced accuracy of the particles' colours."""

    settings_type = WallSettings
    palette = ((150, 160, 170), (220, 50, 32), *CellsTask.palette[3:], *CellsTask.palette[:1])

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        settings = self.settings
        self.shape, self.steps = (settings.size, settings.size), settings.steps
        # m0 is the sensor, which only its own particle reads.
        self.range_limits = (0,) + (settings.radio,) * (MAX_MESSAGES - 1)
        self.check_size(settings.walls)
        if 2 * settings.alarm >= settings.size:
            raise InputError("problem.alarm must be under half of problem.size, or all must signal")
        # The particles are scattered, so they communicate by messages, and not as neighbours.
        self.choose_kind(colours=2, range=settings.radio, retention=0.0, neighbourhood_code=0)
        self.require_setting("colours", SIGNAL, "the colour that signals")

    def create_evaluator(self) -> TaskEvaluator:
        return self.create_task_evaluator(0.002, self.settings.redraw, VALIDATION_COUNT)

    def draw_training_cases(self, case_seed: int) -> Cases:
        count = WALLS_PER_VALIDATION if case_seed <= VALIDATION_COUNT else self.settings.walls
        return self._draw_walls(StableRandom(0, case_seed), count)

    def iter_held_out_cases(self) -> Iterator[Cases]:
        # Large walls have many particles each, so fewer give the same precision.
        count = HELD_OUT_WALLS // WALLS_PER_CHUNK * 24**2 // max(self.settings.size, 24) ** 2
        for chunk in range(max(count, 1)):
            yield self._draw_walls(StableRandom(1, chunk), WALLS_PER_CHUNK)

    def _draw_walls(self, random: StableRandom, count: int) -> Cases:
        settings, shape = self.settings, (count, *self.shape)
        cracks = self._draw_cracks(random, count)
        particles = random.draw_integers(1 << 16, *shape) < settings.coverage * (1 << 16)
        # The sum of four uniform numbers is nearly normal, and is the same on every machine.
        amplitude = round(settings.noise * CONTRAST * 3**0.5 / 2)
        noise = (random.draw_integers(2 * amplitude + 1, 4, *shape) - amplitude).sum(axis=0)
        readings = BASE_READING + CONTRAST * _dilate_mask(cracks, settings.sensing) + noise
        targets = np.where(_dilate_mask(cracks, settings.alarm), SIGNAL, QUIET) * particles
        quiet_count, signal_count = (
            max(int((targets == colour).sum()), 1) for colour in (QUIET, SIGNAL)
        )
        return Cases(
            np.where(particles, QUIET, 0),
            targets,
            LossWeights(signal_count, quiet_count, 0, 2 * quiet_count * signal_count),
            {0: readings.clip(0, MAX_CONCENTRATION) * particles},
            is_confined=True,
            abandon_margin=0.4,
        )

    def _draw_cracks(self, random: StableRandom, count: int) -> Mask:
        """Each is a random walk around one heading, for up to half of the wall's side."""
        size, max_count = self.settings.size, self.settings.cracks
        headings = random.draw_integers(8, count, max_count, 1)
        moves = MOVES[(headings + random.draw_integers(3, count, max_count, size // 2) - 1) % 8]
        paths = random.draw_integers(size, count, max_count, 1, 2) + moves.cumsum(axis=2) - moves
        # The walls cycle through the numbers of cracks, from the maximum down.
        exists = np.arange(max_count) < max_count - np.arange(count)[:, None] % (max_count + 1)
        is_on_wall = exists[..., None] & ((paths >= 0) & (paths < size)).all(axis=-1)
        cracks = np.zeros((count, size, size), bool)
        cracks[is_on_wall.nonzero()[0], *paths[is_on_wall].T] = True
        return cracks

    def compute_sensor_baseline(self) -> float:
        """Return the balanced accuracy of the best threshold on a particle's own reading.

        A higher reading never makes a crack less likely, so no rule on the reading is better. The
        threshold is chosen on the held-out walls themselves, which can only raise its score.
        """
        accuracies = []
        for walls in self.iter_held_out_cases():
            quiet, signalling = (
                np.bincount(
                    walls.sources[0][walls.targets == colour], minlength=MAX_CONCENTRATION + 1
                ).cumsum()
                for colour in (QUIET, SIGNAL)
            )
            accuracies.append((quiet / quiet[-1] + 1 - signalling / signalling[-1]) / 2)
        return float(np.mean(accuracies, axis=0).max())

    def compute_baselines(self) -> dict[str, float]:
        return {
            "never signalling": 0.5,
            "the best rule without messages": self.compute_sensor_baseline(),
        }


def _dilate_mask(mask: Mask, distance: float) -> Mask:
    """Return the sites within a Euclidean `distance` of the mask, for each wall."""
    radius, size = int(distance), mask.shape[-1]
    padded = np.pad(mask, ((0, 0), (radius, radius), (radius, radius)))
    dilated = np.zeros_like(mask)
    for down, right in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if (down - radius) ** 2 + (right - radius) ** 2 <= distance * distance:
            dilated |= padded[:, down : down + size, right : right + size]
    return dilated
