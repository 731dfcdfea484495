"""Least squares, logistic regression and constant tuning. fitting.pxd documents the interface."""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from islands._native.core.random cimport compute_portable_log
from islands._native.regression.columns cimport ONES, TARGET, UNSAFE
from islands._native.regression.formula cimport Term, compute_formula_size, remove_term
from islands._native.tree.nodes cimport Op

# The indices of the scratch columns.
cdef enum:
    # The residuals, or the log-odds in a classification.
    OUTPUT
    ROW_WEIGHTS
    WORKING_RESPONSE
    WEIGHTED_COLUMN
    FIRST_DERIVATIVE

cdef enum:
    IRLS_STEP_COUNT = 4
    MAX_DAMPING_ATTEMPTS = 3

# Added to each loss, because single precision cannot distinguish smaller ones.
cdef double LOSS_FLOOR = 1e-10
# The relative error of a dot product of columns.
cdef double DOT_PRODUCT_ERROR = 1e-7
# A column is dropped as collinear if the others leave at most this fraction of its squared norm.
cdef double MIN_INDEPENDENCE = 2e-6
# A term whose values span less than this fraction of its bounds is rounding error or a spike.
cdef double MIN_RELATIVE_SPREAD = 1e-6
# A weight is the most by which its term can change the formula, in standard deviations of the
# target. Above MAX_UNPENALIZED_WEIGHT, each factor of e adds WEIGHT_PENALTY to the relative cost.
cdef double MAX_UNPENALIZED_WEIGHT = 20
cdef double WEIGHT_PENALTY = 0.03
# A tuning step and its successors are assumed to gain at most this multiple of its predicted gain.
cdef double MAX_GAIN_RATIO = 2
# Tuning ends after a step that lowers the loss by less than this fraction.
cdef double MIN_RELATIVE_GAIN = 1e-3


cdef inline int round_up_to_even(int order) noexcept nogil:
    """Rows of a Gram matrix are processed in pairs of entries, which the compiler vectorises."""
    return order + 1 & -2


cdef inline void apply_sweep(GramMatrix* gram, int order, int pivot) noexcept nogil:
    """Apply Goodnight's sweep operator, which adds column `pivot` to the regression.

    Row TARGET then holds the residual sum of squares, and the weight of each swept column. A swept
    column has a negative diagonal entry.
    """
    cdef double row[MAX_GRAM_ORDER]
    cdef double factor, inverse = 1 / gram.entries[pivot][pivot]
    cdef int i, j
    for j in range(round_up_to_even(order)):
        row[j] = gram.entries[pivot][j]
    for i in range(order):
        factor = row[i] * inverse
        for j in range(round_up_to_even(order)):
            gram.entries[i][j] -= factor * row[j]
    for i in range(order):
        gram.entries[i][pivot] = gram.entries[pivot][i] = row[i] * inverse
    gram.entries[pivot][pivot] = -inverse


