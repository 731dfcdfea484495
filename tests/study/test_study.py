"""Running a study serially, under MPI and as a job array, and comparing its conditions."""

import io
import signal
from pathlib import Path

import pandas as pd
import pytest
from support import (
    run_cli,
    run_cli_in_process,
    run_expecting_error,
    start_cli,
    wait_for_exit,
    wait_until,
)

import islands

STUDY = """
experiment = "onemax"
replicates = 4
seed = 7
islands = 2
evaluations = 6000
genome.length = 40

[conditions.ga]

[conditions.blind]
search.scheme = "random"
"""


@pytest.fixture(autouse=True)
def write_study_file():
    Path("s.toml").write_text(STUDY)


def read_runs(*paths):
    return pd.read_csv(io.StringIO(run_cli_in_process("compare", *paths, "--format", "runs")))


def read_digests(directory):
    archives = sorted(Path(directory).glob("*/*/archive.h5"))
    return {
        path.parent.relative_to(directory): islands.open(path).status.digest for path in archives
    }


def test_serial_mpi_and_array_jobs_give_same_digests():
    run_cli_in_process("study", "s.toml", "--out", "serial")
    run_cli("study", "s.toml", "--out", "mpi", ranks=3)
    for index in reversed(range(int(run_cli_in_process("study", "s.toml", "--count")))):
        run_cli_in_process("study", "s.toml", "--out", "array", "--index", index)
    assert len(set(read_digests("serial").values())) == 8
    assert read_digests("serial") == read_digests("mpi") == read_digests("array")


def test_adding_replicates_keeps_finished_runs():
    run_cli_in_process("study", "s.toml", "--replicates", 2)
    modification_times = {
        path: path.stat().st_mtime_ns for path in Path("runs/s").glob("*/*/archive.h5")
    }
    run_cli_in_process("study", "s.toml")
    run_cli_in_process("study", "s.toml", "--out", "reference")
    assert len(modification_times) == 4
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}
    assert read_digests("runs/s") == read_digests("reference")


def test_killed_study_resumes():
    arguments = ("study", "s.toml", "--set", "stop.when_solved=false", "--evaluations", 300_000)
    with start_cli(*arguments) as job:
        wait_until(lambda: list(Path("runs/s").glob("*/*/archive.h5")))
        job.send_signal(signal.SIGKILL)
        wait_for_exit(job, None)
    assert len(read_digests("runs/s")) < 8
    run_cli_in_process(*arguments)
    run_cli_in_process(*arguments, "--out", "reference")
    assert read_digests("runs/s") == read_digests("reference")


def test_compare_and_report_distinguish_conditions():
    run_cli_in_process("study", "s.toml")
    assert read_runs("runs/s").groupby("condition")["solved"].sum().to_dict() == {
        "blind": 0,
        "ga": 4,
    }
    text = run_cli_in_process("compare", "runs/s", "--baseline", "ga")
    assert "4/4" in text
    assert "worse" in text
    assert r"\begin{tabular}" in run_cli_in_process("compare", "runs/s", "--format", "latex")
    run_cli_in_process("report", "runs/s", "--out", "study.html")
    assert "blind" in Path("study.html").read_text()


def test_compare_notes_different_budgets_and_problems_and_escapes_names():
    run_cli_in_process("onemax", "--evaluations", 400, "--out", "=1+1/a")
    run_cli_in_process(
        "onemax", "--evaluations", 800, "--out", "b_%/a", "--set", "genome.length=50"
    )
    run_cli_in_process("wave", "--evaluations", 400, "--out", "c/a")
    for other, expected in (("b_%", "budget"), ("c", "problem")):
        notes = run_cli_in_process("compare", "=1+1", other).partition("Note:")[2]
        assert expected in notes
    assert read_runs("=1+1", "b_%")["condition"].tolist() == ["'=1+1", "b_%"]
    assert r"b\_\%" in run_cli_in_process("compare", "=1+1", "b_%", "--format", "latex")


def test_invalid_condition_is_rejected_before_any_run():
    Path("s.toml").write_text(STUDY + "search.populaton = 3\n")
    message = run_expecting_error("study", "s.toml", ranks=2)
    assert "'blind'" in message
    assert "'population'" in message
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", sorted(Path(__file__).parents[2].glob("jobs/*.toml")), ids=str)
def test_example_job_files_are_valid(name):
    command = "run" if "[problem]" in name.read_text() else "study"
    assert "would write" in run_cli_in_process(command, name, "--dry-run", "--out", "out")
