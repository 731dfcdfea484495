"""`islands study`: runs the conditions and replicates of a study file."""

import logging
import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from islands.cli.options import add_set_option, add_time_option, parse_count, parse_time_limit
from islands.config.toml_parser import parse_overrides
from islands.study.worker import StudyWorker, run_study_collective

if TYPE_CHECKING:
    from islands.study.runner import Study

# The top-level keys of a study file that have an option of the same name.
OPTION_KEYS = ("replicates", "seed", "islands", "evaluations")
PROGRESS_ORDER = ("done", "scoreless", "rejected", "begun", "changed", "new")

logger = logging.getLogger("islands.study")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, help="a TOML file of conditions")
    add("--out", type=Path, help="the study directory. Default: runs/NAME, beside the file")
    add("--index", type=parse_count, metavar="N", help="do only this run, from 0: for job arrays")
    add_time_option(parser)
    for key in OPTION_KEYS:
        add(f"--{key}", type=parse_count, metavar="N", help=f"override the file's `{key}`")
    add_set_option(parser, "a setting for all conditions")
    add("--recompute", action="store_true", help="replace runs of other versions or defaults")
    add("--dry-run", action="store_true", help="check and show the study, and write nothing")
    add("--count", action="store_true", help="print the number of runs, and write nothing")
    add("--quiet", action="store_true", help="show no progress")


def execute_command(arguments: Namespace) -> None:
    run_study_collective(lambda worker: _run_root(worker, arguments))


def _run_root(worker: StudyWorker, arguments: Namespace) -> str:
    # Only rank 0 needs these modules.
    from islands.cli.progress import attach_handler
    from islands.study.runner import Study, StudyRequest

    options = {key: value for key in OPTION_KEYS if (value := getattr(arguments, key)) is not None}
    request = StudyRequest(
        path=arguments.study,
        output_directory=arguments.out,
        index=arguments.index,
        time_limit_seconds=parse_time_limit(arguments),
        recompute=arguments.recompute,
        overrides=parse_overrides(arguments.set) | options,
    )
    study = Study(request)
    if arguments.count:
        print(len(study.progress))
        return ""
    with attach_handler(logger.name, None if arguments.quiet else logging.StreamHandler()):
        if arguments.dry_run:
            study.check_versions()
            _print_plan(study)
        else:
            study.run(worker)
            if study.config.manifest.swept_files and arguments.index is None:
                _print_totals(study)
            study.require_success()
            _print_outcome(study)
        for note in study.upgrade.list_notes():
            logger.info("Note: %s", note)
    return ""


def _print_plan(study: "Study") -> None:
    """Print a row for each condition or, in a sweep over files, for each group."""
    from islands.cli.terminal import format_table

    manifest = study.config.manifest
    group_by_condition = {name: name for name in manifest.conditions}
    group_by_condition |= {name: file.group for name, file in manifest.swept_files.items()}
    state_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for key, state in study.progress.items():
        state_counts[group_by_condition[key.condition]][state] += 1
    descriptions = {}
    for name, condition in study.config.conditions.items():
        counts = state_counts[group_by_condition[name]]
        states = [f"{counts[state]:,} {state}" for state in PROGRESS_ORDER if counts[state]]
        budget = f"{condition.budget:,}" if condition.budget else "unlimited"
        descriptions[group_by_condition[name]] = (
            f"{condition.experiment.name}, islands {condition.island_count}, "
            f"evaluations {budget}: {', '.join(states) or 'no runs'}"
        )
    print(format_table(descriptions.items()))
    rejected_files = (file for file in manifest.swept_files.values() if file.rejection)
    for path, reason in {file.path: file.rejection for file in rejected_files}.items():
        print(f"{path} (rejected): {reason}")
    last_index = manifest.replicates * len(manifest.conditions) - 1
    print(f"would write {study.directory.path}; --index goes from 0 to {last_index}")


def _print_totals(study: "Study") -> None:
    from islands.analysis.compare import sweep
    from islands.study.totals import SweepResults

    print(sweep.format_text(SweepResults([study.directory])))


def _print_outcome(study: "Study") -> None:
    run_count, pending_count = len(study.progress), len(study.pending_keys)
    path = study.directory.path
    suffix = f", stopped by {study.stop_reason}" if pending_count and study.stop_reason else ""
    print(f"{path}: {run_count - pending_count:,} of {run_count:,} runs done{suffix}")
    if pending_count:
        print("To continue, give the same command again.")
    elif run_count > 1:
        print(f"Next: islands compare {shlex.quote(str(path))}")
