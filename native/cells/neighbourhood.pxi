# Random neighbourhood code: it reads, copies and compares the variables of adjacent cells.


cdef inline bint is_one_row(const Alphabet* alphabet) noexcept nogil:
    return alphabet.prior and alphabet.prior.is_one_row


cdef inline int draw_direction(const Alphabet* alphabet, Rng* rng) noexcept nogil:
    if is_one_row(alphabet):
        return EAST if draw_below(rng, 2) else WEST
    return NORTH + 2 * draw_below(rng, 4) + draw_bernoulli(rng, 0.2)


cdef inline int draw_site(const Alphabet* alphabet, Rng* rng) noexcept nogil:
    return SELF if draw_bernoulli(rng, 0.4) else draw_direction(alphabet, rng)


cdef int draw_symmetry(const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef int percentile = draw_below(rng, 100)
    if not draw_bernoulli(rng, alphabet.symmetric_probability):
        return 0
    if is_one_row(alphabet) or percentile < 9:
        return 1
    return MIRRORED if percentile < 18 else 2 if percentile < 72 else 3 if percentile < 90 else 6


cdef int draw_literal(const Alphabet* alphabet, Rng* rng) noexcept nogil:
    if alphabet.prior:
        return alphabet.prior.literals[draw_below(rng, alphabet.prior.literal_count)]
    return draw_below(rng, alphabet.colour_count + 1)


cdef inline int draw_register(bint is_colour, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    """Return one of the first few registers, so that new genes are likely to share one."""
    cdef int count = alphabet.colour_register_count if is_colour else alphabet.register_count
    if not count:
        return NO_VARIABLE
    return FIRST_REGISTER + 2 * draw_below(rng,
                                           min(count, 2 if alphabet.has_input else 4)) + is_colour


cdef Operand draw_used_operand(bint is_colour, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    """Return an operand of this type from the carrier's code, or none if a few draws find none."""
    cdef const Genome* carrier = alphabet.carrier
    cdef const Gene* gene
    cdef Operand operand
    for _ in range(6 if carrier.header.gene_count else 0):
        gene = &carrier.genes[draw_below(rng, carrier.header.gene_count)]
        operand = (&gene.code[draw_below(rng, gene.code_length)].a)[draw_below(rng, 2)]
        if (operand.variable >= FIRST_REGISTER and holds_colour(operand.variable) == is_colour
                and (operand.variable < FIRST_MODULE_REGISTER or not operand.variable & 2)):
            if operand.slot and draw_below(rng, 2):
                operand.slot = draw_direction(alphabet, rng)
            operand.site = SELF if draw_bernoulli(rng, 0.8) else draw_direction(alphabet, rng)
            return operand
    return get_own(NO_VARIABLE)


cdef Operand draw_operand(bint is_colour, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef int count = alphabet.prior.module_operand_counts[is_colour] if alphabet.prior else 0
    cdef Operand operand = get_own(NO_VARIABLE)
    if is_colour and draw_bernoulli(rng, 0.55):
        return Operand(INPUT if alphabet.has_input and draw_below(rng, 2) else COLOUR, SELF,
                       draw_site(alphabet, rng))
    if draw_bernoulli(rng, 0.4):
        operand = draw_used_operand(is_colour, alphabet, rng)
    if not operand.variable and count and draw_bernoulli(rng, 0.8):
        # Cheap modules come first, and the rank is about uniform on a logarithmic scale.
        operand = alphabet.prior.module_operands[is_colour][
            draw_below(rng, min(count, 2 << draw_below(rng, 10)))]
        if operand.slot:
            operand.slot = draw_direction(alphabet, rng)
    if not operand.variable:
        operand = Operand(draw_register(is_colour, alphabet, rng), SELF, draw_site(alphabet, rng))
    if not operand.variable:
        operand.variable = (COLOUR if is_colour
                            else FIRST_MESSAGE + draw_below(rng, alphabet.message_count))
    return operand


cdef inline int draw_small_number(Rng* rng) noexcept nogil:
    return draw_below(rng, 2 << draw_below(rng, 4))


cdef Instruction create_neighbourhood_test(const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef bint is_colour = draw_bernoulli(rng, 0.65)
    cdef Instruction test = make_instruction(EQUALS, draw_operand(is_colour, alphabet, rng), 0)
    test.negated = draw_below(rng, 2)
    if draw_bernoulli(rng, 0.3):
        test.b = draw_operand(is_colour, alphabet, rng)
        test.opcode = EQUALS if is_colour or draw_below(rng, 2) else EXCEEDS
    elif not is_colour:
        test.opcode = (IS_ODD if draw_bernoulli(rng, 0.1)
                       else EQUALS if draw_bernoulli(rng, 0.3) else AT_LEAST)
        test.value = 0 if test.opcode == IS_ODD else draw_small_number(rng)
    elif draw_below(rng, 2):
        test.value = draw_literal(alphabet, rng)
    elif alphabet.has_input and alphabet.prior and draw_bernoulli(rng, 0.85):
        test.value = alphabet.prior.literals[0]
    return test


cdef Instruction create_neighbourhood_effect(const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef bint is_colour = draw_bernoulli(rng, 0.25)
    cdef Instruction effect = make_instruction(
        SET, get_own(draw_register(is_colour, alphabet, rng)), 0)
    if not effect.a.variable or draw_bernoulli(rng, 0.55):
        effect.a.variable, is_colour = COLOUR, True
    if draw_bernoulli(rng, 0.5 if is_colour else 0.2):
        if is_colour:
            effect.value = draw_literal(alphabet, rng)
        else:
            effect.opcode, effect.value = SET + draw_below(rng, 2), draw_small_number(rng) - 1
        return effect
    effect.b = draw_operand(is_colour, alphabet, rng)
    if effect.a.variable != COLOUR and draw_bernoulli(rng, 0.6):
        effect.b = Operand(effect.a.variable, SELF, draw_direction(alphabet, rng))
    if not is_colour and draw_bernoulli(rng, 0.15):
        effect.opcode = ADD + draw_below(rng, 2)
    elif not is_colour:
        effect.opcode = SET if draw_bernoulli(rng, 0.7) else MAXIMUM + draw_bernoulli(rng, 0.3)
        effect.value = 1 if draw_below(rng, 2) else <int>draw_below(rng, 2) - 1
    return effect


cdef void create_neighbourhood_gene(Gene* gene, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    cdef Instruction effect = create_neighbourhood_effect(alphabet, rng), test
    gene.symmetry = draw_symmetry(alphabet, rng)
    insert_instruction(gene, 0, effect)
    if draw_bernoulli(rng, 0.1):
        insert_instruction(gene, 0, create_neighbourhood_effect(alphabet, rng))
    for _ in range(draw_below(rng, 3) + sets_colour(effect)):
        test = create_neighbourhood_test(alphabet, rng)
        # A test is most useful where it concerns the cell that is read.
        if test.a.site and effect.b.site and draw_below(rng, 2):
            test.a.site = effect.b.site
        insert_instruction(gene, 0, test)


cdef void mutate_neighbourhood_operand(Instruction* instruction, const Alphabet* alphabet,
                                       Rng* rng) noexcept nogil:
    cdef bint is_colour = holds_colour(instruction.a.variable)
    cdef Operand* operand = &instruction.b
    cdef int choice = draw_below(rng, 5)
    if is_test(instruction[0]) and (not instruction.b.variable or draw_below(rng, 2)):
        operand = &instruction.a
    if choice == 0 and is_test(instruction[0]):
        instruction.negated ^= 1
    elif choice <= 2 and not is_colour:
        if instruction.opcode != IS_ODD and not (
                instruction.b.variable and instruction.opcode in (ADD, SUBTRACT)):
            instruction.value = max(-INT16_MAX,
                                    min(instruction.value + 2 * <int>draw_below(rng, 2) - 1,
                                        INT16_MAX))
    elif choice <= 1 and instruction.opcode in (SET, EQUALS):
        instruction.b, instruction.value = get_own(NO_VARIABLE), draw_literal(alphabet, rng)
    elif choice == 2 and alphabet.has_input and operand.variable in (COLOUR, INPUT):
        operand.variable ^= COLOUR ^ INPUT
    elif choice == 3 and operand.variable:
        operand.site = draw_site(alphabet, rng)
    else:
        operand[0] = draw_operand(is_colour, alphabet, rng)
        if operand == &instruction.b:
            instruction.value = 0
