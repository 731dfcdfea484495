# The description length of a genome, in bits. Of two exact programs, the shorter generalises more
# often. The costs were chosen on the training set of ARC-AGI-1.

from islands._native.cells.genome cimport (
    COLOUR, EQUALS, FIRST_REGISTER, HIDDEN_COLOUR, IS_ODD, MAX_COLOURS,
    MIRRORED, Gene, Instruction, Operand, holds_colour, is_directed, is_test,
    restores_input, sets_colour,
)
from islands._native.core.random cimport compute_portable_log

# What is known of a problem's colours and of its library, before any search.
ctypedef struct Prior:
    float literal_costs[HIDDEN_COLOUR + 1]
    # The colours that variation may name. The first is the background.
    int literals[MAX_COLOURS + 2]
    int literal_count
    # Whether every grid has one row, so that only east and west have a meaning.
    bint is_one_row
    # The operands that library modules compute, cheapest first. Index 0 has numbers, 1 colours.
    const Operand* module_operands[2]
    int module_operand_counts[2]


cdef inline double get_gene_cost() noexcept nogil:
    return 4


cdef inline double get_test_cost() noexcept nogil:
    return 2


cdef inline double compute_number_cost(int value) noexcept nogil:
    """1.5 bits for each doubling."""
    return 2.164 * compute_portable_log(1 + abs(value)) if value else 0


cdef inline double compute_operand_cost(Operand operand) noexcept nogil:
    """Without the genes that compute the operand."""
    cdef bint is_diagonal = (operand.slot and not operand.slot & 1
                             or operand.site and not operand.site & 1)
    if operand.variable >= FIRST_REGISTER:
        return 1.5 + 2.5 * (operand.site != 0) + 0.5 * is_diagonal
    return (operand.site != 0) + 0.5 * is_diagonal + 0.7 * (operand.variable == COLOUR)


cdef inline double compute_test_cost(Instruction test, const Prior* prior) noexcept nogil:
    cdef double cost = get_test_cost() + compute_operand_cost(test.a)
    if test.opcode == IS_ODD:
        return cost + 3
    if test.b.variable:
        return (cost + compute_operand_cost(test.b) + 1 + 2 * abs(<int>test.value)
                + (test.negated & (test.opcode == EQUALS)))
    if holds_colour(test.a.variable):
        return cost + prior.literal_costs[test.value] + (
            test.negated & (test.value != prior.literals[0]))
    return cost + compute_number_cost(test.value) - 0.5 * (test.opcode != EQUALS
                                                           and test.value == 1)


cdef inline double compute_symmetry_cost(int symmetry, const Prior* prior) noexcept nogil:
    """A rule that applies in every direction is the likeliest."""
    if prior.is_one_row:
        return 0 if symmetry else 1.5
    if symmetry & 3 < 2:
        return 1
    return 0.7 * (symmetry & 3 == 3) + 0.7 * (symmetry >= MIRRORED)


cdef inline double compute_gene_cost(const Gene* gene, const Prior* prior) noexcept nogil:
    cdef double cost = get_gene_cost() + 8 * (gene.condition_count + (gene.amount != 0))
    cdef bint has_direction = False
    cdef Instruction instruction
    cdef int index
    if restores_input(gene):
        # Without this gene a colour depends on its history, which is a cost in itself.
        return 0.25 * gene.symmetry
    for index in range(gene.code_length):
        instruction = gene.code[index]
        has_direction |= is_directed(instruction.a) or is_directed(instruction.b)
        if is_test(instruction):
            cost += compute_test_cost(instruction, prior)
        elif not sets_colour(instruction):
            cost += 1 + compute_operand_cost(instruction.b) + compute_number_cost(instruction.value)
        elif instruction.b.variable:
            cost += compute_operand_cost(instruction.b) + 0.5 * (index < gene.code_length - 1)
        else:
            cost += 0.7 * prior.literal_costs[instruction.value]
    return cost + (compute_symmetry_cost(gene.symmetry, prior) if has_direction
                   else 0.25 * gene.symmetry)
