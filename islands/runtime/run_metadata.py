"""Builds the metadata that a job stores: of the run, of each phase, and of its progress."""

import platform
import sys
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from islands import __version__
from islands._native.core import levels
from islands.archive.metadata import BestSummary, Phase, RunMetadata, Status
from islands.loading.components import ExperimentComponents
from islands.loading.stored import compute_sha256
from islands.model.progress import ProgressCounters
from islands.runtime.plan import RunPlan
from islands.runtime.protocol import PROTOCOL_VERSION

# The libraries whose versions a phase records, if they have been imported.
RECORDED_LIBRARIES = ("numpy", "h5py", "mpi4py")
# The key of `Phase.package_versions` that holds `PROTOCOL_VERSION`.
PROTOCOL_VERSION_KEY = "protocol"


def create_metadata(plan: RunPlan) -> RunMetadata:
    """Return the metadata of a new run, before its first checkpoint."""
    status = Status(
        state="running",
        evaluations=0,
        failed_evaluations=0,
        seconds=0.0,
        islands=plan.island_count,
        ranks=0,
        donors_received=0,
        digest="",
        checkpoint=-1,
        best=None,
    )
    return RunMetadata(
        name=plan.components.experiment.name,
        seed=plan.seed,
        reproducible=plan.reproducible,
        phases=[],
        status=status,
    )


def describe_phase(
    plan: RunPlan,
    first_checkpoint: int,
    departed_islands: Sequence[int],
    rank_count: int,
    hostnames: list[str],
) -> Phase:
    """Return the record of a phase that begins now."""
    components, experiment = plan.components, plan.components.experiment
    versions = {
        "islands": __version__,
        "python": platform.python_version(),
        **{
            name: sys.modules[name].__version__
            for name in RECORDED_LIBRARIES
            if name in sys.modules
        },
        **components.package_versions,
        PROTOCOL_VERSION_KEY: str(PROTOCOL_VERSION),
    }
    return Phase(
        first_checkpoint=first_checkpoint,
        experiment=components.resolve_config(),
        user_config=plan.user_config,
        directory=experiment.directory,
        source=plan.source,
        files={name: compute_sha256(data) for name, data in experiment.files.items()},
        island_count=plan.island_count,
        departed_islands=list(departed_islands),
        rescored=plan.is_rescored,
        component_versions=components.versions,
        package_versions=versions,
        simd=levels.select_level(),
        rank_count=rank_count,
        hostnames=hostnames,
        start_time=datetime.now(UTC).isoformat(timespec="seconds"),
        plugins=components.describe_plugins(),
    )


def update_status(
    status: Status, counters: ProgressCounters, run_seconds: float, components: ExperimentComponents
) -> Status:
    """Return a copy of `status` with these counters and this run time."""
    summary = None
    if best := counters.best_individual:
        score = components.problem.to_user_score(best.reported_score)
        text = components.kind.format_genome(best.genome)
        summary = BestSummary(best.id, score, best.solved, None, text)
    return replace(
        status,
        evaluations=counters.evaluations,
        failed_evaluations=counters.failed_evaluations,
        donors_received=counters.donors_received,
        seconds=run_seconds,
        best=summary,
    )
