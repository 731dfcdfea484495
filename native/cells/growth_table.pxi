# Without positional genes, what a site senses depends on all earlier growth, so one wrong site
# changes every later one. Growth is then learnt from a table, which has a row for each distinct
# input that a site has at any step of a forced development, beside the site's target colour.
# If no two sites with different targets share a row, and the colour rules are right on every row,
# then by induction real growth is the forced one.

cdef enum:
    MAX_STATE_GENES = 64
    MAX_COLUMNS = 64

# Of two organisms without a conflict, the one with fewer rows needs fewer colour rules.
cdef double ROW_LOSS = 0.001

ctypedef struct TableRow:
    uint64_t key
    # Its index in the hash table.
    int32_t bucket
    # How often a site with each target colour had this row, and the maximum of those counts.
    int32_t counts[HIDDEN_COLOUR + 1]
    int32_t max_count

# One of the cell's own messages or registers.
ctypedef struct TableColumn:
    Operand operand
    const int16_t* source
    int16_t* values


cdef inline bint is_in_table(Operand operand) noexcept nogil:
    return operand.variable == COLOUR or not (operand.site or operand.variable == INPUT)


cdef bint fits_table(const Genome* genome) noexcept nogil:
    """Return whether only colour rules decide colours, from the table's columns alone."""
    cdef Instruction instruction
    cdef int index, position, state_gene_count = 0
    cdef bint is_rule
    for index in range(genome.header.gene_count):
        is_rule = is_colour_rule(&genome.genes[index])
        state_gene_count += not is_rule
        # The table has the registers as the last state gene leaves them.
        if not is_rule and (state_gene_count <= index or state_gene_count > MAX_STATE_GENES):
            return False
        for position in range(genome.genes[index].code_length):
            instruction = genome.genes[index].code[position]
            if (not (is_in_table(instruction.a) and is_in_table(instruction.b)) if is_rule
                    else sets_colour(instruction) or instruction.opcode <= DIE):
                return False
    return True


