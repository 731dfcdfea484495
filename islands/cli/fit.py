"""`islands fit`: runs symbolic regression on a table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from islands.cli.run import add_run_options, start_run
from islands.config.experiment import Experiment
from islands.config.toml_parser import parse_overrides
from islands.errors import InputError

DEFAULT_EVALUATIONS = 500_000


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("table", help="delimited text such as CSV, an .xlsx workbook or a NumPy .npy file")
    add("--target", action="append", required=True, metavar="COLUMN", help="the column to predict")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave a column out")
    add_run_options(parser)
    parser.epilog = f"Without a limit, it makes {DEFAULT_EVALUATIONS:,} evaluations."


def execute_command(arguments: Namespace) -> None:
    target, *other_targets = dict.fromkeys(arguments.target)
    if other_targets:
        raise InputError(
            f"--target names both {target!r} and {other_targets[0]!r}, and a fit has one "
            "target. Fit each in turn, and leave the other out with --ignore."
        )
    problem = {"name": "regression", "table": arguments.table, "target": target}
    sections: dict[str, dict[str, Any]] = {"problem": problem | {"ignore": arguments.ignore}}
    other_limits = {"stop.time", "stop.stagnation"} & parse_overrides(arguments.set).keys()
    if not (arguments.time or other_limits):
        sections["stop"] = {"evaluations": DEFAULT_EVALUATIONS}
    start_run(arguments, Experiment(Path(arguments.table).stem, sections, str(Path.cwd())))
