"""The evaluator of an island whose fitness function runs in the rank's worker process.

A round trip to the worker costs far more than a fast function, and a scheme may need each result
before it can generate the next child. So for a fast function the worker runs ahead with a replica:
a second search loop, started from a copy of the island's state. The search is deterministic, so the
island then generates the same children and reads their results, in order, from the shared buffer. A
checksum of each genome guards against divergence. docs/own-problems.md has the measured gain.
"""

import time
from dataclasses import dataclass

from islands import signals
from islands._native.core.evaluator import EvaluationCancelled
from islands._native.core.population import Population
from islands._native.core.search_loop import SearchLoop
from islands._native.function_evaluators import BufferEvaluator, SharedResultBuffer
from islands.evaluation.fitness_function import FitnessFunction
from islands.evaluation.protocol import AdvanceRequest, Completed, EvaluateRequest
from islands.evaluation.worker import Worker, WorkerExit
from islands.remote_error import RemoteError

# The replica is used if a batch takes less than this to evaluate.
REPLICA_THRESHOLD_SECONDS = 5e-4
# The rank blocks on a request that is expected to be this short, for up to the timeout. Otherwise a
# stop could leave calls that were made but not counted.
SHORT_REQUEST_SECONDS = 0.01
SHORT_REQUEST_TIMEOUT_SECONDS = 0.1
# More frequent polling would take CPU time from the worker.
POLL_INTERVAL_SECONDS = 0.01
# A scheduler signals all processes of a job, but not at the same instant. A failure this soon
# before the rank's own signal is attributed to that signal.
SIGNAL_GRACE_SECONDS = 0.1


@dataclass
class SharedWorker:
    """A worker that the evaluators of one rank use, one at a time."""

    worker: Worker
    # The evaluator that submitted the last request, and whose results are in the buffer.
    owner: "SubprocessEvaluator | None" = None


