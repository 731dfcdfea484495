"""The generational genetic algorithm, which includes Koza's flowchart for genetic programming."""

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.schemes.genetic import GenerationalLoop
from islands.schemes.genetic import GeneticScheme, GeneticSettings


class Generational(GeneticScheme[GeneticSettings]):
    """Each generation of offspring replaces its parents, except for the elite."""

    settings_type = GeneticSettings

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        search_loop = self.create_genetic_loop(GenerationalLoop, evaluator, seed, island)
        search_loop.rescores_elite = self.problem.needs_joint_evaluation
        return search_loop
