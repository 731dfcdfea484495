"""Writes a run's checkpoints and heartbeats on background threads, so that no island waits."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from msgspec.structs import astuple, replace

from islands.archive.live import HEARTBEAT_INTERVAL_SECONDS, WriterRequest
from islands.archive.metadata import RunMetadata, RunState, Status
from islands.archive.tables import GENOME_TABLE, TABLE_DTYPES, RowsByTable
from islands.archive.writer import ArchiveWriter
from islands.loading.components import ExperimentComponents
from islands.loading.event_tables import get_stored_dtypes
from islands.model.checkpoint import Checkpoint, compute_digest
from islands.model.events import EventBuffer, PackedRows, unpack_rows
from islands.runtime.protocol import serialize_error
from islands.runtime.run_metadata import update_status
from islands.runtime.snapshot import PendingCheckpoint

# Bounds the rate of heartbeats that other processes trigger through the wake-up socket.
MIN_HEARTBEAT_INTERVAL_SECONDS = 0.02


def build_commit(
    metadata: RunMetadata,
    components: ExperimentComponents,
    state: Checkpoint,
    run_seconds: float,
    row_batches: Iterable[PackedRows],
) -> tuple[RowsByTable, dict[str, bytes]]:
    """Return the rows and blobs that store `state` as the next checkpoint.

    Also advances `metadata.status` to that checkpoint.
    """
    data = state.encode()
    digest, number = compute_digest(data), metadata.status.checkpoint + 1
    metadata.status = replace(
        update_status(metadata.status, state.get_counters(), run_seconds, components),
        checkpoint=number,
        digest=f"{digest:016x}",
        islands=sum(not island.is_lost for island in state.islands),
    )
    events = EventBuffer(TABLE_DTYPES, lambda: run_seconds)
    events.add_row("checkpoints", len(metadata.phases) - 1, metadata.status.evaluations, digest)
    for island in state.islands:
        events.add_row("marks", island.number, island.epoch, island.evaluations, island.is_lost)
    all_rows = unpack_rows([*row_batches, events.take_rows()], get_stored_dtypes(components))
    # A scheme's table is passed even if it is empty, which declares it to the archive writer.
    rows_by_table = {
        table: rows for table, rows in all_rows.items() if len(rows) or table not in TABLE_DTYPES
    }
    for table in rows_by_table.keys() - {GENOME_TABLE}:
        rows_by_table[table]["checkpoint"] = number
    return rows_by_table, {f"states/{number}": data}


class AsyncCheckpointWriter:
    """Commits one checkpoint at a time, and writes heartbeats until it is closed.

    Attributes:
        archive_writer: The owner of the run directory. Use it directly only while not `is_busy`.
        requests: The requests from other processes that the job has not handled yet.
        get_status: Returns the status to publish. Called on the heartbeat thread.
    """

    def __init__(
        self, archive_writer: ArchiveWriter, metadata: RunMetadata, components: ExperimentComponents
    ) -> None:
        self.archive_writer = archive_writer
        self.requests: set[WriterRequest] = set()
        self.get_status: Callable[[], Status] = lambda: metadata.status
        self._metadata = metadata
        self._components = components
        self._executor = ThreadPoolExecutor(1, "archive")
        self._pending_commit: Future[None] | None = None
        self._closed = threading.Event()
        self._heartbeat_thread = threading.Thread(
            target=self._send_heartbeats, name="heartbeat", daemon=True
        )
        self._heartbeat_thread.start()

    @property
    def is_busy(self) -> bool:
        """Whether a checkpoint is being written. Raises the exception of a failed commit."""
        if self._pending_commit and self._pending_commit.done():
            self.wait_for_commit()
        return self._pending_commit is not None

    def wait_for_commit(self) -> None:
        """Block until the pending commit has ended, and raise its exception if it failed."""
        pending_commit, self._pending_commit = self._pending_commit, None
        if pending_commit:
            pending_commit.result()

    def take_request(self, request: WriterRequest) -> bool:
        """Return whether another process has made this request, and mark it as handled."""
        is_requested = request in self.requests
        if is_requested:
            self.requests.remove(request)
        return is_requested

    def submit_checkpoint(
        self, pending: PendingCheckpoint, run_seconds: float, run_state: RunState, reason: str
    ) -> Checkpoint:
        """Start committing a complete checkpoint, after the previous one, and return its state."""
        state, metadata = pending.assemble_checkpoint(), self._metadata

        def commit() -> None:
            events = EventBuffer(TABLE_DTYPES, lambda: run_seconds)
            for rank in sorted(pending.snapshots):
                events.add_row("ranks", rank, *astuple(pending.snapshots[rank].timing))
            batches = [*pending.list_row_batches(), events.take_rows()]
            rows, blobs = build_commit(metadata, self._components, state, run_seconds, batches)
            metadata.status.state, metadata.status.reason = run_state, reason
            self.archive_writer.commit(metadata, rows, blobs)
            if run_state == "running":
                self.archive_writer.compact_segments(metadata)

        self.wait_for_commit()
        self._pending_commit = self._executor.submit(commit)
        return state

    @contextlib.contextmanager
    def close_on_error(self) -> Iterator[None]:
        """Close the writer and mark the run as failed if the block raises."""
        try:
            yield
        except BaseException as error:
            self.close(serialize_error(error, 0).message)
            raise

    def close(self, error_message: str = "") -> None:
        """Finish the pending commit and release the run, as failed if there is a message."""
        with contextlib.closing(self.archive_writer):
            self._executor.shutdown()
            self._closed.set()
            self.archive_writer.wakeup_socket.wake()
            self._heartbeat_thread.join()
            if error_message:
                status = replace(self._metadata.status, state="failed", reason=error_message)
                self.archive_writer.write_heartbeat(status)

    def _send_heartbeats(self) -> None:
        while True:
            self.archive_writer.wakeup_socket.wait(HEARTBEAT_INTERVAL_SECONDS)
            if self._closed.is_set():
                return
            # If this thread ended, another job could take over the run.
            with contextlib.suppress(Exception):
                self.archive_writer.write_heartbeat(replace(self.get_status(), state="running"))
            with contextlib.suppress(Exception):
                self.requests.update(self.archive_writer.take_requests())
            self._closed.wait(MIN_HEARTBEAT_INTERVAL_SECONDS)
