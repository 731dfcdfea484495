# Proposes tests and colour sources from the library. A sample of sites is compared with thousands
# of matrix columns at once, and the best few columns are then measured on all sites.

# What the columns are compared with.
cdef enum Reference:
    SEED_VALUES, LITERAL, OTHER_OPERAND

ctypedef struct Scan:
    # The positives, and then the negatives.
    MatrixSample samples[POSITIVE_SAMPLE_COUNT + NEGATIVE_SAMPLE_COUNT]
    Py_ssize_t sites[POSITIVE_SAMPLE_COUNT + NEGATIVE_SAMPLE_COUNT]
    int sample_counts[2]
    # The best tests so far, in descending order of their estimated worth.
    Instruction proposals[PROPOSAL_COUNT]
    float utilities[PROPOSAL_COUNT]


cdef inline const Section* get_section(const Fit* fit, Chunk chunk) noexcept nogil:
    return &(<ErrorGuide>fit.guide).library.sections[chunk.direction != SELF]


cdef inline Operand get_column_operand(const Fit* fit, Chunk chunk, int column) noexcept nogil:
    cdef Operand operand = get_section(fit, chunk).operands[chunk.start + column]
    return Operand(operand.variable, chunk.direction if operand.slot else SELF,
                   chunk.direction if operand.site else SELF)


cdef inline const int8_t* get_matrix_row(const Fit* fit, Py_ssize_t site) noexcept nogil:
    cdef void* features = (<ErrorGuide>fit.guide).features_pointer
    return ((<FeatureSet>features).matrix
            + (<FeatureSet>features).row_indices[site] * (<FeatureSet>features).row_length)


cdef void choose_chunks(Fit* fit) noexcept nogil:
    """Choose the columns to scan: the cheapest always, and the others at random."""
    cdef double reach = 0.5 * (1 << draw_below(fit.rng, 5))
    cdef const Section* section
    cdef Chunk chunk
    cdef Py_ssize_t start, rank
    cdef int direction
    (<FeatureSet>(<ErrorGuide>fit.guide).features_pointer).build_matrix()
    for direction in range(DIRECTION_COUNT):
        chunk.direction = direction
        if (<ErrorGuide>fit.guide).prior.is_one_row and chunk.direction not in (SELF, EAST, WEST):
            continue
        section = get_section(fit, chunk)
        for start from 0 <= start < section.width by CHUNK_COLUMNS:
            chunk.start = start
            chunk.is_colour = chunk.start < section.colour_width
            rank = (chunk.start - (0 if chunk.is_colour else section.colour_width)) // CHUNK_COLUMNS
            if fit.chunk_count < MAX_CHUNKS and (not rank or draw_uniform(fit.rng) * (1 + rank) * (
                    1 if chunk.direction == SELF else 2 if chunk.direction & 1 else 4) < reach):
                fit.chunks[fit.chunk_count] = chunk
                fit.chunk_count += 1


cdef void sample_rows(const Fit* fit, Scan* scan, int set_count) noexcept nogil:
    cdef uint32_t copy_bits[POSITIVE_SAMPLE_COUNT + NEGATIVE_SAMPLE_COUNT]
    cdef int index, count = 0
    scan.sample_counts[1] = 0
    for index in range(set_count):
        scan.sample_counts[index] = sample_sites(
            fit, fit.sites + index * fit.word_count * fit.copy_count, fit.counts[index],
            NEGATIVE_SAMPLE_COUNT if index else POSITIVE_SAMPLE_COUNT, scan.sites + count,
            copy_bits + count)
        count += scan.sample_counts[index]
    for index in range(count):
        scan.samples[index].row = get_matrix_row(fit, scan.sites[index])
        scan.samples[index].copy_bits = copy_bits[index]


cdef void set_references(const Fit* fit, Scan* scan, int copy, const int16_t* plane,
                         int value) noexcept nogil:
    cdef int index
    for index in range(scan.sample_counts[0] + scan.sample_counts[1]):
        scan.samples[index].references[copy] = compress_value(plane[scan.sites[index]] + value)


