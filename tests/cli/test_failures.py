"""Failures of streams, ranks and memory: the run is kept, and the exit status is correct."""

import contextlib
import errno
import fcntl
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import (
    NO_STOP_ARGUMENTS,
    TIMEOUT_SECONDS,
    build_launcher_command,
    run_cli,
    run_cli_in_process,
    run_expecting_error,
)

import islands
from islands.cli import main
from islands.runtime.job_runner import JobRunner
from islands.runtime.protocol import serialize_error
from islands.streams import guard_streams

RUN_ARGUMENTS = ["onemax", "--out", "run", "--evaluations", "100"]
RANK_EXPRESSION = "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"


def open_full_device():
    return Path("/dev/full").open("w", buffering=1)


def open_closed_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    return os.fdopen(write_descriptor, "w", buffering=1)


def run_shell(script, ranks=None):
    """Run a shell script in which `islands` is the command under test."""
    definition = f'islands() {{ {shlex.quote(sys.executable)} -m islands "$@"; }}; '
    arguments = [*build_launcher_command(ranks), "sh", "-c", definition + script]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


@pytest.mark.parametrize("open_stream", [open_full_device, open_closed_pipe])
def test_run_survives_stderr_failure(open_stream):
    with open_stream() as stream, contextlib.redirect_stderr(stream):
        assert "finished" in run_cli_in_process(*RUN_ARGUMENTS)
        assert main(["resume", "missing"]) == 2
    assert islands.open("run").status.evaluations == 100


@pytest.mark.parametrize(("open_stream", "status"), [(open_full_device, 1), (open_closed_pipe, 0)])
def test_run_survives_stdout_failure(open_stream, status, monkeypatch):
    run_phase = JobRunner._run_phase
    monkeypatch.setattr(
        JobRunner,
        "_run_phase",
        lambda *arguments: print("debug", flush=True) or run_phase(*arguments),
    )
    with open_stream() as stream, contextlib.redirect_stdout(stream):
        assert main(RUN_ARGUMENTS) == status
    assert islands.open("run").status.state == "finished"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["run", "--help"],
        ["list"],
        ["init", "onemax"],
        ["--dry-run"],
        ["show", "run"],
        ["status", "run", "--watch"],
        ["score", "run", "run"],
        ["replay", "run"],
        ["export", "run", "history"],
    ],
    ids=" ".join,
)
def test_full_stdout_gives_one_error(arguments, capsys):
    islands.run("onemax", out="run", evaluations=100)
    with open_full_device() as stream, contextlib.redirect_stdout(stream):
        assert main(arguments) == 1
    message = "islands: error: cannot write to standard output: No space left on device\n"
    assert capsys.readouterr().err == message


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["export", "run", "history"], 0), (["replay", "run", "--migrations"], 141)],
)
def test_closed_pipe_exits_without_message(arguments, status, capsys):
    islands.run(out="run", evaluations=2000, islands=2, seed=1)
    with open_closed_pipe() as stream, contextlib.redirect_stdout(stream):
        assert main(arguments) == status
    assert not capsys.readouterr().err


def test_closed_descriptors_are_not_reused_for_the_archive():
    assert run_shell(f"islands {shlex.join(RUN_ARGUMENTS)} >&- 2>&-").returncode == 1
    assert islands.replay("run").verified


def test_full_non_blocking_pipe_loses_no_output():
    read_descriptor, write_descriptor = os.pipe()
    fcntl.fcntl(write_descriptor, fcntl.F_SETFL, os.O_NONBLOCK)
    text, received = "x" * 1_000_000, []
    with os.fdopen(read_descriptor) as source:
        reader = threading.Thread(target=lambda: received.append(source.read()))
        reader.start()
        with (
            os.fdopen(write_descriptor, "w") as pipe,
            contextlib.redirect_stdout(pipe),
            guard_streams(),
        ):
            print(text, end="")
        reader.join()
    assert received == [text]


@pytest.mark.parametrize("variables", [{"PMI_RANK": "1"}, {"PMI_RANK": "1", "PMI_SIZE": "2"}])
def test_serial_command_works_on_any_rank(variables, monkeypatch, capsys):
    islands.run("onemax", out="run", evaluations=100)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    run_cli_in_process("export", "run", "history", "--out", "history.csv")
    assert "evaluations" in Path("history.csv").read_text()
    assert "finished" in run_cli_in_process("status", "run")
    assert main(["status", "missing"]) == 2
    assert "no run at missing" in capsys.readouterr().err


def test_serial_command_with_rank_specific_arguments_runs_on_every_rank():
    islands.run("onemax", out="run0", evaluations=100)
    islands.run("onemax", out="run1", evaluations=200)
    result = run_shell(f"islands status run{RANK_EXPRESSION} --json", ranks=3)
    assert '"evaluations":100,' in result.stdout
    assert '"evaluations":200,' in result.stdout
    assert result.stderr.count("islands: error:") == result.stderr.count("no run at run2") == 1
    assert result.returncode


