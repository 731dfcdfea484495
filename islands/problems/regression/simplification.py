"""Reduces a formula to its simplest form. Importing this module imports SymPy.

An exact formula loses every node and digit that the data do not need. Any other formula is only
normalised, which leaves its values as they are.
"""

from collections.abc import Iterator

import numpy as np

from islands.data.table import Floats
from islands.problems.regression.exactness import ExactFit, ExactnessChecker, Tape
from islands.problems.regression.expression import Expression, apply_operator, make_constant
from islands.problems.regression.notation import format_number
from islands.problems.regression.rewriting import Rewriter

# In the complexity of a formula, this many digits of its constants weigh as much as one node.
DIGITS_PER_NODE = 6
MAX_REWRITING_ROUNDS = 4
# A rewritten form is pruned only if it has at most this many times the nodes of the original.
MAX_GROWTH = 2
# A simplification may raise chi-square by this many times its mean over the degrees of freedom.
CHI_SQUARE_TOLERANCE = 12
# A reduction starts far from its best constants, so its first steps may gain little.
MIN_GAIN = 2
# The number of points at which two expressions are compared, and finiteness is checked.
TEST_POINT_COUNT = 256
# Normalising may change a value by this fraction of the values' spread.
NORMALIZATION_TOLERANCE = 1e-10


def normalize_expression(expression: Expression, input_bounds: Floats) -> Expression:
    """Return the normal form of `expression` if that is simpler and has the same values."""
    normalized = Rewriter(input_bounds).normalize_expression(expression)
    before, after = (
        _evaluate_at_test_points(form, input_bounds) for form in (expression, normalized)
    )
    is_equal = np.abs(after - before).max() <= NORMALIZATION_TOLERANCE * np.ptp(before)
    is_simpler = _measure_complexity(normalized) < _measure_complexity(expression)
    return normalized if is_equal and is_simpler else expression


class Simplifier:
    """Simplifies an exact formula by rewriting, pruning and rounding, with a refit after each."""

    def __init__(self, checker: ExactnessChecker, fit: ExactFit) -> None:
        self.checker, self.fit = checker, fit
        self.input_bounds = checker.data.input_bounds

    def simplify_fit(self) -> Expression:
        """Return the least complex form that is as exact as the given fit."""
        rewriter, best = (
            Rewriter(self.input_bounds),
            self._round_constants(self._prune_subtrees(self.fit)),
        )
        tried = set()
        for _ in range(MAX_REWRITING_ROUNDS):
            candidates = []
            for form in rewriter.generate_forms(best):
                if form not in tried and form.size <= MAX_GROWTH * best.size:
                    tried.add(form)
                    if fit := self._refit_expression(form):
                        candidates.append(self._round_constants(self._prune_subtrees(fit)))
            # Among equals a rewritten form wins, since its factors and terms are in order.
            previous, best = best, min([*candidates, best], key=_measure_complexity)
            if best == previous:
                break
        return best

    def _refit_expression(
        self, expression: Expression, fixed_indices: tuple[int, ...] = ()
    ) -> ExactFit | None:
        """Return the fit of `expression` if it is safe, and not significantly worse."""
        fit, reference = (
            self.checker.fit_exactly(expression, fixed_indices, MIN_GAIN),
            self.fit.residuals,
        )
        if (
            not fit
            or not np.isfinite(_evaluate_at_test_points(fit.expression, self.input_bounds)).all()
        ):
            return None
        degrees_of_freedom = max(len(reference.values) - self.fit.rank, 1)
        max_chi_square = max(
            reference.chi_square
            * (1 + (CHI_SQUARE_TOLERANCE + 2 * self.fit.rank) / degrees_of_freedom),
            float(np.sum(self.checker.error_floor**2 / reference.variances)) / 4,
        )
        # The reference's variances apply, so that a steeper formula gains no tolerance.
        chi_square = fit.residuals._replace(variances=reference.variances).chi_square
        return fit if chi_square <= max_chi_square else None

    def _prune_subtrees(self, fit: ExactFit) -> ExactFit:
        """Replace subtrees with smaller ones for as long as the formula stays exact."""
        while True:
            typical_values = iter(np.median(fit.residuals.node_values, axis=1).tolist())
            candidates = dict.fromkeys(_generate_reductions(fit.expression, typical_values))
            fits = map(self._refit_expression, sorted(candidates, key=_measure_complexity))
            if not (smaller := next(filter(None, fits), None)):
                return fit
            fit = smaller

    def _round_constants(self, fit: ExactFit) -> Expression:
        """Give each constant the fewest digits, and let those not yet rounded compensate."""
        parameters: list[int] = Tape(fit.expression).parameters[::-1]
        for count, index in enumerate(parameters, 1):
            tape = Tape(fit.expression)
            exact_value = tape.constants[index]
            roundings = (float(f"{exact_value:.{digit_count}g}") for digit_count in range(1, 16))
            for value in dict.fromkeys(roundings):
                tape.constants[index] = value
                expression = tape.build_expression(tape.constants)
                if rounded := self._refit_expression(expression, tuple(parameters[:count])):
                    fit = rounded
                    break
        return fit.expression


def _generate_reductions(node: Expression, typical_values: Iterator[float]) -> list[Expression]:
    """Return the trees in which one subtree of `node` is a constant, or one of its own operands.

    `typical_values` yields a value for each node in prefix order.
    """
    constant = make_constant(next(typical_values))
    if not node.arguments:
        return []
    reductions = [constant, *(child for child in node.arguments if not child.is_constant)]
    if node.operator in ("subtract", "multiply"):
        operands = node.arguments[node.operator == "subtract" :]
        reductions += [
            apply_operator("negate", operand) for operand in operands if not operand.is_constant
        ]
    for position, argument in enumerate(node.arguments):
        before, after = node.arguments[:position], node.arguments[position + 1 :]
        for reduction in _generate_reductions(argument, typical_values):
            reductions.append(apply_operator(node.operator, *before, reduction, *after))
    return reductions


def _measure_complexity(expression: Expression) -> float:
    constants = (abs(node.value) for node in expression.walk() if node.is_constant)
    mantissas = (format_number(value).partition("e")[0] for value in constants)
    digit_count = sum(len(mantissa.replace(".", "").strip("0")) for mantissa in mantissas)
    return expression.size + digit_count / DIGITS_PER_NODE


@np.errstate(all="ignore")
def _evaluate_at_test_points(expression: Expression, input_bounds: Floats) -> Floats:
    """Evaluate at fixed pseudo-random points within the bounds, many of them on the boundary."""

    def generate_input(index: int) -> Floats:
        fractions = np.random.default_rng(index).uniform(-0.5, 1.5, TEST_POINT_COUNT)
        return np.interp(fractions, (0, 1), input_bounds[index])

    return expression.evaluate(generate_input, TEST_POINT_COUNT)
