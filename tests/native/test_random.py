"""The portable generator and its distributions, against NumPy and SciPy."""

import numpy as np
from scipy import stats

from islands._native.core.random import Random


def create_numpy_generator(random):
    """Return NumPy's SFC64 generator in the same state as `random`."""
    generator = np.random.SFC64()
    state = generator.state
    state["state"]["state"] = np.frombuffer(random.state, np.uint64)
    generator.state = state
    return generator


def test_stream_matches_numpy_sfc64():
    random = Random(7, 3)
    expected = create_numpy_generator(random).random_raw(100).tolist()
    assert [random.draw_uint64() for _ in range(100)] == expected


def test_exponential_matches_inverse_transform():
    random = Random(1)
    uniform = np.random.Generator(create_numpy_generator(random)).random(2000)
    actual = [random.draw_exponential() for _ in uniform]
    np.testing.assert_allclose(actual, -np.log1p(-uniform), rtol=0, atol=1e-11)


def test_normal_passes_kolmogorov_smirnov():
    random = Random(2)
    assert stats.kstest([random.draw_normal() for _ in range(5000)], "norm").pvalue > 0.01


def test_seeds_and_streams_give_distinct_values():
    assert (
        len({Random(seed, island).draw_uint64() for seed in range(30) for island in range(30)})
        == 900
    )
