"""Creates, varies and compares cells genomes."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy, memmove, memset

from islands._native.cells.correction cimport fit_colour_rule
from islands._native.cells.covering cimport (
    add_term, count_failed_tests, create_covering_gene, create_sum_gene, draw_informed_cell,
    exclude_cell, include_cell,
)
from islands._native.cells.genes cimport (
    Alphabet, create_gene, create_morphogen_gene, delete_code, draw_symmetry, insert_code,
    mutate_code, mutate_conditions, mutate_production, replace_code,
)
from islands._native.cells.genome cimport (
    COLOUR, EVOLVED, FULL_RETENTION, INPUT, MAX_ANCESTORS, MAX_RANGE, ORDER_COUNT, SET, SUPPLIED,
    Gene, Genome, Header, Instruction, count_module_genes, get_genome_size, get_own,
    has_same_behaviour, insert_gene, insert_instruction, is_colour_rule, remove_gene,
    restores_input,
)
from islands._native.cells.guide cimport ErrorGuide
from islands._native.cells.sampling cimport SAMPLE_COUNT, CellInputs, CellSample, Trace
from islands._native.core.kind cimport EXPRESSED_WORDS, VariationContext, Kind, allocate_gene_id
from islands._native.core.random cimport Rng, draw_below, draw_bernoulli, draw_uniform

# Archives store positions in this order. The names in lower case are settings.
cpdef enum Operator:
    GENE_INSERTION, GENE_CREATION, GENE_COVERING, GENE_DUPLICATION, GENE_DELETION
    GENE_CONJUGATION, BOUNDARY_SHIFT
    CODE_CONJUGATION, CODE_INSERTION, CODE_DELETION, CODE_MUTATION
    PRODUCTION_MUTATION, REQUIREMENT_MUTATION, INHIBITOR_MUTATION
    ORDER_MUTATION, RANGE_MUTATION, RETENTION_MUTATION
    # These two are not drawn like the others.
    SILENT_DELETION, CROSSOVER
    SYMMETRY_MUTATION, GENE_TRANSPOSITION, SUM_COVERING
    # The error-directed operators come last, so that they see what the others have done.
    ERROR_REFITTING, ERROR_COVERING
    OPERATOR_COUNT

cdef enum:
    MAX_ATTEMPTS = 64
    UNRELATED = 1000


cdef inline bint rename_if_changed(Gene* gene, const Gene* before,
                                   VariationContext* context) noexcept nogil:
    if has_same_behaviour(gene, before):
        gene[0] = before[0]
        return False
    memmove(&gene.ancestors[1], &gene.ancestors[0], sizeof(int64_t) * (MAX_ANCESTORS - 1))
    gene.ancestors[0] = gene.id
    gene.id, gene.origin = allocate_gene_id(context), EVOLVED
    return True


cdef inline bint is_conserved(const Gene* gene) noexcept nogil:
    """Every other gene is fitted to the positional genes, so a change to them is a dead end."""
    return gene.origin != EVOLVED and not restores_input(gene)


cdef inline int draw_gene_index(const Genome* genome, Rng* rng) noexcept nogil:
    """Return a random gene that variation may change, or -1."""
    cdef int index, first = 0
    while first < genome.header.gene_count and is_conserved(&genome.genes[first]):
        first += 1
    index = first + draw_below(rng, genome.header.gene_count - first)
    return index if first < genome.header.gene_count and not is_conserved(
        &genome.genes[index]) else -1


cdef inline int draw_position(const Genome* genome, Rng* rng) noexcept nogil:
    """Return where to insert a gene: behind the library's genes, and behind `colour input`."""
    cdef int first = count_module_genes(genome)
    first += first < genome.header.gene_count and restores_input(&genome.genes[first])
    return first + draw_below(rng, genome.header.gene_count - first + 1)


cdef inline const Gene* draw_donor(VariationContext* context) noexcept nogil:
    return <const Gene*>(context.donors
                         + draw_below(context.rng, context.donor_count) * context.donor_stride)


cdef inline const CellSample* draw_sample(VariationContext* context) noexcept nogil:
    cdef const CellSample* sample = (<const Trace*>context.trace).samples + draw_below(context.rng,
                                                                                       SAMPLE_COUNT)
    return sample if sample.earlier.is_valid else NULL


