"""The messages that ranks exchange. They are encoded as typed MessagePack, never as pickles."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from islands.config.experiment import Experiment
from islands.evaluation.consistency import Probe
from islands.log_replay.verifier import PartitionLog, ReplayMismatch
from islands.model.events import PackedRows
from islands.model.island import IslandState
from islands.model.messages import Message
from islands.model.progress import ProgressCounters
from islands.model.scheduler import Partition
from islands.remote_error import RemoteError

# Increment this when the tag or the fields of a message change. `islands join` connects jobs that
# may run different releases, and both sides reject another version. Release 0.2.0 has version 1.
PROTOCOL_VERSION = 2


class TaggedMessage(Struct, array_like=True):
    """The base class of messages. Each names its own tag, so that renaming a class is safe."""


class RoutedMessage(TaggedMessage, tag="routed"):
    """A message of the model on its way to another rank.

    Attributes:
        snapshot_number: The sender's snapshot number when it sent the message.
        link_id: The rank of the joined job at one end of this hop, or 0 within the primary job.
            Messages are counted by link, so that a failed job's can be left out.
    """

    snapshot_number: int
    link_id: int
    message: Message


class ExperimentHeader(TaggedMessage, tag="experiment"):
    """The experiment for subsequent requests, without its files. `FileChunk` messages follow."""

    experiment: Experiment


class FileChunk(TaggedMessage, tag="file"):
    """The next part of an input file, or of its entry `parsed_key` in `Experiment.parsed_files`."""

    name: str
    parsed_key: str | None
    data: bytes


class StartRequest(TaggedMessage, tag="start"):
    """Tells a rank to run a partition.

    Attributes:
        snapshot_number: The number that the partition's state counts as.
        rank: The receiver's rank in the run. For a joined job it is not the MPI rank.
        primary_rank_count: The size of the primary job. Ranks of joined jobs are numbered above.
        seed: The run's seed.
        is_reproducible: Whether to use `DeterministicPolicy`.
        run_seconds: The run's elapsed time so far.
        rank_by_island: Where to send each island's messages. The default is rank 0.
        partition: The state to start from.
        replay_log: The log to follow, in a replay.
    """

    snapshot_number: int
    rank: int
    primary_rank_count: int
    seed: int
    is_reproducible: bool
    run_seconds: float
    rank_by_island: dict[int, int]
    partition: Partition
    replay_log: PartitionLog | None


class RankReady(TaggedMessage, tag="ready"):
    """A rank's first message to rank 0."""

    rank: int
    hostname: str


class ProbeRequest(TaggedMessage, tag="probe"):
    """Tells a rank to run the startup checks on its host, and to score these genomes."""

    genomes: list[bytes]
    timeout_seconds: float


class ProbeResult(TaggedMessage, tag="probe_result"):
    """The scores of the requested genomes, in order. Those not scored in time are omitted."""

    rank: int
    probes: list[Probe]
    evaluation_count: int


class SnapshotRequest(TaggedMessage, tag="snapshot_request"):
    """Tells a rank to take a snapshot, unless it already has, and then to stop if `is_final`."""

    snapshot_number: int
    is_final: bool


class RankTiming(Struct, array_like=True):
    """A rank's use of time since its last snapshot, and its work in the problem's `work_unit`."""

    search_seconds: float = 0.0
    wait_seconds: float = 0.0
    total_seconds: float = 0.0
    work_count: int = 0


class Snapshot(TaggedMessage, tag="snapshot"):
    """One rank's contribution to a checkpoint.

    Attributes:
        row_batches: The rows logged since its last snapshot.
        in_flight_counts: By link id, the routed messages sent minus those received.
        is_idle: Whether the rank can do nothing until it receives a message.
        mismatches: In a replay, the differences from the log. Empty unless `is_idle`.
    """

    rank: int
    partition: Partition
    row_batches: list[PackedRows]
    in_flight_counts: dict[int, int]
    timing: RankTiming
    is_idle: bool
    mismatches: list[ReplayMismatch]


class InFlightMessage(TaggedMessage, tag="in_flight"):
    """A copy of a message sent before its sender's snapshot, and received after its receiver's."""

    link_id: int
    message: Message


class LogFlush(TaggedMessage, tag="log_flush"):
    """Precedes each routed message from a joined job, so that the run replays if that job fails.

    Attributes:
        lost_states: The states to record for the rank's islands if it fails.
        rows: The rows logged since the last flush or snapshot.
    """

    rank: int
    lost_states: list[IslandState]
    rows: PackedRows


class ProgressUpdate(TaggedMessage, tag="progress"):
    """A rank's counters between checkpoints. They are only displayed."""

    rank: int
    counters: ProgressCounters


class StopRequest(TaggedMessage, tag="stop"):
    """Asks rank 0 to end the job or, from a joined job, to let that job leave."""

    reason: str


class Shutdown(TaggedMessage, tag="Dismissal"):
    """Ends a rank's event loop, with the result of the job or the error that ended it.

    As with `RemoteError`, the tag and the fields are the same in every protocol version.
    """

    result: str
    error: RemoteError | None

    def get_result(self) -> str:
        """Return the result, or raise the error."""
        if self.error:
            raise self.error.to_exception()
        return self.result


ControlMessage = (
    RoutedMessage
    | ExperimentHeader
    | FileChunk
    | StartRequest
    | RankReady
    | ProbeRequest
    | ProbeResult
    | SnapshotRequest
    | Snapshot
    | InFlightMessage
    | LogFlush
    | ProgressUpdate
    | StopRequest
    | RemoteError
    | Shutdown
)

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(ControlMessage).decode


def serialize_error(error: BaseException, rank: int) -> RemoteError:
    """Return the form of an exception that `rank` sends to other ranks."""
    return RemoteError.from_exception(error, f"rank {rank}", is_remote=rank != 0)


def copy_message(message: ControlMessage) -> ControlMessage:
    """Return a copy that shares no mutable state with running islands."""
    if not isinstance(message, Snapshot):
        return decode(encode(message))
    # Search states are large, and are copies already.
    islands = message.partition.islands
    partition = replace(
        message.partition, islands=[replace(island, search_state=None) for island in islands]
    )
    copy = msgspec.msgpack.decode(encode(replace(message, partition=partition)), type=Snapshot)
    for island, original in zip(copy.partition.islands, islands, strict=True):
        island.search_state = original.search_state
    return copy
