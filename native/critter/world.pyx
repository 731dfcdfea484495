"""Simulates a generation of critters that compete for food on a torus.

The torus is stored as a 2 x 2 tiling of itself. Any move or look from a site of the first tile is
then a constant offset that stays inside the array, and `canonical_site` maps the result back to the
first tile.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, UINT64_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from islands._native.core.evaluator cimport Evaluator, set_score
from islands._native.core.population cimport UNSCORED, Individual, Population
from islands._native.core.random cimport Rng, draw_below, seed_rng
from islands._native.critter.genome cimport get_length, get_program

import numpy as np

# What an instruction does to a critter with one heading. `move` and `look` are offsets in the tiled
# array, and `heading` is the new heading.
ctypedef struct Effect:
    int32_t move, look, heading, has_sensor

ctypedef struct Critter:
    const uint8_t* genome
    int32_t number, site, heading
    # For TickSimulator: the current node of each program.
    int32_t nodes[2]
    # For RouteSimulator: the moves of one lap, the event at which the next lap starts, and the
    # ticks and displacement of a lap. All are encoded as events.
    const uint64_t* lap
    Py_ssize_t move_count
    uint64_t start, advance

# Each use of random worlds has its own stream of random numbers, so they share no world.
cpdef enum WorldStream:
    SEARCH, VALIDATION, HELD_OUT, DISPLAY

# What an animation frame shows at a site. A higher value takes precedence.
cpdef enum SiteContent:
    NOTHING, SCENT, TRAIL, FOOD, STARVED, CRITTER

cdef enum:
    VALIDATION_WORLD_COUNT = 8
    HELD_OUT_WORLD_COUNT = 16


cdef class World:
    """The food and the critters. Both simulators operate on it."""

    cdef Py_ssize_t row_count, column_count, patch_size
    cdef readonly Py_ssize_t food_count, critter_count
    cdef int32_t start_energy, food_energy
    cdef int32_t[::1] canonical_site
    cdef uint8_t[::1] food
    cdef Effect[::1] effects
    cdef Critter* critters
    cdef object critter_memory
    # The tick at which each critter starves, unless it eats first.
    cdef int32_t[::1] death_ticks

    def __init__(self, settings, effects, Py_ssize_t critter_count):
        self.row_count, self.column_count = settings.rows, settings.columns
        self.patch_size = settings.patch
        self.start_energy, self.food_energy = settings.start_energy, settings.food_energy
        self.food_count, self.critter_count = settings.food_count, critter_count
        sites = np.add.outer(np.arange(self.row_count) * 2 * self.column_count,
                             np.arange(self.column_count))
        self.canonical_site = np.tile(sites, (2, 2)).astype(np.int32).ravel()
        self.food = np.zeros(self.canonical_site.shape[0], np.uint8)
        self.effects = np.array(
            [(self.get_offset(*move), self.get_offset(*look or (0, 0)), heading, look is not None)
             for move, look, heading in effects], "i4,i4,i4,i4")
        self.critter_memory = np.zeros(critter_count * sizeof(Critter), np.uint8)
        self.critters = <Critter*><size_t>self.critter_memory.ctypes.data
        self.death_ticks = np.zeros(critter_count, np.int32)

    def get_grid_view(self, values):
        """Return the first tile of an array with one value for each site."""
        return np.reshape(values, (-1, 2 * self.column_count))[:self.row_count, :self.column_count]

    def get_offset(self, down, right):
        return down % self.row_count * 2 * self.column_count + right % self.column_count

    cdef void initialize_sites(self, uint64_t seed, uint64_t stream) noexcept nogil:
        """Place the food and the critters at random. The critters' genomes must be set."""
        cdef Rng rng
        cdef Py_ssize_t number, corner, row, column, site, remaining_food = self.food_count
        cdef Py_ssize_t row_count = self.row_count, column_count = self.column_count
        cdef Py_ssize_t patch_size = self.patch_size
        cdef uint8_t* food = &self.food[0]
        cdef Critter* critter
        seed_rng(&rng, seed, stream)
        memset(food, 0, self.food.shape[0])
        while remaining_food:
            corner = draw_below(&rng, row_count) * 2 * column_count
            corner += draw_below(&rng, column_count)
            for row in range(patch_size):
                for column in range(patch_size):
                    site = corner + row * 2 * column_count + column
                    site = self.canonical_site[site] if patch_size > 1 else corner
                    if remaining_food:
                        remaining_food -= 1 - food[site]
                        set_food(food, site, row_count, column_count, 1)
        for number in range(self.critter_count):
            critter = &self.critters[number]
            critter.number = number
            critter.site = draw_below(&rng, row_count) * 2 * column_count
            critter.site += draw_below(&rng, column_count)
            critter.heading = draw_below(&rng, 4)
            self.death_ticks[number] = self.start_energy


