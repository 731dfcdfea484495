"""The steady-state genetic algorithm."""

from typing import Annotated, Literal

from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.schemes.genetic import Replacement, SteadyStateLoop
from islands.schemes import PopulationSize
from islands.schemes.genetic import GeneticScheme, GeneticSettings

# These sample a few individuals per parent. Other selections scan the whole population for each
# batch, so their default batch size grows with the population.
CONSTANT_TIME_SELECTIONS = ("tournament", "rank")
BATCHES_PER_GENERATION = 32


class SteadyStateSettings(GeneticSettings, frozen=True):
    """The `[search]` section of the scheme "steady-state"."""

    brood: Annotated[
        PopulationSize | None,
        Meta(
            description="Children per batch. Default: 2 under tournament and rank selection, and "
            "otherwise a 32nd of the population if that is more."
        ),
    ] = None
    replacement: Annotated[
        Literal["worst", "tournament", "random"],
        Meta(
            description="Which individual a child replaces: the worst if the child is no worse, "
            "the worse of two, or a random one. The elite are exempt."
        ),
    ] = "worst"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.brood or 0) > self.population:
            raise ValueError(f"brood = {self.brood} exceeds population = {self.population}")
        if self.replacement == "worst":
            return
        if self.selection == "pareto":
            raise ValueError("under pareto selection, replacement must be 'worst'")
        if self.population == self.elite_count:
            raise ValueError(
                f"elite = {self.elite_count} must be less than population = {self.population}, "
                "or no individual can be replaced"
            )


class SteadyState(GeneticScheme[SteadyStateSettings]):
    """Small batches of children enter the population, and can be parents immediately."""

    settings_type = SteadyStateSettings

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        search_loop = self.create_genetic_loop(SteadyStateLoop, evaluator, seed, island)
        search_loop.batch_size = self.batch_size
        search_loop.replacement = Replacement[self.settings.replacement.upper()]
        return search_loop

    @property
    def batch_size(self) -> int:
        settings = self.settings
        default_size = 2
        if settings.selection not in CONSTANT_TIME_SELECTIONS:
            default_size = max(default_size, settings.population // BATCHES_PER_GENERATION)
        return settings.brood or min(default_size, settings.population)
