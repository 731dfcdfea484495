"""Scores a genome by the picture that it grows from one cell, keeps, and heals."""

from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from islands._native.cells.genome cimport (
    COLOUR, DIE, DIRECTION_COUNT, EVOLVED, FIRST_MESSAGE, FIRST_REGISTER, HIDDEN_COLOUR, INPUT,
    MAX_CODE, MAX_GENES, MAX_MESSAGES, SELF, Gene, Genome, Header, Instruction, Operand,
    get_genome_size, get_own, hash_gene, hash_genome, hash_header, is_colour_rule, is_message,
    is_same_operand, mix_hash, sets_colour,
)
from islands._native.cells.grid cimport ALWAYS_UPDATE, PLANE_MULTIPLE, CellGrid
from islands._native.cells.guide cimport ErrorGuide
from islands._native.cells.library cimport allocate_zeros
from islands._native.cells.prior cimport Prior
from islands._native.cells.program cimport OBSERVE_ALL, PlanePool, StatePlane
from islands._native.cells.sampling cimport (
    SAMPLE_COUNT, CellSampler, Trace, finish_sampling, plan_samples, start_sampling,
    take_due_samples,
)
from islands._native.core.evaluator cimport Evaluator, abandon_evaluation, set_score
from islands._native.core.population cimport Individual
from islands._native.core.random cimport Rng, draw_bernoulli

import numpy as np

cdef enum:
    # Samples during growth. The others are of the grown organism.
    EARLY_SAMPLE_COUNT = 3
    SHORT_PERIOD = 4
    # An exact organism gets this many more steps to reach a fixed point or a cycle.
    PROOF_STEPS = 4096
    # Every genome meets this many scenarios after the undisturbed one. An exact one meets all.
    ROUTINE_SCENARIO_COUNT = 2

# The worst held step has this weight in selection, so that even a brief flicker is worth a gene.
cdef double WORST_STEP_WEIGHT = 0.25
# Without a fixed point, the loss is multiplied by the first and increased by the second.
cdef double UNSTABLE_FACTOR = 1.1, UNSTABLE_LOSS = 1

# A neutral side effect hides its gene from error-directed variation, and slows development.
cdef double SIDE_EFFECT_LOSS = 0.3
# A site may be worth growing only once a wrong rule beyond it is corrected. Only the forced
# development shows that correction as progress.
cdef double FORCED_ERROR_LOSS = 0.5

# One development. It is wounded if `wound_step` is not 0.
ctypedef struct Scenario:
    int32_t wound_step
    # The wound's sites are wound_sites[wound_start:wound_stop].
    int32_t wound_start
    int32_t wound_stop
    # The steps in all, and how many of the last are judged.
    int32_t step_count
    int32_t hold
    # For the update rate and the noise. 0 turns both off.
    int32_t seed

ctypedef struct Outcome:
    # What selection sees, and the mean of the wrong sites in the judged steps.
    double loss
    double error_count
    # Whether the picture is right in every judged step and, where that can be proved, for ever.
    bint is_exact


