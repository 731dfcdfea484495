"""Keeps a failing standard output or standard error from raising in the code that prints."""

import contextlib
import io
import os
import select
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from islands.errors import IslandsError


class OutputError(IslandsError):
    """Standard output cannot be written."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"cannot write to standard output: {cause.strerror}")
        # True if the reader has closed the pipe, as `head` does.
        self.is_closed_pipe = isinstance(cause, BrokenPipeError)


class GuardedFile(io.FileIO):
    """Discards the data of a failed write, and records the first error."""

    error: OSError | None = None
    # Whether the first failed write raises OutputError, to end a command that only prints.
    raises_on_error = False

    def write(self, data: Any) -> int:
        try:
            # None means that a non-blocking pipe is full.
            while (written_count := super().write(data)) is None:
                select.select([], [self], [])
        except OSError as error:
            if not self.error:
                self.error = error
                if self.raises_on_error:
                    raise OutputError(error) from None
            return memoryview(data).nbytes
        return written_count


@contextlib.contextmanager
def guard_streams(*, stops_on_error: bool = False) -> Iterator[None]:
    """Replace `sys.stdout` and `sys.stderr` by streams whose write errors do not propagate.

    Failed writes to standard error are discarded. After a failed write to standard output,
    OutputError is raised when the block ends without another exception, unless the cause is a
    closed pipe. With `stops_on_error`, the failing write raises it, whatever the cause.
    """
    _reserve_descriptors()
    original_streams = sys.stdout, sys.stderr
    # Like output files, standard output is UTF-8 in any locale.
    stdout, output_file = _guard_stream(sys.stdout, 1, "utf-8", "surrogateescape")
    stderr, _ = _guard_stream(sys.stderr, 2, None, "backslashreplace")
    sys.stdout, sys.stderr = stdout, stderr
    if output_file:
        output_file.raises_on_error = stops_on_error
    try:
        yield
    finally:
        sys.stdout, sys.stderr = original_streams
        if output_file:
            output_file.raises_on_error = False
        for stream in (stdout, stderr):
            # The user's code may have closed it.
            with contextlib.suppress(ValueError):
                stream.flush()
    if output_file and output_file.error and not isinstance(output_file.error, BrokenPipeError):
        raise OutputError(output_file.error)


def _reserve_descriptors() -> None:
    """Occupy closed standard descriptors, so that prints cannot reach a file that reuses one."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _guard_stream(
    stream: TextIO | None, default_descriptor: int, encoding: str | None, errors: str
) -> tuple[TextIO, GuardedFile | None]:
    """Return the replacement and its file, or the stream itself if it is not backed by a file."""
    if stream is None:
        descriptor, is_unbuffered = default_descriptor, False
    elif isinstance(stream, io.TextIOWrapper) and isinstance(
        getattr(stream.buffer, "raw", stream.buffer), io.FileIO
    ):
        with contextlib.suppress(OSError):
            stream.flush()
        descriptor, encoding = stream.fileno(), encoding or stream.encoding
        is_unbuffered = stream.line_buffering or stream.write_through
    else:
        return stream, None
    file = GuardedFile(descriptor, "w", closefd=False)
    buffer = io.BufferedWriter(file)
    return io.TextIOWrapper(buffer, encoding, errors, line_buffering=is_unbuffered), file
