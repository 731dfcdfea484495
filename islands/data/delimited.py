"""Reads delimited text. `Layout` locates the data, and pandas parses its cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import clevercsv
import numpy as np
import pandas as pd

from islands.data.cells import MISSING_MARKERS, NUMBER_PATTERNS, SPREADSHEET_ERRORS, fill_column
from islands.data.dataset import is_remarks_name
from islands.data.layout import Layout
from islands.data.options import ReadOptions
from islands.data.records import (
    COMMENT_PATTERN,
    TEXT,
    VALUE,
    WHITESPACE,
    Dialect,
    classify_cell,
    detect_dialect,
)
from islands.data.table import Column, Table, format_count
from islands.errors import InputError

# The layout is inferred from this many lines. Fewer are read if they are long.
HEAD_LINES, MIN_HEAD_LINES, HEAD_BYTES = 1000, 12, 200_000
# Comments and empty lines do not count as head lines, up to this total.
MAX_HEAD_LINES = 50_000
TAIL_LINES, TAIL_BYTES = 200, 50_000
CHUNK_CELLS = 200_000
# 1,234 is either 1234 or 1.234.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
# A fixed-width Fortran format leaves no space before a minus sign.
ADJACENT_NUMBERS_PATTERN = re.compile(rb"(?<=\d[EeDd][-+]\d\d)(?=-[\d.])")


def read_delimited(
    data: bytes,
    name: str,
    options: ReadOptions,
    expected_names: Sequence[str],
    delimiter: str | None = None,
) -> Table:
    """Parse UTF-8 `data`. The columns' types are left to `infer_column_types`.

    A `delimiter` of None is detected. The other arguments are those of `reader.read_table`.
    """
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # DOS programs end a file with Ctrl-Z.
    data = data.removesuffix(b"\x1a")
    if not data or data.isspace():
        raise InputError(f"{name} is empty")
    if (offset := data.find(b"\0")) >= 0:
        line_number = data.count(b"\n", 0, offset) + 1
        raise InputError(f"line {line_number:,} of {name} has a NULL byte. Remove it.")
    if ADJACENT_NUMBERS_PATTERN.search(data, 0, HEAD_BYTES):
        data = ADJACENT_NUMBERS_PATTERN.sub(b" ", data)
    try:
        layout = _detect_layout(data, name, options, expected_names, delimiter)
        body, start, end = _locate_body(data, layout)
        decimals = _detect_decimal_marks(body, layout, name, options.decimal)
        table = _parse_body(_ByteRange(body, start, end), layout, decimals, name)
    except (pd.errors.ParserError, csv.Error, clevercsv.Error) as error:
        raise InputError(f"{name} is not a regular table: {str(error).strip()}") from None
    _check_quotes(table, layout)
    _clear_repeated_headers(table, layout, body)
    return table


class _ByteRange(io.BytesIO):
    """A part of a buffer as a file, without a copy."""

    def __init__(self, data: bytes, start: int, end: int) -> None:
        super().__init__(data)
        self.seek(start)
        self.end, self.line_count = end, data.count(b"\n", start, end) + 1

    def read(self, size: int | None = -1) -> bytes:
        remaining = self.end - self.tell()
        return super().read(remaining if size is None or size < 0 else min(size, remaining))

    read1 = read


def _detect_layout(
    data: bytes,
    name: str,
    options: ReadOptions,
    expected_names: Sequence[str],
    delimiter: str | None,
) -> Layout:
    lines: list[str] = []
    line_count = byte_count = 0
    for line in map(bytes.decode, io.BytesIO(data)):
        lines.append(line)
        if len(lines) > (options.header_line or 0) and line.strip():
            is_counted = not COMMENT_PATTERN.match(line)
            line_count, byte_count = line_count + is_counted, byte_count + is_counted * len(line)
        is_full = line_count >= (HEAD_LINES if byte_count < HEAD_BYTES else MIN_HEAD_LINES)
        if is_full or (line_count and len(lines) > MAX_HEAD_LINES):
            break
    if delimiter:
        return Layout(lines, Dialect(delimiter), name, expected_names, options.header_line)
    dialect = detect_dialect(lines[max((options.header_line or 0) - 1, 0) :])
    if dialect.delimiter == WHITESPACE:
        lines = [re.sub(r'(?<=\d)[ \t]+#[^"\n]*$', "", line) for line in lines]
    elif dialect.delimiter == "," and _has_one_decimal_column(lines, options.decimal):
        dialect = Dialect("\t")
    return Layout(lines, dialect, name, expected_names, options.header_line)


def _has_one_decimal_column(lines: list[str], decimal: str | None) -> bool:
    """Return whether the lines are numbers with a decimal comma, under at most one name."""
    first, *others = [line.strip() for line in lines if line.strip()]
    is_numbers = all(re.fullmatch(r"-?\d+(,\d+)?", line) or "," not in line for line in others)
    return is_numbers and ("," not in first or (decimal == "," and classify_cell(first) != TEXT))


def _locate_body(data: bytes, layout: Layout) -> tuple[bytes, int, int]:
    """Return a buffer, and the range in it of the rows of data without comments."""
    start = sum(map(len, itertools.islice(io.BytesIO(data), layout.first_line)))
    # A leading # is data if it begins most rows, as in #1 or #ff0000.
    hash_count = sum(record.cells[0].startswith("#") for record in layout.records)
    is_hash_data = 2 * hash_count > len(layout.records)
    errors = "|".join(re.escape(error[1:]) for error in SPREADSHEET_ERRORS)
    marker = r"#(?=\s)" if is_hash_data else f"#(?!{errors})"
    # A line with an odd number of quotes ends or begins a quoted cell.
    comment = rf'\n[ \t]*(?:{marker}|(?:%|!|//)(?=\s))[^"\n]*(?:"[^"\n]*"[^"\n]*)*(?=\n|\Z)'
    if any(data.find(prefix, start) >= 0 for prefix in (b"#", b"%", b"!", b"//")):
        data, count = re.subn(comment.encode(), b"", b"\n" + data[start:])
        start = 1
        if count:
            layout.notes.append(f"Skipped {format_count(count, 'comment line')} among the rows.")
        if layout.dialect.delimiter == WHITESPACE and b"#" in data:
            data = re.sub(rb'(?m)(?<=\d)[ \t]+#[^"\n]*$', b"", data)
    tail_start = max(data.rfind(b"\n", start, max(len(data) - TAIL_BYTES, 0)) + 1, start)
    tail = io.BytesIO(data[tail_start:]).readlines()[-TAIL_LINES:]
    footer_count = layout.count_footer_lines([line.decode() for line in tail])
    return data, start, max(len(data) - sum(map(len, tail[len(tail) - footer_count :])), start)


def _list_decimal_marks(cells: Iterable[str]) -> tuple[list[str], str]:
    """Return the mark of each cell that is a number with only one mark, and an ambiguous cell."""
    marks, ambiguous = [], ""
    for cell in cells:
        if "." in cell or "," in cell:
            valid = [mark for mark, pattern in NUMBER_PATTERNS.items() if pattern.fullmatch(cell)]
            if len(valid) == 1:
                marks += valid
            elif valid and AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell):
                ambiguous = ambiguous or cell
    return marks, ambiguous


def _detect_decimal_marks(body: bytes, layout: Layout, name: str, decimal: str | None) -> list[str]:
    """Return each column's mark. A column without evidence of its own takes that of the table."""
    width, delimiter = len(layout.names), layout.dialect.delimiter
    if decimal:
        return [decimal] * width
    columns = itertools.zip_longest(*(record.cells for record in layout.records), fillvalue="")
    evidence = [_list_decimal_marks(cells) for cells in itertools.islice(columns, width)]
    evidence += [([], "")] * (width - len(evidence))
    column_marks = [max(".,", key=marks.count) if marks else "" for marks, _ in evidence]
    table_marks, ambiguous = (
        set(column_marks) - {""},
        [cell for marks, cell in evidence if cell and not marks],
    )
    if (
        not table_marks
        and delimiter != ","
        and (b"," in body or (delimiter == ";" and b"." in body))
    ):
        # The first lines hold only integers or ambiguous numbers.
        numbers = itertools.islice(re.finditer(rb"(?<![\w.,])\d+[.,][\d.,]*\d", body), CHUNK_CELLS)
        marks, cell = _list_decimal_marks(match[0].decode() for match in numbers)
        table_marks, ambiguous = set(marks), ambiguous or [cell] * bool(cell)
    for cell in ambiguous:
        if len(table_marks) > 1 or (not table_marks and ("," in cell or delimiter == ";")):
            raise InputError(
                f"{name} has numbers such as {cell}, and does not show whether that is a "
                "fraction or thousands. Name the decimal mark: set problem.decimal to , or ."
            )
    return [mark or ("," if table_marks == {","} else ".") for mark in column_marks]


