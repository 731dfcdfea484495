"""Carries bytes between ranks, in order for each pair. Only this module imports mpi4py."""

import contextlib
import hashlib
import sys
import time
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

from islands import launcher
from islands.errors import InputError

# Longer messages are split into parts, since an MPI count is a 32-bit integer.
PART_BYTES = 1 << 30
# MPI tags.
LAST_PART_TAG, MORE_PARTS_TAG = 0, 1
MAX_SENDS_IN_FLIGHT = 256
CLOSE_TIMEOUT_SECONDS = 15
POLL_INTERVAL_SECONDS = 0.001


class Transport:
    """The interface of a transport, and its implementation for a single rank without MPI."""

    rank = 0
    size = 1

    @property
    def is_sending(self) -> bool:
        """Whether anything that was sent has yet to be received."""
        return False

    def send(self, rank: int, data: bytes) -> None:
        """Queue `data` for another rank, without blocking."""
        raise NotImplementedError("there is no other rank")

    def receive(self) -> Iterator[bytes | bytearray]:
        """Return the messages that have arrived, without blocking."""
        return iter(())

    def is_unanimous(self, value: bytes) -> bool:
        """Collective. Return whether every rank has passed the same value."""
        return True

    def close(self) -> None:
        """Collective. Receive and discard the messages that are still in flight."""


class MpiTransport(Transport):
    """Uses only non-blocking MPI calls, on a duplicate of `COMM_WORLD`."""

    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self._comm, request = mpi.COMM_WORLD.Idup()
        _wait_for_request(request)
        self.rank, self.size = self._comm.rank, self._comm.size
        self._status = mpi.Status()
        self._queued_parts: deque[tuple[int, int, memoryview]] = deque()
        self._send_requests: list[Any] = []
        self._receive_requests: list[tuple[int, int, bytearray, Any]] = []
        self._partial_messages: dict[int, bytearray] = {}

    @property
    def is_sending(self) -> bool:
        return bool(self._send_requests)

    def send(self, rank: int, data: bytes) -> None:
        for start in range(0, len(data), PART_BYTES):
            tag = MORE_PARTS_TAG if start + PART_BYTES < len(data) else LAST_PART_TAG
            self._queued_parts.append((rank, tag, memoryview(data)[start : start + PART_BYTES]))
        self._start_sends()

    def _start_sends(self) -> None:
        # Synchronous sends complete only once received, which is how `close` knows that all were.
        while self._queued_parts and len(self._send_requests) < MAX_SENDS_IN_FLIGHT:
            rank, tag, part = self._queued_parts.popleft()
            self._send_requests.append(self._comm.Issend(part, rank, tag))

    def receive(self) -> Iterator[bytes | bytearray]:
        if self._send_requests and self._mpi.Request.Testsome(self._send_requests):
            self._send_requests = [request for request in self._send_requests if request]
            self._start_sends()
        status = self._status
        # MPICH's first probe may only make progress, and its second find the message.
        while probed := self._comm.Improbe(status=status) or self._comm.Improbe(status=status):
            buffer = bytearray(status.Get_count())
            self._receive_requests.append((status.source, status.tag, buffer, probed.Irecv(buffer)))
        pending, self._receive_requests = self._receive_requests, []
        # A message must not overtake an incomplete one from the same source.
        blocked_sources = set()
        arrived = []
        for source, tag, buffer, request in pending:
            if source in blocked_sources or not request.Test():
                blocked_sources.add(source)
                self._receive_requests.append((source, tag, buffer, request))
            elif tag == MORE_PARTS_TAG:
                self._partial_messages.setdefault(source, bytearray()).extend(buffer)
            elif source in self._partial_messages:
                arrived.append(self._partial_messages.pop(source) + buffer)
            else:
                arrived.append(buffer)
        return iter(arrived)

    def is_unanimous(self, value: bytes) -> bool:
        # The AND over all ranks keeps both a digest and its complement only if all are equal.
        digest = hashlib.sha256(value).digest()
        own = digest + bytes(byte ^ 0xFF for byte in digest)
        common = bytearray(len(own))
        _wait_for_request(self._comm.Iallreduce(own, common, self._mpi.BAND))
        return common == own

    def close(self) -> None:
        deadline = time.monotonic() + CLOSE_TIMEOUT_SECONDS
        barrier = None
        while not (barrier is not None and barrier.Test() and not self._receive_requests):
            self.receive()
            if barrier is None and not self._send_requests:
                barrier = self._comm.Ibarrier()
            if time.monotonic() > deadline and self.rank == 0:
                # A rank is hung. Abort the job at exit, after this rank has printed its error.
                abort_at_exit(1)
                return
            time.sleep(POLL_INTERVAL_SECONDS)
        self._comm.Free()


def _wait_for_request(request: Any) -> None:
    """Poll with sleeps, since MPI's own wait spins and starves other ranks on the same core."""
    while not request.Test():
        time.sleep(POLL_INTERVAL_SECONDS)


def connect() -> Transport:
    """Return the transport between this job's ranks. A single rank does not load MPI.

    Raises:
        InputError: If there is no MPI library, or the launcher belongs to a different one.
    """
    if not launcher.is_parallel() and "mpi4py.MPI" not in sys.modules:
        return Transport()
    mpi = _load_mpi()
    # MPICH without PMIx would abort on every rank, with an obscure message.
    is_plain_mpich = mpi.get_vendor()[0] == "MPICH" and "pmix" not in mpi.Get_library_version()
    if is_plain_mpich and launcher.is_pmix_only():
        raise _build_launcher_error(mpi)
    if not mpi.Is_initialized():
        mpi.Init_thread(mpi.THREAD_FUNNELED)
    rank_count = launcher.get_rank_count() or 1
    if mpi.COMM_WORLD.size == 1 and (launcher.get_rank() or rank_count > 1):
        raise _build_launcher_error(mpi)
    return MpiTransport(mpi) if mpi.COMM_WORLD.size > 1 else Transport()


def compare_ranks(arguments: str) -> tuple[int, bool]:
    """Collective. Return this process's rank, and whether all ranks have the same `arguments`."""
    with contextlib.closing(connect()) as transport:
        return transport.rank, transport.is_unanimous(arguments.encode(errors="backslashreplace"))


def build_mismatch_error(subject: str) -> InputError:
    """Return the error for ranks whose `subject` differ, since only rank 0's would be used."""
    return InputError(
        f"the ranks have different {subject}, but all ranks of a job work on one run. Give every "
        "rank the same. For independent runs, use `islands study` or a job array."
    )


def abort_at_exit(exit_status: int) -> None:
    """End all ranks when this process exits, since they would otherwise wait for it forever."""
    if "mpi4py.MPI" in sys.modules:
        from mpi4py.run import set_abort_status

        set_abort_status(exit_status)


def _load_mpi() -> Any:
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"mpi4py found no MPI library ({str(error).splitlines()[0]}). Load your cluster's MPI "
            "module, or install one with: pip install mpich"
        ) from None
    return MPI


def _build_launcher_error(mpi: Any) -> InputError:
    return InputError(
        f"the launcher belongs to another MPI than the library in use, {mpi.get_vendor()[0]}, so "
        "the ranks cannot find each other. Use that library's own mpirun, or set MPI4PY_LIBMPI to "
        "the launcher's libmpi. With srun, add --mpi=pmi2 for MPICH or --mpi=pmix for Open MPI."
    )
