"""Carries the messages of a study and of its concurrent runs over one transport.

Each message is prefixed with a channel number: that of an assignment, or `CONTROL_CHANNEL`.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

import msgspec

from islands.runtime.transport import Transport
from islands.study.protocol import StudyMessage, decode_message

CONTROL_CHANNEL = 0
CHANNEL_PREFIX_BYTES = 4


class Multiplexer:
    """Sorts incoming messages into one queue for each channel."""

    def __init__(self, transport: Transport, on_poll: Callable[[], None]) -> None:
        """`on_poll` is called after every poll, including those that a running job makes."""
        self.transport = transport
        self._on_poll = on_poll
        self._queues: dict[int, deque[bytes | bytearray]] = defaultdict(deque)
        # A rank's assignments have increasing channels, so messages up to this one are stale.
        self._last_closed_channel = CONTROL_CHANNEL

    def send(self, rank: int, channel: int, data: bytes) -> None:
        """Send `data` to `rank`, which may be this one."""
        if rank == self.transport.rank:
            self._enqueue(channel, data)
        else:
            self.transport.send(rank, channel.to_bytes(CHANNEL_PREFIX_BYTES) + data)

    def send_control_message(self, rank: int, message: StudyMessage) -> None:
        """Send a message of the study itself."""
        self.send(rank, CONTROL_CHANNEL, msgspec.msgpack.encode(message))

    def poll(self) -> None:
        """Queue the messages that have arrived, without blocking."""
        for data in self.transport.receive():
            self._enqueue(int.from_bytes(data[:CHANNEL_PREFIX_BYTES]), data[CHANNEL_PREFIX_BYTES:])
        self._on_poll()

    def drain_channel(self, channel: int) -> Iterator[bytes | bytearray]:
        """Remove and return the queued messages of `channel`."""
        return iter(self._queues.pop(channel, ()))

    def drain_control_messages(self) -> list[StudyMessage]:
        """Remove and return the queued messages of the study itself."""
        return [decode_message(data) for data in self.drain_channel(CONTROL_CHANNEL)]

    def close_channel(self, channel: int) -> None:
        """Discard the queued and future messages of `channel`."""
        self._last_closed_channel = channel
        self._queues.pop(channel, None)

    def _enqueue(self, channel: int, data: bytes | bytearray) -> None:
        if channel == CONTROL_CHANNEL or channel > self._last_closed_channel:
            self._queues[channel].append(data)


class SubgroupTransport(Transport):
    """Presents a subset of the ranks, on one channel, as a whole job."""

    def __init__(self, multiplexer: Multiplexer, channel: int, ranks: list[int]) -> None:
        self._multiplexer = multiplexer
        self._channel = channel
        self._ranks = ranks
        self.rank, self.size = ranks.index(multiplexer.transport.rank), len(ranks)

    def send(self, rank: int, data: bytes) -> None:
        self._multiplexer.send(self._ranks[rank], self._channel, data)

    def receive(self) -> Iterator[bytes | bytearray]:
        self._multiplexer.poll()
        return self._multiplexer.drain_channel(self._channel)

    def close(self) -> None:
        self._multiplexer.close_channel(self._channel)
