"""The tables of a comparison: rounded for text, LaTeX and HTML, and at full precision for CSV."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from islands.analysis.compare import formats
from islands.analysis.compare.comparison import Comparison, GroupSummary
from islands.analysis.compare.formats import MISSING, FormattedTable
from islands.analysis.compare.outcomes import COST_METRICS, Group, Outcome
from islands.analysis.compare.statistics import Estimate

Formatter = Callable[[float], str]

METRIC_TITLES = {
    "evaluations": "evaluations to success",
    "per-island": "evaluations per island to success",
    "seconds": "seconds to success",
    "success": "success rate",
    "score": "best score",
    "held-out": "held-out score",
}
INTERVAL_SUFFIXES, QUARTILE_SUFFIXES = ("", "_low", "_high"), ("_median", "_q1", "_q3")


def format_text(comparison: Comparison) -> str:
    """Return the tables and the notes, for a terminal."""
    blocks = [formats.render_text_table(table) for table in build_tables(comparison)]
    blocks += [formats.wrap_paragraph(f"Note: {note}") for note in comparison.notes]
    return "\n\n".join(blocks) + "\n"


def format_latex(comparison: Comparison) -> str:
    """Return the tables as LaTeX, with the notes in the first caption."""
    first, *others = build_tables(comparison)
    first = first._replace(caption=" ".join([first.caption, *comparison.notes]))
    return "\n".join([formats.LATEX_PREAMBLE, *map(formats.render_latex_table, [first, *others])])


def build_tables(comparison: Comparison) -> Iterator[FormattedTable]:
    """Yield the outcomes, the costs if any run is solved, and the tests if there are any."""
    yield _build_outcome_table(comparison)
    if any(summary.solved_count for summary in comparison.summaries):
        yield _build_cost_table(comparison.summaries)
    if comparison.contrasts:
        yield _build_contrast_table(comparison)


def _build_table(title: str, rows: Sequence[dict[str, str]], caption: str) -> FormattedTable:
    """Return a table of `rows`, without the columns in which every value is missing."""
    name_column, *value_columns = max(rows, key=len)
    columns = [name_column] + [
        column
        for column in value_columns
        if any(row.get(column, MISSING) != MISSING for row in rows)
    ]
    cells = [[row.get(column, MISSING) for column in columns] for row in rows]
    return FormattedTable(title, columns, cells, caption)


def _build_outcome_table(comparison: Comparison) -> FormattedTable:
    rows = {
        group: {"condition": group.name, "solved": "0/0", "missing": str(len(group.missing))}
        for group in comparison.all_groups
    }
    summaries = comparison.summaries
    for summary in summaries:
        group, failure_count = summary.group, summary.held_out_failure_count
        held_out_failures = (
            f"{failure_count}/{summary.held_out_count}" if failure_count else MISSING
        )
        rows[group] = {
            "condition": group.name,
            "solved": f"{summary.solved_count}/{len(group.outcomes)}",
            "failed": str(summary.failed_count or MISSING),
            "unfinished": str(summary.unfinished_count or MISSING),
            "missing": str(len(group.missing) or MISSING),
            "success rate": _format_estimate(summary.success_rate, "{:.0%}".format),
            "best score": _format_quartiles(summary.score, summary.score_count, group),
            "held out": _format_quartiles(summary.held_out, summary.held_out_count, group),
            "held-out failures": held_out_failures,
        }
    directions = {"higher" if group.maximize else "lower" for group in comparison.groups}
    direction = f", and {directions.pop()} is better" if len(directions) == 1 else ""
    caption = f"Rates have 95% Wilson intervals. Scores are medians with quartiles{direction}."
    if any(summary.failed_count or summary.held_out_failure_count for summary in summaries):
        caption += " Failures rank last."
    return _build_table("Outcomes", list(rows.values()), caption)


def _build_cost_table(summaries: Sequence[GroupSummary]) -> FormattedTable:
    has_multiple_islands = any(summary.group.island_count > 1 for summary in summaries)
    rows = []
    for summary in summaries:
        group, per_success = summary.group, summary.evaluations_per_success
        per_island = per_success.value / group.island_count if has_multiple_islands else math.nan
        rows.append(
            {
                "condition": group.name,
                "runs": str(len(group.outcomes)),
                "per success": _format_estimate(per_success, _format_count),
                "per island": _format_number(per_island, _format_count),
                "median": _format_number(summary.median_evaluations, _format_count),
                "effort": _format_number(summary.effort.individual_count, _format_count),
                "generation": _format_number(summary.median_generation, _format_count),
            }
        )
    caption = (
        "Per success: the evaluations of all runs, including failures, divided by the number of "
        "successes, with a 95% bootstrap interval. Median: the count by which half of all runs had "
        "succeeded. Effort: Koza's, for 99%. Generation: the median over the successes."
    )
    return _build_table("Evaluations to success", rows, caption)


def _build_contrast_table(comparison: Comparison) -> FormattedTable:
    metric, contrasts = comparison.metric, comparison.contrasts
    test_name = "Mann-Whitney test, with failures ranked last"
    format_change: Formatter
    if metric in COST_METRICS:
        format_change = _format_ratio
        caption = (
            "Ratio: cost per success divided by the baseline's, with a 95% bootstrap interval."
        )
    elif metric == "success":
        format_change, test_name = "{:+.0%}".format, "Fisher's exact test"
        caption = "Difference: of the rates, with a 95% Newcombe interval."
    else:
        format_change = "{:+.4g}".format
        caption = "Difference: of the medians, with a 95% bootstrap interval."
    rows = [
        {
            "condition": contrast.group.name,
            "runs": "{} vs {}".format(*contrast.run_counts),
            _get_change_column(metric): _format_estimate(contrast.change, format_change),
            "A": _format_number(contrast.test.effect_size, "{:.2f}".format),
            "p": _format_number(contrast.test.p_value, _format_probability),
            "p (Holm)": _format_number(contrast.adjusted_p_value, _format_probability),
            "verdict": contrast.verdict,
        }
        for contrast in contrasts
    ]
    caption += (
        " A: the probability that a run is better than a baseline run (Vargha and Delaney). "
        f"p: two-sided {test_name}. The verdict is at the 5% level, after Holm's correction."
    )
    if any(contrast.verdict == "incomplete" for contrast in contrasts):
        caption += " It is withheld while runs are missing or unfinished, as they may be the worst."
    title = f"Against {comparison.baseline.name}: {METRIC_TITLES[metric]}"
    return _build_table(title, rows, caption)


def _get_change_column(metric: str) -> str:
    return "ratio" if metric in COST_METRICS else "difference"


def _format_number(value: float, formatter: Formatter) -> str:
    return MISSING if math.isnan(value) else formatter(value)


def _format_estimate(estimate: Estimate, formatter: Formatter) -> str:
    value, low, high = (_format_number(number, formatter) for number in estimate)
    return value if low == MISSING else f"{value} [{low}, {high}]"


def _format_quartiles(quartiles: Estimate, run_count: int, group: Group) -> str:
    """Format scores, followed by `run_count` if it is only part of the group."""
    is_partial = 0 < run_count < group.expected_run_count
    return _format_estimate(quartiles, _format_score) + f" (n={run_count})" * is_partial


def _format_count(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0") if value < 1e3 else f"{value:,.0f}"


def _format_score(value: float) -> str:
    return "failed" if math.isinf(value) else f"{value:.6g}"


def _format_ratio(value: float) -> str:
    return f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def _format_probability(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"


def format_csv(comparison: Comparison) -> str:
    """Return CSV with one row per condition."""
    rows: dict[Group, dict[str, object]] = {
        group: {"condition": group.name, "runs": 0, "missing": len(group.missing)}
        for group in comparison.all_groups
    }
    for summary in comparison.summaries:
        rows[summary.group] = _build_condition_row(comparison, summary)
    return formats.render_csv(list(rows.values()))


def _build_condition_row(comparison: Comparison, summary: GroupSummary) -> dict[str, object]:
    group, per_success = summary.group, summary.evaluations_per_success
    contrast = next((item for item in comparison.contrasts if item.group is group), None)
    change = contrast.change if contrast else Estimate(math.nan)
    per_island = Estimate(*(value / group.island_count for value in per_success))
    return {
        "condition": group.name,
        "runs": len(group.outcomes),
        "solved": summary.solved_count,
        "unfinished": summary.unfinished_count,
        "islands": group.island_count,
        "population": group.population_size,
        "budget": group.get_budget(),
        **_expand_estimate("success_rate", summary.success_rate),
        **_expand_estimate("evaluations_per_success", per_success),
        **_expand_estimate("per_island", per_island),
        "median_evaluations": summary.median_evaluations,
        "effort": summary.effort.individual_count,
        "effort_generation": summary.effort.generation,
        "effort_runs": summary.effort.run_count,
        "median_success_generation": summary.median_generation,
        "goal": "maximize" if group.maximize else "minimize",
        **_expand_estimate("score", summary.score, QUARTILE_SUFFIXES),
        **_expand_estimate("held_out", summary.held_out, QUARTILE_SUFFIXES),
        "baseline": comparison.baseline.name,
        "metric": comparison.metric,
        **_expand_estimate(_get_change_column(comparison.metric), change),
        "a": contrast and contrast.test.effect_size,
        "p": contrast and contrast.test.p_value,
        "p_holm": contrast and contrast.adjusted_p_value,
        "verdict": contrast and contrast.verdict,
        "tested_runs": contrast and contrast.run_counts[0],
        "tested_baseline_runs": contrast and contrast.run_counts[1],
        "failed": summary.failed_count,
        "missing": len(group.missing),
        "score_runs": summary.score_count,
        "held_out_runs": summary.held_out_count,
        "held_out_failures": summary.held_out_failure_count,
    }


def _expand_estimate(
    name: str, estimate: Estimate, suffixes: Sequence[str] = INTERVAL_SUFFIXES
) -> dict[str, float]:
    return {name + suffix: value for suffix, value in zip(suffixes, estimate, strict=True)}


def format_runs_csv(comparison: Comparison) -> str:
    """Return CSV with one row per run, including missing runs."""
    rows: list[Mapping[str, object]] = []
    for group in comparison.all_groups:
        rows += [_build_run_row(group, run) for run in group.outcomes]
        rows += [
            {
                "condition": group.name,
                "run": str(run.path),
                "seed": run.seed,
                "state": "missing",
                "solved": False,
            }
            for run in group.missing
        ]
    return formats.render_csv(rows)


def _build_run_row(group: Group, run: Outcome) -> dict[str, object]:
    return {
        "condition": group.name,
        "run": str(run.path),
        "seed": run.metadata.seed,
        "state": run.state,
        "islands": group.island_count,
        "evaluations": run.status.evaluations,
        "seconds": run.status.seconds,
        "solved": run.is_solved,
        "evaluations_to_success": run.evaluations if run.is_solved else None,
        "seconds_to_success": run.seconds if run.is_solved else None,
        "success_generation": group.to_generation(run.evaluations) if run.is_solved else None,
        "score": run.best and run.best.score,
        "held_out": run.best and run.best.held_out,
    }
