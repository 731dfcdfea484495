# Runs the rules. A block of up to eight vectors of sites goes through all of them, with its mask
# and its colours in registers. `action` and `count` are constants wherever these are inlined.

cdef enum:
    # In the memo: no rule has set a colour.
    NO_COLOUR = 64

ctypedef struct Block:
    vec masks[8]
    # Two vectors of sites in each.
    vec colours[4]
    vec any_passed
    vec flip


cdef inline void apply_to_vector(int action, Block* block, int i, int16_t* plane,
                                 const int16_t* other, vec value) noexcept nogil:
    cdef vec result
    plane += i * LANES
    if action in (ABOVE_PLANE, EQUAL_PLANE, PUT_PLANE, PUT_MAXIMUM, PUT_MINIMUM):
        value = add_saturated(load(other + i * LANES), value)
    elif action in (PUT_PLANE_SUM, PUT_PLANE_DIFFERENCE):
        value = load(other + i * LANES)
    if action == LOAD_MASK:
        block.masks[i] = load(plane)
    elif action == WIDEN:
        block.masks[i] = widen_sign(block.masks[i])
    elif action == PRODUCE:
        add_where(block.masks[i], plane, value)
    elif action == FIRST_SIGN:
        block.masks[i] = add_wrapped(load(plane), value)
    elif action == SIGN:
        block.masks[i] &= add_wrapped(load(plane), value)
    elif action in (EQUAL, EQUAL_PLANE):
        block.masks[i] &= is_equal(load(plane), value) ^ block.flip
    elif action in (ABOVE, ABOVE_PLANE):
        block.masks[i] &= is_greater(load(plane), value) ^ block.flip
    elif action == ODD:
        block.masks[i] &= is_equal(load(plane) & value, value) ^ block.flip
    else:
        if action in (PUT, PUT_PLANE):
            result = choose(block.masks[i], value, load(plane))
        elif action == PUT_MAXIMUM:
            result = choose(block.masks[i], get_maximum(load(plane), value), load(plane))
        elif action == PUT_MINIMUM:
            result = choose(block.masks[i], get_minimum(load(plane), value), load(plane))
        elif action == PUT_BITS:
            result = load(plane) | block.masks[i] & value
        elif action == PUT_PLANE_DIFFERENCE:
            result = subtract_saturated(load(plane), block.masks[i] & value)
        else:
            result = add_saturated(load(plane), block.masks[i] & value)
        store(plane, result)


cdef inline void apply_action(int action, Block* block, int count, int16_t* plane,
                              const int16_t* other, vec value) noexcept nogil:
    plane = hide_address(plane)
    # Written as a loop, the compiler would keep the block in memory.
    apply_to_vector(action, block, 0, plane, other, value)
    apply_to_vector(action, block, 1, plane, other, value)
    if count > 2:
        apply_to_vector(action, block, 2, plane, other, value)
        apply_to_vector(action, block, 3, plane, other, value)
    if count > 4:
        apply_to_vector(action, block, 4, plane, other, value)
        apply_to_vector(action, block, 5, plane, other, value)
        apply_to_vector(action, block, 6, plane, other, value)
        apply_to_vector(action, block, 7, plane, other, value)


cdef enum ColourOperation:
    READ_COLOURS, NOTE_PASSES, PAINT_CONSTANT, PAINT_COPY, WRITE_COLOURS


cdef inline void apply_to_colour_pair(ColourOperation operation, Block* block, int i,
                                      int16_t* plane, vec colour) noexcept nogil:
    cdef vec signs
    if operation in (READ_COLOURS, PAINT_COPY):
        colour = pack_bytes(load(plane + 2 * i * LANES), load(plane + (2 * i + 1) * LANES))
    if operation == NOTE_PASSES:
        block.any_passed |= block.masks[2 * i] | block.masks[2 * i + 1]
    elif operation == READ_COLOURS:
        block.colours[i] = colour
    elif operation == WRITE_COLOURS:
        store(plane + 2 * i * LANES, unpack_first(block.colours[i]))
        store(plane + (2 * i + 1) * LANES, unpack_second(block.colours[i]))
    else:
        signs = pack_bytes(block.masks[2 * i], block.masks[2 * i + 1])
        if operation == PAINT_COPY:
            signs &= is_byte_greater(colour, splat(0))
        else:
            block.any_passed |= signs
        block.colours[i] = choose_bytes(signs, colour, block.colours[i])


