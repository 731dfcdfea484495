"""Version 1's table: columns whose cells are numbers, text or missing."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from islands.errors import build_unknown_name_error

Floats = NDArray[np.float64]
RowIndices = NDArray[np.intp]

NOT_TEXT, MAX_TEXTS = -1, 1000


class Column:
    """`numbers` is NaN where a cell is text or missing. `codes` indexes `texts`."""

    def __init__(self, name: str, numbers: Floats) -> None:
        self.name, self.numbers = name, numbers
        self.codes = np.full(len(numbers), NOT_TEXT, np.int16)
        self.texts: dict[str, int] = {}

    def set_texts(self, rows: RowIndices, texts: Iterable[str]) -> None:
        for row, text in zip(rows, texts, strict=True):
            if len(self.texts) < MAX_TEXTS:
                self.texts.setdefault(text, len(self.texts))
            self.codes[row] = self.texts.get(text, MAX_TEXTS)

    @property
    def is_empty(self) -> NDArray[np.bool_]:
        return np.isnan(self.numbers) & (self.codes == NOT_TEXT)

    @property
    def is_numeric(self) -> bool:
        number_count = np.count_nonzero(~np.isnan(self.numbers))
        return bool(number_count >= 0.8 * np.count_nonzero(~self.is_empty))

    @property
    def is_missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.numbers) if self.is_numeric else self.is_empty

    def match_label(self, label: str) -> NDArray[np.bool_]:
        if label in self.texts:
            return np.equal(self.codes, self.texts[label])
        try:
            return np.equal(self.numbers, float(label))
        except ValueError:
            return np.zeros(len(self.numbers), bool)

    def list_labels(self, mask: NDArray[np.bool_], max_count: int) -> list[str] | None:
        """Return the distinct values of the masked rows, or None if they exceed `max_count`."""
        numbers = np.unique(self.numbers[mask & ~np.isnan(self.numbers)]).tolist()
        codes = set(np.unique(self.codes[mask]).tolist()) - {NOT_TEXT}
        if len(numbers) + len(codes) > max_count or MAX_TEXTS in codes:
            return None
        texts = sorted(text for text, code in self.texts.items() if code in codes)
        return [repr(number).removesuffix(".0") for number in numbers] + texts


@dataclass
class Table:
    """Columns of equal length, and notes for the user on what the reader skipped."""

    name: str
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0].numbers)

    def find_column(self, name: str) -> Column:
        """Return the column with this name, ignoring case and spacing, or raise InputError."""
        columns = {column.name: column for column in self.columns}
        if found := _match_name(name, columns):
            return columns[found]
        raise build_unknown_name_error("column", name, columns, self.name)

    def read_variable(self, name: str, label: str | None, labels: Sequence[str]) -> Floats:
        """Return a column's numbers, or the indicator of `label`. NaN where a cell is neither."""
        column = self.find_column(name)
        if label is None:
            return column.numbers
        values = np.full(len(self), np.nan)
        for text in {*column.texts, *labels}:
            if found := _match_name(text, labels):
                values[column.match_label(text)] = found == label
        return values


def normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _match_name(name: str, names: Iterable[str]) -> str | None:
    similar = [other for other in names if normalize_name(other) == normalize_name(name)]
    return name if name in similar else similar[0] if len(similar) == 1 else None


def format_count(count: Any, noun: str) -> str:
    """Return text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"
