"""Evaluators for a user's Python function, and the shared memory that connects them.

The result of one evaluation is a row of doubles: the score, the per-case errors, the objective
costs, and the bytes of the trace if the genome kind has one. The score is +infinity for a call that
never returned, and -infinity for any other failure.
"""

from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from libc.errno cimport EINTR, errno
from libc.math cimport INFINITY, isfinite
from libc.signal cimport SIGKILL
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset
from posix.signal cimport kill
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport read

from islands._native.core.evaluator cimport Evaluator, set_score
from islands._native.core.population cimport SOLVED, Individual, Population

import numpy as np

cdef extern from *:
    """
    #define load_acquire(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
    #define store_release(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
    """
    int64_t load_acquire(int64_t* address) nogil
    void store_release(int64_t* address, int64_t value) nogil

# Result types that, like float, convert to a score without the general conversion in Python.
cdef frozenset SCALAR_TYPES = frozenset(
    [int, bool, np.bool_, np.float32, np.int32, np.int64, np.uint8, np.uint32, np.uint64])

ctypedef struct BufferHeader:
    # The number of complete rows.
    int64_t row_count
    # The monotonic time in nanoseconds at which the call in progress times out. 0 for no limit.
    int64_t deadline
    # The number of rows that the call in progress will produce. 0 between calls.
    int64_t pending_count


cdef inline int64_t get_monotonic_nanoseconds() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return <int64_t>time.tv_sec * 1000000000 + time.tv_nsec


