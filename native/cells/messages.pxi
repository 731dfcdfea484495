# field = spread_pass(retention * field + production)
#
# Loading across what has just been stored is slow. So where the processor can, and the grid is
# narrow or small enough, neighbours are permuted within registers.

# Indices into `sides`.
cdef enum:
    NORTH_SIDE, EAST_SIDE, SOUTH_SIDE, WEST_SIDE

cdef enum Layout:
    # Any grid, through memory.
    WIDE
    # Bounded grids, by how many rows a vector holds. TWO_ROWS serves 256 sites, as in 16 x 16.
    ONE_ROW, TWO_ROWS, ANY_ROWS
    # A torus that fits in two vectors.
    SMALL_TORUS

ctypedef struct Message:
    int16_t* field
    int16_t* production
    vec loss
    int pass_count

# The state of a pass over a narrow grid.
ctypedef struct Cursor:
    Layout layout
    # For each direction, the lanes to select. On a small torus, those of its second vector follow.
    vec lanes[8]
    const int16_t* inner_east
    const int16_t* inner_west
    vec has_east, has_west
    vec before, north, centre


cdef inline int get_message_range(CellGrid grid, int message) noexcept nogil:
    return min(grid.header.ranges[message], grid.range_limits[message])


cdef inline Message prepare_message(CellGrid grid, int number, SiteRange sites) noexcept nogil:
    """Add its sources to a message's production, and clear the field if nothing is retained."""
    cdef Py_ssize_t site, start = number * grid.planes.stride
    cdef int retention = grid.header.retentions[number]
    cdef Message message
    message.field = grid.planes.messages + start
    message.production = grid.planes.productions + start
    message.pass_count = get_message_range(grid, number)
    # The loss is rounded down. A loss of everything does not fit its 16 bits.
    message.loss = splat(<int16_t>((FULL_RETENTION - retention) << 8))
    if unlikely(not retention):
        for site from sites.start <= site < sites.stop by LANES:
            store(message.field + site, splat(0))
    if unlikely(grid.fed_messages >> number & 1):
        for site from sites.start <= site < sites.stop by LANES:
            store(message.production + site, add_saturated(load(message.production + site),
                                                           load(grid.sources + start + site)))
    return message


cdef inline vec gather_message(const Message* message, Py_ssize_t site) noexcept nogil:
    """Return the amounts that will spread, and clear the production for the next step."""
    cdef vec kept = load(message.field + site)
    kept = add_saturated(kept - multiply_high(kept, message.loss), load(message.production + site))
    store(message.production + site, splat(0))
    return get_minimum(get_maximum(kept, splat(0)), splat(MAX_CONCENTRATION))


cdef inline vec blend_neighbours(vec centre, vec north, vec east, vec south,
                                 vec west) noexcept nogil:
    return ((centre << 2) + (north + south) + (east + west)) >> 3


cdef inline void spread_pass(CellGrid grid, int16_t* target, const int16_t* field,
                             SiteRange sites) noexcept nogil:
    """Each site keeps half, and gives an eighth to each neighbour."""
    cdef Side north = grid.sides[NORTH_SIDE], east = grid.sides[EAST_SIDE]
    cdef Side south = grid.sides[SOUTH_SIDE], west = grid.sides[WEST_SIDE]
    cdef Py_ssize_t site, first, pitch = grid.pitch
    cdef vec above, centre, below, has_east, has_west
    if grid.toroidal:
        for site from sites.start <= site < sites.stop by LANES:
            store(target + site, blend_neighbours(
                load(field + site), load_neighbours(field, site, north, True),
                load_neighbours(field, site, east, True), load_neighbours(field, site, south, True),
                load_neighbours(field, site, west, True)))
    elif pitch % LANES:
        for site from sites.start <= site < sites.stop by LANES:
            store(target + site, blend_neighbours(
                load(field + site), load(field + site - pitch),
                load_neighbours(field, site, east, False),
                load(field + site + pitch), load_neighbours(field, site, west, False)))
    else:
        # Rows are whole vectors, so going down a strip needs three loads a vector, not seven.
        for first from sites.start <= first < min(sites.start + pitch, sites.stop) by LANES:
            has_east, has_west = load(east.inner + first), load(west.inner + first)
            above, centre = load(field + first - pitch), load(field + first)
            site = first
            while site < sites.stop:
                below = load(field + site + pitch)
                store(target + site,
                      blend_neighbours(centre, above, has_east & load(field + site + east.offset),
                                       below,
                                       has_west & load(field + site + west.offset)))
                above, centre = centre, below
                site += pitch
    clear_overshoot(grid, target)


