"""The global ranking and the parent table, on which a scheme bases its decisions in the Ooopse."""

import math
from collections.abc import Iterator

from msgspec import field
from sortedcontainers import SortedList

from islands._native.core.random import Random
from islands.model.messages import ReportedIndividual
from islands.schema import StoredStruct


class RankingEntry(StoredStruct, array_like=True):
    """The individual that was last reported for one slot of one island.

    Attributes:
        best_score: The best score that has been reported for the slot.
        best_found_at: The island's evaluation count when it first reported `best_score`.
    """

    reported: ReportedIndividual = field(name="entrant")
    best_score: float = field(name="record")
    best_found_at: int = field(name="record_at")


class RestartPeriod(StoredStruct):
    """The period since the last restart of all lineages. Counts are the oldest island's.

    Attributes:
        start_evaluations: The evaluation count at the restart.
        evaluations: The current evaluation count.
        best_score: The best score since the restart.
        best_found_at: The evaluation count when `best_score` was reported.
        islands_pending_restart: The islands whose populations predate the restart.
    """

    start_evaluations: int = field(default=0, name="began")
    evaluations: int = field(default=0, name="age")
    best_score: float = field(default=-math.inf, name="record")
    best_found_at: int = field(default=0, name="record_at")
    islands_pending_restart: list[int] = field(default_factory=list, name="outlived")


class RankingState(StoredStruct):
    """The stored state of a `GlobalRanking`.

    Attributes:
        entries: The ranked individuals, by island and then by slot.
        parents: The parent table, for a scheme that keeps one.
        random_individual_count: The number of slots that were assigned a random genome so far.
        period: The current restart period, for a scheme that restarts.
    """

    entries: dict[int, dict[int, RankingEntry]] = field(default_factory=dict, name="standings")
    parents: list[ReportedIndividual] = field(default_factory=list)
    random_individual_count: int = field(default=0, name="newcomers")
    period: RestartPeriod = field(default_factory=RestartPeriod, name="era")


class GlobalRanking:
    """The reported individuals of all islands, sorted by score.

    The best has rank 0. Of equal scores, the higher id ranks better.

    Attributes:
        state: The part that checkpoints store.
        random: The Ooopse's random generator. A scheme must use no other in the Ooopse.
        islands: The numbers of the active islands, in ascending order.
    """

    def __init__(self, state: RankingState, random: Random, islands: list[int]) -> None:
        self.state = state
        self.random = random
        self.islands = islands
        self._keys = SortedList(_get_rank_key(entry.reported) for entry in self.iter_entries())

    def __len__(self) -> int:
        return len(self._keys)

    def iter_entries(self) -> Iterator[RankingEntry]:
        """Yield every entry, grouped by island and not sorted by score."""
        for entry_by_slot in self.state.entries.values():
            yield from entry_by_slot.values()

    def get_entry(self, reported: ReportedIndividual) -> RankingEntry:
        """Return the entry of an individual's island and slot. Raises KeyError if there is none."""
        return self.state.entries[reported.island][reported.slot]

    def get_rank(self, reported: ReportedIndividual) -> int:
        """Return the number of individuals that rank better than `reported`."""
        return self._keys.bisect_left(_get_rank_key(reported))

    def get_by_rank(self, rank: int) -> ReportedIndividual:
        """Return the individual at `rank`. Raises IndexError if there are not that many."""
        _, _, island, slot = self._keys[rank]
        return self.state.entries[island][slot].reported

    def insert(self, reported: ReportedIndividual, evaluations: int) -> None:
        """Rank an individual, replacing its slot's entry. `evaluations` is its island's count."""
        previous = self.remove(reported.island, reported.slot)
        entry = RankingEntry(reported, reported.individual.score, evaluations)
        if previous and previous.best_score >= entry.best_score:
            entry.best_score, entry.best_found_at = previous.best_score, previous.best_found_at
        self.state.entries.setdefault(reported.island, {})[reported.slot] = entry
        self._keys.add(_get_rank_key(reported))

    def remove(self, island: int, slot: int) -> RankingEntry | None:
        """Remove and return the entry of a slot, if it has one."""
        entry = self.state.entries.get(island, {}).pop(slot, None)
        if entry:
            self._keys.remove(_get_rank_key(entry.reported))
        return entry

    def remove_island(self, island: int) -> None:
        """Remove all entries of an island."""
        for slot in list(self.state.entries.get(island, ())):
            self.remove(island, slot)

    def begin_period(self) -> RestartPeriod:
        """Empty the ranking, and return a new restart period with all active islands pending."""
        for island in list(self.state.entries):
            self.remove_island(island)
        evaluations = self.state.period.evaluations
        self.state.period = RestartPeriod(
            start_evaluations=evaluations,
            evaluations=evaluations,
            best_found_at=evaluations,
            islands_pending_restart=list(self.islands),
        )
        return self.state.period


def _get_rank_key(reported: ReportedIndividual) -> tuple[float, int, int, int]:
    return -reported.individual.score, -reported.individual.id, reported.island, reported.slot
