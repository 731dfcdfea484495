"""Describes a run to start or resume. Every rank may import this, so it imports no archive code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from islands.config.experiment import Experiment

# The largest integer that JSON readers represent exactly.
MAX_SEED = 2**53 - 1


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """The arguments of one job, before they are validated.

    Attributes:
        experiment: A built-in name, the path of a TOML file, its sections, or an experiment.
            None resumes the run in `run_directory` with its own experiment.
        run_directory: Where the run is stored. None creates a new directory under runs/.
        resume_if_exists: Resume the run in `run_directory` if there is one.
        settings: Overrides by dotted key, such as {"stop.evaluations": 1000}.
        seed: None draws a seed, or keeps that of a resumed run.
        island_count: None means one per rank, or the count of a resumed run.
        time_limit_seconds: The wall-clock limit of this job.
        reproducible: Make the result independent of the rank count and of timing.
        rescore: Accept a changed experiment on resume, and score the genomes again.
        as_stored: Resume with the archive's input files instead of those on disk.
        trust_code: Allow Python source from the archive to run.
        assume_unchanged: Resume with `experiment`, without comparing it with the stored one.
            The caller must verify that they compute the same.
    """

    experiment: str | Path | Mapping[str, Any] | Experiment | None = None
    run_directory: Path | None = None
    resume_if_exists: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    island_count: int | None = None
    time_limit_seconds: float | None = None
    reproducible: bool = False
    rescore: bool = False
    as_stored: bool = False
    trust_code: bool = False
    assume_unchanged: bool = False
