from libc.string cimport memcpy, memset

from islands._native.cells.genome cimport (
    AT_LEAST, EQUALS, FIRST_MODULE_REGISTER, MAX_COPIES, Gene, convert_to_test, count_copies,
    count_module_genes, hash_genome, is_colour_rule, make_instruction, mix_hash, transform_operand,
)

from islands._native.core.population import allocate_aligned_rows

cdef enum:
    # The views are discarded when fewer than this many entries are free. A test needs 32.
    MIN_FREE_VIEWS = 96


cdef inline void discard_views(ErrorGuide guide) noexcept nogil:
    if guide.view_pool.used_count:
        memset(guide.view_keys, 0, sizeof(guide.view_keys))
        guide.view_pool.used_count = 0


cdef bint filter_by_rule(ErrorGuide guide, const Gene* gene, uint64_t* sites) noexcept nogil:
    """Keep the sites and copies in which a colour rule sets a colour. Return if there are any."""
    cdef Instruction test, effect = gene.code[gene.code_length - 1]
    cdef SiteTest bound
    cdef Py_ssize_t count = 1
    cdef int index
    for index in range(-gene.condition_count, gene.code_length - (not effect.b.variable)):
        test = convert_to_test(gene.conditions[-1 - index]) if index < 0 else gene.code[index]
        if index == gene.code_length - 1:
            test = make_instruction(EQUALS, effect.b, 0)
            test.negated = True
        guide.bind_test(test, gene.symmetry, &bound)
        (<CellGrid>guide.grid_pointer).filter_sites(&bound, sites, 1, sites, &count)
        if not count:
            break
    return count != 0


cdef void record_rule(ErrorGuide guide, const Gene* gene, int gene_index, const uint64_t* running,
                      uint64_t* undecided, Py_ssize_t word_count) noexcept nogil:
    """Record where a rule is the last to run, or the last but one."""
    cdef Instruction effect = gene.code[gene.code_length - 1]
    cdef int copy, copy_count = count_copies(gene.symmetry)
    cdef const int16_t* source
    cdef Py_ssize_t word, site
    cdef uint64_t bits
    for copy in range(copy_count - 1, -1, -1):
        source = guide.resolve_operand(transform_operand(effect.b, gene.symmetry, copy))
        for word in range(word_count):
            bits = running[word * copy_count + copy] & undecided[word]
            while bits:
                site = 64 * word + find_lowest_bit(bits)
                if not guide.deciding_rules[site]:
                    guide.deciding_rules[site] = gene_index + 1
                    guide.colours[site] = source[site] + effect.value
                elif guide.deciding_rules[site] != gene_index + 1:
                    guide.overridden_colours[site] = source[site] + effect.value
                    undecided[word] &= ~(bits & -bits)
                bits &= bits - 1


cdef class ErrorGuide:
    def __init__(self, Py_ssize_t max_plane_length):
        cdef Py_ssize_t index, set_length = 2 * MAX_COPIES * max_plane_length // 64
        self.memory = allocate_aligned_rows(1, 8 * (max_plane_length + SITE_SET_COUNT * set_length))
        self.deciding_rules = <int16_t*><size_t>self.memory.ctypes.data
        self.colours = self.deciding_rules + max_plane_length
        self.overridden_colours = self.colours + max_plane_length
        self.scratch_plane = self.overridden_colours + max_plane_length
        for index in range(SITE_SET_COUNT):
            self.site_sets[index] = (<uint64_t*>(self.scratch_plane + max_plane_length)
                                     + index * set_length)
        self.view_pool = PlanePool(max_plane_length, 0)

    cdef bint develop_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil:
        return False

    cdef bint analyze_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil:
        cdef uint64_t* undecided = self.site_sets[0]
        cdef uint64_t* running = self.site_sets[1]
        cdef const Gene* gene
        cdef Py_ssize_t word, word_count, byte_count
        cdef uint64_t digest
        cdef int index, copy, copy_count
        if not self.develop_genome(genome, trace, rng):
            return False
        if self.state_digest != self.view_digest:
            self.view_digest = self.state_digest
            discard_views(self)
        digest = mix_hash(self.state_digest, hash_genome(genome))
        if digest == self.analysis_digest:
            return True
        self.analysis_digest = digest
        word_count = (<CellGrid>self.grid_pointer).plane_length // 64
        byte_count = (<CellGrid>self.grid_pointer).site_count * sizeof(int16_t)
        memset(self.deciding_rules, 0, byte_count)
        memcpy(self.colours, self.default_colours, byte_count)
        memcpy(self.overridden_colours, self.fallback_colours, byte_count)
        self.select_judged_sites(self.deciding_rules, 0, True, undecided)
        for index in range(genome.header.gene_count - 1, count_module_genes(genome) - 1, -1):
            gene = &genome.genes[index]
            if is_colour_rule(gene):
                copy_count = count_copies(gene.symmetry)
                for word in range(word_count):
                    for copy in range(copy_count):
                        running[word * copy_count + copy] = undecided[word]
                if filter_by_rule(self, gene, running):
                    record_rule(self, gene, index, running, undecided, word_count)
        return True

    cdef const int16_t* resolve_operand(self, Operand operand) noexcept nogil:
        cdef uint32_t key = operand.variable << 8 | operand.slot << 4 | operand.site
        cdef uint32_t entry = key * 0x9E3779B1U >> 24
        cdef const int16_t* plane
        cdef int16_t* view
        if not operand.variable:
            return (<CellGrid>self.grid_pointer).planes.zeros
        while operand.site and self.view_keys[entry]:
            if self.view_keys[entry] == key:
                return self.views[entry]
            entry = (entry + 1) % VIEW_TABLE_SIZE
        if operand.variable >= FIRST_MODULE_REGISTER and self.features_pointer:
            plane = (<FeatureSet>self.features_pointer).get_plane(operand)
        else:
            plane = (<CellGrid>self.grid_pointer).get_plane(operand)
        if not operand.site:
            return plane
        view = self.view_pool.acquire_plane()
        (<CellGrid>self.grid_pointer).shift_plane(view, plane, operand.site)
        self.view_keys[entry], self.views[entry] = key, view
        return view

    cdef void bind_test(self, Instruction test, int symmetry, SiteTest* bound) noexcept nogil:
        cdef int copy
        if self.view_pool.used_count > VIEW_TABLE_SIZE - MIN_FREE_VIEWS:
            discard_views(self)
        bound.opcode, bound.negated, bound.value = test.opcode, test.negated, test.value
        bound.copy_count = count_copies(symmetry)
        for copy in range(bound.copy_count):
            bound.first_planes[copy] = self.resolve_operand(
                transform_operand(test.a, symmetry, copy))
            bound.second_planes[copy] = self.resolve_operand(
                transform_operand(test.b, symmetry, copy))

    cdef void select_judged_sites(self, const int16_t* plane, int value, bint expected,
                                  uint64_t* sites) noexcept nogil:
        cdef const int16_t* zeros = (<CellGrid>self.grid_pointer).planes.zeros
        cdef SiteTest test = make_site_test(EQUALS, True, self.judged, zeros, 0)
        cdef Py_ssize_t count
        memset(sites, 0xFF, (<CellGrid>self.grid_pointer).plane_length // 8)
        (<CellGrid>self.grid_pointer).filter_sites(&test, sites, 1, sites, &count)
        test = make_site_test(AT_LEAST, not expected, plane, zeros, value)
        (<CellGrid>self.grid_pointer).filter_sites(&test, sites, 1, sites, &count)