cdef int compute_genealogical_distance(const Gene* first, const Gene* second) noexcept nogil:
    """Count the ids that follow the last common one, in both lines."""
    cdef const int64_t* first_line = &first.id
    cdef const int64_t* second_line = &second.id
    cdef int i, j
    for i in range(1 + MAX_ANCESTORS):
        for j in range(1 + MAX_ANCESTORS):
            if first_line[i] == second_line[j] and first_line[i]:
                return i + j
    return UNRELATED


cdef bint contains_behaviour(const Genome* genome, const Gene* gene) noexcept nogil:
    cdef int index
    for index in range(genome.header.gene_count):
        if has_same_behaviour(&genome.genes[index], gene):
            return True
    return False


cdef class CellsOperators(Kind):
    cdef Alphabet alphabet
    cdef bytes initial_genome
    cdef const Genome* supplied
    cdef int initial_gene_count, max_genes, homology, species
    cdef uint32_t initial_orders
    cdef double probabilities[<int>OPERATOR_COUNT]

    def __init__(self, settings, bytes initial_genome, uint32_t orders, probabilities):
        """New genomes extend `initial_genome`, with an update order whose bit is in `orders`."""
        self.homology = UNRELATED if settings.homology == "any" else settings.homology
        self.species = UNRELATED if settings.species == "any" else settings.species
        self.trace_size = sizeof(Trace)
        self.alphabet = Alphabet(
            settings.messages, settings.registers, settings.colour_registers, settings.colours,
            settings.morphogens and not settings.frontier, settings.frontier, settings.input,
            settings.neighbourhood_code, settings.symmetric_genes, NULL, NULL)
        self.initial_gene_count, self.max_genes = settings.initial_genes, settings.max_genes
        self.initial_genome, self.initial_orders = initial_genome, orders
        self.supplied = <const Genome*><const char*>initial_genome
        self.probabilities = probabilities
        self.gene_size, self.ancestor_count = sizeof(Gene), MAX_ANCESTORS
        self.capacity = sizeof(Header) + self.max_genes * sizeof(Gene)

    cdef Py_ssize_t get_size(self, const uint8_t* genome) noexcept nogil:
        return get_genome_size(<const Genome*>genome)

    cdef Py_ssize_t count_genes(self, const uint8_t* genome) noexcept nogil:
        return (<const Genome*>genome).header.gene_count

    cdef const uint8_t* get_gene(self, const uint8_t* genome, Py_ssize_t index) noexcept nogil:
        return <const uint8_t*>&(<const Genome*>genome).genes[index]

    cdef bint is_descendant(self, const uint8_t* gene, int64_t ancestor) noexcept nogil:
        cdef int generation
        for generation in range(1 + MAX_ANCESTORS):
            if (<const int64_t*>gene)[generation] == ancestor:
                return True
        return False

    def measure_genealogical_distance(self, bytes first, bytes second):
        """Return that of two genes, or None if they record no common ancestor."""
        distance = compute_genealogical_distance(<const Gene*><const char*>first,
                                                 <const Gene*><const char*>second)
        return None if distance == UNRELATED else distance

    cdef inline Alphabet get_alphabet(self, const Genome* carrier,
                                      VariationContext* context) noexcept nogil:
        cdef Alphabet alphabet = self.alphabet
        alphabet.carrier = carrier
        if context.guide and (<ErrorGuide>context.guide).library is not None:
            alphabet.prior = (<ErrorGuide>context.guide).prior
        return alphabet

    cdef void create_genome(self, uint8_t* data, VariationContext* context) noexcept nogil:
        cdef Genome* genome = <Genome*>data
        cdef int message, side = draw_below(context.rng, 4)
        memcpy(genome, self.supplied, get_genome_size(self.supplied))
        genome.header.order = draw_below(context.rng, ORDER_COUNT)
        while not self.initial_orders >> genome.header.order & 1:
            genome.header.order = draw_below(context.rng, ORDER_COUNT)
        for message in range(self.alphabet.message_count if self.alphabet.has_morphogens else 0):
            create_morphogen_gene(&genome.genes[message], message, (side + message) % 4,
                                  context.rng)
            genome.genes[message].origin = SUPPLIED
            genome.header.gene_count += 1
        self.assign_gene_ids(data, context)
        if self.alphabet.has_input and draw_bernoulli(context.rng, 0.85):
            self.add_input_gene(genome, context)
        for _ in range(self.initial_gene_count):
            self.apply_operator(GENE_CREATION, genome, context)

    cdef void assign_gene_ids(self, uint8_t* data, VariationContext* context) noexcept nogil:
        cdef Genome* genome = <Genome*>data
        cdef int index
        for index in range(genome.header.gene_count):
            genome.genes[index].id = allocate_gene_id(context)
            memset(genome.genes[index].ancestors, 0, MAX_ANCESTORS * sizeof(int64_t))

    cdef uint32_t vary_genome(self, uint8_t* data, VariationContext* context) noexcept nogil:
        cdef Genome* genome = <Genome*>data
        cdef uint32_t applied = 0
        cdef uint32_t pruned = self.delete_silent_genes(genome, context) << SILENT_DELETION
        cdef int operator, first
        for _ in range(MAX_ATTEMPTS):
            first = self.draw_first_operator(context)
            for operator in range(first, <int>OPERATOR_COUNT):
                if operator == first or draw_bernoulli(context.rng,
                                                       self.get_probability(operator, context)):
                    applied |= self.apply_operator(operator, genome, context) << operator
            if applied:
                return applied | pruned
        # The settings allow nothing that this genome can undergo.
        if self.apply_operator(GENE_CREATION, genome, context):
            return pruned | 1 << GENE_CREATION
        return pruned | self.apply_operator(GENE_DELETION, genome, context) << GENE_DELETION

    cdef uint32_t insert_donor(self, uint8_t* data, const uint8_t* donor,
                               VariationContext* context) noexcept nogil:
        """Replace a homologous gene, or else append the donor."""
        cdef VariationContext single = context[0]
        single.donors, single.donor_count = donor, 1
        if (self.probabilities[<int>GENE_CONJUGATION]
                and self.apply_operator(GENE_CONJUGATION, <Genome*>data, &single)):
            return 1 << GENE_CONJUGATION
        if (self.probabilities[<int>GENE_INSERTION]
                and self.apply_operator(GENE_INSERTION, <Genome*>data, &single)):
            return 1 << GENE_INSERTION
        return 0

    cdef inline double get_probability(self, int operator,
                                       VariationContext* context) noexcept nogil:
        if operator == SILENT_DELETION or (operator >= ERROR_REFITTING and not context.guide):
            return 0
        return min(self.probabilities[operator] * context.mutation_scale, 1.0)

    cdef int draw_first_operator(self, VariationContext* context) noexcept nogil:
        """Operators occur independently. Draw the first that does, given that any does."""
        cdef double none_so_far[<int>OPERATOR_COUNT]
        cdef double drawn, none = 1
        cdef int operator
        for operator in range(<int>OPERATOR_COUNT):
            none *= 1 - self.get_probability(operator, context)
            none_so_far[operator] = none
        drawn = 1 - draw_uniform(context.rng) * (1 - none)
        for operator in range(<int>OPERATOR_COUNT):
            if none_so_far[operator] < drawn:
                return operator
        return CODE_MUTATION

    cdef bint delete_silent_genes(self, Genome* genome, VariationContext* context) noexcept nogil:
        cdef int index, count = genome.header.gene_count
        for index in range(count - 1, -1, -1):
            if (not context.expressed[index // 64 % EXPRESSED_WORDS] >> index % 64 & 1
                    and not is_conserved(&genome.genes[index])
                    and draw_bernoulli(context.rng, self.probabilities[<int>SILENT_DELETION])):
                remove_gene(genome, index)
        return genome.header.gene_count < count

    cdef void link_modules(self, Genome* genome, VariationContext* context) noexcept nogil:
        if context.guide and (<ErrorGuide>context.guide).library is not None:
            while not (<ErrorGuide>context.guide).library.link_modules(genome, self.max_genes,
                                                                       context):
                genome.header.gene_count -= 1

    cdef bint apply_operator(self, int operator, Genome* genome,
                             VariationContext* context) noexcept nogil:
        """Return whether anything changed."""
        cdef bint has_changed
        if ORDER_MUTATION <= operator <= RETENTION_MUTATION:
            return self.mutate_header(operator, &genome.header, context.rng)
        if operator < GENE_DELETION:
            has_changed = self.add_gene(operator, genome, context)
        elif operator == ERROR_COVERING:
            has_changed = self.cover_error(genome, context)
        elif operator == SUM_COVERING:
            has_changed = self.cover_with_sum(genome, context)
        elif operator == BOUNDARY_SHIFT:
            has_changed = self.shift_boundary(genome, context)
        elif operator in (GENE_CONJUGATION, CODE_CONJUGATION):
            has_changed = self.conjugate_gene(operator == GENE_CONJUGATION, genome, context)
        else:
            has_changed = self.change_gene(operator, genome, context)
        if has_changed:
            self.link_modules(genome, context)
        return has_changed

    cdef bint change_gene(self, int operator, Genome* genome,
                          VariationContext* context) noexcept nogil:
        cdef int position, index = draw_gene_index(genome, context.rng)
        cdef Gene moved
        if index < 0:
            return False
        if operator == ERROR_REFITTING:
            return self.refit_rule(index, genome, context)
        if operator not in (GENE_DELETION, GENE_TRANSPOSITION):
            return self.mutate_gene(operator, &genome.genes[index], genome, context)
        moved = genome.genes[index]
        remove_gene(genome, index)
        if operator == GENE_DELETION:
            return True
        position = draw_position(genome, context.rng)
        insert_gene(genome, position, &moved)
        return position != index

    cdef bint cover_error(self, Genome* genome, VariationContext* context) noexcept nogil:
        """Insert a rule that corrects wrong sites, sometimes in place of another gene."""
        cdef bint has_changed = (draw_bernoulli(context.rng, 0.15)
                                 and self.apply_operator(GENE_DELETION, genome, context))
        cdef Alphabet alphabet = self.get_alphabet(genome, context)
        cdef int position = genome.header.gene_count
        cdef Gene gene
        if position == self.max_genes or not (<ErrorGuide>context.guide).analyze_genome(
                genome, context.trace, context.rng):
            return has_changed
        if not draw_below(context.rng, 3):
            position = draw_position(genome, context.rng)
        memset(&gene, 0, sizeof(Gene))
        if not fit_colour_rule(&gene, position, True, <ErrorGuide>context.guide, &alphabet,
                               context.rng):
            return has_changed
        gene.id = allocate_gene_id(context)
        insert_gene(genome, position, &gene)
        return True

    cdef bint refit_rule(self, int index, Genome* genome, VariationContext* context) noexcept nogil:
        """Fit a colour rule's tests again, or delete it if it corrects no site."""
        cdef Alphabet alphabet = self.get_alphabet(genome, context)
        cdef Gene gene = genome.genes[index]
        if restores_input(&gene) or not is_colour_rule(&gene) or not (
                <ErrorGuide>context.guide).analyze_genome(genome, context.trace, context.rng):
            return False
        if not fit_colour_rule(&gene, index, False, <ErrorGuide>context.guide, &alphabet,
                               context.rng):
            remove_gene(genome, index)
            return True
        if not rename_if_changed(&gene, &genome.genes[index], context):
            return False
        genome.genes[index] = gene
        return True

    cdef bint conjugate_gene(self, bint is_whole, Genome* genome,
                             VariationContext* context) noexcept nogil:
        """Replace a gene that is related closely enough to a donor, or a piece of its code."""
        cdef const Gene* donor
        cdef Gene* gene = NULL
        cdef Gene before
        cdef int index, match_count = 0, max_distance = self.homology if is_whole else self.species
        if not context.donor_count:
            return False
        donor = draw_donor(context)
        for index in range(genome.header.gene_count):
            if (max_distance == UNRELATED
                    or compute_genealogical_distance(&genome.genes[index], donor) <= max_distance):
                match_count += 1
                if not draw_below(context.rng, match_count):
                    gene = &genome.genes[index]
        if (not gene or is_conserved(gene) or is_conserved(donor)
                or (is_whole and contains_behaviour(genome, donor))):
            return False
        if is_whole:
            gene[0] = donor[0]
            return True
        before = gene[0]
        replace_code(gene, donor, context.rng)
        return rename_if_changed(gene, &before, context)

    cdef bint shift_boundary(self, Genome* genome, VariationContext* context) noexcept nogil:
        """Make a gene run in a sampled cell where it nearly does, or stop it from running."""
        cdef const CellSample* sample = draw_sample(context)
        cdef Alphabet alphabet = self.get_alphabet(genome, context)
        cdef Gene* gene = NULL
        cdef Gene before
        cdef int index, match_count = 0
        cdef bint includes = draw_bernoulli(context.rng, 0.5)
        for index in range(genome.header.gene_count if sample else 0):
            if count_failed_tests(&genome.genes[index], &sample.earlier) == includes:
                match_count += 1
                if not draw_below(context.rng, match_count):
                    gene = &genome.genes[index]
        if not gene or is_conserved(gene):
            return False
        before = gene[0]
        if includes:
            include_cell(gene, &sample.earlier, context.rng)
        else:
            exclude_cell(gene, &sample.earlier, &alphabet, context.rng)
        return rename_if_changed(gene, &before, context)

    cdef bint cover_with_sum(self, Genome* genome, VariationContext* context) noexcept nogil:
        """Add a term to a gene, or else append a gene with a new sum."""
        cdef Alphabet alphabet = self.get_alphabet(genome, context)
        cdef const CellInputs* cell = draw_informed_cell((<const Trace*>context.trace).samples,
                                                         &alphabet, context.rng)
        cdef Gene gene
        cdef int index
        if not (cell and alphabet.register_count):
            return False
        # A later gene overrules the earlier ones, so it is likelier to matter.
        for index in range(genome.header.gene_count - 1 if draw_below(context.rng, 3) else -1,
                           -1, -1):
            gene = genome.genes[index]
            if not is_conserved(&gene) and draw_below(context.rng, 2):
                add_term(&genome.genes[index], cell, &alphabet, context.rng)
                if rename_if_changed(&genome.genes[index], &gene, context):
                    return True
        create_sum_gene(&gene, cell, &alphabet, context.rng)
        if not gene.code_length or genome.header.gene_count == self.max_genes:
            return False
        gene.id = allocate_gene_id(context)
        insert_gene(genome, genome.header.gene_count, &gene)
        return True

    cdef bint add_input_gene(self, Genome* genome, VariationContext* context) noexcept nogil:
        """Put `colour input` ahead of the genes that set colours, unless it is there."""
        cdef Gene gene
        memset(&gene, 0, sizeof(Gene))
        insert_instruction(&gene, 0, Instruction(SET, False, 0, get_own(COLOUR), get_own(INPUT)))
        if genome.header.gene_count == self.max_genes or contains_behaviour(genome, &gene):
            return False
        gene.id, gene.origin = allocate_gene_id(context), SUPPLIED
        insert_gene(genome, count_module_genes(genome), &gene)
        return True

    cdef bint add_gene(self, int operator, Genome* genome,
                       VariationContext* context) noexcept nogil:
        cdef Alphabet alphabet = self.get_alphabet(genome, context)
        cdef const CellSample* sample
        cdef Gene gene
        cdef int index
        if genome.header.gene_count == self.max_genes:
            return False
        if operator == GENE_CREATION:
            if alphabet.has_input and draw_bernoulli(context.rng,
                                                     0.1) and self.add_input_gene(genome,
                                                                                  context):
                return True
            create_gene(&gene, &alphabet, context.rng)
            gene.id = allocate_gene_id(context)
        elif operator == GENE_COVERING:
            sample = draw_sample(context)
            if not sample:
                return False
            create_covering_gene(&gene, sample, &alphabet, context.rng)
            gene.id = allocate_gene_id(context)
        elif operator == GENE_INSERTION:
            if not context.donor_count:
                return False
            gene = draw_donor(context)[0]
            if gene.origin != EVOLVED or contains_behaviour(genome, &gene):
                return False
        else:
            index = draw_gene_index(genome, context.rng)
            if index < 0:
                return False
            gene = genome.genes[index]
            if not self.mutate_gene(
                    CODE_MUTATION if draw_bernoulli(context.rng, alphabet.neighbourhood_probability)
                    else CODE_DELETION + draw_below(context.rng, ORDER_MUTATION - CODE_DELETION),
                    &gene, genome, context):
                return False
        # The last gene to colour a cell wins, so one that is meant to overrule others goes last.
        insert_gene(genome, draw_position(genome, context.rng)
                    if operator in (GENE_CREATION, GENE_DUPLICATION) else genome.header.gene_count,
                    &gene)
        return True

    cdef bint mutate_gene(self, int operator, Gene* gene, Genome* carrier,
                          VariationContext* context) noexcept nogil:
        cdef Alphabet alphabet = self.get_alphabet(carrier, context)
        cdef Gene donor, before = gene[0]
        if operator == CODE_INSERTION:
            donor = (draw_donor(context)[0] if context.donor_count
                     else carrier.genes[draw_below(context.rng, carrier.header.gene_count)])
            if not is_conserved(&donor):
                insert_code(gene, &donor, context.rng)
        elif operator == CODE_DELETION:
            delete_code(gene, context.rng)
        elif operator == CODE_MUTATION:
            mutate_code(gene, &alphabet, context.rng)
        elif operator == PRODUCTION_MUTATION:
            mutate_production(gene, &alphabet, context.rng)
        elif operator == SYMMETRY_MUTATION:
            gene.symmetry = draw_symmetry(&alphabet, context.rng)
        else:
            mutate_conditions(gene, operator == INHIBITOR_MUTATION, &alphabet, context.rng)
        return rename_if_changed(gene, &before, context)

    cdef bint mutate_header(self, int operator, Header* header, Rng* rng) noexcept nogil:
        cdef Header before = header[0]
        cdef int step, message = draw_below(rng, self.alphabet.message_count)
        cdef int sign = 1 if draw_below(rng, 2) else -1
        if operator == ORDER_MUTATION:
            header.order = (header.order + ORDER_COUNT + sign) % ORDER_COUNT
        elif operator == RANGE_MUTATION:
            header.ranges[message] = max(0, min(header.ranges[message] + sign, MAX_RANGE))
        else:
            # What matters is the fraction that is lost, so steps are in proportion to it.
            step = sign * (1 + <int>draw_below(rng, 1
                                               + (FULL_RETENTION - header.retentions[message])))
            header.retentions[message] = max(0, min(header.retentions[message] + step,
                                                    FULL_RETENTION))
        return memcmp(header, &before, sizeof(Header)) != 0

    cdef uint32_t cross_genomes(self, uint8_t* first_data, uint8_t* second_data,
                                VariationContext* context) noexcept nogil:
        """Exchange the genes after a cut, at the same fraction of either genome's length."""
        cdef Genome* first = <Genome*>first_data
        cdef Genome* second = <Genome*>second_data
        cdef Gene spare
        cdef double fraction = draw_uniform(context.rng)
        cdef int i, first_cut, second_cut, first_tail, second_tail
        for _ in range(count_module_genes(first)):
            remove_gene(first, 0)
        for _ in range(count_module_genes(second)):
            remove_gene(second, 0)
        first_cut = <int>(fraction * first.header.gene_count + 0.5)
        second_cut = <int>(fraction * second.header.gene_count + 0.5)
        first_tail = first.header.gene_count - first_cut
        second_tail = second.header.gene_count - second_cut
        # Rounding puts both lengths between the parents', so neither child can overflow.
        for i in range(max(first_tail, second_tail)):
            if i < first_tail:
                spare = first.genes[first_cut + i]
            if i < second_tail:
                first.genes[first_cut + i] = second.genes[second_cut + i]
            if i < first_tail:
                second.genes[second_cut + i] = spare
        first.header.gene_count = first_cut + second_tail
        second.header.gene_count = second_cut + first_tail
        self.link_modules(first, context)
        self.link_modules(second, context)
        return 1 << CROSSOVER

    cdef double compute_distance(self, const uint8_t* first, const uint8_t* second) noexcept nogil:
        """Return the fraction of genes that the other genome lacks, whatever their ids."""
        cdef Py_ssize_t index, missing_count = 0
        for index in range(self.count_genes(first)):
            missing_count += not contains_behaviour(<const Genome*>second,
                                                    <const Gene*>self.get_gene(first, index))
        for index in range(self.count_genes(second)):
            missing_count += not contains_behaviour(<const Genome*>first,
                                                    <const Gene*>self.get_gene(second, index))
        return <double>missing_count / max(self.count_genes(first) + self.count_genes(second), 1)
