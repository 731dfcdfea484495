"""`islands predict`: applies a run's formula to a table, or its cell program to grids."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from islands.analysis.export.output import check_output_path, write_csv, write_text
from islands.analysis.run import Run
from islands.config.files import read_file
from islands.errors import InputError

FORMULA_OPTIONS = ("size", "probability", "decimal")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, help="a run of `islands fit` or of the problem grids, or its archive.h5")
    add("file", type=Path, help="a table, whose columns are matched by name, or a task in JSON")
    add("--size", type=int, metavar="N", help="use the front's best formula of at most N nodes")
    add("--probability", action="store_true", help="of the second class, instead of the class")
    add("--decimal", choices=(".", ","), metavar="MARK", help="if the table is ambiguous")
    add("--out", type=Path, metavar="FILE", help="default: standard output")


def execute_command(arguments: Namespace) -> None:
    data = read_file(arguments.file)
    with Run(arguments.run) as run:
        check_output_path(arguments.out, [run.metadata], [arguments.file])
        (_predict_grids if run.predicts_grids else _predict_table)(run, data, arguments)


def _predict_grids(run: Run, data: bytes, arguments: Namespace) -> None:
    from islands.problems.grids.task_files import parse_test_inputs

    for option in FORMULA_OPTIONS:
        if getattr(arguments, option):
            raise InputError(f"--{option} applies to formulas, and {run.path} has a cell program")
    grids = [run.predict(grid).tolist() for grid in parse_test_inputs(data, str(arguments.file))]
    write_text(arguments.out, json.dumps(grids) + "\n")


def _predict_table(run: Run, data: bytes, arguments: Namespace) -> None:
    import pandas as pd

    from islands.analysis.derived.formulas import get_problem

    formula, name = run.formula(arguments.size), str(arguments.file)
    values, warnings = get_problem(run).predict_file(formula, data, name, arguments.decimal)
    predictions = formula.convert_outputs(values, arguments.probability)
    for warning in warnings:
        print(f"{name}: {warning}", file=sys.stderr)
    column_name = f"P({formula.target.name})" if arguments.probability else formula.target.column
    write_csv(arguments.out, [pd.DataFrame({column_name: predictions})])
