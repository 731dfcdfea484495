from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport INT16_MAX, int8_t, int16_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memset

from islands._native.cells.genes cimport draw_literal, draw_operand, draw_symmetry
from islands._native.cells.genome cimport (
    AT_LEAST, COLOUR, DIRECTION_COUNT, EAST, EQUALS, EXCEEDS, FIRST_MESSAGE, FIRST_MODULE_REGISTER,
    INPUT, IS_ODD, MAX_CODE, MAX_CONDITIONS, MAX_COPIES, MAX_MESSAGES, NO_VARIABLE, SELF, SET,
    WEST,
    Condition, Instruction, Operand, convert_to_test, count_copies, get_module_index, get_own,
    holds_colour, insert_instruction, is_message, is_same_operand, make_instruction,
    transform_direction, transform_operand,
)
from islands._native.cells.grid cimport (
    CHUNK_COLUMNS, HAS_SAME_PARITY, IS_NOT_BELOW, IS_NOT_ABOVE, IS_EQUAL, IS_UNEQUAL,
    RELATION_COUNT,
    CellGrid, MatchCounts, MatrixSample, SiteTest,
)
from islands._native.cells.guide cimport count_bits, find_lowest_bit, make_site_test
from islands._native.cells.library cimport FeatureSet, ModuleSet, Section, compress_value
from islands._native.cells.prior cimport compute_operand_cost, compute_test_cost, get_test_cost
from islands._native.cells.program cimport MAX_STATE_PLANES, StatePlane
from islands._native.core.random cimport (
    compute_portable_log, draw_below, draw_bernoulli, draw_exponential, draw_uint64, draw_uniform,
)

cdef enum:
    MAX_TESTS = MAX_CODE - 1
    # Room for every slot of every register, so that none is left out.
    MAX_LOCAL_OPERANDS = 2 * DIRECTION_COUNT + MAX_MESSAGES + MAX_STATE_PLANES
    MAX_CHUNKS = 128
    # A scan of the library compares this many sampled sites, and proposes this many tests.
    POSITIVE_SAMPLE_COUNT = 40
    NEGATIVE_SAMPLE_COUNT = 80
    PROPOSAL_COUNT = 8

# 64 columns of the library's matrix.
ctypedef struct Chunk:
    int direction
    Py_ssize_t start
    bint is_colour

# The rule that is being fitted. Site sets come in pairs: the positives, where the rule's colour
# would correct the site, and then the negatives, where it would do harm.
ctypedef struct Fit:
    void* guide
    void* grid
    const Alphabet* alphabet
    Rng* rng
    int symmetry
    int copy_count
    Py_ssize_t word_count
    Instruction effect
    Instruction tests[MAX_TESTS]
    int test_count
    # The pair before any test, and after those so far, with its counts of sites.
    uint64_t* initial_sites
    uint64_t* sites
    Py_ssize_t counts[2]
    # A positive site and copy, which the next test must accept.
    Py_ssize_t seed_site
    int seed_copy
    # Multiplies the description length of tests. It is random, for variety.
    double cost_weight
    ModuleSet modules
    # Whether it may read the colours that the genome itself has set.
    bint reads_colours
    # What the genome itself computes, which is not in the library's matrix.
    Operand local_operands[<int>MAX_LOCAL_OPERANDS]
    int local_count
    Chunk chunks[MAX_CHUNKS]
    int chunk_count
    Instruction best_test
    double best_utility


cdef inline uint64_t join_copies(const Fit* fit, const uint64_t* sites,
                                 Py_ssize_t word) noexcept nogil:
    cdef uint64_t bits = 0
    cdef int copy
    for copy in range(fit.copy_count):
        bits |= sites[word * fit.copy_count + copy]
    return bits


