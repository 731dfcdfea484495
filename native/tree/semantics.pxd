from libc.stdint cimport uint64_t

from islands._native.tree.interpreter cimport TreeInterpreter
from islands._native.tree.nodes cimport Location


cdef class SemanticSampler(TreeInterpreter):
    # Each point has `point_size` values: the arguments, a sequence, and the inputs.
    cdef object point_array
    cdef const double* points
    cdef Py_ssize_t point_size
    # A hash of the current point's index and of the actions executed at it so far.
    cdef uint64_t action_hash

    # Return the mean absolute difference of two subtrees over the points. A point at which their
    # actions differ counts as 1. The result is infinite if any value is not finite.
    cdef double compute_distance(self, const Location* first, const Location* second) noexcept nogil
    # Write the subtree's value and final `action_hash` at each point.
    cdef void sample_subtree(self, const Location* location, double* values,
                             uint64_t* action_hashes) noexcept nogil
