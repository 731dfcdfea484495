"""Compiles a genome into the kernel's rules."""

cimport cython
from libc.stdint cimport INT16_MAX
from libc.stdio cimport fputs, stderr
from libc.stdlib cimport abort, calloc, free, realloc
from libc.string cimport memset

from islands._native.cells.genome cimport (
    ADD, AT_LEAST, COLOUR, DIE, DIVIDE, EXCEEDS, FIRST_MESSAGE, FIRST_REGISTER, INPUT,
    IS_ODD, MAX_MESSAGES, NORTH, SELF, SET, Gene,
    Instruction, convert_to_test, count_copies, get_own, holds_colour, is_message, is_test,
    sets_colour, sets_register, transform_direction, transform_operand,
)

cdef enum:
    ALIGNMENT = 64
    ALL_SLOTS = (1 << DIRECTION_COUNT) - 1
    # A shorter run of rules is quicker to run than to look up.
    MIN_MEMO_GENES = 6


cdef void* require_memory(void* memory) noexcept nogil:
    """An evaluation cannot raise, and must not continue with a wrong result."""
    if not memory:
        fputs(b"islands: error: out of memory for the registers of a genome\n", stderr)
        abort()
    return memory


@cython.final
cdef class PlanePool:
    def __init__(self, Py_ssize_t plane_length, Py_ssize_t guard_length):
        self.plane_length, self.guard_length = plane_length, guard_length

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.allocated_count):
            free(self.allocations[index])
        free(self.allocations)

    cdef int16_t* acquire_plane(self) noexcept nogil:
        cdef size_t address
        if self.used_count == self.capacity:
            self.capacity = 2 * self.capacity + 16
            self.allocations = <void**>require_memory(
                realloc(self.allocations, self.capacity * sizeof(void*)))
        if self.used_count == self.allocated_count:
            self.allocations[self.allocated_count] = require_memory(
                calloc(self.plane_length + 2 * self.guard_length + ALIGNMENT, sizeof(int16_t)))
            self.allocated_count += 1
        address = <size_t>self.allocations[self.used_count] + ALIGNMENT - 1 & -<size_t>ALIGNMENT
        self.used_count += 1
        return <int16_t*>address + self.guard_length


cdef inline int32_t duplicate_word(int value) noexcept nogil:
    return <int32_t>(<uint16_t>value * 0x10001U)


cdef inline int get_local_variable(Program program, int variable) noexcept nogil:
    cdef int index = 0
    if variable < FIRST_MODULE_REGISTER:
        return variable
    while index < program.module_register_count and program.module_registers[index] != variable:
        index += 1
    # Variation keeps a genome's module registers far below the limit.
    if index == program.module_register_count and index < MAX_MODULE_REGISTERS - 1:
        program.module_registers[index] = variable
        program.module_register_count += 1
    return FIRST_MODULE_REGISTER + index


# Which code is needed

cdef inline bint is_needed(Program program, Operand operand) noexcept nogil:
    return program.needed_slots[get_local_variable(program, operand.variable)] >> operand.slot & 1


cdef inline bint mark_needed(Program program, Operand operand) noexcept nogil:
    """Return whether the operand was not yet marked."""
    cdef uint16_t* slots = &program.needed_slots[get_local_variable(program, operand.variable)]
    cdef bint is_new = not slots[0] >> operand.slot & 1
    slots[0] |= 1 << operand.slot
    return is_new


cdef inline bint has_needed_effect(Program program, Instruction effect, int symmetry,
                                   int copy) noexcept nogil:
    return not sets_register(effect) or is_needed(program,
                                                  transform_operand(effect.a, symmetry, copy))


cdef inline bint has_needed_production(Program program, const Gene* gene) noexcept nogil:
    return gene.amount and program.needed_slots[FIRST_MESSAGE + gene.message]


