"""Formats the summary of a run, which `status` prints, as does a job when it ends."""

import sys
from pathlib import Path

from islands.archive.metadata import (
    REASON_DESCRIPTIONS,
    RunMetadata,
    Status,
    describe_rescoring,
    describe_state,
)
from islands.cli.terminal import format_picture
from islands.data.table import format_count
from islands.loading.components import ExperimentComponents


def format_layout(island_count: int, rank_count: int) -> str:
    """Return text such as "4 islands on 1 rank"."""
    return f"{format_count(island_count, 'island')} on {format_count(rank_count, 'rank')}"


def format_summary(
    path: Path, metadata: RunMetadata, status: Status, components: ExperimentComponents
) -> str:
    """Return a picture of the best individual, if the problem has one, and a line per field."""
    rate = f" ({status.evaluations / status.seconds:,.0f} a second)" if status.seconds else ""
    mode = ", reproducible" if metadata.reproducible else ""
    fields = {
        "run": f"{path} ({metadata.name}, seed {metadata.seed}{mode})",
        "state": describe_state(status),
        "evaluations": f"{status.evaluations:,} in {status.seconds:,.1f} s{rate}",
    }
    if status.failed_evaluations:
        fields["failed"] = f"{status.failed_evaluations:,}"
    if count := status.check_evaluations:
        fields["checks"] = f"{format_count(count, 'more evaluation')}, to verify scores"
    fields["islands"] = format_layout(status.islands, status.ranks)
    fields["donors"] = f"{status.donors_received:,} received from other islands"
    picture = None
    if best := status.best:
        outcome = "solved" if best.solved else REASON_DESCRIPTIONS.get(best.retraction)
        parts = filter(None, (f"{best.score:.6g}", describe_rescoring(best) or outcome))
        fields["best"] = f"{', '.join(parts)} (individual {best.id})"
        if best.held_out is not None:
            fields["held out"] = f"{best.held_out:.6g}"
        genome = components.kind.parse_genome(best.text)
        fields |= components.problem.get_summary_fields(genome)
        picture = components.problem.render_genome(genome)
    if status.state in ("stopped", "interrupted", "failed"):
        fields["to go on"] = f"islands resume {path}"
    # Not `format_table`: every job prints this, and would have to import rich.
    lines = [f"{name:<12} {value}" for name, value in fields.items() if value]
    return "\n".join([format_picture(picture, sys.stdout), "", *lines] if picture else lines)
