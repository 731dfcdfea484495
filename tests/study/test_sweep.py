"""The `[sweep]` table of a study, and the totals that `compare` prints for it."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import run_cli, run_cli_in_process, run_in_process_expecting_error

import islands
from islands.study.config import read_study_config
from islands.study.names import check_names

PICTURE_STUDY = """
experiment = "french-flag"
evaluations = 300
problem.steps = 4
problem.hold = 1
search.population = 10

[sweep]
problem.target = "pictures/*.txt"
"""
ONEMAX_STUDY = 'experiment = "onemax"\nreplicates = 2\nevaluations = 200\n'
FUNCTION_STUDY = """
evaluations = 20
search.scheme = "random"
search.population = 10
genome.length = 8

[problem]
name = "python"
function = "fitness.py:score"
solved_at = 1
worker = false

[sweep]
problem.held_out = ["a.py:score", "b.py:score"]
"""
EXPERIMENT = """
[problem]
name = "python"
function = "{name}.py:score"
held_out = "{name}.py:score_held_out"
solved_at = 1
worker = false
[genome]
length = 8
"""


@pytest.fixture
def picture_study():
    Path("pictures").mkdir()
    Path("pictures/dot.txt").write_text("...\n.1.\n...\n")
    noise = np.random.default_rng(0).choice(list("1234"), (24, 24))
    Path("pictures/noise.txt").write_text("\n".join(map("".join, noise)))
    Path("pictures/ragged.txt").write_text("111\n1\n111\n")
    Path("s.toml").write_text(PICTURE_STUDY)


@pytest.fixture
def function_study():
    """A sweep over experiments whose functions succeed, fail to import, or raise."""
    template = "def score(bits): return {}\ndef score_held_out(bits): return {}\n"
    sources = {
        "a": template.format(1, 1),
        "b": template.format(0, 0.5),
        "c": "def score(",
        "d": template.format("1 / 0", 1),
    }
    Path("tasks").mkdir()
    for name, source in sources.items():
        Path(f"tasks/{name}.py").write_text(source)
        Path(f"tasks/{name}.toml").write_text(EXPERIMENT.format(name=name))
    Path("s.toml").write_text(
        'evaluations = 20\nsearch.population = 10\n[sweep]\nexperiment = "tasks/*.toml"\n'
    )


def read_comparison(output_format, *paths):
    text = run_cli_in_process("compare", *paths or ["runs/s"], "--format", output_format)
    return pd.read_csv(io.StringIO(text))


def read_archives():
    return {path: path.read_bytes() for path in Path("runs/s").glob("*/*/archive.h5")}


def read_manifest(study_text, overrides=None):
    Path("s.toml").write_text(study_text)
    return read_study_config(Path("s.toml"), overrides or {}).manifest


def test_lists_are_crossed_with_each_other_and_with_conditions():
    manifest = read_manifest(
        ONEMAX_STUDY + '[conditions.ga]\n[conditions.blind]\nsearch.scheme = "random"\n'
        "[sweep]\ngenome.length = [10, 20]\nislands = [1, 3]\n"
    )
    assert list(manifest.conditions) == [
        f"{name},length={length},islands={islands}"
        for name in ("ga", "blind")
        for length in (10, 20)
        for islands in (1, 3)
    ]
    record = manifest.records["blind,length=20,islands=3"]
    assert (record.settings["genome.length"], record.settings["search.scheme"]) == (20, "random")
    assert record.islands == 3


def test_list_sweep_is_compared_as_conditions():
    Path("s.toml").write_text(ONEMAX_STUDY + "[sweep]\nevaluations = [200, 400]\n")
    run_cli_in_process("study", "s.toml")
    runs = read_comparison("runs")
    assert runs.groupby("condition")["evaluations"].agg(list).to_dict() == {
        "evaluations=200": [200, 200],
        "evaluations=400": [400, 400],
    }
    assert "verdict" in read_comparison("csv")


def test_option_replaces_swept_key():
    manifest = read_manifest(
        ONEMAX_STUDY + "[sweep]\ngenome.length = [10, 20]", {"genome.length": 5}
    )
    assert list(manifest.records) == ["default"]
    assert manifest.records["default"].settings["genome.length"] == 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sweep = 3", "sweep must be a table"),
        ("[sweep]\ngenome.length = 3", "genome.length must be a list"),
        ("[sweep]\ngenome.length = []", "genome.length must be a list"),
        ("[sweep]\ngenome.length = [3, 3]", "lists 3 more than once"),
        ("[sweep]\ngenome.length = [3, 0]", "condition 'length=0'"),
        ("[sweep]\ngenome.lenght = [3]", "Did you mean 'length'?"),
        ("[sweep]\nseed = [1, 2]", "unknown key 'seed' in [sweep]"),
        ('[sweep]\nproblem.target = "*.png"', "matches no file"),
        ('[sweep]\nproblem.tagret = "*.toml"', "fails with every swept file"),
        ("[sweep]\ngenome.length = [3]\n[conditions.a]\ngenome.length = 4", "both [sweep] and"),
        (f"[sweep]\ngenome.length = {[*range(101)]}\nislands = {[*range(100)]}", "10,100"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_sweep_is_rejected_before_writing(text, expected):
    Path("s.toml").write_text(ONEMAX_STUDY + text)
    assert expected in run_in_process_expecting_error("study", "s.toml")
    assert not Path("runs").exists()


def test_file_names_become_valid_and_distinct_directory_names():
    names = ["a/x", "b/x", "a-x", "Live", "_é ?", "y" * 200, "Z", "z"]
    for name in names:
        path = Path(f"pictures/{name}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("1\n")
    manifest = read_manifest(PICTURE_STUDY.replace("*.txt", "**/*.txt"))
    assert len(manifest.records) == len(list(Path("pictures").rglob("*.txt")))
    assert manifest.swept_files["b-x"].path == "pictures/b/x.txt"
    check_names(manifest.conditions)


def test_rejected_file_is_listed_and_counts_as_unsolved(picture_study):
    plan = run_cli_in_process("study", "s.toml", "--dry-run")
    assert "1 rejected, 2 new" in plan
    assert run_cli_in_process("study", "s.toml", "--count") == "3\n"
    output = run_cli_in_process("study", "s.toml")
    assert "pictures/ragged.txt (rejected):" in output
    assert run_cli_in_process("compare", "s.toml") in output
    (total,) = read_comparison("csv").to_dict("records")
    assert [total[key] for key in ("files", "runs", "solved", "rejected")] == [3, 3, 1, 1]
    assert total["success_rate"] == pytest.approx(1 / 3)
    runs = read_comparison("runs").set_index("file")
    assert runs["solved"].tolist() == [True, False, False]
    assert "ragged.txt" in runs.loc["pictures/ragged.txt", "reason"]
    assert runs.loc["pictures/noise.txt", "score"] == pytest.approx(
        islands.open("runs/s/noise/0").best.score
    )
    assert "1/3" in run_cli_in_process("compare", "runs/s", "--format", "latex")
    run_cli_in_process("report", "runs/s", "--out", "report.html")
    assert "pictures/ragged.txt" in Path("report.html").read_text()


def test_adding_or_repairing_file_keeps_finished_runs(picture_study):
    run_cli_in_process("study", "s.toml")
    finished_archives = read_archives()
    Path("pictures/ragged.txt").write_text("111\n111\n")
    Path("pictures/added.txt").write_text("12\n")
    run_cli_in_process("study", "s.toml")
    assert len(finished_archives) == 2
    assert finished_archives.items() <= read_archives().items()
    assert read_comparison("runs")["state"].tolist() == ["finished"] * 4


def test_each_list_value_has_its_own_total(picture_study):
    Path("s.toml").write_text(PICTURE_STUDY + "islands = [1, 2]\n")
    run_cli_in_process("study", "s.toml", "--index", 0)
    totals = read_comparison("csv").set_index("condition")
    assert totals[["files", "solved", "rejected", "missing"]].T.to_dict("list") == {
        "islands=1": [3, 1, 1, 1],
        "islands=2": [3, 0, 1, 2],
    }


def test_mpi_job_and_job_array_give_same_results(picture_study):
    run_cli("study", "s.toml", "--out", "mpi", ranks=3)
    for index in range(3):
        run_cli_in_process("study", "s.toml", "--out", "array", "--index", index)
    mpi_runs, array_runs = (
        read_comparison("runs", path).drop(columns="seconds") for path in ("mpi", "array")
    )
    pd.testing.assert_frame_equal(mpi_runs, array_runs)
    assert read_comparison("csv", "mpi", "array")["condition"].tolist() == [
        "mpi/default",
        "array/default",
    ]


def test_glob_is_relative_to_study_file(picture_study, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    run_cli_in_process("study", "../s.toml")
    manifest = json.loads(Path("../runs/s/study.json").read_text())
    assert list(manifest["records"]) == ["dot", "noise"]


def test_list_of_files_is_totalled_like_glob(picture_study):
    files = '["pictures/dot.txt", "pictures/absent.txt"]'
    manifest = read_manifest(PICTURE_STUDY.replace('"pictures/*.txt"', files))
    assert manifest.replicates == 1
    assert "cannot read" in manifest.swept_files["absent"].rejection


def test_study_may_define_its_experiment_inline():
    for name in ("fitness", "a", "b"):
        Path(f"{name}.py").write_text("def score(bits): return 1")
    manifest = read_manifest(FUNCTION_STUDY)
    assert [record.settings["genome.length"] for record in manifest.records.values()] == [8, 8]


def test_held_out_mean_counts_rejected_and_failed_runs_as_zero(function_study):
    assert "1 of 4 runs failed" in run_in_process_expecting_error("study", "s.toml", status=1)
    runs = read_comparison("runs")
    assert runs["state"].tolist() == ["finished", "finished", "rejected", "failed"]
    assert "ZeroDivisionError" in runs["reason"][3]
    (total,) = read_comparison("csv").to_dict("records")
    assert (total["solved"], total["held_out_mean"]) == (1, (1 + 0.5) / 4)

    Path("tasks/c.py").write_text(Path("tasks/a.py").read_text())
    Path("tasks/d.toml").unlink()
    run_cli_in_process("study", "s.toml")
    assert read_comparison("csv")["held_out_mean"][0] == pytest.approx((1 + 0.5 + 1) / 3)
