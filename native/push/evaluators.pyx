"""Evaluators that score Push programs by their structure, or by their outputs."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from islands._native.core.evaluator cimport Evaluator, abandon_evaluation, set_score
from islands._native.core.population cimport Individual
from islands._native.core.random cimport Rng, seed_rng
from islands._native.push.code cimport (
    INTEGER_VALUE, STACK_COUNT, Language, Point, count_points, get_integer, get_number,
    get_operation,
)
from islands._native.push.interpreter cimport InterpreterState, PushInterpreter, get_depth, get_item

import numpy as np


cdef class StructureEvaluator(Evaluator):
    """Scores ORDER or MAJORITY from a program's integer literals, without running it.

    Case i has the error 0 if the integer i + 1 occurs before its negative (`compares_order`) or at
    least as often, and otherwise 1. The score is the number of cases without error.
    """

    cdef bint compares_order
    # Indexed by case_count + value. For MAJORITY, how often the value occurs. For ORDER,
    # the distance of its first occurrence from the end of the program.
    cdef int32_t[::1] counts

    def __init__(self, Language language, Py_ssize_t size, bint compares_order):
        self.case_count, self.compares_order = size, compares_order
        self.counts = np.zeros(2 * size + 1, np.int32)
        self.score_resolution = 1
        self.estimated_nanoseconds = 500 + 6 * language.max_size + 4 * size

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef const Point* code = <const Point*>genome
        cdef int32_t* counts = &self.counts[self.case_count]
        cdef Py_ssize_t index, size = count_points(code), case_count = self.case_count
        cdef Py_ssize_t correct_count = 0
        cdef int64_t value
        memset(&self.counts[0], 0, self.counts.shape[0] * sizeof(int32_t))
        for index in range(size):
            value = get_integer(code[size - 1 - index])
            # Other atoms and out-of-range integers are counted as 0, which avoids a branch.
            value = value if (get_operation(code[size - 1 - index]) == INTEGER_VALUE) & (
                <size_t>(value + case_count) <= <size_t>(2 * case_count)) else 0
            counts[value] = index + 1 if self.compares_order else counts[value] + 1
        for value in range(1, case_count + 1):
            errors[value - 1] = not counts[value] or counts[value] < counts[-value]
            correct_count += not errors[value - 1]
        self.work_count += size
        set_score(individual, correct_count, correct_count == case_count)


cdef class ExamplesEvaluator(Evaluator):
    """Runs a program on input-output examples. The score is minus the mean error of the cases.

    Args:
        language: The limits of a run.
        inputs: Literal points, with the shape (example count, input count).
        outputs: The expected values, with the shape (example count, output count). Each is a case.
        stacks: The stack that holds each output, with the shape (output count,).
        tolerance: An absolute error up to this counts as 0.
        penalty: The error of a missing output, and the upper limit of any other.
    """

    cdef PushInterpreter interpreter
    cdef const Point[:, ::1] inputs
    cdef const double[:, ::1] outputs
    cdef const int32_t[::1] stacks
    cdef double tolerance, penalty

    def __init__(self, Language language, inputs, outputs, stacks, double tolerance,
                 double penalty):
        self.interpreter = PushInterpreter(language)
        self.inputs, self.outputs, self.stacks = inputs, outputs, stacks
        self.tolerance, self.penalty = tolerance, penalty
        self.case_count = outputs.size
        expected_steps = min(language.max_steps, 2 * language.max_size)
        self.estimated_nanoseconds = 500 + 5 * len(outputs) * expected_steps

    cdef double compute_row_errors(self, Py_ssize_t row, double* errors) noexcept nogil:
        """Fill `errors` and return their sum. Outputs of one type are read from the top down."""
        cdef Py_ssize_t[STACK_COUNT] used_counts
        cdef Py_ssize_t column
        cdef double output, error, total = 0
        cdef InterpreterState* state = &self.interpreter.state
        cdef int stack
        memset(used_counts, 0, sizeof(used_counts))
        for column in range(self.stacks.shape[0]):
            stack, error = self.stacks[column], self.penalty
            if used_counts[stack] < get_depth(state, stack):
                output = get_number(stack, get_item(state, stack, used_counts[stack])[0])
                error = fabs(output - self.outputs[row, column])
                error = 0 if error <= self.tolerance else min(error, self.penalty)
            used_counts[stack] += 1
            errors[column] = error
            total += error
        return total

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef double total = 0, min_score = min(individual.threshold, best_score)
        cdef Py_ssize_t row = 0
        cdef Rng rng, initial_rng
        seed_rng(&initial_rng, 0, 0)
        self.interpreter.load_program(<const Point*>genome)
        self.interpreter.step_count = 0
        while row < self.outputs.shape[0] and -total / self.case_count >= min_score:
            # All examples get the same random numbers, so a program cannot identify one by them.
            rng = initial_rng
            self.interpreter.run_program(&self.inputs[row, 0] if self.inputs.shape[1] else NULL,
                                         self.inputs.shape[1], &rng)
            total += self.compute_row_errors(row, errors + row * self.stacks.shape[0])
            row += 1
        self.work_count += self.interpreter.step_count
        if row < self.outputs.shape[0]:
            abandon_evaluation(individual)
        else:
            set_score(individual, 0 - total / self.case_count, total == 0)
