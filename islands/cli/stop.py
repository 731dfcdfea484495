"""`islands stop`: asks a live run to checkpoint and end, and waits until it has."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from islands.archive.live import ARCHIVE_FILENAME
from islands.archive.reader import Archive, open_uncached, send_request, wait_for_response
from islands.errors import IslandsError

STOP_TIMEOUT_SECONDS = 120


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="the run directory")


def execute_command(arguments: Namespace) -> None:
    run = _get_run_directory(arguments.run)
    with open_uncached(run) as archive:
        # Send the request first, so that one heartbeat both reads it and shows the writer alive.
        if archive.get_status(wait=False).state == "running":
            send_request(archive, "stop")
        if (state := archive.get_status().state) != "running":
            print(f"{run} is not running: its state is {state}.", file=sys.stderr)
            return
        notified_manifest = archive.manifest

    def notify_new_owner(current: Archive) -> bool:
        """Repeat the request, since a job that takes over from a killed one discards it."""
        nonlocal notified_manifest
        if (
            current.manifest
            and notified_manifest
            and current.manifest.owner != notified_manifest.owner
        ):
            notified_manifest = current.manifest
            send_request(current, "stop")
        return False

    with wait_for_response(run, notify_new_owner, STOP_TIMEOUT_SECONDS) as archive:
        status = archive.get_status()
    if status.state == "running":
        raise IslandsError(
            f"{run} has not stopped within {STOP_TIMEOUT_SECONDS} s. The request remains in effect."
        )
    outcome = f"{run}: {status.state} after {status.evaluations:,} evaluations"
    if status.state in ("failed", "interrupted"):
        raise IslandsError(f"{outcome}. {status.reason}".rstrip())
    print(outcome)


def _get_run_directory(path: Path) -> Path:
    """Replace an archive.h5 by its directory, since the file does not show a live job."""
    return path.parent if path.name == ARCHIVE_FILENAME and path.is_file() else path
