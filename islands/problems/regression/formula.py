"""The final formula of a fit, which users print and predict with."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from islands.data.reader import convert_frame
from islands.data.table import Floats, Table, format_count, match_name
from islands.errors import InputError
from islands.problems.regression import notation
from islands.problems.regression.expression import Expression, compute_logistic
from islands.problems.regression.variables import Variable


class Prediction(NamedTuple):
    """A formula's value in each row, and warnings about the rows."""

    # The target, or the log-odds of its second class. NaN where an input is missing.
    values: Floats
    notes: list[str]


@dataclass(frozen=True)
class Formula:
    """An expression together with the columns that it reads. Archives store its fields by name.

    Attributes:
        expression: The tree, in the units of the table.
        variables: The variable of each input, by the input's index.
        box: The bounds of each input within which the formula is proved finite, by its index.
        target: The predicted variable. If it has labels, the expression gives log-odds.
    """

    expression: Expression
    variables: dict[int, Variable]
    box: dict[int, tuple[float, float]]
    target: Variable

    @property
    def size(self) -> int:
        """The number of nodes, including the weights."""
        return self.expression.size

    def __str__(self) -> str:
        return self.written("text")

    def written(self, form: str) -> str:
        """Return the formula in the format "text", "sympy", "latex" or "numpy".

        Raises:
            InputError: `form` is none of these.
        """
        return notation.format_formula(form, self.expression, self.variables, self.target)

    def predict(self, columns: Any, probability: bool = False) -> np.ndarray:
        """Predict the target. Extrapolation and missing values cause warnings.

        Args:
            columns: A data frame, or any mapping from names to columns.
            probability: Return the probability of the second class in place of a label.

        Returns:
            An array of shape (row count,). A row with a missing input has NaN, or the label None.

        Raises:
            InputError: A column is absent, or `probability` is set for a numeric target.
        """
        values, notes = self.apply(convert_frame(columns))
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return self.convert_outputs(values, probability)

    def apply(self, table: Table) -> Prediction:
        """Evaluate each row of `table`. Raises InputError if it lacks a required column."""
        available = [column.name for column in table.columns]
        required = dict.fromkeys(variable.column for variable in self.variables.values())
        if absent := [repr(name) for name in required if not match_name(name, available)]:
            raise InputError(f"{table.name} lacks columns of the formula: {', '.join(absent)}")
        inputs = {
            index: variable.get_values(table.get_column(variable.column))
            for index, variable in self.variables.items()
        }
        return self.apply_inputs(inputs, len(table), table.notes)

    def apply_inputs(
        self, inputs: Mapping[int, Floats], row_count: int, table_notes: Sequence[str]
    ) -> Prediction:
        """Call `evaluate`, and add `table_notes` and a note for each column with missing values."""
        column_notes = {}
        for index, variable in self.variables.items():
            if len(rows := np.flatnonzero(np.isnan(inputs[index]))):
                cause = f"none of {', '.join(variable.labels)}" if variable.labels else "no number"
                column_notes[variable.column] = (
                    f"No prediction for {format_count(len(rows), 'row')}, from row "
                    f"{rows[0] + 1:,}, where {variable.column!r} has {cause}."
                )
        values, notes = self.evaluate(inputs, row_count)
        return Prediction(values, [*table_notes, *column_notes.values(), *notes])

    def evaluate(self, inputs: Mapping[int, Floats], row_count: int) -> Prediction:
        """Evaluate the expression on an array of shape (row_count,) for each input index.

        A row in which it is undefined gets the value at the nearest point within `box`.
        """
        with np.errstate(all="ignore"):
            values = np.array(self.expression.evaluate(inputs.__getitem__, row_count))
        notes, is_missing, is_outside = [], np.zeros(row_count, bool), np.zeros(row_count, bool)
        for index, (low, high) in self.box.items():
            is_missing |= np.isnan(inputs[index])
            is_outside |= (inputs[index] < low) | (inputs[index] > high)
        if outside_count := np.count_nonzero(is_outside & ~is_missing):
            notes.append(
                f"Extrapolated well beyond the fitted data in {format_count(outside_count, 'row')}."
            )
        if len(undefined := np.flatnonzero(~np.isfinite(values) & ~is_missing)):
            values[undefined] = self.expression.evaluate(
                lambda index: inputs[index][undefined].clip(*self.box[index]), len(undefined)
            )
            notes.append(
                f"The formula is undefined in {format_count(len(undefined), 'row')}, from row "
                f"{undefined[0] + 1:,}. They get its value at the nearest safe point."
            )
        values[is_missing] = np.nan
        return Prediction(values, notes)

    def convert_outputs(self, values: Floats, probability: bool = False) -> np.ndarray:
        """Convert the expression's values to numbers, labels or probabilities, as in `predict`."""
        if not self.target.labels:
            if probability:
                raise InputError(f"{self.target.column!r} has no classes, so no probabilities")
            return values
        if probability:
            return compute_logistic(values)
        labels = np.array([*self.target.labels, None], object)
        return labels[np.where(np.isnan(values), 2, values > 0)]
