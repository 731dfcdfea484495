"""The report of a sweep over files."""

from islands.analysis.compare.sweep import build_totals_table
from islands.analysis.report.page import Section, Table, render_page
from islands.study.totals import SweepResults, SweepRun

MAX_RUNS_LISTED = 2000
RUN_COLUMNS = (
    "file",
    "condition",
    "replicate",
    "state",
    "best score",
    "held-out",
    "evaluations",
    "reason",
)


def render_report(name: str, results: SweepResults) -> bytes:
    """Return an HTML page with the totals, and a row for each run."""
    runs = results.runs
    caption = "`islands compare --format runs` prints these rows as CSV."
    if len(runs) > MAX_RUNS_LISTED:
        caption += f" These are the first {MAX_RUNS_LISTED:,} of {len(runs):,}."
    rows = [_build_run_row(run) for run in runs[:MAX_RUNS_LISTED]]
    sections = [
        Section("Results", [Table(*build_totals_table(results))]),
        Section("Runs", [Table("Every run", RUN_COLUMNS, rows, caption)]),
    ]
    return render_page(name, f"a sweep over {len({run.file for run in runs}):,} files", sections)


def _build_run_row(run: SweepRun) -> tuple[object, ...]:
    scores = ["–" if score is None else f"{score:.6g}" for score in (run.score, run.held_out)]
    state = "solved" if run.solved else run.state
    return (
        run.file,
        run.condition,
        run.replicate,
        state,
        *scores,
        f"{run.evaluations:,}",
        run.reason,
    )
