"""Measures site-steps per second for each cell problem and update order, against the French flag.

Each figure covers the whole search loop, including variation, after a warm-up period of evolution.
"""

import time
from typing import Any

from islands.config.experiment import load_experiment
from islands.loading.components import ExperimentComponents

MEASUREMENT_SECONDS = 1.5
WORKLOADS: list[tuple[str, dict[str, Any]]] = [
    ("french-flag", {}),
    ("self-repair", {}),
    ("nordic", {}),
    ("wall-defects", {}),
    ("density", {}),
    ("multiplexer", {}),
    ("french-flag", {"genome.order": "fixed"}),
    ("french-flag", {"genome.order": "random"}),
]


def measure_rates(name: str, settings: dict[str, Any]) -> tuple[float, float]:
    """Return the site-steps and the evaluations per second of a built-in experiment."""
    components = ExperimentComponents(load_experiment(name).apply_overrides(settings))
    evaluator = components.problem.create_evaluator()
    search_loop = components.scheme.create_search_loop(evaluator, 1001, 0)
    # The first pass is the warm-up.
    for _ in range(2):
        start, initial_work, evaluation_count = time.process_time(), evaluator.work_count, 0
        while (seconds := time.process_time() - start) < MEASUREMENT_SECONDS:
            evaluation_count += search_loop.advance(16, 1 << 60)
    return (evaluator.work_count - initial_work) / seconds, evaluation_count / seconds


def main() -> None:
    results = [measure_rates(*workload) for workload in WORKLOADS]
    for (name, settings), (step_rate, evaluation_rate) in zip(WORKLOADS, results, strict=True):
        print(
            f"{' '.join([name, *settings.values()]):19} {step_rate / 1e6:5.0f} million "
            f"site-steps/s, {step_rate / results[0][0]:.2f}x; {evaluation_rate:8,.0f} evaluations/s"
        )


if __name__ == "__main__":
    main()
