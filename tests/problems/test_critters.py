"""Compares the critter simulators with a plain Python implementation of the rules."""

import numpy as np
import pytest

import islands
from islands._native.core.random import Random
from islands._native.critter.world import WorldStream
from islands.config.experiment import load_experiment
from islands.errors import InputError
from islands.genomes.critter import CritterKind
from islands.loading.components import ExperimentComponents

FORWARD_OFFSETS = [(-1, 0), (0, 1), (1, 0), (0, -1)]
SENSOR_TURNS = {"IFA": 0, "IFR": 1, "IFL": 3}


def simulate_reference(settings, programs, world_index):
    random, shape = Random(world_index, WorldStream.DISPLAY), (settings.rows, settings.columns)

    def draw_site():
        return random.draw_below(shape[0]), random.draw_below(shape[1])

    def move_site(site, down, right):
        return (site[0] + down) % shape[0], (site[1] + right) % shape[1]

    food, scent = set(), {}
    while len(food) < settings.food_count:
        food.add(draw_site())
    sites, headings = map(
        list, zip(*((draw_site(), random.draw_below(4)) for _ in programs), strict=True)
    )
    program_counters = [[0, 0] for _ in programs]
    energies, lifetimes = [settings.start_energy] * len(programs), [0] * len(programs)
    distances = range(-settings.scent_range, settings.scent_range + 1)
    while any(energies):
        for critter in np.flatnonzero(energies):
            inside = scent.get(sites[critter], 0) > lifetimes[critter]
            program = programs[critter][inside]
            word = program[program_counters[critter][inside] % len(program)]
            program_counters[critter][inside] += 1
            energies[critter] -= 1
            lifetimes[critter] += 1
            headings[critter] = (headings[critter] + (word == "TRR") - (word == "TRL")) % 4
            if word in SENSOR_TURNS:
                visible_site = move_site(
                    sites[critter], *FORWARD_OFFSETS[(headings[critter] + SENSOR_TURNS[word]) % 4]
                )
                program_counters[critter][inside] += visible_site not in food
            elif word == "MVF":
                sites[critter] = move_site(sites[critter], *FORWARD_OFFSETS[headings[critter]])
                if sites[critter] in food:
                    food.remove(sites[critter])
                    energies[critter] += settings.food_energy
                    if settings.pheromones and energies[critter] >= settings.well_fed:
                        scented_sites = [
                            move_site(sites[critter], y, x) for y in distances for x in distances
                        ]
                        scent |= dict.fromkeys(
                            scented_sites, lifetimes[critter] + settings.scent_ticks
                        )
    return lifetimes


@pytest.mark.parametrize("pheromones", [False, True])
@pytest.mark.parametrize("sensors", [[], list(SENSOR_TURNS)], ids=str)
@pytest.mark.parametrize("shape", [(64, 64), (7, 19), (2, 3)], ids=str)
def test_lifetimes_match_reference_simulation(shape, sensors, pheromones):
    settings = {"problem.rows": shape[0], "problem.columns": shape[1], "problem.food_energy": 20}
    settings |= {"problem.pheromones": pheromones, "problem.well_fed": 60}
    settings["genome.instructions"] = ["TRL", "TRR", "MVF", *sensors]
    components = ExperimentComponents(load_experiment("critters").apply_overrides(settings))
    population = components.scheme.create_search_loop(
        components.problem.create_evaluator(), 1, 0
    ).population
    genomes = [population.get_genome_bytes(slot) for slot in range(population.size)]
    programs = list(map(components.kind.create_phenotype, genomes))
    expected = [
        simulate_reference(components.problem.settings, programs, world_index)
        for world_index in range(3)
    ]
    assert components.problem.world.simulate_lifetimes(genomes, 3).tolist() == expected
    assert np.max(expected) > 64


def test_evolution_increases_eaten_fraction():
    components = ExperimentComponents(load_experiment("critters"))
    problem, eaten_fractions = components.problem, []
    search_loop = components.scheme.create_search_loop(problem.create_evaluator(), 1, 0)
    for evaluations in (20, 4000):
        search_loop.advance(evaluations, evaluations)
        genomes = [search_loop.population.get_genome_bytes(slot) for slot in range(20)]
        eaten_fractions.append(
            problem.compute_eaten_fraction(problem.world.simulate_lifetimes(genomes, 20))
        )
    assert eaten_fractions[0] < 0.5 < 0.8 < eaten_fractions[1]


def test_custom_instructions_appear_in_evolved_programs():
    genome = {"define": {"FAR": {"look": [3, 0]}, "HOP": {"move": [2, 0]}}}
    with islands.run("critters", genome=genome, seed=1, evaluations=400, out="run") as run:
        assert {"FAR", "HOP"} & set(run.best.text.split())


def test_custom_instruction_is_rotated_to_each_heading():
    definition = {"look": [3, 1], "move": [2, 0], "turn": -1}
    kind = CritterKind({"instructions": ["HOP"], "define": {"HOP": definition}})
    assert list(kind.generate_effects()) == [
        ((-2, 0), (-3, 1), 3),
        ((0, 2), (1, 3), 0),
        ((2, 0), (3, -1), 1),
        ((0, -2), (-1, -3), 2),
    ]


def test_operator_order_matches_stored_bits():
    expected = ("substitution", "insertion", "deletion", "conjugation", "crossover")
    assert CritterKind.operators == expected


def test_steady_state_scheme_is_rejected():
    with pytest.raises(InputError, match="live together"):
        islands.run("critters", search={"scheme": "steady-state"})
