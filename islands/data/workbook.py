"""Converts the worksheets of an .xlsx file to CSV."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from islands.errors import InputError, build_unknown_name_error

MAX_UNCOMPRESSED_BYTES = 1 << 29
MAX_CELLS = 20_000_000
MERGED_RANGE_PATTERN = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z0-9:]+)"')
# A formula that no spreadsheet program has calculated, as libraries write it.
UNCALCULATED_PATTERN = re.compile(
    rb'<c r="([A-Z0-9]+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def convert_worksheets(data: bytes, name: str, sheet_name: str | None) -> dict[str, bytes]:
    """Return the sheet `sheet_name`, or else each visible sheet with cells, as UTF-8 CSV."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise InputError(f"{name} unpacks to more than 512 MiB. Save it as CSV.")
        # openpyxl warns of styles and extensions that it does not read.
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in workbook.worksheets}
            if sheet_name is None:
                selected = [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
            elif sheet_name in sheets:
                selected = [sheets[sheet_name]]
            else:
                raise build_unknown_name_error("sheet", sheet_name, sheets, name)
            converted = {sheet.title: _convert_sheet(sheet, name) for sheet in selected}
    except InputError:
        raise
    except Exception as error:
        # A damaged file can raise nearly any type, from zipfile, the XML parser or openpyxl.
        raise InputError(f"{name} is not an .xlsx workbook ({error}). Save it as CSV.") from None
    return {title: text for title, text in converted.items() if text.strip(b',\n"')}


def _convert_sheet(sheet: Any, name: str) -> bytes:
    # The read-only API exposes neither merged ranges nor whether a formula has a value.
    with sheet._get_source() as source:
        xml = source.read()
    if b"<f" in xml and (match := UNCALCULATED_PATTERN.search(xml)):
        raise InputError(
            f"{name}: the formula in cell {match[1].decode()} of the sheet {sheet.title!r} has no "
            "stored value. Open the file in a spreadsheet program, and save it."
        )
    ranges = [
        range_boundaries(reference.decode()) for reference in MERGED_RANGE_PATTERN.findall(xml)
    ]
    output, cell_count = io.StringIO(), 0
    writer = csv.writer(output, lineterminator="\n")
    for row in _iter_rows(sheet, ranges):
        if (cell_count := cell_count + len(row)) > MAX_CELLS:
            raise InputError(f"{name} has more than {MAX_CELLS:,} cells. Save it as CSV.")
        writer.writerow(map(_format_cell, row))
    # Formatting can extend a sheet by a million empty rows.
    return output.getvalue().rstrip(",\n").encode()


def _iter_rows(sheet: Any, merged_ranges: list[Any]) -> Iterator[list[Any]]:
    """Yield each row's values. A vertically merged cell has its value in each of its rows."""
    merged_from: dict[int, list[tuple[int, int]]] = {}
    for column, first_row, _, last_row in merged_ranges:
        merged_from.setdefault(first_row, []).append((column - 1, last_row))
    active: list[tuple[int, int, Any]] = []
    # Some programs store wrong dimensions.
    sheet.reset_dimensions()
    for row_number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = list(values)
        active = [merge for merge in active if merge[1] >= row_number]
        for index, last_row in merged_from.get(row_number, ()):
            if index < len(row):
                active.append((index, last_row, row[index]))
        for index, _, value in active:
            row += [None] * (index + 1 - len(row))
            row[index] = value
        yield row


def _format_cell(value: Any) -> Any:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    return " ".join(value.split()) if isinstance(value, str) else value
