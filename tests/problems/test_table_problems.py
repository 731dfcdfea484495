"""How `regression`, `cases` and `examples` select columns and hold out rows."""

import enum
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import run_cli_in_process, run_expecting_error

import islands
from islands.analysis import SymbolicRegressor
from islands.config.experiment import Experiment
from islands.errors import InputError
from islands.loading.components import ExperimentComponents

PROBLEMS = {
    "regression": {"name": "regression", "table": "t.csv", "target": "y"},
    "cases": {"name": "cases", "table": "t.csv"},
    "examples": {"name": "examples", "table": "t.csv"},
}


def load_problem(name, frame, **settings):
    pd.DataFrame(frame).to_csv("t.csv", index=False)
    return ExperimentComponents(
        Experiment.from_sections({"problem": PROBLEMS[name] | settings})
    ).problem


def find_test_rows(problem, frame):
    """Return a mask of the rows of `frame` that are held out."""
    if hasattr(problem, "held_out_examples"):
        held_out_inputs = set(map(tuple, problem.held_out_examples[:, :2]))
        return np.array(
            [row in held_out_inputs for row in zip(frame["a"], frame["b"], strict=True)]
        )
    rows = problem.data.split.test if hasattr(problem, "data") else problem.held_out_rows
    return np.isin(np.arange(len(frame)), rows)


def make_replicates():
    a, b = np.repeat(np.indices((8, 7)).reshape(2, -1), 3, axis=1)
    return pd.DataFrame({"a": a, "b": b, "y": (a > b) + 2 * (a > 5) + np.resize([0, 0, 1], len(a))})


def test_every_problem_holds_out_the_same_groups():
    frame = make_replicates()
    masks = [
        find_test_rows(load_problem(name, frame, **{key: 0.25}), frame)
        for name, key in (("regression", "test"), ("cases", "held_out"), ("examples", "held_out"))
    ]
    assert masks[0].sum() == len(frame) / 4
    assert masks[0].tolist() == masks[1].tolist() == masks[2].tolist()
    assert (frame.assign(test=masks[0]).groupby(["a", "b"])["test"].nunique() == 1).all()


@pytest.mark.parametrize(
    ("name", "encode_target", "replacement"),
    [
        ("regression", lambda y: y * 1.5, 1e9),
        ("regression", lambda y: y % 2, 0.5),
        ("regression", lambda y: np.where(y > 1, "high", "low"), "high"),
        ("regression", lambda y: np.where(y > 1, "high", "low"), "a third class"),
        ("cases", lambda y: y, -1),
        ("examples", lambda y: y, 1e6 + 0.5),
        ("examples", lambda y: y % 2, 7),
    ],
)
def test_test_targets_do_not_influence_the_search(name, encode_target, replacement):
    def run_search(frame, out):
        frame.to_csv("t.csv", index=False)
        tables = {"problem": PROBLEMS[name]}
        with islands.run(tables, seed=1, evaluations=1500, reproducible=True, out=out) as run:
            formula = str(run.formula()) if name == "regression" else None
            return (run.status.digest, run.components.resolve_config(), formula), run.best.held_out

    frame = make_replicates()
    frame["y"] = encode_target(frame["y"])
    is_test = find_test_rows(load_problem(name, frame), frame)
    changed = frame.assign(y=frame["y"].astype(object).mask(is_test, replacement))
    (first, held_out), (second, changed_held_out) = map(run_search, (frame, changed), "ab")
    assert first == second
    assert held_out != changed_held_out


def test_replicated_noise_is_not_predicted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.repeat(rng.normal(size=(12, 3)), 20, axis=0), columns=["a", "b", "y"])
    frame.assign(y=frame["y"] + rng.normal(0, 0.01, 240)).to_csv("t.csv", index=False)
    with islands.run({"problem": PROBLEMS["regression"]}, seed=1, evaluations=5000) as run:
        assert run.best.held_out < 0.1


def test_few_distinct_inputs_leave_no_test_rows():
    data = load_problem("regression", {"x": [0, 1, 2] * 20, "y": np.arange(60)}).data
    assert list(map(len, data.split)) == [60, 0, 0]
    assert "no test rows" in data.notes[0]


