"""The disturbed developments that train an organism, and the different ones that test it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from islands.problems.cellular import StableRandom

Mask = NDArray[np.bool_]
MAX_WOUND_DRAWS = 64


class Scenario(NamedTuple):
    """One development."""

    step_count: int
    # How many of the last steps are judged.
    hold: int
    # For the update rate and the noise. 0 turns both off.
    seed: int = 0
    # The sites that are wiped after `wound_step`, unless that is 0.
    wound_step: int = 0
    wound: Mask | None = None


@dataclass(frozen=True)
class ScenarioSource:
    """Draws scenarios for one target.

    Training wounds are rectangles and cuts along a row or a column, after even steps. Held-out
    wounds are ellipses and oblique cuts, after odd steps, and may come much later.
    """

    # The cells that the organism should have, hidden ones included.
    living: Mask
    start: tuple[int, int]
    # The steps in which the organism must grow, and in which it must heal, if all cells update.
    growth_steps: int
    healing_steps: int
    hold: int
    update_rate: float
    is_perturbed: bool
    has_wounds: bool
    # What the user has fixed of the training wounds.
    wound_step: int | None = None
    wound_sides: tuple[int, int] | None = None

    def draw_scenarios(self, count: int, is_held_out: bool) -> list[Scenario]:
        """Return the same scenarios on every call, and on every machine."""
        return list(itertools.islice(self._iter_scenarios(is_held_out), count))

    def _scale_steps(self, step_count: int) -> int:
        """The last of many cells to update takes far longer than the mean."""
        if self.update_rate == 1:
            return step_count
        return round((1.3 * step_count + 16) / self.update_rate)

    def _iter_scenarios(self, is_held_out: bool) -> Iterator[Scenario]:
        random, growth = StableRandom(is_held_out), self._scale_steps(self.growth_steps)
        for index in itertools.count():
            seed = self.is_perturbed * (2 * index + 1 + is_held_out)
            if not self.has_wounds:
                yield Scenario(growth + self.hold, self.hold, seed)
                continue
            # Two wounds in three come to a grown organism.
            earliest, latest = (
                (growth, growth * (1 + 3 * is_held_out)) if index % 3 else (1, growth)
            )
            step = (earliest + int(random.draw_integers(latest - earliest + 1)) + 1) // 2 * 2
            step = step + 1 if is_held_out else self.wound_step or step
            wound = self._draw_wound(random, index % 2 == 1, is_held_out, step < growth)
            step_count = step + self._scale_steps(self.healing_steps) + self.hold
            yield Scenario(step_count, self.hold, seed, step, wound)

    def _draw_wound(
        self, random: StableRandom, is_cut: bool, is_held_out: bool, is_growing: bool
    ) -> Mask:
        """Return a wound that hits the organism and leaves a part of it."""
        cells = np.argwhere(self.living)
        rows, columns = np.ogrid[: len(self.living), : self.living.shape[1]]
        extent = int(np.ptp(cells, axis=0).max()) + 1
        for _ in range(MAX_WOUND_DRAWS):
            row, column = cells[int(random.draw_integers(len(cells)))]
            if is_cut and (is_held_out or not self.wound_sides):
                wound = self._cut_in_half(random, rows, columns, is_held_out)
            elif is_held_out:
                height, width = 1 + random.draw_integers(max(extent // 3, 1), 2)
                radii = ((rows - row) * width) ** 2 + ((columns - column) * height) ** 2
                wound = radii <= (height * width) ** 2
            else:
                low, high = self.wound_sides or (min(2, extent), max(extent // 2, min(2, extent)))
                height, width = low + random.draw_integers(high - low + 1, 2)
                down, right = rows - row + height // 2, columns - column + width // 2
                wound = (down >= 0) & (down < height) & (right >= 0) & (right < width)
            # While it grows, the first cell is the only one that is certain to exist.
            if is_growing or not (self.living & ~wound).any():
                wound[self.start] = False
            if (wound & self.living).any():
                break
        return wound

    def _cut_in_half(
        self,
        random: StableRandom,
        rows: NDArray[np.intp],
        columns: NDArray[np.intp],
        is_oblique: bool,
    ) -> Mask:
        if is_oblique:
            down, right = (1 + random.draw_integers(8, 2)) * (2 * random.draw_integers(2, 2) - 1)
        else:
            down, right = ((1, 0), (0, 1), (-1, 0), (0, -1))[int(random.draw_integers(4))]
        heights = rows * down + columns * right
        # Training cuts vary, since a row or a column has only four ways to halve an organism.
        percent = 50 if is_oblique else 30 + int(random.draw_integers(41))
        ordered = np.sort(heights[self.living])
        return heights <= ordered[len(ordered) * percent // 100 - (len(ordered) > 3)]


def pack_scenarios(scenarios: Sequence[Scenario]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the rows of the native `Scenario` struct, and the wounds' sites end to end."""
    wounds = [np.flatnonzero(() if item.wound is None else item.wound) for item in scenarios]
    stops = itertools.accumulate(map(len, wounds))
    rows = [
        (item.wound_step, stop - len(wound), stop, item.step_count, item.hold, item.seed)
        for item, wound, stop in zip(scenarios, wounds, stops, strict=True)
    ]
    return np.array(rows, np.int32), np.concatenate(wounds).astype(np.int32)
