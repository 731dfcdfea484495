"""Summarises each group of runs, and tests it against a baseline group."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from islands.analysis.compare import statistics
from islands.analysis.compare.caveats import list_caveats
from islands.analysis.compare.groups import RunGroups
from islands.analysis.compare.outcomes import COST_METRICS, SCORE_METRICS, Group
from islands.analysis.compare.statistics import Effort, Estimate, FloatArray, TestResult, Trials
from islands.archive.metadata import RunMetadata
from islands.errors import InputError, build_unknown_name_error

METRICS = (*COST_METRICS, "success", *SCORE_METRICS)
SIGNIFICANCE_LEVEL = 0.05


@dataclass
class GroupSummary:
    """The descriptive statistics of one group."""

    group: Group
    solved_count: int
    failed_count: int
    unfinished_count: int
    success_rate: Estimate
    # Includes the evaluations of the runs that did not succeed.
    evaluations_per_success: Estimate
    median_evaluations: float
    effort: Effort
    # The median over the successful runs.
    median_generation: float
    # Medians with quartiles, over `score_count` and `held_out_count` runs.
    score: Estimate
    held_out: Estimate
    score_count: int
    held_out_count: int
    held_out_failure_count: int


@dataclass
class Contrast:
    """The test of one group against the baseline."""

    group: Group
    # A ratio of costs, or a difference of scores or of success rates.
    change: Estimate
    test: TestResult
    # The number of runs that the test used, of the group and of the baseline.
    run_counts: tuple[int, int]
    # Whether every run of both groups has a final value of the metric.
    is_complete: bool
    # After Holm's correction over all contrasts.
    adjusted_p_value: float = math.nan

    @property
    def verdict(self) -> str:
        """The column of that name: "better", "worse", or the reason why neither is claimed."""
        if math.isnan(self.adjusted_p_value):
            return "not tested"
        if not self.is_complete:
            return "incomplete"
        if self.adjusted_p_value >= SIGNIFICANCE_LEVEL:
            return "not significant"
        return "better" if self.test.effect_size > 0.5 else "worse"


class Comparison:
    """The statistics of `islands compare` and of a study's report.

    Args:
        paths: Studies, directories of runs, or runs.
        baseline: A group's name, or the path of its directory or of one of its runs. By default,
            the first group.
        metric: One of `METRICS`. By default "evaluations", or "score" if no run is solved.

    Attributes:
        groups: The groups that have at least one run.
        all_groups: `groups`, and the conditions of a study that have no run.
        summaries: One for each of `groups`.
        contrasts: One for each of `groups` except the baseline.
        notes: Paragraphs about excluded runs, and about what may bias the comparison.

    Raises:
        InputError: There are no runs, or `baseline` or `metric` does not apply to them.
    """

    def __init__(
        self, paths: Sequence[Path], baseline: str | None = None, metric: str | None = None
    ) -> None:
        if metric is not None and (metric := metric.lower().replace("_", "-")) not in METRICS:
            raise build_unknown_name_error("metric", metric, METRICS)
        run_groups = RunGroups(paths)
        self.groups = groups = run_groups.groups
        self.all_groups = run_groups.all_groups
        self.baseline = groups[0] if baseline is None else _find_group(self.all_groups, baseline)
        if not self.baseline.outcomes:
            raise InputError(f"the baseline {baseline!r} has no runs yet")
        self.summaries = [_summarize_group(group) for group in groups]
        has_success = any(summary.solved_count for summary in self.summaries)
        self.metric = metric or ("evaluations" if has_success else "score")
        if metric == "held-out" and not any(summary.held_out_count for summary in self.summaries):
            raise InputError("none of these runs has a held-out score")
        self.contrasts = [
            self._build_contrast(group) for group in groups if group is not self.baseline
        ]
        p_values = [contrast.test.p_value for contrast in self.contrasts]
        for contrast, p_value in zip(
            self.contrasts, statistics.apply_holm_correction(p_values), strict=True
        ):
            contrast.adjusted_p_value = p_value
        self.notes = [*run_groups.notes, *list_caveats(groups)]

    @property
    def run_metadata(self) -> list[RunMetadata]:
        """The metadata of every run that was read."""
        return [run.metadata for group in self.groups for run in group.outcomes]

    def _build_contrast(self, group: Group) -> Contrast:
        pair = group, self.baseline
        final_counts = [self._count_final_values(item) for item in pair]
        run_counts = final_counts[0], final_counts[1]
        if self.metric in SCORE_METRICS:
            change, test = _compare_scores(*pair, self.metric)
        elif self.metric == "success":
            change, test = _compare_success_rates(*pair)
        else:
            # The test of costs also uses the censored runs.
            change, test = _compare_costs(*pair, self.metric)
            run_counts = len(group.outcomes), len(self.baseline.outcomes)
        is_complete = final_counts == [item.expected_run_count for item in pair]
        return Contrast(group, change, test, run_counts, is_complete)

    def _count_final_values(self, group: Group) -> int:
        """Return the number of runs whose value of the metric can no longer change."""
        if self.metric in SCORE_METRICS:
            return len(group.get_scores(self.metric))
        return int(np.count_nonzero(~group.get_trials().censored))


def _find_group(groups: Sequence[Group], name_or_path: str) -> Group:
    for group in groups:
        if group.name == name_or_path:
            return group
    path = Path(name_or_path).resolve()
    matches = [
        group
        for group in groups
        if any(run.path.resolve().is_relative_to(path) for run in group.outcomes)
    ]
    if len(matches) != 1:
        raise build_unknown_name_error("baseline", name_or_path, [group.name for group in groups])
    return matches[0]


def _summarize_group(group: Group) -> GroupSummary:
    trials, generation_trials = group.get_trials(), group.get_generation_trials()
    success_generations = generation_trials.costs[trials.solved]
    solved_count = len(success_generations)
    scores, held_out_scores = group.get_scores(), group.get_scores("held-out")
    return GroupSummary(
        group=group,
        solved_count=solved_count,
        failed_count=sum(run.has_failed for run in group.outcomes),
        unfinished_count=sum(run.is_unfinished for run in group.outcomes),
        success_rate=statistics.estimate_success_rate(trials),
        evaluations_per_success=statistics.estimate_by_bootstrap(
            statistics.compute_cost_per_success, trials.to_sample()
        ),
        median_evaluations=statistics.compute_median_cost(trials),
        effort=statistics.compute_min_effort(generation_trials, group.population_size),
        median_generation=float(np.median(success_generations)) if solved_count else math.nan,
        score=statistics.compute_quartiles(scores),
        held_out=statistics.compute_quartiles(held_out_scores),
        score_count=len(scores),
        held_out_count=len(held_out_scores),
        held_out_failure_count=int(np.isinf(held_out_scores).sum()),
    )


def _apply_common_budget(groups: Sequence[Group], metric: str) -> Iterator[Trials]:
    """Yield each group's trials, counting only the successes within the smallest budget."""
    budget_metric = "per-island" if metric == "per-island" else "evaluations"
    budget = min(group.get_budget(budget_metric) for group in groups)
    for group in groups:
        censored = np.array([run.is_truncated and not run.is_solved for run in group.outcomes])
        trials = group.get_trials(budget_metric)._replace(censored=censored).limit_budget(budget)
        yield trials._replace(costs=group.get_trials(metric).costs)


