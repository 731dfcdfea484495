"""`islands run`: starts a run of an experiment."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from islands.cli.job import add_job_options, execute_job
from islands.cli.options import parse_count
from islands.config.experiment import Experiment
from islands.runtime.request import RunRequest


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", nargs="?", default="french-flag", help="a TOML file or a built-in name")
    add_run_options(parser)


def add_run_options(parser: ArgumentParser) -> None:
    """Add the options that `start_run` reads."""
    add = parser.add_argument
    add("--out", type=Path, metavar="RUN", help="the run directory. Default: a new one in runs/")
    add("--continue", action="store_true", dest="resume_if_exists", help="resume RUN if it exists")
    add("--seed", type=parse_count, metavar="N", help="default: drawn and recorded")
    add("--reproducible", action="store_true", help="the same result on any number of ranks")
    add(
        "--founder",
        action="append",
        type=Path,
        metavar="GENOME",
        help="start from this genome file, or this run's best. Repeat it for more",
    )
    add_job_options(parser)


def execute_command(arguments: Namespace) -> None:
    start_run(arguments, arguments.experiment)


def start_run(arguments: Namespace, experiment: str | Experiment) -> None:
    """Run `experiment` with the options that `add_run_options` defines."""
    genome_paths = [str(path.absolute()) for path in arguments.founder or ()]
    request = RunRequest(
        experiment=experiment,
        run_directory=arguments.out,
        resume_if_exists=arguments.resume_if_exists,
        seed=arguments.seed,
        reproducible=arguments.reproducible,
        settings={"search.founders": genome_paths} if genome_paths else {},
    )
    execute_job(arguments, request)