cdef inline void apply_to_colours(ColourOperation operation, Block* block, int count,
                                  int16_t* plane, vec colour) noexcept nogil:
    apply_to_colour_pair(operation, block, 0, plane, colour)
    if count > 2:
        apply_to_colour_pair(operation, block, 1, plane, colour)
    if count > 4:
        apply_to_colour_pair(operation, block, 2, plane, colour)
        apply_to_colour_pair(operation, block, 3, plane, colour)


cdef inline void run_test(const Operation* test, Block* block, int count,
                          Py_ssize_t start) noexcept nogil:
    cdef int16_t* plane = test.plane + start
    cdef vec value = splat_pair(&test.value)
    block.flip = splat_pair(&test.flip)
    if likely(test.action == ABOVE):
        apply_action(ABOVE, block, count, plane, NULL, value)
    elif test.action == EQUAL:
        apply_action(EQUAL, block, count, plane, NULL, value)
    elif test.action == EQUAL_PLANE:
        apply_action(EQUAL_PLANE, block, count, plane, test.other + start, value)
    elif test.action == ABOVE_PLANE:
        apply_action(ABOVE_PLANE, block, count, plane, test.other + start, value)
    else:
        apply_action(ODD, block, count, plane, NULL, value)


cdef inline void run_effect(const Operation* effect, Block* block, int count,
                            Py_ssize_t start) noexcept nogil:
    cdef int16_t* plane = effect.plane + start
    cdef const int16_t* other = effect.other + start
    cdef vec value = splat_pair(&effect.value)
    if effect.action == PUT_PLANE:
        apply_action(PUT_PLANE, block, count, plane, other, value)
    elif effect.action == PAINT_PLANE:
        apply_to_colours(PAINT_COPY, block, count, plane, value)
    elif effect.action == PUT_BITS:
        apply_action(PUT_BITS, block, count, plane, NULL, value)
    elif effect.action == PUT_SUM:
        apply_action(PUT_SUM, block, count, plane, NULL, value)
    elif effect.action == PUT:
        apply_action(PUT, block, count, plane, NULL, value)
    elif effect.action == PUT_MAXIMUM:
        apply_action(PUT_MAXIMUM, block, count, plane, other, value)
    elif effect.action == PUT_MINIMUM:
        apply_action(PUT_MINIMUM, block, count, plane, other, value)
    elif effect.action == PUT_PLANE_SUM:
        apply_action(PUT_PLANE_SUM, block, count, plane, other, value)
    else:
        apply_action(PUT_PLANE_DIFFERENCE, block, count, plane, other, value)


cdef inline void run_operations(const Rule* rule, Block* block, int count,
                                Py_ssize_t start) noexcept nogil:
    cdef const Operation* operation = rule.tests
    while operation < rule.other_tests:
        apply_action(SIGN, block, count, operation.plane + start, NULL,
                     splat_pair(&operation.value))
        operation += 1
    while operation < rule.effects:
        run_test(operation, block, count, start)
        operation += 1
    if operation < rule.end:
        apply_action(WIDEN, block, count, operation.plane, NULL, splat(0))
        while operation < rule.end:
            run_effect(operation, block, count, start)
            operation += 1


cdef inline void run_block(Rule* rule, Rule* end, int16_t* updating, int16_t* colours,
                           Py_ssize_t start, int count) noexcept nogil:
    cdef Block block
    cdef vec zero = splat(0), everywhere = splat(-1), anywhere = zero
    cdef int i
    cdef bint has_gaps
    updating += start
    for i in range(count):
        everywhere &= load(updating + i * LANES)
        anywhere |= load(updating + i * LANES)
    if not has_any_lane(anywhere):
        return
    has_gaps = has_any_lane(~everywhere)
    apply_to_colours(READ_COLOURS, &block, count, colours + start, zero)
    apply_action(LOAD_MASK, &block, count, updating, NULL, zero)
    # Nothing here branches on a mask: applying an empty one costs less than a misprediction.
    while rule < end:
        if likely(not rule.continues):
            apply_action(FIRST_SIGN, &block, count, rule.first_planes[0] + start, NULL,
                         splat_pair(&rule.first_values[0]))
            apply_action(SIGN, &block, count, rule.first_planes[1] + start, NULL,
                         splat_pair(&rule.first_values[1]))
            if unlikely(has_gaps):
                apply_action(SIGN, &block, count, updating, NULL, zero)
        if unlikely(rule.has_operations):
            run_operations(rule, &block, count, start)
        block.any_passed = zero
        if likely(rule.paints):
            apply_to_colours(PAINT_CONSTANT, &block, count, NULL, splat_pair(&rule.colour))
        else:
            apply_to_colours(NOTE_PASSES, &block, count, NULL, zero)
            block.any_passed = widen_sign(block.any_passed)
        rule.has_run |= get_byte_signs(block.any_passed)
        if likely(rule.amount):
            apply_action(PRODUCE, &block, count, rule.production + start, NULL,
                         splat_pair(&rule.amount))
        rule += 1
    apply_to_colours(WRITE_COLOURS, &block, count, colours + start, zero)