def _compare_costs(group: Group, baseline: Group, metric: str) -> tuple[Estimate, TestResult]:
    def compute_ratio(sample: FloatArray, baseline_sample: FloatArray) -> FloatArray:
        cost, baseline_cost = map(statistics.compute_cost_per_success, (sample, baseline_sample))
        return cost / baseline_cost

    ratio = statistics.estimate_by_bootstrap(
        compute_ratio, group.get_trials(metric).to_sample(), baseline.get_trials(metric).to_sample()
    )
    ratio = ratio._replace(low=max(ratio.low, 0)) if ratio.value else Estimate(0)
    trials, baseline_trials = _apply_common_budget((group, baseline), metric)
    test = statistics.run_rank_test(trials.get_cost_bounds(), baseline_trials.get_cost_bounds())
    return ratio, test


def _compare_success_rates(group: Group, baseline: Group) -> tuple[Estimate, TestResult]:
    trials, baseline_trials = _apply_common_budget((group, baseline), "evaluations")
    solved = trials.solved[~group.get_trials().censored]
    baseline_solved = baseline_trials.solved[~baseline.get_trials().censored]
    if not len(solved) or not len(baseline_solved):
        return Estimate(math.nan), TestResult()
    difference = statistics.estimate_rate_difference(solved, baseline_solved)
    return difference, statistics.run_fisher_test(solved, baseline_solved)


def _compare_scores(group: Group, baseline: Group, metric: str) -> tuple[Estimate, TestResult]:
    def subtract_medians(sample: FloatArray, baseline_sample: FloatArray) -> FloatArray:
        return np.median(sample, axis=-1) - np.median(baseline_sample, axis=-1)

    scores, baseline_scores = group.get_scores(metric), baseline.get_scores(metric)
    if not len(scores) or not len(baseline_scores) or group.maximize != baseline.maximize:
        return Estimate(math.nan), TestResult()
    sign = -1 if group.maximize else 1
    costs, baseline_costs = sign * scores, sign * baseline_scores
    test = statistics.run_rank_test((costs, costs), (baseline_costs, baseline_costs))
    return statistics.estimate_by_bootstrap(subtract_medians, scores, baseline_scores), test
