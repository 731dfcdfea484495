from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from islands._native.cells.genome cimport (
    COLOUR, DIRECTION_COUNT, EAST, FIRST_MODULE_REGISTER, Gene, Header, count_module_genes,
    hash_genome, is_colour_rule, mix_hash, restores_input, sets_register,
)
from islands._native.cells.grid cimport ALWAYS_UPDATE, MAX_LANES
from islands._native.cells.library cimport MAX_USED_MODULES, ModuleLibrary
from islands._native.cells.program cimport OBSERVE_ALL, Binding
from islands._native.cells.sampling cimport (
    SAMPLE_COUNT, CellSampler, Trace, start_sampling, take_sample,
)
from islands._native.core.evaluator cimport Evaluator, abandon_evaluation, set_score
from islands._native.core.population cimport Individual
from islands._native.core.random cimport Rng

import numpy as np

cdef enum:
    MAX_PERIOD = 4
    # The last steps in which a ring must be synchronised.
    JUDGED_STEPS = 4
    # The most genes, apart from those of modules, that can run with final module values.
    MAX_BOUND_GENES = 64

# Correcting all that an example's input has wrong is worth this many bits of description length.
cdef double EXAMPLE_BITS = 100
cdef double MIN_ERROR_BITS = 2
cdef double INEXACT_BITS = 10
# Without a fixed point, the loss is multiplied by the first and increased by the second.
cdef double UNSTABLE_FACTOR = 1.3, UNSTABLE_BITS = 20
# A batch is passed with at most this fraction of its initial errors.
cdef double PASSING_FRACTION = 0.15


cdef bint is_stateless(const Genome* genome, int first) noexcept nogil:
    """Return whether the colours are a function of the input and the modules' values alone."""
    cdef const Gene* gene
    cdef int index, position
    if not (0 < genome.header.gene_count - first <= MAX_BOUND_GENES
            and restores_input(&genome.genes[first])):
        return False
    for index in range(first + 1, genome.header.gene_count):
        gene = &genome.genes[index]
        if not is_colour_rule(gene) or not (gene.code[gene.code_length - 1].value
                                            or gene.code[gene.code_length - 1].b.variable):
            return False
        for position in range(gene.code_length):
            if gene.code[position].b.variable == COLOUR or (
                    position < gene.code_length - 1 and gene.code[position].a.variable == COLOUR):
                return False
    return True


cdef bint can_bind_modules(const Genome* genome, int first) noexcept nogil:
    cdef const Gene* gene
    cdef int index, position
    for index in range(first, genome.header.gene_count):
        gene = &genome.genes[index]
        for position in range(gene.code_length):
            if (sets_register(gene.code[position])
                    and gene.code[position].a.variable >= FIRST_MODULE_REGISTER):
                return False
    return genome.header.gene_count - first <= MAX_BOUND_GENES


cdef bint has_own_state(const Genome* genome) noexcept nogil:
    """Return whether a gene outside the library writes a register or produces a message."""
    cdef int index, position
    for index in range(count_module_genes(genome), genome.header.gene_count):
        for position in range(genome.genes[index].code_length):
            if sets_register(genome.genes[index].code[position]):
                return True
        if genome.genes[index].amount:
            return True
    return False


