# Instructions common to all stacks, name and tag bindings, and list construction in the heap.
#
# An instruction that lacks an argument, or whose result would be too large, does nothing.

cdef inline void push_item(InterpreterState* state, int stack, Point value) noexcept nogil:
    state.top[stack][0] = value
    state.top[stack] += 1


cdef inline Point pop_item(InterpreterState* state, int stack) noexcept nogil:
    assert_in_bounds(get_depth(state, stack) > 0)
    state.top[stack] -= 1
    return state.top[stack][0]


cdef inline void push_integer(InterpreterState* state, int64_t value) noexcept nogil:
    push_item(state, INTEGER, box_point(INTEGER_VALUE, value))


cdef inline void push_boolean(InterpreterState* state, bint value) noexcept nogil:
    push_item(state, BOOLEAN, box_point(BOOLEAN_VALUE, value))


cdef inline void push_literal(InterpreterState* state, Point value) noexcept nogil:
    cdef uint32_t operation = get_operation(value)
    push_item(state, INTEGER if operation == INTEGER_VALUE else
              BOOLEAN if operation == BOOLEAN_VALUE else FLOAT, value)


cdef inline const Point* resolve_code(InterpreterState* state, const Point* value) noexcept nogil:
    if get_operation(value[0]) == REFERENCE:
        return state.heap + get_payload(value[0])
    return value


cdef inline const Point* get_code_item(InterpreterState* state, int stack,
                                       Py_ssize_t index) noexcept nogil:
    return resolve_code(state, get_item(state, stack, index))


cdef inline Point to_stack_value(InterpreterState* state, const Point* code) noexcept nogil:
    return box_point(REFERENCE, code - state.heap) if is_list(code) else code[0]


cdef inline Point* copy_to_heap(InterpreterState* state, const Point* code) noexcept nogil:
    cdef Point* copy = state.heap_top
    copy_code(copy, code)
    state.heap_top += count_points(code)
    return copy


cdef inline Point* begin_list(InterpreterState* state) noexcept nogil:
    """Start an empty list at `heap_top`. It is overwritten unless `finish_code` commits it."""
    state.heap_top[0] = box_list(1, 0)
    return state.heap_top


cdef inline void append_items(Point* result, const Point* items, Py_ssize_t size,
                              Py_ssize_t length) noexcept nogil:
    memcpy(result + count_points(result), items, size * sizeof(Point))
    result[0] += length << SIZE_BITS | size


cdef inline void append_item(Point* result, const Point* code) noexcept nogil:
    append_items(result, code, count_points(code), 1)


cdef inline void append_atom(Point* result, Point atom) noexcept nogil:
    append_items(result, &atom, 1, 1)


cdef inline void append_contents(Point* result, const Point* code) noexcept nogil:
    append_items(result, code + is_list(code), count_points(code) - is_list(code), get_length(code))


cdef inline Point finish_code(InterpreterState* state) noexcept nogil:
    """Commit the code at `heap_top`, and return it as a stack value, or 0 if it is too large."""
    cdef Point* result = state.heap_top
    if count_points(result) > state.code_limit:
        return 0
    state.heap_top += count_points(result)
    return to_stack_value(state, result)


cdef inline void execute_yank_or_shove(InterpreterState* state, int operation,
                                       int stack) noexcept nogil:
    """Execute YANK, YANKDUP or SHOVE. The index is clamped to the stack."""
    if get_depth(state, INTEGER) < 1 or get_depth(state, stack) < 1 + (stack == INTEGER):
        return
    cdef int64_t index = get_integer(pop_item(state, INTEGER))
    index = max(min(index, get_depth(state, stack) - 1), 0)
    cdef Point* target = get_item(state, stack, index)
    cdef Point moved = target[0]
    if operation == YANKDUP:
        push_item(state, stack, moved)
    elif operation == YANK:
        memmove(target, target + 1, index * sizeof(Point))
        target[index] = moved
    else:
        moved = target[index]
        memmove(target + 1, target, index * sizeof(Point))
        target[0] = moved


cdef inline void rotate_stack(InterpreterState* state, int stack, Py_ssize_t count) noexcept nogil:
    """Move the item at depth `count` - 1 to the top."""
    cdef Point* target
    cdef Py_ssize_t i
    if get_depth(state, stack) >= count:
        target = get_item(state, stack, count - 1)
        for i in range(count - 1):
            target[i], target[i + 1] = target[i + 1], target[i]


cdef inline void execute_equal(InterpreterState* state, int stack) noexcept nogil:
    cdef bint equal
    if get_depth(state, stack) >= 2:
        equal = is_same_code(get_code_item(state, stack, 0), get_code_item(state, stack, 1))
        state.top[stack] -= 2
        push_boolean(state, equal)


cdef inline void execute_conversion(InterpreterState* state, int stack, int source) noexcept nogil:
    cdef Point value
    if get_depth(state, source):
        value = pop_item(state, source)
        if stack < CODE:
            value = box_literal(stack, get_number(source, value))
        push_item(state, stack, value)


cdef inline Py_ssize_t find_binding(Bindings* bindings, int64_t key) noexcept nogil:
    """Return the index of `key`, or `bindings.count` if it is unbound."""
    cdef Py_ssize_t index = 0
    while index < bindings.count and bindings.keys[index] != key:
        index += 1
    return index


cdef inline void set_binding(Bindings* bindings, int64_t key, Point value) noexcept nogil:
    cdef Py_ssize_t index = find_binding(bindings, key)
    if index < MAX_BINDINGS:
        bindings.keys[index], bindings.values[index] = key, value
        bindings.count = max(bindings.count, index + 1)


cdef inline void execute_name(InterpreterState* state, Point name) noexcept nogil:
    cdef Py_ssize_t index = find_binding(&state.names, get_payload(name))
    if index < state.names.count and not state.is_quoting_name:
        push_item(state, EXEC, state.names.values[index])
    else:
        push_item(state, NAME, name)
    state.is_quoting_name = False


cdef inline void execute_name_operation(InterpreterState* state, int operation,
                                        int stack) noexcept nogil:
    cdef Bindings* names = &state.names
    cdef Py_ssize_t index
    if operation == RANDBOUNDNAME:
        if names.count:
            index = draw_below(state.rng, names.count)
            push_item(state, NAME, box_point(NAME_VALUE, names.keys[index]))
    elif not get_depth(state, NAME):
        return
    elif operation == DEFINITION:
        index = find_binding(names, get_payload(get_item(state, NAME, 0)[0]))
        if index < names.count:
            pop_item(state, NAME)
            push_item(state, CODE, names.values[index])
    elif get_depth(state, stack):
        set_binding(names, get_payload(pop_item(state, NAME)), pop_item(state, stack))


cdef inline void execute_tag_operation(InterpreterState* state, int operation, int stack,
                                       int64_t tag) noexcept nogil:
    """A tag matches the nearest binding at or above it, wrapping around to the lowest."""
    cdef Bindings* tags = &state.tags
    cdef Py_ssize_t index, nearest = 0
    if operation == TAG:
        if get_depth(state, stack):
            set_binding(tags, tag, pop_item(state, stack))
        return
    if not tags.count:
        return
    for index in range(1, tags.count):
        # As unsigned distances, keys below the tag are farther than all keys above it.
        if <uint64_t>(tags.keys[index] - tag) < <uint64_t>(tags.keys[nearest] - tag):
            nearest = index
    if operation == TAGGED:
        push_item(state, stack, tags.values[nearest])
    else:
        tags.count -= 1
        tags.keys[nearest], tags.values[nearest] = tags.keys[tags.count], tags.values[tags.count]
