"""Collects the ranks' snapshots on rank 0, and assembles them into a checkpoint."""

import time
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from islands.model.checkpoint import Checkpoint
from islands.model.events import PackedRows
from islands.runtime.protocol import InFlightMessage, Snapshot


@dataclass
class PendingCheckpoint:
    """The replies to one `SnapshotRequest`.

    Attributes:
        start_state: The checkpoint that the ranks were started from.
        is_final: Whether the ranks stop after their snapshots.
        request_time: The `time.monotonic()` from which the timeout counts.
        snapshots: The snapshots received, by rank.
        in_flight_messages: The copies received of messages that were in flight.
    """

    start_state: Checkpoint
    is_final: bool
    request_time: float = field(default_factory=time.monotonic)
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    in_flight_messages: list[InFlightMessage] = field(default_factory=list)

    @property
    def is_quiescent(self) -> bool:
        """Whether every rank is idle and no message is in flight, so that none can proceed."""
        return not self.in_flight_messages and all(
            snapshot.is_idle for snapshot in self.snapshots.values()
        )

    def has_all_messages(self, lost_ranks: Set[int]) -> bool:
        """Return whether all messages in flight have arrived, except on links to `lost_ranks`."""
        missing_counts: Counter[int] = Counter()
        for snapshot in self.snapshots.values():
            missing_counts.update(snapshot.in_flight_counts)
        missing_counts.subtract(message.link_id for message in self.in_flight_messages)
        return not any(count for link, count in missing_counts.items() if link not in lost_ranks)

    def list_row_batches(self) -> list[PackedRows]:
        """Return the rows that the ranks have logged since the last checkpoint, in rank order."""
        return [
            batch for rank in sorted(self.snapshots) for batch in self.snapshots[rank].row_batches
        ]

    def assemble_checkpoint(self) -> Checkpoint:
        """Combine the complete set of snapshots into the run's state."""
        partitions = [snapshot.partition for snapshot in self.snapshots.values()]
        messages = [message for partition in partitions for message in partition.messages]
        checkpoint = replace(
            self.start_state,
            ooopse=next(partition.ooopse for partition in partitions if partition.ooopse),
            islands=[island for partition in partitions for island in partition.islands],
            in_flight_messages=messages + [copy.message for copy in self.in_flight_messages],
        )
        checkpoint.mark_islands_lost(
            {island.number for island in checkpoint.islands if island.is_lost}
        )
        return checkpoint
