"""Converts a genome to its final expression, refitted to the training and validation rows.

The search fits a sample of rows in single precision. The final refit uses every row and double
precision for the weights, and rounds each number to the digits that affect the error.
"""

import math
from collections.abc import Iterator

import numpy as np

from islands._native.regression.evaluator import RegressionEvaluator
from islands.data.table import Floats, RowIndices
from islands.genomes.tree.nodes import NODE_STRUCT, Node, Op, decode_genome, encode_tree
from islands.problems.regression.dataset import Dataset
from islands.problems.regression.expression import (
    Expression,
    apply_operator,
    compute_logistic,
    make_constant,
)

ROW_BATCH_SIZE = 1 << 14
MAX_NEWTON_STEPS = 30
# Newton's method has converged when no standardised weight changes by this much.
STEP_TOLERANCE = 1e-7
# Singular values below this fraction of the largest are treated as zero.
SINGULAR_VALUE_CUTOFF = 1e-13
# Keeps the weights finite if the classes are separable.
LOGISTIC_RIDGE = 1e-3
# Rounding one number may raise the squared error by the sum of a fraction of that error and a
# fraction of the target's variance.
RELATIVE_ROUNDING_TOLERANCE = 2e-5
ABSOLUTE_ROUNDING_TOLERANCE = 2e-12


def refit_genome(genome: bytes, data: Dataset, evaluator: RegressionEvaluator) -> Expression:
    """Return the expression of a safe genome. Its constants are tuned on `evaluator`'s rows."""
    genome = _round_constants(evaluator.tune_genome(genome), evaluator)
    weighted_terms, _ = evaluator.fit_terms(genome)
    trees = (Expression.from_node(decode_genome(tree)) for _, tree in weighted_terms)
    terms = [_convert_units(_strip_factor(tree), data) for tree in trees]
    return _build_sum(terms, *_LinearModel(terms, data).round_weights())


def convert_weighted_terms(
    terms: list[tuple[float, bytes]], intercept: float, data: Dataset
) -> Expression:
    """Return the sum that `RegressionEvaluator.fit_terms` describes, in the table's units."""
    total = make_constant(data.mean + intercept * data.deviation)
    for weight, tree in terms:
        term = _convert_units(Expression.from_node(decode_genome(tree)), data)
        weighted = apply_operator("multiply", make_constant(weight * data.deviation), term)
        total = apply_operator("add", total, weighted)
    return total


def _round_constants(genome: bytes, evaluator: RegressionEvaluator) -> bytes:
    """Give each constant the fewest digits that keep the formula safe and within tolerance."""
    for index, node in enumerate(decode_genome(genome).walk()):
        if node.op == Op.CONSTANT:
            loss = evaluator.compute_training_loss(genome)
            max_loss = loss * (1 + RELATIVE_ROUNDING_TOLERANCE) + ABSOLUTE_ROUNDING_TOLERANCE
            offset = index * NODE_STRUCT.size
            prefix, suffix = genome[:offset], genome[offset + NODE_STRUCT.size :]
            for digit_count in range(1, 10):
                rounded = Node(Op.CONSTANT, constant=float(f"{node.constant:.{digit_count}g}"))
                genome = prefix + encode_tree(rounded) + suffix
                if evaluator.compute_training_loss(genome) <= max_loss:
                    break
    return genome


def _convert_units(term: Expression, data: Dataset) -> Expression:
    """Undo the scaling of inputs, and give each single-precision constant its shortest decimal."""

    def convert_leaf(leaf: Expression) -> Expression:
        if leaf.is_constant:
            return make_constant(float(str(np.float32(leaf.value))))
        index = int(leaf.value)
        return Expression.from_node(data.inputs[index].build_scaling_tree(index))

    return term.map_leaves(convert_leaf)


def _strip_factor(term: Expression) -> Expression:
    """Remove constant factors, which the term's weight replaces."""
    if term.operator in ("multiply", "divide") and term.arguments[1].is_constant:
        return _strip_factor(term.arguments[0])
    if term.operator == "multiply" and term.arguments[0].is_constant:
        return _strip_factor(term.arguments[1])
    return term