cdef bint mark_gene_inputs(Program program, const Gene* gene) noexcept nogil:
    """Mark what the needed effects of a gene read. Return whether any mark is new."""
    cdef bint has_new_mark = False, has_later_effect
    cdef Instruction instruction
    cdef int copy, index
    for copy in range(count_copies(gene.symmetry)):
        has_later_effect = has_needed_production(program, gene)
        for index in range(gene.code_length - 1, -1, -1):
            instruction = gene.code[index]
            if is_test(instruction):
                if not has_later_effect:
                    continue
                has_new_mark |= mark_needed(
                    program, transform_operand(instruction.a, gene.symmetry, copy))
            elif has_needed_effect(program, instruction, gene.symmetry, copy):
                has_later_effect = True
            else:
                continue
            if instruction.b.variable:
                has_new_mark |= mark_needed(
                    program, transform_operand(instruction.b, gene.symmetry, copy))
        for index in range(gene.condition_count if has_later_effect else 0):
            has_new_mark |= mark_needed(program, convert_to_test(gene.conditions[index]).a)
    return has_new_mark


cdef inline bint writes_state(const Gene* gene) noexcept nogil:
    cdef int index
    for index in range(gene.code_length):
        if sets_register(gene.code[index]):
            return True
    return gene.amount != 0


cdef void propagate_marks(Program program, const Genome* genome, int start,
                          int stop) noexcept nogil:
    cdef bint has_new_mark = True
    cdef int index
    while has_new_mark:
        has_new_mark = False
        for index in range(stop - 1, start - 1, -1):
            if writes_state(&genome.genes[index]):
                has_new_mark |= mark_gene_inputs(program, &genome.genes[index])


cdef inline uint32_t get_memo_key_bit(Operand operand) noexcept nogil:
    """Return the bit of a register that can be a memo key, and otherwise a higher bit."""
    cdef unsigned int offset = operand.variable - FIRST_REGISTER
    if offset >= 2 * MEMO_KEY_COUNT or offset & 1 or operand.slot or operand.site:
        return 1 << MEMO_KEY_COUNT
    return 1 << offset // 2


cdef inline int get_memo_key_bits(const Gene* gene) noexcept nogil:
    """Return a bit for each register that a memoizable gene reads, or -1 for any other gene."""
    cdef uint32_t bits = 0
    cdef Instruction instruction
    cdef int index
    if gene.condition_count or gene.amount or gene.symmetry or not gene.code_length:
        return -1
    instruction = gene.code[gene.code_length - 1]
    if not sets_colour(instruction) or instruction.b.variable:
        return -1
    for index in range(gene.code_length - 1):
        instruction = gene.code[index]
        if not is_test(instruction):
            return -1
        bits |= get_memo_key_bit(instruction.a)
        if instruction.b.variable:
            bits |= get_memo_key_bit(instruction.b)
    return -1 if bits >> MEMO_KEY_COUNT else <int>bits


cdef (int, int) analyze_genome(Program program, const Genome* genome) noexcept nogil:
    """Mark the needed slots, and return the longest run of memoizable genes."""
    cdef int index, key_bits, run_start = 0, memo_start = 0, memo_stop = 0
    cdef int first_writer = genome.header.gene_count, writer_stop = 0
    cdef uint32_t run_key_bits = 0, all_key_bits = 0
    memset(program.needed_slots, 0, sizeof(program.needed_slots))
    for index in range(genome.header.gene_count):
        key_bits = get_memo_key_bits(&genome.genes[index])
        if key_bits < 0:
            run_start, run_key_bits = index + 1, 0
            mark_gene_inputs(program, &genome.genes[index])
            if writes_state(&genome.genes[index]):
                first_writer, writer_stop = min(first_writer, index), index + 1
            continue
        run_key_bits |= key_bits
        all_key_bits |= key_bits
        if index + 1 - run_start >= max(memo_stop - memo_start, <int>MIN_MEMO_GENES):
            memo_start, memo_stop, program.memo_key_bits = run_start, index + 1, run_key_bits
    for index in range(MEMO_KEY_COUNT):
        program.needed_slots[FIRST_REGISTER + 2 * index] |= all_key_bits >> index & 1
    propagate_marks(program, genome, first_writer, writer_stop)
    program.causal_slots = program.needed_slots
    if program.observed:
        for index in range(MAX_MESSAGES):
            program.needed_slots[FIRST_MESSAGE + index] |= program.observed >> index & 1
        for index in range(FIRST_REGISTER, LOCAL_VARIABLE_COUNT):
            program.needed_slots[index] |= ALL_SLOTS if program.observed & OBSERVE_REGISTERS else 0
        propagate_marks(program, genome, first_writer, writer_stop)
        if program.observes_causally:
            program.causal_slots = program.needed_slots
    return memo_start, memo_stop


