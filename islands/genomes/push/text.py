"""Formats and parses Push programs in the standard syntax."""

import re
import textwrap
from array import array
from dataclasses import dataclass

import xxhash

from islands._native.push.code import (
    MAX_MAGNITUDE,
    NAME_SYMBOL_COUNT,
    STACK_CODE_COUNT,
    TAG_COUNT,
    Operation,
    decode_point,
    encode_list,
    encode_number,
    encode_point,
)
from islands._native.push.interpreter import MAX_INPUTS
from islands.errors import InputError, build_unknown_name_error
from islands.genomes.push.instructions import (
    BOOLEAN,
    FLOAT,
    INSTRUCTIONS,
    INTEGER,
    TAG_INSTRUCTIONS,
)
from islands.genomes.s_expression import build_line_error, iter_balanced_tokens

LINE_WIDTH = 96
# A name is encoded as an integer with these digits. A point's payload holds eight of them.
NAME_SYMBOLS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-~?!*+/"
MAX_NAME_LENGTH = 8
assert len(NAME_SYMBOLS) == NAME_SYMBOL_COUNT

POINT_BY_WORD = INSTRUCTIONS | {
    "FALSE": encode_number(BOOLEAN, 0),
    "TRUE": encode_number(BOOLEAN, 1),
}
WORD_BY_POINT = {point: word for word, point in POINT_BY_WORD.items()}
TAG_NAMES = {fields: name for name, fields in TAG_INSTRUCTIONS.items()}

NUMBER_PATTERN = re.compile(
    r"[-+]?(?:([0-9]+)|(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=E))(?:E[-+]?[0-9]+)?)"
)
NAME_PATTERN = re.compile(f"[A-Z_][{re.escape(NAME_SYMBOLS)}]*")
# Instructions in the spelling of Clojush or pyshgp are errors, and not names.
FOREIGN_INSTRUCTION_PATTERN = re.compile(r"(INTEGER|INT|FLOAT|BOOLEAN|BOOL|CODE|EXEC|ZIP)_")
INPUT_PATTERN = re.compile(r"IN([0-9]{1,9})")
TAG_PATTERN = re.compile(r"([A-Z.]+)\.([0-9]{1,9})")


@dataclass
class _OpenList:
    """A list whose closing parenthesis has not been parsed yet."""

    header_index: int
    length: int = 0

    def write_header(self, points: list[int]) -> None:
        points[self.header_index] = encode_list(len(points) - self.header_index, self.length)


def format_single_line(code: bytes) -> str:
    """Return the text of a genome on one line."""
    words: list[str] = []
    list_ends: list[int] = []
    for index, point in enumerate(array("Q", code)):
        operation, size = decode_point(point)
        if operation == Operation.LIST:
            words.append("(")
            list_ends.append(index + int(size) - 1)
        else:
            words.append(format_atom(point))
        while list_ends and list_ends[-1] == index:
            words.append(")")
            list_ends.pop()
    return " ".join(words).replace("( ", "(").replace(" )", ")")


