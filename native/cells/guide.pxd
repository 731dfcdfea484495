# What error-directed variation sees of a genome: its developed state on training cases, beside the
# target. An evaluator offers a subclass through `get_guide`.

from libc.stdint cimport int16_t, uint8_t, uint32_t, uint64_t

from islands._native.cells.genome cimport Genome, Instruction, Operand
from islands._native.cells.grid cimport CellGrid, SiteTest
from islands._native.cells.library cimport FeatureSet, ModuleLibrary
from islands._native.cells.prior cimport Prior
from islands._native.cells.program cimport PlanePool
from islands._native.core.random cimport Rng

cdef enum:
    VIEW_TABLE_SIZE = 256
    # Scratch site sets, each with room for two sets of all copies.
    SITE_SET_COUNT = 5


cdef class ErrorGuide:
    cdef const Prior* prior
    # None if the problem has no library.
    cdef ModuleLibrary library
    # How often a new gene may test the colours that the genome itself has set.
    cdef double colour_test_probability
    cdef int max_test_count

    # `develop_genome` sets these.

    cdef void* grid_pointer
    # NULL if the modules' values are not kept for these cases.
    cdef void* features_pointer
    cdef const int16_t* target
    # A mask of the sites that can be corrected.
    cdef const int16_t* judged
    # The colours of sites where no colour rule runs, and where none would without the one that
    # does.
    cdef const int16_t* default_colours
    cdef const int16_t* fallback_colours
    # The worth of one corrected site, in bits of description length.
    cdef double error_bits
    # Identifies the developed state, so that what is derived from it can be kept.
    cdef uint64_t state_digest

    # `analyze_genome` sets these planes: 1 + the index of the last colour rule that runs at each
    # site, or 0; the resulting colour; and the colour without that rule.
    cdef int16_t* deciding_rules
    cdef int16_t* colours
    cdef int16_t* overridden_colours
    cdef int16_t* scratch_plane
    cdef uint64_t* site_sets[<int>SITE_SET_COUNT]

    cdef object memory
    cdef PlanePool view_pool
    cdef uint32_t view_keys[<int>VIEW_TABLE_SIZE]
    cdef const int16_t* views[<int>VIEW_TABLE_SIZE]
    cdef uint64_t analysis_digest, view_digest

    # Return False if there is nothing to direct variation by. `trace` is the parent's.
    cdef bint develop_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil
    cdef bint analyze_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil
    # The result is valid until the next call of `bind_test`.
    cdef const int16_t* resolve_operand(self, Operand operand) noexcept nogil
    cdef void bind_test(self, Instruction test, int symmetry, SiteTest* bound) noexcept nogil
    # Write the set of judged sites where `plane >= value` is `expected`, with one copy.
    cdef void select_judged_sites(self, const int16_t* plane, int value, bint expected,
                                  uint64_t* sites) noexcept nogil


cdef inline SiteTest make_site_test(int opcode, bint negated, const int16_t* first,
                                    const int16_t* second, int value) noexcept nogil:
    """Return a test with one copy."""
    cdef SiteTest test
    test.opcode, test.negated, test.value, test.copy_count = opcode, negated, value, 1
    test.first_planes[0], test.second_planes[0] = first, second
    return test


cdef extern from * nogil:
    int find_lowest_bit "__builtin_ctzll"(unsigned long long bits)
    int count_bits "__builtin_popcountll"(unsigned long long bits)
