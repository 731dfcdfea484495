"""The request loop of a worker process. `worker` is the rank's end of the connection."""

import contextlib
import faulthandler
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import msgspec
import numpy as np

from islands import signals
from islands._native.core.evaluator import Evaluator
from islands._native.core.population import INDIVIDUAL_DTYPE, Population
from islands._native.core.search_loop import SearchLoop
from islands._native.function_evaluators import (
    InProcessEvaluator,
    SharedResultBuffer,
    kill_group_on_close,
)
from islands.config.experiment import Experiment
from islands.evaluation.fitness_function import FitnessFunction
from islands.evaluation.protocol import (
    AdvanceRequest,
    Completed,
    EvaluateRequest,
    Ready,
    WorkerReply,
    WorkerRequest,
    decode_request,
    encode_message,
)
from islands.evaluation.worker import RANK_VARIABLE
from islands.remote_error import RemoteError
from islands.streams import OutputError, guard_streams


class WorkerComponents(NamedTuple):
    """What a worker needs of an experiment."""

    # The fitness function, followed by the held-out function if there is one.
    fitness_functions: list[FitnessFunction]
    # Creates a search loop like an island's. None if the search must not be replicated.
    create_replica: Callable[[Evaluator], SearchLoop] | None


ComponentLoader = Callable[[Experiment], WorkerComponents]


def serve_requests(load_components: ComponentLoader) -> None:
    """Answer the rank's messages until it closes the connection.

    The command line holds three file descriptors: the socket, a pipe that closes when the rank
    dies, and the shared memory.
    """
    descriptors = [int(argument) for argument in sys.argv[1:4]]
    socket_descriptor, parent_pipe, memory_descriptor = descriptors
    del sys.argv[1:]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    threading.Thread(target=kill_group_on_close, args=[parent_pipe], daemon=True).start()
    _ignore_stop_signals()
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    server = EvaluationServer(load_components, memory_descriptor)
    with (
        # Both streams go to the job's log. An error in writing it must not fail an evaluation.
        contextlib.suppress(EOFError, ConnectionError, OutputError),
        guard_streams(),
        Connection(socket_descriptor) as connection,
    ):
        while True:
            connection.send_bytes(encode_message(server.handle_message(connection.recv_bytes())))


def _ignore_stop_signals() -> None:
    """Install no-op handlers, since the rank decides when its worker stops.

    SIG_IGN would be inherited by the subprocesses of the user's code.
    """

    def set_handlers(handler: Any) -> None:
        for signal_number in signals.STOP_SIGNALS:
            signal.signal(signal_number, handler)
            signal.siginterrupt(signal_number, False)

    set_handlers(lambda signal_number, frame: None)
    os.register_at_fork(after_in_child=lambda: set_handlers(signal.SIG_DFL))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals.STOP_SIGNALS)


class EvaluationServer:
    """Loads the user's code on the first message, and executes a request on each later one."""

    _components: WorkerComponents
    # Holds the individuals of an EvaluateRequest.
    _population: Population

    def __init__(self, load_components: ComponentLoader, memory_descriptor: int) -> None:
        self._load_components = load_components
        self._memory_descriptor = memory_descriptor
        self._buffer_size = 0
        # One for each of the components' fitness functions.
        self._evaluators: list[InProcessEvaluator] = []
        self._replica: SearchLoop | None = None

    def handle_message(self, message: bytes) -> WorkerReply:
        """Return the reply to an encoded message. An exception becomes a RemoteError."""
        try:
            if not self._evaluators:
                return self._load_experiment(msgspec.msgpack.decode(message, type=Experiment))
            request = decode_request(message)
            self._prepare_evaluators(request)
            if isinstance(request, AdvanceRequest):
                return self._advance_replica(request)
            return self._evaluate_individuals(request)
        except Exception as error:
            return RemoteError.from_exception(error, origin="the worker")

    def _load_experiment(self, experiment: Experiment) -> Ready:
        known_names = set(experiment.files)
        self._components = self._load_components(experiment)
        fitness_functions = self._components.fitness_functions
        kind = fitness_functions[0].kind
        user_functions = [fitness.user_function for fitness in fitness_functions]
        for function in *user_functions, *kind.user_functions.values():
            function.load()
        # Change the directory once, so that the calls need not.
        os.chdir(user_functions[0].get_directory())
        for fitness in fitness_functions:
            fitness.should_warn = os.environ[RANK_VARIABLE] == "0"
        self._evaluators = [InProcessEvaluator(fitness) for fitness in fitness_functions]
        self._population = Population(kind.native, 0, 0)
        new_names = sorted(experiment.files.keys() - known_names)
        return Ready(
            supports_replica=self._components.create_replica is not None,
            new_files={name: experiment.files[name] for name in new_names},
        )

    def _prepare_evaluators(self, request: WorkerRequest) -> None:
        if request.buffer_size != self._buffer_size:
            self._buffer_size = request.buffer_size
            memory = mmap.mmap(self._memory_descriptor, request.buffer_size)
            for evaluator in self._evaluators:
                evaluator.result_buffer = SharedResultBuffer(memory, evaluator.row_length)
        for evaluator in self._evaluators:
            evaluator.forced_timeout_ids = request.forced_timeout_ids
            evaluator.timed_out_ids.clear()

    def _evaluate_individuals(self, request: EvaluateRequest) -> Completed:
        evaluator, population = self._evaluators[request.is_held_out], self._population
        count = len(np.frombuffer(request.records, INDIVIDUAL_DTYPE))
        if population.size < count or population.error_count != evaluator.error_count:
            population = Population(population.kind, count, evaluator.error_count)
            self._population = population
        population.records[:count].view(np.uint8)[:] = request.records
        population.genomes[:count].reshape(-1)[:] = request.genomes
        start_time = time.perf_counter()
        evaluator.score_population(population, count, request.halts_when_solved)
        return Completed(time.perf_counter() - start_time)

    def _advance_replica(self, request: AdvanceRequest) -> Completed:
        if self._replica is None:
            assert self._components.create_replica
            self._replica = self._components.create_replica(self._evaluators[0])
        if request.state:
            self._replica.restore_state(request.state)
        self._replica.halts_when_solved = request.halts_when_solved
        # Nothing reads the replica's log, so it would only grow.
        self._replica.improvements.clear()
        start_time = time.perf_counter()
        self._replica.advance(request.count, request.limit)
        return Completed(time.perf_counter() - start_time)
