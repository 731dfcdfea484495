"""The loop that every rank runs: schedule islands, route their messages, and take snapshots.

A checkpoint is taken without pausing the run, by the Lai-Yang snapshot algorithm with Mattern's
message counting. Each routed message carries its sender's snapshot number, and a rank takes its own
snapshot before it accepts a higher number. A message with a lower number was in flight, and is
copied to rank 0. The counts of sent and received messages tell rank 0 when it has all such copies.
"""

import socket
import time
from collections import Counter, deque

from islands import launcher, signals
from islands._native.core.evaluator import EvaluationCancelled
from islands.errors import IslandsError
from islands.evaluation.consistency import ConsistencyChecker
from islands.loading.components import ExperimentComponents
from islands.model.messages import Message
from islands.runtime import protocol
from islands.runtime.experiment_transfer import ExperimentAssembler
from islands.runtime.protocol import (
    ControlMessage,
    ExperimentHeader,
    FileChunk,
    InFlightMessage,
    LogFlush,
    ProbeRequest,
    ProbeResult,
    ProgressUpdate,
    RoutedMessage,
    Shutdown,
    Snapshot,
    SnapshotRequest,
    StartRequest,
    StopRequest,
    serialize_error,
)
from islands.runtime.rank_scheduler import RankScheduler
from islands.runtime.transport import Transport

MIN_POLL_INTERVAL_SECONDS = 2e-5
MAX_POLL_INTERVAL_SECONDS = 0.05
# On an oversubscribed host, the minimum poll interval for each other rank on the same core.
POLL_INTERVAL_SECONDS_PER_SHARED_RANK = 0.0015
# The limit on progress updates from all ranks together.
MAX_UPDATES_PER_SECOND = 256
MIN_UPDATE_INTERVAL_SECONDS = 0.08


