"""The Push 3 interpreter."""

cimport cython
from libc.math cimport floor, fmod
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy, memmove

from islands._native.push.code cimport (
    ADD, AND, APPEND, ATOM, BOOLEAN, BOOLEAN_VALUE, CAR, CDR, CHOOSE, CODE, CONS, CONTAINER,
    CONTAINS, CONVERT, COS, DEFINE, DEFINITION, DISCREPANCY, DIVIDE, DO, DO_COUNT, DO_RANGE,
    DO_TIMES, DOWN, DUP, EQUAL, EXEC, EXTRACT, FLOAT, FLUSH, GREATER, INPUT, INSERT, INSTRUCTIONS,
    INTEGER, INTEGER_VALUE, IS_NULL, LEFT, LENGTH, LESS, LIST, MAX, MEMBER, MIN, MODULO, MULTIPLY,
    NAME, NAME_BASE, NAME_VALUE, NOOP, NOT, NTH, NTHCDR, OR, PAIR, POP, POSITION, QUOTE_NAME, RAND,
    RANDBOUNDNAME, REFERENCE, REGROW, RIGHT, RLOC, ROOT, ROT, RRLOC, SHOVE, SIN, SIZE, SIZE_BITS,
    STACK_BITS, STACKDEPTH, SUBST, SUBTRACT, SWAP, SWAPSUB, TAG, TAGGED, TAN, UNTAG, YANK, YANKDUP,
    ZIP, K, S, Y, box_list, box_literal, box_point, copy_code, count_points, find_child,
    find_parent, get_integer, get_length, get_number, get_operation, get_payload, get_spliced_size,
    is_list, is_same_code, splice_code,
)
from islands._native.core.random cimport draw_below, seed_rng

import numpy as np

from islands._native.push.code import Stack

include "stacks.pxi"
include "numbers.pxi"
include "control.pxi"
include "lists.pxi"
include "zippers.pxi"

cdef enum:
    # The total size of the code that one run may build.
    MAX_HEAP_POINTS = 1 << 22
    # Loop instructions build code, which must fit however small genome.max_size is.
    MIN_CODE_LIMIT = 100
    INPUT_LIMIT = 1000

MAX_INPUTS = INPUT_LIMIT


cdef inline void execute_point(InterpreterState* state, Point point,
                               Language language) noexcept nogil:
    cdef uint32_t operation = get_operation(point)
    cdef int64_t payload = get_payload(point)
    cdef int stack = payload & ((1 << STACK_BITS) - 1)
    if operation == BOOLEAN_VALUE:
        push_item(state, BOOLEAN, point)
    elif operation == NAME_VALUE:
        execute_name(state, point)
    elif operation == INPUT:
        if payload < state.input_count:
            push_literal(state, state.inputs[payload])
    elif operation == EQUAL:
        execute_equal(state, stack)
    elif operation == DUP:
        if get_depth(state, stack):
            push_item(state, stack, get_item(state, stack, 0)[0])
    elif operation == POP:
        state.top[stack] -= get_depth(state, stack) > 0
    elif operation == SWAP:
        rotate_stack(state, stack, 2)
    elif operation == ROT:
        rotate_stack(state, stack, 3)
    elif operation == FLUSH:
        state.top[stack] = state.bottom[stack]
    elif operation == STACKDEPTH:
        push_integer(state, get_depth(state, stack))
    elif operation in (YANK, YANKDUP, SHOVE):
        execute_yank_or_shove(state, operation, stack)
    elif operation == CONVERT:
        execute_conversion(state, stack, payload >> STACK_BITS)
    # A constant operation lets the compiler specialise each inlined call.
    elif operation == ADD:
        execute_binary_operation(state, ADD, stack)
    elif operation == SUBTRACT:
        execute_binary_operation(state, SUBTRACT, stack)
    elif operation == MULTIPLY:
        execute_binary_operation(state, MULTIPLY, stack)
    elif operation in (MIN, AND):
        execute_binary_operation(state, MIN, stack)
    elif operation in (MAX, OR):
        execute_binary_operation(state, MAX, stack)
    elif operation in (DIVIDE, MODULO, LESS, GREATER):
        execute_binary_operation(state, operation, stack)
    elif operation in (SIN, COS, TAN):
        execute_trigonometry(state, operation)
    elif operation == NOT:
        if get_depth(state, BOOLEAN):
            get_item(state, BOOLEAN, 0)[0] ^= 1
    elif operation == CHOOSE:
        execute_if(state, stack)
    elif operation == DO_RANGE:
        execute_do_range(state, stack)
    elif operation in (DO_COUNT, DO_TIMES):
        execute_counted_loop(state, stack, operation == DO_COUNT)
    elif operation in (K, S, Y):
        execute_combinator(state, operation)
    elif operation in (ATOM, CAR, CDR, DO, LENGTH, IS_NULL, SIZE):
        execute_unary_code_operation(state, operation)
    elif operation in (EXTRACT, INSERT, NTH, NTHCDR):
        execute_indexed_code_operation(state, operation)
    elif operation in (APPEND, CONS, CONTAINER, CONTAINS, DISCREPANCY, PAIR, MEMBER, POSITION,
                       SUBST):
        execute_multi_code_operation(state, operation)
    elif operation == INSTRUCTIONS:
        push_instruction_list(state, language)
    elif operation == RAND:
        push_random(state, stack, language)
    elif operation in (DEFINE, DEFINITION, RANDBOUNDNAME):
        execute_name_operation(state, operation, stack)
    elif operation == QUOTE_NAME:
        state.is_quoting_name = True
    elif operation in (TAG, UNTAG, TAGGED):
        execute_tag_operation(state, operation, stack, payload >> STACK_BITS)
    elif operation in (DOWN, LEFT, RIGHT, ROOT, RLOC, RRLOC, REGROW):
        execute_zipper_operation(state, operation, language)
    elif operation == SWAPSUB:
        swap_subtrees(state)
    elif operation == NOOP:
        pass
    else:
        push_item(state, FLOAT, point)


