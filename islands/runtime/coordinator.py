"""Rank 0's side of the protocol: it starts the ranks from a checkpoint, and collects new ones."""

import itertools
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Set

from islands.errors import IslandsError
from islands.loading.components import ExperimentComponents
from islands.log_replay.verifier import PartitionLog
from islands.model import termination
from islands.model.checkpoint import Checkpoint
from islands.model.events import PackedRows
from islands.model.island import IslandState
from islands.model.messages import OOOPSE
from islands.model.progress import ProgressCounters, sum_counters
from islands.model.scheduler import Partition
from islands.remote_error import RemoteError
from islands.runtime.event_loop import RankEventLoop
from islands.runtime.experiment_transfer import encode_experiment
from islands.runtime.join.server import JoinedJob, JoinRegistry
from islands.runtime.lifecycle import run_root_and_workers
from islands.runtime.protocol import (
    ControlMessage,
    InFlightMessage,
    LogFlush,
    ProbeRequest,
    ProbeResult,
    ProgressUpdate,
    RankReady,
    RankTiming,
    Shutdown,
    Snapshot,
    SnapshotRequest,
    StartRequest,
    StopRequest,
    encode,
)
from islands.runtime.snapshot import PendingCheckpoint
from islands.runtime.transport import Transport

# A rank that does not answer a snapshot request within this time is considered hung.
SNAPSHOT_TIMEOUT_SECONDS = 120


