"""The modules that move colours along lines, against NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from cells_support import load_components
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import islands
from islands.genomes.cells import CellsKind
from islands.problems.grids import streams
from islands.problems.grids.prediction import create_input_organism
from islands.problems.grids.training import get_training_step_count

KIND = CellsKind({"colours": 10, "registers": 5, "colour_registers": 4})
GRIDS = arrays(
    np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9)), elements=st.integers(0, 3)
)
EDGE_DISTANCE = "4: unless north.input is empty; r2[north] = north.r2[north] + 1"
BACKGROUND_COUNT = "4: r2[north] = north.r2[north]; if north.input is 0; r2[north] += 1"


def settle_templates(grid, *templates):
    """Return the organism at its fixed point, which it must reach within a training's steps."""
    parts = (gene.partition(":") for template in templates for gene in template.split("|"))
    text = "".join(f"gene\nsymmetry {count}\ndo {code}\n" for count, _, code in parts)
    organism = create_input_organism(KIND, KIND.parse_genome(text), grid)
    assert organism.settle(get_training_step_count(grid.shape))
    return organism


def apply_gravity(grid):
    return np.take_along_axis(grid, np.argsort(grid > 0, axis=0, kind="stable"), axis=0)


@settings(max_examples=20)
@given(GRIDS, st.integers(1, 6))
def test_shift_reads_colour_at_constant_distance(grid, distance):
    template = streams.create_shift_template(distance)
    cells = settle_templates(grid, template, "1: colour 9; colour c0[north]").cells
    assert np.array_equal(
        cells, np.pad(grid, [(distance, 0), (0, 0)], constant_values=9)[:-distance]
    )


@settings(max_examples=20)
@given(GRIDS)
def test_gather_by_edge_distances_flips_grid(grid):
    template = streams.create_gather_template("r4[north] = r2[north]; r4[north] -= r2[south]")
    organism = settle_templates(
        grid, EDGE_DISTANCE, template, "1: colour input | 2: colour c0[east]"
    )
    assert np.array_equal(organism.cells, grid[:, ::-1])


@settings(max_examples=20)
@given(GRIDS)
def test_scatter_by_background_count_is_gravity(grid):
    template = streams.create_scatter_template("r2[south]", 0)
    organism = settle_templates(grid, BACKGROUND_COUNT, template, "1: colour 0; colour c0[north]")
    assert np.array_equal(organism.cells, apply_gravity(grid))


@settings(max_examples=20)
@given(GRIDS)
def test_own_colour_count_and_distance_match_loops(grid):
    counts, distances = (
        settle_templates(grid, template, "1: r3 = r0[west]; if r3 >= 99; colour 1").registers[3]
        for template in (streams.OWN_COLOUR_COUNT, streams.OWN_COLOUR_DISTANCE)
    )
    for row, column in np.ndindex(grid.shape):
        matches = np.flatnonzero(grid[row, :column] == grid[row, column])
        assert counts[row, column] == len(matches)
        assert distances[row, column] == (column - matches[-1] if len(matches) else 0)


def write_task(transform):
    rng = np.random.default_rng(0)
    grids = [
        rng.integers(1, 10, (size, size)) * rng.integers(2, size=(size, size))
        for size in (5, 6, 7, 23)
    ]
    pairs = [{"input": grid.tolist(), "output": transform(grid).tolist()} for grid in grids]
    Path("task.json").write_text(json.dumps({"train": pairs[:3], "test": pairs[3:]}))


@pytest.mark.parametrize("transform", [np.flipud, np.transpose, apply_gravity])
def test_transport_is_learnt_for_larger_grid(transform):
    write_task(transform)
    problem = {"name": "grids", "examples": "task.json", "shrink": 1500}
    with islands.run({"problem": problem}, seed=1, evaluations=20_000) as run:
        assert (run.best.solved, run.best.held_out) == (True, 1)


def test_accepted_children_have_their_real_score():
    """Screening with final module values may reject a child, but never scores one that is kept."""
    write_task(np.rot90)
    settings = {"generator": None, "examples": str(Path("task.json").resolve())}
    components = load_components("fill", problem=settings)
    problem, evaluator = components.problem, components.problem.create_evaluator()
    search_loop = components.scheme.create_search_loop(evaluator, 1, 0)
    for _ in range(60):
        search_loop.advance(10, 10**6)
        kept = search_loop.population.get_individual(0)
        assert evaluator.evaluate(problem.kind.native, kept.genome).score == kept.score
