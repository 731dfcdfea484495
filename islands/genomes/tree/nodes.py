"""Converts tree genomes to and from Python objects. native/tree/nodes.pxd defines the layout."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from islands._native.tree.nodes import Op, StoreShape, TreeLimit

# The fields of a native node: op, arity, size and data.
NODE_STRUCT = struct.Struct("=BBHI")
CONSTANT_NODE_STRUCT = struct.Struct("=BBHf")
SIGNATURE_STRUCT = struct.Struct("=I")


class DefinitionSyntax(NamedTuple):
    """How one type of definition is written in a program's text."""

    keyword: str
    # A definition's name is this prefix and a number, as in "adf0".
    name_prefix: str
    body_names: tuple[str, ...]


DEFINITION_SYNTAX = {
    Op.SUBROUTINE: DefinitionSyntax("defun", "adf", ("body",)),
    Op.ITERATION: DefinitionSyntax("defiterate", "adi", ("body",)),
    Op.LOOP: DefinitionSyntax("defloop", "adl", ("start", "condition", "body", "update")),
    Op.RECURSION: DefinitionSyntax(
        "defrecursion", "adr", ("condition", "body", "update", "ground")
    ),
    Op.STORE: DefinitionSyntax("defstore", "ads", ()),
}
DEFINITION_KEYWORDS = {op: syntax.keyword for op, syntax in DEFINITION_SYNTAX.items()}
SLOT_NAMES = [
    f"{syntax.name_prefix}{number}"
    for _, syntax in sorted(DEFINITION_SYNTAX.items())
    for number in range(TreeLimit.SLOTS_PER_TYPE)
]
RESERVED_WORD = re.compile(
    r"(ad[filrs]|arg)\d+|element|index|read|write|" + "|".join(DEFINITION_KEYWORDS.values())
)
# The number of sizes in a store's declaration, and the number of indices in a read or a write.
STORE_DIMENSION_COUNTS = {
    StoreShape.CELL: 0,
    StoreShape.STACK: 1,
    StoreShape.QUEUE: 1,
    StoreShape.VECTOR: 1,
    StoreShape.MATRIX: 2,
}
STORE_INDEX_COUNTS = {**STORE_DIMENSION_COUNTS, StoreShape.STACK: 0, StoreShape.QUEUE: 0}


class Signature(NamedTuple):
    """The data of a definition node, one byte for each field."""

    slot: int
    # A store has no parameters, and keeps its shape here.
    parameter_count: int
    row_count: int = 0
    column_count: int = 0

    @property
    def store_shape(self) -> StoreShape:
        return StoreShape(self.parameter_count)


@dataclass(frozen=True)
class Node:
    """A node of a program, together with its subtree."""

    op: Op
    children: tuple["Node", ...] = ()
    # The index of an input, an argument or an external primitive, or the slot of a definition that
    # is used. In a definition, the packed signature.
    index: int = 0
    constant: float = 0.0

    @property
    def signature(self) -> Signature:
        """The signature of a definition."""
        return Signature(*SIGNATURE_STRUCT.pack(self.index))

    @property
    def size(self) -> int:
        """The number of nodes in the subtree."""
        return sum(1 for _ in self.walk())

    @property
    def height(self) -> int:
        """The number of levels in the subtree: 1 for a terminal."""
        return 1 + max((child.height for child in self.children), default=0)

    def walk(self) -> Iterator["Node"]:
        """Yield the subtree's nodes in prefix order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)


def make_definition(
    op: Op,
    number: int,
    parameter_count: int,
    bodies: tuple[Node, ...] = (),
    dimensions: tuple[int, int] = (0, 0),
) -> Node:
    """Return a definition of type `op`, whose name ends in `number`."""
    slot = (op - Op.SUBROUTINE) * TreeLimit.SLOTS_PER_TYPE + number
    signature = Signature(slot, parameter_count, *dimensions)
    return Node(op, bodies, *SIGNATURE_STRUCT.unpack(bytes(signature)))


def parse_store(number: int, declaration: str) -> Node:
    """Return the store that a declaration such as "matrix 4 4" describes.

    Raises:
        ValueError: The shape is unknown, or its sizes are wrong in number or range.
    """
    shape_name, *sizes = declaration.upper().split() or [""]
    shape = StoreShape.__members__.get(shape_name)
    valid_sizes = {str(size) for size in range(1, TreeLimit.MAX_STORE_SIDE + 1)}
    if shape is None or len(sizes) != STORE_DIMENSION_COUNTS[shape] or set(sizes) - valid_sizes:
        raise ValueError(
            f"{declaration!r} is not a store. Write 'cell', 'stack 8', 'queue 8', 'vector 8' or "
            f"'matrix 4 4', with sizes up to {TreeLimit.MAX_STORE_SIDE:d}"
        )
    row_count, column_count, *_ = *map(int, sizes), 1, 1
    return make_definition(Op.STORE, number, shape, dimensions=(row_count, column_count))


def decode_genome(genome: bytes) -> Node:
    """Return the root of `genome`. The children of a PROGRAM are its result and its definitions."""
    stack: list[Node] = []
    for offset in reversed(range(0, len(genome), NODE_STRUCT.size)):
        op, arity, _, index = NODE_STRUCT.unpack_from(genome, offset)
        if op == Op.CONSTANT:
            *_, constant = CONSTANT_NODE_STRUCT.unpack_from(genome, offset)
            stack.append(Node(Op.CONSTANT, constant=constant))
        else:
            stack.append(Node(Op(op), tuple(stack.pop() for _ in range(arity)), index))
    return stack[0]


def encode_tree(node: Node) -> bytes:
    """Return the native layout of a subtree. This is the inverse of `decode_genome`."""
    if node.op == Op.CONSTANT:
        return CONSTANT_NODE_STRUCT.pack(node.op, 0, 1, node.constant)
    descendants = b"".join(map(encode_tree, node.children))
    size = 1 + len(descendants) // NODE_STRUCT.size
    return NODE_STRUCT.pack(node.op, len(node.children), size, node.index) + descendants


def list_definition_types(genome: bytes) -> list[Op]:
    """Return the opcode of each definition, without decoding the genome."""
    opcodes = genome[NODE_STRUCT.size :: NODE_STRUCT.size]
    return [Op(op) for op in opcodes if op >= Op.SUBROUTINE]
