"""Repeats an experiment for cells, and prints how each run ended.

    python benchmarks/cell_runs.py EXPERIMENT --seconds 20 --seeds 101 110 [KEY=VALUE ...]

EXPERIMENT is a built-in, an experiment file, or an image to grow. A VALUE is JSON, as in
problem.size=40. The figures of docs/results.md for pictures and cell tasks come from this script.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import islands


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its finished fitness workers."""
    return sum(os.times()[:4])


def print_run(experiment: Any, seed: int, seconds: float, sections: dict[str, Any]) -> None:
    start = get_cpu_seconds()
    with tempfile.TemporaryDirectory() as directory:
        options = {"seed": seed, "time": seconds, "out": Path(directory, "run")}
        with islands.run(experiment, **options, **sections) as run:
            best, problem, kind = run.best, run.components.problem, run.components.kind
            fields = {
                "seed": seed,
                "CPU-seconds": round(get_cpu_seconds() - start, 1),
                "evaluations": run.status.evaluations,
                "solved": best.solved,
                "score": round(best.score, 4),
                "held out": best.held_out,
                "genes": len(kind.unpack(run.genome).genes),
            }
            if problem.name == "pattern":
                fields["living sites"] = np.count_nonzero(problem.target.sites)
    print(", ".join(f"{name} {value}" for name, value in fields.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("experiment")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seconds", type=float, default=20, help="the time limit of each run")
    parser.add_argument("--seeds", type=int, nargs=2, default=(1, 1), metavar=("FIRST", "LAST"))
    arguments = parser.parse_intermixed_args()
    experiment, sections = arguments.experiment, defaultdict(dict)
    if experiment.endswith(".png"):
        experiment = {"problem": {"name": "pattern", "target": experiment}}
    for setting in arguments.settings:
        name, _, value = setting.partition("=")
        section, _, key = name.partition(".")
        sections[section][key] = json.loads(value)
    for seed in range(arguments.seeds[0], arguments.seeds[1] + 1):
        print_run(experiment, seed, arguments.seconds, sections)


if __name__ == "__main__":
    main()
