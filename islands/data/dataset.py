"""Chooses the input and output columns of a table."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from islands.data.table import Column, Table, normalize_name
from islands.errors import InputError

ColumnNames = str | Iterable[str] | None

REMARKS_NAME_PATTERN = re.compile(
    r"(?:\w+[ _])?(?:notes?|remarks?|comments?|memo|description|observations?|annotations?"
    r"|bemerkung(?:en)?|anmerkung(?:en)?|kommentare?|notiz(?:en)?|remarques?|commentaires?"
    r"|notas|comentarios?|observaciones|备注|備考|비고|примечани[ея])"
)
INDEX_NAME_PATTERN = re.compile(
    r"#|№|(?:sample|row|obs|record)?[ _.]?(?:id|no|nr|index|#)\.?|row|rownames|obs|unnamed: 0"
)
# A text column with a larger fraction of distinct values holds identifiers, not categories.
MAX_DISTINCT_FRACTION = 0.8
# A column with fewer values is never taken for identifiers.
MIN_IDENTIFIER_COUNT = 5


class ColumnRoles(NamedTuple):
    """The result of `choose_columns`."""

    inputs: list[Column]
    outputs: list[Column]
    # The table's notes, and one for each column that was left out.
    notes: list[str]


def list_names(names: ColumnNames) -> list[str]:
    """Return the value of a setting that takes one column name or several."""
    return [names] if isinstance(names, str) else list(names or ())


def choose_columns(
    table: Table,
    inputs: ColumnNames = None,
    outputs: ColumnNames = None,
    ignored: ColumnNames = None,
    required_inputs: ColumnNames = None,
) -> ColumnRoles:
    """Resolve the names of columns, and apply the defaults for those that are not given.

    The default output is the last column of data, and the default inputs are the others. Empty
    and unnamed columns, row numbers, row names and remarks are not data, unless they are among
    `required_inputs`. Raises InputError for an unknown name, or if no input or output remains.
    """

    def find_columns(names: ColumnNames) -> dict[str, Column]:
        return {column.name: column for column in map(table.get_column, list_names(names))}

    input_columns, output_columns = find_columns(inputs), find_columns(outputs)
    required, ignored_columns = find_columns(required_inputs), find_columns(ignored)
    if shared_names := input_columns.keys() & output_columns.keys():
        raise InputError(f"the column {min(shared_names)!r} is both an input and an output")
    named = input_columns | output_columns | ignored_columns
    remaining = [] if input_columns and output_columns else table.columns
    remaining = [column for column in remaining if column.name not in named]
    reasons = {
        id(column): "" if column.name in required else _get_exclusion_reason(column)
        for column in remaining
    }
    if not output_columns:
        candidates = [
            column
            for column in remaining
            if not reasons[id(column)] and column.name not in required
        ]
        if not candidates:
            raise InputError(f"{table.name} has no column left to be an output")
        output_columns = {candidates[-1].name: candidates[-1]}
        remaining = [column for column in remaining if column is not candidates[-1]]
    notes = list(table.notes)
    if not input_columns:
        input_columns = {column.name: column for column in remaining if not reasons[id(column)]}
        complete = [column for column in remaining if column.name and not column.is_empty.all()]
        if not input_columns and len(complete) == 1:
            # As in a sequence by its index, or a lookup table.
            input_columns = {complete[0].name: complete[0]}
        excluded = [column for column in remaining if column.name not in input_columns]
        notes += [describe_exclusion(column, reasons[id(column)]) for column in excluded]
    chosen = [column for name, column in input_columns.items() if name not in ignored_columns]
    if not chosen:
        raise InputError(" ".join([f"{table.name} has no column left to be an input.", *notes]))
    return ColumnRoles(chosen, list(output_columns.values()), notes)


def describe_exclusion(column: Column, reason: str) -> str:
    """Return the note that tells the user why `column` is not used."""
    return f"Left out the column {column.name!r}: {reason}."


def is_remarks_name(name: str) -> bool:
    """Whether a column name such as "notes" or "comment" indicates free text."""
    return bool(REMARKS_NAME_PATTERN.fullmatch(normalize_name(name)))


def _get_exclusion_reason(column: Column) -> str:
    """Return why `column` is not data, or "" if it is."""
    is_filled = ~column.is_empty
    if not is_filled.any():
        return "it is empty"
    if not column.name:
        return "it has no name"
    if not column.is_categorical:
        is_index = INDEX_NAME_PATTERN.fullmatch(normalize_name(column.name))
        return "it numbers the rows" if is_index and _is_row_counter(column) else ""
    codes = column.encode_labels(np.flatnonzero(is_filled))
    distinct_count = np.count_nonzero(np.bincount(codes))
    # "note" is also a quantity: a pitch or a grade.
    is_category = normalize_name(column.name) == "note" and is_filled.all() and distinct_count > 1
    if is_remarks_name(column.name) and not is_category:
        return "it holds remarks"
    if distinct_count > MAX_DISTINCT_FRACTION * len(codes) and len(codes) >= MIN_IDENTIFIER_COUNT:
        return "it is text that differs from row to row"
    return ""


def _is_row_counter(column: Column) -> bool:
    """Return whether the numbers, sorted, are distinct integers that mostly step by 1."""
    numbers = np.sort(column.numbers[~np.isnan(column.numbers)])
    steps = np.diff(numbers)
    return bool(not np.any(numbers % 1) and steps.all() and 2 * np.sum(steps == 1) >= len(steps))
