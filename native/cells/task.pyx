"""Scores a genome on cases: each sets up cells and sources, and expects colours at some sites."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int16_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from islands._native.cells.examples cimport ExampleResult, ExampleSet
from islands._native.cells.genome cimport MAX_COLOURS, MAX_MESSAGES, Genome
from islands._native.cells.grid cimport MAX_LANES, CellGrid
from islands._native.cells.sampling cimport (
    SAMPLE_COUNT, CellSampler, Trace, finish_sampling, plan_samples, start_sampling,
    take_due_samples,
)
from islands._native.core.evaluator cimport Evaluator, abandon_evaluation, set_score
from islands._native.core.population cimport Individual, Population
from islands._native.core.random cimport draw_below

import numpy as np

# The planes of a batch.
cdef enum:
    INITIAL_COLOURS, TARGET, FIRST_SOURCE


cdef inline void add_errors(CellGrid grid, const int16_t* target, int16_t min_colour,
                            int16_t max_colour, double* error_counts) noexcept nogil:
    """Add to each case's count its sites that expect a colour in a range, and lack it.

    The grid's case count must divide MAX_LANES.
    """
    cdef const int16_t* colours = grid.planes.colours
    cdef uint16_t counts[MAX_LANES]
    cdef Py_ssize_t lane, start = 0
    cdef int16_t expected
    for lane in range(MAX_LANES):
        counts[lane] = 0
    while start < grid.site_count:
        for lane in range(MAX_LANES):
            expected = target[start + lane]
            counts[lane] += ((colours[start + lane] != expected) & (expected >= min_colour)
                             & (expected <= max_colour))
        start += MAX_LANES
    for lane in range(MAX_LANES):
        error_counts[lane & grid.case_count - 1] += counts[lane]


cdef class CaseBatches:
    """Cases, packed in batches that each fill a grid."""

    cdef object memory
    cdef const int16_t* planes
    cdef Py_ssize_t case_count, plane_stride, batch_stride
    cdef int source_count
    cdef int messages[MAX_MESSAGES]
    cdef bint is_confined
    cdef double first_weight, other_weight, failure_weight, total_weight, abandon_margin

    def __init__(self, cases, CellGrid grid):
        arrays = [cases.cells, cases.targets, *cases.sources.values()]
        self.case_count = len(cases.targets)
        batch_count = (self.case_count + grid.case_count - 1) // grid.case_count
        self.plane_stride = grid.plane_length
        self.batch_stride = len(arrays) * self.plane_stride
        self.memory = np.zeros((batch_count, len(arrays), self.plane_stride), np.int16)
        self.planes = <int16_t*><size_t>self.memory.ctypes.data
        # Lanes beyond the last case stay empty, and expect nothing.
        lanes = np.zeros((batch_count * grid.case_count, grid.row_count, grid.column_count),
                         np.int16)
        for index, array in enumerate(arrays):
            lanes[:self.case_count] = array
            self.memory[:, index, :grid.site_count] = lanes.reshape(
                batch_count, grid.case_count, -1).swapaxes(1, 2).reshape(batch_count, -1)
        for message in cases.sources:
            self.messages[self.source_count] = message
            self.source_count += 1
        self.is_confined, self.abandon_margin = cases.is_confined, cases.abandon_margin
        self.first_weight, self.other_weight, self.failure_weight, self.total_weight = cases.weights


cdef class TaskEvaluator(Evaluator):
    cdef CellGrid grid
    cdef Py_ssize_t step_count, hold
    cdef object draw_cases
    cdef list validation_batches
    cdef CaseBatches training_batches, batches
    cdef uint64_t training_seed, loaded_seed
    cdef CellSampler sampler
    cdef bint takes_samples
    # The first case of the batch in which cells are sampled, or -1.
    cdef Py_ssize_t sampled_case

    def __init__(self, CellGrid grid, Py_ssize_t step_count, Py_ssize_t hold, draw_cases,
                 double score_resolution, resample_interval, validation_count, bint keeps_errors,
                 bint takes_samples):
        """`draw_cases(seed)` gives validation cases for seeds from 1 to `validation_count`."""
        self.grid, self.step_count, self.hold, self.draw_cases = grid, step_count, hold, draw_cases
        self.score_resolution, self.resample_interval = score_resolution, resample_interval
        self.validation_count = validation_count
        self.solving_score, self.takes_samples = 1, takes_samples
        self.validation_batches = [None] * (validation_count + 1)
        self.training_seed = self.loaded_seed = validation_count + 1
        self.batches = self.training_batches = CaseBatches(draw_cases(self.training_seed), grid)
        # Samples need the inputs that no gene reads yet.
        grid.observed = sum(1 << self.batches.messages[index]
                            for index in range(self.batches.source_count))
        self.case_count = self.batches.case_count * keeps_errors
        # Most evaluations end early.
        self.estimated_nanoseconds = 500 + (0.2 * step_count * grid.row_count * grid.column_count
                                            * self.batches.case_count)

    cdef int load_cases(self, uint64_t case_seed) except -1 with gil:
        if case_seed <= <uint64_t>self.validation_count:
            if self.validation_batches[case_seed] is None:
                self.validation_batches[case_seed] = CaseBatches(self.draw_cases(case_seed),
                                                                 self.grid)
            self.batches = self.validation_batches[case_seed]
        else:
            if case_seed != self.training_seed:
                self.training_batches = CaseBatches(self.draw_cases(case_seed), self.grid)
                self.training_seed = case_seed
            self.batches = self.training_batches
        self.loaded_seed = case_seed
        return 0

    cdef Py_ssize_t score_batch(self, Population offspring, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        # A batch of offspring shares one case seed.
        if self.validation_count and offspring.individuals[start].case_seed != self.loaded_seed:
            self.load_cases(offspring.individuals[start].case_seed)
        return Evaluator.score_batch(self, offspring, start, stop, best_score)

    cdef void initialize_grid(self, CaseBatches batches, const int16_t* batch) noexcept nogil:
        cdef int16_t* habitable = self.grid.habitable
        cdef Py_ssize_t site, site_count = self.grid.site_count
        cdef int index
        self.grid.restart(0)
        self.grid.place_cells(batch)
        if batches.is_confined:
            for site in range(site_count):
                habitable[site] = -(batch[site] != 0)
        for index in range(batches.source_count):
            memcpy(self.grid.get_source(batches.messages[index]),
                   batch + (FIRST_SOURCE + index) * batches.plane_stride,
                   site_count * sizeof(int16_t))

    cdef void run_batch(self, CaseBatches batches, const int16_t* batch, double* losses,
                        bint is_sampled) noexcept nogil:
        cdef const int16_t* target = batch + TARGET * batches.plane_stride
        cdef double first_errors[MAX_LANES]
        cdef double other_errors[MAX_LANES]
        cdef Py_ssize_t lane, step
        for lane in range(self.grid.case_count):
            first_errors[lane] = other_errors[lane] = 0
        self.initialize_grid(batches, batch)
        if not (is_sampled or batches.source_count):
            self.grid.run_steps(self.step_count - self.hold, 4, False)
        for step in range(self.grid.age, self.step_count):
            if is_sampled:
                take_due_samples(&self.sampler, self.grid, step)
            if not self.grid.is_dead():
                self.grid.step()
            if step < self.step_count - self.hold:
                continue
            if batches.first_weight == batches.other_weight:
                add_errors(self.grid, target, 1, MAX_COLOURS, first_errors)
            else:
                add_errors(self.grid, target, 1, 1, first_errors)
                add_errors(self.grid, target, 2, MAX_COLOURS, other_errors)
        if is_sampled:
            finish_sampling(&self.sampler, self.grid)
        for lane in range(self.grid.case_count):
            losses[lane] = (
                (batches.first_weight * first_errors[lane]
                 + batches.other_weight * other_errors[lane]) / self.hold
                + batches.failure_weight * (first_errors[lane] + other_errors[lane] > 0))

    cdef double run_cases(self, CaseBatches batches, const uint8_t* genome, double min_score,
                          double* errors) noexcept nogil:
        """Return the score, or -infinity once it cannot reach `min_score`, or is unlikely to."""
        cdef const int16_t* batch = batches.planes
        cdef double losses[MAX_LANES]
        cdef double fraction, bound, loss = 0, max_loss = 1 - min_score
        cdef Py_ssize_t lane, done_count = 0
        self.grid.work = 0
        self.grid.load_genome(<const Genome*>genome, 0)
        while True:
            self.run_batch(batches, batch, losses, done_count == self.sampled_case)
            for lane in range(min(self.grid.case_count, batches.case_count - done_count)):
                loss += losses[lane]
                if errors:
                    errors[done_count] = losses[lane]
                done_count += 1
            if done_count == batches.case_count:
                return 1 - loss / batches.total_weight
            fraction = <double>done_count / batches.case_count
            bound = max_loss * fraction + batches.abandon_margin * sqrt(
                max_loss * fraction * (1 - fraction) / batches.case_count)
            if 1 - loss / batches.total_weight < min_score or (
                    batches.abandon_margin and loss / batches.total_weight > bound):
                return -INFINITY
            batch += batches.batch_stride

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef double score, min_score = individual.threshold
        if not self.case_count:
            errors = NULL
        if not self.validation_count:
            min_score = min(min_score, best_score)
        elif individual.case_seed <= <uint64_t>self.validation_count:
            min_score, errors = -INFINITY, NULL
        self.sampled_case = -1
        if self.takes_samples:
            start_sampling(&self.sampler, self.trace, individual.id)
            plan_samples(&self.sampler, SAMPLE_COUNT, 0, self.step_count)
            self.sampled_case = (draw_below(&self.sampler.rng, self.batches.case_count)
                                 // self.grid.case_count * self.grid.case_count)
        score = self.run_cases(self.batches, genome, min_score, errors)
        self.work_count += self.grid.work
        self.grid.report_expressed(individual.expressed)
        if score == -INFINITY:
            abandon_evaluation(individual)
            return
        set_score(individual, score, score == 1 and not self.validation_count)
        if self.validation_count:
            individual.reported_score = -INFINITY

    def score_cases(self, bytes genome, cases):
        """Return the score on other cases."""
        self.sampled_case = -1
        return self.run_cases(CaseBatches(cases, self.grid), genome, -INFINITY, NULL)


cdef class CurriculumEvaluator(TaskEvaluator):
    """Smaller examples come first. Only a genome that passes them all runs the task's own cases.

    Selection then sees the task's score, less the examples' loss and the genome's description
    length, at `score_resolution` for each bit. Validation sees the task's score alone.
    """

    cdef ExampleSet examples

    def set_examples(self, ExampleSet examples):
        self.examples, self.estimated_nanoseconds = examples, 10 * examples.estimated_nanoseconds

    cdef void* get_guide(self) noexcept nogil:
        return <void*>self.examples

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef double threshold = individual.threshold, penalty
        cdef ExampleResult result
        if individual.case_seed <= <uint64_t>self.validation_count:
            TaskEvaluator.score_genome(self, genome, individual, errors, best_score)
            return
        penalty = self.examples.library.compute_description_length(<const Genome*>genome)
        self.examples.work = 0
        result = self.examples.evaluate_genome(<const Genome*>genome,
                                               (1 - threshold) / self.score_resolution - penalty,
                                               False, NULL)
        self.work_count += self.examples.work
        penalty = (penalty + result.loss) * self.score_resolution
        if 1 - penalty < threshold:
            abandon_evaluation(individual)
            return
        if result.is_complete or self.case_count:
            individual.threshold += penalty
            TaskEvaluator.score_genome(self, genome, individual, errors, best_score)
            individual.threshold = threshold
        else:
            set_score(individual, 0, False)
        individual.score, individual.reported_score = individual.score - penalty, -INFINITY
        (<Trace*>self.trace).failing_index = result.failing_index
