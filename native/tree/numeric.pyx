"""The evaluators of the quadratic and sequence problems, whose cases have a numeric target."""

from libc.math cimport INFINITY, fabs

from islands._native.core.random cimport Rng, draw_below, draw_uniform
from islands._native.tree.cases cimport (
    CASE_SET_COUNT,
    HELD_OUT,
    TRAINING,
    CaseEvaluator,
    CaseResult,
)
from islands._native.tree.interpreter cimport (
    BLOCK_SIZE,
    StridedColumn,
    evaluate_block,
    is_vectorizable,
)
from islands._native.tree.nodes cimport Node

import numpy as np

cpdef enum SequenceTask:
    SUM
    MAXIMUM
    RANGE
    VARIATION

# Offsets in the row of one case.
cdef enum:
    TARGET = 0
    INPUT = 1
    SEQUENCE = 2


cdef class NumericEvaluator(CaseEvaluator):
    """Scores a program by its negated mean absolute error.

    A program is a solution if no error exceeds `tolerance`. Each case has one input. If
    `max_sequence_length` is positive, it also has a sequence, whose length is that input.
    """

    cdef list case_arrays
    # For each set, an array of shape (case count, row_size).
    cdef double* rows[CASE_SET_COUNT]
    cdef Py_ssize_t row_size, max_sequence_length
    cdef double tolerance

    def __init__(self, interpreter, set_sizes, resample_interval, needs_case_errors, tolerance,
                 max_sequence_length=0):
        super().__init__(interpreter, set_sizes, resample_interval, needs_case_errors,
                         set_sizes[0] * (200 + 100 * max_sequence_length))
        self.tolerance, self.max_sequence_length = tolerance, max_sequence_length
        self.row_size = SEQUENCE + self.max_sequence_length
        self.case_arrays = [np.zeros((size, self.row_size)) for size in set_sizes]
        for case_set, array in enumerate(self.case_arrays):
            self.rows[case_set] = <double*><size_t>array.ctypes.data

    cdef CaseResult run_cases(self, const Node* program, int case_set, double* errors,
                              double min_score) noexcept nogil:
        cdef const double* row = self.rows[case_set]
        cdef double error, total_error = 0, max_error = 0
        cdef Py_ssize_t case, case_count = self.set_sizes[case_set]
        cdef double outputs[BLOCK_SIZE]
        cdef StridedColumn inputs = StridedColumn(row + INPUT, self.row_size)
        cdef bint uses_blocks = is_vectorizable(program)
        self.interpreter.load_program(program)
        for case in range(case_count):
            if not uses_blocks:
                self.interpreter.inputs = row + INPUT
                self.interpreter.sequence = row + SEQUENCE
                self.interpreter.sequence_length = (
                    <Py_ssize_t>row[INPUT] if self.max_sequence_length else 0)
                self.interpreter.clear_stores()
                outputs[case % BLOCK_SIZE] = self.interpreter.run_case()
            elif case % BLOCK_SIZE == 0:
                evaluate_block(program + 1, &inputs, case, min(case_count - case, <int>BLOCK_SIZE),
                               outputs)
            error = fabs(outputs[case % BLOCK_SIZE] - row[TARGET])
            total_error += error
            max_error = max(max_error, error)
            if not total_error < INFINITY:
                return CaseResult(-INFINITY, False, False)
            if -total_error / case_count < min_score and max_error > self.tolerance:
                return CaseResult(-INFINITY, False, True)
            if errors:
                errors[case] = error
            row += self.row_size
        # Subtracting from 0 avoids a score of -0.
        return CaseResult(0 - total_error / case_count, max_error <= self.tolerance, False)


cdef class QuadraticEvaluator(NumericEvaluator):
    """The target is x * x + x + 1, for x in [-1, 1]. Fixed sets are evenly spaced."""

    cdef void generate_cases(self, int case_set, Rng* rng) noexcept nogil:
        cdef double* row = self.rows[case_set]
        cdef Py_ssize_t case, case_count = self.set_sizes[case_set]
        cdef bint is_random = (
            case_set == HELD_OUT or case_set == TRAINING and self.resample_interval)
        cdef double x
        for case in range(case_count):
            x = 2 * (draw_uniform(rng) if is_random else case / (case_count - 1.0)) - 1
            row[TARGET] = x * x + x + 1
            row[INPUT] = x
            row += self.row_size


cdef class SequenceEvaluator(NumericEvaluator):
    """The target is the statistic `task` of a random sequence of integers from -9 to 9."""

    cdef public SequenceTask task

    cdef void generate_cases(self, int case_set, Rng* rng) noexcept nogil:
        cdef double* row = self.rows[case_set]
        cdef int i, length
        for _ in range(self.set_sizes[case_set]):
            length = 1 + draw_below(rng, self.max_sequence_length)
            for i in range(length):
                row[SEQUENCE + i] = draw_below(rng, 19) - 9.0
            row[TARGET] = compute_statistic(self.task, row + SEQUENCE, length)
            row[INPUT] = length
            row += self.row_size


cdef double compute_statistic(SequenceTask task, const double* sequence, int length) noexcept nogil:
    cdef double total = sequence[0], minimum = total, maximum = total, variation = 0
    cdef int i
    for i in range(1, length):
        total += sequence[i]
        minimum = min(minimum, sequence[i])
        maximum = max(maximum, sequence[i])
        variation += fabs(sequence[i] - sequence[i - 1])
    return (total if task == SUM else maximum if task == MAXIMUM
            else maximum - minimum if task == RANGE else variation)