cdef class GrowthTable(ErrorGuide):
    """The state genes, which are all but the colour rules, decide the table's contents."""

    cdef PatternGrower grower
    # It lends its SIMD methods to the table, whose rows are its first `site_count` sites.
    cdef CellGrid table_grid
    cdef Prior uniform_prior
    cdef list buffers
    cdef Genome* state_genes
    cdef PlanePool column_pool, copy_pool
    cdef TableColumn columns[MAX_COLUMNS]
    cdef int column_count
    cdef int16_t* colour_columns[<int>DIRECTION_COUNT]
    cdef int16_t* target_column
    cdef int16_t* judged_column
    cdef TableRow* rows
    cdef Py_ssize_t row_count, row_capacity
    # 1 + the index of a row, or 0.
    cdef int32_t* buckets
    cdef uint64_t* last_keys
    # The visits that no function of the rows can get right, and the sites that never settle.
    cdef Py_ssize_t conflict_count

    def __init__(self, PatternGrower grower, CellGrid table_grid):
        """The site count of `table_grid`, a power of two, limits the rows."""
        super().__init__(table_grid.plane_length)
        self.grower, self.table_grid, self.prior = grower, table_grid, &self.uniform_prior
        self.uniform_prior.literal_count = 1
        self.error_bits, self.max_test_count, self.colour_test_probability = 40, MAX_CODE - 1, 1
        self.row_capacity, self.buffers = table_grid.site_count, []
        self.state_genes = <Genome*>allocate_zeros(
            self.buffers, sizeof(Header) + MAX_STATE_GENES * sizeof(Gene))
        self.rows = <TableRow*>allocate_zeros(self.buffers, self.row_capacity * sizeof(TableRow))
        self.buckets = <int32_t*>allocate_zeros(self.buffers, 2 * self.row_capacity * 4)
        self.last_keys = <uint64_t*>allocate_zeros(self.buffers, grower.grid.site_count * 8)
        self.column_pool = PlanePool(self.row_capacity, 0)
        self.copy_pool = grower.grid.create_plane_pool()
        self.grid_pointer, table_grid.program = <void*>table_grid, grower.grid.program
        grower.grid.observed = OBSERVE_ALL

    cdef void create_columns(self) noexcept nogil:
        cdef const StatePlane* plane
        cdef int index
        self.column_count = self.column_pool.used_count = 0
        for index in range(DIRECTION_COUNT):
            self.colour_columns[index] = self.column_pool.acquire_plane()
        self.target = self.target_column = self.column_pool.acquire_plane()
        self.judged = self.judged_column = self.column_pool.acquire_plane()
        self.default_colours = self.fallback_colours = self.colour_columns[<int>SELF]
        for index in range(MAX_MESSAGES):
            if self.grower.grid.program.produced_messages >> index & 1:
                self.add_column(get_own(FIRST_MESSAGE + index))
        for index in range(self.grower.grid.program.state_plane_count):
            plane = &self.grower.grid.program.state_planes[index]
            if plane.is_written and self.column_count < MAX_COLUMNS:
                self.add_column(plane.operand)

    cdef inline void add_column(self, Operand operand) noexcept nogil:
        self.columns[self.column_count] = TableColumn(
            operand, self.grower.grid.get_plane(operand), self.column_pool.acquire_plane())
        self.column_count += 1

    cdef const int16_t* copy_plane(self, const int16_t* plane, int direction) noexcept nogil:
        cdef int16_t* copy = self.copy_pool.acquire_plane()
        self.grower.grid.shift_plane(copy, plane, direction)
        return copy

    cdef Py_ssize_t record_step(self) noexcept nogil:
        """Make a forced step, and add its rows. Return how many sites have a new row."""
        cdef const int16_t* sources[DIRECTION_COUNT + MAX_COLUMNS]
        cdef const int16_t* active
        cdef Py_ssize_t site, change_count = 0
        cdef uint64_t key
        cdef int index
        self.copy_pool.used_count = 0
        active = self.copy_plane(self.grower.grid.active, SELF)
        for index in range(DIRECTION_COUNT):
            sources[index] = self.copy_plane(self.grower.grid.planes.colours, index)
        for index in range(self.column_count):
            sources[DIRECTION_COUNT + index] = (
                self.copy_plane(self.columns[index].source, SELF)
                if is_message(self.columns[index].operand.variable) else self.columns[index].source)
        self.grower.grid.step_towards(self.grower.target)
        for site in range(self.grower.grid.site_count):
            if not active[site]:
                continue
            key = 1
            for index in range(DIRECTION_COUNT):
                key = key << 4 | sources[index][site]
            key = mix_hash(0, key)
            for index in range(self.column_count):
                key = mix_hash(key, sources[DIRECTION_COUNT + index][site])
            if key != self.last_keys[site]:
                self.last_keys[site] = key
                self.record_visit(key, sources, site)
                change_count += 1
        return change_count

    cdef inline void record_visit(self, uint64_t key, const int16_t** sources,
                                  Py_ssize_t site) noexcept nogil:
        cdef Py_ssize_t mask = 2 * self.row_capacity - 1, bucket = key & mask
        cdef int index, colour = self.grower.target[site]
        cdef TableRow* row
        while self.buckets[bucket] and self.rows[self.buckets[bucket] - 1].key != key:
            bucket = bucket + 1 & mask
        if not self.buckets[bucket]:
            if self.row_count == self.row_capacity:
                self.conflict_count += 1
                return
            row = &self.rows[self.row_count]
            memset(row, 0, sizeof(TableRow))
            row.key, row.bucket = key, bucket
            for index in range(DIRECTION_COUNT):
                self.colour_columns[index][self.row_count] = sources[index][site]
            for index in range(self.column_count):
                self.columns[index].values[self.row_count] = sources[DIRECTION_COUNT + index][site]
            self.target_column[self.row_count], self.judged_column[self.row_count] = colour, 1
            self.row_count += 1
            self.buckets[bucket] = self.row_count
        row = &self.rows[self.buckets[bucket] - 1]
        row.counts[colour] += 1
        self.conflict_count += row.counts[colour] <= row.max_count
        row.max_count = max(row.max_count, row.counts[colour])

    cdef void build_table(self) noexcept nogil:
        cdef Py_ssize_t index, change_count = 1
        for index in range(self.row_count):
            self.buckets[self.rows[index].bucket] = 0
        self.row_count = self.conflict_count = 0
        memset(self.last_keys, 0, self.grower.grid.site_count * sizeof(uint64_t))
        self.grower.start_scenario(self.state_genes, self.grower.scenarios, False)
        self.grower.grid.update_active_sites(self.grower.grid.active_range)
        self.create_columns()
        while change_count and self.grower.grid.age < self.grower.scenarios.step_count:
            change_count = self.record_step()
        self.conflict_count += change_count
        self.table_grid.site_count = self.row_count
        self.table_grid.plane_length = self.row_count + PLANE_MULTIPLE - 1 & -<int>PLANE_MULTIPLE
        for index in range(self.row_count, self.table_grid.plane_length):
            self.judged_column[index] = 0

    cdef bint develop_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil:
        cdef uint64_t digest
        cdef int count = 0
        if not fits_table(genome):
            return False
        while count < genome.header.gene_count and not is_colour_rule(&genome.genes[count]):
            count += 1
        memcpy(self.state_genes, genome, sizeof(Header) + count * sizeof(Gene))
        self.state_genes.header.gene_count = count
        digest = hash_genome(self.state_genes) | 1
        if digest != self.state_digest:
            self.state_digest = digest
            self.build_table()
        return not self.conflict_count

    cdef const int16_t* resolve_operand(self, Operand operand) noexcept nogil:
        cdef int index
        if operand.variable == COLOUR:
            return self.colour_columns[operand.site]
        for index in range(self.column_count):
            if is_same_operand(self.columns[index].operand, operand):
                return self.columns[index].values
        return self.table_grid.planes.zeros

    cdef double compute_loss(self, const Genome* genome) noexcept nogil:
        """Any conflict is worse than any wrong rows, and a genome that does not fit is worst."""
        cdef Py_ssize_t row, wrong_count = 0, site_count = self.grower.grid.site_count
        if self.analyze_genome(genome, NULL, NULL):
            for row in range(self.row_count):
                wrong_count += self.colours[row] != self.target[row]
            return wrong_count + ROW_LOSS * self.row_count
        if fits_table(genome):
            return 2 * site_count + self.conflict_count + ROW_LOSS * self.row_count
        return (4.0 + self.grower.scenarios.step_count) * site_count * 2
