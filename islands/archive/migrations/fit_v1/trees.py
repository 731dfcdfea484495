"""Version 1's genomes, its single-precision functions and its interval arithmetic."""

import math
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

f32 = np.float32
Interval = tuple[float, float]

# By the operator code in a genome.
OPERATORS = (
    *("constant", "input", "add", "subtract", "multiply", "divide", "quotient", "minimum"),
    *("maximum", "negate", "absolute", "square", "sqrt", "sin", "cos", "tanh", "exp", "log"),
)
NODE_BYTES = 8
# Adding it to a float32 below 2**22 leaves the nearest integer in the low bits of the sum.
ROUNDING_OFFSET = f32(12582912.0)
RELATIVE_MARGIN, MIN_MAGNITUDE, MAX_MAGNITUDE, MIN_VARIATION = 1e-6, 1e-30, 1e30, 1e-4


class Tree(NamedTuple):
    """An expression, with the fields of the stored form."""

    operator: str
    arguments: tuple["Tree", ...] = ()
    # A constant's value, or an input's index.
    value: Any = 0

    def iter_nodes(self) -> Iterator["Tree"]:
        """Yield all nodes in prefix order."""
        yield self
        for argument in self.arguments:
            yield from argument.iter_nodes()

    def get_constants(self) -> list[float]:
        return [node.value for node in self.iter_nodes() if node.operator == "constant"]

    def map_leaves(self, operator: str, convert: Callable[[Any], "Tree"]) -> "Tree":
        """Replace each leaf of the type `operator` by `convert` of its value."""
        if self.operator == operator:
            return convert(self.value)
        arguments = tuple(argument.map_leaves(operator, convert) for argument in self.arguments)
        return Tree(self.operator, arguments, self.value)

    def replace_constants(self, values: Iterator[float]) -> "Tree":
        """Consume `values` in prefix order, rounding each to single precision."""
        return self.map_leaves("constant", lambda _: make_constant(float(f32(next(values)))))


def make_constant(value: float) -> Tree:
    return Tree("constant", (), value)


def decode_genome(genome: bytes) -> Tree:
    """Decode a header followed by nodes in prefix order, each of `NODE_BYTES`."""
    stack: list[Tree] = []
    for offset in reversed(range(NODE_BYTES, len(genome), NODE_BYTES)):
        code, arity = genome[offset : offset + 2]
        (value,) = struct.unpack_from("=I" if code else "=f", genome, offset + 4)
        stack.append(Tree(OPERATORS[code], tuple(stack.pop() for _ in range(arity)), value))
    return stack[-1]


def _compute_sine(x: Any, is_cosine: bool) -> Any:
    shift = f32(0.5 * is_cosine)
    nearest = (x * f32(0.318309886) + shift) + ROUNDING_OFFSET
    half_turns = (nearest - ROUNDING_OFFSET) - shift
    r = x - half_turns * f32(3.140625)
    r = r - half_turns * f32(9.67502593994140625e-4)
    r = r - half_turns * f32(1.509957990978376432e-7)
    s = r * r
    coefficients = (2.6040241e-06, -0.000198088476, 0.00833305655, -0.166666592)
    r = r + r * s * _evaluate_polynomial(coefficients, s)
    return (r.view(np.uint32) ^ (nearest.view(np.uint32) << 31)).view(f32)


def _evaluate_polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    total = f32(coefficients[0])
    for coefficient in coefficients[1:]:
        total = f32(coefficient) + x * total
    return total


def _split_exp(x: Any) -> tuple[Any, Any]:
    """Return (power, excess) such that exp(x) = power * (1 + excess)."""
    nearest = x * f32(1.44269504) + ROUNDING_OFFSET
    k = nearest - ROUNDING_OFFSET
    r = (x - k * f32(0.693359375)) + k * f32(2.12194440e-4)
    coefficients = (0.0013814431, 0.00836879689, 0.0416683958, 0.1666652, 0.499999934)
    return np.ldexp(f32(1), k.astype(np.int32)), r + r * r * _evaluate_polynomial(coefficients, r)


def _compute_exp(x: Any) -> Any:
    power, excess = _split_exp(x)
    return power * (1 + excess)


def _compute_tanh(x: Any) -> Any:
    power, excess = _split_exp(np.minimum(np.abs(x), 10) * 2)
    excess = power * excess + (power - 1)
    return np.copysign(excess / (excess + 2), x)


def _compute_log(x: Any) -> Any:
    exponent = (x.view(np.int32) - f32(0.70710678).view(np.int32)) >> 23
    mantissa = np.ldexp(x, -exponent)
    z = (mantissa - 1) / (mantissa + 1)
    s = z * z
    z = (z + z) + z * s * _evaluate_polynomial((0.298721496, 0.399775272, 0.666667765), s)
    return exponent.astype(f32) * f32(0.693147181) + z


DOUBLE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in OPERATORS[2:] if name not in ("quotient", "negate")},
    "quotient": lambda a, b: a / np.sqrt(1 + b * b),
    "negate": np.negative,
}
SINGLE_FUNCTIONS: dict[str, Callable[..., Any]] = DOUBLE_FUNCTIONS | {
    "sin": lambda x: _compute_sine(x, False),
    "cos": lambda x: _compute_sine(x, True),
    "tanh": _compute_tanh,
    "exp": _compute_exp,
    "log": _compute_log,
}


