"""The part of a grid that needs no SIMD: its memory, and what is done to it between steps."""

from libc.string cimport memcmp, memcpy, memset

from islands._native.cells.genome cimport (
    COLOUR, FIRST_MESSAGE, INPUT, NORTH, SELF, is_message,
)
from islands._native.cells.program cimport MEMO_KEY_COUNT, OBSERVE_ALL, Rule, StatePlane
from islands._native.core.kind cimport EXPRESSED_WORDS
from islands._native.core.random cimport draw_below, draw_uint64, seed_rng

import numpy as np

from islands._native.core.population import allocate_aligned_rows

# The planes of the arena. On a torus, masked lanes read up to a plane beyond either end.
cdef enum:
    ZEROS = 2
    COLOURS = ZEROS + 1
    NEXT_COLOURS = COLOURS + 1
    INPUTS = NEXT_COLOURS + 1
    ACTIVE = INPUTS + 1
    MESSAGE_SCRATCH = ACTIVE + 1
    ACTION_FLAGS = MESSAGE_SCRATCH + 1
    UPDATING = ACTION_FLAGS + 1
    HABITABLE = UPDATING + 1
    INNER = HABITABLE + 1
    VIEW_SCRATCH = INNER + 4
    MESSAGES = VIEW_SCRATCH + 1
    PRODUCTIONS = MESSAGES + MAX_MESSAGES
    SOURCES = PRODUCTIONS + MAX_MESSAGES
    ALL_SITES = SOURCES + MAX_MESSAGES
    MEMO_COLOURS = ALL_SITES + 1
    MEMO_KEYS = MEMO_COLOURS + 1
    PLANE_COUNT = MEMO_KEYS + MEMO_KEY_COUNT + 2

cdef enum:
    MAX_SITE_DRAWS = 32
    MIN_SNAPSHOT_INTERVAL = 4

# The gain for a relative noise of 1: 2**27 over the standard deviation of the kernel's draws.
cdef double UNIT_NOISE_GAIN = 28378


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef int16_t* get_address(array):
    return <int16_t*><size_t>array.ctypes.data


