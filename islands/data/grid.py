"""Parses grids of sites: one character per site, or one field per site as in a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from islands.errors import InputError
from islands.picture import MAX_SITE_VALUE, SITE_SYMBOLS, Sites

NUMBER_PATTERN = re.compile(r"[-+]?[0-9]{1,20}(?:[.,][0-9]{0,30})?(?:e[-+]?[0-9]{1,3})?")
SPREADSHEET_ERROR_PATTERN = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# Fields that are not numbers, in lower case, and their site values.
KEYWORD_VALUES = {"": 0, ".": 0, "na": 0, "nan": 0, "false": 0, "true": 1}
# Fewer consecutive numbers than this are not taken for row or column labels.
MIN_LABEL_COUNT = 3


class Alphabet(NamedTuple):
    """The characters of a grid, and the advice that its errors give."""

    values: Mapping[str, int]
    character_advice: str
    length_advice: str = 'Fill short rows with ".".'


COLOUR_ALPHABET = Alphabet(
    {"0": 0} | {symbol: value for value, symbol in enumerate(SITE_SYMBOLS)},
    f'Use "." or 0 for empty and 1 to {MAX_SITE_VALUE} for colours, and start a comment with "#".',
)

# A line number, and the characters or fields of that line.
Row = tuple[int, Sequence[str]]


def check_side_length(side: int, name: str, max_side: int) -> None:
    """Raise InputError if a grid's row or column count is over the limit."""
    if side > max_side:
        raise InputError(f"{name} is over the limit of {max_side} sites a side")


def convert_rows(rows: Sequence[Row], alphabet: Alphabet, name: str, max_side: int) -> Sites:
    """Look up each character or field. Raise InputError for unknown ones and for ragged rows."""
    column_count = len(rows[0][1]) if rows else 0
    check_side_length(max(len(rows), column_count), name, max_side)
    sites = np.zeros((len(rows), column_count), np.uint8)
    for row_index, (line_number, symbols) in enumerate(rows):
        try:
            values = [alphabet.values[symbol] for symbol in symbols]
        except KeyError as error:
            raise InputError(
                f"{name}, line {line_number}: {error.args[0][:40]!r} is not a site. "
                f"{alphabet.character_advice}"
            ) from None
        if len(values) != column_count:
            raise InputError(
                f"{name}, line {line_number}: this row has {len(values)} sites, but the first has "
                f"{column_count}. {alphabet.length_advice}"
            )
        sites[row_index] = values
    return sites


