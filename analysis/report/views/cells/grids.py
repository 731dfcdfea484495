"""The view of a `grids` champion: its predictions, also for inputs that the reader draws."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from islands.analysis.report.page import (
    Deferred,
    Grid,
    LiveExample,
    LiveProgram,
    Note,
    Part,
    Player,
    Plot,
)
from islands.analysis.report.views.cells import accuracy
from islands.analysis.report.views.cells.base import CellsView
from islands.analysis.report.views.cells.development import (
    DevelopmentRenderer,
    describe_errors,
    record_cells,
    subsample_sites,
)
from islands.analysis.report.views.cells.knockouts import PrunedGenome
from islands.analysis.report.views.cells.tiles import Tile, draw_tiles, split_rows
from islands.analysis.sampling import sample_indices, sample_items
from islands.problems.grids import STORED_PAIR_COUNT, Grids
from islands.problems.grids.task_files import Pair

MAX_TRAINING_PAIR_COUNT, MAX_TEST_PAIR_COUNT, HELD_OUT_PAIR_COUNT = 6, 4, 2
# The limit on the pairs of each set in the figure `accuracy`.
MAX_EVALUATED_PAIR_COUNT = 1000
MAX_LIVE_SITES = 128 * 128
BLANK_GRID_SIDES = (8, 16, 32)


class Prediction(NamedTuple):
    """A pair, the program's output, and a renderer whose development ends at that output."""

    name: str
    pair: Pair
    output: NDArray[np.uint8]
    renderer: DevelopmentRenderer

    @property
    def outcome(self) -> str:
        """Either "exact", or the number of wrong sites."""
        return describe_errors(self.output, self.pair.output)


