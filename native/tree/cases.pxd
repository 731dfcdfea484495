# The base class of evaluators that score a program on sets of fitness cases.

from libc.stdint cimport uint64_t

from islands._native.core.evaluator cimport Evaluator
from islands._native.core.random cimport Rng
from islands._native.tree.interpreter cimport TreeInterpreter
from islands._native.tree.nodes cimport Node

# The values of `case_set`.
cdef enum:
    TRAINING
    VALIDATION
    HELD_OUT
    CASE_SET_COUNT

ctypedef struct CaseResult:
    double score
    bint is_solved
    # Evaluation stopped early, because the score could not reach `min_score`.
    bint is_abandoned


cdef class CaseEvaluator(Evaluator):
    cdef TreeInterpreter interpreter
    # If there are no validation cases, the reported score is the training score.
    cdef Py_ssize_t set_sizes[CASE_SET_COUNT]
    # Whether each set has been generated, and from which seed.
    cdef bint is_generated[CASE_SET_COUNT]
    cdef uint64_t seeds[CASE_SET_COUNT]

    # Subclasses implement these two. `run_cases` writes an error for each case unless `errors` is
    # NULL, and may abandon a program whose score cannot reach `min_score`.
    cdef void generate_cases(self, int case_set, Rng* rng) noexcept nogil
    cdef CaseResult run_cases(self, const Node* program, int case_set, double* errors,
                              double min_score) noexcept nogil

    # Generate a set, unless it was last generated from the same seed.
    cdef void prepare_cases(self, int case_set, uint64_t seed) noexcept nogil
    # Run all cases of the validation set or the held-out set.
    cdef CaseResult run_fixed_cases(self, const Node* program, int case_set) noexcept nogil
