"""The `live` directory of an unfinished run: its manifests, heartbeats and requests.

Ownership needs no file locks. A writer owns the run while the highest-numbered manifest is its own,
and only one writer can publish each number. `liveness` decides whether that writer is alive.
"""

import contextlib
import shutil
import time
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import field

from islands.archive.filesystem import (
    invalidate_listing,
    list_names,
    sync_directory,
    write_atomically,
    write_durably,
)
from islands.archive.metadata import Status
from islands.archive.wakeup import send_wakeup
from islands.errors import InputError
from islands.schema import StoredStruct

ARCHIVE_FILENAME = "archive.h5"
# Each heartbeat costs three metadata operations: a create, a rename and a listing.
HEARTBEAT_INTERVAL_SECONDS = 4.5
# Heartbeats are padded to a multiple of this, so that a cached file size rarely truncates one.
HEARTBEAT_BLOCK_BYTES = 4096
# The writer deletes every file with this prefix, which proves that it is alive.
PROBE_PREFIX = "probe-"

WriterRequest = Literal["stop", "checkpoint", "join"]


class Owner(StoredStruct):
    """The identity of a writer. The fields with defaults are absent from archive format 1."""

    # Random, and unique to one `ArchiveWriter`.
    token: str
    # For messages only: neither identifies a process across containers.
    hostname: str = field(name="host")
    process_id: int = field(name="process")
    # Where its `WakeupSocket` can be reached.
    socket_namespace: str = ""
    # The device and inode of the directory that it writes, which a copy does not share.
    directory_id: str = ""

    def send_wakeup(self) -> bool | None:
        """Trigger a heartbeat. Return whether the writer exists, or None on another machine."""
        return send_wakeup(self.token, self.socket_namespace)

    def is_known_dead(self) -> bool:
        """Whether this machine's kernel confirms that the writer has ended."""
        return self.send_wakeup() is False


class SegmentEntry(StoredStruct):
    """The file name of a segment, and the number of its last commit."""

    name: str
    last_checkpoint: int = field(name="last")


class Manifest(StoredStruct):
    """The segments that, after any archive file, make up the run."""

    number: int
    owner: Owner
    # By the writer's clock, as in a heartbeat. Never compared with the reader's clock.
    time: float
    segments: list[SegmentEntry]
    # The last commit of the run, whichever file holds it.
    last_checkpoint: int = field(name="last")


class Heartbeat(StoredStruct):
    """The current status of a live run, which is usually ahead of its last checkpoint."""

    owner: Owner
    time: float
    status: Status


class LiveDirectory:
    """The `live` subdirectory of `run_directory`, which need not exist.

    Attributes:
        join_directory: Where each joined job creates the directory of its `FileChannel`.
    """

    def __init__(self, run_directory: Path) -> None:
        # Absolute, since the user's code may change the working directory.
        self.path = run_directory.absolute() / "live"
        self.join_directory = self.path / "guests"

    def get_directory_id(self) -> str:
        """Return the device and inode of the directory."""
        attributes = self.path.stat()
        return f"{attributes.st_dev}:{attributes.st_ino}"

    def _list_manifests(self) -> list[Path]:
        names = list_names(self.path)
        return [self.path / name for name in names if name.startswith("manifest-")]

    def read_manifest(self) -> Manifest | None:
        """Return the highest manifest. Raises FileNotFoundError if a writer has replaced it."""
        if not (manifest_paths := self._list_manifests()):
            return None
        path = manifest_paths[-1] / "manifest.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Manifest)
        except ValueError as error:
            raise InputError(
                f"{path} is damaged, or was written by a later release ({error})"
            ) from None

    def publish_manifest(self, manifest: Manifest) -> bool:
        """Make `manifest` the highest. Return False if another writer published first."""
        # Renaming a directory onto a non-empty one fails, on every file system.
        temporary_path = self.path / f"draft-{manifest.owner.token}"
        manifest_path = self.path / f"manifest-{manifest.number:09}"
        temporary_path.mkdir(exist_ok=True)
        write_durably(temporary_path / "manifest.json", msgspec.json.encode(manifest))
        sync_directory(temporary_path)
        sync_directory(self.path)
        try:
            temporary_path.rename(manifest_path)
        except OSError:
            invalidate_listing(self.path)
            if self._list_manifests()[-1:] < [manifest_path]:
                raise
            # NFS reports a failure when it retransmits a rename that has succeeded.
            if self.read_manifest() != manifest:
                shutil.rmtree(temporary_path, ignore_errors=True)
                return False
        sync_directory(self.path)
        manifest_paths = self._list_manifests()
        is_highest = manifest_paths[-1:] == [manifest_path]
        for path in manifest_paths[:-1] if is_highest else [manifest_path]:
            shutil.rmtree(path, ignore_errors=True)
        return is_highest

    def read_heartbeat(self, owner: Owner) -> Heartbeat | None:
        """Return the owner's latest heartbeat, or None if it has none or it is unreadable."""
        with contextlib.suppress(OSError, ValueError):
            return msgspec.json.decode(self._get_heartbeat_path(owner).read_bytes(), type=Heartbeat)
        return None

    def write_heartbeat(self, owner: Owner, status: Status) -> None:
        """Replace the owner's heartbeat. That also invalidates this client's cached listing."""
        data = msgspec.json.encode(Heartbeat(owner, time.time(), status))
        padding = b" " * (-len(data) % HEARTBEAT_BLOCK_BYTES)
        write_atomically(self._get_heartbeat_path(owner), data + padding)

    def _get_heartbeat_path(self, owner: Owner) -> Path:
        return self.path / f"heartbeat-{owner.token}.json"

    def send_request(self, owner: Owner, request: WriterRequest) -> None:
        """Create a request file, which the writer consumes at its next heartbeat."""
        write_atomically(self.path / request, b"")
        owner.send_wakeup()

    def list_inbox(self) -> list[str]:
        """Return the names of the pending requests and probes."""
        return [
            name
            for name in list_names(self.path)
            if name in get_args(WriterRequest) or name.startswith(PROBE_PREFIX)
        ]

    def take_requests(self, inbox: list[str]) -> list[WriterRequest]:
        """Delete the files of `list_inbox`, and return the requests among them."""
        for name in inbox:
            with contextlib.suppress(OSError):
                (self.path / name).unlink()
        return [request for request in get_args(WriterRequest) if request in inbox]
