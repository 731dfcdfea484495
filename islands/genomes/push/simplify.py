"""Simplifies a Push program by deleting the parts that do not affect its behaviour."""

from collections.abc import Callable, Iterator

from islands.genomes.push.text import format_single_line, parse_program


def simplify_program(
    code: bytes, is_equivalent: Callable[[bytes], bool], max_attempts: int
) -> bytes:
    """Greedily delete parts of `code`, until no deletion is accepted or the attempts are used up.

    Args:
        code: The genome to simplify.
        is_equivalent: Returns whether a candidate genome is an acceptable replacement.
        max_attempts: The approximate limit on the calls of `is_equivalent`.
    """
    tokens = format_single_line(code).replace("(", "( ").replace(")", " )").split()
    index = unchanged_count = 0
    while unchanged_count < len(tokens) and max_attempts > 0:
        index, unchanged_count = (index + 1) % len(tokens), unchanged_count + 1
        for shorter_tokens in _generate_deletions(tokens, index):
            max_attempts -= 1
            if is_equivalent(candidate := parse_program(" ".join(shorter_tokens), len(tokens))):
                code, tokens, index, unchanged_count = candidate, shorter_tokens, index - 1, 0
                break
    return code


def _generate_deletions(tokens: list[str], index: int) -> Iterator[list[str]]:
    """Yield `tokens` without one, two or three items from `index`, and with that list unwrapped."""
    if not index or tokens[index] == ")":
        return
    end = index
    for _ in range(3):
        if tokens[end] != ")":
            end = _find_item_end(tokens, end)
            yield tokens[:index] + tokens[end:]
    if tokens[index] == "(":
        end = _find_item_end(tokens, index)
        yield tokens[:index] + tokens[index + 1 : end - 1] + tokens[end:]


def _find_item_end(tokens: list[str], index: int) -> int:
    """Return the index after the atom or list that starts at `index`."""
    depth = 0
    while True:
        depth += (tokens[index] == "(") - (tokens[index] == ")")
        index += 1
        if not depth:
            return index
