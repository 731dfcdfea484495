"""Scores programs on training, validation and held-out fitness cases."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from islands._native.core.evaluator cimport abandon_evaluation, set_score
from islands._native.core.population cimport SCORED, SOLVED, Individual, Population
from islands._native.core.random cimport seed_rng


cdef class CaseEvaluator(Evaluator):
    """The base class of evaluators that generate their own fitness cases.

    Args:
        interpreter: Runs the programs.
        set_sizes: The numbers of training, validation and held-out cases.
        resample_interval: The evaluations between new training sets, or 0 for a fixed set.
        needs_case_errors: Whether to report an error for each training case.
        estimated_nanoseconds: The cost of an evaluation without the user's primitives.
    """

    def __init__(self, TreeInterpreter interpreter, set_sizes, resample_interval,
                 bint needs_case_errors, double estimated_nanoseconds):
        self.interpreter = interpreter
        self.set_sizes[TRAINING], self.set_sizes[VALIDATION], self.set_sizes[HELD_OUT] = set_sizes
        self.resample_interval = resample_interval
        self.case_count = self.set_sizes[TRAINING] * needs_case_errors
        self.estimated_nanoseconds = 0 if interpreter.callables else estimated_nanoseconds

    cdef void generate_cases(self, int case_set, Rng* rng) noexcept nogil:
        pass

    cdef CaseResult run_cases(self, const Node* program, int case_set, double* errors,
                              double min_score) noexcept nogil:
        return CaseResult(-INFINITY, False, False)

    cdef void prepare_cases(self, int case_set, uint64_t seed) noexcept nogil:
        cdef Rng rng
        if not self.is_generated[case_set] or self.seeds[case_set] != seed:
            seed_rng(&rng, seed, case_set)
            self.generate_cases(case_set, &rng)
            self.is_generated[case_set], self.seeds[case_set] = True, seed

    cdef CaseResult run_fixed_cases(self, const Node* program, int case_set) noexcept nogil:
        self.prepare_cases(case_set, 0)
        return self.run_cases(program, case_set, NULL, -INFINITY)

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        cdef Py_ssize_t scored_count = Evaluator.score_batch(self, batch, start, stop, best_score)
        if self.interpreter.pending_error is not None:
            with gil:
                self.interpreter.raise_pending_error()
        return scored_count

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef const Node* program = <const Node*>genome
        cdef Py_ssize_t case
        self.prepare_cases(TRAINING, individual.case_seed if self.resample_interval else 0)
        cdef CaseResult result = self.run_cases(
            program, TRAINING, errors if self.case_count else NULL,
            min(individual.threshold, best_score))
        set_score(individual, result.score, result.is_solved)
        if individual.score == -INFINITY:
            for case in range(self.case_count):
                errors[case] = INFINITY
        if result.is_abandoned:
            abandon_evaluation(individual)
        elif self.set_sizes[VALIDATION]:
            # Only a candidate for the island's best individual is validated.
            individual.reported_score = -INFINITY
            if individual.score >= best_score or result.is_solved:
                result = self.run_fixed_cases(program, VALIDATION)
                if result.score > -INFINITY:
                    individual.reported_score = result.score
                if individual.score > -INFINITY:
                    individual.status = SOLVED if result.is_solved else SCORED

    def evaluate_held_out(self, bytes genome):
        """Return the held-out score: -infinity for a failure, and None if the set is empty."""
        if not self.set_sizes[HELD_OUT]:
            return None
        score = self.run_fixed_cases(<const Node*><const char*>genome, HELD_OUT).score
        self.interpreter.raise_pending_error()
        return score if score > -INFINITY else -INFINITY

    def solves_held_out(self, bytes genome):
        """Return whether `genome` solves every held-out case."""
        return self.run_fixed_cases(<const Node*><const char*>genome, HELD_OUT).is_solved
