# An LRU cache of the values of terms on a set of rows, and of the dot products of those columns.
#
# Related formulas share most of their terms, so most look-ups hit. A column depends only on its
# term, so the state of the cache never affects a result.

from libc.stdint cimport int64_t, uint64_t

from islands._native.regression.intervals cimport Interval
from islands._native.regression.loops cimport InputColumns, RowLoops
from islands._native.tree.nodes cimport Node

# A slot is the index of a column. The target and a column of ones come first, then the cached
# terms, and then the scratch columns.
cdef enum:
    TARGET = 0
    ONES = 1
    FIRST_TERM = 2
    # The limit on slots, excluding scratch columns.
    MAX_CACHE_SLOTS = 130
    # Returned in place of the slot of a term that is not safe: see intervals.pxd.
    UNSAFE = -1


cdef class ColumnCache:
    cdef RowLoops loops
    cdef InputColumns inputs
    cdef const Interval* input_bounds
    # Owns the memory of the pointers.
    cdef object arrays
    cdef float* values
    cdef int first_scratch_slot
    # The number of cache misses, and their total of nodes times rows.
    cdef int64_t evaluated_term_count, node_row_count
    cdef uint64_t term_hashes[MAX_CACHE_SLOTS]
    # The number of look-ups so far, and its value at the last use of each slot.
    cdef int64_t lookup_count
    cdef int64_t last_used[MAX_CACHE_SLOTS]
    # A column holds scale * term - offset. The scale gives the term's bounds a width of 1, so that
    # products of columns neither overflow nor underflow.
    cdef float scales[MAX_CACHE_SLOTS]
    cdef double offsets[MAX_CACHE_SLOTS]
    # NaN until the product is first requested.
    cdef double dot_products[MAX_CACHE_SLOTS][MAX_CACHE_SLOTS]

    # Return the slot of `term`, which is evaluated on a miss, or UNSAFE. The terms of one formula
    # never evict each other.
    cdef int load_term(self, const Node* term) noexcept nogil
    cdef double get_dot_product(self, int first_slot, int second_slot) noexcept nogil

    cdef inline float* get_column(self, int slot) noexcept nogil:
        return self.values + slot * self.inputs.stride

    cdef inline float* get_scratch_column(self, int index) noexcept nogil:
        return self.values + (self.first_scratch_slot + index) * self.inputs.stride
