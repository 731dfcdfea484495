"""Measures the utilisation of ranks with a Python fitness function that sleeps for 10 to 100 ms.

Utilisation is the time inside the function, over the rank count times the interval from the first
call to the last return. So it accounts for the idle time at the end, when the budget runs out.
"""

import argparse

import numpy as np
from support import create_temporary_run, start_cli, wait_for_results

FITNESS_SOURCE = """
import os, random, time

LOG = open(f"{__file__}.{os.getpid()}.log", "w", 1)

def score(x):
    start = time.monotonic()
    time.sleep(random.uniform(0.01, 0.1))
    print(start, time.monotonic(), file=LOG)
    return x.sum()
"""
EXPERIMENT = '[problem]\nname = "python"\nfunction = "fitness.py:score"\n[genome]\nlength = 1000\n'


def measure_utilisation(scheme: str, ranks: int, evaluations: int) -> float:
    with create_temporary_run() as run_directory:
        (run_directory.parent / "fitness.py").write_text(FITNESS_SOURCE)
        (experiment := run_directory.parent / "sleeping.toml").write_text(EXPERIMENT)
        arguments = [
            "--out",
            run_directory,
            "--evaluations",
            evaluations,
            "--set",
            f"search.scheme={scheme}",
        ]
        with start_cli(experiment, "--quiet", *arguments, ranks=ranks) as job:
            status, _ = wait_for_results(job, run_directory)
        calls = np.concatenate(
            [np.loadtxt(log, ndmin=2) for log in run_directory.parent.glob("*.log")]
        )
    # The run also verifies its best score, with calls outside the budget.
    assert len(calls) == evaluations + status.check_evaluations
    return np.diff(calls).sum() / (ranks * np.ptp(calls))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=16)
    parser.add_argument("--evaluations", type=int, default=32_000)
    parser.add_argument("--schemes", nargs="+", default=["default", "generational", "steady-state"])
    options = parser.parse_args()
    for scheme in options.schemes:
        utilisation = measure_utilisation(scheme, options.ranks, options.evaluations)
        print(f"{scheme:14} {options.ranks} ranks are busy {utilisation:.1%} of the time")


if __name__ == "__main__":
    main()
