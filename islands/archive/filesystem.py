"""File operations that are correct on network file systems, whose clients cache what they read."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

# The name prefix of temporary files. A run's next writer deletes any that a killed process left.
TEMPORARY_PREFIX = ".live-"


def write_durably(path: Path, data: bytes) -> None:
    """Write a file, and flush it to the storage device."""
    _write_file(path, data, durable=True)


@contextlib.contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for the caller to write, and then rename it to `path`.

    The temporary path does not exist yet, and has the directory and the suffix of `path`. If the
    block or the rename raises, the temporary file is deleted and `path` is unchanged.
    """
    temporary_path = _make_temporary_path(path.parent, path.suffix)
    try:
        yield temporary_path
        temporary_path.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
        raise


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Create or replace a file, so that a reader sees either the old or the new contents.

    This takes two metadata operations. With `durable`, `data` is flushed before the rename.
    """
    with replace_atomically(path) as temporary_path:
        _write_file(temporary_path, data, durable)


def sync_directory(directory: Path) -> None:
    """Flush a directory's entries to the storage device, if the file system supports that."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def list_names(directory: Path) -> list[str]:
    """Return the sorted names in a directory. The list is empty if the directory does not exist."""
    try:
        return sorted(os.listdir(directory))  # noqa: PTH208
    except OSError as error:
        if is_missing(error):
            return []
        raise


def is_missing(error: OSError) -> bool:
    """Whether `error` means that a path does not exist, or that another client has deleted it."""
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)


def is_present_on_server(path: Path) -> bool:
    """Test for a file by setting its times. Unlike `stat`, no client answers that from a cache."""
    try:
        os.utime(path)
    except OSError as error:
        if is_missing(error):
            return False
        raise
    return True


def invalidate_listing(directory: Path) -> None:
    """Make this client discard its cached listing of a directory, by modifying the directory.

    Has no effect without write permission.
    """
    with contextlib.suppress(OSError):
        temporary_path = _make_temporary_path(directory)
        temporary_path.touch(exist_ok=False)
        temporary_path.unlink()


def invalidate_entries(directory: Path) -> None:
    """Make this client discard its cached listing, and the cached attributes of every entry."""
    invalidate_listing(directory)
    with contextlib.suppress(OSError):
        for name in list_names(directory):
            # A hard link to a directory always fails, but the kernel first revalidates its name.
            with contextlib.suppress(OSError):
                os.link(directory, directory / name)


def _write_file(path: Path, data: bytes, durable: bool) -> None:
    # Unlike `open`, these calls make no `fstat`, which would be one more request to a file server.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
        if durable:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_temporary_path(directory: Path, suffix: str = "") -> Path:
    return directory / f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}{suffix}"
