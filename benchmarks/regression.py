"""Compares symbolic regression with Operon's, on one core and by CPU time.

python benchmarks/regression.py speed
python benchmarks/regression.py accuracy [TABLE[:TARGET] ...]
python benchmarks/regression.py memory
"""

import argparse
import contextlib
import functools
import io
import math
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from pyoperon.sklearn import SymbolicRegressor as Operon
from sklearn.metrics import r2_score
from support import build_launcher_command, create_temporary_run

from islands.analysis import SymbolicRegressor
from islands.analysis.run import Run
from islands.data.reader import read_table
from islands.data.table import Floats
from islands.problems.regression import Regression

SPEED_TEST_FUNCTIONS = ("+", "-", "*", "/", "sin", "cos", "exp", "log")
OPERON_NAMES = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
MAX_NODES = 50
# Standard GP, which is comparable to Operon: one tree with linear scaling, in generations of 1,000.
STANDARD_GP_SETTINGS = {
    "problem.terms": 1,
    "problem.tuning": 0,
    "problem.parsimony": 0,
    "genome.max_nodes": MAX_NODES,
    "search.scheme": "generational",
    "search.population": 1000,
}


class SyntheticProblem(NamedTuple):
    """A function of inputs that are uniform in [low, high], with Gaussian noise."""

    function: Callable[..., Floats]
    input_count: int
    low: float
    high: float
    row_count: int = 1000
    # As a fraction of the target's standard deviation.
    noise: float = 0.01

    def sample_rows(self, seed: int) -> tuple[Floats, Floats]:
        random = np.random.default_rng(seed)
        x = random.uniform(self.low, self.high, (self.row_count, self.input_count))
        y = self.function(*x.T)
        return x, y + self.noise * y.std() * random.normal(size=self.row_count)


FRIEDMAN = SyntheticProblem(
    lambda a, b, c, d, e, *_: 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
    input_count=10,
    low=0,
    high=1,
)
# No default setting was tuned on these problems.
SYNTHETIC_PROBLEMS = {
    "Pagie-1": SyntheticProblem(lambda a, b: 1 / (1 + a**-4) + 1 / (1 + b**-4), 2, -5, 5),
    "unwrapped ball": SyntheticProblem(
        lambda *x: 10 / (5 + sum((column - 3) ** 2 for column in x)), 5, 0.05, 6.05
    ),
    "Poly-10": SyntheticProblem(
        lambda a, b, c, d, e, f, g, h, i, j: a * b + c * d + e * f + a * g * i + c * f * j,
        10,
        -1,
        1,
    ),
    "law of cosines": SyntheticProblem(
        lambda a, b, c: np.sqrt(a * a + b * b - 2 * a * b * np.cos(c)), 3, 1, 5
    ),
    "damped wave": SyntheticProblem(
        lambda a, k, w, t: a * np.exp(-k * t / 3) * np.cos(w * t), 4, 0.5, 3
    ),
}


def create_operon(
    functions: tuple[str, ...], evaluations: int, seed: int, **options: Any
) -> Operon:
    names = [OPERON_NAMES.get(name, name) for name in functions]
    return Operon(
        allowed_symbols=",".join([*names, "constant", "variable"]),
        max_length=MAX_NODES,
        generations=10**6,
        max_evaluations=evaluations,
        random_state=seed,
        **options,
    )


def time_fit(model: Any, x: Floats, y: Floats) -> float:
    start = time.process_time()
    model.fit(x, y)
    return time.process_time() - start


@contextlib.contextmanager
def capture_evaluators() -> Iterator[list[Any]]:
    """Yield a list that receives each evaluator that a fit creates."""
    evaluators, original = [], Regression.create_evaluator

    def create_evaluator(problem: Regression) -> Any:
        evaluators.append(original(problem))
        return evaluators[-1]

    with mock.patch.object(Regression, "create_evaluator", create_evaluator):
        yield evaluators


def measure_islands_rates(
    x: Floats, y: Floats, evaluation_limit: int, seed: int, settings: dict
) -> tuple[float, ...]:
    """Return node-rows per second, evaluations per second, and the mean evaluated tree size."""
    settings = settings | {"problem.search_rows": len(y)}
    model = SymbolicRegressor(
        evaluations=evaluation_limit,
        functions=SPEED_TEST_FUNCTIONS,
        validation=0,
        settings=settings,
        random_state=seed,
    )
    with capture_evaluators() as evaluators:
        seconds = time_fit(model, x, y)
    work, trees = max(evaluator.get_work_counts() for evaluator in evaluators)
    return work / seconds, model.n_evaluations_ / seconds, work / len(y) / trees