cdef class PatternGrower:
    """Develops genomes in scenarios, and compares them with a target."""

    cdef CellGrid grid
    cdef list buffers
    # With and without the hidden cells that connect the target's parts.
    cdef const int16_t* target
    cdef const int16_t* visible_target
    cdef const Scenario* scenarios
    cdef const int32_t* wound_sites
    cdef readonly int scenario_count
    cdef Py_ssize_t first_site
    cdef double shape_weight
    cdef int update_threshold, noise_gain
    cdef bint is_any_step
    # If not NULL, it takes samples during the next development.
    cdef CellSampler* sampler

    def __init__(self, CellGrid grid, target, start, scenarios, wound_sites, double shape_weight,
                 bint is_any_step):
        """`scenarios` has a row of six int32 for each. The first is the undisturbed one."""
        self.grid, self.shape_weight, self.is_any_step = grid, shape_weight, is_any_step
        self.buffers = [grid.create_plane(target[:, :, None]),
                        grid.create_plane((target % <int>HIDDEN_COLOUR)[:, :, None]),
                        np.ascontiguousarray(scenarios, np.int32),
                        np.ascontiguousarray(wound_sites, np.int32)]
        self.target = <const int16_t*><size_t>self.buffers[0].ctypes.data
        self.visible_target = <const int16_t*><size_t>self.buffers[1].ctypes.data
        self.scenarios = <const Scenario*><size_t>self.buffers[2].ctypes.data
        self.wound_sites = <const int32_t*><size_t>self.buffers[3].ctypes.data
        self.scenario_count, self.first_site = len(scenarios), grid.get_site(start[0], start[1], 0)
        self.update_threshold, self.noise_gain = grid.update_threshold, grid.noise_gain
        grid.allows_memo = True

    cdef void start_scenario(self, const Genome* genome, const Scenario* scenario,
                             bint is_loaded) noexcept nogil:
        """Load the genome, unless it is loaded already for a scenario with the same noise."""
        cdef int noise_gain = self.noise_gain if scenario.seed else 0
        self.grid.update_threshold = self.update_threshold if scenario.seed else ALWAYS_UPDATE
        if is_loaded and noise_gain == self.grid.noise_gain:
            self.grid.restart(scenario.seed)
        else:
            self.grid.noise_gain = noise_gain
            self.grid.load_genome(genome, scenario.seed)
        self.grid.place_cell(self.first_site, 1)

    cdef bint run_until(self, Py_ssize_t age) noexcept nogil:
        """Advance to an age, taking the samples that are due. Return whether the grid is stable."""
        while (self.sampler and self.sampler.taken_count < self.sampler.planned_count
               and self.sampler.ages[self.sampler.taken_count] < age):
            self.grid.run_steps(self.sampler.ages[self.sampler.taken_count] - self.grid.age,
                                SHORT_PERIOD, False)
            take_due_samples(self.sampler, self.grid, self.grid.age)
        return self.grid.run_steps(age - self.grid.age, SHORT_PERIOD, False)

    cdef bint grow_and_wound(self, const Scenario* scenario) noexcept nogil:
        """Advance to the first judged step. Return whether the grid is stable there."""
        cdef int index
        if scenario.wound_step:
            self.run_until(scenario.wound_step)
            for index in range(scenario.wound_start, scenario.wound_stop):
                self.grid.clear_site(self.wound_sites[index])
        return self.run_until(scenario.step_count - scenario.hold + 1)

    cdef inline double compute_loss(self, Py_ssize_t* error_count) noexcept nogil:
        """Return the loss of the present step, and write its count of visibly wrong sites."""
        error_count[0] = self.grid.count_mismatches(self.visible_target, True)
        if not error_count[0]:
            return 0
        return (self.grid.count_mismatches(self.target, False)
                + self.shape_weight * self.grid.count_shape_errors(self.target))

    cdef Outcome evaluate_last_steps(self, const Scenario* scenario, double max_loss,
                                     double max_error_count) noexcept nogil:
        """The loss is infinite if both it and the error count must exceed their limits."""
        cdef bint is_stable = self.grow_and_wound(scenario)
        cdef bint is_provable = self.grid.can_repeat()
        cdef Outcome outcome = Outcome(0, 0, False)
        cdef double loss, total_loss = 0, worst_loss = 0, total_errors = 0
        cdef Py_ssize_t error_count, age, duration
        while True:
            loss, age = self.compute_loss(&error_count), self.grid.age
            if not is_stable:
                is_stable = self.grid.run_steps(scenario.step_count - age, SHORT_PERIOD, True)
            # These colours have stood until they changed, or to the end.
            duration = (self.grid.age - age if self.grid.colour_change_age > age
                        else scenario.step_count + 1 - age)
            total_loss, worst_loss = total_loss + duration * loss, max(worst_loss, loss)
            total_errors += duration * error_count
            outcome.loss = ((1 - WORST_STEP_WEIGHT) * total_loss / scenario.hold
                            + WORST_STEP_WEIGHT * worst_loss)
            outcome.error_count = total_errors / scenario.hold
            if outcome.loss > max_loss and outcome.error_count >= max_error_count:
                return Outcome(INFINITY, outcome.error_count, False)
            if age + duration > scenario.step_count:
                break
        if is_provable and not is_stable and not total_errors:
            is_stable = self.grid.run_steps(PROOF_STEPS, PROOF_STEPS, True)
        if is_provable and not is_stable:
            outcome.loss = UNSTABLE_FACTOR * outcome.loss + UNSTABLE_LOSS
        outcome.is_exact = not outcome.loss
        return outcome

    cdef Outcome evaluate_best_step(self, const Scenario* scenario) noexcept nogil:
        cdef Outcome outcome = Outcome(INFINITY, INFINITY, False)
        cdef Py_ssize_t error_count
        while self.grid.age < scenario.step_count and outcome.loss:
            if self.sampler:
                take_due_samples(self.sampler, self.grid, self.grid.age)
            self.grid.step()
            outcome.loss = min(outcome.loss, self.compute_loss(&error_count))
            outcome.error_count = min(outcome.error_count, error_count)
        outcome.is_exact = not outcome.loss
        return outcome

    cdef Outcome run_scenario(self, const Genome* genome, int index, bint is_loaded,
                              double max_loss, double max_error_count) noexcept nogil:
        self.start_scenario(genome, &self.scenarios[index], is_loaded)
        if self.is_any_step:
            return self.evaluate_best_step(&self.scenarios[index])
        return self.evaluate_last_steps(&self.scenarios[index], max_loss, max_error_count)

    def evaluate_scenarios(self, bytes genome):
        """Return, for each scenario, whether it is exact, and its mean count of wrong sites."""
        cdef Outcome outcome
        results = []
        self.grid.program.observed = 0
        for index in range(self.scenario_count):
            outcome = self.run_scenario(<const Genome*><const char*>genome, index, index > 0,
                                        INFINITY, INFINITY)
            results.append((outcome.is_exact, outcome.error_count))
        return results


