"""Evaluates consecutive children of real searches, against the same model in tuned Numba.

    python benchmarks/children.py [--picture PNG] [--tasks TASK.json ...] [--count 2000]

Each search's children are recorded early in it, and again later. Islands then scores them with
their recorded thresholds, and with warm caches. The peer gets its genomes ready compiled, and runs
only the developments that it could not avoid: the first for a child that was rejected, and none for
one that is too long to be accepted. Its final states are checked against the kernel's.

The emoji are at github.com/googlefonts/noto-emoji, and `grids.py` says where the tasks are.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cell_peer import Board, Plane

from islands._native.core.population import Population
from islands.config.experiment import Experiment, load_experiment
from islands.genomes.cells.layout import MAX_RANGE
from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.problems.density import VALIDATION_COUNT, Density
from islands.problems.grids import Grids
from islands.problems.grids.training import pack_pairs
from islands.problems.pattern import Pattern

# The late sample starts after this many times the sample's size.
LATE_FACTOR = 3
CHECKED_CHILD_COUNT = 20
ROUTINE_DEVELOPMENT_COUNT = 3
RING_BATCH_SIZE = 8


class Development(NamedTuple):
    board: Board
    step_count: int
    wound_step: int
    wound: Plane
    # Returns the kernel's count of wrong sites for a genome.
    count_errors: Callable[[bytes], int]


def create_development(
    problem: Any,
    cells: Plane,
    target: Plane,
    step_count: int,
    wound_step: int = 0,
    wound: Any = None,
) -> Development:
    is_ring, is_confined = isinstance(problem, Density), isinstance(problem, Grids)
    board = Board(cells, target, is_ring, is_confined)
    mask = np.zeros(cells.shape, bool) if wound is None else wound[:, :, None]
    grid = (
        problem.create_grid(cells.shape, cells.shape[2])
        if is_ring
        else problem.kind.create_grid(*cells.shape[:2])
    )
    grid.blocks_messages = is_confined
    grid.get_habitable_array()[:] = np.where(is_confined & (cells == 0), 0, -1)

    def count_errors(genome: bytes) -> int:
        grid.load(genome)
        grid.place_all(cells.astype(np.int16).tobytes())
        grid.advance(wound_step)
        grid.clear_sites(np.flatnonzero(mask))
        grid.advance(step_count - wound_step)
        return int(np.count_nonzero(grid.get_colour_array() != target))

    return Development(board, step_count, wound_step, board.flatten_plane(mask), count_errors)


def list_developments(problem: Any) -> list[Development]:
    """Return a problem's developments, in the order in which a genome meets them."""
    if isinstance(problem, Pattern):
        cells = np.zeros((*problem.shape, 1), np.int16)
        cells[problem.start] = 1
        target = problem.connected_target.colours[:, :, None]
        return [
            create_development(problem, cells, target, item.step_count, item.wound_step, item.wound)
            for item in problem.training_scenarios
        ]
    canvases = (
        problem.small_rings if isinstance(problem, Density) else pack_pairs(problem.training_pairs)
    )
    return [create_development(problem, c.inputs, c.targets, c.step_count) for c in canvases]


def list_full_rings(problem: Density, case_seed: int) -> list[Development]:
    """Return a draw of the task's own starts, in batches that stay in the cache."""
    cases = problem.draw_training_cases(case_seed)
    cells, targets = (np.moveaxis(array, 0, -1) for array in (cases.cells, cases.targets))
    return [
        create_development(problem, cells[..., batch], targets[..., batch], problem.steps)
        for start in range(0, cells.shape[2], RING_BATCH_SIZE)
        for batch in [slice(start, start + RING_BATCH_SIZE)]
    ]


def create_selector(problem: Any) -> Callable[[Individual, int], list[Development]]:
    """Return a function from a child and its case seed to its unavoidable developments."""
    developments = list_developments(problem)
    if isinstance(problem, Density):
        validation, training = (list_full_rings(problem, seed) for seed in (1, 1000))

    def select_developments(child: Individual, case_seed: int) -> list[Development]:
        if child.solved:
            return developments
        if isinstance(problem, Pattern):
            return developments[: 1 if child.score == -np.inf else ROUTINE_DEVELOPMENT_COUNT]
        if isinstance(problem, Density) and case_seed <= VALIDATION_COUNT:
            return validation
        if isinstance(problem, Density) and child.score > 0:
            return developments + training
        return developments[: child.score > -np.inf]

    return select_developments


def iter_samples(
    components: ExperimentComponents, evaluator: Any, count: int
) -> Iterator[tuple[str, Population, list[float]]]:
    """Yield consecutive children, with the best score that each had to beat."""
    search_loop = components.scheme.create_search_loop(evaluator, 1001, 0)
    for phase, start in (("early", 1), ("late", LATE_FACTOR * count)):
        search_loop.advance(start - search_loop.evaluation_count, 1 << 60)
        children, best_scores = Population(components.kind.native, count, 0), []
        for slot in range(count):
            children.set_individual(slot, search_loop.offspring.get_individual(0))
            best_scores.append(search_loop.best_individual.get_individual(0).reported_score)
            search_loop.advance(1, 1 << 60)
        yield phase, children, best_scores


def compare_search(name: str, experiment: Experiment, count: int) -> None:
    components = ExperimentComponents(experiment)
    problem: Any = components.problem
    evaluator, select_developments = problem.create_evaluator(), create_selector(problem)
    max_range = max(getattr(problem, "range_limits", [MAX_RANGE]))
    for phase, children, best_scores in iter_samples(components, evaluator, count):
        start = time.process_time()
        for slot, best_score in enumerate(best_scores):
            evaluator.score_slot(children, slot, best_score)
        own_seconds, work = time.process_time() - start, []
        for slot in range(count):
            child, programs = children.get_individual(slot), {}
            for item in select_developments(child, children.records["case_seed"][slot]):
                if item.board.shape not in programs:
                    genome = problem.kind.unpack(child.genome)
                    programs[item.board.shape] = item.board.compile_genome(genome, max_range)
                work.append((item, programs[item.board.shape], child.genome))
        for item, program, genome in work[:: max(len(work) // CHECKED_CHILD_COUNT, 1)]:
            assert item.board.count_errors(program, *item[1:4]) == item.count_errors(genome)
        start = time.process_time()
        for item, program, _ in work:
            item.board.count_errors(program, *item[1:4])
        peer_seconds = time.process_time() - start
        print(
            f"{name:24}{phase:6}{1e6 * own_seconds / count:9,.0f} µs a child, Numba"
            f"{1e6 * peer_seconds / count:9,.0f} µs: {peer_seconds / own_seconds:5.1f}x",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--builtins", nargs="*", default=["french-flag", "self-repair", "density"])
    parser.add_argument("--picture", type=Path, help="an image, to grow at 40 × 40")
    parser.add_argument("--tasks", type=Path, nargs="*", default=[], help="files in ARC's format")
    parser.add_argument("--count", type=int, default=2000, help="the children in a sample")
    arguments = parser.parse_args()
    experiments = {name: load_experiment(name) for name in arguments.builtins}
    problems = {path: {"name": "grids", "examples": str(path)} for path in arguments.tasks}
    if path := arguments.picture:
        problems[path] = {"name": "pattern", "target": str(path), "size": 40}
    for path, problem in problems.items():
        experiments[path.stem] = Experiment.from_sections({"problem": problem})
    for name, experiment in experiments.items():
        compare_search(name, experiment, arguments.count)


if __name__ == "__main__":
    main()
