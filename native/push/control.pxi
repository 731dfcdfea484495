# Control instructions: conditionals, loops and the K, S and Y combinators.

cdef void push_subtrees(InterpreterState* state, const Point* code,
                        const Point* end) noexcept nogil:
    """Push the subtrees from `code` to `end` on EXEC, with the first on top."""
    cdef Point* low = state.top[<int>EXEC]
    cdef Point* high = low
    while code < end:
        high[0] = to_stack_value(state, code)
        high += 1
        code += count_points(code)
    state.top[<int>EXEC] = high
    while high - low > 1:
        high -= 1
        low[0], high[0] = high[0], low[0]
        low += 1


cdef inline bint uses_exec(Point point) noexcept nogil:
    """Whether executing `point` may read or write the EXEC stack."""
    cdef uint32_t operation = get_operation(point)
    cdef int stack = point & ((1 << STACK_BITS) - 1)
    return ((EQUAL <= operation) & (operation <= SWAPSUB) & (stack == EXEC)
            | (CHOOSE <= operation) & (operation <= DO) | (operation == NAME_VALUE)
            | (point == box_point(CONVERT, <int>EXEC << STACK_BITS | CODE)))


cdef inline void execute_if(InterpreterState* state, int stack) noexcept nogil:
    if get_depth(state, stack) < 2 or not get_depth(state, BOOLEAN):
        return
    # TRUE selects the branch that is first in the program: the top of EXEC, or the second of CODE.
    cdef bint takes_second = get_payload(pop_item(state, BOOLEAN)) == (stack == CODE)
    cdef Point chosen = get_item(state, stack, takes_second)[0]
    state.top[stack] -= 2
    push_item(state, EXEC, chosen)


cdef inline Point build_range_call(InterpreterState* state, int stack, int64_t start, int64_t end,
                                   bint pushes_counter) noexcept nogil:
    """Return a DO*RANGE call with the top of `stack` as its body, or 0 if it is too large."""
    cdef const Point* body = get_code_item(state, stack, 0)
    cdef Point* result = begin_list(state)
    append_atom(result, box_point(INTEGER_VALUE, start))
    append_atom(result, box_point(INTEGER_VALUE, end))
    append_atom(result, box_point(DO_RANGE, EXEC) if stack == EXEC else
                box_point(CONVERT, <int>EXEC << STACK_BITS | CODE))
    if pushes_counter:
        append_item(result, body)
    else:
        append_atom(result, box_list(count_points(body) + 2, 2))
        append_atom(result, box_point(POP, INTEGER))
        append_item(result, body)
        # The last two items belong to the inner list, so the outer length excludes them.
        result[0] -= 2 << SIZE_BITS
    if stack == CODE:
        append_atom(result, box_point(DO_RANGE, CODE))
    return finish_code(state)


cdef inline void execute_do_range(InterpreterState* state, int stack) noexcept nogil:
    if not get_depth(state, stack) or get_depth(state, INTEGER) < 2:
        return
    cdef int64_t end = get_integer(get_item(state, INTEGER, 0)[0])
    cdef int64_t index = get_integer(get_item(state, INTEGER, 1)[0])
    cdef Point next_call = 0
    if index != end:
        next_call = build_range_call(state, stack, index + (1 if index < end else -1), end, True)
        if not next_call:
            return
    cdef Point body = pop_item(state, stack)
    pop_item(state, INTEGER)
    if next_call:
        push_item(state, EXEC, next_call)
    push_item(state, EXEC, body)


cdef inline void execute_counted_loop(InterpreterState* state, int stack,
                                      bint pushes_counter) noexcept nogil:
    if not get_depth(state, stack) or not get_depth(state, INTEGER):
        return
    cdef int64_t iteration_count = get_integer(get_item(state, INTEGER, 0)[0])
    if iteration_count <= 0:
        return
    cdef Point call = build_range_call(state, stack, 0, iteration_count - 1, pushes_counter)
    if call:
        pop_item(state, INTEGER)
        pop_item(state, stack)
        push_item(state, EXEC, call)


cdef inline void execute_combinator(InterpreterState* state, int operation) noexcept nogil:
    cdef Py_ssize_t argument_count = 1 if operation == Y else 2 if operation == K else 3
    if get_depth(state, EXEC) < argument_count:
        return
    cdef Point first = get_item(state, EXEC, 0)[0], new_code = 0
    cdef Point last = get_item(state, EXEC, argument_count - 1)[0]
    cdef Point* result
    if operation != K:
        result = begin_list(state)
        if operation == Y:
            append_atom(result, box_point(Y, EXEC))
        else:
            append_item(result, get_code_item(state, EXEC, 1))
        append_item(result, resolve_code(state, &last))
        new_code = finish_code(state)
        if not new_code:
            return
    state.top[<int>EXEC] -= argument_count
    if new_code:
        push_item(state, EXEC, new_code)
    if operation == S:
        push_item(state, EXEC, last)
    push_item(state, EXEC, first)
