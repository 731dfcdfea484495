"""Reads a table from the bytes of a file, or from a data frame."""

import gzip
import io
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from islands.config.files import MAX_INPUT_BYTES
from islands.data.options import ReadOptions
from islands.data.table import MAX_COLUMNS, Column, Table, find_filled_rows, match_name
from islands.data.text import decode_text
from islands.errors import InputError

DEFAULT_OPTIONS = ReadOptions()
GZIP_MAGIC, ZIP_MAGIC, XLS_MAGIC = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table(
    data: bytes,
    name: str,
    options: ReadOptions = DEFAULT_OPTIONS,
    expected_names: Sequence[str] = (),
) -> Table:
    """Read delimited text, an .xlsx workbook or a NumPy .npy file, compressed by gzip or not.

    A problem should call `cache.load_table` instead, so that only one process parses the file.

    Args:
        data: The bytes of the file. Its format is detected from them.
        name: The file's name in messages.
        options: Overrides of what is detected.
        expected_names: Columns that the caller will ask for. They identify the header and the
            worksheet where there are several candidates.

    Raises:
        InputError: If the file is not a table, or can be read in more than one way.
    """
    if data.startswith(GZIP_MAGIC):
        data = _decompress_gzip(data, name)
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return _read_array(data, name)
    if data.startswith(XLS_MAGIC):
        raise InputError(f"{name} is an .xls or encrypted workbook. Save it as .xlsx or CSV.")
    if data.startswith(ZIP_MAGIC):
        return _read_workbook(data, name, options, expected_names)
    text = decode_text(data, name, options.text_encoding)
    if not text.isascii() or len(text) != len(data):
        data = text.encode(errors="replace")
    del text
    return _read_text(data, name, options, expected_names)


def convert_frame(columns: Any) -> Table:
    """Convert a data frame, or a mapping of names to columns. Every row is kept."""
    import pandas as pd

    from islands.data.cells import fill_column, infer_column_types

    frame = pd.DataFrame(columns)
    table = Table("the table", [])
    for label, cells in frame.items():
        table.columns.append(Column(convert_label(label).strip(), np.empty(len(frame))))
        fill_column(table.columns[-1], 0, cells, ".")
    infer_column_types(table)
    return table


def convert_label(label: object) -> str:
    """Return a column's label as a plain string. A member of a string enum gives its value."""
    return str.__str__(label) if isinstance(label, str) else str(label)


def _decompress_gzip(data: bytes, name: str) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_INPUT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from None
    if len(data) > MAX_INPUT_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of 1 GiB")
    return data


def _read_text(
    data: bytes,
    name: str,
    options: ReadOptions,
    expected_names: Sequence[str],
    delimiter: str | None = None,
) -> Table:
    # These import pandas, which is slow to load and not needed for an array.
    from islands.data.cells import infer_column_types
    from islands.data.delimited import read_delimited
    from islands.data.summaries import clear_summary_rows

    table = read_delimited(data, name, options, expected_names, delimiter)
    clear_summary_rows(table)
    if not len(filled := find_filled_rows(table.columns)):
        raise InputError(f"{name} has no rows of data")
    table.columns = [
        column.select_rows(slice(filled[-1] + 1))
        for column in table.columns
        if column.name or not column.is_empty.all()
    ]
    infer_column_types(table, options.date_order)
    return table


def _read_workbook(
    data: bytes, name: str, options: ReadOptions, expected_names: Sequence[str]
) -> Table:
    from islands.data.workbook import convert_worksheets

    sheets = convert_worksheets(data, name, options.sheet)
    if len(sheets) <= 1:
        return _read_text(b"".join(sheets.values()), name, options, expected_names, ",")
    tables: dict[str, Table | None] = {}
    for title, text in sheets.items():
        try:
            table = _read_text(text, name, options, expected_names, ",")
        except InputError:
            # An unreadable sheet may still be the intended one, unless it lacks the names.
            patterns = (rf"(?i)(?<!\w){re.escape(expected)}(?!\w)" for expected in expected_names)
            if all(re.search(pattern, text.decode()) for pattern in patterns):
                tables[title] = None
            continue
        names = [column.name for column in table.columns]
        if all(match_name(expected, names) for expected in expected_names):
            tables[title] = table
    if len(tables) == 1 and (chosen := next(iter(tables.values()))):
        chosen.notes.insert(0, f"Read the sheet {next(iter(tables))!r}.")
        return chosen
    titles = ", ".join(map(repr, sheets))
    raise InputError(f"{name} has the sheets {titles}. Choose one with problem.sheet.")


def _read_array(data: bytes, name: str) -> Table:
    try:
        array = np.load(io.BytesIO(data), max_header_size=200 * MAX_COLUMNS)
        if array.ndim != (1 if array.dtype.names else 2) or not array.size:
            raise ValueError(f"its shape is {array.shape}")
        columns = {key: array[key] for key in array.dtype.names or ()} or {
            f"column{index + 1}": values for index, values in enumerate(array.T)
        }
        if any(values.dtype.kind not in "fiub" or values.ndim != 1 for values in columns.values()):
            raise ValueError(f"it holds {array.dtype}")
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is not a table of numbers: {error}") from None
    table = Table(name, [Column(key, np.asarray(values, float)) for key, values in columns.items()])
    for column in table.columns:
        column.numbers[np.isinf(column.numbers)] = np.nan
    return table
