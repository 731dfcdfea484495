"""The search loop of the default scheme: simulated annealing of independent lineages.

Each slot of the population is one lineage. Its child replaces it by the Metropolis criterion. The
temperature is measured in score units: the evaluator's `score_resolution`, or else an estimate.
"""

from libc.math cimport INFINITY, frexp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from islands._native.core.population cimport UNSCORED, Individual
from islands._native.core.random cimport draw_bernoulli, draw_exponential
from islands._native.core.search_loop cimport DONOR_POOL_SIZE, SearchLoop

# Indices into `algorithm_state`. This layout is stored in checkpoints.
cdef enum:
    SCORE_UNIT = 0
    TRIED_DONOR_COUNT = 1
    # The number of genes credited with an improvement since the last census.
    CREDIT_COUNT = 2
    # A ring buffer of the latest credits, each a gain in score followed by the gene's bytes.
    # If lineages can restart, one `LineageProgress` for each follows it.
    FIRST_CREDIT = 3

cdef enum:
    MAX_CREDITS = 8
    MAX_VARIATION_ATTEMPTS = 16
    # The number of variations applied to the best individual when a lineage restarts from it.
    RESTART_VARIATION_COUNT = 4

ctypedef struct LineageProgress:
    double best_score
    # The children generated since `best_score` was set. 0 while a restart is being evaluated.
    double child_count

# The estimated score unit converges to this quantile of the losses of worse children.
cdef double UNIT_QUANTILE = 0.01
cdef double UNIT_LEARNING_RATE = 0.1
# A lineage makes progress if it exceeds its best score by this fraction of the temperature.
cdef double MIN_PROGRESS = 0.25


cdef inline double compute_cooling_factor(double evaluation_count) noexcept nogil:
    """Fall from 1 to 0 in the first half of each doubling of the count, and stay 0 in the second.

    An estimated score unit does not reflect how many variations are harmful. If many are, a lineage
    at a constant temperature would remain below the optimum indefinitely.
    """
    cdef int exponent
    return min(max(3 - 4 * frexp(evaluation_count, &exponent), 0), 1)


