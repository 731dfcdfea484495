"""The primitives of programs: built-in functions, and those of the problem or the user."""

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple

from islands._native.tree.nodes import Op, TreeLimit
from islands.config.experiment import Experiment
from islands.errors import InputError, build_unknown_name_error
from islands.genomes.tree.nodes import RESERVED_WORD
from islands.genomes.tree.settings import TreeSettings
from islands.user_code.loader import UserFunction


class Primitive(NamedTuple):
    """A symbol that a node can hold."""

    op: Op
    arity: int
    # The value of `Node.index`, such as the index of an external primitive.
    node_index: int = 0


PRIMITIVES = {
    "+": Primitive(Op.ADD, 2),
    "-": Primitive(Op.SUBTRACT, 2),
    "*": Primitive(Op.MULTIPLY, 2),
    "/": Primitive(Op.DIVIDE, 2),
    "aq": Primitive(Op.QUOTIENT, 2),
    "min": Primitive(Op.MINIMUM, 2),
    "max": Primitive(Op.MAXIMUM, 2),
    "neg": Primitive(Op.NEGATE, 1),
    "abs": Primitive(Op.ABSOLUTE, 1),
    "square": Primitive(Op.SQUARE, 1),
    "sqrt": Primitive(Op.SQRT, 1),
    "sin": Primitive(Op.SIN, 1),
    "cos": Primitive(Op.COS, 1),
    "tanh": Primitive(Op.TANH, 1),
    "exp": Primitive(Op.EXP, 1),
    "log": Primitive(Op.LOG, 1),
    "<": Primitive(Op.LESS, 2),
    "and": Primitive(Op.AND, 2),
    "or": Primitive(Op.OR, 2),
    "nand": Primitive(Op.NAND, 2),
    "nor": Primitive(Op.NOR, 2),
    "xor": Primitive(Op.XOR, 2),
    "not": Primitive(Op.NOT, 1),
    "if": Primitive(Op.IF_ELSE, 3),
    "iflte": Primitive(Op.IFLTE, 4),
    "progn2": Primitive(Op.PROGN, 2),
    "progn3": Primitive(Op.PROGN, 3),
    "at": Primitive(Op.AT, 1),
}
# Alternative spellings, which include those of Koza's books.
ALIASES = {"%": "/", "prog2": "progn2", "prog3": "progn3"}
BOOLEAN_OPS = {Op.AND, Op.OR, Op.NAND, Op.NOR, Op.XOR, Op.NOT, Op.IF_ELSE, Op.PROGN}


def normalize_primitive_name(spelling: str) -> str:
    """Return the lower-case name, with aliases resolved."""
    return ALIASES.get(spelling.lower(), spelling.lower())


def resolve_primitives(
    settings: TreeSettings, problem_primitives: Mapping[str, Primitive], experiment: Experiment
) -> tuple[dict[str, Primitive], dict[int, UserFunction]]:
    """Resolve the entries of `genome.functions` and `genome.actions`, without running user code.

    Returns:
        The primitives by name, and the user's functions by primitive index. Those indices follow
        the indices of `problem_primitives`.

    Raises:
        InputError: A name is unknown, reserved or used twice, or an arity cannot be determined.
    """
    available = {**PRIMITIVES, **problem_primitives}
    primitives: dict[str, Primitive] = {}
    user_functions: dict[int, UserFunction] = {}
    entries = [(Op.PURE, entry) for entry in settings.functions]
    entries += [(Op.ACTION, entry) for entry in settings.actions]
    for op, entry in dict.fromkeys(entries):
        if op == Op.PURE and ":" not in entry and not entry.endswith(".py"):
            name = normalize_primitive_name(entry)
            if name not in available:
                raise build_unknown_name_error("function", name, available, "genome.functions")
            primitive = available[name]
        else:
            index = len(problem_primitives) + len(user_functions)
            user_functions[index], arity = _resolve_user_function(entry, op, experiment)
            name, primitive = user_functions[index].name.lower(), Primitive(op, arity, index)
            if name in ALIASES or RESERVED_WORD.fullmatch(name):
                raise InputError(f"{name!r} is a reserved word in programs. Rename that function.")
        if primitives.setdefault(name, primitive) != primitive:
            raise InputError(f"[genome] has two primitives named {name!r}")
    return primitives, user_functions


def _resolve_user_function(entry: str, op: Op, experiment: Experiment) -> tuple[UserFunction, int]:
    """Return the function of an entry such as "ops.py:clip/2", and its arity in a program."""
    match = re.fullmatch(r"(?P<function>.*)/(?P<count>[0-9]{1,9})", entry)
    function = UserFunction(experiment, match["function"] if match else entry)
    parameter_count = int(match["count"]) if match else _count_parameters(function)
    # An action's first parameter is the world, which the program does not pass.
    arity = parameter_count - (op == Op.ACTION)
    if arity < 0:
        raise InputError(
            f"{function.display_name} is an action, so it must take the world as an argument"
        )
    if arity > TreeLimit.MAX_ARITY:
        raise InputError(
            f"{function.display_name} takes {arity} arguments, "
            f"which exceeds the limit of {TreeLimit.MAX_ARITY:d}"
        )
    return function, arity


def _count_parameters(function: UserFunction) -> int:
    """Count the required parameters in the source, since opening a run must not execute it."""
    advice = f"Give its number of arguments, as in '{function.display_name}/2'."
    if not (file := function.source_file):
        raise InputError(f"{function.display_name} has no local source. {advice}")
    source = function.experiment.read_file(file)
    try:
        statements = ast.parse(source, file).body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python: {error}") from None
    signatures = {node.name: node.args for node in statements if isinstance(node, ast.FunctionDef)}
    signature = signatures.get(function.name)
    if signature and not signature.vararg:
        return len(signature.posonlyargs + signature.args) - len(signature.defaults)
    if signatures and function.name.encode() not in re.findall(rb"\w+", source):
        raise build_unknown_name_error("function", function.name, signatures, file)
    raise InputError(
        f"{file} has no `def {function.name}` with a fixed number of arguments. {advice}"
    )