def test_held_out_file_affects_no_setting_and_excludes_training_inputs():
    frame = {"a": [2, 3, 4], "y": [4, 6, 8]}
    Path("test.csv").write_text("y,a\n4,2\n1000.5,9\n")
    problem = load_problem("examples", frame, held_out="test.csv")
    assert problem.held_out_examples.tolist() == [[9, 1000.5]]
    assert (problem.types, problem.settings.penalty) == ({"a": "integer", "y": "integer"}, 8000)
    Path("test.csv").write_text("a,y\n2.5,5\n")
    with pytest.raises(InputError, match=r"'a' have values that are not integer.*problem\.types"):
        load_problem("examples", frame, held_out="test.csv")


def test_program_that_fails_held_out_examples_is_not_solved():
    Path("test.csv").write_text("a,y\n7,0\n")
    pd.DataFrame({"a": [2, 3, 4], "y": [2, 3, 4]}).to_csv("t.csv", index=False)
    Path("e.toml").write_text('[problem]\nname="examples"\ntable="t.csv"\nheld_out="test.csv"')
    assert "fails held-out" in run_cli_in_process(
        "e.toml", "--seed", 1, "--quiet", "--evaluations", 20_000
    )


X_VALUES = np.random.default_rng(0).uniform(1, 5, 12).round(2)


@pytest.mark.parametrize(
    ("name", "cells", "variables"),
    [
        ("treated", ["+", "-"] * 6, ["treated=+"]),
        ("treated", ["x", "", ""] * 4, ["treated=x"]),
        ("region", ["EU", "NA", "AS"] * 4, ["region=AS", "region=EU", "region=NA"]),
        ("status", ["redo", "", "late", ""] * 3, ["status=late", "status=redo"]),
        ("note", ["C", "D"] * 6, ["note=D"]),
        ("note", ["", "ok", "ok"] * 4, []),
        ("Remarks", ["ok"] * 9 + ["", "redo", "redo"], []),
        ("sample", [f"s{index}" for index in range(12)], []),
        ("pressure", ["1.013", ""] * 6, []),
        ("No.", range(1, 13), []),
        ("id", [3, 1, 2, 4, 6, 5, 9, 8, 7, 12, 14, 13], []),
        ("NO", [41, 7, 88, 23, 65, 12, 54, 30, 79, 3, 96, 18], ["NO"]),
        ("index", range(5, 65, 5), ["index"]),
        ("when", [f"2021-03-{day:02}" for day in range(1, 13)], ["days(when, 2021-03-0"]),
    ],
)
def test_extra_column_drops_no_rows(name, cells, variables):
    data = load_problem("regression", {"x": X_VALUES, name: cells, "y": 2 * X_VALUES}).data
    assert sum(map(len, data.split)) == 12
    names = [variable.name for variable in data.variables[1:]]
    assert len(names) == len(variables)
    assert all(map(str.startswith, names, variables))


def test_inputs_setting_keeps_a_column_that_looks_like_row_numbers():
    frame = {"NO": range(12), "x": X_VALUES, "y": X_VALUES}
    assert load_problem("regression", frame, inputs=["NO"]).kind.settings.inputs == ("NO",)


def test_formula_over_dates_and_signs_predicts_a_file_in_another_format():
    days = pd.Series(pd.date_range("2021-02-20", periods=30))
    signs = np.resize(["+", "-"], 30)
    y = 7 + 0.5 * np.arange(30) + 4 * (signs == "+")
    pd.DataFrame({"date": days, "drug": signs, "y": y}).to_csv("t.csv", index=False)
    run_cli_in_process(
        "fit", "t.csv", "--target", "y", "--seed", 1, "--evaluations", 3000, "--out", "run"
    )
    Path("new.csv").write_text("drug;date\n-;22.02.2021\n-;02.03.2021\n")
    predicted = run_cli_in_process("predict", "run", "new.csv").split()[1:]
    assert list(map(float, predicted)) == pytest.approx([8, 12], abs=1e-3)
    scope = {}
    exec(run_cli_in_process("export", "run", "formula", "--format", "numpy"), scope)
    assert scope["predict"](pd.read_csv("t.csv")) == pytest.approx(y, abs=1e-3)


