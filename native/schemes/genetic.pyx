"""The search loops of the generational and steady-state genetic algorithms and random search."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memmove, memset

from islands._native.core.population cimport ABANDONED, UNSCORED, Individual, Population
from islands._native.core.random cimport Rng, draw_below, draw_bernoulli, draw_uniform
from islands._native.core.search_loop cimport SearchLoop
from islands._native.selection.order cimport SortEntry, allocate_buffer, is_before, sort_prefix
from islands._native.selection.pareto cimport ParetoRanking

# Which individual a child replaces in the steady-state algorithm.
cpdef enum Replacement:
    WORST
    TOURNAMENT
    RANDOM

# Indices into `algorithm_state`. This layout is stored in checkpoints.
cdef enum:
    MUTATION_SCALE
    # The children since the scale was last adapted, and the best reported score at that time.
    CHILD_COUNT
    PREVIOUS_BEST_SCORE
    # Whether the population was scored on other cases than its children will be.
    HAS_STALE_SCORES
    STATE_SIZE

# Flags in `operator_plans`.
cdef enum:
    IS_MUTATED = 1
    IS_FIRST_OF_CROSSOVER = 2
    IS_SECOND_OF_CROSSOVER = 4

# ADAPTIVE multiplies the scale by one of these after each generation.
cdef double PROGRESS_FACTOR = 0.5
cdef double STAGNATION_FACTOR = 1.05
# EVOLVING multiplies each child's inherited scale by one of these, at random.
cdef double[3] INHERITANCE_FACTORS = [0.8, 1, 1.25]


cdef class GeneticLoop(SearchLoop):
    """Selects parents and creates their children. The Python scheme sets the public attributes.

    Args:
        kind, evaluator, seed, island, size: As for `SearchLoop`.
        uses_pareto: Whether fitness is the Pareto rank of the objectives, and not the score.
    """

    def __init__(self, kind, evaluator, seed, island, Py_ssize_t size, bint uses_pareto):
        super().__init__(kind, evaluator, seed, island, size, state_size=STATE_SIZE)
        self.state_values[MUTATION_SCALE] = 1
        self.state_values[PREVIOUS_BEST_SCORE] = -INFINITY
        if uses_pareto:
            self.pareto = ParetoRanking(2 * size, evaluator.objective_count)
        self.buffers = []
        self.spare_child = Population(kind, 1, 0)
        self.fitness = <double*>allocate_buffer(self.buffers, 2 * size, sizeof(double))
        self.entries = <SortEntry*>allocate_buffer(self.buffers, 2 * size, sizeof(SortEntry))
        self.selected_slots = <int32_t*>allocate_buffer(self.buffers, 2 * size, sizeof(int32_t))
        self.operator_plans = <uint8_t*>allocate_buffer(self.buffers, size + 1, 1)

    def set_rate_schedule(self, RateSchedule schedule, double min_scale, double max_scale,
                          double decay):
        """Set how the mutation scale changes within [min_scale, max_scale].

        Under DECAYING, its excess over `min_scale` is multiplied by `decay` in each generation.
        """
        self.rate_schedule, self.scale_decay = schedule, decay
        self.min_scale, self.max_scale = min_scale, max_scale
        if schedule != FIXED:
            self.state_values[MUTATION_SCALE] = (
                max_scale if schedule == DECAYING else self.clamp_scale(1))

    @property
    def mutation_scale(self):
        """The current factor on the kind's mutation rates, unless each individual has its own."""
        return self.state_values[MUTATION_SCALE]

    @property
    def pending_count(self):
        """The number of evaluations until the next batch of offspring can be generated."""
        if self.counters.is_rescoring or not self.counters.has_unscored:
            return self.counters.batch_size - self.counters.scored_count
        return self.counters.batch_size - self.counters.scored_count + self.unscored_count

    def find_extreme_slots(self, Py_ssize_t count, int sign):
        """Return the `count` best slots if `sign` is 1, or the worst if -1, most extreme first."""
        count = min(count, self.population.size)
        self.compute_fitness()
        self.sort_candidates(sign, count)
        self.invalidate_order()
        return [self.entries[rank].index for rank in range(count)]

    # Ranking

    cdef void invalidate_order(self) noexcept nogil:
        pass

    cdef inline void set_candidate(self, Py_ssize_t index, Population source,
                                   Py_ssize_t slot) noexcept nogil:
        self.fitness[index] = source.individuals[slot].score
        # At equal fitness the newer individual ranks higher, which allows neutral drift.
        self.entries[index].tiebreak = source.individuals[slot].id
        if self.pareto is not None:
            self.pareto.cost_rows[index] = NULL
            if self.fitness[index] > -INFINITY:
                self.pareto.cost_rows[index] = source.get_errors(slot) + self.evaluator.case_count

    cdef void compute_fitness(self) noexcept nogil:
        cdef Py_ssize_t slot, size = self.population.size
        for slot in range(size):
            self.set_candidate(slot, self.population, slot)
        if self.pareto is not None:
            self.pareto.compute_fitness(size, self.fitness)

    cdef inline void sort_candidates(self, int sign, Py_ssize_t count,
                                     Py_ssize_t challenger_count=0) noexcept nogil:
        cdef Py_ssize_t index, candidate_count = self.population.size + challenger_count
        for index in range(candidate_count):
            self.entries[index] = SortEntry(
                sign * self.fitness[index], sign * self.entries[index].tiebreak, index)
        sort_prefix(self.entries, candidate_count, count)

    cdef void merge_best(self, Population incumbents, Population challengers,
                         Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t index, rank, size = incumbents.size, challenger = 0
        for index in range(size):
            self.set_candidate(index, incumbents, index)
        for index in range(count):
            self.set_candidate(size + index, challengers, self.selected_slots[index])
        if self.pareto is not None:
            self.pareto.compute_fitness(size + count, self.fitness)
        # The worst `count` candidates are eliminated. Mark the challengers among them, and then
        # overwrite the incumbents among them with the remaining challengers.
        self.sort_candidates(-1, count, count)
        for rank in range(count):
            if self.entries[rank].index >= size:
                self.selected_slots[self.entries[rank].index - size] = -1
        for rank in range(count):
            if self.entries[rank].index < size:
                while self.selected_slots[challenger] < 0:
                    challenger += 1
                incumbents.copy_individual(self.entries[rank].index, challengers,
                                           self.selected_slots[challenger])
                challenger += 1

    # Reproduction

    cdef Py_ssize_t plan_operators(self, Py_ssize_t count) noexcept nogil:
        cdef Rng* rng = &self.counters.rng
        cdef Py_ssize_t child = 0, parent_count = 0, sibling, sibling_count
        cdef bint is_crossed, is_mutated
        cdef double sample
        while child < count:
            sample = draw_uniform(rng)
            is_crossed = sample < self.crossover_probability
            sibling_count = min(
                self.children_per_mating if is_crossed or not self.has_exclusive_operators else 1,
                count - child)
            for sibling in range(sibling_count):
                if self.has_exclusive_operators:
                    is_mutated = not is_crossed and (
                        sample < self.crossover_probability + self.mutation_probability)
                else:
                    is_mutated = self.mutation_probability == 1 or draw_bernoulli(
                        rng, self.mutation_probability)
                self.operator_plans[child + sibling] = is_mutated * IS_MUTATED + is_crossed * (
                    IS_SECOND_OF_CROSSOVER if sibling else IS_FIRST_OF_CROSSOVER)
            child += sibling_count
            parent_count += 2 if is_crossed else sibling_count
        self.operator_plans[count] = 0
        return parent_count

    cdef int create_children(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t child
        cdef int32_t* next_parent = self.selected_slots
        self.selection.select_parents(self.population, self.fitness, self.selected_slots,
                                      self.plan_operators(count), &self.counters.rng)
        for child in range(count):
            if not self.operator_plans[child] & IS_SECOND_OF_CROSSOVER:
                self.create_child(child, next_parent[0])
                next_parent += 1
            if self.operator_plans[child] & IS_FIRST_OF_CROSSOVER:
                self.apply_crossover(child, next_parent[0])
                next_parent += 1
            if self.operator_plans[child] & IS_MUTATED:
                self.vary_individual(self.offspring, child)
        return 0

    cdef inline void create_child(self, Py_ssize_t child, Py_ssize_t parent) noexcept nogil:
        cdef Individual* individual = self.copy_parent(child, parent)
        if self.rate_schedule == EVOLVING:
            individual.mutation_scale = self.clamp_scale(
                individual.mutation_scale * INHERITANCE_FACTORS[draw_below(&self.counters.rng, 3)])
        else:
            individual.mutation_scale = self.state_values[MUTATION_SCALE]

    cdef inline void apply_crossover(self, Py_ssize_t child, Py_ssize_t mate) noexcept nogil:
        cdef Individual* siblings = &self.offspring.individuals[child]
        cdef bint keeps_second = self.operator_plans[child + 1] & IS_SECOND_OF_CROSSOVER
        cdef uint8_t* second = self.spare_child.get_genome(0)
        cdef uint32_t operators
        cdef Py_ssize_t index
        if keeps_second:
            self.create_child(child + 1, mate)
            second = self.offspring.get_genome(child + 1)
        else:
            memcpy(second, self.population.get_genome(mate),
                   self.kind.get_size(self.population.get_genome(mate)))
        self.context.mutation_scale = siblings[0].mutation_scale
        self.context.expressed = siblings[0].expressed
        operators = self.kind.cross_genomes(self.offspring.get_genome(child), second, &self.context)
        for index in range(2 if keeps_second else 1):
            siblings[index].operators = operators
            memset(siblings[index].expressed, 0xFF, sizeof(siblings.expressed))

    # The mutation scale

    cdef inline double clamp_scale(self, double mutation_scale) noexcept nogil:
        return min(max(mutation_scale, self.min_scale), self.max_scale)

    cdef void adapt_mutation_scale(self, Py_ssize_t count) noexcept nogil:
        cdef double* state = self.state_values
        cdef double scale = state[<int>MUTATION_SCALE]
        cdef double best_score = self.best_individual.individuals[0].reported_score
        state[<int>CHILD_COUNT] += count
        if state[<int>CHILD_COUNT] < self.population.size:
            return
        state[<int>CHILD_COUNT] -= self.population.size
        if self.rate_schedule == DECAYING:
            scale = self.min_scale + (scale - self.min_scale) * self.scale_decay
        elif self.rate_schedule == ADAPTIVE:
            if best_score > state[<int>PREVIOUS_BEST_SCORE]:
                scale = self.clamp_scale(scale * PROGRESS_FACTOR)
            elif scale < self.max_scale:
                scale = self.clamp_scale(scale * STAGNATION_FACTOR)
            else:
                # The largest scale brought no progress, and keeping it would prevent fine-tuning.
                scale = self.min_scale
        state[<int>MUTATION_SCALE], state[<int>PREVIOUS_BEST_SCORE] = scale, best_score


cdef class GenerationalLoop(GeneticLoop):
    """Replaces the population with its children, among which the elite compete for a slot."""

    cdef void invalidate_scores(self) noexcept nogil:
        # Parent selection compares only old scores with each other, so if the elite is small,
        # rescoring it with the next batch is cheaper than rescoring the population.
        if 2 * self.elite_count <= self.population.size:
            self.state_values[HAS_STALE_SCORES] = True
        else:
            SearchLoop.invalidate_scores(self)

    cdef Py_ssize_t generate_offspring(self) except -1 nogil:
        cdef Py_ssize_t rank, size = self.population.size
        cdef Py_ssize_t rescored_count = self.elite_count if should_rescore_elite(self) else 0
        cdef Py_ssize_t child_count = size - rescored_count
        cdef Individual* individual
        self.compute_fitness()
        self.create_children(child_count)
        if rescored_count:
            self.sort_candidates(1, rescored_count)
        for rank in range(rescored_count):
            self.offspring.copy_individual(child_count + rank, self.population,
                                           self.entries[rank].index)
            individual = &self.offspring.individuals[child_count + rank]
            individual.status, individual.operators, individual.threshold = UNSCORED, 0, -INFINITY
        return size

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        if self.elite_count and not should_rescore_elite(self):
            if self.elite_count == 1 and self.pareto is None:
                merge_single_elite(self.offspring, self.population)
            else:
                merge_elite(self)
        self.state_values[HAS_STALE_SCORES] = False
        self.adapt_mutation_scale(count)
        return swap_populations(self)


cdef inline bint should_rescore_elite(GenerationalLoop loop) noexcept nogil:
    return loop.rescores_elite or loop.state_values[HAS_STALE_SCORES] != 0


cdef void merge_elite(GeneticLoop loop) noexcept nogil:
    """Replace the worst children with those of the elite that are fitter."""
    cdef Py_ssize_t rank
    cdef bint is_whole_population = loop.elite_count == loop.population.size
    if not is_whole_population:
        loop.compute_fitness()
        loop.sort_candidates(1, loop.elite_count)
    for rank in range(loop.elite_count):
        loop.selected_slots[rank] = rank if is_whole_population else loop.entries[rank].index
    loop.merge_best(loop.offspring, loop.population, loop.elite_count)


cdef void merge_single_elite(Population children, Population parents) noexcept nogil:
    """Do as `merge_elite` for an elite of one, in a single pass."""
    cdef Py_ssize_t slot, last = parents.size - 1
    cdef SortEntry entry, best = build_entry(parents, last), worst = build_entry(children, 0)
    # Ids mostly increase with the slot. In these directions a tie rarely changes `best` or `worst`,
    # so the branches are predictable.
    for slot in range(parents.size):
        entry = build_entry(parents, last - slot)
        if is_before(&entry, &best):
            best = entry
        entry = build_entry(children, slot)
        if is_before(&worst, &entry):
            worst = entry
    if is_before(&best, &worst):
        children.copy_individual(worst.index, parents, best.index)


cdef inline SortEntry build_entry(Population population, Py_ssize_t slot) noexcept nogil:
    return SortEntry(population.individuals[slot].score, population.individuals[slot].id, slot)


cdef class SteadyStateLoop(GeneticLoop):
    """Generates `batch_size` children at a time, each of which may replace one individual."""

    cdef public Py_ssize_t batch_size
    cdef public Replacement replacement
    # Whether `fitness` is current and `entries` holds the population, best first.
    cdef bint is_sorted

    cdef void invalidate_order(self) noexcept nogil:
        self.is_sorted = False

    def replace_individual(self, slot, individual):
        self.invalidate_order()
        super().replace_individual(slot, individual)

    def reinitialize_slot(self, slot, genome=None):
        self.invalidate_order()
        super().reinitialize_slot(slot, genome)

    def restore_state(self, state):
        self.invalidate_order()
        super().restore_state(state)

    cdef int finish_batch(self) except -1 nogil:
        if self.counters.is_rescoring:
            self.invalidate_order()
        return SearchLoop.finish_batch(self)

    cdef inline void ensure_sorted(self) noexcept nogil:
        if not self.is_sorted:
            self.compute_fitness()
            self.sort_candidates(1, self.population.size)
            self.is_sorted = True

    cdef Py_ssize_t generate_offspring(self) except -1 nogil:
        cdef Py_ssize_t child
        self.ensure_sorted()
        self.create_children(self.batch_size)
        if self.replacement == WORST and self.pareto is None:
            for child in range(self.batch_size):
                self.offspring.individuals[child].threshold = (
                    self.entries[self.population.size - 1].key)
        return self.batch_size

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t child
        if self.pareto is None:
            self.ensure_sorted()
            for child in range(count):
                self.insert_child(child)
        else:
            for child in range(count):
                self.selected_slots[child] = child
            self.merge_best(self.population, self.offspring, count)
            self.invalidate_order()
        self.adapt_mutation_scale(count)
        return 0

    cdef void insert_child(self, Py_ssize_t child) noexcept nogil:
        """Replace the individual that `replacement` chooses. WORST rejects an even worse child."""
        cdef Individual* individual = &self.offspring.individuals[child]
        cdef Py_ssize_t size = self.population.size, rank = size - 1
        cdef Rng* rng = &self.counters.rng
        if self.replacement != WORST:
            rank = self.elite_count + draw_below(rng, size - self.elite_count)
            if self.replacement == TOURNAMENT:
                rank = max(rank, self.elite_count + draw_below(rng, size - self.elite_count))
        elif individual.score < self.entries[rank].key or individual.status == ABANDONED:
            return
        cdef SortEntry entry = SortEntry(individual.score, individual.id, self.entries[rank].index)
        self.population.copy_individual(entry.index, self.offspring, child)
        self.fitness[entry.index] = entry.key
        replace_sorted_entry(self.entries, size, rank, entry)


cdef void replace_sorted_entry(SortEntry* entries, Py_ssize_t size, Py_ssize_t old,
                               SortEntry entry) noexcept nogil:
    """Remove entries[old] from a sorted array, and insert `entry` at its sorted position."""
    cdef Py_ssize_t middle, new = 0, high = size
    while new < high:
        middle = (new + high) // 2
        if is_before(&entries[middle], &entry):
            new = middle + 1
        else:
            high = middle
    if new > old:
        new -= 1
        memmove(entries + old, entries + old + 1, (new - old) * sizeof(SortEntry))
    else:
        memmove(entries + new + 1, entries + new, (old - new) * sizeof(SortEntry))
    entries[new] = entry


cdef class RandomSearchLoop(SearchLoop):
    """Generates only random individuals. The population is the latest batch."""

    cdef void invalidate_scores(self) noexcept nogil:
        pass

    cdef Py_ssize_t generate_offspring(self) except -1 nogil:
        cdef Py_ssize_t child
        for child in range(self.offspring.size):
            self.create_individual(self.offspring, child)
        return self.offspring.size

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        return swap_populations(self)


cdef int swap_populations(SearchLoop loop) except -1 with gil:
    loop.population, loop.offspring = loop.offspring, loop.population
    return 0
