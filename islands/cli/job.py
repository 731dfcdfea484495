"""The options and the execution that `run`, `resume` and `fit` share."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from islands.cli.options import add_set_option, add_time_option, parse_count, parse_time_limit
from islands.config.toml_parser import parse_overrides
from islands.errors import IslandsError
from islands.runtime.coordinator import Coordinator, run_collective
from islands.runtime.request import RunRequest

# The reasons for which a run ends under stop.when_solved.
SOLUTION_REASONS = ("solved", "overfit", "unconfirmed")


def add_job_options(parser: ArgumentParser) -> None:
    """Add the options that `execute_job` reads."""
    add = parser.add_argument
    add("--evaluations", type=parse_count, metavar="N", help="limit over all islands and jobs")
    add_time_option(parser)
    add("--islands", type=parse_count, metavar="N", help="default: one per rank, or as before")
    add_set_option(parser)
    add("--rescore", action="store_true", help="accept a changed problem, data or fitness file")
    add("--dry-run", action="store_true", help="check and show the experiment, and write nothing")
    add("--quiet", action="store_true", help="show no progress")


def execute_job(arguments: Namespace, request: RunRequest) -> None:
    """Complete `request` from the job options in `arguments`, and run it on all ranks."""
    settings = {**parse_overrides(arguments.set), **request.settings}
    if arguments.evaluations is not None:
        settings["stop.evaluations"] = arguments.evaluations
    request = replace(
        request,
        settings=settings,
        island_count=arguments.islands,
        time_limit_seconds=parse_time_limit(arguments),
        rescore=arguments.rescore,
    )

    def run_root(coordinator: Coordinator) -> str:
        if arguments.dry_run:
            _print_plan(request, coordinator.size)
        else:
            _run_and_print_summary(request, coordinator, arguments.quiet)
        return ""

    run_collective(run_root)


def _run_and_print_summary(request: RunRequest, coordinator: Coordinator, is_quiet: bool) -> None:
    # Only rank 0 needs these modules, which cost time and memory.
    from islands.cli.progress import ProgressHandler, attach_handler
    from islands.cli.summary import format_summary
    from islands.runtime.execution import execute_run

    with attach_handler(
        "islands.progress", None if is_quiet else ProgressHandler(coordinator.size)
    ):
        job, status = execute_run(request, coordinator)
    path = job.plan.run_directory
    if not (job.has_evolved or job.is_cancelled):
        is_solved = status.reason in SOLUTION_REASONS
        remedy = "--set stop.when_solved=false" if is_solved else "a higher limit"
        print(f"{path} had already finished. To extend it, give {remedy}.", file=sys.stderr)
    print(format_summary(path, job.metadata, status, job.plan.components), flush=True)
    job.require_progress()
    if not status.best and status.failed_evaluations < status.evaluations:
        raise IslandsError(
            f"{path} has no champion: its {status.evaluations:,} evaluations were too few to "
            "validate one. Resume it with a higher limit."
        )
    if status.evaluations and not status.best:
        raise IslandsError(f"all {status.evaluations:,} evaluations of {path} failed")


def _print_plan(request: RunRequest, rank_count: int) -> None:
    """Validate `request`, and print its settings as TOML, with the rest in comments."""
    import tomli_w

    from islands.cli.summary import format_layout
    from islands.runtime.plan import create_run_plan

    plan = create_run_plan(request, rank_count)
    plan.components.run_startup_checks()
    print(tomli_w.dumps(plan.components.resolve_config()))
    if limit := plan.components.stop_settings.evaluations:
        budget = f"about {limit // plan.island_count:,} evaluations each"
    else:
        budget = "no evaluation limit"
    print(f"# {format_layout(plan.island_count, rank_count)}, {budget}")
    print(f"# {'resumes' if plan.archive else 'would write'} {plan.run_directory}")
    if target := plan.components.problem.render_target():
        row_count, column_count = target.sites.shape
        print(f"# the target, {column_count} wide and {row_count} high:")
        print("\n".join(f"# {line}" for line in target.to_text().splitlines()))