cdef int sample_sites(const Fit* fit, const uint64_t* sites, Py_ssize_t site_count, int max_count,
                      Py_ssize_t* sampled, uint32_t* copy_bits) noexcept nogil:
    """Draw evenly spread sites of a set, each with a bit for its copies. Return their count."""
    cdef int copy, count = 0, sample_count = min(site_count, max_count)
    cdef Py_ssize_t word, passed = 0, due = <Py_ssize_t>(draw_uniform(fit.rng) * site_count) // max(
        sample_count, 1)
    cdef uint64_t bits
    for word in range(fit.word_count):
        bits = join_copies(fit, sites, word)
        if passed + count_bits(bits) <= due:
            passed += count_bits(bits)
            continue
        while bits:
            if passed >= due:
                sampled[count], copy_bits[count] = 64 * word + find_lowest_bit(bits), 0
                for copy in range(fit.copy_count):
                    copy_bits[count] |= (sites[word * fit.copy_count + copy] & bits
                                         & -bits != 0) << copy
                count += 1
                if count == sample_count:
                    return count
                due = <Py_ssize_t>((count + draw_uniform(fit.rng)) * site_count) // sample_count
            passed, bits = passed + 1, bits & bits - 1
    return count


cdef void draw_seed(Fit* fit) noexcept nogil:
    cdef uint32_t copy_bits
    sample_sites(fit, fit.sites, fit.counts[0], 1, &fit.seed_site, &copy_bits)
    for _ in range(draw_below(fit.rng, count_bits(copy_bits))):
        copy_bits &= copy_bits - 1
    fit.seed_copy = find_lowest_bit(copy_bits)


cdef inline int read_seed(const Fit* fit, Operand operand) noexcept nogil:
    return (<ErrorGuide>fit.guide).resolve_operand(
        transform_operand(operand, fit.symmetry, fit.seed_copy))[fit.seed_site]


cdef void apply_tests(Fit* fit, int set_count, int skipped_index) noexcept nogil:
    """Recompute `sites` and `counts` from `initial_sites`, with all tests but one."""
    cdef SiteTest bound
    cdef int index
    (<ErrorGuide>fit.guide).bind_test(make_instruction(EQUALS, get_own(NO_VARIABLE), 0),
                                      fit.symmetry, &bound)
    (<CellGrid>fit.grid).filter_sites(&bound, fit.initial_sites, set_count, fit.sites, fit.counts)
    for index in range(fit.test_count):
        if index != skipped_index:
            (<ErrorGuide>fit.guide).bind_test(fit.tests[index], fit.symmetry, &bound)
            (<CellGrid>fit.grid).filter_sites(&bound, fit.sites, set_count, fit.sites, fit.counts)


cdef inline double compute_module_cost(const Fit* fit, Operand operand) noexcept nogil:
    if operand.variable < FIRST_MODULE_REGISTER:
        return 0
    return (<ErrorGuide>fit.guide).library.compute_added_cost(get_module_index(operand.variable),
                                                              &fit.modules)


cdef inline double compute_weighted_cost(const Fit* fit, Instruction test) noexcept nogil:
    return fit.cost_weight * (compute_test_cost(test, (<ErrorGuide>fit.guide).prior)
                              + compute_module_cost(fit, test.a) + compute_module_cost(fit, test.b))


cdef inline double compute_gain(const Fit* fit, double positives, double negatives) noexcept nogil:
    """The positives that a test keeps, weighted by how far it raises the precision towards 1."""
    cdef double before = sqrt(<double>fit.counts[0] / (fit.counts[0] + fit.counts[1]))
    if not positives:
        return -INFINITY
    return positives * (sqrt(positives / (positives + negatives)) - before) / (1 - before)


cdef inline double measure_test(const Fit* fit, Instruction test, SiteTest* bound,
                                bint is_final) noexcept nogil:
    """Return a test's worth in bits: by its gain, or if it is final, by the errors it leaves."""
    cdef Py_ssize_t counts[2]
    bound.value = test.value
    (<CellGrid>fit.grid).filter_sites(bound, fit.sites, 2, NULL, counts)
    return (<ErrorGuide>fit.guide).error_bits * (
        counts[0] - counts[1] if is_final else compute_gain(fit, counts[0], counts[1])
    ) - compute_weighted_cost(fit, test)


