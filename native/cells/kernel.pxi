# One step of development. Each kernel_*.pyx compiles this for its own instruction set.

cimport cython
from libc.stdint cimport int8_t, int16_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from islands._native.cells.genome cimport (
    AT_LEAST, EQUALS, FIRST_REGISTER, FULL_RETENTION, HIDDEN_COLOUR, IS_ODD, MAX_CONCENTRATION,
    NORTH, RANDOM, SELF, TOGETHER, get_own, holds_colour, mix_hash,
)
from islands._native.cells.grid cimport (
    ALWAYS_UPDATE, CHUNK_COLUMNS, HAS_SAME_PARITY, IS_NOT_BELOW, IS_NOT_ABOVE, IS_EQUAL, IS_UNEQUAL,
    MEMO_BLOCK_SITES, RANDOM_OFFSET_COUNT, RELATION_COUNT, CellGrid, MatchCounts, MatrixSample,
    Side, SiteRange, SiteTest,
)
from islands._native.cells.program cimport (
    ABOVE, ABOVE_PLANE, DEATH_FLAG, EQUAL, EQUAL_PLANE, FIRST_SIGN, LOAD_MASK, MEMO_KEY_COUNT, ODD,
    PAINT_PLANE, PRODUCE, PUT, PUT_BITS, PUT_MAXIMUM, PUT_MINIMUM, PUT_PLANE, PUT_PLANE_DIFFERENCE,
    PUT_PLANE_SUM, PUT_SUM, SIGN, WIDEN, Operation, Rule, StatePlane, View,
)
from islands._native.cells.vector cimport (
    HAS_FAST_PERMUTE, LANES, add_saturated, add_where, add_wrapped, choose, choose_bytes,
    count_bits, find_lowest_bit, get_byte_signs, get_lane_indices, get_lane_signs, get_maximum,
    get_minimum, has_any_lane, hide_address, is_byte_equal, is_byte_greater, is_equal, is_greater,
    join_halves, likely, load, multiply_high, pack_bytes, permute_lanes, permute_where, splat,
    splat_byte, splat_pair, store, subtract_saturated, sum_lanes, unlikely, unpack_first,
    unpack_second, vec, widen_sign,
)
from islands._native.core.random cimport draw_below

include "views.pxi"
include "interpreter.pxi"
include "messages.pxi"
include "selection.pxi"


cdef inline bint is_empty_range(SiteRange sites) noexcept nogil:
    return sites.start >= sites.stop


cdef inline SiteRange align_range(SiteRange sites) noexcept nogil:
    return SiteRange(sites.start & -LANES, sites.stop + LANES - 1 & -LANES)


cdef inline SiteRange join_ranges(SiteRange first, SiteRange second) noexcept nogil:
    return SiteRange(min(first.start, second.start), max(first.stop, second.stop))


cdef inline SiteRange expand_range(CellGrid grid, SiteRange sites, int distance) noexcept nogil:
    """Return a range with all sites that are up to `distance` steps from `sites`."""
    if is_empty_range(sites):
        return sites
    sites = SiteRange(sites.start - distance * grid.pitch, sites.stop + distance * grid.pitch)
    if grid.toroidal and (sites.start < 0 or sites.stop > grid.site_count):
        return SiteRange(0, grid.site_count)
    return SiteRange(max(sites.start, 0), min(sites.stop, grid.site_count))


cdef inline void inherit_plane(CellGrid grid, int16_t* plane, Py_ssize_t site,
                               const vec* parents) noexcept nogil:
    cdef vec values = load(plane + site)
    cdef int side
    for side in range(3, -1, -1):
        values = choose(parents[side],
                        load_neighbours(plane, site, grid.sides[side], grid.toroidal), values)
    store(plane + site, values)


cdef void apply_divisions(CellGrid grid, SiteRange sites) noexcept nogil:
    """Of several dividing cells, the first of north, east, south and west fills a free site."""
    cdef Py_ssize_t site
    cdef int side, index
    cdef vec parents[4]
    cdef vec free, born, flag
    cdef bint toroidal = grid.toroidal
    for site from sites.start <= site < sites.stop by LANES:
        free = load(grid.habitable + site) & is_equal(load(grid.planes.colours + site), splat(0))
        born = splat(0)
        for side in range(4):
            flag = splat(1 << (side ^ 2))
            parents[side] = free & is_equal(flag, flag & load_neighbours(
                grid.planes.action_flags, site, grid.sides[side], toroidal))
            born |= parents[side]
        if has_any_lane(born):
            # Until it is recomputed, `active` covers every site that may have register values.
            store(grid.active + site, load(grid.active + site) | born)
            inherit_plane(grid, grid.planes.next_colours, site, parents)
            for index in range(grid.program.state_plane_count):
                if grid.program.state_planes[index].is_written:
                    inherit_plane(grid, grid.program.state_planes[index].values, site, parents)


