"""Carries messages between a run's primary job and a joined job, as numbered files.

No port is opened, so the right to join is the permission to write to the run directory.
"""

import contextlib
import itertools
import threading
import time
from collections import deque
from pathlib import Path
from typing import Literal

import msgspec

from islands.archive.filesystem import write_atomically

POLL_INTERVAL_SECONDS = 0.04
# An idle side writes a file without frames this often. That proves that it is alive, and
# invalidates its NFS client's cached listing of the directory.
KEEPALIVE_INTERVAL_SECONDS = 1.0

# The prefix of the files that a side writes: "host" for the primary job, "guest" for the other.
Side = Literal["host", "guest"]
# A rank of the joined job, and a message from or to that rank.
Frame = tuple[int, bytes]


class FileChannel:
    """One end of a channel. A thread does the I/O, so that a slow file system blocks no island.

    Attributes:
        directory: The directory that both ends use.
        outbox: Frames to send. Callers append to it.
        inbox: Received frames, in order. Callers pop them from the left.
        silence_seconds: The polling time since the last file from the other end.
    """

    def __init__(self, directory: Path, side: Side) -> None:
        self.directory = directory
        self.outbox: deque[Frame] = deque()
        self.inbox: deque[Frame] = deque()
        self.silence_seconds = 0.0
        self._side, self._peer_side = side, "guest" if side == "host" else "host"
        self._sent_count = self._received_count = 0
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._poll_directory, name="channel", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Send the remaining frames, and stop the thread."""
        self._close_event.set()
        self._thread.join()

    def _poll_directory(self) -> None:
        last_send_time = -KEEPALIVE_INTERVAL_SECONDS
        is_closing = False
        while not is_closing:
            is_closing = self._close_event.wait(POLL_INTERVAL_SECONDS)
            self.silence_seconds += POLL_INTERVAL_SECONDS
            # After a lasting error, `silence_seconds` grows until the caller times out.
            with contextlib.suppress(OSError, ValueError):
                self._receive_frames()
                if self.outbox or time.monotonic() - last_send_time > KEEPALIVE_INTERVAL_SECONDS:
                    self._send_frames()
                    last_send_time = time.monotonic()

    def _send_frames(self) -> None:
        frames = self.outbox.copy()
        path = self.directory / f"{self._side}-{self._sent_count}"
        write_atomically(path, msgspec.msgpack.encode(list(frames)))
        self._sent_count += 1
        for _ in frames:
            self.outbox.popleft()

    def _receive_frames(self) -> None:
        existing_names = {path.name for path in self.directory.iterdir()}
        names = (f"{self._peer_side}-{number}" for number in itertools.count(self._received_count))
        for name in itertools.takewhile(existing_names.__contains__, names):
            path = self.directory / name
            self.inbox.extend(msgspec.msgpack.decode(path.read_bytes(), type=list[Frame]))
            self._received_count += 1
            self.silence_seconds = 0.0
            path.unlink()
