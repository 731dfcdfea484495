"""Statistics for samples of runs that may have failed or may be unfinished. No I/O."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

CONFIDENCE_LEVEL = 0.95
# Koza's z: the success probability for which the computational effort is defined.
EFFORT_PROBABILITY = 0.99
RESAMPLE_COUNT = 9999
# The number of values that the bootstrap draws at once, which bounds its memory use.
RESAMPLE_BATCH_SIZE = 1 << 21
# Tied ranks get an exact permutation test up to this size: two samples of eight.
MAX_PERMUTATION_COUNT = math.comb(16, 8)
# Absorbs the rounding error in a product of fractions.
TOLERANCE = 1e-9


class Estimate(NamedTuple):
    """A point estimate with an interval, whose bounds are NaN if it has none."""

    value: float
    low: float = math.nan
    high: float = math.nan


class Trials(NamedTuple):
    """The outcomes of independent runs, as arrays of shape (run,).

    Attributes:
        costs: The cost of each run until it succeeded or ended.
        solved: Whether it succeeded.
        censored: Whether it is unsolved with budget remaining, so neither success nor failure.
    """

    costs: FloatArray
    solved: BoolArray
    censored: BoolArray

    def limit_budget(self, budget: float) -> "Trials":
        """Return the outcomes that these runs would have had with a smaller budget."""
        return Trials(
            np.minimum(self.costs, budget),
            self.solved & (self.costs <= budget),
            self.censored & (self.costs < budget),
        )

    def get_cost_bounds(self) -> tuple[FloatArray, FloatArray]:
        """Return lower and upper bounds on each run's cost of success: infinite for a failure."""
        upper = np.where(self.solved, self.costs, np.inf)
        return np.where(self.censored, np.nextafter(self.costs, np.inf), upper), upper

    def to_sample(self) -> FloatArray:
        """Return `costs` and `solved` as one array of shape (2, run), for resampling."""
        return np.array([self.costs, self.solved], float)


def compute_success_curve(trials: Trials) -> tuple[FloatArray, FloatArray]:
    """Return the distinct costs of the successes, and the probability of success by each.

    This is the Kaplan-Meier estimate, which equals the fraction solved if no run is censored.
    """
    costs = np.unique(trials.costs[trials.solved])
    if not len(costs):
        return costs, costs
    observed_costs = np.where(trials.solved | trials.censored, trials.costs, trials.costs.max())
    sample = stats.CensoredData.right_censored(observed_costs, ~trials.solved)
    return costs, stats.ecdf(sample).cdf.evaluate(costs)


def estimate_success_rate(trials: Trials) -> Estimate:
    """Return the success rate. Its Wilson interval covers every outcome of the censored runs."""
    run_count = len(trials.costs)
    solved_count, censored_count = trials.solved.sum(), trials.censored.sum()
    rate = solved_count / run_count
    if censored_count == run_count:
        rate = math.nan
    elif censored_count and solved_count:
        rate = compute_success_curve(trials)[1][-1]
    return Estimate(
        float(rate),
        estimate_proportion(solved_count, run_count).low,
        estimate_proportion(solved_count + censored_count, run_count).high,
    )


def estimate_proportion(success_count: int, run_count: int) -> Estimate:
    """Return a binomial proportion with its Wilson score interval."""
    test = stats.binomtest(int(success_count), run_count)
    low, high = test.proportion_ci(CONFIDENCE_LEVEL, "wilson")
    return Estimate(float(success_count / run_count), float(low), float(high))


def estimate_rate_difference(first_solved: BoolArray, second_solved: BoolArray) -> Estimate:
    """Return the first success rate minus the second, with Newcombe's interval.

    Unlike a bootstrap interval, it remains valid when every run succeeds.
    """
    first, second = (
        estimate_proportion(int(solved.sum()), len(solved))
        for solved in (first_solved, second_solved)
    )
    difference = first.value - second.value
    return Estimate(
        difference,
        difference - math.hypot(first.value - first.low, second.high - second.value),
        difference + math.hypot(first.high - first.value, second.value - second.low),
    )


def compute_quartiles(values: FloatArray) -> Estimate:
    """Return the median, with the quartiles as its interval. Values may be infinite."""
    if not len(values):
        return Estimate(math.nan)
    quantiles = [0.5, 0.25, 0.75]
    lower = np.quantile(values, quantiles, method="lower")
    higher = np.quantile(values, quantiles, method="higher")
    with np.errstate(invalid="ignore"):
        interpolated = np.quantile(values, quantiles)
    # Interpolation gives NaN next to an infinite value, even if that value has zero weight.
    limit = np.where(np.isinf(lower), lower, higher)
    is_between = (lower < higher) & np.isfinite(limit)
    return Estimate(*np.where(is_between, interpolated, limit).tolist())


def compute_median_cost(trials: Trials) -> float:
    """Return the lowest cost by which half of all runs have succeeded, or infinity if fewer do.

    This is the median of the success curve. The mean of the two middle runs would be infinite at
    exactly 50% success, and is undefined with censored runs.
    """
    costs, probabilities = compute_success_curve(trials)
    return float(costs[probabilities >= 0.5 - TOLERANCE].min(initial=math.inf))


def compute_cost_per_success(sample: FloatArray) -> FloatArray:
    """Return the expected running time: the total cost of all runs per successful run.

    Args:
        sample: The result of `Trials.to_sample`, or resamples of it of shape (2, resample, run).
    """
    total_cost, solved_count = sample.sum(axis=-1)
    return np.where(solved_count > 0, total_cost / np.maximum(solved_count, 1), np.inf)


