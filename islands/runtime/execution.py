"""Plans and runs one job. The command line, the Python API, estimators and studies all use this."""

from collections.abc import Callable
from typing import NamedTuple

from islands.archive.metadata import Status
from islands.runtime.coordinator import Coordinator
from islands.runtime.job_runner import JobRunner
from islands.runtime.plan import create_run_plan
from islands.runtime.request import RunRequest


class JobResult(NamedTuple):
    """A job that has ended, and the status in which it left the run."""

    job: JobRunner
    status: Status


def execute_run(
    request: RunRequest,
    coordinator: Coordinator,
    before_run: Callable[[JobRunner], None] | None = None,
) -> JobResult:
    """Start or resume a run, and return when this job ends. Call it on the root rank only.

    Args:
        request: What to run.
        coordinator: The argument that `run_collective` passes to the root's function.
        before_run: Called with the planned job before anything is written. It may raise to
            reject the job.

    Raises:
        InputError: The request, the experiment or the run directory is invalid.
        IslandsError: The job failed. Its last checkpoint remains valid.
    """
    plan = create_run_plan(request, coordinator.size)
    try:
        job = JobRunner(coordinator, plan, request.time_limit_seconds)
        if before_run:
            before_run(job)
    except BaseException:
        # Once it runs, the job closes these itself.
        plan.components.problem.close()
        if plan.archive:
            plan.archive.close()
        raise
    return JobResult(job, job.run())