cdef double optimize_test(const Fit* fit, Instruction* test, bint is_final) noexcept nogil:
    """Move a test's threshold to a local optimum, and return its worth."""
    cdef Instruction trial = test[0]
    cdef SiteTest bound
    cdef double utility, best_utility
    cdef int sign, step = 1 + abs(<int>test.value) // 4
    (<ErrorGuide>fit.guide).bind_test(trial, fit.symmetry, &bound)
    best_utility = measure_test(fit, trial, &bound, is_final)
    while step and test.opcode in (AT_LEAST, EXCEEDS):
        for sign in range(-1, 2, 2):
            trial.value = max(-INT16_MAX, min(test.value + sign * step, INT16_MAX))
            utility = measure_test(fit, trial, &bound, is_final)
            if utility > best_utility:
                best_utility, test.value, step = utility, trial.value, 4 * step
                break
        step //= 2
    return best_utility


cdef void try_test(Fit* fit, Instruction test) noexcept nogil:
    cdef double utility = optimize_test(fit, &test, False), jitter = draw_uniform(fit.rng) - 0.5
    if utility + compute_weighted_cost(fit, test) <= 0:
        return
    utility += (0.15 * (<ErrorGuide>fit.guide).error_bits * fit.counts[0] * jitter
                * draw_uniform(fit.rng))
    if utility > fit.best_utility:
        fit.best_utility, fit.best_test = utility, test


cdef inline Instruction build_test(int relation, Operand left, Operand right,
                                   int value) noexcept nogil:
    """Return the test that `left` has this relation to `right`, or without that, to `value`."""
    if relation == HAS_SAME_PARITY:
        return Instruction(IS_ODD, not value & 1, 0, left, right)
    if relation in (IS_EQUAL, IS_UNEQUAL):
        return Instruction(EQUALS, relation == IS_UNEQUAL, value, left, right)
    if right.variable:
        return (Instruction(EXCEEDS, True, 0, right, left) if relation == IS_NOT_BELOW
                else Instruction(EXCEEDS, True, 0, left, right))
    return Instruction(AT_LEAST, relation == IS_NOT_ABOVE,
                       max(-INT16_MAX, min(value + (relation == IS_NOT_ABOVE), INT16_MAX)), left,
                       right)


cdef void try_local_tests(Fit* fit) noexcept nogil:
    cdef Operand operand, other, none = get_own(NO_VARIABLE)
    cdef int index, value, literal, background = (<ErrorGuide>fit.guide).prior.literals[0]
    for index in range(fit.local_count):
        operand = fit.local_operands[index]
        value = read_seed(fit, operand)
        if holds_colour(operand.variable):
            literal = background if draw_below(fit.rng, 3) else draw_literal(fit.alphabet, fit.rng)
            try_test(fit, build_test(IS_EQUAL, operand, none, value))
            if value != literal:
                try_test(fit, build_test(IS_UNEQUAL, operand, none, literal))
            other = (fit.effect.b if fit.effect.b.variable and draw_below(fit.rng, 2)
                     else draw_operand(True, fit.alphabet, fit.rng))
        else:
            try_test(fit, build_test(IS_NOT_BELOW, operand, none, value))
            try_test(fit, build_test(IS_NOT_ABOVE, operand, none, value))
            if value > -INT16_MAX:
                try_test(fit,
                         build_test(IS_EQUAL if draw_below(fit.rng, 4) else HAS_SAME_PARITY,
                                    operand, none, value))
            other = fit.local_operands[draw_below(fit.rng, fit.local_count)]
            if holds_colour(other.variable) or draw_below(fit.rng, 2):
                continue
        if not is_same_operand(operand, other):
            literal = read_seed(fit, other)
            try_test(fit, build_test(
                IS_EQUAL if value == literal else IS_UNEQUAL if holds_colour(other.variable)
                else IS_NOT_BELOW if value > literal else IS_NOT_ABOVE, operand, other, 0))