include "pattern_guide.pxi"
include "growth_table.pxi"


cdef double measure_size(const Genome* genome) noexcept nogil:
    """Return the gene count, plus a fraction that grows with the instructions."""
    cdef int index, count = 0
    for index in range(genome.header.gene_count):
        count += genome.genes[index].code_length + genome.genes[index].condition_count
    return genome.header.gene_count + count / 65536.0


cdef class PatternEvaluator(Evaluator):
    """The reported score is the fraction of right sites, in the worst scenario that was run.

    For a solution it exceeds 1, and by more the smaller the genome is. Selection also weighs the
    shape, whether the organism is stable, and the errors in a forced development. With a growth
    table it sees only those, until the organism is exact.
    """

    cdef PatternGrower grower
    cdef ErrorGuide guide
    cdef GrowthTable table
    cdef CellSampler sampler
    cdef bint takes_samples, has_positional_genes

    def __init__(self, PatternGrower grower, ErrorGuide guide, bint takes_samples):
        self.has_positional_genes = guide is not None and not guide.colour_test_probability
        self.table = guide if isinstance(guide, GrowthTable) else None
        self.grower, self.guide, self.takes_samples = grower, guide, takes_samples
        self.score_resolution = 1 / <double>grower.grid.site_count
        self.estimated_nanoseconds = 5000 + grower.scenarios.step_count * (100
                                                                           + grower.grid.site_count)

    cdef void* get_guide(self) noexcept nogil:
        return NULL if self.guide is None else <void*>self.guide

    cdef void score_genome(self, const uint8_t* data, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef const Genome* genome = <const Genome*>data
        cdef double max_loss = (1 - individual.threshold) / self.score_resolution
        cdef double forced_loss = self.compute_forced_loss(genome, max_loss)
        cdef Outcome worst = Outcome(INFINITY, 0, False)
        if forced_loss <= max(max_loss, 0):
            if self.table is not None and forced_loss:
                max_loss = INFINITY
            worst = self.run_scenarios(genome, individual, max_loss - forced_loss, best_score)
        if worst.loss == INFINITY:
            abandon_evaluation(individual)
            return
        self.grower.grid.report_expressed(individual.expressed)
        if worst.is_exact:
            # Without disturbances, an exact organism has no use for the rules that it lacks.
            forced_loss *= self.grower.scenario_count > 1
            set_score(individual, 1 + 1 / (1 + measure_size(genome) + MAX_GENES * forced_loss),
                      True)
        else:
            set_score(individual, 1 - worst.error_count / self.grower.grid.site_count, False)
        if self.table is not None and not worst.is_exact:
            worst.loss = 0 if forced_loss else INFINITY
            # A rule may be right in the table, for a site that real growth has yet to reach.
            memset(individual.expressed, 0xFF, sizeof(individual.expressed))
        individual.score = 1 - self.score_resolution * (
            worst.loss + forced_loss + SIDE_EFFECT_LOSS * self.count_side_effects(genome))

    cdef double compute_forced_loss(self, const Genome* genome, double max_loss) noexcept nogil:
        """Return the loss in a forced development, or 0 where it is not needed."""
        # Without disturbances, only an exact organism has a loss below 1.
        if max_loss < 1 and self.grower.scenario_count == 1:
            return 0
        if self.table is not None:
            return 1 + self.table.compute_loss(genome)
        if self.has_positional_genes:
            return FORCED_ERROR_LOSS * (<PatternGuide>self.guide).count_forced_errors(genome)
        return 0

    cdef Outcome run_scenarios(self, const Genome* genome, Individual* individual, double max_loss,
                               double best_score) noexcept nogil:
        """Return the worst outcome, whose loss is infinite if the evaluation was cut short."""
        cdef double max_error_count = max(1 - best_score, 1e-9) / self.score_resolution
        cdef Outcome outcome, worst = Outcome(0, 0, True)
        cdef int index, failing_index = -1
        cdef double unverified_fraction
        self.grower.grid.work = 0
        # Samples need the messages that no gene reads yet.
        self.grower.grid.program.observed = OBSERVE_ALL * self.takes_samples
        if self.takes_samples:
            self.plan_sampling(individual.id, self.grower.scenarios)
        for index in range(self.grower.scenario_count):
            if worst.loss == INFINITY or (index > ROUTINE_SCENARIO_COUNT and not worst.is_exact):
                break
            outcome = self.grower.run_scenario(
                genome, index, index > 0, max_loss if index <= ROUTINE_SCENARIO_COUNT else INFINITY,
                max_error_count)
            if self.grower.sampler:
                finish_sampling(&self.sampler, self.grower.grid)
                self.grower.sampler = NULL
            if outcome.loss > worst.loss:
                failing_index = index
            if index > ROUTINE_SCENARIO_COUNT and not outcome.is_exact:
                # This must cost less than any error in a routine scenario, or none would be fixed.
                unverified_fraction = (
                    self.grower.scenario_count - index - 1 / (2 + outcome.loss)
                ) / self.grower.scenario_count
                outcome.loss = outcome.error_count = 0.9 * unverified_fraction
            worst = Outcome(max(worst.loss, outcome.loss),
                            max(worst.error_count, outcome.error_count),
                            worst.is_exact and outcome.is_exact)
        self.work_count += self.grower.grid.work
        (<Trace*>self.trace).failing_index = failing_index
        return worst

    cdef int count_side_effects(self, const Genome* genome) noexcept nogil:
        """Count the evolved genes that the guide cannot refit, if colour rules would suffice."""
        cdef int index, count = 0
        if not self.has_positional_genes:
            return 0
        for index in range(genome.header.gene_count):
            count += genome.genes[index].origin == EVOLVED and not is_positional_rule(
                &genome.genes[index])
        return count

    cdef void plan_sampling(self, uint64_t seed, const Scenario* scenario) noexcept nogil:
        cdef Py_ssize_t growth_steps = (scenario.step_count // 2 if self.grower.is_any_step
                                        else scenario.step_count - scenario.hold)
        start_sampling(&self.sampler, self.trace, seed)
        plan_samples(&self.sampler, EARLY_SAMPLE_COUNT, 0, growth_steps + 1)
        plan_samples(&self.sampler, SAMPLE_COUNT - EARLY_SAMPLE_COUNT, growth_steps, 1)
        self.grower.sampler = &self.sampler
