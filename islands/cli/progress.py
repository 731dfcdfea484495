"""Logging handlers that show progress on standard error.

Warnings need none: Python's default handler prints their message there.
"""

import contextlib
import logging
import sys
from collections.abc import Iterator

from islands.archive.metadata import Status
from islands.cli.summary import format_layout
from islands.runtime.plan import RunPlan

# In a log file, the times of the lines grow geometrically, up to a maximum interval.
FIRST_LINE_SECONDS = 0.2
LINE_TIME_GROWTH_FACTOR = 1.6
MAX_LINE_INTERVAL_SECONDS = 900
ERASE_LINE = "\r\x1b[K"


@contextlib.contextmanager
def attach_handler(logger_name: str, handler: logging.Handler | None) -> Iterator[None]:
    """Send a logger's records, of any level, only to `handler`. None disables the logger."""
    logger = logging.getLogger(logger_name)
    original_level, original_propagate = logger.level, logger.propagate
    logger.setLevel(logging.DEBUG if handler else logging.CRITICAL)
    # The user's code may have configured the root logger, which would print each record again.
    logger.propagate = False
    handler = handler or logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(original_level)
        logger.propagate = original_propagate
        handler.close()


class ProgressHandler(logging.Handler):
    """Shows the records of "islands.progress", which `JobRunner` logs ten times a second.

    On a terminal it rewrites one line. In a log file it prints lines at growing intervals.
    """

    def __init__(self, rank_count: int) -> None:
        super().__init__()
        self._rank_count = rank_count
        self._is_terminal = sys.stderr.isatty()
        self._start_seconds: float | None = None
        self._next_line_seconds = FIRST_LINE_SECONDS
        self._has_open_line = False

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        run_seconds, get_status = fields["run_seconds"], fields["get_status"]
        if self._start_seconds is None:
            self._start_seconds = run_seconds
            _write_text(f"{_format_heading(fields['plan'], self._rank_count)}\n")
        elif self._is_terminal:
            self._has_open_line = True
            _write_text(ERASE_LINE + _format_progress(get_status()))
        elif (elapsed := run_seconds - self._start_seconds) >= self._next_line_seconds:
            self._next_line_seconds = min(
                elapsed * LINE_TIME_GROWTH_FACTOR, elapsed + MAX_LINE_INTERVAL_SECONDS
            )
            _write_text(f"{_format_progress(get_status())}\n")

    def close(self) -> None:
        if self._has_open_line:
            self._has_open_line = False
            _write_text(ERASE_LINE)
        super().close()


def _write_text(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def _format_heading(plan: RunPlan, rank_count: int) -> str:
    return (
        f"{plan.components.experiment.name}: {format_layout(plan.island_count, rank_count)}, "
        f"seed {plan.seed}, {'resuming' if plan.archive else 'into'} {plan.run_directory}"
    )


def _format_progress(status: Status) -> str:
    best = f"{status.best.score:.6g}" if status.best else "none yet"
    failures = f"  failed {status.failed_evaluations:,}" if status.failed_evaluations else ""
    return (
        f"{status.seconds:8.1f} s {status.evaluations:>14,} evaluations  best {best:<9} "
        f"donors {status.donors_received:,}{failures}"
    )
