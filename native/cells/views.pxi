# What cells read of their neighbours, and the random draws of the update rate and of noise.

cdef enum:
    # Four table entries, each divided by 4, sum to this on average.
    NOISE_MEAN = 16382


cdef inline vec load_neighbours(const int16_t* plane, Py_ssize_t site, Side side,
                                bint toroidal) noexcept nogil:
    if toroidal:
        return choose(load(side.inner + site), load(plane + site + side.offset),
                      load(plane + site + side.wrap))
    return load(side.inner + site) & load(plane + site + side.offset)


cdef inline void shift_range(int16_t* target, const int16_t* source, Side side, bint toroidal,
                             SiteRange sites) noexcept nogil:
    cdef Py_ssize_t site
    for site from sites.start <= site < sites.stop by LANES:
        store(target + site, load_neighbours(source, site, side, toroidal))


cdef void shift_sites(CellGrid grid, int16_t* target, const int16_t* source, int direction,
                      SiteRange sites) noexcept nogil:
    cdef int angle = direction - NORTH
    cdef Side side, vertical
    if direction == SELF:
        memcpy(target + sites.start, source + sites.start,
               max(sites.stop - sites.start, 0) * sizeof(int16_t))
        return
    side = grid.sides[angle // 2]
    if angle & 1:
        side, vertical = grid.sides[1 if angle < 4 else 3], grid.sides[2 if 2 < angle < 6 else 0]
        if grid.toroidal:
            shift_range(grid.view_scratch, source, side, True,
                        align_range(expand_range(grid, sites, 1)))
            source, side = grid.view_scratch, vertical
        else:
            # The rows beyond the edge are zeros.
            side.offset += vertical.offset
    if grid.toroidal:
        shift_range(target, source, side, True, sites)
    else:
        shift_range(target, source, side, False, sites)


cdef inline uint64_t draw_offsets(CellGrid grid, uint64_t stream) noexcept nogil:
    """Return random bits that depend on the seed, the step and `stream` alone."""
    return mix_hash(mix_hash(mix_hash(mix_hash(1, grid.seed), grid.age), stream), 0)


cdef inline const int16_t* get_random_plane(CellGrid grid, uint64_t offsets,
                                            int index) noexcept nogil:
    return grid.random_table + (offsets >> 16 * index) % RANDOM_OFFSET_COUNT


cdef void add_noise(CellGrid grid, const View* view, SiteRange sites) noexcept nogil:
    """Multiply by 1 + noise * z, and round. z is the standardised sum of four uniform numbers."""
    cdef uint64_t offsets = draw_offsets(
        grid, view.operand.variable << 16 | view.operand.slot << 8 | view.operand.site)
    cdef const int16_t* first = get_random_plane(grid, offsets, 0)
    cdef const int16_t* second = get_random_plane(grid, offsets, 1)
    cdef const int16_t* third = get_random_plane(grid, offsets, 2)
    cdef const int16_t* fourth = get_random_plane(grid, offsets, 3)
    cdef int16_t* values = view.values
    cdef int draw, value, gain = grid.noise_gain
    cdef Py_ssize_t site
    for site in range(sites.start, sites.stop):
        draw = (first[site] >> 2) + (second[site] >> 2) + (third[site] >> 2) + (fourth[site] >> 2)
        value = values[site] + (values[site] * ((draw - NOISE_MEAN) * gain >> 12) + 16384 >> 15)
        values[site] = max(-32768, min(value, 32767))


cdef inline void fill_views(CellGrid grid, SiteRange sites) noexcept nogil:
    cdef const View* view
    cdef int index
    for index in range(grid.program.view_count):
        view = &grid.program.views[index]
        if not view.is_constant:
            shift_sites(grid, view.values, view.source, view.operand.site, sites)
            if grid.noise_gain and not holds_colour(view.operand.variable):
                add_noise(grid, view, sites)
        elif grid.has_stale_views:
            shift_sites(grid, view.values, view.source, view.operand.site,
                        align_range(SiteRange(0, grid.site_count)))
    grid.has_stale_views = False


cdef inline void select_updating_sites(CellGrid grid, const int16_t* candidates,
                                       SiteRange sites) noexcept nogil:
    """Write to `grid.updating` those of the candidates that the update rate selects."""
    cdef uint64_t offsets = draw_offsets(grid, 0)
    cdef const int16_t* first = get_random_plane(grid, offsets, 0)
    cdef const int16_t* second = get_random_plane(grid, offsets, 1)
    cdef vec threshold = splat(grid.update_threshold), draws
    cdef Py_ssize_t site
    for site from sites.start <= site < sites.stop by LANES:
        draws = add_wrapped(load(first + site), load(second + site)) & splat(0x7FFF)
        store(grid.updating + site, load(candidates + site) & is_greater(threshold, draws))
