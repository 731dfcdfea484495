"""The commands on runs of cell problems: predict, exports, resuming and sweeps."""

import csv
import json
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import read_status, run_cli, run_cli_in_process, run_in_process_expecting_error

import islands

TASK = {
    "train": [
        {"input": [[0, 2, 0], [0, 0, 3], [0, 0, 0]], "output": [[0, 2, 0], [0, 2, 3], [0, 2, 3]]},
        {"input": [[4, 0], [0, 0], [0, 1], [0, 0]], "output": [[4, 0], [4, 0], [4, 1], [4, 1]]},
    ],
    "test": [{"input": [[7, 0]] + [[0, 0]] * 50, "output": [[7, 0]] * 51}, {"input": [[0], [9]]}],
}
PREDICTIONS = [[[7, 0]] * 51, [[0], [9]]]
PROBLEM = {"name": "grids", "examples": "task.json", "shrink": 3000}


@pytest.fixture
def grids_run():
    Path("task.json").write_text(json.dumps(TASK))
    islands.run({"problem": PROBLEM}, seed=1, out="run").close()
    return "run"


def run_c_program(run, grid):
    Path("program.c").write_text(run_cli_in_process("export", run, "program", "--format", "c"))
    subprocess.run(["cc", "-std=c99", "program.c", "-o", "program"], check=True)
    return json.loads(subprocess.check_output("./program", input=json.dumps(grid), text=True))


def test_predict_and_exported_program_agree(grids_run):
    assert json.loads(run_cli_in_process("predict", grids_run, "task.json")) == PREDICTIONS
    inputs = [pair["input"] for pair in TASK["test"]]
    with islands.open(grids_run) as run:
        assert [run.predict(grid).tolist() for grid in inputs] == PREDICTIONS
    assert [run_c_program(grids_run, grid) for grid in inputs] == PREDICTIONS
    run_cli_in_process("export", grids_run, "program", "--out", "program.mjs")
    assert "run as default" in Path("program.mjs").read_text()


def test_predict_and_export_reject_bad_input(grids_run):
    Path("ragged.json").write_text('{"test": [{"input": [[1, 2], [3]]}]}')
    Path("untested.json").write_text(json.dumps({"train": TASK["train"]}))
    islands.run("onemax", evaluations=10, out="bits").close()
    for arguments, cause in [
        (("predict", grids_run, "ragged.json"), "test pair 1: the input is ragged"),
        (("predict", grids_run, "untested.json"), 'no "test" inputs'),
        (("predict", grids_run, "task.json", "--size", 3), "--size"),
        (("predict", grids_run, "task.json", "--out", "task.json"), "is an input"),
        (("export", grids_run, "program", "--format", "rust"), "rust"),
        (("export", "bits", "program"), "only cells"),
    ]:
        assert cause in run_in_process_expecting_error(*arguments)


def test_pattern_exports_grow_target():
    with islands.run("french-flag", problem={"shrink": 0}, seed=1, out="run") as run:
        target, best = run.components.problem.target.sites, run.best
    assert run_c_program("run", np.zeros_like(target).tolist()) == target.tolist()
    with h5py.File(run_cli_in_process("export", "run", "arrays").strip()) as file:
        cells, genes = file["development/cells"][:], file["champion/genes"]
        assert (cells.shape, np.count_nonzero(cells[0])) == ((33, *target.shape), 1)
        assert np.array_equal(cells[-1], target)
        assert np.array_equal(file["development/target"], target)
        assert list(genes["text"].asstr()) == best.text.strip().split("\n\n")[1:]
        assert set(file["champion/instructions/gene"]) == set(range(len(genes["id"])))
        # r0 counts columns from the first cell.
        assert file["development/registers"][-1, 0, 8, 6:11].tolist() == [-2, -1, 0, 1, 2]
        assert len(file["population/id"]) == len(file["population/text"]) == 1


def test_arrays_of_other_kind_hold_population():
    with islands.run("onemax", evaluations=500, out="run") as run:
        population_size = run.components.scheme.settings.population
    with h5py.File(run_cli_in_process("export", "run", "arrays").strip()) as file:
        assert set(file) == {"population", "champion"}
        one_counts = [text.count("1") for text in file["population/text"].asstr()]
        assert file["population/score"][:].tolist() == one_counts
    assert len(one_counts) == population_size


@pytest.mark.parametrize("change", ["add", "remove"])
def test_resume_rejects_changed_directory_until_rescored(change):
    Path("tasks").mkdir()
    for name in "ab":
        Path(f"tasks/{name}.json").write_text(json.dumps(TASK))
    problem = PROBLEM | {"examples": "tasks"}
    islands.run({"problem": problem}, evaluations=20, out="run").close()
    islands.resume("run", evaluations=40).close()
    if change == "add":
        Path("tasks/c.json").write_text(json.dumps(TASK))
    else:
        Path("tasks/b.json").unlink()
    assert "tasks changed" in run_in_process_expecting_error("resume", "run", "--evaluations", 60)
    with islands.resume("run", evaluations=60, rescore=True) as run:
        assert len(run.components.problem.tasks) == (3 if change == "add" else 1)
        assert islands.replay("run").digest == run.status.digest


def test_sweep_totals_tasks_and_lists_inexpressible_one():
    Path("tasks").mkdir()
    for name in "ab":
        Path(f"tasks/{name}.json").write_text(json.dumps(TASK))
    Path("tasks/c.json").write_text('{"train": [{"input": [[1]], "output": [[1, 1]]}]}')
    Path("arc.toml").write_text(
        '[problem]\nname = "grids"\nshrink = 3000\n[sweep]\nproblem.examples = "tasks/*.json"\n'
    )
    assert "keeps the size" in " ".join(run_cli("study", "arc.toml", ranks=3).stdout.split())
    output = run_cli_in_process("compare", "runs/arc", "--format", "csv")
    (totals,) = csv.DictReader(output.splitlines())
    assert [totals[key] for key in ("files", "solved", "rejected")] == ["3", "2", "1"]
    assert float(totals["held_out_mean"]) == pytest.approx(2 / 3)


def test_builtin_generator_runs_and_replays_on_two_ranks():
    settings = ("--set", "problem.held_out=2", "--set", "problem.held_out_size=21")
    run_cli("maze", "--evaluations", 300, "--out", "run", *settings, ranks=2)
    assert islands.replay("run").digest == read_status("run")["digest"]
    with islands.open("run") as run:
        assert run.can_evaluate


def test_run_shorter_than_validation_is_not_reported_as_failed_evaluations():
    arguments = ("density", "--evaluations", 20, "--set", "problem.cells=11")
    assert "too few to validate" in run_in_process_expecting_error(*arguments, status=1)
