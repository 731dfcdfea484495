"""Lexicase selection: filters the candidates by one case after another, in a random order.

Individuals with identical errors form a group, and filtering operates on groups. The distribution
is the same as without grouping, but duplicates cost no time.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcmp, memcpy

from islands._native.core.population cimport Population
from islands._native.core.random cimport Rng, draw_below
from islands._native.selection.methods cimport Selection
from islands._native.selection.order cimport allocate_buffer


cdef inline uint64_t hash_errors(const double* errors, Py_ssize_t count) noexcept nogil:
    cdef uint64_t word, total = 0
    cdef Py_ssize_t index
    for index in range(count):
        memcpy(&word, &errors[index], sizeof(word))
        # Small integers differ only in the high bits of a double, so those are folded down.
        word = (word ^ (word >> 32) ^ <uint64_t>index) * 0x9E3779B97F4A7C15ULL
        total += word ^ (word >> 29)
    return (total * 0xD6E8FEB86659FD93ULL) >> 32


cdef double select_nth(double* values, Py_ssize_t size, Py_ssize_t n) noexcept nogil:
    """Return the value of rank `n`, by quickselect. Afterwards none of values[:n] exceeds it."""
    cdef Py_ssize_t low = 0, high = size - 1, left, right
    cdef double pivot
    while low < high:
        pivot, left, right = values[(low + high) // 2], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < n:
            low = left
        if n < left:
            high = right
    return values[n]


cdef double compute_median(double* values, Py_ssize_t size) noexcept nogil:
    """Return the median of `values`, which are reordered."""
    cdef double upper = select_nth(values, size, size // 2)
    cdef double lower = upper if size % 2 else values[0]
    cdef Py_ssize_t index
    for index in range(size // 2):
        lower = max(lower, values[index])
    return lower / 2 + upper / 2


cdef class LexicaseSelection(Selection):
    """Selects by per-case errors. Failed individuals are selected only if all have failed.

    Args:
        size: The population size.
        case_count: The number of cases.
        epsilon: A candidate passes a case if its error is within this of the lowest. If None, each
            case uses the median absolute deviation of its errors.
    """

    cdef Py_ssize_t size, case_count, group_count, bucket_count
    cdef double epsilon
    cdef bint has_automatic_epsilon
    cdef list buffers
    # The slots of a group are grouped_slots[group_starts[group]:][:group_sizes[group]].
    cdef int32_t* grouped_slots
    cdef int32_t* group_starts
    cdef int32_t* group_sizes
    # One slot of each group.
    cdef int32_t* representatives
    cdef int32_t* group_by_slot
    # A hash table of groups with linear probing. -1 marks an empty bucket.
    cdef int32_t* buckets
    # The groups that remain in the current selection.
    cdef int32_t* candidates
    cdef int32_t* case_order
    # For each case, its errors by group and its epsilon. Both are computed on first use, and a
    # negative epsilon marks a case that has not been used yet.
    cdef double* case_errors
    cdef double* case_epsilons
    cdef double* scratch

    def __init__(self, Py_ssize_t size, Py_ssize_t case_count, epsilon):
        self.size, self.case_count = size, case_count
        self.has_automatic_epsilon, self.epsilon = epsilon is None, epsilon or 0
        self.bucket_count = 2 << int(size).bit_length()
        self.buffers = []
        self.grouped_slots = self.allocate_indices(size)
        self.group_starts = self.allocate_indices(size)
        self.group_sizes = self.allocate_indices(size)
        self.representatives = self.allocate_indices(size)
        self.group_by_slot = self.allocate_indices(size)
        self.buckets = self.allocate_indices(self.bucket_count)
        self.candidates = self.allocate_indices(size)
        self.case_order = self.allocate_indices(case_count)
        self.case_errors = <double*>allocate_buffer(self.buffers, size * case_count, sizeof(double))
        self.case_epsilons = <double*>allocate_buffer(self.buffers, case_count, sizeof(double))
        self.scratch = <double*>allocate_buffer(self.buffers, size, sizeof(double))

    cdef int32_t* allocate_indices(self, Py_ssize_t count) except NULL:
        return <int32_t*>allocate_buffer(self.buffers, count, sizeof(int32_t))

    cdef void build_groups(self, Population population, const double* fitness) noexcept nogil:
        """Group the individuals that have not failed by their errors."""
        cdef Py_ssize_t slot, bucket, group, end = 0
        cdef const double* errors
        self.group_count = 0
        for bucket in range(self.bucket_count):
            self.buckets[bucket] = -1
        for slot in range(self.size):
            if fitness[slot] == -INFINITY:
                continue
            errors = population.get_errors(slot)
            bucket = hash_errors(errors, self.case_count) & (self.bucket_count - 1)
            while self.buckets[bucket] >= 0 and memcmp(
                    errors, population.get_errors(self.representatives[self.buckets[bucket]]),
                    self.case_count * sizeof(double)):
                bucket = (bucket + 1) & (self.bucket_count - 1)
            if self.buckets[bucket] < 0:
                self.buckets[bucket] = self.group_count
                self.representatives[self.group_count] = slot
                self.group_sizes[self.group_count] = 0
                self.group_count += 1
            self.group_by_slot[slot] = self.buckets[bucket]
            self.group_sizes[self.group_by_slot[slot]] += 1
        # A counting sort of the slots by group.
        for group in range(self.group_count):
            end += self.group_sizes[group]
            self.group_starts[group] = end
        for slot in range(self.size):
            if fitness[slot] > -INFINITY:
                group = self.group_by_slot[slot]
                self.group_starts[group] -= 1
                self.grouped_slots[self.group_starts[group]] = slot

    cdef const double* load_case(self, Population population, Py_ssize_t case) noexcept nogil:
        """Return a case's errors by group, with infinity for NaN, and set its epsilon."""
        cdef double* errors = self.case_errors + case * self.group_count
        cdef double error
        cdef Py_ssize_t group
        if self.case_epsilons[case] < 0:
            for group in range(self.group_count):
                error = population.get_errors(self.representatives[group])[case]
                errors[group] = error if error == error else INFINITY
            self.case_epsilons[case] = (
                self.compute_deviation(errors) if self.has_automatic_epsilon else self.epsilon)
        return errors

    cdef double compute_deviation(self, const double* errors) noexcept nogil:
        """Return the median absolute deviation of the finite errors, over individuals."""
        cdef Py_ssize_t group, index, count = 0
        cdef double median
        for group in range(self.group_count):
            if fabs(errors[group]) < INFINITY:
                for _ in range(self.group_sizes[group]):
                    self.scratch[count] = errors[group]
                    count += 1
        if not count:
            return 0
        median = compute_median(self.scratch, count)
        for index in range(count):
            self.scratch[index] = fabs(self.scratch[index] - median)
        return compute_median(self.scratch, count)

    cdef Py_ssize_t filter_candidates(self, Population population, Py_ssize_t case,
                                      Py_ssize_t candidate_count) noexcept nogil:
        """Keep the candidates that pass `case`, and return their number."""
        cdef const double* errors = self.load_case(population, case)
        cdef int32_t* candidates = self.candidates
        cdef double limit = INFINITY
        cdef Py_ssize_t index, kept_count = 0
        for index in range(candidate_count):
            limit = min(limit, errors[candidates[index]])
        limit = max(limit, limit + self.case_epsilons[case])
        for index in range(candidate_count):
            candidates[kept_count] = candidates[index]
            kept_count += errors[candidates[index]] <= limit
        return kept_count

    cdef int32_t draw_slot(self, Py_ssize_t candidate_count, Rng* rng) noexcept nogil:
        """Return a slot drawn uniformly from all individuals in the candidate groups."""
        cdef Py_ssize_t index, offset, total = 0
        for index in range(candidate_count):
            total += self.group_sizes[self.candidates[index]]
        offset, index = draw_below(rng, total), 0
        while offset >= self.group_sizes[self.candidates[index]]:
            offset -= self.group_sizes[self.candidates[index]]
            index += 1
        return self.grouped_slots[self.group_starts[self.candidates[index]] + offset]

    cdef int select_parents(self, Population population, const double* fitness,
                            int32_t* selected_slots, Py_ssize_t count, Rng* rng) except -1 nogil:
        cdef Py_ssize_t index, group, case, step, other, candidate_count
        cdef int32_t* order = self.case_order
        self.build_groups(population, fitness)
        for case in range(self.case_count):
            order[case], self.case_epsilons[case] = case, -1
        for index in range(count):
            for group in range(self.group_count):
                self.candidates[group] = group
            candidate_count, step = self.group_count, 0
            while candidate_count > 1 and step < self.case_count:
                # One step of a Fisher-Yates shuffle, so only the cases that are used get drawn.
                other = step + draw_below(rng, self.case_count - step)
                order[step], order[other] = order[other], order[step]
                candidate_count = self.filter_candidates(population, order[step], candidate_count)
                step += 1
            if candidate_count:
                selected_slots[index] = self.draw_slot(candidate_count, rng)
            else:
                selected_slots[index] = draw_below(rng, self.size)
        return 0