cdef inline double compute_checksum(Population batch, Py_ssize_t slot) noexcept nogil:
    """Return a checksum of a genome: a positive integer that a double holds exactly."""
    cdef const uint8_t* genome = batch.get_genome(slot)
    cdef Py_ssize_t index, size = batch.kind.get_size(genome)
    cdef uint64_t total = 0
    for index in range(size // 8):
        total = 31 * total + (<const uint64_t*>genome)[index]
    for index in range(size // 8 * 8, size):
        total = 31 * total + genome[index]
    return (total * 0x9E3779B97F4A7C15ULL >> 12) + 1


cdef inline bint overflows_double(value) except -1:
    return type(value) is int and value.bit_length() > 1023


cdef class SharedResultBuffer:
    """Shared memory to which a worker appends result rows for its rank.

    The rows remain readable after the worker has been killed. Each is preceded by the checksum of
    its genome, or by 0 if the rank wrote the row itself.

    Args:
        memory: A writable mapping of at least `compute_size` bytes.
        row_length: The number of doubles in a result row.
    """

    cdef BufferHeader* header
    cdef double[:, ::1] table

    def __init__(self, memory, Py_ssize_t row_length):
        cdef uint8_t[::1] data = memory
        capacity = (len(memory) - sizeof(BufferHeader)) // (sizeof(double) * (1 + row_length))
        self.header = <BufferHeader*>&data[0]
        self.table = np.ndarray((capacity, 1 + row_length), float, memory, sizeof(BufferHeader))

    @staticmethod
    def compute_size(Py_ssize_t row_count, Py_ssize_t row_length):
        """Return the size in bytes of a buffer for `row_count` rows."""
        return sizeof(BufferHeader) + row_count * sizeof(double) * (1 + row_length)

    @property
    def row_count(self):
        return load_acquire(&self.header.row_count)

    @property
    def is_call_in_progress(self):
        return self.header.pending_count > 0

    @property
    def is_deadline_exceeded(self):
        return 0 < load_acquire(&self.header.deadline) < get_monotonic_nanoseconds()

    def clear(self):
        self.header.row_count = self.header.deadline = self.header.pending_count = 0

    def record_aborted_call(self):
        """Append failures for the call that was in progress when the worker died."""
        cdef Py_ssize_t index, start = self.header.row_count
        for index in range(start, start + self.header.pending_count):
            self.table[index, 0] = 0
            self.table[index, 1] = INFINITY
        self.header.row_count += self.header.pending_count


cdef class FunctionEvaluator(Evaluator):
    """The base class of evaluators for a FitnessFunction. It stores result rows in individuals."""

    # The number of per-case errors and objective costs in a row.
    cdef readonly Py_ssize_t error_count
    cdef readonly Py_ssize_t row_length
    cdef Py_ssize_t trace_size
    cdef bint halts_when_solved
    cdef public SharedResultBuffer result_buffer

    def __init__(self, fitness):
        self.case_count, self.objective_count = fitness.case_count, fitness.objective_count
        self.error_count = self.case_count + self.objective_count
        self.trace_size = fitness.kind.native.trace_size
        self.row_length = 1 + self.error_count + (self.trace_size + 7) // 8
        self.resample_interval = fitness.resample_interval
        self.validation_count = fitness.validation_count
        self.solving_score = fitness.solving_score
        self.is_batched = fitness.is_batched

    def prepare_advance(self, search_loop, target_count, limit):
        self.halts_when_solved = search_loop.halts_when_solved

    cdef inline int64_t get_evaluation_id(self, Individual* individual) noexcept nogil:
        """Identify an evaluation in the timeout log. A noisy function has one per case seed."""
        return individual.id ^ <int64_t>(
            individual.case_seed << 40 >> 11 if self.validation_count else 0)

    cdef int store_result(self, Population batch, Py_ssize_t slot,
                          const double* row) except -1 nogil:
        """Copy `row` to an individual, and return whether the rest of the batch is skipped."""
        cdef Individual* individual = &batch.individuals[slot]
        cdef double* errors = batch.get_errors(slot)
        cdef Py_ssize_t index
        self.work_count += 1
        set_score(individual, row[0], not self.validation_count and row[0] >= self.solving_score)
        if self.validation_count:
            individual.reported_score = -INFINITY
        for index in range(self.error_count):
            errors[index] = row[1 + index] if isfinite(row[0]) else INFINITY
        if self.trace_size and isfinite(row[0]):
            memcpy(batch.get_trace(slot), row + 1 + self.error_count, self.trace_size)
        elif self.trace_size:
            memset(batch.get_trace(slot), 0, self.trace_size)
        if row[0] == INFINITY:
            with gil:
                self.timed_out_ids.append(self.get_evaluation_id(individual))
        return individual.status == SOLVED and self.halts_when_solved and not self.is_batched


cdef class InProcessEvaluator(FunctionEvaluator):
    """Calls the function in this process, and appends its results to `result_buffer`, if set."""

    cdef object fitness, function, create_phenotypes
    cdef Py_ssize_t phenotype_batch_size
    cdef double sign
    cdef int64_t timeout_nanoseconds
    cdef double[::1] scratch_row

    def __init__(self, fitness):
        super().__init__(fitness)
        self.fitness = fitness
        self.function = fitness.load_function()
        self.create_phenotypes = fitness.kind.create_phenotypes
        self.phenotype_batch_size = fitness.kind.phenotype_batch_size
        self.sign = fitness.signs[0]
        self.timeout_nanoseconds = <int64_t>(min(fitness.timeout or 0, 1e9) * 1e9)
        self.scratch_row = np.zeros(self.row_length)

    def score_population(self, Population population, Py_ssize_t count, bint halts_when_solved):
        """Evaluate the first `count` individuals of `population`, without a search loop."""
        self.halts_when_solved = halts_when_solved
        self.score_batch(population, 0, count, INFINITY)

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        with gil:
            if self.is_batched:
                return self.score_in_one_call(batch, start, stop)
            return self.score_in_separate_calls(batch, start, stop)

    cdef Py_ssize_t score_in_separate_calls(self, Population batch, Py_ssize_t start,
                                            Py_ssize_t stop) except -1:
        cdef Py_ssize_t chunk_start, chunk_stop, slot
        cdef double* row = &self.scratch_row[0]
        for chunk_start in range(start, stop, self.phenotype_batch_size):
            chunk_stop = min(chunk_start + self.phenotype_batch_size, stop)
            phenotypes = self.create_phenotypes(batch, chunk_start, chunk_stop)
            for slot in range(chunk_start, chunk_stop):
                if self.is_forced_timeout(batch, slot):
                    row[0] = INFINITY
                else:
                    self.score_phenotype(phenotypes[slot - chunk_start], batch, slot, row)
                if self.publish_results(batch, slot, row, 1):
                    return slot + 1 - start
            # Release them first, so that the next chunk can reuse their memory.
            phenotypes = None
        return stop - start

    cdef int score_phenotype(self, phenotype, Population batch, Py_ssize_t slot,
                             double* row) except -1:
        cdef double[::1] values
        try:
            result = self.call_function(phenotype, batch.individuals[slot].case_seed, 1)
        except BaseException as error:
            self.fitness.handle_exception(error, batch, slot, slot + 1)
            row[0] = -INFINITY
            return 0
        if not self.error_count and PyFloat_Check(result):
            row[0] = self.sign * PyFloat_AS_DOUBLE(result)
        elif not self.error_count and type(result) in SCALAR_TYPES and not overflows_double(result):
            row[0] = self.sign * <double>result
        else:
            values = self.fitness.convert_result(result, batch, slot)
            memcpy(row, &values[0], (1 + self.error_count) * sizeof(double))
        # Adding 0 turns -0 into 0, so that equal scores have equal digests.
        row[0] = row[0] + 0.0 if isfinite(row[0]) else -INFINITY
        if self.trace_size:
            self.copy_trace(phenotype, row)
        return 0

    cdef Py_ssize_t score_in_one_call(self, Population batch, Py_ssize_t start,
                                      Py_ssize_t stop) except -1:
        cdef Py_ssize_t count = stop - start
        cdef double[:, ::1] rows
        if self.is_forced_timeout(batch, start):
            rows = np.full((count, self.row_length), INFINITY)
        else:
            rows = self.compute_batch_rows(batch, start, stop)
        self.publish_results(batch, start, &rows[0, 0], count)
        return count

    cdef object compute_batch_rows(self, Population batch, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t index, count = stop - start
        cdef double[:, ::1] rows
        phenotypes = self.create_phenotypes(batch, start, stop)
        # The function may reorder or empty its argument.
        traced_phenotypes = list(phenotypes) if self.trace_size else None
        try:
            result = self.call_function(phenotypes, batch.individuals[start].case_seed, count)
        except BaseException as error:
            self.fitness.handle_exception(error, batch, start, stop)
            return np.full((count, self.row_length), -INFINITY)
        values = self.fitness.convert_batch_result(result, batch, start, stop)
        if not self.trace_size:
            return values
        rows = np.hstack([values, np.zeros((count, self.row_length - values.shape[1]))])
        for index in range(count):
            self.copy_trace(traced_phenotypes[index], &rows[index, 0])
        return rows

    cdef int copy_trace(self, phenotype, double* row) except -1:
        """Fill the trace of `row`, whose score is set, from an evaluated phenotype."""
        cdef bytes trace = self.fitness.kind.get_trace(phenotype) if isfinite(row[0]) else None
        if trace is None:
            memset(row + 1 + self.error_count, 0, self.trace_size)
        elif len(trace) == self.trace_size:
            memcpy(row + 1 + self.error_count, <const char*>trace, self.trace_size)
        else:
            raise ValueError(
                f"get_trace returned {len(trace)} bytes, but trace_size is {self.trace_size}")
        return 0

    cdef inline bint is_forced_timeout(self, Population batch, Py_ssize_t slot) except -1:
        return (self.forced_timeout_ids is not None
                and self.get_evaluation_id(&batch.individuals[slot]) in self.forced_timeout_ids)

    cdef inline object call_function(self, argument, uint64_t case_seed, Py_ssize_t count):
        """Call the function for `count` phenotypes, and publish the deadline while it runs."""
        cdef int64_t timeout
        if self.result_buffer is not None:
            self.result_buffer.header.pending_count = count
            # A replay takes its timeouts from the log, and not from the clock.
            if self.timeout_nanoseconds and self.forced_timeout_ids is None:
                timeout = <int64_t>min(<double>self.timeout_nanoseconds * count, 1e18)
                store_release(&self.result_buffer.header.deadline,
                              get_monotonic_nanoseconds() + timeout)
        try:
            if self.validation_count:
                return self.function(argument, self.fitness.get_generator(case_seed))
            return self.function(argument)
        finally:
            if self.result_buffer is not None:
                store_release(&self.result_buffer.header.deadline, 0)
                store_release(&self.result_buffer.header.pending_count, 0)

    cdef int publish_results(self, Population batch, Py_ssize_t start, const double* rows,
                             Py_ssize_t count) except -1:
        """Store `rows` in `batch` and the buffer. Return whether to skip the rest of the batch."""
        cdef Py_ssize_t index, first_row
        cdef bint should_halt = False
        for index in range(count):
            should_halt = self.store_result(batch, start + index, rows + index * self.row_length)
        if self.result_buffer is not None:
            first_row = self.result_buffer.header.row_count
            if first_row + count > self.result_buffer.table.shape[0]:
                raise IndexError(f"the result buffer has no space for {first_row + count} rows")
            for index in range(count):
                self.result_buffer.table[first_row + index, 0] = compute_checksum(
                    batch, start + index)
                memcpy(&self.result_buffer.table[first_row + index, 1],
                       rows + index * self.row_length, self.row_length * sizeof(double))
            store_release(&self.result_buffer.header.row_count, first_row + count)
        return should_halt


cdef class BufferEvaluator(FunctionEvaluator):
    """Reads its results from `result_buffer`. A subclass has them computed in `fetch_results`."""

    # The buffer's rows from `consumed_count` to `available_count` belong to the next evaluations.
    cdef public Py_ssize_t consumed_count, available_count

    def fetch_results(self, Population batch, Py_ssize_t start, Py_ssize_t stop):
        """Request or poll for the results of batch[start:stop], and update `available_count`."""
        raise NotImplementedError

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        cdef Py_ssize_t slot
        cdef const double* entry
        if self.consumed_count == self.available_count:
            with gil:
                self.fetch_results(batch, start, stop)
        stop = min(stop, start + self.available_count - self.consumed_count)
        for slot in range(start, stop):
            entry = &self.result_buffer.table[self.consumed_count, 0]
            self.consumed_count += 1
            if entry[0] and entry[0] != compute_checksum(batch, slot):
                with gil:
                    raise RuntimeError(
                        f"checksum mismatch: the worker evaluated another genome for slot {slot}")
            if self.store_result(batch, slot, entry + 1):
                return slot + 1 - start
        return stop - start

    def truncate_at_first_failure(self):
        """Make the first failed result and all later ones unavailable, or all of a batch call."""
        cdef Py_ssize_t index = self.consumed_count
        while index < self.available_count and isfinite(self.result_buffer.table[index, 1]):
            index += 1
        if self.is_batched and index < self.available_count:
            index = self.consumed_count
        self.available_count = index


def kill_group_on_close(int pipe_descriptor):
    """Block until the pipe's write end is closed, and then kill this process group.

    It runs without the GIL, which a hung fitness function may hold.
    """
    cdef char byte
    with nogil:
        while read(pipe_descriptor, &byte, 1) < 0 and errno == EINTR:
            pass
        kill(0, SIGKILL)
