"""The life cycle of a job: rank 0 directs, the other ranks work, and all share one outcome."""

import contextlib
from collections.abc import Callable
from typing import Protocol, TypeVar

from islands import signals
from islands.errors import translate_errors
from islands.runtime.protocol import Shutdown, serialize_error
from islands.runtime.transport import Transport, connect


class Root(Protocol):
    """The object through which rank 0 directs the other ranks."""

    def shut_down_workers(self, shutdown: Shutdown, /) -> None:
        """Send `shutdown` to every other rank."""


RootT = TypeVar("RootT", bound=Root)


def run_root_and_workers(
    create_root: Callable[[Transport], RootT],
    run_root: Callable[[RootT], str],
    run_worker: Callable[[Transport], Shutdown],
    transport: Transport | None = None,
) -> str:
    """Run a job. Every rank must call this, and stop signals are caught until it returns.

    Args:
        create_root: Called on rank 0, to build the argument of `run_root`.
        run_root: Called on rank 0. When it returns or raises, the workers are shut down.
        run_worker: Called on every other rank. Returns the `Shutdown` that it receives.
        transport: The ranks to use, by default all of the job's. It is closed on return.

    Returns:
        The result of `run_root`, on every rank.

    Raises:
        IslandsError: On every other rank, if `run_root` raises. Rank 0 raises the original.
    """
    with translate_errors(), signals.catch_signals():
        transport = transport or connect()
        with contextlib.closing(transport):
            if transport.rank:
                return run_worker(transport).get_result()
            return _run_root(create_root(transport), run_root)


def _run_root(root: RootT, run_root: Callable[[RootT], str]) -> str:
    shutdown = Shutdown("", None)
    try:
        shutdown.result = run_root(root)
        return shutdown.result
    except BaseException as error:
        shutdown.error = serialize_error(error, 0)
        # The user's code has called sys.exit, possibly with the status 0.
        if isinstance(error, SystemExit):
            raise shutdown.error.to_exception() from error
        raise
    finally:
        root.shut_down_workers(shutdown)
