"""Measures the overhead of the Python API and the command line, and the time of each command.

The baseline of a run is its search loop alone: the same evaluations, without the runtime.
"""

import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from support import format_set_options, measure_cpu_seconds

import islands
from islands.config.experiment import load_experiment
from islands.loading.components import ExperimentComponents

MEASUREMENT_SECONDS = 1.5
WORKLOADS: dict[str, tuple[str, dict[str, Any]]] = {
    "cells, 16 × 16": ("french-flag", {}),
    "cells, 256 × 256": ("french-flag", {"problem.size": 256}),
    "cells, 5,000 lineages": ("french-flag", {"search.population": 5000}),
    "bits, 20": ("onemax", {"genome.length": 20}),
    "bits, 1,000,000": ("onemax", {"genome.length": 1_000_000}),
    "bits, 100,000 strings": ("onemax", {"search.population": 100_000}),
    "tree, parity 3": ("parity", {"problem.order": 3}),
    "tree, parity 16": ("parity", {"problem.order": 16}),
    "push, 16": ("order", {}),
    "push, 500": ("order", {"problem.size": 500}),
    "critter, 20": ("critters", {}),
    "critter, 2,000": (
        "critters",
        {"search.population": 2000, "problem.rows": 700, "problem.columns": 700},
    ),
}


def measure_search_loop(name: str, settings: dict[str, Any]) -> tuple[int, float]:
    """Return the evaluation count and the CPU seconds of a bare search loop."""
    components = ExperimentComponents(load_experiment(name).apply_overrides(settings))
    start_seconds = time.process_time()
    search_loop = components.scheme.create_search_loop(
        components.problem.create_evaluator(), 1001, 0
    )
    while (seconds := time.process_time() - start_seconds) < MEASUREMENT_SECONDS:
        search_loop.advance(1 + search_loop.evaluation_count // 10, 1 << 60)
    return search_loop.evaluation_count, seconds


def print_run_overheads() -> None:
    print("| run | evaluations/s | API / search loop | command / search loop |\n|---|---|---|---|")
    for title, (name, settings) in WORKLOADS.items():
        evaluation_count, loop_seconds = measure_search_loop(name, settings)
        settings = settings | {"stop.when_solved": False, "stop.evaluations": evaluation_count}
        start_seconds = time.process_time()
        islands.run(name, settings=settings, seed=1001).close()
        api_seconds = time.process_time() - start_seconds
        cli_seconds = measure_cpu_seconds(name, "--seed=1001", *format_set_options(settings))
        ratios = f"{api_seconds / loop_seconds:.2f} | {cli_seconds / loop_seconds:.2f}"
        print(f"| {title} | {evaluation_count / loop_seconds:,.0f} | {ratios} |")


def print_command_times() -> None:
    rows = np.random.default_rng(0).random((1000, 5))
    np.savetxt("t.csv", rows, delimiter=",", header="a,b,c,d,y", comments="")
    Path("s.toml").write_text('experiment = "wave"\nreplicates = 10\nevaluations = 1000\n')
    for command_line in (
        *("list", "init nordic", "run --evaluations 1000 --out a", "resume a --evaluations 2000"),
        *("status a", "show a", "score a a", "replay a", "export a history", "export a movie"),
        *("report a", "study s.toml", "compare runs/s"),
        *("fit t.csv --target y --evaluations 1000 --out b", "predict b t.csv"),
    ):
        print(
            f"{command_line:48} {measure_cpu_seconds(*command_line.split(), cwd=Path.cwd()):.2f} s"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        print_run_overheads()
        print_command_times()
