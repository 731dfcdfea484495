"""A user's table: named columns whose cells are numbers, text or empty."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from islands.errors import InputError, build_unknown_name_error

Floats = NDArray[np.float64]
RowIndices = NDArray[np.intp]
Mask = NDArray[np.bool_]

MAX_COLUMNS = 10_000
NOT_TEXT = -1


@dataclass
class Column:
    """One column. Numbers and texts are held separately, since a column may contain both."""

    name: str
    # NaN where a cell is text or empty.
    numbers: Floats
    # For each cell, the code of its text, or NOT_TEXT. None if the column has no text.
    codes: NDArray[np.int32] | None = None
    # The code of each distinct text. Codes count from 0, in the order of insertion.
    texts: dict[str, int] = field(default_factory=dict)
    # Whether the column holds a quantity, in which case its texts are missing values.
    is_numeric: bool = True
    # The texts that stand for a missing value in this column, such as "NA".
    missing_markers: frozenset[str] = frozenset()
    # In a column of dates, the days since 1970-01-01 UTC. NaN where a cell is no date.
    days: Floats | None = None
    # Why the column cannot be interpreted. It is raised only if the column is used.
    error: str = ""

    def set_texts(self, rows: RowIndices, texts: Iterable[str], indices: RowIndices) -> None:
        """Set the cell `rows[i]` to `texts[indices[i]]`."""
        if self.codes is None:
            self.codes = np.full(len(self.numbers), NOT_TEXT, np.int32)
        code_by_text = self.texts
        codes = np.fromiter(
            (code_by_text.setdefault(text, len(code_by_text)) for text in texts), np.int32
        )
        self.codes[rows] = codes[indices]

    @property
    def is_text(self) -> Mask:
        return np.zeros(len(self.numbers), bool) if self.codes is None else self.codes != NOT_TEXT

    @property
    def is_empty(self) -> Mask:
        return np.isnan(self.numbers) & ~self.is_text

    @property
    def is_categorical(self) -> bool:
        return not self.is_numeric and self.days is None

    @property
    def is_missing(self) -> Mask:
        """Whether each cell lacks a value of the column's type."""
        if not self.is_categorical:
            return np.isnan(self.get_quantities())
        return self.is_empty | self.match_texts(self.missing_markers)

    def get_quantities(self) -> Floats:
        """Return the days of a column of dates, and otherwise the numbers."""
        if self.error:
            raise InputError(self.error)
        return self.numbers if self.days is None else self.days

    def get_text(self, row: int) -> str:
        """Return the text of a cell, or "" if it is a number or empty."""
        code = NOT_TEXT if self.codes is None else self.codes[row]
        return "" if code == NOT_TEXT else list(self.texts)[code]

    def select_rows(self, rows: RowIndices | slice) -> "Column":
        """Return a column of the cells in `rows`, which shares `texts` with this one."""
        codes = None if self.codes is None else self.codes[rows]
        days = None if self.days is None else self.days[rows]
        return replace(self, numbers=self.numbers[rows], codes=codes, days=days)

    def match_texts(self, texts: Iterable[str]) -> Mask:
        """Return which cells hold any of `texts`."""
        codes = [self.texts[text] for text in texts if text in self.texts]
        if self.codes is None or not codes:
            return np.zeros(len(self.numbers), bool)
        return np.isin(self.codes, codes)

    def match_label(self, label: str) -> Mask:
        """Return which cells hold `label`, which is a text, a number, or "" for an empty cell."""
        if not label:
            return self.is_empty
        if label in self.texts:
            return np.equal(self.codes, self.texts[label])  # type: ignore[arg-type]
        try:
            return np.equal(self.numbers, float(label))
        except ValueError:
            return np.zeros(len(self.numbers), bool)

    def encode_labels(self, rows: RowIndices) -> RowIndices:
        """Return an integer for each of `rows`, which is equal exactly where the cells are."""
        if self.codes is None:
            return np.unique(self.numbers[rows], return_inverse=True)[1]
        codes = self.codes[rows].astype(np.intp)
        not_text = codes == NOT_TEXT
        numbers = self.numbers[rows][not_text]
        codes[not_text] = len(self.texts) + np.unique(numbers, return_inverse=True)[1]
        return codes

    def list_labels(self, rows: RowIndices | Mask, max_count: int) -> list[str] | None:
        """Return the distinct values of `rows`, sorted, or None if they exceed `max_count`."""
        numbers = self.numbers[rows]
        numbers = np.unique(numbers[~np.isnan(numbers)]) + 0.0
        codes = np.empty(0, int) if self.codes is None else np.unique(self.codes[rows])
        codes = codes[codes != NOT_TEXT]
        if len(numbers) + len(codes) > max_count:
            return None
        texts = list(self.texts)
        number_labels = [repr(number).removesuffix(".0") for number in numbers.tolist()]
        return number_labels + sorted(texts[code] for code in codes)


@dataclass
class Table:
    """Columns of equal length. `name` identifies the file in messages."""

    name: str
    columns: list[Column]
    # What the reader skipped or assumed. Show them to the user.
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0].numbers)

    def get_column(self, name: str) -> Column:
        """Return the column that `match_name` finds, or raise InputError."""
        columns = {column.name: column for column in self.columns}
        if (found := match_name(name, columns)) is not None:
            return columns[found]
        # Published names are often long, and users type a part of them.
        containing = [other for other in columns if normalize_name(name) in normalize_name(other)]
        if len(containing) == 1:
            raise InputError(
                f"unknown column {name!r} in {self.name}. Did you mean {containing[0]!r}?"
            )
        raise build_unknown_name_error("column", name, columns, self.name)

    def clear_rows(self, rows: RowIndices) -> None:
        """Make `rows` empty. They stay in the table, so that the others keep their indices."""
        for column in self.columns:
            column.numbers[rows] = np.nan
            if column.codes is not None:
                column.codes[rows] = NOT_TEXT


def find_filled_rows(columns: list[Column]) -> RowIndices:
    """Return the rows in which any of `columns` is not empty."""
    is_filled = np.zeros(len(columns[0].numbers), bool)
    for column in columns:
        is_filled |= ~column.is_empty
    return np.flatnonzero(is_filled)


def normalize_name(name: str) -> str:
    """Remove differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_name(name: str, names: Iterable[str]) -> str | None:
    """Return `name` if it is among `names`, or else the only one with its normalized form."""
    names, normalized = list(names), normalize_name(name)
    if name in names:
        return name
    matches = [other for other in names if normalize_name(other) == normalized]
    return matches[0] if len(matches) == 1 else None


def format_count(count: int | np.integer, noun: str) -> str:
    """Return text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"
