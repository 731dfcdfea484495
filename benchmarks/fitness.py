"""Compares Islands with pygmo, DEAP and Propulate on a trivial Python fitness function.

The function returns a string's first bit. Each is a generational algorithm of 100 strings, with
tournaments of three, one-point crossover with probability 0.9, and flips with probability 1/length.
Propulate has no generations, and only uniform crossover. Time is CPU time. That of Islands covers
the whole command, with its start-up, its worker process and its archive.

Propulate needs NumPy 1, so it runs in another environment: name its Python with --propulate.
"""

import argparse
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from support import create_temporary_run, measure_cpu_seconds

import islands

POPULATION, TOURNAMENT, CROSSOVER = 100, 3, 0.9


def measure_islands_rate(length: int, evaluations: int, scheme: str) -> float:
    with create_temporary_run() as run_directory:
        return evaluations / measure_cpu_seconds(
            *prepare_arguments(run_directory, length, evaluations, scheme)
        )


def prepare_arguments(
    run_directory: Path, length: int, evaluations: int, scheme: str
) -> list[object]:
    (run_directory.parent / "fitness.py").write_text("def first_bit(x):\n    return x[0]\n")
    operators = f"population = {POPULATION}\ntournament = {TOURNAMENT}\ncrossover = {CROSSOVER}"
    (experiment := run_directory.parent / "first.toml").write_text(
        '[problem]\nname = "python"\nfunction = "fitness.py:first_bit"\n'
        f'[genome]\nlength = {length}\ncrossover = "one-point"\n'
        f'[search]\nscheme = "{scheme}"\n{operators * (scheme != "default")}'
    )
    return [experiment, "--out", run_directory, "--seed", 1, "--evaluations", evaluations]


def measure_pygmo_rate(length: int, evaluations: int) -> float:
    import pygmo

    class FirstBit:
        def fitness(self, x: list[float]) -> tuple[float]:
            return (-x[0],)

        def get_bounds(self) -> tuple[list[int], list[int]]:
            return [0] * length, [1] * length

        def get_nix(self) -> int:
            return length

    # Its mutation redraws a gene, which changes a bit half of the time.
    operators = {"cr": CROSSOVER, "m": 2 / length, "crossover": "single", "mutation": "uniform"}
    sga = pygmo.sga(evaluations // POPULATION, param_s=TOURNAMENT, seed=1, **operators)
    start_time = time.process_time()
    population = pygmo.algorithm(sga).evolve(pygmo.population(FirstBit(), POPULATION, seed=1))
    return population.problem.get_fevals() / (time.process_time() - start_time)


def measure_deap_rate(length: int, evaluations: int) -> float:
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (1.0,)

    class Individual(list[int]):
        def __init__(self, bits: list[int]) -> None:
            super().__init__(bits)
            self.fitness = Fitness()

    toolbox = base.Toolbox()
    # Ten times as fast as its default, a deep copy.
    toolbox.register("clone", Individual)
    toolbox.register("evaluate", lambda x: (x[0],))
    toolbox.register("mate", tools.cxOnePoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=1 / length)
    toolbox.register("select", tools.selTournament, tournsize=TOURNAMENT)
    start_time = time.process_time()
    population = [Individual(random.choices((0, 1), k=length)) for _ in range(POPULATION)]
    generations = evaluations // POPULATION
    _, log = algorithms.eaSimple(population, toolbox, CROSSOVER, 1, generations, verbose=False)
    return sum(log.select("nevals")) / (time.process_time() - start_time)


def measure_propulate_rate(length: int, python: str) -> float:
    arguments = [
        python,
        Path(__file__).with_name("propulate_peer.py"),
        length,
        POPULATION,
        CROSSOVER,
    ]
    return float(subprocess.check_output(list(map(str, arguments)), stderr=subprocess.DEVNULL))


def print_rate_over_time(length: int, evaluations: int) -> None:
    with create_temporary_run() as run_directory:
        measure_cpu_seconds(*prepare_arguments(run_directory, length, evaluations, "generational"))
        with islands.open(run_directory) as run:
            history = run.history
    deciles = history.groupby(history["evaluations"] * 10 // (evaluations + 1)).last()
    rates = (deciles["evaluations"].diff() / deciles["seconds"].diff()).dropna()
    print(f"Rate in each later tenth of {evaluations:,}, over the median, by the wall clock:")
    print(" ".join(f"{rate:.2f}" for rate in rates / rates.median()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--evaluations", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--propulate", metavar="PYTHON")
    options = parser.parse_args()
    length, evaluations = options.length, options.evaluations
    rates: dict[str, Callable[[], float]] = {
        f"Islands, {scheme}": partial(measure_islands_rate, length, evaluations, scheme)
        for scheme in ("generational", "steady-state", "default")
    }
    rates["pygmo"] = partial(measure_pygmo_rate, length, evaluations // 25)
    rates["DEAP"] = partial(measure_deap_rate, length, evaluations // 50)
    if options.propulate:
        rates["Propulate"] = partial(measure_propulate_rate, length, options.propulate)
    rounds = [[rate() for rate in rates.values()] for _ in range(options.rounds)]
    for column, name in enumerate(rates):
        rate = statistics.median(row[column] for row in rounds)
        ratio = statistics.median(row[0] / row[column] for row in rounds)
        print(f"{name:22} {rate:12,.0f} evaluations a second   the first is {ratio:.1f}x")
    print_rate_over_time(length, evaluations)


if __name__ == "__main__":
    main()
