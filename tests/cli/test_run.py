"""`islands run`, `init` and `list`."""

import json
import shutil
import tomllib
from pathlib import Path

import h5py
import pytest
from support import read_status, run_cli, run_expecting_error, run_replay_cli

import islands
from islands._native.core import levels
from islands.cli import main
from islands.config.experiment import list_builtin_names

SHORT_RUN_ARGUMENTS = ("--evaluations", 6000, "--set", "stop.when_solved=false")


@pytest.mark.parametrize("ranks", [None, 2])
def test_default_command_solves_french_flag_and_writes_archive(ranks):
    result = run_cli("--seed", 1, ranks=ranks)
    assert result.stdout.count("🟦🟦🟦⬜⬜⬜🟥🟥🟥") == 7
    assert "french-flag" in result.stderr
    (run,) = Path("runs").iterdir()
    assert [path.name for path in run.iterdir()] == ["archive.h5"]
    shutil.copy(run / "archive.h5", "alone.h5")
    status = read_status("alone.h5")
    assert (status["state"], status["islands"], status["ranks"]) == (
        "finished",
        ranks or 1,
        ranks or 1,
    )
    assert (status["best"]["score"], status["best"]["solved"]) == (1, True)
    Path("best.txt").write_text(run_cli("show", "alone.h5").stdout)
    score_result = json.loads(run_cli("score", "alone.h5", "best.txt", "--json").stdout)
    assert score_result == {"score": 1, "solved": True, "held_out": None}
    with h5py.File("alone.h5") as file:
        assert file["champions"]["score"][-1] == 1
        assert len(file["migrations"]) >= status["donors_received"]


def test_asynchronous_run_replays_at_every_simd_level():
    run_cli("--out", "run", *SHORT_RUN_ARGUMENTS, ranks=5)
    status = read_status("run")
    assert status["evaluations"] == 6000
    for ranks, level in enumerate(levels.list_available_levels(), start=1):
        result = run_replay_cli("run", ranks=ranks, env={"ISLANDS_SIMD": level})
        assert (result["verified"], result["digest"]) == (True, status["digest"])
    lines = run_cli("replay", "run", "--migrations").stdout.splitlines()
    assert sum(" gene " in line for line in lines) >= status["donors_received"] > 0


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--set", "problem.step=3"], "Did you mean 'steps'?"),
        (["--set", "serach.population=3"], "Did you mean 'search'?"),
        (["--set", "search.population=0"], "search.population = 0"),
        (["--set", "search.scheme=oops"], "Did you mean 'ooops'?"),
        (["--set", "search.temperature=nan"], "finite"),
        (["--set", "archive.checkpoint=soon"], "archive.checkpoint"),
        (["--set", "problem.target=nowhere.txt"], "nowhere.txt"),
        (["--evaluations", "many"], "--evaluations"),
        (["--time", "0"], "--time"),
        (["--islands", "0"], "islands"),
        (["--seed", "-1"], "seed"),
        (["--founder", "nowhere.txt"], "nowhere.txt"),
        (["--continue"], "--out"),
        (["french-flg"], "Did you mean 'french-flag'?"),
        (["missing.toml"], "missing.toml"),
        (["resume", "missing"], "no run at missing"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(arguments, expected, capsys):
    assert main(arguments) == 2
    assert expected in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "arguments", [["--set", "problem.step=3"], ["--bogus"], ["status", "nowhere"]]
)
def test_invalid_input_is_reported_once_under_mpirun(arguments):
    assert "Traceback" not in run_expecting_error(*arguments, ranks=3)
    assert not list(Path().iterdir())


def test_existing_directory_is_not_modified():
    Path("notes").mkdir()
    Path("notes/thesis.tex").write_text("text")
    for extra_arguments in ([], ["--continue"]):
        assert "already exists" in run_expecting_error("--out", "notes", *extra_arguments)
    assert list(Path("notes").iterdir()) == [Path("notes/thesis.tex")]


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_RANK", "PMIX_RANK"])
def test_mismatched_launcher_is_rejected(variable):
    message = run_expecting_error(env={"OMPI_COMM_WORLD_SIZE": "4", variable: "0"})
    assert "MPI4PY_LIBMPI" in message
    assert not list(Path().iterdir())


def test_dry_run_prints_settings_budget_and_target():
    output = run_cli("--dry-run", "--islands", 4, "--evaluations", "1e6").stdout
    assert tomllib.loads(output)["problem"]["steps"] == 32
    assert "250,000 evaluations each" in output
    assert output.count("111222333") == 7
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", list_builtin_names())
def test_init_writes_experiment_equal_to_builtin(name, capsys):
    assert main(["init", name, "--slurm", "--pbs"]) == 0
    assert f"EXPERIMENT={name}.toml" in Path(f"{name}.slurm.sh").read_text()
    run = islands.run(f"{name}.toml", seed=1, evaluations=40)
    assert run.status.digest == islands.run(name, seed=1, evaluations=40).status.digest
    Path(f"{name}.toml").write_text("edited")
    assert main(["init", name]) == 2
    assert Path(f"{name}.toml").read_text() == "edited"
    assert main(["list"]) == 0
    assert f"\n{name} " in capsys.readouterr().out
