"""The messages between the root rank of a study and its workers."""

import msgspec
from msgspec import Struct

from islands.archive.metadata import Status
from islands.config.experiment import Experiment
from islands.remote_error import RemoteError
from islands.runtime.protocol import Shutdown, TaggedMessage
from islands.study.record import ConditionRecord


class Assignment(TaggedMessage, tag="assignment"):
    """Tells a rank to take part in one run."""

    # Identifies this assignment, and the messages of its run.
    channel: int
    # The ranks that share the run. The first is its root.
    ranks: list[int]
    run_directory: str
    seed: int
    island_count: int
    condition: str
    record: ConditionRecord
    # Whether a failed start-up check rejects the condition's file instead of failing the run.
    has_swept_file: bool
    # Sent only to the run's root, and only the first time that it needs the condition.
    experiment: Experiment | None = None


class TaskResult(Struct):
    """The outcome of an assignment. No field is set if another job is doing the run."""

    status: Status | None = None
    error: RemoteError | None = None
    # Why the problem does not accept the swept file.
    rejection: str = ""


class TaskCompleted(TaggedMessage, tag="task_completed"):
    """Reports that a rank has finished its assignment, and is idle."""

    channel: int
    # Only the run's root sends a result.
    result: TaskResult | None
    # The name of the stop signal that the rank has received, if any.
    signal: str


class DirectoryProbe(TaggedMessage, tag="directory_probe"):
    """Asks a rank whether it shares the directory in which rank 0 has created the file `path`."""

    path: str


class DirectoryProbeReply(TaggedMessage, tag="directory_probe_reply"):
    """Answers a `DirectoryProbe`."""

    hostname: str
    is_shared: bool


StudyMessage = Assignment | TaskCompleted | DirectoryProbe | DirectoryProbeReply | Shutdown
decode_message = msgspec.msgpack.Decoder(StudyMessage).decode