cdef inline void add_local_operand(Fit* fit, Operand operand) noexcept nogil:
    fit.local_operands[fit.local_count] = operand
    fit.local_count += 1


cdef int compare_operands(const void* first, const void* second) noexcept nogil:
    return memcmp(first, second, sizeof(Operand))


cdef void list_local_operands(Fit* fit) noexcept nogil:
    cdef const StatePlane* plane
    cdef int index, site, first_register
    cdef uint32_t messages = ((<CellGrid>fit.grid).program.produced_messages
                              | (<CellGrid>fit.grid).external_messages)
    for site in range(DIRECTION_COUNT):
        if (<ErrorGuide>fit.guide).prior.is_one_row and site not in (SELF, EAST, WEST):
            continue
        if fit.reads_colours:
            add_local_operand(fit, Operand(COLOUR, SELF, site))
        if fit.alphabet.has_input and not (<ErrorGuide>fit.guide).features_pointer:
            add_local_operand(fit, Operand(INPUT, SELF, site))
    for index in range(fit.alphabet.message_count):
        if messages >> index & 1:
            add_local_operand(fit, get_own(FIRST_MESSAGE + index))
    first_register = fit.local_count
    for index in range((<CellGrid>fit.grid).program.state_plane_count):
        plane = &(<CellGrid>fit.grid).program.state_planes[index]
        if plane.is_written and (plane.operand.variable < FIRST_MODULE_REGISTER or not (
                plane.operand.variable & 2 or (<ErrorGuide>fit.guide).features_pointer)):
            add_local_operand(fit, plane.operand)
    # The guide may reuse the program of a relative, which has the same planes in another order.
    qsort(fit.local_operands + first_register, fit.local_count - first_register, sizeof(Operand),
          compare_operands)


include "scanning.pxi"


cdef inline double draw_gumbel(Rng* rng) noexcept nogil:
    return -compute_portable_log(draw_exponential(rng) + 1e-300)


cdef inline double score_source(Fit* fit, Operand source, Py_ssize_t correct_count) noexcept nogil:
    """A random utility. The best of all sources is a draw in proportion to count and prior."""
    return (compute_portable_log(correct_count) + 0.7 * draw_gumbel(fit.rng)
            - 0.3 * (compute_operand_cost(source) + compute_module_cost(fit, source))
            - 0.7 * (source.slot or source.site))


cdef Py_ssize_t select_by_effect(const Fit* fit, Instruction effect, bint is_correct,
                                 const uint64_t* sites, uint64_t* result) noexcept nogil:
    """Select the sites and copies where an effect's colour is the target's, or is another one."""
    cdef SiteTest bound
    cdef Py_ssize_t count
    cdef int copy
    (<ErrorGuide>fit.guide).bind_test(
        Instruction(EQUALS, not is_correct, effect.value, get_own(NO_VARIABLE), effect.b),
        fit.symmetry, &bound)
    for copy in range(fit.copy_count):
        bound.first_planes[copy] = (<ErrorGuide>fit.guide).target
    (<CellGrid>fit.grid).filter_sites(&bound, sites, 1, result, &count)
    if effect.b.variable and result:
        # Copying from an empty site has no effect.
        bound.negated = True
        for copy in range(fit.copy_count):
            bound.first_planes[copy] = (<CellGrid>fit.grid).planes.zeros
        (<CellGrid>fit.grid).filter_sites(&bound, result, 1, result, &count)
    return count


cdef void choose_effect(Fit* fit) noexcept nogil:
    """Choose a literal or an operand that has the seed's target colour, and that of many errors."""
    cdef int index, colour = (<ErrorGuide>fit.guide).target[fit.seed_site]
    cdef Instruction effect = make_instruction(SET, get_own(COLOUR), colour)
    cdef double utility
    fit.effect = effect
    fit.best_utility = (compute_portable_log(select_by_effect(fit, effect, True, fit.sites, NULL))
                        + 1
                        + 0.7 * draw_gumbel(fit.rng)
                        - 0.15 * (<ErrorGuide>fit.guide).prior.literal_costs[colour])
    effect.value = 0
    for index in range(fit.local_count if colour else 0):
        effect.b = fit.local_operands[index]
        if holds_colour(effect.b.variable) and read_seed(fit, effect.b) == colour:
            utility = score_source(fit, effect.b,
                                   select_by_effect(fit, effect, True, fit.sites, NULL))
            if utility > fit.best_utility:
                fit.best_utility, fit.effect = utility, effect
    if fit.chunk_count:
        scan_sources(fit)


