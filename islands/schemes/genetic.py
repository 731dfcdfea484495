"""The common part of the genetic algorithms: parent selection, operator rates and migration."""

import functools
import math
from collections.abc import Mapping
from contextlib import closing
from decimal import Context, Decimal
from typing import Annotated, Any, Literal, TypeVar, cast

from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.schemes.genetic import GeneticLoop, RateSchedule
from islands._native.selection.lexicase import LexicaseSelection
from islands._native.selection.methods import (
    CallbackSelection,
    RankSelection,
    RouletteSelection,
    Scaling,
    Selection,
    TournamentSelection,
)
from islands.config.settings import Probability
from islands.errors import InputError, build_unknown_name_error
from islands.individual import Individual
from islands.model.messages import Report
from islands.model.ranking import GlobalRanking
from islands.problems import Problem
from islands.schemes import DonorCount, Scheme, SearchSettings
from islands.schemes.topology import (
    MIN_REPORTED_COUNT,
    MigrantCount,
    Topology,
    route_best_individuals,
)
from islands.schemes.user_operators import call_user_selection
from islands.user_code.loader import UserFunction

LEXICASE_SELECTIONS = ("lexicase", "epsilon-lexicase")
SELECTIONS = ("tournament", "roulette", "rank", *LEXICASE_SELECTIONS, "pareto")

MutationScale = Annotated[float, Meta(gt=0, le=1e6)]


class GeneticSettings(SearchSettings, frozen=True):
    """The keys of `[search]` that every genetic algorithm has."""

    donors: DonorCount = 0
    selection: Annotated[
        str,
        Meta(description=f"Parent selection: {', '.join(SELECTIONS)}, or 'file.py:function'."),
    ] = "tournament"
    tournament: Annotated[
        int, Meta(ge=1, le=1_000_000, description="The tournament size, also under pareto.")
    ] = 3
    pressure: Annotated[
        float,
        Meta(ge=1, le=2, description="Under rank: the best's selection rate over the average's."),
    ] = 1.8
    scaling: Annotated[
        Literal["none", "windowing", "exponential", "linear", "normalisation", "adjusted"],
        Meta(description="Under roulette: how scores are converted to weights."),
    ] = "none"
    slope: Annotated[float, Meta(gt=0, description="The a of linear scaling, a × f + b.")] = 1.0
    intercept: Annotated[float, Meta(description="The b of linear scaling.")] = 0.0
    epsilon: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(
            description="The tolerance of epsilon-lexicase. Default: each case's median absolute "
            "deviation."
        ),
    ] = None
    elite: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(
            description="How many of the best survive unless a child is better. Default: 1, or "
            "the whole population under pareto."
        ),
    ] = None
    crossover: Annotated[Probability, Meta(description="The probability of crossover.")] = 0.9
    mutation: Annotated[
        Probability | None,
        Meta(
            description="The probability that the kind's variation is applied to a child. "
            "Default: 1, or 1 - crossover - reproduction if reproduction is set."
        ),
    ] = None
    reproduction: Annotated[
        Probability | None,
        Meta(
            description="The probability of a plain copy. Setting it makes crossover, mutation "
            "and reproduction mutually exclusive, as in Koza's flowchart."
        ),
    ] = None
    children: Annotated[int, Meta(ge=1, le=2, description="Children kept per crossover.")] = 2
    rates: Annotated[
        Literal["fixed", "decaying", "adaptive", "evolving"],
        Meta(description="How the strength, a factor on the kind's mutation rates, changes."),
    ] = "fixed"
    strengths: Annotated[
        tuple[MutationScale, MutationScale],
        Meta(description="The minimum and the maximum of a strength that is not fixed."),
    ] = (0.5, 8.0)
    half_life: Annotated[
        float,
        Meta(
            ge=0.01,
            description="Generations in which a decaying strength falls halfway to its minimum.",
        ),
    ] = 20.0
    topology: Topology = "ring"
    migrants: MigrantCount = 2
    interval: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None,
        Meta(description="Generations between migrations. Default: grows with the run's length."),
    ] = None

    def __post_init__(self) -> None:
        if self.elite_count > self.population:
            raise ValueError(f"elite = {self.elite} exceeds population = {self.population}")
        if self.strengths[0] > self.strengths[1]:
            raise ValueError(f"strengths must be [minimum, maximum], not {list(self.strengths)}")
        if self.reproduction is not None:
            total = self.reproduction + self.crossover + self.mutation_probability
            if not math.isclose(total, 1):
                raise ValueError(
                    f"reproduction, crossover and mutation must add up to 1, not {total:g}"
                )

    @property
    def mutation_probability(self) -> float:
        """`mutation`, or its default."""
        if self.mutation is not None:
            return self.mutation
        return 1 if self.reproduction is None else max(1 - self.crossover - self.reproduction, 0)

    @property
    def elite_count(self) -> int:
        """`elite`, or its default."""
        if self.elite is not None:
            return self.elite
        return self.population if self.selection == "pareto" else 1


