"""The metadata of a run, which is stored as JSON in the dataset `info`."""

from typing import Any, Literal

from msgspec import field

from islands.schema import StoredStruct

RunState = Literal["running", "finished", "stopped", "interrupted", "failed"]
# The settings of an experiment, by section and then by key.
ConfigSections = dict[str, dict[str, Any]]

# Text for the user, by the stored value of `Status.reason`.
REASON_DESCRIPTIONS = {
    "solved": "solved",
    "overfit": "fits its training cases, but fails held-out ones",
    "unconfirmed": "reached the target score, but did not repeat it (see problem.noisy)",
    "evaluations": "reached the evaluation limit",
    "stagnation": "stagnated",
    "time": "reached the time limit",
    "--time": "reached this job's time limit",
    "stop": "asked to stop",
}


class BestSummary(StoredStruct):
    """The best individual of a run. Scores are in the problem's own direction."""

    id: int
    score: float
    solved: bool
    # The score on the held-out cases. None without such cases, or before the job has ended.
    held_out: float | None
    # The genome, as its kind formats it.
    text: str
    # Scores of re-evaluations, if they did not repeat the search's. `score` is then their mean.
    repeat_scores: list[float] = field(default_factory=list)
    # Why `solved` is false although the search found a solution: "overfit" or "unconfirmed".
    retraction: str = ""


class Status(StoredStruct, kw_only=True):
    """The progress of a run. The field names are also the keys of `islands status --json`."""

    state: RunState
    # Why the run ended: usually a key of `REASON_DESCRIPTIONS`, or the error of a failed run.
    reason: str = ""
    evaluations: int
    failed_evaluations: int
    # Evaluations outside the search and its budget, which check that scores are repeatable.
    check_evaluations: int = 0
    seconds: float
    islands: int
    ranks: int
    donors_received: int
    # The digest and the number of the last checkpoint.
    digest: str
    checkpoint: int
    best: BestSummary | None


class ExperimentSource(StoredStruct):
    """The path of an experiment file, and its settings before any option overrode them."""

    path: str
    sections: ConfigSections = field(name="tables")


class Phase(StoredStruct, kw_only=True, omit_defaults=True):
    """A part of a run with one primary job, one configuration and one set of joined jobs."""

    first_checkpoint: int = field(name="checkpoint")
    # The settings with every default filled in.
    experiment: ConfigSections
    # Only the settings of the user's file and options.
    user_config: ConfigSections = field(name="given")
    # The base directory of relative input names.
    directory: str = field(name="folder")
    source: ExperimentSource | None
    # The SHA-256 digest of each input by name, for `Archive.read_file`.
    files: dict[str, str]
    island_count: int = field(name="islands")
    # The islands of the joined jobs that left at the start of this phase.
    departed_islands: list[int] = field(name="departed")
    # Whether the islands were recreated from the genomes of the previous phase.
    rescored: bool
    # The `version` of each component, under the keys "engine", "kind", "problem" and "scheme".
    component_versions: dict[str, int] = field(name="semantics")
    # The versions of Islands, Python and the main libraries.
    package_versions: dict[str, str] = field(name="versions")
    # The instruction set level of the primary job's root rank.
    simd: str
    rank_count: int = field(name="ranks")
    hostnames: list[str] = field(name="hosts")
    # In ISO 8601 format, in whole seconds.
    start_time: str = field(name="started")
    # What a reader needs to know of the components if a plug-in among them cannot be loaded.
    # See `islands.loading.stand_ins`.
    plugins: dict[str, Any] = field(default_factory=dict)


class RunMetadata(StoredStruct, kw_only=True):
    """Everything that an archive records about its run, apart from tables and checkpoints."""

    name: str
    seed: int
    reproducible: bool
    phases: list[Phase] = field(name="spans")
    status: Status
    # What `Problem.build_artifacts` derived from the last checkpoint, when the last job ended.
    artifacts: dict[str, Any] = field(default_factory=dict)

    def get_phase_index(self, checkpoint: int) -> int:
        """Return the index in `phases` of the phase that wrote the checkpoint with this number."""
        return sum(phase.first_checkpoint <= checkpoint for phase in self.phases) - 1


def describe_state(status: Status) -> str:
    """Return the state with the reason for it, such as "finished: stagnated"."""
    reason = REASON_DESCRIPTIONS.get(status.reason, status.reason)
    return f"{status.state}: {reason}" if reason else status.state


def describe_rescoring(best: BestSummary) -> str:
    """Return how `best.score` was computed if it is not the search's score, and otherwise ""."""
    if not best.repeat_scores:
        return ""
    return (
        f"the mean of {len(best.repeat_scores)} fresh evaluations, since the search's score was "
        "not repeatable (see problem.noisy)"
    )
