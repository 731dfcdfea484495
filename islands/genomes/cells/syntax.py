"""The text form of one instruction."""

import re
from typing import NamedTuple

from islands.errors import InputError
from islands.genomes.cells.layout import (
    COLOUR,
    DIRECTIONS,
    FIRST_MESSAGE,
    FIRST_REGISTER,
    HIDDEN_COLOUR,
    INPUT,
    MAX_COLOURS,
    SIDES,
    Instruction,
    Opcode,
    Operand,
)

MAX_NUMBER = 32767
NUMBER = r"[-+]?[0-9]{1,19}"
SYMBOLS: dict[int, str] = {
    Opcode.SET: "=",
    Opcode.ADD: "+=",
    Opcode.SUBTRACT: "-=",
    Opcode.MAXIMUM: "max=",
    Opcode.MINIMUM: "min=",
    Opcode.AT_LEAST: ">=",
    Opcode.EXCEEDS: ">",
    Opcode.EQUALS: "==",
}
OPCODES = {symbol: opcode for opcode, symbol in SYMBOLS.items()} | {"is": Opcode.EQUALS}
COLOUR_NAMES = {0: "empty", MAX_COLOURS: "0", HIDDEN_COLOUR: "hidden"}
EXAMPLES = (
    "colour 2; colour north; divide north east; die; r0 = 5; r0 += m1; r0 max= north.r0 - 1; "
    "c0 = input; if r0 >= 9; if r0 > r1; if r0 == 3; if r0 is odd; if m0 rises east; "
    "unless north is empty"
)

_DIRECTION = "|".join(sorted(DIRECTIONS, key=len, reverse=True))
_OPERAND = re.compile(
    rf"({_DIRECTION})|(?:({_DIRECTION})\.)?(input|[mrc][0-9]{{1,9}})(?:\[({_DIRECTION})\])?"
)


class Limits(NamedTuple):
    """How many of each a genome may name, as the settings of the same names say."""

    messages: int
    registers: int
    colour_registers: int
    colours: int


def format_operand(operand: Operand) -> str:
    """Return an operand as in `north.r0[east]`. A site's colour is its direction alone."""
    variable, slot, site = operand
    if variable == COLOUR:
        return DIRECTIONS[site]
    if operand.is_register:
        name = f"{'rc'[operand.holds_colour]}{(variable - FIRST_REGISTER) // 2}"
    else:
        name = "input" if variable == INPUT else f"m{variable - FIRST_MESSAGE}"
    return f"{DIRECTIONS[site]}." * bool(site) + name + f"[{DIRECTIONS[slot]}]" * bool(slot)


def format_instruction(instruction: Instruction) -> str:
    """Return an instruction as a genome's text has it."""
    opcode, a, b, value, negated = instruction
    if opcode == Opcode.DIVIDE:
        return " ".join(["divide", *(side for bit, side in enumerate(SIDES) if value >> bit & 1)])
    if opcode == Opcode.DIE:
        return "die"
    if b.variable:
        right = format_operand(b) + f" {'+' if value > 0 else '-'} {abs(value)}" * bool(value)
    else:
        right = COLOUR_NAMES.get(value, str(value)) if a.holds_colour else str(value)
    if not instruction.is_test:
        left = "colour" if a.variable == COLOUR else f"{format_operand(a)} {SYMBOLS[opcode]}"
        return f"{left} {right}"
    if opcode == Opcode.IS_ODD:
        test = f"{format_operand(a)} is odd"
    elif a.is_message and a.site and instruction == _build_gradient_test(a, negated):
        test = f"{format_operand(Operand(a.variable))} rises {DIRECTIONS[a.site]}"
    else:
        test = f"{format_operand(a)} {'is' if a.holds_colour else SYMBOLS[opcode]} {right}"
    return f"{'unless' if negated else 'if'} {test}"


def parse_instruction(text: str, limits: Limits) -> Instruction:
    """Parse lower-case words that single spaces separate. Raises InputError."""
    keyword, _, rest = text.partition(" ")
    words = rest.split()
    instruction = None
    if text == "die":
        instruction = Instruction(Opcode.DIE)
    elif keyword == "divide" and words and set(words) <= set(SIDES):
        instruction = Instruction(Opcode.DIVIDE, value=sum(1 << SIDES.index(w) for w in set(words)))
    elif keyword == "colour":
        instruction = _parse_right_side(Instruction(Opcode.SET, Operand(COLOUR)), rest, limits)
    elif keyword in ("if", "unless") and len(words) >= 3:
        instruction = _parse_test(words[0], words[1], " ".join(words[2:]), limits)
        instruction = instruction and instruction._replace(negated=keyword == "unless")
    elif words:
        instruction = _parse_assignment(keyword, words[0], " ".join(words[1:]), limits)
    if not instruction:
        raise InputError(f"{text[:60]!r} is not an instruction. Examples are: {EXAMPLES}")
    return instruction


