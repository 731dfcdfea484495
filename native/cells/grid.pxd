# The contract of the ontogeny kernel: a grid on which one genome at a time develops.
#
# Get one from `kind.create_grid(...)`, which selects the build for this CPU. An evaluator keeps its
# own, and for each genome calls
#
#     load_genome(genome, seed); place_cell(...) for each first cell; step() or run_steps(...)
#
# and between steps reads planes, feeds messages, wounds or places cells.
#
# A plane is an array of int16 with a value for each site. A grid holds `case_count` separate
# organisms of the same genome, interleaved so that they fill the SIMD lanes:
#
#     site = (row * column_count + column) * case_count + case
#
# Any count works, and multiples of 32 keep every load aligned. Planes lie between zeros that the
# kernel relies on: never write a nonzero value outside [0, site_count).
#
# If cells update together, a cell's state reaches at most max(2, 1 + range) sites in a step.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from islands._native.cells.genome cimport MAX_COPIES, MAX_MESSAGES, RANDOM, Genome, Header, Operand
from islands._native.cells.program cimport FixedPlanes, PlanePool, Program
from islands._native.core.random cimport Rng

cdef enum:
    # Lanes in the widest vector.
    MAX_LANES = 32
    # The length of a plane is a multiple of this, which is also the bits in a word of a site set.
    PLANE_MULTIPLE = 64
    # The memo is validated and recomputed in blocks of this many sites.
    MEMO_BLOCK_SITES = 128
    # Random values are read from a table, at offsets below this.
    RANDOM_OFFSET_COUNT = 4096
    # An update threshold at which every cell updates.
    ALWAYS_UPDATE = 32768
    # `count_matches` compares this many library columns at once.
    CHUNK_COLUMNS = 64

# How to find each site's neighbour to the north, east, south or west.
ctypedef struct Side:
    # A mask of the sites whose neighbour is `offset` away. For the rest it is `wrap` away on a
    # torus, and otherwise there is none.
    const int16_t* inner
    Py_ssize_t offset
    Py_ssize_t wrap

# The sites [start, stop).
ctypedef struct SiteRange:
    Py_ssize_t start
    Py_ssize_t stop

# A test instruction, with the planes of its operands for each symmetric copy.
ctypedef struct SiteTest:
    int opcode
    bint negated
    int16_t value
    int copy_count
    const int16_t* first_planes[MAX_COPIES]
    const int16_t* second_planes[MAX_COPIES]

# Sampled sites, for `count_matches`. Each has a row of the library's matrix, a bit for each copy
# that counts there, and for each copy the value to compare with.
ctypedef struct MatrixSample:
    const int8_t* row
    uint32_t copy_bits
    int8_t references[MAX_COPIES]

cdef enum Relation:
    IS_EQUAL, IS_UNEQUAL, IS_NOT_BELOW, IS_NOT_ABOVE, HAS_SAME_PARITY, RELATION_COUNT

ctypedef struct MatchCounts:
    uint8_t counts[<int>RELATION_COUNT][CHUNK_COLUMNS]


