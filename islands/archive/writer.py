"""Appends commits to a run. A kill at any moment leaves the last commit readable."""

import contextlib
import functools
import os
import secrets
import shutil
import socket
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from islands.archive.filesystem import TEMPORARY_PREFIX, sync_directory
from islands.archive.live import (
    ARCHIVE_FILENAME,
    LiveDirectory,
    Manifest,
    Owner,
    SegmentEntry,
    WriterRequest,
)
from islands.archive.liveness import clear_confirmations, is_writer_alive
from islands.archive.metadata import RunMetadata, Status
from islands.archive.reader import Archive
from islands.archive.segment import STATE_GROUP, Segment, merge_segments, write_segment
from islands.archive.tables import RowsByTable
from islands.archive.wakeup import WakeupSocket
from islands.errors import InputError, IslandsError

# This many segments of one size merge into one, so the file count is logarithmic in the commits.
MERGE_FACTOR = 4
# A merge keeps between half this many and this many evenly spaced checkpoints, for replays.
MAX_SPARSE_CHECKPOINTS = 8
# The delay before each retry of a commit, since a file server's errors can be transient.
RETRY_DELAYS_SECONDS = (0.5, 2.0)


class ArchiveWriter:
    """The only writer of a run. Obtain one with `create` or `claim`.

    `commit`, `compact_segments` and `finish` raise InputError if another job has taken over the
    run, and IslandsError if writing fails.

    Attributes:
        run_directory: The path as the user gave it, for messages.
        live: The directory that it writes, by its absolute path.
        wakeup_socket: While this is open, other processes on the host know that it is alive.
        last_checkpoint: The number of the last commit, or -1.
    """

    def __init__(
        self,
        run_directory: Path,
        previous_manifest: Manifest | None = None,
        last_checkpoint: int = -1,
    ) -> None:
        self.run_directory = run_directory
        self.live = LiveDirectory(run_directory)
        token = secrets.token_hex(6)
        self.wakeup_socket = WakeupSocket(token)
        self.owner = Owner(
            token=token,
            hostname=socket.gethostname(),
            process_id=os.getpid(),
            socket_namespace=self.wakeup_socket.namespace,
            directory_id=self.live.get_directory_id(),
        )
        self.last_checkpoint = last_checkpoint
        self._has_published = False
        self._manifest_number = previous_manifest.number if previous_manifest else -1
        self._entries = list(previous_manifest.segments) if previous_manifest else []

    @classmethod
    def create(
        cls,
        run_directory: Path,
        metadata: RunMetadata,
        rows: RowsByTable,
        blobs: Mapping[str, bytes],
    ) -> Self:
        """Create a run directory atomically, with its first commit. See `commit` for the arguments.

        Raises InputError if the directory cannot be created, or exists and is not empty.
        """
        temporary_name = f".{run_directory.name[:64]}.{secrets.token_hex(4)}"
        temporary_directory = run_directory.absolute().with_name(temporary_name)
        try:
            LiveDirectory(temporary_directory).path.mkdir(parents=True)
            writer = cls(temporary_directory)
            writer._write_commit(metadata, rows, blobs)
            # Some file systems reject a rename onto an empty directory.
            with contextlib.suppress(OSError):
                run_directory.rmdir()
            temporary_directory.rename(run_directory)
            sync_directory(temporary_directory.parent)
        except OSError as error:
            shutil.rmtree(temporary_directory, ignore_errors=True)
            if run_directory.is_dir() and any(run_directory.iterdir()):
                raise InputError(f"another job has just started a run in {run_directory}") from None
            raise InputError(f"cannot create {run_directory}: {error.strerror}") from None
        writer.run_directory, writer.live = run_directory, LiveDirectory(run_directory)
        return writer

    @classmethod
    def claim(cls, archive: Archive) -> Self:
        """Take ownership of an existing run, and delete what earlier writers left unfinished.

        Raises InputError if its writer is alive, or it has changed since `archive` was opened.
        """
        require_no_writer(archive)
        used_names = {segment.path.name for segment in archive.segments}
        with contextlib.ExitStack() as on_failure:
            try:
                LiveDirectory(archive.absolute_path).path.mkdir(exist_ok=True)
                writer = cls(archive.absolute_path, archive.manifest, archive.last_checkpoint)
                writer.run_directory = archive.path
                on_failure.callback(writer.close)
                entries = [entry for entry in writer._entries if entry.name in used_names]
                stale_paths = [
                    path for path in writer.live.path.iterdir() if path.name not in used_names
                ]
                writer._publish_manifest(entries, writer.last_checkpoint)
            except OSError as error:
                raise InputError(f"cannot write to {archive.path}: {error.strerror}") from None
            with Archive(archive.absolute_path) as current:
                if current.last_checkpoint != archive.last_checkpoint:
                    raise InputError(f"another job has just written to {archive.path}. Try again.")
            on_failure.pop_all()
        for path in stale_paths:
            _remove_path(path)
        return writer

    def close(self) -> None:
        """Close the wake-up socket, so that an unfinished run can be claimed."""
        self.wakeup_socket.close()

    def commit(self, metadata: RunMetadata, rows: RowsByTable, blobs: Mapping[str, bytes]) -> None:
        """Append a commit, with retries after a write error.

        Args:
            metadata: The run's metadata as of this commit.
            rows: The new rows by table. A name that is not built in is a scheme's table, whose
                type comes from `create_scheme_table_dtype` and is the same in every commit.
            blobs: The checkpoint and any new inputs, by dataset path: "states/N" or "files/SHA256".
        """
        with self._translate_errors():
            for delay in RETRY_DELAYS_SECONDS:
                with contextlib.suppress(OSError):
                    self._write_commit(metadata, rows, blobs)
                    return
                if self._has_lost_ownership():
                    break
                time.sleep(delay)
            self._write_commit(metadata, rows, blobs)

    def compact_segments(self, metadata: RunMetadata) -> None:
        """Merge the newest segments, if the commit count is a multiple of `MERGE_FACTOR`."""
        merged_commit_count = 1
        while (self.last_checkpoint + 1) % (merged_commit_count * MERGE_FACTOR) == 0:
            merged_commit_count *= MERGE_FACTOR
        paths = [
            self.live.path / entry.name
            for entry in self._entries
            if entry.last_checkpoint > self.last_checkpoint - merged_commit_count
        ]
        if len(paths) < 2:
            return
        entry = _create_entry("merged", self.last_checkpoint)
        with self._translate_errors(), contextlib.ExitStack() as stack:
            segments = [stack.enter_context(contextlib.closing(Segment(path))) for path in paths]
            _merge_and_prune(self.live.path / entry.name, segments, metadata)
            self._publish_manifest([*self._entries[: -len(paths)], entry], self.last_checkpoint)
        for path in paths:
            _remove_path(path)

    def finish(self, metadata: RunMetadata) -> None:
        """Merge the run into its archive file, and delete the `live` directory."""
        merged_path = self.live.path / _create_entry("whole", self.last_checkpoint).name
        run_directory = self.live.path.parent
        with self._translate_errors():
            with Archive(run_directory) as archive:
                _merge_and_prune(merged_path, archive.segments, metadata)
            # This confirms ownership, which may have been lost during a long merge.
            self._publish_manifest(self._entries, self.last_checkpoint)
            merged_path.replace(run_directory / ARCHIVE_FILENAME)
            sync_directory(run_directory)
            # A rename is atomic, so no reader sees a partly deleted `live` directory.
            discarded_path = run_directory / f"{TEMPORARY_PREFIX}{self.owner.token}"
            self.live.path.rename(discarded_path)
        for path in {discarded_path, *run_directory.glob(f"{TEMPORARY_PREFIX}*")}:
            _remove_path(path)

    def write_heartbeat(self, status: Status) -> None:
        """Publish the status. A write error is ignored, since the next commit reports it."""
        with contextlib.suppress(OSError):
            self.live.write_heartbeat(self.owner, status)

    def take_requests(self) -> list[WriterRequest]:
        """Answer pending probes and return pending requests, unless another job owns the run."""
        inbox, manifest = [], None
        # A concurrent commit may replace the manifest, so a failed read proves no takeover.
        with contextlib.suppress(OSError, InputError):
            if inbox := self.live.list_inbox():
                manifest = self.live.read_manifest()
        if manifest and manifest.owner != self.owner:
            return []
        return self.live.take_requests(inbox)

    def _write_commit(
        self, metadata: RunMetadata, rows: RowsByTable, blobs: Mapping[str, bytes]
    ) -> None:
        """Make one attempt. After an OSError it may be called again with the same arguments."""
        checkpoint = self.last_checkpoint + 1
        entry = _create_entry("segment", checkpoint)
        write_segment(self.live.path / entry.name, checkpoint, metadata, rows, blobs)
        self._publish_manifest([*self._entries, entry], checkpoint)

    def _publish_manifest(self, entries: list[SegmentEntry], last_checkpoint: int) -> None:
        # Manifest numbers must have no gaps, and a failed attempt may or may not have used one.
        with contextlib.suppress(FileNotFoundError):
            if (current := self.live.read_manifest()) and current.owner == self.owner:
                self._manifest_number = current.number
        number = self._manifest_number + 1
        manifest = Manifest(number, self.owner, time.time(), entries, last_checkpoint)
        if self._has_lost_ownership() or not self.live.publish_manifest(manifest):
            raise self._build_takeover_error()
        self._manifest_number, self._entries = number, entries
        self.last_checkpoint, self._has_published = last_checkpoint, True

    def _has_lost_ownership(self) -> bool:
        """Compare owners, since manifest numbers restart with each new `live` directory."""
        try:
            manifest = self.live.read_manifest()
        except FileNotFoundError:
            return True
        return self._has_published and (not manifest or manifest.owner != self.owner)

    def _build_takeover_error(self) -> InputError:
        return InputError(f"another job has taken over {self.run_directory}")

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._has_lost_ownership():
                raise self._build_takeover_error() from None
            raise IslandsError(
                f"cannot write to {self.run_directory}: {error.strerror or error}. The last "
                f"checkpoint is intact. Fix the cause, then run: "
                f"islands resume {self.run_directory}"
            ) from None


