"""A cells genome as Python objects, and as the bytes that native/cells/genome.pxd describes."""

import struct
from enum import IntEnum
from typing import NamedTuple

from islands._native.cells import constants

MAX_GENES = constants.MAX_GENES
MAX_CONDITIONS = constants.MAX_CONDITIONS
MAX_CODE = constants.MAX_CODE
MAX_ANCESTORS = constants.MAX_ANCESTORS
MAX_MESSAGES = constants.MAX_MESSAGES
MAX_REGISTERS = constants.MAX_REGISTERS
# Colours are 1 to 9, and a tenth that is named 0.
MAX_NUMBERED_COLOURS = 9
MAX_COLOURS = constants.MAX_COLOURS
HIDDEN_COLOUR = constants.HIDDEN_COLOUR
MAX_RANGE = constants.MAX_RANGE
MAX_CONCENTRATION = constants.MAX_CONCENTRATION
FULL_RETENTION = constants.FULL_RETENTION

# Variables. Numeric register i is FIRST_REGISTER + 2 * i, and colour register i follows it.
COLOUR = constants.COLOUR
INPUT = constants.INPUT
FIRST_MESSAGE = constants.FIRST_MESSAGE
FIRST_REGISTER = constants.FIRST_REGISTER
FIRST_MODULE_REGISTER = constants.FIRST_MODULE_REGISTER

# A gene's symmetry is the base-2 logarithm of its rotation count, plus this if it is mirrored.
MIRRORED = constants.MIRRORED
# Indexed by direction code. Adding 1 to a code rotates it by 45 degrees.
DIRECTIONS = (
    "self",
    "north",
    "northeast",
    "east",
    "southeast",
    "south",
    "southwest",
    "west",
    "northwest",
)
# In the order of the bits of a `divide` instruction.
SIDES = DIRECTIONS[1::2]
ORDERS = ("together", "fixed", "random")
ORIGINS = ("evolved", "supplied", "library")

_HEADER = struct.Struct(f"=iHH{MAX_MESSAGES}B{MAX_MESSAGES}H")
_CONDITION = struct.Struct("=B?h")
_INSTRUCTION = struct.Struct("=B?hHBBHBB")
_PEDIGREE = struct.Struct(f"={1 + MAX_ANCESTORS}q")
_GENE = struct.Struct(
    f"={_PEDIGREE.size}s{MAX_CONDITIONS * _CONDITION.size}sBBBBhH{MAX_CODE * _INSTRUCTION.size}s"
)


class Opcode(IntEnum):
    """Effects, and from AT_LEAST on, tests."""

    DIVIDE = 0
    DIE = 1
    SET = 2
    ADD = 3
    SUBTRACT = 4
    MAXIMUM = 5
    MINIMUM = 6
    AT_LEAST = 7
    EXCEEDS = 8
    EQUALS = 9
    IS_ODD = 10


class Operand(NamedTuple):
    """A variable, or 0 for none. `slot` and `site` are direction codes."""

    variable: int = 0
    # Which of a register's values: the plain one, or that for a direction.
    slot: int = 0
    # Whose variable: the cell's own, or a neighbour's.
    site: int = 0

    @property
    def is_message(self) -> bool:
        return FIRST_MESSAGE <= self.variable < FIRST_REGISTER

    @property
    def is_register(self) -> bool:
        return self.variable >= FIRST_REGISTER

    @property
    def holds_colour(self) -> bool:
        return self.variable % 2 == 1 and not self.is_message

    def transform(self, symmetry: int, copy: int) -> "Operand":
        """Return the operand of a gene's symmetric copy."""
        slot, site = (transform_direction(code, symmetry, copy) for code in self[1:])
        return Operand(self.variable, slot, site)


class Instruction(NamedTuple):
    """An effect on `a`, or a test of it. The right-hand side is `b + value`."""

    opcode: int
    a: Operand = Operand()
    b: Operand = Operand()
    value: int = 0
    negated: bool = False

    @property
    def is_test(self) -> bool:
        return self.opcode >= Opcode.AT_LEAST


class Condition(NamedTuple):
    """A requirement, or an inhibitor."""

    message: int
    inhibits: bool
    threshold: int

    def to_test(self) -> Instruction:
        operand = Operand(FIRST_MESSAGE + self.message)
        return Instruction(Opcode.AT_LEAST, operand, value=self.threshold, negated=self.inhibits)


