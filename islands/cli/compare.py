"""`islands compare`: prints statistics over runs, or the totals of a sweep over files."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from islands.analysis.compare import sweep, tables
from islands.analysis.compare.comparison import METRICS, Comparison
from islands.analysis.export.output import check_output_path, write_bytes
from islands.study.totals import read_sweep_results

COMPARISON_FORMATTERS = {
    "text": tables.format_text,
    "csv": tables.format_csv,
    "latex": tables.format_latex,
    "runs": tables.format_runs_csv,
}
SWEEP_FORMATTERS = {
    "text": sweep.format_text,
    "csv": sweep.format_csv,
    "latex": sweep.format_latex,
    "runs": sweep.format_runs_csv,
}
FORMAT_BY_SUFFIX = {".csv": "csv", ".tex": "latex"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a study, a directory of runs, or a run")
    add("--baseline", metavar="CONDITION", help="to test the others against. Default: the first")
    add("--metric", help=f"what to test: {', '.join(METRICS)}. Default: evaluations to success")
    add(
        "--format",
        choices=COMPARISON_FORMATTERS,
        help="`runs` is CSV with a row for each run. Default: text",
    )
    add("--out", type=Path, metavar="FILE", help="the suffix .csv or .tex selects the format")


def execute_command(arguments: Namespace) -> None:
    output_path = arguments.out
    suffix = output_path.suffix.lower() if output_path else ""
    output_format = arguments.format or FORMAT_BY_SUFFIX.get(suffix, "text")
    if results := read_sweep_results(arguments.runs):
        if arguments.baseline or arguments.metric:
            _print_note("a sweep over files is totalled, so --baseline and --metric are ignored.")
        check_output_path(output_path, results.run_metadata)
        text, notes = SWEEP_FORMATTERS[output_format](results), results.list_notes()
    else:
        comparison = Comparison(arguments.runs, arguments.baseline, arguments.metric)
        check_output_path(output_path, comparison.run_metadata)
        text, notes = COMPARISON_FORMATTERS[output_format](comparison), comparison.notes
    if output_path:
        write_bytes(output_path, text.encode(errors="replace"))
    else:
        sys.stdout.write(text)
    # Only the text format, on standard output, shows the notes itself.
    if output_path or output_format != "text":
        for note in notes:
            _print_note(note)


def _print_note(note: str) -> None:
    print(f"Note: {note}", file=sys.stderr)
