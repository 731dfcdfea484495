"""The SIMD kernel against the oracle, bit for bit, at every level that this CPU runs."""

import numpy as np
import pytest
from cells_oracle import Oracle, draw_genome

from islands._native.core import levels
from islands.genomes.cells import CellsKind
from islands.genomes.cells.layout import COLOUR

KIND = CellsKind({"messages": 3, "registers": 4, "colours": 9})
# Rows, columns and cases. They cover each layout of the message passes, and partial vectors.
SHAPES = [
    *[(1, 1, 1), (1, 2, 1), (2, 1, 3), (5, 5, 1), (7, 3, 2), (16, 16, 1), (9, 17, 1), (40, 8, 1)],
    *[(33, 31, 1), (20, 64, 1), (149, 1, 1), (1, 149, 1), (1, 149, 16), (6, 5, 32), (4, 7, 11)],
    *[(7, 7, 1), (8, 8, 1), (4, 8, 1), (30, 32, 1), (16, 4, 4), (5, 2, 16), (3, 1, 32)],
]


def assert_same_state(organism, oracle):
    def copy_plane(*operand):
        return np.moveaxis(organism._grid.copy_variable(*operand), -1, 0)

    assert np.array_equal(copy_plane(COLOUR), oracle.colours)
    assert np.array_equal(organism.cells, oracle.cells)
    assert np.array_equal(organism.fields, oracle.fields)
    for operand, values in oracle.registers.items():
        assert np.array_equal(copy_plane(*operand), values), operand
    assert set(organism.expressed) == oracle.expressed


def disturb_organisms(rng, oracle, organisms):
    case_count, row_count, column_count = oracle.colours.shape
    row, column, message = rng.integers([row_count, column_count, 3]).tolist()
    choice = rng.random()
    if choice < 0.45:
        wound = (row, column, *rng.integers(1, 5, 2), rng.choice([None, case_count - 1]))
        for organism in (oracle, *organisms):
            organism.wound(*wound)
    elif choice < 0.9:
        oracle.sources[message, :, row, column] = amounts = rng.integers(-500, 4096, case_count)
        for organism in organisms:
            organism.feed(message, amounts, (row, column))
    else:
        oracle.is_frozen = not oracle.is_frozen
        for organism in organisms:
            organism.freeze(oracle.is_frozen)


def compare_development(seed, shape, toroidal, order, step_count, **perturbation):
    """Develop one random genome at every SIMD level, beside the oracle. Return the oracle."""
    rng = np.random.default_rng([seed, *shape, toroidal])
    array_shape = (shape[2], *shape[:2])
    genome = draw_genome(rng, order=order)
    cells = rng.integers(1, 4, array_shape) * (rng.random(array_shape) < rng.choice([0, 0, 0.1, 1]))
    cells[:, rng.integers(shape[0]), rng.integers(shape[1])] = 1
    blocked = rng.random(array_shape) < rng.choice([0, 0.1])
    options = {"toroidal": toroidal, "blocked": blocked, "seed": 5, **perturbation}
    oracle = Oracle(genome, cells, **options)
    organisms = [
        KIND.create_organism(
            genome.to_bytes(), shape[:2], cells=cells, cases=shape[2], level=level, **options
        )
        for level in levels.list_available_levels()
    ]
    for step in range(step_count):
        if step > 3 and rng.random() < 0.3:
            disturb_organisms(rng, oracle, organisms)
        oracle.step()
        for organism in organisms:
            organism.step()
            assert_same_state(organism, oracle)
    return oracle


@pytest.mark.parametrize("toroidal", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_synchronous_update_matches_oracle(shape, toroidal):
    oracles = [compare_development(seed, shape, toroidal, "together", 10) for seed in range(5)]
    assert any(oracle.expressed for oracle in oracles)


@pytest.mark.parametrize("order", ["fixed", "random"])
@pytest.mark.parametrize("toroidal", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 4, 1), (2, 17, 1), (3, 3, 19)], ids=str)
def test_sequential_update_matches_oracle(shape, toroidal, order):
    for seed in range(2):
        compare_development(seed, shape, toroidal, order, 6)