GeneticSettingsT = TypeVar("GeneticSettingsT", bound=GeneticSettings)
GeneticLoopT = TypeVar("GeneticLoopT", bound=GeneticLoop)


class GeneticScheme(Scheme[GeneticSettingsT]):
    """The base of the schemes whose islands select parents locally and exchange migrants."""

    def __init__(self, section: Mapping[str, Any], problem: Problem[Any]) -> None:
        super().__init__(section, problem)
        name = self.settings.selection
        is_user_function = ":" in name or name.endswith(".py")
        if not is_user_function and name not in SELECTIONS:
            raise build_unknown_name_error("value", name, SELECTIONS, "search.selection")
        self.user_selection = UserFunction(problem.experiment, name) if is_user_function else None
        problem.needs_case_errors = is_user_function or name in LEXICASE_SELECTIONS

    @classmethod
    def derive_defaults(
        cls, section: Mapping[str, Any], problem: Problem[Any]
    ) -> Mapping[str, Any]:
        # Only roulette selection uses `scaling`.
        return {} if section.get("scaling", "none") == "none" else {"selection": "roulette"}

    def run_startup_checks(self) -> None:
        if self.settings.selection in (*LEXICASE_SELECTIONS, "pareto"):
            with closing(self.problem.create_evaluator()) as evaluator:
                self._create_selection(evaluator)

    def create_genetic_loop(
        self, loop_class: type[GeneticLoopT], evaluator: Evaluator, seed: int, island: int
    ) -> GeneticLoopT:
        """Return an instance of `loop_class` that is configured with the common settings."""
        settings, kind = self.settings, self.problem.kind.native
        selection = self._create_selection(evaluator)
        is_pareto = settings.selection == "pareto"
        search_loop = loop_class(kind, evaluator, seed, island, settings.population, is_pareto)
        search_loop.selection = selection
        search_loop.elite_count = settings.elite_count
        search_loop.crossover_probability = settings.crossover
        search_loop.mutation_probability = settings.mutation_probability
        search_loop.has_exclusive_operators = settings.reproduction is not None
        search_loop.children_per_mating = settings.children
        # Decimal arithmetic, since the result of the platform's `pow` differs between machines.
        decay = float(Context().power(Decimal(2), Decimal(-1 / settings.half_life)))
        min_scale, max_scale = settings.strengths
        schedule = RateSchedule[settings.rates.upper()]
        search_loop.set_rate_schedule(schedule, min_scale, max_scale, decay)
        return search_loop

    def _create_selection(self, evaluator: Evaluator) -> Selection:
        settings, name = self.settings, self.settings.selection
        if self.user_selection:
            return CallbackSelection(functools.partial(call_user_selection, self.user_selection))
        if name in LEXICASE_SELECTIONS:
            if not evaluator.case_count:
                raise InputError(
                    f"{name} selection needs per-case errors, and this problem has none"
                )
            epsilon = 0 if name == "lexicase" else settings.epsilon
            return LexicaseSelection(settings.population, evaluator.case_count, epsilon)
        if name == "roulette":
            scaling = Scaling[settings.scaling.upper()]
            return RouletteSelection(
                settings.population, scaling, settings.slope, settings.intercept
            )
        if name == "rank":
            return RankSelection(settings.pressure)
        if name == "pareto" and not evaluator.objective_count:
            raise InputError("pareto selection needs objectives, and this problem has only a score")
        return TournamentSelection(settings.tournament)

    def get_epoch_length(self, search_loop: SearchLoop, total_evaluations: int) -> int:
        """End the epoch between two batches, so that migrants arrive before parent selection."""
        length = super().get_epoch_length(search_loop, total_evaluations)
        if self.settings.interval:
            length = self.settings.interval * self.settings.population
        return length + cast(GeneticLoop, search_loop).pending_count % self.batch_size

    def select_reported_indices(self, search_loop: SearchLoop) -> list[int]:
        count = max(self.settings.migrants, MIN_REPORTED_COUNT)
        best_slots = cast(GeneticLoop, search_loop).find_extreme_slots(count, 1)
        scores = search_loop.population.records["score"]
        return [slot for slot in best_slots if scores[slot] > -math.inf]

    def insert_migrants(self, search_loop: SearchLoop, migrants: list[Individual]) -> None:
        """Replace the worst individuals, and at most half of the population per message."""
        count = min(len(migrants), max(self.settings.population // 2, 1))
        scores = search_loop.population.records["score"]
        worst_slots = cast(GeneticLoop, search_loop).find_extreme_slots(count, -1)
        for slot, migrant in zip(worst_slots, migrants, strict=False):
            if self.settings.population > 1 or migrant.score >= scores[slot]:
                search_loop.replace_individual(slot, migrant)

    def route_migrants(self, report: Report, ranking: GlobalRanking) -> dict[int, list[int]]:
        settings = self.settings
        return route_best_individuals(report, ranking.islands, settings.topology, settings.migrants)