class RankEventLoop:
    """Executes rank 0's requests on one rank.

    Attributes:
        rank: The rank within the run. In a joined job it is not the MPI rank.
        size: The number of ranks of the primary job, which is the one that writes the run.
        components: The current experiment, once it has been received.
        scheduler: The rank's islands, while they run.
        snapshot_number: The number of the rank's last snapshot or start.
    """

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.rank, self.size = transport.rank, transport.size
        self.components: ExperimentComponents | None = None
        self.scheduler: RankScheduler | None = None
        self.snapshot_number = 0
        self._shutdown: Shutdown | None = None
        self._assembler = ExperimentAssembler()
        self._rank_by_island: dict[int, int] = {}
        self._in_flight_counts: Counter[int] = Counter()
        self._inbox: deque[ControlMessage] = deque()
        # Messages from ranks that have started, received before this rank's own start request.
        self._early_messages: list[RoutedMessage] = []
        self._last_busy_time = time.perf_counter()
        # Polling cost grows with the rank count, and delays other ranks on the same core.
        other_ranks_per_core = launcher.get_ranks_per_core() - 1 if transport.rank > 0 else 0
        self._min_poll_interval = max(
            MIN_POLL_INTERVAL_SECONDS * min(transport.size, 64),
            POLL_INTERVAL_SECONDS_PER_SHARED_RANK * other_ranks_per_core,
        )
        self._next_update_time = 0.0
        self._has_requested_stop = False

    def run_until_shutdown(self) -> Shutdown:
        """Run steps until rank 0 sends `Shutdown`, and return it. Exceptions go to rank 0."""
        while not self._shutdown:
            try:
                self.run_step()
            except (Exception, SystemExit) as error:
                self.stop_islands()
                self.send_message(0, serialize_error(error, self.rank))
        self.stop_islands()
        self.set_components(None)
        return self._shutdown

    def run_step(self) -> None:
        """Handle the messages that have arrived, and then run one time slice or sleep."""
        self._inbox.extend(map(protocol.decode, self.transport.receive()))
        had_messages = bool(self._inbox)
        while self._inbox:
            self.handle_message(self._inbox.popleft())
        if scheduler := self.scheduler:
            scheduler.process_reports()
            if not scheduler.is_idle and not self.is_search_over():
                scheduler.run_step()
            self._send_updates(scheduler)
        now = time.perf_counter()
        if had_messages or (scheduler and not scheduler.is_idle):
            self._last_busy_time = now
        elif not self._inbox:
            # The sleep grows with the idle time, so it adds at most a third to any wait.
            interval = max((now - self._last_busy_time) / 3, self._min_poll_interval)
            time.sleep(min(interval, MAX_POLL_INTERVAL_SECONDS))
            if scheduler:
                scheduler.timing.wait_seconds += time.perf_counter() - now

    def is_search_over(self) -> bool:
        """Return whether the islands should stop. Only rank 0 can know that."""
        return False

    def send_message(self, rank: int, message: ControlMessage) -> None:
        """Send a message without blocking. A rank may send to itself."""
        if rank != self.transport.rank:
            self.transport.send(rank, protocol.encode(message))
        else:
            self._inbox.append(protocol.copy_message(message))

    def handle_message(self, message: ControlMessage) -> None:
        """Act on one received message."""
        match message:
            case RoutedMessage():
                self._receive_routed_message(message)
            case SnapshotRequest(snapshot_number, is_final):
                if snapshot_number > self.snapshot_number:
                    self._take_snapshot()
                if is_final:
                    self.stop_islands()
            case ExperimentHeader() | FileChunk():
                self._assembler.add_message(message)
            case ProbeRequest():
                self._probe_host(message)
            case StartRequest():
                self._start_islands(message)
            case Shutdown():
                self._shutdown = message

    def set_components(self, components: ExperimentComponents | None) -> None:
        """Replace the current experiment, and close the previous one's problem."""
        if self.components and self.components is not components:
            self.components.problem.close()
        self.components = components

    def stop_islands(self) -> None:
        """Discard the rank's islands, if it has any."""
        scheduler, self.scheduler = self.scheduler, None
        if scheduler:
            scheduler.close()

    def _get_current_components(self) -> ExperimentComponents:
        if experiment := self._assembler.take_experiment():
            self.set_components(ExperimentComponents(experiment))
        assert self.components
        return self.components

    def _probe_host(self, request: ProbeRequest) -> None:
        components = self._get_current_components()
        deadline = time.monotonic() + request.timeout_seconds
        checker = ConsistencyChecker(
            components.problem,
            lambda: time.monotonic() >= deadline or bool(signals.get_received_signal()),
        )
        try:
            components.run_startup_checks()
            probes = checker.compute_probes(request.genomes)
        except EvaluationCancelled:
            probes = []
        except IslandsError as error:
            raise type(error)(f"on host {socket.gethostname()}: {error}") from None
        self.send_message(0, ProbeResult(self.rank, probes, checker.evaluation_count))

    def _start_islands(self, request: StartRequest) -> None:
        components = self._get_current_components()
        self.snapshot_number = request.snapshot_number
        self.rank, self.size = request.rank, request.primary_rank_count
        self._rank_by_island = request.rank_by_island
        self._in_flight_counts = Counter()
        self.scheduler = RankScheduler(components, request, self._route_message)
        early_messages, self._early_messages = self._early_messages, []
        for message in early_messages:
            self._receive_routed_message(message)

    def _route_message(self, message: Message) -> None:
        target_rank = self._rank_by_island.get(message.target, 0)
        higher_rank = max(target_rank, self.rank)
        link_id = higher_rank if higher_rank >= self.size else 0
        if (scheduler := self.scheduler) and self.rank >= self.size:
            flush = LogFlush(self.rank, scheduler.get_lost_states(), scheduler.events.take_rows())
            self.send_message(0, flush)
        self._in_flight_counts[link_id] += 1
        self.send_message(target_rank, RoutedMessage(self.snapshot_number, link_id, message))

    def _receive_routed_message(self, routed: RoutedMessage) -> None:
        if routed.snapshot_number < self.snapshot_number:
            self.send_message(0, InFlightMessage(routed.link_id, routed.message))
        elif not self.scheduler:
            self._early_messages.append(routed)
            return
        elif routed.snapshot_number > self.snapshot_number:
            self._take_snapshot()
        self._in_flight_counts[routed.link_id] -= 1
        if self.scheduler:
            self.scheduler.deliver_message(routed.message)

    def _take_snapshot(self) -> None:
        self.snapshot_number += 1
        if scheduler := self.scheduler:
            snapshot = Snapshot(
                rank=self.rank,
                row_batches=[scheduler.events.take_rows()],
                timing=scheduler.take_timing(),
                partition=scheduler.save_partition(),
                in_flight_counts=dict(self._in_flight_counts),
                is_idle=scheduler.is_idle,
                mismatches=scheduler.list_mismatches(),
            )
            self.send_message(0, snapshot)

    def _send_updates(self, scheduler: RankScheduler) -> None:
        """Tell rank 0 of a caught signal and, periodically, of this rank's progress."""
        if (signal_name := signals.get_received_signal()) and not self._has_requested_stop:
            self._has_requested_stop = True
            self.send_message(0, StopRequest(signal_name))
        if (now := time.perf_counter()) >= self._next_update_time:
            interval = max(self.size / MAX_UPDATES_PER_SECOND, MIN_UPDATE_INTERVAL_SECONDS)
            self._next_update_time = now + interval
            self.send_message(0, ProgressUpdate(self.rank, scheduler.get_counters()))