@pytest.mark.parametrize(("update_rate", "noise"), [(0.5, 0), (1, 0.01), (0.2, 0.5)])
@pytest.mark.parametrize("shape", [(16, 16, 1), (9, 17, 1), (4, 7, 11)], ids=str)
def test_update_rate_and_noise_match_oracle(shape, update_rate, noise):
    for seed in range(4):
        compare_development(
            seed, shape, seed % 2, "together", 9, update_rate=update_rate, noise=noise
        )


@pytest.mark.parametrize("shape", [(256, 256, 1), (257, 255, 1)], ids=str)
def test_large_grid_matches_oracle(shape):
    compare_development(1, shape, shape[0] > 256, "together", 4)


def test_update_rate_and_noise_have_their_documented_distributions():
    kind = CellsKind({})
    genome = kind.parse_genome("gene\ndo r0 += 1; r1 = 10000; r2 = east.r1")
    options = {"cells": 1, "toroidal": True}
    organism = kind.create_organism(genome, (64, 64), update_rate=0.3, **options)
    organism.step(200)
    counts = organism.registers[0]
    assert counts.mean() == pytest.approx(200 * 0.3, rel=0.02)
    assert counts.var() == pytest.approx(200 * 0.3 * 0.7, rel=0.15)
    organism = kind.create_organism(genome, (64, 64), noise=0.05, **options)
    organism.step(2)
    assert organism.registers[2].mean() == pytest.approx(10000, rel=0.005)
    assert organism.registers[2].std() == pytest.approx(500, rel=0.05)


@pytest.mark.parametrize("level", levels.list_available_levels())
@pytest.mark.parametrize("shape", [(16, 16), (23, 9)], ids=str)
@pytest.mark.parametrize("toroidal", [False, True])
def test_shortcuts_and_grid_reuse_do_not_change_colours(level, shape, toroidal):
    rng = np.random.default_rng(3)
    reused = KIND.create_grid(*shape, toroidal=toroidal, level=level)
    reused.observed, reused.allows_memo = 0, True
    stable_count = 0
    for _ in range(100):
        genome = draw_genome(rng, order="together").to_bytes()
        fresh = KIND.create_grid(*shape, toroidal=toroidal, level=level)
        fresh.shortcuts = False
        row, column = rng.integers(shape)
        for grid in (reused, fresh):
            grid.load(genome)
            grid.place(row, column, 0, 1)
        is_stable = reused.settle(60)
        fresh.advance(60)
        assert np.array_equal(reused.get_colour_array(), fresh.get_colour_array())
        assert fresh.work == 60 * fresh.site_count
        for _ in range(20 * is_stable):
            fresh.advance(1)
            assert np.array_equal(reused.get_colour_array(), fresh.get_colour_array())
        stable_count += is_stable
    assert 10 < stable_count < 100
    assert 0 < reused.work < 100 * 60 * reused.site_count


def test_information_travels_at_most_three_sites_a_step_on_range_limited_ring():
    rng = np.random.default_rng(4)
    grid = KIND.create_grid(1, 149, cases=2, toroidal=True)
    grid.synchronous, grid.range_limits = True, bytes([2] * 8)
    max_speed = 0
    for _ in range(300):
        cells = np.repeat(rng.integers(0, 3, (1, 149, 1)), 2, axis=2)
        cells[0, 74] = 0, 2
        grid.load(draw_genome(rng).to_bytes())
        grid.place_all(cells.astype(np.int16).tobytes())
        for step in range(1, 6):
            grid.advance(1)
            registers = [grid.copy_variable(variable) for variable in range(16, 24)]
            state = np.vstack([grid.get_colour_array(), *grid.get_field_arrays(), *registers])
            differing = np.flatnonzero((state[..., 0] != state[..., 1]).any(axis=0))
            max_speed = max(max_speed, np.abs(differing - 74).max(initial=0) / step)
    assert max_speed == 3
