"""Receives the log rows that islands and the Ooopse emit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The NumPy dtype of each table's rows, by table name.
TableDtypes = Mapping[str, np.dtype[Any]]
# The raw bytes of each table's rows, by table name.
PackedRows = dict[str, bytes]

# Rows are packed in batches of this size, since a tuple takes ten times the memory.
PACK_BATCH_SIZE = 256
# Timestamps are rounded to a binary fraction, which compresses well.
TICKS_PER_SECOND = 4096


class EventSink:
    """The destination of log rows. This base class discards them."""

    def add_row(self, table: str, *values: Any) -> None:
        """Append a row. `values` are all of its columns except `seconds` and `checkpoint`."""

    def add_bytes(self, table: str, data: bytes) -> None:
        """Append data to a table of raw bytes."""


class EventBuffer(EventSink):
    """Timestamps rows, and buffers them until the next checkpoint."""

    def __init__(self, dtypes: TableDtypes, get_seconds: Callable[[], float]) -> None:
        self.dtypes = dtypes
        self._get_seconds = get_seconds
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._packed_rows: dict[str, bytearray] = defaultdict(bytearray)

    def add_row(self, table: str, *values: Any) -> None:
        rows = self._rows[table]
        seconds = round(self._get_seconds() * TICKS_PER_SECOND) / TICKS_PER_SECOND
        # The last column is the checkpoint number, which is set when the row is committed.
        rows.append((*values, seconds, 0))
        if len(rows) >= PACK_BATCH_SIZE:
            self._pack_rows(table)

    def add_bytes(self, table: str, data: bytes) -> None:
        self._packed_rows[table] += data

    def take_rows(self) -> PackedRows:
        """Return the buffered rows, and empty the buffer."""
        for table in list(self._rows):
            self._pack_rows(table)
        packed_rows = {table: bytes(data) for table, data in self._packed_rows.items()}
        self._packed_rows.clear()
        return packed_rows

    def _pack_rows(self, table: str) -> None:
        self._packed_rows[table] += np.array(self._rows.pop(table), self.dtypes[table]).tobytes()


def unpack_rows(batches: Iterable[PackedRows], dtypes: TableDtypes) -> dict[str, NDArray[Any]]:
    """Concatenate batches into one writable array, possibly empty, for each table of `dtypes`."""
    buffers = {table: bytearray() for table in dtypes}
    for batch in batches:
        for table, data in batch.items():
            buffers[table] += data
    return {table: np.frombuffer(data, dtypes[table]) for table, data in buffers.items()}