def test_same_serial_command_on_all_ranks_prints_once():
    assert run_cli("list", ranks=3).stdout == run_cli_in_process("list")


def test_every_rank_exits_with_the_shared_error():
    result = run_shell(f"islands resume missing; echo $? > status{RANK_EXPRESSION}", ranks=3)
    assert result.stderr.count("islands: error:") == 1
    assert [Path(f"status{rank}").read_text() for rank in range(3)] == ["2\n"] * 3


def test_different_command_lines_across_ranks_are_rejected():
    result = run_shell(f"islands onemax --evaluations 10 --out run{RANK_EXPRESSION}", ranks=2)
    assert result.returncode == 2
    assert result.stderr.count("different command lines") == 1
    assert not list(Path().iterdir())


def test_rank_variable_without_mpi_job_is_rejected():
    assert "launcher" in run_expecting_error("onemax", env={"PMI_RANK": "1"})


def test_different_api_arguments_across_ranks_are_rejected():
    script = """
import islands
from pathlib import Path
from islands import launcher

try:
    islands.run("onemax", evaluations=10, seed=launcher.get_rank())
except islands.InputError as error:
    Path(f"error{launcher.get_rank()}").write_text(str(error))
islands.run(lambda x: x.sum(), genome={"length": 4}, evaluations=10, out="run")
"""
    run_cli(program=("-c", script), ranks=2)
    assert all("different arguments" in Path(f"error{rank}").read_text() for rank in range(2))
    assert islands.open("run").status.ranks == 2


@pytest.mark.parametrize(
    ("error", "status", "expected"),
    [
        (MemoryError(), 1, "out of memory"),
        (RuntimeError("can't start new thread"), 1, "out of memory"),
        (ImportError("x.so: failed to map segment from shared object"), 1, "out of memory"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), 1, "out of memory"),
        (OSError(errno.EMFILE, "Too many open files", "a.csv"), 1, "a.csv: Too many open files"),
        (BrokenPipeError(errno.EPIPE, "Broken pipe"), 1, "Broken pipe"),
        (RecursionError(), 2, "nested too deeply"),
    ],
    ids=repr,
)
def test_environment_failure_is_one_line(error, status, expected, monkeypatch, capsys):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr(JobRunner, "_run_phase", raise_error)
    assert main(RUN_ARGUMENTS) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line
    assert expected in islands.open("run").status.reason
    assert "\n" not in serialize_error(error, 3).message
    with pytest.raises(islands.IslandsError, match=expected):
        islands.resume("run")


def test_exit_in_user_code_is_a_failure(monkeypatch):
    monkeypatch.setattr(JobRunner, "_run_phase", lambda *arguments: sys.exit(0))
    assert main(RUN_ARGUMENTS) == 1


@pytest.mark.parametrize("name", ["status", "show", "resume", "report", "run"])
def test_overlong_path_is_one_line(name, capsys):
    assert main([name, "x" * 5000 + ".toml"])
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_run_survives_a_change_of_working_directory(monkeypatch):
    Path("elsewhere").mkdir()
    run_directory, run_phase = Path("run").absolute(), JobRunner._run_phase
    monkeypatch.setattr(
        JobRunner, "_run_phase", lambda *arguments: os.chdir("elsewhere") or run_phase(*arguments)
    )
    assert islands.run("onemax", out="run", evaluations=100).path == run_directory
    assert [path.name for path in run_directory.iterdir()] == ["archive.h5"]


def test_progress_handler_error_checkpoints_before_failing(monkeypatch):
    shown_counts = []

    def emit_record(self, record):
        if (evaluation_count := record.get_status().evaluations) > 1000:
            shown_counts.append(evaluation_count)
            raise MemoryError

    monkeypatch.setattr("islands.cli.progress.ProgressHandler.emit", emit_record)
    assert main(["onemax", "--out", "run", "--islands", "2", *map(str, NO_STOP_ARGUMENTS)]) == 1
    status = islands.open("run").status
    assert status.state == "failed"
    assert status.evaluations >= shown_counts[0]
    assert islands.resume("run", time=0.01).status.state == "stopped"
    assert islands.replay("run").verified


def test_run_fails_if_all_evaluations_fail(capsys):
    Path("f.py").write_text("def f(x): return float('nan')")
    Path("a.toml").write_text('[problem]\nname="python"\nfunction="f.py:f"\n[genome]\nlength=8')
    assert main(["a.toml", "--evaluations", "20"]) == 1
    assert "all 20 evaluations" in capsys.readouterr().err
