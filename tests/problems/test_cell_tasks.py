"""The native scores of the tasks for cells, against the oracle."""

from pathlib import Path

import numpy as np
import pytest
from cells_oracle import Oracle
from cells_support import evaluate_text, load_components, record_cells, search_best_individual

import islands


def develop_cases(problem, genome, cases):
    """Return the oracle's cells, indexed [step, case, row, column]."""
    unpacked = problem.kind.unpack(genome)
    unpacked = unpacked._replace(ranges=tuple(map(min, unpacked.ranges, problem.range_limits)))
    oracle = Oracle(unpacked, cases.cells, problem.toroidal, cases.is_confined and cases.cells == 0)
    for message, amounts in cases.sources.items():
        oracle.sources[message] = amounts
    return record_cells(oracle, problem.steps)


def test_wall_defects_scores_balanced_accuracy_and_beats_sensor_baseline():
    components = load_components("wall-defects", problem={"walls": 8})
    problem, best = components.problem, search_best_individual(components, 6000)
    walls = next(problem.iter_held_out_cases())
    cells = develop_cases(problem, best.genome, walls)[-1]
    accuracy = np.mean([(cells[walls.targets == colour] == colour).mean() for colour in (1, 2)])
    assert problem.create_evaluator().score_cases(best.genome, walls) == pytest.approx(accuracy)
    assert accuracy > problem.compute_sensor_baseline() + 0.05 > 0.7


def test_density_scores_starts_that_settle_on_majority():
    settings = {"cells": 21, "held_out": 300}
    with islands.run("density", problem=settings, seed=1, evaluations=10_000) as run:
        problem, genome, held_out = run.components.problem, run.genome, run.best.held_out
    (starts,) = problem.iter_held_out_cases()
    majority = 1 + ((starts.cells == 2).sum(axis=(1, 2)) > 10)
    matches = develop_cases(problem, genome, starts)[-2:] == majority[:, None, None]
    assert held_out == pytest.approx(matches.all(axis=(0, 2, 3)).mean())
    assert held_out > 0.8


def test_synchronisation_needs_communication():
    problem = load_components("synchronisation", problem={"cells": 21, "held_out": 20}).problem
    blinking = "gene\ndo r0 += 1; colour 1; if r0 is odd; colour 2"
    coupled = "gene\nsymmetry 2\ndo r0 max= east.r0\n" + blinking
    assert not evaluate_text(problem, blinking).solved
    assert evaluate_text(problem, coupled).solved
    genomes = [problem.kind.parse_genome(text) for text in (blinking, coupled)]
    assert [problem.evaluate_held_out(genome) for genome in genomes] == [0, 1]
    first, second = problem.develop(genomes[1]).cells[-2:]
    assert {*first.flat} | {*second.flat} == {1, 2}
    assert np.ptp(first) == np.ptp(second) == 0


def test_multiplexer_solution_is_right_in_every_case():
    with islands.run("multiplexer", problem={"held_out": 0}, seed=1, out="run") as run:
        problem = run.components.problem
        cases = problem.build_cases(np.arange(64))
        answers = develop_cases(problem, run.genome, cases)[-1, :, 1, 1]
    bits = {name: values.astype(int) for name, values in problem.case_data.inputs.items()}
    expected = [bits[f"d{bits['a0'][case] + 2 * bits['a1'][case]}"][case] for case in range(64)]
    assert (answers - 1).tolist() == expected


def test_table_of_cases_is_learnt():
    Path("cases.csv").write_text("a;b;lamp\n0;0;off\n0;1;on\n1;0;on\n1;1;off\n")
    problem = {"name": "cases", "table": "cases.csv"}
    with islands.run({"problem": problem}, seed=1, evaluations=200_000, out="run") as run:
        assert run.best.solved
        fields = run.components.problem.get_summary_fields(run.genome)
    assert "1 is off, 2 is on" in fields["colours"]