class _LinearModel:
    """A least-squares or logistic fit on standardised terms, computed in batches of rows.

    Index 0 of each array belongs to the intercept.
    """

    def __init__(self, terms: list[Expression], data: Dataset) -> None:
        self.terms, self.data, self.rows = terms, data, data.fitted_rows
        sample = self._evaluate_terms(data.split.training[:ROW_BATCH_SIZE])
        self.means, self.deviations = sample.mean(1), sample.std(1)
        self.means[0] = 0
        self.deviations[self.deviations == 0] = 1
        self.weights = np.zeros(len(terms) + 1)
        for _ in range(MAX_NEWTON_STEPS):
            if self._run_newton_step() < STEP_TOLERANCE:
                break

    def _evaluate_terms(self, rows: RowIndices) -> Floats:
        """Return an array of shape (term count + 1, len(rows))."""

        def get_input(index: int) -> Floats:
            return self.data.get_values(self.data.variables[index], rows)

        terms = (make_constant(1), *self.terms)
        return np.array([term.evaluate(get_input, len(rows)) for term in terms])

    def _iter_batches(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield the standardised design matrix and target of each batch of rows."""
        for rows in np.array_split(self.rows, math.ceil(len(self.rows) / ROW_BATCH_SIZE)):
            design = (self._evaluate_terms(rows).T - self.means) / self.deviations
            yield design, self.data.standardize_target(rows)

    def _run_newton_step(self) -> float:
        """Update `weights`, `gram` and `squared_error`, and return the largest weight change."""
        ridge = LOGISTIC_RIDGE * self.data.is_classification
        self.gram, gradient = ridge * np.eye(len(self.weights)), -ridge * self.weights
        self.squared_error = 0.0
        for design, target in self._iter_batches():
            predicted, weighted = design @ self.weights, design.T
            if self.data.is_classification:
                predicted = compute_logistic(predicted)
                weighted = weighted * (predicted * (1 - predicted))
            self.gram += weighted @ design
            gradient += (target - predicted) @ design
            self.squared_error += np.square(target - predicted).sum()
        step = _solve_linear_system(self.gram, gradient)
        self.weights += step
        return float(np.abs(step).max())

    def round_weights(self) -> tuple[list[float], float]:
        """Return the rounded weights and intercept, in the table's units.

        After each weight is rounded, those that remain are adjusted to compensate.
        """
        max_error_increase = (
            RELATIVE_ROUNDING_TOLERANCE * self.squared_error
            + ABSOLUTE_ROUNDING_TOLERANCE * len(self.rows)
        )
        tolerances = np.sqrt(max_error_increase / self.gram.diagonal().clip(1e-9))
        weights, units = self.weights.copy(), self.data.deviation / self.deviations
        rounded = []
        for index in reversed(range(1, len(weights))):
            unit = units[index]
            rounded.append(_round_to_tolerance(weights[index] * unit, tolerances[index] * unit))
            change = weights[index] - rounded[-1] / unit
            weights[:index] += _solve_linear_system(
                self.gram[:index, :index], self.gram[:index, index] * change
            )
        rounded.reverse()
        intercept = self.data.mean + weights[0] * units[0] - np.dot(rounded, self.means[1:])
        return rounded, _round_to_tolerance(intercept, tolerances[0] * units[0])


def _solve_linear_system(matrix: Floats, right_side: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(matrix, right_side, rcond=SINGULAR_VALUE_CUTOFF)[0], float)


def _round_to_tolerance(value: float, tolerance: float) -> float:
    """Return the shortest decimal within `tolerance` of `value`, or 0 if `value` is not finite."""
    if not math.isfinite(value):
        return 0.0
    candidates = (0.0, *(float(f"{value:.{digit_count}g}") for digit_count in range(1, 18)))
    return next(number for number in candidates if abs(number - value) <= tolerance)


def _build_sum(terms: list[Expression], weights: list[float], intercept: float) -> Expression:
    total = None
    for weight, term in [*zip(weights, terms, strict=True), (intercept, None)]:
        if term and term.operator == "divide" and term.arguments[0].is_constant:
            weight = float(f"{weight * term.arguments[0].value:.15g}")
        if weight and total:
            operator = "add" if weight > 0 else "subtract"
            total = apply_operator(operator, total, _scale_term(abs(weight), term))
        elif weight:
            total = _scale_term(weight, term)
    return total or make_constant(0)


def _scale_term(weight: float, term: Expression | None) -> Expression:
    if term is None:
        return make_constant(weight)
    if term.operator == "divide" and term.arguments[0].is_constant:
        # `_build_sum` has multiplied the constant numerator into the weight.
        return apply_operator("divide", make_constant(weight), term.arguments[1])
    return term if weight == 1 else apply_operator("multiply", make_constant(weight), term)
