"""Assigns the runs of a study to ranks. It runs on rank 0, whenever that rank polls for messages.

While runs are queued, each gets one rank, which wastes no time on communication. Idle ranks then
share the islands of the last runs. A reproducible run gives the same result on any number of
ranks, so a running one can be stopped and resumed on more.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from islands import signals
from islands.runtime import protocol
from islands.runtime.protocol import Shutdown, StopRequest
from islands.study.config import StudyConfig
from islands.study.directory import RunKey, StudyDirectory
from islands.study.protocol import Assignment, TaskCompleted, TaskResult
from islands.study.worker import StudyWorker

# Moving a run to more ranks costs a checkpoint, so it requires a minimum age and speedup.
MIN_RESIZE_AGE_SECONDS = 2.0
MIN_RESIZE_SPEEDUP = 1.25
# The stop reason of such a run, which is stored in its archive.
RESIZE_REASON = "more ranks"


@dataclass
class Task:
    """An assignment that has not completed."""

    key: RunKey
    ranks: list[int]
    start_time: float
    busy_rank_count: int
    result: TaskResult | None = None


def get_min_rank_count(rank_count: int, island_count: int) -> int:
    """Return the fewest ranks that are as fast as `rank_count`.

    The rank with the most islands determines the speed.
    """
    return math.ceil(island_count / math.ceil(island_count / rank_count))


class Dispatcher:
    """Schedules the runs `keys`, and calls `on_result` as each one ends."""

    def __init__(
        self,
        worker: StudyWorker,
        config: StudyConfig,
        directory: StudyDirectory,
        keys: Iterable[RunKey],
        deadline: float,
        on_result: Callable[[RunKey, TaskResult], None],
    ) -> None:
        self.stop_reason = ""
        self._worker = worker
        self._multiplexer = worker.multiplexer
        self._config = config
        self._directory = directory
        self._deadline = deadline
        self._on_result = on_result
        self._queue = deque(keys)
        self._task_by_channel: dict[int, Task] = {}
        self._last_channel = 0
        # Ranks are taken from the end, so rank 0, which also dispatches, is assigned last.
        self._idle_ranks = list(range(worker.rank_count))
        self._resizing_channels: set[int] = set()
        # The pairs (rank, condition) for which the rank has the experiment.
        self._sent_experiments = {(0, name) for name in config.conditions}
        worker.experiments = {
            name: condition.experiment for name, condition in config.conditions.items()
        }

    def run(self) -> None:
        """Return when every run has ended, or a signal or the deadline has stopped the study."""
        self._worker.on_task_completed = self._handle_task_completed
        self._worker.on_poll = self._schedule_runs
        self._worker.process_assignments()

    def _schedule_runs(self) -> None:
        if signal_name := signals.get_received_signal():
            self._stop_study(signal_name)
        elif time.monotonic() >= self._deadline:
            self._stop_study("--time")
        if not self._resizing_channels:
            while self._queue and self._idle_ranks:
                self._assign_next_run()
            if self._idle_ranks and not self.stop_reason:
                self._resize_tasks()
        if not self._task_by_channel and not self._queue:
            self._multiplexer.send_control_message(0, Shutdown("", None))

    def _stop_study(self, reason: str) -> None:
        self._queue.clear()
        if not self.stop_reason:
            self.stop_reason = reason
            for channel in self._task_by_channel:
                self._request_stop(channel, reason)

    def _request_stop(self, channel: int, reason: str) -> None:
        root_rank = self._task_by_channel[channel].ranks[0]
        self._multiplexer.send(root_rank, channel, protocol.encode(StopRequest(reason)))

    def _assign_next_run(self) -> None:
        available_count = math.ceil(len(self._idle_ranks) / len(self._queue))
        key = self._queue.popleft()
        manifest, condition = self._config.manifest, self._config.conditions[key.condition]
        rank_count = get_min_rank_count(available_count, condition.island_count)
        ranks = [self._idle_ranks.pop() for _ in range(rank_count)]
        self._last_channel += 1
        self._task_by_channel[self._last_channel] = Task(key, ranks, time.monotonic(), rank_count)
        assignment = Assignment(
            channel=self._last_channel,
            ranks=ranks,
            run_directory=str(self._directory.get_run_directory(key).absolute()),
            seed=manifest.derive_seed(key),
            island_count=condition.island_count,
            condition=key.condition,
            record=manifest.records[key.condition],
            has_swept_file=key.condition in manifest.swept_files,
        )
        for rank in ranks[1:]:
            self._multiplexer.send_control_message(rank, assignment)
        if (ranks[0], key.condition) not in self._sent_experiments:
            self._sent_experiments.add((ranks[0], key.condition))
            assignment.experiment = condition.experiment
        self._multiplexer.send_control_message(ranks[0], assignment)

    def _resize_tasks(self) -> None:
        """Stop the runs that the idle ranks would speed up, those with the fewest ranks first."""
        idle_count, now = len(self._idle_ranks), time.monotonic()
        tasks = sorted(self._task_by_channel.items(), key=lambda item: len(item[1].ranks))
        for channel, task in tasks:
            island_count = self._config.conditions[task.key.condition].island_count
            old_count = len(task.ranks)
            new_count = get_min_rank_count(old_count + min(old_count, idle_count), island_count)
            speedup = math.ceil(island_count / old_count) / math.ceil(island_count / new_count)
            if (
                speedup >= MIN_RESIZE_SPEEDUP
                and now - task.start_time >= MIN_RESIZE_AGE_SECONDS
                and task.busy_rank_count == old_count
            ):
                idle_count -= new_count - old_count
                self._resizing_channels.add(channel)
                self._request_stop(channel, RESIZE_REASON)

    def _handle_task_completed(self, message: TaskCompleted) -> None:
        task = self._task_by_channel[message.channel]
        task.busy_rank_count -= 1
        task.result = message.result or task.result
        if message.signal:
            self._stop_study(message.signal)
        if task.busy_rank_count:
            return
        del self._task_by_channel[message.channel]
        self._resizing_channels.discard(message.channel)
        self._idle_ranks = sorted(self._idle_ranks + task.ranks)
        assert task.result
        status = task.result.status
        if status and status.reason == RESIZE_REASON and not self.stop_reason:
            self._queue.append(task.key)
        else:
            self._on_result(task.key, task.result)
