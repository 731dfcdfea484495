"""Decides whether a run's writer is alive, without clocks, process ids or cached reads.

On the writer's machine, its socket answers at once. Elsewhere the caller creates a probe file,
which a live writer deletes at its next heartbeat. The caller learns of that by modifying the file,
an operation that must reach the file server. A changed heartbeat also proves liveness, and is the
only evidence for a caller without write permission, or about a writer of archive format 1.
"""

import contextlib
import math
import secrets
import time
from pathlib import Path

from islands.archive.filesystem import (
    invalidate_entries,
    invalidate_listing,
    is_missing,
    is_present_on_server,
)
from islands.archive.live import (
    HEARTBEAT_INTERVAL_SECONDS,
    PROBE_PREFIX,
    Heartbeat,
    LiveDirectory,
    Owner,
)

# A writer that ignores a probe for this long is considered dead.
PROBE_TIMEOUT_SECONDS = 12.0
PROBE_POLL_SECONDS = 0.25
# How long to wait for the heartbeat that a wake-up triggers.
WAKEUP_TIMEOUT_SECONDS = 1.0
WAKEUP_POLL_SECONDS = 0.01

# By directory and owner token: when this process last confirmed liveness, in monotonic time.
_confirmation_times: dict[tuple[Path, str], float] = {}


def is_writer_alive(live: LiveDirectory, owner: Owner, *, wait: bool = True) -> bool:
    """Whether `owner` is still writing `live`. Blocks for up to `PROBE_TIMEOUT_SECONDS`.

    Without `wait` it never blocks, and a writer counts as alive unless it is known to have ended.
    """
    heartbeat = live.read_heartbeat(owner)
    if _has_failed(heartbeat) or owner.is_known_dead():
        return False
    if _is_local_writer(live, owner):
        if wait:
            _wait_for_heartbeat(live, owner, heartbeat)
        return not owner.is_known_dead()
    # An expired probe is kept, so that later callers skip the timeout. A writer that recovers
    # deletes it like any probe, or changes the heartbeat that it is named after.
    expired_path = live.path / f"{PROBE_PREFIX}{owner.token}-{heartbeat.time if heartbeat else 0}"
    if _is_expired(expired_path):
        return False
    key = live.path, owner.token
    confirmation_age = time.monotonic() - _confirmation_times.get(key, -math.inf)
    if not wait or confirmation_age < HEARTBEAT_INTERVAL_SECONDS:
        return True
    if not _probe_writer(live, owner, heartbeat, expired_path):
        return False
    _confirmation_times[key] = time.monotonic()
    invalidate_entries(live.path)
    return not _has_failed(live.read_heartbeat(owner))


def clear_confirmations() -> None:
    """Make the next `is_writer_alive` probe again, however recent the last confirmation is."""
    _confirmation_times.clear()


def _has_failed(heartbeat: Heartbeat | None) -> bool:
    return heartbeat is not None and heartbeat.status.state == "failed"


def _is_local_writer(live: LiveDirectory, owner: Owner) -> bool:
    """Whether the owner exists on this machine, and `live` is its directory and not a copy."""
    with contextlib.suppress(OSError):
        return live.get_directory_id() == owner.directory_id and bool(owner.send_wakeup())
    return False


def _wait_for_heartbeat(
    live: LiveDirectory, owner: Owner, previous_heartbeat: Heartbeat | None
) -> None:
    deadline = time.monotonic() + WAKEUP_TIMEOUT_SECONDS
    while live.read_heartbeat(owner) == previous_heartbeat and time.monotonic() < deadline:
        if not live.path.exists():
            return
        time.sleep(WAKEUP_POLL_SECONDS)


def _is_expired(expired_path: Path) -> bool:
    try:
        return is_present_on_server(expired_path)
    except OSError:
        # Without write permission, only a possibly cached answer is available.
        return expired_path.exists()


def _probe_writer(
    live: LiveDirectory, owner: Owner, previous: Heartbeat | None, expired_path: Path
) -> bool:
    """Return whether a writer responded within the timeout."""
    probe_path = live.path / f"{PROBE_PREFIX}{secrets.token_hex(6)}"
    try:
        probe_path.touch(exist_ok=False)
        has_probe = True
    except OSError as error:
        if is_missing(error):
            # The writer has just finished, and removed the directory.
            return True
        has_probe = False
    owner.send_wakeup()
    # The first change may be only the expiry of a cached heartbeat that a dead writer replaced.
    required_change_count = 2 if has_probe else 1
    try:
        # Polls are counted, so that time in which the file server stalls both sides does not count.
        for _ in range(math.ceil(PROBE_TIMEOUT_SECONDS / PROBE_POLL_SECONDS)):
            time.sleep(PROBE_POLL_SECONDS)
            if has_probe and not is_present_on_server(probe_path):
                return True
            if not owner.directory_id:
                # A writer of format 1 ignores probes.
                invalidate_listing(live.path)
            if (heartbeat := live.read_heartbeat(owner)) not in (None, previous):
                previous, required_change_count = heartbeat, required_change_count - 1
            if not required_change_count or not live.path.exists():
                return True
        if has_probe:
            probe_path.replace(expired_path)
    except OSError as error:
        if is_missing(error):
            return True
        raise
    finally:
        with contextlib.suppress(OSError):
            probe_path.unlink()
    return False