def test_text_encoding_setting_reaches_every_problem():
    Path("t.csv").write_bytes(("масса,y\n" + "1,0\n2,1\n3,1\n" * 2).encode("cp1251"))
    for problem in PROBLEMS.values():
        with pytest.raises(InputError, match=r"problem\.text_encoding"):
            ExperimentComponents(Experiment.from_sections({"problem": problem}))
        components = ExperimentComponents(
            Experiment.from_sections({"problem": problem | {"text_encoding": "cp1251"}})
        )
        assert "масса" in (
            getattr(components.problem, "sources", None) or str(components.resolve_config())
        )


def test_two_targets_are_rejected():
    assert "one target" in run_expecting_error("fit", "t.csv", "--target", "y", "--target", "z")


LAMP = {"lamp": ["off", "on", "on", "off"], "left": [0, 0, 1, 1], "right": [0, 1, 0, 1]}
SOURCES = {"left": [1, 0, 0], "right": [1, 2, 1]}


@pytest.mark.parametrize(
    ("order", "settings"),
    [
        (["lamp", "left", "right"], {"readouts": {"lamp": [1, 1]}}),
        (["right", "lamp", "left"], {"sources": SOURCES}),
        (["No.", "left", "right", "lamp", "Remarks"], {}),
    ],
)
def test_cases_finds_its_columns_in_any_order(order, settings):
    frame = pd.DataFrame(LAMP | {"No.": [1, 2, 3, 4], "Remarks": ["", "flickers", "", ""]})
    problem = load_problem("cases", frame[order], **settings)
    assert (set(problem.sources), list(problem.readouts)) == ({"left", "right"}, ["lamp"])


def test_repeated_truth_table_is_complete():
    bits = np.tile(np.indices((2,) * 5).reshape(5, -1), 2)
    problem = load_problem("cases", dict(zip("abcdey", [*bits, bits[0]], strict=True)))
    assert len(problem.held_out_rows) == 0


def test_examples_without_header_keep_the_first_row():
    Path("t.csv").write_text("1,5,false\n7,2,true\n-3,-8,true\n4,9,false\n")
    problem = ExperimentComponents(
        Experiment.from_sections({"problem": PROBLEMS["examples"]})
    ).problem
    assert problem.training_examples.tolist() == [[1, 5, 0], [7, 2, 1], [-3, -8, 1], [4, 9, 0]]
    assert "There is no header" in problem.notes[0]


@pytest.mark.parametrize("base", [enum.StrEnum, enum.Enum("Base", {}, type=str)])
def test_estimator_uses_every_feature_under_its_name(base):
    names = base("Names", {"first": "NO", "second": "speed", "target": "rate"})
    features = pd.DataFrame({names.first: np.arange(12), names.second: X_VALUES})
    target = pd.Series(2 * np.arange(12) + X_VALUES, name=names.target)
    model = SymbolicRegressor(evaluations=400, random_state=0).fit(features, target)
    assert {variable.column for variable in model.formula_.variables.values()} == {"NO", "speed"}
    assert str(model.formula_).startswith("rate = ")
    with pytest.raises(ValueError, match="same order"):
        model.predict(features.iloc[:, ::-1])


def test_estimator_with_out_keeps_the_run_of_every_fit():
    model = SymbolicRegressor(evaluations=200, random_state=0, out="run")
    for estimator, factor, directory in (
        (model, 2, "run"),
        (model, 3, "run-2"),
        (clone(model), 4, "run-3"),
    ):
        assert estimator.fit(X_VALUES[:, None], factor * X_VALUES).run_directory_.name == directory
    for directory, factor in (("run", 2), ("run-2", 3), ("run-3", 4)):
        with islands.open(directory) as run:
            assert run.formula().predict({"x0": [2.0]}) == pytest.approx([2 * factor])


def test_estimator_takes_many_features():
    features = np.random.default_rng(0).normal(size=(20, 800))
    assert SymbolicRegressor(evaluations=50).fit(features, features[:, 0]).n_features_in_ == 800


def test_estimator_converts_numpy_integers_and_names_a_bad_parameter():
    model = SymbolicRegressor(evaluations=np.int64(100), islands=np.int64(2))
    assert model.fit(X_VALUES[:, None], X_VALUES).n_evaluations_ <= 100
    for name in ("out", "settings"):
        with pytest.raises(ValueError, match=f"{name} = 3: expected"):
            SymbolicRegressor(**{name: 3}).fit(X_VALUES[:, None], X_VALUES)
