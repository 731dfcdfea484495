"""Converts the genomes and genes that release 0.2 stored, in versions 1 and 2 of the kind."""

import struct

from islands.genomes.cells.layout import (
    COLOUR,
    FIRST_MESSAGE,
    FIRST_REGISTER,
    MAX_MESSAGES,
    ORDERS,
    Condition,
    Gene,
    Genome,
    Instruction,
    Opcode,
    Operand,
)

# Gene count, update order, ranges and retentions.
_HEADER = struct.Struct("=ii8B8H")
# Id and ancestors, conditions, code, their two counts, and the production's message and amount.
_GENE = struct.Struct("=7q16s48sHHHh")
_CONDITION = struct.Struct("=B?h")
_INSTRUCTION = struct.Struct("=B?BBh")
# The direction codes of the stored north, east, south, west and self.
_DIRECTIONS = (1, 3, 5, 7, 0)


def convert_legacy_genome(data: bytes, has_morphogens: bool) -> Genome:
    """Return the stored genome. One of version 2 develops exactly as it did."""
    _, order, *values = _HEADER.unpack_from(data)
    starts = range(_HEADER.size, len(data), _GENE.size)
    genes = (convert_legacy_gene(data[start:][: _GENE.size], has_morphogens) for start in starts)
    ranges, retentions = values[:MAX_MESSAGES], values[MAX_MESSAGES:]
    return Genome(ORDERS[order], tuple(ranges), tuple(retentions), tuple(genes))


def convert_legacy_gene(data: bytes, has_morphogens: bool) -> Gene:
    """Return a stored gene. `has_morphogens` says whether its run supplied morphogen genes."""
    own_id, *ancestors, conditions, code, condition_count, code_length, message, amount = (
        _GENE.unpack(data)
    )
    instructions = list(_INSTRUCTION.iter_unpack(code))[:code_length]
    gene = Gene(
        own_id,
        tuple(filter(None, ancestors)),
        tuple(map(Condition._make, _CONDITION.iter_unpack(conditions)))[:condition_count],
        tuple(_convert_instruction(*fields) for fields in instructions),
        message,
        amount,
    )
    return gene._replace(origin="supplied") if has_morphogens and _is_morphogen(gene) else gene


def _is_morphogen(gene: Gene) -> bool:
    """Whether a gene is an unvaried `if SIDE is empty; produces ...`."""
    if gene.ancestors or gene.conditions or gene.amount <= 0 or len(gene.code) != 1:
        return False
    site = gene.code[0].a.site
    return site != 0 and gene.code[0] == Instruction(Opcode.EQUALS, Operand(COLOUR, 0, site))


def _convert_instruction(opcode: int, negated: bool, a: int, b: int, value: int) -> Instruction:
    match opcode:
        case 0:
            return Instruction(Opcode.SET, Operand(COLOUR), value=value)
        case 1:
            return Instruction(Opcode.DIVIDE, value=a)
        case 2:
            return Instruction(Opcode.DIE)
        case 3 | 4 | 8:
            new_opcode = {3: Opcode.SET, 4: Opcode.ADD, 8: Opcode.AT_LEAST}[opcode]
            return Instruction(new_opcode, _convert_operand(a), value=value, negated=negated)
        case 5 | 6 | 7 | 9:
            new_opcode = {5: Opcode.SET, 6: Opcode.ADD, 7: Opcode.SUBTRACT, 9: Opcode.EXCEEDS}[
                opcode
            ]
            return Instruction(new_opcode, _convert_operand(a), _convert_operand(b), 0, negated)
        case 10:
            near, far = (Operand(FIRST_MESSAGE + a, 0, _DIRECTIONS[side]) for side in (b, b ^ 2))
            return Instruction(Opcode.EXCEEDS, near, far, 0, negated)
    neighbour = Operand(COLOUR, 0, _DIRECTIONS[a])
    return Instruction(Opcode.EQUALS, neighbour, value=value, negated=negated)


def _convert_operand(index: int) -> Operand:
    """The stored index counts the messages, and then the registers."""
    if index < MAX_MESSAGES:
        return Operand(FIRST_MESSAGE + index)
    return Operand(FIRST_REGISTER + 2 * (index - MAX_MESSAGES))
