"""Version 1's selection of columns and rows, its split and its scaling of inputs."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from islands.archive.migrations.fit_v1.table import (
    Column,
    Floats,
    RowIndices,
    Table,
    format_count,
    normalize_name,
)
from islands.archive.migrations.fit_v1.trees import (
    Interval,
    Tree,
    evaluate_tree,
    f32,
    make_constant,
)

MAX_CATEGORIES = 20
ROW_NUMBER_NAMES = {"", "#", "id", "index", "no", "no.", "row", "rownames", "unnamed: 0"}


class Variable(NamedTuple):
    """A numeric column, or the indicator of `label` among the categories `labels` of a column."""

    column: str
    label: str | None = None
    labels: tuple[str, ...] = ()


class Dataset:
    """The variables and the split of a table that version 1 accepted with these settings."""

    def __init__(self, table: Table, settings: Mapping[str, Any]) -> None:
        self.settings, self.notes = settings, list(table.notes)
        self.variables: list[Variable] = []
        self._select_variables(table)
        self.is_classification = self.target.label is not None
        self._values = {
            variable: table.read_variable(*variable) for variable in (*self.variables, self.target)
        }
        self.split = self._split_rows(np.flatnonzero(self._is_row_usable))
        self.fitted_rows = np.sort(np.concatenate(self.split[:2]))
        self.scalings, self.input_bounds = [], []
        for variable in self.variables:
            values = self.get_values(variable, self.fitted_rows)
            low, high = float(values.min()), float(values.max())
            offset, unit = _choose_scaling(low, high)
            margin = (0 if variable.labels else settings["margin"]) * (high - low)
            lower_bound = max(low - margin, (low + offset) / 2) if low >= offset else low - margin
            upper_bound = (
                min(high + margin, (high + offset) / 2) if high <= offset else high + margin
            )
            self.scalings.append((offset, unit))
            self.input_bounds.append((lower_bound, upper_bound))
        self.mean, self.deviation = 0.0, 1.0
        if not self.is_classification:
            sample = self.split[0][: settings["search_rows"]]
            self.mean, self.deviation = _compute_moments(self.get_values(self.target, sample))

    def get_values(self, variable: Variable, rows: RowIndices) -> Floats:
        return self._values[variable][rows]

    def standardize_target(self, rows: RowIndices) -> Floats:
        return (self.get_values(self.target, rows) - self.mean) / self.deviation

    def compute_search_input(self, index: int, rows: RowIndices) -> Any:
        """Return an input as the search saw it: scaled, and in single precision."""
        offset, unit = self.scalings[index]
        return ((self.get_values(self.variables[index], rows) - offset) / unit).astype(f32)

    def compute_search_bounds(self) -> list[Interval]:
        """Return `input_bounds`, scaled as by `compute_search_input`."""
        return [
            (float(f32((low - offset) / unit)), float(f32((high - offset) / unit)))
            for (low, high), (offset, unit) in zip(self.input_bounds, self.scalings, strict=True)
        ]

    def build_input_tree(self, index: int) -> Tree:
        """Return the expression that scales an input."""
        tree, (offset, unit) = Tree("input", (), index), self.scalings[index]
        tree = Tree("subtract", (tree, make_constant(offset))) if offset else tree
        return Tree("divide", (tree, make_constant(unit))) if unit != 1 else tree

    def evaluate_expression(self, tree: Tree, rows: RowIndices) -> Floats:
        """Evaluate in double precision, on unscaled inputs."""
        return evaluate_tree(
            tree, lambda index: self.get_values(self.variables[index], rows), len(rows), float
        )

    def _select_variables(self, table: Table) -> None:
        target = table.find_column(self.settings["target"])
        labels = target.list_labels(~target.is_empty, MAX_CATEGORIES)
        if labels and len(labels) != 2 and target.is_numeric:
            labels = target.list_labels(~target.is_missing, MAX_CATEGORIES)
        self.target = Variable(target.name)
        if labels and len(labels) == 2 and self.settings["task"] != "regression":
            self.target = Variable(target.name, labels[1], tuple(labels))
        self._is_row_usable = np.ones(len(table), bool)
        self._drop_rows(target, np.isnan(table.read_variable(*self.target)))
        ignored = {target.name, *(table.find_column(name).name for name in self.settings["ignore"])}
        columns = [
            column
            for column in table.columns
            if column.name not in ignored and self._is_usable(column)
        ]
        min_row_count = np.count_nonzero(self._is_row_usable) / 2
        for column in sorted(columns, key=lambda column: np.count_nonzero(column.is_missing)):
            is_missing = column.is_missing & self._is_row_usable
            if np.count_nonzero(self._is_row_usable & ~is_missing) < min_row_count:
                self._add_exclusion_note(
                    column, f"{format_count(np.count_nonzero(is_missing), 'row')} lack it"
                )
                columns.remove(column)
            else:
                self._drop_rows(column, is_missing)
        for column in columns:
            self._add_variables(column)

    def _is_usable(self, column: Column) -> bool:
        numbers = column.numbers[~np.isnan(column.numbers)]
        if column.is_empty.all():
            reason = "it is empty"
        elif not column.name:
            reason = "it has no name"
        elif not column.is_numeric:
            if column.list_labels(self._is_row_usable, MAX_CATEGORIES) is not None:
                return True
            reason = f"it is text with more than {MAX_CATEGORIES} different values"
        elif normalize_name(column.name) in ROW_NUMBER_NAMES and not np.any(numbers % 1):
            if len(np.unique(numbers)) < len(numbers):
                return True
            reason = "it numbers the rows"
        else:
            return True
        self._add_exclusion_note(column, reason)
        return False

    def _add_variables(self, column: Column) -> None:
        labels = (
            ()
            if column.is_numeric
            else column.list_labels(self._is_row_usable, MAX_CATEGORIES) or ()
        )
        if column.is_numeric and np.ptp(column.numbers[self._is_row_usable]):
            self.variables.append(Variable(column.name))
        elif len(labels) > 1:
            self.notes.append(f"Read {column.name!r} as categories: {', '.join(labels)}.")
            indicators = labels[len(labels) == 2 :]
            self.variables += [Variable(column.name, label, tuple(labels)) for label in indicators]
        else:
            self._add_exclusion_note(column, "it never varies")

    def _add_exclusion_note(self, column: Column, reason: str) -> None:
        self.notes.append(f"Left out the column {column.name!r}: {reason}.")

    def _drop_rows(self, column: Column, is_dropped: Any) -> None:
        if is_dropped.any():
            texts = column.list_labels(is_dropped, 3)
            rows = (
                f"{format_count(is_dropped.sum(), 'row')}, from row {np.argmax(is_dropped) + 1:,}"
            )
            cause = f"no number, but {' or '.join(map(repr, texts))}" if texts else "no value"
            self.notes.append(f"Left out {rows}, where {column.name!r} has {cause}.")
            self._is_row_usable &= ~is_dropped

    def _split_rows(self, rows: RowIndices) -> list[RowIndices]:
        """Return the training, validation and test rows, by a hash of the inputs and the target."""
        keys = np.full(len(rows), self.settings["split"], np.uint64)
        for variable in (*self.variables, self.target):
            keys ^= ((self.get_values(variable, rows) + 0.0).view(np.uint64) + (1 << 11)) >> 12
            _mix_keys(keys)
        if len(np.unique(keys)) < min(50, max(len(rows) / 2, 5)):
            keys += np.arange(len(rows), dtype=np.uint64)
            _mix_keys(keys)
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        classes = self.get_values(self.target, rows) * self.is_classification
        parts = np.zeros(len(rows), np.int8)
        for stratum in (classes == 0, classes == 1):
            groups = np.unique(keys[stratum], return_inverse=True)[1]
            last = groups.max(initial=0)
            test_end = min(round(self.settings["test"] * (last + 1)), last)
            validation_end = min(test_end + round(self.settings["validation"] * (last + 1)), last)
            parts[stratum] = np.add(groups < test_end, groups < validation_end, dtype=np.int8)
        return [rows[parts == part] for part in range(3)]


def _mix_keys(keys: Any) -> None:
    """Apply SplitMix64's step in place."""
    keys += 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys ^= keys >> shift
        keys *= factor


def _choose_scaling(low: float, high: float) -> tuple[float, float]:
    """Return the offset and the unit of an input with this range."""
    offset, size = 0.0, max(-low, high)
    if 0 < high - low < 1e-3 * size:
        offset = round(low, -math.floor(math.log10(high - low)))
        size = high - offset
    if not size or 1e-5 < size < 1e6:
        return offset, 1.0
    return offset, float(f"1e{math.floor(math.log10(size))}")


def _compute_moments(values: Floats) -> tuple[float, float]:
    if not np.ptp(values):
        return float(values[0]), 1.0
    mean = math.fsum(values / len(values))
    size = float(np.abs(values - mean).max())
    return mean, size * math.sqrt(math.fsum(np.square((values - mean) / size)) / len(values))