@dataclass
class GridParser:
    """Parses one grid of colour numbers. Afterwards, `notes` lists what was not read as sites."""

    name: str
    max_side: int
    # Whether the first row and the first column hold labels. None: detect it, or reject.
    has_header: bool | None = None
    has_index: bool | None = None
    notes: list[str] = field(default_factory=list)

    def parse_text(self, text: str) -> Sites:
        """Parse characters, or fields separated by commas, semicolons, tabs or spaces."""
        lines = self._select_lines(text)
        # `records.detect_dialect` does not apply: a grid may have no delimiter at all.
        for delimiter in "\t;,":
            if 2 * sum(delimiter in line for _, line in lines) > len(lines):
                return self._parse_fields(
                    [(number, _split_fields(line, delimiter)) for number, line in lines]
                )
        lines = [(number, line) for number, line in lines if line.strip()]
        self._check_indentation(lines)
        if 2 * sum(len(line.split()) > 1 for _, line in lines) > len(lines):
            return self._parse_fields(
                [(number, [token.strip('"') for token in line.split()]) for number, line in lines]
            )
        rows: list[Row] = [(number, line.strip().strip('"')) for number, line in lines]
        return self._convert_sites(rows[bool(self.has_header) :], bool(self.has_index))

    def parse_workbook(self, data: bytes) -> Sites:
        """Parse the first worksheet of an xlsx file that holds values."""
        from islands.data.workbook import convert_worksheets

        sheets = convert_worksheets(data, self.name, None)
        if not sheets:
            raise InputError(f"{self.name} holds no values. Fill colours are not read.")
        title = next(iter(sheets))
        if len(sheets) > 1:
            self.notes.append(f"Read {title!r}, the first of {len(sheets)} worksheets.")
        lines = self._select_lines(sheets[title].decode(), keeps_blank_lines=True)
        rows = [(number, _split_fields(line, ",")) for number, line in lines]
        column_count = max((len(fields) for _, fields in rows), default=0)
        check_side_length(column_count // 2, self.name, self.max_side)
        return self._parse_fields(
            [(number, fields + [""] * (column_count - len(fields))) for number, fields in rows]
        )

    def _select_lines(self, text: str, keeps_blank_lines: bool = False) -> list[tuple[int, str]]:
        """Return the numbered lines that are not comments."""
        numbered_lines = (
            (line_number, line)
            for line_number, line in enumerate(text.splitlines(), 1)
            if (keeps_blank_lines or line.strip(" \xa0")) and not _is_comment(line)
        )
        # Labels and padding do not count as sites, so this only bounds the work.
        lines = list(islice(numbered_lines, 2 * self.max_side + 1))
        check_side_length((len(lines) + 1) // 2, self.name, self.max_side)
        for line_number, line in lines:
            if len(line) > 64 * self.max_side:
                raise InputError(
                    f"{self.name}, line {line_number} is over the limit of {self.max_side} sites"
                )
        return lines

    def _check_indentation(self, lines: list[tuple[int, str]]) -> None:
        """Reject a drawing whose empty sites are spaces, since spaces are read as separators."""
        if any(re.search("[^1-9\\s]", line) for _, line in lines):
            return
        indents = [len(line) - len(line.lstrip()) for _, line in lines]
        for (line_number, _), indent in zip(lines, indents, strict=True):
            if indent != indents[0]:
                raise InputError(
                    f"{self.name}, line {line_number}: this row is indented differently from the "
                    'first, but a space is not a site. Use "." for empty sites.'
                )

    def _parse_fields(self, rows: list[Row]) -> Sites:
        filled_rows = [(number, fields) for number, fields in rows if any(fields)]
        if not any(any(fields[1:]) for _, fields in filled_rows) and any(
            _normalize_field(fields[0]) not in COLOUR_ALPHABET.values for _, fields in filled_rows
        ):
            # A character grid in the first column of a sheet.
            return self._convert_sites([(number, fields[0]) for number, fields in filled_rows])
        rows = self._remove_padding(rows)
        has_header, has_index = self._find_labels(rows) if rows else (False, False)
        if has_header and self.has_header is None:
            self.notes.append(f"Skipped line {rows[0][0]}, which holds column labels.")
        if has_index and self.has_index is None:
            self.notes.append("Skipped the first column, which holds row labels.")
        rows = [(number, list(map(_normalize_field, fields))) for number, fields in rows]
        return self._convert_sites(rows[has_header:], has_index)

    def _convert_sites(self, rows: list[Row], has_index: bool = False) -> Sites:
        if not rows:
            raise InputError(f"{self.name} holds no picture")
        rows = [(number, symbols[has_index:]) for number, symbols in rows]
        return convert_rows(rows, COLOUR_ALPHABET, self.name, self.max_side)

    def _remove_padding(self, rows: list[Row]) -> list[Row]:
        """Remove blank rows and columns from a grid that writes its empty sites as 0 or "."."""
        columns = sorted({index for _, row in rows for index, text in enumerate(row) if text})
        trimmed: list[Row] = [
            (number, [row[index] for index in columns if index < len(row)])
            for number, row in rows
            if any(row)
        ]
        # The corner between column labels and row labels may be blank.
        has_blanks = any("" in row[index == 0 :] for index, (_, row) in enumerate(trimmed))
        site_fields = {text for _, row in trimmed if not _is_sequence(row) for text in row}
        if has_blanks or trimmed == rows or "0" not in map(_normalize_field, site_fields - {""}):
            return rows
        self.notes.append("Skipped blank rows or columns, since empty sites are written out.")
        return trimmed

    def _find_labels(self, rows: list[Row]) -> tuple[bool, bool]:
        """Return whether the first row, and whether the first column, holds labels."""
        first_row, *other_rows = (fields for _, fields in rows)
        has_header, has_index = self.has_header, self.has_index
        column_count = Counter(map(len, other_rows or [first_row])).most_common(1)[0][0]
        # R omits the field above the row labels, and pandas leaves it blank or names it.
        if len(first_row) == column_count - 1:
            first_row = ["", *first_row]
        corner, column_labels = first_row[0], first_row[1:]
        row_labels = [fields[0] for fields in other_rows]
        has_corner = not corner or _is_name(corner)
        if (
            has_corner
            and _is_label_list(column_labels)
            and _is_label_list(row_labels)
            and (not corner or _is_sequence(column_labels) or not _is_sequence(row_labels))
            and False not in (has_header, has_index)
        ):
            return True, True
        if has_header is None:
            header = column_labels if has_index or not corner else first_row
            others = [fields[len(first_row) - len(header) :] for fields in other_rows]
            has_header = self._detect_labels(header, others, "header")
        if has_index is None:
            first_site_row = has_header or not corner
            body = [fields for _, fields in rows[first_site_row:] if len(fields) == column_count]
            first_column, *other_columns = zip(*body, strict=True) if body else [()]
            has_index = (has_header and not corner) or self._detect_labels(
                first_column, other_columns, "index"
            )
        return has_header, has_index

    def _detect_labels(
        self, fields: Sequence[str], others: Sequence[Sequence[str]], key: str
    ) -> bool:
        """Return whether a first row or column holds labels. Raise InputError if it is unclear."""
        if len(fields) < MIN_LABEL_COUNT and _is_sequence(fields):
            return False
        if not _is_label_list(fields) or fields in others:
            return False
        if any(_normalize_field(text) not in COLOUR_ALPHABET.values for text in fields):
            return True
        if _parse_integer(fields[0]) not in (0, 1) or _parse_integer(fields[-1]) == 0:
            return False
        raise InputError(
            f"{self.name}: the first {'row' if key == 'header' else 'column'} counts from "
            f"{fields[0]} to {fields[-1]}, so it may hold labels or sites. Set problem.{key} = "
            "true to skip it, or false to keep it."
        )


def _is_comment(line: str) -> bool:
    """A drawing made of "#" and a row that starts with "#N/A" are errors, and not comments."""
    text = line.lstrip(' "')
    if SPREADSHEET_ERROR_PATTERN.match(text):
        return False
    is_drawing = not re.search(r'[^#.,;"\s]', text) and len(re.findall("[#.]", text)) > 1
    return (text.startswith("#") and not is_drawing) or text.lower().startswith("sep=")


def _split_fields(line: str, delimiter: str) -> list[str]:
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [text.strip() for text in fields]


@lru_cache(maxsize=4096)
def _parse_integer(text: str) -> int | None:
    if (
        NUMBER_PATTERN.fullmatch(text.lower())
        and (number := float(text.replace(",", "."))).is_integer()
    ):
        return int(number)
    return None


@lru_cache(maxsize=4096)
def _normalize_field(text: str) -> str:
    """Return the digit for any spelling of a site value, such as "1.0". Other text is unchanged."""
    value = KEYWORD_VALUES.get(text.lower(), _parse_integer(text))
    # "01" and "000" are runs of sites rather than numbers.
    is_site = value is not None and 0 <= value <= MAX_SITE_VALUE and not re.match("0[0-9]", text)
    return str(value) if is_site else text


def _is_name(text: str) -> bool:
    return any(map(str.isalpha, text)) and _normalize_field(text) == text


def _is_sequence(fields: Sequence[str]) -> bool:
    """Whether the fields are at least two integers that ascend or descend by 1."""
    numbers = [number for number in map(_parse_integer, fields) if number is not None]
    return len(numbers) == len(fields) and set(np.diff(numbers).tolist()) in ({1}, {-1})


def _is_label_list(fields: Sequence[str]) -> bool:
    are_names = len(set(fields)) == len(fields) > 1 and all(map(_is_name, fields))
    return are_names or _is_sequence(fields)