def format_program(code: bytes) -> str:
    """Return the text of a genome, wrapped at LINE_WIDTH."""
    lines = textwrap.wrap(
        format_single_line(code),
        LINE_WIDTH,
        subsequent_indent=" ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines) + "\n"


def format_atom(point: int) -> str:
    """Return the text of a point that is not a list header."""
    if point in WORD_BY_POINT:
        return WORD_BY_POINT[point]
    operation, payload = decode_point(point)
    if operation is None or operation == Operation.INTEGER_VALUE:
        return repr(payload)
    if operation == Operation.NAME_VALUE:
        return _decode_name(int(payload))
    if operation == Operation.INPUT:
        return f"IN{payload + 1}"
    tag, stack = divmod(int(payload), STACK_CODE_COUNT)
    return f"{TAG_NAMES[operation, stack]}.{tag}"  # type: ignore[index]


def parse_program(text: str, max_size: int) -> bytes:
    """Return the genome for a program's text. Several top-level items form one list.

    Raises:
        InputError: The text is invalid, or has more than `max_size` points.
    """
    points, names = [0], dict[int, str]()
    # The implicit outer list is dropped if it has exactly one item.
    outer_list = _OpenList(header_index=0)
    open_lists = [outer_list]
    for line, token in iter_balanced_tokens(text, hash_ends_atom=True):
        if token == ")":
            open_lists.pop().write_header(points)
            continue
        open_lists[-1].length += 1
        if token == "(":
            open_lists.append(_OpenList(len(points)))
        try:
            points.append(0 if token == "(" else parse_atom(token, names))
        except InputError as error:
            raise build_line_error(line, error) from None
        if len(points) - (outer_list.length == 1) > max_size:
            raise build_line_error(line, f"the program exceeds genome.max_size, {max_size} points")
    if not outer_list.length:
        raise InputError("there is no program. The empty one is ().")
    outer_list.write_header(points)
    return array("Q", points[1:] if outer_list.length == 1 else points).tobytes()


def parse_atom(token: str, names: dict[int, str]) -> int:
    """Return the point of an instruction, a literal, an input or a name.

    Args:
        token: The atom's text, in any case.
        names: The names parsed so far, by their encoding, to detect collisions. It is updated.

    Raises:
        InputError: The token is none of these, or is out of range.
    """
    word = token.upper()
    if word in POINT_BY_WORD:
        return POINT_BY_WORD[word]
    if number := NUMBER_PATTERN.fullmatch(word):
        if abs(float(word)) > MAX_MAGNITUDE:
            raise InputError(f"{token[:40]} is beyond the limit of ±{MAX_MAGNITUDE:.0e}")
        return encode_number(INTEGER if number[1] else FLOAT, float(word))
    if match := INPUT_PATTERN.fullmatch(word):
        if not 1 <= int(match[1]) <= MAX_INPUTS:
            raise InputError(f"inputs run from IN1 to IN{MAX_INPUTS}, not {token}")
        return encode_point(Operation.INPUT, int(match[1]) - 1)
    if (match := TAG_PATTERN.fullmatch(word)) and match[1] in TAG_INSTRUCTIONS:
        if int(match[2]) >= TAG_COUNT:
            raise InputError(f"tags run from 0 to {TAG_COUNT - 1}, not {match[2]}")
        return encode_point(*TAG_INSTRUCTIONS[match[1]], int(match[2]))
    if NAME_PATTERN.fullmatch(word) and not FOREIGN_INSTRUCTION_PATTERN.match(word):
        name = _encode_name(word)
        if names.setdefault(name, word) != word:
            raise InputError(
                f"the names {names[name]} and {word} both shorten to {_decode_name(name)}"
            )
        return encode_point(Operation.NAME_VALUE, name)
    if word[:1].isalpha():
        tags = [f"{name}.0" for name in TAG_INSTRUCTIONS]
        raise build_unknown_name_error("instruction", token[:40], [*INSTRUCTIONS, *tags])
    raise InputError(f"{token[:40]!r} is not a number, a name or an instruction")


def _encode_name(word: str) -> int:
    """Encode a name. One that is too long is shortened to a prefix and a hash."""
    if len(word) > MAX_NAME_LENGTH:
        digest = xxhash.xxh3_64_intdigest(word.encode())
        word = word[:4] + "~" + "".join(NAME_SYMBOLS[digest // 36**i % 36] for i in range(3))
    name = 0
    for symbol in word:
        name = name * (NAME_SYMBOL_COUNT + 1) + NAME_SYMBOLS.index(symbol) + 1
    return name


def _decode_name(name: int) -> str:
    word = ""
    while name:
        name, digit = divmod(name, NAME_SYMBOL_COUNT + 1)
        word = NAME_SYMBOLS[digit - 1] + word
    return word