def require_no_writer(archive: Archive) -> None:
    """Raise InputError if a job is writing the run. The first call after a kill can block."""
    clear_confirmations()
    owner = archive.manifest.owner if archive.manifest else None
    if owner and is_writer_alive(LiveDirectory(archive.absolute_path), owner):
        raise InputError(
            f"{archive.path} is being written by process {owner.process_id} on {owner.hostname}. "
            f"End that job first, with: islands stop {archive.path}"
        )


def _create_entry(label: str, last_checkpoint: int) -> SegmentEntry:
    # A manifest may name the file of a failed attempt, so no name is used twice.
    return SegmentEntry(f"{last_checkpoint:06}-{label}-{secrets.token_hex(6)}.h5", last_checkpoint)


def _merge_and_prune(path: Path, segments: list[Segment], metadata: RunMetadata) -> None:
    should_keep = functools.partial(_should_keep_blob, last_checkpoint=segments[-1].last_checkpoint)
    merge_segments(path, segments, metadata, should_keep)


def _should_keep_blob(dataset_path: str, last_checkpoint: int) -> bool:
    """Keep every input file, the last two checkpoints, and evenly spaced earlier ones."""
    group, _, name = dataset_path.partition("/")
    stride = 1 << (last_checkpoint // MAX_SPARSE_CHECKPOINTS).bit_length()
    return group != STATE_GROUP or int(name) >= last_checkpoint - 1 or int(name) % stride == 0


def _remove_path(path: Path) -> None:
    """Delete a file or a directory tree, ignoring errors."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
