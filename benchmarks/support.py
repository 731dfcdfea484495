"""Runs the command line in a subprocess, for the benchmarks that time whole runs."""

import contextlib
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

# The benchmarks share the process helpers of the test suite, which is not installed.
sys.path.append(str(Path(__file__).parents[1]))

from islands.archive.metadata import Status
from islands.archive.reader import Archive
from islands.archive.tables import RecordArray
from tests.support import (
    NO_STOP_ARGUMENTS,
    build_launcher_command,
    list_rank_pids,
    start_cli,
    wait_for_exit,
    wait_until,
)

__all__ = [
    "NO_STOP_ARGUMENTS",
    "build_launcher_command",
    "create_temporary_run",
    "format_set_options",
    "list_rank_pids",
    "measure_cpu_seconds",
    "run_and_read_results",
    "start_cli",
    "wait_for_exit",
    "wait_for_results",
    "wait_until",
]


@contextlib.contextmanager
def create_temporary_run() -> Iterator[Path]:
    """Yield a path for a run directory, inside a temporary directory that is deleted on exit."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory) / "run"


def format_set_options(settings: Mapping[str, object]) -> list[str]:
    """Return a `--set` option for each setting."""
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def wait_for_results(
    job: subprocess.Popen[str], run_directory: Path, timeout: float = 600
) -> tuple[Status, RecordArray]:
    """Wait up to `timeout` seconds for `job`, and return its run's status and `ranks` table."""
    job.wait(timeout)
    wait_for_exit(job)
    with Archive(run_directory) as archive:
        return archive.get_status(), archive.read_table("ranks")


def run_and_read_results(*arguments: object, ranks: int | None) -> tuple[Status, RecordArray]:
    """Run a command into a temporary directory, and return as `wait_for_results` does."""
    with (
        create_temporary_run() as run_directory,
        start_cli("--out", run_directory, "--quiet", *arguments, ranks=ranks) as job,
    ):
        return wait_for_results(job, run_directory)


def measure_cpu_seconds(*arguments: object, cwd: Path | None = None) -> float:
    """Return the CPU time of a command, including start-up and worker processes.

    It runs in `cwd`, or else in a temporary directory.
    """
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with (
        tempfile.TemporaryDirectory() as directory,
        start_cli(*arguments, cwd=cwd or directory) as job,
    ):
        wait_for_exit(job)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
