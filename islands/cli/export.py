"""`islands export`: saves one part of a run.

Each target is a function in `EXPORTS`, which imports its dependencies only when it runs.
"""

import functools
import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from islands.analysis.export.output import (
    check_output_path,
    get_default_output_path,
    open_csv_writer,
    write_bytes,
    write_csv,
    write_text,
)
from islands.analysis.run import Run
from islands.archive.metadata import RunMetadata
from islands.archive.tables import TABLE_DTYPES
from islands.cli.options import add_run_argument, add_trust_code_option, parse_count
from islands.cli.terminal import format_table
from islands.errors import InputError, build_unknown_name_error
from islands.runtime.coordinator import Coordinator, run_collective
from islands.study.directory import StudyDirectory, is_study

if TYPE_CHECKING:
    from islands.analysis.report.page import Section


class Export(NamedTuple):
    """One target of the command."""

    summary: str
    # Returns the output path if the command should print it.
    write: Callable[[Run, Namespace], Path | None]
    # The keys of `OPTION_SPELLINGS` that this target accepts.
    options: tuple[str, ...] = ()


def _export_table(run: Run, arguments: Namespace) -> None:
    from islands.analysis.derived import dataframes

    write_csv(arguments.out, dataframes.read_frames(run, arguments.what))


def _export_front(run: Run, arguments: Namespace) -> None:
    write_csv(arguments.out, [run.front])


def _export_phylogeny(run: Run, arguments: Namespace) -> None:
    from islands.analysis.derived import ancestry

    write_csv(arguments.out, [ancestry.convert_to_alife_standard(run.phylogeny)])


def _export_births(run: Run, arguments: Namespace) -> None:
    from islands.analysis.derived import births

    with open_csv_writer(arguments.out) as write:
        births.replay_births(run, arguments.first, arguments.until, write, arguments.executor)


def _export_experiment(run: Run, arguments: Namespace) -> Path:
    from islands.analysis.export import bundle

    output_path = arguments.out or get_default_output_path(run.path, "experiment")
    bundle.save_experiment(run, output_path)
    if run.omits_inputs:
        print("Note: this anonymous archive leaves out the run's code and data.", file=sys.stderr)
    return output_path


def _export_archive(run: Run, arguments: Namespace) -> Path:
    from islands.analysis.export import anonymous, bundle

    # The run's name may identify its author.
    output_path = arguments.out or (
        Path("anonymous.h5")
        if arguments.anonymous
        else get_default_output_path(run.path, "archive.h5")
    )
    check_output_path(output_path, [run.metadata])
    if arguments.anonymous:
        archive = anonymous.AnonymousArchive(run, bool(arguments.include_inputs))
        bundle.save_archive(run, output_path, archive.metadata, archive.files)
        included, omitted = archive.included, archive.omitted
    else:
        bundle.save_archive(run, output_path, run.metadata)
        included, omitted = {name: [] for phase in run.metadata.phases for name in phase.files}, []
    for name, private_names in included.items():
        warning = f", which holds {', '.join(private_names)}. Read it before you share it"
        print(f"Included: {name}{warning if private_names else ''}", file=sys.stderr)
    if omitted:
        print(
            f"Left out: {', '.join(omitted)}. Without them the archive can be read, but not "
            "replayed. --include-inputs adds them.",
            file=sys.stderr,
        )
    return output_path


def _export_movie(run: Run, arguments: Namespace) -> Path:
    from islands.analysis.report.page.animation import encode_gif
    from islands.analysis.report.views import create_view

    output_path = arguments.out or get_default_output_path(run.path, "movie.gif")
    if output_path.suffix.lower() != ".gif":
        raise InputError(f"{output_path} must end in .gif")
    check_output_path(output_path, [run.metadata])
    if not (movie := create_view(run).build_animation()):
        raise InputError(f"{run.path} has no movie: it has nothing to draw, or only one frame")
    write_bytes(output_path, encode_gif(movie))
    return output_path


def _export_figure(run: Run, arguments: Namespace) -> Path | None:
    from islands.analysis.report import run_report

    if arguments.replay:
        run.replay_limit_seconds = math.inf
    return _save_figure(run_report.build_sections(run), [run.metadata], arguments)


def _save_figure(
    sections: "list[Section]", run_metadata: list[RunMetadata], arguments: Namespace
) -> Path | None:
    from islands.analysis.report import page

    if not arguments.name:
        print(format_table((plot.name, plot.title) for plot in page.iterate_plots(sections)))
        return None
    plot = page.find_plot(sections, arguments.name)
    output_path = arguments.out or get_default_output_path(arguments.run, f"{plot.name}.pdf")
    check_output_path(output_path, run_metadata)
    plot.save_figure(output_path)
    return output_path


def _export_formula(run: Run, arguments: Namespace) -> None:
    output_path = arguments.out
    formula_format = arguments.format or (
        FORMULA_FORMAT_BY_SUFFIX.get(output_path.suffix.lower()) if output_path else None
    )
    text = run.formula(arguments.size).written(formula_format or "text")
    write_text(output_path, f"{text}\n")


def _export_program(run: Run, arguments: Namespace) -> None:
    from islands.analysis.export.program import format_program

    write_text(arguments.out, format_program(run, arguments.format, arguments.out))


