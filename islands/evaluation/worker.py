"""Starts, messages and kills the process in which a rank's fitness function runs.

Unlike a thread, a process can be killed in any state. So a function that is slow, hangs in C or
crashes cannot delay the rank's checkpoints, signal handling or time limits.
"""

import contextlib
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from multiprocessing.connection import Connection
from typing import NamedTuple

from islands import launcher, signals
from islands.config.experiment import Experiment
from islands.errors import InputError
from islands.evaluation.protocol import (
    Ready,
    WorkerReply,
    WorkerRequest,
    decode_reply,
    encode_message,
)
from islands.remote_error import RemoteError
from islands.user_code.directory import localize_experiment
from islands.user_code.importer import IMPORTER, normalize_path

# Run with `python -c`. `python -m` would put the current directory first in sys.path, even if the
# rank does not have it there.
BOOTSTRAP_TEMPLATE = "import sys; sys.path[:] = sys.argv[4:]; from {module} import main; main()"
# The environment variable that gives the worker, and the user's code, the number of its rank.
RANK_VARIABLE = "ISLANDS_RANK"
# With these variables, a worker that imports mpi4py would try to join the job as a rank.
LAUNCHER_VARIABLE_PREFIXES = (
    "PMI_",
    "PMIX_",
    "OMPI_",
    "MV2_COMM_",
    "PALS_",
    "SLURM_STEP_NUM_TASKS",
)
# The time that an idle worker gets to run the user's exit handlers and flush files.
EXIT_TIMEOUT_SECONDS = 2
# A resource tracker would report a leak each time that it cleans up after a killed worker.
TRACKER_WARNING_FILTER = "ignore:resource_tracker:UserWarning"
# The time between SIGTERM and SIGKILL for the worker's descendants.
CLEANUP_TIMEOUT_SECONDS = 0.5
CLEANUP_POLL_SECONDS = 0.005


class WorkerExit(NamedTuple):
    """The worker process ended without replying."""

    # What the function did, such as "crashed its process (Killed)".
    description: str


class Worker:
    """A worker process that is started on first use, and restarted after it has been killed.

    Args:
        experiment: The experiment whose code the worker loads.
        module: The name of the module whose `main` the process runs.
        function_name: What error messages call the fitness function.

    Attributes:
        memory: The memory that is shared with the process. Growing it replaces this object.
        supports_replica: Whether the process accepts an AdvanceRequest.
        is_reply_pending: Whether the last message has not been answered yet.
        seconds_per_evaluation: The mean over the last completed request.
    """

    def __init__(self, experiment: Experiment, module: str, function_name: str) -> None:
        self.memory = mmap.mmap(-1, 1)
        self.supports_replica = False
        self.is_reply_pending = False
        self.seconds_per_evaluation = 0.0
        self._experiment = experiment
        self._module = module
        self._function_name = function_name
        self._process: _WorkerProcess | None = None
        self._is_loaded = False

    @property
    def is_evaluating(self) -> bool:
        """Whether a request is in progress."""
        return self.is_reply_pending and self._is_loaded

    def ensure_loaded(self, timeout: float = 0) -> bool:
        """Start the process if necessary. Return whether it has loaded the code within `timeout`.

        Raises:
            IslandsError: The user's code cannot be loaded.
        """
        if not self._process:
            self._process = _WorkerProcess(self._module)
            self.memory, self._is_loaded = mmap.mmap(-1, 1), False
            self.submit(localize_experiment(self._experiment))
        if not self._is_loaded:
            match self.poll_reply(timeout):
                case Ready(supports_replica, new_files):
                    self._experiment.files |= new_files
                    self.supports_replica, self._is_loaded = supports_replica, True
                case RemoteError() as error:
                    self.kill()
                    raise error.to_exception()
                case WorkerExit(description):
                    raise InputError(f"loading {self._function_name} {description}")
        return self._is_loaded

    def reserve_memory(self, size: int) -> None:
        """Grow the shared memory to at least `size` bytes."""
        assert self._process
        if len(self.memory) < size:
            os.ftruncate(self._process.memory_descriptor, 2 * size)
            self.memory = mmap.mmap(self._process.memory_descriptor, 2 * size)

    def submit(self, message: Experiment | WorkerRequest) -> None:
        """Send a message without waiting. If the process has died, `poll_reply` reports that."""
        assert self._process
        self.is_reply_pending = True
        with contextlib.suppress(OSError):
            self._process.connection.send_bytes(encode_message(message))

    def wait_for_reply(self, timeout: float) -> bool:
        """Return whether the connection becomes readable within `timeout` seconds."""
        return self._process is not None and bool(self._process.poller.poll(1000 * timeout))

    def poll_reply(self, timeout: float) -> WorkerReply | WorkerExit | None:
        """Return the reply, or None if the process is still busy after `timeout` seconds."""
        assert self._process
        if self.wait_for_reply(timeout):
            with contextlib.suppress(EOFError, OSError):
                reply: WorkerReply = decode_reply(self._process.connection.recv_bytes())
                self.is_reply_pending = False
                return reply
        # A dead worker causes no end of file if one of its children holds the connection open.
        elif self._process.popen.poll() is None:
            return None
        exit_status = self._process.terminate(EXIT_TIMEOUT_SECONDS)
        self.kill()
        if exit_status < 0:
            return WorkerExit(f"crashed its process ({signal.strsignal(-exit_status)})")
        return WorkerExit(f"ended its process, with the exit status {exit_status}")

    def kill(self) -> None:
        """Kill the process and its descendants at once."""
        self._terminate_process(0)

    def close(self) -> None:
        """Let an idle process exit normally, and kill a busy one."""
        self._terminate_process(0 if self.is_reply_pending else EXIT_TIMEOUT_SECONDS)

    def _terminate_process(self, timeout: float) -> None:
        process, self._process = self._process, None
        self.is_reply_pending = self._is_loaded = False
        if process:
            process.terminate(timeout)


