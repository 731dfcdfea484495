"""Every genome kind with every scheme: run, resume, replay, score, study, join and report."""

import json
from pathlib import Path

import numpy as np
import pytest
import simulation
from support import (
    NO_STOP_ARGUMENTS,
    run_cli,
    run_cli_in_process,
    start_cli,
    wait_for_exit,
    wait_until,
)

import islands
from islands.archive.reader import is_run
from islands.genomes import KINDS
from islands.schemes import SCHEMES

# A problem for each kind, and regression, which has its own scheme and variation for trees.
PROBLEMS = {
    "cells": 'name = "pattern"\ntarget = "target.txt"\nsteps = 8',
    "bits": 'name = "wave"',
    "tree": 'name = "parity"\norder = 4',
    "push": 'name = "order"',
    "critter": 'name = "critters"',
    "regression": 'name = "regression"\ntable = "table.csv"\ntarget = "y"',
}


def is_compatible(kind, scheme):
    if kind == "critter":
        return scheme in ("generational", "ooops", "random")
    return {"meta": "push", "front": "regression"}.get(scheme, kind) == kind


PAIRS = [(kind, scheme) for kind in PROBLEMS for scheme in SCHEMES.list_builtin_names()]


def write_experiment(kind):
    Path("target.txt").write_text(".....\n.123.\n.321.\n.....\n")
    rows = np.random.default_rng(0).uniform(1, 2, (60, 3))
    np.savetxt("table.csv", rows, delimiter=",", header="a,b,y", comments="")
    Path("experiment.toml").write_text(
        f"[problem]\n{PROBLEMS[kind]}\n[stop]\nwhen_solved = false\n"
    )


def test_problems_cover_every_builtin_kind():
    assert set(KINDS.list_builtin_names()) == set(PROBLEMS) - {"regression"}


@pytest.mark.parametrize(("kind", "scheme"), [pair for pair in PAIRS if is_compatible(*pair)])
def test_compatible_combination_runs_resumes_replays_and_scores(kind, scheme):
    write_experiment(kind)
    search = {"search.scheme": scheme, "search.population": 10, "stop.evaluations": 701}
    simulation.run_simulated_job(
        2, experiment="experiment.toml", out=Path("run"), seed=1, islands=3, settings=search
    )
    with islands.resume("run", evaluations=1500, islands=2) as run:
        assert (run.status.evaluations, run.status.islands) == (1500, 2)
        assert simulation.run_simulated_replay("run", ranks=2).digest == run.status.digest
        Path("best.txt").write_text(run_cli_in_process("show", "run"))
        assert (
            json.loads(run_cli_in_process("score", "run", "best.txt", "--json"))["score"]
            == run.best.score
        )
        assert run.figure("fitness").axes

    header = 'experiment = "experiment.toml"\nreplicates = 2\nislands = 2\nevaluations = 200\n'
    Path("study.toml").write_text(f'{header}search = {{scheme = "{scheme}", population = 10}}\n')
    assert "2 of 2 runs done" in run_cli_in_process("study", "study.toml")


@pytest.mark.parametrize(("kind", "scheme"), [pair for pair in PAIRS if not is_compatible(*pair)])
def test_incompatible_combination_is_rejected_before_run_starts(kind, scheme):
    write_experiment(kind)
    with pytest.raises(islands.InputError, match=scheme):
        islands.run("experiment.toml", search={"scheme": scheme}, evaluations=10, out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize("kind", PROBLEMS)
def test_kind_supports_join_and_report(kind):
    write_experiment(kind)
    with start_cli(
        "experiment.toml", "--out", "run", *NO_STOP_ARGUMENTS, "--set", "search.population=10"
    ) as primary_job:
        wait_until(lambda: is_run(Path("run")))
        assert "has left" in run_cli("join", "run", "--time", 1).stdout
        run_cli_in_process("stop", "run")
        wait_for_exit(primary_job)
    with islands.open("run") as run:
        assert set(run.epochs["island"]) == {0, 1}
    assert islands.replay("run").verified
    run_cli_in_process("report", "run")
    assert "Champion" in Path("run-report.html").read_text()
