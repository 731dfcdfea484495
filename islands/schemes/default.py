"""The default scheme: parallel simulated annealing, with replacement of the worst lineages."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.schemes.annealing import AnnealingLoop
from islands.config.settings import Probability
from islands.errors import InputError, IslandsError
from islands.model.messages import Report, ReportedIndividual, SelectionResult
from islands.model.ranking import GlobalRanking
from islands.problems import Problem
from islands.schemes import GeneFitness, PopulationSize, Scheme, SearchSettings
from islands.schemes.ooops import MortalPercentage, compute_death_probability
from islands.user_code.loader import UserFunction
from islands.user_code.results import convert_to_indices

# Lower bounds on the stagnation that triggers a restart: a count of evaluations for a single
# island, and a fraction of the whole run. The second makes successive attempts longer.
MIN_STAGNANT_EVALUATIONS = 4000
MIN_STAGNANT_RUN_FRACTION = 0.02
# With fewer lineages than this, an improving one is protected from replacement, which preserves
# diversity. With more, immediate replacement converges faster.
UNPROTECTED_LINEAGE_COUNT = 8
# With a lower gene penalty relative to the temperature, genomes accumulate neutral genes, and
# evaluation becomes ten times slower.
GENE_PENALTY_PER_TEMPERATURE = 3


class AnnealingSettings(SearchSettings, frozen=True):
    """The `[search]` section of the scheme "default"."""

    population: PopulationSize = 1
    gene_fitness: Annotated[
        GeneFitness | Literal["gain"],
        Meta(
            description="What donor genes are ranked by: the gain in score that they have just "
            "caused, their carriers' mean score, their best carrier's score, their number of "
            "carriers (hosts), or nothing."
        ),
    ] = "gain"  # type: ignore[assignment]
    temperature: Annotated[
        float,
        Meta(
            ge=0,
            description="A child that is this much worse is accepted with probability 1/e. The "
            "unit is the problem's score resolution, such as one cell.",
        ),
    ] = 0.5
    upkeep: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(
            description="The penalty per gene, in the same unit. Default: "
            f"{GENE_PENALTY_PER_TEMPERATURE} times the temperature."
        ),
    ] = None
    mortal_percentage: MortalPercentage = 50.0
    patience: Annotated[
        float,
        Meta(
            ge=0,
            le=1,
            description="A lineage can be replaced once it has not improved for this fraction of "
            f"its evaluations, times 1 - lineages/{UNPROTECTED_LINEAGE_COUNT}.",
        ),
    ] = 0.4
    restart: Annotated[
        float,
        Meta(
            ge=0,
            lt=1,
            description="All lineages restart once their best score has not improved for this "
            "fraction of their evaluations. 0 for never.",
        ),
    ] = 0.0
    lineage_timeout: Annotated[
        int,
        Meta(
            ge=0,
            le=2**53,
            description="A lineage restarts after this many children without improving its own "
            "best score. 0 for never.",
        ),
    ] = 0
    champion_restarts: Annotated[
        Probability,
        Meta(description="The fraction of such restarts that start from a variant of the best."),
    ] = 0.0
    culling: Annotated[
        str | None,
        Meta(description="A function that replaces culling and restarts, as 'file.py:function'."),
    ] = None


class ParallelAnnealing(Scheme[AnnealingSettings]):
    """Each population slot is an annealed lineage. The Ooopse overwrites bad ones by good ones."""

    settings_type = AnnealingSettings

    def __init__(self, section: Mapping[str, Any], problem: Problem[Any]) -> None:
        super().__init__(section, problem)
        if self.settings.gene_fitness == "gain" and not problem.kind.native.gene_size:
            raise InputError(f"{problem.kind.name} genomes have no genes to credit with a gain")
        culling = self.settings.culling
        self.user_culling = UserFunction(problem.experiment, culling) if culling else None

    @classmethod
    def derive_defaults(
        cls, section: Mapping[str, Any], problem: Problem[Any]
    ) -> Mapping[str, Any]:
        return {} if problem.kind.native.gene_size else {"gene_fitness": "mean"}

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        settings = self.settings
        gene_penalty = settings.upkeep
        if gene_penalty is None:
            gene_penalty = GENE_PENALTY_PER_TEMPERATURE * settings.temperature
        return AnnealingLoop(
            self.problem.kind.native,
            evaluator,
            seed,
            island,
            self.batch_size,
            settings.temperature,
            gene_penalty,
            settings.lineage_timeout,
            settings.champion_restarts,
        )

    def apply_replacements(
        self, search_loop: SearchLoop, result: SelectionResult
    ) -> SelectionResult:
        if not self.user_culling:
            # The result is an epoch old. Keep a lineage that has since reached its parent's score.
            scores = search_loop.population.get_scores()
            result = SelectionResult(
                [
                    (slot, parent)
                    for slot, parent in result.replacements
                    if not parent or parent.individual.score > scores[slot]
                ]
            )
        return super().apply_replacements(search_loop, result)

    def select_replacements(self, report: Report, ranking: GlobalRanking) -> SelectionResult:
        can_restart = self.settings.restart and not self.user_culling
        if can_restart and self._decide_restart(report, ranking):
            return SelectionResult([(slot, None) for slot in range(self.batch_size)])
        for reported in report.individuals:
            ranking.insert(reported, report.evaluations)
        if self.user_culling and report.individuals:
            return _call_user_culling(self.user_culling, report, ranking)
        culled_slots = [
            reported.slot
            for reported in report.individuals
            if self._decide_culling(reported, report, ranking)
        ]
        return SelectionResult([(slot, self._draw_parent(ranking)) for slot in culled_slots])

    def get_parent_table(self, ranking: GlobalRanking) -> list[ReportedIndividual]:
        return [ranking.get_by_rank(rank) for rank in range(self.get_parent_count(ranking))]

    def get_parent_count(self, ranking: GlobalRanking) -> int:
        return int(len(ranking) * self.settings.mortal_percentage / 100)

    def _decide_restart(self, report: Report, ranking: GlobalRanking) -> bool:
        """Update the restart period, and return whether the reporting island restarts now."""
        period = ranking.state.period
        if report.island not in period.islands_pending_restart:
            scores = (reported.individual.score for reported in report.individuals)
            best_score = max(scores, default=-math.inf)
            period.evaluations = max(period.evaluations, report.total_evaluations)
            if best_score > period.best_score:
                period.best_score, period.best_found_at = best_score, period.evaluations
            stagnation_limit = max(
                self.settings.restart * (period.evaluations - period.start_evaluations),
                MIN_STAGNANT_EVALUATIONS / math.sqrt(len(ranking.islands)),
                MIN_STAGNANT_RUN_FRACTION * period.evaluations,
            )
            if period.evaluations - period.best_found_at < stagnation_limit:
                return False
            period = ranking.begin_period()
        period.islands_pending_restart.remove(report.island)
        return True

    def _decide_culling(
        self, reported: ReportedIndividual, report: Report, ranking: GlobalRanking
    ) -> bool:
        """Draw whether the lineage of `reported` is replaced."""
        stagnant_evaluations = report.evaluations - ranking.get_entry(reported).best_found_at
        lineage_evaluations = max(
            report.total_evaluations - ranking.state.period.start_evaluations, 0
        )
        fraction = self.settings.patience * (1 - len(ranking) / UNPROTECTED_LINEAGE_COUNT)
        if stagnant_evaluations < fraction * lineage_evaluations:
            return False
        rank, mortal_count = ranking.get_rank(reported), self.get_parent_count(ranking)
        probability = compute_death_probability(rank, len(ranking), mortal_count)
        return ranking.random.draw_bernoulli(probability)

    def _draw_parent(self, ranking: GlobalRanking) -> ReportedIndividual:
        """Draw from the parent table, with a probability that falls linearly with the rank."""
        quantile = 1 - math.sqrt(ranking.random.draw_uniform())
        return ranking.get_by_rank(int(self.get_parent_count(ranking) * quantile))


def _call_user_culling(
    function: UserFunction, report: Report, ranking: GlobalRanking
) -> SelectionResult:
    """Call `function` on all lineages, and return its result for those of the reporting island."""
    lineages = sorted(
        (entry.reported for entry in ranking.iter_entries()),
        key=lambda reported: (reported.island, reported.slot),
    )
    scores = np.array([lineage.individual.score for lineage in lineages])
    result = function(scores, np.random.default_rng(ranking.random.draw_uint64()))
    if (parent_indices := convert_to_indices(result, len(scores), -1, len(scores))) is None:
        raise IslandsError(
            f"{function.display_name} must return one index per score, or -1 for a random "
            f"individual. For {len(scores)} scores it returned {result!r}"
        )
    return SelectionResult(
        [
            (lineages[index].slot, lineages[parent_index] if parent_index >= 0 else None)
            for index, parent_index in enumerate(parent_indices)
            if lineages[index].island == report.island and parent_index != index
        ]
    )
