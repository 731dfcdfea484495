"""Rank 0's control flow for one job: open the run, run phases with checkpoints, and finalize."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from islands import signals
from islands._native.core.evaluator import EvaluationCancelled
from islands._native.core.search_loop import ISLAND_LIMIT
from islands.archive.checkpoints import read_checkpoint
from islands.archive.metadata import RunState, Status
from islands.archive.reader import Archive
from islands.archive.writer import ArchiveWriter, require_no_writer
from islands.errors import IslandsError
from islands.individual import Individual
from islands.loading.event_tables import get_stored_dtypes
from islands.model.checkpoint import Checkpoint
from islands.model.events import EventBuffer
from islands.model.progress import ProgressCounters
from islands.model.termination import StopRules
from islands.model.transition import PhaseTransition
from islands.runtime.checkpoint_writer import AsyncCheckpointWriter, build_commit
from islands.runtime.coordinator import Coordinator
from islands.runtime.plan import RunPlan
from islands.runtime.protocol import serialize_error
from islands.runtime.run_metadata import create_metadata, describe_phase, update_status
from islands.runtime.verification import ScoreVerifier

PROGRESS_INTERVAL_SECONDS = 0.1
# A job that finishes no evaluation is an error if it ran into a time limit of at least
# MIN_TIME_LIMIT_SECONDS, or if it was stopped after MIN_STALL_SECONDS.
MIN_TIME_LIMIT_SECONDS = 1
MIN_STALL_SECONDS = 60

logger = logging.getLogger("islands")
# Gets a DEBUG record at the start of each phase and every PROGRESS_INTERVAL_SECONDS, with the extra
# attributes `plan`, `run_seconds` and `get_status`. The last is a function because building a
# `Status` formats the best genome.
progress_logger = logging.getLogger("islands.progress")


class PhaseEnd(NamedTuple):
    """The run's state after a phase, and why. "running" means that another phase follows."""

    state: RunState
    reason: str


