"""A reference interpreter for the text of programs, written from docs/tree-gp.md.

It imports nothing from the package, so that it shares no defect with it.
"""

import math
import re
import struct
from collections import deque


class StepLimitError(Exception):
    pass


def round_to_single(value):
    return struct.unpack("f", struct.pack("f", value))[0]


# The functions that always evaluate all their arguments.
STRICT_FUNCTIONS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b if b else 1.0,
    "aq": lambda a, b: a / math.sqrt(1 + b * b),
    "min": lambda a, b: a if a < b else b,
    "max": lambda a, b: a if a > b else b,
    "neg": lambda a: -a,
    "abs": abs,
    "square": lambda a: a * a,
    "sqrt": lambda a: math.sqrt(abs(a)),
    "<": lambda a, b: float(a < b),
    "and": lambda a, b: float(a > 0 and b > 0),
    "or": lambda a, b: float(a > 0 or b > 0),
    "nand": lambda a, b: float(not (a > 0 and b > 0)),
    "nor": lambda a, b: float(not (a > 0 or b > 0)),
    "xor": lambda a, b: float((a > 0) != (b > 0)),
    "not": lambda a: float(not a > 0),
    "progn2": lambda *values: values[-1],
    "progn3": lambda *values: values[-1],
}


def parse_text(text):
    """Return the top-level forms, as nested lists of strings."""
    stack = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(";.*", "", text)):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token
            stack[-1].append(item)
    return stack[0]


def count_nodes(form):
    if isinstance(form, str):
        return 1
    return 1 + sum(map(count_nodes, form[2 if form[0] in ("read", "write") else 1 :]))


def wrap_index(index, length):
    return math.floor(index) % length if math.isfinite(index) else 0


class Store:
    def __init__(self, shape, *sizes):
        self.shape, self.sizes = shape, [int(size) for size in sizes]
        self.cells, self.entries = {}, deque(maxlen=self.sizes[0] if sizes else 1)

    def read(self, *indices):
        if self.shape not in ("stack", "queue"):
            return self.cells.get(tuple(map(wrap_index, indices, self.sizes)), 0.0)
        if not self.entries:
            return 0.0
        return self.entries.pop() if self.shape == "stack" else self.entries.popleft()

    def write(self, value, *indices):
        self.cells[tuple(map(wrap_index, indices, self.sizes))] = value
        self.entries.append(value)
        return value


class Oracle:
    """A callable program. `external` maps names to the functions of external primitives."""

    def __init__(self, text, settings, external=None):
        *definitions, self.result = parse_text(text)
        self.definitions = {form[1]: form for form in definitions}
        self.settings, self.external = settings, external or {}
        self.reset()

    def reset(self):
        self.stores = {
            name: Store(*form[2:]) for name, form in self.definitions.items() if name[:3] == "ads"
        }

    def __call__(self, *inputs, sequence=(), remember=False):
        if not remember:
            self.reset()
        self.values = dict(zip(self.settings.inputs, map(float, inputs), strict=True))
        self.sequence, self.depth = list(map(float, sequence)), 0
        try:
            for name, form in self.definitions.items():
                if name[:3] == "adi":
                    self.values[name] = 0.0
                    for index, element in enumerate(self.sequence):
                        self.step_count = 0
                        variables = {"index": float(index), "element": element}
                        self.values[name] = self.evaluate_body(form[2], variables)
            self.step_count = 0
            return self.evaluate_form(self.result, {})
        except StepLimitError:
            return math.nan

    def evaluate_body(self, body, variables):
        self.step_count += count_nodes(body)
        if self.step_count > self.settings.max_steps:
            raise StepLimitError
        return self.evaluate_form(body, variables)

    def evaluate_form(self, form, variables):
        if isinstance(form, str):
            scope = variables if form in variables else self.values
            return scope[form] if form in scope else round_to_single(float(form))
        name, *rest = form
        if name == "if":
            return self.evaluate_form(
                rest[1 if self.evaluate_form(rest[0], variables) > 0 else 2], variables
            )
        if name == "iflte":
            is_true = self.evaluate_form(rest[0], variables) <= self.evaluate_form(
                rest[1], variables
            )
            return self.evaluate_form(rest[2 if is_true else 3], variables)
        if name == "if-food-ahead":
            return self.evaluate_form(rest[0 if self.external[name]() else 1], variables)
        if name in ("read", "write"):
            return getattr(self.stores[rest[0]], name)(
                *[self.evaluate_form(argument, variables) for argument in rest[1:]]
            )
        values = [self.evaluate_form(argument, variables) for argument in rest]
        if name == "at":
            return (
                self.sequence[wrap_index(values[0], len(self.sequence))] if self.sequence else 0.0
            )
        if name in self.definitions:
            return self.call_definition(
                name, {f"arg{index}": value for index, value in enumerate(values)}
            )
        return (STRICT_FUNCTIONS.get(name) or self.external[name])(*values)

    def call_definition(self, name, variables):
        bodies = self.definitions[name][3:]
        if name[:3] == "adi":
            return self.values[name]
        if name[:3] == "adf":
            return self.evaluate_body(bodies[0], variables)
        return (self.run_loop if name[:3] == "adl" else self.run_recursion)(*bodies, variables)

    def run_loop(self, start, condition, body, update, variables):
        value, variables["index"] = 0.0, 0.0
        self.evaluate_body(start, variables)
        while (
            variables["index"] < self.settings.max_passes
            and self.evaluate_body(condition, variables) > 0
        ):
            value = self.evaluate_body(body, variables)
            self.evaluate_body(update, variables)
            variables["index"] += 1
        return value

    def run_recursion(self, condition, body, update, ground, variables):
        if not (
            self.evaluate_body(condition, variables) > 0
            and self.depth < self.settings.max_recursion
        ):
            return self.evaluate_body(ground, variables)
        self.depth += 1
        value = self.evaluate_body(body, variables)
        self.depth -= 1
        self.evaluate_body(update, variables)
        return value


class AntFinished(Exception):
    pass


def simulate_ant(text, settings, rows, start, max_moves):
    """Return the number of pellets eaten, or None if the program exceeds its step limit."""
    food = {(y, x) for y, row in enumerate(rows) for x, site in enumerate(row) if site == "#"}
    pellet_count, move_count, position, heading = len(food), 0, start, (0, 1)

    def get_site_ahead():
        return (position[0] + heading[0]) % len(rows), (position[1] + heading[1]) % len(rows[0])

    def apply_action(turn):
        nonlocal move_count, position, heading
        has_eaten = not turn and get_site_ahead() in food
        if turn:
            heading = turn * heading[1], -turn * heading[0]
        else:
            food.discard(position := get_site_ahead())
        move_count += 1
        if move_count == max_moves or not food:
            raise AntFinished
        return float(has_eaten)

    external = {
        "left": lambda: apply_action(-1),
        "right": lambda: apply_action(1),
        "move": lambda: apply_action(0),
        "if-food-ahead": lambda: get_site_ahead() in food,
    }
    program = Oracle(text, settings, external)
    previous_move_count = -1
    try:
        while previous_move_count < move_count:
            previous_move_count = move_count
            program(remember=True)
            if program.step_count > settings.max_steps:
                return None
    except AntFinished:
        pass
    return pellet_count - len(food)
