"""Starts or resumes one run of a study, on the root of the ranks that are assigned to it."""

import socket
from pathlib import Path

from islands.archive.reader import Archive, is_run
from islands.config.experiment import Experiment
from islands.errors import InputError
from islands.runtime.coordinator import Coordinator
from islands.runtime.execution import execute_run
from islands.runtime.job_runner import JobRunner
from islands.runtime.request import RunRequest
from islands.study.protocol import Assignment, TaskResult


class _RejectedFileError(InputError):
    """A swept file failed the problem's start-up checks."""


def run_replicate(
    assignment: Assignment, experiment: Experiment, coordinator: Coordinator
) -> TaskResult:
    """Run `experiment` as `assignment` specifies. Raises IslandsError if the run fails."""
    run_directory = Path(assignment.run_directory)
    request = RunRequest(
        experiment=experiment,
        run_directory=run_directory,
        resume_if_exists=True,
        seed=assignment.seed,
        island_count=assignment.island_count,
        reproducible=True,
        assume_unchanged=True,
    )
    validated_job: JobRunner | None = None

    def validate_job(job: JobRunner) -> None:
        nonlocal validated_job
        _check_job(job, assignment)
        validated_job = job

    try:
        return TaskResult(execute_run(request, coordinator, validate_job).status)
    except _RejectedFileError as error:
        return TaskResult(rejection=str(error))
    except InputError:
        # Two jobs may race for a run, and the one that loses leaves it to the other.
        has_evolved = validated_job and validated_job.has_evolved
        if not has_evolved and _is_taken_by_another_job(assignment):
            return TaskResult()
        raise


def _check_job(job: JobRunner, assignment: Assignment) -> None:
    components, archive = job.plan.components, job.plan.archive
    if changes := components.describe_version_changes(assignment.record.versions):
        raise InputError(f"{socket.gethostname()} and rank 0 have different releases: {changes}")
    if archive and not assignment.record.matches_run(archive.metadata, assignment.seed):
        raise InputError(f"another job has put a different run in {assignment.run_directory}")
    if assignment.has_swept_file and not archive:
        try:
            components.run_startup_checks()
        except InputError as error:
            raise _RejectedFileError(str(error)) from None


def _is_taken_by_another_job(assignment: Assignment) -> bool:
    if not is_run(Path(assignment.run_directory)):
        return False
    with Archive(assignment.run_directory) as archive:
        is_same_run = assignment.record.matches_run(archive.metadata, assignment.seed)
        return is_same_run and archive.get_status().state in ("running", "finished")
