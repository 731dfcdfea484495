"""Formats formulas. SymPy prints every format except "text".

The text format is the infix syntax that genome files accept. It keeps the order of terms and
factors, and is printed here so that summaries do not pay for importing SymPy.
"""

import json
import keyword
import re
from collections.abc import Mapping

from islands.errors import build_unknown_name_error
from islands.problems.regression.expression import Expression, apply_operator, make_constant
from islands.problems.regression.variables import Variable

FORMATS = ("text", "sympy", "latex", "numpy")
# Precedence levels, from lowest to highest.
SUM, PRODUCT, POWER, ATOM = range(4)
FUNCTION_NAMES = {
    **{name: name for name in ("sqrt", "sin", "cos", "tanh", "exp", "log")},
    "absolute": "abs",
    "minimum": "min",
    "maximum": "max",
}
# For each operator: its template, its precedence, and the precedence that each argument needs.
INFIX_OPERATORS = {
    "add": ("{} + {}", SUM, (SUM, SUM)),
    "subtract": ("{} - {}", SUM, (SUM, PRODUCT)),
    "multiply": ("{}*{}", PRODUCT, (PRODUCT, PRODUCT)),
    "divide": ("{}/{}", PRODUCT, (PRODUCT, POWER)),
    "negate": ("-{}", SUM, (PRODUCT,)),
    "square": ("{}**2", POWER, (ATOM,)),
    "power": ("{}**{}", POWER, (ATOM, POWER)),
}


def format_formula(
    format_name: str, expression: Expression, variables: Mapping[int, Variable], target: Variable
) -> str:
    """Return the formula in one of `FORMATS`. Raises InputError for any other `format_name`."""
    if format_name.lower() not in FORMATS:
        raise build_unknown_name_error("format", format_name, FORMATS)
    if format_name.lower() == "text":
        left_side = "log_odds" * bool(target.labels) + _format_variable(target)
        return f"{left_side} = {_format_infix(expression, variables)}"
    from islands.problems.regression import sympy_printers

    if format_name.lower() == "sympy":
        return sympy_printers.format_sympy(expression, variables)
    if format_name.lower() == "latex":
        return sympy_printers.format_latex(expression, variables, target)
    return sympy_printers.format_numpy(expression, variables, target)


def format_number(value: float) -> str:
    """Return the shortest text that reads back as `value`."""
    return repr(float(value)).removesuffix(".0")


def format_label(label: str) -> str:
    """Return a category's label as a Python literal. A numeric label was read as a number."""
    is_number = re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", label)
    return label if is_number else json.dumps(label, ensure_ascii=False)


def _format_variable(variable: Variable) -> str:
    name = variable.column
    if not name.isidentifier() or keyword.iskeyword(name) or name in FUNCTION_NAMES.values():
        name = f"`{name.replace('`', '``')}`"
    if variable.origin:
        return f'days({name}, "{variable.origin}")'
    return name if variable.label is None else f"({name} == {format_label(variable.label)})"


def _format_infix(expression: Expression, variables: Mapping[int, Variable]) -> str:
    def format_node(node: Expression, min_precedence: int = SUM) -> str:
        node = _normalize_node(node)
        if node.operator == "input":
            return _format_variable(variables[int(node.value)])
        if node.is_constant:
            text, precedence = format_number(node.value), POWER
        elif node.operator in INFIX_OPERATORS:
            template, precedence, required = INFIX_OPERATORS[node.operator]
            first, *rest = map(format_node, node.arguments, required)
            # Parentheses keep a minus sign from directly following an operator.
            rest = [f"({operand})" if operand[0] == "-" else operand for operand in rest]
            text = template.format(first, *rest)
        else:
            return f"{FUNCTION_NAMES[node.operator]}({', '.join(map(format_node, node.arguments))})"
        return text if precedence >= min_precedence else f"({text})"

    return format_node(expression)


def _normalize_node(node: Expression) -> Expression:
    """Expand a quotient, put a constant factor first, and turn `a + -1` into `a - 1`."""
    if len(node.arguments) != 2:
        return node
    first, second = node.arguments
    if node.operator == "quotient":
        radicand = apply_operator("add", make_constant(1), apply_operator("square", second))
        return apply_operator("divide", first, apply_operator("sqrt", radicand))
    if node.operator == "multiply" and second.is_constant:
        return apply_operator("multiply", second, first)
    if node.operator in ("add", "subtract") and second.is_constant and second.value < 0:
        opposite = "add" if node.operator == "subtract" else "subtract"
        return apply_operator(opposite, first, make_constant(-second.value))
    return node
