# Fits a formula's weights to a set of rows, prunes its terms, and tunes its constants.
#
# The loss is the unexplained fraction of the target's variance or, for two classes, its deviance.
# The cost, which the search minimises, is the loss with penalties for size and for large weights.

from islands._native.regression.columns cimport FIRST_TERM, ColumnCache
from islands._native.regression.formula cimport NODES_PER_WEIGHT, Formula
from islands._native.regression.limits cimport MAX_GENOME_NODES, MAX_TERMS
from islands._native.regression.loops cimport RowLoops

cdef enum:
    # The limit on constants that are tuned together.
    MAX_TUNED_CONSTANTS = 22
    MAX_GRAM_ORDER = FIRST_TERM + MAX_TERMS + MAX_TUNED_CONSTANTS
    SIZE_PENALTY_COUNT = MAX_GENOME_NODES + NODES_PER_WEIGHT * MAX_TERMS + 2

# The dot products of the columns of a fit, which are in this order: the target, the ones, the
# terms, and the derivatives by constants. `order` is the number of columns in use.
ctypedef struct GramMatrix:
    double entries[MAX_GRAM_ORDER][MAX_GRAM_ORDER]


cdef class Fitter:
    cdef ColumnCache columns
    cdef RowLoops loops
    cdef bint is_classification
    cdef readonly int max_terms, max_size
    # The sum of squares, or the deviance, of the best constant. Losses are relative to it.
    cdef double null_deviance
    # The factor by which the cost exceeds the loss, for each formula size.
    cdef double size_penalties[SIZE_PENALTY_COUNT]
    # The state of the last fit. `slots` and `weights` are indexed as the Gram matrix is.
    cdef double loss
    cdef int slots[MAX_GRAM_ORDER]
    cdef double weights[MAX_GRAM_ORDER]
    cdef GramMatrix swept_gram

    # Set the weights and the intercept, and return the loss: infinity if a term is unsafe.
    cdef double fit_weights(self, Formula* formula) noexcept nogil
    # Return the loss of a safe formula with its present weights.
    cdef double compute_loss(self, const Formula* formula) noexcept nogil
    cdef double compute_cost(self, const Formula* formula, double loss) noexcept nogil

    # The next three require that `formula` is the one last fitted, and preserve that condition.
    # Write the absolute or 0/1 error of each of the first `row_count` rows.
    cdef void compute_row_errors(self, const Formula* formula, double* errors,
                                 Py_ssize_t row_count) noexcept nogil
    # Remove terms while that lowers the cost, or while the size exceeds `max_size`. Return whether
    # the last term was kept.
    cdef bint prune_terms(self, Formula* formula) noexcept nogil
    # Run Levenberg-Marquardt on the constants of terms[first_term:]. Stop early if the cost is not
    # expected to reach `target_cost`.
    cdef void tune_constants(self, Formula* formula, int first_term, int max_steps,
                             double target_cost) noexcept nogil

    # Internal steps
    cdef double evaluate_model(self, int order) noexcept nogil
    cdef void build_gram(self, GramMatrix* gram, int order, bint is_weighted) noexcept nogil
    cdef double solve_weights(self, GramMatrix* gram, int linear_order, int order) noexcept nogil
    cdef int compute_derivatives(self, Formula* formula, int first_term, float** constants,
                                 int* term_indices) noexcept nogil
