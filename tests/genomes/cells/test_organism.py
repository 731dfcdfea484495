"""Organisms under the control of Python."""

import numpy as np
import pytest

import islands
from islands.errors import InputError
from islands.genomes.cells import CellsKind

KIND = CellsKind({})
DIFFERENCE = "gene\ndo r1 = west.r0; r1 -= east.r0; colour 1; if r1 >= 0; colour 2"
INPUTS, OUTPUTS = [(0, 0, "r0"), (0, 2, "r0")], [(0, 1, "r1"), (0, 1, "colour")]


def create_organism(text, shape, **options):
    return KIND.create_organism(KIND.parse_genome(text), shape, **options)


def test_feeding_and_wounding():
    organism = create_organism("gene\nrequires m0 >= 100\ndo colour 2", (3, 3))
    organism.step(3)
    assert organism.cells[1, 1] == 1
    organism.feed(0, 2000, (1, 0))
    organism.step(2)
    assert organism.cells[1, 1] == 2
    organism.wound(1, 1, 1, 1)
    assert (organism.cells.sum(), organism.fields[0, 1, 1]) == (0, 0)


def test_controller_writes_signed_inputs_and_reads_outputs():
    organism = create_organism(DIFFERENCE, (1, 3), cells=1)
    control = organism.connect(INPUTS, OUTPUTS)
    assert control([-5, 7.4]) == [-12, 1]
    assert control(np.array([-5, -7]), steps=3) == [2, 2]
    assert control((1e9, -np.inf)) == [32767, 2]
    organism.reset(1)
    assert (control([3, 1]), organism.age) == ([2, 2], 1)


def test_controller_runs_cases_side_by_side():
    control = create_organism(DIFFERENCE, (1, 3), cells=1, cases=5).connect(INPUTS, OUTPUTS)
    values = np.random.default_rng(0).integers(-999, 999, (5, 2))
    differences = values[:, 0] - values[:, 1]
    assert control(values).T.tolist() == [differences.tolist(), (1 + (differences >= 0)).tolist()]


def test_controller_message_input_equals_feed():
    fed, controlled = (create_organism("gene", (3, 3)) for _ in range(2))
    fed.feed(1, 900, (0, 2))
    fed.step(4)
    assert controlled.connect([(0, 2, "m1")], [(1, 1, "m1")])([900], 4) == [fed.fields[1, 1, 1]]
    assert fed.fields[1, 1, 1] > 0


@pytest.mark.parametrize(
    ("inputs", "values", "cause"),
    [
        ([(0, 0, "colour")], [1], "'colour' is not a register or a message"),
        ([(0, 0, "r9")], [1], "there is no r9"),
        ([(0, 3, "r0")], [1], "column 3"),
        ([(0, 0)], [1], r"expected \(row, column, variable\)"),
        (INPUTS, [1], r"shape \[2\]"),
        (INPUTS, [1, "x"], r"shape \[2\]"),
        (INPUTS, [1, np.nan], "input 1 is NaN"),
    ],
)
def test_controller_rejects_malformed_arguments(inputs, values, cause):
    with pytest.raises(InputError, match=cause):
        create_organism("gene", (1, 3)).connect(inputs, [])(values)


def test_freezing_stops_births_and_deaths_but_not_colours():
    text = "gene\ndo r0 += 1; divide east; if r0 >= 3; colour 2; if r0 >= 4; die"
    organism = create_organism(text, (1, 6), first_site=(0, 0))
    organism.step(2)
    organism.freeze()
    organism.step(10)
    assert organism.cells.tolist() == [[2, 2, 2, 0, 0, 0]]
    organism.freeze(False)
    organism.step()
    assert organism.cells.tolist() == [[0, 0, 0, 2, 0, 0]]


@pytest.mark.parametrize("worker", [False, True])
def test_covering_works_under_python_fitness(worker):
    def count_right_sites(organism):
        cells = np.random.default_rng(0).integers(1, 3, (8, 8))
        organism = organism.on(cells.shape, cells=cells)
        organism.step()
        return np.sum(organism.cells == np.where(cells == 2, 3, cells))

    options = {"problem": {"worker": worker}, "genome": {"kind": "cells"}, "evaluations": 1500}
    with islands.run(count_right_sites, seed=1, out="run", **options) as run:
        assert run.operators.groupby("operator")["tries"].sum()["gene_covering"] > 100
        assert run.best.score == 64
        assert islands.replay("run", trust_code=True).digest == run.status.digest


@pytest.mark.parametrize("seed", [1, 2])
def test_sum_covering_learns_threshold_on_three_neighbours(seed):
    values = np.random.default_rng(0).integers(-999, 1000, (64, 3))

    def count_right_decisions(organism):
        organism = organism.on((3, 3), cells=1, cases=len(values))
        organism.freeze()
        control = organism.connect([(0, 1, "r0"), (1, 2, "r0"), (2, 1, "r0")], [(1, 1, "colour")])
        return np.sum((control(values)[:, 0] == 2) == (values @ [1, -1, 1] > 0))

    options = {"genome": {"kind": "cells", "colours": 2}, "evaluations": 20_000}
    problem = {"solved_at": len(values), "worker": False}
    with islands.run(count_right_decisions, problem=problem, seed=seed, **options) as run:
        assert run.best.solved
        assert run.status.evaluations < 10_000
