"""The search loop of the `front` scheme: simulated annealing, and a Pareto front over sizes.

The first `lineage_count` slots of the population are lineages: independent annealing chains, each
at its own temperature. The remaining slots are the front. Each of them belongs to one formula size,
and holds the best formula of at most that size.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from islands._native.core.elementary cimport compute_exp
from islands._native.core.population cimport Individual, Population
from islands._native.core.random cimport draw_below, draw_bernoulli, draw_exponential
from islands._native.core.search_loop cimport SearchLoop
from islands._native.regression.evaluator cimport SIZE_OBJECTIVE, RegressionEvaluator
from islands._native.regression.formula cimport NODES_PER_WEIGHT, compute_formula_size, read_formula
from islands._native.regression.mutation cimport FormulaMutator
from islands._native.tree.nodes cimport Node

cdef enum:
    # The size of a formula with one input, its weight and the intercept.
    MIN_SIZE = 2 + NODES_PER_WEIGHT

# The algorithm state of one lineage. Checkpoints store it by position.
cdef enum:
    # The cost at the last progress, or 0 after a restart.
    REFERENCE_COST = 0
    # The number of children since the last progress.
    STAGNATION_COUNT = 1
    LINEAGE_STATE_SIZE = 2

cdef double FRONT_PARENT_PROBABILITY = 0.25
# The probability that a lineage restarts from a random tree, and not from the front.
cdef double RANDOM_RESTART_PROBABILITY = 0.5
# The width of the range of log-temperatures that the lineages cover.
cdef double LOG_TEMPERATURE_RANGE = 2
# A lineage makes progress when its cost falls below this fraction of its reference cost.
cdef double PROGRESS_COST_RATIO = 0.99


cdef class FrontSearchLoop(SearchLoop):
    """Generates one child for each lineage in each iteration.

    Args:
        lineage_count: The number of annealing chains.
        temperature: The geometric mean of their temperatures. A child whose log-cost exceeds its
            parent's by the temperature is accepted with probability 1/e.
        stagnation_limit: The number of children without progress after which a lineage restarts.

    The other arguments are those of `SearchLoop`.
    """

    cdef FormulaMutator mutator
    cdef readonly int lineage_count
    cdef double temperature
    cdef long stagnation_limit

    def __init__(self, kind, RegressionEvaluator evaluator, seed, island, int lineage_count,
                 double temperature, long stagnation_limit):
        front_size = evaluator.training.max_size + 1 - MIN_SIZE
        super().__init__(kind, evaluator, seed, island, lineage_count + front_size,
                         state_size=LINEAGE_STATE_SIZE * lineage_count)
        self.mutator = FormulaMutator(evaluator.grammar, evaluator.training.max_terms,
                                      <size_t>evaluator.training.columns.input_bounds)
        self.lineage_count = lineage_count
        self.temperature = temperature
        self.stagnation_limit = stagnation_limit

    cdef inline double get_formula_size(self, Population population,
                                        Py_ssize_t slot) noexcept nogil:
        return population.get_errors(slot)[self.evaluator.case_count + SIZE_OBJECTIVE]

    cdef inline double get_front_score(self, Py_ssize_t size) noexcept nogil:
        """Return the best score of a formula of at most `size` nodes, or -infinity."""
        cdef Py_ssize_t slot = min(self.lineage_count + max(size - MIN_SIZE, 0),
                                   self.population.size - 1)
        # A slot starts with a random tree, which may exceed the slot's size.
        if self.get_formula_size(self.population, slot) > max(size, <Py_ssize_t>MIN_SIZE):
            return -INFINITY
        return self.population.individuals[slot].score

    cdef inline Py_ssize_t draw_front_slot(self) noexcept nogil:
        return self.lineage_count + draw_below(
            &self.counters.rng, self.population.size - self.lineage_count)

    cdef const Node* draw_mate(self) noexcept nogil:
        """Return a random donor from another island, or a random member of the population."""
        cdef Py_ssize_t index
        if self.context.donor_count and draw_bernoulli(&self.counters.rng, 0.5):
            index = draw_below(&self.counters.rng, self.context.donor_count)
            return <const Node*>(self.context.donors + index * self.context.donor_stride)
        index = draw_below(&self.counters.rng, self.population.size)
        return <const Node*>self.population.get_genome(index)

    cdef Py_ssize_t generate_offspring(self) except -1 nogil:
        cdef Py_ssize_t slot, parent_slot
        cdef Individual* child
        cdef Node* program
        cdef double temperature
        for slot in range(self.lineage_count):
            parent_slot = slot
            if draw_bernoulli(&self.counters.rng, FRONT_PARENT_PROBABILITY):
                parent_slot = self.draw_front_slot()
            child = self.copy_parent(slot, parent_slot)
            program = <Node*>self.offspring.get_genome(slot)
            if child.parent_score == -INFINITY:
                self.kind.create_genome(<uint8_t*>program, &self.context)
            if self.variation_operator is None:
                child.operators = self.mutator.mutate_program(
                    program, self.draw_mate(), self.context.rng)
            if not child.operators:
                self.vary_individual(self.offspring, slot)
            if parent_slot == slot:
                # Drawing the Metropolis threshold in advance lets the evaluator stop early.
                temperature = self.temperature * compute_exp(
                    LOG_TEMPERATURE_RANGE * ((slot + 0.5) / self.lineage_count - 0.5))
                child.threshold = 1 - (1 - child.parent_score) * compute_exp(
                    temperature * draw_exponential(&self.counters.rng))
            else:
                read_formula(&self.mutator.formula, program, self.mutator.max_terms)
                child.threshold = self.get_front_score(compute_formula_size(&self.mutator.formula))
        return self.lineage_count

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t slot
        cdef Individual* child
        for slot in range(count):
            child = &self.offspring.individuals[slot]
            if child.score > -INFINITY:
                self.update_front(self.offspring, slot)
            # Only a child of the lineage's present individual can replace it.
            if child.slot != slot or self.population.individuals[slot].id != child.parent_id:
                continue
            if child.score >= child.threshold:
                self.population.copy_individual(slot, self.offspring, slot)
            self.restart_if_stagnant(slot)
        return 0

    cdef void update_front(self, Population source, Py_ssize_t slot) noexcept nogil:
        """Copy source[slot] to each slot of the front at which it is an improvement."""
        cdef Py_ssize_t size = max(<Py_ssize_t>self.get_formula_size(source, slot), MIN_SIZE)
        for size in range(size, self.population.size - self.lineage_count + MIN_SIZE):
            if source.individuals[slot].score <= self.get_front_score(size):
                break
            self.population.copy_individual(self.lineage_count + size - MIN_SIZE, source, slot)

    def insert_migrant(self, migrant):
        """Add a scored individual to the front, at each size for which it is the best."""
        cdef Population source = Population(self.kind, 1, self.population.error_count)
        source.set_individual(0, migrant)
        self.update_front(source, 0)

    cdef void restart_if_stagnant(self, Py_ssize_t slot) noexcept nogil:
        """Count one child of the lineage, and restart it if it exceeds `stagnation_limit`."""
        cdef double* state = self.state_values + LINEAGE_STATE_SIZE * slot
        cdef double cost = 1 - self.population.individuals[slot].score
        state[STAGNATION_COUNT] += 1
        if not state[REFERENCE_COST] or cost < state[REFERENCE_COST] * PROGRESS_COST_RATIO:
            state[REFERENCE_COST], state[STAGNATION_COUNT] = cost, 0
        elif state[STAGNATION_COUNT] > self.stagnation_limit:
            state[REFERENCE_COST] = state[STAGNATION_COUNT] = 0
            if draw_bernoulli(&self.counters.rng, RANDOM_RESTART_PROBABILITY):
                self.create_individual(self.population, slot)
                self.counters.has_unscored = True
            else:
                self.population.copy_individual(slot, self.population, self.draw_front_slot())
