"""Version 1's reader of delimited text and of .npy files."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass

import chardet
import clevercsv
import numpy as np
import pandas as pd

from islands.archive.migrations.fit_v1.table import NOT_TEXT, Column, Table, format_count
from islands.errors import InputError

DELIMITERS = ",;\t| "
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
# The dialect, the header and the decimal mark are read from the first lines.
DIALECT_LINES, DIALECT_CHARACTERS, HEAD_LINES = 60, 20_000, 2000
CHUNK_CELLS, MAX_COLUMNS = 200_000, 10_000
MISSING_MARKERS = (
    *("", "?", "-", "--", ".", "–", "—", "NA", "na", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN"),
    *("NULL", "null", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
)
BOOLEANS = {"true": "1", "false": "0"}
TOTAL_LABELS = ("total", "totals", "grand total", "sum")
NUMBER_AFFIXES = r"^[+\s$€£¥]+|(?<=^-)[$€£¥]\s*|[\s$€£¥%]+$"
GROUP_SEPARATORS = "' \u2019\u00a0\u202f"
# 1,234 is either 1234 or 1.234.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


@dataclass
class Layout:
    """The dialect and the header of delimited text."""

    delimiter: str
    quote: str
    names: list[str]
    # Lines above the first row of data.
    skipped_line_count: int
    # The first rows of data.
    head: list[list[str]]


def read_table(data: bytes, name: str, decimal: str | None) -> Table:
    """Parse a table file. Raises InputError, naming the file as `name`."""
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return _read_array(data, name)
    encoding = chardet.detect(data, include_encodings=ENCODINGS)["encoding"]
    if not encoding:
        raise InputError(f"{name} is not a text table. Save it as CSV.")
    table = Table(name)
    try:
        with io.TextIOWrapper(io.BytesIO(data), encoding) as lines:
            layout = _find_layout(list(itertools.islice(lines, HEAD_LINES)), table)
        with io.TextIOWrapper(io.BytesIO(data), encoding) as lines:
            max_rows = max(data.count(b"\n"), data.count(b"\r")) + data.count(b"\n\r") + 1
            _read_cells(
                lines, layout, decimal or _detect_decimal_mark(layout, name), max_rows, table
            )
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except (pd.errors.ParserError, csv.Error, clevercsv.Error) as error:
        raise InputError(f"{name} is not a regular table: {str(error).strip()}") from None
    _trim_rows(table)
    return table


def _read_array(data: bytes, name: str) -> Table:
    try:
        array = np.load(io.BytesIO(data))
        if array.ndim != (1 if array.dtype.names else 2) or not array.size:
            raise ValueError(f"its shape is {array.shape}")
        frame = pd.DataFrame(array, dtype=float).replace([np.inf, -np.inf], np.nan)
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is not a table of numbers: {error}") from None
    names = array.dtype.names or [f"column{index + 1}" for index in frame]
    return Table(name, list(map(Column, names, frame.to_numpy().T)))


def _find_layout(lines: list[str], table: Table) -> Layout:
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise InputError(f"{table.name} is empty")
    sample = "".join(re.sub(" +", " ", line.strip(" \n")) + "\n" for line in filled[:DIALECT_LINES])
    dialect = clevercsv.Detector().detect(sample[:DIALECT_CHARACTERS], delimiters=DELIMITERS)
    delimiter = (dialect and dialect.delimiter) or ("\t" if "," in filled[-1] else ",")
    quote = (dialect and dialect.quotechar) or '"'
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        ends.append(reader.line_num)
    start, names = _find_header(rows)
    if skipped_count := sum(map(bool, rows[: start - bool(names)])):
        table.notes.append(f"Skipped {format_count(skipped_count, 'line')} above the table.")
    if not names:
        names = [f"column{number + 1}" for number in range(max(map(len, rows[start:]), default=1))]
        table.notes.append(f"There is no header, so the columns are column1 to {names[-1]}.")
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{table.name} has {len(names):,} columns. The limit is {MAX_COLUMNS:,}.")
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{table.name} has {count} columns named {name!r}. Rename them.")
    return Layout(delimiter, quote, names, ends[start], rows[start:])


def _find_header(rows: list[list[str]]) -> tuple[int, list[str]]:
    """Return the index of the first data row, and the column names, if there are any."""
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=lambda candidate: (widths[candidate], candidate), default=0)

    def is_numeric(cell: str) -> bool:
        return bool(re.fullmatch(r"[-+−$€£(]*[\d.,]*\d[\d.,]*([eE][-+]?\d+)?[ %)€]*", cell))

    def is_wide(row: list[str]) -> bool:
        return len(row) >= width and 2 * sum(map(bool, row)) >= width

    first = next((index for index, row in enumerate(rows) if row and is_wide(row)), 0)
    numeric = next(
        (index for index, row in enumerate(rows) if is_wide(row) and any(map(is_numeric, row))),
        first,
    )
    # numpy.savetxt and gnuplot write the header as a comment.
    texts = {
        index: row[1:]
        if row[0] == "#" and len(row) > width
        else [row[0].removeprefix("# "), *row[1:]]
        for index, row in enumerate(rows[:numeric])
        if row and is_wide(row)
    }
    if not texts:
        is_data = all(is_numeric(cell) or cell in MISSING_MARKERS for cell in rows[first])
        return (first, []) if is_data else (first + 1, rows[first])
    # A title can be as wide as the table. The header matches its width, and follows any empty row.
    last_empty_index = max((index for index in range(max(texts)) if not rows[index]), default=-1)
    header = min(
        texts,
        key=lambda index: (
            len(texts[index]) != width,
            texts[index].count(""),
            index < last_empty_index,
        ),
    )
    return header + 1, texts[header]


def _build_number_pattern(decimal: str) -> str:
    group = re.escape(GROUP_SEPARATORS + {".": ",", ",": "."}[decimal])
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
    return rf"-?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


def _detect_decimal_mark(layout: Layout, name: str) -> str:
    cells = {
        re.sub(NUMBER_AFFIXES, "", cell.replace("−", "-").strip("()"))
        for cell in itertools.islice(itertools.chain(*layout.head), CHUNK_CELLS // 10)
        if "." in cell or "," in cell
    }
    point, comma = (
        set(filter(re.compile(_build_number_pattern(mark)).fullmatch, cells)) for mark in ".,"
    )
    if point != comma:
        return "." if len(point - comma) >= len(comma - point) else ","
    for cell in sorted(point):
        if AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell) and ("," in cell or layout.delimiter == ";"):
            raise InputError(
                f"{name} has numbers such as {cell}, and none that shows whether that is a "
                "fraction or thousands. Name the decimal mark: set problem.decimal to , or ."
            )
    return "."


def _read_cells(
    lines: io.TextIOWrapper, layout: Layout, decimal: str, max_rows: int, table: Table
) -> None:
    for _ in range(layout.skipped_line_count):
        lines.readline()
    width = len(layout.names)
    # One column more than the header's shows rows that are too long.
    max_width = max((len(row) for row in layout.head), default=0)
    table.columns = [Column(name, np.empty(max_rows)) for name in layout.names]
    row_count = 0
    for chunk in pd.read_csv(
        lines,
        sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
        quotechar=layout.quote,
        decimal=decimal,
        names=range(max(width, max_width) + 2),
        index_col=False,
        skipinitialspace=True,
        # With one column, an empty line is a missing value.
        skip_blank_lines=width > 1,
        keep_default_na=False,
        na_values=MISSING_MARKERS,
        chunksize=max(CHUNK_CELLS // width, 100),
        low_memory=False,
    ):
        if len(long_rows := np.flatnonzero(chunk.iloc[:, width:].notna().any(axis=1))):
            raise InputError(
                f"row {row_count + long_rows[0] + 1:,} of {table.name} has more cells than "
                f"its header's {width}. Put quotes around cells that hold {layout.delimiter!r}."
            )
        for index, column in enumerate(table.columns):
            _set_cells(column, row_count, chunk[index], decimal)
        row_count += len(chunk)
    _truncate_rows(table, row_count)


def _set_cells(column: Column, start: int, cells: "pd.Series", decimal: str) -> None:
    numbers = column.numbers[start : start + len(cells)]
    if cells.dtype.kind in "fiub":
        numbers[:] = cells.to_numpy(float, na_value=np.nan)
        if len(infinite := np.flatnonzero(np.isinf(numbers))):
            column.set_texts(start + infinite, map(str, numbers[infinite]))
            numbers[infinite] = np.nan
        return
    codes, distinct = pd.factorize(cells.astype(object).fillna("").astype(str))
    texts = pd.Series(distinct, dtype=object).str.strip().str.normalize("NFC")
    numbers[:] = _parse_numbers(texts, decimal)[codes]
    rows = np.flatnonzero(np.isnan(numbers) & ~texts.isin(MISSING_MARKERS).to_numpy()[codes])
    if len(rows):
        column.set_texts(start + rows, texts.to_numpy()[codes[rows]])


def _parse_numbers(texts: "pd.Series", decimal: str) -> np.ndarray:
    """Parse formatted cells such as 1,200.50, $3, (4.5), 12% and TRUE. NaN for other text."""
    plain = texts.str.lower().replace(BOOLEANS).str.replace("−", "-")
    plain = plain.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    plain = plain.str.replace(NUMBER_AFFIXES, "", regex=True)
    plain = plain.where(plain.str.fullmatch(_build_number_pattern(decimal)), "nan")
    plain = plain.str.replace(rf"[^\w{decimal}+-]", "", regex=True).str.replace(",", ".")
    numbers = plain.to_numpy().astype(float) / np.where(texts.str.endswith("%"), 100, 1)
    return np.where(np.isinf(numbers), np.nan, numbers)


def _truncate_rows(table: Table, row_count: int) -> None:
    for column in table.columns:
        column.numbers = column.numbers[:row_count]
        column.codes = column.codes[:row_count]


def _trim_rows(table: Table) -> None:
    """Remove trailing empty rows, and a final row of totals."""
    is_empty = np.ones(len(table), bool)
    for column in table.columns:
        is_empty &= column.is_empty
    filled = np.flatnonzero(~is_empty)
    if not len(filled):
        raise InputError(f"{table.name} has no rows of data")
    first = table.columns[0]
    for text in first.texts:
        if text.lower().rstrip(":") in TOTAL_LABELS and len(filled) > 1:
            is_total = first.match_label(text)
            if is_total[filled[-1]] and np.count_nonzero(is_total) == 1:
                table.notes.append(f"Skipped the last row, {text!r}.")
                first.codes[filled[-1]], filled = NOT_TEXT, filled[:-1]
    _truncate_rows(table, filled[-1] + 1)
