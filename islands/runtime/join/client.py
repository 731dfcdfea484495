"""The joined job's side of `islands join`: its ranks work for the rank 0 of a live run."""

import contextlib
import math
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from islands import signals
from islands._native.core.evaluator import EvaluationCancelled
from islands._native.core.search_loop import ISLAND_LIMIT
from islands.archive.channel import FileChannel
from islands.archive.checkpoints import read_checkpoint
from islands.archive.filesystem import write_atomically
from islands.archive.live import LiveDirectory
from islands.archive.reader import Archive, open_latest, open_uncached
from islands.config.experiment import Experiment
from islands.errors import InputError, IslandsError
from islands.loading.components import ExperimentComponents
from islands.loading.stored import load_runnable_experiment
from islands.remote_error import RemoteError
from islands.runtime import protocol
from islands.runtime.coordinator import Coordinator
from islands.runtime.event_loop import RankEventLoop
from islands.runtime.experiment_transfer import encode_experiment
from islands.runtime.join.server import REQUEST_FILE_NAME, SILENCE_TIMEOUT_SECONDS, JoinRequest
from islands.runtime.protocol import (
    PROTOCOL_VERSION,
    ExperimentHeader,
    FileChunk,
    Shutdown,
    StartRequest,
    StopRequest,
)
from islands.runtime.run_metadata import PROTOCOL_VERSION_KEY
from islands.runtime.transport import Transport
from islands.runtime.verification import ScoreVerifier

# The time between checks of whether this job should leave, or the run has ended.
STATUS_CHECK_INTERVAL_SECONDS = 0.5


def join_run(
    coordinator: Coordinator,
    run_directory: Path,
    island_count: int | None,
    time_limit_seconds: float | None,
    trust_code: bool,
) -> str:
    """Run islands for a live run, until it ends or this job is stopped.

    Args:
        coordinator: This job's rank 0.
        run_directory: The live run.
        island_count: The number of islands to add. None means one per rank.
        time_limit_seconds: The time after which this job leaves.
        trust_code: Whether to run Python source that is stored in the archive.

    Returns:
        A phrase that says why this job ended.

    Raises:
        InputError: If the run cannot be joined, or this job computes different scores.
        IslandsError: If the connection to the run is lost, or a rank of this job fails.
    """
    request = JoinRequest(
        rank_count=coordinator.size,
        island_count=coordinator.size if island_count is None else island_count,
        hostnames=coordinator.collect_hostnames(),
        protocol_version=PROTOCOL_VERSION,
    )
    if not 1 <= request.island_count <= ISLAND_LIMIT:
        raise InputError(f"the islands must number from 1 to {ISLAND_LIMIT}, not {island_count}")
    with open_uncached(run_directory) as archive:
        _require_joinable(archive)
        experiment = load_runnable_experiment(archive, archive.metadata.phases[-1], trust_code)
        components = ExperimentComponents(experiment)
        _require_same_versions(archive, components)
    components.run_startup_checks()
    deadline = time.monotonic() + (time_limit_seconds or math.inf)
    try:
        _verify_scores(coordinator, archive.absolute_path, components, deadline)
    except EvaluationCancelled:
        return "this job ended before it had joined"
    channel = _send_request(archive, request)
    try:
        transport = RelayTransport(coordinator.transport, channel, components.experiment, deadline)
        return RankEventLoop(transport).run_until_shutdown().get_result()
    finally:
        channel.close()
        shutil.rmtree(channel.directory, ignore_errors=True)


def _require_joinable(archive: Archive) -> None:
    if (state := archive.get_status().state) != "running":
        raise InputError(
            f"{archive.path} is not running: its state is {state}. Use `islands resume`."
        )
    if archive.metadata.reproducible:
        raise InputError(
            f"{archive.path} is reproducible, and a joined job would make it depend on timing"
        )


