"""The accuracy of a `grids` program against the size of the grid."""

import collections
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from islands.analysis.report import style
from islands.analysis.run import Run
from islands.config.experiment import BUILTIN_DIRECTORY, Experiment
from islands.problems.grids import BUILTIN_GENERATORS, GENERATORS_FILE, Grids
from islands.problems.grids.task_files import Pair

MAX_SIZE_COUNT, MAX_PAIRS_PER_SIZE = 10, 50
# No further round of pairs starts after this time. A user's generator can take any time.
TIMEOUT_SECONDS = 3.0

# Takes the arguments of `Grids.generate_pair`.
PairGenerator = Callable[[int, int, bool], Pair]


class PairResult(NamedTuple):
    """A prediction's fraction of right sites, for a pair of a given size."""

    size: int
    accuracy: float


def find_pair_generator(run: Run) -> PairGenerator | None:
    """Return the run's generator if it may be executed, or the installed copy of a built-in."""
    problem = run.components.problem
    if not isinstance(problem, Grids) or not problem.generator:
        return None
    if run.can_evaluate:
        return problem.generate_pair
    reference, source = problem.settings.generator, BUILTIN_DIRECTORY / GENERATORS_FILE
    is_builtin = reference in BUILTIN_GENERATORS and (
        problem.experiment.files.get(GENERATORS_FILE) == source.read_bytes()
    )
    if not is_builtin:
        return None
    section = {"generator": reference}
    experiment = Experiment("", {"problem": section}, str(BUILTIN_DIRECTORY))
    return Grids(section, experiment).generate_pair


def compute_accuracy(problem: Grids, genome: bytes, pair: Pair) -> float:
    """Return the fraction of right sites in the prediction."""
    return float(np.mean(problem.predict(genome, pair.input) == pair.output))


def get_held_out_size(problem: Grids) -> int:
    """Return the size of a generator's held-out pairs."""
    return problem.settings.held_out_size or 2 * problem.settings.max_size + 1


def measure_generated_pairs(
    problem: Grids, genome: bytes, generate_pair: PairGenerator
) -> list[PairResult]:
    """Evaluate equally many held-out pairs at each size, from `min_size` to the held-out size."""
    settings = problem.settings
    required_sizes = settings.min_size, settings.max_size, get_held_out_size(problem)
    spaced = np.geomspace(min(required_sizes), max(required_sizes), MAX_SIZE_COUNT - 1)
    sizes = sorted({*required_sizes, *spaced.round().astype(int).tolist()})
    deadline, results = time.monotonic() + TIMEOUT_SECONDS, []
    for index in range(MAX_PAIRS_PER_SIZE):
        for size in sizes:
            pair = generate_pair(size, index, True)
            results.append(PairResult(size, compute_accuracy(problem, genome, pair)))
        if time.monotonic() > deadline:
            break
    return results


def draw_generated_accuracy(figure: Figure, problem: Grids, results: Iterable[PairResult]) -> None:
    """Draw the fractions of exact pairs and of right sites against the generator's size."""
    accuracies = collections.defaultdict(list)
    for size, accuracy in results:
        accuracies[size].append(accuracy)
    sizes, values = list(accuracies), np.array(list(accuracies.values()))
    axes, settings = figure.subplots(), problem.settings
    axes.axvspan(settings.min_size, settings.max_size, color="#e8eaed", label="training sizes")
    axes.plot(sizes, (values == 1).mean(axis=1), "o-", label="exact pairs")
    axes.plot(sizes, values.mean(axis=1), "x--", label="right sites")
    axes.set(xscale="log", xlabel=f"size, with {values.shape[1]} held-out pairs at each")
    axes.set(ylabel="fraction", ylim=(-0.04, 1.04))
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    figure.legend(loc="outside upper right", ncols=3)


def draw_pair_accuracy(figure: Figure, results: dict[str, Sequence[PairResult]]) -> None:
    """Draw a point for each pair of each named set, against its number of sites."""
    axes = figure.subplots()
    for (name, items), marker, colour in zip(results.items(), "oD", style.COLOURS, strict=False):
        for is_exact in (True, False):
            if points := [item for item in items if (item.accuracy == 1) == is_exact]:
                label = f"{name}, {'exact' if is_exact else 'not exact'}: {len(points):,}"
                fill, size = colour if is_exact else "none", 7 if marker == "o" else 4
                axes.plot(*np.transpose(points), marker, c=colour, mfc=fill, ms=size, label=label)
    axes.set(xlabel="sites in the grid", ylabel="fraction of right sites")
    axes.set_ylim(min(axes.get_ylim()[0], 0.9), 1.02)
    style.set_integer_ticks(axes.xaxis)
    axes.grid(axis="y")
    figure.legend(loc="outside upper right", ncols=4)
