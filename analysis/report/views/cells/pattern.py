"""The view of a `pattern` champion: its growth, its healing and its robustness."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from islands.analysis.report.page import (
    Deferred,
    Grid,
    LiveExample,
    LiveProgram,
    Note,
    Part,
    Player,
    Plot,
    Table,
)
from islands.analysis.report.views.cells import strips
from islands.analysis.report.views.cells.base import CellsView
from islands.analysis.report.views.cells.development import (
    FrameSequence,
    describe_errors,
    iterate_steps,
    record_cells,
    subsample_sites,
)
from islands.analysis.report.views.cells.tiles import Tile, draw_tiles
from islands.problems.pattern import Pattern, robustness
from islands.problems.pattern.robustness import Condition, RobustnessResult
from islands.problems.pattern.scenarios import Scenario

DISPLAYED_WOUND_COUNT = 6
# The limit on sites × steps × genes of the growth that a browser computes when it loads the page.
MAX_LIVE_WORK = 2 * 10**9
# After a wound, the live organism runs for this many times the problem's steps.
LIVE_STEP_FACTOR = 4


class Healing(NamedTuple):
    """A held-out wound. The first frame is just after it."""

    scenario: Scenario
    frames: FrameSequence
    # "exact", or the number of wrong sites at the end.
    outcome: str


class PatternView(CellsView):
    """Adds held-out wounds, the robustness panel and an organism that the reader can wound."""

    problem: Pattern

    def build_development_parts(self) -> Iterator[Part]:
        yield from super().build_development_parts()
        yield Deferred(lambda: [self._build_healing_player(), self._build_live_organism()])
        caption = "The last state under each condition of the table below, in its median trial."
        yield Plot("robustness", "Robustness", caption, self._draw_robustness)
        yield Deferred(lambda: [self._build_robustness_table()])

    def build_notes(self) -> Iterator[Note]:
        if self.problem.settings.any_step:
            yield Note(
                "With `any_step`, only the best step is scored, so the development and the "
                "knock-outs end there. Healing and robustness test whether the picture lasts, "
                "which the search did not require."
            )

    def get_displayed_step_count(self) -> int:
        problem = self.problem
        if not problem.settings.any_step:
            return problem.steps
        organism, best = problem.create_organism(self.genome), problem.render_genome(self.genome)
        steps = iterate_steps(organism, range(1, problem.steps + 1))
        return next(step for step in steps if np.array_equal(organism.cells, best.sites))

    def render_outcome(self, genome: bytes) -> Grid:
        return self.renderer.create_static_panel("", self.problem.render_genome(genome).sites)

    def list_extra_measures(self) -> list[Callable[[bytes], object]]:
        # A gene may act only in scenarios that training lacks.
        return [self.problem.evaluate_held_out]

    # Healing.

    @functools.cached_property
    def healings(self) -> list[Healing]:
        """The first held-out wounds, with frames at the same steps after each wound."""
        condition = robustness.create_wound_condition(self.problem, self.genome)
        scenarios = condition.scenarios[:DISPLAYED_WOUND_COUNT]
        return [self._record_healing(condition, scenario) for scenario in scenarios]

    def _record_healing(self, condition: Condition, scenario: Scenario) -> Healing:
        assert scenario.wound is not None
        organism = condition.problem.create_organism(self.genome, scenario.seed)
        organism.settle(scenario.wound_step)
        organism.erase(scenario.wound)
        offsets = self.renderer.sample_steps(scenario.step_count - scenario.wound_step)
        cells = record_cells(organism, offsets)
        steps = [scenario.wound_step + offset for offset in offsets]
        outcome = describe_errors(organism.cells, condition.problem.visible_target)
        return Healing(scenario, FrameSequence(steps, cells, {}), outcome)

    def _build_healing_player(self) -> Player:
        caption = (
            "Held-out wounds, which differ from those of training in time, position and shape."
            if self.problem.settings.wounds
            else "The search did not select for healing."
        )
        caption += (
            " A wound clears cells, registers and messages. Each title has the wound's step, and "
            "the outcome."
        )
        steps = self.healings[0].frames.steps
        labels = [f"step {step - steps[0]} after the wound" for step in steps]
        panels = [
            self.renderer.create_panel(f"step {scenario.wound_step}: {outcome}", frames.cells)
            for scenario, frames, outcome in self.healings
        ]
        return Player("healing", "Healing", caption, labels, panels)

    def build_strip(self) -> Plot:
        caption = "Below the growth are two held-out wounds, which are outlined."
        return Plot("strip", "Growth, wounds and healing", caption, self._draw_strip)

    def _draw_strip(self, figure: Figure) -> None:
        panel = self.renderer.create_panel("", self.development.cells)
        rows = [strips.create_frame_tiles(panel, self.development)]
        # The second and third scenarios are a cut and an ellipse, both in the grown organism.
        for scenario, frames, _ in self.healings[1:3] or self.healings:
            assert scenario.wound is not None
            row = strips.create_frame_tiles(self.renderer.create_panel("", frames.cells), frames)
            rows.append([row[0]._replace(outline=subsample_sites(scenario.wound)), *row[1:]])
        draw_tiles(figure, rows, strips.FRAMES_PER_ROW, ["growth", "wound", "wound"])

    def _build_live_organism(self) -> Part:
        problem, target = self.problem, self.problem.target.sites
        if target.size * problem.steps * (1 + len(self.printed_genome.genes)) > MAX_LIVE_WORK:
            return Note(
                "This organism is too large to run in the page. `islands export RUN program` "
                "writes it as C or JavaScript."
            )
        caption = (
            "Drag over the organism to wound it, and release to let it run. Your browser runs the "
            "program that `islands export RUN program --format js` writes"
        )
        caption += ", which updates every cell, without noise" * problem.settings.is_perturbed + "."
        example = LiveExample("target", target, LIVE_STEP_FACTOR * problem.steps)
        source, colours = self.generate_script(), self.renderer.colours
        return LiveProgram("wound", "Wound it yourself", caption, source, colours, [example])

    # Robustness.

    @functools.cached_property
    def robustness_results(self) -> list[RobustnessResult]:
        """The champion's result under each condition."""
        return robustness.measure_robustness(self.problem, self.genome)

    def _draw_robustness(self, figure: Figure) -> None:
        tiles = [
            Tile(
                f"{condition.name}\n{exact_count} of {len(condition.scenarios)} exact\n"
                f"{_format_accuracy(accuracy)} right",
                self.renderer.create_static_panel("", cells),
            )
            for condition, exact_count, accuracy, cells in self.robustness_results
        ]
        draw_tiles(figure, [tiles], len(tiles))

    def _build_robustness_table(self) -> Table:
        rows = [
            (
                condition.name,
                condition.description,
                "yes" if condition.is_trained else "no",
                f"{exact_count} of {len(condition.scenarios)}",
                _format_accuracy(accuracy),
            )
            for condition, exact_count, accuracy, _ in self.robustness_results
        ]
        caption = (
            "A trial is exact if the picture is right in every held step and, where a state can "
            "repeat, permanently. Right sites are counted after the last step, among those that "
            "are alive in the organism or the target. A larger organism gets fewer trials."
        )
        columns = "condition", "parameters", "trained for", "exact trials", "right sites"
        return Table("Robustness by condition", columns, rows, caption)


def _format_accuracy(accuracy: float) -> str:
    """Only an accuracy of exactly 1 is shown as 100%."""
    return f"{accuracy if accuracy == 1 else min(accuracy, 0.999):.1%}"
