"""The evaluators of the problems `onemax` and `wave`."""

from libc.math cimport floor
from libc.stdint cimport uint8_t, uint64_t

from islands._native.bits.kind cimport Bits, count_ones
from islands._native.core.evaluator cimport Evaluator, set_score
from islands._native.core.population cimport Individual, Population

cdef double TAU = 6.283185307179586


cdef class OneMaxEvaluator(Evaluator):
    """Counts the ones. With `has_cases`, each bit is a case whose error is 1 if the bit is 0."""

    cdef Py_ssize_t bit_count, word_count

    def __init__(self, Bits kind, bint has_cases):
        self.bit_count, self.word_count = kind.bit_count, kind.word_count
        self.case_count = kind.bit_count * has_cases
        self.estimated_nanoseconds = 30 + kind.word_count + self.case_count

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        cdef Py_ssize_t slot, bit, score, bit_count = self.bit_count, word_count = self.word_count
        # Only the island's first solution can end a run, so later ones do not interrupt the batch.
        cdef Py_ssize_t stopping_score = bit_count if best_score < bit_count else -1
        cdef const uint8_t* genome
        for slot in range(start, stop):
            genome = batch.get_genome(slot)
            score = count_ones(<const uint64_t*>genome, word_count)
            for bit in range(self.case_count):
                batch.get_errors(slot)[bit] = 1 - ((genome[bit >> 3] >> (bit & 7)) & 1)
            set_score(&batch.individuals[slot], score, score == bit_count)
            if score == stopping_score:
                stop = slot + 1
                break
        self.work_count += stop - start
        return stop - start


cdef double compute_portable_cos(double x) noexcept nogil:
    """Return cos(x) for a small |x|, within 1e-14, using only exactly rounded operations."""
    cdef double total = 1
    cdef int order
    x -= TAU * floor(x / TAU + 0.5)
    for order in range(28, 0, -2):
        total = 1 - total * (x * x / (order * (order - 1)))
    return total


cdef class WaveEvaluator(Evaluator):
    """Minimises cos(14.5x - 0.3) + (x + 0.2)x. A value of at most `solving_value` solves it."""

    cdef Bits kind
    cdef double solving_value

    def __init__(self, Bits kind, double solving_value):
        self.kind = kind
        self.solving_value = solving_value
        self.estimated_nanoseconds = 80

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef double x = self.kind.decode_real(genome, 0)
        cdef double value = compute_portable_cos(14.5 * x - 0.3) + (x + 0.2) * x
        self.work_count += 1
        set_score(individual, -value, value <= self.solving_value)