class SubprocessEvaluator(BufferEvaluator):
    """Submits evaluations to a worker process and polls for them, so the rank stays responsive."""

    def __init__(self, fitness: FitnessFunction, shared_worker: SharedWorker) -> None:
        super().__init__(fitness)
        self._fitness = fitness
        self._shared_worker = shared_worker
        self._worker = shared_worker.worker
        # The arguments of the last `prepare_advance`. The loop is None outside a search.
        self._search_loop: SearchLoop | None = None
        self._target_count = self._limit = 0
        # The worker's memory that `result_buffer` is a view of.
        self._mapped_memory: object = None
        # What ended the last request early. It belongs to the genome after the buffer's last row.
        self._pending_error: RemoteError | WorkerExit | None = None
        # The evaluation count and the limit with which the last AdvanceRequest started. The limit
        # changes at every epoch transition, which is also when an island's state changes otherwise.
        self._replica_start: tuple[int, int] | None = None

    def prepare_advance(self, search_loop: SearchLoop, target_count: int, limit: int) -> None:
        self._search_loop, self._target_count, self._limit = search_loop, target_count, limit
        super().prepare_advance(search_loop, target_count, limit)

    def fetch_results(self, batch: Population, start: int, stop: int) -> None:
        if owner := self._shared_worker.owner:
            owner._poll_worker(0)
        if not self._worker.is_evaluating and not self._has_unread_results():
            if self._pending_error:
                self._raise_pending_error(batch, start, stop)
            if is_stop_requested() or not self._worker.ensure_loaded():
                return
            evaluation_count = self._submit_request(batch, start, stop)
            if evaluation_count * self._worker.seconds_per_evaluation < SHORT_REQUEST_SECONDS:
                self._poll_worker(SHORT_REQUEST_TIMEOUT_SECONDS)
            else:
                self._poll_worker(0)
        if self._is_owner and self.result_buffer:
            self.available_count = self.result_buffer.row_count
            if is_stop_requested():
                # The signal may have caused them, so the next job repeats these evaluations.
                self.truncate_at_first_failure()

    def wait(self, seconds: float) -> None:
        if is_stop_requested():
            if not self._search_loop:
                name = self._fitness.user_function.display_name
                raise EvaluationCancelled(f"{name} was interrupted by a signal")
            time.sleep(seconds)
        elif self._worker.is_reply_pending:
            self._worker.wait_for_reply(max(seconds, POLL_INTERVAL_SECONDS))

    def close(self) -> None:
        if self._is_owner:
            self._poll_worker(POLL_INTERVAL_SECONDS / 2)
            if self._worker.is_evaluating:
                self._worker.kill()
            self._shared_worker.owner = None
        self._search_loop = None

    @property
    def _is_owner(self) -> bool:
        return self._shared_worker.owner is self

    def _has_unread_results(self) -> bool:
        buffer = self.result_buffer
        return self._is_owner and buffer is not None and buffer.row_count > self.consumed_count

    def _submit_request(self, batch: Population, start: int, stop: int) -> int:
        """Submit a request that covers batch[start:stop]. Return its expected evaluation count."""
        search_loop, worker, count = self._search_loop, self._worker, stop - start
        halts_when_solved = bool(search_loop and search_loop.halts_when_solved)
        timeout_ids = None if self.forced_timeout_ids is None else set(self.forced_timeout_ids)
        if search_loop:
            remaining_count = self._target_count - search_loop.evaluation_count
            is_synchronised = self._is_replica_synchronised(search_loop)
            is_fast = stop * worker.seconds_per_evaluation < REPLICA_THRESHOLD_SECONDS
            if is_synchronised or (worker.supports_replica and is_fast and remaining_count > count):
                # A batched function finishes its batch, and so may pass the target count.
                size = self._acquire_buffer(remaining_count + batch.size * self.is_batched)
                self._replica_start = search_loop.evaluation_count, self._limit
                state = None if is_synchronised else search_loop.save_state()
                worker.submit(
                    AdvanceRequest(
                        size, halts_when_solved, timeout_ids, remaining_count, self._limit, state
                    )
                )
                return max(remaining_count, count)
        size, self._replica_start = self._acquire_buffer(count), None
        records, genomes = batch.records[start:stop].data, batch.genomes[start:stop].data
        is_held_out = self._fitness.is_held_out
        worker.submit(
            EvaluateRequest(size, halts_when_solved, timeout_ids, is_held_out, records, genomes)
        )
        return count

    def _is_replica_synchronised(self, search_loop: SearchLoop) -> bool:
        """Whether the island has changed only by consuming the results of the replica."""
        start_count = search_loop.evaluation_count - self.consumed_count
        return self._is_owner and self._replica_start == (start_count, self._limit)

    def _acquire_buffer(self, row_count: int) -> int:
        """Become the owner of an empty buffer for `row_count` rows. Return its size in bytes."""
        worker = self._worker
        if owner := self._shared_worker.owner:
            owner.consumed_count = owner.available_count = 0
        self._shared_worker.owner = self
        worker.reserve_memory(SharedResultBuffer.compute_size(row_count, self.row_length))
        if self._mapped_memory is not worker.memory or not self.result_buffer:
            self._mapped_memory = worker.memory
            self.result_buffer = SharedResultBuffer(worker.memory, self.row_length)
        self.result_buffer.clear()
        return len(worker.memory)

    def _poll_worker(self, timeout: float) -> None:
        """Process the worker's reply if it comes within `timeout`, and enforce problem.timeout."""
        worker, buffer = self._worker, self.result_buffer
        if not worker.is_evaluating or not buffer:
            return
        match reply := worker.poll_reply(timeout):
            case Completed(elapsed_seconds):
                worker.seconds_per_evaluation = elapsed_seconds / max(buffer.row_count, 1)
                return
            case None if not buffer.is_deadline_exceeded:
                return
            case None:
                worker.kill()
                # Check again, since the call may have returned just before the kill.
                if buffer.is_deadline_exceeded:
                    buffer.record_aborted_call()
            case WorkerExit() if buffer.is_call_in_progress and self._fitness.ignores_errors:
                buffer.record_aborted_call()
            case RemoteError() | WorkerExit():
                self._pending_error = reply
        self._replica_start = None

    def _raise_pending_error(self, batch: Population, start: int, stop: int) -> None:
        """Raise the error that ended the last request, unless a stop signal may have caused it."""
        if signals.are_handlers_installed() and not is_stop_requested():
            time.sleep(SIGNAL_GRACE_SECONDS)
        if is_stop_requested():
            return
        error, self._pending_error = self._pending_error, None
        if isinstance(error, WorkerExit):
            call_stop = stop if self.is_batched else start + 1
            raise self._fitness.build_error(f"{error.description}.", batch, start, call_stop)
        assert error
        raise error.to_exception()


def is_stop_requested() -> bool:
    """Whether a job is running and has received a stop signal."""
    return bool(signals.get_received_signal()) and signals.are_handlers_installed()