cdef class AnnealingLoop(SearchLoop):
    """Generates one child of each lineage in a batch.

    Args:
        kind, evaluator, seed, island, size: As for `SearchLoop`.
        temperature: The mean loss that is accepted, in score units.
        gene_penalty: The gain, in score units, that a child needs for each gene that it adds.
        lineage_timeout: A lineage restarts after this many children without progress. 0 for never.
        champion_restart_share: The probability that a restart is from a variant of the island's
            best individual, and not from a random genome.
    """

    cdef public double temperature, gene_penalty
    cdef int64_t lineage_timeout
    cdef double champion_restart_share
    # The length of one credit in `algorithm_state`.
    cdef Py_ssize_t credit_size
    cdef LineageProgress* progress

    def __init__(self, kind, evaluator, seed, island, size, double temperature, double gene_penalty,
                 int64_t lineage_timeout=0, double champion_restart_share=0):
        self.credit_size = 1 + kind.gene_size // sizeof(double)
        cdef Py_ssize_t progress_offset = FIRST_CREDIT + MAX_CREDITS * self.credit_size
        progress_size = size * (sizeof(LineageProgress) // sizeof(double)) if lineage_timeout else 0
        super().__init__(kind, evaluator, seed, island, size,
                         state_size=progress_offset + progress_size)
        self.temperature, self.gene_penalty = temperature, gene_penalty
        self.lineage_timeout, self.champion_restart_share = lineage_timeout, champion_restart_share
        self.progress = <LineageProgress*>(self.state_values + progress_offset)
        self.state_values[SCORE_UNIT] = evaluator.score_resolution

    cdef Py_ssize_t generate_offspring(self) except -1 nogil:
        cdef Py_ssize_t slot
        cdef Individual* child
        cdef double mean_loss = self.temperature * self.state_values[SCORE_UNIT]
        if not self.evaluator.score_resolution:
            mean_loss *= compute_cooling_factor(self.counters.evaluation_count)
        for slot in range(self.population.size):
            if self.lineage_timeout and self.update_progress(slot) > self.lineage_timeout:
                self.restart_lineage(slot)
                continue
            child = self.copy_parent(slot, slot)
            if self.kind.gene_size and self.variation_operator is None:
                self.try_new_donors(slot)
            # A variation may apply no operator, and evaluating an unchanged genome is wasted work.
            for _ in range(MAX_VARIATION_ATTEMPTS if self.variation_operator is None else 1):
                if child.operators:
                    break
                self.vary_individual(self.offspring, slot)
            # Drawing the Metropolis threshold in advance lets the evaluator stop early.
            child.threshold = child.parent_score - mean_loss * draw_exponential(&self.counters.rng)
            child.threshold += self.gene_penalty * self.state_values[SCORE_UNIT] * (
                self.kind.count_genes(self.offspring.get_genome(slot))
                - self.kind.count_genes(self.population.get_genome(slot)))
        return self.population.size

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t slot
        cdef Individual* child
        cdef Individual* parent
        for slot in range(count):
            child = &self.offspring.individuals[slot]
            parent = &self.population.individuals[slot]
            if not self.evaluator.score_resolution:
                self.update_score_unit(child.parent_score - child.score)
            if self.lineage_timeout and not self.progress[slot].child_count:
                self.population.copy_individual(slot, self.offspring, slot)
            # The child wins a tie, since neutral drift lets a lineage cross a plateau.
            elif (child.score >= child.threshold and parent.id == child.parent_id
                  and parent.status != UNSCORED):
                if -INFINITY < child.parent_score < child.score:
                    self.record_credits(slot, child.score - child.parent_score)
                self.population.copy_individual(slot, self.offspring, slot)
        return 0

    cdef inline void update_score_unit(self, double loss) noexcept nogil:
        """Take one step of a multiplicative online quantile estimate."""
        if not 0 < loss < INFINITY:
            return
        if not self.state_values[SCORE_UNIT]:
            self.state_values[SCORE_UNIT] = loss * UNIT_QUANTILE
        elif loss <= self.state_values[SCORE_UNIT]:
            self.state_values[SCORE_UNIT] *= 1 - UNIT_LEARNING_RATE * (1 - UNIT_QUANTILE)
        else:
            self.state_values[SCORE_UNIT] *= 1 + UNIT_LEARNING_RATE * UNIT_QUANTILE

    # Restarts

    cdef inline double update_progress(self, Py_ssize_t slot) noexcept nogil:
        """Count one more child of a lineage, and return the count since it last made progress."""
        cdef LineageProgress* progress = &self.progress[slot]
        cdef double score = self.population.individuals[slot].score
        cdef double min_gain = MIN_PROGRESS * self.temperature * self.state_values[SCORE_UNIT]
        if not progress.child_count or score > progress.best_score + min_gain:
            progress.best_score, progress.child_count = score, 0
        progress.child_count += 1
        return progress.child_count

    cdef int restart_lineage(self, Py_ssize_t slot) except -1 nogil:
        """Create a child that replaces the lineage regardless of its score."""
        cdef Individual* child = &self.offspring.individuals[slot]
        self.progress[slot].child_count = 0
        if draw_bernoulli(&self.counters.rng, self.champion_restart_share):
            self.offspring.copy_individual(slot, self.best_individual, 0)
            self.assign_id(child)
            for _ in range(RESTART_VARIATION_COUNT):
                self.vary_individual(self.offspring, slot)
        else:
            self.create_individual(self.offspring, slot)
        child.slot, child.parent_score = slot, -INFINITY
        return 0

    # Donors and gene credits

    cdef void try_new_donors(self, Py_ssize_t slot) noexcept nogil:
        """Insert the oldest untried donor that the child accepts, as its only variation.

        Donors are tried on arrival, while the lineages still resemble the genome they came from.
        """
        cdef Individual* child = &self.offspring.individuals[slot]
        cdef int64_t received_count = self.counters.received_donor_count
        cdef int64_t tried_count = max(<int64_t>self.state_values[TRIED_DONOR_COUNT],
                                       received_count - DONOR_POOL_SIZE)
        while tried_count < received_count and not child.operators:
            child.operators = self.kind.insert_donor(
                self.offspring.get_genome(slot),
                self.context.donors + tried_count % DONOR_POOL_SIZE * self.context.donor_stride,
                &self.context)
            tried_count += 1
        self.state_values[TRIED_DONOR_COUNT] = tried_count

    cdef inline double* get_credit(self, Py_ssize_t index) noexcept nogil:
        return self.state_values + <int>FIRST_CREDIT + index % MAX_CREDITS * self.credit_size

    cdef void record_credits(self, Py_ssize_t slot, double gain) noexcept nogil:
        """Credit `gain` to each gene of the child in `slot` that its parent lacks."""
        cdef const uint8_t* child = self.offspring.get_genome(slot)
        cdef const uint8_t* parent = self.population.get_genome(slot)
        cdef const uint8_t* gene
        cdef double* credit
        cdef int64_t gene_id
        cdef Py_ssize_t child_index, parent_index
        for child_index in range(self.kind.count_genes(child)):
            gene = self.kind.get_gene(child, child_index)
            gene_id = (<const int64_t*>gene)[0]
            for parent_index in range(self.kind.count_genes(parent)):
                if (<const int64_t*>self.kind.get_gene(parent, parent_index))[0] == gene_id:
                    break
            else:
                credit = self.get_credit(<Py_ssize_t>self.state_values[CREDIT_COUNT])
                credit[0] = gain
                memcpy(credit + 1, gene, self.kind.gene_size)
                self.state_values[CREDIT_COUNT] += 1

    def take_census(self, slots):
        """Return the census with the gains credited since the previous one, and reset those.

        A credited gene is included even if no lineage carries it any more.
        """
        cdef double* credit
        census = super().take_census(slots)
        best_score = max(self.population.get_scores())
        for index in range(min(int(self.state_values[CREDIT_COUNT]), MAX_CREDITS) if census else 0):
            credit = self.get_credit(index)
            gene_id, gene = (<int64_t*>credit)[1], (<char*>(credit + 1))[:self.kind.gene_size]
            census.setdefault(gene_id, [1, best_score, best_score, 0.0, gene])[3] += credit[0]
        self.state_values[CREDIT_COUNT] = 0
        return census
