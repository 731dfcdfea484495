"""The base class of evaluators. evaluator.pxd documents the contract."""

from islands._native.core.kind cimport Kind

import time

from islands.errors import IslandsError

CANCEL_POLL_SECONDS = 0.05


class EvaluationCancelled(IslandsError):
    """An evaluation outside the search was cancelled, because its job is terminating."""


cdef class Evaluator:
    """Scores genomes. In this base class, every evaluation fails."""

    def __cinit__(self):
        self.timed_out_ids = []

    cdef void* get_guide(self) noexcept nogil:
        return NULL

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        set_score(individual, -INFINITY, False)

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        cdef Py_ssize_t slot
        cdef Individual* individual
        for slot in range(start, stop):
            individual = &batch.individuals[slot]
            self.trace = batch.get_trace(slot)
            self.score_genome(batch.get_genome(slot), individual, batch.get_errors(slot),
                              best_score)
            if individual.status == SOLVED:
                return slot + 1 - start
            best_score = max(best_score, individual.reported_score)
        return stop - start

    cdef int record_validation(self, Individual* individual, double* total) noexcept nogil:
        cdef double mean
        total[0] += individual.score
        individual.case_seed = 0 if individual.status == FAILED else individual.case_seed - 1
        if not individual.case_seed:
            mean = total[0] / self.validation_count
            set_score(individual, mean, mean >= self.solving_score)
        return individual.case_seed != 0

    def prepare_advance(self, search_loop, int64_t goal, int64_t limit):
        """Called at the start of `SearchLoop.advance`. By default it does nothing.

        Args:
            search_loop: The loop that is about to call `score_batch`.
            goal: The total evaluation count at which this call of `advance` aims to return.
            limit: The total evaluation count that it must not exceed.
        """

    def wait(self, double seconds):
        """Wait after `score_batch` returned 0, for `seconds` or until it can make progress."""
        time.sleep(seconds)

    def close(self):
        """Release resources that outlive a call, such as a worker process."""

    def score_slot(self, Population batch, Py_ssize_t slot, double best_score):
        """Score one individual as a search would, with its threshold. For tests and benchmarks."""
        self.score_batch(batch, batch.check_slot(slot), slot + 1, best_score)

    def evaluate(self, Kind kind, bytes genome, should_cancel=bool, companions=()):
        """Evaluate one genome outside any run, with validation and without a threshold.

        Args:
            kind: The genome's kind.
            genome: The genome to evaluate.
            should_cancel: Polled, without arguments, while a worker process computes.
            companions: Genomes that follow `genome` in the batch of a batched evaluator.

        Returns:
            The scored `islands.individual.Individual`.

        Raises:
            EvaluationCancelled: If `should_cancel` returns true.
        """
        cdef Population batch = Population(kind, 1 + len(companions),
                                           self.case_count + self.objective_count)
        cdef double total = 0
        for slot, item in enumerate((genome, *companions)):
            batch.set_genome(slot, item)
        batch.individuals[0].threshold = -INFINITY
        batch.individuals[0].case_seed = self.validation_count
        while True:
            if not self.score_batch(batch, 0, batch.size, -INFINITY):
                if should_cancel():
                    raise EvaluationCancelled("the evaluation was cancelled")
                self.wait(CANCEL_POLL_SECONDS)
            elif not (self.validation_count and self.record_validation(batch.individuals, &total)):
                return batch.get_individual(0)