cdef class CellGrid:
    def __init__(self, Py_ssize_t row_count, Py_ssize_t column_count, Py_ssize_t case_count,
                 bint toroidal, int message_count):
        self.row_count, self.column_count, self.case_count = row_count, column_count, case_count
        self.toroidal, self.message_count = toroidal, message_count
        self.pitch = column_count * case_count
        self.site_count = row_count * self.pitch
        self.plane_length = round_up(self.site_count, PLANE_MULTIPLE)
        self.shortcuts = True
        self.update_threshold = ALWAYS_UPDATE
        memset(self.range_limits, 0xFF, MAX_MESSAGES)
        # The zeros after a plane stand for the rows beyond the edge, and for the sites by which a
        # block may overshoot.
        self.planes.stride = self.plane_length + round_up(
            max(self.pitch + case_count, <Py_ssize_t>MEMO_BLOCK_SITES), MAX_LANES)
        self.arena = allocate_aligned_rows(PLANE_COUNT, 2 * self.planes.stride).view(np.int16)
        self.planes.zeros = get_address(self.arena[ZEROS])
        self.planes.colours = get_address(self.arena[COLOURS])
        self.planes.next_colours = get_address(self.arena[NEXT_COLOURS])
        self.planes.inputs = get_address(self.arena[INPUTS])
        self.planes.action_flags = get_address(self.arena[ACTION_FLAGS])
        self.planes.messages = get_address(self.arena[MESSAGES])
        self.planes.productions = get_address(self.arena[PRODUCTIONS])
        self.planes.memo_keys = get_address(self.arena[MEMO_KEYS])
        self.active = get_address(self.arena[ACTIVE])
        self.updating = get_address(self.arena[UPDATING])
        self.habitable = get_address(self.arena[HABITABLE])
        self.message_scratch = get_address(self.arena[MESSAGE_SCRATCH])
        self.view_scratch = get_address(self.arena[VIEW_SCRATCH])
        self.sources = get_address(self.arena[SOURCES])
        self.all_sites = get_address(self.arena[ALL_SITES])
        self.memo_colours = get_address(self.arena[MEMO_COLOURS])
        self.memo_memory = np.zeros(self.plane_length // MEMO_BLOCK_SITES + 1, np.uint8)
        self.memo_validity = <uint8_t*>get_address(self.memo_memory)
        self.site_order_memory = np.zeros(row_count * column_count, np.int32)
        self.site_order = <int32_t*>get_address(self.site_order_memory)
        self._reshape_planes(HABITABLE)[:] = self._reshape_planes(ALL_SITES)[:] = -1
        self._set_side(0, np.s_[1:], -self.pitch, self.site_count)
        self._set_side(1, np.s_[:, :column_count - 1], case_count, -self.pitch)
        self._set_side(2, np.s_[:row_count - 1], self.pitch, -self.site_count)
        self._set_side(3, np.s_[:, 1:], -case_count, self.pitch)
        self.snapshot_pool = PlanePool(self.plane_length, 0)
        self.program = Program(self.create_plane_pool())
        self.program.planes = self.planes
        self.program.observed = OBSERVE_ALL
        self.load(bytes(sizeof(Header)))

    def _reshape_planes(self, plane_indices):
        sites = self.arena[plane_indices, :self.site_count]
        return sites.reshape(*sites.shape[:sites.ndim - 1], self.row_count, self.column_count,
                             self.case_count)

    def _set_side(self, int side, inner, Py_ssize_t offset, Py_ssize_t wrap_distance):
        self._reshape_planes(INNER + side)[inner] = -1
        self.sides[side] = Side(get_address(self.arena[INNER + side]), offset,
                                offset + wrap_distance)

    def create_plane_pool(self):
        """Return a pool of planes that have the zeros around them that this grid relies on."""
        return PlanePool(self.plane_length, self.planes.stride - (0 if self.toroidal
                                                                  else self.plane_length))

    cdef void load_genome(self, const Genome* genome, uint64_t seed) noexcept nogil:
        self.external_messages |= self.program.produced_messages
        self.header = genome.header
        self.program.has_noise = self.noise_gain != 0
        self.program.uses_memo = self.allows_memo and self.shortcuts
        self.program.compile_genome(genome)
        if self.program.memo_stop:
            memset(self.memo_validity, 0, self.plane_length // MEMO_BLOCK_SITES + 1)
        # The registers of a new program are zero already.
        self.age = 0
        self.restart(seed)

    cdef void restart(self, uint64_t seed) noexcept nogil:
        cdef int index
        for index in range(self.program.state_plane_count if self.age else 0):
            if self.program.state_planes[index].is_written:
                self.clear_planes(self.program.state_planes[index].values, 1)
        self.clear_planes(self.planes.colours, (1 << MESSAGE_SCRATCH + 1 - COLOURS) - 1)
        self.clear_planes(self.planes.messages,
                          self.program.produced_messages | self.external_messages)
        self.clear_planes(self.sources, self.fed_messages)
        self.fed_messages = self.external_messages = self.age = self.colour_change_age = 0
        self.active_range = self.message_range = SiteRange(self.site_count, 0)
        self.has_stale_activity, self.has_stale_views = False, True
        self.seed = seed
        if self.header.order:
            seed_rng(&self.rng, seed, 0)

    cdef void clear_planes(self, int16_t* first_plane, uint32_t plane_bits) noexcept nogil:
        while plane_bits:
            if plane_bits & 1:
                memset(first_plane, 0, self.site_count * sizeof(int16_t))
            first_plane += self.planes.stride
            plane_bits >>= 1

    cdef void step_towards(self, const int16_t* colours) noexcept nogil:
        self.forced_colours = colours
        self.step()
        self.forced_colours = NULL

    # Cycles

    cdef const int16_t* get_causal_plane(self, int index) noexcept nogil:
        """Number the planes that decide the future. Some numbers have none, and give NULL."""
        cdef const StatePlane* plane
        if index == self.program.state_plane_count:
            return self.planes.colours
        plane = &self.program.state_planes[index]
        if plane.is_causal and (plane.is_written or is_message(plane.operand.variable)):
            return plane.values
        return NULL

    cdef void take_snapshot(self) noexcept nogil:
        cdef const int16_t* plane
        cdef int16_t* copy
        cdef int index
        self.snapshot_pool.used_count = 0
        for index in range(self.program.state_plane_count + 1):
            plane, copy = self.get_causal_plane(index), self.snapshot_pool.acquire_plane()
            if plane:
                memcpy(copy, plane, self.site_count * sizeof(int16_t))

    cdef bint matches_snapshot(self) noexcept nogil:
        cdef int index, offset, count = self.program.state_plane_count + 1
        cdef const int16_t* plane
        # The plane that differed last time is the likeliest to differ again.
        for offset in range(count):
            index = (self.last_difference + offset) % count
            plane, self.snapshot_pool.used_count = self.get_causal_plane(index), index
            if plane and memcmp(plane, self.snapshot_pool.acquire_plane(),
                                self.site_count * sizeof(int16_t)):
                self.last_difference = index
                return False
        return True

    cdef bint run_steps(self, Py_ssize_t step_count, Py_ssize_t max_period,
                        bint stops_on_change) noexcept nogil:
        cdef int64_t end_age = self.age + step_count, snapshot_age = -1, period
        cdef Py_ssize_t interval = MIN_SNAPSHOT_INTERVAL
        cdef bint is_stable, can_repeat = self.can_repeat()
        cdef bint was_changing = True
        while self.age < end_age:
            # A snapshot is due after the interval, once colours rest, and before the last step.
            if can_repeat and (
                    self.age - max(snapshot_age, end_age - step_count) >= interval
                    or (was_changing and self.colour_change_age < self.age)
                    or self.age == end_age - 1):
                if self.has_stale_activity:
                    self.update_active_sites(self.active_range)
                self.take_snapshot()
                snapshot_age, interval = self.age, min(2 * interval, max_period)
            was_changing = self.colour_change_age >= self.age
            self.step()
            if stops_on_change and self.colour_change_age == self.age:
                break
            if snapshot_age >= 0 and self.matches_snapshot():
                is_stable, period = self.colour_change_age <= snapshot_age, self.age - snapshot_age
                for _ in range((end_age - self.age) % period):
                    self.step()
                self.age = end_age
                if not is_stable:
                    self.colour_change_age = end_age
                return is_stable
        return False

    # Changes between steps

    cdef void place_cell(self, Py_ssize_t site, int16_t colour) noexcept nogil:
        cdef int index
        self.planes.colours[site] = self.planes.next_colours[site] = colour
        self.planes.inputs[site] = colour
        for index in range(self.program.state_plane_count if self.age else 0):
            if self.program.state_planes[index].is_written:
                self.program.state_planes[index].values[site] = 0
        self.active_range = SiteRange(min(self.active_range.start, site),
                                      max(self.active_range.stop, site + 1))
        self.has_stale_activity = self.has_stale_views = True

    cdef void place_cells(self, const int16_t* colours) noexcept nogil:
        memcpy(self.planes.colours, colours, self.site_count * sizeof(int16_t))
        memcpy(self.planes.next_colours, colours, self.site_count * sizeof(int16_t))
        memcpy(self.planes.inputs, colours, self.site_count * sizeof(int16_t))
        self.active_range = SiteRange(0, self.site_count)
        self.has_stale_activity = self.has_stale_views = True

    cdef void clear_site(self, Py_ssize_t site) noexcept nogil:
        cdef int message
        self.place_cell(site, 0)
        for message in range(self.message_count):
            self.planes.messages[message * self.planes.stride + site] = 0

    cdef int16_t* get_source(self, int message) noexcept nogil:
        self.fed_messages |= 1 << message
        self.get_writable_field(message)
        return self.sources + message * self.planes.stride

    cdef int16_t* get_writable_field(self, int message) noexcept nogil:
        self.external_messages |= 1 << message
        self.message_range = SiteRange(0, self.site_count)
        return self.planes.messages + message * self.planes.stride

    # Reading

    cdef const int16_t* get_plane(self, Operand operand) noexcept nogil:
        if operand.variable == COLOUR:
            return self.planes.colours
        if operand.variable == INPUT:
            return self.planes.inputs
        if is_message(operand.variable):
            return self.planes.messages + (operand.variable - FIRST_MESSAGE) * self.planes.stride
        return self.program.find_plane(operand) or self.planes.zeros

    cdef Py_ssize_t find_neighbour(self, Py_ssize_t site, int direction) noexcept nogil:
        cdef int angle = direction - NORTH, side
        if direction == SELF:
            return site
        # A diagonal is its two adjacent sides in turn.
        for side in range(angle // 2, (angle + 1) // 2 + 1):
            if self.sides[side % 4].inner[site]:
                site += self.sides[side % 4].offset
            elif self.toroidal:
                site += self.sides[side % 4].wrap
            else:
                return -1
        return site

    cdef Py_ssize_t draw_active_site(self, Rng* rng) noexcept nogil:
        cdef Py_ssize_t site, start, stop
        if self.has_stale_activity:
            self.update_active_sites(self.active_range)
        start, stop = self.active_range.start, self.active_range.stop
        # The range is rounded to whole vectors, and no result may depend on their width.
        while start < stop and not self.active[start]:
            start += 1
        while start < stop and not self.active[stop - 1]:
            stop -= 1
        for _ in range(MAX_SITE_DRAWS if start < stop else 0):
            site = start + draw_below(rng, stop - start)
            if self.active[site]:
                return site
        return -1

    cdef void report_expressed(self, uint64_t* expressed) noexcept nogil:
        cdef const Rule* rule
        cdef bint has_run
        cdef int index
        memset(expressed, 0, EXPRESSED_WORDS * sizeof(uint64_t))
        for index in range(self.program.rule_count):
            rule = &self.program.rules[index]
            has_run = rule.has_run != 0 or (
                self.allows_memo and self.program.memo_start <= index < self.program.memo_stop)
            expressed[rule.gene_index // 64 % EXPRESSED_WORDS] |= (
                <uint64_t>has_run << rule.gene_index % 64)

    # The kernel overrides these.

    cdef void step(self) noexcept nogil:
        pass

    cdef void update_active_sites(self, SiteRange sites) noexcept nogil:
        pass

    cdef Py_ssize_t count_mismatches(self, const int16_t* target, bint is_visible) noexcept nogil:
        return 0

    cdef Py_ssize_t count_shape_errors(self, const int16_t* target) noexcept nogil:
        return 0

    cdef void shift_plane(self, int16_t* target, const int16_t* source,
                          int direction) noexcept nogil:
        pass

    cdef void filter_sites(self, const SiteTest* test, const uint64_t* sets, int set_count,
                           uint64_t* results, Py_ssize_t* counts) noexcept nogil:
        pass

    cdef void count_matches(self, const MatrixSample* samples, int sample_count,
                            const Py_ssize_t* offsets, const int8_t* column_references,
                            MatchCounts* result) noexcept nogil:
        pass

    # For Python, unchecked: islands.genomes.cells.Organism validates its arguments.
    # Arrays are views of the planes, indexed [row, column, case]. Bytes are such arrays of int16.

    @property
    def observed(self):
        """A bit for each message, and then one for the registers, that the problem reads."""
        return self.program.observed

    @observed.setter
    def observed(self, uint32_t bits):
        self.program.observed = bits

    def set_perturbation(self, double update_rate, double noise):
        """Set the update rate and the relative noise, from the next `load` on."""
        cdef Rng rng
        cdef int16_t[::1] table
        cdef Py_ssize_t index
        self.update_threshold = max(round(update_rate * <int>ALWAYS_UPDATE), 1)
        self.noise_gain = round(noise * UNIT_NOISE_GAIN)
        if self.random_table_memory is None and not self.is_deterministic():
            table = self.random_table_memory = np.empty(self.planes.stride + RANDOM_OFFSET_COUNT,
                                                        np.int16)
            seed_rng(&rng, 0, 0)
            for index in range(table.shape[0]):
                table[index] = draw_uint64(&rng) >> 49
            self.random_table = &table[0]

    def create_plane(self, values):
        """Return an aligned copy of values[row, column, case], followed by zeros."""
        plane = allocate_aligned_rows(1, 2 * self.planes.stride).view(np.int16)[0]
        plane[:self.site_count].reshape(self.row_count, self.column_count, -1)[:] = values
        return plane

    def load(self, bytes genome, uint64_t seed=0):
        self.load_genome(<const Genome*><const char*>genome, seed)

    def advance(self, Py_ssize_t step_count):
        with nogil:
            for _ in range(step_count):
                self.step()

    def settle(self, Py_ssize_t step_count, Py_ssize_t max_period=MIN_SNAPSHOT_INTERVAL):
        return self.run_steps(step_count, max_period, False)

    def place(self, Py_ssize_t row, Py_ssize_t column, Py_ssize_t case, int16_t colour):
        self.place_cell(self.get_site(row, column, case), colour)

    def place_all(self, bytes colours):
        self.place_cells(<const int16_t*><char*>colours)

    def clear_sites(self, const Py_ssize_t[::1] sites):
        cdef Py_ssize_t index
        for index in range(sites.shape[0]):
            self.clear_site(sites[index])

    def set_fields(self, bytes fields, int first_message=0):
        cdef Py_ssize_t index, size = self.site_count * sizeof(int16_t)
        for index in range(len(fields) // size):
            memcpy(self.get_writable_field(first_message + index), <char*>fields + index * size,
                   size)

    def get_source_array(self, int message):
        self.get_source(message)
        return self._reshape_planes(SOURCES + message)

    def get_habitable_array(self):
        return self._reshape_planes(HABITABLE)

    def get_colour_array(self):
        return self._reshape_planes(COLOURS)

    def get_field_arrays(self):
        return self._reshape_planes(slice(MESSAGES, MESSAGES + self.message_count))

    def copy_variable(self, int variable, int slot=SELF):
        """Return a copy of one slot of a register, or of another variable."""
        cdef const char* plane = <const char*>self.get_plane(Operand(variable, slot, SELF))
        return np.frombuffer(plane[:self.site_count * sizeof(int16_t)], np.int16).reshape(
            self.row_count, self.column_count, self.case_count)

    def list_expressed_genes(self):
        cdef int index
        return sorted({self.program.rules[index].gene_index
                       for index in range(self.program.rule_count)
                       if self.program.rules[index].has_run})
