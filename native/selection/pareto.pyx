"""Pareto ranking: non-dominated fronts, and the crowding distance within each."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

from islands._native.selection.order cimport allocate_buffer, get_address, sort_prefix

import numpy as np

# Costs are clipped to this magnitude, so that their differences are finite.
cdef double MAX_COST = DBL_MAX / 2


@cython.final
cdef class ParetoRanking:
    """Ranks up to `capacity` candidates by `objective_count` costs, where lower is better."""

    def __init__(self, Py_ssize_t capacity, Py_ssize_t objective_count):
        self.objective_count = objective_count
        self.buffers = []
        self.cost_rows = <const double**>allocate_buffer(self.buffers, capacity, sizeof(double*))
        self.costs = <double*>allocate_buffer(self.buffers, capacity * objective_count,
                                              sizeof(double))
        self.crowding = <double*>allocate_buffer(self.buffers, capacity, sizeof(double))
        self.entries = <SortEntry*>allocate_buffer(self.buffers, capacity, sizeof(SortEntry))
        self.front_heads = <int32_t*>allocate_buffer(self.buffers, capacity, sizeof(int32_t))
        self.next_in_front = <int32_t*>allocate_buffer(self.buffers, capacity, sizeof(int32_t))

    cdef inline double get_cost(self, Py_ssize_t candidate, Py_ssize_t objective) noexcept nogil:
        return self.costs[candidate * self.objective_count + objective]

    cdef void compute_fitness(self, Py_ssize_t count, double* fitness) noexcept nogil:
        cdef Py_ssize_t index, candidate, front, low, high, front_count = 0
        for candidate in range(count):
            fitness[candidate] = -INFINITY
        # In lexicographic order no candidate is dominated by a later one, so a binary search of the
        # fronts built so far finds each candidate's final front.
        for index in range(self.sort_by_costs(count)):
            candidate, low, high = self.entries[index].index, 0, front_count
            while low < high:
                front = (low + high) // 2
                if self.is_dominated(candidate, front):
                    low = front + 1
                else:
                    high = front
            self.next_in_front[candidate] = self.front_heads[low] if low < front_count else -1
            self.front_heads[low] = candidate
            front_count = max(front_count, low + 1)
        for front in range(front_count):
            self.measure_crowding(front)
            candidate = self.front_heads[front]
            while candidate >= 0:
                fitness[candidate] = 0.5 - 0.5 / (1 + self.crowding[candidate]) - front
                candidate = self.next_in_front[candidate]

    cdef Py_ssize_t sort_by_costs(self, Py_ssize_t count) noexcept nogil:
        """Sort the candidates that have not failed into `entries`, and return their number."""
        cdef Py_ssize_t candidate, objective, entry_count = 0
        cdef double cost
        for candidate in range(count):
            if self.cost_rows[candidate] != NULL:
                for objective in range(self.objective_count):
                    cost = self.cost_rows[candidate][objective]
                    self.costs[candidate * self.objective_count + objective] = (
                        max(cost, -MAX_COST) if cost < MAX_COST else MAX_COST)
                self.entries[entry_count] = SortEntry(0, 0, candidate)
                entry_count += 1
        self.sort_by_objective(self.entries, entry_count, 0)
        return entry_count

    cdef void sort_by_objective(self, SortEntry* entries, Py_ssize_t count,
                                Py_ssize_t objective) noexcept nogil:
        """Sort lexicographically by the costs from `objective` on."""
        cdef Py_ssize_t index, start = 0
        if count < 2 or objective == self.objective_count:
            return
        for index in range(count):
            entries[index].key = -self.get_cost(entries[index].index, objective)
        sort_prefix(entries, count, count)
        for index in range(1, count + 1):
            if index == count or entries[index].key != entries[start].key:
                self.sort_by_objective(entries + start, index - start, objective + 1)
                start = index

    cdef bint is_dominated(self, Py_ssize_t candidate, Py_ssize_t front) noexcept nogil:
        cdef Py_ssize_t objective, other = self.front_heads[front]
        cdef bint is_better, is_worse
        while other >= 0:
            is_better = is_worse = False
            for objective in range(self.objective_count):
                is_better |= self.get_cost(other, objective) < self.get_cost(candidate, objective)
                is_worse |= self.get_cost(other, objective) > self.get_cost(candidate, objective)
            # With two objectives, only the front's latest candidate can dominate.
            if not is_worse or self.objective_count == 2:
                return is_better and not is_worse
            other = self.next_in_front[other]
        return False

    cdef void measure_crowding(self, Py_ssize_t front) noexcept nogil:
        cdef Py_ssize_t index, objective, count = 0, other = self.front_heads[front]
        cdef SortEntry* entries = self.entries
        cdef double extent
        while other >= 0:
            self.crowding[other] = 0
            entries[count] = SortEntry(0, 0, other)
            count += 1
            other = self.next_in_front[other]
        for objective in range(self.objective_count):
            for index in range(count):
                entries[index].key = self.get_cost(entries[index].index, objective)
            sort_prefix(entries, count, count)
            extent = entries[0].key - entries[count - 1].key
            if extent:
                self.crowding[entries[0].index] = INFINITY
                self.crowding[entries[count - 1].index] = INFINITY
                for index in range(1, count - 1):
                    self.crowding[entries[index].index] += (
                        entries[index - 1].key - entries[index + 1].key) / extent


def compute_pareto_fitness(costs):
    """Return the fitness of each row of `costs`, of shape (candidate count, objective count)."""
    costs = np.ascontiguousarray(costs, float)
    fitness = np.empty(len(costs))
    cdef ParetoRanking pareto = ParetoRanking(*costs.shape)
    cdef Py_ssize_t row
    for row in range(len(costs)):
        pareto.cost_rows[row] = <double*>get_address(costs) + row * pareto.objective_count
    pareto.compute_fitness(len(costs), <double*>get_address(fitness))
    return fitness