def parse_operand(word: str, limits: Limits) -> Operand | None:
    """Return None if `word` is no operand. Raises InputError if it exceeds the limits."""
    if not (match := _OPERAND.fullmatch(word)):
        return None
    colour_site, site, name, slot = match.groups("self")
    if match[1]:
        return Operand(COLOUR, 0, DIRECTIONS.index(colour_site))
    variable = INPUT
    if name != "input":
        index = int(name[1:])
        key, variable = {
            "m": ("messages", FIRST_MESSAGE + index),
            "r": ("registers", FIRST_REGISTER + 2 * index),
            "c": ("colour_registers", FIRST_REGISTER + 2 * index + 1),
        }[name[0]]
        if index >= (count := getattr(limits, key)):
            raise InputError(f"there is no {name}: genome.{key} is {count}, counted from 0")
    operand = Operand(variable, DIRECTIONS.index(slot), DIRECTIONS.index(site))
    return operand if operand.is_register or not operand.slot else None


def parse_integer(word: str, low: int, high: int, description: str) -> int:
    """Raises InputError unless `low <= int(word) <= high`."""
    if not low <= int(word) <= high:
        raise InputError(f"the {description} {word} is not between {low} and {high}")
    return int(word)


def _build_gradient_test(operand: Operand, negated: bool = False) -> Instruction:
    opposite = operand._replace(site=1 + (operand.site + 3) % 8)
    return Instruction(Opcode.EXCEEDS, operand, opposite, negated=negated)


def _parse_test(left: str, symbol: str, right: str, limits: Limits) -> Instruction | None:
    if not (a := parse_operand(left, limits)):
        return None
    if symbol == "rises":
        is_valid = a.is_message and not a.site and right in DIRECTIONS[1:]
        return _build_gradient_test(a._replace(site=DIRECTIONS.index(right))) if is_valid else None
    if (symbol, right) == ("is", "odd"):
        return None if a.holds_colour else Instruction(Opcode.IS_ODD, a)
    opcode = OPCODES.get(symbol, Opcode.SET)
    if opcode < Opcode.AT_LEAST or (a.holds_colour and opcode != Opcode.EQUALS):
        return None
    test = _parse_right_side(Instruction(opcode, a), right, limits)
    if test and opcode == Opcode.AT_LEAST and test.b.variable:
        return test._replace(opcode=Opcode.EXCEEDS, value=max(test.value - 1, -MAX_NUMBER))
    return test


def _parse_assignment(left: str, symbol: str, right: str, limits: Limits) -> Instruction | None:
    a, opcode = parse_operand(left, limits), OPCODES.get(symbol, Opcode.EQUALS)
    if not a or not a.is_register or a.site or opcode > Opcode.MINIMUM:
        return None
    effect = _parse_right_side(Instruction(opcode, a), right, limits)
    if not effect or opcode not in (Opcode.ADD, Opcode.SUBTRACT):
        return effect
    if a.holds_colour or (effect.b.variable and effect.value):
        return None
    is_constant_subtraction = opcode == Opcode.SUBTRACT and not effect.b.variable
    return Instruction(Opcode.ADD, a, value=-effect.value) if is_constant_subtraction else effect


def _parse_right_side(instruction: Instruction, text: str, limits: Limits) -> Instruction | None:
    if instruction.a.holds_colour:
        if text in ("empty", "hidden"):
            return instruction._replace(value=HIDDEN_COLOUR * (text == "hidden"))
        if re.fullmatch(NUMBER, text):
            low, high = (0, 9) if limits.colours == MAX_COLOURS else (1, limits.colours)
            return instruction._replace(
                value=parse_integer(text, low, high, "colour") or MAX_COLOURS
            )
        b = parse_operand(text, limits)
        return instruction._replace(b=b) if b and b.holds_colour else None
    if re.fullmatch(NUMBER, text):
        return instruction._replace(value=parse_integer(text, -MAX_NUMBER, MAX_NUMBER, "number"))
    match = re.fullmatch(r"([^ +-]+)(?: ?([-+]) ?([0-9]{1,19}))?", text)
    if not match or not (b := parse_operand(match[1], limits)) or b.holds_colour:
        return None
    offset = parse_integer((match[2] or "") + (match[3] or "0"), -MAX_NUMBER, MAX_NUMBER, "number")
    return instruction._replace(b=b, value=offset)
