# Directs variation for a pattern by one state of the organism: forced, or real.


cdef bint is_positional_rule(const Gene* gene) noexcept nogil:
    """Return whether a gene sets a constant colour by the cell's own registers alone."""
    cdef Instruction test
    cdef int index
    if gene.condition_count or not is_colour_rule(gene):
        return False
    for index in range(gene.code_length - 1):
        test = gene.code[index]
        if (test.a.site or test.b.site or test.a.variable < FIRST_REGISTER
                or 0 < test.b.variable < FIRST_REGISTER):
            return False
    return not gene.code[gene.code_length - 1].b.variable


cdef class PatternGuide(ErrorGuide):
    """Shows variation the state of an organism that is made to grow into the target.

    After each step, the colours are replaced by the target's. The registers and messages are then
    those that the genes would see if the picture were right, also where it has yet to grow. Now and
    then the guide shows a real development instead, which has the errors that growth itself causes.
    """

    cdef PatternGrower forced, real
    cdef Prior uniform_prior
    cdef uint64_t forced_digest, real_digest
    cdef list buffers
    cdef Genome* scratch_genome

    def __init__(self, PatternGrower forced, PatternGrower real, double colour_test_probability):
        super().__init__(forced.grid.plane_length)
        self.forced, self.real, self.prior = forced, real, &self.uniform_prior
        self.uniform_prior.literal_count = 1
        self.error_bits, self.max_test_count, self.buffers = 40, 8, []
        self.scratch_genome = <Genome*>allocate_zeros(self.buffers, sizeof(Genome))
        self.colour_test_probability = colour_test_probability
        forced.grid.observed = real.grid.observed = OBSERVE_ALL

    cdef void force_growth(self, const Genome* genome) noexcept nogil:
        cdef const Scenario* scenario = self.forced.scenarios
        self.forced.start_scenario(genome, scenario, False)
        for _ in range(scenario.step_count - scenario.hold // 2):
            self.forced.grid.step_towards(self.forced.target)

    cdef bint develop_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil:
        cdef int index, failing_index = (<const Trace*>trace).failing_index if trace else 0
        cdef const Gene* gene
        cdef bint is_real = rng and draw_bernoulli(rng, 0.5 if failing_index > 0 else 0.1)
        if is_real or not genome.header.frontier:
            index = min(max(failing_index, 0), self.real.scenario_count - 1)
            self.state_digest = mix_hash(hash_genome(genome), index) | 1
            if self.state_digest != self.real_digest:
                self.real.start_scenario(genome, &self.real.scenarios[index], False)
                self.real.grow_and_wound(&self.real.scenarios[index])
                self.real_digest = self.state_digest
            self.grid_pointer = <void*>self.real.grid
            self.default_colours = self.real.grid.planes.colours
        else:
            # Colour rules and empty genes have no effect on a forced development.
            self.state_digest = hash_header(&genome.header)
            for index in range(genome.header.gene_count):
                gene = &genome.genes[index]
                if (gene.code_length or gene.amount) and not is_colour_rule(gene):
                    self.state_digest = hash_gene(self.state_digest, gene)
            if self.state_digest != self.forced_digest:
                self.force_growth(genome)
                self.forced_digest = self.state_digest
            self.grid_pointer = <void*>self.forced.grid
            self.default_colours = self.forced.grid.planes.zeros
        self.judged = (<CellGrid>self.grid_pointer).active
        self.target, self.fallback_colours = self.forced.target, self.forced.grid.planes.zeros
        return True

    cdef bint analyze_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil:
        """With positional genes, ignore other rules: `colour self` would seem right everywhere."""
        cdef const Gene* gene
        cdef int index
        for index in range(0 if self.colour_test_probability else genome.header.gene_count):
            gene = &genome.genes[index]
            if is_colour_rule(gene) and not is_positional_rule(gene):
                if genome != self.scratch_genome:
                    memcpy(self.scratch_genome, genome, get_genome_size(genome))
                    genome = self.scratch_genome
                memset(&self.scratch_genome.genes[index], 0, sizeof(Gene))
        return ErrorGuide.analyze_genome(self, genome, trace, rng)

    cdef Py_ssize_t count_forced_errors(self, const Genome* genome) noexcept nogil:
        """Count the sites that the colour rules get wrong in the forced development."""
        cdef Py_ssize_t site, count = 0
        self.analyze_genome(genome, NULL, NULL)
        for site in range(self.forced.grid.site_count):
            count += self.judged[site] & 1 & (self.colours[site] != self.target[site])
        return count
