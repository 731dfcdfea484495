"""Running, printing and parsing tree programs, and the validation of their settings."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tree_oracle import STRICT_FUNCTIONS, Oracle
from tree_support import (
    ALL_PARTS,
    ARCHITECTURE_SETTINGS,
    NUMERIC_SETTINGS,
    create_diverse_genomes,
    create_genomes,
)

from islands.errors import InputError
from islands.genomes.tree import Tree
from islands.genomes.tree.primitives import PRIMITIVES

FULL_KIND = Tree({"functions": list(PRIMITIVES), "inputs": ["x"]})
FACTORIAL = """(defrecursion adr0 (arg0)
  ; condition
  arg0
  ; body
  (* arg0 (adr0 (- arg0 1)))
  ; update
  0
  ; ground
  1)
(adr0 x)"""


def parse_program(text):
    return FULL_KIND.create_phenotype(FULL_KIND.parse_genome(text))


@pytest.mark.parametrize("max_steps", [60, 10_000])
def test_interpreter_matches_oracle(max_steps):
    kind = Tree(
        NUMERIC_SETTINGS | ARCHITECTURE_SETTINGS | {"evolve": ALL_PARTS, "max_steps": max_steps}
    )
    rng, results = np.random.default_rng(1), []
    for genome in create_diverse_genomes(kind, 200):
        program, oracle = (
            kind.create_phenotype(genome),
            Oracle(kind.format_genome(genome), kind.settings),
        )
        for length in range(3):
            inputs, sequence = rng.uniform(-4, 4, 2), rng.integers(-5, 5, 2 * length)
            results.append(program(*inputs, sequence=sequence))
            np.testing.assert_equal(results[-1], oracle(*inputs, sequence=sequence), str(program))
    assert len(set(results)) > 150
    assert max_steps > 60 or np.isnan(results).sum() > 10


def test_array_inputs_match_scalar_inputs():
    exact = Tree(
        NUMERIC_SETTINGS
        | {"functions": [*STRICT_FUNCTIONS, "if", "iflte"], "initial_depth": [1, 4]}
    )
    rounded = Tree(NUMERIC_SETTINGS | {"functions": ["*", "sin", "cos", "exp", "log", "tanh"]})
    x, y = np.linspace(-3, 3, 150)[:, None], np.array([0, 2])
    for kind in exact, rounded, Tree(NUMERIC_SETTINGS | ARCHITECTURE_SETTINGS):
        for genome in create_genomes(kind, 60):
            program = kind.create_phenotype(genome)
            np.testing.assert_equal(
                program(x, y), [[program(a, b) for b in (0, 2)] for a in x[:, 0]]
            )
            if kind is exact:
                np.testing.assert_equal(
                    program(x[9], 2), Oracle(str(program), kind.settings)(x[9, 0], 2)
                )


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "exp", "log"])
def test_elementary_functions_have_single_precision(name):
    x = np.linspace(0.1, 9, 50)
    assert parse_program(f"({name} x)")(x) == pytest.approx(
        getattr(np, name)(x), rel=2e-6, abs=1e-6
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(% x 0)", 1),
        ("(log 0)", 0),
        (FACTORIAL, 120),
        ("(defrecursion adr0 () 1 (+ 1 (adr0)) 0 0) (adr0)", 16),
        ("(defloop adl0 (arg0) 0 (< index arg0) index 0) (adl0 x)", 4),
        ("(defloop adl0 () 0 1 (+ index 1) 0) (adl0)", 32),
        ("(defstore ads0 cell) (defiterate adi0 (write ads0 (+ element (read ads0)))) (adi0)", 8),
        ("(defstore ads0 stack 2) (defiterate adi0 (write ads0 element)) (read ads0)", 4),
        ("(defstore ads0 queue 2) (defiterate adi0 (write ads0 element)) (read ads0)", 1),
        ("(defstore ads0 matrix 2 3) (progn2 (write ads0 7 1 2) (read ads0 -1 x))", 7),
        ("(at -1)", 4),
    ],
)
def test_program_returns_expected_value(text, expected):
    assert parse_program(text)(5, sequence=[3, 1, 4]) == expected


def test_step_limit_stops_recursion_but_not_long_iteration():
    assert math.isnan(parse_program("(defrecursion adr0 () 1 (+ (adr0) (adr0)) 0 1) (adr0)")(0))
    assert parse_program("(defiterate adi0 index) (adi0)")(0, sequence=np.zeros(10**5)) == 10**5 - 1


def test_deepest_recursion_does_not_overflow_stack():
    kind = Tree({"functions": ["progn2"], "max_depth": 100, "max_recursion": 100, "max_steps": 1e9})
    body = "(progn2 1 " * 99 + "(adr0)" + ")" * 99
    assert (
        kind.create_phenotype(kind.parse_genome(f"(defrecursion adr0 () 1 {body} 0 7) (adr0)"))(0)
        == 7
    )


def test_stores_persist_only_with_remember():
    total = parse_program("(defstore ads0 cell) (write ads0 (+ x (read ads0)))")
    assert total([1, 2, 3]).tolist() == [1, 2, 3]
    total.reset()
    assert total([1, 2, 3], remember=True).tolist() == [1, 3, 6]


def test_pickled_program_runs_prints_and_checks_arguments():
    copy = pickle.loads(pickle.dumps(parse_program(FACTORIAL)))
    assert (str(copy), len(copy), copy(4)) == (FACTORIAL, 12, 24)
    with pytest.raises(TypeError, match=r"\['x'\], and was given 2"):
        copy(1, 2)
    with pytest.raises(TypeError):
        copy(None)


def test_parser_accepts_comments_aliases_and_any_case():
    text = "; Koza's\r\n( +\t(% X 2.50)\r\n\r\n  1E0 ) # done"
    assert FULL_KIND.format_genome(FULL_KIND.parse_genome(text)) == "(+ (/ x 2.5) 1)"


@given(st.lists(st.text(max_size=6), min_size=1, max_size=4, unique=True))
def test_input_names_round_trip(names):
    kind = Tree(
        {
            "initial_depth": [3, 3],
            "inputs": list(dict.fromkeys([*names, "index", "+", "1", "X", "x"])),
        }
    )
    for genome in create_genomes(kind, 3):
        assert kind.parse_genome(kind.format_genome(genome)) == genome


@example(["(", "*", "x", "1)"])
@given(st.lists(st.sampled_from([*FACTORIAL.split(), *"()()", "read", "ads0", "defstore", '"'])))
def test_arbitrary_text_round_trips_or_raises_input_error(tokens):
    try:
        program = parse_program(" ".join(token for token in tokens if token != ";"))
    except InputError:
        return
    assert FULL_KIND.parse_genome(str(program)) == program.genome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(+ x\n1 2)", "line 1: \\+ takes 2 arguments, not 3"),
        ("\n(sqr x)", "line 2: unknown name 'sqr'. Did you mean 'sqrt'"),
        ("(defun adf0 () (adf0)) x", "adf0 cannot be called here"),
        ("(+ x 1", "never closed"),
        ("(neg " * 17 + "x" + ")" * 17, "18 levels"),
        ("(" * 10**5, "at most 100 levels"),
        ("(neg " * 10**4, "lists can be nested at most 101 levels"),
    ],
    ids=range(7),
)
def test_invalid_text_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        FULL_KIND.parse_genome(text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"functions": ["sine"]}, "Did you mean 'sin'"),
        ({"inputs": [], "constants": []}, "needs a terminal"),
        ({"stores": ["matrix 4"]}, "is not a store"),
        ({"loops": [1], "max_nodes": 5}, "max_nodes to be at least 6"),
        ({"evolve": ["subroutine"]}, "subroutines"),
        ({"functions": ["ops.py:clap"]}, "Did you mean 'clip'"),
        ({"functions": ["ops.py:hypot"]}, "'ops.py:hypot/2'"),
        ({"functions": ["ops.py:hypot/9"]}, "limit of 8"),
        ({"functions": ["ops.py:index"]}, "Rename"),
        ({"functions": ["ops.py:clip"], "actions": ["ops.py:clip"]}, "two primitives"),
        ({"actions": ["ops.py:index"]}, "must take the world"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    Path("ops.py").write_text("from math import hypot\ndef clip(x): pass\ndef index(): pass\n")
    with pytest.raises(InputError, match=message):
        Tree(settings)
