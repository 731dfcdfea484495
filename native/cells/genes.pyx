"""Random genes, and mutations within one gene."""

from libc.stdint cimport INT16_MAX
from libc.string cimport memset

from islands._native.cells.genome cimport (
    ADD, AT_LEAST, COLOUR, DIE, DIVIDE, EAST, EQUALS, EXCEEDS, FIRST_MESSAGE, FIRST_MODULE_REGISTER,
    FIRST_REGISTER, INPUT, IS_ODD, MAX_CONCENTRATION, MAX_CONDITIONS, MAXIMUM, MIRRORED,
    NO_VARIABLE, NORTH, SELF, SET, SUBTRACT, WEST, Condition, Instruction, get_own, holds_colour,
    insert_instruction, is_test, make_instruction, remove_condition, remove_instruction,
    sets_colour,
)
from islands._native.core.random cimport draw_below, draw_bernoulli, draw_uniform

include "neighbourhood.pxi"

# The forms of signalling code: effects, and then tests.
cdef enum Form:
    SET_COLOUR, DIVISION, DEATH, SET_NUMBER, ADD_NUMBER, COPY_QUANTITY, ADD_QUANTITY
    SUBTRACT_QUANTITY, THRESHOLD_TEST, COMPARISON_TEST, GRADIENT_TEST, COLOUR_TEST, FORM_COUNT

# The numbers here were chosen by factorial experiments on random stripes, rings and blobs.
cdef double FORM_WEIGHTS[<int>FORM_COUNT]
FORM_WEIGHTS[:] = [4, 4, 0.4, 0.2, 1, 0.1, 0.1, 0.1, 1, 1, 3, 1.5]
# How often a number is changed a little, and not drawn afresh.
cdef double PERTURBATION_PROBABILITY = 0.2

cdef enum:
    # A counting gene adds this in each step, which leaves its thresholds room to drift.
    COUNTER_INCREMENT = 16


cdef inline int draw_magnitude(int min_exponent, int max_exponent, Rng* rng) noexcept nogil:
    """Return a number in [2**min_exponent, 2**max_exponent), about uniform on a log scale."""
    cdef int octave = 1 << min_exponent + draw_below(rng, max_exponent - min_exponent)
    return octave + draw_below(rng, octave)


cdef inline int perturb_number(int value, Rng* rng) noexcept nogil:
    """Return a number near `value`, with the same sign."""
    cdef int size = abs(value)
    cdef int max_step = 1 + (size >> 1 + draw_below(rng, 3))
    cdef int step = 1 + draw_below(rng, max_step)
    size = max(1, min(size + (step if draw_below(rng, 2) else -step), MAX_CONCENTRATION))
    return -size if value < 0 else size


cdef inline int draw_threshold(Rng* rng) noexcept nogil:
    return draw_magnitude(0, 11, rng)


cdef inline Operand draw_quantity(const Alphabet* alphabet, Rng* rng) noexcept nogil:
    """Return one of the cell's own messages or numeric registers."""
    cdef int index = draw_below(rng, alphabet.message_count + min(alphabet.register_count, 4))
    if index < alphabet.message_count:
        return get_own(FIRST_MESSAGE + index)
    return get_own(draw_register(False, alphabet, rng))


cdef inline int draw_division_sides(Rng* rng) noexcept nogil:
    """Return the bits for both ways along an axis, all four sides, any sides, or one."""
    if draw_bernoulli(rng, 0.4):
        return 5 << draw_below(rng, 2)
    if draw_bernoulli(rng, 0.2):
        return 15
    return 1 + draw_below(rng, 15) if draw_bernoulli(rng, 0.3) else 1 << draw_below(rng, 4)