cdef void replicate_sites(const Fit* fit, const uint64_t* sites, uint64_t* result) noexcept nogil:
    cdef Py_ssize_t word
    cdef int copy
    for word in range(fit.word_count):
        for copy in range(fit.copy_count):
            result[word * fit.copy_count + copy] = sites[word]


cdef void select_examples(Fit* fit, const uint64_t* changeable, const uint64_t* wrong,
                          uint64_t* scratch) noexcept nogil:
    """Set `initial_sites` to the positives and negatives of the effect."""
    cdef uint64_t* positives = fit.initial_sites
    cdef uint64_t* negatives = positives + fit.word_count * fit.copy_count
    cdef uint64_t harmless
    cdef Py_ssize_t word
    cdef int copy
    replicate_sites(fit, wrong, scratch)
    select_by_effect(fit, fit.effect, True, scratch, positives)
    replicate_sites(fit, changeable, scratch)
    select_by_effect(fit, fit.effect, False, scratch, negatives)
    for word in range(fit.word_count):
        # A site that is wrong either way counts against the rule only now and then.
        harmless = draw_uint64(fit.rng)
        harmless = (harmless | draw_uint64(fit.rng)) & wrong[word] & ~join_copies(fit, positives,
                                                                                  word)
        for copy in range(fit.copy_count):
            negatives[word * fit.copy_count + copy] &= ~harmless


cdef void add_tests(Fit* fit, int max_test_count) noexcept nogil:
    cdef SiteTest bound
    while fit.test_count < max_test_count and fit.counts[0] and fit.counts[1]:
        draw_seed(fit)
        fit.best_utility = -INFINITY
        try_local_tests(fit)
        if fit.chunk_count:
            scan_tests(fit)
        if fit.best_utility == -INFINITY:
            return
        fit.tests[fit.test_count] = fit.best_test
        fit.test_count += 1
        (<ErrorGuide>fit.guide).bind_test(fit.best_test, fit.symmetry, &bound)
        (<CellGrid>fit.grid).filter_sites(&bound, fit.sites, 2, fit.sites, fit.counts)
        if fit.chunk_count:
            (<ErrorGuide>fit.guide).library.include_module(
                &fit.modules, get_module_index(fit.best_test.a.variable))
        if 3 * fit.counts[1] < fit.counts[0] and not draw_below(fit.rng, 4):
            return


cdef void refine_tests(Fit* fit) noexcept nogil:
    """Given the other tests, move each threshold to minimise the errors, or drop its test."""
    cdef int index = 0
    while index < fit.test_count:
        apply_tests(fit, 2, index)
        if optimize_test(fit, &fit.tests[index], True) > (
                (<ErrorGuide>fit.guide).error_bits * (fit.counts[0] - fit.counts[1])):
            index += 1
        else:
            fit.test_count -= 1
            fit.tests[index] = fit.tests[fit.test_count]


cdef void unpack_rule(Fit* fit, const Gene* gene) noexcept nogil:
    """Start from a colour rule, without up to two of its tests."""
    cdef int index
    fit.symmetry, fit.effect = gene.symmetry, gene.code[gene.code_length - 1]
    for index in range(-gene.condition_count, gene.code_length - 1):
        if fit.test_count < MAX_TESTS:
            fit.tests[fit.test_count] = (convert_to_test(gene.conditions[-1 - index]) if index < 0
                                         else gene.code[index])
            fit.test_count += 1
    for _ in range(min(<int>draw_below(fit.rng, 3), fit.test_count)):
        index = draw_below(fit.rng, fit.test_count)
        fit.test_count -= 1
        fit.tests[index] = fit.tests[fit.test_count]


