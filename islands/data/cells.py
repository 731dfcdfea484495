"""Parses the cells of a table, and infers the type of each column."""

import math
import re
import unicodedata

import numpy as np
import pandas as pd

from islands.data.dates import DATE_PATTERN, parse_dates
from islands.data.table import Column, Table

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
DASHES = frozenset(("-", "--", "---", "−", "–", "—"))
MISSING_MARKERS = DASHES | {
    *("?", ".", "NA", "na", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "-nan", "NaT"),
    *("NULL", "null", *SPREADSHEET_ERRORS),
}
BOOLEANS = {"true": 1.0, "false": 0.0}
PLAIN_NUMBER_PATTERN = re.compile(r"-?\d+(?:[.,]\d+)?")
INFINITY_PATTERN = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
SIGN_PATTERN = re.compile(r"[-−–+±/()]*[+±][-−–+±/()]*")
# A column is numeric if this fraction of its values are numbers.
MIN_NUMERIC_FRACTION = 0.8
# So is one with this many distinct numbers, if it has under half as many distinct texts.
MIN_DISTINCT_NUMBERS = 5


def _compile_number_pattern(decimal: str) -> re.Pattern[str]:
    separator = "['\u2019 \u00a0\u202f" + {".": ",", ",": "."}[decimal] + "]"
    return re.compile(
        rf"""(?P<bracket>\()? [$€£¥]?\s*+ (?P<sign>[-−–+])? \s*+[$€£¥]?\s*+
        (?P<mantissa>
            (?: \d++ | [1-9]\d{{0,2}} (?:{separator}\d{{2,3}})* {separator}\d{{3}} )
                (?:[{decimal}]\d*)?
            | [{decimal}]\d+ )
        # Fortran writes D or Q, and omits the letter before an exponent of three digits.
        (?P<exponent> [eE][-−+]?\d+ | [dDqQ][-+]\d+ | (?<=[{decimal}]\d)[dD]\d+
            | (?<=\d{{4}})[-+][1-3]\d\d )?
        \s*+ (?P<percent>%)? [$€£¥]? (?(bracket)\))""",
        re.VERBOSE,
    )


NUMBER_PATTERNS = {mark: _compile_number_pattern(mark) for mark in ".,"}
FULLWIDTH_TRANSLATION = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))}
MANTISSA_TRANSLATIONS = {
    mark: str.maketrans(mark, ".", ".,'\u2019 \u00a0\u202f".replace(mark, "")) for mark in ".,"
}


def parse_number(text: str, decimal: str) -> float:
    """Read what a program or spreadsheet prints: 1.5D+03, 1,200.50, $3, (4.5), 12% or TRUE.

    Returns NaN if `text` is not a finite number with the decimal mark `decimal`.
    """
    if not text.isascii():
        text = text.translate(FULLWIDTH_TRANSLATION)
    if text.endswith("-") and decimal in text:
        text = f"-{text[:-1]}"
    if not (match := NUMBER_PATTERNS[decimal].fullmatch(text)):
        return BOOLEANS.get(text.lower(), math.nan)
    bracket, sign, mantissa, exponent, percent = match.groups("")
    if exponent[:1] in ("-", "+") and decimal not in mantissa:
        return math.nan
    exponent = exponent.lstrip("eEdDqQ").replace("−", "-") or "0"
    number = float(f"{mantissa.translate(MANTISSA_TRANSLATIONS[decimal])}e{exponent}")
    if percent:
        number /= 100
    is_negative = sign != "+" if sign else bool(bracket)
    return math.nan if math.isinf(number) else -number if is_negative else number


def is_value(text: str) -> bool:
    """Return whether `text` is a number with either decimal mark, a Boolean or a date."""
    if PLAIN_NUMBER_PATTERN.fullmatch(text) or text.lower() in BOOLEANS:
        return True
    patterns = *NUMBER_PATTERNS.values(), DATE_PATTERN, INFINITY_PATTERN
    return any(pattern.fullmatch(text) for pattern in patterns)


def fill_column(column: Column, start: int, cells: "pd.Series", decimal: str) -> None:
    """Write `cells` into `column` from the row `start`."""
    numbers = column.numbers[start : start + len(cells)]
    if cells.dtype.kind in "fiub":
        numbers[:] = cells.to_numpy(float, na_value=np.nan)
        if len(rows := np.flatnonzero(np.isinf(numbers))):
            column.set_texts(start + rows, ("inf", "-inf"), (numbers[rows] < 0).astype(np.intp))
            numbers[rows] = np.nan
        return
    indices, distinct = pd.factorize(cells)
    texts = [unicodedata.normalize("NFC", str(cell).strip()) for cell in distinct.tolist()]
    # An empty cell has the index -1.
    texts.append("")
    values = np.array([parse_number(text, decimal) for text in texts])
    numbers[:] = values[indices]
    text_array = np.array(texts, object)
    is_text = np.isnan(values) & (text_array != "")
    if len(rows := np.flatnonzero(is_text[indices])):
        column.set_texts(start + rows, text_array[is_text], (np.cumsum(is_text) - 1)[indices[rows]])


def infer_column_types(table: Table, date_order: str | None = None) -> None:
    """Set `is_numeric`, `missing_markers` and `days` of each column."""
    for column in table.columns:
        if column.codes is not None:
            _infer_text_type(column, column.codes)
        parse_dates(column, date_order, table.name)


def _infer_text_type(column: Column, codes: np.ndarray) -> None:
    counts = np.bincount(codes + 1, minlength=len(column.texts) + 1)[1:]
    markers = {
        marker
        for marker in MISSING_MARKERS
        if marker in column.texts and counts[column.texts[marker]]
    }
    counts[[column.texts[marker] for marker in markers]] = 0
    numbers = column.numbers[~np.isnan(column.numbers)]
    distinct_texts, distinct_numbers = int(np.count_nonzero(counts)), len(np.unique(numbers))
    column.is_numeric = not distinct_texts or bool(
        (
            distinct_numbers > 1
            and len(numbers) >= MIN_NUMERIC_FRACTION * (len(numbers) + counts.sum())
        )
        or distinct_numbers >= max(MIN_DISTINCT_NUMBERS, 2 * distinct_texts + 1)
    )
    if distinct_texts == len(markers) == 1 and not distinct_numbers:
        # As in a genotype of "wt" or "null": with one other value, the marker is a category.
        markers = set()
    elif markers & DASHES and any(map(SIGN_PATTERN.fullmatch, column.texts)):
        markers -= DASHES
    column.missing_markers = frozenset(markers)