cdef int draw_form(bint needs_test, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef int form, first = THRESHOLD_TEST if needs_test else SET_COLOUR
    cdef int stop = (FORM_COUNT if needs_test else THRESHOLD_TEST if alphabet.register_count
                     else SET_NUMBER)
    cdef double remaining = 0
    for form in range(first, stop):
        remaining += FORM_WEIGHTS[form]
    remaining *= draw_uniform(rng)
    for form in range(first, stop):
        remaining -= FORM_WEIGHTS[form]
        if remaining < 0:
            break
    return SET_COLOUR if alphabet.has_input and form in (DIVISION, DEATH) else form


cdef Instruction create_signalling_code(int form, const Alphabet* alphabet,
                                        Rng* rng) noexcept nogil:
    cdef Instruction new = make_instruction(SET, get_own(NO_VARIABLE), 0)
    cdef int side
    if form == SET_COLOUR:
        new.a.variable, new.value = COLOUR, 1 + draw_below(rng, alphabet.colour_count)
    elif form == DIVISION:
        new.opcode, new.value = DIVIDE, draw_division_sides(rng)
    elif form == DEATH:
        new.opcode = DIE
    elif form < THRESHOLD_TEST:
        new.opcode = (SUBTRACT if form == SUBTRACT_QUANTITY
                      else ADD if form in (ADD_NUMBER, ADD_QUANTITY) else SET)
        new.a.variable = draw_register(False, alphabet, rng)
        if form >= COPY_QUANTITY:
            new.b = draw_quantity(alphabet, rng)
        else:
            new.value = draw_magnitude(0, 8, rng)
            if draw_bernoulli(rng, 0.2):
                new.value = -new.value
    elif form == THRESHOLD_TEST:
        new.opcode, new.a = AT_LEAST, draw_quantity(alphabet, rng)
        new.value = draw_threshold(rng)
    elif form == COMPARISON_TEST:
        new.opcode, new.a = EXCEEDS, draw_quantity(alphabet, rng)
        new.b = draw_quantity(alphabet, rng)
    elif form == GRADIENT_TEST:
        new.opcode, side = EXCEEDS, draw_below(rng, 4)
        new.a = Operand(FIRST_MESSAGE + draw_below(rng, alphabet.message_count), SELF, NORTH + 2
                        * side)
        new.b = Operand(new.a.variable, SELF, NORTH + 2 * (side ^ 2))
    else:
        new.opcode, new.a = EQUALS, Operand(COLOUR, SELF, NORTH + 2 * draw_below(rng, 4))
        if not draw_bernoulli(rng, 0.8 if alphabet.has_morphogens else 0.2):
            new.value = 1 + draw_below(rng, alphabet.colour_count)
            if not draw_below(rng, 5):
                new.a.site = SELF
    new.negated = is_test(new) and draw_below(rng, 2)
    return new


cdef int get_form(Instruction instruction) noexcept nogil:
    """Return the signalling form that is nearest to an instruction."""
    if instruction.opcode <= DIE:
        return DIVISION if instruction.opcode == DIVIDE else DEATH
    if holds_colour(instruction.a.variable):
        return COLOUR_TEST if is_test(instruction) else SET_COLOUR
    if is_test(instruction):
        return (THRESHOLD_TEST if not instruction.b.variable
                else GRADIENT_TEST if instruction.a.site else COMPARISON_TEST)
    if instruction.opcode == ADD:
        return ADD_QUANTITY if instruction.b.variable else ADD_NUMBER
    return (SUBTRACT_QUANTITY if instruction.opcode == SUBTRACT
            else COPY_QUANTITY if instruction.b.variable else SET_NUMBER)


cdef Instruction create_instruction(bint needs_test, const Alphabet* alphabet,
                                    Rng* rng) noexcept nogil:
    if not draw_bernoulli(rng, alphabet.neighbourhood_probability):
        return create_signalling_code(draw_form(needs_test, alphabet, rng), alphabet, rng)
    if needs_test:
        return create_neighbourhood_test(alphabet, rng)
    return create_neighbourhood_effect(alphabet, rng)


cdef void add_condition(Gene* gene, bint inhibits, const Alphabet* alphabet,
                        Rng* rng) noexcept nogil:
    cdef Condition* condition
    if gene.condition_count < MAX_CONDITIONS:
        condition = &gene.conditions[gene.condition_count]
        condition.message = draw_below(rng, alphabet.message_count)
        condition.inhibits = inhibits
        condition.threshold = draw_threshold(rng)
        gene.condition_count += 1


cdef void draw_production(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    gene.message = draw_below(rng, alphabet.message_count)
    gene.amount = draw_magnitude(8, 12, rng)
    if draw_bernoulli(rng, 0.02):
        gene.amount = -gene.amount


cdef void create_counting_gene(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    """Create a gene that counts steps in a register, and acts while the count is in a range."""
    cdef Operand counter = get_own(draw_register(False, alphabet, rng))
    cdef Instruction limit = make_instruction(AT_LEAST, counter, draw_magnitude(5, 8, rng))
    cdef int form = draw_form(False, alphabet, rng)
    limit.negated = draw_bernoulli(rng, 0.85)
    if draw_bernoulli(rng, 0.7) and not alphabet.has_input:
        form = DIVISION
    insert_instruction(gene, 0, create_signalling_code(form, alphabet, rng))
    insert_instruction(gene, 0, limit)
    if limit.negated and draw_bernoulli(rng, 0.4):
        insert_instruction(gene, 0, make_instruction(AT_LEAST, counter,
                                                     1 + draw_below(rng, limit.value)))
    insert_instruction(gene, 0, make_instruction(ADD, counter, COUNTER_INCREMENT))


cdef void create_gene(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    memset(gene, 0, sizeof(Gene))
    if draw_bernoulli(rng, alphabet.neighbourhood_probability):
        create_neighbourhood_gene(gene, alphabet, rng)
        return
    if alphabet.register_count and draw_bernoulli(rng, 0.6 if alphabet.has_morphogens else 0.1):
        create_counting_gene(gene, alphabet, rng)
        return
    for _ in range(2):
        if draw_bernoulli(rng, 0.55):
            add_condition(gene, draw_below(rng, 2), alphabet, rng)
    for _ in range(3):
        if draw_bernoulli(rng, 0.45):
            insert_instruction(gene, 0, create_instruction(True, alphabet, rng))
    if draw_bernoulli(rng, 0.08 if alphabet.has_morphogens else 0.3):
        draw_production(gene, alphabet, rng)
    if not gene.amount or draw_bernoulli(rng, 0.5):
        insert_instruction(gene, gene.code_length, create_instruction(False, alphabet, rng))


cdef void create_morphogen_gene(Gene* gene, int message, int side, Rng* rng) noexcept nogil:
    memset(gene, 0, sizeof(Gene))
    insert_instruction(gene, 0,
                       make_instruction(EQUALS, Operand(COLOUR, SELF, NORTH + 2 * side), 0))
    gene.message, gene.amount = message, draw_magnitude(11, 12, rng)


cdef void mutate_signalling_operand(Instruction* old, const Alphabet* alphabet,
                                    Rng* rng) noexcept nogil:
    cdef int form = get_form(old[0]), choice = draw_below(rng, 4)
    cdef Instruction new = create_signalling_code(form, alphabet, rng)
    if (form in (SET_NUMBER, ADD_NUMBER, THRESHOLD_TEST) and old.opcode == new.opcode
            and draw_bernoulli(rng, PERTURBATION_PROBABILITY)):
        old.value = perturb_number(old.value, rng)
    elif form == DIVISION and old.value != 1 << choice:
        old.value ^= 1 << choice
    elif is_test(old[0]) and choice == 0:
        old.negated ^= 1
    elif not is_test(old[0]) or form == GRADIENT_TEST or old.opcode != new.opcode:
        old[0] = new
    elif choice == 1:
        old.a = new.a
    else:
        old.b, old.value = new.b, new.value


cdef void mutate_code(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef Instruction* old
    cdef Instruction new
    if not gene.code_length or draw_bernoulli(rng, 0.12):
        new = create_instruction(draw_bernoulli(rng, 0.5), alphabet, rng)
        insert_instruction(gene, draw_below(rng, gene.code_length + (not is_test(new))), new)
        return
    old = &gene.code[draw_below(rng, gene.code_length)]
    if old.opcode == DIE or draw_bernoulli(rng, 0.3):
        old[0] = create_instruction(is_test(old[0]), alphabet, rng)
    elif old.opcode != DIVIDE and draw_bernoulli(rng, alphabet.neighbourhood_probability):
        mutate_neighbourhood_operand(old, alphabet, rng)
    else:
        mutate_signalling_operand(old, alphabet, rng)


cdef void mutate_production(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef int choice = draw_below(rng, 3)
    if alphabet.has_morphogens and not gene.amount:
        return
    if gene.amount and draw_bernoulli(rng, 0.5):
        gene.amount = perturb_number(gene.amount, rng)
    elif not gene.amount or choice == 0:
        draw_production(gene, alphabet, rng)
    elif choice == 1:
        gene.message = draw_below(rng, alphabet.message_count)
    else:
        gene.message = gene.amount = 0


cdef void mutate_conditions(Gene* gene, bint inhibitors, const Alphabet* alphabet,
                            Rng* rng) noexcept nogil:
    cdef Condition* condition = NULL
    cdef int index, match_count = 0, choice = draw_below(rng, 4)
    for index in range(gene.condition_count):
        if gene.conditions[index].inhibits == inhibitors:
            match_count += 1
            if not draw_below(rng, match_count):
                condition = &gene.conditions[index]
    if condition and draw_bernoulli(rng, PERTURBATION_PROBABILITY):
        condition.threshold = perturb_number(condition.threshold, rng)
    elif not condition or choice == 0:
        add_condition(gene, inhibitors, alphabet, rng)
    elif choice == 1:
        condition.threshold = draw_threshold(rng)
    elif choice == 2:
        condition.message = draw_below(rng, alphabet.message_count)
    else:
        remove_condition(gene, condition - gene.conditions)


cdef inline int draw_piece_length(int max_length, Rng* rng) noexcept nogil:
    """Return the length of a piece of code: most often one instruction."""
    cdef int length = 1
    while length < max_length and draw_bernoulli(rng, 0.25):
        length += 1
    return length


cdef void splice_code(Gene* gene, int index, const Gene* donor, Rng* rng) noexcept nogil:
    cdef int offset, start
    if donor.code_length:
        start = draw_below(rng, donor.code_length)
        for offset in range(draw_piece_length(donor.code_length - start, rng)):
            insert_instruction(gene, index + offset, donor.code[start + offset])


cdef int remove_piece(Gene* gene, Rng* rng) noexcept nogil:
    """Remove a random piece of code, and return its index."""
    cdef int start = draw_below(rng, gene.code_length)
    for _ in range(draw_piece_length(gene.code_length - start, rng) if gene.code_length else 0):
        remove_instruction(gene, start)
    return start


cdef void insert_code(Gene* gene, const Gene* donor, Rng* rng) noexcept nogil:
    splice_code(gene, draw_below(rng, gene.code_length + 1), donor, rng)


cdef void delete_code(Gene* gene, Rng* rng) noexcept nogil:
    remove_piece(gene, rng)


cdef void replace_code(Gene* gene, const Gene* donor, Rng* rng) noexcept nogil:
    if donor.code_length:
        splice_code(gene, remove_piece(gene, rng), donor, rng)
