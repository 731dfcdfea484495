"""The section "Experiment": the run's settings, inputs, software versions and phases."""

from collections.abc import Iterator, Sequence

import tomli_w
from msgspec.structs import replace

from islands.analysis.export.bundle import format_run_command
from islands.analysis.export.redaction import redact_failure, redact_metadata
from islands.analysis.report.page import Listing, Part, Summary, Table
from islands.analysis.run import Run
from islands.archive.metadata import Phase, describe_state
from islands.config.comparison import list_changed_settings
from islands.config.experiment import SECTIONS

MAX_LISTED_HOSTS = 8


def build_parts(run: Run) -> Iterator[Part]:
    """Yield the section's parts, without directories and hostnames."""
    metadata = redact_metadata(run.metadata)
    phase = metadata.phases[-1]
    status = replace(run.status, reason=redact_failure(run.metadata, run.status.reason))
    policy = "reproducible" if metadata.reproducible else "asynchronous: only a replay is exact"
    command_label = "to rerun the last phase" if len(metadata.phases) > 1 else "to rerun"
    yield Summary(
        {
            "seed": str(metadata.seed),
            "policy": policy,
            "state": describe_state(status),
            "digest": f"{metadata.status.digest}, at checkpoint {metadata.status.checkpoint}",
            "file": phase.source.path if phase.source else "",
            "software": ", ".join(map(" ".join, phase.package_versions.items())),
            command_label: format_run_command(metadata, "EXPERIMENT"),
        }
    )
    yield Listing("Explicit settings", tomli_w.dumps(phase.user_config))
    caption = "`islands export RUN experiment` writes this file and its inputs."
    yield Listing("All settings", tomli_w.dumps(phase.experiment), caption, collapsed=True)
    if phase.files:
        rows = [
            (name, f"{len(run.archive.read_file(digest)):,}", digest)
            for name, digest in phase.files.items()
        ]
        yield Table("Inputs", ("file", "bytes", "SHA-256"), rows)
    yield _build_phase_table(run, metadata.phases)


def _build_phase_table(run: Run, phases: Sequence[Phase]) -> Table:
    rows = []
    totals = run.archive.read_table("checkpoints")["evaluations"]
    for previous, phase in zip([phases[0], *phases], phases, strict=False):
        changes = ["rescored"] * phase.rescored
        changes += list_changed_settings(previous.experiment, phase.experiment, SECTIONS)
        changes += [name for name in phase.files if previous.files.get(name) != phase.files[name]]
        hosts = list(dict.fromkeys(phase.hostnames))
        if len(hosts) > MAX_LISTED_HOSTS:
            hosts[MAX_LISTED_HOSTS:] = [f"and {len(hosts) - MAX_LISTED_HOSTS} more"]
        rows.append(
            (
                f"{totals[phase.first_checkpoint]:,}",
                phase.start_time,
                phase.island_count,
                phase.rank_count,
                ", ".join(hosts),
                phase.simd,
                phase.package_versions["islands"],
                ", ".join(changes),
            )
        )
    columns = "evaluations", "started", "islands", "ranks", "hosts", "SIMD", "release", "changes"
    caption = "A new phase begins with each resume, and when another job joins or leaves."
    return Table("Phases", columns, rows, caption)
