"""Helpers that run the command line, in a subprocess or under mpirun, always with a timeout."""

import contextlib
import functools
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from fork_server import ForkServer

from islands.cli import main

TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.02
# With these arguments, a run continues until it is stopped.
NO_STOP_ARGUMENTS = ("--set", "stop.when_solved=false", "--evaluations", 10**12)
# What a fork server imports. Commands that search get no analysis library, as in a new process.
SEARCH_MODULES = ("islands.cli.run", "islands.runtime.execution", "islands.cli.replay")
ANALYSIS_MODULES = ("islands.analysis.report.run_report",)
ANALYSIS_COMMANDS = ("report", "export", "compare")
# The prefixes of the environment variables that the interpreter or an imported module reads once.
STARTUP_PREFIXES = ("PYTHON", "LANG", "LC_", "ISLANDS_", "MPL")


def build_launcher_command(rank_count):
    """Return the prefix that starts `rank_count` ranks, or an empty list if that is None.

    ISLANDS_TEST_MPIRUN selects another launcher, such as "mpirun.openmpi --oversubscribe".
    """
    if not rank_count:
        return []
    default_launcher = shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun"
    launcher = os.environ.get("ISLANDS_TEST_MPIRUN", default_launcher)
    return [*shlex.split(launcher), "-n", str(rank_count)]


@contextlib.contextmanager
def start_cli(*arguments, ranks=None, cwd=None, env=None, program=("-m", "islands")):
    """Start the command and yield its process, which is killed on exit if it is still running."""
    process = subprocess.Popen(
        [*build_launcher_command(ranks), sys.executable, *map(str, (*program, *arguments))],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_process_tree(process.pid)


def kill_process_tree(root_pid):
    """Send SIGKILL to the process `root_pid` and to its descendants."""
    for pid in (*list_descendant_pids(root_pid), root_pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def check_status(result, status):
    """Return the completed process `result`, and assert its exit status unless `status` is None."""
    details = f"{result.args}\n{result.stdout}\n{result.stderr}"
    assert status is None or result.returncode == status, details
    return result


def wait_for_exit(process, status=0):
    """Return the output of `process`, and assert its exit status unless `status` is None."""
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    return check_status(
        subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr), status
    )


def read_startup_variables():
    """Return the environment variables that take effect before a fork server forks."""
    return {name: value for name, value in os.environ.items() if name.startswith(STARTUP_PREFIXES)}


INITIAL_STARTUP_VARIABLES = read_startup_variables()
get_fork_server = functools.cache(ForkServer)


def run_cli(*arguments, status=0, cwd=".", **options):
    """Run the command in a subprocess, assert its exit status, and return its output.

    The subprocess comes from a fork server, unless it needs a new interpreter: because `options`
    has `ranks`, `env` or `program`, or because the test has changed a start-up variable.
    """
    if any(options.values()) or read_startup_variables() != INITIAL_STARTUP_VARIABLES:
        with start_cli(*arguments, cwd=cwd, **options) as process:
            return wait_for_exit(process, status)
    arguments = list(map(str, arguments))
    is_analysis = bool(arguments) and arguments[0] in ANALYSIS_COMMANDS
    server = get_fork_server(ANALYSIS_MODULES if is_analysis else SEARCH_MODULES)
    return check_status(
        server.run_command(arguments, cwd, TIMEOUT_SECONDS, kill_process_tree), status
    )


def run_expecting_error(*arguments, status=2, **options):
    """Run the command in a subprocess, and return the one error message that it must print."""
    stderr = run_cli(*arguments, status=status, **options).stderr
    assert stderr.count("islands: error:") == 1, stderr
    return stderr.partition("islands: error:")[2]


def run_cli_in_process(*arguments):
    """Run a command that must succeed in this process, which is faster, and return its stdout."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(list(map(str, arguments))) == 0
    return output.getvalue()


def run_in_process_expecting_error(*arguments, status=2):
    """Run a command that must fail in this process, and return its stderr."""
    with contextlib.redirect_stderr(io.StringIO()) as output:
        assert main(list(map(str, arguments))) == status, output.getvalue()
    return output.getvalue()


def read_status(run):
    """Return the result of `islands status --json`."""
    return json.loads(run_cli("status", run, "--json").stdout)


def run_replay_cli(run, *arguments, **options):
    """Return the result of `islands replay --json`."""
    return json.loads(run_cli("replay", run, "--json", *arguments, **options).stdout)


def wait_until(predicate):
    """Poll `predicate`, and return its first true result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"the predicate was false for {TIMEOUT_SECONDS} s"
        time.sleep(POLL_INTERVAL_SECONDS)
    return result


def list_descendant_pids(pid):
    """Return the ids of the children of the process `pid`, of their children, and so on."""
    output = subprocess.run(["ps", "-Ao", "pid=,ppid="], capture_output=True, text=True).stdout
    parent_by_pid = dict(map(int, line.split()) for line in output.splitlines())
    pids = [pid]
    for parent in pids:
        pids += [child for child in parent_by_pid if parent_by_pid[child] == parent]
    return pids[1:]


def list_rank_pids(process):
    """Return the process ids of the ranks under the launcher `process`."""
    pids = ",".join(map(str, list_descendant_pids(process.pid)))
    command = ["ps", "-ww", "-o", "pid=,args=", "-p", pids]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    prefix = f"{sys.executable} -m islands "
    rows = (line.split(None, 1) for line in lines)
    return [int(pid) for pid, command_line in rows if command_line.startswith(prefix)]
