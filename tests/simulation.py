"""Simulates an MPI job: ranks are threads, and the transport delays each message at random."""

import random
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor

from islands.archive.reader import Archive
from islands.log_replay.runner import Replay
from islands.runtime.coordinator import run_collective
from islands.runtime.distributed_replay import DistributedExecutor
from islands.runtime.execution import execute_run
from islands.runtime.request import RunRequest
from islands.runtime.transport import Transport


class DelayedTransport(Transport):
    """Keeps the order of messages between each pair of ranks, as MPI does."""

    def __init__(self, rank, size, queues, seed, max_delay_seconds):
        self.rank, self.size = rank, size
        self._queues = queues
        self._random = random.Random(seed * 1000 + rank)
        self._max_delay_seconds = max_delay_seconds

    def send(self, rank, data):
        delay = self._max_delay_seconds * self._random.random() ** 3
        self._queues[self.rank, rank].append((time.monotonic() + delay, data))

    def receive(self):
        for source in self._random.sample(range(self.size), self.size):
            queue = self._queues[source, self.rank]
            while queue and queue[0][0] <= time.monotonic():
                yield queue.popleft()[1]


def create_transports(rank_count, seed=0, max_delay_seconds=0.02):
    """Return a connected transport for each rank."""
    queues = defaultdict(deque)
    return [
        DelayedTransport(rank, rank_count, queues, seed, max_delay_seconds)
        for rank in range(rank_count)
    ]


def run_on_threads(run_root, transports):
    """Call `run_root` with the coordinator of a simulated job, and return its result."""
    results = []

    def store_result(coordinator):
        results.append(run_root(coordinator))
        return ""

    with ThreadPoolExecutor(len(transports)) as pool:
        futures = [pool.submit(run_collective, store_result, transport) for transport in transports]
        for future in futures:
            future.result()
    return results[0]


def run_simulated_job(ranks, delay_seed=0, seconds=None, out=None, islands=None, **request_fields):
    """Run a job on `ranks` threads for at most `seconds`, and return its final status."""
    request = RunRequest(
        run_directory=out, island_count=islands, time_limit_seconds=seconds, **request_fields
    )
    return run_on_threads(
        lambda coordinator: execute_run(request, coordinator).status,
        create_transports(ranks, delay_seed),
    )


def run_simulated_replay(run_directory, ranks=1, **replay_fields):
    """Replay a run on `ranks` threads, and return the result."""
    with Archive(run_directory) as archive:
        replay = Replay(archive, **replay_fields)
        return run_on_threads(
            lambda coordinator: replay.run(DistributedExecutor(coordinator)),
            create_transports(ranks, max_delay_seconds=0.002),
        )
