"""Finds the header and the data among the titles, comments, units and footnotes of a file."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from islands.data.records import (
    COMMENT_PATTERN,
    TEXT,
    VALUE,
    WHITESPACE,
    Dialect,
    Record,
    split_records,
)
from islands.data.table import MAX_COLUMNS, format_count, normalize_name
from islands.errors import InputError


class Layout:
    """The structure of a table, inferred from the first lines of its file.

    `expected_names` are columns that the caller will ask for, and so evidence of the header.
    `header_line` overrides the inference, as `problem.header_line` does.

    Attributes:
        names: The column names.
        width: The usual number of cells in a row of data.
        value_columns: The indices of the columns that hold mostly values rather than text.
        first_line: The index of the first line below the header and its units.
        records: The rows of data among `lines`.
        notes: What was skipped or assumed, for the user.
    """

    def __init__(
        self,
        lines: list[str],
        dialect: Dialect,
        name: str,
        expected_names: Sequence[str],
        header_line: int | None,
    ) -> None:
        self.dialect, self.notes = dialect, list[str]()
        self._lines, self._name = lines, name
        self._expected_names = set(map(normalize_name, expected_names))
        records = [
            record
            for record in split_records(lines, dialect)
            if record.cells or not record.is_comment
        ]
        body = [record for record in records if record.cells and not record.is_comment]
        if not body:
            raise InputError(f"{name} has no rows of data")
        self._measure_columns(
            [record for record in body if record.start >= (header_line or 0)] or body
        )
        header = self._detect_header(records) if header_line is None else None
        if header_line:
            header = self._get_header(records, header_line)
        # The header, and any rows of units below it.
        self.header_records = [header] if header else []
        if header:
            self.header_records += self._find_units(
                [record for record in body if record.start >= header.end]
            )
            self.first_line = self.header_records[-1].end
        else:
            self.first_line = next(filter(self._has_data, body), body[0]).start
        self.records = [record for record in body if record.start >= self.first_line]
        self.names = self._build_names(header)
        self._check_names()
        table_start = header.start if header else self.first_line
        if skipped_count := sum(
            bool(record.cells) for record in records if record.start < table_start
        ):
            self.notes.insert(0, f"Skipped {format_count(skipped_count, 'line')} above the table.")

    def _measure_columns(self, body: list[Record]) -> None:
        """Set the usual number of cells in a row of data, and which columns hold values."""
        with_values = [record for record in body if VALUE in record.types]
        sample = with_values if 4 * len(with_values) >= len(body) else body
        sample = sample[len(sample) // 2 :] if len(sample) > 40 else sample
        self.width = max(statistics.multimode(len(record.cells) for record in sample))
        if self.width > MAX_COLUMNS:
            raise InputError(
                f"{self._name} has {self.width:,} columns. The limit is {MAX_COLUMNS:,}."
            )
        sample = [record for record in sample if len(record.cells) >= self.width]
        by_column = itertools.islice(
            zip(*(record.types for record in sample), strict=False), self.width
        )
        self.value_columns = [
            index
            for index, types in enumerate(by_column)
            if types.count(VALUE) >= max(types.count(TEXT), 1)
        ]
        sample = list(filter(self._is_pure_data, sample)) or sample
        self._max_width = max(len(record.fields) for record in sample)
        first_cells = [record.cells[0] for record in sample]
        self._has_row_names = len(set(first_cells)) == len(first_cells) and (
            0 not in self.value_columns
            or self._lines[sample[-1].start].lstrip().startswith(self.dialect.quote)
            or _is_counter(first_cells)
        )

    def _count_cells(self, record: Record) -> tuple[int, int]:
        """Return the numbers of values and of texts that `record` has in the value columns."""
        columns = self.value_columns
        return record.count_cells(VALUE, columns), record.count_cells(TEXT, columns)

    def _is_pure_data(self, record: Record) -> bool:
        """Return whether `record` is a row of data without text among its values."""
        value_count, text_count = self._count_cells(record)
        is_wide = len(record.fields) >= self.width
        return is_wide and value_count > 0 and not text_count and not record.is_comment

    def _has_data(self, record: Record) -> bool:
        value_count, text_count = self._count_cells(record)
        return len(record.fields) >= self.width and value_count >= text_count

    def _count_expected(self, record: Record) -> int:
        if not self._expected_names:
            return 0
        cells = [*record.cells, *(cell.lstrip("#%") for cell in record.cells[:1])]
        return len(self._expected_names.intersection(map(normalize_name, cells)))

    def _get_header(self, records: list[Record], header_line: int) -> Record:
        for record in records:
            if record.start == header_line - 1 and record.cells:
                return self._resplit_header(record)
        raise InputError(f"problem.header_line = {header_line}: {self._name} has no names there")

    def _detect_header(self, records: list[Record]) -> Record | None:
        first = self._find_first_data(records)
        above = [self._resplit_header(record) for record in records if record.start < first.start]
        candidates = list(filter(self._can_be_header, above))
        # The first row of values is the header if nothing above it fits, or if it has better names.
        is_only_candidate = all(
            record.is_comment or len(record.cells) < self.width - 1 for record in candidates
        )
        match_count = max(map(self._count_expected, candidates), default=0)
        is_candidate = is_only_candidate or self._count_expected(first) > match_count
        if is_candidate and self._is_header_without_text(first, records):
            return first
        if not candidates:
            return None
        last_empty = max(
            (
                record.start
                for record in above
                if not record.cells and record.start < candidates[-1].start
            ),
            default=-1,
        )

        def rank_candidate(record: Record) -> tuple[int, ...]:
            cell_count = len(record.cells)
            is_narrow = cell_count < self.width - self._has_row_names
            is_wide = cell_count > self._max_width
            return (
                not is_narrow and not (is_wide and self.dialect.delimiter == WHITESPACE),
                not record.is_comment,
                self._count_expected(record),
                not is_wide,
                len(set(record.cells) - {""}),
                record.start > last_empty,
                # A header is the last of the comments, but precedes its units.
                record.start if record.is_comment else -record.start,
            )

        return max(candidates, key=rank_candidate)

    def _find_first_data(self, records: list[Record]) -> Record:
        """Return the first pure row that is not metadata, or a text table's first full row."""
        body = [record for record in records if record.cells and not record.is_comment]
        pure_records = list(filter(self._is_pure_data, body))
        if not pure_records:
            full = [
                record
                for record in body
                if len(record.cells) >= self.width and TEXT in record.types
            ] or body
            return max(
                full[:5],
                key=lambda record: self._count_expected(record) == len(self._expected_names),
            )
        first = pure_records[0]
        match_count = max(
            (self._count_expected(record) for record in body if record.end <= first.start),
            default=0,
        )
        is_complete = False
        for record in body[body.index(first) :]:
            value_count, text_count = self._count_cells(record)
            is_complete |= (
                value_count == len(self.value_columns) and len(record.cells) == self.width
            )
            if value_count or not text_count or len(record.cells) < self.width - 1:
                continue
            count = self._count_expected(record)
            follows_blank_line = not self._lines[record.start - 1].strip(
                f" \n{self.dialect.delimiter}"
            )
            is_metadata = not is_complete or (follows_blank_line and first is body[0])
            if count > match_count or (count == match_count and is_metadata):
                first, match_count = (
                    next(
                        (candidate for candidate in pure_records if candidate.start > record.start),
                        first,
                    ),
                    count,
                )
                is_complete = False
        return first

    def _can_be_header(self, record: Record) -> bool:
        if record.is_comment:
            fits = self.width <= len(record.cells) <= self._max_width
            return fits and "=" not in record.cells and self._is_mostly_text(record)
        if self._count_expected(record):
            return True
        is_filled = 2 * sum(map(bool, record.cells)) >= min(self.width, len(self.value_columns))
        is_wide = len(record.cells) >= self.width - 1
        return is_wide and is_filled and self._is_mostly_text(record)

    def _is_mostly_text(self, record: Record) -> bool:
        value_count, text_count = self._count_cells(record)
        return text_count > value_count or (TEXT in record.types and VALUE not in record.types)

    def _is_header_without_text(self, first: Record, records: list[Record]) -> bool:
        """Return whether `first` is a header, although its cells have the types of the data."""
        below = [
            record for record in records if record.start > first.start and not record.is_comment
        ]
        recurs = [
            any(record.cells[index : index + 1] == [cell] for record in below)
            for index, cell in enumerate(first.cells)
        ]
        names = (
            cell for cell, is_recurring in zip(first.cells, recurs, strict=True) if not is_recurring
        )
        if self._expected_names.intersection(map(normalize_name, names)):
            return True
        if self.value_columns:
            # pandas numbers the columns of an unnamed data frame.
            numbers = first.cells[first.cells[0] == "" :]
            if numbers != list(map(str, range(len(numbers)))) or len(numbers) < 2:
                return False
            if not first.cells[0]:
                return True
            if len(numbers) < 3 or not any(
                "." in cell for record in below for cell in record.cells
            ):
                return False
        elif all(recurs) or 2 * sum(recurs) < len(recurs):
            return not all(recurs)
        raise InputError(
            f"{self._name}: line {first.start + 1}, {', '.join(first.cells):.60}, can be a header "
            f"or data. Set problem.header_line to {first.start + 1}, or to 0 for no header."
        )

    def _resplit_header(self, record: Record) -> Record:
        """Split a candidate header by another rule, if that gives one name for each column."""
        if record.is_comment or self.dialect.delimiter == WHITESPACE:
            for fields in self._list_header_splits(record):
                if len(fields) == self.width:
                    return Record(fields, record.start, record.end, record.is_comment)
        return record

    def _list_header_splits(self, record: Record) -> Iterator[list[str]]:
        line = self._lines[record.start]
        if comment := COMMENT_PATTERN.match(line):
            line = line[comment.end() :]
        line = line.strip()
        has_units = self.dialect.delimiter == WHITESPACE and re.search(r"\S\s+[(\[]", line)
        if not has_units and not any(cell.endswith(",") for cell in record.cells):
            yield record.cells
        if record.is_comment:
            line = re.sub(r"^(?:FIELDS|[A-Za-z ]+:)\s+", "", line)
            yield re.split(r"\s*[,;]\s*", line)
        yield re.split(r"\s*\t\s*|\s{2,}", line)
        # A unit in brackets belongs to the name before it.
        yield re.findall(r"[^\s(\[]+(?:\s*\([^)]*\)|\s*\[[^\]]*\])?", line)

    def _find_units(self, records: list[Record]) -> list[Record]:
        """Return the rows of units, types or dashes with which `records` begin."""

        def is_units(record: Record) -> bool:
            value_count, text_count = self._count_cells(record)
            is_rule = not record.types.strip() and "---" in "".join(record.cells)
            return is_rule or (text_count > value_count and self.width > 1)

        units = list(itertools.takewhile(is_units, records))
        if len(units) == len(records):
            return []
        for record in units:
            self.notes.append(f"Skipped a line below the header: {self._quote_cells(record)}.")
        return units

    def _build_names(self, header: Record | None) -> list[str]:
        if not header:
            width = max(len(record.cells) for record in self.records if self._has_data(record))
            self.notes.append(f"There is no header, so the columns are column1 to column{width}.")
            return [f"column{index + 1}" for index in range(width)]
        names = [self._restore_first_name(header), *header.cells[1:]]
        if len(names) == self.width - 1 and self._has_row_names:
            is_quoted = self._lines[header.start].lstrip().startswith(self.dialect.quote)
            if self.width - 1 in self.value_columns or is_quoted:
                # R writes no name above the row names.
                return ["", *names]
            if self.dialect.delimiter == WHITESPACE or 0 in self.value_columns:
                raise InputError(
                    f"{self._name} has {len(names)} names for {self.width} columns, and either "
                    "the first or the last column can be the unnamed one. Name every column."
                )
        if self.dialect.delimiter == WHITESPACE and len(names) > self._max_width:
            raise InputError(
                f"line {header.start + 1} of {self._name} has {len(names)} names for "
                f"{format_count(self.width, 'column')}. Put quotes around names that hold spaces."
            )
        return names

    def _restore_first_name(self, header: Record) -> str:
        """Return the first name, with a leading # or % only if that is not a comment marker."""
        name = header.cells[0]
        marker = self._lines[header.start].lstrip()[0]
        written = f"{marker} {name}" if header.is_comment else name
        bare = name if header.is_comment else name.removeprefix("#") or name
        for option in (written, bare, bare.removeprefix("%")):
            if normalize_name(option) in self._expected_names:
                return option
        return written if marker == "%" and self.dialect.delimiter != WHITESPACE else bare

    def _check_names(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise InputError(
                f"{self._name} has {len(self.names):,} columns. The limit is {MAX_COLUMNS:,}."
            )
        for name, count in Counter(filter(None, self.names)).items():
            if count > 1:
                raise InputError(f"{self._name} has {count} columns named {name!r}. Rename them.")

    def count_footer_lines(self, lines: list[str]) -> int:
        """Return how many of the file's last `lines` follow the data, and note them."""
        footer = list(
            itertools.takewhile(self._is_footer, split_records(lines, self.dialect)[::-1])
        )
        if notes := [record for record in footer if record.cells and not record.is_comment]:
            skipped = format_count(len(notes), "line")
            self.notes.append(f"Skipped {skipped} below the table: {self._quote_cells(notes[-1])}.")
        return len(lines) - footer[-1].start if footer else 0

    def _is_footer(self, record: Record) -> bool:
        if not record.cells or record.is_comment:
            return True
        is_short = len(record.cells) < self.width
        value_count, text_count = self._count_cells(record)
        if self.dialect.delimiter == WHITESPACE and is_short and self.value_columns:
            return len(record.cells) <= self.value_columns[-1]
        if record.types[0] != TEXT or self.width == 1:
            return False
        if not text_count:
            return len(record.cells) == 1
        return text_count > value_count or is_short or len(record.cells) > len(self.names)

    def _quote_cells(self, record: Record) -> str:
        return repr(f"{self.dialect.delimiter.join(record.cells):.60}")


def _is_counter(cells: list[str]) -> bool:
    """Return whether `cells` are increasing integers, as the row names of R and pandas are."""
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    steps = [second - first for first, second in itertools.pairwise(map(int, cells))]
    return not steps or (min(steps) > 0 and statistics.median_low(steps) == 1)
