"""Builds regression genomes from printed formulas, and from genomes that have other inputs."""

import functools
import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from islands.genomes.s_expression import Form
from islands.genomes.tree import Tree
from islands.genomes.tree.infix import InfixReader
from islands.genomes.tree.nodes import Node, Op, decode_genome
from islands.genomes.tree.parser import NUMBER
from islands.genomes.tree.printer import ProgramPrinter

# The inverse of `ScaledInput.name`.
SCALED_NAME = re.compile(
    r"(?:\((?P<shifted>.+?)(?P<shift>[-+]\d+(?:\.\d+)?(?:e[-+]\d+)?)\)|(?P<plain>.*?))"
    r"(?:/(?P<unit>1e[-+]\d+))?",
    re.DOTALL,
)


class InputScaling(NamedTuple):
    """The parts of the name of a `ScaledInput`."""

    variable_name: str
    input_name: str
    offset: float
    unit: float


class LinearSum(NamedTuple):
    """The value offset + sum(weight * form), with its numbers in double precision."""

    terms: list[tuple[float, Form]]
    offset: float = 0.0

    def scale_by(self, factor: float) -> "LinearSum":
        terms = [(weight * factor, form) for weight, form in self.terms]
        return LinearSum(terms, self.offset * factor)


class FormulaReader(InfixReader):
    """Reads a formula in the table's units, and drops the weights that a fit determines."""

    def __init__(self, functions: Collection[str], inputs: Sequence[str], max_terms: int) -> None:
        scalings = map(_parse_input_name, inputs)
        self.scalings = {scaling.variable_name: scaling for scaling in scalings}
        super().__init__(functions, [*self.scalings, *inputs])
        self.max_terms = max_terms

    def read_form(self, text: str) -> Form:
        form = super().read_form(text)
        self._scaling_by_atom = {
            self.make_input(name).atom: scaling for name, scaling in self.scalings.items()
        }
        total = self._expand_sum(form)
        if 0 < len(total.terms) <= self.max_terms:
            return self._join_terms([form for _, form in total.terms])
        return self._build_form(total)

    def _expand_sum(self, form: Form) -> LinearSum:
        """Rewrite `form` in scaled inputs, and move its constant factors into the weights."""
        if NUMBER.fullmatch(form.atom):
            return LinearSum([], float(form.atom))
        if form.atom in self._scaling_by_atom:
            _, name, offset, unit = self._scaling_by_atom[form.atom]
            return LinearSum([(unit, self.make_input(name))], offset)
        arguments = list(map(self._expand_sum, form.items[1:]))
        if not arguments:
            return LinearSum([(1.0, form)])
        name, first, last = form.head, arguments[0], arguments[-1]
        match name, len(arguments):
            case "neg", 1:
                return first.scale_by(-1)
            case "+" | "-", 2:
                last = last.scale_by(-1 if name == "-" else 1)
                return LinearSum(first.terms + last.terms, first.offset + last.offset)
            case "*", 2 if not (first.terms and last.terms):
                return first.scale_by(last.offset) if first.terms else last.scale_by(first.offset)
            case "/", 2 if last.offset and not last.terms:
                return first.scale_by(1 / last.offset)
        factors, forms = zip(*map(self._extract_factor, arguments), strict=True)
        if name in ("*", "square"):
            factor = factors[0] * factors[-1]
        elif name == "/" and factors[-1]:
            factor = factors[0] / factors[-1]
        elif name == "sqrt" and factors[0] > 0:
            factor = math.sqrt(factors[0])
        else:
            return LinearSum([(1.0, self.make_call(name, *map(self._build_form, arguments)))])
        if first.terms or last.terms:
            return LinearSum([(factor, self.make_call(name, *forms))])
        return LinearSum([], factor)

    def _extract_factor(self, value: LinearSum) -> tuple[float, Form]:
        """Return (factor, form) whose product is `value`."""
        if not value.terms:
            return value.offset, self.make_number(1)
        factor = max(abs(weight) for weight, _ in value.terms) or 1.0
        if len(value.terms) == 1 and not value.offset:
            return value.terms[0]
        terms = [(weight / factor, form) for weight, form in value.terms]
        return factor, self._build_form(LinearSum(terms, value.offset / factor))

    def _build_form(self, value: LinearSum) -> Form:
        terms = [*value.terms, (value.offset, None)] if value.offset else value.terms
        total = None
        for weight, form in sorted(terms, key=lambda term: term[0] < 0):
            is_subtracted = total is not None and weight < 0 and "-" in self.functions
            part = self.make_number(-weight if is_subtracted else weight)
            if form:
                part = form if part.atom == "1.0" else self.make_call("*", part, form)
            total = self.make_call("-" if is_subtracted else "+", total, part) if total else part
        return total or self.make_number(0)

    def _join_terms(self, terms: list[Form]) -> Form:
        """Return a balanced sum, which has the least depth."""
        if not (half := len(terms) // 2):
            return terms[0]
        return self.make_call("+", self._join_terms(terms[:half]), self._join_terms(terms[half:]))


def convert_genome(genome: bytes, previous: Tree, current: Tree) -> bytes:
    """Convert a genome of the kind `previous` to the kind `current`.

    Inputs are matched by variable, regardless of scaling. One that `current` lacks becomes 1.
    """
    indices = _index_variables(current.settings.inputs)

    def convert_node(node: Node) -> Node:
        if node.op != Op.INPUT:
            return Node(node.op, tuple(map(convert_node, node.children)), node.index, node.constant)
        index = indices.get(_parse_input_name(previous.settings.inputs[node.index]).variable_name)
        return Node(Op.CONSTANT, constant=1.0) if index is None else Node(Op.INPUT, index=index)

    printer = ProgramPrinter(previous.primitives, current.settings.inputs)
    return current.parse_genome(printer.format_program(convert_node(decode_genome(genome))))


@functools.lru_cache(1)
def _index_variables(inputs: tuple[str, ...]) -> dict[str, int]:
    return {_parse_input_name(name).variable_name: index for index, name in enumerate(inputs)}


def _parse_input_name(name: str) -> InputScaling:
    parts = SCALED_NAME.fullmatch(name)
    assert parts
    variable = parts["shifted"] or parts["plain"]
    return InputScaling(variable, name, -float(parts["shift"] or 0), float(parts["unit"] or 1))
