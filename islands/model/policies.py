"""Delivery policies: when a received message is consumed, the only thing that timing may decide."""

from abc import ABC, abstractmethod

from islands.model.island import Island
from islands.model.messages import REPLY_KEY, Message, MessageKey, ReportReply
from islands.model.ooopse import Ooopse

# The unconsumed messages of one island or the Ooopse, oldest first.
Inbox = dict[MessageKey, Message]


class DeliveryPolicy(ABC):
    """Decides when islands and the Ooopse run, and which messages they consume."""

    @abstractmethod
    def select_messages(self, island: Island, inbox: Inbox) -> list[MessageKey] | None:
        """Return the messages for an island's next epoch, or None if the island must wait."""

    @abstractmethod
    def select_report(self, ooopse: Ooopse, inbox: Inbox) -> MessageKey | None:
        """Return the report that the Ooopse processes next, or None if it must wait."""

    def prepare_island(self, island: Island) -> None:  # noqa: B027
        """Configure an island before it first runs."""

    def get_max_evaluations(self, island: Island) -> int:
        """Return an upper bound on the evaluations that an island may make now."""
        return island.state.epoch_end

    def can_send(self, address: int) -> bool:
        """Return whether the messages that this island or the Ooopse has just produced are sent."""
        return True


class AsynchronousPolicy(DeliveryPolicy):
    """Consumes whatever has arrived, so that no island waits for another."""

    def select_messages(self, island: Island, inbox: Inbox) -> list[MessageKey] | None:
        return sorted(inbox) if island.has_progress or REPLY_KEY in inbox else None

    def select_report(self, ooopse: Ooopse, inbox: Inbox) -> MessageKey | None:
        return next(iter(inbox), None)


class DeterministicPolicy(DeliveryPolicy):
    """Makes a run reproducible on any number of ranks.

    An island waits for the reply to its report and for the migrations that the reply announces. The
    Ooopse processes reports in round-robin order.
    """

    def select_messages(self, island: Island, inbox: Inbox) -> list[MessageKey] | None:
        if not island.state.is_awaiting_reply:
            return [] if island.has_progress else None
        reply = inbox.get(REPLY_KEY)
        if isinstance(reply, ReportReply) and all(
            key in inbox for key in reply.expected_migrations
        ):
            return [REPLY_KEY, *sorted(reply.expected_migrations)]
        return None

    def select_report(self, ooopse: Ooopse, inbox: Inbox) -> MessageKey | None:
        return find_report(ooopse.get_next_island(), inbox)


def find_report(island: int | None, inbox: Inbox) -> MessageKey | None:
    """Return the key of an island's report if it is in the Ooopse's inbox."""
    return (island, 0) if island is not None and (island, 0) in inbox else None
