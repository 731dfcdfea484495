# The contract of a genome kind: the class that creates and varies genomes of one representation.
#
# A genome is a flat block of plain data, with the same bytes in memory, in a message and in the
# archive. It therefore contains no pointers. The caller owns its buffer, which has `capacity` bytes
# and, in a population, is aligned to 64 bytes. Only the first `get_size(genome)` bytes are copied,
# stored and digested. They must contain no undefined padding, and no result may depend on the rest.

# One kind object serves every island of a rank. It may have scratch buffers, but must carry no
# state from one call to the next, and must draw all random numbers from `context.rng`. Otherwise a
# run cannot be resumed or replayed. A method must not keep a pointer that it was passed.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from islands._native.core.random cimport Rng

cdef enum:
    # An id is serial * MAX_ISLANDS + island, so its last four digits are the island of origin.
    MAX_ISLANDS = 10000
    # The number of bits in a mask of operators.
    MAX_OPERATORS = 32
    # The number of 64-bit words in a mask of expressed genes.
    EXPRESSED_WORDS = 4

# The island's state that creation and variation may use. The search loop owns all that it points
# to.
ctypedef struct VariationContext:
    Rng* rng
    # Use `allocate_gene_id` to advance it.
    int64_t* last_gene_id
    # The donors received most recently, which are genes, or whole genomes if the kind has no genes.
    # Donor i, for i < donor_count, starts at donors + i * donor_stride.
    const uint8_t* donors
    Py_ssize_t donor_count
    Py_ssize_t donor_stride
    # A factor on the kind's mutation rates. It is 1 unless the scheme adapts it.
    double mutation_scale
    # Bit i is set if gene i of the genome being varied ran in its last evaluation. All bits are set
    # if that is unknown. Valid in `vary_genome` and, for the first genome, in `cross_genomes`.
    const uint64_t* expressed
    # The `trace_size` bytes that the evaluator recorded in that evaluation, or zeros. Valid in
    # `vary_genome`.
    const uint8_t* trace
    # The result of the evaluator's `get_guide`, which may be NULL.
    void* guide


cdef inline int64_t allocate_gene_id(VariationContext* context) noexcept nogil:
    """Return a gene id that is unique in the run."""
    context.last_gene_id[0] += MAX_ISLANDS
    return context.last_gene_id[0]


cdef class Kind:
    # A subclass sets these four in its constructor, and never changes them.

    # The maximum size of a genome in bytes.
    cdef readonly Py_ssize_t capacity
    # The size of a gene in bytes, a multiple of 8, or 0 if the kind has no genes. A gene starts
    # with its int64 id.
    cdef readonly Py_ssize_t gene_size
    # The number of int64 ancestor ids that follow a gene's own id. The parent's comes first, and 0
    # stands for no ancestor.
    cdef readonly Py_ssize_t ancestor_count
    # The size of a trace, in which an evaluator records a genome's behaviour to direct variation.
    cdef readonly Py_ssize_t trace_size

    # Return the number of bytes that `genome` uses. The default is `capacity`.
    cdef Py_ssize_t get_size(self, const uint8_t* genome) noexcept nogil

    # Write a random genome. The buffer's previous contents are undefined.
    cdef void create_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil

    # Give every gene a new id. Called for a genome that comes from a file or from a user's
    # operator.
    cdef void assign_gene_ids(self, uint8_t* genome, VariationContext* context) noexcept nogil

    # Mutate `genome` in place. Return a mask in which bit i is set if operator i was applied, as
    # numbered in the Python kind's `operators`. A mask of 0 means that the genome is unchanged.
    cdef uint32_t vary_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil

    # Recombine two genomes in place into two children, and return a mask as `vary_genome` does.
    # The buffers do not overlap. The default changes nothing.
    cdef uint32_t cross_genomes(self, uint8_t* first, uint8_t* second,
                                VariationContext* context) noexcept nogil

    # The next five methods are for kinds with genes.

    # Insert the gene `donor` and change nothing else. Return a mask as `vary_genome` does, which is
    # 0 if the genome rejects the donor.
    cdef uint32_t insert_donor(self, uint8_t* genome, const uint8_t* donor,
                               VariationContext* context) noexcept nogil

    # Return the number of genes in `genome`. The default is 0.
    cdef Py_ssize_t count_genes(self, const uint8_t* genome) noexcept nogil

    # Return a pointer into `genome` to the gene at `index`, which is below `count_genes(genome)`.
    cdef const uint8_t* get_gene(self, const uint8_t* genome, Py_ssize_t index) noexcept nogil

    # Return whether `ancestor_id` is the id of `gene` or of one of its stored ancestors. The
    # default checks only the gene's own id.
    cdef bint is_descendant(self, const uint8_t* gene, int64_t ancestor_id) noexcept nogil

    # Map the id of each gene and stored ancestor to its parent's id, or to 0, in `parents`. The
    # default reads the `ancestor_count` ids.
    cdef int add_gene_parents(self, const uint8_t* genome, dict parents) except -1

    # Return a distance from 0 for equal genomes to 1 for unrelated ones. It is only reported, and
    # does not affect the search. The default is the fraction of bytes that differ.
    cdef double compute_distance(self, const uint8_t* first, const uint8_t* second) noexcept nogil
