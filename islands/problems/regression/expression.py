"""The expression tree of a final formula, and its evaluation in double precision."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from islands.data.table import Floats
from islands.genomes.tree.nodes import Node, Op

# Each name except "power" is that of a genome's `Op`. The exponent of a power is a constant.
OPERATORS: dict[str, Callable[..., Floats]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "quotient": lambda a, b: a / np.sqrt(1 + b * b),
    "minimum": np.minimum,
    "maximum": np.maximum,
    "negate": np.negative,
    "absolute": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "power": np.power,
}


class Expression(Struct, frozen=True, array_like=True):
    """A tree that, unlike a genome, has double-precision constants and names its operators."""

    # "constant", "input", or a key of OPERATORS.
    operator: str
    arguments: tuple["Expression", ...] = ()
    # A constant's value, or an input's index.
    value: int | float = 0

    @classmethod
    def from_node(cls, node: Node) -> "Expression":
        """Convert a subtree of a genome."""
        value = node.constant if node.op == Op.CONSTANT else node.index
        return cls(node.op.name.lower(), tuple(map(cls.from_node, node.children)), value)

    @property
    def is_constant(self) -> bool:
        return self.operator == "constant"

    @property
    def size(self) -> int:
        return sum(1 for _ in self.walk())

    def walk(self) -> Iterator["Expression"]:
        """Yield the nodes in prefix order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.arguments)

    def list_inputs(self) -> list[int]:
        """Return the distinct indices of the inputs, sorted."""
        return sorted({int(node.value) for node in self.walk() if node.operator == "input"})

    def map_leaves(self, convert: Callable[["Expression"], "Expression"]) -> "Expression":
        """Replace each constant and input, in prefix order, with the result of `convert`."""
        if not self.arguments:
            return convert(self)
        return Expression(
            self.operator, tuple(argument.map_leaves(convert) for argument in self.arguments)
        )

    def evaluate(self, get_input: Callable[[int], Floats], row_count: int) -> Floats:
        """Return the values, of shape (row_count,). `get_input(index)` gives those of an input."""
        if self.is_constant:
            return np.broadcast_to(float(self.value), row_count)
        if self.operator == "input":
            return get_input(int(self.value))
        arguments = (argument.evaluate(get_input, row_count) for argument in self.arguments)
        return OPERATORS[self.operator](*arguments)


def make_constant(value: float) -> Expression:
    return Expression("constant", (), float(value))


def apply_operator(operator: str, *arguments: Expression) -> Expression:
    return Expression(operator, arguments)


def compute_logistic(log_odds: Floats) -> Floats:
    """Convert log-odds to probabilities. Unlike 1 / (1 + exp(-x)), this cannot overflow."""
    return (1 + np.tanh(log_odds / 2)) / 2
