"""Gene fitness over all islands, and rank-proportional sampling of donors."""

import heapq
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Callable

from msgspec import field

from islands._native.core.random import Random
from islands.model.messages import Census
from islands.schema import StoredStruct

# By the value of `search.gene_fitness`: a gene's fitness as a function of its census entry.
FITNESS_FUNCTIONS: dict[str, Callable[[float, float, float, float], float]] = {
    "mean": lambda carrier_count, total, best, gain: total / carrier_count,
    "best": lambda carrier_count, total, best, gain: best,
    "hosts": lambda carrier_count, total, best, gain: carrier_count,
    "uniform": lambda carrier_count, total, best, gain: 0.0,
    "gain": lambda carrier_count, total, best, gain: gain,
}
MAX_DONORS_PER_REPORT = 64


class GenePoolState(StoredStruct):
    """The stored state of a `GenePool`.

    Attributes:
        censuses: Each island's latest census.
        genes: The sum of `censuses`. Its best scores and gains are maxima since a gene appeared.
        sorted_fitnesses: The fitness of each island's candidate donors, as of `rank_genes`.
    """

    censuses: dict[int, Census] = field(default_factory=dict)
    genes: Census = field(default_factory=dict)
    sorted_fitnesses: list[float] = field(default_factory=list, name="ladder")


class GenePool:
    """Ranks the genes of all islands, and selects the genes that each island donates."""

    def __init__(self, state: GenePoolState, gene_fitness: str) -> None:
        self.state = state
        self._compute_fitness = FITNESS_FUNCTIONS[gene_fitness]
        self._requires_gain = gene_fitness == "gain"

    def update_census(self, island: int, census: Census) -> None:
        """Replace an island's census."""
        genes = self.state.genes
        for gene_id, (carrier_count, total, best, gain) in census.items():
            if old := genes.get(gene_id):
                genes[gene_id] = [
                    old[0] + carrier_count,
                    old[1] + total,
                    max(old[2], best),
                    max(old[3], gain),
                ]
            else:
                genes[gene_id] = [float(carrier_count), total, best, gain]
        self.remove_island(island)
        self.state.censuses[island] = census

    def remove_island(self, island: int) -> None:
        """Subtract an island's census, if it has one."""
        genes = self.state.genes
        for gene_id, (carrier_count, total, *_) in self.state.censuses.pop(island, {}).items():
            entry = genes[gene_id]
            if entry[0] == carrier_count:
                del genes[gene_id]
            else:
                entry[0] -= carrier_count
                entry[1] -= total

    def rank_genes(self) -> None:
        """Recompute the global ranking that `sample_donors` uses."""
        genes, compute_fitness = self.state.genes, self._compute_fitness
        self.state.sorted_fitnesses = sorted(
            compute_fitness(*genes[gene_id])
            for island in self.state.censuses
            for gene_id in self._list_candidates(island)
        )

    def sample_donors(self, island: int, mean_count: int, random: Random) -> list[int]:
        """Return ids of an island's genes, each drawn in proportion to its global rank.

        An island of average genes donates `mean_count` of them, and one with fitter genes more.
        """
        sorted_fitnesses, genes = self.state.sorted_fitnesses, self.state.genes
        candidates = self._list_candidates(island)
        if not candidates or not sorted_fitnesses:
            return []
        fitnesses = [self._compute_fitness(*genes[gene_id]) for gene_id in candidates]
        # Twice the mid-rank, counted from 1 at the worst, so that tied genes have equal weights.
        weights = {
            value: bisect_left(sorted_fitnesses, value) + bisect_right(sorted_fitnesses, value) + 1
            for value in set(fitnesses)
        }
        cumulative_weights = list(itertools.accumulate(map(weights.__getitem__, fitnesses)))
        island_weight, gene_count = cumulative_weights[-1], len(sorted_fitnesses)
        fraction = island_weight / (gene_count * (gene_count + 1))
        count = int(fraction * mean_count * len(self.state.censuses) + random.draw_uniform())
        return [
            candidates[bisect_right(cumulative_weights, int(random.draw_uniform() * island_weight))]
            for _ in range(min(count, MAX_DONORS_PER_REPORT))
        ]

    def get_fittest(self, count: int) -> list[tuple[float, int, int]]:
        """Return (fitness, carrier count, gene id) of the `count` fittest genes, fittest first."""
        rows = (
            (self._compute_fitness(*entry), int(entry[0]), gene_id)
            for gene_id, entry in self.state.genes.items()
        )
        return heapq.nlargest(count, rows)

    def _list_candidates(self, island: int) -> list[int]:
        census = self.state.censuses[island]
        if self._requires_gain:
            return [gene_id for gene_id in census if census[gene_id][3]]
        return list(census)
