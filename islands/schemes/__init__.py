"""Schemes: the search algorithms, which decide what is evaluated and what survives.

One part of a scheme runs on each island, and one in the Ooopse. A `Scheme` object serves all
islands of a rank, so it is stateless: state belongs to an island's search loop, to the global
ranking, or to an `OoopseExtension`, all of which are checkpointed.
"""

import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands.config.settings import Settings, parse_settings
from islands.individual import Individual
from islands.model.interfaces import OoopseExtension
from islands.model.messages import Report, ReportedIndividual, SelectionResult
from islands.model.ranking import GlobalRanking
from islands.problems import Problem
from islands.registry import Component, Registry
from islands.schemes.user_operators import call_user_variation
from islands.user_code.loader import UserFunction

PopulationSize = Annotated[int, Meta(ge=1, le=1_000_000, description="Individuals on each island.")]
GeneFitness = Literal["mean", "best", "hosts", "uniform"]
DonorCount = Annotated[
    int, Meta(ge=0, le=64, description="Donors that an average island sends in an epoch.")
]

# An epoch is 1/EPOCH_LENGTH_DIVISOR of the island's evaluations so far, clamped to two durations.
# Durations come from the evaluator's estimate of its cost, and never from a clock.
EPOCH_LENGTH_DIVISOR = 16
MIN_EPOCH_NANOSECONDS = 4e6
MAX_EPOCH_NANOSECONDS = 2.5e8
# The cost that is assumed for the upper limit if the evaluator has no estimate.
FALLBACK_EVALUATION_NANOSECONDS = 1e3


class SearchSettings(Settings, frozen=True):
    """The keys of `[search]` that every scheme has."""

    population: PopulationSize = 100
    donors: DonorCount = 4
    gene_fitness: Annotated[
        GeneFitness,
        Meta(
            description="What donor genes are ranked by: their carriers' mean score, their best "
            "carrier's score, their number of carriers (hosts), or nothing."
        ),
    ] = "mean"
    founders: Annotated[
        tuple[str, ...],
        Meta(description="Initial genomes of every island: genome files, or runs for their best."),
    ] = ()
    variation: Annotated[
        str | None,
        Meta(description="A function that replaces the kind's variation, as 'file.py:function'."),
    ] = None


SearchSettingsT = TypeVar("SearchSettingsT", bound=SearchSettings)


