"""The scheme for symbolic regression: annealed lineages, and the best formula of each size."""

from collections.abc import Mapping
from typing import Annotated, Any, cast

from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.regression.front import FrontSearchLoop
from islands.errors import InputError
from islands.individual import Individual
from islands.model.messages import Report
from islands.model.ranking import GlobalRanking
from islands.problems import Problem
from islands.schemes import PopulationSize, Scheme, SearchSettings

# Besides its lineages, an island reports this many evenly spaced slots of its front, including
# that of the largest size.
REPORTED_FRONT_SLOT_COUNT = 4


class FrontSettings(SearchSettings, frozen=True):
    """The `[search]` section of the scheme "front"."""

    population: PopulationSize = 4
    temperature: Annotated[
        float,
        Meta(
            ge=0,
            le=1,
            description="A child whose cost is higher by this fraction is accepted with "
            "probability 1/e.",
        ),
    ] = 0.005
    patience: Annotated[
        int,
        Meta(ge=1, le=10**12, description="Children without progress before a lineage restarts."),
    ] = 2000


class SizeFrontSearch(Scheme[FrontSettings]):
    """An island's population holds its lineages, followed by the front of size against error."""

    settings_type = FrontSettings

    def __init__(self, section: Mapping[str, Any], problem: Problem[Any]) -> None:
        super().__init__(section, problem)
        if (name := problem.experiment.get_section("problem")["name"]) != "regression":
            raise InputError(f"the front scheme needs the regression problem, not {name}")

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        settings, kind = self.settings, self.problem.kind.native
        return FrontSearchLoop(
            kind, evaluator, seed, island, self.batch_size, settings.temperature, settings.patience
        )

    def select_reported_indices(self, search_loop: SearchLoop) -> list[int]:
        lineage_count, slot_count = self.batch_size, search_loop.population.size
        step = (lineage_count - slot_count) // REPORTED_FRONT_SLOT_COUNT
        front_slots = range(slot_count - 1, lineage_count - 1, step)
        return [
            slot
            for slot in search_loop.population.rank_scored_slots()
            if slot < lineage_count or slot in front_slots
        ]

    def route_migrants(self, report: Report, ranking: GlobalRanking) -> dict[int, list[int]]:
        """Send the reported part of the front to one other island."""
        target = self.select_donor_target(report.island, ranking)
        front_indices = [
            index
            for index, reported in enumerate(report.individuals)
            if reported.slot >= self.batch_size
        ]
        return {} if target == report.island else {target: front_indices}

    def insert_migrants(self, search_loop: SearchLoop, migrants: list[Individual]) -> None:
        for migrant in migrants:
            cast(FrontSearchLoop, search_loop).insert_migrant(migrant)