class GridsView(CellsView):
    """An archive that has no pairs, such as an anonymous one, gets only what the program gives."""

    @functools.cached_property
    def training_pairs(self) -> list[Pair]:
        """The training pairs to show. A live or killed run has not stored its generator's."""
        pairs = self.problem.displayed_pairs if isinstance(self.problem, Grids) else []
        if pairs or not (generate_pair := self._pair_generator):
            return pairs
        size = self.problem.settings.max_size
        return [generate_pair(size, index, False) for index in range(STORED_PAIR_COUNT)]

    @functools.cached_property
    def renderer(self) -> DevelopmentRenderer:
        """The renderer of the last training pair, up to the step limit of a prediction."""
        grid = self.training_pairs[-1].input if self.training_pairs else np.zeros((1, 1), np.uint8)
        return DevelopmentRenderer(
            functools.partial(self.problem.create_input_organism, grid=grid),
            (grid.shape[0], grid.shape[1]),
            self.problem.get_step_limit(grid),
            self.problem.palette,
        )

    def build_notes(self) -> Iterator[Note]:
        if not self.training_pairs:
            yield Note("This archive has no example grids, so no prediction is shown.")
        if self.problem.runs_user_code and not (self.run.omits_inputs or self._pair_generator):
            yield Note(
                "With `--trust-code`, the generator is run to show held-out pairs, and the "
                "accuracy against the size."
            )

    def build_development_parts(self) -> Iterator[Part]:
        if self.training_pairs:
            caption = "Wrong sites are outlined."
            yield Plot("pairs", "Input, expected and actual grids", caption, self._draw_pairs)
            yield Deferred(lambda: [self._build_pair_player()])
        if isinstance(self.problem, Grids):
            yield Deferred(lambda: [self._build_live_program()])
            if self._pair_generator or self.problem.tasks:
                yield Plot("accuracy", "Accuracy against grid size", "", self._draw_accuracy, 2.2)
        if self.training_pairs:
            yield from super().build_development_parts()

    def build_gene_plots(self) -> Iterator[Plot]:
        yield from super().build_gene_plots() if self.training_pairs else [self.build_network()]

    def prune_genome(self) -> PrunedGenome:
        """Keep every gene: one that is silent on the examples can act on another input."""
        return PrunedGenome(self.printed_genome)

    # Pairs.

    @functools.cached_property
    def _pair_generator(self) -> accuracy.PairGenerator | None:
        return accuracy.find_pair_generator(self.run)

    @property
    def _test_pairs(self) -> list[Pair]:
        return [pair for task in self.problem.tasks for pair in task.test_pairs]

    @functools.cached_property
    def predictions(self) -> list[Prediction]:
        """The predictions for evenly spaced training pairs, and then for test or held-out pairs."""
        pairs = [
            *_name_pairs("training", self.training_pairs, MAX_TRAINING_PAIR_COUNT),
            *_name_pairs("test", self._test_pairs, MAX_TEST_PAIR_COUNT),
        ]
        if generate_pair := self._pair_generator:
            size = accuracy.get_held_out_size(self.problem)
            held_out = [generate_pair(size, index, True) for index in range(HELD_OUT_PAIR_COUNT)]
            pairs += _name_pairs("held-out", held_out, HELD_OUT_PAIR_COUNT)
        return list(itertools.starmap(self._predict_pair, pairs))

    def _predict_pair(self, name: str, pair: Pair) -> Prediction:
        create_organism = functools.partial(self.problem.create_input_organism, grid=pair.input)
        organism, step_limit = create_organism(self.genome), self.problem.get_step_limit(pair.input)
        while organism.age < step_limit and not organism.settle(1):
            pass
        renderer = DevelopmentRenderer(
            create_organism, organism.shape, organism.age, self.problem.palette
        )
        return Prediction(name, pair, organism.cells, renderer)

    @functools.cached_property
    def _displayed_prediction(self) -> Prediction:
        return self._predict_pair("", self.training_pairs[-1])

    def get_displayed_step_count(self) -> int:
        return self._displayed_prediction.renderer.step_count

    def build_reference_panels(self) -> list[Grid]:
        if self.renderer.is_one_dimensional:
            return []
        pair = self._displayed_prediction.pair
        return list(map(self.renderer.create_static_panel, ("input", "expected"), pair))

    def build_animation(self) -> Player | None:
        return super().build_animation() if self.training_pairs else None

    def _draw_pairs(self, figure: Figure) -> None:
        tiles = []
        for prediction in self.predictions:
            name, pair, output, renderer = prediction
            create_panel = functools.partial(renderer.create_static_panel, "")
            errors = subsample_sites(output != pair.output)
            tiles += [
                Tile(f"{name}: input", create_panel(pair.input)),
                Tile("expected", create_panel(pair.output)),
                Tile(f"actual: {prediction.outcome}", create_panel(output), outline=errors),
            ]
        column_count = 3 if self.renderer.is_one_dimensional else 6
        draw_tiles(figure, split_rows(tiles, column_count), column_count)

    def _build_pair_player(self) -> Player:
        renderers = [prediction.renderer for prediction in self.predictions]
        step_count = max(renderer.step_count for renderer in renderers)
        steps = min((renderer.sample_steps(step_count) for renderer in renderers), key=len)
        panels = []
        for prediction, renderer in zip(self.predictions, renderers, strict=True):
            organism = renderer.create_organism(self.genome)
            frames = record_cells(organism, [min(step, renderer.step_count) for step in steps])
            panels.append(renderer.create_panel(f"{prediction.name}: {prediction.outcome}", frames))
        caption = "Each input develops until nothing changes, or to its step limit."
        caption += " Time runs down." * self.renderer.is_one_dimensional
        labels = [f"step {step}" for step in steps]
        return Player("predictions", "From input to output", caption, labels, panels)

    def _build_live_program(self) -> LiveProgram:
        grids = {item.name: item.pair.input for item in self.predictions}
        for side in BLANK_GRID_SIDES:
            row_count = 1 if self.renderer.is_one_dimensional else side
            grids[f"blank, {row_count} × {side}"] = np.zeros((row_count, side), np.uint8)
        examples = [
            LiveExample(name, grid, self.problem.get_step_limit(grid))
            for name, grid in grids.items()
            if grid.size <= MAX_LIVE_SITES
        ]
        caption = (
            "Choose a colour, drag over the input, and release to run the program. Your browser "
            "runs what `islands export RUN program --format js` writes."
        )
        source, colours = self.generate_script(), self.renderer.colours
        return LiveProgram("draw", "Draw an input", caption, source, colours, examples)

    def _draw_accuracy(self, figure: Figure) -> None:
        problem, genome = self.problem, self.genome
        if self._pair_generator:
            results = accuracy.measure_generated_pairs(problem, genome, self._pair_generator)
            accuracy.draw_generated_accuracy(figure, problem, results)
            return
        pair_sets = {"training": problem.training_pairs, "test": self._test_pairs}
        accuracy.draw_pair_accuracy(
            figure,
            {
                name: [
                    accuracy.PairResult(
                        pair.input.size, accuracy.compute_accuracy(problem, genome, pair)
                    )
                    for pair in sample_items(pairs, MAX_EVALUATED_PAIR_COUNT)
                ]
                for name, pairs in pair_sets.items()
            },
        )


def _name_pairs(prefix: str, pairs: Sequence[Pair], max_count: int) -> list[tuple[str, Pair]]:
    """Return up to `max_count` evenly spaced pairs, each with its number from 1."""
    indices = sample_indices(len(pairs), max_count)
    return [(f"{prefix} {index + 1}", pairs[index]) for index in indices]
