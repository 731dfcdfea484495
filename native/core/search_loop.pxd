# The contract of a search loop: the compiled part of a scheme, which runs on one island.
#
# The loop repeats three steps: generate a batch of offspring, evaluate it, and select survivors. A
# subclass overrides `generate_offspring` and `select_survivors`, and must observe three rules.
# 1. All state that affects results is in `algorithm_state` or in the populations. The base class
#    saves, restores and digests those. Any other attribute is a constant or can be recomputed.
# 2. All random numbers come from `counters.rng`.
# 3. `advance` may return in the middle of a batch, and the island may then replace individuals.
# The state after n evaluations is then the same however they were divided among calls of `advance`.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from islands._native.core.evaluator cimport Evaluator
from islands._native.core.kind cimport MAX_OPERATORS, Kind, VariationContext
from islands._native.core.population cimport Individual, Population
from islands._native.core.random cimport Rng

cdef enum:
    # The capacity of the ring buffer of received donors.
    DONOR_POOL_SIZE = 64

# The base class's state. Its bytes are digested and stored in checkpoints, so it has no padding and
# its layout must not change. A subclass uses `rng`, and only reads the rest, except `has_unscored`.
ctypedef struct SearchCounters:
    Rng rng
    int64_t evaluation_count
    int64_t failure_count
    # The latest ids given to an individual and to a gene.
    int64_t last_id
    int64_t last_gene_id
    # The current batch is offspring[:batch_size], of which the first `scored_count` are evaluated.
    # Both are 0 between batches.
    int64_t batch_size
    int64_t scored_count
    # Whether the batch consists of copies of the population's unscored individuals.
    int64_t is_rescoring
    # Set this after putting an unscored individual into the population, to have it evaluated.
    int64_t has_unscored
    int64_t received_donor_count
    # The seed of the current cases, and the evaluation count at which it was drawn.
    uint64_t case_seed
    int64_t last_resample_at
    # Whether the batch is one individual under validation, and the sum of its scores so far.
    int64_t is_validating
    double validation_total
    int64_t last_validated_id
    # The evaluation count before which no validation starts.
    int64_t next_validation_at
    # For each operator, the children that it produced, and those that scored above their parent.
    # `SearchState` reads these two arrays from the end of the struct.
    int64_t application_counts[MAX_OPERATORS]
    int64_t improvement_counts[MAX_OPERATORS]


cdef class SearchLoop:
    cdef readonly Kind kind
    cdef readonly Evaluator evaluator
    # A subclass may swap `population` and `offspring` in `select_survivors` if their sizes are
    # equal, so do not keep a pointer into either from one batch to the next.
    cdef readonly Population population
    cdef readonly Population offspring
    # One slot, with a copy of the best individual so far: solved, or else by `reported_score`.
    cdef readonly Population best_individual
    # A float64 array for the subclass's state, initially zero, and a pointer to its data.
    cdef readonly object algorithm_state
    cdef double* state_values
    cdef SearchCounters counters
    # Pass this to the kind's methods. It points into `counters` and `donor_pool`.
    cdef VariationContext context
    cdef object donor_pool
    # Whether to stop evaluating once the best individual solves the problem.
    cdef public bint halts_when_solved
    # A row (id, best ancestor's id, evaluation count, reported score, operators, solved) for each
    # new best individual. The island logs and clears it.
    cdef public list improvements
    # If not None, a row (id, parent's id, evaluation count, score, reported score, operators) is
    # appended for each evaluation.
    cdef public list evaluation_log
    # If not None, a function (genome: bytes, seed: int) -> bytes that replaces `kind.vary_genome`.
    cdef public object variation_operator

    # Methods that a subclass overrides

    # Write a batch of unscored individuals to the start of `offspring`, and return its size, from 1
    # to `offspring.size`. The whole population is scored when this is called.
    cdef Py_ssize_t generate_offspring(self) except -1 nogil

    # Update the population from the evaluated batch, offspring[:count], and return 0. Migrants may
    # have replaced parents since `generate_offspring`, and may be unscored.
    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil

    # Called when the cases have been resampled. The default has the whole population rescored.
    cdef void invalidate_scores(self) noexcept nogil

    # Methods that a subclass calls

    # Copy population[parent] to offspring[child], apply `assign_id`, and return the child's record.
    cdef Individual* copy_parent(self, Py_ssize_t child, Py_ssize_t parent) noexcept nogil

    # Overwrite target[slot] with a random, unscored individual.
    cdef void create_individual(self, Population target, Py_ssize_t slot) noexcept nogil

    # Vary target[slot] in place at its own `mutation_scale`, and add to its mask of operators.
    cdef int vary_individual(self, Population target, Py_ssize_t slot) except -1 nogil

    # Turn a copy of a parent's record into that of its unscored child, with a new id.
    cdef void assign_id(self, Individual* individual) noexcept nogil

    # The steps of `advance`. A subclass that overrides one must call the base class's.

    # Unless a batch is in progress, start a validation, a rescoring, or a batch of offspring.
    cdef int prepare_batch(self) except -1 nogil

    # Start validating the individual with the highest score, unless it is too early or that one was
    # the last to be validated. Return whether a validation started.
    cdef bint start_validation(self) noexcept nogil

    # Process the result for one validation seed.
    cdef int record_validation(self) except -1 nogil

    # Update the counters, the logs and `best_individual` for offspring[child]. Do not override.
    cdef int record_result(self, Py_ssize_t child) except -1 nogil

    # Copy a rescored batch back into the population, or pass offspring to `select_survivors`.
    cdef int finish_batch(self) except -1 nogil

    # Return whether `halts_when_solved` is set and the problem is solved.
    cdef bint should_halt(self) noexcept nogil