class _WorkerProcess:
    """One process, in its own process group, with the file descriptors that lead to it."""

    def __init__(self, module: str) -> None:
        rank_socket, worker_socket = (end.detach() for end in socket.socketpair())
        # The worker kills itself when the write end closes, so it cannot outlive a killed rank.
        pipe_read_end, pipe_write_end = os.pipe()
        self.connection = Connection(rank_socket)
        self.poller = select.poll()
        self.poller.register(rank_socket, select.POLLIN)
        self.memory_descriptor = _create_memory_file()
        self._finalizer = weakref.finalize(
            self, _close_descriptors, pipe_write_end, self.memory_descriptor
        )
        descriptors = worker_socket, pipe_read_end, self.memory_descriptor
        # The paths must be absolute, since the worker may change its working directory.
        import_path = map(normalize_path, IMPORTER.get_original_path())
        bootstrap = BOOTSTRAP_TEMPLATE.format(module=module)
        # The worker inherits the mask, so no stop signal kills it before it installs its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals.STOP_SIGNALS)
        try:
            self.popen = subprocess.Popen(
                [sys.executable, "-c", bootstrap, *map(str, (*descriptors, *import_path))],
                stdin=subprocess.DEVNULL,
                # Redirect to stderr, since stdout is reserved for the command's results.
                stdout=2,
                env=_build_environment(),
                pass_fds=descriptors,
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _close_descriptors(worker_socket, pipe_read_end)

    def terminate(self, timeout: float) -> int:
        """Close the connection, kill the process group after `timeout`, and return the status."""
        if self._finalizer.alive:
            self.connection.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(timeout)
            self.popen.kill()
            self.popen.wait()
            _terminate_process_group(self.popen.pid)
            self._finalizer()
        return self.popen.wait()


def _terminate_process_group(group_id: int) -> None:
    """Send SIGTERM to the worker's descendants, and SIGKILL after CLEANUP_TIMEOUT_SECONDS.

    The resource trackers of multiprocessing and joblib ignore SIGTERM. They exit once they have
    deleted the shared memory and semaphores of the other processes.
    """
    deadline = time.monotonic() + CLEANUP_TIMEOUT_SECONDS
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(CLEANUP_POLL_SECONDS)
            os.killpg(group_id, 0)
        os.killpg(group_id, signal.SIGKILL)


def _create_memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("islands-results")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _close_descriptors(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _build_environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(LAUNCHER_VARIABLE_PREFIXES) or "LOCAL_RANK" in name
    }
    warning_filters = filter(None, [TRACKER_WARNING_FILTER, inherited.get("PYTHONWARNINGS")])
    return inherited | {
        RANK_VARIABLE: str(launcher.get_rank()),
        "PYTHONWARNINGS": ",".join(warning_filters),
    }
