# The contract of an evaluator: the compiled part of a problem, which scores genomes.
#
# Every island has its own evaluator, which may therefore hold scratch buffers. It is not saved in
# checkpoints, so a result may depend only on the genome and on the individual's `case_seed`, `id`
# and `threshold`. The caller owns all memory passed to a method, and it is valid for that call
# only.

# A subclass sets the read-only attributes in its constructor, where 0 is the default of each, and
# overrides `score_genome` or `score_batch`.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from islands._native.core.population cimport (
    ABANDONED, FAILED, SCORED, SOLVED, Individual, Population)


cdef inline void set_score(Individual* individual, double score, bint solved) noexcept nogil:
    """Record a result, where higher is better. NaN or infinity marks the evaluation as failed."""
    if -INFINITY < score < INFINITY:
        individual.score = individual.reported_score = score
        individual.status = SOLVED if solved else SCORED
    else:
        individual.score = individual.reported_score = -INFINITY
        individual.status = FAILED


cdef inline void abandon_evaluation(Individual* individual) noexcept nogil:
    """Record that the score can reach neither the individual's `threshold` nor `best_score`."""
    individual.score = individual.reported_score = -INFINITY
    individual.status = ABANDONED


cdef class Evaluator:
    # An error row holds `case_count` per-case errors, for lexicase selection, and then
    # `objective_count` costs, for Pareto ranking. Lower is better in both.
    cdef readonly Py_ssize_t case_count
    cdef readonly Py_ssize_t objective_count
    # The score of the smallest step of progress, such as one correct cell, or 0 if there is none.
    # Annealing temperatures are multiples of it.
    cdef readonly double score_resolution
    # The approximate time of one evaluation, or 0 if unknown. It determines the length of an epoch,
    # so it must be computed from the settings and never measured.
    cdef readonly double estimated_nanoseconds
    # The search loop draws a new `case_seed` after this many evaluations. 0 if the cases are fixed.
    cdef readonly int64_t resample_interval
    # If not 0, the search loop validates its best individuals, and counts that as evaluations. The
    # reported score is then the mean score over the case seeds `validation_count` down to 1, and
    # solves the problem if it reaches `solving_score`. The evaluator itself must set
    # `reported_score` to -infinity, and must not set the status SOLVED.
    cdef readonly int64_t validation_count
    cdef readonly double solving_score
    # Whether `score_batch` needs whole batches, regardless of the count passed to `advance`.
    cdef readonly bint is_batched
    # The work done so far, in the problem's own unit, such as site-steps. Only for measurements.
    cdef public int64_t work_count
    # The evaluator appends the id of each individual that times out. The island logs and clears
    # them.
    cdef public list timed_out_ids
    # In a replay, the set of ids that must time out, in place of using the clock. Otherwise None.
    cdef public object forced_timeout_ids
    # During `score_genome`, the individual's trace. It holds the parent's until it is overwritten.
    cdef uint8_t* trace

    # Return an object, of a class that the genome kind defines, through which variation can inspect
    # errors on training cases. The evaluator owns it and keeps it alive. It must hold no state that
    # affects results. The default is NULL.
    cdef void* get_guide(self) noexcept nogil

    # Add the individual's score to `total`, and advance to the next validation seed. After the last
    # seed or a failure, set the mean as the score. Return whether a seed remains. Do not override.
    cdef int record_validation(self, Individual* individual, double* total) noexcept nogil

    # Evaluate `genome`, fill the error row `errors`, and call `set_score` or `abandon_evaluation`.
    # `best_score` is the island's best reported score. If the cases are resampled and
    # `validation_count` is 0, `reported_score` and SOLVED must come from fixed validation cases.
    # Those may be skipped for a score below `best_score`, by setting `reported_score` to -infinity.
    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil

    # Evaluate batch[start:stop] in order, and return the number of individuals evaluated. Unless
    # `is_batched`, stop after one that solves the problem. Returning fewer, even 0, hands control
    # back to the event loop, which calls again with the remainder. The default calls
    # `score_genome`.
    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil
