"""Compares the critter simulator with tuned Numba code, and measures how much food is eaten.

Run it as `python benchmarks/critters.py [speed] [food]`.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, uint32, uint64

from islands._native.core.random import Random
from islands._native.critter.genome import decode_programs
from islands._native.critter.world import WorldStream
from islands.config.experiment import load_experiment
from islands.loading.components import ExperimentComponents

ENERGY, ROUND_COUNT = 64, 7
compile_with_numba = njit(error_model="numpy", boundscheck=False, fastmath=True)


@compile_with_numba
def draw_below(state: Any, limit: int) -> Any:
    a, b, c, counter = state[0], state[1], state[2], state[3]
    result = a + b + counter
    state[0], state[1] = b ^ (b >> uint64(11)), c + (c << uint64(3))
    state[2], state[3] = (c << uint64(24) | c >> uint64(40)) + result, counter + uint64(1)
    return uint32((result >> uint64(32)) * uint64(limit) >> uint64(32))


@compile_with_numba
def initialize_world(
    state: Any, side: int, food_count: int, food: Any, sites: Any, headings: Any
) -> None:
    food[:] = 0
    while food_count:
        site = draw_below(state, side) * side + draw_below(state, side)
        food_count -= 1 - food[site]
        food[site] = 1
    for critter in range(len(sites)):
        sites[critter] = draw_below(state, side) * side + draw_below(state, side)
        headings[critter] = draw_below(state, 4)


@compile_with_numba
def compile_states(program: Any, first: int, moves: Any, following: Any) -> None:
    """A state is an instruction and a heading. Codes 0 to 3 are TRL, TRR, MVF and IFA."""
    for index, code in enumerate(program):
        after = index + 1 if index + 1 < len(program) else 0
        skipped = after + 1 if after + 1 < len(program) else 0
        for heading in range(4):
            state, turned = first + 4 * index + heading, heading + (code == 1) - (code == 0) & 3
            moves[state] = heading if code == 2 else 4
            following[2 * state] = first + 4 * (skipped if code == 3 else after) + turned
            following[2 * state + 1] = first + 4 * after + turned


def create_numba_simulator(has_sensors: bool) -> Callable[..., Any]:
    """Return the fastest Numba implementation that was found.

    It uses unsigned indices, a neighbour table and programs compiled to state machines. It branches
    only to eat, and checks for deaths only when one is due.
    """

    @compile_with_numba
    def simulate_lifetimes(
        codes: Any, ends: Any, streams: Any, side: int, food_count: int, neighbours: Any
    ) -> Any:
        count = len(ends) - 1
        result = np.empty((len(streams), count), np.int32)
        food = np.empty(side * side, np.uint8)
        sites, states = np.empty(count, np.uint32), np.empty(count, np.uint32)
        numbers = np.empty(count, np.uint32)
        moves, following = np.empty(4 * len(codes), np.uint8), np.empty(8 * len(codes), np.uint32)
        for world in range(len(streams)):
            death_ticks = result[world]
            initialize_world(streams[world].copy(), side, food_count, food, sites, states)
            for critter in range(count):
                compile_states(
                    codes[ends[critter] : ends[critter + 1]], 4 * ends[critter], moves, following
                )
                states[critter] += 4 * ends[critter]
                numbers[critter], death_ticks[critter] = critter, ENERGY
            living_count, tick, end_tick = count, 0, ENERGY
            while living_count:
                for _ in range(end_tick - tick):
                    for critter in range(uint32(living_count)):
                        state, site = states[critter], sites[critter]
                        move = moves[state]
                        row = uint32(5) * site
                        if has_sensors:
                            sees_food = food[neighbours[row + (state & uint32(3))]]
                            states[critter] = following[uint32(2) * state + sees_food]
                        else:
                            states[critter] = following[uint32(2) * state]
                        sites[critter] = site = neighbours[row + move]
                        if food[site] and move != 4:
                            food[site] = 0
                            death_ticks[numbers[critter]] += ENERGY
                tick, end_tick, previous_count, living_count = end_tick, 1 << 30, living_count, 0
                for critter in range(previous_count):
                    death = death_ticks[numbers[critter]]
                    if death > tick:
                        end_tick = min(end_tick, death)
                        sites[living_count], states[living_count] = sites[critter], states[critter]
                        numbers[living_count] = numbers[critter]
                        living_count += 1
        return result

    return simulate_lifetimes


def build_neighbour_table(side: int) -> Any:
    """Return each site's neighbours: north, east, south, west and itself."""
    sites = np.arange(side * side, dtype=np.min_scalar_type(side * side - 1)).reshape(side, side)
    shifts = [(1, 0), (0, -1), (-1, 0), (0, 1), (0, 0)]
    return np.stack([np.roll(sites, shift, (0, 1)) for shift in shifts], axis=-1).ravel()


