"""The problem `cases`: an organism must compute the output columns of a user's table."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from islands.config.experiment import Experiment
from islands.data.cache import load_table
from islands.data.dataset import ColumnRoles, choose_columns, list_names
from islands.data.options import (
    DateOrder,
    DecimalMark,
    HeaderLine,
    SheetName,
    extract_read_options,
)
from islands.data.split import RowGroups, find_novel_rows
from islands.data.table import (
    Column,
    Floats,
    RowIndices,
    find_filled_rows,
    format_count,
    match_name,
)
from islands.data.text import TextEncoding
from islands.errors import InputError
from islands.genomes.cells.layout import MAX_NUMBERED_COLOURS
from islands.problems import tables_v1
from islands.problems.input_output import (
    MAX_INPUTS,
    MIN_GROUPS_TO_HOLD_OUT,
    CaseData,
    InputOutputSettings,
    InputOutputTask,
)
from islands.problems.tables_v1 import TableVersion


class TableSettings(InputOutputSettings, frozen=True, kw_only=True):
    """The `[problem]` section of `cases`."""

    table: Annotated[str, Meta(description="A table file with a case in each row.")]
    outputs: Annotated[
        str | tuple[str, ...] | None,
        Meta(
            description=f"Output columns, each with up to {MAX_NUMBERED_COLOURS} values. "
            "Default: those of "
            "readouts, or else the last."
        ),
    ] = None
    inputs: Annotated[
        str | tuple[str, ...] | None, Meta(description="Input columns. Default: the others.")
    ] = None
    decimal: DecimalMark = None
    text_encoding: TextEncoding = None
    header_line: HeaderLine = None
    date_order: DateOrder = None
    sheet: SheetName = None
    table_version: TableVersion = None


class CasesProblem(InputOutputTask[TableSettings]):
    """Each row is a case. An input is a level at a source, and an output is a readout's colour.

    Attributes:
        labels: By output column, the value that each colour stands for, from colour 1.
        notes: What the table reader skipped or assumed, for the user.
    """

    settings_type = TableSettings

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        name = self.settings.table
        inputs, outputs, self.notes = self._read_columns()
        rows = find_filled_rows([*inputs, *outputs])
        for column in (*inputs, *outputs):
            _check_complete(column, rows, name)
        inputs, outputs = (
            [column.select_rows(rows) for column in columns] for columns in (inputs, outputs)
        )
        levels = dict(pair for column in inputs for pair in _encode_input(column, name))
        training, held_out = self._split_cases(inputs, np.column_stack(list(levels.values())))
        label_rows = np.arange(len(rows)) if self.settings.table_version else training
        self.labels = {
            column.name: _list_output_labels(column, label_rows, name) for column in outputs
        }
        colours = {
            column.name: _encode_output(column, self.labels[column.name], name)
            for column in outputs
        }
        self.set_cases(CaseData(levels, colours), training, held_out)

    def _read_columns(self) -> ColumnRoles:
        settings = self.settings
        if settings.table_version:
            table = tables_v1.load_table(self.experiment, settings.table, settings.decimal)
            return tables_v1.choose_columns(table, settings.inputs, settings.outputs)
        outputs = list_names(settings.outputs or settings.readouts)
        sources = list_names(settings.sources)
        expected_names = [*outputs, *list_names(settings.inputs)]
        expected_names += [source for source in sources if "=" not in source]
        options = extract_read_options(settings)
        table = load_table(self.experiment, settings.table, options, expected_names)
        # The source of a category is named "column=label".
        names = [column.name for column in table.columns]
        matches = (
            match_name(source, names) or match_name(source.split("=")[0], names)
            for source in sources
        )
        required = [match for match in matches if match]
        return choose_columns(table, settings.inputs, outputs, required_inputs=required)

    def _split_cases(self, inputs: list[Column], levels: Floats) -> tuple[RowIndices, RowIndices]:
        """Return the training and held-out rows. `levels` has a column for each source."""
        fraction = self.settings.held_out
        if self.settings.table_version:
            fraction = (
                _choose_held_out_fraction(levels, len(levels)) if fraction is None else fraction
            )
            training, held_out = self.split_cases(len(levels), fraction)
            return training, held_out[find_novel_rows(levels[held_out], levels[training])]
        groups = RowGroups(inputs, np.arange(len(levels)))
        split = groups.split_rows(
            _choose_held_out_fraction(levels, groups.group_count) if fraction is None else fraction
        )
        return split.training, split.test

    def run_startup_checks(self) -> None:
        for note in self.notes:
            logging.getLogger("islands").warning("%s: %s", self.settings.table, note)

    def get_summary_fields(self, genome: bytes) -> dict[str, str]:
        legends = (
            f"{name}: "
            + ", ".join(f"{colour} is {label}" for colour, label in enumerate(labels, 1))
            for name, labels in self.labels.items()
        )
        fields = {"colours": "; ".join(legends), "table": " ".join(self.notes)}
        return super().get_summary_fields(genome) | fields


def _choose_held_out_fraction(levels: Floats, case_count: int) -> float:
    is_truth_table = (
        case_count == 2 ** levels.shape[1]
        and all(len(np.unique(values)) == 2 for values in levels.T)
        and len(np.unique(levels, axis=0)) == case_count
    )
    return 0 if is_truth_table or case_count < MIN_GROUPS_TO_HOLD_OUT else 0.25


def _check_complete(column: Column, rows: RowIndices, table_name: str) -> None:
    if len(missing := rows[column.is_missing[rows]]):
        raise InputError(
            f"{table_name}: the column {column.name!r} has no "
            f"{'number' if column.is_numeric else 'value'} in {format_count(len(missing), 'row')}, "
            f"first in case {missing[0] + 1}. Fill or remove them, or leave the column out of "
            "problem.inputs."
        )


def _list_output_labels(column: Column, rows: RowIndices, table_name: str) -> list[str]:
    if labels := column.list_labels(rows, MAX_NUMBERED_COLOURS):
        return labels
    raise _build_colour_error(column, table_name)


def _build_colour_error(column: Column, table_name: str) -> InputError:
    return InputError(
        f"{table_name}: the output {column.name!r} has more than {MAX_NUMBERED_COLOURS} values, "
        "and each "
        "needs its own colour. Choose problem.outputs, or use `islands fit` for a quantity."
    )


def _encode_output(column: Column, labels: list[str], table_name: str) -> RowIndices:
    """Return colours from 1. A value that only held-out cases have gets the next unused one."""
    matches = [column.match_label(label) for label in labels]
    colours = 1 + np.argmax([*matches, np.ones(len(column.numbers), bool)], axis=0)
    if colours.max() > MAX_NUMBERED_COLOURS:
        raise _build_colour_error(column, table_name)
    return colours


def _encode_input(column: Column, table_name: str) -> list[tuple[str, Floats]]:
    """Return named source levels: one for a number or two categories, else one per category."""
    if not column.is_categorical:
        return [(column.name, column.get_quantities())]
    if not (labels := column.list_labels(~column.is_empty, MAX_INPUTS)):
        raise InputError(
            f"{table_name}: the column {column.name!r} holds over {MAX_INPUTS} different texts. "
            "Leave it out of problem.inputs."
        )
    if len(labels) <= 2:
        return [(column.name, column.match_label(labels[-1]).astype(float))]
    return [(f"{column.name}={label}", column.match_label(label).astype(float)) for label in labels]
