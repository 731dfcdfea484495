"""The abstract base class of the row loops. loops.pxd documents its methods."""

from islands._native.regression.limits cimport MAX_GENOME_NODES

from islands._native.core.population import allocate_aligned_rows


cdef class RowLoops:
    """Owns the scratch memory. The `SimdRowLoops` of each instruction set overrides each method."""

    def __init__(self):
        self.scratch_array = allocate_aligned_rows(
            2 * MAX_GENOME_NODES, BLOCK_STRIDE * sizeof(float))
        self.scratch = <float*><size_t>self.scratch_array.ctypes.data

    cdef float evaluate_tree(self, const Node* tree, float scale, const InputColumns* inputs,
                             float* out) noexcept nogil:
        return 0

    cdef void differentiate_tree(self, const Node* tree, float scale, const InputColumns* inputs,
                                 float** out) noexcept nogil:
        pass

    cdef double compute_dot_product(self, const float* a, const float* b,
                                    Py_ssize_t row_count) noexcept nogil:
        return 0

    cdef void multiply_columns(self, const float* a, const float* b, Py_ssize_t row_count,
                               float* out) noexcept nogil:
        pass

    cdef void combine_columns(self, float** columns, const double* weights, int column_count,
                              Py_ssize_t row_count, float* out) noexcept nogil:
        pass

    cdef double prepare_irls_step(self, const float* log_odds, const float* classes,
                                  const float* ones, Py_ssize_t row_count, float* row_weights,
                                  float* response) noexcept nogil:
        return 0
