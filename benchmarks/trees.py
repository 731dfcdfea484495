"""Compares the evaluation rate of tree GP with DEAP's, on the ant and even-5 parity problems.

Each run has 20 generations of 500 trees, with tournaments of 7, subtree crossover and a depth limit
of 17. All times are CPU times. Islands executes many runs as the islands of one command, so its
time includes start-up and the archive. DEAP stores nothing, so the search loop is also timed alone.
"""

import itertools
import operator
import random
import statistics
import time
from functools import partial
from typing import Any

from deap import algorithms, base, creator, gp, tools
from support import format_set_options, measure_cpu_seconds

from islands.config.experiment import BUILTIN_DIRECTORY, load_experiment
from islands.loading.components import ExperimentComponents

POPULATION_SIZE, GENERATION_COUNT, ISLAND_COUNT = 500, 20, 200
MAX_MOVES, PARITY_ORDER, REPEAT_COUNT = 600, 5, 3
EVALUATIONS_PER_RUN = POPULATION_SIZE * GENERATION_COUNT
SETTINGS = {
    "search.population": POPULATION_SIZE,
    "search.crossover": 1,
    "search.reproduction": 0,
    "search.topology": "none",
    "genome.subroutines": [],
    "stop.when_solved": False,
}
ROWS = [line for line in (BUILTIN_DIRECTORY / "santa-fe.txt").read_text().splitlines() if line]
GRID_SIZE = len(ROWS)
FOOD = {(y, x) for y, row in enumerate(ROWS) for x, site in enumerate(row) if site == "#"}
CASES = [
    (bits, sum(bits) % 2 == 0) for bits in itertools.product((False, True), repeat=PARITY_ORDER)
]

creator.create("Fitness", base.Fitness, weights=(1.0,))
creator.create("Tree", gp.PrimitiveTree, fitness=creator.Fitness)


class Ant:
    """The ant simulator for DEAP."""

    def run_program(self, routine: Any) -> int:
        self.food, self.remaining_moves, self.site, self.heading = (
            set(FOOD),
            MAX_MOVES,
            (0, 0),
            (0, 1),
        )
        while self.remaining_moves > 0:
            routine()
        return len(FOOD) - len(self.food)

    def get_site_ahead(self) -> tuple[int, int]:
        return (self.site[0] + self.heading[0]) % GRID_SIZE, (
            self.site[1] + self.heading[1]
        ) % GRID_SIZE

    def rotate_heading(self, sign: int) -> None:
        self.remaining_moves -= 1
        self.heading = sign * self.heading[1], -sign * self.heading[0]

    def move_forward(self) -> None:
        if self.remaining_moves > 0:
            self.remaining_moves -= 1
            self.site = self.get_site_ahead()
            self.food.discard(self.site)


def build_ant_problem() -> tuple[Any, Any]:
    def run_in_sequence(*steps: Any) -> None:
        for step in steps:
            step()

    def branch_on_food(if_true: Any, if_false: Any) -> None:
        (if_true if ant.get_site_ahead() in ant.food else if_false)()

    ant, primitives = Ant(), gp.PrimitiveSet("ant", 0)
    for name, function, arity in (
        ("branch_on_food", branch_on_food, 2),
        ("progn2", run_in_sequence, 2),
        ("progn3", run_in_sequence, 3),
    ):
        primitives.addPrimitive(partial(partial, function), arity, name)
    primitives.addTerminal(ant.move_forward, "move")
    primitives.addTerminal(partial(ant.rotate_heading, -1), "left")
    primitives.addTerminal(partial(ant.rotate_heading, 1), "right")
    return primitives, ant.run_program


def build_parity_problem() -> tuple[Any, Any]:
    primitives = gp.PrimitiveSet("parity", PARITY_ORDER)
    primitives.addPrimitive(operator.and_, 2)
    primitives.addPrimitive(operator.or_, 2)
    primitives.addPrimitive(lambda a, b: not (a and b), 2, "nand")
    primitives.addPrimitive(lambda a, b: not (a or b), 2, "nor")
    return primitives, lambda program: sum(program(*bits) == even for bits, even in CASES)


def measure_deap_rate(name: str) -> float:
    primitives, score = {"ant": build_ant_problem, "parity": build_parity_problem}[name]()
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda tree: (score(gp.compile(tree, primitives)),))
    toolbox.register("select", tools.selTournament, tournsize=7)
    toolbox.register("mate", gp.staticLimit(lambda tree: tree.height, 16)(gp.cxOnePoint))
    toolbox.register("mutate", lambda tree: (tree,))
    start_time = time.process_time()
    trees = [creator.Tree(gp.genHalfAndHalf(primitives, 1, 5)) for _ in range(POPULATION_SIZE)]
    _, log = algorithms.eaSimple(trees, toolbox, 1, 0, GENERATION_COUNT - 1, verbose=False)
    return sum(log.select("nevals")) / (time.process_time() - start_time)


def measure_command_rate(name: str, seed: int) -> float:
    arguments = [
        f"--seed={seed}",
        f"--islands={ISLAND_COUNT}",
        f"--evaluations={ISLAND_COUNT * EVALUATIONS_PER_RUN}",
    ]
    return (
        ISLAND_COUNT
        * EVALUATIONS_PER_RUN
        / measure_cpu_seconds(name, *format_set_options(SETTINGS), *arguments)
    )


def measure_search_loop_rate(name: str, seed: int) -> float:
    components = ExperimentComponents(load_experiment(name).apply_overrides(SETTINGS))
    start_time, evaluation_count = time.process_time(), 0
    for island in range(ISLAND_COUNT):
        evaluation_count += components.scheme.create_search_loop(
            components.problem.create_evaluator(), seed, island
        ).advance(EVALUATIONS_PER_RUN, EVALUATIONS_PER_RUN)
    return evaluation_count / (time.process_time() - start_time)


if __name__ == "__main__":
    random.seed(1)
    assert (len(FOOD), GRID_SIZE) == (89, 32)
    for name in ("ant", "parity"):
        rates = [
            (
                measure_command_rate(name, seed),
                measure_search_loop_rate(name, seed),
                measure_deap_rate(name),
            )
            for seed in range(REPEAT_COUNT)
        ]
        command_rate, loop_rate, deap_rate = map(statistics.median, zip(*rates, strict=True))
        print(
            f"{name:7} DEAP {deap_rate:,.0f} trees a second; "
            f"the command {command_rate / deap_rate:.0f}x, "
            f"the search loop {loop_rate / deap_rate:.0f}x"
        )
