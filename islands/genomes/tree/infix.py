"""Reads an infix expression, such as `y = 3*a + sin(b)**2`, as the equivalent Lisp form."""

import ast
import itertools
import json
import math
import re
from collections.abc import Collection, Sequence

from islands._native.tree.nodes import TreeLimit
from islands.errors import InputError
from islands.genomes.s_expression import Form, build_line_error, iter_tokens

MAX_EXPONENT = 64
MAX_CHARACTERS = 20 * TreeLimit.MAX_NODES
DELIMITERS = r"""\s()\[\]{}+\-*/%^<>=!,;#"'`−×·"""
INFIX_TOKEN = re.compile(
    rf"""(?P<comment>[;#].*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<string>"(?:[^"\\]|\\.)*+"|'[^']*+')
    |(?P<name>`(?:[^`]|``)*+`|[^{DELIMITERS}]+)
    |\*\*|[<>=!]=|\S""",
    re.VERBOSE,
)
KEYWORDS = ("and", "or", "not", "if", "else")
SYMBOL_ALIASES = {"^": "**", "−": "-", "×": "*", "·": "*"}
OPERATOR_NAMES = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.And: "and",
    ast.Or: "or",
}


def is_lisp(text: str, symbols: Collection[str]) -> bool:
    """Return whether `text` is empty, or starts like a Lisp call of one of `symbols`."""
    tokens = itertools.islice(iter_tokens(text[:MAX_CHARACTERS]), 3)
    first, second, third, *_ = *(token.text for token in tokens), "", "", ""
    # Infix never has two consecutive operands, so this also detects a misspelt function.
    has_two_operands = second.isidentifier() and third.isalnum() and third not in KEYWORDS
    return not first or (first == "(" and (second.lower() in symbols or has_two_operands))