class Scheme(Component, Generic[SearchSettingsT]):
    """A search algorithm. To write one in Python, subclass `AskTellScheme`.

    Args:
        section: The `[search]` section without `scheme`, merged with all defaults.
        problem: The problem to solve, with its genome kind.

    Attributes:
        settings: The validated section.
        user_variation: The function that `search.variation` names, if any.
        lease_epoch_count: For how many epochs an island requests evaluations in advance, so that
            it need not wait for a late reply.
    """

    settings_type: type[SearchSettingsT]
    settings_base = SearchSettings
    lease_epoch_count: ClassVar[int] = 4

    def __init__(self, section: Mapping[str, Any], problem: Problem[Any]) -> None:
        self.settings = parse_settings(self.settings_type, section, "search")
        self.problem = problem
        variation = self.settings.variation
        self.user_variation = UserFunction(problem.experiment, variation) if variation else None

    @classmethod
    def derive_defaults(
        cls, section: Mapping[str, Any], problem: Problem[Any]
    ) -> Mapping[str, Any]:
        """Return defaults for `[search]` that depend on the problem or on other keys of `section`.

        They override only the defaults of `settings_type`.
        """
        return {}

    def run_startup_checks(self) -> None:
        """Raise InputError if the problem lacks what the scheme needs. May run the user's code."""

    # On an island

    @abstractmethod
    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        """Return the search loop of a new island. See native/core/search_loop.pxd.

        Args:
            evaluator: The island's own evaluator.
            seed: The seed of the run.
            island: The island's number, which selects its random stream.
        """

    def create_variation_operator(self) -> Callable[[bytes, int], bytes] | None:
        """Return a function of a genome and a seed that replaces the kind's variation, or None."""
        if not self.user_variation:
            return None
        return functools.partial(call_user_variation, self.user_variation, self.problem.kind)

    @property
    def batch_size(self) -> int:
        """The number of evaluations in one batch of offspring."""
        return self.settings.population

    def get_epoch_length(self, search_loop: SearchLoop, total_evaluations: int) -> int:
        """Return the number of evaluations in an island's next epoch.

        Args:
            search_loop: The island's search loop.
            total_evaluations: The island's evaluations so far, plus its offset if it joined late.
        """
        cost = search_loop.evaluator.estimated_nanoseconds
        min_length = MIN_EPOCH_NANOSECONDS // cost if cost else 1
        max_length = MAX_EPOCH_NANOSECONDS // (cost or FALLBACK_EVALUATION_NANOSECONDS)
        length = int(min(max(total_evaluations // EPOCH_LENGTH_DIVISOR, min_length), max_length))
        return max(length // self.batch_size, 1) * self.batch_size

    def select_reported_indices(self, search_loop: SearchLoop) -> list[int]:
        """Return the population slots to report to the Ooopse. Their genes form the census."""
        return search_loop.population.rank_scored_slots()

    def apply_replacements(
        self, search_loop: SearchLoop, result: SelectionResult
    ) -> SelectionResult:
        """Apply the result of `select_replacements`, and return the part that was applied."""
        for slot, parent in result.replacements:
            if parent:
                search_loop.replace_individual(slot, parent.individual)
            else:
                search_loop.reinitialize_slot(slot)
        return result

    def insert_migrants(self, search_loop: SearchLoop, migrants: list[Individual]) -> None:
        """Insert individuals from another island. By default they replace the worst."""
        worst_slots = reversed(search_loop.population.rank_scored_slots())
        for slot, migrant in zip(worst_slots, migrants, strict=False):
            search_loop.replace_individual(slot, migrant)

    def create_report_payload(self, search_loop: SearchLoop) -> bytes | None:
        """Return data to send to the `OoopseExtension` with the island's next report, or None."""
        return None

    def apply_reply_payload(self, search_loop: SearchLoop, payload: bytes) -> None:
        """Process the answer of the `OoopseExtension` to the island's last payload."""

    # In the Ooopse

    def select_replacements(self, report: Report, ranking: GlobalRanking) -> SelectionResult:
        """Insert the reported individuals in `ranking`, and decide which the island replaces."""
        ranking.remove_island(report.island)
        for reported in report.individuals:
            ranking.insert(reported, report.evaluations)
        return SelectionResult()

    def route_migrants(self, report: Report, ranking: GlobalRanking) -> dict[int, list[int]]:
        """Return, by target island, the indices in `report.individuals` of its migrants."""
        return {}

    def select_donor_target(self, source: int, ranking: GlobalRanking) -> int:
        """Return the island that receives a donor: a random other one, or `source` if alone."""
        islands = ranking.islands
        target = islands[ranking.random.draw_below(len(islands) - 1)]
        return islands[-1] if target == source else target

    def get_parent_table(self, ranking: GlobalRanking) -> list[ReportedIndividual]:
        """Return the individuals that can currently replace others."""
        return ranking.state.parents

    def get_parent_count(self, ranking: GlobalRanking) -> int:
        """Return the length of the parent table, without building it."""
        return len(ranking.state.parents)

    def create_ooopse_extension(self, state: bytes | None) -> OoopseExtension | None:
        """Return the scheme's stateful part in the Ooopse, or None if it has none.

        Args:
            state: The extension's saved state, or None at the start of a run.
        """
        return None

    @property
    def table_dtypes(self) -> Mapping[str, np.dtype[Any]]:
        """The row type of each archive table that the `OoopseExtension` writes, by table name."""
        return {}


SCHEMES: Registry[Scheme[Any]] = Registry("islands.schemes", "scheme", Scheme)


def create_scheme(problem: Problem[Any]) -> Scheme[Any]:
    """Return the scheme that the `[search]` section of the problem's experiment describes.

    The user's settings override the problem's defaults, which override the kind's, which override
    the scheme's own. The choice of the scheme follows the same order.

    Raises:
        InputError: The scheme cannot be loaded, does not suit the problem, or rejects the settings.
    """
    user_settings = problem.experiment.get_section("search")
    name = user_settings.pop("scheme", None)
    if name is None:
        name = problem.get_preferred_scheme() or problem.kind.get_preferred_scheme()
    if name is None:
        # The default scheme has no parent selection, so that key implies a genetic algorithm.
        name = "generational" if "selection" in user_settings else "default"
    scheme_class = SCHEMES.load_class(name, problem.experiment)

    section: dict[str, Any] = {}
    if problem.uses_kind_search_defaults:
        section.update(problem.kind.get_search_defaults(name, user_settings))
    section.update(problem.get_search_defaults(name, user_settings))
    section.update(user_settings)
    scheme = scheme_class({**scheme_class.derive_defaults(section, problem), **section}, problem)
    scheme.name = name
    return scheme
