"""The whole organism as one function: message sources are its inputs, and colours its outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from islands._native.cells.task import TaskEvaluator
from islands.config.settings import Settings
from islands.data.table import RowIndices, format_count, match_name
from islands.errors import InputError, build_unknown_name_error
from islands.genomes.cells.layout import MAX_CONCENTRATION, MAX_MESSAGES
from islands.problems.cellular import Cases, CellsTask, LossWeights, StableRandom, Steps

MAX_INPUTS = 64
MAX_OUTPUTS = 16
# With fewer distinct inputs, none is held out by default.
MIN_GROUPS_TO_HOLD_OUT = 20
# Low enough that a gene which corrects one case outweighs its penalty.
ANNEALING_DEFAULTS = {"temperature": 0.15}

Side = Annotated[int, Meta(ge=1, le=256)]
Site = tuple[int, int]


class InputOutputSettings(Settings, frozen=True, kw_only=True):
    grid: Annotated[
        tuple[Side, Side] | None,
        Meta(description="Rows and columns. Default: 3x3, and a ring more for each 8 inputs."),
    ] = None
    sources: Annotated[
        dict[str, tuple[int, int, int]] | None,
        Meta(
            description="Each input's [row, column, message], from 0. Default: in a ring around "
            "the middle, with the messages in turn."
        ),
    ] = None
    readouts: Annotated[
        dict[str, Site] | None,
        Meta(description="Each output's [row, column]. Default: in the middle."),
    ] = None
    start: Annotated[
        Site | None,
        Meta(description="Row and column of a single first cell. Default: a cell on every site."),
    ] = None
    strength: Annotated[
        int,
        Meta(
            ge=1,
            le=MAX_CONCENTRATION,
            description="The amount that an input adds in each step, at its highest value.",
        ),
    ] = 2048
    steps: Annotated[
        Steps | None,
        Meta(description="Steps before the outputs are read. Default: the rows plus the columns."),
    ] = None
    held_out: Annotated[
        Annotated[float, Meta(ge=0, le=0.9)] | None,
        Meta(
            description="The fraction of cases that the search never uses. Default: a quarter, or "
            f"none of a complete truth table or of fewer than {MIN_GROUPS_TO_HOLD_OUT} cases."
        ),
    ] = None


@dataclass(frozen=True)
class CaseData:
    """A value for each case, by the name of the input or the output."""

    inputs: dict[str, NDArray[np.float64]]
    # Colours, from 1.
    outputs: dict[str, NDArray[np.intp]]


InputOutputSettingsT = TypeVar("InputOutputSettingsT", bound=InputOutputSettings)


class InputOutputTask(CellsTask[InputOutputSettingsT]):
    """The score is the fraction of outputs that are right. A subclass calls `set_cases`."""

    annealing_defaults = ANNEALING_DEFAULTS

    def set_cases(
        self, case_data: CaseData, training_rows: RowIndices, held_out_rows: RowIndices
    ) -> None:
        """Choose the genome kind, and the sites of the inputs and outputs. Rows index the cases."""
        self.case_data, settings = case_data, self.settings
        self.training_rows, self.held_out_rows = training_rows, held_out_rows
        inputs, outputs = case_data.inputs, case_data.outputs
        if len(inputs) > MAX_INPUTS or len(outputs) > MAX_OUTPUTS:
            raise InputError(
                f"{format_count(len(inputs), 'input')} and {format_count(len(outputs), 'output')} "
                f"are over the limits of {MAX_INPUTS} and {MAX_OUTPUTS}"
            )
        radius = (max(len(inputs), len(outputs) - 1) + 7) // 8
        self.shape = settings.grid or (2 * radius + 1, 2 * radius + 1)
        self.steps = settings.steps or sum(self.shape)
        self.check_size(len(next(iter(outputs.values()))))
        colour_count = max(int(values[training_rows].max()) for values in outputs.values())
        named_counts = [source[2] + 1 for source in (settings.sources or {}).values()]
        message_count = min(max([len(inputs) + 1, *named_counts]), MAX_MESSAGES)
        # The inputs are messages, so code that reads neighbours' registers seldom helps.
        self.choose_kind(colours=max(colour_count, 2), messages=message_count, neighbourhood_code=0)
        self.require_setting("colours", colour_count, "one for each value of an output")
        self._assign_sites(radius)

    def _assign_sites(self, radius: int) -> None:
        inputs, message_count = self.case_data.inputs, self.kind.settings.messages
        rows, columns = self.shape
        sites = sorted(np.ndindex(rows, columns), key=self._compute_distance_from_middle)
        ring = _list_ring_sites(self.shape, radius)
        sources = {
            name: (*ring[index * len(ring) // len(inputs)], index % message_count)
            for index, name in enumerate(inputs)
        }
        readouts = {
            name: sites[index % len(sites)] for index, name in enumerate(self.case_data.outputs)
        }
        self.sources = _apply_overrides(sources, self.settings.sources, "sources")
        self.readouts = _apply_overrides(readouts, self.settings.readouts, "readouts")
        positions = {f"sources.{name}": position for name, position in self.sources.items()}
        positions |= {f"readouts.{name}": position for name, position in self.readouts.items()}
        for key, position in (positions | {"start": self.settings.start or (0, 0)}).items():
            limits = zip(position, (rows, columns, message_count), strict=False)
            if not all(0 <= index < limit for index, limit in limits):
                raise InputError(
                    f"problem.{key} = {list(position)} is outside the {rows} rows, {columns} "
                    f"columns and {format_count(message_count, 'message')}, counted from 0"
                )
        if len(set(self.readouts.values())) < len(self.readouts):
            raise InputError("two outputs are read from one site. Change problem.readouts or grid.")

    def _compute_distance_from_middle(self, site: tuple[int, ...]) -> int:
        return abs(site[0] - self.shape[0] // 2) + abs(site[1] - self.shape[1] // 2)

    def split_cases(self, case_count: int, fraction: float) -> tuple[RowIndices, RowIndices]:
        """Return training and held-out rows for generated cases, whose inputs are distinct."""
        order = StableRandom(0).draw_permutations(case_count)
        held_out_count = min(round(fraction * case_count), case_count - 1)
        return order[held_out_count:], order[:held_out_count]

    def create_evaluator(self) -> TaskEvaluator:
        return self.create_task_evaluator(1 / (len(self.training_rows) * len(self.readouts)))

    def draw_training_cases(self, case_seed: int) -> Cases:
        return self.build_cases(self.training_rows)

    def iter_held_out_cases(self) -> Iterator[Cases]:
        if len(self.held_out_rows):
            yield self.build_cases(self.held_out_rows)

    def build_cases(self, rows: RowIndices) -> Cases:
        """Return the grids, sources and targets for these rows of the case data."""
        shape, start = (len(rows), *self.shape), self.settings.start
        cells, targets = np.full(shape, start is None, np.int16), np.zeros(shape, np.int16)
        if start:
            cells[:, start[0], start[1]] = 1
        for name, site in self.readouts.items():
            targets[:, site[0], site[1]] = self.case_data.outputs[name][rows]
        sources: dict[int, NDArray[np.int16]] = {}
        for name, (row, column, message) in self.sources.items():
            amounts = sources.setdefault(message, np.zeros(shape, np.int16))[:, row, column]
            amounts[:] = np.minimum(amounts + self._scale_input(name, rows), MAX_CONCENTRATION)
        return Cases(cells, targets, LossWeights(1, 1, 0, len(rows) * len(self.readouts)), sources)

    def _scale_input(self, name: str, rows: RowIndices) -> NDArray[np.float64]:
        """Map the range of the training rows to amounts from 0 to `strength`."""
        # Halved, so that no difference overflows.
        values = self.case_data.inputs[name] / 2
        low, high = values[self.training_rows].min(), values[self.training_rows].max()
        fractions = (values[rows].clip(low, high) - low) / (high - low or 1)
        return np.round(fractions * self.settings.strength)

    def compute_baselines(self) -> dict[str, float]:
        rows = self.held_out_rows if len(self.held_out_rows) else self.training_rows
        matches = [
            expected[rows] == np.bincount(expected[self.training_rows]).argmax()
            for expected in self.case_data.outputs.values()
        ]
        return {"the commonest answer": float(np.mean(matches))}


def _list_ring_sites(shape: tuple[int, int], radius: int) -> list[Site]:
    """Return the sites of a square around the middle, clockwise, and clipped to the grid."""
    side = range(-radius, radius)
    offsets = [(-radius, offset) for offset in side] + [(offset, radius) for offset in side]
    offsets += [(-down, -right) for down, right in offsets]
    sites = np.clip(np.add(offsets, np.floor_divide(shape, 2)), 0, np.subtract(shape, 1))
    return list(dict.fromkeys(map(tuple, sites.tolist())))


def _apply_overrides(
    defaults: Mapping[str, tuple[int, ...]],
    overrides: Mapping[str, tuple[int, ...]] | None,
    key: str,
) -> dict[str, tuple[int, ...]]:
    positions = dict(defaults)
    for name, position in (overrides or {}).items():
        if not (matched_name := match_name(name, defaults)):
            raise build_unknown_name_error("name", name, defaults, f"problem.{key}")
        positions[matched_name] = position
    return positions
