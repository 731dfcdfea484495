"""The report of one run."""

from islands.analysis.report.page import Note, Section, render_page
from islands.analysis.report.sections import (
    heredity,
    migration,
    outcome,
    performance,
    progress,
    provenance,
    search,
)
from islands.analysis.report.series import RunSeries
from islands.analysis.report.views import create_view
from islands.analysis.run import Run


def render_report(run: Run) -> bytes:
    """Return the run's HTML page."""
    settings = run.metadata.phases[-1].experiment
    subtitle = (
        f"{settings['problem']['name']} problem, {settings['genome']['kind']} genomes, "
        f"{settings['search']['scheme']} scheme, seed {run.metadata.seed}"
    )
    return render_page(run.metadata.name, subtitle, build_sections(run))


def build_sections(run: Run) -> list[Section]:
    """Return the sections, whose parts are generated lazily and can be iterated once."""
    series = RunSeries(run)
    no_champion = Note("There is no champion, because no individual has a validated score.")
    return [
        Section("Outcome", outcome.build_parts(run)),
        Section("Champion", create_view(run).build_parts() if run.best else [no_champion]),
        Section("Progress", progress.build_parts(series)),
        Section("Search", search.build_parts(series)),
        Section("Migration", migration.build_parts(series)),
        Section("Heredity", heredity.build_parts(series)),
        Section("Performance", performance.build_parts(run)),
        Section("Experiment", provenance.build_parts(run)),
    ]
