"""`islands resume`: continues a run from its last checkpoint."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from islands.cli.job import add_job_options, execute_job
from islands.cli.options import add_trust_code_option
from islands.runtime.request import RunRequest


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, help="the run directory")
    add_job_options(parser)
    add("--as-stored", action="store_true", help="use the archive's inputs, not those on disk")
    add_trust_code_option(parser)


def execute_command(arguments: Namespace) -> None:
    request = RunRequest(
        run_directory=arguments.run, as_stored=arguments.as_stored, trust_code=arguments.trust_code
    )
    execute_job(arguments, request)
