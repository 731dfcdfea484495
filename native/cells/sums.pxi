# Sums of what a cell senses. A threshold on such a sum is a perceptron with small integer weights,
# which single random instructions seldom build, since each is useless without the others.

cdef enum:
    # One of the problem's inputs is this much likelier to be drawn, unless the gene reads it.
    INPUT_WEIGHT = 8
    MAX_NEW_TERMS = 4


cdef inline bint is_input(const CellInputs* cell, int variable) noexcept nogil:
    return cell.input_bits >> variable - FIRST_MESSAGE & 1


cdef bint reads_operand(const Gene* gene, Operand operand) noexcept nogil:
    cdef int index
    for index in range(gene.code_length if gene else 0):
        if is_same_operand(gene.code[index].a, operand) or is_same_operand(gene.code[index].b,
                                                                           operand):
            return True
    return False


cdef (Operand, int) draw_sensed_quantity(const CellInputs* cell, const Gene* gene,
                                         int excluded_variable, const Alphabet* alphabet,
                                         Rng* rng) noexcept nogil:
    """Draw a nonzero message of the cell or register nearby. Also return the weight of them all."""
    cdef Operand operand, chosen = get_own(NO_VARIABLE)
    cdef int index, weight, total_weight = 0
    for index in range(-alphabet.message_count, SAMPLED_REGISTERS * (OWN_SIDE + 1)):
        operand = (get_own(FIRST_MESSAGE - 1 - index) if index < 0
                   else Operand(FIRST_REGISTER + 2 * (index % SAMPLED_REGISTERS), SELF,
                                convert_to_direction(index // SAMPLED_REGISTERS)))
        if operand.variable != excluded_variable and read_operand(cell, operand):
            weight = (INPUT_WEIGHT if is_input(cell, operand.variable)
                      and not reads_operand(gene, operand) else 1)
            total_weight += weight
            if draw_below(rng, total_weight) < <uint32_t>weight:
                chosen = operand
    return chosen, total_weight


cdef const CellInputs* draw_informed_cell(const CellSample* samples, const Alphabet* alphabet,
                                          Rng* rng) noexcept nogil:
    cdef const CellInputs* chosen = NULL
    cdef int index, weight, total_weight = 0
    for index in range(SAMPLE_COUNT):
        weight = draw_sensed_quantity(&samples[index].earlier, NULL, NO_VARIABLE, alphabet, rng)[1]
        weight = weight * weight * weight
        total_weight += weight
        if weight and draw_below(rng, total_weight) < <uint32_t>weight:
            chosen = &samples[index].earlier
    return chosen


cdef Operand draw_unused_register(const CellInputs* cell, const Alphabet* alphabet,
                                  Rng* rng) noexcept nogil:
    """Return a register that is 0 all around the cell or, failing that, one that is no input."""
    cdef int side, attempt, index = 0
    cdef bint is_used
    for attempt in range(MAX_ATTEMPTS):
        index = draw_below(rng, min(alphabet.register_count, <int>SAMPLED_REGISTERS))
        is_used = is_input(cell, FIRST_REGISTER + 2 * index)
        for side in range(OWN_SIDE + 1 if 2 * attempt < MAX_ATTEMPTS else 0):
            is_used |= cell.registers[index][side] != 0
        if not is_used:
            break
    return get_own(FIRST_REGISTER + 2 * index)


cdef int insert_term(Gene* gene, int index, Operand total, const CellInputs* cell,
                     const Alphabet* alphabet, Rng* rng) noexcept nogil:
    """Insert an addition to `total` or a subtraction, and return how it changes it in the cell."""
    cdef Operand term = draw_sensed_quantity(cell, gene, total.variable, alphabet, rng)[0]
    cdef bint subtracts = draw_below(rng, 2)
    if term.variable:
        insert_instruction(gene, index,
                           Instruction(SUBTRACT if subtracts else ADD, False, 0, total, term))
    return -read_operand(cell, term) if subtracts else read_operand(cell, term)


cdef void create_sum_gene(Gene* gene, const CellInputs* cell, const Alphabet* alphabet,
                          Rng* rng) noexcept nogil:
    cdef Operand total = draw_unused_register(cell, alphabet, rng)
    cdef Instruction test = make_instruction(AT_LEAST, total, 0)
    cdef int value = 0, colour = draw_below(rng, alphabet.colour_count)
    memset(gene, 0, sizeof(Gene))
    for _ in range(1 + draw_below(rng, MAX_NEW_TERMS)):
        value += insert_term(gene, gene.code_length, total, cell, alphabet, rng)
    if not gene.code_length:
        return
    insert_instruction(gene, 0, make_instruction(SET, total, 0))
    if draw_bernoulli(rng, 0.2):
        return
    if draw_bernoulli(rng, 0.3):
        test.value = max(-INT16_MAX, min(value, INT16_MAX))
    # A colour persists, so a decision in both directions needs a colour before the test too.
    insert_instruction(gene, gene.code_length, make_instruction(SET, get_own(COLOUR), 1 + colour))
    insert_instruction(gene, gene.code_length, test)
    colour += 1 + draw_below(rng, max(alphabet.colour_count - 1, 1))
    insert_instruction(gene, gene.code_length,
                       make_instruction(SET, get_own(COLOUR), 1 + colour % alphabet.colour_count))


cdef void add_term(Gene* gene, const CellInputs* cell, const Alphabet* alphabet,
                   Rng* rng) noexcept nogil:
    cdef Instruction old
    cdef Operand total
    cdef int position, index = -1, count = 0
    for position in range(gene.code_length):
        old = gene.code[position]
        if not holds_colour(old.a.variable) and (sets_register(old)
                                                 or old.opcode in (AT_LEAST, EXCEEDS)):
            count += 1
            if not draw_below(rng, count):
                index = position
    if index < 0:
        return
    old = gene.code[index]
    if not is_test(old) or (index and sets_register(gene.code[index - 1])
                            and is_same_operand(old.a, gene.code[index - 1].a)):
        insert_term(gene, index + (not is_test(old)), old.a, cell, alphabet, rng)
    elif gene.code_length + 3 <= MAX_CODE:
        # The test becomes a threshold on a register that holds the difference of its operands.
        total = draw_unused_register(cell, alphabet, rng)
        gene.code[index] = Instruction(
            AT_LEAST, old.negated, min(old.value + (old.opcode == EXCEEDS), INT16_MAX), total,
            get_own(NO_VARIABLE))
        if old.b.variable:
            insert_instruction(gene, index, Instruction(SUBTRACT, False, 0, total, old.b))
        insert_instruction(gene, index, Instruction(SET, False, 0, total, old.a))
        insert_term(gene, index + 1, total, cell, alphabet, rng)
