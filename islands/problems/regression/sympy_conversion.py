"""Converts expressions to and from SymPy. Import it lazily, since SymPy is slow to import."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from sympy import Add, Mul, Pow, S

from islands.problems.regression.expression import Expression, apply_operator, make_constant

# In algebra a larger integer becomes a float, since SymPy may use an integer as a degree.
MAX_EXACT_INTEGER = 12
SYMPY_FUNCTIONS: dict[str, Any] = {
    "add": Add,
    "multiply": Mul,
    "power": Pow,
    "minimum": sympy.Min,
    "maximum": sympy.Max,
    "absolute": sympy.Abs,
    **{name: getattr(sympy, name) for name in ("sqrt", "sin", "cos", "tanh", "exp", "log")},
}
OPERATOR_NAMES = {function: name for name, function in SYMPY_FUNCTIONS.items()}


def convert_to_sympy(
    expression: Expression,
    symbols: Mapping[int, Any],
    evaluate: bool,
) -> Any:
    """Return the SymPy form of `expression`, with `symbols[index]` for each input.

    Without `evaluate`, SymPy rewrites nothing, so the result has the same rounding errors.
    """

    def apply_function(function: Any, *arguments: Any) -> Any:
        # SymPy's LaTeX printer recurses without end on an unevaluated reciprocal of 1 or -1.
        if function is Pow and arguments[0] in (1, -1) and arguments[1] == -1:
            return arguments[0]
        if function in (Add, Mul):
            arguments = tuple(part for value in arguments for part in function.make_args(value))
        return function(*arguments, evaluate=evaluate)

    def negate_value(value: Any) -> Any:
        first, *rest = Mul.make_args(value)
        return (
            apply_function(Mul, -first, *rest)
            if first.is_Number
            else apply_function(Mul, S.NegativeOne, value)
        )

    def convert_node(node: Expression) -> Any:
        if node.arguments and not node.list_inputs():
            node = make_constant(node.evaluate(np.zeros, 1)[0])
        arguments = list(map(convert_node, node.arguments))
        match node.operator, *arguments:
            case ("constant",):
                is_small = abs(node.value) <= MAX_EXACT_INTEGER or not evaluate
                is_integer = float(node.value).is_integer() and abs(node.value) < 1e15
                return (sympy.Integer if is_integer and is_small else sympy.Float)(node.value)
            case ("input",):
                return symbols[int(node.value)]
            case "power", base, exponent if (4 * node.arguments[1].value) % 1 == 0:
                return apply_function(Pow, base, sympy.Rational(exponent))
            case "negate", value:
                return negate_value(value)
            case "subtract", first, second:
                return apply_function(Add, first, negate_value(second))
            case "square", base:
                return apply_function(Pow, base, 2)
            case "divide", first, second:
                return apply_function(Mul, first, apply_function(Pow, second, -1))
            case "quotient", first, second:
                root = apply_function(
                    sympy.sqrt, apply_function(Add, S.One, apply_function(Pow, second, 2))
                )
                return apply_function(Mul, first, apply_function(Pow, root, -1))
        return apply_function(SYMPY_FUNCTIONS[node.operator], *arguments)

    return convert_node(expression)


def convert_from_sympy(value: Any, indices: Mapping[Any, int]) -> Expression:
    """Return the expression of a SymPy form, with the input `indices[symbol]` for each symbol.

    Raises ValueError if the form has a function that formulas lack, or a non-finite number.
    """

    def convert_node(node: Any) -> Expression:
        if node.is_number:
            return _convert_sympy_number(node)
        if node.is_Symbol:
            return Expression("input", (), indices[node])
        if node.is_Add:
            return convert_sum(node)
        if node.is_Mul or node.is_Pow:
            return convert_product(node)
        if node.func not in OPERATOR_NAMES:
            raise ValueError(f"formulas have no function {node.func}")
        arguments = list(map(convert_node, node.args))
        name = OPERATOR_NAMES[node.func]
        return (
            _fold_operands(name, arguments) if arguments[1:] else apply_operator(name, *arguments)
        )

    def convert_sum(node: Any) -> Expression:
        offset, variable_part = node.as_independent(*indices, as_Add=True)
        terms = variable_part.as_ordered_terms() + [offset] * bool(offset)
        is_negative = list(map(_is_negative, terms))
        # A positive term comes first, if there is one.
        first = is_negative.index(False) if not all(is_negative) else 0
        total = convert_node(terms[first])
        for index, term in enumerate(terms):
            if index != first:
                operator, part = ("subtract", -term) if is_negative[index] else ("add", term)
                total = apply_operator(operator, total, convert_node(part))
        return total

    def convert_product(node: Any) -> Expression:
        coefficient, variable_part = node.as_independent(*indices, as_Add=False)
        for factor in Mul.make_args(variable_part):
            if factor.is_Add and all(map(_is_negative, factor.args)):
                coefficient, variable_part = -coefficient, variable_part / factor * -factor
        for factor in Mul.make_args(variable_part):
            # -x*(1 - y) is x*(y - 1).
            if (
                coefficient.is_Number
                and float(coefficient) == -1
                and factor.is_Add
                and any(map(_is_negative, factor.args))
            ):
                coefficient, variable_part = S.One, variable_part / factor * -factor
        # Each is a pair: the factors of the numerator, and those of the denominator.
        factors: tuple[list[Expression], list[Expression]] = [], []
        radicands: tuple[list[Expression], list[Expression]] = [], []
        for factor in variable_part.as_ordered_factors():
            base, exponent = factor.args if factor.is_Pow else (factor, S.One)
            if base.is_Pow and base.exp == -1:
                base, exponent = base.base, -exponent
            power = _convert_sympy_number(exponent).value
            if abs(power) == 0.5:
                radicands[power < 0].append(convert_node(base))
            else:
                factors[power < 0].append(_raise_to_power(convert_node(base), abs(power)))
        if radicands[0]:
            factors[0].append(apply_operator("sqrt", _divide_products(*radicands)))
        elif radicands[1]:
            factors[1].append(apply_operator("sqrt", _fold_operands("multiply", radicands[1])))
        number = _convert_sympy_number(coefficient)
        if number.value == -1 and factors[0]:
            return apply_operator("negate", _divide_products(*factors))
        leading = [] if number.value == 1 and factors[0] else [number]
        return _divide_products(leading + factors[0], factors[1])

    return convert_node(value)


def _is_negative(term: Any) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)


def _convert_sympy_number(number: Any) -> Expression:
    """Round to 15 digits, which removes the binary noise from a product of short decimals."""
    if not (number.is_number and number.is_real and abs(float(number)) < math.inf):
        raise ValueError(f"{number} is not a finite real number")
    return make_constant(float(f"{float(number):.15g}"))


def _raise_to_power(base: Expression, exponent: float) -> Expression:
    if exponent == 2:
        return apply_operator("square", base)
    return base if exponent == 1 else apply_operator("power", base, make_constant(exponent))


def _divide_products(numerator: list[Expression], denominator: list[Expression]) -> Expression:
    return _fold_operands(
        "divide", [_fold_operands("multiply", part) for part in (numerator, denominator) if part]
    )


def _fold_operands(operator: str, operands: list[Expression]) -> Expression:
    return functools.reduce(functools.partial(apply_operator, operator), operands)
