"""Prints a formula as SymPy source, LaTeX or NumPy source, through SymPy's printers."""

import re
from collections.abc import Mapping
from typing import Any

import sympy
from sympy.printing.numpy import NumPyPrinter
from sympy.printing.str import StrPrinter

from islands.problems.regression.expression import Expression
from islands.problems.regression.notation import format_label
from islands.problems.regression.sympy_conversion import convert_to_sympy
from islands.problems.regression.variables import Variable

LATEX_COMMANDS = {"\\": "textbackslash", "^": "textasciicircum", "~": "textasciitilde"}
LATEX_COMMANDS |= {"<": "textless", ">": "textgreater", "|": "textbar"}
NUMPY_MODULE_TEMPLATE = '''import numpy as np


def {name}(table):
    """Takes a data frame, or a dict of columns."""
    columns = {{name.strip(): table[name] for name in table if isinstance(name, str)}}

    def number(name):
        return np.asarray(columns[name], float)
{category}{days}
    return {expression}
'''
NUMPY_CATEGORY_SOURCE = """
    def category(name, label, labels):
        cells = np.array(["" if it is None or it != it else it for it in columns[name]], object)
        return np.where(np.isin(cells, np.array(labels, object)), cells == label, np.nan)
"""
NUMPY_DAYS_SOURCE = """
    def days(name, origin):
        times = np.asarray(columns[name], "datetime64[us]")
        return (times - np.datetime64(origin)) / np.timedelta64(1, "D")
"""
NUMPY_CLASSIFIER_TEMPLATE = """

def predict(table):
    odds = log_odds(table)
    return np.array([{}, {}, None])[np.where(np.isnan(odds), 2, odds > 0)]
"""


class SourcePrinter(StrPrinter):
    """Prints each symbol as `sources[symbol]`, and each float in full. Terms keep their order."""

    def __init__(self, sources: Mapping[Any, str]) -> None:
        super().__init__({"order": "none"})
        self.sources = sources

    def _print_Symbol(self, symbol: Any) -> str:
        return self.sources[symbol]

    def _print_Float(self, number: Any) -> str:
        return repr(float(number))


class NumPySourcePrinter(SourcePrinter, NumPyPrinter):
    """Prints source that needs only `import numpy as np`."""

    def _module_format(self, name: str, register: bool = True) -> str:
        return name.replace("numpy.", "np.")

    def _print_Min(self, call: Any) -> str:
        return self._print_reduction("minimum", call)

    def _print_Max(self, call: Any) -> str:
        return self._print_reduction("maximum", call)

    def _print_reduction(self, function: str, call: Any) -> str:
        first, *rest = map(self._print, call.args)
        return f"np.{function}(" * len(rest) + first + "".join(f", {operand})" for operand in rest)


def format_sympy(expression: Expression, variables: Mapping[int, Variable]) -> str:
    """Return an expression for `sympy.sympify`."""
    converted, symbols = _convert_expression(expression, variables)
    sources = {symbol: f"Symbol({variable.name!r})" for symbol, variable in symbols.items()}
    return SourcePrinter(sources).doprint(converted)


def format_latex(
    expression: Expression, variables: Mapping[int, Variable], target: Variable
) -> str:
    """Return an equation for LaTeX's math mode."""
    converted, symbols = _convert_expression(expression, variables)
    names = {symbol: _format_latex_variable(variable) for symbol, variable in symbols.items()}
    right = sympy.latex(converted, symbol_names=names, order="none", mul_symbol="dot")
    left = r"\operatorname{logit} P" * bool(target.labels) + _format_latex_variable(target)
    return f"{left} = {right}"


def format_numpy(
    expression: Expression, variables: Mapping[int, Variable], target: Variable
) -> str:
    """Return a Python module that defines `predict(table)`."""
    converted, symbols = _convert_expression(expression, variables)
    sources = {symbol: _format_numpy_variable(variable) for symbol, variable in symbols.items()}
    text = NumPySourcePrinter(sources).doprint(converted)
    if not variables:
        text = f"np.full(len(next(iter(columns.values()))), {text}, float)"
    source = NUMPY_MODULE_TEMPLATE.format(
        name="log_odds" if target.labels else "predict",
        category=NUMPY_CATEGORY_SOURCE * any(variable.labels for variable in variables.values()),
        days=NUMPY_DAYS_SOURCE
        * any(variable.origin is not None for variable in variables.values()),
        expression=text,
    )
    if target.labels:
        source += NUMPY_CLASSIFIER_TEMPLATE.format(*map(format_label, target.labels))
    return source.rstrip()


def _convert_expression(
    expression: Expression, variables: Mapping[int, Variable]
) -> tuple[Any, dict[Any, Variable]]:
    symbols = {index: sympy.Symbol(f"x{index}") for index in variables}
    converted = convert_to_sympy(expression, symbols, evaluate=False)
    return converted, {symbols[index]: variable for index, variable in variables.items()}


def _format_latex_variable(variable: Variable) -> str:
    def escape_character(match: re.Match[str]) -> str:
        return (
            rf"\{LATEX_COMMANDS[match[0]]}{{}}" if match[0] in LATEX_COMMANDS else rf"\{match[0]}"
        )

    def format_name(name: str) -> str:
        if re.fullmatch("[A-Za-z]", name):
            return name
        return (
            r"\text{" + re.sub(r"[\\^~<>|&%$#_{}]", escape_character, " ".join(name.split())) + "}"
        )

    name = format_name(variable.column)
    if variable.origin:
        return rf"\operatorname{{days}}({name}, \text{{{variable.origin}}})"
    return name if variable.label is None else f"[{name} = {format_name(variable.label)}]"


def _format_numpy_variable(variable: Variable) -> str:
    if variable.origin:
        return f"days({variable.column!r}, {variable.origin!r})"
    if variable.label is None:
        return f"number({variable.column!r})"
    labels = ", ".join(map(format_label, variable.labels))
    return f"category({variable.column!r}, {format_label(variable.label)}, [{labels}])"