class JobRunner:
    """Runs one job of a run on rank 0.

    Attributes:
        metadata: The run's metadata, which advances with each checkpoint.
        has_evolved: Whether the job has started the islands.
        is_cancelled: Whether the job was stopped while it was verifying the stored scores.
    """

    def __init__(
        self, coordinator: Coordinator, plan: RunPlan, time_limit_seconds: float | None = None
    ) -> None:
        """`time_limit_seconds` is the wall-clock limit of this job, counted from now."""
        self.plan = plan
        self.metadata = plan.archive.metadata if plan.archive else create_metadata(plan)
        self.has_evolved = False
        self.is_cancelled = False
        self._coordinator = coordinator
        self._components = plan.components
        self._stop_rules = StopRules(plan.components)
        # The user's code may change the working directory.
        self._run_directory = plan.run_directory.absolute()
        self._start_time = time.monotonic()
        self._deadline = self._start_time + (time_limit_seconds or math.inf)
        self._verifier = ScoreVerifier(plan.components, self._deadline)
        self._run_seconds = self.metadata.status.seconds
        self._initial_evaluations = self.metadata.status.evaluations
        self._counters = ProgressCounters()
        self._deferred_error: Exception | None = None

    def run(self) -> Status:
        """Run until a stop rule, the time limit or a stop request applies. Return the status.

        Raises:
            InputError: If the experiment is invalid, or the run cannot be resumed with it.
            IslandsError: If a rank fails, or the archive cannot be written.
        """
        with contextlib.closing(self._components.problem):
            # Errors in the user's code are raised here, before anything is written.
            self._components.run_startup_checks()
            if self.plan.archive:
                return self._resume_run(self.plan.archive)
            self._verify_scores(None, None)
            state = Checkpoint()
            return self._run_to_end(state, self._begin_phase(state, None))

    def require_progress(self) -> None:
        """Raise IslandsError if the job was too short for one evaluation of the user's code.

        A job script must not submit such a job again.
        """
        now, status = time.monotonic(), self.metadata.status
        elapsed_seconds = now - self._start_time
        is_timed_out = now >= self._deadline >= self._start_time + MIN_TIME_LIMIT_SECONDS
        if (
            self._components.problem.runs_user_code
            and status.evaluations == self._initial_evaluations
            and status.state != "finished"
            and (is_timed_out or elapsed_seconds >= MIN_STALL_SECONDS)
        ):
            raise IslandsError(
                f"no evaluation finished in this job's {elapsed_seconds:,.1f} s, and one that "
                "is interrupted starts again. Give the job a longer time limit than one "
                "evaluation takes, or set problem.timeout if the function hangs."
            )

    def _resume_run(self, archive: Archive) -> Status:
        plan = self.plan
        previous_components = plan.previous_components or self._components
        with archive:
            self._wait_for_takeover(archive)
            state = read_checkpoint(archive, kind=previous_components.kind)
            is_complete = self._stop_rules.is_resume_complete(
                StopRules(previous_components),
                state.get_counters(),
                was_finished=self.metadata.status.state == "finished",
                is_rescore_requested=plan.is_rescore_requested,
                run_name=str(plan.run_directory),
            )
            # A complete run that still has a manifest lacks only the final merge.
            if is_complete and not archive.manifest:
                return self.metadata.status
            if not is_complete:
                archive.check_table_dtypes(self._components.scheme.table_dtypes)
                stored_scores = None if plan.is_rescored else archive
                self._verify_scores(stored_scores, state.get_best_individual())
            if self.is_cancelled:
                return archive.get_status()
            archive_writer = ArchiveWriter.claim(archive)
        writer = AsyncCheckpointWriter(archive_writer, self.metadata, self._components)
        with writer.close_on_error():
            if not is_complete:
                self._warn_of_version_changes()
                self._begin_phase(state, writer)
        return self._run_to_end(state, writer, is_complete)

    def _run_to_end(
        self, state: Checkpoint, writer: AsyncCheckpointWriter, is_complete: bool = False
    ) -> Status:
        """Run the phase that has begun and any that joined jobs cause, and finalize the archive."""
        with writer.close_on_error():
            if not is_complete:
                state = self._run_phase(state, writer)
                while self.metadata.status.state == "running":
                    self._update_joined_jobs(state, writer)
                    state = self._run_phase(state, writer)
                self._coordinator.joined_jobs.close()
            self._assess_best(state)
            # If this fails, the next job tries again.
            writer.archive_writer.finish(self.metadata)
        writer.close()
        return self.metadata.status

    def _wait_for_takeover(self, archive: Archive) -> None:
        """Reject a live run. The wait for a killed job's timeout does not count as job time."""
        wait_start_time = time.monotonic()
        require_no_writer(archive)
        delay = time.monotonic() - wait_start_time
        self._start_time += delay
        self._deadline = self._verifier.deadline = self._deadline + delay

    def _verify_scores(self, archive: Archive | None, best: Individual | None) -> None:
        """Check that the user's code gives the same scores on all hosts, and those in `archive`."""
        if self._components.problem.runs_user_code:
            try:
                self._verifier.verify_job(self._coordinator, archive, best, self.plan.seed)
            except EvaluationCancelled:
                self.is_cancelled = archive is not None
            self._count_check_evaluations()

    def _count_check_evaluations(self) -> None:
        checker = self._verifier.checker
        self.metadata.status.check_evaluations += checker.evaluation_count
        checker.evaluation_count = 0

    def _warn_of_version_changes(self) -> None:
        if self.plan.version_changes:
            logger.warning(
                "Islands %s ran %s, and this release has changed %s. The search restarts from the "
                "run's genomes, which are scored again.",
                self.metadata.phases[-1].package_versions["islands"],
                self.plan.run_directory,
                self.plan.version_changes,
            )

    def _update_joined_jobs(self, state: Checkpoint, writer: AsyncCheckpointWriter) -> None:
        """Begin a phase without the jobs that have left, and with islands for those that wait."""
        joined_jobs = self._coordinator.joined_jobs
        departed_islands = joined_jobs.remove_departed_jobs()
        added_count = joined_jobs.admit_waiting_jobs(
            range(state.created_island_count, ISLAND_LIMIT)
        )
        self.plan = dataclasses.replace(
            self.plan,
            previous_components=self._components,
            island_count=len(state.islands) - len(departed_islands) + added_count,
            is_rescored=False,
        )
        self._begin_phase(state, writer, departed_islands)

    def _begin_phase(
        self,
        state: Checkpoint,
        writer: AsyncCheckpointWriter | None,
        departed_islands: Sequence[int] = (),
    ) -> AsyncCheckpointWriter:
        """Apply the phase transition to `state` and commit it. Without `writer`, create the run."""
        plan, metadata, components = self.plan, self.metadata, self._components
        events = EventBuffer(get_stored_dtypes(components), lambda: self._run_seconds)
        PhaseTransition(state, components, plan.seed, events).apply(
            plan.previous_components, plan.island_count, plan.is_rescored, departed_islands
        )
        stored_digests = {digest for phase in metadata.phases for digest in phase.files.values()}
        phase = describe_phase(
            plan,
            first_checkpoint=metadata.status.checkpoint + 1,
            departed_islands=departed_islands,
            rank_count=len(self._coordinator.ranks),
            hostnames=self._coordinator.collect_hostnames(),
        )
        metadata.phases.append(phase)
        metadata.artifacts = {}
        batches = [events.take_rows()]
        rows, blobs = build_commit(metadata, components, state, self._run_seconds, batches)
        status = metadata.status
        status.state, status.reason, status.ranks = "running", "", phase.rank_count
        for name, digest in phase.files.items():
            if digest not in stored_digests:
                blobs[f"files/{digest}"] = components.experiment.files[name]
        if not writer:
            archive_writer = ArchiveWriter.create(plan.run_directory, metadata, rows, blobs)
            return AsyncCheckpointWriter(archive_writer, metadata, components)
        writer.archive_writer.commit(metadata, rows, blobs)
        writer.archive_writer.compact_segments(metadata)
        return writer

    def _run_phase(self, state: Checkpoint, writer: AsyncCheckpointWriter) -> Checkpoint:
        """Run the ranks from `state` until the phase ends, and return its last checkpoint."""
        coordinator = self._coordinator
        self._counters = state.get_counters()
        writer.get_status = self._get_live_status
        coordinator.start_ranks(
            self._components,
            self.plan.seed,
            state,
            is_reproducible=self.plan.reproducible,
            run_seconds=self._run_seconds,
        )
        self.has_evolved = True
        self._log_progress()
        checkpoint_seconds = progress_seconds = self._run_seconds
        phase_end: PhaseEnd | None = None
        while True:
            if coordinator.scheduler:
                self._run_seconds = coordinator.scheduler.get_run_seconds()
            if pending := coordinator.poll_checkpoint():
                run_state, reason = phase_end or PhaseEnd("running", "")
                state = writer.submit_checkpoint(pending, checkpoint_seconds, run_state, reason)
                if pending.is_final:
                    break
            if not coordinator.pending_checkpoint:
                phase_end = self._find_phase_end(writer)
                if phase_end or self._is_checkpoint_due(writer, checkpoint_seconds):
                    checkpoint_seconds = self._run_seconds
                    coordinator.request_checkpoint(is_final=phase_end is not None)
            if self._run_seconds - progress_seconds >= PROGRESS_INTERVAL_SECONDS:
                progress_seconds = self._run_seconds
                self._log_progress()
            coordinator.run_step()
        writer.wait_for_commit()
        writer.get_status = lambda: self.metadata.status
        if self._deferred_error:
            raise self._deferred_error
        return state

    def _find_phase_end(self, writer: AsyncCheckpointWriter) -> PhaseEnd | None:
        coordinator = self._coordinator
        if self._deferred_error:
            return PhaseEnd("failed", serialize_error(self._deferred_error, 0).message)
        if reason := self._stop_rules.find_finish_reason(
            coordinator.is_search_over(), coordinator.outcome, self._run_seconds
        ):
            return PhaseEnd("finished", reason)
        if reason := coordinator.stop_reason or signals.get_received_signal():
            return PhaseEnd("stopped", reason)
        if "stop" in writer.requests:
            return PhaseEnd("stopped", "stop")
        if time.monotonic() >= self._deadline:
            return PhaseEnd("stopped", "--time")
        if writer.take_request("join"):
            coordinator.joined_jobs.poll_join_requests(writer.archive_writer.live.join_directory)
        return PhaseEnd("running", "") if coordinator.joined_jobs.has_changes else None

    def _is_checkpoint_due(self, writer: AsyncCheckpointWriter, last_seconds: float) -> bool:
        return not writer.is_busy and (
            writer.take_request("checkpoint")
            or self._run_seconds - last_seconds >= self._components.checkpoint_seconds
        )

    def _get_live_status(self) -> Status:
        status = self.metadata.status
        return update_status(status, self._counters, self._run_seconds, self._components)

    def _log_progress(self) -> None:
        """An exception here leaves the ranks intact, so it is raised after a final checkpoint."""
        try:
            self._counters = self._coordinator.get_counters()
            progress_logger.debug(
                "%d evaluations in %.1f s",
                self._counters.evaluations,
                self._run_seconds,
                extra={
                    "plan": self.plan,
                    "run_seconds": self._run_seconds,
                    "get_status": self._get_live_status,
                },
            )
        except Exception as error:
            self._deferred_error = self._deferred_error or error

    def _assess_best(self, state: Checkpoint) -> None:
        """Verify the best individual, score it on held-out cases, and build the artifacts."""
        status, problem = self.metadata.status, self._components.problem
        best = state.get_best_individual()
        # A finished run of another version keeps the results that its own release computed.
        is_outdated = bool(self.plan.version_changes) and not self.has_evolved
        # After a signal the job may be killed at any moment, so this is left to the next job.
        if not (status.best and best) or is_outdated or status.reason.startswith("SIG"):
            return
        if problem.runs_user_code:
            self._verifier.verify_best(status, best, self._run_directory)
            self._count_check_evaluations()
        self._verifier.score_held_out(status, best)
        genomes = [individual.genome for individual in state.get_scored_individuals()]
        self.metadata.artifacts = problem.build_artifacts(best.genome, genomes)
