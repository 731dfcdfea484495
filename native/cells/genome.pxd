# The byte layout of a cells genome. islands/genomes/cells/layout.py packs the same layout.
# Unused conditions, instructions and operands are zero, so that equal genes are equal bytes.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove

cdef enum:
    MAX_GENES = 2048
    MAX_CONDITIONS = 4
    MAX_CODE = 12
    MAX_ANCESTORS = 6
    MAX_MESSAGES = 8
    # Of each type: numeric and colour.
    MAX_REGISTERS = 64
    MAX_COLOURS = 10
    # The colour of a living cell that is displayed, and scored, as an empty site.
    HIDDEN_COLOUR = 11
    MAX_RANGE = 8
    MAX_CONCENTRATION = 4095
    FULL_RETENTION = 256
    # A gene has up to 8 rotations, each also mirrored.
    MAX_COPIES = 16
    # The id and the ancestors precede the part of a gene that decides its behaviour.
    PEDIGREE_BYTES = 8 * (1 + MAX_ANCESTORS)

# Clockwise, so that adding 1 rotates by 45 degrees.
cdef enum Direction:
    SELF, NORTH, NORTHEAST, EAST, SOUTHEAST, SOUTH, SOUTHWEST, WEST, NORTHWEST, DIRECTION_COUNT

cdef enum UpdateOrder:
    TOGETHER, FIXED, RANDOM, ORDER_COUNT

# The state variables of a site. Numeric register i is FIRST_REGISTER + 2 * i, and colour register
# i follows it. Library module i has eight registers from FIRST_MODULE_REGISTER + 8 * i. Those with
# bit 1 set are scratch.
cdef enum:
    NO_VARIABLE = 0
    COLOUR = 1
    INPUT = 3
    FIRST_MESSAGE = 8
    FIRST_REGISTER = FIRST_MESSAGE + MAX_MESSAGES
    FIRST_MODULE_REGISTER = FIRST_REGISTER + 2 * MAX_REGISTERS

cdef enum Opcode:
    DIVIDE      # bits 0 to 3 of `value` are north, east, south and west
    DIE
    SET         # a = b + value
    ADD         # a += b, or without b, a += value
    SUBTRACT    # a -= b
    MAXIMUM     # a = max(a, b + value)
    MINIMUM     # a = min(a, b + value)
    # The rest are tests. A cell that fails one skips the rest of the gene, production included.
    AT_LEAST    # a >= value
    EXCEEDS     # a > b + value
    EQUALS      # a == b + value
    IS_ODD      # a is odd
    OPCODE_COUNT

# Where a gene came from. Variation resets it to EVOLVED.
cdef enum Origin:
    EVOLVED, SUPPLIED, LIBRARY

cdef enum:
    # A gene's `symmetry` is the base-2 logarithm of its rotation count, plus this if it is
    # mirrored.
    MIRRORED = 4

ctypedef struct Operand:
    uint16_t variable
    # A register has a plain value (SELF), and one for each direction.
    uint8_t slot
    # The neighbour whose variable is read, or SELF.
    uint8_t site

ctypedef struct Instruction:
    uint8_t opcode
    uint8_t negated
    int16_t value
    Operand a
    Operand b

ctypedef struct Condition:
    uint8_t message
    uint8_t inhibits
    int16_t threshold

ctypedef struct Gene:
    int64_t id
    # The parent's id first, and 0 beyond the first of its line.
    int64_t ancestors[MAX_ANCESTORS]
    Condition conditions[MAX_CONDITIONS]
    uint8_t condition_count
    uint8_t code_length
    uint8_t symmetry
    # The production. A negative amount absorbs the message, and 0 means none.
    uint8_t message
    int16_t amount
    uint16_t origin
    Instruction code[MAX_CODE]

ctypedef struct Header:
    int32_t gene_count
    uint16_t order
    # Whether the empty sites beside a cell run the genes too.
    uint16_t frontier
    uint8_t ranges[MAX_MESSAGES]
    uint16_t retentions[MAX_MESSAGES]

# Only the first `gene_count` genes exist in memory.
ctypedef struct Genome:
    Header header
    Gene genes[MAX_GENES]


cdef inline Operand make_operand(int variable, int slot, int site) noexcept nogil:
    return Operand(variable, slot, site)


cdef inline Operand get_own(int variable) noexcept nogil:
    """Return the operand for the cell's own, plain value of a variable."""
    return Operand(variable, SELF, SELF)


cdef inline Instruction make_instruction(int opcode, Operand a, int value) noexcept nogil:
    """Return an instruction without a second operand."""
    return Instruction(opcode, False, value, a, get_own(NO_VARIABLE))


cdef inline bint is_test(Instruction instruction) noexcept nogil:
    return instruction.opcode >= AT_LEAST


cdef inline bint is_message(int variable) noexcept nogil:
    return FIRST_MESSAGE <= variable < FIRST_REGISTER


cdef inline bint holds_colour(int variable) noexcept nogil:
    return variable & 1 and not is_message(variable)


cdef inline bint is_directed(Operand operand) noexcept nogil:
    return operand.slot or operand.site


cdef inline bint is_same_operand(Operand first, Operand second) noexcept nogil:
    return not memcmp(&first, &second, sizeof(Operand))


cdef inline bint sets_colour(Instruction instruction) noexcept nogil:
    return instruction.opcode == SET and instruction.a.variable == COLOUR


cdef inline bint sets_register(Instruction instruction) noexcept nogil:
    return SET <= instruction.opcode <= MINIMUM and instruction.a.variable >= FIRST_REGISTER