cdef Point* allocate_buffer(Py_ssize_t point_count) except NULL:
    """Allocate without initialising, so that pages that no program touches use no memory."""
    cdef Point* block = <Point*>malloc(point_count * sizeof(Point))
    if not block:
        raise MemoryError
    return block


cdef int infer_stack(value) except -1:
    if isinstance(value, bool):
        return BOOLEAN
    if isinstance(value, int):
        return INTEGER
    if isinstance(value, float):
        return FLOAT
    if isinstance(value, (np.bool_, np.integer, np.floating)):
        return infer_stack(float(value) if isinstance(value, np.floating) else value.get_item())
    raise TypeError(f"a Push program takes integers, floats and Booleans, not {value!r:.80}")


cdef Point to_literal(value, int stack) except? 0:
    cdef double number = value
    if number != number or (stack == INTEGER and number != floor(number)) or (
            stack == BOOLEAN and number != 0 and number != 1):
        raise ValueError(f"a Push program cannot take {value!r} as {Stack(stack).name}")
    return box_literal(stack, number)


cdef to_python_value(int stack, Point point):
    if stack == FLOAT:
        return get_number(FLOAT, point)
    return get_integer(point) if stack == INTEGER else get_payload(point) != 0


@cython.final
cdef class PushInterpreter:
    """Runs Push programs within the step and size limits of a Language."""

    def __init__(self, Language language not None, Py_ssize_t max_program_size=0):
        """`max_program_size` is needed only for programs above `language.max_size`."""
        cdef InterpreterState* state = &self.state
        cdef Py_ssize_t limit = max(2 * language.max_size, 2 * max_program_size, MIN_CODE_LIMIT)
        cdef Py_ssize_t heap_budget = min((language.max_steps + 1) * 2 * limit, MAX_HEAP_POINTS)
        self.language = language
        state.code_limit = limit
        # A step adds at most one item to a stack, or one list's items to EXEC, and writes at most
        # two pieces of code and a few points. The margins cover that, so instructions
        # need no bounds checks.
        self.stack_size = language.max_steps + INPUT_LIMIT + 2 * limit
        self.heap_size = heap_budget + 2 * limit + 8
        for stack in range(STACK_COUNT):
            state.top[stack] = state.bottom[stack] = allocate_buffer(self.stack_size)
        state.heap = allocate_buffer(self.heap_size)
        state.scratch = allocate_buffer(2 * limit)
        state.heap_limit = state.heap + heap_budget
        state.exec_limit = state.bottom[<int>EXEC] + language.max_steps + limit

    def __dealloc__(self):
        for stack in range(STACK_COUNT):
            free(self.state.bottom[stack])
        free(self.state.heap)
        free(self.state.scratch)

    cdef void load_program(self, const Point* program) noexcept nogil:
        assert_in_bounds(2 * count_points(program) <= self.state.code_limit)
        copy_code(self.state.heap, program)

    cdef void reset_state(self, Rng* rng) noexcept nogil:
        cdef InterpreterState* state = &self.state
        memcpy(state.top, state.bottom, sizeof(state.top))
        state.heap_top = state.heap + count_points(state.heap)
        state.names.count = state.tags.count = state.input_count = 0
        state.is_quoting_name = False
        state.rng = rng
        push_item(state, CODE, to_stack_value(state, state.heap))
        push_item(state, EXEC, to_stack_value(state, state.heap))

    cdef void run_until_limit(self) noexcept nogil:
        """Execute points until EXEC is empty or a limit is reached.

        A list is executed in place, from `cursor` to `end`, since its points are in the order in
        which EXEC would yield them. The rest is pushed on EXEC only when an instruction needs it.
        """
        cdef InterpreterState* state = &self.state
        cdef Py_ssize_t remaining_steps = self.language.max_steps
        cdef const Point* cursor = NULL
        cdef const Point* end = NULL
        cdef Point point
        while remaining_steps:
            if cursor < end:
                point = cursor[0]
                cursor += 1
            elif state.bottom[<int>EXEC] < state.top[<int>EXEC] <= state.exec_limit:
                point = pop_item(state, EXEC)
                if get_operation(point) == REFERENCE:
                    cursor = state.heap + get_payload(point)
                    end = cursor + count_points(cursor)
                    continue
            else:
                break
            remaining_steps -= 1
            if get_operation(point) <= LIST:
                # Push an integer and skip a list header, without a branch.
                state.top[<int>INTEGER][0] = point
                state.top[<int>INTEGER] += get_operation(point) == INTEGER_VALUE
                continue
            if (cursor < end) & uses_exec(point):
                push_subtrees(state, cursor, end)
                cursor = end
            execute_point(state, point, self.language)
            self.check_bounds()
            if state.heap_top > state.heap_limit:
                break
        push_subtrees(state, cursor, end)
        self.check_bounds()
        self.step_count += self.language.max_steps - remaining_steps

    cdef inline void check_bounds(self) noexcept nogil:
        cdef int stack
        assert_in_bounds(self.state.heap_top <= self.state.heap + self.heap_size)
        for stack in range(STACK_COUNT):
            assert_in_bounds(0 <= get_depth(&self.state, stack) < self.stack_size)

    cdef void run_program(self, const Point* inputs, Py_ssize_t count, Rng* rng) noexcept nogil:
        cdef Py_ssize_t index
        assert_in_bounds(count <= INPUT_LIMIT)
        self.reset_state(rng)
        self.state.inputs, self.state.input_count = inputs, count
        for index in range(count):
            push_literal(&self.state, inputs[index])
        self.run_until_limit()

    cdef const Point* construct_child(self, const Point* first, const Point* second,
                                      Py_ssize_t max_size, Rng* rng) noexcept nogil:
        cdef InterpreterState* state = &self.state
        self.reset_state(rng)
        if second:
            push_item(state, ZIP, create_zipper(state, copy_to_heap(state, second), 0))
        push_item(state, ZIP, create_zipper(state, copy_to_heap(state, first), 0))
        self.run_until_limit()
        cdef const Point* child = get_root(state, get_item(state, ZIP, 0)[0])
        return child if count_points(child) <= max_size else NULL

    cdef const Point* validate_code(self, bytes code) except NULL:
        cdef Py_ssize_t size = len(code) // sizeof(Point)
        if not 0 < 2 * size <= self.state.code_limit:
            raise ValueError(f"a program of {size} points exceeds genome.max_size")
        return <const Point*><char*>code

    def call_program(self, bytes program not None, tuple inputs not None,
                     bytes input_stacks not None, uint64_t seed, int output_stack):
        """Run a program, and return the top of a stack of literals, or None if that is empty.

        `input_stacks` has the stack of each input. If it is empty, their Python types decide.
        """
        cdef Rng rng
        cdef Point[INPUT_LIMIT] literals
        cdef int stack
        cdef Py_ssize_t index, count = len(inputs)
        if count > INPUT_LIMIT:
            raise ValueError(f"a Push program takes at most {MAX_INPUTS} inputs, not {count}")
        if input_stacks and count != len(input_stacks):
            raise TypeError(f"this Push program takes {len(input_stacks)} inputs, not {count}")
        for index in range(count):
            value = inputs[index]
            stack = input_stacks[index] if input_stacks else infer_stack(value)
            literals[index] = to_literal(value, stack)
        seed_rng(&rng, seed, 0)
        self.load_program(self.validate_code(program))
        self.run_program(literals, count, &rng)
        if get_depth(&self.state, output_stack):
            return to_python_value(output_stack, get_item(&self.state, output_stack, 0)[0])

    def call_on_zippers(self, bytes program not None, bytes lower, bytes upper not None,
                        uint64_t seed):
        """Run a program on zippers of `lower`, unless it is None, and of `upper` on top."""
        cdef Rng rng
        cdef const Point* second = NULL
        if lower is not None:
            second = self.validate_code(lower)
        seed_rng(&rng, seed, 0)
        self.load_program(self.validate_code(program))
        self.construct_child(self.validate_code(upper), second, 0, &rng)

    def get_stack_items(self, int stack):
        """Return a stack from the bottom up. Items are values, code, or (code, location) pairs."""
        cdef const Point* code
        cdef Point* value
        cdef Py_ssize_t index
        items = []
        for index in range(get_depth(&self.state, stack)):
            value = self.state.bottom[stack] + index
            if stack <= BOOLEAN:
                items.append(to_python_value(stack, value[0]))
                continue
            code = (get_root(&self.state, value[0]) if stack == ZIP
                    else resolve_code(&self.state, value))
            data = (<char*>code)[:count_points(code) * sizeof(Point)]
            items.append((data, <uint32_t>value[0]) if stack == ZIP else data)
        return items
