# A faster simulator with identical results, for critters without sensors or pheromones.
#
# The route of such a critter does not depend on the food, and is periodic. So one period, a lap, is
# precomputed as a list of moves, and whole laps are scanned for food. Only the moves that end on
# food, the events, have to be resolved in order of time.

cdef enum:
    # An event is `tick << TICK_SHIFT | critter number << NUMBER_SHIFT | site`, so that numeric
    # order is the order of execution.
    NUMBER_SHIFT = 24
    TICK_SHIFT = 38
    SITE_MASK = (1 << NUMBER_SHIFT) - 1
    NUMBER_MASK = (1 << (TICK_SHIFT - NUMBER_SHIFT)) - 1
    MIN_LAP_MOVES = 32
    # How far ahead laps are scanned. Further ahead, too much of the food would be eaten by then.
    WINDOW_TICKS = 128

MAX_POPULATION = NUMBER_MASK + 1
# A lap may end far beyond the last tick, and must not overflow.
MAX_TICKS = 1 << (63 - TICK_SHIFT)


@cython.final
cdef class RouteSimulator:
    cdef World world
    cdef uint64_t[::1] laps, events, due_events
    # The earliest due event at each site, or UINT64_MAX.
    cdef uint64_t[::1] earliest_events

    def __init__(self, World world, Py_ssize_t max_length):
        cdef Py_ssize_t max_lap_moves = MIN_LAP_MOVES + 4 * max_length + 1
        self.world = world
        self.laps = np.empty(world.critter_count * max_lap_moves, np.uint64)
        self.events = np.empty(world.critter_count * (WINDOW_TICKS + max_lap_moves), np.uint64)
        self.due_events = np.empty_like(self.events)
        self.earliest_events = np.full(world.food.shape[0] // 2, UINT64_MAX, np.uint64)

    cdef bint compute_routes(self) noexcept nogil:
        """Compute each critter's lap, or return False if any program has a sensor.

        A lap repeats the program until the critter has its initial heading again.
        """
        cdef const int32_t* canonical_site = &self.world.canonical_site[0]
        cdef const Effect* effects = &self.world.effects[0]
        cdef const Effect* effect
        cdef const uint8_t* program
        cdef Critter* critter
        cdef uint64_t* lap = &self.laps[0]
        cdef uint64_t ticks
        cdef Py_ssize_t number, index, length, move_count, site, heading
        cdef int has_sensor = 0
        for number in range(self.world.critter_count):
            critter = &self.world.critters[number]
            program, length = get_program(critter.genome, 0), get_length(critter.genome, 0)
            move_count, site, ticks, heading = 0, 0, 0, critter.heading
            while not ticks or heading != critter.heading or 0 < move_count < MIN_LAP_MOVES:
                for index in range(length):
                    effect = effects + 4 * program[index] + heading
                    site, heading = canonical_site[site + effect.move], effect.heading
                    has_sensor |= effect.has_sensor
                    lap[move_count] = ticks | site
                    move_count += effect.move != 0
                    ticks += 1ULL << TICK_SHIFT
            if has_sensor:
                return False
            critter.lap, critter.move_count, critter.advance = lap, move_count, ticks | site
            critter.start = <uint64_t>number << NUMBER_SHIFT | critter.site
            lap += move_count
        return True

    cdef void simulate_routes(self) noexcept nogil:
        cdef const int32_t* death_ticks = &self.world.death_ticks[0]
        cdef Critter* critter
        cdef uint64_t* end = &self.events[0]
        cdef Py_ssize_t number, critter_count = self.world.critter_count
        cdef int32_t tick = 0, end_tick
        while True:
            end_tick = INT32_MAX
            for number in range(critter_count):
                end_tick = min(end_tick,
                               death_ticks[number] if death_ticks[number] > tick else INT32_MAX)
            if end_tick == INT32_MAX:
                return
            end_tick = min(end_tick, tick + WINDOW_TICKS)
            for number in range(critter_count):
                critter = &self.world.critters[number]
                if death_ticks[number] > tick and critter.move_count:
                    while critter.start >> TICK_SHIFT < <uint64_t>end_tick:
                        end = self.scan_lap(critter, end)
            end = self.resolve_events(end, <uint64_t>end_tick << TICK_SHIFT)
            tick = end_tick

    cdef inline uint64_t* scan_lap(self, Critter* critter, uint64_t* end) noexcept nogil:
        """Append the lap's moves that end on food at `end`, branch-free. Return the new end."""
        cdef const uint8_t* food = &self.world.food[0]
        cdef const uint64_t* lap = critter.lap
        cdef uint64_t event, start = critter.start
        cdef Py_ssize_t index
        for index in range(critter.move_count):
            event = start + lap[index]
            end[0] = event
            end += food[event & SITE_MASK]
        start += critter.advance
        cdef int32_t site = self.world.canonical_site[start & SITE_MASK]
        critter.start = (start >> NUMBER_SHIFT << NUMBER_SHIFT) + site
        return end

    cdef inline uint64_t* resolve_events(self, uint64_t* end, uint64_t limit) noexcept nogil:
        """Give each site's food to its earliest event before `limit`.

        No critter may starve before `limit`. Later events are kept, and their end is returned.
        """
        cdef const int32_t* canonical_site = &self.world.canonical_site[0]
        cdef uint8_t* food = &self.world.food[0]
        cdef int32_t* death_ticks = &self.world.death_ticks[0]
        cdef uint64_t* earliest_events = &self.earliest_events[0]
        cdef uint64_t* events = &self.events[0]
        cdef uint64_t* due_events = &self.due_events[0]
        cdef Py_ssize_t index, site, kept_count = 0, count = 0
        cdef uint64_t event
        for index in range(end - events):
            event = events[kept_count] = due_events[count] = events[index]
            kept_count += event >= limit
            count += (event < limit) & food[event & SITE_MASK] & (
                <int32_t>(event >> TICK_SHIFT) < death_ticks[event >> NUMBER_SHIFT & NUMBER_MASK])
        for index in range(count):
            site = canonical_site[due_events[index] & SITE_MASK]
            earliest_events[site] = min(earliest_events[site], due_events[index])
        for index in range(count):
            event = due_events[index]
            site = canonical_site[event & SITE_MASK]
            death_ticks[event >> NUMBER_SHIFT & NUMBER_MASK] += self.world.food_energy * (
                earliest_events[site] == event)
            set_food(food, site, self.world.row_count, self.world.column_count, 0)
        for index in range(count):
            earliest_events[canonical_site[due_events[index] & SITE_MASK]] = UINT64_MAX
        return events + kept_count