class InfixReader:
    """Converts infix expressions to forms, given the names of the functions and the inputs."""

    def __init__(self, functions: Collection[str], inputs: Sequence[str]) -> None:
        self.functions, self.inputs = functions, set(inputs)

    def read_form(self, text: str) -> Form:
        """Return the form of the expression in `text`. A left side such as `y =` is ignored.

        Names are not validated here, but by `ProgramParser`.

        Raises:
            InputError: `text` is not one expression, or is too long.
            RecursionError: The expression is nested too deeply.
        """
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"an infix expression can have at most {MAX_CHARACTERS:,} characters")
        tokens = [token for token in INFIX_TOKEN.finditer(text) if not token["comment"]]
        self._line = text.count("\n", 0, tokens[0].start()) + 1
        # Python's parser gets placeholders, since it reserves and normalises some names.
        self._names: dict[str, str] = {}
        python_tokens = list(map(self._translate_token, tokens))
        start = python_tokens.index("=") + 1 if "=" in python_tokens else 0
        source = " ".join(python_tokens[start:])
        try:
            return self._convert_node(ast.parse(source, mode="eval").body)
        except (SyntaxError, ValueError) as error:
            if "too many nested" in str(error):
                raise RecursionError from None
            raise build_line_error(
                self._line,
                "expected one expression, in infix such as 3*x + sin(y), or in Lisp such as "
                "(+ (* 3 x) (sin y))",
            ) from None
        except MemoryError:
            # Python's parser reports an overflow of its own stack this way.
            raise RecursionError from None

    def make_call(self, name: str, *arguments: Form) -> Form:
        return Form(self._line, items=[Form(self._line, name), *arguments])

    def make_number(self, value: float) -> Form:
        return Form(self._line, repr(float(value)))

    def make_input(self, name: str) -> Form:
        return Form(self._line, json.dumps(name, ensure_ascii=False))

    def _translate_token(self, token: re.Match[str]) -> str:
        """Return the Python source for `token`."""
        lexeme = token[0]
        if token["name"] and lexeme not in KEYWORDS:
            name = lexeme[1:-1].replace("``", "`") if lexeme[0] == "`" else lexeme
            self._names[placeholder := f"name{len(self._names)}"] = name
            return placeholder
        if token["number"]:
            return repr(min(float(lexeme), 1e308))
        if token["string"]:
            try:
                return repr(json.loads(lexeme, strict=False) if lexeme[0] == '"' else lexeme[1:-1])
            except ValueError:
                raise build_line_error(self._line, f"{lexeme[:60]} is not a valid string") from None
        return SYMBOL_ALIASES.get(lexeme, lexeme)

    def _convert_node(self, node: ast.expr) -> Form:
        if (number := _evaluate_number(node)) is not None:
            return self.make_number(number)
        match node:
            case ast.Name(placeholder):
                name = self._names[placeholder]
                if name == "pi" and name not in self.inputs:
                    return self.make_number(math.pi)
                is_function = name.lower() in self.functions and name not in self.inputs
                return Form(self._line, name) if is_function else self.make_input(name)
            # Two forms of regression inputs: site == "west", and days(date, "2021-03-01").
            case ast.Compare(ast.Name(column), [ast.Eq()], [label]):
                is_text = isinstance(label, ast.Constant) and isinstance(label.value, str)
                text = ast.literal_eval(label) if is_text else ast.unparse(label).removesuffix(".0")
                return self.make_input(f"{self._names[column]}={text}")
            case ast.Call(ast.Name(function), [ast.Name(column), ast.Constant(str(text))], []):
                return self.make_input(f"{self._names[function]}({self._names[column]}, {text})")
            case ast.Call(ast.Name(function), arguments, []):
                return self.make_call(self._names[function], *map(self._convert_node, arguments))
            case ast.BinOp(base, ast.Pow(), exponent):
                number = _evaluate_number(exponent)
                if number is not None and abs(number) <= MAX_EXPONENT and not (4 * number) % 1:
                    return self._convert_power(self._convert_node(base), number)
                logarithm = self.make_call("log", self._convert_node(base))
                return self.make_call(
                    "exp", self.make_call("*", self._convert_node(exponent), logarithm)
                )
            case ast.BinOp(first, operator, second) if type(operator) in OPERATOR_NAMES:
                return self._fold_operands(OPERATOR_NAMES[type(operator)], [first, second])
            case ast.BoolOp(operator, operands):
                return self._fold_operands(OPERATOR_NAMES[type(operator)], operands)
            case ast.Compare(first, [ast.Lt()], [second]) | ast.Compare(
                second, [ast.Gt()], [first]
            ):
                return self._fold_operands("<", [first, second])
            case ast.IfExp(condition, if_true, if_false):
                return self.make_call(
                    "if", *map(self._convert_node, (condition, if_true, if_false))
                )
            case ast.UnaryOp(ast.Not(), operand):
                return self.make_call("not", self._convert_node(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._convert_node(operand)
            case ast.UnaryOp(ast.USub(), operand):
                if "neg" in self.functions:
                    return self.make_call("neg", self._convert_node(operand))
                name, number = ("*", -1) if "*" in self.functions else ("-", 0)
                return self.make_call(name, self.make_number(number), self._convert_node(operand))
        raise SyntaxError

    def _fold_operands(self, name: str, operands: list[ast.expr]) -> Form:
        """Combine `operands` with a left-associative binary function."""
        form, *rest = map(self._convert_node, operands)
        for operand in rest:
            form = self.make_call(name, form, operand)
        return form

    def _convert_power(self, base: Form, exponent: float) -> Form:
        """Expand a power into products, squares and square roots."""
        if base.count_nodes() * abs(exponent) > TreeLimit.MAX_NODES:
            raise base.build_error(f"a program can have at most {TreeLimit.MAX_NODES:,} nodes")
        if exponent <= 0:
            one = self.make_number(1)
            return (
                self.make_call("/", one, self._convert_power(base, -exponent)) if exponent else one
            )
        if exponent % 1:
            return self._convert_power(self.make_call("sqrt", base), 2 * exponent)
        if exponent == 1:
            return base
        if exponent % 2 or "square" not in self.functions:
            first = 1 if "square" in self.functions else exponent // 2
            factors = (self._convert_power(base, part) for part in (first, exponent - first))
            return self.make_call("*", *factors)
        return self.make_call("square", self._convert_power(base, exponent / 2))


def _evaluate_number(node: ast.expr) -> float | None:
    """Return the value of a literal such as 2, -0.5 or 3/2, or None for any other expression."""
    match node:
        case ast.Constant(float(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(float(value))):
            return -value
        case ast.BinOp(numerator, ast.Div(), ast.Constant(float(divisor))) if divisor:
            dividend = _evaluate_number(numerator)
            return None if dividend is None else dividend / divisor
    return None