cdef void run_rules(Rule* first, Rule* end, int16_t* updating, int16_t* colours,
                    SiteRange sites) noexcept nogil:
    """The last block may overshoot `sites` by a vector, in which no cell may be updating."""
    cdef Py_ssize_t start = sites.start
    while start < sites.stop and first < end:
        if sites.stop - start > 6 * LANES:
            run_block(first, end, updating, colours, start, 8)
            start += 8 * LANES
        elif sites.stop - start > 2 * LANES:
            run_block(first, end, updating, colours, start, 4)
            start += 4 * LANES
        else:
            run_block(first, end, updating, colours, start, 2)
            return


cdef inline bint refresh_memo_key(int16_t* keys, const int16_t* values,
                                  const int16_t* updating) noexcept nogil:
    """Copy a block's register values where cells update. Return whether any key changed."""
    cdef vec difference = splat(0)
    cdef Py_ssize_t site
    for site from 0 <= site < MEMO_BLOCK_SITES by LANES:
        difference |= (load(keys + site) ^ load(values + site)) & load(updating + site)
    if not has_any_lane(~is_equal(difference, splat(0))):
        return False
    for site from 0 <= site < MEMO_BLOCK_SITES by LANES:
        store(keys + site, choose(load(updating + site), load(values + site), load(keys + site)))
    return True


cdef void apply_memo(CellGrid grid, int16_t* updating, SiteRange sites) noexcept nogil:
    """Apply the memoized rules, running them only in blocks whose registers have changed.

    The keys outlive a genome. Its relatives mostly give each site the same register values, so
    each block is computed once, for cells that have not been born yet as well.
    """
    cdef const int16_t* registers[MEMO_KEY_COUNT]
    cdef int16_t* keys[MEMO_KEY_COUNT]
    cdef int16_t* colours = grid.planes.next_colours
    cdef int16_t* memo = grid.memo_colours
    cdef Py_ssize_t site, start = sites.start & -MEMO_BLOCK_SITES
    cdef uint8_t* is_valid
    cdef int index, key_count = 0
    for index in range(MEMO_KEY_COUNT):
        if grid.program.memo_key_bits >> index & 1:
            registers[key_count] = grid.program.find_plane(get_own(FIRST_REGISTER + 2 * index))
            keys[key_count] = grid.planes.memo_keys + index * grid.planes.stride
            key_count += 1
    while start < sites.stop:
        is_valid = &grid.memo_validity[start // MEMO_BLOCK_SITES]
        for index in range(key_count):
            if refresh_memo_key(keys[index] + start, registers[index] + start, updating + start):
                is_valid[0] = False
        if not is_valid[0]:
            is_valid[0] = True
            for site in range(start, start + MEMO_BLOCK_SITES):
                memo[site] = NO_COLOUR
            run_rules(grid.program.rules + grid.program.memo_start,
                      grid.program.rules + grid.program.memo_stop, grid.all_sites, memo,
                      SiteRange(start, start + MEMO_BLOCK_SITES))
        for site from start <= site < start + MEMO_BLOCK_SITES by LANES:
            store(colours + site,
                  choose(load(updating + site) & is_greater(splat(NO_COLOUR), load(memo + site)),
                         load(memo + site), load(colours + site)))
        start += MEMO_BLOCK_SITES


cdef inline void run_program(CellGrid grid, int16_t* updating, SiteRange sites) noexcept nogil:
    cdef Rule* rules = grid.program.rules
    cdef Rule* end = rules + grid.program.rule_count
    if grid.program.uses_memo and grid.program.memo_stop:
        run_rules(rules, rules + grid.program.memo_start, updating, grid.planes.next_colours, sites)
        apply_memo(grid, updating, sites)
        rules += grid.program.memo_stop
    run_rules(rules, end, updating, grid.planes.next_colours, sites)
