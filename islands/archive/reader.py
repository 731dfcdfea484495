"""Reads a run in any state, from its directory or from its archive file."""

import bisect
import contextlib
import errno
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from islands.archive.filesystem import (
    invalidate_entries,
    invalidate_listing,
    is_missing,
    list_names,
)
from islands.archive.live import ARCHIVE_FILENAME, LiveDirectory, Manifest, WriterRequest
from islands.archive.liveness import is_writer_alive
from islands.archive.metadata import RunMetadata, Status
from islands.archive.segment import FILE_GROUP, STATE_GROUP, Segment
from islands.archive.tables import RecordArray
from islands.errors import InputError

# A live writer may merge and delete segments after a reader has read the manifest that names them.
OPEN_ATTEMPT_COUNT = 8
CHECKPOINT_TIMEOUT_SECONDS = 15
RESPONSE_POLL_SECONDS = 0.1
# The number of rows that a binary search in a table reads at once.
PAGE_ROW_COUNT = 1024


def is_run(path: Path) -> bool:
    """Whether `path` is a run directory, or is named like an archive file."""
    if not path.is_dir():
        return path.suffix == ".h5"
    # An NFS client may have cached that the archive is missing, and list it nevertheless.
    return (
        (path / ARCHIVE_FILENAME).exists()
        or LiveDirectory(path).path.is_dir()
        or ARCHIVE_FILENAME in list_names(path)
    )


class Archive:
    """A read-only view of a run, as of the time when it was opened.

    Args:
        path: A run directory or an archive file.

    Attributes:
        path: The path as the user gave it, for messages.
        absolute_path: The same path, which stays valid if the working directory changes.
        metadata: The metadata of the last commit.
        manifest: The manifest of a live or interrupted run. None if the run is a single file.
        segments: The open files, oldest first.

    Raises:
        InputError: If there is no run at `path`, or it is unreadable. The methods raise it too if
            they find damaged data.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.absolute_path = self.path.absolute()
        self.manifest: Manifest | None = None
        self.segments: list[Segment] = []
        if not self.path.exists():
            raise InputError(f"there is no run at {path}")
        if self.path.is_dir() and not is_run(self.path):
            raise InputError(f"{path} is not a run: it holds no {ARCHIVE_FILENAME}")
        for attempt in range(1, OPEN_ATTEMPT_COUNT + 1):
            try:
                self._open_segments()
                self.metadata: RunMetadata = self.segments[-1].read_metadata()
                return
            except InputError:
                self.close()
                # A cached size makes a replaced file look truncated, so damage is retried twice.
                if attempt > 2 or not self.path.is_dir():
                    raise
            except OSError as error:
                self.close()
                if not is_missing(error):
                    raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
                if attempt == OPEN_ATTEMPT_COUNT:
                    raise InputError(f"{path} is damaged: {error.filename} is missing") from None
            time.sleep(0.01 * attempt)
            invalidate_entries(self.path)
            invalidate_entries(LiveDirectory(self.path).path)

    def _open_segments(self) -> None:
        if not self.path.is_dir():
            self._append_segment(self.path)
            return
        live = LiveDirectory(self.path)
        invalidate_listing(live.path)
        self.manifest = live.read_manifest()
        if not self.manifest or (self.path / ARCHIVE_FILENAME).exists():
            self._append_segment(self.path / ARCHIVE_FILENAME)
        for entry in self.manifest.segments if self.manifest else ():
            if entry.last_checkpoint > self.last_checkpoint:
                self._append_segment(live.path / entry.name)
        if self.manifest and self.last_checkpoint < self.manifest.last_checkpoint:
            raise _build_missing_file_error(self.path / ARCHIVE_FILENAME)

    def _append_segment(self, path: Path) -> None:
        try:
            segment = Segment(path)
        except FileNotFoundError:
            raise _build_missing_file_error(path) from None
        if segment.first_checkpoint != self.last_checkpoint + 1:
            segment.close()
            # The commits before a manifest's first segment are in the archive file.
            raise _build_missing_file_error(path.parent.parent / ARCHIVE_FILENAME)
        self.segments.append(segment)

    @property
    def last_checkpoint(self) -> int:
        """The number of the last checkpoint. Commit n stores checkpoint n, counted from 0."""
        return self.segments[-1].last_checkpoint if self.segments else -1

    def close(self) -> None:
        while self.segments:
            self.segments.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read_raw_metadata(self) -> dict[str, Any]:
        """Return the decoded JSON of `metadata`, in the format in which it was stored."""
        return self.segments[-1].read_raw_metadata()

    def get_status(self, *, wait: bool = True) -> Status:
        """Return the heartbeat's status while the run is live, and otherwise the checkpoint's.

        Telling `running` from `interrupted` can take seconds if the writer is on another host.
        Without `wait`, a run reads as `running` unless its writer is known to have ended.
        """
        stored = self.metadata.status
        if self.manifest:
            is_live = self.is_live if wait else self._detect_writer(wait=False)
            heartbeat = LiveDirectory(self.absolute_path).read_heartbeat(self.manifest.owner)
            latest = heartbeat.status if heartbeat else stored
            if latest.state == "failed":
                return msgspec.structs.replace(stored, state="failed", reason=latest.reason)
            if is_live:
                latest = max(latest, stored, key=lambda status: (status.checkpoint, status.seconds))
                return msgspec.structs.replace(latest, state="running")
        if stored.state == "running":
            return msgspec.structs.replace(stored, state="interrupted")
        return stored

    @functools.cached_property
    def is_live(self) -> bool:
        """Whether a job was writing the run. The first use can block, as `get_status` does."""
        return self._detect_writer(wait=True)

    def _detect_writer(self, wait: bool) -> bool:
        if not self.manifest:
            return False
        live = LiveDirectory(self.absolute_path)
        if is_writer_alive(live, self.manifest.owner, wait=wait):
            return True
        # A writer that has published or finished since the run was opened was alive at that time.
        try:
            return live.read_manifest() != self.manifest
        except FileNotFoundError:
            return True

    @property
    def table_dtypes(self) -> dict[str, np.dtype[Any]]:
        """The row type of each table by name, including the tables that schemes have added."""
        return {
            table: dtype
            for segment in self.segments
            for table, dtype in segment.table_dtypes.items()
        }

    def check_table_dtypes(self, dtypes: Mapping[str, np.dtype[Any]]) -> None:
        """Raise InputError if rows of these types cannot be appended to the stored tables."""
        for table, stored_dtype in self.table_dtypes.items():
            if dtypes.get(table, stored_dtype) != stored_dtype:
                raise InputError(
                    f"the table {table!r} of {self.path} has the columns {stored_dtype}, but the "
                    f"scheme now declares {dtypes[table]}. Give the scheme's table a new name."
                )

    def read_table(self, table: str) -> RecordArray:
        """Return all rows of a table, which must be a key of `table_dtypes`."""
        rows = np.empty(self.count_rows(table), self.table_dtypes[table])
        start = 0
        for block in self.iter_blocks(table):
            rows[start : start + len(block)] = block
            start += len(block)
        return rows

    def count_rows(self, table: str) -> int:
        return sum(segment.count_rows(table) for segment in self._select_segments(table))

    def iter_blocks(self, table: str) -> Iterator[RecordArray]:
        """Yield the rows of a table in order, in blocks of bounded size."""
        for segment in self._select_segments(table):
            yield from segment.iter_blocks(table)

    def read_commit_rows(self, table: str, checkpoint: int) -> RecordArray:
        """Return the rows that one checkpoint committed.

        The checksum is not verified, so that a replay can report which row is wrong.
        """
        segment = next(
            segment for segment in self.segments if checkpoint <= segment.last_checkpoint
        )
        if table not in segment.table_dtypes:
            return np.empty(0, self.table_dtypes[table])
        row_indices = range(segment.count_rows(table))

        # A read costs about the same for one row as for a page, which serves the last probes too.
        @functools.cache
        def read_page(page: int) -> RecordArray:
            start = page * PAGE_ROW_COUNT
            return segment.read_unverified_rows(table, start, start + PAGE_ROW_COUNT)

        def read_checkpoint_number(index: int) -> int:
            page, offset = divmod(index, PAGE_ROW_COUNT)
            return read_page(page)["checkpoint"][offset]

        start, stop = (
            bisect.bisect_left(row_indices, number, key=read_checkpoint_number)
            for number in (checkpoint, checkpoint + 1)
        )
        return segment.read_unverified_rows(table, start, stop)

    def _select_segments(self, table: str) -> list[Segment]:
        """Return the segments that have `table`. A scheme's table may be absent from some."""
        return [segment for segment in self.segments if table in segment.table_dtypes]

    def list_checkpoints(self) -> list[int]:
        """Return the numbers of the checkpoints whose state is still stored, in ascending order."""
        return sorted(
            int(name) for segment in self.segments for name in segment.list_names(STATE_GROUP)
        )

    def read_state(self, checkpoint: int) -> bytes:
        """Return an encoded checkpoint. `checkpoints.read_checkpoint` returns it decoded."""
        return self._read_blob(STATE_GROUP, str(checkpoint))

    def read_file(self, digest: str) -> bytes:
        """Return the input file with this SHA-256 digest, which is a value of `Phase.files`."""
        return self._read_blob(FILE_GROUP, digest)

    def _read_blob(self, group: str, name: str) -> bytes:
        for segment in self.segments:
            if name in segment.list_names(group):
                return segment.read_blob(f"{group}/{name}")
        raise InputError(f"{self.path} is damaged: it lacks {group}/{name}")