def measure_operon_rates(
    x: Floats, y: Floats, evaluation_limit: int, seed: int
) -> tuple[float, ...]:
    """Return the same for Operon. Using the tree size of its last generation favours it."""
    model = create_operon(SPEED_TEST_FUNCTIONS, evaluation_limit, seed)
    rate = 1 / time_fit(model, x, y) * model.stats_["evaluation_count"]
    nodes = statistics.mean(individual.Genotype.Length for individual in model.individuals_[:1000])
    return rate * nodes * len(y), rate, nodes


def benchmark_speed(arguments: argparse.Namespace) -> None:
    print("| rows | search | node-rows/s | ratio | evaluations/s | ratio | nodes |")
    print("|---|---|---|---|---|---|---|")
    for rows, evaluation_limit in (
        (100, 200_000),
        (1000, 60_000),
        (10_000, 20_000),
        (100_000, 10_000),
    ):
        runs: dict[str, list[tuple[float, ...]]] = {"Operon": [], "plain": [], "default": []}
        for seed in range(arguments.seeds or 3):
            x, y = FRIEDMAN._replace(row_count=rows).sample_rows(seed)
            runs["Operon"].append(measure_operon_rates(x, y, evaluation_limit, seed))
            runs["plain"].append(
                measure_islands_rates(x, y, 3 * evaluation_limit, seed, STANDARD_GP_SETTINGS)
            )
            runs["default"].append(measure_islands_rates(x, y, evaluation_limit // 2, seed, {}))
        operon_rates = np.median(runs["Operon"], axis=0)
        for name, rates in runs.items():
            work, trees, nodes = np.median(rates, axis=0)
            print(
                f"| {rows:,} | {name} | {work / 1e9:.2f} G | {work / operon_rates[0]:.1f} "
                f"| {trees:,.0f} | {trees / operon_rates[1]:.1f} | {nodes:.0f} |",
                flush=True,
            )


def load_table(name: str) -> tuple[Floats, Floats]:
    """Return the complete rows of "PATH[:TARGET]", with indicators for text columns.

    The target defaults to the last column.
    """
    path, _, target = name.partition(":")
    table = read_table(Path(path).read_bytes(), path)
    target_column = table.get_column(target) if target else table.columns[-1]
    columns = []
    for column in [
        *(other for other in table.columns if other is not target_column),
        target_column,
    ]:
        labels = [text for text in column.texts if text not in column.missing_markers]
        indicators = [
            np.where(column.is_missing, np.nan, column.match_label(label)) for label in labels
        ]
        columns += indicators or [column.numbers]
    rows = pd.DataFrame(np.transpose(columns)).dropna().drop_duplicates().to_numpy()
    return rows[:, :-1], rows[:, -1]


class TimedFitter:
    """Fits models for about `seconds` of CPU time, by adapting their evaluation limit.

    `create_model` takes an evaluation limit and a seed.
    """

    def __init__(self, seconds: float, create_model: Callable[[int, int], Any]) -> None:
        self.seconds, self.create_model = seconds, create_model
        self.evaluation_limit: int | None = None

    def fit_model(self, x: Floats, y: Floats, seed: int) -> tuple[Any, float]:
        """Return a fitted model and its CPU time. The first call calibrates the limit."""
        if self.evaluation_limit is None:
            self.evaluation_limit = 10_000
            for _ in range(2):
                elapsed = time_fit(self.create_model(self.evaluation_limit, seed), x, y)
                self.evaluation_limit = int(self.evaluation_limit * self.seconds / elapsed)
        model = self.create_model(self.evaluation_limit, seed)
        elapsed = time_fit(model, x, y)
        self.evaluation_limit = int(self.evaluation_limit * math.sqrt(self.seconds / elapsed))
        return model, elapsed


def compare_methods(
    sample_data: Callable[[int], tuple[Floats, Floats]], seconds: float, seeds: range
) -> Any:
    """Return the test R², size and CPU time of each seed's fit, grouped by method."""
    functions = tuple(SymbolicRegressor().functions)
    fitters = {
        f"Operon, tuning {probability:.0%}": TimedFitter(
            seconds,
            functools.partial(
                create_operon,
                functions,
                optimizer_iterations=5,
                local_search_probability=probability,
            ),
        )
        for probability in (1.0, 0.1)
    }
    # Islands gets at most half of Operon's time, with a margin for the error of the calibration.
    fitters["Islands"] = TimedFitter(
        0.45 * seconds,
        lambda evaluation_limit, seed: SymbolicRegressor(
            evaluations=evaluation_limit, max_size=MAX_NODES, random_state=seed
        ),
    )
    rows = []
    for seed in seeds:
        x, y = sample_data(seed)
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 4])
        for name, fitter in fitters.items():
            model, elapsed = fitter.fit_model(x[train], y[train], seed)
            values = model.predict(x[test])
            score = r2_score(y[test], values) if np.isfinite(values).all() else -np.inf
            size = model.formula_.size if name == "Islands" else model.stats_["model_complexity"]
            rows.append((name, score, size, elapsed))
    return pd.DataFrame(rows, columns=["name", "score", "size", "seconds"]).groupby("name")


