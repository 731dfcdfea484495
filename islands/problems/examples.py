"""The problem `examples`: a Push program must compute the output columns of a user's table."""

import logging
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from islands._native.push.code import MAX_MAGNITUDE, Stack, encode_number
from islands._native.push.evaluators import ExamplesEvaluator
from islands._native.push.interpreter import MAX_INPUTS
from islands.config.experiment import Experiment
from islands.data.cache import load_table
from islands.data.dataset import choose_columns, list_names
from islands.data.options import ReadOptions
from islands.data.split import RowGroups, find_novel_rows
from islands.data.table import Column, Floats, RowIndices, Table, find_filled_rows, format_count
from islands.errors import InputError
from islands.genomes.push import SELECTION_SCHEMES, PushKind, ValueType
from islands.problems import Problem, tables_v1
from islands.problems.tables_v1 import TableVersion

# Every individual keeps an error for each case.
MAX_CASES = 20_000
# With fewer distinct inputs, none is held out by default.
MIN_GROUPS_TO_HOLD_OUT = 40
BOOLEAN_VALUES = {
    **dict.fromkeys(("yes", "y", "t", "on", "+", ".true."), 1),
    **dict.fromkeys(("no", "n", "f", "off", "-", "−", "–", ".false."), 0),
}
# Each type can represent all values of the types before it.
TYPES: tuple[ValueType, ...] = ("boolean", "integer", "float")

TableSource = str | tuple[tuple[bool | float, ...], ...]
ColumnSetting = str | tuple[str, ...] | None


class ExamplesSettings(ReadOptions, frozen=True):
    """The `[problem]` section of `examples`."""

    table: Annotated[
        TableSource, Meta(description="A file with a row for each example, or the rows themselves.")
    ]
    outputs: Annotated[ColumnSetting, Meta(description="Output columns. Default: the last.")] = None
    inputs: Annotated[ColumnSetting, Meta(description="Input columns. Default: the others.")] = None
    types: Annotated[
        dict[str, ValueType],
        Meta(
            description="By column. Default: boolean for 0 and 1 alone. The others are float if "
            "any has a fraction, and otherwise integer."
        ),
    ] = field(default_factory=dict)
    held_out: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | str | None,
        Meta(
            description="The fraction of examples to hold out, or a file of held-out examples. "
            f"Default: 0.2, or 0 with fewer than {MIN_GROUPS_TO_HOLD_OUT} examples."
        ),
    ] = None
    tolerance: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(description="Errors up to this count as 0. Default: 0.0001, less for small outputs."),
    ] = None
    penalty: Annotated[
        Annotated[float, Meta(gt=0, le=1e100)] | None,
        Meta(
            description="The error of a missing output, and the cap on any error. Default: "
            "1,000 times the largest output."
        ),
    ] = None
    table_version: TableVersion = None


