"""The S-expression tokeniser and parser."""

import pytest

from islands.errors import InputError
from islands.genomes.s_expression import Form, iter_tokens, parse_forms


def test_tokens_have_line_numbers_and_omit_comments():
    tokens = iter_tokens('(a ; one\r\n"b \\" ;c" # two\r)')
    assert list(tokens) == [(1, "("), (1, "a"), (2, '"b \\" ;c"'), (3, ")")]


@pytest.mark.parametrize(("hash_ends_atom", "expected"), [(False, ["a#b", "c"]), (True, ["a"])])
def test_hash_inside_atom(hash_ends_atom, expected):
    assert [token.text for token in iter_tokens("a#b c", hash_ends_atom=hash_ends_atom)] == expected


def test_forms_at_both_limits_are_parsed():
    forms = parse_forms("(f\n()) x", max_depth=2, max_token_count=6)
    assert forms == [Form(1, items=[Form(1, "f"), Form(2)]), Form(2, "x")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n)", r"line 2: this '\)' closes no list"),
        ("(\n(a\n", r"line 2: this '\(' is never closed"),
        ("((()))", "at most 2 levels"),
        ("a b c d e f g", "at most 6 tokens"),
    ],
)
def test_malformed_text_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_forms(text, max_depth=2, max_token_count=6)