cdef class CellGrid:
    cdef readonly Py_ssize_t row_count, column_count, case_count, site_count
    # `site_count`, rounded up to a multiple of PLANE_MULTIPLE.
    cdef readonly Py_ssize_t plane_length
    cdef readonly int message_count
    cdef readonly bint toroidal

    # The environment, which `load_genome` leaves as it is.

    # Whether cells update together, whatever order the genome asks for.
    cdef public bint synchronous
    # No message has a longer range than this, whatever the genome asks for.
    cdef public uint8_t range_limits[MAX_MESSAGES]
    # Whether blocked sites absorb messages, as if they were beyond the edge.
    cdef public bint blocks_messages
    # Whether cells keep their sites: none is born and none dies, though colours may change.
    cdef public bint is_frozen
    # If false, every gene runs on every site and every message spreads everywhere. Same results.
    cdef public bint shortcuts
    # Whether long runs of colour rules may be memoized. Their genes then all count as expressed.
    cdef public bint allows_memo
    # A cell updates with the probability update_threshold / ALWAYS_UPDATE.
    cdef readonly int update_threshold
    cdef readonly int noise_gain
    # A plane that is -1 where a cell may be born and 0 at blocked sites.
    cdef int16_t* habitable

    # Site-steps in which anything was computed.
    cdef public int64_t work
    # Steps since the restart, and the last of them that changed a colour.
    cdef readonly int64_t age, colour_change_age

    # Restart from an empty grid, without messages or sources. `seed` decides the random update
    # order, the update rate's draws and the noise. The genome need not outlive the call.
    cdef void load_genome(self, const Genome* genome, uint64_t seed) noexcept nogil
    # The same with the last genome, whose expressed genes keep accumulating.
    cdef void restart(self, uint64_t seed) noexcept nogil
    cdef void step(self) noexcept nogil
    # Make a step in which every updating site takes its colour from a plane, and not from genes.
    cdef void step_towards(self, const int16_t* colours) noexcept nogil
    # Advance by `step_count` steps, skipping those that repeat a cycle. Return whether a fixed
    # point, or a cycle of up to `max_period` steps with constant colours, has been proved.
    # If `stops_on_change`, return after the first step that changes a colour.
    cdef bint run_steps(self, Py_ssize_t step_count, Py_ssize_t max_period,
                        bint stops_on_change) noexcept nogil

    # Put a cell with empty registers on a site, and make its colour the input. 0 removes one.
    cdef void place_cell(self, Py_ssize_t site, int16_t colour) noexcept nogil
    # The same for every site of a grid that has just been restarted.
    cdef void place_cells(self, const int16_t* colours) noexcept nogil
    # Remove the cell, registers and messages of a site.
    cdef void clear_site(self, Py_ssize_t site) noexcept nogil
    # A plane to write to. It is added to the message's production in every step from now on.
    cdef int16_t* get_source(self, int message) noexcept nogil
    # A plane to write concentrations to, which cells sense in the next step.
    cdef int16_t* get_writable_field(self, int message) noexcept nogil

    # The plane of an operand's variable and slot. All zeros if it is not computed.
    cdef const int16_t* get_plane(self, Operand operand) noexcept nogil
    # The site next to `site` in a direction, or -1.
    cdef Py_ssize_t find_neighbour(self, Py_ssize_t site, int direction) noexcept nogil
    # A random site that runs genes, or -1 if none is soon found.
    cdef Py_ssize_t draw_active_site(self, Rng* rng) noexcept nogil
    # Set bit i % 256 if gene i has had an effect since `load_genome`, and clear the other bits.
    cdef void report_expressed(self, uint64_t* expressed) noexcept nogil

    # These need SIMD, so the kernel implements them.

    # Count the sites whose colour differs from `target`. With `is_visible`, hidden means empty.
    cdef Py_ssize_t count_mismatches(self, const int16_t* target, bint is_visible) noexcept nogil
    # Count the sites that are empty in the grid or in `target`, but not in both.
    cdef Py_ssize_t count_shape_errors(self, const int16_t* target) noexcept nogil
    # Write to `target` what each site reads of `source` at its neighbour in a direction.
    cdef void shift_plane(self, int16_t* target, const int16_t* source,
                          int direction) noexcept nogil
    # A site set has a word for each copy of each 64 sites: bits[word * copy_count + copy]. For
    # each of `set_count` sets, laid end to end, count the sites at which any copy in the set passes
    # the test. Unless `results` is NULL, write the passing subsets there.
    cdef void filter_sites(self, const SiteTest* test, const uint64_t* sets, int set_count,
                           uint64_t* results, Py_ssize_t* counts) noexcept nogil
    # For each column of a chunk and each relation, count the samples at which any copy's value has
    # that relation to its reference. Copy i of the chunk starts at row + offsets[i]. Unless
    # `column_references` is NULL, it replaces the samples' references.
    cdef void count_matches(self, const MatrixSample* samples, int sample_count,
                            const Py_ssize_t* offsets, const int8_t* column_references,
                            MatchCounts* result) noexcept nogil
    cdef void update_active_sites(self, SiteRange sites) noexcept nogil

    cdef inline Py_ssize_t get_site(self, Py_ssize_t row, Py_ssize_t column,
                                    Py_ssize_t case) noexcept nogil:
        return (row * self.column_count + column) * self.case_count + case

    # Whether no cell is left. Colours then stay as they are until one is placed.
    cdef inline bint is_dead(self) noexcept nogil:
        return not self.has_stale_activity and self.active_range.start >= self.active_range.stop

    cdef inline bint is_deterministic(self) noexcept nogil:
        return self.update_threshold == ALWAYS_UPDATE and not self.noise_gain

    # Whether equal states have equal futures.
    cdef inline bint can_repeat(self) noexcept nogil:
        return self.is_deterministic() and (self.header.order != RANDOM or self.synchronous)

    # The rest belongs to the kernel.

    cdef object arena, site_order_memory, memo_memory, random_table_memory
    cdef FixedPlanes planes
    cdef Side sides[4]
    # Masks of the sites that run genes, and of those that do so now.
    cdef int16_t* active
    cdef int16_t* updating
    cdef const int16_t* forced_colours
    cdef int16_t* sources
    cdef int16_t* message_scratch
    cdef int16_t* view_scratch
    cdef int16_t* memo_colours
    cdef int16_t* all_sites
    cdef uint8_t* memo_validity
    cdef int32_t* site_order
    cdef const int16_t* random_table
    # Sites in a row.
    cdef Py_ssize_t pitch
    # No active site lies outside `active_range`, and no message outside `message_range`.
    cdef SiteRange active_range, message_range
    # Whether cells were placed or removed since `active` and the constant views were computed.
    cdef bint has_stale_activity, has_stale_views
    # A bit for each message that has a source, and for each that came from outside in any way.
    cdef uint32_t fed_messages, external_messages
    cdef uint64_t seed
    cdef Rng rng
    cdef Header header
    cdef Program program
    cdef PlanePool snapshot_pool
    cdef Py_ssize_t last_difference

    cdef void clear_planes(self, int16_t* first_plane, uint32_t plane_bits) noexcept nogil
    cdef const int16_t* get_causal_plane(self, int index) noexcept nogil
    cdef void take_snapshot(self) noexcept nogil
    cdef bint matches_snapshot(self) noexcept nogil
