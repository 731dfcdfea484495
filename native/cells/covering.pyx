from libc.stdint cimport INT16_MAX, int16_t, uint32_t
from libc.string cimport memcmp, memset

from islands._native.cells.genome cimport (
    ADD, AT_LEAST, COLOUR, DIE, DIVIDE, EQUALS, EXCEEDS, FIRST_MESSAGE, FIRST_REGISTER, IS_ODD,
    MAX_CODE, MAX_CONDITIONS, NO_VARIABLE, NORTH, SELF, SET, SUBTRACT, Condition,
    Instruction, Operand, convert_to_test, get_own, holds_colour, insert_instruction, is_message,
    is_same_operand, is_test, make_instruction, remove_condition, remove_instruction, sets_register,
)
from islands._native.cells.sampling cimport (
    OWN_SIDE, SAMPLE_COUNT, SAMPLED_REGISTERS, convert_to_direction,
)
from islands._native.core.random cimport draw_below, draw_bernoulli, draw_uniform

cdef enum:
    MAX_ATTEMPTS = 16
    # Differences between concentrations below this are mostly rounding errors.
    MIN_SIGNIFICANT_DIFFERENCE = 8


cdef inline int read_operand(const CellInputs* cell, Operand operand) noexcept nogil:
    """What a sample does not hold reads as 0. A diagonal reads as the side before it."""
    cdef int side = (operand.site - NORTH) // 2 if operand.site else OWN_SIDE
    cdef unsigned int offset = operand.variable - FIRST_REGISTER
    if operand.variable == COLOUR:
        return cell.colours[side]
    if is_message(operand.variable):
        return cell.fields[operand.variable - FIRST_MESSAGE][side]
    if offset < 2 * SAMPLED_REGISTERS and not (offset & 1 or operand.slot):
        return cell.registers[offset // 2][side]
    return 0


cdef inline bint passes_test(Instruction test, const CellInputs* cell) noexcept nogil:
    cdef int left = read_operand(cell, test.a), right = read_operand(cell, test.b) + test.value
    cdef bint result = (left >= right if test.opcode == AT_LEAST
                        else left > right if test.opcode == EXCEEDS
                        else left & 1 if test.opcode == IS_ODD else left == right)
    return result != test.negated


cdef int count_failed_tests(const Gene* gene, const CellInputs* cell) noexcept nogil:
    cdef int index, count = 0
    for index in range(gene.condition_count):
        count += not passes_test(convert_to_test(gene.conditions[index]), cell)
    for index in range(gene.code_length):
        if count > 1:
            break
        count += is_test(gene.code[index]) and not passes_test(gene.code[index], cell)
    return min(count, 2)


cdef void add_test(Gene* gene, Instruction test) noexcept nogil:
    """Add a test as a condition where it can be one, replacing a condition on the same thing."""
    cdef int index = 0, message = test.a.variable - FIRST_MESSAGE
    if test.opcode == AT_LEAST and is_message(test.a.variable):
        while index < gene.condition_count and (
                gene.conditions[index].message != message
                or gene.conditions[index].inhibits != test.negated):
            index += 1
        if index < MAX_CONDITIONS:
            gene.conditions[index] = Condition(message, test.negated, test.value)
            gene.condition_count += index == gene.condition_count
            return
    for index in range(gene.code_length):
        if not memcmp(&gene.code[index], &test, sizeof(Instruction)):
            return
    insert_instruction(gene, 0, test)


cdef inline int draw_threshold_between(int low, int high, Rng* rng) noexcept nogil:
    """Return a threshold that `high` reaches and `low` does not, clear of both if possible."""
    return low + 1 + <int>((high - low) * (0.2 + 0.6 * draw_uniform(rng)))


cdef Operand draw_nonzero_register(const CellInputs* cell, Rng* rng) noexcept nogil:
    """Return a register of the cell or of a neighbour that has a value, or no variable."""
    cdef Operand operand = get_own(NO_VARIABLE)
    cdef int index, side, count = 0
    for index in range(SAMPLED_REGISTERS):
        for side in range(OWN_SIDE + 1):
            count += cell.registers[index][side] != 0
            if cell.registers[index][side] and not draw_below(rng, count):
                operand = Operand(FIRST_REGISTER + 2 * index, SELF, convert_to_direction(side))
    return operand


cdef Instruction draw_neighbourhood_test(const CellInputs* cell, Rng* rng) noexcept nogil:
    """Return a test of registers that have values, or else of a neighbour's colour."""
    cdef Operand first = draw_nonzero_register(cell, rng), second = draw_nonzero_register(cell, rng)
    cdef int side = draw_below(rng, OWN_SIDE + 1)
    if not first.variable or draw_bernoulli(rng, 0.2):
        return make_instruction(EQUALS, Operand(COLOUR, SELF, convert_to_direction(side)),
                                cell.colours[side])
    if not is_same_operand(first, second) and draw_bernoulli(rng, 0.25):
        return Instruction(EXCEEDS, False, 0, first, second)
    # The sign, or a threshold between 0 and the value.
    return make_instruction(AT_LEAST, first, draw_below(rng, 2) * <int>(
        read_operand(cell, first) * draw_uniform(rng)))


cdef Instruction draw_boundary_test(const CellInputs* cell, const Alphabet* alphabet,
                                    Rng* rng) noexcept nogil:
    """Return a random test near whose boundary the cell lies, or an effect if a draw gives none."""
    cdef int message = draw_below(rng, alphabet.message_count), side = draw_below(rng, 4)
    cdef int choice = draw_below(rng, 7), other = draw_below(rng, alphabet.message_count), value
    cdef const int16_t* field = cell.fields[message]
    cdef Operand own = get_own(FIRST_MESSAGE + message)
    if draw_bernoulli(rng, alphabet.neighbourhood_probability):
        return draw_neighbourhood_test(cell, rng)
    if choice < 3 and field[OWN_SIDE]:
        return Instruction(EXCEEDS, False, 0,
                           Operand(own.variable, SELF, convert_to_direction(side)),
                           Operand(own.variable, SELF, convert_to_direction(side ^ 2)))
    if choice == 3 and field[side] != field[OWN_SIDE]:
        return make_instruction(AT_LEAST, own, draw_threshold_between(
            min(field[OWN_SIDE], field[side]), max(field[OWN_SIDE], field[side]), rng))
    if choice == 4:
        value = 0
        if not (alphabet.has_morphogens and draw_bernoulli(rng, 0.8)):
            side = draw_below(rng, OWN_SIDE + 1)
            value = cell.colours[side]
        return make_instruction(EQUALS, Operand(COLOUR, SELF, convert_to_direction(side)), value)
    if choice == 5 and other != message:
        return Instruction(EXCEEDS, False, 0, own, get_own(FIRST_MESSAGE + other))
    other = draw_below(rng, min(alphabet.register_count, <int>SAMPLED_REGISTERS))
    if choice == 6 and 0 < abs(<int>cell.registers[other][OWN_SIDE]) < INT16_MAX:
        return make_instruction(AT_LEAST, get_own(FIRST_REGISTER + 2 * other),
                                cell.registers[other][OWN_SIDE] + draw_below(rng, 2))
    return make_instruction(DIE, get_own(NO_VARIABLE), 0)


cdef bint excludes_neighbour(const Gene* gene, const CellInputs* cell, int side) noexcept nogil:
    cdef Condition condition
    cdef int index
    for index in range(gene.condition_count):
        condition = gene.conditions[index]
        if (cell.fields[condition.message][side] >= condition.threshold) == condition.inhibits:
            return True
    return False


cdef void separate_from_neighbour(Gene* gene, const CellInputs* earlier, const CellInputs* last,
                                  int side, const Alphabet* alphabet, Rng* rng) noexcept nogil:
    """Add a threshold that clearly separates the cell from a neighbour, at both times."""
    cdef int message, lower_side, higher_side, low, high
    cdef double contrast, best_contrast = 0
    cdef Instruction test
    if excludes_neighbour(gene, earlier, side) and excludes_neighbour(gene, last, side):
        return
    for message in range(alphabet.message_count):
        lower_side, higher_side = OWN_SIDE, side
        if earlier.fields[message][side] < earlier.fields[message][OWN_SIDE]:
            lower_side, higher_side = higher_side, lower_side
        low = max(earlier.fields[message][lower_side], last.fields[message][lower_side])
        high = min(earlier.fields[message][higher_side], last.fields[message][higher_side])
        contrast = ((high - low) * (0.3 + 0.7 * draw_uniform(rng))
                    / (high + low + MIN_SIGNIFICANT_DIFFERENCE))
        if contrast > best_contrast:
            best_contrast = contrast
            test = make_instruction(AT_LEAST, get_own(FIRST_MESSAGE + message),
                                    draw_threshold_between(low, high, rng))
            test.negated = lower_side == OWN_SIDE
    if best_contrast:
        add_test(gene, test)


cdef inline Instruction draw_changing_effect(const CellInputs* cell, const Alphabet* alphabet,
                                             Rng* rng) noexcept nogil:
    cdef int side = draw_below(rng, 4), own_colour = cell.colours[OWN_SIDE]
    cdef int colour = 1 + draw_below(rng, alphabet.colour_count - (own_colour != 0))
    if own_colour and not alphabet.has_input:
        if not alphabet.has_frontier and not cell.colours[side] and draw_bernoulli(rng, 0.5):
            return make_instruction(DIVIDE, get_own(NO_VARIABLE), 1 << side)
        if alphabet.colour_count == 1 or draw_bernoulli(rng, 0.2 if alphabet.has_frontier
                                                        else 0.02):
            return (make_instruction(SET, get_own(COLOUR), 0) if alphabet.has_frontier
                    else make_instruction(DIE, get_own(NO_VARIABLE), 0))
    colour += 0 < own_colour <= colour
    return make_instruction(SET, get_own(COLOUR), min(colour, alphabet.colour_count))


cdef void create_covering_gene(Gene* gene, const CellSample* sample, const Alphabet* alphabet,
                               Rng* rng) noexcept nogil:
    cdef const CellInputs* earlier = &sample.earlier
    cdef const CellInputs* last = earlier
    cdef int offset, side = draw_below(rng, 4), remaining_count = 1 + draw_below(rng, 3)
    cdef Instruction test
    # Tests that hold at both times are unlikely to fail in between.
    if sample.last.is_valid and draw_bernoulli(rng, 0.8):
        last = &sample.last
    memset(gene, 0, sizeof(Gene))
    insert_instruction(gene, 0, draw_changing_effect(earlier, alphabet, rng))
    for offset in range(4 * draw_bernoulli(rng, 0.7)):
        if earlier.colours[side ^ offset] and draw_bernoulli(rng, 0.65):
            separate_from_neighbour(gene, earlier, last, side ^ offset, alphabet, rng)
    for _ in range(MAX_ATTEMPTS):
        test = draw_boundary_test(earlier, alphabet, rng)
        if is_test(test) and passes_test(test, earlier) == passes_test(test, last):
            test.negated = not passes_test(test, earlier)
            add_test(gene, test)
            remaining_count -= 1
            if not remaining_count:
                return


include "sums.pxi"


cdef void exclude_cell(Gene* gene, const CellInputs* cell, const Alphabet* alphabet,
                       Rng* rng) noexcept nogil:
    cdef Condition* condition
    cdef Instruction test
    if gene.condition_count and draw_bernoulli(rng, 0.5):
        condition = &gene.conditions[draw_below(rng, gene.condition_count)]
        condition.threshold = cell.fields[condition.message][OWN_SIDE] + (not condition.inhibits)
        return
    for _ in range(MAX_ATTEMPTS):
        test = draw_boundary_test(cell, alphabet, rng)
        if is_test(test):
            test.negated = passes_test(test, cell)
            add_test(gene, test)
            return


cdef void include_cell(Gene* gene, const CellInputs* cell, Rng* rng) noexcept nogil:
    cdef Condition* condition
    cdef Instruction* test
    cdef int index
    for index in range(gene.condition_count):
        condition = &gene.conditions[index]
        if not passes_test(convert_to_test(condition[0]), cell):
            condition.threshold = cell.fields[condition.message][OWN_SIDE] + condition.inhibits
            if not condition.threshold:
                remove_condition(gene, index)
            return
    for index in range(gene.code_length):
        if is_test(gene.code[index]) and not passes_test(gene.code[index], cell):
            test = &gene.code[index]
            if test.opcode == AT_LEAST and draw_below(rng, 2):
                test.value = max(-INT16_MAX,
                                 min(read_operand(cell, test.a) + test.negated, INT16_MAX))
            else:
                remove_instruction(gene, index)
            return