cdef class ExampleBatch:
    def __init__(self, CellGrid grid, inputs, targets, example_indices, Py_ssize_t step_count,
                 Py_ssize_t hold=0, FeatureSet features=None):
        """Arrays are indexed [row, column, case], and `inputs` is 0 between the examples.

        If `hold` is 0, the colours must reach a fixed point. Otherwise they must be right in that
        many last steps.
        """
        self.grid, self.features, self.step_count, self.hold = grid, features, step_count, hold
        self.buffers = [grid.create_plane(inputs), grid.create_plane(targets),
                        np.ascontiguousarray(example_indices, np.int32),
                        np.zeros(sizeof(Header) + MAX_BOUND_GENES * sizeof(Gene), np.uint8)]
        self.inputs = <const int16_t*><size_t>self.buffers[0].ctypes.data
        self.target = <const int16_t*><size_t>self.buffers[1].ctypes.data
        self.example_indices = <const int32_t*><size_t>self.buffers[2].ctypes.data
        self.scratch_genome = <Genome*><size_t>self.buffers[3].ctypes.data
        self.cell_count, self.has_target = np.count_nonzero(inputs), True
        self.initial_error_count = np.count_nonzero(inputs != targets)
        example_count = len(np.unique(example_indices[inputs != 0]))
        self.error_bits = max(EXAMPLE_BITS * min(example_count, 10)
                              / max(self.initial_error_count, 1), MIN_ERROR_BITS)

    cdef Py_ssize_t develop_with_final_modules(self, const Genome* genome,
                                               bint observes_all) noexcept nogil:
        cdef Binding bindings[DIRECTION_COUNT * MAX_USED_MODULES]
        cdef int first = count_module_genes(genome)
        cdef bint needs_one_step = is_stateless(genome, first)
        if self.features is None or not (needs_one_step or (
                first and not self.hold and can_bind_modules(genome, first))):
            return -1
        self.scratch_genome.header = genome.header
        self.scratch_genome.header.gene_count -= first
        memcpy(self.scratch_genome.genes, &genome.genes[first],
               self.scratch_genome.header.gene_count * sizeof(Gene))
        self.grid.program.observed = OBSERVE_ALL * observes_all
        self.grid.program.binding_count = self.features.bind_modules(genome, bindings)
        self.grid.program.bindings = bindings
        self.grid.load_genome(self.scratch_genome, 0)
        self.grid.program.binding_count = 0
        self.grid.place_cells(self.inputs)
        if needs_one_step:
            self.grid.step()
        self.is_stable = needs_one_step or self.grid.run_steps(self.step_count, MAX_PERIOD, False)
        return self.grid.count_mismatches(self.target, False)

    cdef bint is_final_state_known(self, const Genome* genome) noexcept nogil:
        return (self.features is not None and self.grid.shortcuts
                and is_stateless(genome, count_module_genes(genome))
                and self.features.has_valid_modules(genome))

    cdef double compute_loss(self, Py_ssize_t error_count) noexcept nogil:
        cdef double loss = error_count * self.error_bits
        return loss if self.is_stable else UNSTABLE_FACTOR * loss + UNSTABLE_BITS

    cdef Py_ssize_t develop_genome(self, const Genome* genome, bint observes_all) noexcept nogil:
        cdef Py_ssize_t error_count = 0
        if self.is_final_state_known(genome):
            return self.develop_with_final_modules(genome, observes_all)
        self.grid.program.observed = OBSERVE_ALL * observes_all
        self.grid.load_genome(genome, 0)
        self.grid.place_cells(self.inputs)
        self.is_stable = self.grid.run_steps(self.step_count - max(self.hold - 1, 0), MAX_PERIOD,
                                             False) or self.hold
        for _ in range(self.hold - 1):
            error_count = max(error_count, self.grid.count_mismatches(self.target, False))
            self.grid.step()
        return max(error_count, self.grid.count_mismatches(self.target, False))

    def count_errors(self, bytes genome):
        """Develop a genome, and return the wrong sites."""
        self.developed_digest = 0
        return self.develop_genome(<const Genome*><const char*>genome, False)


