"""Formats programs as Lisp expressions."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from islands._native.tree.nodes import Op
from islands.genomes.tree.nodes import (
    DEFINITION_SYNTAX,
    RESERVED_WORD,
    SLOT_NAMES,
    STORE_DIMENSION_COUNTS,
    Node,
)
from islands.genomes.tree.primitives import ALIASES, Primitive

MAX_LINE_WIDTH = 100


class ProgramPrinter:
    """Formats programs with the names of one kind's primitives and inputs."""

    def __init__(self, primitives: Mapping[str, Primitive], input_names: Sequence[str]) -> None:
        self._name_by_primitive = {primitive: name for name, primitive in primitives.items()}
        self._function_names = {*map(str.lower, primitives), *ALIASES}
        self._input_names = input_names

    def format_program(self, program: Node) -> str:
        """Return the text of a PROGRAM node: its definitions, and then its result branch."""
        result, *definitions = program.children
        return "\n".join(
            [*map(self._format_definition, definitions), self._format_indented(result, 0)]
        )

    def format_label(self, node: Node) -> str:
        """Return the text of `node` itself, without its children."""
        match node.op:
            case Op.CONSTANT:
                return str(np.float32(node.constant)).removesuffix(".0")
            case Op.INPUT:
                return self._format_input_name(self._input_names[node.index])
            case Op.ARGUMENT:
                return f"arg{node.index}"
            case Op.ELEMENT | Op.INDEX:
                return node.op.name.lower()
            case Op.CALL:
                return SLOT_NAMES[node.index]
            case Op.READ | Op.WRITE:
                return f"{node.op.name.lower()} {SLOT_NAMES[node.index]}"
        if node.op in DEFINITION_SYNTAX:
            return _format_header(node)
        return self._name_by_primitive[Primitive(node.op, len(node.children), node.index)]

    def _format_input_name(self, name: str) -> str:
        """Quote a name that the parser would otherwise read as something else."""
        is_reserved = name.lower() in self._function_names or RESERVED_WORD.fullmatch(name.lower())
        if name.isidentifier() and not is_reserved:
            return name
        return json.dumps(name, ensure_ascii=False)

    def _format_definition(self, definition: Node) -> str:
        body_names = DEFINITION_SYNTAX[definition.op].body_names
        lines = [f"({self.format_label(definition)}"]
        for body_name, body in zip(body_names, definition.children, strict=True):
            if len(body_names) > 1:
                lines.append(f"  ; {body_name}")
            lines.append("  " + self._format_indented(body, 2))
        return "\n".join(lines) + ")"

    def _format_inline(self, node: Node) -> str:
        if node.children or node.op in (Op.CALL, Op.READ, Op.ACTION, Op.PURE):
            items = [self.format_label(node), *map(self._format_inline, node.children)]
            return f"({' '.join(items)})"
        return self.format_label(node)

    def _format_indented(self, node: Node, indent: int) -> str:
        """Return one line if that fits, and otherwise a line for each child."""
        inline = self._format_inline(node)
        if indent + len(inline) <= MAX_LINE_WIDTH or not node.children:
            return inline
        children = (self._format_indented(child, indent + 2) for child in node.children)
        return "(" + f"\n{' ' * (indent + 2)}".join([self.format_label(node), *children]) + ")"


def _format_header(definition: Node) -> str:
    """Return the text before a definition's bodies, such as `defun adf0 (arg0)`."""
    signature = definition.signature
    items = [DEFINITION_SYNTAX[definition.op].keyword, SLOT_NAMES[signature.slot]]
    if definition.op == Op.STORE:
        shape = signature.store_shape
        sizes = (signature.row_count, signature.column_count)[: STORE_DIMENSION_COUNTS[shape]]
        items += [shape.name.lower(), *map(str, sizes)]
    elif definition.op != Op.ITERATION:
        items.append(f"({' '.join(f'arg{index}' for index in range(signature.parameter_count))})")
    return " ".join(items)
