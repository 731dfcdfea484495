"""Failed, missing and unfinished runs, in `study` and in every output of `compare`."""

import io
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import run_cli_in_process, run_expecting_error, run_in_process_expecting_error

from islands.analysis.compare.comparison import METRICS
from islands.cli import main
from islands.study.directory import RunKey, StudyDirectory

FITNESS = """
from pathlib import Path

def score_low(bits):
    return 1.0

def score_high(bits):
    return 2.0

def score_by_mode(bits):
    mode = Path("mode").read_text()
    if mode == "raise":
        raise RuntimeError("the simulator crashed")
    return float(mode)
"""
STUDY = """
experiment = "e.toml"
replicates = 8
evaluations = 20
search.scheme = "random"
search.population = 10

[conditions.control]

[conditions.failing]
"""
EXPERIMENT = """
[problem]
name = "python"
function = "f.py:score_low"
held_out = "f.py:score_low"
worker = false
[genome]
length = 8
"""


def run_study(failing_settings, failure, failure_count=6):
    """Run a study in which `failure_count` runs of `failing` fail, and the others are the best."""
    Path("f.py").write_text(FITNESS)
    Path("e.toml").write_text(EXPERIMENT)
    Path("s.toml").write_text(STUDY + failing_settings)
    Path("mode").write_text(failure)
    statuses = [
        main(["study", "s.toml", "--index", str(index)]) for index in range(2 * failure_count)
    ]
    Path("mode").write_text("2")
    for index in range(2 * failure_count, 16):
        run_cli_in_process("study", "s.toml", "--index", index)
    return statuses[1::2]


def read_comparison(metric, output_format="csv"):
    table = run_cli_in_process("compare", "runs/s", "--metric", metric, "--format", output_format)
    return pd.read_csv(io.StringIO(table), index_col="condition")


@pytest.mark.parametrize(("failure", "status"), [("nan", 0), ("raise", 1)])
def test_failed_held_out_scores_rank_last(failure, status):
    assert run_study('problem.held_out = "f.py:score_by_mode"', failure) == [status] * 6
    row = read_comparison("held-out").loc["failing"]
    # Of 8 x 8 pairs, the two runs with a score win 16.
    assert row[["a", "tested_runs", "held_out_failures"]].tolist() == [0.25, 8, 6]
    assert row["held_out_median"] == -float("inf")
    text = run_cli_in_process("compare", "runs/s", "--metric", "held-out")
    assert "6/8" in text
    assert "8 vs 8" in text


def test_verdict_is_worse_if_all_held_out_scores_fail():
    run_study('problem.held_out = "f.py:score_by_mode"', "nan", 8)
    assert read_comparison("held-out").loc["failing", "verdict"] == "worse"


@pytest.mark.parametrize("failure", ["nan", "raise"])
def test_failed_runs_count_in_every_metric(failure):
    settings = """
    problem.function = "f.py:score_by_mode"
    problem.held_out = "f.py:score_high"
    problem.solved_at = 2
    """
    assert run_study(settings, failure) == [1] * 6
    for metric in METRICS:
        row = read_comparison(metric).loc["failing"]
        assert row[["runs", "solved", "failed", "tested_runs"]].tolist() == [8, 2, 6, 8]
        # Against unsolved runs a failure ties, and against scored ones index loses.
        assert row["a"] == (0.25 if metric in ("score", "held-out") else (16 + 48 / 2) / 64)
    assert row["success_rate"] == 0.25
    runs = read_comparison("score", "runs").loc["failing"]
    assert runs["state"].tolist() == ["failed"] * 6 + ["finished"] * 2
    assert row["evaluations_per_success"] == (6 * 20 + runs["evaluations_to_success"].sum()) / 2
    run_cli_in_process("report", "runs/s", "--out", "report.html")
    assert "Failed runs: 6 of failing" in Path("report.html").read_text()
    Path("mode").write_text(failure)
    assert "6 of 16 runs failed" in run_in_process_expecting_error("study", "s.toml", status=1)


def test_verdict_is_incomplete_with_missing_or_unfinished_runs():
    run_study('problem.function = "f.py:score_high"\n[conditions.absent]', "", 0)
    run_cli_in_process("study", "s.toml")
    assert read_comparison("score").loc["failing", "verdict"] == "better"

    shutil.rmtree("runs/s/absent")
    shutil.rmtree("runs/s/failing/0")
    table = read_comparison("score")
    assert table["missing"].to_dict() == {"control": 0, "failing": 1, "absent": 8}
    assert table.loc["failing", ["tested_runs", "verdict"]].tolist() == [7, "incomplete"]
    assert (read_comparison("score", "runs")["state"] == "missing").sum() == 9
    assert "(n=7)" in run_cli_in_process("compare", "runs/s", "--format", "latex")

    seed = StudyDirectory.read(Path("runs/s")).manifest.derive_seed(RunKey("failing", 0))
    settings = "problem.function=f.py:score_high", "search.scheme=random", "search.population=10"
    options = [argument for setting in settings for argument in ("--set", setting)]
    options += ["--seed", seed, "--reproducible", "--evaluations", 20, "--time", "0.001ms"]
    run_cli_in_process("e.toml", *options, "--out", "runs/s/failing/0")
    row = read_comparison("score").loc["failing"]
    assert row[["unfinished", "tested_runs", "verdict"]].tolist() == [1, 7, "incomplete"]


def test_failure_on_any_rank_sets_exit_status():
    Path("f.py").write_text(FITNESS)
    Path("mode").write_text("raise")
    Path("e.toml").write_text(EXPERIMENT)
    Path("s.toml").write_text(STUDY + 'problem.function = "f.py:score_by_mode"')
    message = run_expecting_error("study", "s.toml", "--replicates", 2, ranks=2, status=1)
    assert "2 of 4 runs failed" in message
    assert "the simulator crashed" in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_unshared_study_directory_is_rejected():
    # /proc/self/cwd is another directory on each rank, like a path on a node-local disk.
    Path("launch.py").write_text(
        "import os, sys\nfrom islands import cli, launcher\n"
        "os.makedirs(f'disk{launcher.get_rank()}')\nos.chdir(f'disk{launcher.get_rank()}')\n"
        "sys.exit(cli.main())\n"
    )
    Path("s.toml").write_text('experiment = "onemax"\nreplicates = 2\nevaluations = 300\n')
    arguments = "study", "../s.toml", "--out", "/proc/self/cwd/study"
    assert "shared file system" in run_expecting_error(*arguments, ranks=2, program=["launch.py"])
    assert not list(Path().glob("disk*/study/*"))
