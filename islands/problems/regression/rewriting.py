"""Proposes equivalent forms of an expression, through SymPy. Callers verify each numerically."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import sympy
from sympy.core.parameters import distribute

from islands.data.table import Floats
from islands.problems.regression.expression import Expression
from islands.problems.regression.sympy_conversion import (
    convert_from_sympy,
    convert_to_sympy,
)

Rule = Callable[[Any], Any]

# SymPy has no time limit, so an expression that would expand to more terms is not expanded.
MAX_EXPANDED_TERMS, MAX_DEGREE = 24, 12
MAX_TRIGONOMETRIC_SIZE = 30
# A phase this close to a multiple of pi/2, in units of pi/2, is tried as that multiple.
PHASE_TOLERANCE = 0.01


class Rewriter:
    """Rewrites expressions, assuming that an input with a positive lower bound is positive."""

    def __init__(self, input_bounds: Floats) -> None:
        self.input_bounds = input_bounds

    def normalize_expression(self, expression: Expression) -> Expression:
        """Collect equal factors, equal terms and constants."""
        return next(self._apply_rules(expression, [lambda form: form]), expression)

    def generate_forms(self, expression: Expression) -> Iterator[Expression]:
        """Yield expanded, factored and otherwise rewritten forms."""
        expression = self.normalize_expression(expression)
        rules: list[Rule] = [
            lambda form: form,
            lambda form: _scale_sums(form, min),
            lambda form: _scale_sums(form, max),
            _round_phases,
            _substitute_floats(sympy.factor_terms),
            _substitute_floats(lambda form: sympy.powsimp(sympy.expand_log(form))),
            _substitute_floats(lambda form: sympy.logcombine(sympy.factor_terms(form))),
        ]
        if max(_count_terms(expression)) <= MAX_EXPANDED_TERMS:
            rules += [
                _expand_form,
                _substitute_floats(_collect_factors),
                lambda form: _substitute_floats(_collect_factors)(_expand_form(form)),
                _substitute_floats(sympy.factor),
                _substitute_floats(lambda form: sympy.factor_terms(sympy.cancel(form))),
            ]
            has_sinusoid = any(node.operator in ("sin", "cos") for node in expression.walk())
            if has_sinusoid and expression.size <= MAX_TRIGONOMETRIC_SIZE:
                rules.append(_substitute_floats(sympy.trigsimp))
        return self._apply_rules(expression, rules)

    def _apply_rules(self, expression: Expression, rules: list[Rule]) -> Iterator[Expression]:
        # The names sort as the columns do, and so the terms follow the table's order.
        symbols = {
            index: sympy.Symbol(
                f"x{index:06}", real=True, positive=self.input_bounds[index, 0] > 0 or None
            )
            for index in expression.list_inputs()
        }
        indices = {symbol: index for index, symbol in symbols.items()}
        form = convert_to_sympy(expression, symbols, evaluate=True)
        for rule in rules:
            with contextlib.suppress(ValueError, OverflowError, sympy.PolynomialError):
                yield convert_from_sympy(rule(form), indices)


def _substitute_floats(rule: Rule) -> Rule:
    """Return `rule` with a symbol standing in for each float.

    Polynomial algorithms fail on floats. As a rational, 0.0833333333333 would make exp(x*that) a
    polynomial of degree 833333333333.
    """

    def apply_rule(form: Any) -> Any:
        numbers = form.atoms(sympy.Float)
        magnitudes = enumerate(sorted(set(map(abs, numbers))))
        symbols = {
            value: sympy.Symbol(f"c{index:03}", positive=True) for index, value in magnitudes
        }
        symbolic = form.xreplace(
            {value: sympy.sign(value) * symbols[abs(value)] for value in numbers}
        )
        rewritten = rule(symbolic)
        with distribute(False):
            return rewritten.xreplace({symbol: number for number, symbol in symbols.items()})

    return apply_rule


def _expand_form(form: Any) -> Any:
    return sympy.expand(form, power_exp=False)


def _collect_factors(form: Any) -> Any:
    """In each sum, collect the terms that share its most frequent factor."""

    def collect_sum(total: Any) -> Any:
        factors = [
            factor
            for term in total.args
            for factor in sympy.Mul.make_args(term)
            if not factor.is_number
        ]
        common = max(factors, key=factors.count, default=None)
        sharing = [term for term in total.args if common in sympy.Mul.make_args(term)]
        if len(sharing) < 2:
            return total
        rest = sympy.Add(*(term for term in total.args if term not in sharing))
        return sympy.factor_terms(sympy.Add(*sharing)) + (
            collect_sum(rest) if rest.is_Add else rest
        )

    return form.replace(lambda node: node.is_Add, collect_sum)


def _scale_sums(form: Any, choose: Callable[..., Any]) -> Any:
    """Move one coefficient of each sum in front of it, so that equal coefficients become 1."""

    def scale_sum(total: Any) -> Any:
        factor = choose(abs(term.as_coeff_Mul()[0]) for term in total.args)
        return factor * sympy.Add(*(term / factor for term in total.args))

    with distribute(False):
        return form.replace(lambda node: node.is_Add, scale_sum)


def _round_phases(form: Any) -> Any:
    """Turn sin(x + 1.5708) into cos(x), and so on."""

    def round_phase(sinusoid: Any) -> Any:
        phase, rest = sinusoid.args[0].as_coeff_Add()
        quarter_turns = float(phase) / (math.pi / 2)
        is_close = abs(quarter_turns - round(quarter_turns)) < PHASE_TOLERANCE
        return sinusoid.func(rest + round(quarter_turns) * sympy.pi / 2) if is_close else sinusoid

    return form.replace(lambda node: isinstance(node, sympy.sin | sympy.cos), round_phase)


def _count_terms(node: Expression) -> tuple[float, float]:
    """Return bounds on the terms of the numerator and the denominator of the expanded form."""
    counts = list(map(_count_terms, node.arguments)) or [(1, 1)]
    (numerator, denominator), (last_numerator, last_denominator) = counts[0], counts[-1]
    if max(*counts[0], *counts[-1]) > MAX_EXPANDED_TERMS:
        return math.inf, math.inf
    match node.operator:
        case "add" | "subtract":
            return (
                numerator * last_denominator + last_numerator * denominator,
                denominator * last_denominator,
            )
        case "multiply":
            return numerator * last_numerator, denominator * last_denominator
        case "divide":
            return numerator * last_denominator, denominator * last_numerator
        case "square" | "power":
            degree = math.ceil(abs(node.arguments[1].value)) if node.operator == "power" else 2
            if degree > MAX_DEGREE:
                return math.inf, math.inf
            return math.comb(int(numerator) + degree - 1, degree), denominator**degree
        case "negate" | "sqrt":
            return numerator, denominator
    return 1, 1
