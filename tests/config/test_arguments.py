"""The conversion and validation of the Python API's arguments."""

import datetime
import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import islands
from islands.config.durations import parse_duration
from islands.config.experiment import load_experiment


@pytest.mark.parametrize(
    "integer", [np.int64, np.uint8, np.float32, np.longdouble, np.array, float]
)
def test_numpy_arguments_give_the_same_run(integer):
    def run(number, boolean, text, directory):
        return islands.run(
            text("onemax"),
            genome={text("length"): number(32)},
            stop={"when_solved": boolean(False)},
            settings={"search.population": number(8), "archive.checkpoint": number(60)},
            seed=number(3),
            islands=number(2),
            evaluations=number(100),
            time=number(200),
            reproducible=boolean(True),
            resume=boolean(True),
            out=directory,
        )

    expected, actual = run(int, bool, str, "a"), run(integer, np.bool_, np.str_, Path("b"))
    assert actual.status.digest == expected.status.digest
    assert actual.metadata.phases[0].experiment == expected.metadata.phases[0].experiment
    resumed = islands.resume(b"b", evaluations=integer(200), islands=integer(3), rescore=np.False_)
    assert (resumed.status.evaluations, resumed.status.islands) == (200, 3)
    assert islands.replay(Path("b"), first=integer(0), until=integer(1)).verified
    assert islands.open(np.str_("b"), fresh=np.True_).status.evaluations == 200


@pytest.mark.parametrize(
    "bounds",
    [np.array([-1, 2]), (np.float32(-1), Fraction(2)), pd.Series([-1, 2]), range(-1, 3, 3)],
    ids=lambda bounds: type(bounds).__name__,
)
def test_sequences_of_numbers_become_lists(bounds):
    experiment = load_experiment("onemax").apply_overrides(
        {"genome.bounds": bounds, "problem.target": Path("a/b")}
    )
    assert json.loads(json.dumps(experiment.get_section("genome")["bounds"])) == [-1, 2]
    assert experiment.get_section("problem")["target"] == "a/b"


def build_nested_list(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


CYCLIC_LIST = []
CYCLIC_LIST.append(CYCLIC_LIST)
INVALID_ARGUMENTS = {
    "experiment": [3, None, ["onemax"], {3: {}}, {"problem": {3: 4}}, "a\0b"],
    "seed": ["1", 1.5, True, np.nan, np.inf, np.arange(2), [1], 1j, 10**5000, -1],
    "islands": ["two", 2.5, np.True_, 0],
    "evaluations": [1.5, [1], np.nan, 10**5000, object(), True],
    "time": [True, [1], np.nan, np.inf, -1, "11s" * 40 + "x", 10**400],
    "out": [3, ["a"], True, "a\0b"],
    "reproducible": ["false", 2, np.ones(2)],
    "resume": ["no"],
    "problem": ["onemax", [("name", "onemax")], {1: 2}],
    "settings": [
        "stop.time=1",
        {1: 2},
        {"genome.length": build_nested_list(5000)},
        {"genome.length": CYCLIC_LIST},
        {"genome.length": pd.DataFrame({"a": [1]})},
        {"genome.length": np.complex128(1)},
        {"genome.length": b"12"},
        {"genome.length": list(range(10**5))},
        {"genome.length": "\udcff"},
    ],
}


@pytest.mark.parametrize(
    ("name", "index"),
    [(name, index) for name, values in INVALID_ARGUMENTS.items() for index in range(len(values))],
)
def test_invalid_argument_raises_one_line_error(name, index):
    arguments = {"experiment": "onemax", "evaluations": 10, name: INVALID_ARGUMENTS[name][index]}
    with pytest.raises(islands.InputError, match=f"{name}|genome.length|problem") as raised:
        islands.run(**arguments)
    assert re.fullmatch(".{10,200}", str(raised.value))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("function", [islands.open, islands.resume, islands.replay])
@pytest.mark.parametrize("run", [None, 3, ["run"]])
def test_run_must_be_a_path(function, run):
    with pytest.raises(islands.InputError, match=r"run = .*expected a path"):
        function(run)


@pytest.mark.parametrize(
    ("duration", "expected"),
    [
        (1e-5, 1e-5),
        (np.float32(1.5), 1.5),
        (datetime.timedelta(hours=1), 3600),
        ("1h 30m", 5400),
        ("2-01:00:30", 176_430),
    ],
)
def test_duration_is_converted_to_seconds(duration, expected):
    assert parse_duration(duration, "time") == expected
