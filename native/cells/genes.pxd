# Random genes, and mutations within one gene. A mutation may happen to leave the gene as it was.
#
# New code comes in two styles. Signalling code tests messages, counts steps and divides.
# Neighbourhood code reads, copies and compares the registers and colours of adjacent cells.

from islands._native.cells.genome cimport Gene, Genome, Operand
from islands._native.cells.prior cimport Prior
from islands._native.core.random cimport Rng

# What new code may name.
ctypedef struct Alphabet:
    int message_count
    int register_count
    int colour_register_count
    int colour_count
    # Whether supplied genes produce the messages, which new genes then mostly read.
    bint has_morphogens
    bint has_frontier
    # Whether the cells are given, with an input each, so that none is born or dies.
    bint has_input
    # The probabilities that new code is neighbourhood code, and that such a gene is symmetric.
    double neighbourhood_probability
    double symmetric_probability
    # These change with each call. `carrier` is the genome being varied, and `prior` may be NULL.
    const Genome* carrier
    const Prior* prior


cdef void create_gene(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil
# A gene that produces a message wherever the site on one side is empty.
cdef void create_morphogen_gene(Gene* gene, int message, int side, Rng* rng) noexcept nogil

cdef int draw_symmetry(const Alphabet* alphabet, Rng* rng) noexcept nogil
cdef int draw_literal(const Alphabet* alphabet, Rng* rng) noexcept nogil
# Return an operand that holds a colour or a number. Without any numeric variable, it is none.
cdef Operand draw_operand(bint is_colour, const Alphabet* alphabet, Rng* rng) noexcept nogil

cdef void mutate_code(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil
cdef void mutate_production(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil
cdef void mutate_conditions(Gene* gene, bint inhibitors, const Alphabet* alphabet,
                            Rng* rng) noexcept nogil
cdef void insert_code(Gene* gene, const Gene* donor, Rng* rng) noexcept nogil
cdef void replace_code(Gene* gene, const Gene* donor, Rng* rng) noexcept nogil
cdef void delete_code(Gene* gene, Rng* rng) noexcept nogil
