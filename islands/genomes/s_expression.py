"""The S-expression syntax that tree programs and Push programs share.

A text consists of parentheses and atoms. An atom is a bare word or a double-quoted string with
backslash escapes. `;` and `#` start a comment that extends to the end of the line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from islands.errors import InputError

LINE_BREAK = re.compile(r"\r\n?|\n")
_TOKEN_TEMPLATE = r'(?P<comment>[;#].*)|[()]|"(?:[^"\\]|\\.)*+"?|[^\s()";{}]+'
# The token pattern for each value of `hash_ends_atom`.
TOKEN_PATTERNS = {
    False: re.compile(_TOKEN_TEMPLATE.format("")),
    True: re.compile(_TOKEN_TEMPLATE.format("#")),
}


class Token(NamedTuple):
    """A parenthesis or an atom, with its 1-based line number."""

    line: int
    text: str


@dataclass
class Form:
    """An atom or, if `atom` is empty, a parenthesised list of `items`."""

    line: int
    atom: str = ""
    items: list["Form"] = field(default_factory=list)

    @property
    def head(self) -> str:
        """The atom itself, or the atom that starts the list. Empty if there is none."""
        return self.items[0].atom if self.items else self.atom

    def count_nodes(self) -> int:
        """Return the node count of the expression tree, where a list's head is not an argument."""
        return 1 + sum(argument.count_nodes() for argument in self.items[1:])

    def build_error(self, message: object) -> InputError:
        """Return an error that prefixes `message` with this form's line number."""
        return build_line_error(self.line, message)


def build_line_error(line: int, message: object) -> InputError:
    """Return an error that prefixes `message` with the line number."""
    return InputError(f"line {line}: {message}")


def iter_tokens(text: str, *, hash_ends_atom: bool = False) -> Iterator[Token]:
    """Yield the tokens of `text`, without comments.

    Args:
        text: The source text.
        hash_ends_atom: Whether `a#b` is the atom `a` and a comment. Otherwise it is one atom.
    """
    for line, content in enumerate(LINE_BREAK.split(text), 1):
        for match in TOKEN_PATTERNS[hash_ends_atom].finditer(content):
            if not match["comment"]:
                yield Token(line, match[0])


def iter_balanced_tokens(text: str, *, hash_ends_atom: bool = False) -> Iterator[Token]:
    """Yield the tokens of `iter_tokens`, and check that the parentheses match.

    Raises:
        InputError: At an unmatched `)`, or after the last token if a `(` is unmatched.
    """
    open_lines: list[int] = []
    for token in iter_tokens(text, hash_ends_atom=hash_ends_atom):
        if token.text == "(":
            open_lines.append(token.line)
        elif token.text == ")":
            if not open_lines:
                raise build_line_error(token.line, "this ')' closes no list")
            open_lines.pop()
        yield token
    if open_lines:
        raise build_line_error(open_lines[-1], "this '(' is never closed")


def parse_forms(text: str, max_depth: int, max_token_count: int) -> list[Form]:
    """Return the top-level forms of `text`.

    Raises:
        InputError: If the parentheses do not match, lists are nested more than `max_depth` deep,
            or `text` has more than `max_token_count` tokens.
    """
    root = Form(0)
    open_lists = [root]
    for token_count, token in enumerate(iter_balanced_tokens(text), 1):
        form = Form(token.line, "" if token.text == "(" else token.text)
        if token_count > max_token_count:
            raise form.build_error(f"a program can have at most {max_token_count:,} tokens")
        if token.text == ")":
            open_lists.pop()
            continue
        open_lists[-1].items.append(form)
        if token.text == "(":
            if len(open_lists) > max_depth:
                raise form.build_error(f"lists can be nested at most {max_depth} levels deep")
            open_lists.append(form)
    return root.items