def _require_same_versions(archive: Archive, components: ExperimentComponents) -> None:
    phase = archive.metadata.phases[-1]
    if phase.component_versions != components.versions or phase.package_versions.get(
        PROTOCOL_VERSION_KEY
    ) != str(PROTOCOL_VERSION):
        raise InputError(
            f"{archive.path} runs on Islands {phase.package_versions['islands']}. "
            "Join with that release."
        )


def _verify_scores(
    coordinator: Coordinator, run_directory: Path, components: ExperimentComponents, deadline: float
) -> None:
    """Raise InputError unless this job's hosts compute the scores that the run has stored."""
    if not components.problem.runs_user_code:
        return
    # This requests a new checkpoint, since the first checkpoint of a run holds no scores.
    with open_latest(run_directory) as archive, contextlib.closing(components.problem):
        best = read_checkpoint(archive, kind=components.kind).get_best_individual()
        verifier = ScoreVerifier(components, deadline)
        verifier.verify_job(coordinator, archive, best, archive.metadata.seed)


def _send_request(archive: Archive, request: JoinRequest) -> FileChannel:
    """Write the request in a new directory, notify the run, and return the channel to it."""
    assert archive.manifest
    live = LiveDirectory(archive.absolute_path)
    directory = live.join_directory / os.urandom(6).hex()
    try:
        live.join_directory.mkdir(exist_ok=True)
        directory.mkdir()
        write_atomically(directory / REQUEST_FILE_NAME, msgspec.json.encode(request))
        live.send_request(archive.manifest.owner, "join")
    except OSError as error:
        raise InputError(f"cannot write to {archive.path}: {error.strerror}") from None
    return FileChannel(directory, "guest")


class RelayTransport(Transport):
    """Connects a joined job's rank 0 to the primary job, and relays for the job's other ranks."""

    # It must differ from 0, so that messages for the primary job's rank 0 are not kept local.
    rank = -1

    def __init__(
        self,
        job_transport: Transport,
        channel: FileChannel,
        experiment: Experiment,
        deadline: float,
    ) -> None:
        self._job_transport = job_transport
        self._channel = channel
        self._experiment_messages = list(encode_experiment(experiment))
        self._deadline = deadline
        self._started_ranks: set[int] = set()
        self._next_check_time = 0.0

    def send(self, rank: int, data: bytes) -> None:
        self._channel.outbox.append((0, data))

    def receive(self) -> Iterator[bytes | bytearray]:
        for data in self._job_transport.receive():
            self.send(0, bytes(data))
        while self._channel.inbox:
            rank, received = self._channel.inbox.popleft()
            for data in self._filter_message(rank, received):
                if rank:
                    self._job_transport.send(rank, data)
                else:
                    yield data
        if time.monotonic() >= self._next_check_time and (shutdown := self._check_status()):
            yield protocol.encode(shutdown)

    def _filter_message(self, rank: int, data: bytes) -> Iterator[bytes]:
        """Give each rank the experiment that this job has checked, never one from the channel."""
        message = protocol.decode(data)
        if isinstance(message, StartRequest) and rank not in self._started_ranks:
            self._started_ranks.add(rank)
            yield from self._experiment_messages
            if len(self._started_ranks) == self._job_transport.size:
                self._experiment_messages = []
        if not isinstance(message, ExperimentHeader | FileChunk):
            yield data

    def _check_status(self) -> Shutdown | None:
        """Ask to leave if it is time. Return a `Shutdown` if the run can no longer send one."""
        self._next_check_time = time.monotonic() + STATUS_CHECK_INTERVAL_SECONDS
        if time.monotonic() >= self._deadline or signals.get_received_signal():
            self.send(0, protocol.encode(StopRequest("leaving")))
        directory = self._channel.directory
        if not directory.parent.exists():
            return Shutdown("the run has ended", None)
        if not directory.exists() or self._channel.silence_seconds > 2 * SILENCE_TIMEOUT_SECONDS:
            text = "the run no longer answers, or has dropped this job"
            return Shutdown("", RemoteError(text, IslandsError.exit_status))
        return None
