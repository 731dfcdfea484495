"""`islands status`: prints the summary of a live or ended run."""

import math
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import msgspec

from islands.archive.metadata import Status
from islands.archive.reader import Archive
from islands.cli.options import add_run_argument
from islands.cli.summary import format_summary
from islands.loading.stored import load_components

POLL_INTERVAL_SECONDS = 1
# The interval at which --watch prints if standard output is not a terminal.
LOG_INTERVAL_SECONDS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--watch", action="store_true", help="keep it up to date until it ends")


def execute_command(arguments: Namespace) -> None:
    if arguments.watch and sys.stdout.isatty() and not arguments.json:
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False) as live:
            for text in _iter_status_texts(arguments, POLL_INTERVAL_SECONDS):
                live.update(Text.from_ansi(text), refresh=True)
    else:
        for text in _iter_status_texts(arguments, LOG_INTERVAL_SECONDS):
            print(text, flush=True)


def _iter_status_texts(arguments: Namespace, interval_seconds: float) -> Iterator[str]:
    """Yield the status once or, with --watch, at intervals and when the run ends."""
    last_yield_time = -math.inf
    while True:
        with Archive(arguments.run) as archive:
            status = archive.get_status()
            is_last = not arguments.watch or status.state != "running"
            if is_last or time.monotonic() - last_yield_time >= interval_seconds:
                last_yield_time = time.monotonic()
                yield _format_status(arguments, archive, status)
        if is_last:
            return
        time.sleep(POLL_INTERVAL_SECONDS)


def _format_status(arguments: Namespace, archive: Archive, status: Status) -> str:
    metadata = archive.metadata
    if not arguments.json:
        return format_summary(arguments.run, metadata, status, load_components(archive))
    fields = msgspec.to_builtins(status) | {"name": metadata.name, "seed": metadata.seed}
    return msgspec.json.encode(fields).decode()
