"""Decides whether a run's code is the user's own, and so may run without `--trust-code`.

Everything in an archive is under its author's control, so the evidence is the file system's: the
user has the files, at a location that does not depend on where a received archive was unpacked.
"""

import os
from datetime import datetime
from pathlib import Path

from islands.archive.metadata import Phase
from islands.archive.reader import Archive
from islands.config.experiment import CODE_SUFFIXES, Experiment

# `Phase.start_time` is in whole seconds.
TIMESTAMP_RESOLUTION_SECONDS = 1


def find_foreign_files(archive: Archive, phase: Phase) -> frozenset[str]:
    """Return the files of `phase` that hold or name code, and are not known to be the user's."""
    names = [name for name in phase.files if name.endswith(CODE_SUFFIXES)]
    names += [phase.source.path] if phase.source else []
    return frozenset(name for name in names if not _is_own_file(archive, phase, name))


def _is_own_file(archive: Archive, phase: Phase, name: str) -> bool:
    try:
        path = Experiment("", {}, phase.directory).resolve_path(name)
        return _has_trusted_owner(archive, path) and (
            _has_fixed_location(phase, name, path) or _is_older_than_phase(archive, phase, path)
        )
    except (OSError, RuntimeError, ValueError):
        return False


def _has_trusted_owner(archive: Archive, path: Path) -> bool:
    """Accept the user, or the owner of a directory above an archive that the user has written.

    The second case covers a group's project directory, and a container that mounts one.
    """
    owner, archive_path = path.stat().st_uid, archive.segments[-1].path.resolve()
    return owner == os.geteuid() or (
        archive_path.stat().st_uid == os.geteuid()
        and any(directory.stat().st_uid == owner for directory in archive_path.parents)
    )


def _has_fixed_location(phase: Phase, name: str, path: Path) -> bool:
    """Return whether `path` is the same for every user and in every working directory."""
    directory = Path(phase.directory)
    if name.startswith("~"):
        is_fixed = directory.is_absolute() and directory.stat().st_uid == os.geteuid()
    else:
        # They differ for the files of a built-in experiment, found in the working directory.
        is_fixed = directory.is_absolute() and path == directory / name
    # /proc/self/cwd is a relative path in absolute form.
    return is_fixed and not any(parent.resolve().is_relative_to("/proc") for parent in path.parents)


def _is_older_than_phase(archive: Archive, phase: Phase, path: Path) -> bool:
    """Return whether the file existed when the phase began. Unpacking cannot set a ctime."""
    start_time = datetime.fromisoformat(phase.start_time).timestamp()
    is_plausible = (
        start_time <= archive.segments[-1].path.stat().st_ctime + TIMESTAMP_RESOLUTION_SECONDS
    )
    return is_plausible and path.stat().st_ctime <= start_time + TIMESTAMP_RESOLUTION_SECONDS