@cython.final
cdef class Fitter:
    """Fits formulas to one set of rows, in single precision.

    Args:
        loops: The row loops for this CPU.
        cases: The rows. The target is standardised, or is 0 or 1 in a classification.
        input_bounds: The lowest and highest value of each input, of shape (input count, 2).
        is_classification: Whether a formula is the log-odds of the target being 1.
        max_terms: The limit on a formula's terms.
        max_size: The limit on a formula's nodes, including its weights.
        parsimony: The fraction by which each node raises the cost.
    """

    def __init__(self, RowLoops loops, cases, input_bounds, bint is_classification, int max_terms,
                 int max_size, double parsimony):
        cdef int size
        cdef double row_count = cases.row_count, target_sum, fraction, deviance
        self.columns = ColumnCache(
            loops, cases, input_bounds, max_terms, FIRST_DERIVATIVE + MAX_TUNED_CONSTANTS)
        self.loops = loops
        self.is_classification = is_classification
        self.max_terms = max_terms
        self.max_size = max_size
        self.slots[TARGET], self.slots[ONES] = TARGET, ONES
        self.size_penalties[0] = 1
        for size in range(1, SIZE_PENALTY_COUNT):
            self.size_penalties[size] = self.size_penalties[size - 1] * (1 + parsimony)
        target_sum = self.columns.get_dot_product(TARGET, ONES)
        if is_classification:
            fraction = min(max(target_sum, 0.5), row_count - 0.5) / row_count
            deviance = -2 * row_count * (fraction * compute_portable_log(fraction)
                                         + (1 - fraction) * compute_portable_log(1 - fraction))
        else:
            deviance = (self.columns.get_dot_product(TARGET, TARGET)
                        - target_sum * target_sum / row_count)
        # If the target is constant in these rows, assume the unit variance of the whole table.
        self.null_deviance = deviance if deviance > 1e-6 * row_count else row_count

    cdef double fit_weights(self, Formula* formula) noexcept nogil:
        cdef int i, order = FIRST_TERM + formula.term_count
        cdef double error_bound, residual_squares
        for i in range(formula.term_count):
            self.slots[FIRST_TERM + i] = self.columns.load_term(formula.terms[i].nodes)
            if self.slots[FIRST_TERM + i] == UNSAFE:
                return INFINITY
        if self.is_classification:
            for i in range(order):
                self.weights[i] = 0
            for _ in range(IRLS_STEP_COUNT):
                self.evaluate_model(order)
                self.build_gram(&self.swept_gram, order, True)
                self.solve_weights(&self.swept_gram, order, order)
            self.loss = self.evaluate_model(order)
        else:
            self.build_gram(&self.swept_gram, order, False)
            error_bound = self.solve_weights(&self.swept_gram, order, order)
            residual_squares = self.swept_gram.entries[TARGET][TARGET]
            self.loss = residual_squares / self.null_deviance
            # If cancellation has made that value inaccurate, compute the residuals explicitly.
            if not error_bound < 1e-4 * residual_squares:
                self.loss = self.evaluate_model(order)
        formula.intercept = self.weights[ONES]
        for i in range(FIRST_TERM, order):
            formula.terms[i - FIRST_TERM].weight = self.weights[i]
            formula.intercept -= self.weights[i] * self.columns.offsets[self.slots[i]]
        return self.loss if self.loss < INFINITY else INFINITY

    cdef double compute_loss(self, const Formula* formula) noexcept nogil:
        cdef int i, slot
        self.weights[ONES] = formula.intercept
        for i in range(formula.term_count):
            slot = self.slots[FIRST_TERM + i] = self.columns.load_term(formula.terms[i].nodes)
            self.weights[FIRST_TERM + i] = formula.terms[i].weight
            self.weights[ONES] += formula.terms[i].weight * self.columns.offsets[slot]
        return self.evaluate_model(FIRST_TERM + formula.term_count)

    cdef double compute_cost(self, const Formula* formula, double loss) noexcept nogil:
        cdef double cost = (loss + LOSS_FLOOR) * self.size_penalties[compute_formula_size(formula)]
        cdef double max_weight = MAX_UNPENALIZED_WEIGHT
        cdef int i
        for i in range(0 if self.is_classification else formula.term_count):
            max_weight = max(max_weight, fabs(formula.terms[i].weight))
        if max_weight > MAX_UNPENALIZED_WEIGHT:
            cost *= 1 + WEIGHT_PENALTY * compute_portable_log(max_weight / MAX_UNPENALIZED_WEIGHT)
        return cost

    cdef void compute_row_errors(self, const Formula* formula, double* errors,
                                 Py_ssize_t row_count) noexcept nogil:
        cdef const float* output = self.columns.get_scratch_column(OUTPUT)
        cdef const float* target = self.columns.get_column(TARGET)
        cdef Py_ssize_t row
        self.evaluate_model(FIRST_TERM + formula.term_count)
        for row in range(row_count):
            if self.is_classification:
                errors[row] = (output[row] > 0) != (target[row] > 0)
            else:
                errors[row] = fabs(output[row])

    cdef double evaluate_model(self, int order) noexcept nogil:
        """Fill the OUTPUT column for the present `weights`, and return the loss.

        In a classification, also fill ROW_WEIGHTS and WORKING_RESPONSE for the next IRLS step.
        """
        cdef float* columns[MAX_GRAM_ORDER]
        cdef float* output = self.columns.get_scratch_column(OUTPUT)
        cdef Py_ssize_t row_count = self.columns.inputs.row_count
        cdef int i
        for i in range(order):
            columns[i] = self.columns.get_column(self.slots[i])
        self.weights[TARGET] = 0 if self.is_classification else -1
        self.loops.combine_columns(columns, self.weights, order, row_count, output)
        if not self.is_classification:
            return self.loops.compute_dot_product(output, output, row_count) / self.null_deviance
        return self.loops.prepare_irls_step(
            output, columns[TARGET], columns[ONES], row_count,
            self.columns.get_scratch_column(ROW_WEIGHTS),
            self.columns.get_scratch_column(WORKING_RESPONSE)) / self.null_deviance

    cdef void build_gram(self, GramMatrix* gram, int order, bint is_weighted) noexcept nogil:
        """Fill `gram` for slots[:order]. With `is_weighted`, use the IRLS weights and response."""
        cdef int i, j, weighted_slot = self.columns.first_scratch_slot + WEIGHTED_COLUMN
        if is_weighted:
            self.slots[TARGET] = self.columns.first_scratch_slot + WORKING_RESPONSE
        for i in range(order):
            if is_weighted:
                self.loops.multiply_columns(
                    self.columns.get_column(self.slots[i]),
                    self.columns.get_scratch_column(ROW_WEIGHTS), self.columns.inputs.row_count,
                    self.columns.get_column(weighted_slot))
            for j in range(i + 1):
                gram.entries[i][j] = gram.entries[j][i] = self.columns.get_dot_product(
                    weighted_slot if is_weighted else self.slots[i], self.slots[j])
            if order & 1:
                gram.entries[i][order] = 0
        self.slots[TARGET] = TARGET

    cdef double solve_weights(self, GramMatrix* gram, int linear_order, int order) noexcept nogil:
        """Regress the target on the other columns before `linear_order`, and set `weights`.

        Return a bound on the rounding error of the residual sum of squares.
        """
        cdef double squared_norms[MAX_GRAM_ORDER]
        cdef double norm_sum = sqrt(gram.entries[TARGET][TARGET])
        cdef int i
        for i in range(linear_order):
            squared_norms[i] = gram.entries[i][i]
        for i in range(ONES, linear_order):
            if gram.entries[i][i] > max(
                    MIN_INDEPENDENCE * squared_norms[i],
                    MIN_RELATIVE_SPREAD * MIN_RELATIVE_SPREAD * squared_norms[ONES]):
                apply_sweep(gram, order, i)
            else:
                squared_norms[i] = gram.entries[i][i] = 0
        for i in range(ONES, linear_order):
            self.weights[i] = gram.entries[TARGET][i] if squared_norms[i] else 0
            norm_sum += fabs(self.weights[i]) * sqrt(squared_norms[i])
        return DOT_PRODUCT_ERROR * norm_sum * norm_sum

    cdef bint prune_terms(self, Formula* formula) noexcept nogil:
        cdef int i, size, pruned_size, weakest_term
        cdef double weight, loss_increase, cost_ratio, min_cost_ratio
        cdef bint is_last_term_kept = True
        while formula.term_count:
            size, min_cost_ratio, weakest_term = compute_formula_size(formula), INFINITY, 0
            for i in range(formula.term_count):
                # The swept Gram matrix gives the effect of removing a term without a new fit.
                weight, loss_increase = formula.terms[i].weight, 0
                if weight:
                    loss_increase = weight * weight / (
                        -self.swept_gram.entries[FIRST_TERM + i][FIRST_TERM + i]
                        * self.null_deviance)
                pruned_size = size - formula.terms[i].nodes[0].size - NODES_PER_WEIGHT
                cost_ratio = self.size_penalties[pruned_size] / self.size_penalties[size] * (
                    1 + max(loss_increase - LOSS_FLOOR, 0.0) / (self.loss + LOSS_FLOOR))
                if cost_ratio <= min_cost_ratio:
                    min_cost_ratio, weakest_term = cost_ratio, i
            if min_cost_ratio > 1 and size <= self.max_size:
                break
            is_last_term_kept &= weakest_term != formula.term_count - 1
            remove_term(formula, weakest_term)
            self.fit_weights(formula)
        return is_last_term_kept

    cdef int compute_derivatives(self, Formula* formula, int first_term, float** constants,
                                 int* term_indices) noexcept nogil:
        """Append to `slots` a derivative column for each constant to tune, and return their number.

        constants[k] receives the address of constant k, and term_indices[k] the index of its term
        in the Gram matrix. Later terms have priority if there are too many constants.
        """
        cdef float* derivatives[<int>MAX_TUNED_CONSTANTS]
        cdef int i, node, slot, term_constant_count, count = 0
        cdef Term* term
        for i in reversed(range(first_term, formula.term_count)):
            term, term_constant_count = &formula.terms[i], 0
            for node in range(term.nodes[0].size):
                term_constant_count += term.nodes[node].op == Op.CONSTANT
            if (not term_constant_count or not term.weight
                    or count + term_constant_count > MAX_TUNED_CONSTANTS):
                continue
            for node in range(term.nodes[0].size):
                if term.nodes[node].op == Op.CONSTANT:
                    slot = self.columns.first_scratch_slot + FIRST_DERIVATIVE + count
                    self.slots[FIRST_TERM + formula.term_count + count] = slot
                    derivatives[count] = self.columns.get_column(slot)
                    constants[count] = &term.nodes[node].data.constant
                    term_indices[count] = FIRST_TERM + i
                    count += 1
            self.loops.differentiate_tree(
                term.nodes, self.columns.scales[self.slots[FIRST_TERM + i]], &self.columns.inputs,
                derivatives + count - term_constant_count)
        return count

    cdef void tune_constants(self, Formula* formula, int first_term, int max_steps,
                             double target_cost) noexcept nogil:
        # The linear weights are projected out, as in Kaufman's variable projection.
        cdef GramMatrix projected, damped
        cdef float* constants[<int>MAX_TUNED_CONSTANTS]
        cdef float old_values[<int>MAX_TUNED_CONSTANTS]
        cdef double squared_norms[<int>MAX_TUNED_CONSTANTS]
        cdef int term_indices[<int>MAX_TUNED_CONSTANTS]
        cdef int i, attempt, count, linear_order = FIRST_TERM + formula.term_count
        cdef double gain, loss, cost, damping = 1e-3
        for _ in range(max_steps):
            count = self.compute_derivatives(formula, first_term, constants, term_indices)
            if not count:
                return
            loss, cost = self.loss, self.compute_cost(formula, self.loss)
            self.build_gram(&projected, linear_order + count, self.is_classification)
            for i in range(count):
                old_values[i] = constants[i][0]
                squared_norms[i] = projected.entries[linear_order + i][linear_order + i]
            self.solve_weights(&projected, linear_order, linear_order + count)
            # The extra attempt only restores the constants after the last failed one.
            for attempt in range(MAX_DAMPING_ATTEMPTS + 1):
                for i in range(count):
                    constants[i][0] = old_values[i]
                if attempt < MAX_DAMPING_ATTEMPTS:
                    gain = solve_damped_step(
                        &damped, &projected, linear_order, count, squared_norms, damping)
                if attempt == MAX_DAMPING_ATTEMPTS or target_cost < cost * (
                        1 - MAX_GAIN_RATIO * gain / (self.null_deviance * (loss + LOSS_FLOOR))):
                    if attempt:
                        self.fit_weights(formula)
                    return
                for i in range(count):
                    apply_step(constants[i], &damped, linear_order + i, term_indices[i])
                if (self.fit_weights(formula) < INFINITY
                        and self.compute_cost(formula, self.loss) < cost):
                    break
                damping = max(damping * 10, 0.3)
            damping /= 10
            if self.loss > loss * (1 - MIN_RELATIVE_GAIN):
                return


