"""Prepares a table for a fit: its variables, its split, its scaling and its input bounds."""

import math
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from islands._native.regression.columns import CaseColumns
from islands.config.experiment import Experiment
from islands.data.cache import load_cached_table, load_table
from islands.data.options import DecimalMark, ReadOptions
from islands.data.reader import read_table
from islands.data.split import MIN_GROUPS, RowGroups, find_novel_rows
from islands.data.table import Column, Floats, Mask, RowIndices, Table, format_count
from islands.problems.regression.selection import ColumnFilter
from islands.problems.regression.settings import RegressionSettings
from islands.problems.regression.variables import ScaledInput, Variable


class Dataset:
    """The usable rows and columns of a table, split into training, validation and test rows.

    The test rows' inputs take part in deciding the split. Nothing else depends on the test rows.

    Args:
        table: The parsed file.
        settings: The `[problem]` section.
        fitted_inputs: The numeric inputs of the rows that an earlier search has used. Those rows
            are not held out.

    Attributes:
        target: The variable to predict.
        variables: The input variables.
        inputs: `variables`, with the scaling that the search applies.
        input_bounds: An array of shape (len(variables), 2), with the range of each variable within
            which formulas are proved safe.
        mean: What `standardize_target` subtracts. 0 for classification.
        deviation: What `standardize_target` divides by. 1 for classification.
        notes: What was skipped or assumed, for the user.
    """

    def __init__(
        self, table: Table, settings: RegressionSettings, fitted_inputs: Table | None = None
    ) -> None:
        column_filter = ColumnFilter(table, settings)
        self.table, self.notes = table, column_filter.notes
        self._columns = {column.name: column for column in table.columns}
        groups = RowGroups(column_filter.inputs, column_filter.rows, settings.split)
        can_split = groups.group_count >= MIN_GROUPS
        is_fitted = (
            None
            if fitted_inputs is None
            else _find_fitted_rows(table, column_filter.rows, fitted_inputs)
        )
        self.split = groups.split_rows(settings.test * can_split, is_fitted=is_fitted)
        if settings.test and not len(self.split.test) and fitted_inputs is not None:
            self.notes.append("There are no test rows, since release 0.2.0 fitted all inputs.")
        elif settings.test and not len(self.split.test):
            self.notes.append(
                f"There are no test rows, since the inputs take only "
                f"{format_count(groups.group_count, 'distinct value')} and equal inputs stay "
                "together."
            )
        fitted_rows = self.fitted_rows
        self.target = column_filter.build_target(fitted_rows, settings.task)
        self.variables = column_filter.build_variables(fitted_rows)
        self.is_classification = self.target.label is not None
        classes = (
            self.get_values(self.target, column_filter.rows) if self.is_classification else None
        )
        self.split = groups.add_validation(settings.validation * can_split, classes)
        ranges = [_get_range(self.get_values(variable, fitted_rows)) for variable in self.variables]
        self.inputs = [
            ScaledInput.from_range(variable, *bounds)
            for variable, bounds in zip(self.variables, ranges, strict=True)
        ]
        self.input_bounds = np.array(
            [
                _widen_range(
                    *bounds,
                    0 if scaled_input.variable.labels else settings.margin,
                    scaled_input.offset,
                )
                for scaled_input, bounds in zip(self.inputs, ranges, strict=True)
            ]
        )
        self.mean, self.deviation = 0.0, 1.0
        if not self.is_classification:
            sample = self.split.training[: settings.search_rows]
            self.mean, self.deviation = _compute_moments(self.get_values(self.target, sample))

    @property
    def fitted_rows(self) -> RowIndices:
        """The training and validation rows, in the table's order."""
        return np.sort(np.concatenate(self.split[:2]))

    def get_values(self, variable: Variable, rows: RowIndices) -> Floats:
        return variable.get_values(self._columns[variable.column], rows)

    def standardize_target(self, rows: RowIndices) -> Floats:
        """Return the target of `rows` as the search sees it."""
        return (self.get_values(self.target, rows) - self.mean) / self.deviation

    def build_cases(self, rows: RowIndices) -> CaseColumns:
        """Return the scaled inputs and the standardized target of `rows`, for an evaluator."""

        def iter_columns() -> Iterator[Floats]:
            yield from (
                scaled_input.scale_values(self.get_values(scaled_input.variable, rows))
                for scaled_input in self.inputs
            )
            yield self.standardize_target(rows)

        return CaseColumns(iter_columns(), len(self.inputs) + 1, len(rows))

    def compute_search_bounds(self) -> Floats:
        """Return `input_bounds` scaled like the inputs, and rounded to single precision."""
        scaled = [
            scaled_input.scale_values(bounds)
            for scaled_input, bounds in zip(self.inputs, self.input_bounds, strict=True)
        ]
        return np.array(scaled, np.float32).astype(float)