def benchmark_accuracy(arguments: argparse.Namespace) -> None:
    """Print a row for each data set. Operon's columns are for the better of its two settings."""
    samplers = {
        Path(table).stem: (lambda _, table=table: load_table(table)) for table in arguments.tables
    }
    samplers |= {name: problem.sample_rows for name, problem in SYNTHETIC_PROBLEMS.items()}
    print("| data | median R² | Operon's | worst R² | Operon's | nodes | Operon's | s | Operon's |")
    print("|---" * 9 + "|")
    for name, sampler in samplers.items():
        results = compare_methods(sampler, arguments.seconds, range(1, 1 + (arguments.seeds or 10)))
        summary = results.agg(
            score=("score", "median"),
            worst=("score", "min"),
            size=("size", "median"),
            seconds=("seconds", "mean"),
        )
        rows = summary.loc["Islands"], summary.loc[summary.drop("Islands").score.idxmax()]
        formats = (".4f", ".3f", ".0f", ".2f")
        cells = [f"{row.iloc[index]:{spec}}" for index, spec in enumerate(formats) for row in rows]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


MEASURED_FIT_SCRIPT = """
import sys
from islands import cli, launcher
status = cli.main(sys.argv[1:])
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
sys.stdout.write(f"peak {launcher.get_rank()} {peak}\\n")
sys.exit(status)
"""


def measure_peak_memory(table: Path, ranks: int) -> tuple[list[float], float, float | None]:
    """Return each rank's peak memory in MB, the wall time of the fit, and its held-out R²."""
    with create_temporary_run() as run:
        fit_arguments = [
            "fit",
            table,
            "--target",
            "y",
            "--evaluations",
            "20000",
            "--quiet",
            "--out",
            run,
        ]
        start = time.perf_counter()
        command = [
            *build_launcher_command(ranks),
            sys.executable,
            "-c",
            MEASURED_FIT_SCRIPT,
            *fit_arguments,
        ]
        output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=600)
        seconds = time.perf_counter() - start
        with Run(run) as stored:
            held_out = stored.best and stored.best.held_out
    lines = sorted(line.split() for line in output.stdout.splitlines() if line.startswith("peak"))
    return [int(fields[2]) * 1024 / 1e6 for fields in lines], seconds, held_out


def benchmark_memory(arguments: argparse.Namespace) -> None:
    x, y = FRIEDMAN._replace(row_count=1_000_000).sample_rows(0)
    text = io.BytesIO()
    header = ",".join([*(f"x{index}" for index in range(x.shape[1])), "y"])
    np.savetxt(text, np.c_[x, y], "%.6f", ",", header=header, comments="")
    size = len(text.getbuffer()) / 1e6
    print(f"The file has {size:.0f} MB, and its numbers {(x.nbytes + y.nbytes) / 1e6:.0f} MB.")
    with tempfile.TemporaryDirectory() as directory:
        small, large = Path(directory, "small.csv"), Path(directory, "large.csv")
        large.write_bytes(text.getbuffer())
        small.write_bytes(b"\n".join(text.getvalue()[:100_000].split(b"\n")[:100]))
        baselines, (peaks, seconds, held_out) = (
            measure_peak_memory(small, 3)[0],
            measure_peak_memory(large, 3),
        )
    for rank, (baseline, peak) in enumerate(zip(baselines, peaks, strict=True)):
        print(
            f"rank {rank}: {peak:.0f} MB, {peak / size:.2f} times the file. "
            f"Beyond the {baseline:.0f} MB of a fit to 100 rows: "
            f"{(peak - baseline) / size:.2f} times."
        )
    print(f"The command took {seconds:.1f} s, for a held-out R² of {held_out:.4f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    benchmarks = {
        "speed": benchmark_speed,
        "accuracy": benchmark_accuracy,
        "memory": benchmark_memory,
    }
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--seconds", type=float, default=2, help="Operon's CPU time for a fit")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    benchmarks[arguments.benchmark](arguments)