cdef inline void set_food(uint8_t* food, Py_ssize_t site, Py_ssize_t row_count,
                          Py_ssize_t column_count, uint8_t value) noexcept nogil:
    """Set a site of the first tile, and its copies in the other three."""
    food[site] = food[site + column_count] = value
    site += 2 * row_count * column_count
    food[site] = food[site + column_count] = value


include "tick_simulator.pxi"
include "route_simulator.pxi"


cdef class WorldEvaluator(Evaluator):
    """Scores a generation of critters by simulating them in one world.

    The score is the number of ticks that a critter survives among the rest of its batch. The
    reported score is the mean lifetime of a population of its clones in fixed worlds, and is
    computed only for the critter that survives longest.
    """

    cdef World world
    cdef TickSimulator tick_simulator
    cdef RouteSimulator route_simulator
    cdef bint has_pheromones

    def __init__(self, settings, effects, Py_ssize_t critter_count, Py_ssize_t max_length):
        self.world = World(settings, effects, critter_count)
        self.tick_simulator = TickSimulator(self.world, settings, max_length)
        self.route_simulator = RouteSimulator(self.world, max_length)
        self.has_pheromones = settings.pheromones
        self.is_batched = True
        self.score_resolution = settings.food_energy
        self.estimated_nanoseconds = 300 + 3 * self.get_max_steps() // critter_count

    cdef int64_t get_max_steps(self) noexcept nogil:
        """Return the total lifetime of the critters if they eat all the food."""
        return (self.world.critter_count * self.world.start_energy
                + self.world.food_count * self.world.food_energy)

    cdef int64_t simulate_world(self, uint64_t seed, uint64_t stream) noexcept nogil:
        """Simulate one world until all critters have starved. Return their total lifetime."""
        cdef Py_ssize_t number
        cdef int64_t steps = 0
        self.world.initialize_sites(seed, stream)
        if not self.has_pheromones and self.route_simulator.compute_routes():
            self.route_simulator.simulate_routes()
        else:
            self.tick_simulator.compile_programs()
            self.tick_simulator.run_until(INT32_MAX)
        for number in range(self.world.critter_count):
            steps += self.world.death_ticks[number]
        self.work_count += steps
        return steps

    cdef double evaluate_clones(self, const uint8_t* genome, uint64_t stream, int world_count,
                                double best_score) noexcept nogil:
        """Return the clones' mean lifetime, or -infinity once it cannot exceed `best_score`."""
        cdef Py_ssize_t number, critter_count = self.world.critter_count
        cdef int64_t steps = world_count * self.get_max_steps()
        cdef int world_index
        for world_index in range(world_count):
            if <double>steps / (world_count * critter_count) <= best_score:
                return -INFINITY
            for number in range(critter_count):
                self.world.critters[number].genome = genome
            steps -= self.get_max_steps() - self.simulate_world(world_index, stream)
        return <double>steps / (world_count * critter_count)

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        """Simulate the whole batch, even if only a part of it is requested.

        A generation that is split by a budget or a checkpoint then gets the same scores, without
        any state being kept between the calls.
        """
        cdef Py_ssize_t slot, winner = 0, count = stop
        cdef Individual* individual
        cdef uint64_t max_id = 0
        # Migrants can make the first batch incomplete. The world is then filled with copies.
        while (count < batch.size and batch.individuals[count].status == UNSCORED
               and get_length(batch.get_genome(count), 0)):
            count += 1
        for slot in range(self.world.critter_count):
            self.world.critters[slot].genome = batch.get_genome(slot % count)
            max_id = max(max_id, <uint64_t>batch.individuals[slot % count].id)
        # The highest id differs between generations, so each generation gets a new world.
        self.simulate_world(batch.individuals[0].case_seed + max_id, SEARCH)
        for slot in range(count):
            if self.world.death_ticks[slot] > self.world.death_ticks[winner]:
                winner = slot
        for slot in range(start, stop):
            set_score(&batch.individuals[slot], self.world.death_ticks[slot], False)
        for slot in range(start, stop):
            individual = &batch.individuals[slot]
            individual.reported_score = -INFINITY
            # Validate the very first critter too, so that even the shortest run has a best one.
            if slot == winner or (slot == 0 and best_score == -INFINITY):
                individual.reported_score = self.evaluate_clones(
                    batch.get_genome(slot), VALIDATION, VALIDATION_WORLD_COUNT, best_score)
                best_score = max(best_score, individual.reported_score)
        return stop - start

    def evaluate_held_out(self, bytes genome not None):
        """Return the mean lifetime of the genome's clones in worlds that the search never uses."""
        return self.evaluate_clones(genome, HELD_OUT, HELD_OUT_WORLD_COUNT, -INFINITY)

    cdef int set_genomes(self, list genomes) except -1:
        cdef bytes genome
        if len(genomes) != self.world.critter_count:
            raise ValueError(f"expected {self.world.critter_count} genomes, got {len(genomes)}")
        for number, genome in enumerate(genomes):
            self.world.critters[<Py_ssize_t>number].genome = genome
        return 0

    def simulate_lifetimes(self, list genomes not None, Py_ssize_t world_count):
        """Return the ticks that each critter survives, with the shape (world_count, critters)."""
        cdef Py_ssize_t world_index
        cdef int32_t[:, ::1] lifetimes = np.zeros((world_count, len(genomes)), np.int32)
        for world_index in range(world_count):
            self.set_genomes(genomes)
            self.simulate_world(world_index, DISPLAY)
            lifetimes[world_index, :] = self.world.death_ticks
        return lifetimes.base

    def record_frames(self, list genomes not None, Py_ssize_t world_index, ticks):
        """Simulate one of the worlds of `simulate_lifetimes`, and record it at the given ticks.

        Returns:
            The SiteContent values, with the shape (len(ticks), rows, columns), and the amount of
            food that remains at each tick.
        """
        cdef World world = self.world
        cdef TickSimulator simulator = self.tick_simulator
        cdef uint8_t[::1] marks = np.zeros(world.food.shape[0], np.uint8)
        cdef Py_ssize_t index
        cdef int32_t frame_tick
        cdef Critter* critter
        self.set_genomes(genomes)
        world.initialize_sites(world_index, DISPLAY)
        simulator.compile_programs()
        food_grid, mark_grid = world.get_grid_view(world.food), world.get_grid_view(marks)
        frames, food_counts = [], []
        for frame_tick in ticks:
            mark_grid[mark_grid != STARVED] = NOTHING
            while simulator.living_count and simulator.tick < frame_tick:
                simulator.run_until(simulator.tick + 1)
                for index in range(simulator.living_count):
                    critter = &world.critters[index]
                    marks[critter.site] = max(
                        marks[critter.site],
                        TRAIL if world.death_ticks[critter.number] > simulator.tick else STARVED)
            frame = np.maximum(mark_grid, food_grid * np.uint8(FOOD))
            if self.has_pheromones:
                has_scent = world.get_grid_view(simulator.scent_end_ticks) > frame_tick
                frame[(frame == NOTHING) & has_scent] = SCENT
            for index in range(simulator.living_count):
                if world.death_ticks[world.critters[index].number] > frame_tick:
                    frame[divmod(world.critters[index].site, 2 * world.column_count)] = CRITTER
            frames.append(frame)
            food_counts.append(np.count_nonzero(food_grid))
        return np.array(frames), np.array(food_counts)
