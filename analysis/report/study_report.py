"""The report of a study."""

from collections.abc import Iterator
from pathlib import Path

import tomli_w

from islands.analysis.compare.comparison import Comparison
from islands.analysis.compare.outcomes import Group
from islands.analysis.compare.tables import build_tables
from islands.analysis.export.redaction import redact_phase
from islands.analysis.report import study_plots
from islands.analysis.report.page import Listing, Note, Part, Section, Summary, Table, render_page
from islands.config.comparison import list_changed_settings
from islands.config.experiment import SECTIONS
from islands.study.directory import StudyDirectory

# `compare --format runs` lists all of them.
MAX_LISTED_RUNS = 2000


def render_report(path: Path, comparison: Comparison) -> bytes:
    """Return the HTML page of the study in `path`, whose runs `comparison` has read."""
    manifest = StudyDirectory.read(path).manifest
    subtitle = (
        f"a study of {len(manifest.conditions)} × {manifest.replicates} runs, seed {manifest.seed}"
    )
    return render_page(manifest.name, subtitle, build_sections(comparison))


def build_sections(comparison: Comparison) -> list[Section]:
    """Return the sections, whose parts are generated lazily and can be iterated once."""
    return [
        Section("Results", _build_result_parts(comparison)),
        Section("Figures", study_plots.build_plots(comparison)),
        Section("Conditions", _build_condition_parts(comparison)),
        Section("Runs", _build_run_parts(comparison)),
    ]


def _build_result_parts(comparison: Comparison) -> Iterator[Part]:
    runs = [run for group in comparison.groups for run in group.outcomes]
    counts = {
        "conditions": len(comparison.all_groups),
        "runs": len(runs),
        "solved": sum(run.is_solved for run in runs),
        "evaluations": sum(run.status.evaluations for run in runs),
    }
    optional_counts = {
        "failed": sum(run.has_failed for run in runs),
        "unfinished": sum(run.is_unfinished for run in runs),
        "missing": sum(len(group.missing) for group in comparison.all_groups),
    }
    counts |= {name: count for name, count in optional_counts.items() if count}
    yield Summary({name: f"{count:,}" for name, count in counts.items()}, is_headline=True)
    yield from map(Note, comparison.notes)
    yield from (Table(*table) for table in build_tables(comparison))


def _build_condition_parts(comparison: Comparison) -> Iterator[Part]:
    baseline = comparison.baseline
    rows = [
        (group.name, group.island_count, f"{group.get_budget():,}", _list_changes(baseline, group))
        for group in comparison.groups
    ]
    columns = "condition", "islands", "budget", f"settings that differ from {baseline.name}"
    yield Table("Design", columns, rows)
    for group in comparison.groups:
        phase = redact_phase(group.phase)
        files = "".join(f"\n# {name}: SHA-256 {digest}" for name, digest in phase.files.items())
        versions = ", ".join(map(" ".join, phase.package_versions.items()))
        text = tomli_w.dumps(phase.experiment) + files
        yield Listing(f"All settings of {group.name}", text, versions, collapsed=True)


def _list_changes(baseline: Group, group: Group) -> str:
    """Return one line for each explicit setting in which `group` differs from `baseline`."""
    old, new = redact_phase(baseline.phase), redact_phase(group.phase)
    lines = []
    for setting in list_changed_settings(old.experiment, new.experiment, SECTIONS):
        section, _, key = setting.partition(".")
        # A different scheme or problem changes many defaults, which are not worth listing.
        is_explicit = any(key in phase.user_config.get(section, {}) for phase in (old, new))
        if is_explicit and key in new.experiment[section]:
            lines.append(f"{setting} = {new.experiment[section][key]}")
    return "\n".join(lines)


def _build_run_parts(comparison: Comparison) -> Iterator[Part]:
    rows = [
        (
            f"{group.name}/{run.path.name}",
            run.metadata.seed,
            run.state,
            f"{run.status.evaluations:,}",
            f"{run.evaluations:,}" if run.is_solved else "–",
            f"{run.best.score:.6g}" if run.best else "–",
            f"{run.status.seconds:,.1f}",
        )
        for group in comparison.groups
        for run in group.outcomes
    ]
    rows += [
        (f"{group.name}/{run.path.name}", run.seed, "missing", "–", "–", "–", "–")
        for group in comparison.all_groups
        for run in group.missing
    ]
    columns = "run", "seed", "state", "evaluations", "to success", "best score", "seconds"
    caption = "`islands report STUDY/CONDITION/REPLICATE` writes the report of one run."
    if len(rows) > MAX_LISTED_RUNS:
        caption += f" The first {MAX_LISTED_RUNS:,} of {len(rows):,} runs are shown."
    yield Table("All runs", columns, rows[:MAX_LISTED_RUNS], caption)
