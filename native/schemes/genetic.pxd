# The contract for a search loop that extends the genetic algorithm. The rules of search_loop.pxd
# apply. To change how children are made, subclass `GenerationalLoop` and override
# `create_children`.

from libc.stdint cimport int32_t, uint8_t

from islands._native.core.population cimport Population
from islands._native.core.search_loop cimport SearchLoop
from islands._native.selection.methods cimport Selection
from islands._native.selection.order cimport SortEntry
from islands._native.selection.pareto cimport ParetoRanking

# How the factor on the kind's mutation rates changes: the values of `search.rates`.
cpdef enum RateSchedule:
    FIXED
    DECAYING
    ADAPTIVE
    EVOLVING


cdef class GeneticLoop(SearchLoop):
    # The Python scheme sets the public attributes before the first call of `advance`.
    cdef public Selection selection
    # The number of best individuals that only a fitter child can replace.
    cdef public Py_ssize_t elite_count
    cdef public double crossover_probability, mutation_probability
    # Whether a child results from either crossover or mutation, and never from both.
    cdef public bint has_exclusive_operators
    # How many of the two children of a crossover are kept: 1 or 2.
    cdef public Py_ssize_t children_per_mating
    cdef RateSchedule rate_schedule
    cdef double min_scale, max_scale, scale_decay
    # None if an individual's fitness is its score.
    cdef ParetoRanking pareto

    # Scratch memory, which is not saved. `buffers` owns the four arrays.
    cdef list buffers
    # One slot, for the second child of a crossover if it is discarded.
    cdef Population spare_child
    # These three have 2 * population.size items. A candidate is an individual being ranked: indices
    # below population.size are slots, and the challengers of `merge_best` follow them.
    cdef double* fitness
    cdef SortEntry* entries
    cdef int32_t* selected_slots
    # For each child, flags for the operators that produce it. A 0 follows the last.
    cdef uint8_t* operator_plans

    # Called when `entries` or the population has changed, for a subclass that caches their order.
    cdef void invalidate_order(self) noexcept nogil

    # Make source[slot] the candidate at `index`.
    cdef inline void set_candidate(self, Py_ssize_t index, Population source,
                                   Py_ssize_t slot) noexcept nogil

    # Make the population the candidates, and fill `fitness` for them.
    cdef void compute_fitness(self) noexcept nogil

    # Fill entries[:count] with the best candidates, best first, or if `sign` is -1 with the worst,
    # worst first. This consumes the candidates, so set them again before the next call.
    cdef inline void sort_candidates(self, int sign, Py_ssize_t count,
                                     Py_ssize_t challenger_count=0) noexcept nogil

    # Keep in `incumbents` the fittest of themselves and of the challengers in
    # selected_slots[:count]. `incumbents` has the size of the population.
    cdef void merge_best(self, Population incumbents, Population challengers,
                         Py_ssize_t count) noexcept nogil

    # Fill operator_plans[:count], and return the number of parents that they require.
    cdef Py_ssize_t plan_operators(self, Py_ssize_t count) noexcept nogil

    # Fill offspring[:count], and return 0. `fitness` is current when this is called.
    cdef int create_children(self, Py_ssize_t count) except -1 nogil

    # Apply `copy_parent`, and set the child's mutation scale.
    cdef inline void create_child(self, Py_ssize_t child, Py_ssize_t parent) noexcept nogil

    # Cross offspring[child] with population[mate], and create the second child if it is planned.
    cdef inline void apply_crossover(self, Py_ssize_t child, Py_ssize_t mate) noexcept nogil

    cdef inline double clamp_scale(self, double mutation_scale) noexcept nogil

    # Count `count` more children, and adapt the scale once per population.size children.
    cdef void adapt_mutation_scale(self, Py_ssize_t count) noexcept nogil


cdef class GenerationalLoop(GeneticLoop):
    # Whether the elite are rescored with every batch, because a score depends on the whole batch.
    cdef public bint rescores_elite