cdef class SynchronyBatch(ExampleBatch):
    """Rings whose cells must all have one colour, and all change it in every step.

    Cells first update at random, so that counting steps is of no use. A site is wrong if it
    differs from its neighbour, or keeps its colour. Half of the errors are for the wrong sites, and
    half for the rings that have any. A batch has at most MAX_LANES rings.
    """

    cdef int16_t* previous
    cdef int16_t* shifted
    cdef uint64_t seed

    def __init__(self, CellGrid grid, inputs, example_indices, Py_ssize_t step_count,
                 uint64_t seed):
        """`seed` decides which cells update in the asynchronous steps."""
        super().__init__(grid, inputs, -inputs, example_indices, step_count, 2)
        self.seed, self.has_target = seed, False
        self.buffers += [grid.create_plane(0), grid.create_plane(0)]
        self.previous = <int16_t*><size_t>self.buffers[4].ctypes.data
        self.shifted = <int16_t*><size_t>self.buffers[5].ctypes.data
        grid.set_perturbation(0.5, 0)

    cdef Py_ssize_t develop_genome(self, const Genome* genome, bint observes_all) noexcept nogil:
        cdef const int16_t* colours = self.grid.planes.colours
        cdef Py_ssize_t site, first_site, case, error_count = 0
        cdef int counts[MAX_LANES]
        memset(counts, 0, sizeof(counts))
        self.grid.program.observed, self.is_stable = 0, True
        self.grid.load_genome(genome, self.seed)
        self.grid.place_cells(self.inputs)
        self.grid.update_threshold = ALWAYS_UPDATE // 2
        self.grid.run_steps(self.grid.column_count, MAX_PERIOD, False)
        self.grid.update_threshold = ALWAYS_UPDATE
        self.grid.run_steps(self.step_count - JUDGED_STEPS, MAX_PERIOD, False)
        for _ in range(JUDGED_STEPS):
            memcpy(self.previous, colours, self.grid.site_count * sizeof(int16_t))
            self.grid.step()
            self.grid.shift_plane(self.shifted, colours, EAST)
            for first_site from 0 <= first_site < self.grid.site_count by self.grid.case_count:
                for case in range(self.grid.case_count):
                    site = first_site + case
                    counts[case] += ((colours[site] != self.shifted[site])
                                     | (colours[site] == self.previous[site]))
        for case in range(self.grid.case_count):
            error_count += counts[case] + (counts[case] > 0) * JUDGED_STEPS * self.grid.column_count
        return (error_count + 2 * JUDGED_STEPS - 1) // (2 * JUDGED_STEPS)


cdef Py_ssize_t screen_genome(ExampleBatch batch, const Genome* genome, double max_loss,
                              bint* is_real) noexcept nogil:
    """Return the wrong sites. If their estimate costs over `max_loss`, just clear `is_real`."""
    cdef Py_ssize_t error_count = (batch.develop_with_final_modules(genome, False)
                                   if max_loss < INFINITY else -1)
    if error_count >= 0 and batch.compute_loss(error_count) > max_loss:
        is_real[0] = False
        return error_count
    if error_count >= 0 and batch.is_final_state_known(genome):
        return error_count
    return batch.develop_genome(genome, False)


cdef class ExampleSet(ErrorGuide):
    def __init__(self, batches, ModuleLibrary library):
        cdef ExampleBatch batch
        if not 0 < len(batches) <= MAX_BATCHES:
            raise ValueError(f"expected 1 to {<int>MAX_BATCHES} batches")
        super().__init__(max([(<ExampleBatch>item).grid.plane_length for item in batches]))
        self.batch_objects, self.library, self.prior = list(batches), library, &library.prior
        self.colour_test_probability, self.max_test_count = 0.3, 6
        for batch in batches:
            self.batches[self.batch_count] = <void*>batch
            self.batch_count += 1
            self.cell_count += batch.cell_count
        batch = batches[0]
        self.estimated_nanoseconds = 15_000 + 40 * batch.grid.site_count

    cdef ExampleResult evaluate_genome(self, const Genome* genome, double max_loss,
                                       bint is_exhaustive, double* errors) noexcept nogil:
        cdef ExampleResult result = ExampleResult(0, 0, -1, True)
        cdef Py_ssize_t site, error_count
        cdef double loss, initial_loss, spare_loss
        cdef bint is_passing = True
        cdef void* batch
        cdef int index
        for index in range(self.batch_count):
            batch = self.batches[index]
            error_count = (<ExampleBatch>batch).initial_error_count
            loss = initial_loss = max(error_count, 1) * (<ExampleBatch>batch).error_bits
            if is_exhaustive or (is_passing and result.loss <= max_loss):
                (<ExampleBatch>batch).grid.work = (<ExampleBatch>batch).developed_digest = 0
                spare_loss = max(max_loss - result.loss - INEXACT_BITS, 0)
                if is_exhaustive or (index and spare_loss >= initial_loss):
                    spare_loss = INFINITY
                error_count = screen_genome(<ExampleBatch>batch, genome, spare_loss,
                                            &result.is_complete)
                self.work += (<ExampleBatch>batch).grid.work
                loss = (<ExampleBatch>batch).compute_loss(error_count)
                error_count = error_count or not (<ExampleBatch>batch).is_stable
                for site in range((<ExampleBatch>batch).grid.site_count if errors else 0):
                    errors[(<ExampleBatch>batch).example_indices[site]] += (
                        (<ExampleBatch>batch).grid.planes.colours[site]
                        != (<ExampleBatch>batch).target[site])
                if error_count and result.failing_index < 0:
                    result.failing_index = index
            else:
                result.is_complete, error_count = False, error_count or 1
            # Passing one batch must not be punished by what the next reveals.
            result.loss += (loss if not index else min(loss, initial_loss) if is_passing
                            else initial_loss)
            result.error_count += error_count
            is_passing &= loss <= PASSING_FRACTION * initial_loss
        result.loss += INEXACT_BITS * (result.loss > 0)
        return result

    cdef bint develop_genome(self, const Genome* genome, const uint8_t* trace,
                             Rng* rng) noexcept nogil:
        cdef int index = min(max((<const Trace*>trace).failing_index, 0), self.batch_count - 1)
        cdef void* batch = self.batches[index]
        if not (<ExampleBatch>batch).has_target:
            return False
        self.state_digest = mix_hash(hash_genome(genome), index) | 1
        if (<ExampleBatch>batch).developed_digest != self.state_digest:
            if (<ExampleBatch>batch).develop_with_final_modules(genome, has_own_state(genome)) < 0:
                (<ExampleBatch>batch).develop_genome(genome, has_own_state(genome))
            (<ExampleBatch>batch).developed_digest = self.state_digest
        self.grid_pointer = <void*>(<ExampleBatch>batch).grid
        self.features_pointer = (NULL if (<ExampleBatch>batch).features is None
                                 else <void*>(<ExampleBatch>batch).features)
        self.target = (<ExampleBatch>batch).target
        self.judged = self.fallback_colours = (<ExampleBatch>batch).inputs
        self.default_colours = (<ExampleBatch>batch).grid.planes.colours
        self.error_bits = (<ExampleBatch>batch).error_bits
        return True

    def count_errors(self, bytes genome):
        """Return the wrong sites of all batches. A batch without a fixed point has at least one."""
        return self.evaluate_genome(<const Genome*><const char*>genome, INFINITY, True,
                                    NULL).error_count


