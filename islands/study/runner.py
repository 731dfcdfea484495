"""Runs a study on rank 0: validates it, prepares its directory, and dispatches its runs.

Progress is logged at the level INFO to the logger "islands.study".
"""

import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from islands.archive.checkpoints import read_checkpoint
from islands.archive.reader import Archive
from islands.errors import InputError, IslandsError
from islands.loading.components import ExperimentComponents
from islands.runtime.verification import ScoreVerifier, read_probes
from islands.study.config import read_study_config
from islands.study.directory import (
    SUPERSEDED_DIRECTORY_NAME,
    RunKey,
    StudyDirectory,
    get_default_study_directory,
)
from islands.study.dispatch import Dispatcher
from islands.study.protocol import TaskResult
from islands.study.upgrade import StudyUpgrade
from islands.study.worker import StudyWorker
from islands.tracebacks import find_error_line

# The states in which a run is not started again.
FINAL_STATES = ("done", "scoreless", "rejected")
MAX_HOSTS_LISTED = 8

logger = logging.getLogger("islands.study")


@dataclass(kw_only=True)
class StudyRequest:
    """The arguments of `islands study`."""

    path: Path
    output_directory: Path | None = None
    # Selects a single run, for a task of a job array.
    index: int | None = None
    time_limit_seconds: float | None = None
    recompute: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)


