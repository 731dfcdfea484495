# Interval arithmetic on trees.
#
# A tree is safe if, for all inputs within their bounds, every node has a defined value that single
# precision can represent. A safe formula therefore has no pole between the rows of its table.

from islands._native.tree.nodes cimport Node

ctypedef struct Interval:
    double low
    double high


cdef inline double get_magnitude(Interval interval) noexcept nogil:
    """Return the largest absolute value in `interval`."""
    return max(-interval.low, interval.high)


# Set bounds[i] to an interval that encloses the values of tree[i]. Return whether `tree` is safe.
cdef bint compute_bounds(const Node* tree, const Interval* input_bounds,
                         Interval* bounds) noexcept nogil
# Return the factor that scales `interval` to a width of 1, or 0 if it is effectively a point.
cdef float compute_scale(Interval interval) noexcept nogil
