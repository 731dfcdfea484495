"""Accuracy on ARC-format tasks, by whole runs with the default settings.

    python benchmarks/grids.py DIRECTORY --seconds 10 [--pooled] [--every N] [--seed S]

DIRECTORY holds task files, or a directory of them for each family: the `dataset` directory of
github.com/khalil-research/1D-ARC, or `data/evaluation` of github.com/fchollet/ARC-AGI. A task is
right if every test output is exact, at one attempt. The time includes building the module library.
With --pooled, one run learns a family's training pairs, and its program is judged on each task.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import islands
from islands.problems.grids.task_files import parse_task


def run_tasks(source: Path, paths: list[Path], arguments: argparse.Namespace) -> Counter[str]:
    """Learn from `source`, and count how the program does on the task files `paths`."""
    problem = {"name": "grids", "examples": str(source)}
    counts, start = Counter(tasks=len(paths)), time.process_time()
    with tempfile.TemporaryDirectory() as directory:
        options = {"seed": arguments.seed, "time": arguments.seconds, "out": Path(directory, "run")}
        try:
            run = islands.run({"problem": problem}, **options, **json.loads(arguments.sections))
        except islands.InputError:
            return counts
        with run:
            counts["milliseconds"] = round(1000 * (time.process_time() - start))
            if not run.best:
                return counts
            counts["fitted"] = len(paths) * (run.best.score == 1)
            for path in paths:
                pairs = parse_task(path.read_bytes(), path.name).test_pairs
                problem = run.components.problem
                counts["right"] += all(problem.is_exact(run.genome, pair) for pair in pairs)
    return counts


def print_counts(name: str, counts: Counter[str]) -> None:
    task_count = counts["tasks"]
    print(
        f"{name:24}{task_count:5} tasks{counts['fitted']:5} fitted{counts['right']:5} right"
        f"{counts['right'] / task_count:8.1%}{counts['milliseconds'] / 1000:8.0f} CPU-seconds",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="the time limit of each run")
    parser.add_argument("--pooled", action="store_true", help="one run for each family")
    parser.add_argument("--every", type=int, default=1, help="use only every Nth task of a family")
    parser.add_argument("--first", type=int, default=0, help="the index of the first task to use")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sections", default="{}", help='settings as JSON: {"genome": {...}}')
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    for family in sorted({path.parent for path in arguments.directory.rglob("*.json")}):
        paths = sorted(family.glob("*.json"))[arguments.first :: arguments.every]
        runs = [(family, paths)] if arguments.pooled else [(path, [path]) for path in paths]
        counts = sum((run_tasks(*run, arguments) for run in runs), Counter())
        print_counts(family.name, counts)
        total += counts
    print_counts("all", total)


if __name__ == "__main__":
    main()
