# The CODE instructions, which treat programs as data.

cdef inline void commit_result(InterpreterState* state, Py_ssize_t code_count,
                               Py_ssize_t integer_count) noexcept nogil:
    """Pop the instruction's arguments and push the code at `heap_top`, unless it is too large."""
    if count_points(state.heap_top) <= state.code_limit:
        state.top[<int>CODE] -= code_count
        state.top[<int>INTEGER] -= integer_count
        push_item(state, CODE, finish_code(state))


cdef inline const Point* get_nth_item(const Point* code, Py_ssize_t index) noexcept nogil:
    code += is_list(code)
    for _ in range(index):
        code += count_points(code)
    return code


cdef inline void write_tail(InterpreterState* state, const Point* code,
                            Py_ssize_t skip_count) noexcept nogil:
    cdef const Point* tail = get_nth_item(code, skip_count)
    append_items(begin_list(state), tail, code + count_points(code) - tail,
                 get_length(code) - skip_count)


cdef inline Py_ssize_t find_subtree(const Point* code, const Point* part,
                                    Py_ssize_t start) noexcept nogil:
    """Return the index of the first subtree at or after `start` that equals `part`, or -1."""
    cdef Py_ssize_t index
    for index in range(start, count_points(code)):
        if is_same_code(code + index, part):
            return index
    return -1


cdef inline Py_ssize_t find_item(const Point* code, const Point* part) noexcept nogil:
    cdef Py_ssize_t index, length = get_length(code)
    code += is_list(code)
    for index in range(length):
        if is_same_code(code, part):
            return index
        code += count_points(code)
    return -1


cdef int compare_points(const void* first, const void* second) noexcept nogil:
    cdef Point a = (<const Point*>first)[0], b = (<const Point*>second)[0]
    return (a > b) - (a < b)


