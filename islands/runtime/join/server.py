"""The primary job's side of `islands join`: admits other jobs, and exchanges their messages."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct, field

from islands.archive.channel import FileChannel
from islands.archive.filesystem import invalidate_listing
from islands.errors import InputError, IslandsError
from islands.remote_error import RemoteError
from islands.runtime import protocol
from islands.runtime.protocol import PROTOCOL_VERSION, ControlMessage, Shutdown

REQUEST_FILE_NAME = "hello.json"
# A joined job from which nothing arrives for this long is considered lost.
SILENCE_TIMEOUT_SECONDS = 10.0


class JoinRequest(Struct):
    """The contents of `REQUEST_FILE_NAME`. Other releases read and write the same keys."""

    rank_count: int = field(name="ranks")
    island_count: int = field(name="islands")
    hostnames: list[str] = field(name="hosts")
    protocol_version: int = 1


@dataclass
class JoinedJob:
    """A job that has asked to join the run.

    Attributes:
        ranks: Its ranks within the run, which are numbered above the primary job's.
        islands: The numbers of its islands, once it is admitted.
        is_leaving: Whether it has asked to leave.
        is_lost: Whether it has failed or timed out, so that its islands cannot be saved.
        error: The error to send to it when it is removed.
    """

    request: JoinRequest
    channel: FileChannel
    ranks: range
    islands: range = range(0)
    is_leaving: bool = False
    is_lost: bool = False
    error: RemoteError | None = None

    @property
    def has_departed(self) -> bool:
        """Whether the next phase runs without this job."""
        return self.is_leaving or self.is_lost

    def shut_down(self, result: str = "") -> None:
        """Send the job its result or error, and close the channel."""
        self.channel.outbox.append((0, protocol.encode(Shutdown(result, self.error))))
        self.channel.close()
        # A job that is still alive deletes the directory itself.
        if self.channel.silence_seconds > SILENCE_TIMEOUT_SECONDS:
            shutil.rmtree(self.channel.directory, ignore_errors=True)

    def reject(self, message: str) -> None:
        """Shut down a job that cannot be admitted."""
        self.error = RemoteError(message, InputError.exit_status)
        self.shut_down()


class JoinRegistry:
    """The joined jobs of a run. Jobs are admitted and removed only between phases."""

    def __init__(self, first_rank: int) -> None:
        self.active: list[JoinedJob] = []
        self._waiting: list[JoinedJob] = []
        self._next_rank = first_rank

    @property
    def ranks(self) -> list[int]:
        """The ranks of all active jobs."""
        return [rank for job in self.active for rank in job.ranks]

    @property
    def lost_ranks(self) -> set[int]:
        """The ranks of the active jobs that are lost."""
        return {rank for job in self.active if job.is_lost for rank in job.ranks}

    @property
    def has_changes(self) -> bool:
        """Whether a job waits to be admitted or removed."""
        return bool(self._waiting) or any(job.has_departed for job in self.active)

    def get_job(self, rank: int) -> JoinedJob:
        """Return the active job that has this rank."""
        return next(job for job in self.active if rank in job.ranks)

    def poll_join_requests(self, join_directory: Path) -> None:
        """Open a channel to each job that has written a new request."""
        invalidate_listing(join_directory)
        for path in sorted(join_directory.glob(f"*/{REQUEST_FILE_NAME}")):
            # A RuntimeError means that there is no memory for the channel's thread.
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                request = msgspec.json.decode(path.read_bytes(), type=JoinRequest)
                path.unlink()
                ranks = range(self._next_rank, self._next_rank + request.rank_count)
                self._next_rank = ranks.stop
                job = JoinedJob(request, FileChannel(path.parent, "host"), ranks)
                if request.protocol_version == PROTOCOL_VERSION:
                    self._waiting.append(job)
                else:
                    job.reject(
                        f"the run uses protocol version {PROTOCOL_VERSION}, and this job version "
                        f"{request.protocol_version}. Join with the run's release of Islands."
                    )

    def admit_waiting_jobs(self, free_islands: range) -> int:
        """Assign `free_islands` to the waiting jobs in order, and return the number assigned."""
        assigned_count = 0
        for job in self._waiting:
            remaining_islands = free_islands[assigned_count:]
            if job.request.island_count > len(remaining_islands):
                job.reject(f"the run has room for only {len(remaining_islands)} more islands")
            else:
                job.islands = remaining_islands[: job.request.island_count]
                assigned_count += len(job.islands)
                self.active.append(job)
        self._waiting.clear()
        return assigned_count

    def remove_departed_jobs(self) -> list[int]:
        """Shut down the jobs that are leaving or lost, and return the numbers of their islands."""
        departed_jobs = [job for job in self.active if job.has_departed]
        for job in departed_jobs:
            self.active.remove(job)
            job.shut_down("this job has left")
        return [island for job in departed_jobs for island in job.islands]

    def send_bytes(self, rank: int, data: bytes) -> None:
        """Queue an encoded message for a rank of an active job."""
        job = self.get_job(rank)
        if not job.is_lost:
            job.channel.outbox.append((rank - job.ranks.start, data))

    def receive_messages(self) -> Iterator[tuple[JoinedJob, ControlMessage]]:
        """Yield the messages that have arrived, and mark the jobs that have timed out as lost."""
        for job in self.active:
            while job.channel.inbox and not job.is_lost:
                try:
                    message = protocol.decode(job.channel.inbox.popleft()[1])
                except msgspec.DecodeError as error:
                    text = f"the run cannot decode this job's message: {error}"
                    message = RemoteError(text, IslandsError.exit_status)
                yield job, message
            if job.channel.silence_seconds > SILENCE_TIMEOUT_SECONDS:
                job.is_lost = True
                text = (
                    f"the run dropped this job, which was silent for {SILENCE_TIMEOUT_SECONDS:g} s"
                )
                job.error = job.error or RemoteError(text, IslandsError.exit_status)

    def close(self) -> None:
        """Shut down all jobs."""
        jobs, self.active, self._waiting = self.active + self._waiting, [], []
        for job in jobs:
            job.shut_down("the run has ended")
