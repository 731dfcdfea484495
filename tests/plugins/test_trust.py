"""Reading an archive runs no plug-in source unless the user passes --trust-code."""

from pathlib import Path

import pytest
from support import run_cli, run_cli_in_process, run_expecting_error

import islands

MARKER = Path("imported")
EXPERIMENTS = {
    "all": ["salesman.toml", "--set", "search.scheme=elites.py:MapElites"],
    "scheme": ["onemax", "--set", "search.scheme=elites.py:MapElites"],
}


def create_run(experiment, examples):
    """Run plug-ins that create `MARKER` whenever they are imported."""
    for name in ("tour.py", "salesman.py", "elites.py"):
        Path(name).write_text(f"{examples[name]}\nopen({str(MARKER.absolute())!r}, 'w').close()\n")
    run_cli("run", *EXPERIMENTS[experiment], "--evaluations", 500, "--islands", 2, "--out", "run")
    MARKER.unlink()


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_reading_commands_import_no_plugin(experiment, examples):
    create_run(experiment, examples)
    with islands.open("run") as run:
        assert run.best.text in run_cli_in_process("show", "run")
        assert not run.can_replay
        assert set(run.operators["operator"]) == {run.components.kind.operators[0]}
        row_count = len(run.read_table("elites"))
        assert (
            len(run_cli_in_process("export", run.path, "elites").splitlines()) == row_count + 1 > 1
        )
    run_cli_in_process("status", "run")
    run_cli_in_process("show", "run", "--population")
    run_cli_in_process("compare", "run")
    run_cli_in_process("report", "run")
    run_cli_in_process("export", "run", "archive", "--anonymous", "--out", "anonymous.h5")
    run_cli_in_process("report", "anonymous.h5")
    assert not MARKER.exists()


def test_phenotype_needs_trust(examples):
    create_run("all", examples)
    with islands.open("run") as run, pytest.raises(islands.InputError, match="--trust-code"):
        _ = run.phenotype
    with islands.open("run", trust_code=True) as run:
        assert sorted(run.phenotype) == list(range(8))
    assert MARKER.exists()


@pytest.mark.parametrize("command", [["replay"], ["resume", "--evaluations", 600]], ids=str)
def test_running_needs_trust_once_source_is_deleted(command, examples):
    create_run("all", examples)
    Path("elites.py").unlink()
    assert "--trust-code" in run_expecting_error(*command, "run")
    assert not MARKER.exists()
    run_cli(*command, "run", "--trust-code")


def test_edited_plugin_resumes_with_rescore(examples):
    # Neither setting is stored as the Python value that it has.
    settings = "\n    unset: int | None = None\n    pair: tuple[int, int] = (1, 2)"
    examples["tour.py"] = examples["tour.py"].replace("] = 20", f"] = 20{settings}")
    create_run("all", examples)
    Path("tour.py").write_text(examples["tour.py"])
    assert "tour.py changed" in run_expecting_error("resume", "run", "--evaluations", 900)
    run_cli("resume", "run", "--evaluations", 900, "--rescore")
    assert islands.replay("run", trust_code=True).verified