cdef void pack_rule(const Fit* fit, Gene* gene) noexcept nogil:
    """Write the rule's behaviour. Thresholds on the cell's own messages become conditions."""
    cdef Instruction test
    cdef int index
    memset(gene.conditions, 0, <char*>(gene + 1) - <char*>gene.conditions)
    gene.symmetry = fit.symmetry
    for index in range(fit.test_count):
        test = fit.tests[index]
        if (test.opcode == AT_LEAST and is_message(test.a.variable) and not test.a.site
                and test.value >= 0 and gene.condition_count < MAX_CONDITIONS):
            gene.conditions[gene.condition_count] = Condition(test.a.variable - FIRST_MESSAGE,
                                                              test.negated, test.value)
            gene.condition_count += 1
        else:
            insert_instruction(gene, gene.code_length, test)
    insert_instruction(gene, gene.code_length, fit.effect)
    for index in range(gene.code_length):
        test = gene.code[index]
        if test.a.slot or test.a.site or test.b.slot or test.b.site:
            return
    gene.symmetry = 0


cdef bint fit_colour_rule(Gene* gene, int index, bint is_new, ErrorGuide guide,
                          const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef uint64_t* changeable = guide.site_sets[0]
    cdef uint64_t* wrong = guide.site_sets[1]
    cdef const int16_t* colours = guide.colours
    cdef const int16_t* overridden = guide.overridden_colours
    cdef const int16_t* deciding = guide.deciding_rules
    cdef int16_t* without_rule = guide.scratch_plane
    cdef int16_t rule_number = index + 1
    cdef Py_ssize_t site
    cdef SiteTest test
    cdef Fit fit
    fit.guide, fit.grid, fit.alphabet, fit.rng = <void*>guide, guide.grid_pointer, alphabet, rng
    fit.initial_sites, fit.sites = guide.site_sets[2], guide.site_sets[3]
    fit.word_count = (<CellGrid>fit.grid).plane_length // 64
    fit.test_count = fit.local_count = fit.chunk_count = fit.modules.count = 0
    if not is_new:
        unpack_rule(&fit, gene)
        for site in range((<CellGrid>fit.grid).site_count):
            without_rule[site] = (overridden[site] if deciding[site] == rule_number
                                  else colours[site])
        colours = without_rule
    if is_new or not draw_below(rng, 6):
        fit.symmetry = draw_symmetry(alphabet, rng)
    fit.copy_count = count_copies(fit.symmetry)
    # Sites that a later rule decides cannot be changed from here.
    guide.select_judged_sites(deciding, rule_number + (not is_new), False, changeable)
    test = make_site_test(EQUALS, True, colours, guide.target, 0)
    (<CellGrid>fit.grid).filter_sites(&test, changeable, 1, wrong, fit.counts)
    replicate_sites(&fit, wrong, fit.initial_sites)
    apply_tests(&fit, 1, -1)
    if not fit.counts[0]:
        return False
    fit.cost_weight = (0.4 + 0.6 * draw_uniform(rng)) * (1 + 1.7 * draw_uniform(rng))
    fit.reads_colours = draw_bernoulli(rng, guide.colour_test_probability)
    list_local_operands(&fit)
    if guide.library is not None:
        guide.library.find_used_modules(alphabet.carrier, &fit.modules)
    if guide.features_pointer:
        choose_chunks(&fit)
    if is_new or not draw_below(rng, 4):
        draw_seed(&fit)
        choose_effect(&fit)
    select_examples(&fit, changeable, wrong, guide.site_sets[4])
    apply_tests(&fit, 2, -1)
    # A rule that reads colours may spread from site to site, which the final state does not show.
    if fit.reads_colours and draw_below(rng, 2):
        add_tests(&fit, 1 + draw_below(rng, 4))
    else:
        add_tests(&fit, guide.max_test_count)
        refine_tests(&fit)
    pack_rule(&fit, gene)
    return True
