"""A checkpoint: the consistent global state of a run, including the messages in flight."""

import itertools
import math
from collections.abc import Iterator, Set

import msgspec
import xxhash
from msgspec import field

from islands.errors import InputError
from islands.individual import Individual, SearchState
from islands.model.island import IslandState
from islands.model.messages import Message
from islands.model.ooopse import OoopseState
from islands.model.progress import ProgressCounters, get_sort_key, sum_counters
from islands.schema import StoredStruct


class Checkpoint(StoredStruct):
    """Everything that a run needs in order to continue, on any number of ranks.

    Attributes:
        ooopse: The state of the Ooopse.
        islands: The state of each island.
        in_flight_messages: The messages that were sent and not yet consumed.
        removed_counters: The totals of the islands that have been removed from the run.
        created_island_count: The number of islands ever created, which is the next island's number.
    """

    ooopse: OoopseState = field(default_factory=OoopseState)
    islands: list[IslandState] = field(default_factory=list)
    in_flight_messages: list[Message] = field(default_factory=list, name="mail")
    removed_counters: ProgressCounters = field(default_factory=ProgressCounters, name="retired")
    created_island_count: int = field(default=0, name="founded")

    def encode(self) -> bytes:
        """Return the state as MessagePack. Sorts it first, so that rank placement has no effect."""
        self.islands.sort(key=lambda island: island.number)
        self.in_flight_messages.sort(key=lambda message: (message.target, message.key))
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> "Checkpoint":
        """Invert `encode`. Raises InputError if `data` does not match the archive format."""
        try:
            return msgspec.msgpack.decode(data, type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"the checkpoint does not match the archive format: {error}") from None

    def mark_islands_lost(self, numbers: Set[int]) -> None:
        """Reduce these islands to their counters, and drop the incomplete messages in flight."""
        if numbers:
            self.islands = [
                island.to_lost() if island.number in numbers else island for island in self.islands
            ]
            self.in_flight_messages.clear()

    def get_counters(self) -> ProgressCounters:
        """Return the run's totals and best individual."""
        # The Ooopse's best individual is first, so that the earliest of equally good ones is kept.
        reported = ProgressCounters(best_individual=self.ooopse.best_individual)
        island_counters = (island.get_counters() for island in self.islands)
        return sum_counters([reported, self.removed_counters, *island_counters])

    def get_best_individual(self) -> Individual | None:
        """Return the run's best individual, or None if no evaluation has succeeded."""
        return self.get_counters().best_individual

    def get_best_island(self) -> IslandState:
        """Return the first of the islands whose best individual is best."""
        return max(self.islands, key=lambda island: get_sort_key(island.best_individual))

    def get_search_states(self) -> list[SearchState]:
        """Return the search loop's state of each island that has one."""
        return [island.search_state for island in self.islands if island.search_state]

    def iter_population(self) -> Iterator[tuple[int, Individual]]:
        """Yield (island number, individual) for every slot of every population."""
        for island in self.islands:
            for individual in island.population:
                yield island.number, individual

    def get_scored_individuals(self) -> list[Individual]:
        """Return the individuals of all populations whose evaluation has succeeded."""
        return [
            individual for _, individual in self.iter_population() if individual.score > -math.inf
        ]

    def find_individual(self, individual_id: int) -> Individual | None:
        """Search the populations, the global ranking and the parent table for an id."""
        ranking = self.ooopse.ranking
        ranked = (entry.reported for slots in ranking.entries.values() for entry in slots.values())
        candidates = itertools.chain(
            (individual for _, individual in self.iter_population()),
            (reported.individual for reported in itertools.chain(ranked, ranking.parents)),
        )
        return next((candidate for candidate in candidates if candidate.id == individual_id), None)


def compute_digest(encoded_checkpoint: bytes) -> int:
    """Return the 64-bit hash that identifies a run's state."""
    return xxhash.xxh3_64_intdigest(encoded_checkpoint)
