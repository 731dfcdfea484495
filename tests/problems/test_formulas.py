"""Exactness, simplification, printed forms, initial genomes and stored models of fits."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from support import run_cli_in_process

import islands
from islands._native.regression.precise import solve_least_squares
from islands.errors import InputError
from islands.genomes import create_kind
from islands.problems.regression import Regression
from islands.problems.regression.exactness import Tape
from islands.problems.regression.expression import (
    OPERATORS,
    Expression,
    apply_operator,
    make_constant,
)
from islands.problems.regression.formula import Formula
from islands.problems.regression.variables import Variable

BINARY_OPERATORS = ("add", "subtract", "multiply", "divide", "quotient", "minimum", "maximum")
X, V = (Expression("input", (), index) for index in range(2))


def write_table(function, float_format=None, low=1, high=3):
    x, v = np.random.default_rng(0).uniform(low, high, (2, 200))
    table = pd.DataFrame({"x": x, "v": v, "y": function(x, v)})
    table.to_csv("table.csv", index=False, float_format=float_format)
    return table


def fit_table(evaluations, founder=None):
    arguments = ["--target", "y", "--seed", 1, "--evaluations", evaluations, "--out", "run"]
    if founder:
        Path("founder.txt").write_text(founder)
        arguments += ["--founder", "founder.txt"]
    run_cli_in_process("fit", "table.csv", *arguments)
    return islands.open("run")


def test_cubic_is_solved_by_a_polynomial_and_the_run_ends():
    write_table(lambda x, v: 10 * v - 10 / 3 * x * (x**2 - 1), low=-2, high=2)
    with fit_table(500_000) as run:
        assert run.status.reason == "solved" and run.status.evaluations < 200_000
        formula = sympy.sympify(run.formula().written("sympy"))
        assert run.formula().size <= 12
    coefficients = sympy.Poly(formula, *sympy.symbols("x v")).as_dict()
    expected = {(3, 0): -10 / 3, (1, 0): 10 / 3, (0, 1): 10}
    assert {key: float(value) for key, value in coefficients.items()} == pytest.approx(expected)


@pytest.mark.parametrize("float_format", [None, "%.7g", "%.4g", "%.3f"])
def test_exact_formula_is_simplified_at_any_rounding(float_format):
    write_table(lambda x, v: 0.5 * x * v**2, float_format)
    with fit_table(100, "v*x*(v + 1e-7)") as run:
        assert run.best.solved
        assert str(run.formula()) == "y = 0.5*x*v**2"


def test_exponential_with_a_long_constant_is_simplified():
    write_table(lambda x, v: 20 + 70 * np.exp(-x / 12), high=60)
    with fit_table(100, "exp(-0.083333*x)") as run:
        assert run.best.solved and run.formula().size <= 8


@pytest.mark.parametrize(
    ("function", "float_format", "founder"),
    [
        (lambda x, v: x * v + 1e-7 * np.arctan(9 * x - 20), None, "x*v"),
        (lambda x, v: np.arctan(x), "%.4g", "x + x**2 + x**3 + x**4 + x**5"),
        (lambda x, v: x * v + 0.01 * np.sin(1e6 * x), "%.3f", "x*v"),
    ],
)
def test_close_approximation_is_not_solved(function, float_format, founder):
    write_table(function, float_format)
    with fit_table(100, founder) as run:
        assert run.best.held_out > 0.999 and not run.best.solved


def test_show_output_has_formula_and_reproduces_score():
    write_table(lambda x, v: 3 * x + 2 * v)
    with fit_table(400) as run:
        Path("genome.txt").write_text(output := run_cli_in_process("show", "run"))
        assert output.startswith("# y = 3*x + 2*v\n")
        scores = json.loads(run_cli_in_process("score", "run", "genome.txt", "--json"))
        assert (scores["score"], scores["solved"]) == (run.best.score, True)


def test_stored_fit_predicts_without_its_table(monkeypatch):
    table = write_table(lambda x, v: 3 * x + 2 * v)
    fit_table(400).close()
    monkeypatch.setattr(Regression, "data", None)
    with islands.open("run") as run:
        assert run.formula().predict(table) == pytest.approx(table["y"])
        assert run.formula(run.front["size"].min()).size <= run.formula().size
    run_cli_in_process("report", "run", "--out", "report.html")


def test_founder_is_read_in_the_units_of_the_table():
    write_table(lambda x, v: np.sin(2 * (x - 1e6)), low=1e6, high=1e6 + 3)
    with fit_table(1, "y = sin(2*(x - 1000000))") as run:
        assert run.best.held_out > 0.999999


def test_predict_escapes_spreadsheet_formulas():
    rows = [f"{index}.5,{'=1+1' if index < 20 else 'no'}" for index in range(40)]
    Path("table.csv").write_text("\n".join(["x,=3+3", *rows]))
    run_cli_in_process("fit", "table.csv", "--target", "=3+3", "--evaluations", 300, "--out", "run")
    assert run_cli_in_process("predict", "run", "table.csv").split()[:2] == ["'=3+3", "'=1+1"]


@pytest.mark.parametrize(
    ("infix", "lisp"),
    [
        ("3*x + 1", "(+ (* 3 x) 1)"),
        ("# comment\r\ny = (x - 1)^2 / `µ (m)`", '(/ (square (- x 1)) "µ (m)")'),
        ("-x**3", "(* -1 (* x (square x)))"),
        ("x**-0.5", "(/ 1 (sqrt x))"),
    ],
)
def test_infix_is_read_as_its_lisp_form(infix, lisp):
    functions = ["+", "-", "*", "/", "square", "sqrt"]
    kind = create_kind({"kind": "tree", "functions": functions, "inputs": ["x", "µ (m)"]})
    assert kind.parse_genome(infix) == kind.parse_genome(lisp)
    for text in ("x +", "x + z", "sin(x)", "(- x -1 -2)", "x" + "+x" * 5000, "x.real"):
        with pytest.raises(InputError):
            kind.parse_genome(text)


def extend_expressions(children):
    unary = [name for name in OPERATORS if name not in (*BINARY_OPERATORS, "power")]
    exponents = st.sampled_from([3, 1.5, -2]).map(make_constant)
    return (
        st.builds(apply_operator, st.sampled_from(BINARY_OPERATORS), children, children)
        | st.builds(apply_operator, st.sampled_from(unary), children)
        | st.builds(apply_operator, st.just("power"), children, exponents)
    )


LEAVES = st.sampled_from([X, V, *map(make_constant, (1, -1, -0.3, math.pi))])


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.recursive(LEAVES, extend_expressions, max_leaves=6))
def test_printed_forms_and_native_kernel_reproduce_formula(expression):
    columns = {"x": np.array([0.7, 1.3]), "v": np.array([1.9, 0.4])}
    inputs = list(columns.values())
    with np.errstate(all="raise"):
        try:
            expected = expression.evaluate(inputs.__getitem__, 2)
        except FloatingPointError:
            return
    variables = {index: Variable("xv"[index]) for index in expression.list_inputs()}
    formula, scope = Formula(expression, variables, {}, Variable("y")), {}
    exec(formula.written("numpy"), scope)
    assert scope["predict"](columns) == pytest.approx(expected, rel=1e-9)
    parsed = sympy.sympify(formula.written("sympy"))
    values = [parsed.evalf(30, subs={"x": x, "v": v}) for x, v in zip(*inputs, strict=True)]
    assert list(map(complex, values)) == pytest.approx(expected, rel=1e-6, abs=1e-7)
    assert formula.written("latex").startswith("y = ")

    class Sample:
        rows, target, target_errors = range(2), np.zeros(2), np.ones(2)

        def read_input(self, index):
            return inputs[index], np.zeros(2)

    tape = Tape(expression)
    assert -tape.compute_residuals(tape.constants, Sample()).values == pytest.approx(
        expected, rel=1e-11
    )


def test_least_squares_matches_lapack():
    columns = np.random.default_rng(0).normal(size=(5, 30))
    expected = np.linalg.lstsq(columns[:-1].T, columns[-1])[0]
    coefficients, rank = solve_least_squares(columns)
    assert coefficients == pytest.approx(expected) and rank == 4


def test_formula_that_fails_a_test_row_is_not_solved():
    table = write_table(lambda x, v: 3 * x + 2 * v)
    with fit_table(100, "x + v") as run:
        assert run.best.solved
        table.loc[run.components.problem.data.split.test[0], "y"] += 1
    table.to_csv("table.csv", index=False)
    Path("run").rename("first")
    with fit_table(100, "x + v") as run:
        assert (run.status.reason, run.best.solved) == ("overfit", False)
