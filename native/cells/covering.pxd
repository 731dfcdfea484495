# Variation that fits tests to a cell sample, as the covering of classifier systems does. It knows
# nothing of the target, or of whether the sampled cell was right.

from islands._native.cells.genes cimport Alphabet
from islands._native.cells.genome cimport Gene
from islands._native.cells.sampling cimport CellInputs, CellSample
from islands._native.core.random cimport Rng


# Return how many of the gene's conditions and tests the cell fails, counting up to 2.
cdef int count_failed_tests(const Gene* gene, const CellInputs* cell) noexcept nogil
# Create a gene that runs in the sampled cell and in few others, and changes that cell.
cdef void create_covering_gene(Gene* gene, const CellSample* sample, const Alphabet* alphabet,
                               Rng* rng) noexcept nogil
# Draw a sampled cell, more often one that senses many quantities. NULL if none senses any.
cdef const CellInputs* draw_informed_cell(const CellSample* samples, const Alphabet* alphabet,
                                          Rng* rng) noexcept nogil
# Create a gene that sums quantities which the cell senses, and mostly sets a colour by the sum.
cdef void create_sum_gene(Gene* gene, const CellInputs* cell, const Alphabet* alphabet,
                          Rng* rng) noexcept nogil
# Add or subtract a quantity that the cell senses, in a number that the gene computes or tests.
cdef void add_term(Gene* gene, const CellInputs* cell, const Alphabet* alphabet,
                   Rng* rng) noexcept nogil
# Change a gene that runs in the cell so that it just does not.
cdef void exclude_cell(Gene* gene, const CellInputs* cell, const Alphabet* alphabet,
                       Rng* rng) noexcept nogil
# Change a gene so that the cell just passes the first test that it fails.
cdef void include_cell(Gene* gene, const CellInputs* cell, Rng* rng) noexcept nogil