def _export_arrays(run: Run, arguments: Namespace) -> Path:
    from islands.analysis.export.arrays import save_arrays

    output_path = arguments.out or get_default_output_path(run.path, "arrays.h5")
    save_arrays(run, output_path)
    return output_path


FORMULA_FORMAT_BY_SUFFIX = {".py": "numpy", ".tex": "latex"}
EXPORTS = {
    "history": Export("the run at each report, as CSV", _export_table),
    "migrations": Export("the migration log, as CSV", _export_table),
    "genes": Export("gene fitness, as CSV", _export_table),
    "front": Export(
        "the Pareto front, or a fit's best formula of each size, as CSV", _export_front
    ),
    "formula": Export("a fitted formula", _export_formula, ("format", "size")),
    "program": Export("a cell program, as C or JavaScript", _export_program, ("format",)),
    "arrays": Export("the population, genes and development, as HDF5 datasets", _export_arrays),
    "epochs": Export("each island at each epoch, as CSV", _export_table),
    "operators": Export("tries and wins of each operator, as CSV", _export_table),
    "phylogeny": Export("descent across islands, as CSV in the ALife standard", _export_phylogeny),
    "births": Export(
        "every evaluation in a window, by replay, as CSV", _export_births, ("first", "until")
    ),
    "experiment": Export("a directory of the files needed to run it again", _export_experiment),
    "archive": Export(
        "one file, from a run in any state", _export_archive, ("anonymous", "include_inputs")
    ),
    "movie": Export("the champion's development, as a GIF", _export_movie),
    "figure": Export(
        "the report's figure NAME, as PDF, SVG or PNG", _export_figure, ("name", "replay")
    ),
}
OPTION_SPELLINGS = {
    "name": "a NAME",
    "first": "--from",
    "until": "--until",
    "anonymous": "--anonymous",
    "include_inputs": "--include-inputs",
    "replay": "--replay",
    "format": "--format",
    "size": "--size",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "WHAT:\n" + "\n".join(
        f"  {name:<13}{export.summary}" for name, export in EXPORTS.items()
    )
    add = parser.add_argument
    add_run_argument(parser)
    add("what", metavar="WHAT", help="see below")
    add("name", nargs="?", metavar="NAME", help="a figure. Leave it out to list them")
    add("--out", type=Path, help="default: standard output for text, or else a name based on RUN")
    bound_help = "evaluations, or a time such as 90s"
    add("--from", type=_parse_bound, dest="first", metavar="WHEN", help=f"for births: {bound_help}")
    add("--until", type=_parse_bound, metavar="WHEN", help="for births. Default: the end")
    add_flag = functools.partial(add, action="store_const", const=True)
    add_flag("--anonymous", help="for an archive: without hosts, paths, and your code and data")
    add_flag("--include-inputs", help="for an anonymous archive: with your code and data")
    add_flag("--replay", help="for a figure: replay a long run in full, to trace its genes")
    add("--format", help="of a formula: text, sympy, latex or numpy. Of a program: c or js")
    add("--size", type=int, metavar="N", help="the front's best formula of at most N nodes")
    add_trust_code_option(parser)


def _parse_bound(text: str) -> int | str:
    """Return an evaluation count, or else the text, which should be a duration."""
    try:
        return parse_count(text)
    except ArgumentTypeError:
        return text


def execute_command(arguments: Namespace) -> None:
    def run_root(coordinator: Coordinator) -> str:
        from islands.runtime.distributed_replay import DistributedExecutor

        _export_target(Namespace(**vars(arguments), executor=DistributedExecutor(coordinator)))
        return ""

    # Only a replay has work for other ranks.
    if arguments.what == "births":
        run_collective(run_root)
    else:
        _export_target(arguments)


def _find_scheme_table_export(arguments: Namespace) -> Export:
    """Return the export of a table that the run's scheme added. Raises InputError for none."""
    names: list[str] = []
    if not is_study(arguments.run):
        with Run(arguments.run) as run:
            names = sorted(run.archive.table_dtypes.keys() - TABLE_DTYPES.keys())
    if arguments.what not in names:
        raise build_unknown_name_error("export", arguments.what, [*EXPORTS, *names])
    return Export("", _export_table)


def _export_target(arguments: Namespace) -> None:
    export = EXPORTS.get(arguments.what) or _find_scheme_table_export(arguments)
    for option, spelling in OPTION_SPELLINGS.items():
        if getattr(arguments, option) is not None and option not in export.options:
            raise InputError(f"export {arguments.what} does not take {spelling}")
    if arguments.what == "figure" and is_study(arguments.run):
        from islands.analysis.compare.comparison import Comparison
        from islands.analysis.report import study_report

        if StudyDirectory.read(arguments.run).manifest.swept_files:
            raise InputError(f"{arguments.run} is a sweep over files, which has no figures")
        comparison = Comparison([arguments.run])
        sections = study_report.build_sections(comparison)
        printed_path = _save_figure(sections, comparison.run_metadata, arguments)
    else:
        with Run(arguments.run, arguments.trust_code, fresh=True) as run:
            check_output_path(arguments.out, [run.metadata])
            printed_path = export.write(run, arguments)
    if printed_path:
        print(printed_path)