class ExamplesProblem(Problem[ExamplesSettings]):
    """Minimises the absolute error of a program's outputs over the training examples.

    Attributes:
        inputs: The names of the input columns.
        outputs: The names of the output columns.
        types: The Push type of each input and output column.
        training_examples: An array of shape (example count, len(inputs) + len(outputs)).
        held_out_examples: Likewise, and possibly empty.
        notes: What the table reader skipped or assumed, for the user.
    """

    settings_type = ExamplesSettings
    supported_kinds = ("push",)
    work_unit = "Push steps"
    maximize = False
    kind: PushKind

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        settings = self.settings
        expected_names = [*list_names(settings.inputs), *list_names(settings.outputs)]
        table = self._load_table(settings.table, [*expected_names, *settings.types])
        inputs, outputs, self.notes = choose_columns(table, settings.inputs, settings.outputs)
        self.inputs, self.outputs = (
            [column.name for column in columns] for columns in (inputs, outputs)
        )
        if len(inputs) > MAX_INPUTS:
            raise InputError(
                f"{table.name} has {len(inputs):,} columns of inputs. The limit is {MAX_INPUTS:,}."
            )
        self.training_examples, self.held_out_examples, held_out = self._split_examples(table)
        declared_types = {
            table.get_column(name).name: value_type for name, value_type in settings.types.items()
        }
        self.types = _infer_types(
            [*self.inputs, *self.outputs], self.training_examples, declared_types
        )
        self._check_held_out_inputs()
        if (case_count := len(self.training_examples) * len(self.outputs)) > MAX_CASES:
            raise InputError(
                f"{table.name} leaves {case_count:,} outputs to search on, and the limit is "
                f"{MAX_CASES:,}. Raise problem.held_out, or use fewer examples."
            )
        max_output = float(np.abs(self.training_examples[:, len(self.inputs) :]).max()) or 1
        # The resolved settings let a dry run and the archive show how the table was read.
        self.settings = replace(
            settings,
            inputs=tuple(self.inputs),
            outputs=tuple(self.outputs),
            types=self.types,
            held_out=held_out,
            tolerance=min(max_output, 1) / 1e4
            if settings.tolerance is None
            else settings.tolerance,
            penalty=settings.penalty or 1000 * max_output,
        )
        self._choose_instruction_set()

    def _load_table(self, source: TableSource, expected_names: Sequence[str]) -> Table:
        if isinstance(source, str):
            if self.settings.table_version:
                return tables_v1.load_table(self.experiment, source, self.settings.decimal)
            return load_table(self.experiment, source, self.settings, expected_names)
        if len({len(row) for row in source}) != 1 or not source[0]:
            raise InputError("problem.table needs rows, all with the same number of values")
        columns = enumerate(np.array(source, float).T, 1)
        return Table(
            "problem.table", [Column(f"column{number}", values) for number, values in columns]
        )

    def _split_examples(self, table: Table) -> tuple[Floats, Floats, float | str]:
        """Return the training and held-out examples, and the resolved `problem.held_out`."""
        names, held_out = [*self.inputs, *self.outputs], self.settings.held_out
        examples, input_count = _extract_examples(table, names), len(self.inputs)
        inputs = examples[:, :input_count]
        if isinstance(held_out, str):
            held_out_table = self._load_table(held_out, names)
            self.notes += [f"{held_out}: {note}" for note in held_out_table.notes]
            held_out_examples = _extract_examples(held_out_table, names)
            is_novel = find_novel_rows(held_out_examples[:, :input_count], inputs)
            if repeat_count := np.count_nonzero(~is_novel):
                self.notes.append(
                    f"Left out {format_count(repeat_count, 'example')} of {held_out}, whose inputs "
                    f"are also in {table.name}."
                )
            return examples, held_out_examples[is_novel], held_out
        groups = RowGroups(list(map(Column, self.inputs, inputs.T)), np.arange(len(examples)))
        if held_out is None:
            held_out = 0.2 if groups.group_count >= MIN_GROUPS_TO_HOLD_OUT else 0.0
        if self.settings.table_version:
            is_held_out = tables_v1.split_examples(inputs, held_out)
        else:
            # Training keeps an example of each type that an input takes, to infer it from.
            split = groups.split_rows(held_out, [_classify_values(values) for values in inputs.T])
            is_held_out = np.isin(np.arange(len(examples)), split.test)
        return examples[~is_held_out], examples[is_held_out], held_out

    def _check_held_out_inputs(self) -> None:
        for name, values in zip(self.inputs, self.held_out_examples.T, strict=False):
            if _classify_values(values).max(initial=0) > TYPES.index(self.types[name]):
                raise InputError(
                    f"the held-out examples of the input {name!r} have values that are not "
                    f"{self.types[name]}. Name a type for all of them in problem.types."
                )

    def run_startup_checks(self) -> None:
        source = self.settings.table if isinstance(self.settings.table, str) else "problem.table"
        for note in self.notes:
            logging.getLogger("islands").warning("%s: %s", source, note)

    def _choose_instruction_set(self) -> None:
        inputs = tuple(self.types[name] for name in self.inputs)
        used_types = set(self.types.values())
        instructions = ["BOOLEAN", "EXEC"]
        if used_types != {"boolean"}:
            instructions += ["INTEGER", "INTEGER.ERC", "INTEGER.ERC", "0", "1", "2"]
        if "float" in used_types:
            instructions += ["FLOAT", "FLOAT.ERC", "FLOAT.ERC", "1.0", "2.0"]
        output = self.types[self.outputs[0]]
        kind = self.choose_kind(instructions=instructions, inputs=inputs, output=output, steps=200)
        if (kind.settings.inputs, kind.settings.output) != (inputs, output):
            raise InputError(
                "genome.inputs and genome.output follow from the table: leave them out"
            )

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        if scheme not in SELECTION_SCHEMES:
            return {}
        is_exact = all(self.types[name] != "float" for name in self.outputs)
        selection = "lexicase" if is_exact else "epsilon-lexicase"
        return {"population": 1000, "selection": selection}

    def create_evaluator(self) -> ExamplesEvaluator:
        return self.create_examples_evaluator(self.training_examples)

    def create_examples_evaluator(self, rows: Floats) -> ExamplesEvaluator:
        """Return an evaluator for `rows`, which have the columns of `training_examples`."""
        input_count = len(self.inputs)
        stacks = [Stack[value_type.upper()] for value_type in self.types.values()]
        inputs = [list(map(encode_number, stacks, row)) for row in rows[:, :input_count].tolist()]
        return ExamplesEvaluator(
            self.kind.language,
            np.array(inputs, np.uint64),
            rows[:, input_count:].copy(),
            np.array(stacks[input_count:], np.int32),
            self.settings.tolerance or 0,
            self.settings.penalty or 0,
        )

    def compute_outputs(self, genome: bytes, inputs: Sequence[float]) -> list[float | None]:
        """Run the program on one example, and return a value or None for each output column.

        Outputs of one type are popped from that type's stack in column order.
        """
        stacks = self.kind.create_phenotype(genome).run(*inputs)
        output_stacks = [getattr(stacks, self.types[name]) for name in self.outputs]
        return [stack.pop() if stack else None for stack in output_stacks]

    def evaluate_held_out(self, genome: bytes) -> float | None:
        if not len(self.held_out_examples):
            return None
        evaluator = self.create_examples_evaluator(self.held_out_examples)
        return self.to_user_score(evaluator.evaluate(self.kind.native, genome).reported_score)

    def passes_held_out(self, genome: bytes, held_out: float | None) -> bool:
        return not held_out


