"""Random search, as a baseline: every individual is an independent random sample."""

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.schemes.genetic import RandomSearchLoop
from islands.schemes import DonorCount, Scheme, SearchSettings


class RandomSettings(SearchSettings, frozen=True):
    """The `[search]` section of the scheme "random"."""

    donors: DonorCount = 0

    def __post_init__(self) -> None:
        if self.variation:
            raise ValueError("random search applies no operators, so it takes no variation")


class RandomSearch(Scheme[RandomSettings]):
    """The population is the latest sample, of which an island reports only the best."""

    settings_type = RandomSettings

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        return RandomSearchLoop(self.problem.kind.native, evaluator, seed, island, self.batch_size)

    def select_reported_indices(self, search_loop: SearchLoop) -> list[int]:
        return search_loop.population.rank_scored_slots()[:1]
