# The ZIP instructions of Harrington's compositional autoconstruction. A zipper is a tree with a
# current location in it.

cdef inline Point create_zipper(InterpreterState* state, const Point* root,
                                Py_ssize_t location) noexcept nogil:
    return <Point>(root - state.heap) << 32 | location


cdef inline const Point* get_root(InterpreterState* state, Point zipper) noexcept nogil:
    return state.heap + (zipper >> 32)


cdef inline Point replace_subtree(InterpreterState* state, Point old,
                                  const Point* part) noexcept nogil:
    """Return a zipper at the location of `old`, in a copy of its tree that has `part` there."""
    cdef Point* root = state.heap_top
    splice_code(root, get_root(state, old), <uint32_t>old, part)
    state.heap_top += count_points(root)
    return create_zipper(state, root, <uint32_t>old)


cdef inline Py_ssize_t find_sibling(const Point* root, Py_ssize_t location,
                                    bint is_rightward) noexcept nogil:
    cdef Py_ssize_t parent = find_parent(root, location)
    cdef Py_ssize_t next_location = location + count_points(root + location)
    if is_rightward:
        return next_location if next_location < parent + count_points(root + parent) else location
    return find_child(root, parent, location - 1) if location > parent + 1 else location


cdef inline void execute_zipper_operation(InterpreterState* state, int operation,
                                          Language language) noexcept nogil:
    if not get_depth(state, ZIP):
        return
    cdef Point* top = get_item(state, ZIP, 0)
    cdef const Point* root = get_root(state, top[0])
    cdef Py_ssize_t location = <uint32_t>top[0], subtree_size = count_points(root + location)
    if operation == LEFT or operation == RIGHT:
        location = find_sibling(root, location, operation == RIGHT)
    elif subtree_size == 1:
        return
    elif operation == REGROW:
        if count_points(root) < language.max_size:
            language.generate_code(state.scratch, language.max_size - count_points(root), state.rng)
            top[0] = replace_subtree(state, top[0], state.scratch)
        return
    elif operation == DOWN:
        location += 1
    elif operation == RLOC:
        location += draw_below(state.rng, subtree_size)
    else:
        location = draw_below(state.rng, count_points(root)) if operation == RRLOC else 0
    top[0] = create_zipper(state, root, location)


cdef inline void swap_subtrees(InterpreterState* state) noexcept nogil:
    """Exchange the subtrees at the top two zippers, and also swap the zippers on the stack."""
    if get_depth(state, ZIP) < 2:
        return
    cdef Point first = get_item(state, ZIP, 0)[0], second = get_item(state, ZIP, 1)[0]
    cdef const Point* first_subtree = get_root(state, first) + <uint32_t>first
    cdef const Point* second_subtree = get_root(state, second) + <uint32_t>second
    cdef Py_ssize_t max_size = max(
        get_spliced_size(get_root(state, first), <uint32_t>first, second_subtree),
        get_spliced_size(get_root(state, second), <uint32_t>second, first_subtree))
    if max_size <= state.code_limit:
        get_item(state, ZIP, 1)[0] = replace_subtree(state, first, second_subtree)
        get_item(state, ZIP, 0)[0] = replace_subtree(state, second, first_subtree)
