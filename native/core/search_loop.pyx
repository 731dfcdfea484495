"""The base class of search loops. search_loop.pxd documents the contract."""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from islands._native.core.kind cimport EXPRESSED_WORDS, MAX_ISLANDS
from islands._native.core.population cimport FAILED, SOLVED, UNSCORED
from islands._native.core.random cimport draw_uint64, seed_rng

import numpy as np

from islands._native.core.population import allocate_aligned_rows, round_up_to_cache_line
from islands.individual import SearchState

cdef extern from *:
    int __builtin_ctz(unsigned int) nogil

ISLAND_LIMIT = MAX_ISLANDS

cdef enum:
    # The minimum number of search evaluations for each one spent on validation or rescoring.
    OVERHEAD_RATIO = 4


cdef class SearchLoop:
    """Runs the search of one island.

    This base class generates no offspring. It evaluates the unscored individuals of its population,
    which suffices for a scheme that varies them between epochs, such as `ooops`.

    Args:
        kind: Creates and varies the genomes.
        evaluator: Scores them. No other loop may use it.
        seed: The run's seed.
        island: The island's number, which selects its random stream and its ids.
        size: The population size. The population starts random and unscored.
        batch_size: The largest number of offspring in a batch, if that exceeds `size`.
        state_size: The length of `algorithm_state`.
    """

    def __init__(self, Kind kind, Evaluator evaluator, uint64_t seed, int64_t island,
                 Py_ssize_t size, Py_ssize_t batch_size=0, Py_ssize_t state_size=0):
        cdef Py_ssize_t slot, error_count = evaluator.case_count + evaluator.objective_count
        self.kind = kind
        self.evaluator = evaluator
        self.population = Population(kind, size, error_count)
        self.offspring = Population(kind, max(size, batch_size), error_count)
        self.best_individual = Population(kind, 1, error_count)
        self.algorithm_state = np.zeros(state_size)
        self.state_values = <double*><size_t>self.algorithm_state.ctypes.data
        self.improvements = []

        self.context.donor_stride = round_up_to_cache_line(kind.gene_size or kind.capacity)
        self.donor_pool = allocate_aligned_rows(DONOR_POOL_SIZE, self.context.donor_stride)
        self.context.donors = <uint8_t*><size_t>self.donor_pool.ctypes.data
        self.context.rng = &self.counters.rng
        self.context.last_gene_id = &self.counters.last_gene_id
        self.context.mutation_scale = 1
        self.context.guide = evaluator.get_guide()

        seed_rng(&self.counters.rng, seed, island)
        self.counters.last_id = self.counters.last_gene_id = island
        self.counters.case_seed = draw_uint64(&self.counters.rng)
        for slot in range(size):
            self.create_individual(self.population, slot)
        self.counters.has_unscored = True
        self.best_individual.copy_individual(0, self.population, 0)

    # Methods that a subclass overrides

    cdef Py_ssize_t generate_offspring(self) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} does not generate offspring")

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        return 0

    cdef void invalidate_scores(self) noexcept nogil:
        cdef Py_ssize_t slot
        for slot in range(self.population.size):
            self.population.individuals[slot].status = UNSCORED
            self.population.individuals[slot].operators = 0
        self.counters.has_unscored = True

    # Methods that a subclass calls

    cdef void assign_id(self, Individual* individual) noexcept nogil:
        self.counters.last_id += MAX_ISLANDS
        individual.parent_id = individual.id
        individual.id = self.counters.last_id
        individual.parent_score = individual.score
        individual.threshold = -INFINITY
        individual.operators = 0
        individual.status = UNSCORED

    cdef Individual* copy_parent(self, Py_ssize_t child, Py_ssize_t parent) noexcept nogil:
        cdef Individual* individual = &self.offspring.individuals[child]
        self.offspring.copy_individual(child, self.population, parent)
        # Naming the class avoids a virtual call in the inner loop.
        SearchLoop.assign_id(self, individual)
        individual.slot = parent
        return individual

    cdef void create_individual(self, Population target, Py_ssize_t slot) noexcept nogil:
        cdef Individual* individual = &target.individuals[slot]
        memset(individual, 0, sizeof(Individual))
        memset(target.get_trace(slot), 0, self.kind.trace_size)
        memset(individual.expressed, 0xFF, sizeof(individual.expressed))
        individual.score = individual.reported_score = -INFINITY
        individual.mutation_scale = 1
        self.assign_id(individual)
        self.kind.create_genome(target.get_genome(slot), &self.context)

    cdef int vary_individual(self, Population target, Py_ssize_t slot) except -1 nogil:
        cdef Individual* individual = &target.individuals[slot]
        if self.variation_operator is not None:
            return call_variation_operator(self, target, slot)
        self.context.mutation_scale = individual.mutation_scale
        self.context.expressed = individual.expressed
        self.context.trace = target.get_trace(slot)
        individual.operators |= self.kind.vary_genome(target.get_genome(slot), &self.context)
        return 0

    # The loop

    cdef int prepare_batch(self) except -1 nogil:
        cdef SearchCounters* counters = &self.counters
        cdef Py_ssize_t slot
        cdef int64_t resample_period = max(self.evaluator.resample_interval,
                                           OVERHEAD_RATIO * self.population.size)
        if counters.batch_size or (self.evaluator.validation_count and self.start_validation()):
            return 0
        if (self.evaluator.resample_interval
                and counters.evaluation_count - counters.last_resample_at >= resample_period):
            counters.case_seed = draw_uint64(&counters.rng)
            counters.last_resample_at = counters.evaluation_count
            self.invalidate_scores()
        if counters.has_unscored:
            counters.has_unscored = False
            for slot in range(self.population.size):
                if self.population.individuals[slot].status == UNSCORED:
                    self.offspring.copy_individual(counters.batch_size, self.population, slot)
                    self.offspring.individuals[counters.batch_size].slot = slot
                    self.offspring.individuals[counters.batch_size].threshold = -INFINITY
                    counters.batch_size += 1
        counters.is_rescoring = counters.batch_size > 0
        if not counters.is_rescoring:
            counters.batch_size = self.generate_offspring()
        for slot in range(counters.batch_size):
            self.offspring.individuals[slot].case_seed = counters.case_seed
        return 0

    cdef bint start_validation(self) noexcept nogil:
        cdef SearchCounters* counters = &self.counters
        cdef Individual* individuals = self.population.individuals
        cdef Py_ssize_t slot, best_slot = 0
        if counters.evaluation_count < counters.next_validation_at:
            return False
        for slot in range(self.population.size):
            if individuals[slot].score > individuals[best_slot].score:
                best_slot = slot
        if (individuals[best_slot].score == -INFINITY
                or individuals[best_slot].id == counters.last_validated_id):
            return False
        self.offspring.copy_individual(0, self.population, best_slot)
        self.offspring.individuals[0].slot = best_slot
        self.offspring.individuals[0].operators = 0
        self.offspring.individuals[0].case_seed = self.evaluator.validation_count
        counters.batch_size = counters.is_validating = 1
        counters.is_rescoring = False
        counters.validation_total = 0
        counters.last_validated_id = individuals[best_slot].id
        counters.next_validation_at = (
            counters.evaluation_count + (1 + OVERHEAD_RATIO) * self.evaluator.validation_count)
        return True

    cdef int record_validation(self) except -1 nogil:
        cdef SearchCounters* counters = &self.counters
        cdef Individual* candidate = &self.offspring.individuals[0]
        cdef Individual* original = &self.population.individuals[candidate.slot]
        counters.is_validating = self.evaluator.record_validation(candidate,
                                                                  &counters.validation_total)
        counters.batch_size = counters.is_validating
        self.record_result(0)
        if original.id == candidate.id:
            original.best_ancestor_id = candidate.best_ancestor_id
        if not counters.is_validating:
            # Validation does not count towards the resample interval.
            counters.last_resample_at += self.evaluator.validation_count
        return 0

    cdef int record_result(self, Py_ssize_t child) except -1 nogil:
        cdef Individual* individual = &self.offspring.individuals[child]
        cdef Individual* best = &self.best_individual.individuals[0]
        cdef uint32_t operators = individual.operators
        cdef bint has_improved = individual.score > individual.parent_score
        self.counters.evaluation_count += 1
        self.counters.failure_count += individual.status == FAILED
        # The number of set bits is unpredictable, so the first two are counted without a branch.
        for _ in range(2):
            operators = count_lowest_operator(&self.counters, operators, has_improved)
        while operators:
            operators = count_lowest_operator(&self.counters, operators, has_improved)
        if self.evaluation_log is not None:
            with gil:
                self.evaluation_log.append((
                    individual.id, individual.parent_id, self.counters.evaluation_count,
                    individual.score, individual.reported_score, individual.operators))
        if individual.reported_score > best.reported_score or (
                best.status != SOLVED and individual.status == SOLVED):
            if individual.best_ancestor_id != individual.id:
                with gil:
                    self.improvements.append((
                        individual.id, individual.best_ancestor_id, self.counters.evaluation_count,
                        individual.reported_score, individual.operators,
                        individual.status == SOLVED))
                individual.best_ancestor_id = individual.id
            self.best_individual.copy_individual(0, self.offspring, child)
        return 0

    cdef int finish_batch(self) except -1 nogil:
        cdef Py_ssize_t child, slot
        if self.counters.is_rescoring:
            for child in range(self.counters.batch_size):
                slot = self.offspring.individuals[child].slot
                # A migrant may have replaced the original since the batch was prepared.
                if self.population.individuals[slot].id == self.offspring.individuals[child].id:
                    self.population.copy_individual(slot, self.offspring, child)
        else:
            self.select_survivors(self.counters.batch_size)
            # Survivor selection may have moved an unscored migrant to another slot.
            self.counters.has_unscored |= self.evaluator.resample_interval > 0
        self.counters.batch_size = self.counters.scored_count = 0
        return 0

    cdef bint should_halt(self) noexcept nogil:
        return self.halts_when_solved and self.best_individual.individuals[0].status == SOLVED

    def advance(self, int64_t count, int64_t limit):
        """Continue the search.

        Args:
            count: The number of evaluations to make. A batched evaluator may make more, to finish
                its batch. Fewer are made if the evaluator is busy or the loop halts.
            limit: The total evaluation count that must not be exceeded.

        Returns:
            The number of evaluations made.
        """
        cdef int64_t initial_count = self.counters.evaluation_count
        cdef int64_t goal = min(initial_count + count, limit)
        self.kind.raise_pending_error()
        self.evaluator.prepare_advance(self, goal, limit)
        try:
            with nogil:
                run_batches(self, goal, limit)
        finally:
            self.kind.raise_pending_error()
        return self.counters.evaluation_count - initial_count

    # Methods that an island calls between calls of `advance`

    @property
    def evaluation_count(self):
        return self.counters.evaluation_count

    @property
    def failure_count(self):
        return self.counters.failure_count

    @property
    def is_halted(self):
        """Whether `halts_when_solved` is set and the problem is solved."""
        return self.should_halt()

    @property
    def unscored_count(self):
        """The number of evaluations needed until the whole population is scored."""
        cdef Py_ssize_t slot, count = 0
        for slot in range(self.population.size):
            count += self.population.individuals[slot].status == UNSCORED
        return count - self.counters.scored_count * self.counters.is_rescoring

    def take_operator_counts(self):
        """Return and reset the rows (operator, application count, improvement count)."""
        cdef SearchCounters* counters = &self.counters
        rows = [(index, counters.application_counts[index], counters.improvement_counts[index])
                for index in range(MAX_OPERATORS) if counters.application_counts[index]]
        memset(counters.application_counts, 0, sizeof(counters.application_counts))
        memset(counters.improvement_counts, 0, sizeof(counters.improvement_counts))
        return rows

    def draw_uint64(self):
        """Return 64 bits from the island's random stream."""
        return draw_uint64(&self.counters.rng)

    def receive_donor(self, bytes donor):
        """Add a donor to the pool. If the pool is full, it replaces the oldest."""
        row = self.counters.received_donor_count % DONOR_POOL_SIZE
        self.donor_pool[row] = 0
        self.donor_pool[row, :len(donor)] = memoryview(donor)
        self.counters.received_donor_count += 1
        self.context.donor_count = min(self.counters.received_donor_count, DONOR_POOL_SIZE)

    def replace_individual(self, Py_ssize_t slot, individual):
        """Overwrite `slot`. An individual that was scored on other cases will be rescored."""
        self.population.set_individual(slot, individual)
        if (self.evaluator.resample_interval
                and self.population.individuals[slot].case_seed != self.counters.case_seed):
            self.invalidate_score(slot)

    def invalidate_score(self, Py_ssize_t slot):
        """Schedule the individual in `slot` to be evaluated again."""
        cdef Individual* individual = &self.population.individuals[self.population.check_slot(slot)]
        individual.status = UNSCORED
        individual.operators = 0
        self.counters.has_unscored = True

    def reinitialize_slot(self, Py_ssize_t slot, bytes genome=None):
        """Overwrite `slot` with an unscored individual that has `genome`, or a random genome."""
        self.create_individual(self.population, self.population.check_slot(slot))
        if genome is not None:
            self.population.set_genome(slot, genome)
            self.kind.assign_gene_ids(self.population.get_genome(slot), &self.context)
        self.counters.has_unscored = True

    def vary_in_place(self, Py_ssize_t slot):
        """Replace the individual in `slot` with an unscored child of its own."""
        self.assign_id(&self.population.individuals[self.population.check_slot(slot)])
        self.vary_individual(self.population, slot)
        self.counters.has_unscored = True

    def take_census(self, slots):
        """Return statistics of the genes that the individuals in `slots` express.

        Individuals whose evaluation failed are skipped. For a kind without genes, each genome
        counts as one gene with the individual's id.

        Returns:
            A dict from gene id to [carrier count, the carriers' total score, their best score,
            gain, the gene's bytes]. The gain is 0 unless a subclass credits improvements to genes.
        """
        cdef Py_ssize_t slot, index
        cdef const uint8_t* genome
        cdef const uint8_t* gene
        cdef Individual* carrier
        cdef list entry
        cdef dict census = {}
        for slot in slots:
            genome = self.population.get_genome(self.population.check_slot(slot))
            carrier = &self.population.individuals[slot]
            if carrier.score == -INFINITY:
                continue
            if not self.kind.gene_size:
                census[carrier.id] = [
                    1, carrier.score, carrier.score, 0.0, self.population.get_genome_bytes(slot)]
            for index in range(self.kind.count_genes(genome)):
                if not (carrier.expressed[index // 64 % EXPRESSED_WORDS] >> (index % 64)) & 1:
                    continue
                gene = self.kind.get_gene(genome, index)
                gene_id = (<const int64_t*>gene)[0]
                entry = census.get(gene_id)
                if entry is None:
                    census[gene_id] = [
                        1, carrier.score, carrier.score, 0.0, gene[:self.kind.gene_size]]
                else:
                    entry[0] += 1
                    entry[1] += carrier.score
                    entry[2] = max(entry[2], carrier.score)
        return census

    def contains_gene(self, int64_t gene_id):
        """Return whether any individual carries the gene `gene_id` or a descendant of it."""
        cdef Py_ssize_t slot, index
        cdef const uint8_t* genome
        for slot in range(self.population.size):
            genome = self.population.get_genome(slot)
            for index in range(self.kind.count_genes(genome)):
                if self.kind.is_descendant(self.kind.get_gene(genome, index), gene_id):
                    return True
        return False

    # Checkpoints

    def fill_digest(self, digest):
        """Update a hashlib-style object with the counters, algorithm state and population."""
        digest.update((<char*>&self.counters)[:sizeof(SearchCounters)])
        digest.update(self.algorithm_state)
        self.population.fill_digest(digest)

    def save_state(self):
        """Return a `SearchState`, which includes any partly evaluated batch."""
        return SearchState(
            counters=(<char*>&self.counters)[:sizeof(SearchCounters)],
            algorithm_state=self.algorithm_state.tobytes(),
            donors=self.donor_pool[:self.context.donor_count].tobytes(),
            population=[self.population.get_individual(slot)
                        for slot in range(self.population.size)],
            offspring=[self.offspring.get_individual(child)
                       for child in range(self.counters.batch_size)],
            best_individual=self.best_individual.get_individual(0),
        )

    def restore_state(self, state):
        """Restore a result of `save_state`. Raises ValueError if it has another layout."""
        cdef bytes counters = state.counters
        if len(counters) != sizeof(SearchCounters) or len(state.population) != self.population.size:
            raise ValueError(
                f"the saved state has {len(state.population)} individuals and {len(counters)} "
                f"bytes of counters, not {self.population.size} and {sizeof(SearchCounters)}")
        memcpy(&self.counters, <char*>counters, sizeof(SearchCounters))
        self.algorithm_state[:] = np.frombuffer(state.algorithm_state)
        self.donor_pool.reshape(-1)[:len(state.donors)] = memoryview(state.donors)
        self.context.donor_count = min(self.counters.received_donor_count, DONOR_POOL_SIZE)
        for slot, individual in enumerate(state.population):
            self.population.set_individual(slot, individual)
        for child, individual in enumerate(state.offspring):
            self.offspring.set_individual(child, individual)
        self.best_individual.set_individual(0, state.best_individual)


cdef int run_batches(SearchLoop loop, int64_t goal, int64_t limit) except -1 nogil:
    """Evaluate until the count reaches `goal`, the loop halts, or the evaluator is busy."""
    cdef SearchCounters* counters = &loop.counters
    cdef Py_ssize_t child, start, requested_count, completed_count
    while counters.evaluation_count < limit and not loop.should_halt():
        # Preparing the next batch even at the goal makes the state independent of where calls end.
        loop.prepare_batch()
        if counters.evaluation_count >= goal:
            break
        start = counters.scored_count
        requested_count = min(
            (limit if loop.evaluator.is_batched else goal) - counters.evaluation_count,
            counters.batch_size - start)
        completed_count = loop.evaluator.score_batch(
            loop.offspring, start, start + requested_count,
            loop.best_individual.individuals[0].reported_score)
        if counters.is_validating and completed_count:
            loop.record_validation()
            continue
        for child in range(start, start + completed_count):
            SearchLoop.record_result(loop, child)
        counters.scored_count += completed_count
        if counters.scored_count == counters.batch_size:
            loop.finish_batch()
        elif completed_count < requested_count and (
                not completed_count
                or loop.offspring.individuals[counters.scored_count - 1].status != SOLVED):
            # The evaluator returned early, and not because of a solution, so it is busy.
            break
    return 0


# Separate from `vary_individual`, since a function with a Python variable always takes the GIL.
cdef int call_variation_operator(SearchLoop loop, Population target,
                                 Py_ssize_t slot) except -1 with gil:
    genome = loop.variation_operator(target.get_genome_bytes(slot), draw_uint64(&loop.counters.rng))
    target.set_genome(slot, genome)
    # The operator may have edited or copied any gene, so all of them get new ids.
    loop.kind.assign_gene_ids(target.get_genome(slot), &loop.context)
    return 0


cdef inline uint32_t count_lowest_operator(SearchCounters* counters, uint32_t operators,
                                           bint has_improved) noexcept nogil:
    """Count the operator of the lowest set bit, if any, and return the remaining bits."""
    cdef int lowest = __builtin_ctz(operators | <uint32_t>1 << 31)
    counters.application_counts[lowest] += operators != 0
    counters.improvement_counts[lowest] += has_improved & (operators != 0)
    return operators & (operators - 1)