def evolve_population(
    settings: dict[str, Any], seed: int, generations: int
) -> tuple[Any, list[bytes]]:
    """Evolve one island, and return the problem and the last generation."""
    components = ExperimentComponents(load_experiment("critters").apply_overrides(settings))
    search_loop = components.scheme.create_search_loop(
        components.problem.create_evaluator(), seed, 0
    )
    size = search_loop.population.size
    search_loop.advance(generations * size, generations * size)
    return components.problem, [
        search_loop.population.get_genome_bytes(slot) for slot in range(size)
    ]


NUMBA_SIMULATORS = {False: create_numba_simulator(False), True: create_numba_simulator(True)}


def benchmark_speed(
    name: str, side: int, population: int, generations: int, has_sensors: bool = False
) -> None:
    settings: dict[str, Any] = {"problem.rows": side, "problem.columns": side}
    settings["search.population"] = population
    settings["genome.instructions"] = ["TRL", "TRR", "MVF", "IFA"][: 3 + has_sensors]
    problem, genomes = evolve_population(settings, 1000, generations)
    programs = [np.frombuffer(decode_programs(genome)[0], np.uint8) for genome in genomes]
    world_count = max(2_000_000 // side**2, 3)
    arguments = (
        np.concatenate(programs),
        np.cumsum([0, *map(len, programs)]),
        np.array(
            [
                np.frombuffer(Random(seed, WorldStream.DISPLAY).state, np.uint64)
                for seed in range(world_count)
            ]
        ),
        side,
        problem.settings.food_count,
        build_neighbour_table(side),
    )
    lifetimes = problem.world.simulate_lifetimes(genomes, world_count)
    assert (lifetimes == NUMBA_SIMULATORS[has_sensors](*arguments)).all()
    rates = []
    for _ in range(ROUND_COUNT):
        start_time = time.process_time()
        problem.world.simulate_lifetimes(genomes, world_count)
        middle_time = time.process_time()
        NUMBA_SIMULATORS[has_sensors](*arguments)
        rates.append(lifetimes.sum() / np.diff([start_time, middle_time, time.process_time()]))
    rate, numba_rate = np.median(rates, axis=0) / 1e6
    ratio = statistics.median(rate / numba_rate for rate, numba_rate in rates)
    print(f"{name:34} {rate:6.0f} million steps a second, Numba {numba_rate:5.0f}, {ratio:4.1f}x")


def report_eaten_fraction(
    name: str, settings: dict[str, Any], generations: int = 40, run_count: int = 30
) -> None:
    """Print the eaten fraction in the first and the last generation, in unseen worlds."""
    print(f"{name:34}", end="")
    for generation in (1, generations):
        populations = [
            evolve_population(settings, seed, generation) for seed in range(1000, 1000 + run_count)
        ]
        fractions = [
            problem.compute_eaten_fraction(problem.world.simulate_lifetimes(genomes, 20))
            for problem, genomes in populations
        ]
        low, middle, high = np.quantile(fractions, [0, 0.5, 1])
        print(f" generation {generation}: {middle:6.1%} ({low:.1%} to {high:.1%})", end="")
    print()


def main(parts: list[str]) -> None:
    if "speed" in parts:
        benchmark_speed("Bayne's world, generation 40", 64, 20, 40)
        benchmark_speed("Bayne's world, generation 1", 64, 20, 1)
        benchmark_speed("Bayne's world, generation 1,000", 64, 20, 1000)
        benchmark_speed("20 × 20, 4 critters", 20, 4, 40)
        benchmark_speed("500 × 500, 1,000 critters", 500, 1000, 20)
        benchmark_speed("Bayne's world with IFA", 64, 20, 40, has_sensors=True)
    if "food" in parts:
        sensing = {"genome.instructions": ["TRL", "TRR", "MVF", "IFA", "IFL", "IFR"]}
        scarce = {"problem.density": 0.05, "problem.patch": 4, "problem.food_energy": 16}
        report_eaten_fraction("Bayne's world", {})
        report_eaten_fraction("with sensing", sensing)
        report_eaten_fraction("scarce patches", scarce, 200)
        report_eaten_fraction("scarce patches, with sensing", scarce | sensing, 200)
        scent = {"problem.pheromones": True, "problem.well_fed": 16}
        report_eaten_fraction("scarce patches, with pheromones", scarce | scent, 200)


if __name__ == "__main__":
    main(sys.argv[1:] or ["speed", "food"])
