"""The transition from the last checkpoint of one phase to the first checkpoint of the next.

A phase is a part of a run with a fixed configuration and a fixed set of islands. The transition
depends only on what the archive stores, so that a replay can repeat it.
"""

import itertools
import math
from collections.abc import Sequence

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.errors import InputError
from islands.individual import Individual
from islands.model.checkpoint import Checkpoint
from islands.model.events import EventSink
from islands.model.interfaces import Components
from islands.model.island import Island, IslandState
from islands.model.ooopse import IslandRecord, Ooopse, OoopseState
from islands.model.progress import get_sort_key, sum_counters
from islands.model.termination import StopRules


class PhaseTransition:
    """Modifies `checkpoint` in place into the first checkpoint of a phase with `components`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        components: Components,
        seed: int,
        events: EventSink | None = None,
    ) -> None:
        self._checkpoint = checkpoint
        self._components = components
        self._seed = seed
        self._events = events

    def apply(
        self,
        previous_components: Components | None,
        island_count: int,
        is_rescored: bool = False,
        departed_islands: Sequence[int] = (),
    ) -> None:
        """Create and remove islands, and reset the leases if anything has changed.

        Args:
            previous_components: The components of the last phase. None for a new run.
            island_count: The number of islands in the new phase.
            is_rescored: Whether the stored scores are invalid, so that only genomes carry over.
            departed_islands: The islands of joined jobs that have left.

        Raises:
            InputError: If the initial genomes do not fit the populations or the genome settings,
                or if the run would exceed `ISLAND_LIMIT`.
        """
        removed_islands = [
            island
            for island in self._checkpoint.islands
            if island.is_lost or island.number in departed_islands
        ]
        self._unregister_islands(removed_islands)
        self._remove_islands(removed_islands)
        if previous_components is None:
            self._create_islands(self._distribute_initial_genomes(island_count))
        elif is_rescored:
            self._recreate_islands(previous_components, island_count)
        elif island_count != len(self._checkpoint.islands):
            self._resize_islands(island_count)
        elif not removed_islands and StopRules(previous_components).has_same_limits(
            StopRules(self._components)
        ):
            # The state stays identical, so that an interruption does not alter a reproducible run.
            return
        self._reset_leases()

    def _distribute_initial_genomes(self, island_count: int) -> list[list[bytes]]:
        """Give each island all initial genomes or, if they do not fit, the next that do."""
        genomes = self._components.initial_genomes
        capacity = self._components.scheme.settings.population
        if len(genomes) > capacity * island_count:
            raise InputError(
                f"{len(genomes)} founders do not fit on {island_count} islands of population "
                f"{capacity}"
            )
        if len(genomes) <= capacity:
            return [genomes] * island_count
        remaining_genomes = itertools.cycle(genomes)
        return [list(itertools.islice(remaining_genomes, capacity)) for _ in range(island_count)]

    def _create_islands(self, genomes_by_island: Sequence[Sequence[bytes]]) -> None:
        checkpoint = self._checkpoint
        if checkpoint.created_island_count + len(genomes_by_island) > ISLAND_LIMIT:
            raise InputError(f"a run can create at most {ISLAND_LIMIT:,} islands over all its jobs")
        offset = max(
            (island.evaluations + island.evaluation_offset for island in checkpoint.islands),
            default=0,
        )
        for number, genomes in enumerate(genomes_by_island, checkpoint.created_island_count):
            checkpoint.islands.append(IslandState(number, offset, list(genomes)))
        checkpoint.created_island_count += len(genomes_by_island)

    def _recreate_islands(self, previous: Components, island_count: int) -> None:
        """Replace all islands by new ones that start from their genomes, and reset the Ooopse."""
        checkpoint = self._checkpoint
        genomes_by_island = _copy_populations(checkpoint.islands, island_count)
        if best := checkpoint.get_best_individual():
            genomes_by_island[0].insert(0, best.genome)
        if self._components.problem.needs_genome_conversion(previous.problem):
            genomes_by_island = [
                self._convert_genomes(genomes, previous) for genomes in genomes_by_island
            ]
        self._remove_islands(checkpoint.islands)
        ooopse = checkpoint.ooopse
        checkpoint.ooopse = OoopseState(random_state=ooopse.random_state, digest=ooopse.digest)
        self._create_islands(genomes_by_island)

    def _convert_genomes(self, genomes: list[bytes], previous: Components) -> list[bytes]:
        problem = self._components.problem
        try:
            return [problem.convert_genome(genome, previous.problem) for genome in genomes]
        except InputError as error:
            raise InputError(
                f"a genome of the run does not fit the new [genome] settings ({error}). "
                "Keep the earlier limit with --set, as in --set genome.colours=4."
            ) from None

    def _resize_islands(self, island_count: int) -> None:
        """Add copies of the best islands, or remove the worst islands."""
        checkpoint = self._checkpoint
        best = checkpoint.get_best_individual()
        ranked_islands = sorted(
            checkpoint.islands,
            key=lambda island: get_sort_key(island.best_individual),
            reverse=True,
        )
        if (added_count := island_count - len(ranked_islands)) > 0:
            self._create_islands(_copy_populations(ranked_islands, added_count))
            return
        self._unregister_islands(ranked_islands[island_count:])
        self._remove_islands(ranked_islands[island_count:])
        if best:
            self._reinsert_best(best, ranked_islands[0])

    def _reinsert_best(self, best: Individual, state: IslandState) -> None:
        """Insert the run's best individual into an island, as selection may have removed it."""
        islands = self._checkpoint.islands
        island = Island(self._components, self._seed, state, self._events)
        island.scheme.insert_migrants(island.search_loop, [best])
        islands[islands.index(state)] = island.save_state()
        island.evaluator.close()

    def _unregister_islands(self, islands: list[IslandState]) -> None:
        """Remove islands from the Ooopse's rankings, after passing it their best individuals."""
        ooopse = Ooopse(self._components, self._seed, self._checkpoint.ooopse, self._events)
        for island in islands:
            ooopse.update_best(island.best_individual, island.number, island.best_found_at)
            ooopse.ranking.remove_island(island.number)
            ooopse.gene_pool.remove_island(island.number)

    def _remove_islands(self, islands: list[IslandState]) -> None:
        """Remove islands from the checkpoint, and add their counts to its totals."""
        checkpoint = self._checkpoint
        numbers = {island.number for island in islands}
        checkpoint.removed_counters = sum_counters(
            [checkpoint.removed_counters, *(island.get_counters() for island in islands)]
        )
        checkpoint.removed_counters.best_individual = None
        checkpoint.islands = [
            island for island in checkpoint.islands if island.number not in numbers
        ]

    def _reset_leases(self) -> None:
        """Revoke all leases and drop all messages, so that each island begins with a report."""
        checkpoint, ooopse = self._checkpoint, self._checkpoint.ooopse
        checkpoint.in_flight_messages.clear()
        for island in checkpoint.islands:
            island.epoch_end = island.evaluation_limit = island.evaluations
            island.last_report_at, island.is_awaiting_reply = None, False
            island.last_reported_score = -math.inf
        ooopse.island_records = {
            island.number: IslandRecord(island.evaluations, evaluation_limit=island.evaluations)
            for island in checkpoint.islands
        }
        ooopse.active_islands = sorted(ooopse.island_records)
        ooopse.evaluations = ooopse.granted_evaluations = checkpoint.get_counters().evaluations
        if not ooopse.best_individual:
            ooopse.best_found_at = ooopse.evaluations
        ooopse.outcome, ooopse.last_island, ooopse.next_refresh = "", -1, 0


def _copy_populations(islands: list[IslandState], count: int) -> list[list[bytes]]:
    """Return the genomes, best first, of `count` islands. Islands repeat if there are too few."""
    populations = []
    for island in itertools.islice(itertools.cycle(islands), count):
        ranked = sorted(island.population, key=lambda individual: individual.score, reverse=True)
        populations.append(
            [individual.genome for individual in ranked] or [*island.initial_genomes]
        )
    return populations