cdef double solve_damped_step(GramMatrix* damped, const GramMatrix* projected, int linear_order,
                              int constant_count, const double* squared_norms,
                              double damping) noexcept nogil:
    """Copy `projected` to `damped`, and add the derivatives to the regression with a ridge.

    Return the predicted decrease of the residual sum of squares.
    """
    cdef int i, order = linear_order + constant_count
    cdef double ridge, min_pivot
    for i in range(order):
        memcpy(damped.entries[i], projected.entries[i], round_up_to_even(order) * sizeof(double))
    for i in range(linear_order, order):
        ridge = damping * projected.entries[i][i]
        min_pivot = MIN_INDEPENDENCE * squared_norms[i - linear_order]
        if projected.entries[i][i] > min_pivot and damped.entries[i][i] + ridge > min_pivot:
            damped.entries[i][i] += ridge
            apply_sweep(damped, order, i)
        else:
            damped.entries[i][i] = 0
    return projected.entries[TARGET][TARGET] - damped.entries[TARGET][TARGET]


cdef inline void apply_step(float* constant, const GramMatrix* damped, int derivative_index,
                            int term_index) noexcept nogil:
    """Add to `constant` the coefficient of its derivative, divided by the weight of its term."""
    cdef double value
    if (damped.entries[derivative_index][derivative_index] < 0
            and damped.entries[term_index][term_index] < 0):
        value = constant[0] + (
            damped.entries[TARGET][derivative_index] / damped.entries[TARGET][term_index])
        if fabs(value) < 1e30:
            constant[0] = value
