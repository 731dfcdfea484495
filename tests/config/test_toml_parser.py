"""The limits and error messages of experiment files."""

import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import islands
from islands.config.files import read_file
from islands.config.toml_parser import parse_overrides, read_toml
from islands.config.values import MAX_NESTING_DEPTH


def test_unquoted_toml_time_is_a_duration():
    Path("a.toml").write_text('[problem]\nname = "onemax"\n[stop]\ntime = 01:30:00\n')
    assert islands.run("a.toml", evaluations=10).components.time_limit_seconds == 5400


DEEP_VALUES = {
    "dotted key": lambda depth: "{" + ".".join("a" * depth) + " = 1}",
    "quoted key": lambda depth: "{" + " . ".join(['"#"', "'.'"] * (depth // 2)) + " = 1}",
    "array": lambda depth: "[" * depth + "]" * depth,
    "inline table": lambda depth: "{a = " * depth + "1" + "}" * depth,
}


@pytest.mark.parametrize("depth", [MAX_NESTING_DEPTH + 2, 3000, 300_000])
@pytest.mark.parametrize("form", DEEP_VALUES)
def test_deep_nesting_is_rejected(form, depth):
    value = DEEP_VALUES[form](depth)
    Path("deep.toml").write_text(f"[problem]\nx = {value}\n")
    with pytest.raises(islands.InputError, match=r"deep\.toml is nested more deeply"):
        islands.run("deep.toml")
    with pytest.raises(islands.InputError, match=r"--set problem\.x is nested more deeply"):
        parse_overrides([f"problem.x={value}"])


@pytest.mark.parametrize("form", DEEP_VALUES)
def test_nesting_within_the_limit_is_read(form):
    Path("a.toml").write_text(text := f"x = {DEEP_VALUES[form](MAX_NESTING_DEPTH - 2)}")
    assert read_toml(Path("a.toml")) == tomllib.loads(text)


@given(st.lists(st.sampled_from(['"', "'", "\\", "#", "\n", '"""', "a." * 40])), st.booleans())
def test_dots_in_strings_and_comments_are_not_nesting(parts, is_multiline):
    document = {"text": "".join(parts), "numbers": [0.5] * 40, "after": "a." * 40}
    text = tomli_w.dumps(document, multiline_strings=is_multiline)
    literal = f"# {'a.' * 40}\nliteral = '''\n{'a.' * 40}''''\n"
    Path("a.toml").write_text(literal + text)
    assert read_toml(Path("a.toml")) == document | {"literal": "a." * 40 + "'"}


@pytest.mark.parametrize("digit_count", [20, 5000])
def test_huge_integer_is_rejected(digit_count):
    Path("a.toml").write_text(f"[stop]\nevaluations = {'9' * digit_count}\n")
    with pytest.raises(islands.InputError, match="64 bits"):
        islands.run("a.toml")


def test_size_limit_applies_to_files_and_devices():
    with Path("large.toml").open("wb") as file:
        file.truncate(17 << 20)
    for path in ("large.toml", "/dev/zero"):
        with pytest.raises(islands.InputError, match="limit of 16 MiB"):
            islands.run(path)
    Path("exact").write_bytes(b"12345")
    assert read_file(Path("exact"), max_bytes=5) == b"12345"


@pytest.mark.parametrize("newline", ["\r", "\r\n"])
def test_any_line_ending_is_read(newline):
    Path("a.toml").write_text("\ufeff# comment\n[stop]\ntime = 5\n", "utf-8", newline=newline)
    assert read_toml(Path("a.toml")) == {"stop": {"time": 5}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("time =\xa05", "NO-BREAK SPACE"),
        ("time = \u201c5s\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ("time = \u22125", "MINUS SIGN"),
        ("time = 90s", "'time = 90s'"),
        ("```", "'```'"),
    ],
)
def test_syntax_error_names_its_cause(line, cause):
    Path("a.toml").write_text(f"[stop]\n{line}\n", "utf-8")
    with pytest.raises(islands.InputError, match=f"line 2.*{cause}"):
        read_toml(Path("a.toml"))
