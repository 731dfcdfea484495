"""What a fitness function may return, and that no failure reads as a score."""

import array
import math
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import islands
from islands.user_code.results import convert_to_floats


class GpuTensor:
    def __array__(self, *arguments, **options):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def tolist(self):
        return [[3.0]]


def run_in_process(function, **problem):
    return islands.run(
        function,
        problem={"worker": False, "goal": "minimize", **problem},
        genome={"length": 6},
        search={"scheme": "generational", "population": 10},
        evaluations=60,
        seed=1,
    )


@pytest.mark.parametrize(
    "value",
    [
        np.full((1, 1), 3.0),
        np.full((1, 1, 1), 3, np.uint8),
        [[3]],
        (3.0,),
        np.float16(3),
        np.longdouble(3),
        np.ma.array([3.0], mask=[False]),
        Decimal(3),
        Fraction(6, 2),
        sympy.sqrt(9.0),
        pd.Series([3], dtype="Int64"),
        pd.DataFrame({"loss": [3.0]}),
        array.array("d", [3]),
        GpuTensor(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_one_number_is_a_score_in_any_container(value):
    assert run_in_process(lambda x: value).best.score == 3


FAILURES = {
    "masked constant": np.ma.masked,
    "masked scalar": np.ma.array(0.0, mask=True),
    "masked integers": np.ma.array([[0]], mask=True),
    "masked objects": np.ma.array([0], object, mask=True),
    "list of masked": [np.ma.array([0.0], mask=True)],
    "deque of masked": deque([np.ma.array([0.0], mask=True)]),
    "NA": pd.NA,
    "NaT": pd.NaT,
    "nullable series": pd.Series([None], dtype="Int64"),
    "float32 NaN": np.float32("nan"),
    "decimal NaN": Decimal("NaN"),
    "huge integer": -(10**400),
    "huge fraction": Fraction(-(10**400), 3),
    "huge long double": np.longdouble("-1e400"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("failure", FAILURES)
def test_missing_or_overflowing_value_is_not_finite(failure):
    assert not np.isfinite(convert_to_floats(FAILURES[failure])).any()


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    ("problem", "success", "failure"),
    [
        ({}, 2, np.ma.masked),
        ({}, 2, pd.NA),
        ({}, 2, -(10**400)),
        ({"goal": ["minimize", "minimize"]}, [2, 1], np.ma.array([0, 0], mask=[0, 1])),
        ({"goal": ["minimize", "minimize"]}, [2, 1], (0, np.ma.masked)),
        ({"goal": ["minimize", "minimize"]}, [2, 1], np.ma.masked),
        ({"cases": 2}, [1, 1], np.ma.array([0, 0], mask=[1, 0])),
        ({"cases": 2}, [1, 1], pd.Series([0, None], dtype="Float64")),
        ({"cases": 2}, [1, 1], [-1e308, -1e308]),
        ({"cases": 2}, (2, [1, 1]), (np.ma.masked, [0, 0])),
        ({"cases": 2}, (2, [1, 1]), (0, np.ma.masked_all(2))),
        ({"cases": 2}, (2, [1, 1]), np.float32("nan")),
    ],
)
def test_failure_ranks_last_and_is_counted(problem, success, failure, batch):
    first_bits = []

    def score(x):
        first_bits.append(x[0])
        return failure if x[0] else success

    run = run_in_process(
        (lambda xs: list(map(score, xs))) if batch else score, batch=batch, **problem
    )
    assert (run.best.score, run.phenotype[0]) == (2, 0)
    assert run.status.failed_evaluations == sum(first_bits[:60]) > 0


def test_masked_batch_and_held_out_score_fail():
    run = run_in_process(
        lambda xs: np.ma.array(2 - xs[:, :1], mask=xs[:, :1]),
        batch=True,
        held_out=lambda xs: np.ma.masked_all(len(xs)),
    )
    assert (run.best.score, run.best.held_out) == (2, None)


def test_masked_draw_of_a_noisy_function_fails():
    run = run_in_process(lambda x, rng: np.ma.masked if x[0] else 2, noisy=True, validation=2)
    assert run.best.score == 2
    assert run.status.failed_evaluations > 0


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        None,
        "0",
        b"0",
        bytearray(1),
        np.str_("0"),
        np.array(["0"], object),
        np.ma.array(["0"], mask=[False]),
        np.complex128(1j),
        np.array([np.complex64(1j)], object),
        sympy.I,
        np.timedelta64("NaT", "s"),
        np.array([np.timedelta64(0, "s")], object),
        np.datetime64(0, "s"),
        [],
        {"loss": 0},
        ValueError(0),
    ],
    ids=repr,
)
def test_value_that_is_not_a_real_number_ends_the_run(value, batch):
    with pytest.raises(islands.IslandsError, match="but must return a number"):
        run_in_process((lambda xs: [value] * len(xs)) if batch else lambda x: value, batch=batch)


def test_self_containing_list_is_rejected():
    value = []
    value.append(value)
    with pytest.raises(ValueError, match="dimensions"):
        convert_to_floats(value)


def test_lazy_batch_result_is_consumed_inside_the_call():
    def score(xs):
        with ThreadPoolExecutor(1) as executor:
            return executor.map(lambda x: 1, xs)

    assert run_in_process(score, batch=True).best.score == 1
    failing = run_in_process(lambda xs: (1 / 0 for _ in xs), batch=True, on_error="fail")
    assert failing.status.failed_evaluations == 60


def test_transposed_batch_is_rejected():
    with pytest.raises(islands.IslandsError, match=r"shape \(2, 10\)"):
        run_in_process(lambda xs: xs[:, :2].T, batch=True, goal=["minimize", "maximize"])


@given(st.lists(st.tuples(st.floats(), st.booleans()), min_size=1))
def test_masked_items_become_nan_and_the_others_are_unchanged(items):
    values, mask = zip(*items, strict=True)
    expected = [math.nan if is_masked else value for value, is_masked in items]
    masked = np.ma.array(values, mask=mask)
    for result in masked, list(masked), [masked], np.array([*masked, None], object)[:-1]:
        np.testing.assert_array_equal(convert_to_floats(result).ravel(), expected)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"variation": lambda bits, rng: np.ma.masked_all(len(bits))}, r"x\[0\] is nan"),
        (
            {"selection": lambda scores, errors, count, rng: np.ma.array([0] * count, mask=True)},
            "masked values",
        ),
    ],
)
def test_masked_child_or_index_is_rejected(search, message):
    with pytest.raises(islands.IslandsError, match=message):
        islands.run("onemax", search=search, evaluations=1000)