cdef class ExampleEvaluator(Evaluator):
    """Selects for a short description of the targets: the genome's length, plus its errors'.

    The reported score is the fraction of right sites. For an exact genome it exceeds 1, and by
    more the shorter the genome is.
    """

    cdef ExampleSet examples
    cdef bint takes_samples

    def __init__(self, ExampleSet examples, Py_ssize_t case_count, bint takes_samples):
        self.examples, self.takes_samples = examples, takes_samples
        self.case_count, self.score_resolution = case_count, 1
        self.estimated_nanoseconds = examples.estimated_nanoseconds

    cdef void* get_guide(self) noexcept nogil:
        return <void*>self.examples

    cdef void score_genome(self, const uint8_t* data, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef const Genome* genome = <const Genome*>data
        cdef double length = self.examples.library.compute_description_length(genome)
        cdef double reported_score, exact_score = 1 + 1 / (1 + length)
        cdef double max_loss = -individual.threshold - length
        cdef ExampleResult result
        if max_loss < 0 and exact_score <= best_score:
            abandon_evaluation(individual)
            return
        memset(errors, 0, self.case_count * sizeof(double))
        self.examples.work = 0
        result = self.examples.evaluate_genome(genome, max(max_loss, 0), self.case_count != 0,
                                               errors if self.case_count else NULL)
        reported_score = 1 - <double>result.error_count / self.examples.cell_count
        if not result.is_complete and reported_score > best_score:
            result = self.examples.evaluate_genome(genome, INFINITY, True, NULL)
            reported_score = 1 - <double>result.error_count / self.examples.cell_count
        self.work_count += self.examples.work
        set_score(individual, reported_score if result.error_count else exact_score,
                  not result.error_count)
        individual.score = -length - result.loss
        if self.takes_samples:
            self.record_samples(genome, individual.id)
        (<Trace*>self.trace).failing_index = result.failing_index

    cdef void record_samples(self, const Genome* genome, uint64_t seed) noexcept nogil:
        cdef void* batch = self.examples.batches[0]
        cdef CellSampler sampler
        cdef int index
        (<ExampleBatch>batch).develop_genome(genome, True)
        start_sampling(&sampler, self.trace, seed)
        for index in range(SAMPLE_COUNT):
            take_sample(&sampler, (<ExampleBatch>batch).grid, index)
