"""The variables of a formula, which are derived from columns, and their scaling for the search."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np

from islands.data.table import Column, Floats, RowIndices, match_name
from islands.genomes.tree.nodes import Node, Op

# An input is rescaled or shifted if its magnitude, or its range relative to its magnitude, is
# outside these limits, since single precision would lose its variation.
MIN_MAGNITUDE, MAX_MAGNITUDE, MIN_RELATIVE_RANGE = 1e-5, 1e6, 1e-3
UNIX_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Variable:
    """A column's numbers, its dates as days since `origin`, or the indicator of a category.

    Archives store its fields by name.
    """

    column: str
    # The indicator is 1 for `label`, and 0 for the rest of `labels`, where "" is an empty cell.
    label: str | None = None
    labels: tuple[str, ...] = ()
    # A date in ISO format.
    origin: str | None = None

    @property
    def name(self) -> str:
        if self.origin:
            return f"days({self.column}, {self.origin})"
        return self.column if self.label is None else f"{self.column}={self.label}"

    def get_values(self, column: Column, rows: RowIndices | slice = slice(None)) -> Floats:
        """Return its value in each of `rows`, or NaN where the cell has none."""
        if self.origin:
            if column.days is None:
                return np.full_like(column.numbers[rows], np.nan)
            return (
                column.get_quantities()[rows] - (date.fromisoformat(self.origin) - UNIX_EPOCH).days
            )
        if self.label is None:
            return column.numbers[rows]
        cells = column.select_rows(rows)
        values = np.full(len(cells.numbers), np.nan)
        for text in {*column.texts, *self.labels}:
            if (label := match_name(text, self.labels)) is not None:
                values[cells.match_label(text)] = label == self.label
        return values


@dataclass(frozen=True)
class ScaledInput:
    """A variable in the units of the search: (value - offset) / unit."""

    variable: Variable
    offset: float
    unit: float

    @classmethod
    def from_range(cls, variable: Variable, low: float, high: float) -> "ScaledInput":
        """Choose a round offset and a power-of-ten unit for values from `low` to `high`."""
        offset, magnitude = 0.0, max(-low, high)
        if 0 < high - low < MIN_RELATIVE_RANGE * magnitude:
            offset = round(low, -math.floor(math.log10(high - low)))
            magnitude = high - offset
        is_in_range = not magnitude or MIN_MAGNITUDE < magnitude < MAX_MAGNITUDE
        unit = 1.0 if is_in_range else float(f"1e{math.floor(math.log10(magnitude))}")
        return cls(variable, offset, unit)

    @property
    def name(self) -> str:
        shifted = f"({self.variable.name}{-self.offset:+})" if self.offset else self.variable.name
        return shifted if self.unit == 1 else f"{shifted}/{self.unit:g}"

    def scale_values(self, values: Floats) -> Floats:
        return (values - self.offset) / self.unit

    def build_scaling_tree(self, index: int) -> Node:
        """Return the tree that computes this input from the unscaled input `index`."""
        node = Node(Op.INPUT, index=index)
        if self.offset:
            node = Node(Op.SUBTRACT, (node, Node(Op.CONSTANT, constant=self.offset)))
        if self.unit != 1:
            node = Node(Op.DIVIDE, (node, Node(Op.CONSTANT, constant=self.unit)))
        return node
