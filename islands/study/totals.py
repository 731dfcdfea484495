"""Totals the results of a sweep over files."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from islands.archive.metadata import RunMetadata
from islands.archive.reader import Archive, is_run
from islands.study.directory import RunKey, StudyDirectory, is_study, resolve_study_path
from islands.tracebacks import find_error_line

SweepRunState = Literal["finished", "failed", "rejected", "unfinished", "missing"]


class SweepRun(NamedTuple):
    """The result of one run. Only a finished run is solved, or has scores."""

    condition: str
    file: str
    replicate: int
    seed: int
    state: SweepRunState
    solved: bool = False
    score: float | None = None
    held_out: float | None = None
    evaluations: int = 0
    seconds: float = 0.0
    # Why the run failed, or why its file was rejected.
    reason: str = ""


class SweepTotal(NamedTuple):
    """The total over the files of one group. The field names are the columns of the CSV output."""

    condition: str
    files: int
    runs: int
    solved: int
    success_rate: float
    # Over all runs, with 0 for each that has no held-out score. None if no run has one.
    held_out_mean: float | None
    rejected: int
    failed: int
    unfinished: int
    missing: int
    evaluations: int


class SweepResults:
    """The runs of one or more sweeps over files.

    Attributes:
        runs: Every run that the manifests list, whether or not it exists.
        run_metadata: The metadata of those that exist.
    """

    def __init__(self, studies: Sequence[StudyDirectory]) -> None:
        self.runs: list[SweepRun] = []
        self.run_metadata: list[RunMetadata] = []
        for study in studies:
            prefix = f"{study.path}/" if len(studies) > 1 else ""
            self.runs += [
                self._read_run(study, RunKey(condition, replicate), prefix)
                for condition in study.manifest.swept_files
                for replicate in range(study.manifest.replicates)
            ]

    def compute_totals(self) -> list[SweepTotal]:
        """Return one total for each group, in the order of the study file."""
        runs_by_condition = defaultdict(list)
        for run in self.runs:
            runs_by_condition[run.condition].append(run)
        has_held_out = any(run.held_out is not None for run in self.runs)
        return [_compute_total(runs, has_held_out) for runs in runs_by_condition.values()]

    def list_notes(self) -> list[str]:
        """Return a line for each file that was rejected or has a failed run, with the reason."""
        notes = (f"{run.file} ({run.state}): {run.reason}" for run in self.runs if run.reason)
        return list(dict.fromkeys(notes))

    def _read_run(self, study: StudyDirectory, key: RunKey, prefix: str) -> SweepRun:
        swept_file, seed = (
            study.manifest.swept_files[key.condition],
            study.manifest.derive_seed(key),
        )
        run = SweepRun(prefix + swept_file.group, swept_file.path, key.replicate, seed, "missing")
        if is_run(run_directory := study.get_run_directory(key)):
            with Archive(run_directory) as archive:
                if study.manifest.owns_run(key, archive.metadata):
                    self.run_metadata.append(archive.metadata)
                    return _add_result(run, archive)
        if reason := study.read_rejection(key.condition):
            return run._replace(state="rejected", reason=find_error_line(reason))
        return run


def read_sweep_results(paths: Sequence[Path]) -> SweepResults | None:
    """Return the results of the studies at `paths`, or None unless all are sweeps over files."""
    directories = {path.resolve(): path for path in map(resolve_study_path, paths)}.values()
    if not all(map(is_study, directories)):
        return None
    studies = [StudyDirectory.read(directory) for directory in directories]
    return SweepResults(studies) if all(study.manifest.swept_files for study in studies) else None


def _add_result(run: SweepRun, archive: Archive) -> SweepRun:
    status = archive.get_status(wait=False)
    run = run._replace(evaluations=status.evaluations, seconds=status.seconds)
    if status.state == "failed":
        return run._replace(state="failed", reason=find_error_line(status.reason))
    # A manifest remains until the job has computed the held-out score.
    if status.state != "finished" or archive.manifest:
        return run._replace(state="unfinished")
    if not (best := status.best):
        return run._replace(state="failed", reason="every evaluation failed")
    return run._replace(
        state="finished", solved=best.solved, score=best.score, held_out=best.held_out
    )


def _compute_total(runs: Sequence[SweepRun], has_held_out: bool) -> SweepTotal:
    state_counts = Counter(run.state for run in runs)
    solved_count = sum(run.solved for run in runs)
    held_out_mean = statistics.fmean(run.held_out or 0.0 for run in runs)
    return SweepTotal(
        condition=runs[0].condition,
        files=len({run.file for run in runs}),
        runs=len(runs),
        solved=solved_count,
        success_rate=solved_count / len(runs),
        held_out_mean=held_out_mean if has_held_out else None,
        rejected=state_counts["rejected"],
        failed=state_counts["failed"],
        unfinished=state_counts["unfinished"],
        missing=state_counts["missing"],
        evaluations=sum(run.evaluations for run in runs),
    )
