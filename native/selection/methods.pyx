"""Parent selection on a scalar fitness: tournament, rank, roulette, or a Python function."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from islands._native.core.random cimport (
    Random, draw_below, draw_bernoulli, draw_uint64, draw_uniform)
from islands._native.selection.order cimport SortEntry, allocate_buffer, get_address, sort_prefix

import numpy as np

# How roulette selection converts fitness to a weight: the values of `search.scaling`.
cpdef enum Scaling:
    NONE
    WINDOWING
    EXPONENTIAL
    LINEAR
    NORMALISATION
    ADJUSTED


cdef class Selection:
    cdef int select_parents(self, Population population, const double* fitness,
                            int32_t* selected_slots, Py_ssize_t count, Rng* rng) except -1 nogil:
        with gil:
            raise NotImplementedError

    def sample_parents(self, Population population, Py_ssize_t count, Random random):
        """Return an array of `count` selected slots, using the population's scores as fitness."""
        scores, slots = population.records["score"].copy(), np.zeros(count, np.int32)
        self.select_parents(population, <double*>get_address(scores), <int32_t*>get_address(slots),
                            count, &random.rng)
        return slots


cdef class TournamentSelection(Selection):
    """Selects the fittest of `tournament_size` individuals drawn with replacement."""

    cdef Py_ssize_t tournament_size

    def __init__(self, Py_ssize_t tournament_size):
        self.tournament_size = tournament_size

    cdef int select_parents(self, Population population, const double* fitness,
                            int32_t* selected_slots, Py_ssize_t count, Rng* rng) except -1 nogil:
        cdef Py_ssize_t index, size = population.size
        cdef int32_t winner, challenger
        # A local copy stays in registers.
        cdef Rng local_rng = rng[0]
        for index in range(count):
            winner = draw_below(&local_rng, size)
            for _ in range(self.tournament_size - 1):
                challenger = draw_below(&local_rng, size)
                # A branchless conditional assignment, since the comparison is unpredictable.
                winner ^= (winner ^ challenger) & -<int32_t>(fitness[challenger] > fitness[winner])
            selected_slots[index] = winner
        rng[0] = local_rng
        return 0


cdef class RankSelection(Selection):
    """Baker's linear ranking: the best is selected `pressure` times as often as the median.

    The better of two distinct individuals has a pressure of 2, and a uniform choice has 1.
    Mixing the two gives any pressure between, needs no sorting, and treats equal scores equally.
    """

    cdef double pressure

    def __init__(self, double pressure):
        self.pressure = pressure

    cdef int select_parents(self, Population population, const double* fitness,
                            int32_t* selected_slots, Py_ssize_t count, Rng* rng) except -1 nogil:
        cdef Py_ssize_t index, winner, challenger
        for index in range(count):
            winner = draw_below(rng, population.size)
            if population.size > 1 and draw_bernoulli(rng, self.pressure - 1):
                challenger = draw_below(rng, population.size - 1)
                challenger += challenger >= winner
                if fitness[challenger] > fitness[winner]:
                    winner = challenger
            selected_slots[index] = winner
        return 0