# Planes

cdef StatePlane* add_state_plane(Program program, Operand operand, int local) noexcept nogil:
    cdef StatePlane* plane
    cdef int index
    if program.state_plane_count == program.plane_capacity:
        program.plane_capacity = 2 * program.plane_capacity + 16
        program.state_planes = <StatePlane*>require_memory(
            realloc(program.state_planes, program.plane_capacity * sizeof(StatePlane)))
    plane = &program.state_planes[program.state_plane_count]
    program.state_plane_count += 1
    program.plane_numbers[local * DIRECTION_COUNT + operand.slot] = program.state_plane_count
    memset(plane, 0, sizeof(StatePlane))
    plane.operand = Operand(operand.variable, operand.slot, SELF)
    plane.is_causal = program.causal_slots[local] >> operand.slot & 1
    if operand.variable == COLOUR:
        plane.values = program.planes.colours
    elif operand.variable == INPUT:
        plane.values = program.planes.inputs
    elif is_message(operand.variable):
        plane.values = (program.planes.messages
                        + (operand.variable - FIRST_MESSAGE) * program.planes.stride)
    for index in range(program.binding_count):
        if (program.bindings[index].operand.variable == operand.variable
                and program.bindings[index].operand.slot == operand.slot):
            plane.values = program.bindings[index].values
    if not plane.values:
        plane.values = program.pool.acquire_plane()
        memset(plane.values, 0, program.pool.plane_length * sizeof(int16_t))
    return plane


cdef inline StatePlane* get_state_plane(Program program, Operand operand) noexcept nogil:
    cdef int local = get_local_variable(program, operand.variable)
    cdef int number = program.plane_numbers[local * DIRECTION_COUNT + operand.slot]
    return &program.state_planes[number - 1] if number else add_state_plane(program, operand, local)


cdef int16_t* add_view(Program program, StatePlane* plane, Operand operand) noexcept nogil:
    if program.view_count == program.view_capacity:
        program.view_capacity = 2 * program.view_capacity + 16
        program.views = <View*>require_memory(
            realloc(program.views, program.view_capacity * sizeof(View)))
    plane.views[operand.site] = program.pool.acquire_plane()
    program.views[program.view_count] = View(plane.views[operand.site], plane.values, operand, 0)
    program.view_count += 1
    return plane.views[operand.site]


