# The general simulator. In each tick, every living critter in turn executes one instruction.

# Programs are compiled to state machines. A node is one instruction with one heading, which is the
# node's index modulo 4. `next_node` is indexed by whether there is food at the offset `look`.
ctypedef struct Node:
    int32_t move, look
    int32_t next_node[2]


@cython.final
cdef class TickSimulator:
    cdef World world
    cdef Node* nodes
    cdef object node_memory
    cdef bint has_pheromones
    cdef int32_t pheromone_threshold, scent_ticks
    # The tick at which the scent at each site expires.
    cdef int32_t[::1] scent_end_ticks
    # The offsets of the sites that a scent covers.
    cdef int32_t[::1] scent_offsets
    # The living critters are moved to the front of `world.critters`.
    cdef Py_ssize_t living_count
    cdef int32_t tick

    def __init__(self, World world, settings, Py_ssize_t max_length):
        self.world, self.has_pheromones = world, settings.pheromones
        self.pheromone_threshold, self.scent_ticks = settings.well_fed, settings.scent_ticks
        node_count = world.critter_count * (1 + self.has_pheromones) * max_length * 4
        self.node_memory = np.empty(node_count * sizeof(Node), np.uint8)
        self.nodes = <Node*><size_t>self.node_memory.ctypes.data
        site_count = world.food.shape[0] // 2 if self.has_pheromones else 1
        self.scent_end_ticks = np.zeros(site_count, np.int32)
        distances = range(-settings.scent_range, settings.scent_range + 1)
        offsets = [world.get_offset(down, right) for down in distances for right in distances]
        self.scent_offsets = np.unique(offsets).astype(np.int32)

    cdef void compile_programs(self) noexcept nogil:
        """Build the critters' state machines, and reset the simulation to tick 0."""
        cdef Py_ssize_t number, index, length, following, skipped, heading, first = 0
        cdef const Effect* effect
        cdef Critter* critter
        cdef Node* node = self.nodes
        cdef int program
        self.living_count, self.tick = self.world.critter_count, 0
        memset(&self.scent_end_ticks[0], 0, self.scent_end_ticks.shape[0] * sizeof(int32_t))
        for number in range(self.world.critter_count):
            critter = &self.world.critters[number]
            for program in range(1 + self.has_pheromones):
                critter.nodes[program] = 4 * first + critter.heading
                length = get_length(critter.genome, program)
                for index in range(length):
                    effect = &self.world.effects[4 * get_program(critter.genome, program)[index]]
                    following = index + 1 if index + 1 < length else 0
                    skipped = following + effect.has_sensor
                    skipped = skipped if skipped < length else 0
                    for heading in range(4):
                        node.move, node.look = effect[heading].move, effect[heading].look
                        node.next_node[0] = 4 * (first + skipped) + effect[heading].heading
                        node.next_node[1] = 4 * (first + following) + effect[heading].heading
                        node += 1
                first += length

    cdef void run_until(self, int32_t last_tick) noexcept nogil:
        cdef Critter* critters = self.world.critters
        cdef Py_ssize_t index, previous_count
        cdef int32_t end_tick
        while self.living_count and self.tick < last_tick:
            previous_count, self.living_count, end_tick = self.living_count, 0, last_tick
            for index in range(previous_count):
                if self.world.death_ticks[critters[index].number] > self.tick:
                    end_tick = min(end_tick, self.world.death_ticks[critters[index].number])
                    critters[self.living_count] = critters[index]
                    self.living_count += 1
            # A constant argument lets the compiler specialise each inlined loop.
            if self.living_count and self.has_pheromones:
                self.run_ticks(self.living_count, self.tick, end_tick, True)
            elif self.living_count:
                self.run_ticks(self.living_count, self.tick, end_tick, False)
            self.tick = end_tick

    cdef inline void run_ticks(self, Py_ssize_t living_count, int32_t tick, int32_t end_tick,
                               bint has_pheromones) noexcept nogil:
        """Simulate the ticks before `end_tick`, during which no critter can starve."""
        cdef const int32_t* canonical_site = &self.world.canonical_site[0]
        cdef const uint8_t* food = &self.world.food[0]
        cdef const int32_t* scent_end_ticks = &self.scent_end_ticks[0]
        cdef const Node* nodes = self.nodes
        cdef Critter* first = self.world.critters
        cdef Critter* critter
        cdef const Node* node
        cdef size_t site
        cdef int32_t next_node
        cdef bint inside
        while tick < end_tick:
            critter = first
            while critter < first + living_count:
                site = critter.site
                inside = has_pheromones and scent_end_ticks[site] > tick
                node = nodes + (critter.nodes[inside] & ~3 | critter.heading if has_pheromones
                                else critter.nodes[0])
                critter.nodes[inside] = next_node = node.next_node[food[site + node.look]]
                # With one program, the node index alone carries the heading.
                if has_pheromones:
                    critter.heading = next_node & 3
                critter.site = site = canonical_site[site + node.move]
                if food[site] and node.move:
                    self.consume_food(critter.number, site, tick)
                critter += 1
            tick += 1

    cdef void consume_food(self, Py_ssize_t number, Py_ssize_t site, int32_t tick) noexcept nogil:
        cdef Py_ssize_t index, scented_site
        set_food(&self.world.food[0], site, self.world.row_count, self.world.column_count, 0)
        self.world.death_ticks[number] += self.world.food_energy
        cdef int32_t energy = self.world.death_ticks[number] - (tick + 1)
        if self.has_pheromones and energy >= self.pheromone_threshold:
            for index in range(self.scent_offsets.shape[0]):
                scented_site = self.world.canonical_site[site + self.scent_offsets[index]]
                self.scent_end_ticks[scented_site] = tick + 1 + self.scent_ticks
