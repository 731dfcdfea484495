from libc.stdint cimport uint8_t

from islands._native.core.evaluator cimport Evaluator
from islands._native.core.population cimport Individual
from islands._native.regression.fitting cimport Fitter
from islands._native.regression.formula cimport Formula
from islands._native.tree.grammar cimport Grammar
from islands._native.tree.nodes cimport Node

# The indices of the objectives, which follow the case errors in an individual's error row.
cdef enum:
    LOSS_OBJECTIVE = 0
    SIZE_OBJECTIVE = 1


cdef class RegressionEvaluator(Evaluator):
    cdef Fitter training, validation
    cdef Grammar grammar
    cdef int tuning_steps
    cdef object is_exact
    cdef double max_exact_loss
    # The formula that is being scored, and the larger of its training and validation losses.
    cdef Formula formula
    cdef double max_loss

    cdef bint optimize_program(self, Node* program, const Individual* individual) noexcept nogil
    cdef void reject_individual(self, Individual* individual, double* errors) noexcept nogil
    cdef int check_exactness(self, const uint8_t* genome, Individual* individual,
                             double best_score) except -1 nogil
    cdef int fit_genome(self, bytes genome) except -1
