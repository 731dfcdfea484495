# The interface of the loops over table rows. loops.pxi implements it once for each instruction set.
#
# A column is a 64-byte aligned array of floats, padded to a multiple of LANE_COUNT rows. The loops
# write zeros to the padding. Sums use LANE_COUNT accumulators on every CPU, so that all
# instruction sets give bit-identical results.

from islands._native.tree.nodes cimport Node

cdef enum:
    LANE_COUNT = 32
    # The rows that are evaluated together: few enough that a tree's values stay in the CPU cache.
    BLOCK_ROWS = 256
    # The distance between blocks in `scratch`. The padding avoids cache set conflicts.
    BLOCK_STRIDE = BLOCK_ROWS + 16

# Input i is the column at values + i * stride.
ctypedef struct InputColumns:
    const float* values
    Py_ssize_t stride
    Py_ssize_t row_count


cdef class RowLoops:
    # A block of values and a block of derivatives for each node.
    cdef object scratch_array
    cdef float* scratch

    # Write scale * tree - offset to `out`, and return the offset, which approximates the mean of
    # scale * tree. `tree` must be safe: see intervals.pxd.
    cdef float evaluate_tree(self, const Node* tree, float scale, const InputColumns* inputs,
                             float* out) noexcept nogil
    # Write to out[k] the derivative by constant k, in prefix order, scaled and centred likewise.
    cdef void differentiate_tree(self, const Node* tree, float scale, const InputColumns* inputs,
                                 float** out) noexcept nogil
    cdef double compute_dot_product(self, const float* a, const float* b,
                                    Py_ssize_t row_count) noexcept nogil
    cdef void multiply_columns(self, const float* a, const float* b, Py_ssize_t row_count,
                               float* out) noexcept nogil
    # Write the sum of weights[i] * columns[i] to `out`.
    cdef void combine_columns(self, float** columns, const double* weights, int column_count,
                              Py_ssize_t row_count, float* out) noexcept nogil
    # Write the row weights and the working response of one step of iteratively reweighted least
    # squares (IRLS), and return the deviance. `classes` holds 0 or 1, and `ones` masks the padding.
    cdef double prepare_irls_step(self, const float* log_odds, const float* classes,
                                  const float* ones, Py_ssize_t row_count, float* row_weights,
                                  float* response) noexcept nogil