cdef class RouletteSelection(Selection):
    """Selects each individual with a probability proportional to its weight.

    Args:
        size: The population size.
        scaling: How fitness is converted to a weight.
        slope, intercept: The coefficients of LINEAR scaling.
    """

    cdef Scaling scaling
    cdef double slope, intercept
    cdef Py_ssize_t size
    cdef list buffers
    cdef double* weights
    cdef SortEntry* entries

    def __init__(self, Py_ssize_t size, Scaling scaling, double slope, double intercept):
        self.size, self.scaling, self.slope, self.intercept = size, scaling, slope, intercept
        self.buffers = []
        self.weights = <double*>allocate_buffer(self.buffers, size, sizeof(double))
        self.entries = <SortEntry*>allocate_buffer(self.buffers, size, sizeof(SortEntry))

    def compute_weights(self, scores):
        """Return the weight of each of `size` scores."""
        fitness = np.array(scores, float).reshape(self.size)
        self.fill_weights(<double*>get_address(fitness))
        return [self.weights[slot] for slot in range(self.size)]

    cdef void fill_weights(self, const double* fitness) noexcept nogil:
        cdef double weight, best = 0, worst = INFINITY, offset = 0
        cdef Py_ssize_t slot
        if self.scaling == NORMALISATION:
            self.fill_rank_weights(fitness)
            return
        for slot in range(self.size):
            if fitness[slot] > -INFINITY:
                best, worst = max(best, fitness[slot]), min(worst, fitness[slot])
        # Weights cannot be negative, but fitness is whenever a positive cost is minimised.
        if self.scaling == WINDOWING or worst < 0:
            offset = worst
        for slot in range(self.size):
            weight = min(fitness[slot] - offset, DBL_MAX)
            if fitness[slot] == -INFINITY:
                weight = 0
            elif self.scaling == EXPONENTIAL:
                weight = sqrt(weight + 1)
            elif self.scaling == LINEAR:
                weight = min(max(self.slope * weight + self.intercept, 0), DBL_MAX)
            elif self.scaling == ADJUSTED:
                weight = 1 / (1 + (best - fitness[slot]))
            self.weights[slot] = weight

    cdef void fill_rank_weights(self, const double* fitness) noexcept nogil:
        """Give the worst 10, the next 20, and so on. Tied individuals get their mean weight."""
        cdef Py_ssize_t slot, rank, tie_start = 0, tie_stop = 0
        cdef SortEntry* entries = self.entries
        for slot in range(self.size):
            entries[slot] = SortEntry(fitness[slot], 0, slot)
        sort_prefix(entries, self.size, self.size)
        for rank in range(self.size):
            if rank == tie_stop:
                tie_start = rank
                while tie_stop < self.size and entries[tie_stop].key == entries[tie_start].key:
                    tie_stop += 1
            self.weights[entries[rank].index] = (
                5 * (2 * self.size - tie_start - tie_stop + 1) * (entries[rank].key > -INFINITY))

    cdef int select_parents(self, Population population, const double* fitness,
                            int32_t* selected_slots, Py_ssize_t count, Rng* rng) except -1 nogil:
        cdef double total = 0, max_weight = 0, target
        # The cumulative sums overwrite the weights.
        cdef double* cumulative = self.weights
        cdef bint all_failed = True
        cdef Py_ssize_t index, slot, length
        self.fill_weights(fitness)
        for slot in range(self.size):
            max_weight = max(max_weight, self.weights[slot])
            all_failed &= fitness[slot] == -INFINITY
        for slot in range(self.size):
            if max_weight:
                # Dividing keeps the sum finite.
                total += self.weights[slot] / max_weight
            else:
                total += all_failed or fitness[slot] > -INFINITY
            cumulative[slot] = total
        for index in range(count):
            target = (1 - draw_uniform(rng)) * total
            # A branchless binary search for the first sum that reaches the target.
            slot, length = 0, self.size
            while length > 1:
                slot += (length // 2) * (cumulative[slot + length // 2 - 1] < target)
                length -= length // 2
            selected_slots[index] = slot
        return 0


cdef class CallbackSelection(Selection):
    """Calls `function(population, count, seed)`, which must return `count` valid slots."""

    cdef object function

    def __init__(self, function):
        self.function = function

    cdef int select_parents(self, Population population, const double* fitness,
                            int32_t* selected_slots, Py_ssize_t count, Rng* rng) except -1 nogil:
        cdef uint64_t seed = draw_uint64(rng)
        with gil:
            slots = np.ascontiguousarray(self.function(population, count, seed), np.int32)
            memcpy(selected_slots, get_address(slots), count * sizeof(int32_t))
        return 0
