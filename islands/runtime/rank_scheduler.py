"""Runs one rank's islands in time slices, and measures how the rank spends its time."""

import time
from collections.abc import Callable

from islands.loading.components import ExperimentComponents
from islands.loading.event_tables import get_replay_dtypes, get_stored_dtypes
from islands.log_replay.verifier import ReplayMismatch, ReplayPolicy, ReplayVerifier
from islands.model.events import EventBuffer
from islands.model.island import Island, IslandState
from islands.model.messages import Message
from islands.model.policies import AsynchronousPolicy, DeliveryPolicy, DeterministicPolicy
from islands.model.progress import ProgressCounters, sum_counters
from islands.model.scheduler import IslandScheduler
from islands.runtime.protocol import RankTiming, StartRequest

# The target time between two polls for messages. Less costs search time, and more delays replies.
SLICE_SECONDS = 0.002


class RankScheduler(IslandScheduler):
    """An `IslandScheduler` whose steps each take about `SLICE_SECONDS`."""

    def __init__(
        self,
        components: ExperimentComponents,
        request: StartRequest,
        send_message: Callable[[Message], None],
    ) -> None:
        self._send_message = send_message
        self.events: EventBuffer
        policy: DeliveryPolicy
        if request.replay_log:
            self.events = ReplayVerifier(request.replay_log, get_replay_dtypes(components))
            policy = ReplayPolicy(self.events)
        else:
            self.events = EventBuffer(get_stored_dtypes(components), self.get_run_seconds)
            policy = DeterministicPolicy() if request.is_reproducible else AsynchronousPolicy()
        super().__init__(components, request.seed, request.partition, policy, self.events)
        self.timing = RankTiming()
        self._slice_size = 1
        self._timing_start = time.perf_counter()
        self._clock_origin = self._timing_start - request.run_seconds

    def get_run_seconds(self) -> float:
        """Return the time that the run has spent searching, summed over its jobs."""
        return time.perf_counter() - self._clock_origin

    def forward_message(self, message: Message) -> None:
        self._send_message(message)

    def advance_island(self, island: Island, max_count: int) -> None:
        start_time = time.perf_counter()
        count = island.advance(min(self._slice_size, max_count))
        if not count:
            island.evaluator.wait(SLICE_SECONDS)
        elapsed_seconds = time.perf_counter() - start_time
        self.timing.search_seconds += elapsed_seconds
        if count:
            # The size shrinks slowly, since a long slice usually means that the rank was preempted.
            ideal_size = int(count * SLICE_SECONDS / max(elapsed_seconds, 1e-6))
            self._slice_size = max(min(ideal_size, 4 * self._slice_size), self._slice_size // 2, 1)

    def get_counters(self) -> ProgressCounters:
        """Return the totals and the best individual of the rank's islands."""
        return sum_counters(island.get_counters() for island in self.islands)

    def get_lost_states(self) -> list[IslandState]:
        """Return the states to record for the rank's islands if the rank fails now."""
        return [island.save_state(include_search_state=False).to_lost() for island in self.islands]

    def take_timing(self) -> RankTiming:
        """Return the timing since the last call, and reset it."""
        timing, self.timing = self.timing, RankTiming()
        now = time.perf_counter()
        timing.total_seconds, self._timing_start = now - self._timing_start, now
        for island in self.islands:
            timing.work_count += island.evaluator.work_count
            island.evaluator.work_count = 0
        return timing

    def list_mismatches(self) -> list[ReplayMismatch]:
        """Return a replay's differences from the log, once the rank is idle."""
        if isinstance(self.events, ReplayVerifier) and self.is_idle:
            return self.events.list_mismatches()
        return []