cdef inline int16_t* resolve_operand(Program program, Operand operand) noexcept nogil:
    """Return the plane from which cells read an operand."""
    cdef StatePlane* plane
    if not operand.variable:
        return program.planes.zeros
    if program.is_in_memo:
        return (program.planes.memo_keys
                + (operand.variable - FIRST_REGISTER) // 2 * program.planes.stride)
    plane = get_state_plane(program, operand)
    if operand.site == SELF and not (program.has_noise and is_message(operand.variable)):
        return plane.values
    return plane.views[operand.site] or add_view(program, plane, operand)


# Rules

cdef inline void emit_operation(Program program, Action action, int16_t* plane,
                                const int16_t* other, int value, bint negated) noexcept nogil:
    program.operation[0] = Operation(plane, other, duplicate_word(value), -negated, action)
    program.operation += 1


cdef inline void emit_sign_test(Program program, int16_t* plane, int level,
                                bint is_below) noexcept nogil:
    """Test a plane whose values are within 16,384 of 0. These tests go first in their rule."""
    cdef Operation* target = <Operation*>program.rule.other_tests
    cdef int32_t value = duplicate_word((0 if is_below else 0x8000)
                                        - max(-16384, min(level, 16384)))
    if program.first_test_count < 2:
        program.rule.first_planes[program.first_test_count] = plane
        program.rule.first_values[program.first_test_count] = value
        program.first_test_count += 1
        return
    program.operation[0] = target[0]
    program.operation += 1
    program.rule.other_tests += 1
    target.plane, target.value = plane, value


cdef inline void emit_test(Program program, Instruction test) noexcept nogil:
    cdef int16_t* plane = resolve_operand(program, test.a)
    if test.opcode == AT_LEAST:
        if is_message(test.a.variable):
            emit_sign_test(program, plane, test.value, test.negated)
        else:
            emit_operation(program, ABOVE, plane, NULL, test.value - 1, test.negated)
    elif test.opcode == IS_ODD:
        emit_operation(program, ODD, plane, NULL, 1, test.negated)
    elif test.opcode == EXCEEDS or test.b.variable:
        emit_operation(program, ABOVE_PLANE if test.opcode == EXCEEDS else EQUAL_PLANE, plane,
                       resolve_operand(program, test.b), test.value, test.negated)
    elif holds_colour(test.a.variable) and not test.value:
        emit_sign_test(program, plane, 1, not test.negated)
    else:
        emit_operation(program, EQUAL, plane, NULL, test.value, test.negated)


cdef inline void open_rule(Program program, int gene_index, bint continues) noexcept nogil:
    cdef Rule* rule = program.rule
    # These pass everywhere, until real tests replace them.
    rule.first_planes[0] = rule.first_planes[1] = program.planes.zeros
    rule.first_values[0] = rule.first_values[1] = duplicate_word(0x8000)
    program.first_test_count = 2 * continues
    rule.tests = rule.other_tests = program.operation
    rule.effects = NULL
    rule.amount = rule.paints = rule.has_run = 0
    rule.gene_index, rule.continues = gene_index, continues


cdef inline void close_rule(Program program) noexcept nogil:
    program.rule.end = program.operation
    program.rule.has_operations = program.rule.end > program.rule.tests
    program.rule += 1


cdef inline void continue_in_new_rule(Program program) noexcept nogil:
    cdef int gene_index = program.rule.gene_index
    close_rule(program)
    open_rule(program, gene_index, True)


cdef inline void begin_effects(Program program) noexcept nogil:
    if not program.rule.effects:
        program.rule.effects = program.operation


cdef inline int transform_division(int directions, int symmetry, int copy) noexcept nogil:
    """A copy that is rotated by 45 degrees divides like the copy before it."""
    cdef int side, result = 0
    for side in range(4):
        result |= (directions >> side & 1) << (
            transform_direction(NORTH + 2 * side, symmetry, copy) - NORTH) // 2
    return result


cdef inline void emit_effect(Program program, Instruction effect) noexcept nogil:
    cdef StatePlane* target
    cdef int16_t* source = resolve_operand(program, effect.b)
    if sets_colour(effect) and effect.b.variable and program.rule.paints:
        # A constant colour is applied at the end of its rule.
        continue_in_new_rule(program)
    begin_effects(program)
    if effect.opcode == DIVIDE:
        program.divides = True
        emit_operation(program, PUT_BITS, program.planes.action_flags, NULL, effect.value, False)
    elif effect.opcode == DIE:
        program.dies = True
        emit_operation(program, PUT_BITS, program.planes.action_flags, NULL, DEATH_FLAG, False)
    elif effect.a.variable == COLOUR and effect.b.variable:
        emit_operation(program, PAINT_PLANE, source, source, 0, False)
    elif effect.a.variable == COLOUR:
        program.rule.paints, program.rule.colour = True, effect.value * 0x01010101
    else:
        target = get_state_plane(program, effect.a)
        target.is_written = True
        if effect.opcode <= ADD and not effect.b.variable:
            emit_operation(program, PUT if effect.opcode == SET else PUT_SUM, target.values, NULL,
                           effect.value, False)
        else:
            emit_operation(program, <Action>(PUT_PLANE + effect.opcode - SET), target.values,
                           source, effect.value, False)


cdef inline void emit_production(Program program, int message, int amount) noexcept nogil:
    cdef int16_t* plane = program.planes.productions + message * program.planes.stride
    begin_effects(program)
    program.produced_messages |= 1 << message
    program.production_bounds[message] += abs(amount)
    if program.production_bounds[message] > INT16_MAX:
        emit_operation(program, PUT_SUM, plane, NULL, amount, False)
    else:
        program.rule.production, program.rule.amount = plane, duplicate_word(amount)


cdef inline void emit_copy(Program program, const Gene* gene, int gene_index,
                           int copy) noexcept nogil:
    cdef bint produces = has_needed_production(program, gene)
    cdef Instruction instruction
    cdef int index, stop = gene.code_length
    while stop and not produces and (
            is_test(gene.code[stop - 1])
            or not has_needed_effect(program, gene.code[stop - 1], gene.symmetry, copy)):
        stop -= 1
    if not (stop or produces):
        return
    open_rule(program, gene_index, False)
    for index in range(gene.condition_count):
        emit_test(program, convert_to_test(gene.conditions[index]))
    for index in range(stop):
        instruction = gene.code[index]
        if copy:
            instruction.a = transform_operand(instruction.a, gene.symmetry, copy)
            instruction.b = transform_operand(instruction.b, gene.symmetry, copy)
            if instruction.opcode == DIVIDE:
                instruction.value = transform_division(instruction.value, gene.symmetry, copy)
        if is_test(instruction):
            if program.rule.effects:
                continue_in_new_rule(program)
            emit_test(program, instruction)
        elif has_needed_effect(program, instruction, 0, 0):
            emit_effect(program, instruction)
    if produces:
        emit_production(program, gene.message, gene.amount)
    close_rule(program)


cdef void reserve_rules(Program program, const Genome* genome) noexcept nogil:
    cdef Py_ssize_t count = 1
    cdef int index
    for index in range(genome.header.gene_count):
        count += count_copies(genome.genes[index].symmetry) * (
            genome.genes[index].condition_count + genome.genes[index].code_length + 1)
    if count > program.rule_capacity:
        program.rule_capacity = 2 * count
        program.rules = <Rule*>require_memory(realloc(program.rules, 2 * count * sizeof(Rule)))
        program.operations = <Operation*>require_memory(
            realloc(program.operations, 2 * count * sizeof(Operation)))


cdef void reset_program(Program program) noexcept nogil:
    cdef Operand operand
    cdef int index
    for index in range(program.state_plane_count):
        operand = program.state_planes[index].operand
        program.plane_numbers[get_local_variable(program, operand.variable) * DIRECTION_COUNT
                              + operand.slot] = 0
    program.state_plane_count = program.view_count = program.module_register_count = 0
    program.pool.used_count = 0
    program.memo_start = program.memo_stop = program.memo_key_bits = 0
    program.needed_messages = program.causal_messages = program.produced_messages = 0
    program.divides = program.dies = False
    memset(program.production_bounds, 0, sizeof(program.production_bounds))


@cython.final
cdef class Program:
    def __init__(self, PlanePool pool):
        self.pool = pool

    def __dealloc__(self):
        free(self.rules)
        free(self.operations)
        free(self.state_planes)
        free(self.views)

    cdef void compile_genome(self, const Genome* genome) noexcept nogil:
        cdef const Gene* gene
        cdef View* view
        cdef int index, copy, memo_start, memo_stop
        reset_program(self)
        reserve_rules(self, genome)
        memo_start, memo_stop = analyze_genome(self, genome)
        self.rule, self.operation = self.rules, self.operations
        for index in range(genome.header.gene_count):
            gene = &genome.genes[index]
            self.is_in_memo = self.uses_memo and memo_start <= index < memo_stop
            if index == memo_start:
                self.memo_start = self.rule - self.rules
            for copy in range(count_copies(gene.symmetry)):
                emit_copy(self, gene, index, copy)
            if index == memo_stop - 1:
                self.memo_stop = self.rule - self.rules
        self.is_in_memo = False
        self.rule_count = self.rule - self.rules
        for index in range(MEMO_KEY_COUNT):
            if self.memo_key_bits >> index & 1:
                get_state_plane(self, get_own(FIRST_REGISTER + 2 * index))
        for index in range(MAX_MESSAGES):
            self.needed_messages |= (self.needed_slots[FIRST_MESSAGE + index] & 1) << index
            self.causal_messages |= (self.causal_slots[FIRST_MESSAGE + index] & 1) << index
        for index in range(self.view_count):
            view = &self.views[index]
            view.is_constant = view.operand.variable == INPUT or (
                view.operand.variable >= FIRST_REGISTER and not self.has_noise
                and not get_state_plane(self, view.operand).is_written)

    cdef int16_t* find_plane(self, Operand operand) noexcept nogil:
        cdef int local = get_local_variable(self, operand.variable)
        cdef int number = self.plane_numbers[local * DIRECTION_COUNT + operand.slot]
        return self.state_planes[number - 1].values if number else NULL

    cdef int16_t* acquire_plane(self, Operand operand) noexcept nogil:
        return get_state_plane(self, operand).values