def evaluate_tree(tree: Tree, get_input: Callable[[int], Any], row_count: int, dtype: Any) -> Any:
    """Evaluate `tree` on `row_count` rows, with the functions of the precision `dtype`."""
    if tree.operator == "constant":
        return np.full(row_count, tree.value, dtype)
    if tree.operator == "input":
        return get_input(tree.value)
    function = (SINGLE_FUNCTIONS if dtype is f32 else DOUBLE_FUNCTIONS)[tree.operator]
    return function(
        *(evaluate_tree(argument, get_input, row_count, dtype) for argument in tree.arguments)
    )


def propagate_derivative(
    operator: str, position: int, outer: Any, value: Any, a: Any, b: Any
) -> Any:
    """Apply the chain rule to the argument at `position` of value = operator(a, b)."""
    match operator, position:
        case ("negate", _) | ("subtract", 1):
            return -outer
        case ("add" | "subtract", _):
            return outer
        case ("multiply", _):
            return outer * (a if position else b)
        case ("divide", 1):
            return -outer * value / b
        case ("quotient", 1):
            return -outer * value * b / (1 + b * b)
        case ("divide" | "quotient", 0):
            return SINGLE_FUNCTIONS[operator](outer, b)
        case ("minimum" | "maximum" | "absolute", _):
            otherwise = f32(-1 if operator == "absolute" else 0)
            return outer * np.where(value == (b if position else a), f32(1), otherwise)
        case ("exp", _):
            return outer * value
        case ("log", _):
            return outer / a
        case ("square", _):
            return outer * (a + a)
        case ("sqrt", _):
            return outer / (value + value + f32(1e-18))
        case ("tanh", _):
            return outer * (1 - value * value)
    return _compute_sine(a, operator == "sin") * (outer if operator == "sin" else -outer)


def get_magnitude(a: Interval) -> float:
    return max(-a[0], a[1])


def _add_intervals(a: Interval, b: Interval) -> Interval:
    return (
        a[0] + b[0] - RELATIVE_MARGIN * (abs(a[0]) + abs(b[0])),
        a[1] + b[1] + RELATIVE_MARGIN * (abs(a[1]) + abs(b[1])),
    )


def _multiply_intervals(a: Interval, b: Interval) -> Interval:
    products = [x * y for x in a for y in b]
    return min(products), max(products)


def _compute_operator_bounds(tree: Tree, a: Interval, b: Interval) -> Interval | None:
    absolute_b = max(0.0, b[0], -b[1]), get_magnitude(b)
    square_b = absolute_b[0] * absolute_b[0], absolute_b[1] * absolute_b[1]

    def map_ends() -> Interval:
        return tuple(SINGLE_FUNCTIONS[tree.operator](np.array(a, f32)).tolist())

    match tree.operator:
        case "add":
            return _add_intervals(a, b)
        case "subtract":
            return _add_intervals(a, (-b[1], -b[0]))
        case "multiply":
            product = _multiply_intervals(a, b)
            is_square = product[0] < 0 and tree.arguments[0] == tree.arguments[1]
            return square_b if is_square else product
        case "divide" if b[0] > MIN_MAGNITUDE or b[1] < -MIN_MAGNITUDE:
            return _multiply_intervals(a, (1 / b[1], 1 / b[0]))
        case "quotient" if square_b[1] < MAX_MAGNITUDE:
            low, high = (1 / math.sqrt(1 + square) for square in square_b)
            return _multiply_intervals(a, (high, low))
        case "minimum":
            return min(a[0], b[0]), min(a[1], b[1])
        case "maximum":
            return max(a[0], b[0]), max(a[1], b[1])
        case "negate":
            return -a[1], -a[0]
        case "absolute":
            return absolute_b
        case "square":
            return square_b
        case "sqrt" if a[0] >= 0:
            return math.sqrt(a[0]), math.sqrt(a[1])
        case "sin" | "cos" if get_magnitude(a) <= 1000:
            peak_position = math.pi / 2 if tree.operator == "sin" else 0
            first, last = (int((bound - peak_position) / math.pi + 1024) for bound in a)
            parities = {extremum & 1 for extremum in range(first + 1, last + 1)[:2]}
            ends, margin = map_ends(), RELATIVE_MARGIN * (1 + get_magnitude(a))
            return (
                -1 - RELATIVE_MARGIN if 1 in parities else min(ends) - margin,
                1 + RELATIVE_MARGIN if 0 in parities else max(ends) + margin,
            )
        case "tanh":
            return map_ends()
        case "exp" if a[0] >= -87 and a[1] <= 69:
            return map_ends()
        case "log" if a[0] > MIN_MAGNITUDE:
            return _add_intervals(map_ends(), (-RELATIVE_MARGIN, RELATIVE_MARGIN))
    return None


def compute_bounds(tree: Tree, input_bounds: list[Interval]) -> Interval | None:
    """Return bounds on the values of `tree` within `input_bounds`, or None if it is unsafe."""
    if not tree.arguments:
        return input_bounds[tree.value] if tree.operator == "input" else (tree.value, tree.value)
    arguments = [compute_bounds(argument, input_bounds) for argument in tree.arguments]
    a, b = arguments[0], arguments[-1]
    if not (a and b and (bounds := _compute_operator_bounds(tree, a, b))):
        return None
    magnitude = get_magnitude(bounds)
    is_flat = bounds[1] - bounds[0] < MIN_VARIATION * magnitude
    if not magnitude < MAX_MAGNITUDE or (
        is_flat and any(node.operator == "input" for node in tree.iter_nodes())
    ):
        return None
    return bounds
