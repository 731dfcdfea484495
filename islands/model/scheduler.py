"""Runs a set of islands, and optionally the Ooopse, in one process."""

from abc import ABC, abstractmethod
from collections import deque

from msgspec import Struct

from islands.model.events import EventSink
from islands.model.interfaces import Components
from islands.model.island import Island, IslandState
from islands.model.messages import OOOPSE, Message, MigrationMessage, Report, ReportReply
from islands.model.ooopse import Ooopse, OoopseState
from islands.model.policies import DeliveryPolicy, Inbox


class Partition(Struct):
    """The part of a checkpoint that one scheduler runs. `messages` are those addressed to it."""

    islands: list[IslandState]
    ooopse: OoopseState | None
    messages: list[Message]

    @property
    def addresses(self) -> set[int]:
        """The addresses of the islands, and of the Ooopse if the partition has it."""
        return {island.number for island in self.islands} | ({OOOPSE} if self.ooopse else set())


class IslandScheduler(ABC):
    """Runs the islands of a partition round-robin, and delivers their messages as a policy says.

    Live runs, reproducible runs and replays all use this loop, and differ in the policy. Subclasses
    add what the model lacks: a clock, and a way to reach other partitions.

    Attributes:
        islands: The islands, starting with the one whose turn it is.
        ooopse: The Ooopse, if the partition has it.
        is_idle: Whether no island can proceed until a message is delivered.
    """

    def __init__(
        self,
        components: Components,
        seed: int,
        partition: Partition,
        policy: DeliveryPolicy,
        events: EventSink,
    ) -> None:
        self._policy = policy
        self.islands = deque(Island(components, seed, state, events) for state in partition.islands)
        self._inboxes: dict[int, Inbox] = {island.number: {} for island in self.islands}
        self.ooopse: Ooopse | None = None
        if partition.ooopse:
            self.ooopse = Ooopse(components, seed, partition.ooopse, events)
            self._inboxes[OOOPSE] = {}
        self.is_idle = False
        for message in partition.messages:
            self.deliver_message(message)
        for island in self.islands:
            policy.prepare_island(island)

    @abstractmethod
    def advance_island(self, island: Island, max_count: int) -> None:
        """Call `island.advance` with at most `max_count`, and wait briefly if it returns 0."""

    @abstractmethod
    def forward_message(self, message: Message) -> None:
        """Send a message whose target is in another partition."""

    def deliver_message(self, message: Message) -> None:
        """Put a message in its target's inbox, or forward it."""
        if message.target in self._inboxes:
            self._inboxes[message.target][message.key] = message
            self.is_idle = False
        else:
            self.forward_message(message)

    def process_reports(self) -> None:
        """Let the Ooopse reply to every report that the policy releases."""
        inbox = self._inboxes.get(OOOPSE)
        while inbox and self.ooopse and (key := self._policy.select_report(self.ooopse, inbox)):
            report = inbox.pop(key)
            assert isinstance(report, Report)
            reply = self.ooopse.process_report(report)
            if reply and self._policy.can_send(OOOPSE):
                self.deliver_message(reply)

    def run_step(self) -> None:
        """Advance one island or begin its next epoch. Set `is_idle` if no island can do either.

        An island keeps its turn until its epoch ends, so that with a single partition the order of
        events does not depend on how `advance_island` divides the work.
        """
        for _ in range(len(self.islands)):
            island = self.islands[0]
            if island.is_running and (max_count := self._policy.get_max_evaluations(island)) > 0:
                self.advance_island(island, max_count)
                return
            self.islands.rotate(-1)
            if not island.is_running and self._try_begin_epoch(island):
                return
        self.is_idle = True

    def save_partition(self) -> Partition:
        """Return the current state. It shares objects with the running islands and Ooopse."""
        return Partition(
            [island.save_state() for island in self.islands],
            self.ooopse.save_state() if self.ooopse else None,
            [message for inbox in self._inboxes.values() for message in inbox.values()],
        )

    def close(self) -> None:
        """Release the islands' evaluators."""
        for island in self.islands:
            island.evaluator.close()

    def _try_begin_epoch(self, island: Island) -> bool:
        inbox = self._inboxes[island.number]
        keys = self._policy.select_messages(island, inbox)
        if keys is None:
            return False
        messages = [inbox.pop(key) for key in keys]
        reply = next((message for message in messages if isinstance(message, ReportReply)), None)
        migrations = [message for message in messages if isinstance(message, MigrationMessage)]
        outbox = island.begin_epoch(reply, migrations)
        if self._policy.can_send(island.number):
            for message in outbox:
                self.deliver_message(message)
        return True