class Effort(NamedTuple):
    """Koza's I(M, i, z) = M (i + 1) R(z), with its generation i and its run count R(z)."""

    individual_count: float
    generation: float = math.nan
    run_count: float = math.nan


def count_required_runs(probability: float) -> int:
    """Return Koza's R(z), for runs that each succeed with `probability`."""
    if probability >= EFFORT_PROBABILITY:
        return 1
    return math.ceil(math.log(1 - EFFORT_PROBABILITY) / math.log(1 - probability) - TOLERANCE)


def compute_effort_curve(trials: Trials, population_size: int) -> list[Effort]:
    """Return the effort at each generation in which a run succeeded. Costs are generations."""
    curve = []
    for generation, probability in np.transpose(compute_success_curve(trials)).tolist():
        run_count = count_required_runs(probability)
        curve.append(Effort(population_size * (generation + 1) * run_count, generation, run_count))
    return curve


def compute_min_effort(trials: Trials, population_size: int) -> Effort:
    """Return Koza's computational effort, which is the minimum of the effort curve."""
    return min(compute_effort_curve(trials, population_size), default=Effort(math.inf))


class TestResult(NamedTuple):
    """The result of a two-sample test. Both fields are NaN if it could not be run."""

    p_value: float = math.nan
    # Vargha and Delaney's A: the probability that a run of the first sample is the better one.
    effect_size: float = math.nan


def run_rank_test(
    first_bounds: tuple[FloatArray, FloatArray], second_bounds: tuple[FloatArray, FloatArray]
) -> TestResult:
    """Run a two-sided Mann-Whitney test on lower and upper bounds of each run's cost.

    As in Gehan's test, a run is ranked by the number of runs that certainly cost more, minus the
    number that certainly cost less. If all costs are known, this gives the ordinary ranks.
    """
    lower, upper = map(np.concatenate, zip(first_bounds, second_bounds, strict=True))
    cheaper_counts = np.searchsorted(np.sort(upper), lower, "left")
    costlier_counts = len(lower) - np.searchsorted(np.sort(lower), upper, "right")
    gehan_scores = costlier_counts - cheaper_counts
    first, second = np.split(gehan_scores, [len(first_bounds[0])])
    distinct_count = len(np.unique(gehan_scores))
    if distinct_count == 1:
        return TestResult(1.0, 0.5)
    result = stats.mannwhitneyu(first, second)
    p_value = result.pvalue
    # With ties SciPy uses the normal approximation, which is too liberal for small samples.
    has_ties = distinct_count < len(gehan_scores)
    if has_ties and math.comb(len(gehan_scores), len(first)) <= MAX_PERMUTATION_COUNT:
        p_value = _compute_exact_p_value(stats.rankdata(gehan_scores), len(first))
    return TestResult(float(p_value), float(result.statistic) / (len(first) * len(second)))


def _compute_exact_p_value(ranks: FloatArray, first_size: int) -> float:
    """Test the rank sum of the first sample, `ranks[:first_size]`, over all permutations."""
    if min(first_size, len(ranks) - first_size) == 1:
        # SciPy's permutation test requires two observations in each sample.
        single_rank = ranks[0] if first_size == 1 else ranks[-1]
        return min(2 * min((ranks <= single_rank).mean(), (ranks >= single_rank).mean()), 1.0)
    return stats.permutation_test(
        np.split(ranks, [first_size]),
        lambda first, _, axis: first.sum(axis),
        vectorized=True,
        n_resamples=np.inf,
    ).pvalue


def run_fisher_test(first_solved: BoolArray, second_solved: BoolArray) -> TestResult:
    """Run Fisher's two-sided exact test on two success rates."""
    counts = [[solved.sum(), (~solved).sum()] for solved in (first_solved, second_solved)]
    effect_size = (1 + first_solved.mean() - second_solved.mean()) / 2
    return TestResult(float(stats.fisher_exact(counts).pvalue), float(effect_size))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for multiple comparisons. NaN marks a test that was not run."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()


def estimate_by_bootstrap(statistic: Callable[..., ArrayLike], *samples: FloatArray) -> Estimate:
    """Return `statistic(*samples)` with its percentile bootstrap interval.

    `scipy.stats.bootstrap` interpolates between resamples, which fails if one of them is infinite
    because it has no success.

    Args:
        statistic: Reduces the last axis of each sample.
        samples: Arrays whose last axis indexes runs. They are resampled independently.
    """
    random = np.random.default_rng(0)
    sizes = [sample.shape[-1] for sample in samples]
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(np.asarray(statistic(*samples)))
        if min(sizes) < 2 or not math.isfinite(value):
            return Estimate(value)
        step = max(RESAMPLE_BATCH_SIZE // max(sizes), 1)
        batches = []
        for start in range(0, RESAMPLE_COUNT, step):
            count = min(step, RESAMPLE_COUNT - start)
            resamples = (
                sample[..., random.integers(size, size=(count, size))]
                for sample, size in zip(samples, sizes, strict=True)
            )
            batches.append(statistic(*resamples))
    values, tail = np.concatenate(batches), (1 - CONFIDENCE_LEVEL) / 2
    # An undefined statistic, such as infinity / infinity, widens both ends of the interval.
    is_undefined = np.isnan(values)
    low = np.quantile(np.where(is_undefined, -np.inf, values), tail, method="inverted_cdf")
    high = np.quantile(np.where(is_undefined, np.inf, values), 1 - tail, method="inverted_cdf")
    return Estimate(value, float(low), float(high))
