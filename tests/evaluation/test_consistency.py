"""Detection of noisy and changed fitness functions, and of solutions that fail held-out cases."""

import itertools
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli_in_process, run_expecting_error

import islands
from islands.evaluation.consistency import compute_tolerance

BITS = {"length": 16}


def write_experiment(expression, problem="", worker="false"):
    """The function reads scale.txt, which the experiment does not declare, on every call."""
    Path("scale.txt").write_text("1")
    Path("fitness.py").write_text(
        "import random, time\n"
        "def score(x):\n"
        "    print(file=open('calls.txt', 'a'))\n"
        "    scale = float(open('scale.txt').read())\n"
        f"    return {expression}\n"
    )
    Path("e.toml").write_text(
        f'[problem]\nname = "python"\nfunction = "fitness.py:score"\nworker = {worker}\n{problem}\n'
        "[genome]\nlength = 16\n"
    )


def test_pure_noise_is_not_solved(caplog):
    rng = np.random.default_rng(1)
    problem = {"solved_at": 2, "worker": False}
    run = islands.run(lambda x: rng.normal(), problem=problem, evaluations=1000, seed=1)
    assert (run.status.reason, run.best.solved) == ("unconfirmed", False)
    assert run.best.score == pytest.approx(np.mean(run.best.repeat_scores))
    assert run.best.score < 2 <= run.champions["score"].iloc[-1]
    assert "problem.noisy" in caplog.text
    summary = run_cli_in_process("status", run.path)
    assert "solved" not in summary.replace(str(run.path), "")
    assert "problem.noisy" in summary


def test_best_score_of_noisy_function_is_a_fresh_mean():
    rng = np.random.default_rng(1)
    run = islands.run(lambda x: rng.normal(), problem={"worker": False}, evaluations=2000, seed=1)
    assert abs(run.best.score) < 1.5 < 3 < run.champions["score"].iloc[-1]


def test_solution_is_confirmed_if_every_repeat_reaches_the_target():
    rng = np.random.default_rng(1)
    problem = {"solved_at": 15.5, "worker": False}
    run = islands.run(lambda x: x.sum() + rng.random() / 10, problem=problem, genome=BITS, seed=1)
    assert (run.status.reason, run.best.solved) == ("solved", True)
    assert len(run.best.repeat_scores) > 1


def test_change_during_a_job_is_reported(caplog):
    calls = itertools.count()
    run = islands.run(
        lambda x: x.sum() * (1 if next(calls) < 300 else 0.5),
        problem={"worker": False},
        genome=BITS,
        evaluations=400,
        seed=1,
    )
    assert run.best.score == run.phenotype.sum() / 2
    assert "changed during the job" in caplog.text


@pytest.mark.parametrize(
    "expression",
    [
        "scale * x.sum()",
        "1e-12 * scale * x.sum()",
        "1e7 + scale * x.sum()",
        "scale * (x.sum() - 16)",
    ],
)
def test_resume_rejects_changed_undeclared_data(expression):
    write_experiment(expression)
    before = islands.run("e.toml", evaluations=500, seed=1, out="run").status
    Path("scale.txt").write_text("0.5")
    with pytest.raises(islands.InputError, match=r"data that it reads, changed.*--rescore"):
        islands.resume("run", evaluations=600)
    assert islands.open("run").status == before
    run = islands.resume("run", evaluations=600, rescore=True)
    assert (
        json.loads(run_cli_in_process("score", "e.toml", "run", "--json"))["score"]
        == run.best.score
    )
    assert islands.resume("run", evaluations=700).status.evaluations == 700


@pytest.mark.parametrize(
    "expression",
    ["x.sum() * (1 + 1e-13 * random.random())", "x.sum() - 16 + 1e-9 * random.random()"],
)
def test_rounding_noise_is_neither_noise_nor_change(expression, caplog):
    write_experiment(expression)
    islands.run("e.toml", evaluations=500, seed=1, out="run")
    status = islands.resume("run", evaluations=600).status
    assert (status.evaluations, status.best.repeat_scores, caplog.text) == (600, [], "")
    assert len(Path("calls.txt").read_text()) == 600 + status.check_evaluations
    assert 3 <= status.check_evaluations <= 5


def test_noisy_run_resumes():
    write_experiment("x.sum() + random.random()")
    islands.run("e.toml", evaluations=100, seed=1, out="run")
    assert islands.resume("run", evaluations=200).status.evaluations == 200


def test_rescore_without_remaining_budget_is_rejected():
    best = islands.run("wave", evaluations=100, out="run").best
    with pytest.raises(islands.InputError, match="higher --evaluations"):
        islands.resume("run", rescore=True)
    assert islands.open("run").best == best


def test_job_too_short_for_one_evaluation_fails():
    write_experiment("time.sleep(1000)", worker="true")
    assert "no evaluation finished" in run_expecting_error(
        "e.toml", "--time", 1, "--out", "run", status=1
    )
    assert islands.open("run").status.state == "stopped"


