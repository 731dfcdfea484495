"""Parses each table of an experiment once, and shares the arrays with other processes.

Every rank and fitness worker constructs the problem. The first to do so stores the parsed table in
`Experiment.parsed_files`, which is sent with the experiment. The others decode it, which needs
neither the file nor pandas, and copies no array.
"""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
import xxhash

from islands.config.experiment import Experiment
from islands.data.options import ReadOptions
from islands.data.reader import read_table
from islands.data.table import Column, Table


class _EncodedColumn(msgspec.Struct, array_like=True):
    """A `Column` whose arrays are little-endian bytes."""

    name: str
    numbers: memoryview
    codes: memoryview | None
    texts: dict[str, int]
    is_numeric: bool
    missing_markers: frozenset[str]
    days: memoryview | None
    error: str


class _EncodedTable(msgspec.Struct, array_like=True):
    # Of the file's bytes. A resume may replace a file in a copy of the experiment.
    file_digest: int
    columns: list[_EncodedColumn]
    notes: list[str]


def load_table(
    experiment: Experiment, name: str, options: ReadOptions, expected_names: Sequence[str] = ()
) -> Table:
    """Return an input file of `experiment` as a table, whose arrays are read-only.

    Args:
        experiment: The experiment that names the file.
        name: The file's name in the settings.
        options: Overrides of what is detected. Fields that a subclass adds are ignored.
        expected_names: As for `read_table`.

    Raises:
        InputError: If the file is unreadable, or is not a table.
    """
    option_values = [getattr(options, field) for field in ReadOptions.__struct_fields__]
    return load_cached_table(
        experiment,
        name,
        ["read_table", option_values, list(expected_names)],
        lambda data: read_table(data, name, options, expected_names),
    )


def load_cached_table(
    experiment: Experiment, name: str, parser_key: object, parse: Callable[[bytes], Table]
) -> Table:
    """Return `parse` of the input file `name`, calling it only if no process has done so yet.

    `parser_key` is JSON-compatible, and identifies `parse` with all of its options.
    """
    key = msgspec.json.encode(parser_key).decode()
    if encoded := experiment.parsed_files.get(name, {}).get(key):
        table = msgspec.msgpack.decode(encoded, type=_EncodedTable)
        # Other ranks receive the parsed table without the file.
        data = experiment.files.get(name)
        if data is None or xxhash.xxh3_64_intdigest(data) == table.file_digest:
            return _decode_table(table, name)
    data = experiment.read_file(name)
    encoded = _encode_table(parse(data), xxhash.xxh3_64_intdigest(data))
    experiment.parsed_files.setdefault(name, {})[key] = encoded
    # This process decodes too, so that it holds the arrays once and computes on the same bytes.
    return _decode_table(msgspec.msgpack.decode(encoded, type=_EncodedTable), name)


def _encode_table(table: Table, file_digest: int) -> bytes:
    columns = [
        _EncodedColumn(
            column.name,
            _encode_array(column.numbers, "<f8"),
            None if column.codes is None else _encode_array(column.codes, "<i4"),
            column.texts,
            column.is_numeric,
            column.missing_markers,
            None if column.days is None else _encode_array(column.days, "<f8"),
            column.error,
        )
        for column in table.columns
    ]
    return msgspec.msgpack.encode(_EncodedTable(file_digest, columns, table.notes))


def _encode_array(values: np.ndarray, dtype: str) -> memoryview:
    return np.ascontiguousarray(values, dtype).view(np.uint8).data


def _decode_table(table: _EncodedTable, name: str) -> Table:
    columns = [
        Column(
            column.name,
            np.frombuffer(column.numbers, "<f8"),
            None if column.codes is None else np.frombuffer(column.codes, "<i4"),
            column.texts,
            column.is_numeric,
            column.missing_markers,
            None if column.days is None else np.frombuffer(column.days, "<f8"),
            column.error,
        )
        for column in table.columns
    ]
    return Table(name, columns, table.notes)
