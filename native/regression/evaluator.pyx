"""Scores tree genomes as formulas for the target column of a table.

The score is 1 - cost on the training rows, and the reported score is 1 - cost on the validation
rows. fitting.pxd defines loss and cost, and intervals.pxd defines a safe formula.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from islands._native.core.evaluator cimport abandon_evaluation, set_score
from islands._native.core.population cimport SOLVED, Population
from islands._native.regression.columns cimport FIRST_TERM
from islands._native.regression.formula cimport (
    compute_formula_size,
    read_formula,
    simplify_term,
    write_formula,
)
from islands._native.regression.limits cimport MAX_GENOME_NODES
from islands._native.tree.nodes cimport Op, make_node

# If a child's cost is within this factor of being accepted, the constants of all its terms are
# tuned. Otherwise only those of its last term are.
cdef double FULL_TUNING_COST_RATIO = 1.02
cdef int FINAL_TUNING_STEPS = 30


@cython.final
cdef class RegressionEvaluator(Evaluator):
    """Optimises each newly varied genome in place, and then scores it.

    Args:
        grammar: The genome's primitive set and size limits.
        training: The fitter for the training rows.
        validation: The fitter for the validation rows.
        tuning_steps: The limit on Levenberg-Marquardt steps in one round of tuning.
        case_count: The number of leading training rows whose errors are reported.
        is_exact: Decides whether a formula solves the problem. It is called as
            `is_exact(terms, intercept, size, loss)`, with the results of `fit_terms`.
        max_exact_loss: `is_exact` is called only if both losses are below this value.
    """

    def __init__(self, Grammar grammar, Fitter training, Fitter validation, int tuning_steps,
                 int case_count, is_exact=None, double max_exact_loss=0):
        self.is_exact = is_exact
        self.max_exact_loss = max_exact_loss
        self.grammar = grammar
        self.training = training
        self.validation = validation
        # Both losses are relative to the same null deviance per row, so that they are comparable.
        validation.null_deviance = (training.null_deviance * validation.columns.inputs.row_count
                                    / training.columns.inputs.row_count)
        self.tuning_steps = tuning_steps
        self.case_count = case_count
        self.objective_count = 2
        self.estimated_nanoseconds = (3000 + 6 * training.columns.inputs.row_count) * (
            10 if training.is_classification else 1)

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        cdef Py_ssize_t slot
        cdef Individual* individual
        cdef int64_t initial_work = self.training.columns.node_row_count
        cdef bint should_optimize = self.tuning_steps or self.training.max_terms > 1
        for slot in range(start, stop):
            individual = &batch.individuals[slot]
            if (should_optimize and individual.operators
                    and not self.optimize_program(<Node*>batch.get_genome(slot), individual)):
                self.reject_individual(individual, batch.get_errors(slot))
                continue
            self.score_genome(
                batch.get_genome(slot), individual, batch.get_errors(slot), best_score)
            if individual.reported_score > -INFINITY and self.max_loss < self.max_exact_loss:
                self.check_exactness(batch.get_genome(slot), individual, best_score)
            best_score = max(best_score, individual.reported_score)
            if individual.status == SOLVED:
                stop = slot + 1
                break
        self.work_count += self.training.columns.node_row_count - initial_work
        return stop - start

    cdef bint optimize_program(self, Node* program, const Individual* individual) noexcept nogil:
        """Simplify, tune and prune `program` in place.

        Return False if it is unsafe or exceeds a limit. If `individual` has a threshold, also
        return False if the score is below it, or equals the parent's.
        """
        cdef Formula* formula = &self.formula
        cdef bint has_threshold = individual.threshold > -INFINITY
        cdef double target_cost = 1 - (
            individual.threshold if has_threshold else individual.parent_score)
        cdef double relaxed_cost = target_cost * FULL_TUNING_COST_RATIO
        cdef int i
        if program.arity > 1:
            return False
        read_formula(formula, program, self.training.max_terms)
        for i in range(formula.term_count):
            simplify_term(formula.terms[i].nodes, self.training.columns.input_bounds)
        if self.training.fit_weights(formula) == INFINITY:
            return False
        self.training.tune_constants(
            formula, formula.term_count - 1, self.tuning_steps, relaxed_cost)
        if (self.training.prune_terms(formula)
                and self.training.compute_cost(formula, self.training.loss) < relaxed_cost):
            self.training.tune_constants(formula, 0, self.tuning_steps, target_cost)
            self.training.prune_terms(formula)
        cdef double score = 1 - self.training.compute_cost(formula, self.training.loss)
        if has_threshold and (score < individual.threshold or score == individual.parent_score):
            return False
        return write_formula(program, formula, self.grammar.max_nodes, self.grammar.max_depth)

    cdef void score_genome(self, const uint8_t* genome, Individual* individual, double* errors,
                           double best_score) noexcept nogil:
        cdef Formula* formula = &self.formula
        cdef double validation_loss, loss = INFINITY
        read_formula(formula, <const Node*>genome, self.training.max_terms)
        cdef int size = compute_formula_size(formula)
        if size <= self.training.max_size:
            loss = self.training.fit_weights(formula)
        if loss == INFINITY:
            self.reject_individual(individual, errors)
            return
        if self.case_count:
            self.training.compute_row_errors(formula, errors, self.case_count)
        errors[self.case_count + LOSS_OBJECTIVE] = loss
        errors[self.case_count + SIZE_OBJECTIVE] = size
        set_score(individual, 1 - self.training.compute_cost(formula, loss), False)
        individual.reported_score = -INFINITY
        # A child is validated only if it improves on its parent.
        if individual.operators and individual.score <= individual.parent_score:
            return
        validation_loss = self.validation.compute_loss(formula)
        if validation_loss < INFINITY:
            individual.reported_score = 1 - self.training.compute_cost(formula, validation_loss)
        self.max_loss = max(loss, validation_loss)

    cdef void reject_individual(self, Individual* individual, double* errors) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.case_count + self.objective_count):
            errors[i] = INFINITY
        abandon_evaluation(individual)

    cdef int check_exactness(self, const uint8_t* genome, Individual* individual,
                             double best_score) except -1 nogil:
        """Mark the last scored formula as solved, if it is exact and would be the best so far.

        The reported cost of an exact formula is at least halved, so that no approximation at the
        limit of single precision outranks it. It is also proportional to the size, so that the
        smallest exact formula ranks first.
        """
        cdef int size = compute_formula_size(&self.formula)
        cdef double exact_score = (
            1 - (1 - individual.reported_score) * size / (2.0 * self.training.max_size))
        if exact_score > best_score:
            with gil:
                terms, intercept = self.fit_terms(copy_to_bytes(<const Node*>genome))
                if self.is_exact(terms, intercept, size, self.max_loss):
                    individual.reported_score = exact_score
                    individual.status = SOLVED
        return 0

    cdef int fit_genome(self, bytes genome) except -1:
        """Load `genome` into `formula` and fit its weights. Return whether it is safe."""
        read_formula(&self.formula, <const Node*><const char*>genome, self.training.max_terms)
        return self.training.fit_weights(&self.formula) < INFINITY

    def get_work_counts(self):
        """Return the node-rows and the terms evaluated on the training rows, without cache hits."""
        return self.training.columns.node_row_count, self.training.columns.evaluated_term_count

    def compute_training_loss(self, bytes genome):
        """Return the loss on the training rows, or infinity if `genome` is unsafe."""
        return self.training.loss if self.fit_genome(genome) else INFINITY

    def measure_genome(self, bytes genome):
        """Return the size, training loss and validation loss of a safe genome."""
        self.fit_genome(genome)
        return (compute_formula_size(&self.formula), self.training.loss,
                self.validation.compute_loss(&self.formula))

    def fit_terms(self, bytes genome):
        """Return a safe genome's terms as (weight, encoded tree) pairs, and its intercept.

        Both refer to the standardised target. Terms of zero weight are omitted.
        """
        self.fit_genome(genome)
        terms = []
        for i in range(self.formula.term_count):
            scale = self.training.columns.scales[self.training.slots[FIRST_TERM + i]]
            if weight := self.formula.terms[i].weight:
                terms.append((weight * scale, copy_to_bytes(self.formula.terms[i].nodes)))
        return terms, self.formula.intercept

    def tune_genome(self, bytes genome):
        """Return a copy of a safe genome whose constants are tuned to convergence."""
        cdef Node program[<int>MAX_GENOME_NODES + 1]
        self.fit_genome(genome)
        self.training.tune_constants(
            &self.formula, 0, FINAL_TUNING_STEPS if self.tuning_steps else 0, INFINITY)
        program[0] = make_node(Op.PROGRAM, 1, 0)
        write_formula(program, &self.formula, MAX_GENOME_NODES, MAX_GENOME_NODES)
        return copy_to_bytes(program)


cdef bytes copy_to_bytes(const Node* tree):
    return (<const char*>tree)[:tree.size * sizeof(Node)]
