# The layout of a bit-string genome.
#
# A genome starts with `word_count` 64-bit words, in which bit i is bit i % 64 of word i // 64 and
# the unused bits are 0. A gene is `precision` consecutive bits, least significant first, and
# encodes one bit of a string or one real. With `has_gene_rates`, the words are followed by one int8
# for each gene, its rate level: the gene mutates at the genome's rate times 2 ** (level / 2).

from libc.stdint cimport int8_t, uint8_t, uint32_t, uint64_t

from islands._native.core.kind cimport Kind, VariationContext
from islands._native.core.random cimport Rng

# PLAIN is a bit string. The others encode reals.
cpdef enum Encoding:
    PLAIN
    BINARY
    GRAY
    FLOAT

# Bit positions in a mask of operators. The order is stored in archives.
cpdef enum Operator:
    MUTATION
    INVERSION
    CONJUGATION
    ONE_POINT
    TWO_POINT
    UNIFORM

cdef enum:
    FLIP_TABLE_SIZE = 48


cdef extern from "popcount.h":
    Py_ssize_t count_ones(const uint64_t* words, Py_ssize_t count) noexcept nogil


cdef class Bits(Kind):
    # The number of genes.
    cdef readonly Py_ssize_t length
    cdef readonly Py_ssize_t precision
    cdef readonly Py_ssize_t bit_count
    cdef readonly Py_ssize_t word_count
    cdef Encoding encoding
    # A pair (low, high) for each real, and the object that owns them.
    cdef const double* bounds
    cdef bytes bounds_buffer
    cdef Operator crossover
    # The probability that a bit flips, and those that a variation inverts or conjugates.
    cdef double mutation_rate
    cdef double inversion_rate
    cdef double conjugation_rate
    cdef bint has_gene_rates
    # If few bits flip, the cumulative distribution of the flip count at a mutation scale of 1,
    # multiplied by 2**32.
    cdef bint has_flip_table
    cdef uint64_t flip_table[FLIP_TABLE_SIZE]

    # Return the value of a gene. The encoding must not be PLAIN.
    cdef double decode_real(self, const uint8_t* genome, Py_ssize_t gene) noexcept nogil

    cdef void encode_real(self, uint8_t* genome, Py_ssize_t gene, double value) noexcept nogil
    cdef void randomize_real(self, uint8_t* genome, Py_ssize_t gene, Rng* rng) noexcept nogil
    cdef void repair_reals(self, uint8_t* genome, Rng* rng) noexcept nogil
    cdef int8_t* get_levels(self, const uint8_t* genome) noexcept nogil
    cdef void build_flip_table(self) noexcept
    cdef bint mutate_bits(self, uint8_t* genome, VariationContext* context) noexcept nogil
    cdef bint mutate_by_gene(self, uint8_t* genome, VariationContext* context) noexcept nogil
    cdef Py_ssize_t find_next_gene(self, Py_ssize_t position) noexcept nogil
    cdef void copy_segment(self, uint8_t* genome, const uint8_t* donor, Rng* rng) noexcept nogil
    cdef void swap_segment(self, uint8_t* first, uint8_t* second, Py_ssize_t start,
                           Py_ssize_t stop) noexcept nogil
    cdef void swap_random_bits(self, uint8_t* first, uint8_t* second, Rng* rng) noexcept nogil