def _extract_examples(table: Table, names: Sequence[str]) -> Floats:
    """Return the columns `names` as a matrix, without empty rows."""
    columns = [table.get_column(name) for name in names]
    if not len(rows := find_filled_rows(columns)):
        raise InputError(f"{table.name} has no examples")
    values = np.column_stack([column.numbers for column in columns])
    for column, numbers in zip(columns, values.T, strict=True):
        for text in column.texts.keys() - column.missing_markers:
            if text.lower() in BOOLEAN_VALUES:
                numbers[column.match_label(text)] = BOOLEAN_VALUES[text.lower()]
        if len(invalid := rows[~(np.abs(numbers[rows]) <= MAX_MAGNITUDE)]):
            raise InputError(
                f"{table.name}: the column {column.name!r} needs true, false or a number within "
                f"±{MAX_MAGNITUDE:.0e}. It has none in {format_count(len(invalid), 'example')}, "
                f"first in example {invalid[0] + 1:,}."
            )
    # Adding zero turns -0.0 into 0.0.
    return values[rows] + 0.0


def _classify_values(values: Floats) -> RowIndices:
    """Return for each value the index in TYPES of the first type that holds it."""
    return np.add(~np.isin(values, (0, 1)), values != values.round(), dtype=np.intp)


def _infer_types(
    names: Sequence[str], examples: Floats, declared_types: Mapping[str, ValueType]
) -> dict[str, ValueType]:
    type_indices = dict(zip(names, _classify_values(examples).max(axis=0).tolist(), strict=True))
    number_type = TYPES[max(type_indices.values())]
    types = {
        name: declared_types.get(name, number_type if type_indices[name] else "boolean")
        for name in names
    }
    for name, value_type in types.items():
        if type_indices[name] > TYPES.index(value_type):
            raise InputError(
                f"problem.types: the column {name!r} has values that are not {value_type}"
            )
    return types
