"""A native genome kind whose operators are Python callables.

A genome is a uint32 header with the length of the encoded value, followed by that value.
"""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from islands._native.core.kind cimport Kind, VariationContext
from islands._native.core.random cimport draw_uint64

HEADER_SIZE = sizeof(uint32_t)

# The operator bits, in the order of `PythonKind.operators`.
cdef enum:
    MUTATION = 1
    CROSSOVER = 2


def add_header(bytes data not None):
    """Return the genome for an encoded value."""
    cdef uint32_t length = len(data)
    return (<char*>&length)[:sizeof(length)] + data


cdef class KindAdapter(Kind):
    """Calls `create`, `mutate`, `cross` and `compare`, which take and return whole genomes.

    The methods of `Kind` cannot raise. If a callable fails, the genome stays unchanged, and the
    search loop gets the first exception from `raise_pending_error`.
    """

    cdef object create, mutate, cross, compare
    cdef object pending_error

    def __init__(self, Py_ssize_t max_value_bytes, create, mutate, cross, compare):
        self.capacity = sizeof(uint32_t) + max(max_value_bytes, 0)
        self.create, self.mutate, self.cross, self.compare = create, mutate, cross, compare

    def raise_pending_error(self):
        error, self.pending_error = self.pending_error, None
        if error is not None:
            raise error

    cdef Py_ssize_t get_size(self, const uint8_t* genome) noexcept nogil:
        return min(<Py_ssize_t>sizeof(uint32_t) + (<const uint32_t*>genome)[0], self.capacity)

    cdef void create_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        with gil:
            try:
                self.write_genome(genome, self.create(draw_uint64(context.rng)))
            except BaseException as error:
                self.defer_error(error)

    cdef uint32_t vary_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        with gil:
            try:
                child = self.mutate(
                    self.read_genome(genome), draw_uint64(context.rng), context.mutation_scale)
                return MUTATION if self.write_genome(genome, child) else 0
            except BaseException as error:
                self.defer_error(error)
        return 0

    cdef uint32_t cross_genomes(self, uint8_t* first, uint8_t* second,
                                VariationContext* context) noexcept nogil:
        with gil:
            try:
                first_child, second_child = self.cross(
                    self.read_genome(first), self.read_genome(second), draw_uint64(context.rng))
                if self.write_genome(first, first_child) | self.write_genome(second, second_child):
                    return CROSSOVER
            except BaseException as error:
                self.defer_error(error)
        return 0

    cdef double compute_distance(self, const uint8_t* first, const uint8_t* second) noexcept nogil:
        with gil:
            try:
                return self.compare(self.read_genome(first), self.read_genome(second))
            except BaseException as error:
                self.defer_error(error)
        return 0

    cdef bytes read_genome(self, const uint8_t* genome):
        return genome[:self.get_size(genome)]

    cdef int write_genome(self, uint8_t* genome, bytes data) except -1:
        """Overwrite `genome` with `data`, and return whether that changed it."""
        if len(data) > self.capacity:
            raise ValueError(f"a genome of {len(data)} bytes exceeds the capacity {self.capacity}")
        if data == self.read_genome(genome):
            return False
        memcpy(genome, <char*>data, len(data))
        return True

    cdef void defer_error(self, error) noexcept:
        if self.pending_error is None:
            self.pending_error = error
