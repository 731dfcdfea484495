"""The messages between a rank and its worker process.

The rank first sends the Experiment, and then requests, one at a time. Each message gets one reply.
Evaluation results are not messages: the worker appends them to a SharedResultBuffer.
"""

import msgspec
from msgspec import Struct

from islands.individual import SearchState
from islands.remote_error import RemoteError


class WorkerRequest(Struct, tag=True, array_like=True):
    """The fields that all requests have."""

    # The current size in bytes of the shared memory.
    buffer_size: int
    halts_when_solved: bool
    # In a replay, the evaluations that timed out in the original run. Otherwise None.
    forced_timeout_ids: set[int] | None


class EvaluateRequest(WorkerRequest):
    """Evaluate the individuals in these rows of a population."""

    is_held_out: bool
    records: memoryview
    genomes: memoryview


class AdvanceRequest(WorkerRequest):
    """Run `advance(count, limit)` on the replica of the island's search loop."""

    count: int
    limit: int
    # None if the replica is already synchronised.
    state: SearchState | None


class Ready(Struct, tag=True, array_like=True):
    """The reply to the Experiment: the user's code is loaded."""

    supports_replica: bool
    # The local source files that were discovered only by importing the code.
    new_files: dict[str, bytes]


class Completed(Struct, tag=True, array_like=True):
    """The reply to a request: all its results are in the buffer."""

    elapsed_seconds: float


WorkerReply = Ready | Completed | RemoteError

encode_message = msgspec.msgpack.encode
decode_request = msgspec.msgpack.Decoder(EvaluateRequest | AdvanceRequest).decode
decode_reply = msgspec.msgpack.Decoder(WorkerReply).decode