cdef inline Instruction convert_to_test(Condition condition) noexcept nogil:
    return Instruction(AT_LEAST, condition.inhibits, condition.threshold,
                       get_own(FIRST_MESSAGE + condition.message), get_own(NO_VARIABLE))


cdef inline int count_copies(int symmetry) noexcept nogil:
    return 1 << (symmetry & 3) + (symmetry >> 2)


cdef inline int transform_direction(int direction, int symmetry, int copy) noexcept nogil:
    """Copies go clockwise through the rotations, and then again with east and west exchanged."""
    cdef int angle = direction - NORTH
    if copy >> (symmetry & 3):
        angle = -angle
    return NORTH + (angle + (copy << 3 - (symmetry & 3)) & 7) if direction else SELF


cdef inline Operand transform_operand(Operand operand, int symmetry, int copy) noexcept nogil:
    if not copy:
        return operand
    return Operand(operand.variable, transform_direction(operand.slot, symmetry, copy),
                   transform_direction(operand.site, symmetry, copy))


cdef inline Py_ssize_t get_genome_size(const Genome* genome) noexcept nogil:
    return sizeof(Header) + genome.header.gene_count * sizeof(Gene)


cdef inline bint has_same_behaviour(const Gene* first, const Gene* second) noexcept nogil:
    return (not memcmp(first.conditions, second.conditions, sizeof(first.conditions) + 6)
            and not memcmp(first.code, second.code, first.code_length * sizeof(Instruction)))


cdef inline uint64_t mix_hash(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 29


cdef inline uint64_t hash_gene(uint64_t state, const Gene* gene) noexcept nogil:
    """Extend a hash by what a gene does, and not by its id."""
    cdef const uint64_t* words = <const uint64_t*>gene.conditions
    cdef int index
    for index in range(3 + (3 * gene.code_length + 1) // 2):
        state = mix_hash(state, words[index])
    return state


cdef inline uint64_t hash_header(const Header* header) noexcept nogil:
    """Hash all of a header but its gene count."""
    cdef uint64_t words[3]
    memcpy(words, header.ranges, sizeof(words))
    return mix_hash(mix_hash(mix_hash(mix_hash(1, <uint32_t>header.order << 1 | header.frontier),
                                      words[0]), words[1]), words[2])


cdef inline uint64_t hash_genome(const Genome* genome) noexcept nogil:
    cdef uint64_t state = hash_header(&genome.header)
    cdef int index
    for index in range(genome.header.gene_count):
        state = hash_gene(state, &genome.genes[index])
    return state


cdef inline void insert_gene(Genome* genome, int index, const Gene* gene) noexcept nogil:
    memmove(&genome.genes[index] + 1, &genome.genes[index],
            (genome.header.gene_count - index) * sizeof(Gene))
    genome.genes[index] = gene[0]
    genome.header.gene_count += 1


cdef inline void remove_gene(Genome* genome, int index) noexcept nogil:
    genome.header.gene_count -= 1
    memmove(&genome.genes[index], &genome.genes[index] + 1,
            (genome.header.gene_count - index) * sizeof(Gene))


cdef inline void insert_instruction(Gene* gene, int index, Instruction instruction) noexcept nogil:
    """Does nothing if the gene is full."""
    if gene.code_length < MAX_CODE:
        memmove(&gene.code[index] + 1, &gene.code[index],
                (gene.code_length - index) * sizeof(Instruction))
        gene.code[index] = instruction
        gene.code_length += 1


cdef inline void remove_instruction(Gene* gene, int index) noexcept nogil:
    gene.code_length -= 1
    memmove(&gene.code[index], &gene.code[index] + 1,
            (gene.code_length - index) * sizeof(Instruction))
    gene.code[gene.code_length] = make_instruction(0, get_own(NO_VARIABLE), 0)


cdef inline void remove_condition(Gene* gene, int index) noexcept nogil:
    gene.condition_count -= 1
    gene.conditions[index] = gene.conditions[gene.condition_count]
    gene.conditions[gene.condition_count] = Condition(0, 0, 0)


cdef inline bint is_colour_rule(const Gene* gene) noexcept nogil:
    """Return whether a gene is only tests, followed by one colour instruction."""
    cdef int index
    if gene.amount or not gene.code_length or not sets_colour(gene.code[gene.code_length - 1]):
        return False
    for index in range(gene.code_length - 1):
        if not is_test(gene.code[index]):
            return False
    return True


cdef inline bint restores_input(const Gene* gene) noexcept nogil:
    """Return whether a gene is `colour input`, after which no earlier step's colour remains."""
    return (gene.code_length == 1 and not gene.condition_count and sets_colour(gene.code[0])
            and is_same_operand(gene.code[0].b, get_own(INPUT)))


cdef inline int get_module_index(int variable) noexcept nogil:
    """Return the library module that owns a variable, or -1."""
    return variable - FIRST_MODULE_REGISTER >> 3 if variable >= FIRST_MODULE_REGISTER else -1


cdef inline int get_written_variable(const Gene* gene) noexcept nogil:
    """Return the variable of a gene's last instruction, which in a module's gene is an effect."""
    return gene.code[gene.code_length - 1].a.variable if gene.code_length else NO_VARIABLE


cdef inline int count_module_genes(const Genome* genome) noexcept nogil:
    """Return how many genes belong to library modules. They precede all others."""
    cdef int count = 0
    while (count < genome.header.gene_count and genome.genes[count].origin == LIBRARY
           and get_written_variable(&genome.genes[count]) >= FIRST_MODULE_REGISTER):
        count += 1
    return count
