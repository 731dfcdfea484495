"""Single-precision columns: those of a table, and a cache of those of terms."""

cimport cython
from libc.math cimport NAN
from libc.string cimport memcpy

from islands._native.regression.intervals cimport compute_bounds, compute_scale
from islands._native.regression.limits cimport MAX_GENOME_NODES
from islands._native.regression.loops cimport LANE_COUNT

import numpy as np

from islands._native.core.population import allocate_aligned_rows

# A cache exceeds this size only if the terms of one formula need more.
MAX_CACHE_BYTES = 32 << 20


cdef inline uint64_t hash_term(const Node* term) noexcept nogil:
    cdef uint64_t word, state = 0x9E3779B97F4A7C15ULL
    cdef int i
    for i in range(term.size):
        memcpy(&word, term + i, sizeof(Node))
        state = (state ^ word) * 0xBF58476D1CE4E5B9ULL
        state = (state ^ state >> 32) * 0x94D049BB133111EBULL
        state ^= state >> 29
    return state


@cython.final
cdef class CaseColumns:
    """A set of rows in the layout of loops.pxd. The islands of one rank share it.

    Args:
        columns: Yields an array of shape (row_count,) for each input, and then for the target.
        column_count: The number of arrays in `columns`.
        row_count: The number of rows.
    """

    cdef readonly object values
    cdef readonly Py_ssize_t row_count

    def __init__(self, columns, column_count, row_count):
        self.row_count = row_count
        # An odd multiple of LANE_COUNT avoids cache set conflicts between columns.
        stride = ((self.row_count + LANE_COUNT - 1) // LANE_COUNT | 1) * LANE_COUNT
        self.values = allocate_aligned_rows(column_count, stride * sizeof(float)).view(np.float32)
        # The padding repeats real rows, so that every safe tree is finite on it.
        for padded_column, column in zip(self.values, columns):
            padded_column[:] = np.resize(column, stride)


@cython.final
cdef class ColumnCache:
    """Caches terms on the rows of `cases`. `input_bounds` has the shape (input count, 2)."""

    def __init__(self, RowLoops loops, CaseColumns cases, input_bounds, int max_terms,
                 int scratch_count):
        column_count, stride = cases.values.shape
        column_bytes = stride * sizeof(float)
        capacity = min(max(max_terms * max_terms // 2, 1), MAX_CACHE_BYTES // column_bytes,
                       MAX_CACHE_SLOTS - FIRST_TERM)
        self.first_scratch_slot = FIRST_TERM + max(max_terms, capacity)
        values = allocate_aligned_rows(
            self.first_scratch_slot + scratch_count, column_bytes).view(np.float32)
        values[TARGET, :cases.row_count] = cases.values[column_count - 1, :cases.row_count]
        values[ONES, :cases.row_count] = 1
        input_bounds = np.ascontiguousarray(input_bounds, np.float64)
        self.arrays = values, input_bounds, cases
        self.loops = loops
        self.values = <float*><size_t>values.ctypes.data
        self.input_bounds = <Interval*><size_t>input_bounds.ctypes.data
        self.inputs = InputColumns(
            <float*><size_t>cases.values.ctypes.data, stride, cases.row_count)
        for first_slot in range(FIRST_TERM):
            for second_slot in range(FIRST_TERM):
                self.dot_products[first_slot][second_slot] = NAN

    cdef int load_term(self, const Node* term) noexcept nogil:
        cdef Interval bounds[<int>MAX_GENOME_NODES]
        cdef uint64_t term_hash = hash_term(term)
        cdef int other, slot
        self.lookup_count += 1
        for slot in range(FIRST_TERM, self.first_scratch_slot):
            if self.term_hashes[slot] == term_hash:
                self.last_used[slot] = self.lookup_count
                return slot
        if not compute_bounds(term, self.input_bounds, bounds):
            return UNSAFE
        # Evict the least recently used term.
        slot = FIRST_TERM
        for other in range(FIRST_TERM, self.first_scratch_slot):
            if self.last_used[other] < self.last_used[slot]:
                slot = other
        for other in range(self.first_scratch_slot):
            self.dot_products[slot][other] = self.dot_products[other][slot] = NAN
        self.term_hashes[slot] = term_hash
        self.last_used[slot] = self.lookup_count
        self.scales[slot] = compute_scale(bounds[0])
        self.offsets[slot] = self.loops.evaluate_tree(
            term, self.scales[slot], &self.inputs, self.get_column(slot))
        self.evaluated_term_count += 1
        self.node_row_count += term.size * self.inputs.row_count
        return slot

    cdef double get_dot_product(self, int first_slot, int second_slot) noexcept nogil:
        cdef bint is_cacheable = max(first_slot, second_slot) < self.first_scratch_slot
        cdef double product = self.dot_products[first_slot][second_slot] if is_cacheable else NAN
        if product != product:
            product = self.loops.compute_dot_product(
                self.get_column(first_slot), self.get_column(second_slot), self.inputs.row_count)
            if is_cacheable:
                self.dot_products[first_slot][second_slot] = product
                self.dot_products[second_slot][first_slot] = product
        return product
