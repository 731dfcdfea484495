"""Formats the totals of a sweep over files as text, LaTeX or CSV."""

from islands.analysis.compare import formats
from islands.analysis.compare.formats import FormattedTable
from islands.study.totals import SweepResults


def build_totals_table(results: SweepResults) -> FormattedTable:
    """Return a row for each group. An optional column is omitted if no group has a value."""
    totals = results.compute_totals()
    columns = {
        "condition": [total.condition for total in totals],
        "files": [f"{total.files:,}" for total in totals],
        "solved": [f"{total.solved}/{total.runs}" for total in totals],
        "success rate": [f"{total.success_rate:.1%}" for total in totals],
    }
    caption = "Runs that are rejected, failed, unfinished or missing count as unsolved."
    if totals[0].held_out_mean is not None:
        columns["mean held-out"] = [f"{total.held_out_mean:.4g}" for total in totals]
        caption += " The mean held-out score is over all runs, with 0 for those without one."
    for name in ("rejected", "failed", "unfinished", "missing", "evaluations"):
        if any(counts := [getattr(total, name) for total in totals]):
            columns[name] = [f"{count:,}" for count in counts]
    rows = list(zip(*columns.values(), strict=True))
    return FormattedTable("Totals over the swept files", list(columns), rows, caption)


def format_text(results: SweepResults) -> str:
    """Return the rejected and failed files with their reasons, followed by the totals."""
    notes = "\n".join(map(formats.wrap_paragraph, results.list_notes()))
    table = formats.render_text_table(build_totals_table(results))
    return f"{notes}\n\n{table}\n" if notes else f"{table}\n"


def format_latex(results: SweepResults) -> str:
    """Return the totals as a LaTeX table."""
    return f"{formats.LATEX_PREAMBLE}\n{formats.render_latex_table(build_totals_table(results))}"


def format_csv(results: SweepResults) -> str:
    """Return CSV with a row for each group."""
    return formats.render_csv([total._asdict() for total in results.compute_totals()])


def format_runs_csv(results: SweepResults) -> str:
    """Return CSV with a row for each run, including rejected and missing ones."""
    return formats.render_csv([run._asdict() for run in results.runs])
