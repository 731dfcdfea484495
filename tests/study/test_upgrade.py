"""A study under a later release. stored/0.2 was written by release 0.2.0: never replace it."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import run_cli_in_process, run_in_process_expecting_error

from islands.config import experiment
from islands.genomes import KINDS
from islands.loading.components import ExperimentComponents
from islands.problems import PROBLEMS
from islands.study.runner import Study, StudyRequest

STUDY = 'experiment = "onemax"\nreplicates = 2\nevaluations = 300\ngenome.length = 30\n'


def read_study_files():
    return {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file()}


def read_comparison(*paths):
    table = run_cli_in_process("compare", *paths or ["runs/study"], "--format", "csv")
    return pd.read_csv(io.StringIO(table), index_col="condition")


def replace_text(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def increment_versions(monkeypatch):
    for component in (*map(KINDS.load_class, ["bits", "cells"]), PROBLEMS.load_class("python")):
        monkeypatch.setattr(component, "version", component.version + 1)


def add_setting(monkeypatch):
    resolve_config = ExperimentComponents.resolve_config

    def resolve_extended_config(components):
        sections = resolve_config(components)
        # The stored runs lack this key, as they would lack a new one.
        return sections | {"stop": sections["stop"] | {"time": "1000h"}}

    monkeypatch.setattr(ExperimentComponents, "resolve_config", resolve_extended_config)


def change_default(monkeypatch):
    get_section = experiment.Experiment.get_section

    def get_section_with_default(self, section):
        return ({"gene_fitness": "hosts"} if section == "search" else {}) | get_section(
            self, section
        )

    monkeypatch.setattr(experiment.Experiment, "get_section", get_section_with_default)


def change_builtins(monkeypatch):
    read_toml = experiment.read_toml

    def read_changed_toml(path):
        sections = read_toml(path)
        if path.parent == experiment.BUILTIN_DIRECTORY:
            sections["stop"]["stagnation"] = 10**6
            sections["problem"] |= {"steps": 31} if "steps" in sections["problem"] else {}
        return sections

    monkeypatch.setattr(experiment, "read_toml", read_changed_toml)


UPGRADES = [increment_versions, add_setting, change_default, change_builtins]


@pytest.fixture
def stored_study():
    shutil.copytree(Path(__file__).with_name("stored") / "0.2", ".", dirs_exist_ok=True)


@pytest.fixture
def new_study():
    Path("study.toml").write_text(STUDY + "[conditions.a]\n")
    run_cli_in_process("study", "study.toml")


def test_release_0_2_study_is_compared_and_reported(stored_study):
    table = read_comparison()
    assert table["runs"].to_dict() == {"own": 2, "built-in": 2}
    # As release 0.2.0 printed them: solved after 66 and 64 evaluations, and a best score of 0.96.
    assert table.loc["own", "evaluations_per_success"] == 65
    assert table.loc["built-in", "score_median"] == 0.96
    run_cli_in_process("report", "runs/study", "--out", "report.html")
    assert "built-in/1" in Path("report.html").read_text()


@pytest.mark.parametrize("upgrade", UPGRADES)
@pytest.mark.parametrize(("study", "run_count"), [("stored_study", 4), ("new_study", 2)])
def test_finished_study_is_unmodified_after_upgrade(
    study, run_count, upgrade, monkeypatch, request
):
    request.getfixturevalue(study)
    original_files = read_study_files()
    upgrade(monkeypatch)
    assert f"{run_count} of {run_count} runs done" in run_cli_in_process("study", "study.toml")
    assert "1 of 1 runs done" in run_cli_in_process("study", "study.toml", "--index", 1)
    assert read_study_files() == original_files
    assert read_comparison()["runs"].sum() == run_count


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("study.toml", "search.donors = 0", "", {"built-in"}),
        ("study.toml", "donors = 0", "donors = 0\nproblem.steps = 29", {"built-in"}),
        ("study.toml", "donors = 0", "donors = 0\nproblem.steps = 30", set()),
        ("study.toml", '"swiss"', '"nordic"', {"built-in"}),
        ("study.toml", "seed = 3", "seed = 4", {"own", "built-in"}),
        ("study.toml", "seed = 3", "seed = 3\nislands = 2", {"own", "built-in"}),
        ("ones.toml", "solved_at = 12", "", {"own"}),
        ("ones.toml", "[genome]", 'goal = "maximize"\n[genome]', set()),
        ("fitness.py", "bits.sum()", "bits.sum() - 1", {"own"}),
    ],
)
def test_only_effective_edits_change_condition(stored_study, name, old, new, expected):
    replace_text(name, old, new)
    assert {
        key.condition for key in Study(StudyRequest(path=Path("study.toml"))).pending_keys
    } == expected


@pytest.mark.parametrize(
    ("upgrade", "expected"),
    [
        (increment_versions, "the version of the kind 'bits' was"),
        (change_default, "search.gene_fitness was"),
        (change_builtins, "stop.stagnation was unset"),
    ],
)
def test_new_runs_are_not_mixed_with_outdated_ones(new_study, upgrade, expected, monkeypatch):
    original_files = read_study_files()
    upgrade(monkeypatch)
    assert expected in run_in_process_expecting_error("study", "study.toml", "--replicates", 3)
    replace_text("study.toml", "[conditions.a]", "[conditions.a]\n[conditions.b]")
    assert expected in run_in_process_expecting_error("study", "study.toml", "--index", 1)
    assert read_study_files() == original_files

    run_cli_in_process("study", "study.toml", "--recompute", "--index", 0)
    assert read_comparison()[["runs", "missing"]].to_numpy().tolist() == [[1, 1], [0, 2]]
    run_cli_in_process("study", "study.toml")
    assert read_comparison()["runs"].tolist() == [2, 2]
    superseded = {path.read_bytes() for path in Path("runs/study/superseded").rglob("*.h5")}
    assert superseded == {data for path, data in original_files.items() if path.suffix == ".h5"}


def test_study_continues_if_upgrade_does_not_affect_new_runs(new_study, monkeypatch):
    add_setting(monkeypatch)
    run_cli_in_process("study", "study.toml", "--replicates", 3)
    increment_versions(monkeypatch)
    with Path("study.toml").open("a") as file:
        file.write('[conditions.tree]\nexperiment = "quadratic"\n')
    replace_text(
        "study.toml", "genome.length = 30\n[conditions.a]", "[conditions.a]\ngenome.length = 30"
    )
    run_cli_in_process("study", "study.toml", "--replicates", 3)
    assert read_comparison()["runs"].to_dict() == {"a": 3, "tree": 3}
    assert not Path("runs/study/superseded").exists()


def test_study_continues_with_old_default_set_explicitly(new_study, monkeypatch):
    change_default(monkeypatch)
    run_cli_in_process(
        "study", "study.toml", "--replicates", 3, "--set", "search.gene_fitness=mean"
    )
    assert read_comparison()["runs"].tolist() == [3]
    assert not Path("runs/study/superseded").exists()


def test_compare_notes_version_difference(new_study, monkeypatch):
    increment_versions(monkeypatch)
    run_cli_in_process("study", "study.toml", "--out", "later")
    text = " ".join(run_cli_in_process("compare", "runs/study", "later").split())
    version = KINDS.load_class("bits").version
    assert f"kind 'bits' is {version - 1} for study/a; {version} for later/a" in text


def test_reverting_edit_restores_runs_and_damaged_manifest_is_rewritten(new_study):
    original_files = read_study_files()
    run_cli_in_process("study", "study.toml", "--set", "search.population=50")
    run_cli_in_process("study", "study.toml")
    Path("runs/study/study.json").write_text("{")
    run_cli_in_process("study", "study.toml")
    assert original_files.items() <= read_study_files().items()
