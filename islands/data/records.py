"""Detects the dialect of delimited text, and splits sample lines into records."""

import csv
import re
import statistics
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import clevercsv

from islands.data.cells import MISSING_MARKERS, is_value

DELIMITERS = ",;\t| "
WHITESPACE = " "
DIALECT_LINES, DIALECT_CHARACTERS = 60, 20_000
COMMENT_PATTERN = re.compile(r"\s*(?:(?:#+!?|%+|!+|//+|@)(?=\s|$)|```.*|sep=.\s*$)")
NUMBER_TOKEN_PATTERN = re.compile(r"(?<![\w.])\d")
RULE_PATTERN = re.compile(r"[-=_:+*]{3,}")
# The types of a cell. A value is a number, a Boolean or a date.
VALUE, TEXT, MISSING = "v", "t", " "


@dataclass(frozen=True)
class Dialect:
    """The delimiter, quote character and escape character of delimited text."""

    # WHITESPACE stands for any run of spaces and tabs.
    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def create_reader(self, lines: list[str], start: int = 0) -> Any:
        """Return a `csv.reader` over `lines[start:]`."""
        remaining = (lines[index] for index in range(start, len(lines)))
        if self.delimiter == WHITESPACE:
            remaining = (re.sub(r"[ \t]+", " ", line).strip(" \n") + "\n" for line in remaining)
        return csv.reader(
            remaining,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
        )

    def split_line(self, line: str) -> list[str]:
        return next(self.create_reader([line]), [])


@dataclass
class Record:
    """One row of the file. It spans the lines from `start` up to `end`, counted from 0."""

    fields: list[str]
    start: int
    end: int
    is_comment: bool = False
    # The fields, stripped, and without the empty ones at the end.
    cells: list[str] = field(init=False)
    # A character for each of `cells`: VALUE, TEXT or MISSING.
    types: str = field(init=False)

    def __post_init__(self) -> None:
        self.cells = [cell.strip() for cell in self.fields]
        while self.cells and not self.cells[-1]:
            self.cells.pop()
        self.types = "".join(map(classify_cell, self.cells))

    def count_cells(self, cell_type: str, indices: list[int]) -> int:
        """Return how many of the cells at `indices` have the type `cell_type`."""
        return sum(self.types[index : index + 1] == cell_type for index in indices)


def classify_cell(cell: str) -> str:
    """Return VALUE, TEXT or MISSING."""
    if not cell or cell in MISSING_MARKERS or RULE_PATTERN.fullmatch(cell):
        return MISSING
    return VALUE if is_value(cell) else TEXT


def detect_dialect(lines: list[str]) -> Dialect:
    """Detect the dialect from the lines that look like data, and the one above them."""
    lines = [line for line in lines if not COMMENT_PATTERN.match(line)]
    blocks = [list(block) for is_empty, block in groupby(lines, str.isspace) if not is_empty]
    if not blocks:
        return Dialect(",")
    # Empty lines set off titles and footnotes, unless they are everywhere.
    if 2 * len(largest_block := max(blocks, key=len)) > sum(map(len, blocks)):
        blocks = [largest_block]
    lines = [line for block in blocks for line in block]
    counts = [len(NUMBER_TOKEN_PATTERN.findall(line[:DIALECT_CHARACTERS])) for line in lines]
    median_count = statistics.median_high(counts)
    indices = [index for index, count in enumerate(counts) if 2 * count >= median_count]
    indices = indices[len(indices) // 2 :] if len(indices) > 2 * DIALECT_LINES else indices
    sample = [lines[index] for index in indices[:DIALECT_LINES]]
    if indices[0]:
        sample.insert(0, lines[indices[0] - 1])
    text = "".join(re.sub(" +", " ", line.strip(" \n")) + "\n" for line in sample)
    delimiters = DELIMITERS.replace(",", "") if _has_only_decimal_commas(sample) else DELIMITERS
    detected = clevercsv.Detector().detect(text[:DIALECT_CHARACTERS], delimiters=delimiters)
    delimiter = (detected and detected.delimiter) or ("\t" if "," in sample[-1] else ",")
    # An apostrophe is a quote only if it comes in pairs.
    is_paired = all(line.count("'") % 2 == 0 for line in lines[indices[0] :])
    quote = "'" if detected and detected.quotechar == "'" and is_paired else '"'
    is_escaped = detected and detected.escapechar == "\\" and '\\"' in text
    return Dialect(delimiter, quote, "\\" if is_escaped else None)


def _has_only_decimal_commas(lines: list[str]) -> bool:
    """Return whether another delimiter splits each line, and leaves commas only in numbers."""
    rows = [re.split(r"[;|\s]+", line.strip()) for line in lines]
    tokens = [token for row in rows for token in row if "," in token.strip(",")]
    is_split = all(len(row) > 1 for row in rows[1:])
    return bool(tokens) and is_split and all(is_value(token.strip('"')) for token in tokens)


def split_records(lines: list[str], dialect: Dialect) -> list[Record]:
    """Split `lines` into records. A comment's fields are those after its marker."""
    records: list[Record] = []
    start = 0
    while start < len(lines):
        if comment := COMMENT_PATTERN.match(lines[start]):
            fields = dialect.split_line(lines[start][comment.end() :].strip(" \t"))
            records.append(Record(fields, start, start + 1, is_comment=True))
        else:
            reader = dialect.create_reader(lines, start)
            records.append(Record(next(reader), start, start + reader.line_num))
        start = records[-1].end
    return records
