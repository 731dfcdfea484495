"""Runs the intervals of a replay on all ranks of a job."""

import time

from islands.loading.event_tables import get_replay_dtypes
from islands.log_replay.executor import ROW_FLUSH_INTERVAL_SECONDS, LogInterval, check_interruption
from islands.log_replay.observers import ReplayObserver
from islands.log_replay.verifier import ReplayMismatch
from islands.model.checkpoint import Checkpoint
from islands.model.events import unpack_rows
from islands.runtime.coordinator import Coordinator
from islands.runtime.snapshot import PendingCheckpoint

# The time between snapshots while rank 0 is idle, when the other ranks may have finished too.
IDLE_SNAPSHOT_INTERVAL_SECONDS = 0.02


class DistributedExecutor:
    """An `IntervalExecutor` that detects the end of an interval by taking repeated snapshots."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def run_interval(
        self, interval: LogInterval, observer: ReplayObserver
    ) -> tuple[Checkpoint, list[ReplayMismatch]]:
        coordinator = self._coordinator
        coordinator.start_ranks(
            interval.components, interval.seed, interval.start_state, select_log=interval.select_log
        )
        while not self._collect_snapshots(interval, observer, is_final=False).is_quiescent:
            self._run_until_next_snapshot()
            check_interruption(coordinator.stop_reason)
        pending = self._collect_snapshots(interval, observer, is_final=True)
        mismatches = [
            mismatch for snapshot in pending.snapshots.values() for mismatch in snapshot.mismatches
        ]
        return pending.assemble_checkpoint(), mismatches

    def _run_until_next_snapshot(self) -> None:
        start_time = time.monotonic()
        while (scheduler := self._coordinator.scheduler) and time.monotonic() - start_time < (
            IDLE_SNAPSHOT_INTERVAL_SECONDS if scheduler.is_idle else ROW_FLUSH_INTERVAL_SECONDS
        ):
            self._coordinator.run_step()

    def _collect_snapshots(
        self, interval: LogInterval, observer: ReplayObserver, is_final: bool
    ) -> PendingCheckpoint:
        self._coordinator.request_checkpoint(is_final)
        while not (pending := self._coordinator.poll_checkpoint()):
            self._coordinator.run_step()
        rows = unpack_rows(pending.list_row_batches(), get_replay_dtypes(interval.components))
        observer.on_rows(rows, interval.checkpoint)
        return pending