cdef inline void clear_overshoot(CellGrid grid, int16_t* field) noexcept nogil:
    """Clear what has spread past the last row."""
    cdef int16_t* last = field + (grid.site_count & -LANES)
    if grid.site_count & LANES - 1:
        store(last, load(last) & is_greater(splat(grid.site_count & LANES - 1), get_lane_indices()))


cdef void spread_through_memory(CellGrid grid, Message message, SiteRange sites) noexcept nogil:
    cdef Py_ssize_t site
    # Passes alternate between the field and the scratch plane, and end in the field.
    cdef int16_t* current = grid.message_scratch if message.pass_count % 2 else message.field
    cdef int16_t* spare = message.field if message.pass_count % 2 else grid.message_scratch
    for site from sites.start <= site < sites.stop by LANES:
        store(current + site, gather_message(&message, site))
    for _ in range(message.pass_count):
        spread_pass(grid, spare, current, sites)
        if grid.blocks_messages:
            for site from sites.start <= site < sites.stop by LANES:
                store(spare + site, load(spare + site) & load(grid.habitable + site))
        current, spare = spare, current


cdef inline void initialize_cursor(Cursor* cursor, CellGrid grid, Layout layout) noexcept nogil:
    cdef int index
    cdef Side side
    cursor.layout = layout
    if layout == SMALL_TORUS:
        for index in range(8):
            side = grid.sides[index % 4]
            cursor.lanes[index] = get_lane_indices() + splat(index // 4 * LANES) + choose(
                load(side.inner + index // 4 * LANES), splat(side.offset), splat(side.wrap))
        return
    cursor.lanes[NORTH_SIDE] = get_lane_indices() + splat(LANES - grid.pitch)
    cursor.lanes[EAST_SIDE] = get_lane_indices() + splat(grid.case_count)
    cursor.lanes[SOUTH_SIDE] = get_lane_indices() + splat(grid.pitch)
    cursor.lanes[WEST_SIDE] = get_lane_indices() + splat(LANES - grid.case_count)
    cursor.inner_east, cursor.inner_west = grid.sides[EAST_SIDE].inner, grid.sides[WEST_SIDE].inner
    cursor.has_east, cursor.has_west = load(cursor.inner_east), load(cursor.inner_west)
    cursor.before = cursor.north = splat(0)


cdef inline vec blend_next(Cursor* cursor, Py_ssize_t site, vec after) noexcept nogil:
    """Blend the centre with its neighbours, and move on by a vector."""
    cdef vec east, south, west, north = cursor.north, centre = cursor.centre
    if cursor.layout == ANY_ROWS:
        east = permute_lanes(centre, after, cursor.lanes[EAST_SIDE]) & load(cursor.inner_east
                                                                            + site)
        west = permute_lanes(cursor.before, centre,
                             cursor.lanes[WEST_SIDE]) & load(cursor.inner_west + site)
        south = permute_lanes(centre, after, cursor.lanes[SOUTH_SIDE])
        cursor.north = permute_lanes(centre, after, cursor.lanes[NORTH_SIDE])
    else:
        east = permute_where(cursor.has_east, centre, cursor.lanes[EAST_SIDE])
        west = permute_where(cursor.has_west, centre, cursor.lanes[WEST_SIDE])
        south = after if cursor.layout == ONE_ROW else join_halves(centre, after)
        cursor.north = centre if cursor.layout == ONE_ROW else south
    cursor.before, cursor.centre = centre, after
    return blend_neighbours(centre, north, east, south, west)


cdef inline void spread_narrow_pass(CellGrid grid, Cursor* cursor, const Message* message,
                                    bint gathers,
                                    SiteRange sites) noexcept nogil:
    """One pass over a narrow grid, in place."""
    cdef Py_ssize_t site
    cdef vec blended
    cursor.centre = splat(0)
    for site from sites.start <= site < sites.stop by LANES:
        blended = blend_next(cursor, site - LANES,
                             gather_message(message, site) if gathers
                             else load(message.field + site))
        if site > sites.start:
            store(message.field + site - LANES, blended)
    store(message.field + sites.stop - LANES, blend_next(cursor, sites.stop - LANES, splat(0)))
    if cursor.layout == ANY_ROWS:
        clear_overshoot(grid, message.field)


cdef inline vec blend_around(vec centre, vec first, vec second, const vec* lanes) noexcept nogil:
    return blend_neighbours(centre, permute_lanes(first, second, lanes[0]),
                            permute_lanes(first, second, lanes[1]),
                            permute_lanes(first, second, lanes[2]),
                            permute_lanes(first, second, lanes[3]))


cdef inline void spread_on_small_torus(CellGrid grid, const Cursor* cursor,
                                       const Message* message) noexcept nogil:
    """All passes over a small torus."""
    cdef vec first = gather_message(message, 0), second = gather_message(message, LANES)
    for _ in range(message.pass_count):
        first, second = (blend_around(first, first, second, cursor.lanes),
                         blend_around(second, first, second, cursor.lanes + 4))
    store(message.field, first)
    if grid.site_count > LANES:
        store(message.field + LANES, second)
    clear_overshoot(grid, message.field)


cdef inline void spread_all(CellGrid grid, uint32_t messages, Layout layout,
                            SiteRange sites) noexcept nogil:
    cdef Cursor cursor
    cdef Message message
    initialize_cursor(&cursor, grid, layout)
    while messages:
        message = prepare_message(grid, find_lowest_bit(messages), sites)
        messages &= messages - 1
        if layout == SMALL_TORUS:
            spread_on_small_torus(grid, &cursor, &message)
        elif layout == WIDE or unlikely(not message.pass_count):
            spread_through_memory(grid, message, sites)
        else:
            spread_narrow_pass(grid, &cursor, &message, True, sites)
            for _ in range(message.pass_count - 1):
                spread_narrow_pass(grid, &cursor, &message, False, sites)


cdef inline SiteRange update_messages(CellGrid grid, SiteRange updated_sites) noexcept nogil:
    """Decay, produce and spread the messages. Return the sites that were computed."""
    cdef uint32_t present = grid.program.needed_messages & (
        grid.program.produced_messages | grid.external_messages)
    cdef int message, max_range = 0
    cdef SiteRange sites
    if not grid.shortcuts:
        present = grid.program.needed_messages
    present &= (1 << grid.message_count) - 1
    if not present or is_empty_range(updated_sites) and is_empty_range(grid.message_range):
        return updated_sites
    if grid.message_range.stop - grid.message_range.start < grid.site_count:
        for message in range(grid.message_count):
            max_range = max(max_range, get_message_range(grid, message))
        grid.message_range = expand_range(grid, join_ranges(grid.message_range, updated_sites),
                                          max_range)
    sites = align_range(grid.message_range)
    if not HAS_FAST_PERMUTE or grid.blocks_messages or (
            grid.site_count > 2 * LANES if grid.toroidal else grid.pitch > LANES):
        spread_all(grid, present, WIDE, sites)
    elif grid.toroidal:
        spread_all(grid, present, SMALL_TORUS, sites)
    elif grid.pitch == LANES:
        spread_all(grid, present, ONE_ROW, sites)
    elif grid.pitch == LANES // 2 and grid.site_count == 8 * LANES:
        # With a constant span, the passes are unrolled.
        spread_all(grid, present, TWO_ROWS, SiteRange(0, 8 * LANES))
    else:
        spread_all(grid, present, ANY_ROWS, sites)
    return grid.message_range
