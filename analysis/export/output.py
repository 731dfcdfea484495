"""Writes output files atomically, without overwriting a run, a study or one of their inputs."""

import contextlib
import hashlib
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from islands.archive.filesystem import replace_atomically
from islands.archive.live import ARCHIVE_FILENAME
from islands.archive.metadata import RunMetadata
from islands.config.experiment import Experiment
from islands.config.files import MAX_INPUT_BYTES
from islands.config.toml_parser import read_toml
from islands.errors import InputError
from islands.study.directory import MANIFEST_FILE_NAME, is_study

if TYPE_CHECKING:
    import pandas as pd

HDF5_SIGNATURE = b"\x89HDF"
RESERVED_NAMES = (ARCHIVE_FILENAME, "live", MANIFEST_FILE_NAME)
# Larger files are not parsed to find out whether they define an experiment or a study.
MAX_DEFINITION_BYTES = 1 << 20
DEFINITION_KEYS = {"problem", "experiment", "conditions"}
# A spreadsheet evaluates a cell that starts with one of these operators, or a fullwidth form.
FORMULA_PATTERN = re.compile(r"\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
SIGN_OR_NUMBER_PATTERN = re.compile(r"[-+](([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)?")


def get_default_output_path(run_path: Path, suffix: str) -> Path:
    """Return a path in the working directory: a-report.html for runs/a and "report.html"."""
    run_path = run_path.resolve()
    if run_path.name == ARCHIVE_FILENAME:
        return Path(f"{run_path.parent.name}-{suffix}")
    return Path(f"{run_path.name.removesuffix('.h5')}-{suffix}")


def check_output_path(
    path: Path | None, runs: Iterable[RunMetadata] = (), inputs: Iterable[Path] = ()
) -> None:
    """Raise InputError if writing to `path` would destroy an input or damage a run or a study.

    Every command calls this before it writes. Symbolic and hard links are followed.

    Args:
        path: The output file, or None for standard output.
        runs: The metadata of the runs that the command reads. Their inputs are recognised by
            location, and by content in case they have moved.
        inputs: Other files that the command reads.
    """
    if path is None:
        return
    with _convert_os_errors(path):
        if conflict := _find_conflict(Path(os.path.realpath(path)), runs, inputs):
            raise InputError(f"{path} {conflict}. Choose another --out.")


def _find_conflict(target: Path, runs: Iterable[RunMetadata], inputs: Iterable[Path]) -> str:
    """Return why `target` must not be written, or an empty string."""
    for path in (target, *target.parents):
        if path.name in RESERVED_NAMES and _contains_run_data(path.parent):
            return f"is reserved for the data of {path.parent}"
    if not target.is_file():
        return ""
    size = target.stat().st_size
    with target.open("rb") as file:
        if file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE:
            return "is an existing archive"
    if target.suffix.lower() == ".toml" or (
        size <= MAX_DEFINITION_BYTES and _is_definition(target)
    ):
        return "is an input: it defines an experiment or a study"
    if any(_is_same_file(target, path) for path in inputs):
        return "is an input of this command"
    paths, digests = _get_run_inputs(runs)
    if any(_is_same_file(target, path) for path in paths):
        return "is an input of the run"
    if digests and 0 < size <= MAX_INPUT_BYTES:
        with target.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() in digests:
                return "has the content of an input of the run"
    return ""


def _contains_run_data(directory: Path) -> bool:
    # An unrelated directory may also be named `live`, but it contains no manifest.
    has_manifest = any((directory / "live").glob("manifest-*"))
    return has_manifest or (directory / ARCHIVE_FILENAME).is_file() or is_study(directory)


def _is_definition(path: Path) -> bool:
    try:
        return not DEFINITION_KEYS.isdisjoint(read_toml(path))
    except InputError:
        return False


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False


def _get_run_inputs(runs: Iterable[RunMetadata]) -> tuple[set[Path], set[str]]:
    """Return the paths and the SHA-256 digests of the input files of every phase."""
    phases = [phase for metadata in runs for phase in metadata.phases]
    paths = {Path(phase.source.path) for phase in phases if phase.source}
    for directory, name in {(phase.directory, name) for phase in phases for name in phase.files}:
        # The name may start with the ~ of a user who has no account on this machine.
        with contextlib.suppress(RuntimeError):
            paths.add(Experiment("", {}, directory).resolve_path(name))
    return paths, {digest for phase in phases for digest in phase.files.values()}


@contextlib.contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


@contextlib.contextmanager
def replace_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds.

    A device or a named pipe is written directly.

    Raises:
        InputError: `path` is protected by `check_output_path`, is a directory, or is not writable.
    """
    check_output_path(path)
    with _convert_os_errors(path):
        if path.is_dir():
            raise InputError(f"{path} is a directory. Give --out the name of a file.")
        if path.exists() and not path.is_file():
            yield path
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(target) as temporary_path:
            yield temporary_path


def write_bytes(path: Path, data: bytes) -> None:
    """Replace the file at `path` atomically."""
    with replace_output(path) as temporary_path:
        temporary_path.write_bytes(data)


def write_text(path: Path | None, text: str) -> None:
    """Replace the file at `path` atomically, or without a path, write to standard output."""
    if path:
        write_bytes(path, text.encode())
    else:
        sys.stdout.write(text)


def escape_cell(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula.

    Numbers, text that spells a number, and a lone + or - are returned unchanged.
    """
    if not isinstance(value, str):
        return value
    if "\r" in value and "\n" not in value:
        # Before Python 3.13 the csv module may leave a lone CR unquoted, which starts a new row.
        value = value.replace("\r", "\n")
    is_formula = FORMULA_PATTERN.match(value) and not SIGN_OR_NUMBER_PATTERN.fullmatch(value)
    return f"'{value}" if is_formula else value


def _escape_frame(frame: "pd.DataFrame") -> "pd.DataFrame":
    escaped = frame.rename(columns=escape_cell)
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            column = frame.iloc[:, index]
            if any(escape_cell(value) is not value for value in column.unique()):
                escaped.isetitem(index, column.astype(object).map(escape_cell).to_numpy())
    return escaped


@contextlib.contextmanager
def open_csv_writer(path: Path | None) -> Iterator[Callable[["pd.DataFrame"], None]]:
    """Yield a function that appends rows of one table to `path`, or to standard output.

    Headers and text values pass through `escape_cell`.
    """
    with contextlib.ExitStack() as stack:
        file, frame_numbers = sys.stdout, itertools.count()
        if path:
            temporary_path = stack.enter_context(replace_output(path))
            file = stack.enter_context(temporary_path.open("w", encoding="utf-8", newline=""))
        yield lambda frame: _escape_frame(frame).to_csv(
            file, header=not next(frame_numbers), index=False, lineterminator="\n"
        )


def write_csv(path: Path | None, frames: Iterable["pd.DataFrame"]) -> None:
    """Write consecutive parts of one table through `open_csv_writer`."""
    with open_csv_writer(path) as write_frame:
        for frame in frames:
            write_frame(frame)