def load_dataset(experiment: Experiment, settings: RegressionSettings) -> Dataset:
    """Read and split the table that `settings` names. Raises InputError if it is unusable."""
    fitted_inputs = (
        _load_version_1_inputs(experiment, settings) if settings.split_version == 1 else None
    )
    expected_names = [settings.target, *settings.inputs, *settings.ignore]
    table = load_table(experiment, settings.table, settings, expected_names)
    return Dataset(table, settings, fitted_inputs)


def _load_version_1_inputs(experiment: Experiment, settings: RegressionSettings) -> Table:
    """Return the numeric inputs of the rows that problem version 1 fitted."""
    section = msgspec.structs.asdict(settings)

    def parse_inputs(data: bytes) -> Table:
        from islands.archive.migrations.fit_v1 import FitMigration

        inputs = FitMigration(data, section).list_fitted_inputs()
        return Table(settings.table, [Column(name, values) for name, values in inputs.items()])

    return load_cached_table(experiment, settings.table, ["fit_v1", section], parse_inputs)


def _find_fitted_rows(table: Table, rows: RowIndices, fitted_inputs: Table) -> Mask:
    """Match rows by value, since two readers may number them differently.

    If the two tables share no numeric column, every row counts as fitted.
    """
    fitted = {column.name: column.numbers for column in fitted_inputs.columns}
    shared = [
        column for column in table.columns if column.name in fitted and not column.is_categorical
    ]
    if not shared:
        return np.ones(len(rows), bool)
    inputs = np.column_stack([column.numbers[rows] for column in shared])
    return ~find_novel_rows(inputs, np.column_stack([fitted[column.name] for column in shared]))


def read_input_table(
    data: bytes, name: str, settings: RegressionSettings, decimal: DecimalMark, names: Sequence[str]
) -> Table:
    """Read a table to predict for, which has the columns `names`.

    It shares the fitted table's conventions, but not its header line or worksheet.
    """
    options = ReadOptions(
        decimal=decimal,
        text_encoding=settings.text_encoding,
        date_order=settings.date_order,
    )
    return read_table(data, name, options, names)


def _get_range(values: Floats) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _widen_range(low: float, high: float, margin: float, origin: float) -> tuple[float, float]:
    """Add `margin` of the width at each end, but stay on one side of `origin`, so log is safe."""
    padding = margin * (high - low)
    lower_bound = max(low - padding, (low + origin) / 2) if low >= origin else low - padding
    upper_bound = min(high + padding, (high + origin) / 2) if high <= origin else high + padding
    return lower_bound, upper_bound


def _compute_moments(values: Floats) -> tuple[float, float]:
    """Return the mean and standard deviation. Sums are exact, so every CPU gets the same bits."""
    mean = math.fsum(values / len(values))
    if not np.ptp(values):
        return float(values[0]), 1.0
    scale = float(np.abs(values - mean).max())
    return mean, scale * math.sqrt(math.fsum(np.square((values - mean) / scale)) / len(values))
