"""Parses programs from Lisp, and enforces the scope rules and limits that variation obeys."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from islands._native.tree.nodes import Op, TreeLimit
from islands.errors import InputError, build_unknown_name_error
from islands.genomes.s_expression import Form, parse_forms
from islands.genomes.tree.nodes import (
    DEFINITION_KEYWORDS,
    DEFINITION_SYNTAX,
    SLOT_NAMES,
    STORE_INDEX_COUNTS,
    Node,
    make_definition,
    parse_store,
)
from islands.genomes.tree.primitives import ALIASES, Primitive
from islands.genomes.tree.settings import TreeSettings

NUMBER = re.compile(r"[-+]?([0-9]++\.?[0-9]*+|\.[0-9]+)(e[-+]?[0-9]+)?")
# The largest single-precision number.
MAX_CONSTANT = 3.4028235e38
# A definition's own list adds one level to those of its bodies.
MAX_LIST_DEPTH = TreeLimit.MAX_DEPTH + 1
MAX_TOKEN_COUNT = 10 * TreeLimit.MAX_NODES
OP_BY_KEYWORD = {keyword: op for op, keyword in DEFINITION_KEYWORDS.items()}

# The symbols that are valid at a location, by lower-case name.
Scope = dict[str, Primitive]


class Declaration(NamedTuple):
    """A definition whose bodies are not yet parsed."""

    form: Form
    # The definition's node, without children.
    header: Node
    bodies: list[Form]


class ProgramParser:
    """Parses programs with the names of one kind's primitives and inputs.

    Its methods raise InputError, with a line number if one applies.
    """

    def __init__(self, primitives: Mapping[str, Primitive], settings: TreeSettings) -> None:
        self._settings = settings
        self._primitives = {name.lower(): primitive for name, primitive in primitives.items()}
        self._input_indices = {name: index for index, name in enumerate(settings.inputs)}
        # Input names are case-insensitive, except for those that differ only in case.
        groups: dict[str, list[int]] = {}
        for name, index in self._input_indices.items():
            groups.setdefault(name.lower(), []).append(index)
        self._lowercase_input_indices = {
            name: indices[0] for name, indices in groups.items() if len(indices) == 1
        }

    def parse_lisp(self, text: str) -> Node:
        """Return the PROGRAM node for `text`."""
        return self.build_program(parse_forms(text, MAX_LIST_DEPTH, MAX_TOKEN_COUNT))

    def build_program(self, forms: list[Form]) -> Node:
        """Return the PROGRAM node for one result branch and any number of definitions."""
        results = [form for form in forms if form.head.lower() not in OP_BY_KEYWORD]
        if not results:
            raise InputError("there is no result branch: expected an expression such as (+ x 1)")
        if len(results) > 1:
            raise results[1].build_error("a program has one result branch, and this is a second")
        declarations = [_parse_declaration(form) for form in forms if form is not results[0]]
        scope: Scope = {}
        names: set[str] = set()
        for form, header, _ in declarations:
            name = SLOT_NAMES[header.signature.slot]
            if name in names:
                raise form.build_error(f"{name} is defined twice")
            names.add(name)
            # Stores are visible everywhere, and other definitions only after their own.
            if header.op == Op.STORE:
                scope |= _get_declared_symbols(header)
        definitions = []
        for declaration in declarations:
            definitions.append(self._build_definition(declaration, scope))
            scope |= _get_declared_symbols(declaration.header)
        program = Node(Op.PROGRAM, (self._build_body(results[0], scope), *definitions))
        if (size := program.size - 1) > self._settings.max_nodes:
            raise InputError(
                f"the program has {size} nodes, and genome.max_nodes is {self._settings.max_nodes}"
            )
        return program

    def _build_definition(self, declaration: Declaration, outer_scope: Scope) -> Node:
        header = declaration.header
        scope = outer_scope | {
            f"arg{index}": Primitive(Op.ARGUMENT, 0, index)
            for index in range(header.signature.parameter_count)
        }
        if header.op == Op.ITERATION:
            scope["element"] = Primitive(Op.ELEMENT, 0)
        if header.op in (Op.ITERATION, Op.LOOP):
            scope["index"] = Primitive(Op.INDEX, 0)
        bodies = []
        body_names = DEFINITION_SYNTAX[header.op].body_names
        for body_name, form in zip(body_names, declaration.bodies, strict=True):
            can_recurse = header.op == Op.RECURSION and body_name == "body"
            own_symbols = _get_declared_symbols(header) if can_recurse else {}
            bodies.append(self._build_body(form, scope | own_symbols))
        return Node(header.op, tuple(bodies), header.index)

    def _build_body(self, form: Form, scope: Scope) -> Node:
        body = self._build_expression(form, self._primitives | scope)
        if body.height > self._settings.max_depth:
            raise form.build_error(
                f"this branch has {body.height} levels, "
                f"and genome.max_depth is {self._settings.max_depth}"
            )
        return body

    def _build_expression(self, form: Form, scope: Scope) -> Node:
        if not form.head:
            raise form.build_error("expected a name after '('")
        name, arguments = form.head.lower(), form.items[1:]
        if name in ("read", "write") and arguments:
            name, arguments = f"{name} {arguments[0].atom.lower()}", arguments[1:]
        if NUMBER.fullmatch(name) and not arguments:
            if abs(float(name)) > MAX_CONSTANT:
                raise form.build_error(f"a constant can be at most {MAX_CONSTANT:.1e}")
            return Node(Op.CONSTANT, constant=float(name))
        op, arity, index = (
            scope.get(name)
            or scope.get(ALIASES.get(name, ""))
            or self._resolve_input(form, name, scope)
        )
        if len(arguments) != arity:
            plural = "s" * (arity != 1)
            raise form.build_error(f"{name} takes {arity} argument{plural}, not {len(arguments)}")
        children = tuple(self._build_expression(argument, scope) for argument in arguments)
        return Node(op, children, index)

    def _resolve_input(self, form: Form, symbol: str, scope: Scope) -> Primitive:
        """Return the input that `form` names. `symbol` is the name that `scope` lacks."""
        try:
            name = json.loads(form.head, strict=False) if symbol[0] == '"' else form.head
        except ValueError:
            raise form.build_error(f"{form.head[:60]} is not a valid quoted name") from None
        index = self._input_indices.get(name, self._lowercase_input_indices.get(name.lower()))
        if index is not None:
            return Primitive(Op.INPUT, 0, index)
        if symbol in SLOT_NAMES:
            raise form.build_error(
                f"{symbol} cannot be called here. A definition can call only earlier definitions, "
                "and a recursion can call itself only in its body."
            )
        raise form.build_error(
            build_unknown_name_error("name", symbol[:60], [*scope, *self._input_indices])
        )


def _parse_declaration(form: Form) -> Declaration:
    op = OP_BY_KEYWORD[form.head.lower()]
    keyword, name_prefix, body_names = DEFINITION_SYNTAX[op]
    valid_names = [name for name in SLOT_NAMES if name.startswith(name_prefix)]
    name = form.items[1].atom.lower() if len(form.items) > 1 else ""
    if name not in valid_names:
        raise form.build_error(f"{keyword} needs a name from {valid_names[0]} to {valid_names[-1]}")
    number, items = valid_names.index(name), form.items[2:]
    if op == Op.STORE:
        try:
            store = parse_store(number, " ".join(item.atom or "()" for item in items))
        except ValueError as error:
            raise form.build_error(error) from None
        return Declaration(form, store, [])
    parameters: list[str] = []
    if op != Op.ITERATION:
        parameters = [item.atom.lower() for item in items[0].items] if items else []
        expected = [f"arg{index}" for index in range(min(len(parameters), TreeLimit.MAX_ARITY))]
        if not items or items.pop(0).atom or parameters != expected:
            raise form.build_error(
                f"{name} needs a list of up to {TreeLimit.MAX_ARITY:d} arguments, "
                "such as () or (arg0 arg1)"
            )
    if len(items) != len(body_names):
        raise form.build_error(f"{name} needs one expression for each of: {', '.join(body_names)}")
    return Declaration(form, make_definition(op, number, len(parameters)), items)


def _get_declared_symbols(header: Node) -> Scope:
    """Return the symbols through which other branches use a definition."""
    signature = header.signature
    name = SLOT_NAMES[signature.slot]
    if header.op != Op.STORE:
        return {name: Primitive(Op.CALL, signature.parameter_count, signature.slot)}
    index_count = STORE_INDEX_COUNTS[signature.store_shape]
    return {
        f"read {name}": Primitive(Op.READ, index_count, signature.slot),
        f"write {name}": Primitive(Op.WRITE, index_count + 1, signature.slot),
    }
