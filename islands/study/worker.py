"""The loop that every rank of a study runs: wait for an assignment, and take part in its run."""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path

from islands import signals
from islands.config.experiment import Experiment
from islands.runtime.coordinator import Coordinator, run_collective
from islands.runtime.event_loop import MAX_POLL_INTERVAL_SECONDS, MIN_POLL_INTERVAL_SECONDS
from islands.runtime.lifecycle import run_root_and_workers
from islands.runtime.protocol import Shutdown, serialize_error
from islands.runtime.transport import Transport
from islands.study.multiplexer import Multiplexer, SubgroupTransport
from islands.study.protocol import (
    Assignment,
    DirectoryProbe,
    DirectoryProbeReply,
    TaskCompleted,
    TaskResult,
)

# An idle rank sleeps for this fraction of the time that it has been waiting.
POLL_BACKOFF_FRACTION = 1 / 8


class StudyWorker:
    """One rank of a study. On rank 0, the dispatcher runs in its callbacks."""

    def __init__(self, transport: Transport) -> None:
        self.rank, self.rank_count = transport.rank, transport.size
        self.multiplexer = Multiplexer(transport, self._handle_control_messages)
        # The experiments that this rank has received, by condition.
        self.experiments: dict[str, Experiment] = {}
        self.on_task_completed: Callable[[TaskCompleted], None] = lambda message: None
        self.on_poll: Callable[[], None] = lambda: None
        self._next_command: Assignment | Shutdown | None = None
        self._probe_replies: list[DirectoryProbeReply] = []

    def process_assignments(self) -> Shutdown:
        """Run assignments until a `Shutdown` arrives, and return it."""
        while isinstance(command := self._wait_for_command(), Assignment):
            result = self._run_assignment(command)
            message = TaskCompleted(command.channel, result, signals.get_received_signal())
            self.multiplexer.send_control_message(0, message)
        return command

    def shut_down_workers(self, shutdown: Shutdown) -> None:
        """On rank 0: send `shutdown` to every other rank."""
        for rank in range(1, self.rank_count):
            self.multiplexer.send_control_message(rank, shutdown)

    def list_hosts_without_access(self, path: Path) -> list[str]:
        """On rank 0: return the hosts of the ranks that cannot see `path`, or write beside it."""
        for rank in range(1, self.rank_count):
            self.multiplexer.send_control_message(rank, DirectoryProbe(str(path)))
        while len(self._probe_replies) < self.rank_count - 1:
            time.sleep(MAX_POLL_INTERVAL_SECONDS)
            self.multiplexer.poll()
        return sorted({reply.hostname for reply in self._probe_replies if not reply.is_shared})

    def _handle_control_messages(self) -> None:
        for message in self.multiplexer.drain_control_messages():
            match message:
                case TaskCompleted():
                    self.on_task_completed(message)
                case DirectoryProbe(path):
                    reply = DirectoryProbeReply(socket.gethostname(), _is_shared(Path(path)))
                    self.multiplexer.send_control_message(0, reply)
                case DirectoryProbeReply():
                    self._probe_replies.append(message)
                case _:
                    self._next_command = message
        self.on_poll()

    def _wait_for_command(self) -> Assignment | Shutdown:
        start_time = time.monotonic()
        while True:
            self.multiplexer.poll()
            command, self._next_command = self._next_command, None
            if command:
                return command
            interval = (time.monotonic() - start_time) * POLL_BACKOFF_FRACTION
            time.sleep(min(max(interval, MIN_POLL_INTERVAL_SECONDS), MAX_POLL_INTERVAL_SECONDS))

    def _run_assignment(self, assignment: Assignment) -> TaskResult | None:
        """Return the result on the run's root, and None on its other ranks."""
        transport = SubgroupTransport(self.multiplexer, assignment.channel, assignment.ranks)
        result = TaskResult()

        def run_root(coordinator: Coordinator) -> str:
            # Ranks that are never a root do not need the archive modules that this imports.
            from islands.study.replicate import run_replicate

            nonlocal result
            if assignment.experiment:
                self.experiments[assignment.condition] = assignment.experiment
            result = run_replicate(assignment, self.experiments[assignment.condition], coordinator)
            return ""

        try:
            run_collective(run_root, transport)
        except Exception as error:
            result = TaskResult(error=serialize_error(error, self.rank))
        return None if transport.rank else result


def _is_shared(probe_path: Path) -> bool:
    with contextlib.suppress(OSError):
        if not probe_path.exists():
            # Opening a directory makes an NFS client drop its negative cache entries.
            for directory in reversed(probe_path.parents):
                with contextlib.suppress(PermissionError):
                    os.scandir(directory).close()
        return probe_path.exists() and os.access(probe_path.parent, os.W_OK)
    return False


def run_study_collective(run_root: Callable[[StudyWorker], str]) -> str:
    """Call `run_root` on rank 0 while the other ranks process assignments.

    Every rank returns its result, or raises its error.
    """
    return run_root_and_workers(
        StudyWorker, run_root, lambda transport: StudyWorker(transport).process_assignments()
    )
