"""`islands join`: adds this job's islands to a live run."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from islands.cli.options import (
    add_time_option,
    add_trust_code_option,
    parse_count,
    parse_time_limit,
)
from islands.runtime.coordinator import Coordinator, run_collective


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, help="the directory of a live run")
    add("--islands", type=parse_count, metavar="N", help="how many to add. Default: one per rank")
    add_time_option(parser)
    add_trust_code_option(parser)


def execute_command(arguments: Namespace) -> None:
    def run_root(coordinator: Coordinator) -> str:
        from islands.runtime.join.client import join_run

        time_limit_seconds = parse_time_limit(arguments)
        outcome = join_run(
            coordinator, arguments.run, arguments.islands, time_limit_seconds, arguments.trust_code
        )
        print(f"{arguments.run}: {outcome}")
        return ""

    run_collective(run_root)
