"""A search loop that a Python subclass drives by ask and tell."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from islands._native.core.population cimport UNSCORED, Individual, Population
from islands._native.core.search_loop cimport SearchLoop


cdef class SearchLoopAdapter(SearchLoop):
    """Gets each batch from `request_batch`, and passes the evaluated batch to `receive_batch`.

    The `create_*` methods return unevaluated individuals with new ids. They leave the population
    unchanged.
    """

    # Two slots in which the native operators work.
    cdef Population workspace

    def __init__(self, kind, evaluator, seed, island, size):
        super().__init__(kind, evaluator, seed, island, size)
        self.workspace = Population(kind, 2, self.population.error_count)
        self.kind.raise_pending_error()

    def request_batch(self):
        """Return a non-empty list of individuals to evaluate."""
        raise NotImplementedError

    def receive_batch(self, individuals):
        """Process the evaluated individuals of the last batch."""
        raise NotImplementedError

    def reserve_offspring(self, Py_ssize_t count):
        """Ensure room for a batch of `count`. This may discard the current batch."""
        if count > self.offspring.size:
            self.offspring = Population(self.kind, count, self.population.error_count)

    def store_individual(self, Py_ssize_t slot, individual):
        """Put an individual in the population. An unevaluated one is scored before the next ask."""
        self.replace_individual(slot, individual)
        if self.population.individuals[slot].status == UNSCORED:
            self.counters.has_unscored = True

    def create_random_individual(self):
        """Return an individual with a random genome and no parent."""
        self.create_individual(self.workspace, 0)
        return self.export_individual(0)

    def create_child(self, bytes genome not None, parent):
        """Return an individual with this genome. `parent` may be None."""
        if parent is None:
            self.clear_workspace()
        else:
            self.derive_individual(0, parent)
        self.workspace.set_genome(0, genome)
        self.kind.assign_gene_ids(self.workspace.get_genome(0), &self.context)
        mark_all_expressed(self.workspace.individuals)
        return self.export_individual(0)

    def create_mutant(self, parent, double mutation_scale):
        """Return a varied copy of `parent`."""
        self.derive_individual(0, parent).mutation_scale = mutation_scale
        self.vary_individual(self.workspace, 0)
        return self.export_individual(0)

    def create_recombinants(self, first, second):
        """Return the two children of a crossover."""
        cdef Individual* children = self.derive_individual(0, first)
        cdef uint32_t operators
        cdef Py_ssize_t slot
        self.derive_individual(1, second)
        self.context.mutation_scale = children.mutation_scale
        self.context.expressed = children.expressed
        self.context.trace = self.workspace.get_trace(0)
        operators = self.kind.cross_genomes(
            self.workspace.get_genome(0), self.workspace.get_genome(1), &self.context)
        for slot in range(2):
            children[slot].operators |= operators
            mark_all_expressed(&children[slot])
        return self.export_individual(0), self.export_individual(1)

    cdef Individual* derive_individual(self, Py_ssize_t slot, source) except NULL:
        """Copy `source` into the workspace, as an unevaluated individual with a new id."""
        cdef Individual* individual = &self.workspace.individuals[slot]
        cdef Individual original
        self.workspace.set_individual(slot, source)
        original = individual[0]
        self.assign_id(individual)
        if original.status == UNSCORED:
            # A chain of operators counts as one step from the last evaluated ancestor.
            individual.parent_id = original.parent_id
            individual.parent_score = original.parent_score
            individual.operators = original.operators
        return individual

    cdef void clear_workspace(self) noexcept:
        """Make slot 0 an individual without a parent, and leave its genome to the caller."""
        cdef Individual* individual = self.workspace.individuals
        memset(individual, 0, sizeof(Individual))
        memset(self.workspace.get_trace(0), 0, self.kind.trace_size)
        individual.score = individual.reported_score = -INFINITY
        individual.mutation_scale = 1
        self.assign_id(individual)

    cdef object export_individual(self, Py_ssize_t slot):
        self.kind.raise_pending_error()
        # Stale errors would make the result depend on earlier uses of the workspace.
        memset(self.workspace.get_errors(slot), 0, self.workspace.error_count * sizeof(double))
        return self.workspace.get_individual(slot)

    cdef Py_ssize_t generate_offspring(self) except -1 nogil:
        with gil:
            return self.load_batch(self.request_batch())

    cdef Py_ssize_t load_batch(self, list individuals) except -1:
        cdef Py_ssize_t slot
        cdef Individual* individual
        self.reserve_offspring(len(individuals))
        for slot in range(len(individuals)):
            self.offspring.set_individual(slot, individuals[slot])
            individual = &self.offspring.individuals[slot]
            if individual.status != UNSCORED:
                # A repeated evaluation is not another application of the individual's operators.
                individual.status, individual.operators = UNSCORED, 0
            individual.threshold = -INFINITY
        return len(individuals)

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        with gil:
            self.receive_batch([self.offspring.get_individual(slot) for slot in range(count)])
        return 0


cdef inline void mark_all_expressed(Individual* individual) noexcept nogil:
    memset(individual.expressed, 0xFF, sizeof(individual.expressed))