cdef inline void clear_registers(CellGrid grid, Py_ssize_t site, vec mask) noexcept nogil:
    cdef StatePlane* plane
    cdef int index
    for index in range(grid.program.state_plane_count):
        plane = &grid.program.state_planes[index]
        if plane.is_written:
            store(plane.values + site, load(plane.values + site) & ~mask)


cdef void apply_deaths(CellGrid grid, SiteRange sites) noexcept nogil:
    cdef Py_ssize_t site
    cdef vec dying
    for site from sites.start <= site < sites.stop by LANES:
        dying = is_greater(load(grid.planes.action_flags + site), splat(DEATH_FLAG - 1))
        if has_any_lane(dying):
            store(grid.planes.next_colours + site, load(grid.planes.next_colours + site) & ~dying)
            clear_registers(grid, site, dying)


cdef inline void discard_empty_divisions(CellGrid grid, SiteRange sites) noexcept nogil:
    """An empty site on the frontier runs genes, but cannot divide."""
    cdef Py_ssize_t site
    cdef int16_t* flags = grid.planes.action_flags
    for site from sites.start <= site < sites.stop by LANES:
        store(flags + site, load(flags + site) & (
            is_greater(load(grid.planes.colours + site), splat(0)) | splat(DEATH_FLAG)))


cdef void restore_shape(CellGrid grid, SiteRange sites) noexcept nogil:
    """Undo each new colour that would fill an empty site, or empty a living one."""
    cdef Py_ssize_t site
    cdef vec old, new
    for site from sites.start <= site < sites.stop by LANES:
        old, new = load(grid.planes.colours + site), load(grid.planes.next_colours + site)
        store(grid.planes.next_colours + site,
              choose(is_greater(get_minimum(old, new), splat(0)), new, old))


cdef inline void mark_active_sites(CellGrid grid, SiteRange sites, bint frontier,
                                   bint toroidal) noexcept nogil:
    cdef const int16_t* colours = grid.planes.colours
    cdef int16_t* active_plane = grid.active
    cdef Side north = grid.sides[0], east = grid.sides[1]
    cdef Side south = grid.sides[2], west = grid.sides[3]
    cdef Py_ssize_t site
    cdef vec nearby, active, deactivated
    for site from sites.start <= site < sites.stop by LANES:
        nearby = load(colours + site)
        if frontier:
            nearby |= load(grid.habitable + site) & (
                load_neighbours(colours, site, north, toroidal)
                | load_neighbours(colours, site, east, toroidal)
                | load_neighbours(colours, site, south, toroidal)
                | load_neighbours(colours, site, west, toroidal))
        active = is_greater(nearby, splat(0))
        deactivated = load(active_plane + site) & ~active
        store(active_plane + site, active)
        if unlikely(has_any_lane(deactivated)):
            clear_registers(grid, site, deactivated)


cdef void update_activity(CellGrid grid, SiteRange changed) noexcept nogil:
    """Recompute which sites run genes, after colours have changed within `changed`."""
    cdef SiteRange sites = expand_range(grid, changed, grid.header.frontier)
    if not grid.header.frontier:
        mark_active_sites(grid, align_range(sites), False, False)
    elif grid.toroidal:
        mark_active_sites(grid, align_range(sites), True, True)
    else:
        mark_active_sites(grid, align_range(sites), True, False)
    sites = align_range(join_ranges(grid.active_range, sites))
    while sites.start < sites.stop and not has_any_lane(load(grid.active + sites.start)):
        sites.start += LANES
    while sites.start < sites.stop and not has_any_lane(load(grid.active + sites.stop - LANES)):
        sites.stop -= LANES
    grid.active_range = (SiteRange(grid.site_count, 0) if is_empty_range(sites)
                         else SiteRange(sites.start, min(sites.stop, grid.site_count)))
    grid.has_stale_activity = False


cdef void update_cells(CellGrid grid, int16_t* updating, SiteRange sites) noexcept nogil:
    """Run the genes of the updating sites, and apply their divisions, deaths and colours."""
    cdef SiteRange affected = expand_range(grid, sites, grid.program.divides)
    cdef SiteRange vectors = align_range(affected)
    cdef int16_t* colours = grid.planes.colours
    cdef const int16_t* next_colours = grid.planes.next_colours
    cdef vec old, new, unchanged = splat(-1), same_shape = splat(-1)
    cdef Py_ssize_t site
    sites = align_range(sites)
    fill_views(grid, sites)
    run_program(grid, updating, sites)
    if unlikely(grid.forced_colours != NULL):
        for site from sites.start <= site < sites.stop by LANES:
            store(grid.planes.next_colours + site,
                  choose(load(updating + site), load(grid.forced_colours + site),
                         load(colours + site)))
    if unlikely(grid.is_frozen):
        restore_shape(grid, sites)
    else:
        if grid.program.divides:
            if grid.header.frontier:
                discard_empty_divisions(grid, sites)
            apply_divisions(grid, vectors)
        if grid.program.dies:
            apply_deaths(grid, sites)
    if (grid.program.divides or grid.program.dies) and not is_empty_range(sites):
        memset(grid.planes.action_flags + sites.start, 0,
               (sites.stop - sites.start) * sizeof(int16_t))
    for site from vectors.start <= site < vectors.stop by LANES:
        old, new = load(colours + site), load(next_colours + site)
        store(colours + site, new)
        unchanged &= is_equal(old, new)
        same_shape &= is_equal(is_equal(old, splat(0)), is_equal(new, splat(0)))
    if has_any_lane(~unchanged):
        grid.colour_change_age = grid.age + 1
    if has_any_lane(~same_shape) or grid.program.divides:
        update_activity(grid, affected)