cdef const int8_t* locate_chunk(const Fit* fit, Chunk chunk, Py_ssize_t* offsets) noexcept nogil:
    """Write the chunk's offset within a row for each copy, and return the seed's values."""
    cdef int copy
    for copy in range(fit.copy_count):
        offsets[copy] = chunk.start + (
            <FeatureSet>(<ErrorGuide>fit.guide).features_pointer).get_section_offset(
                transform_direction(chunk.direction, fit.symmetry, copy))
    return get_matrix_row(fit, fit.seed_site) + offsets[fit.seed_copy]


cdef void scan_sources(Fit* fit) noexcept nogil:
    """Let the library's colour columns compete for the rule's effect."""
    cdef Py_ssize_t offsets[MAX_COPIES]
    cdef const int16_t* target = (<ErrorGuide>fit.guide).target
    cdef const int8_t* seed_values
    cdef MatchCounts matches
    cdef Operand source
    cdef double utility
    cdef Scan scan
    cdef int index, column
    sample_rows(fit, &scan, 1)
    for index in range(fit.copy_count):
        set_references(fit, &scan, index, target, 0)
    for index in range(fit.chunk_count):
        if not fit.chunks[index].is_colour:
            continue
        seed_values = locate_chunk(fit, fit.chunks[index], offsets)
        (<CellGrid>fit.grid).count_matches(scan.samples, scan.sample_counts[0], offsets, NULL,
                                           &matches)
        for column in range(CHUNK_COLUMNS):
            if seed_values[column] == target[fit.seed_site]:
                source = get_column_operand(fit, fit.chunks[index], column)
                utility = score_source(fit, source, max(
                    matches.counts[<int>IS_EQUAL][column] * fit.counts[0] // scan.sample_counts[0],
                    1))
                if utility > fit.best_utility:
                    fit.best_utility, fit.effect.b, fit.effect.value = utility, source, 0


cdef inline void propose_test(Scan* scan, Instruction test, float utility) noexcept nogil:
    cdef int index = PROPOSAL_COUNT - 1
    if utility <= scan.utilities[index]:
        return
    while index and utility > scan.utilities[index - 1]:
        scan.proposals[index] = scan.proposals[index - 1]
        scan.utilities[index] = scan.utilities[index - 1]
        index -= 1
    scan.proposals[index], scan.utilities[index] = test, utility


cdef inline bint is_scanned(int relation, bint is_colour, Reference reference) noexcept nogil:
    if reference == LITERAL:
        return relation == IS_UNEQUAL
    if is_colour:
        return relation == IS_EQUAL or (relation == IS_UNEQUAL and reference == OTHER_OPERAND)
    return relation != (HAS_SAME_PARITY if reference == OTHER_OPERAND else IS_UNEQUAL)


