"""The statistics are checked against SciPy, exhaustive enumeration, and published values."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from islands.analysis.compare import statistics


def create_trials(costs, solved, censored=None):
    flags = np.array(solved, bool), np.array(censored or [0] * len(costs), bool)
    return statistics.Trials(np.array(costs, float), *flags)


def test_wilson_interval_matches_formula():
    # (0.8 + 1.96²/20 ± 1.96 √(0.016 + 1.96²/400)) / (1 + 1.96²/10)
    assert statistics.estimate_proportion(8, 10) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_newcombe_interval_matches_published_example():
    first, second = np.arange(70) < 56, np.arange(80) < 48
    assert statistics.estimate_rate_difference(first, second) == pytest.approx(
        (0.2, 0.0524, 0.3339), abs=1e-4
    )


def test_cost_per_success_includes_failures():
    runs = create_trials([100, 300, 1000, 1000, 200], [1, 1, 0, 0, 1])
    assert statistics.compute_cost_per_success(runs.to_sample()) == pytest.approx(2600 / 3)
    assert statistics.compute_median_cost(runs) == 300
    assert statistics.compute_median_cost(runs.limit_budget(250)) == math.inf


def test_success_rate_censors_unfinished_runs():
    # One of four succeeds at 10. One of the two that remain at risk succeeds at 30.
    runs = create_trials([10, 20, 30, 99], [1, 0, 1, 0], [0, 1, 0, 0])
    assert statistics.estimate_success_rate(runs).value == pytest.approx(1 - 3 / 4 * 1 / 2)


@pytest.mark.parametrize(
    ("probability", "run_count"), [(0.09, 49), (0.68, 5), (0.78, 4), (0.9, 2), (1, 1)]
)
def test_required_run_count_matches_koza(probability, run_count):
    assert statistics.count_required_runs(probability) == run_count


def test_effort_is_minimum_over_generations():
    # At generation 4, a quarter: 500 × 5 × 17. At 9, three quarters: 500 × 10 × 4.
    generations = create_trials([4, 9, 9, 50], [1, 1, 1, 0])
    assert statistics.compute_min_effort(generations, 500) == (20_000, 9, 4)
    assert statistics.compute_min_effort(create_trials([50], [0]), 500).individual_count == math.inf


def test_rank_test_gives_p_value_and_effect_size():
    def compare_trials(first, second):
        return statistics.run_rank_test(first.get_cost_bounds(), second.get_cost_bounds())

    # Of the 20 ways to choose three ranks of six, two are as extreme.
    assert compare_trials(
        create_trials([1, 2, 3], [1] * 3), create_trials([4, 5, 6], [1] * 3)
    ) == pytest.approx((0.1, 1))
    # Failures tie, whatever they cost: the success wins 2 pairs, and one pair ties.
    assert (
        compare_trials(create_trials([1, 7], [1, 0]), create_trials([2, 9], [1, 0])).effect_size
        == 2.5 / 4
    )


def test_fisher_test_matches_tea_tasting_experiment():
    assert statistics.run_fisher_test(np.ones(4, bool), np.zeros(4, bool)).p_value == pytest.approx(
        2 / 70
    )


def test_holm_correction_ignores_nan():
    adjusted = statistics.apply_holm_correction([0.01, 0.04, math.nan, 0.03, 0.005])
    assert adjusted == pytest.approx([0.03, 0.06, math.nan, 0.06, 0.02], nan_ok=True)


def test_median_cost_is_finite_at_half_success():
    # The third run has failed, or is censored.
    for censored in ([0, 0, 0, 0], [0, 0, 1, 0]):
        runs = create_trials([100, 300, 1000, 1000], [1, 1, 0, 0], censored)
        assert statistics.compute_median_cost(runs) == 300


@given(st.lists(st.integers(1, 9) | st.just(math.inf), min_size=1, max_size=30))
def test_median_cost_is_lower_median(costs):
    runs = create_trials(np.minimum(costs, 9), np.isfinite(costs))
    assert statistics.compute_median_cost(runs) == sorted(costs)[(len(costs) - 1) // 2]


def test_success_curve_matches_freireich_trial():
    # The 6-MP arm, in which a negative time is censored. Its published median is 23 weeks.
    censored = [-6, -9, -10, -11, -17, -19, -20, -25, -32, -32, -34, -35]
    weeks = np.array([6, 6, 6, 7, 10, 13, 16, 22, 23, *censored])
    runs = statistics.Trials(np.abs(weeks).astype(float), weeks > 0, weeks < 0)
    survival = 1 - statistics.compute_success_curve(runs)[1]
    assert survival == pytest.approx([0.857, 0.807, 0.753, 0.690, 0.627, 0.538, 0.448], abs=1e-3)
    assert statistics.compute_median_cost(runs) == 23


@given(st.lists(st.integers(-9, 9) | st.just(math.inf), min_size=1), st.sampled_from([1, -1]))
def test_quartiles_treat_failure_as_extreme_score(values, sign):
    expected = np.quantile(sign * np.minimum(values, 1e9), [0.5, 0.25, 0.75])
    expected[np.abs(expected) > 1e6] = sign * math.inf
    assert statistics.compute_quartiles(sign * np.array(values, float)) == pytest.approx(expected)


SMALL_SAMPLES = st.lists(st.integers(1, 12), min_size=1, max_size=5)


def run_rank_test(first, second):
    return statistics.run_rank_test(*((np.array(costs, float),) * 2 for costs in (first, second)))


@given(SMALL_SAMPLES, SMALL_SAMPLES)
def test_rank_test_is_exact_for_small_samples(first, second):
    ranks = stats.rankdata(first + second)
    sums = np.array([sum(subset) for subset in itertools.combinations(ranks, len(first))])
    p = min(2 * min((sums <= sums[0]).mean(), (sums >= sums[0]).mean()), 1)
    wins = [(a < b) + (a == b) / 2 for a in first for b in second]
    assert run_rank_test(first, second) == pytest.approx((p, np.mean(wins)))


def test_rank_test_matches_scipy_for_large_samples():
    first, second = np.random.default_rng(1).poisson([[10], [12]], (2, 30))
    assert run_rank_test(first, second).p_value == pytest.approx(
        stats.mannwhitneyu(first, second).pvalue
    )


def test_bootstrap_interval_matches_scipy():
    rng = np.random.default_rng(2)
    costs, solved = rng.exponential(100, 60), rng.random(60) < 0.7
    expected = stats.bootstrap(
        (costs, solved),
        lambda costs, successes, axis: costs.sum(axis) / successes.sum(axis),
        paired=True,
        method="percentile",
        rng=rng,
    ).confidence_interval
    estimate = statistics.estimate_by_bootstrap(
        statistics.compute_cost_per_success, np.array([costs, solved])
    )
    assert estimate[1:] == pytest.approx(tuple(expected), rel=0.02)