class Gene(NamedTuple):
    id: int
    # The parent's id first.
    ancestors: tuple[int, ...] = ()
    conditions: tuple[Condition, ...] = ()
    code: tuple[Instruction, ...] = ()
    message: int = 0
    amount: int = 0
    symmetry: int = 0
    origin: str = "evolved"

    @property
    def copy_count(self) -> int:
        return 1 << self.symmetry % MIRRORED + self.symmetry // MIRRORED

    def expand_copy(self, copy: int) -> tuple[Instruction, ...]:
        """Return the conditions, as tests, and the code of one symmetric copy."""
        instructions = [condition.to_test() for condition in self.conditions]
        for instruction in self.code:
            a, b = (operand.transform(self.symmetry, copy) for operand in instruction[1:3])
            value = instruction.value
            if instruction.opcode == Opcode.DIVIDE:
                codes = (1 + 2 * side for side in range(4) if instruction.value >> side & 1)
                sides = {
                    (transform_direction(code, self.symmetry, copy) - 1) // 2 for code in codes
                }
                value = sum(1 << side for side in sides)
            instructions.append(instruction._replace(a=a, b=b, value=value))
        return tuple(instructions)

    def to_bytes(self) -> bytes:
        return _GENE.pack(
            _PEDIGREE.pack(self.id, *_pad_tuple(self.ancestors, MAX_ANCESTORS)),
            b"".join(_CONDITION.pack(*condition) for condition in self.conditions),
            len(self.conditions),
            len(self.code),
            self.symmetry,
            self.message,
            self.amount,
            ORIGINS.index(self.origin),
            b"".join(
                _INSTRUCTION.pack(opcode, negated, value, *a, *b)
                for opcode, a, b, value, negated in self.code
            ),
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Gene":
        pedigree, conditions, count, length, symmetry, message, amount, origin, code = _GENE.unpack(
            data
        )
        own_id, *ancestors = _PEDIGREE.unpack(pedigree)
        return cls(
            own_id,
            tuple(filter(None, ancestors)),
            tuple(
                map(Condition._make, _CONDITION.iter_unpack(conditions[: count * _CONDITION.size]))
            ),
            tuple(
                Instruction(opcode, Operand(*operands[:3]), Operand(*operands[3:]), value, negated)
                for opcode, negated, value, *operands in _INSTRUCTION.iter_unpack(
                    code[: length * _INSTRUCTION.size]
                )
            ),
            message,
            amount,
            symmetry,
            ORIGINS[origin],
        )


class Genome(NamedTuple):
    order: str
    # One of each per message. Retentions are in 256ths.
    ranges: tuple[int, ...]
    retentions: tuple[int, ...]
    genes: tuple[Gene, ...] = ()
    # Whether the empty sites beside a cell run the genes too.
    frontier: bool = False

    def to_bytes(self) -> bytes:
        header = _HEADER.pack(
            len(self.genes),
            ORDERS.index(self.order),
            self.frontier,
            *_pad_tuple(self.ranges, MAX_MESSAGES),
            *_pad_tuple(self.retentions, MAX_MESSAGES),
        )
        return header + b"".join(gene.to_bytes() for gene in self.genes)

    @classmethod
    def from_header(cls, data: bytes, message_count: int) -> "Genome":
        """Unpack all but the genes. Raises ValueError if `data` is not a genome."""
        count, order, frontier, *values = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size))
        if len(data) != _HEADER.size + count * _GENE.size or count > MAX_GENES:
            raise ValueError("these bytes are not a cells genome")
        ranges, retentions = values[:message_count], values[MAX_MESSAGES:][:message_count]
        return cls(ORDERS[order], tuple(ranges), tuple(retentions), frontier=bool(frontier))

    @classmethod
    def from_bytes(cls, data: bytes, message_count: int) -> "Genome":
        header = cls.from_header(data, message_count)
        starts = range(_HEADER.size, len(data), _GENE.size)
        genes = tuple(Gene.from_bytes(data[start : start + _GENE.size]) for start in starts)
        return header._replace(genes=genes)


def transform_direction(direction: int, symmetry: int, copy: int) -> int:
    """Copies go clockwise through the rotations, and then again with east and west exchanged."""
    rotation_count = 1 << symmetry % MIRRORED
    angle = 1 - direction if copy >= rotation_count else direction - 1
    return direction and 1 + (angle + copy * 8 // rotation_count) % 8


def _pad_tuple(values: tuple[int, ...], length: int) -> tuple[int, ...]:
    return values + (0,) * (length - len(values))