cdef void compute_sorted_hashes(Point* hashes, const Point* code) noexcept nogil:
    """Fill `hashes` with the hash of every subtree of `code`, in ascending order."""
    cdef Py_ssize_t node, child
    cdef uint64_t mixed
    for node in range(count_points(code) - 1, -1, -1):
        mixed, child = code[node], node + 1
        while child < node + count_points(code + node):
            mixed = (mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15ULL + hashes[child]
            child += count_points(code + child)
        hashes[node] = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
    qsort(hashes, count_points(code), sizeof(Point), compare_points)


cdef Py_ssize_t compute_discrepancy(InterpreterState* state, const Point* first,
                                    const Point* second) noexcept nogil:
    """Return the size of the symmetric difference of the two multisets of subtrees."""
    cdef Py_ssize_t i = 0, j = 0, match_count = 0, first_size = count_points(first)
    cdef Point* first_hashes = state.scratch
    cdef Point* second_hashes = first_hashes + first_size
    compute_sorted_hashes(first_hashes, first)
    compute_sorted_hashes(second_hashes, second)
    while i < first_size and j < count_points(second):
        match_count += first_hashes[i] == second_hashes[j]
        i, j = (i + (first_hashes[i] <= second_hashes[j]),
                j + (second_hashes[j] <= first_hashes[i]))
    return first_size + count_points(second) - 2 * match_count


cdef void execute_subst(InterpreterState* state, const Point* code, const Point* old,
                        const Point* new) noexcept nogil:
    cdef const Point* end = code + count_points(code)
    cdef Point* result = state.heap_top
    cdef Py_ssize_t node, child, size = 0
    while code < end:
        if size > state.code_limit:
            return
        if is_same_code(code, old):
            copy_code(result + size, new)
            size += count_points(new)
            code += count_points(old)
        else:
            result[size] = code[0]
            size += 1
            code += 1
    # List lengths are unchanged. Recompute the sizes from them, innermost first.
    for node in range(size - 1, -1, -1):
        if is_list(result + node):
            child = get_nth_item(result + node, get_length(result + node)) - result
            result[node] = box_list(child - node, get_length(result + node))
    commit_result(state, 3, 0)


cdef void execute_unary_code_operation(InterpreterState* state, int operation) noexcept nogil:
    """Execute an instruction that takes one CODE argument."""
    if not get_depth(state, CODE):
        return
    cdef const Point* code = get_code_item(state, CODE, 0)
    if operation == CDR:
        write_tail(state, code, min(get_length(code), 1))
        commit_result(state, 1, 0)
    elif operation == CAR:
        if get_length(code):
            get_item(state, CODE, 0)[0] = to_stack_value(state, get_nth_item(code, 0))
    elif operation == DO:
        push_item(state, EXEC, box_point(POP, CODE))
        push_item(state, EXEC, to_stack_value(state, code))
    else:
        if operation == ATOM or operation == IS_NULL:
            push_boolean(state, not is_list(code) if operation == ATOM else not get_length(code))
        else:
            push_integer(state, count_points(code) if operation == SIZE else get_length(code))
        pop_item(state, CODE)


cdef void execute_indexed_code_operation(InterpreterState* state, int operation) noexcept nogil:
    """Execute an instruction that takes code and an index, which wraps around."""
    if get_depth(state, CODE) < 1 + (operation == INSERT) or not get_depth(state, INTEGER):
        return
    cdef const Point* code = get_code_item(state, CODE, 0)
    cdef int64_t index = get_integer(get_item(state, INTEGER, 0)[0])
    index = max(index, -index)
    index %= max(get_length(code), 1) if operation in (NTH, NTHCDR) else count_points(code)
    if operation == INSERT:
        splice_code(state.heap_top, code, index, get_code_item(state, CODE, 1))
        commit_result(state, 2, 1)
    elif operation == NTHCDR:
        write_tail(state, code, index)
        commit_result(state, 1, 1)
    else:
        if operation == EXTRACT:
            code += index
        elif get_length(code):
            code = get_nth_item(code, index)
        get_item(state, CODE, 0)[0] = to_stack_value(state, code)
        pop_item(state, INTEGER)


cdef void execute_multi_code_operation(InterpreterState* state, int operation) noexcept nogil:
    """Execute an instruction that takes two or three CODE arguments."""
    if get_depth(state, CODE) < 2 + (operation == SUBST):
        return
    cdef const Point* first = get_code_item(state, CODE, 0)
    cdef const Point* second = get_code_item(state, CODE, 1)
    cdef Point* result = begin_list(state)
    cdef Py_ssize_t match_index
    if operation == SUBST:
        execute_subst(state, first, second, get_code_item(state, CODE, 2))
        return
    if operation == CONTAINS:
        push_boolean(state, find_subtree(second, first, 0) >= 0)
    elif operation == MEMBER:
        push_boolean(state, find_item(first, second) >= 0)
    elif operation == POSITION:
        push_integer(state, find_item(first, second))
    elif operation == DISCREPANCY:
        push_integer(state, compute_discrepancy(state, first, second))
    else:
        if operation == APPEND:
            append_contents(result, first)
            append_contents(result, second)
        elif operation == CONS:
            append_item(result, second)
            append_contents(result, first)
        elif operation == PAIR:
            append_item(result, second)
            append_item(result, first)
        else:
            match_index = find_subtree(first, second, 1)
            if match_index > 0:
                copy_code(result, first + find_parent(first, match_index))
        commit_result(state, 2, 0)
        return
    state.top[<int>CODE] -= 2


cdef void push_instruction_list(InterpreterState* state, Language language) noexcept nogil:
    cdef Point* result = begin_list(state)
    cdef Point atom
    cdef Py_ssize_t index
    for index in range(min(language.atoms.shape[0], state.code_limit)):
        atom = language.atoms[index]
        if EQUAL <= get_operation(atom) <= SWAPSUB and not TAG <= get_operation(atom) <= TAGGED:
            append_atom(result, atom)
    commit_result(state, 0, 0)


cdef void push_random(InterpreterState* state, int stack, Language language) noexcept nogil:
    cdef int64_t max_size, name = 0
    if stack == NAME:
        # No instruction or literal is spelled with three letters.
        for _ in range(3):
            name = name * NAME_BASE + 1 + draw_below(state.rng, 26)
        push_item(state, NAME, box_point(NAME_VALUE, name))
    elif stack != CODE:
        push_item(state, stack, language.draw_constant(stack, state.rng))
    elif get_depth(state, INTEGER):
        max_size = get_integer(get_item(state, INTEGER, 0)[0])
        max_size = max(max(max_size, -max_size) % language.subtree_size, 1)
        language.generate_code(state.heap_top, max_size, state.rng)
        commit_result(state, 0, 1)