class Study:
    """One job's view of a study. The constructor validates the request, and writes nothing."""

    def __init__(self, request: StudyRequest) -> None:
        self._deadline = time.monotonic() + (request.time_limit_seconds or math.inf)
        self.config = read_study_config(request.path, request.overrides)
        path = request.output_directory or get_default_study_directory(request.path)
        self.directory = StudyDirectory(path, self.config.manifest)
        self.directory.check_ownership()
        self.upgrade = StudyUpgrade(self.directory, request.recompute)
        keys = list(self.config.manifest.iter_run_keys())
        if request.index is not None:
            if not 0 <= request.index < len(keys):
                raise InputError(f"--index must be from 0 to {len(keys) - 1}, not {request.index}")
            keys = [keys[request.index]]
        self.progress = {key: self.directory.read_progress(key) for key in keys}
        self.stop_reason = ""
        self._error_by_key: dict[RunKey, str] = {}
        self._done_count = 0

    @property
    def pending_keys(self) -> list[RunKey]:
        """The runs that remain to be started or resumed."""
        return [key for key, state in self.progress.items() if state not in FINAL_STATES]

    def check_versions(self) -> None:
        """Raise InputError if the pending runs would not be comparable with the stored ones."""
        self.upgrade.check_pending({key.condition for key in self.pending_keys})

    def run(self, worker: StudyWorker) -> None:
        """Do the pending runs. A run that fails does not raise here: see `require_success`."""
        self.check_versions()
        if self.pending_keys:
            self._verify_finished_runs()
            if worker.rank_count > 1:
                self._check_shared_directory(worker)
        self._prepare_directory()
        keys, run_count = self.pending_keys, len(self.progress)
        self._done_count = run_count - len(keys)
        logger.info(
            "%s: %s, %s",
            self.directory.path,
            f"{self._done_count:,} of {run_count:,} runs done",
            f"{len(keys):,} to do on {worker.rank_count} rank{'s' * (worker.rank_count > 1)}",
        )
        dispatcher = Dispatcher(
            worker, self.config, self.directory, keys, self._deadline, self._record_result
        )
        dispatcher.run()
        self.stop_reason = dispatcher.stop_reason

    def require_success(self) -> None:
        """Raise IslandsError if an error ended a run, or if all evaluations of a run failed."""
        scoreless_keys = [key for key, state in self.progress.items() if state == "scoreless"]
        if errors := self._error_by_key | dict.fromkeys(scoreless_keys, "every evaluation failed"):
            key, message = next(iter(errors.items()))
            raise IslandsError(
                f"{len(errors):,} of {len(self.progress):,} runs failed, first {key}: {message}"
            )

    def _record_result(self, key: RunKey, result: TaskResult) -> None:
        if result.error:
            self._error_by_key[key] = result.error.message
        elif result.rejection:
            self.directory.write_rejection(key.condition, result.rejection)
            self.progress[key] = "rejected"
        elif result.status and result.status.state == "finished":
            self.progress[key] = "done" if result.status.best else "scoreless"
        self._done_count += self.progress[key] in FINAL_STATES
        logger.info(
            "[%d/%d] %s: %s", self._done_count, len(self.progress), key, _describe_result(result)
        )

    def _verify_finished_runs(self) -> None:
        """Raise InputError if new runs would see other undeclared data than the finished ones."""
        swept_files = self.config.manifest.swept_files
        # One run stands for its condition, or for its group of swept files.
        key_by_group = {
            swept_files[key.condition].group if swept_files else key.condition: key
            for key, state in self.progress.items()
            if state == "done" and self.config.conditions[key.condition].runs_user_code
        }
        for key in key_by_group.values():
            try:
                self._verify_run(key)
            except InputError:
                raise
            except IslandsError:
                # The fitness function raised. The runs in which it does will report that.
                continue

    def _verify_run(self, key: RunKey) -> None:
        components = ExperimentComponents(self.config.conditions[key.condition].experiment)
        run_directory = self.directory.get_run_directory(key)
        with Archive(run_directory) as archive, contextlib.closing(components.problem) as problem:
            if components.versions == archive.metadata.phases[-1].component_versions:
                best = read_checkpoint(archive, kind=components.kind).get_best_individual()
                ScoreVerifier(components, self._deadline).verify_stored_scores(
                    archive,
                    read_probes(archive, problem, best),
                    "run the study in another directory with --out",
                )

    def _check_shared_directory(self, worker: StudyWorker) -> None:
        with self.directory.create_probe() as probe_path:
            hostnames = worker.list_hosts_without_access(probe_path)
        if hostnames:
            listed = ", ".join(hostnames[:MAX_HOSTS_LISTED])
            if len(hostnames) > MAX_HOSTS_LISTED:
                listed += f" and {len(hostnames) - MAX_HOSTS_LISTED:,} more"
            raise InputError(
                f"every rank of a study writes runs, but {listed} "
                f"cannot write to rank 0's directory {probe_path.parent}. "
                "Give --out a directory on a shared file system."
            )

    def _prepare_directory(self) -> None:
        """Write the manifest, move changed runs aside, and restore those that match again."""
        # A finished study is not modified, and may be read-only.
        if self.pending_keys or self.upgrade.is_manifest_stale:
            self.directory.write_manifest()
        moved_counts: Counter[str] = Counter()
        for key, state in self.progress.items():
            if state == "changed":
                self.directory.supersede_run(key)
                moved_counts[key.condition] += 1
            if state in ("new", "changed") and self.directory.restore_run(key):
                self.progress[key] = self.directory.read_progress(key)
        destination = self.directory.path / SUPERSEDED_DIRECTORY_NAME
        for condition, count in moved_counts.items():
            logger.info(
                "%s has changed: %s of its runs moved to %s", condition, f"{count:,}", destination
            )


def _describe_result(result: TaskResult) -> str:
    if result.error:
        return f"failed: {find_error_line(result.error.message)}"
    if result.rejection:
        return f"rejected: {find_error_line(result.rejection)}"
    if not (status := result.status):
        return "left to the job that is running it"
    best = status.best
    outcome: str = status.state
    if status.state == "finished":
        outcome = (
            "every evaluation failed" if not best else "solved" if best.solved else "not solved"
        )
    score = f", best {best.score:.6g}" if best else ""
    return f"{outcome}{score}, {status.evaluations:,} evaluations in {status.seconds:,.1f} s"