cdef void update_cell_by_cell(CellGrid grid) noexcept nogil:
    """Update one position after another, in all cases at once."""
    cdef Py_ssize_t index, other, site, position_count = grid.row_count * grid.column_count
    cdef SiteRange sites
    cdef int16_t any_active
    for index in range(position_count):
        other = draw_below(&grid.rng, index + 1) if grid.header.order == RANDOM else index
        grid.site_order[index] = grid.site_order[other]
        grid.site_order[other] = index
    for index in range(position_count):
        sites.start = grid.site_order[index] * grid.case_count
        sites.stop = sites.start + grid.case_count
        any_active = 0
        for site in range(sites.start, sites.stop):
            grid.updating[site] = grid.active[site]
            any_active |= grid.active[site]
        if any_active:
            if grid.update_threshold < ALWAYS_UPDATE:
                select_updating_sites(grid, grid.updating, align_range(sites))
            update_cells(grid, grid.updating, sites)
            memset(grid.updating + sites.start, 0, grid.case_count * sizeof(int16_t))


cdef inline Py_ssize_t count_differences(CellGrid grid, const int16_t* target, int16_t max_colour,
                                         bint is_visible) noexcept nogil:
    """Compare colours with a target. All colours from `max_colour` on count as one."""
    cdef Py_ssize_t site, start = 0, total = 0, batch_size = 32000 * LANES
    cdef vec counts, colours, limit = splat(max_colour)
    while start < grid.site_count:
        counts = splat(0)
        for site from start <= site < min(start + batch_size, grid.site_count) by LANES:
            colours = load(grid.planes.colours + site)
            if is_visible:
                colours &= is_greater(splat(HIDDEN_COLOUR), colours)
            counts -= ~is_equal(get_minimum(colours, limit),
                                get_minimum(load(target + site), limit))
        total += sum_lanes(counts)
        start += batch_size
    return total


@cython.final
cdef class Kernel(CellGrid):
    cdef void step(self) noexcept nogil:
        cdef SiteRange sites
        if self.has_stale_activity:
            update_activity(self, self.active_range)
        sites = self.active_range if self.shortcuts else SiteRange(0, self.site_count)
        if self.header.order != TOGETHER and not self.synchronous:
            update_cell_by_cell(self)
            sites = SiteRange(0, self.site_count)
        elif self.update_threshold < ALWAYS_UPDATE and not is_empty_range(sites):
            select_updating_sites(self, self.active, align_range(sites))
            update_cells(self, self.updating, sites)
            memset(self.updating + align_range(sites).start, 0,
                   (align_range(sites).stop - align_range(sites).start) * sizeof(int16_t))
        else:
            update_cells(self, self.active, sites)
        sites = update_messages(self, sites)
        self.work += max(sites.stop - sites.start, 0)
        self.age += 1

    cdef void update_active_sites(self, SiteRange sites) noexcept nogil:
        update_activity(self, sites)

    cdef Py_ssize_t count_mismatches(self, const int16_t* target, bint is_visible) noexcept nogil:
        return count_differences(self, target, HIDDEN_COLOUR, is_visible)

    cdef Py_ssize_t count_shape_errors(self, const int16_t* target) noexcept nogil:
        return count_differences(self, target, 1, False)

    cdef void shift_plane(self, int16_t* target, const int16_t* source,
                          int direction) noexcept nogil:
        shift_sites(self, target, source, direction, align_range(SiteRange(0, self.site_count)))

    cdef void filter_sites(self, const SiteTest* test, const uint64_t* sets, int set_count,
                           uint64_t* results, Py_ssize_t* counts) noexcept nogil:
        if set_count == 2:
            filter_site_sets(self, test, sets, 2, results, counts)
        else:
            filter_site_sets(self, test, sets, 1, results, counts)

    cdef void count_matches(self, const MatrixSample* samples, int sample_count,
                            const Py_ssize_t* offsets, const int8_t* column_references,
                            MatchCounts* result) noexcept nogil:
        if column_references:
            count_chunk_matches(samples, sample_count, offsets, column_references, result)
        else:
            count_chunk_matches(samples, sample_count, offsets, NULL, result)
