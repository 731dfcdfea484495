"""Reads and writes one HDF5 file. `archive.h5` and a live run's segments have the same layout."""

import functools
import io
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from islands import __version__
from islands.archive.metadata import RunMetadata
from islands.archive.migrations import migrate_metadata
from islands.archive.tables import TABLE_DTYPES, RecordArray, RowsByTable
from islands.errors import InputError, OutOfMemoryError
from islands.schema import ARCHIVE_FORMAT

# The size of a compressed HDF5 chunk, and the most that `iter_blocks` reads at once.
CHUNK_BYTES = 1 << 16
BLOCK_BYTES = 1 << 22
METADATA_DATASET = "info"
# A blob is a byte array in one of these groups: a checkpoint or an input file.
STATE_GROUP, FILE_GROUP = BLOB_GROUPS = ("states", "files")
# The group of the tables that schemes add. It is optional.
SCHEME_TABLE_GROUP = "scheme_tables"


class Segment:
    """An open, read-only file with consecutive commits of a run.

    Every dataset has its CRC-32 as an attribute. All methods raise InputError for a damaged file.

    Attributes:
        first_checkpoint: The number of its first commit.
        last_checkpoint: The number of its last commit.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # Opening a dataset is slow, and closing it discards its decompressed chunks.
        self._table_datasets: dict[str, Any] = {}
        with self._translate_errors():
            self.file = _open_hdf5_file(path)
            attributes = self.file.attrs
            self.format = int(attributes["format"])
            if self.format > ARCHIVE_FORMAT:
                raise InputError(
                    f"{path} has archive format {self.format}, and this release reads up "
                    f"to {ARCHIVE_FORMAT}. Upgrade Islands to open it."
                )
            self.first_checkpoint = int(attributes["first"])
            self.last_checkpoint = int(attributes["last"])

    def close(self) -> None:
        self.file.close()

    def read_metadata(self) -> RunMetadata:
        """Return the run's metadata as of the last commit, converted to the current format."""
        with self._translate_errors():
            metadata = migrate_metadata(self.read_raw_metadata(), self.format)
            return msgspec.convert(metadata, RunMetadata)

    def read_raw_metadata(self) -> dict[str, Any]:
        """Return the decoded JSON of the metadata, in the format in which it was stored."""
        with self._translate_errors():
            return msgspec.json.decode(self.read_blob(METADATA_DATASET))

    def read_blob(self, dataset_path: str) -> bytes:
        """Return the bytes of a dataset such as "states/3"."""
        with self._translate_errors():
            dataset = self.file[dataset_path]
            data = np.asarray(dataset[()]).tobytes()
            _verify_checksum(dataset, zlib.crc32(data))
            return data

    def list_names(self, group: str) -> list[str]:
        """Return the names of the datasets in `group`."""
        with self._translate_errors():
            return list(self.file[group])

    @functools.cached_property
    def table_dtypes(self) -> dict[str, np.dtype[Any]]:
        """The row type of each table in this file, including the tables of schemes."""
        with self._translate_errors():
            group = self.file.get(SCHEME_TABLE_GROUP, {})
            return {name: group[name].dtype for name in group} | TABLE_DTYPES

    def iter_blocks(self, table: str) -> Iterator[RecordArray]:
        """Yield a table's rows in blocks. A checksum mismatch is raised after the last block."""
        with self._translate_errors():
            dataset, checksum = self._get_table_dataset(table), 0
            block_row_count = BLOCK_BYTES // dataset.dtype.itemsize
            for start in range(0, len(dataset), block_row_count):
                block = dataset[start : start + block_row_count]
                checksum = zlib.crc32(block, checksum)
                yield block
            _verify_checksum(dataset, checksum)

    def count_rows(self, table: str) -> int:
        with self._translate_errors():
            return len(self._get_table_dataset(table))

    def read_unverified_rows(self, table: str, start: int, stop: int) -> RecordArray:
        """Return a range of rows. The checksum covers the whole table, so it is not verified."""
        with self._translate_errors():
            return self._get_table_dataset(table)[start:stop]

    def _get_table_dataset(self, table: str) -> Any:
        if table not in self._table_datasets:
            dataset = self.file[_get_dataset_path(table)]
            if table in TABLE_DTYPES and dataset.dtype != TABLE_DTYPES[table]:
                raise ValueError(f"the table {table} has unexpected columns")
            self._table_datasets[table] = dataset
        return self._table_datasets[table]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert the exceptions of h5py and msgspec to messages for the user."""
        try:
            yield
        except FileNotFoundError:
            raise
        except PermissionError as error:
            raise InputError(f"cannot read {self.path}: permission denied") from error
        except MemoryError as error:
            raise OutOfMemoryError(
                f"out of memory while reading {self.path} ({error}). Give the job more memory, "
                "unless that size shows that the file is damaged."
            ) from error
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            if not os.path.exists(self.path):  # noqa: PTH110
                # On NFS, a file that another host deletes cannot be read even though it is open.
                raise InputError(
                    f"the run's job replaced {self.path} while it was being read. Try again."
                ) from error
            raise InputError(
                f"{self.path} is damaged, or is not an Islands archive ({error})"
            ) from error


def write_segment(
    path: Path,
    checkpoint: int,
    metadata: RunMetadata,
    rows: RowsByTable,
    blobs: Mapping[str, bytes],
) -> None:
    """Write a new file with the one commit whose number is `checkpoint`.

    A key of `rows` that names no built-in table is a scheme's table. The keys of `blobs` are
    dataset paths. Raises OSError, and then leaves no file.
    """
    empty_tables = {table: np.empty(0, dtype) for table, dtype in TABLE_DTYPES.items()}
    with _create_file(path, checkpoint, checkpoint, metadata) as file:
        for table, table_rows in (empty_tables | rows).items():
            dtype = TABLE_DTYPES.get(table, table_rows.dtype)
            append_rows(_create_table_dataset(file, table, dtype), table_rows)
        _add_blobs(file, blobs)


def merge_segments(
    path: Path,
    segments: Sequence[Segment],
    metadata: RunMetadata,
    should_keep_blob: Callable[[str], bool],
    new_blobs: Mapping[str, bytes] | None = None,
) -> None:
    """Write a new file with all commits of `segments`.

    Args:
        path: The file to create.
        segments: Consecutive segments, oldest first.
        metadata: The metadata to store.
        should_keep_blob: Called with a dataset path such as "states/3". Returns whether to copy it.
        new_blobs: Blobs to add, by dataset path.

    Raises:
        OSError: If writing fails. No file is left.
        InputError: If a segment is damaged.
    """
    first, last = segments[0].first_checkpoint, segments[-1].last_checkpoint
    with _create_file(path, first, last, metadata) as file:
        for table in {table: None for segment in segments for table in segment.table_dtypes}:
            oldest, *others = (segment for segment in segments if table in segment.table_dtypes)
            dataset_path = _get_dataset_path(table)
            # The oldest segment is the largest, and this copies its chunks compressed.
            oldest.file.copy(dataset_path, file, dataset_path)
            # While the dataset stays open, its last chunk is compressed only once.
            dataset = file[dataset_path]
            for segment in others:
                for block in segment.iter_blocks(table):
                    append_rows(dataset, block)
        _add_blobs(file, new_blobs or {})
        for segment in segments:
            for group in BLOB_GROUPS:
                for name in segment.list_names(group):
                    if should_keep_blob(blob := f"{group}/{name}") and blob not in file:
                        segment.file.copy(blob, file[group])


def append_rows(dataset: Any, rows: RecordArray) -> None:
    """Append `rows` to the HDF5 dataset of a table, and update its checksum."""
    if len(rows):
        start = len(dataset)
        dataset.resize((start + len(rows),))
        dataset[start:] = rows
        checksum = zlib.crc32(rows.tobytes(), int(dataset.attrs["crc32"]))
        dataset.attrs.modify("crc32", checksum)


def _get_dataset_path(table: str) -> str:
    return table if table in TABLE_DTYPES else f"{SCHEME_TABLE_GROUP}/{table}"


def _verify_checksum(dataset: Any, checksum: int) -> None:
    if checksum != dataset.attrs["crc32"]:
        raise ValueError(f"{dataset.name.lstrip('/')} fails its checksum")


def _open_hdf5_file(path: Path) -> h5py.File:
    try:
        # With the default driver, HDF5 would reject the user's own h5py.File, which uses locking.
        return h5py.File(path, "r", driver="stdio", locking=False)
    except OSError:
        # This driver reports no errno, so let the system raise its own error if it has one.
        path.open("rb").close()
        raise


def _add_blobs(file: h5py.File, blobs: Mapping[str, bytes]) -> None:
    for dataset_path, blob in blobs.items():
        data = np.frombuffer(blob, np.uint8)
        dataset = file.create_dataset(dataset_path, data=data, compression=1 if blob else None)
        dataset.attrs["crc32"] = zlib.crc32(blob)


def _create_table_dataset(file: h5py.File, table: str, dtype: np.dtype[Any]) -> Any:
    dataset = file.create_dataset(
        _get_dataset_path(table),
        shape=(0,),
        dtype=dtype,
        maxshape=(None,),
        chunks=(CHUNK_BYTES // dtype.itemsize,),
        compression=3,
        shuffle=True,
    )
    dataset.attrs["crc32"] = 0
    return dataset


class _DeferredErrorFile(io.FileIO):
    """Stores the first write error in `error`, since HDF5 cannot close a file after one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


@contextmanager
def _create_file(
    path: Path, first_checkpoint: int, last_checkpoint: int, metadata: RunMetadata
) -> Iterator[h5py.File]:
    """Yield a new file with its attributes and groups. Flush it to the device, or delete it."""
    with _DeferredErrorFile(path, "x+") as raw_file:
        try:
            try:
                with h5py.File(raw_file, "w") as file:
                    file.attrs.update(
                        format=ARCHIVE_FORMAT, first=first_checkpoint, last=last_checkpoint
                    )
                    file.attrs["release"] = np.bytes_(__version__)
                    encoded_metadata = msgspec.json.encode(metadata)
                    file[METADATA_DATASET] = np.bytes_(encoded_metadata)
                    file[METADATA_DATASET].attrs["crc32"] = zlib.crc32(encoded_metadata)
                    for group in (*BLOB_GROUPS, SCHEME_TABLE_GROUP):
                        file.create_group(group)
                    yield file
            finally:
                if raw_file.error:
                    raise raw_file.error
            os.fsync(raw_file.fileno())
        except BaseException:
            path.unlink(missing_ok=True)
            raise