def _build_missing_file_error(path: Path) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "missing", str(path))


def open_uncached(path: Path) -> Archive:
    """Open a run, and make sure that no cached listing hides a job that has resumed it."""
    archive = Archive(path)
    if archive.manifest or not path.is_dir():
        return archive
    archive.close()
    invalidate_entries(path)
    return Archive(path)


def open_latest(path: Path) -> Archive:
    """Open a run. A live one is first asked for a checkpoint, which does not alter its search."""
    archive = Archive(path)
    previous_checkpoint = archive.last_checkpoint
    if archive.get_status(wait=False).state == "running":
        # A user without write permission gets the existing checkpoint.
        with contextlib.suppress(InputError):
            send_request(archive, "checkpoint")
            latest = wait_for_response(
                path,
                lambda current: current.last_checkpoint > previous_checkpoint,
                CHECKPOINT_TIMEOUT_SECONDS,
            )
            archive.close()
            return latest
    return archive


def send_request(archive: Archive, request: WriterRequest) -> None:
    """Send a request to the run's writer. Raises InputError without write permission."""
    assert archive.manifest
    try:
        LiveDirectory(archive.absolute_path).send_request(archive.manifest.owner, request)
    except OSError as error:
        # The directory is missing if the run has just ended.
        if not is_missing(error):
            raise InputError(f"cannot write to {archive.path}: {error.strerror}") from None


def wait_for_response(
    path: Path, is_answered: Callable[[Archive], bool], timeout: float
) -> Archive:
    """Open a run once `is_answered` holds, its writer has ended, or `timeout` seconds passed."""
    deadline = time.monotonic() + timeout
    while True:
        archive = Archive(path)
        if is_answered(archive) or not archive.is_live or time.monotonic() > deadline:
            return archive
        archive.close()
        time.sleep(RESPONSE_POLL_SECONDS)