cdef void scan_chunk(const Fit* fit, Scan* scan, Chunk chunk, Reference reference, Operand other,
                     int literal) noexcept nogil:
    cdef Py_ssize_t offsets[MAX_COPIES]
    cdef const int8_t* seed_values = locate_chunk(fit, chunk, offsets)
    cdef MatchCounts positives, negatives
    cdef float gains[CHUNK_COLUMNS]
    cdef float positive_weight = <float>fit.counts[0] / scan.sample_counts[0]
    cdef float negative_weight = <float>fit.counts[1] / scan.sample_counts[1]
    # Negatives outside the sample may pass a test that excludes all those in it.
    cdef float unseen = 0.3 if scan.sample_counts[1] < fit.counts[1] else 1e-3
    cdef float before = sqrt(<double>fit.counts[0] / (fit.counts[0] + fit.counts[1]))
    cdef float scale = (<ErrorGuide>fit.guide).error_bits / max(1 - before, 1e-6), kept, harmed
    cdef float min_cost = fit.cost_weight * (get_test_cost() + compute_module_cost(fit, other))
    cdef int relation, column
    cdef Instruction test
    (<CellGrid>fit.grid).count_matches(scan.samples, scan.sample_counts[0], offsets,
                                       seed_values if reference == SEED_VALUES else NULL,
                                       &positives)
    (<CellGrid>fit.grid).count_matches(scan.samples + scan.sample_counts[0], scan.sample_counts[1],
                                       offsets, seed_values if reference == SEED_VALUES else NULL,
                                       &negatives)
    for relation in range(RELATION_COUNT):
        if not is_scanned(relation, chunk.is_colour, reference):
            continue
        for column in range(CHUNK_COLUMNS):
            kept = positives.counts[relation][column] * positive_weight
            harmed = (negatives.counts[relation][column] + unseen) * negative_weight
            gains[column] = kept * (sqrtf(kept / (kept + harmed)) - before) * scale
        for column in range(CHUNK_COLUMNS):
            if gains[column] > 0 and gains[column] - min_cost > scan.utilities[PROPOSAL_COUNT - 1]:
                test = build_test(relation, get_column_operand(fit, chunk, column), other,
                                  seed_values[column] if reference == SEED_VALUES else literal)
                if test.a.variable and (test.b.variable or reference != OTHER_OPERAND):
                    propose_test(scan, test, gains[column] - compute_weighted_cost(fit, test))


cdef void scan_against(const Fit* fit, Scan* scan, Operand other, int literal,
                       bint only_cheapest) noexcept nogil:
    """Scan the columns of one type against an operand, or the colours against a literal."""
    cdef bint is_colour = not other.variable or holds_colour(other.variable)
    cdef SiteTest bound
    cdef int index
    (<ErrorGuide>fit.guide).bind_test(make_instruction(EQUALS, other, 0), fit.symmetry, &bound)
    for index in range(fit.copy_count):
        set_references(fit, scan, index, bound.first_planes[index], literal)
    for index in range(fit.chunk_count):
        if fit.chunks[index].is_colour == is_colour and not (
                only_cheapest and fit.chunks[index].start):
            scan_chunk(fit, scan, fit.chunks[index], OTHER_OPERAND if other.variable else LITERAL,
                       other, literal)


cdef void scan_tests(Fit* fit) noexcept nogil:
    """Consider the library's most promising tests."""
    cdef Operand other, none = get_own(NO_VARIABLE)
    cdef Instruction test
    cdef Scan scan
    cdef int index
    sample_rows(fit, &scan, 2)
    for index in range(PROPOSAL_COUNT):
        scan.utilities[index] = -INFINITY
    for index in range(fit.chunk_count):
        scan_chunk(fit, &scan, fit.chunks[index], SEED_VALUES, none, 0)
    scan_against(fit, &scan, none, (<ErrorGuide>fit.guide).prior.literals[0], False)
    if draw_below(fit.rng, 2):
        scan_against(fit, &scan, none, draw_literal(fit.alphabet, fit.rng)
                     * (draw_below(fit.rng, 3) > 0),
                     True)
    for index in range(3):
        other = draw_operand(not index or draw_below(fit.rng, 2), fit.alphabet, fit.rng)
        if not index and fit.effect.b.variable and draw_below(fit.rng, 2):
            other = fit.effect.b
        if other.variable == COLOUR and not fit.reads_colours:
            other.variable = INPUT
        scan_against(fit, &scan, other, 0, False)
    for index in range(PROPOSAL_COUNT):
        if scan.utilities[index] > -INFINITY:
            test = scan.proposals[index]
            if not test.b.variable and abs(<int>test.value) > 64:
                # The matrix holds only an approximation of a large value.
                test.value = min(read_seed(fit, test.a)
                                 + (test.negated & (test.opcode == AT_LEAST)),
                                 INT16_MAX)
            try_test(fit, test)
