"""An organism that Python steps, feeds, wounds and reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from islands._native.cells.control import Controller, GridSampler
from islands.errors import InputError
from islands.genomes.cells.layout import (
    COLOUR,
    FIRST_REGISTER,
    MAX_COLOURS,
    MAX_CONCENTRATION,
    Genome,
)
from islands.genomes.cells.syntax import parse_operand

if TYPE_CHECKING:
    from islands._native.cells.grid import CellGrid
    from islands.genomes.cells import CellsKind

MAX_STEPS = 1 << 30
MAX_SIDE = 1 << 20
# Indexed by colour. The tenth colour is named 0, and a hidden cell looks empty.
VISIBLE_COLOURS = np.array([*range(MAX_COLOURS), 0, 0], np.int16)

# The step after which a block is cleared, its top row and left column, its height and its width.
BlockWound = tuple[int, int, int, int, int]
# A row, a column, and the name of a variable there, such as "r0", "m1" or "colour".
Port = tuple[int, int, str]


@dataclass(frozen=True)
class Development:
    """An organism's state before the first step, and after each.

    Attributes:
        cells: Colours, indexed [step, row, column].
        fields: Concentrations, indexed [step, message, row, column].
        expressed: The indices of the genes that ran.
        wound: The wound, if any. The state of its step is the one just after it.
    """

    cells: NDArray[np.uint8]
    fields: NDArray[np.int16]
    expressed: tuple[int, ...]
    wound: BlockWound | None = None


class Organism:
    """A genome that develops on a grid. `CellsKind.create_organism` makes one.

    Arrays are copies, indexed [row, column]. With `cases`, that many separate organisms develop
    side by side: arrays are then indexed [case, row, column], and an argument for one grid applies
    to all. Every method raises InputError for an argument that is out of range.
    """

    def __init__(
        self,
        kind: "CellsKind",
        grid: "CellGrid",
        genome: bytes,
        has_cases: bool,
        seed: int,
        first_site: tuple[int, int] | None = None,
    ) -> None:
        # The kernel trusts the bytes, so their length is checked here.
        Genome.from_header(genome, kind.settings.messages)
        self._kind = kind
        self._grid = grid
        self._genome = genome
        self._seed = seed
        self._has_cases = has_cases
        self.shape = (grid.row_count, grid.column_count)
        self._first_site = first_site or (grid.row_count // 2, grid.column_count // 2)
        # Under a Python fitness, it records what cells sense, for covering.
        self.sampler: GridSampler | None = None
        self.reset()

    def on(self, shape: tuple[int, int], **options: Any) -> "Organism":
        """Return a new organism of the same genome. See `CellsKind.create_organism`."""
        organism = self._kind.create_organism(self._genome, shape, **options)
        organism.sampler = self.sampler
        return organism

    def reset(self, cells: ArrayLike | None = None) -> None:
        """Restart without messages or sources: from the colours `cells`, or from the first cell."""
        self._grid.load(self._genome, self._seed)
        if cells is None:
            self.place(*self._first_site)
            return
        colours = self._convert_to_plane(cells, 0, MAX_COLOURS - 1, "cells")
        if self._kind.settings.colours == MAX_COLOURS:
            colours = np.where(colours, colours, np.int16(MAX_COLOURS))
        self._grid.place_all((colours & self._grid.get_habitable_array()).tobytes())

    def step(self, steps: int = 1) -> None:
        """Advance by `steps` steps."""
        _check_index(steps, MAX_STEPS + 1, "steps")
        if self.sampler:
            self.sampler.advance(self._grid, steps)
        else:
            self._grid.advance(steps)

    def settle(self, steps: int) -> bool:
        """Advance by `steps` steps, skipping those that repeat a cycle.

        Returns:
            Whether the organism has reached a fixed point, or a cycle with constant colours.
        """
        _check_index(steps, MAX_STEPS + 1, "steps")
        sampled_steps = min(steps, sum(self.shape)) // 2 if self.sampler else 0
        self.step(sampled_steps)
        return self._grid.settle(steps - sampled_steps, steps)

    def develop(self, steps: int, wound: BlockWound | None = None) -> Development:
        """Advance by `steps` steps, and return every state on the way."""
        _check_index(steps, MAX_STEPS + 1, "steps")
        steps = int(steps)
        cells = np.empty((steps + 1, *self.cells.shape), np.uint8)
        fields = np.empty((steps + 1, *self.fields.shape), np.int16)
        for step in range(steps + 1):
            self.step(step > 0)
            if wound and step == wound[0]:
                self.wound(*wound[1:])
            cells[step], fields[step] = self.cells, self.fields
        return Development(cells, fields, self.expressed, wound)

    def connect(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> Controller:
        """Return a function `control(values, steps=1)` that sets inputs, steps and reads outputs.

        Args:
            inputs: Each is a numeric register, which is overwritten with its value, or a message,
                whose source is set to it. Values are signed, and are rounded and saturated.
            outputs: Each is a register, a message or "colour".

        Returns:
            A function from a value for each input to a list with an integer for each output. With
            `cases`, both are arrays that are indexed [case, port].
        """
        input_ports = [self._resolve_port(port, is_input=True) for port in inputs]
        output_ports = [self._resolve_port(port, is_input=False) for port in outputs]
        return Controller(
            self, self._grid, self.sampler, input_ports, output_ports, self._has_cases
        )

    def freeze(self, is_frozen: bool = True) -> None:
        """Stop births and deaths, or allow them again. Cells still compute and change colour."""
        self._grid.is_frozen = is_frozen

    def place(self, row: int, column: int, colour: int = 1, case: int | None = None) -> None:
        """Put a new cell on a site, unless it is blocked. Colour 0 removes the cell."""
        self._check_site(row, column, case)
        _check_index(colour, MAX_COLOURS + 1, "colour")
        habitable = self._grid.get_habitable_array()
        for index in range(self._grid.case_count) if case is None else [case]:
            if habitable[row, column, index]:
                self._grid.place(row, column, index, colour)

    def block(self, blocked: ArrayLike) -> None:
        """Keep cells off the sites that are true, and only those. Messages cross them."""
        plane = self._convert_to_plane(blocked, 0, 1, "blocked")
        self._grid.get_habitable_array()[:] = plane - 1
        for row, column, case in np.argwhere(plane * self._grid.get_colour_array()):
            self._grid.place(row, column, case, 0)

    def feed(self, message: int, amount: ArrayLike, at: tuple[int, int] | None = None) -> None:
        """Set a source, which adds `amount` of a message in every step until it is set to 0.

        With `at`, a row and a column, the amount is one number or one per case. Otherwise it is
        a grid, or one number for every site.
        """
        _check_index(message, self._grid.message_count, "message")
        limits = -MAX_CONCENTRATION, MAX_CONCENTRATION
        if at is None:
            amounts = self._convert_to_plane(amount, *limits, "amount")
            self._grid.get_source_array(message)[:] = amounts
        else:
            self._check_site(*at, None)
            amounts = _convert_to_integers(amount, (self._grid.case_count,), *limits, "amount")
            self._grid.get_source_array(message)[tuple(at)] = amounts

    def set_field(self, message: int, concentrations: ArrayLike) -> None:
        """Overwrite a message's concentrations, which cells sense in the next step."""
        _check_index(message, self._grid.message_count, "message")
        field = self._convert_to_plane(concentrations, 0, MAX_CONCENTRATION, "the field")
        self._grid.set_fields(field.tobytes(), message)

    def wound(
        self, row: int, column: int, height: int, width: int, case: int | None = None
    ) -> None:
        """Clear cells and messages in the block whose top left site is at `row` and `column`."""
        self._check_site(row, column, case)
        _check_index(height, MAX_SIDE + 1, "height")
        _check_index(width, MAX_SIDE + 1, "width")
        mask = np.zeros(self._grid.get_colour_array().shape, bool)
        indices = [
            np.arange(start, start + min(length, side))
            for start, length, side in zip((row, column), (height, width), self.shape, strict=True)
        ]
        rows, columns = (
            index % side if self._grid.toroidal else index[index < side]
            for index, side in zip(indices, self.shape, strict=True)
        )
        mask[rows[:, None], columns, slice(None) if case is None else case] = True
        self._grid.clear_sites(np.flatnonzero(mask))

    def erase(self, mask: ArrayLike) -> None:
        """Clear cells and messages at the sites where `mask` is true."""
        self._grid.clear_sites(np.flatnonzero(self._convert_to_plane(mask, 0, 1, "mask")))

    @property
    def age(self) -> int:
        """The steps since the last reset."""
        return self._grid.age

    @property
    def cells(self) -> NDArray[np.uint8]:
        """Each site's colour, 0 being empty."""
        return self._convert_to_grids(VISIBLE_COLOURS[self._grid.get_colour_array()], np.uint8)

    @property
    def fields(self) -> NDArray[np.int16]:
        """A grid of concentrations for each message."""
        return self._convert_to_grids(self._grid.get_field_arrays())

    @property
    def registers(self) -> NDArray[np.int16]:
        """A grid of values for each numeric register."""
        variables = range(FIRST_REGISTER, FIRST_REGISTER + 2 * self._kind.settings.registers, 2)
        planes = [self._grid.copy_variable(variable) for variable in variables]
        shape = self._grid.get_colour_array().shape
        return self._convert_to_grids(np.reshape(planes, (-1, *shape)))

    @property
    def expressed(self) -> tuple[int, ...]:
        """The indices of the genes that have run since the last reset."""
        return tuple(self._grid.list_expressed_genes())

    def _resolve_port(self, port: Port, is_input: bool) -> tuple[int, int, int, int]:
        if not (isinstance(port, tuple | list) and len(port) == 3 and isinstance(port[2], str)):
            raise InputError(f'expected (row, column, variable), as in (0, 1, "r0"), not {port!r}')
        row, column, name = port
        self._check_site(row, column, None)
        word = "self" if name.lower() in ("colour", "color") else name.lower()
        operand = parse_operand(word, self._kind.settings.limits)
        if (
            not operand
            or operand.site
            or (operand.holds_colour and (is_input or operand.variable != COLOUR))
        ):
            choices = "a register or a message" if is_input else 'a register, a message or "colour"'
            raise InputError(f'{name!r} is not {choices}, such as "r0" or "m1"')
        return row, column, operand.variable, operand.slot

    def _convert_to_grids(self, planes: NDArray[np.int16], dtype: type = np.int16) -> NDArray[Any]:
        grids = np.moveaxis(planes, -1, -3) if self._has_cases else planes[..., 0]
        return grids.astype(dtype, order="C")

    def _convert_to_plane(self, grids: ArrayLike, low: int, high: int, name: str) -> NDArray[Any]:
        shape = (self._grid.case_count, *self.shape)
        return _convert_to_integers(grids, shape, low, high, name).transpose(1, 2, 0)

    def _check_site(self, row: int, column: int, case: int | None) -> None:
        _check_index(row, self.shape[0], "row")
        _check_index(column, self.shape[1], "column")
        _check_index(case or 0, self._grid.case_count, "case")


def _check_index(index: int, count: int, name: str) -> None:
    if not (isinstance(index, int | np.integer) and 0 <= index < count):
        raise InputError(f"{name} {index!r} is not an integer between 0 and {count - 1}")


def _convert_to_integers(
    values: ArrayLike, shape: tuple[int, ...], low: int, high: int, name: str
) -> NDArray[np.int16]:
    # A loop that feeds one number at every step should not pay for arrays.
    if isinstance(values, int | float) and low <= values <= high:
        return np.full(shape, round(values), np.int16)
    array = np.asarray(values, float)
    if not ((array >= low) & (array <= high)).all():
        raise InputError(f"{name} must lie between {low} and {high}")
    try:
        return np.broadcast_to(array.round().astype(np.int16), shape)
    except ValueError:
        raise InputError(
            f"{name} has the shape {array.shape}, which does not fit {shape}"
        ) from None
