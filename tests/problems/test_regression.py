"""`islands fit`, `islands predict` and the scikit-learn estimators."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import run_cli, run_cli_in_process, run_expecting_error

import islands
from islands._native.core import levels
from islands.analysis import SymbolicClassifier, SymbolicRegressor

INPUT_NAMES = ["N", "exec", "50% (a, b)"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0.5, 3, (300, 3)).round(4), columns=INPUT_NAMES)
    a, b, c = table.to_numpy().T
    table["yield"] = 3 * a * b + 2 * np.sin(c) - 1
    table.to_csv("data.csv", index=False)
    return table


def run_fit(*arguments, target="yield", out="run"):
    arguments = ("--target", target, "--seed", 1, "--evaluations", 20_000, "--out", out, *arguments)
    run_cli_in_process("fit", "data.csv", *arguments)
    return islands.open(out)


def run_predict(*arguments):
    output = io.StringIO(run_cli_in_process("predict", "run", *arguments))
    return pd.read_csv(output, skip_blank_lines=False).iloc[:, 0]


def test_exports_reproduce_predictions_of_fitted_formula(table):
    with run_fit() as run:
        assert run.best.held_out > 0.9999
        assert run.front["training"].is_monotonic_increasing
    expected = run_predict("data.csv")
    assert expected.to_numpy() == pytest.approx(table["yield"], abs=0.01)

    scope = {}
    exec(run_cli_in_process("export", "run", "formula", "--format", "numpy"), scope)
    assert scope["predict"](table) == pytest.approx(expected, rel=1e-12)
    formula = sympy.sympify(run_cli_in_process("export", "run", "formula", "--format", "sympy"))
    symbols = sorted(formula.free_symbols, key=str)
    assert set(map(str, symbols)) == set(INPUT_NAMES)
    values = sympy.lambdify(symbols, formula)(
        *(table[str(symbol)].to_numpy() for symbol in symbols)
    )
    assert values == pytest.approx(expected, rel=1e-12)
    assert r"50\%" in run_cli_in_process("export", "run", "formula", "--format", "latex")


def test_predict_matches_columns_by_name_and_keeps_every_row(table, capsys):
    run_fit().close()
    expected = run_predict("data.csv")
    table.loc[5, "N"] = np.nan
    table[INPUT_NAMES[::-1]].to_csv("new.csv", sep=";", decimal=",", index=False)
    actual = run_predict("new.csv")
    assert actual.isna().tolist() == [row == 5 for row in range(300)]
    assert actual.dropna().equals(expected.drop(5))
    assert "No prediction for 1 row" in capsys.readouterr().err
    table[INPUT_NAMES[1:]].to_csv("incomplete.csv", index=False)
    assert "'N'" in run_expecting_error("predict", "run", "incomplete.csv")


def test_text_columns_are_used_and_missing_values_reported(table):
    table["site"] = np.resize(["north", "south", "west"], 300)
    table["yield"] += 10 * (table["site"] == "west")
    table.loc[[3, 4], "exec"] = np.nan
    table.to_csv("data.csv", index=False, na_rep="NA")
    with run_fit() as run:
        assert run.best.held_out > 0.999
        assert "west" in str(run.formula())
        notes = " ".join(run.components.problem.data.notes)
    assert "categories: north, south, west" in notes
    assert "Left out 2 rows" in notes


def test_two_classes_are_classified(table):
    table["yield"] = np.where(table["N"] * table["exec"] > 3, "high", "low")
    table.to_csv("data.csv", index=False)
    with run_fit("--evaluations", 4000) as run:
        assert run.best.held_out > 0.95
    assert (run_predict("data.csv") == table["yield"]).mean() > 0.95


def test_misspelt_target_gets_suggestion(table):
    assert "Did you mean 'yield'" in run_expecting_error("fit", "data.csv", "--target", "yeild")


def test_unsupported_function_error_lists_supported_functions(table):
    message = run_expecting_error(
        "fit", "data.csv", "--target", "yield", "--set", 'genome.functions=["and"]'
    )
    assert "sqrt" in message and "xor" not in message


def test_fit_prints_unicode_in_c_locale(table):
    c_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    arguments = ("fit", "data.csv", "--target", "yield", "--evaluations", 200)
    assert "R²" in run_cli(*arguments, env=c_locale).stdout


def test_noise_has_no_held_out_accuracy(table):
    table["yield"] = np.random.default_rng(1).normal(size=300)
    table.to_csv("data.csv", index=False)
    with run_fit() as run:
        assert -0.3 < run.best.held_out < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_formula_has_no_pole_between_rows(seed):
    x = np.r_[np.linspace(-2, -0.2, 40), np.linspace(0.2, 2, 40)]
    model = SymbolicRegressor(evaluations=10_000, random_state=seed).fit(x[:, None], 1 / x)
    assert model.score(x[:, None], 1 / x) > 0.95
    assert np.abs(model.predict(np.linspace(-2, 2, 400_001)[:, None])).max() < 1e4


def test_simd_levels_give_same_digest(table, monkeypatch):
    digests = set()
    for level in levels.list_available_levels():
        monkeypatch.setenv("ISLANDS_SIMD", level)
        with run_fit("--evaluations", 2000, out=level) as run:
            digests.add(run.status.digest)
    assert len(digests) == 1


def test_predict_does_not_overwrite_input(table):
    run_fit("--evaluations", 200).close()
    before = Path("data.csv").read_bytes()
    assert "Choose another --out" in run_expecting_error(
        "predict", "run", "data.csv", "--out", "data.csv"
    )
    assert Path("data.csv").read_bytes() == before


@parametrize_with_checks([SymbolicRegressor(evaluations=300), SymbolicClassifier(evaluations=300)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)
