# Pareto ranking for several objectives, as in NSGA-II. All arrays are scratch memory, owned by
# `buffers`, for as many candidates as the constructor's `capacity`.

from libc.stdint cimport int32_t

from islands._native.selection.order cimport SortEntry


cdef class ParetoRanking:
    cdef Py_ssize_t objective_count
    cdef list buffers
    # The caller sets a pointer to each candidate's costs, or NULL if its evaluation failed.
    cdef const double** cost_rows
    # A finite copy of those costs, with the shape (capacity, objective_count).
    cdef double* costs
    cdef double* crowding
    cdef SortEntry* entries
    # Each front is a linked list that starts at its latest candidate and ends with -1.
    cdef int32_t* front_heads
    cdef int32_t* next_in_front

    # Fill fitness[:count] with minus the index of each candidate's front, plus up to 0.5 for its
    # crowding distance. A failed candidate gets -infinity.
    cdef void compute_fitness(self, Py_ssize_t count, double* fitness) noexcept nogil

    # The steps of `compute_fitness`.
    cdef Py_ssize_t sort_by_costs(self, Py_ssize_t count) noexcept nogil
    cdef void sort_by_objective(self, SortEntry* entries, Py_ssize_t count,
                                Py_ssize_t objective) noexcept nogil
    cdef bint is_dominated(self, Py_ssize_t candidate, Py_ssize_t front) noexcept nogil
    cdef void measure_crowding(self, Py_ssize_t front) noexcept nogil
    cdef double get_cost(self, Py_ssize_t candidate, Py_ssize_t objective) noexcept nogil
