"""Selects the columns and rows of a table that a fit can use, and reports the exclusions."""

from datetime import date, timedelta

import numpy as np

from islands.data.dataset import choose_columns, describe_exclusion
from islands.data.table import (
    Column,
    Mask,
    RowIndices,
    Table,
    find_filled_rows,
    format_count,
    normalize_name,
)
from islands.errors import InputError
from islands.problems.regression.settings import RegressionSettings
from islands.problems.regression.variables import UNIX_EPOCH, Variable

MAX_CATEGORIES = 20
MIN_ROWS = 5
# In a text column that lacks a larger fraction of its values, a missing value is a category.
MAX_MISSING_FRACTION = 0.1


class ColumnFilter:
    """Selects the usable inputs and rows. Raises InputError if too few remain.

    The selection precedes the split, so it depends on where the target is missing, and not on the
    target's values.

    Attributes:
        inputs: The selected input columns.
        target: The target column.
        rows: The indices of the rows that have the target and all of `inputs`.
        notes: The table's notes, and one for each exclusion.
    """

    def __init__(self, table: Table, settings: RegressionSettings) -> None:
        self._table_name = table.name
        inputs, (self.target,), self.notes = choose_columns(
            table, settings.inputs, settings.target, settings.ignore
        )
        is_usable = ~self.target.is_missing
        is_filled = np.zeros(len(table), bool)
        is_filled[find_filled_rows(table.columns)] = True
        self._report_dropped_rows(self.target, is_filled & ~is_usable)
        self._check_row_count(is_usable)
        inputs = [column for column in inputs if self._is_informative(column, is_usable)]
        self.inputs, is_usable = self._drop_missing(inputs, is_usable)
        self._check_row_count(is_usable)
        self.rows = np.flatnonzero(is_usable)
        self._check_not_empty(self.inputs)

    def _check_row_count(self, is_usable: Mask) -> None:
        if (count := np.count_nonzero(is_usable)) < MIN_ROWS:
            rows = format_count(count, "complete row")
            cause = f"{self._table_name} has {rows}. A fit needs {MIN_ROWS}."
            raise InputError(" ".join([cause, *self.notes]))

    def _check_not_empty(self, inputs: list[Column] | list[Variable]) -> None:
        if not inputs:
            cause = f"{self._table_name} has no column to predict {self.target.name!r} from."
            raise InputError(" ".join([cause, *self.notes]))

    def _is_informative(self, column: Column, is_usable: Mask) -> bool:
        rows = np.flatnonzero(is_usable & ~_find_missing_rows(column, is_usable))
        if column.is_categorical and column.list_labels(rows, MAX_CATEGORIES) is None:
            reason = f"it is text with more than {MAX_CATEGORIES} different values"
        elif _is_constant(column, rows):
            reason = "it never varies"
        else:
            return True
        self.notes.append(describe_exclusion(column, reason))
        return False

    def _drop_missing(self, columns: list[Column], is_usable: Mask) -> tuple[list[Column], Mask]:
        """Drop rows with a missing value, or the column if under half of the rows would remain."""
        missing_by_name = {
            column.name: _find_missing_rows(column, is_usable) & is_usable for column in columns
        }
        min_count, is_usable, kept_names = np.count_nonzero(is_usable) / 2, is_usable.copy(), set()
        for column in sorted(
            columns, key=lambda candidate: np.count_nonzero(missing_by_name[candidate.name])
        ):
            is_dropped = missing_by_name[column.name] & is_usable
            if np.count_nonzero(is_usable) - np.count_nonzero(is_dropped) < min_count:
                reason = f"{format_count(np.count_nonzero(is_dropped), 'row')} lack it"
                self.notes.append(describe_exclusion(column, reason))
                continue
            self._report_dropped_rows(column, is_dropped)
            is_usable &= ~is_dropped
            kept_names.add(column.name)
        return [column for column in columns if column.name in kept_names], is_usable

    def _report_dropped_rows(self, column: Column, is_dropped: Mask) -> None:
        if is_dropped.any():
            texts = column.list_labels(is_dropped, 3)
            rows = format_count(np.count_nonzero(is_dropped), "row")
            cause = f"no value, but {' or '.join(map(repr, texts))}" if texts else "no value"
            self.notes.append(
                f"Left out {rows}, from row {np.argmax(is_dropped) + 1:,}, where "
                f"{column.name!r} has {cause}."
            )

    def build_variables(self, rows: RowIndices) -> list[Variable]:
        """Return the variables of the input columns, as they appear in `rows`."""
        variables = [
            variable for column in self.inputs for variable in self._encode_column(column, rows)
        ]
        self._check_not_empty(variables)
        return variables

    def _encode_column(self, column: Column, rows: RowIndices) -> list[Variable]:
        name = column.name
        if _is_constant(column, rows):
            self.notes.append(describe_exclusion(column, "it never varies in the fitted rows"))
            return []
        if column.days is not None:
            origin = date.isoformat(UNIX_EPOCH + timedelta(np.floor(column.days[rows].min())))
            self.notes.append(f"Read {name!r} as days since {origin}.")
            return [Variable(name, origin=origin)]
        if column.is_numeric:
            return [Variable(name)]
        labels: tuple[str, ...] = ("",) * bool(column.is_empty[rows].any())
        labels += tuple(_list_categories(column, rows))
        listed = ", ".join(label or "empty" for label in labels)
        self.notes.append(f"Read {name!r} as categories: {listed}.")
        # Labels that differ only in case may be typing errors, or genotypes such as Aa and aa.
        spellings = list(map(normalize_name, labels))
        if similar := [label for label in labels if spellings.count(normalize_name(label)) > 1]:
            self.notes.append(f"Kept {', '.join(similar)} apart, though only their case differs.")
        # One indicator determines both of two categories.
        return [Variable(name, label, labels) for label in labels[len(labels) == 2 :] if label]

    def build_target(self, rows: RowIndices, task: str | None) -> Variable:
        """Return the target as it appears in `rows`: a quantity, or the second of two classes."""
        column = self.target
        labels = _list_categories(column, rows)
        if len(labels) == 2 and task != "regression":
            return Variable(column.name, labels[1], tuple(labels))
        if column.is_numeric and column.days is None and task != "classification":
            return Variable(column.name)
        expected = {"regression": "numbers", "classification": "two classes"}.get(task or "")
        actual = f"many values, such as {column.get_text(rows[0]) or column.numbers[rows[0]]}"
        if labels:
            actual = f"{format_count(len(labels), 'value')}: {', '.join(labels)}"
        if len(labels) == 1 and not _is_constant(column, self.rows):
            actual += ". Only test rows have another: change problem.split or problem.test"
        raise InputError(
            f"the target {column.name!r} must hold {expected or 'numbers or two classes'}. It has "
            f"{actual}."
        )


def _list_categories(column: Column, rows: RowIndices) -> list[str]:
    """Return the labels, or [] if too many. The second of two is positive, so + sorts last."""
    labels = column.list_labels(rows, MAX_CATEGORIES) or []
    return sorted(labels, key=lambda label: label == "+")


def _find_missing_rows(column: Column, is_usable: Mask) -> Mask:
    """Return the rows that cannot be used with `column`."""
    is_missing = column.is_missing
    if column.is_categorical and np.mean(is_missing[is_usable]) > MAX_MISSING_FRACTION:
        return np.zeros_like(is_missing)
    return is_missing


def _is_constant(column: Column, rows: RowIndices) -> bool:
    values = column.encode_labels(rows) if column.is_categorical else column.get_quantities()[rows]
    return not len(values) or bool(values.min() == values.max())
