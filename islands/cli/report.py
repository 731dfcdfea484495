"""`islands report`: writes the HTML report of a run or a study."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from islands.analysis.export.output import check_output_path, get_default_output_path, write_bytes
from islands.analysis.report import run_report
from islands.analysis.run import Run
from islands.cli.options import add_trust_code_option
from islands.study.directory import is_study
from islands.study.totals import read_sweep_results


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, help="a run directory, its archive.h5, or a study directory")
    add("--out", type=Path, metavar="FILE", help="default: RUN-report.html, in this directory")
    add("--replay", action="store_true", help="replay a long run in full, to trace its genes")
    add_trust_code_option(parser)


def execute_command(arguments: Namespace) -> None:
    output_path = arguments.out or get_default_output_path(arguments.run, "report.html")
    write_bytes(output_path, _render_page(arguments, output_path))
    print(output_path)


def _render_page(arguments: Namespace, output_path: Path) -> bytes:
    if results := read_sweep_results([arguments.run]):
        from islands.analysis.report import sweep_report

        check_output_path(output_path, results.run_metadata)
        return sweep_report.render_report(arguments.run.resolve().name, results)
    if is_study(arguments.run):
        from islands.analysis.compare.comparison import Comparison
        from islands.analysis.report import study_report

        comparison = Comparison([arguments.run])
        check_output_path(output_path, comparison.run_metadata)
        return study_report.render_report(arguments.run, comparison)
    with Run(arguments.run, arguments.trust_code, fresh=True) as run:
        check_output_path(output_path, [run.metadata])
        if arguments.replay:
            run.replay_limit_seconds = math.inf
        return run_report.render_report(run)
