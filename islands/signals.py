"""Records termination signals, so that a job can write a checkpoint before it exits."""

import contextlib
import signal
import threading
from collections.abc import Iterator

# SIGHUP is sent when the terminal closes, and SIGXCPU at the soft limit of CPU time.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGXCPU)

_received_signals: list[str] = []


def get_received_signal() -> str:
    """Return the name of the first signal that was caught, or "" if there was none."""
    return _received_signals[0] if _received_signals else ""


def _record_signal(number: int, _frame: object) -> None:
    _received_signals.append(signal.Signals(number).name)


@contextlib.contextmanager
def catch_signals() -> Iterator[None]:
    """Record `STOP_SIGNALS` instead of exiting. Has no effect if nested, or off the main thread."""
    if threading.current_thread() is not threading.main_thread() or are_handlers_installed():
        yield
        return
    _received_signals.clear()
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [number for number in STOP_SIGNALS if number != signal.SIGHUP or not is_under_nohup]
    previous_handlers = {number: signal.signal(number, _record_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def are_handlers_installed() -> bool:
    """Return whether `catch_signals` is in effect."""
    return signal.getsignal(signal.SIGUSR1) is _record_signal
