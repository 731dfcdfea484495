"""Creates and varies tree genomes directly with the native operators."""

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.schemes.genetic import GenerationalLoop
from islands._native.selection.methods import TournamentSelection
from islands.config.experiment import Experiment
from islands.genomes.tree import Tree
from islands.genomes.tree.settings import OPERATORS
from islands.loading.components import ExperimentComponents

ALL_PARTS = ["subroutines", "arguments", "iterations", "loops", "recursions", "stores"]
# An architecture with every type of definition and every shape of store.
ARCHITECTURE_SETTINGS = {
    "subroutines": [2, 0],
    "iterations": 1,
    "loops": [1],
    "recursions": [2],
    "stores": ["cell", "stack 3", "queue 2", "vector 3", "matrix 2 3"],
    "max_definitions": 6,
    "max_passes": 3,
    "max_recursion": 3,
    "initial_depth": [1, 3],
}
NUMERIC_SETTINGS = {
    "functions": ["+", "-", "*", "/", "min", "neg", "<", "if", "iflte", "progn2", "at"],
    "inputs": ["x", "y"],
    "constants": [-3, 3],
}


def create_single_operator_kind(operator, settings):
    """Return a tree kind in which only `operator` has a positive weight."""
    return Tree({**settings, **dict.fromkeys(OPERATORS, 0), operator: 1})


def create_components(problem_name, genome_settings=(), **problem_settings):
    sections = {
        "problem": {"name": problem_name, **problem_settings},
        "genome": dict(genome_settings),
    }
    return ExperimentComponents(Experiment.from_sections(sections))


def list_genomes(population):
    return [population.get_genome_bytes(slot) for slot in range(population.size)]


def create_genomes(kind, count, seed=1):
    return list_genomes(SearchLoop(kind.native, Evaluator(), seed, 0, count).population)


def mutate_genomes(kind, genomes, seed=1):
    """Return one mutant of each genome. The other genomes serve as donors."""
    search_loop = SearchLoop(kind.native, Evaluator(), seed, 0, len(genomes))
    for slot, genome in enumerate(genomes):
        search_loop.reinitialize_slot(slot, genome)
        search_loop.receive_donor(genomes[slot - 1])
        search_loop.vary_in_place(slot)
    return list_genomes(search_loop.population)


def run_generations(kind, genomes, generation_count=1, crossover_probability=1.0, seed=1):
    """Return the last generation of a search that selects parents uniformly at random."""
    search_loop = GenerationalLoop(kind.native, Evaluator(), seed, 0, len(genomes), False)
    search_loop.selection = TournamentSelection(1)
    search_loop.elite_count = 0
    search_loop.children_per_mating = 2
    search_loop.crossover_probability = crossover_probability
    search_loop.mutation_probability = 1 - crossover_probability
    search_loop.has_exclusive_operators = True
    for slot, genome in enumerate(genomes):
        search_loop.reinitialize_slot(slot, genome)
    evaluation_limit = (generation_count + 1) * len(genomes)
    while search_loop.evaluation_count < evaluation_limit:
        search_loop.advance(evaluation_limit - search_loop.evaluation_count, evaluation_limit)
    return list_genomes(search_loop.population)


def create_diverse_genomes(kind, count, round_count=12, seed=1):
    """Return random genomes after `round_count` mutations each, which vary their architecture."""
    genomes = create_genomes(kind, count, seed)
    for round_index in range(round_count):
        genomes = mutate_genomes(kind, genomes, seed * 1000 + round_index)
    return genomes
