"""What the contract checks share: an assertion, and a source of sample genomes."""

import functools
from typing import Any

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.schemes.genetic import GenerationalLoop, RateSchedule
from islands._native.selection.methods import TournamentSelection
from islands.genomes import GenomeKind

POPULATION_SIZE = 24


def require_condition(condition: object, message: str) -> None:
    """Raise AssertionError unless `condition` holds. Unlike `assert`, -O does not disable it."""
    if not condition:
        raise AssertionError(message)


def create_drifting_loop(
    kind: GenomeKind[Any], seed: int = 1, crossover: float = 0.5, mutation: float = 0.8
) -> GenerationalLoop:
    """Return a genetic algorithm without selection pressure: every evaluation fails."""
    search_loop = GenerationalLoop(kind.native, Evaluator(), seed, 0, POPULATION_SIZE, False)
    search_loop.selection = TournamentSelection(1)
    search_loop.children_per_mating = 2
    search_loop.crossover_probability = crossover
    search_loop.mutation_probability = mutation
    search_loop.advance(POPULATION_SIZE, POPULATION_SIZE)
    return search_loop


def list_genomes(search_loop: SearchLoop) -> list[bytes]:
    """Return the genomes of the population."""
    population = search_loop.population
    return [population.get_genome_bytes(slot) for slot in range(population.size)]


def advance_generation(search_loop: SearchLoop) -> list[bytes]:
    """Run one generation of a drifting loop, and return its genomes."""
    search_loop.advance(POPULATION_SIZE, search_loop.evaluation_count + POPULATION_SIZE)
    return list_genomes(search_loop)


@functools.lru_cache(maxsize=1)
def sample_genomes(kind: GenomeKind[Any]) -> tuple[bytes, ...]:
    """Return random genomes, and descendants by every operator at high mutation scales."""
    search_loop = create_drifting_loop(kind)
    search_loop.set_rate_schedule(RateSchedule.DECAYING, 1, 8, 0.9)
    for genome in list_genomes(create_drifting_loop(kind, seed=9)):
        for donor in kind.native.get_genes(genome).values() if kind.native.gene_size else [genome]:
            search_loop.receive_donor(donor)
    genomes = list_genomes(search_loop)
    for _ in range(3):
        for _ in range(20):
            advance_generation(search_loop)
        genomes += list_genomes(search_loop)
    return tuple(genomes)