class Coordinator(RankEventLoop):
    """Rank 0's event loop. It runs islands and the Ooopse, and directs the other ranks.

    Attributes:
        pending_checkpoint: The checkpoint that is being collected, if any.
        joined_jobs: The other jobs that contribute ranks to the run.
        stop_reason: The reason of the first `StopRequest` from a rank of this job, or "".
    """

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self.pending_checkpoint: PendingCheckpoint | None = None
        self.joined_jobs = JoinRegistry(first_rank=self.size)
        self.stop_reason = ""
        self._hostname_by_rank = {0: socket.gethostname()}
        self._probe_results: dict[int, ProbeResult | None] = {}
        self._counters_by_rank: dict[int, ProgressCounters] = {}
        self._start_state = Checkpoint()
        self._is_reproducible = False
        self._is_replay = False
        # By rank: the rows that arrived ahead of its next snapshot, and the states to record for
        # its islands if it fails.
        self._row_batches: dict[int, list[PackedRows]] = defaultdict(list)
        self._lost_states: dict[int, list[IslandState]] = {}

    @property
    def ranks(self) -> list[int]:
        """The ranks of this job and of the joined jobs."""
        return [*range(self.size), *self.joined_jobs.ranks]

    @property
    def outcome(self) -> str:
        """The Ooopse's current `OoopseState.outcome`."""
        ooopse = self.scheduler.ooopse if self.scheduler else None
        return ooopse.state.outcome if ooopse else ""

    def collect_hostnames(self) -> list[str]:
        """Wait until every rank has started, and return the sorted names of their hosts."""
        while len(self._hostname_by_rank) < self.size:
            self.run_step()
        joined = (name for job in self.joined_jobs.active for name in job.request.hostnames)
        return sorted({*self._hostname_by_rank.values(), *joined})

    def probe_hosts(self, components: ExperimentComponents, request: ProbeRequest) -> bool:
        """Send `request` to one rank of each other host. Return whether there is such a host."""
        self.collect_hostnames()
        lowest_rank_by_hostname = {
            name: rank for rank, name in sorted(self._hostname_by_rank.items(), reverse=True)
        }
        self._probe_results = dict.fromkeys(set(lowest_rank_by_hostname.values()) - {0})
        if self._probe_results:
            self._distribute_components(components)
        for rank in self._probe_results:
            self.send_message(rank, request)
        return bool(self._probe_results)

    def collect_probe_results(self) -> dict[str, ProbeResult]:
        """Wait for the replies to `probe_hosts`, and return them by host name."""
        while not all(self._probe_results.values()):
            self.run_step()
        return {
            self._hostname_by_rank[rank]: result
            for rank, result in self._probe_results.items()
            if result
        }

    def start_ranks(
        self,
        components: ExperimentComponents,
        seed: int,
        state: Checkpoint,
        *,
        is_reproducible: bool = False,
        run_seconds: float = 0.0,
        select_log: Callable[[Set[int]], PartitionLog] | None = None,
    ) -> None:
        """Divide a checkpoint among the ranks, and start them.

        Args:
            components: The experiment.
            seed: The run's seed.
            state: The checkpoint to start from.
            is_reproducible: Whether the results must not depend on timing.
            run_seconds: The run's elapsed time at `state`.
            select_log: In a replay, returns the log for a partition's addresses.
        """
        rank_by_address = self._assign_ranks(state)
        partitions = {rank: Partition([], None, []) for rank in self.ranks}
        partitions[0].ooopse = state.ooopse
        for island in state.islands:
            partitions[rank_by_address[island.number]].islands.append(island)
        for message in state.in_flight_messages:
            partitions[rank_by_address[message.target]].messages.append(message)
        # Rank 0 relays all messages to and from joined jobs.
        primary_routes = {
            address: rank for address, rank in rank_by_address.items() if rank < self.size
        }
        self._distribute_components(components)
        self._start_state, self._counters_by_rank = state, {}
        self._is_reproducible, self._is_replay = is_reproducible, select_log is not None
        for rank, partition in partitions.items():
            routes = rank_by_address if rank == 0 else primary_routes if rank < self.size else {}
            self._lost_states[rank] = [island.to_lost() for island in partition.islands]
            request = StartRequest(
                snapshot_number=self.snapshot_number + 1,
                rank=rank,
                primary_rank_count=self.size,
                seed=seed,
                is_reproducible=is_reproducible,
                run_seconds=run_seconds,
                rank_by_island=routes,
                partition=partition,
                replay_log=select_log(partition.addresses) if select_log else None,
            )
            self.send_message(rank, request)
        while not self.scheduler:
            self.run_step()

    def request_checkpoint(self, is_final: bool) -> None:
        """Ask every rank for a snapshot. With `is_final`, the ranks then stop their islands."""
        self.pending_checkpoint = PendingCheckpoint(self._start_state, is_final)
        request = SnapshotRequest(self.snapshot_number + 1, is_final)
        for rank in self.ranks[1:]:
            self.send_message(rank, request)
        self.handle_message(request)

    def poll_checkpoint(self) -> PendingCheckpoint | None:
        """Return the requested checkpoint once it is complete.

        If a joined job has failed, a checkpoint that is not final is abandoned.

        Raises:
            IslandsError: If a rank of this job exceeds `SNAPSHOT_TIMEOUT_SECONDS`.
        """
        if not (pending := self.pending_checkpoint):
            return None
        lost_ranks = self.joined_jobs.lost_ranks
        missing_ranks = set(self.ranks) - lost_ranks - pending.snapshots.keys()
        if missing_ranks or not pending.has_all_messages(lost_ranks):
            if time.monotonic() - pending.request_time > SNAPSHOT_TIMEOUT_SECONDS:
                self._handle_snapshot_timeout(missing_ranks, pending)
            return None
        self.pending_checkpoint = None
        if lost_ranks and not pending.is_final:
            # Only the last checkpoint of a phase can omit a rank. The rows are kept for that one.
            for rank, snapshot in pending.snapshots.items():
                self._row_batches[rank][:0] = snapshot.row_batches
            return None
        for rank in lost_ranks:
            batches = pending.snapshots[rank].row_batches if rank in pending.snapshots else []
            pending.snapshots[rank] = Snapshot(
                rank=rank,
                partition=Partition(self._lost_states[rank], None, []),
                row_batches=batches + self._row_batches.pop(rank, []),
                in_flight_counts={},
                timing=RankTiming(),
                is_idle=True,
                mismatches=[],
            )
        return pending

    def get_counters(self) -> ProgressCounters:
        """Return the run's totals according to the ranks' latest progress updates."""
        state = self._start_state
        if len(self._counters_by_rank) < len(self.ranks):
            return state.get_counters()
        reported = ProgressCounters(best_individual=state.ooopse.best_individual)
        return sum_counters([reported, state.removed_counters, *self._counters_by_rank.values()])

    def shut_down_workers(self, shutdown: Shutdown) -> None:
        """Stop this rank's islands, and send `shutdown` to the other ranks of this job."""
        self.stop_islands()
        for rank in range(1, self.transport.size):
            self.send_message(rank, shutdown)
        self.set_components(None)

    def is_search_over(self) -> bool:
        # A replay ends where its log does.
        if not self.scheduler or not self.scheduler.ooopse or self._is_replay:
            return False
        state = self.scheduler.ooopse.state
        return termination.is_search_over(
            len(state.active_islands), state.outcome, self._is_reproducible
        )

    def run_step(self) -> None:
        for job, message in self.joined_jobs.receive_messages():
            self._handle_joined_message(job, message)
        super().run_step()

    def send_message(self, rank: int, message: ControlMessage) -> None:
        if rank >= self.size:
            self.joined_jobs.send_bytes(rank, encode(message))
        else:
            super().send_message(rank, message)

    def handle_message(self, message: ControlMessage) -> None:
        match message:
            case ProgressUpdate(rank, counters):
                self._counters_by_rank[rank] = counters
            case RankReady(rank, hostname):
                self._hostname_by_rank[rank] = hostname
            case ProbeResult(rank):
                self._probe_results[rank] = message
            case LogFlush(rank, lost_states, rows):
                self._lost_states[rank] = lost_states
                self._row_batches[rank].append(rows)
            case Snapshot(rank, partition) if self.pending_checkpoint:
                self._lost_states[rank] = [island.to_lost() for island in partition.islands]
                message.row_batches[:0] = self._row_batches.pop(rank, [])
                self.pending_checkpoint.snapshots[rank] = message
            case InFlightMessage() if self.pending_checkpoint:
                self.pending_checkpoint.in_flight_messages.append(message)
            case StopRequest(reason):
                self.stop_reason = self.stop_reason or reason
            case RemoteError():
                raise message.to_exception()
            case _:
                super().handle_message(message)

    def _handle_joined_message(self, job: JoinedJob, message: ControlMessage) -> None:
        """A stop request or an error from a joined job ends that job, and not the run."""
        match message:
            case StopRequest():
                job.is_leaving = True
            case RemoteError():
                job.is_lost, job.error = True, message
            case _:
                self.handle_message(message)

    def _distribute_components(self, components: ExperimentComponents) -> None:
        if components is not self.components and self.size > 1:
            for data in encode_experiment(components.experiment):
                while self.transport.is_sending:
                    self.run_step()
                    # Keep the poll interval short: waiting for a chunk's delivery is not idleness.
                    self._last_busy_time = time.perf_counter()
                for rank in range(1, self.size):
                    self.transport.send(rank, data)
        self.set_components(components)

    def _assign_ranks(self, state: Checkpoint) -> dict[int, int]:
        """Return the rank of the Ooopse and of each island."""
        rank_by_address = {OOOPSE: 0}
        for job in self.joined_jobs.active:
            rank_by_address.update(zip(job.islands, itertools.cycle(job.ranks), strict=False))
        numbers = [
            island.number for island in state.islands if island.number not in rank_by_address
        ]
        # Rank 0 also runs the Ooopse, so it is the last to get an extra island.
        first_rank = 1 if len(numbers) > self.size else 0
        return rank_by_address | {
            number: index % self.size for index, number in enumerate(numbers, first_rank)
        }

    def _handle_snapshot_timeout(self, missing_ranks: set[int], pending: PendingCheckpoint) -> None:
        """Drop the joined jobs that have not answered. A hung rank of this job is fatal."""
        timeout = f"within {SNAPSHOT_TIMEOUT_SECONDS} s"
        if not missing_ranks:
            raise IslandsError(f"a message between ranks was not received {timeout}")
        if (rank := min(missing_ranks)) < self.size:
            hostname = self._hostname_by_rank.get(rank, "an unknown host")
            raise IslandsError(f"rank {rank} on {hostname} sent no snapshot {timeout}")
        for rank in missing_ranks:
            self.joined_jobs.get_job(rank).is_lost = True
        pending.request_time = time.monotonic()


def run_collective(
    run_root: Callable[[Coordinator], str], transport: Transport | None = None
) -> str:
    """Call `run_root` on rank 0, while the other ranks run event loops.

    Every rank must call this. See `run_root_and_workers` for the result and the exceptions.
    """
    return run_root_and_workers(Coordinator, run_root, _run_worker, transport)


def _run_worker(transport: Transport) -> Shutdown:
    event_loop = RankEventLoop(transport)
    event_loop.send_message(0, RankReady(transport.rank, socket.gethostname()))
    return event_loop.run_until_shutdown()