def _parse_body(body: _ByteRange, layout: Layout, decimals: list[str], name: str) -> Table:
    """Parse in chunks, so that reading takes little more memory than the result."""
    width, dialect = len(layout.names), layout.dialect
    is_aligned = dialect.delimiter == WHITESPACE
    decimal = max(".,", key=decimals.count)
    # Two spare columns reveal rows that are too long.
    field_count = max([width, *(len(record.fields) for record in layout.records)]) + 2
    # In a column with text, a marker such as "-" may be a category, so it is kept.
    markers = [*MISSING_MARKERS, ""]
    missing: dict[int, list[str]] = {index: [""] for index in range(field_count)}
    for index in layout.value_columns:
        if not any(record.types[index : index + 1] == TEXT for record in layout.records):
            missing[index] = markers
    # Without delimiters to mark an empty cell, a short row cannot be assigned to columns.
    last_value_index = max(
        (index for index in layout.value_columns if index < width and is_aligned), default=0
    )
    if last_value_index:
        missing[last_value_index] = list(MISSING_MARKERS)
    columns = [Column(column_name, np.empty(body.line_count)) for column_name in layout.names]
    row_count, has_remarks = 0, False
    for chunk in pd.read_csv(
        body,
        sep=r"\s+" if is_aligned else dialect.delimiter,
        quotechar=dialect.quote,
        escapechar=dialect.escape,
        decimal=decimal,
        names=range(field_count),
        dtype={index: object for index, mark in enumerate(decimals) if mark != decimal} or None,
        index_col=False,
        skipinitialspace=True,
        # With one column, an empty line is a missing value.
        skip_blank_lines=width > 1,
        keep_default_na=False,
        # pandas is quicker with one list for all columns.
        na_values=markers if all(missing[index] is markers for index in range(width)) else missing,
        chunksize=max(CHUNK_CELLS // width, 100),
        low_memory=False,
    ):
        has_remarks |= _check_long_rows(chunk, row_count, layout, name)
        if last_value_index and len(
            short_rows := np.flatnonzero(_find_absent_cells(chunk[last_value_index]))
        ):
            raise InputError(
                f"row {row_count + short_rows[0] + 1:,} of {name} has too few cells, and "
                "spaces do not show which is missing. Write NA in empty cells."
            )
        for index, column in enumerate(columns):
            fill_column(column, row_count, chunk[index], decimals[index])
        row_count += len(chunk)
    if has_remarks:
        layout.notes.append("Skipped the cells to the right of the named columns.")
    return Table(name, [column.select_rows(slice(row_count)) for column in columns], layout.notes)


def _find_absent_cells(cells: "pd.Series") -> Any:
    return () if cells.dtype.kind in "fiub" else cells == ""


def _check_long_rows(chunk: "pd.DataFrame", start: int, layout: Layout, name: str) -> bool:
    """Return whether there are cells beyond the header. Reject any that suggest a shifted row."""
    width = len(layout.names)
    extras = [chunk[index].notna().to_numpy() for index in chunk.columns[width:]]
    if not len(long_rows := np.flatnonzero(np.any(extras, axis=0))):
        return False
    pairs = chunk.iloc[long_rows, [width - 1, width]].astype(object).fillna("").to_numpy()
    for row, (last, extra) in zip(long_rows, pairs.tolist(), strict=True):
        is_last_text, is_extra_text = (classify_cell(str(cell)) == TEXT for cell in (last, extra))
        if is_last_text:
            is_remark = is_remarks_name(layout.names[-1])
        else:
            is_remark = is_extra_text and width - 1 in layout.value_columns
        if extra != "" and not is_remark:
            raise InputError(
                f"row {start + row + 1:,} of {name} has more cells than its header's "
                f"{width}. Put quotes around cells that hold {layout.dialect.delimiter!r}."
            )
    return True


def _check_quotes(table: Table, layout: Layout) -> None:
    """Reject a stray quote, such as a ditto mark, that has made one cell of several rows."""
    delimiter, width = layout.dialect.delimiter, len(layout.names)
    for column in table.columns:
        for text in (text for text in column.texts if text.count(delimiter) >= width - 1 > 0):
            cells = text.split("\n")[-1].split(None if delimiter == WHITESPACE else delimiter)
            types = [classify_cell(cell.strip()) for cell in cells]
            values = [types[index] for index in layout.value_columns if index < len(types)]
            # A cell that is quoted correctly does not end with a delimiter.
            is_open = text.endswith(delimiter) or "\n" in text
            if is_open and VALUE in values and TEXT not in values and len(cells) >= width - 1:
                row = np.argmax(column.match_label(text)) + 1
                raise InputError(
                    f"row {row:,} of {table.name} has a quote in the column {column.name!r} that "
                    "is not closed on its line. Remove it."
                )


def _clear_repeated_headers(table: Table, layout: Layout, body: bytes) -> None:
    """Clear the header of each concatenated file, and reject that of a different table."""
    indices = [index for index in layout.value_columns if index < len(table.columns)]
    columns = [table.columns[index] for index in indices] or table.columns
    if any(column.codes is None for column in columns):
        return
    for record in layout.header_records:
        cells = [""] * (len(layout.names) - len(record.cells)) + record.cells
        pairs = zip(columns, indices or range(len(columns)), strict=True)
        is_repeat = np.all([column.match_label(cells[index]) for column, index in pairs], axis=0)
        if len(rows := np.flatnonzero(is_repeat)):
            table.clear_rows(rows)
            table.notes.append(f"Skipped {format_count(len(rows), 'repeat')} of the header.")
    if len(indices) < 2:
        return
    for row in np.flatnonzero(np.all([column.is_text for column in columns], axis=0))[:20]:
        texts = [column.get_text(row) for column in columns]
        if len(set(texts) - MISSING_MARKERS) < len(texts) or not all(
            text[0].isalpha() for text in texts
        ):
            continue
        after_blank_line = rb"\n[ \t,;]*\n[^\n]*" + re.escape(texts[0].encode())
        if len(texts) > 2 or set(texts) & set(layout.names) or re.search(after_blank_line, body):
            raise InputError(
                f"row {row + 1:,} of {table.name} is the header of a second table: "
                f"{', '.join(texts):.60}. Keep one table in a file."
            )
