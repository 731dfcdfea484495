"""The selection of Peter Schmutter's Object-Oriented Ontogenetic Programming System."""

from typing import Annotated

from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands.model.messages import Report, ReportedIndividual, SelectionResult
from islands.model.ranking import GlobalRanking
from islands.schemes import DonorCount, Scheme, SearchSettings

MortalPercentage = Annotated[
    float,
    Meta(ge=0, le=100, description="The percentage of the global population that can die."),
]

# The thesis gives the worst individual's probability of death as "almost 1".
MAX_DEATH_PROBABILITY = 0.999
# The size of the parent table is a random walk. Above this bound, the oldest entries are dropped.
MAX_PARENTS_PER_INDIVIDUAL = 4


class OoopsSettings(SearchSettings, frozen=True):
    """The `[search]` section of the scheme "ooops"."""

    donors: DonorCount = 8
    mortal_percentage: MortalPercentage = 30.0
    elite: Annotated[
        int, Meta(ge=0, description="How many of the global population's best are not varied.")
    ] = 2


def compute_death_probability(rank: int, population_size: int, mortal_count: int) -> float:
    """Return a probability that falls linearly from the worst rank to 0 at the first immortal."""
    rank_from_worst = population_size - 1 - rank
    return MAX_DEATH_PROBABILITY * compute_reproduction_probability(rank_from_worst, mortal_count)


def compute_reproduction_probability(rank: int, fertile_count: int) -> float:
    """Return a probability that falls linearly from 1 at rank 0 to 0 at rank `fertile_count`."""
    return (fertile_count - rank) / fertile_count if rank < fertile_count else 0.0


class Ooops(Scheme[OoopsSettings]):
    """Global selection. An epoch is one generation, after which the island waits for the reply."""

    settings_type = OoopsSettings
    lease_epoch_count = 1

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        return SearchLoop(self.problem.kind.native, evaluator, seed, island, self.batch_size)

    def get_epoch_length(self, search_loop: SearchLoop, total_evaluations: int) -> int:
        return search_loop.unscored_count or self.batch_size

    def select_reported_indices(self, search_loop: SearchLoop) -> list[int]:
        return [] if search_loop.unscored_count else list(range(self.batch_size))

    def apply_replacements(
        self, search_loop: SearchLoop, result: SelectionResult
    ) -> SelectionResult:
        if search_loop.unscored_count:
            return result
        super().apply_replacements(search_loop, result)
        copied_slots = [slot for slot, parent in result.replacements if parent]
        for slot in copied_slots + result.varied_slots:
            search_loop.vary_in_place(slot)
        for slot in search_loop.population.rank_scored_slots():
            search_loop.invalidate_score(slot)
        return result

    def select_replacements(self, report: Report, ranking: GlobalRanking) -> SelectionResult:
        result = SelectionResult([], [])
        for reported in report.individuals:
            ranking.insert(reported, report.evaluations)
            rank, size = ranking.get_rank(reported), len(ranking)
            mortal_count = int(size * self.settings.mortal_percentage / 100)
            if ranking.random.draw_bernoulli(compute_death_probability(rank, size, mortal_count)):
                ranking.remove(reported.island, reported.slot)
                result.replacements.append((reported.slot, _pop_random_parent(ranking)))
                continue
            if rank >= self.settings.elite:
                result.varied_slots.append(reported.slot)
            if ranking.random.draw_bernoulli(compute_reproduction_probability(rank, mortal_count)):
                ranking.state.parents.append(reported)
                del ranking.state.parents[: -MAX_PARENTS_PER_INDIVIDUAL * size]
        return result

    def select_donor_target(self, source: int, ranking: GlobalRanking) -> int:
        """Return a random island, which may be `source` itself."""
        return ranking.islands[ranking.random.draw_below(len(ranking.islands))]


def _pop_random_parent(ranking: GlobalRanking) -> ReportedIndividual | None:
    parents = ranking.state.parents
    return parents.pop(ranking.random.draw_below(len(parents))) if parents else None
