"""Version 1's single-precision fit of weights and constants, ported to NumPy bit for bit."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from islands.archive.migrations.fit_v1 import trees
from islands.archive.migrations.fit_v1.dataset import Dataset, RowIndices
from islands.archive.migrations.fit_v1.trees import SINGLE_FUNCTIONS, Tree, f32

# A Gram matrix has the target, the intercept's column of ones, and then the terms.
FIRST_TERM = 2
# Columns are centred on the mean of this many rows.
CENTRING_ROWS = 16
MIN_LOSS, MIN_PIVOT_RATIO = 1e-10, 2e-6
MAX_TUNED_CONSTANTS = 22


class Column(NamedTuple):
    """The values of a term, as `scale * term - centre`."""

    values: Any
    scale: Any
    centre: float


class Fit(NamedTuple):
    """A weighted sum of terms, and its loss relative to that of the best constant."""

    terms: list[Tree]
    # By the columns of the Gram matrix.
    weights: list[float]
    loss: float

    @property
    def size(self) -> int:
        return 1 + sum(len(list(term.iter_nodes())) + 3 for term in self.terms)


class Fitter:
    """Fits sums of terms to `rows` of a data set."""

    def __init__(self, data: Dataset, rows: RowIndices) -> None:
        self.row_count, self.is_classification, self.settings = (
            len(rows),
            data.is_classification,
            data.settings,
        )
        padded_rows = np.resize(rows, max(len(rows), CENTRING_ROWS))
        self.get_input = functools.cache(
            lambda index: data.compute_search_input(index, padded_rows)
        )
        self.get_column = functools.lru_cache(256)(self._compute_column)
        self.padded_count, self.input_bounds = len(padded_rows), data.compute_search_bounds()
        self.target, self.ones = data.standardize_target(rows).astype(f32), np.ones(len(rows), f32)
        self.parsimony = self.settings["parsimony"]
        if self.parsimony is None:
            self.parsimony = min(max(1.5 / len(rows), 0.001), 0.05)
        row_count, total = len(rows), _compute_dot_product(self.target, self.ones)
        if self.is_classification:
            positive_fraction = min(max(total, 0.5), row_count - 0.5) / row_count
            total = (
                -2
                * row_count
                * (
                    positive_fraction * _compute_portable_log(positive_fraction)
                    + (1 - positive_fraction) * _compute_portable_log(1 - positive_fraction)
                )
            )
        else:
            total = _compute_dot_product(self.target, self.target) - total * total / row_count
        # The summed loss of the best constant.
        self.baseline_loss = float(total if total > 1e-6 * row_count else row_count)

    def split_terms(self, tree: Tree) -> list[Tree]:
        """Split a sum into at most `problem.terms` terms."""
        terms: list[Tree] = []

        def split_node(node: Tree, max_terms: int) -> None:
            if node.operator in ("add", "subtract") and len(terms) + 1 < max_terms:
                split_node(node.arguments[0], max_terms - 1)
                split_node(node.arguments[1], max_terms)
            else:
                terms.append(node)

        split_node(tree, self.settings["terms"])
        return terms

    def fit_terms(self, terms: list[Tree]) -> Fit:
        """Fit the weights of `terms`. The loss is infinite if a term is unsafe."""
        if not all(map(self.get_column, terms)):
            return Fit(terms, [], math.inf)
        columns = self._list_columns(terms)
        weights = [0.0] * len(columns)
        for _ in range(4 if self.is_classification else 1):
            gram = self._build_gram(columns, weights)
            weights, error_bound = _solve_weights(gram, len(columns))
        loss = gram[0, 0] / self.baseline_loss
        if self.is_classification or not error_bound < 1e-4 * gram[0, 0]:
            loss = self._measure_loss(columns, weights)
        return Fit(terms, weights, float(loss) if loss < math.inf else math.inf)

    def validate_fit(self, fit: Fit, training: "Fitter") -> float:
        """Return the loss on these rows of a fit to those of `training`."""
        self.baseline_loss = training.baseline_loss * self.row_count / training.row_count
        weights = list(fit.weights)
        for fitter, sign in ((training, -1), (self, 1)):
            for term, weight in zip(fit.terms, fit.weights[FIRST_TERM:], strict=True):
                weights[1] += sign * weight * fitter.get_column(term).centre
        return self._measure_loss(self._list_columns(fit.terms), weights)

    def compute_cost(self, fit: Fit, loss: float) -> float:
        """Return `loss` with the penalties for size and for large weights."""
        cost = (loss + MIN_LOSS) * math.prod([1 + self.parsimony] * fit.size)
        max_weight = (
            0 if self.is_classification else max(map(abs, fit.weights[FIRST_TERM:]), default=0)
        )
        return (
            cost * (1 + 0.03 * _compute_portable_log(max_weight / 20)) if max_weight > 20 else cost
        )

    def tune_constants(self, fit: Fit) -> Fit:
        """Optimize the constants by Levenberg-Marquardt with variable projection."""
        damping = 1e-3
        for _ in range(30 if self.settings["tuning"] else 0):
            term_indices, derivatives = self._differentiate_terms(fit)
            if not term_indices:
                break
            term_end = len(fit.weights)
            gram = self._build_gram(self._list_columns(fit.terms) + derivatives, fit.weights)
            squares = gram.diagonal().copy()
            _solve_weights(gram, term_end)
            for _ in range(3):
                damped = gram.copy()
                for index in range(term_end, len(gram)):
                    diagonal = damped[index, index] + damping * gram[index, index]
                    if gram[index, index] > MIN_PIVOT_RATIO * squares[index] < diagonal:
                        damped[index, index] = diagonal
                        _sweep_pivot(damped, index)
                    else:
                        damped[index, index] = 0
                candidate = self.fit_terms(_step_constants(fit.terms, term_indices, damped))
                if self.compute_cost(candidate, candidate.loss) < self.compute_cost(fit, fit.loss):
                    break
                damping = max(damping * 10, 0.3)
            else:
                break
            damping /= 10
            previous_loss, fit = fit.loss, candidate
            if fit.loss > previous_loss * (1 - 1e-3):
                break
        return fit

    def _evaluate_tree(self, tree: Tree) -> Any:
        return trees.evaluate_tree(tree, self.get_input, self.padded_count, f32)

    def _compute_column(self, term: Tree) -> Any:
        if not (bounds := trees.compute_bounds(term, self.input_bounds)):
            return None
        width = bounds[1] - bounds[0]
        min_width = max(trees.MIN_VARIATION * trees.get_magnitude(bounds), trees.MIN_MAGNITUDE)
        return self._centre_values(
            self._evaluate_tree(term), f32(1 / width if width > min_width else 0)
        )

    def _centre_values(self, values: Any, scale: Any) -> Column:
        mean = np.cumsum(values[:CENTRING_ROWS] / CENTRING_ROWS)[-1]
        return Column((values[: self.row_count] - mean) * scale, scale, float(mean * scale))

    def _list_columns(self, terms: list[Tree]) -> list[Any]:
        return [self.target, self.ones, *(self.get_column(term).values for term in terms)]

    def _combine_columns(self, columns: list[Any], weights: Sequence[float]) -> Any:
        output = np.zeros_like(self.target) if self.is_classification else -self.target
        for column, weight in zip(columns[1:], weights[1:], strict=False):
            if weight:
                output += f32(weight) * column
        return output

    def _compute_odds_against(self, log_odds: Any) -> Any:
        return SINGLE_FUNCTIONS["exp"](((1 - 2 * self.target) * log_odds).clip(-87, 87))

    def _measure_loss(self, columns: list[Any], weights: Sequence[float]) -> float:
        output = self._combine_columns(columns, weights)
        if not self.is_classification:
            return float(_compute_dot_product(output, output) / self.baseline_loss)
        losses = SINGLE_FUNCTIONS["log"](1 + self._compute_odds_against(output))
        return float(
            2 * _compute_dot_product(losses, self.ones, block_rows=256) / self.baseline_loss
        )

    def _build_gram(self, columns: list[Any], weights: Sequence[float]) -> Any:
        """Return the Gram matrix. For classification it is that of a Newton step from `weights`."""
        matrix, row_weights = np.array(columns), self.ones
        if self.is_classification:
            log_odds = self._combine_columns(columns, weights)
            odds_against = self._compute_odds_against(log_odds)
            error = odds_against / (1 + odds_against)
            row_weights = error * (1 - error) + f32(1e-6)
            matrix[0] = log_odds + (2 * self.target - 1) * error / row_weights
        gram = np.empty((len(matrix), len(matrix)))
        for index, column in enumerate(matrix):
            products = _compute_dot_product(column * row_weights, matrix[: index + 1])
            gram[index, : index + 1] = gram[: index + 1, index] = products
        return gram

    def _differentiate_terms(self, fit: Fit) -> tuple[list[int], list[Any]]:
        """Return, for each tuned constant, the index of its term and the derivative by it."""
        term_indices: list[int] = []
        derivatives = []
        for index, term in reversed(list(enumerate(fit.terms))):
            constant_count = len(term.get_constants())
            if (
                fit.weights[FIRST_TERM + index]
                and len(term_indices) + constant_count <= MAX_TUNED_CONSTANTS
            ):
                term_indices += [index] * constant_count
                for values in self._differentiate_tree(term, np.ones(self.padded_count, f32)):
                    scale = self.get_column(term).scale
                    derivatives.append(self._centre_values(values, scale).values)
        return term_indices, derivatives

    def _differentiate_tree(self, tree: Tree, outer: Any) -> Iterator[Any]:
        if tree.operator == "constant":
            yield outer
        elif tree.get_constants():
            arguments = [self._evaluate_tree(argument) for argument in tree.arguments]
            values = SINGLE_FUNCTIONS[tree.operator](*arguments), arguments[0], arguments[-1]
            for position, argument in enumerate(tree.arguments):
                inner = trees.propagate_derivative(tree.operator, position, outer, *values)
                yield from self._differentiate_tree(argument, inner)


def _step_constants(terms: list[Tree], term_indices: list[int], damped: Any) -> list[Tree]:
    terms = list(terms)
    for term_index in set(term_indices):
        constants, term_column = terms[term_index].get_constants(), FIRST_TERM + term_index
        for index, constant in enumerate(constants):
            column = FIRST_TERM + len(terms) + term_indices.index(term_index) + index
            moved = constant + damped[0, column] / damped[0, term_column]
            if damped[column, column] < 0 > damped[term_column, term_column] and abs(moved) < 1e30:
                constants[index] = moved
        terms[term_index] = terms[term_index].replace_constants(iter(constants))
    return terms


def _compute_dot_product(a: Any, b: Any, block_rows: int = 1024) -> Any:
    """Sum the last axis in version 1's order: 32 float32 lanes a block, and blocks in float64."""
    products = np.zeros((*b.shape[:-1], -(-len(a) // block_rows) * block_rows), f32)
    np.multiply(a, b, out=products[..., : len(a)])
    groups = products.reshape(*b.shape[:-1], -1, block_rows // 32, 32)
    lanes: Any = sum(np.moveaxis(groups, -2, 0)[: -(-len(a) // 32)])
    for width in (16, 8, 4, 2, 1):
        lanes = np.add(lanes[..., :width], lanes[..., width:], dtype=f32 if width > 4 else float)
    return np.cumsum(lanes[..., 0], axis=-1)[..., -1]


def _sweep_pivot(gram: Any, pivot: int) -> None:
    row, inverse = gram[pivot].copy(), 1 / gram[pivot, pivot]
    gram -= np.outer(row * inverse, row)
    gram[pivot] = gram[:, pivot] = row * inverse
    gram[pivot, pivot] = -inverse


def _solve_weights(gram: Any, term_end: int) -> tuple[list[float], float]:
    """Sweep the columns before `term_end`. Return the weights and an error bound of gram[0, 0]."""
    squares = gram.diagonal()[:term_end].tolist()
    for index in range(1, term_end):
        if gram[index, index] > max(MIN_PIVOT_RATIO * squares[index], 1e-6 * 1e-6 * squares[1]):
            _sweep_pivot(gram, index)
        else:
            squares[index] = gram[index, index] = 0
    weights, norm_bound = [0.0], np.sqrt(squares[0])
    for index in range(1, term_end):
        weights.append(float(gram[0, index]) if squares[index] else 0.0)
        norm_bound += abs(weights[index]) * np.sqrt(squares[index])
    return weights, 1e-7 * norm_bound * norm_bound


def _compute_portable_log(x: float) -> float:
    mantissa, exponent = math.frexp(x)
    if mantissa < 0.7071067811865476:
        mantissa, exponent = mantissa * 2, exponent - 1
    z, series = (mantissa - 1) / (mantissa + 1), 0.0
    for odd in range(13, 0, -2):
        series = 2 / odd + z * z * series
    return exponent * 0.6931471805599453 + z * series
