"""The section "Outcome": the run's headline numbers, and notes that qualify them."""

from collections.abc import Iterator

import numpy as np

from islands.analysis.export.redaction import redact_failure
from islands.analysis.report import style
from islands.analysis.report.page import Note, Part, Summary
from islands.analysis.run import Run
from islands.archive.metadata import REASON_DESCRIPTIONS, describe_rescoring

UNFINISHED_STATE_DESCRIPTIONS = {
    "running": "This run is still running",
    "interrupted": "This run was interrupted",
    "failed": "This run failed",
}


def build_parts(run: Run) -> Iterator[Part]:
    """Yield the section's parts."""
    status, best = run.status, run.best
    total_island_count = len(np.unique(run.archive.read_table("marks")["island"]))
    fields = {
        "best score": f"{best.score:.6g}" if best else "none",
        "solved": "yes" if best and best.solved else "no",
        "held out": f"{best.held_out:.6g}" if best and best.held_out is not None else "",
        "evaluations": f"{status.evaluations:,}",
        "failed": f"{status.failed_evaluations:,}" if status.failed_evaluations else "",
        "repeatability checks": f"{status.check_evaluations:,}" if status.check_evaluations else "",
        "time": style.format_duration(status.seconds),
        "islands": f"{status.islands:,}",
        "islands in total": f"{total_island_count:,}"
        if total_island_count > status.islands
        else "",
        "ranks": f"{status.ranks:,}",
    }
    yield Summary(fields, is_headline=True)
    if best and best.retraction:
        yield Note(f"The champion {REASON_DESCRIPTIONS[best.retraction]}.")
    if best and (rescoring := describe_rescoring(best)):
        yield Note(f"The best score is {rescoring}. The figures show the search's scores.")
    if description := UNFINISHED_STATE_DESCRIPTIONS.get(status.state):
        if status.reason:
            description += f": {redact_failure(run.metadata, status.reason).rstrip('.')}"
        yield Note(f"{description}. The report ends at its last checkpoint.")
    if run.omits_inputs:
        yield Note(
            "This anonymous archive omits the run's code and data, so the figures that need them "
            "are missing."
        )
