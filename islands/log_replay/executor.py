"""Executes one interval of a replay, from one checkpoint to the next."""

import contextlib
import time
from collections.abc import Set
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from islands import signals
from islands.archive.tables import OOOPSE_TABLES, RowsByTable
from islands.errors import IslandsError
from islands.loading.components import ExperimentComponents
from islands.loading.event_tables import get_replay_dtypes
from islands.log_replay.observers import ReplayObserver
from islands.log_replay.verifier import PartitionLog, ReplayMismatch, ReplayPolicy, ReplayVerifier
from islands.model.checkpoint import Checkpoint
from islands.model.events import unpack_rows
from islands.model.island import Island
from islands.model.messages import OOOPSE, Message
from islands.model.scheduler import IslandScheduler, Partition

# The time between two calls of `ReplayObserver.on_rows`.
ROW_FLUSH_INTERVAL_SECONDS = 0.5
# The longest wait for a worker process, before signals are checked again.
WORKER_TIMEOUT_SECONDS = 0.002


@dataclass(frozen=True)
class LogInterval:
    """The input of one interval of a replay.

    Attributes:
        checkpoint: The number of the checkpoint that ends the interval.
        components: The components of its phase.
        seed: The run's seed.
        start_state: The state of the previous checkpoint. An executor may modify it.
        rows: The rows that `checkpoint` committed.
        until_epoch: If set, each island stops when it has begun this epoch.
        logs_births: Whether to emit a row of `births` for each evaluation.
    """

    checkpoint: int
    components: ExperimentComponents
    seed: int
    start_state: Checkpoint
    rows: RowsByTable
    until_epoch: int | None
    logs_births: bool

    def select_log(self, addresses: Set[int]) -> PartitionLog:
        """Return the part of the log for the partition that has these addresses."""
        has_ooopse = OOOPSE in addresses
        known_islands = [island.number for island in self.start_state.islands]
        selected_rows = {}
        for table, rows in self.rows.items():
            if table in OOOPSE_TABLES:
                mask = np.full(len(rows), has_ooopse)
            else:
                # A row of an unknown island is corrupt. The Ooopse's partition reports it.
                is_unknown = ~np.isin(rows["island"], known_islands)
                mask = np.isin(rows["island"], list(addresses)) | (has_ooopse & is_unknown)
            selected_rows[table] = rows[mask].tobytes()
        return PartitionLog(selected_rows, self.until_epoch, self.logs_births)


class IntervalExecutor(Protocol):
    """Determines where a replay runs: `LocalExecutor`, or the runtime's `DistributedExecutor`."""

    def run_interval(
        self, interval: LogInterval, observer: ReplayObserver
    ) -> tuple[Checkpoint, list[ReplayMismatch]]:
        """Run until no island can proceed. Return the state reached, and all mismatches.

        Raises:
            IslandsError: If a signal or a stop request interrupts the replay.
        """


def check_interruption(stop_reason: str = "") -> None:
    """Raise IslandsError if there is a `stop_reason`, or if a signal has been caught."""
    if reason := stop_reason or signals.get_received_signal():
        raise IslandsError(f"the replay was interrupted by {reason}")


class LocalExecutor:
    """Runs all islands in the calling process, where an observer can inspect them."""

    def run_interval(
        self, interval: LogInterval, observer: ReplayObserver
    ) -> tuple[Checkpoint, list[ReplayMismatch]]:
        with contextlib.closing(_ObservedScheduler(interval, observer)) as scheduler:
            scheduler.run_until_idle()
            end = scheduler.save_partition()
        state = replace(
            interval.start_state,
            ooopse=end.ooopse,
            islands=end.islands,
            in_flight_messages=end.messages,
        )
        # Decoding turns integers in float fields into floats, as a live run's snapshots do.
        return Checkpoint.decode(state.encode()), scheduler.verifier.list_mismatches()


class _ObservedScheduler(IslandScheduler):
    def __init__(self, interval: LogInterval, observer: ReplayObserver) -> None:
        state, components = interval.start_state, interval.components
        partition = Partition(state.islands, state.ooopse, state.in_flight_messages)
        log = interval.select_log(partition.addresses)
        self.verifier = ReplayVerifier(log, get_replay_dtypes(components))
        self._observer = observer
        self._checkpoint = interval.checkpoint
        policy = ReplayPolicy(self.verifier)
        super().__init__(components, interval.seed, partition, policy, self.verifier)

    def run_until_idle(self) -> None:
        self._observer.on_islands_created(list(self.islands))
        flush_time = time.monotonic()
        while not self._observer.is_finished:
            self.process_reports()
            self.run_step()
            if self.is_idle:
                break
            if time.monotonic() - flush_time >= ROW_FLUSH_INTERVAL_SECONDS:
                self._flush_rows()
                flush_time = time.monotonic()
        self._flush_rows()

    def advance_island(self, island: Island, max_count: int) -> None:
        if not island.advance(self._observer.before_advance(island, max_count)):
            island.evaluator.wait(WORKER_TIMEOUT_SECONDS)
        self._observer.after_advance(island)

    def forward_message(self, message: Message) -> None:
        """Drop the message: this partition has every island, so its target has left the run."""

    def _flush_rows(self) -> None:
        rows = unpack_rows([self.verifier.take_rows()], self.verifier.dtypes)
        self._observer.on_rows(rows, self._checkpoint)
        check_interruption()