@pytest.mark.parametrize(
    ("held_out", "reason"),
    [(np.sum, "solved"), (np.mean, "overfit"), (lambda x: math.nan, "overfit")],
)
def test_solution_must_pass_held_out_cases(held_out, reason):
    problem = {"solved_at": 16, "held_out": held_out, "worker": False}
    run = islands.run(np.sum, problem=problem, genome=BITS, seed=1)
    assert (run.status.reason, run.best.solved) == (reason, reason == "solved")
    assert ("fails held-out" in run_cli_in_process("status", run.path)) == (reason == "overfit")


@given(st.floats(-1e12, 1e12), st.lists(st.floats(-1e12, 1e12), max_size=3))
def test_tolerance_covers_double_rounding_and_stays_small(reported_score, known_scores):
    tolerance = compute_tolerance(reported_score, known_scores)
    assert 1e-13 * abs(reported_score) <= tolerance <= 1e-5 * max(abs(reported_score), 1)


# Each rank simulates a separate host, with its own working directory.
HOST_SCRIPT = """
import os, socket, sys
from islands import launcher
from islands.cli import main
socket.gethostname = lambda: f"node{launcher.get_rank()}"
os.chdir(socket.gethostname())
sys.exit(main(sys.argv[1:]))
"""


def run_on_two_hosts(expression, second_scale, status):
    write_experiment(expression)
    for host, scale in (("node0", 1), ("node1", second_scale)):
        Path(host).mkdir()
        Path(host, "scale.txt").write_text(str(scale))
    arguments = ("../e.toml", "--evaluations", 200, "--out", "../run")
    return support.run_cli(*arguments, ranks=2, program=("-c", HOST_SCRIPT), status=status)


def test_data_that_differs_between_hosts_is_rejected():
    stderr = run_on_two_hosts("scale + x.sum()", second_scale=-100, status=2).stderr
    assert re.search(r"score [\d.]+ on host node0, and -[\d.]+ on host node1", stderr)
    assert not Path("run").exists()


@pytest.mark.parametrize("expression", ["scale + x.sum()", "x.sum() + random.random()"])
def test_hosts_that_agree_run_and_count_their_checks(expression):
    run_on_two_hosts(expression, second_scale=1, status=0)
    call_count = sum(len(path.read_text()) for path in Path().glob("node*/calls.txt"))
    assert call_count == 200 + islands.open("run").status.check_evaluations


def test_failing_held_out_function_fails_the_run_until_it_works():
    write_experiment("x.sum()", problem='held_out = "test.py:score"')
    Path("test.py").write_text("def score(x): return float(open('test.txt').read())")
    for _ in range(2):
        with pytest.raises(islands.IslandsError, match="FileNotFoundError"):
            islands.run("e.toml", evaluations=50, out="run", resume=True)
        assert islands.open("run").status.state == "failed"
    Path("test.txt").write_text("7")
    run = islands.resume("run")
    assert (run.status.state, run.status.evaluations, run.best.held_out) == ("finished", 50, 7)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("x.sum(), scale * x[:8].sum() + scale", 'goal = ["maximize", "minimize"]'),
        ("x.sum(), [1, 2, scale]", "cases = 3"),
    ],
)
def test_resume_rejects_a_change_in_other_results_than_the_score(expression, problem):
    write_experiment(expression, problem)
    islands.run("e.toml", evaluations=300, seed=1, out="run")
    Path("scale.txt").write_text("50")
    with pytest.raises(islands.InputError, match="error or objective cost was"):
        islands.resume("run", evaluations=400)


def test_large_shift_of_a_noisy_function_is_a_change(caplog):
    write_experiment("scale + random.random()")
    islands.run("e.toml", evaluations=100, seed=1, out="run")
    caplog.clear()
    islands.resume("run", evaluations=200)
    assert caplog.text.count("problem.noisy") == 1
    Path("scale.txt").write_text("100")
    with pytest.raises(islands.InputError, match="changed since"):
        islands.resume("run", evaluations=300)


@pytest.mark.parametrize(
    "expression",
    ["x.squeeze().sum(axis=1)", "x.sum(axis=1) + 0 * x[9, 0]", "x.sum(axis=1) - x.mean() * 16"],
)
def test_batch_function_that_needs_its_batch_runs_and_resumes(expression):
    write_experiment(expression, "batch = true")
    islands.run("e.toml", evaluations=300, seed=1, out="run")
    assert islands.resume("run", evaluations=500).status.evaluations == 500


def test_held_out_function_may_have_its_own_threshold():
    problem = {"solved_at": 16, "held_out": np.mean, "held_out_solved_at": 1, "worker": False}
    assert islands.run(np.sum, problem=problem, genome=BITS, seed=1).best.solved


def test_study_rejects_to_add_runs_after_undeclared_data_changed():
    write_experiment("scale * x.sum()")
    study = 'experiment = "e.toml"\nreplicates = 1\nevaluations = 50\n[conditions.a]\n'
    Path("s.toml").write_text(study)
    run_cli_in_process("study", "s.toml")
    Path("s.toml").write_text(study + "[conditions.b]\n")
    Path("scale.txt").write_text("2")
    assert "changed since" in run_expecting_error("study", "s.toml")
    assert not Path("runs/s/b").exists()
