"""Version 1's conversion of a genome to a model, with double-precision, rounded weights."""

import math
from collections.abc import Iterator

import numpy as np

from islands.archive.migrations.fit_v1.dataset import Dataset, Floats, RowIndices
from islands.archive.migrations.fit_v1.fitter import FIRST_TERM, Fit, Fitter
from islands.archive.migrations.fit_v1.trees import Tree, f32, make_constant

CHUNK_ROWS = 1 << 14
ROUNDING_RELATIVE_TOLERANCE, ROUNDING_ABSOLUTE_TOLERANCE = 2e-5, 2e-12


def refit_model(fit: Fit, fitter: Fitter, data: Dataset) -> Tree:
    """Return the model's expression, in the table's units."""
    terms = [
        _strip_factor(term)
        .map_leaves("constant", lambda value: make_constant(float(str(f32(value)))))
        .map_leaves("input", data.build_input_tree)
        for term in _round_constants(fitter.tune_constants(fit), fitter)
    ]
    weights, intercept = _fit_weights(terms, data)
    total = None
    for weight, term in [*zip(weights, terms, strict=True), (intercept, None)]:
        if weight:
            part = _scale_term(weight if total is None else abs(weight), term)
            operator = "add" if weight > 0 else "subtract"
            total = part if total is None else Tree(operator, (total, part))
    return total or make_constant(0.0)


def _join_terms(terms: list[Tree]) -> Tree:
    half = len(terms) // 2
    return Tree("add", (_join_terms(terms[:half]), _join_terms(terms[half:]))) if half else terms[0]


def _round_constants(tuned: Fit, fitter: Fitter) -> list[Tree]:
    tree = _join_terms(tuned.terms)
    constants, fit = tree.get_constants(), fitter.fit_terms(fitter.split_terms(tree))
    for index, value in enumerate(tree.get_constants()):
        max_loss = fit.loss * (1 + ROUNDING_RELATIVE_TOLERANCE) + ROUNDING_ABSOLUTE_TOLERANCE
        for digits in range(1, 10):
            constants[index] = float(f"{value:.{digits}g}")
            fit = fitter.fit_terms(fitter.split_terms(tree.replace_constants(iter(constants))))
            if fit.loss <= max_loss:
                break
    return [
        term for term, weight in zip(fit.terms, fit.weights[FIRST_TERM:], strict=True) if weight
    ]


def _strip_factor(term: Tree) -> Tree:
    if term.operator in ("multiply", "divide") and term.arguments[1].operator == "constant":
        return _strip_factor(term.arguments[0])
    if term.operator == "multiply" and term.arguments[0].operator == "constant":
        return _strip_factor(term.arguments[1])
    return term


def _fit_weights(terms: list[Tree], data: Dataset) -> tuple[list[float], float]:
    """Return the rounded weights and intercept of a least-squares or logistic fit."""

    def evaluate_terms(rows: RowIndices) -> Floats:
        return np.array(
            [data.evaluate_expression(term, rows) for term in (make_constant(1), *terms)]
        )

    def generate_chunks() -> Iterator[tuple[Floats, Floats]]:
        for rows in np.array_split(data.fitted_rows, -(-len(data.fitted_rows) // CHUNK_ROWS)):
            yield (evaluate_terms(rows).T - centres) / deviations, data.standardize_target(rows)

    sample = evaluate_terms(data.split[0][:CHUNK_ROWS])
    centres, deviations = sample.mean(1), sample.std(1)
    centres[0], deviations[deviations == 0] = 0, 1
    weights, ridge = np.zeros(len(terms) + 1), 1e-3 * data.is_classification
    for _ in range(30):
        gram, gradient, error = ridge * np.eye(len(weights)), -ridge * weights, 0.0
        for values, target in generate_chunks():
            fitted, weighted = values @ weights, values.T
            if data.is_classification:
                fitted = (1 + np.tanh(fitted / 2)) / 2
                weighted = weighted * (fitted * (1 - fitted))
            gram += weighted @ values
            gradient += (target - fitted) @ values
            error += np.square(target - fitted).sum()
        step = np.linalg.lstsq(gram, gradient, rcond=1e-13)[0]
        weights += step
        if np.abs(step).max() < 1e-7:
            break
    error_budget = ROUNDING_RELATIVE_TOLERANCE * error + ROUNDING_ABSOLUTE_TOLERANCE * len(
        data.fitted_rows
    )
    units = data.deviation / deviations
    tolerances = np.sqrt(error_budget / gram.diagonal().clip(1e-9)) * units
    rounded: list[float] = []
    for index in reversed(range(1, len(weights))):
        rounded.insert(0, _round_number(weights[index] * units[index], tolerances[index]))
        change = gram[:index, index] * (weights[index] - rounded[0] / units[index])
        weights[:index] += np.linalg.lstsq(gram[:index, :index], change, rcond=1e-13)[0]
    intercept = data.mean + weights[0] * units[0] - np.dot(rounded, centres[1:])
    return rounded, _round_number(intercept, tolerances[0])


def _round_number(value: float, tolerance: float) -> float:
    candidates = (0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 18)))
    return next(
        rounded
        for rounded in candidates
        if abs(rounded - value) <= tolerance or not math.isfinite(value)
    )


def _scale_term(weight: float, term: Tree | None) -> Tree:
    if term is None:
        return make_constant(weight)
    if term.operator == "divide" and term.arguments[0].operator == "constant":
        numerator = make_constant(float(f"{weight * term.arguments[0].value:.15g}"))
        return Tree("divide", (numerator, term.arguments[1]))
    return term if weight == 1 else Tree("multiply", (make_constant(weight), term))
