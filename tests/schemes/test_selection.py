"""Each selection method against published values or a direct implementation of its definition."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from islands._native.core.population import Population
from islands._native.core.random import Random
from islands._native.selection.lexicase import LexicaseSelection
from islands._native.selection.methods import (
    RankSelection,
    RouletteSelection,
    Scaling,
    TournamentSelection,
)
from islands._native.selection.pareto import compute_pareto_fitness
from islands.genomes.bits import Bits

FAILED = -math.inf
# Rennard's example population.
FITNESS = [50, 25, 15, 10]
SAMPLE_COUNT = 100_000


def measure_frequencies(selection, scores, errors=()):
    population = Population(Bits({}).native, len(scores), np.size(errors) // len(scores))
    population.records["score"] = scores
    population.errors[:] = errors
    slots = selection.sample_parents(population, SAMPLE_COUNT, Random(1, 0))
    return np.bincount(slots, minlength=len(scores)) / SAMPLE_COUNT


def approximate_frequencies(weights):
    expected = np.divide(weights, np.sum(weights))
    return pytest.approx(expected, abs=0.006)


def create_roulette(scaling, size=4, slope=1, intercept=0):
    return RouletteSelection(size, Scaling[scaling.upper()], slope, intercept)


@pytest.mark.parametrize(
    ("scaling", "weights"),
    [
        ("none", FITNESS),
        ("windowing", [40, 15, 5, 0]),
        ("exponential", [7.14, 5.10, 4.00, 3.32]),
        ("normalisation", [40, 30, 20, 10]),
        ("linear", [0.5 * fitness + 7 for fitness in FITNESS]),
    ],
)
def test_scalings_match_published_weights(scaling, weights):
    selection = create_roulette(scaling, slope=0.5, intercept=7)
    assert selection.compute_weights(FITNESS) == pytest.approx(weights, abs=0.005)
    assert measure_frequencies(selection, FITNESS) == approximate_frequencies(weights)


def test_adjusted_scaling_matches_koza_formula():
    costs = np.array([0, 1, 3, 9])
    assert create_roulette("adjusted").compute_weights(-costs) == pytest.approx(1 / (1 + costs))


@pytest.mark.parametrize("scaling", [scaling.name for scaling in Scaling])
@pytest.mark.parametrize(
    "scores",
    [[-10, -15, -25, -50], [5, 1, -1, -5], [1.7e308, 1e308, 0, -1.7e308]],
    ids=["minimised", "mixed", "huge"],
)
def test_roulette_is_monotonic_and_excludes_failures(scaling, scores):
    *scored, failed = measure_frequencies(create_roulette(scaling, 5), [*scores, FAILED])
    assert (np.diff(scored) < 0.006).all()
    assert scored[0] > 1.5 * scored[-1]
    assert failed == 0


def test_roulette_offsets_negative_scores_by_the_worst():
    assert measure_frequencies(
        create_roulette("none"), [-10, -15, -25, -50]
    ) == approximate_frequencies([40, 35, 25, 0])


@pytest.mark.parametrize("scaling", [scaling.name for scaling in Scaling])
@pytest.mark.parametrize("score", [3, 0, -3, FAILED])
def test_roulette_is_uniform_for_equal_scores(scaling, score):
    assert measure_frequencies(create_roulette(scaling), [score] * 4) == approximate_frequencies(
        [1] * 4
    )


@pytest.mark.parametrize("size", [1, 2, 7])
def test_tournament_matches_distribution_of_maximum(size):
    expected = np.diff(np.arange(6.0) ** size)
    assert measure_frequencies(
        TournamentSelection(size), [FAILED, -3, 0, 1, 1e9]
    ) == approximate_frequencies(expected)


@pytest.mark.parametrize("pressure", [1, 1.5, 2])
def test_rank_selection_is_linear_in_rank(pressure):
    expected = np.linspace(2 - pressure, pressure, 5)
    assert measure_frequencies(
        RankSelection(pressure), [FAILED, -3, 0, 1, 1e9]
    ) == approximate_frequencies(expected)


def compute_lexicase_weights(errors, epsilons):
    weights = np.zeros(len(errors))
    for order in itertools.permutations(range(errors.shape[1])):
        candidates = np.arange(len(errors))
        for case in order:
            candidates = candidates[
                errors[candidates, case] <= errors[candidates, case].min() + epsilons[case]
            ]
        weights[candidates] += 1 / len(candidates)
    return weights


@pytest.mark.parametrize("epsilon", [0, 1, None])
@pytest.mark.parametrize("seed", range(4))
def test_lexicase_matches_enumeration_of_case_orders(seed, epsilon):
    rng = np.random.default_rng(seed)
    errors = rng.integers(6, size=(6, 4))[rng.integers(6, size=9 + seed)]
    deviations = np.median(abs(errors - np.median(errors, axis=0)), axis=0)
    expected = compute_lexicase_weights(errors, deviations if epsilon is None else [epsilon] * 4)
    selection = LexicaseSelection(len(errors), 4, epsilon)
    assert measure_frequencies(selection, -errors.sum(axis=1), errors) == approximate_frequencies(
        expected
    )


def test_lexicase_excludes_failures():
    errors = [[0, 0], [1, 2], [2, 1]]
    assert measure_frequencies(
        LexicaseSelection(3, 2, 0), [FAILED, -3, -3], errors
    ) == approximate_frequencies([0, 1, 1])
    assert measure_frequencies(
        LexicaseSelection(3, 2, 0), [FAILED] * 3, errors
    ) == approximate_frequencies([1, 1, 1])


def test_lexicase_groups_duplicates():
    """Without grouping, this would compare 10^12 errors and time out."""
    errors = np.zeros((5000, 2000))
    errors[::2] = 1
    frequencies = measure_frequencies(LexicaseSelection(5000, 2000, 0), np.zeros(5000), errors)
    assert not frequencies[::2].any()
    assert frequencies[1::2].all()


@given(arrays(int, st.tuples(st.integers(1, 20), st.integers(2, 4)), elements=st.integers(-2, 2)))
def test_pareto_fronts_match_dominance_definition(costs):
    dominates = (costs[:, None] <= costs).all(axis=2) & (costs[:, None] < costs).any(axis=2)
    fronts = np.full(len(costs), -1)
    while (is_unranked := fronts < 0).any():
        fronts[is_unranked & ~dominates[is_unranked].any(axis=0)] = fronts.max() + 1
    assert (-np.floor(compute_pareto_fitness(costs))).tolist() == fronts.tolist()


def test_pareto_fitness_increases_with_crowding_distance():
    first_end, crowded, intermediate, isolated, last_end = compute_pareto_fitness(
        [[0, 9], [1, 8], [2, 7], [5, 4], [9, 0]]
    )
    assert first_end == last_end > isolated > intermediate > crowded
