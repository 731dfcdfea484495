"""How a user's fitness function is called, and how its results are interpreted."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest

import islands
from islands._native.core.evaluator import Evaluator
from islands._native.schemes.genetic import RandomSearchLoop
from islands.genomes import KINDS, create_kind
from islands.schemes import SCHEMES

SCHEME_NAMES = SCHEMES.list_names()
KIND_NAMES = KINDS.list_names()


def run_in_process(
    function, evaluations=600, genome=None, search=None, seed=1, options=(), **problem
):
    """Run without a worker, so that the test can observe the calls."""
    return islands.run(
        function,
        problem={"worker": False, **problem},
        genome={"length": 16} if genome is None else genome,
        search=search,
        evaluations=evaluations,
        seed=seed,
        **dict(options),
    )


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("scheme", sorted(set(SCHEME_NAMES) - {"meta", "front"}))
def test_every_call_is_counted_and_best_score_is_maximum(scheme, batch):
    all_scores, weights = [], np.random.default_rng(1).normal(size=40)

    def score(x):
        scores = (x * weights).sum(axis=-1)
        all_scores.extend(np.atleast_1d(scores))
        return scores

    options = {"islands": 3}
    run = run_in_process(
        score, 1003, {"length": 40}, {"scheme": scheme}, options=options, batch=batch
    )
    assert (run.status.evaluations, run.status.check_evaluations, len(all_scores)) == (
        1003,
        1 + batch,
        1004 + batch,
    )
    assert run.best.score == max(all_scores) == score(run.phenotype)


def test_batch_is_whole_generation_by_default():
    shapes = []
    run_in_process(lambda x: shapes.append(x.shape) or x.sum(axis=1), batch=True)
    assert shapes == [(100, 16)] * 6 + [(2, 16)]


def test_minimisation_stops_at_solved_at():
    genome = {"length": 3, "bounds": [-5, 5]}
    run = run_in_process(
        lambda x: ((x - 1) ** 2).sum(), 50_000, genome, goal="minimize", solved_at=1e-6
    )
    assert (run.best.solved, run.status.reason) == (True, "solved")
    assert 0 <= run.best.score <= 1e-6
    assert run.phenotype == pytest.approx([1, 1, 1], abs=1e-3)


def test_function_may_mutate_and_retain_phenotype():
    phenotypes = []

    def score(x):
        phenotypes.append((x, total := int(x.sum())))
        x[:] = total
        return total

    assert run_in_process(score, 3000, search={"scheme": "generational"}).best.score == 16
    assert all((x == total).all() for x, total in phenotypes)


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("scheme", ["default", "generational", "ooops"])
def test_nan_and_infinity_rank_last_and_are_counted(goal, batch, scheme):
    results = []

    def score_one(x):
        results.append([math.nan, math.inf, -math.inf][x[1] + x[2]] if x[0] else x.sum())
        return results[-1]

    score = (lambda xs: [score_one(x) for x in xs]) if batch else score_one
    run = run_in_process(score, search={"scheme": scheme}, goal=goal, batch=batch)
    del results[run.status.evaluations :]
    finite = [result for result in results if math.isfinite(result)]
    assert run.status.failed_evaluations == len(results) - len(finite) > 0
    assert run.best.score == (max if goal == "maximize" else min)(finite)


def test_best_is_none_if_all_evaluations_fail():
    run = run_in_process(lambda x: math.nan, 300, search={"selection": "roulette"})
    assert (run.best, run.status.failed_evaluations) == (None, 300)


@pytest.mark.parametrize(
    "value", [3, 3.0, np.float32(3), np.int8(3), np.array(3), np.array([3.0]), [3]], ids=repr
)
def test_any_real_number_is_a_score(value):
    assert run_in_process(lambda x: value, 3).best.score == 3


@pytest.mark.parametrize(
    ("value", "problem", "message"),
    [
        (None, {}, "returned None, but must return a number"),
        ("3", {}, "returned '3', but must return a number"),
        (1j, {}, "must return a number"),
        ((1, 2), {}, "set problem.cases or give problem.goal a list"),
        (1.0, {"batch": True}, "a number for each of 100 phenotypes"),
        (1.0, {"goal": ["maximize", "minimize"]}, "2 numbers, one per goal"),
        ((1.0, [1, 2]), {"cases": 3}, r"a pair \(a number; 3 errors\)"),
    ],
)
def test_invalid_result_raises_error_with_genome(value, problem, message):
    with pytest.raises(islands.IslandsError, match=message) as caught:
        run_in_process(lambda x: value, on_error="fail", **problem)
    assert caught.match(r"genome.*:\n[01]{16}\n")


@pytest.mark.parametrize("batch", [False, True])
def test_exception_reports_genome_and_user_traceback(batch):
    def score(x):
        if x[..., :3].all(axis=-1).any():
            raise KeyError("three ones")
        return x.sum(axis=-1)

    with pytest.raises(islands.IslandsError, match="The genome:\n111") as caught:
        run_in_process(score, batch=batch, options={"out": "run"})
    assert caught.match(r'line \d+, in score\n +raise KeyError\("three ones"\)')
    assert re.findall(r'File "(.*)", line', str(caught.value)) == [__file__]
    assert str(caught.value).count("Traceback") == 1
    assert islands.open("run").status.state == "failed"


def test_on_error_fail_counts_exceptions_as_failures(capsys):
    calls = []
    run = run_in_process(
        lambda x: calls.append(x[0]) or int(x.sum()) / int(1 - x[0]), on_error="fail"
    )
    assert run.status.failed_evaluations == sum(calls) > 0
    assert run.best.score == 15
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("selection", ["lexicase", "epsilon-lexicase"])
@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    ("function", "goal", "best"),
    [(lambda x: 1 - x, "minimize", 0), (lambda x: (x.sum(axis=-1), 1 - x), "maximize", 16)],
)
def test_lexicase_selects_on_returned_errors(selection, batch, function, goal, best):
    search = {"selection": selection, "population": 20}
    run = run_in_process(
        function, 5000, search=search, cases=16, goal=goal, batch=batch, solved_at=best
    )
    assert (run.best.score, run.best.solved) == (best, True)


@pytest.mark.parametrize("search", [{}, {"scheme": "steady-state"}])
def test_pareto_front_of_lotz_is_complete(search):
    def compute_objectives(x):
        return x.cumprod(axis=1).sum(axis=1), 8 - (1 - x[:, ::-1]).cumprod(axis=1).sum(axis=1)

    goal, search = ["maximize", "minimize"], {"population": 24, **search}
    run = run_in_process(
        lambda x: np.transpose(compute_objectives(x)),
        3000,
        {"length": 8},
        search,
        goal=goal,
        batch=True,
    )
    front = run.front[["objective_1", "objective_2", "text"]].to_numpy().tolist()
    assert front == [[n, n, "1" * n + "0" * (8 - n)] for n in range(8, -1, -1)]
    assert run.best.score == 8


def test_held_out_is_called_once_and_does_not_affect_search():
    held_out_arguments = []
    run_with_held_out = run_in_process(
        np.sum, held_out=lambda x: held_out_arguments.append(x.copy()) or -x.sum() / 2
    )
    assert (run_with_held_out.best.held_out, np.sum(held_out_arguments, axis=1).tolist()) == (
        -8,
        [16],
    )
    assert run_in_process(np.sum).status.digest == run_with_held_out.status.digest


@pytest.mark.parametrize("scheme", ["default", "generational", "steady-state", "ooops", "random"])
def test_noise_is_seeded_and_best_score_is_validation_mean(scheme):
    calls = itertools.count()

    def score(x, rng):
        return x @ (1 + rng.normal(size=16))

    def count_and_score(x, rng):
        next(calls)
        return score(x, rng)

    search = {"scheme": scheme} | ({} if scheme == "default" else {"population": 10})
    run = run_in_process(count_and_score, 2500, search=search, noisy=True, held_out=score)
    assert next(calls) == run.status.evaluations + run.status.check_evaluations == 2500 + 16
    validation_scores = [
        score(run.phenotype, np.random.default_rng([0, draw + 1])) for draw in range(16)
    ]
    assert run.best.score == pytest.approx(np.mean(validation_scores))
    assert run.best.held_out != run.best.score
    assert run.phenotype.sum() >= (11 if scheme in ("random", "ooops") else 14)
    assert run_in_process(score, 2500, search=search, noisy=True).status.digest == run.status.digest


def test_replay_mismatch_names_nondeterministic_function():
    Path("fitness.py").write_text("import random\ndef score(x): return x.sum() + random.random()")
    run = islands.run(
        {"problem": {"name": "python", "function": "fitness.py:score"}}, evaluations=50
    )
    replayed = islands.replay(run.path)
    assert not replayed.verified
    assert "fitness.py:score is not repeatable. It gave individual" in replayed.difference


XS = np.linspace(-1, 1, 9)
BAR = np.zeros((5, 5))
BAR[2] = 1
# For each kind: its settings, a fitness, and the highest score.
TASKS = {
    "bits": ({"length": 16}, np.sum, 16),
    "cells": ({}, lambda organism: (organism.on((5, 5)).develop(3).cells[-1] == BAR).sum(), 25),
    "tree": ({"constants": []}, lambda program: -abs(program(XS) - XS * XS - XS).sum().round(4), 0),
    "push": (
        {"inputs": 1, "instructions": ["INTEGER"]},
        lambda program: sum(program(n) == n * n for n in range(2, 6)),
        4,
    ),
    "critter": ({}, lambda code: min(code[0].count("MVF"), 20) - code[0].count("TRL"), 20),
}


@pytest.mark.parametrize("scheme", ["default", "generational"])
@pytest.mark.parametrize("kind", KIND_NAMES)
def test_every_kind_solves_python_task(kind, scheme):
    genome, function, max_score = TASKS[kind]
    search = {"scheme": scheme} | ({} if scheme == "default" else {"population": 50})
    run = run_in_process(function, 30_000, {"kind": kind, **genome}, search, solved_at=max_score)
    assert run.best.score == function(run.phenotype) == max_score


@pytest.mark.parametrize(
    "search",
    [{"scheme": "steady-state", "selection": name} for name in ("lexicase", "pareto", "rank")]
    + [{"selection": name} for name in ("roulette", "epsilon-lexicase")]
    + [{"scheme": "generational", "rates": "evolving"}, {"scheme": "random"}],
    ids=str,
)
@pytest.mark.parametrize("kind", KIND_NAMES)
def test_batched_run_replays_for_every_kind_and_selection(kind, search):
    genome, function, _ = TASKS[kind]

    def score_batch(phenotypes):
        values = np.array(
            [[function(item), index % 3] for index, item in enumerate(phenotypes)], float
        )
        return values, -values

    problem = {"goal": ["maximize", "minimize"], "cases": 2, "batch": True}
    search = {"population": 8, **search}
    run = run_in_process(
        score_batch, 90, {"kind": kind, **genome}, search, options={"islands": 2}, **problem
    )
    assert run.best.score == function(run.phenotype)
    assert islands.replay(run.path, trust_code=True).verified


def test_reused_organism_grid_is_reset():
    kind = create_kind({"kind": "cells", "initial_genes": 20, "order": ["together", "random"]})
    sample = RandomSearchLoop(kind.native, Evaluator(), 1, 0, 40).population
    for genome in map(sample.get_genome_bytes, range(sample.size)):
        organism = kind.create_phenotype(genome)
        reused, fresh = organism.develop(6), kind.create_organism(genome).develop(6)
        assert (reused.cells == fresh.cells).all()
        assert (reused.fields == fresh.fields).all()
        organism.feed(0, 500)
        organism.set_field(1, 900)
        organism.block(np.eye(16))
        organism.step(3)
