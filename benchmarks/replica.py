"""Measures what the worker's replica of the search loop gains, for a fast Python fitness function.

Rates are evaluations per CPU-second of the rank and its worker together, less start-up. The two
configurations alternate, and the median of the rounds is printed.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

from support import create_temporary_run

import islands
from islands.evaluation import subprocess_evaluator

Fitness = Callable[[Any], float]


def get_first_bit(bits: Any) -> float:
    return float(bits[0])


def spin_100_microseconds(bits: Any) -> float:
    deadline = time.thread_time() + 100e-6
    while time.thread_time() < deadline:
        pass
    return float(bits[0])


# (function, scheme, evaluations with the replica, evaluations without): a few seconds of each.
WORKLOADS = [
    (get_first_bit, "default", 2_000_000, 40_000),
    (get_first_bit, "steady-state", 2_000_000, 40_000),
    (get_first_bit, "generational", 2_000_000, 1_000_000),
    (spin_100_microseconds, "default", 20_000, 15_000),
    (spin_100_microseconds, "steady-state", 20_000, 15_000),
    (spin_100_microseconds, "generational", 20_000, 20_000),
]


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its finished children."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure_run(function: Fitness, scheme: str, evaluation_count: int) -> float:
    """Return the CPU time of one run."""
    start_seconds = get_cpu_seconds()
    with create_temporary_run() as run_directory:
        options: dict[str, Any] = {"genome": {"length": 64}, "search": {"scheme": scheme}}
        islands.run(function, evaluations=evaluation_count, seed=1, out=run_directory, **options)
    return get_cpu_seconds() - start_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    round_count = parser.parse_args().rounds
    startup_seconds = statistics.median(measure_run(get_first_bit, "default", 1) for _ in range(5))
    for function, scheme, count_with, count_without in WORKLOADS:
        rates_with, rates_without = [], []
        for _ in range(round_count):
            seconds = measure_run(function, scheme, count_with)
            rates_with.append(count_with / (seconds - startup_seconds))
            with mock.patch.object(subprocess_evaluator, "REPLICA_THRESHOLD_SECONDS", 0):
                seconds = measure_run(function, scheme, count_without)
            rates_without.append(count_without / (seconds - startup_seconds))
        ratios = [first / second for first, second in zip(rates_with, rates_without, strict=True)]
        print(
            f"{function.__name__:22} {scheme:13} {statistics.median(rates_with):10,.0f} with, "
            f"{statistics.median(rates_without):8,.0f} without, {statistics.median(ratios):5.2f}x "
            f"({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
