"""Finds the rows of a table that summarize other rows, such as totals and means.

A label is not enough, since "max", "SD" and "average" are also categories. So the numbers are
compared with the statistic that the label names.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from typing import Any

import numpy as np

from islands.data.table import (
    Column,
    Floats,
    Mask,
    RowIndices,
    Table,
    find_filled_rows,
    format_count,
)
from islands.errors import InputError

Statistic = Callable[[Floats], Any]

DEVIATIONS: tuple[Statistic, ...] = (partial(np.std, ddof=1), np.std)
# For each kind of summary, the pattern of its label and the statistics that it may mean.
SUMMARIES: dict[str, tuple[str, tuple[Statistic, ...]]] = {
    "total": (r"(?:sub)?totals?|sum|summe|gesamt|somme|suma|totale|合计|合計|итого", (np.sum,)),
    "mean": (
        r"means?|averages?|avg|ave|mittel(?:wert)?|durchschnitt|moyenne|media|média|promedio"
        r"|平均值?|среднее|overall|all",
        (np.mean, np.sum),
    ),
    "median": (r"median[ae]?|médiane", (np.median,)),
    "deviation": (
        r"s\.?d\.?|std|st\.? ?dev\w*|std\.? ?dev\w*|deviation|stabw|standardabweichung|écart.type",
        DEVIATIONS,
    ),
    "variance": (r"var|variance", (partial(np.var, ddof=1), np.var)),
    "error": (
        r"s\.?e\.?m?\.?|stderr|standard error",
        (lambda values: np.std(values, ddof=1) / np.sqrt(len(values)),),
    ),
    "minimum": (r"min|minimum", (np.min,)),
    "maximum": (r"max|maximum", (np.max,)),
    "count": (r"n|count", (len,)),
    "other": (r"range|c\.?v\.?|rsd|ci|iqr|q[13]|quartile|mode|skew\w*|kurtosis|\d\d ?%", ()),
}
LABEL_PATTERN = re.compile(
    r"(?<![^\W_])(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, (pattern, _) in SUMMARIES.items())
    + r")(?![^\W_])",
    re.IGNORECASE,
)
# Rows with these statistics equal data by chance, so they count only at the ends of a table.
COINCIDENTAL_KINDS = ("minimum", "maximum", "count", "median")
MAX_LABEL_LENGTH = 40
# A label is judged by this many of its rows.
CHECKED_ROW_COUNT = 5
MAX_UNLABELLED_ROWS, MAX_CHECKED_COLUMNS = 6, 50


def clear_summary_rows(table: Table) -> None:
    """Clear the summary rows of `table`, and note them. Rejects one that cannot be verified."""
    for column in table.columns:
        if column.texts:
            _restore_quartile_labels(column)
            _clear_labelled_rows(table, column)
    _clear_unlabelled_rows(table)


def _restore_quartile_labels(column: Column) -> None:
    """pandas' `describe` labels three rows 25%, 50% and 75%, which were read as numbers."""
    for row in np.flatnonzero(column.match_texts(["min"]))[-1:]:
        if column.numbers[row + 1 : row + 4].tolist() == [0.25, 0.5, 0.75]:
            column.numbers[row + 1 : row + 4] = np.nan
            column.set_texts(row + np.arange(1, 4), ("25%", "50%", "75%"), np.arange(3))


def _clear_labelled_rows(table: Table, column: Column) -> None:
    # Identifiers such as "s123" differ only in their last digits, so they share one search.
    search_label = cache(LABEL_PATTERN.search)
    kinds = {
        text: str(match.lastgroup)
        for text in column.texts
        if len(text) <= MAX_LABEL_LENGTH and not (text[0].isdigit() and text[-1].isdigit())
        if (match := search_label(_replace_serial_number(text)))
    }
    if not kinds or column.codes is None:
        return
    filled = find_filled_rows(table.columns)
    is_candidate = column.match_texts(kinds)[filled]
    if is_candidate.all():
        return
    is_summary = np.zeros(len(filled), bool)
    codes, texts = column.codes[filled], list(column.texts)
    positions_by_label: dict[str, list[int]] = {}
    candidates = np.flatnonzero(is_candidate)
    for position, code in zip(candidates.tolist(), codes[candidates].tolist(), strict=True):
        positions_by_label.setdefault(texts[code], []).append(position)
    verifier = _SummaryVerifier(table, filled, is_candidate)
    for label, positions in positions_by_label.items():
        checked = positions[:CHECKED_ROW_COUNT]
        if all(verifier.verify_row(position, kinds[label]) for position in checked):
            is_summary[positions] = True
    for label, positions in positions_by_label.items():
        # Statistics such as a confidence interval are not verified, but follow one that is.
        if positions[0] and is_summary[np.subtract(positions, 1)].all():
            is_summary[positions] = True
        elif len(positions) == 1 and positions[0] >= verifier.data_end:
            is_summary[positions] |= _is_trailing_summary(
                table, column, label, kinds[label], is_summary[positions[0]]
            )
    if len(rows := filled[is_summary]):
        labels = [
            label for label, positions in positions_by_label.items() if is_summary[positions[0]]
        ]
        table.clear_rows(rows)
        table.notes.append(
            f"Skipped {format_count(len(rows), 'summary row')}: {', '.join(map(repr, labels[:8]))}."
        )


def _replace_serial_number(text: str) -> str:
    return text.rstrip("0123456789") + "0" if len(text) > 2 and text[-1].isdigit() else text


def _is_trailing_summary(
    table: Table, column: Column, label: str, kind: str, is_verified: bool
) -> bool:
    """Return whether a row below the data, whose label occurs nowhere else, is a summary."""
    bare_label = re.sub(r"(?i)^grand |:$", "", label)
    if is_verified or 2 * np.count_nonzero(~np.isnan(column.numbers)) > len(table):
        return True
    if kind not in ("total", "mean", "median") or not LABEL_PATTERN.fullmatch(bare_label):
        return False
    if kind != "total":
        raise InputError(
            f"{table.name} ends with a row labelled {label!r}, but its numbers are not the {kind} "
            "of the rows above. Remove it if it is a summary, and otherwise change its label."
        )
    return True


class _SummaryVerifier:
    """Compares rows with statistics. A position is an index into `rows`."""

    def __init__(self, table: Table, rows: RowIndices, is_candidate: Mask) -> None:
        self.columns, self.rows = table.columns, rows
        self.data, self.candidates = np.flatnonzero(~is_candidate), np.flatnonzero(is_candidate)
        self.data_start, self.data_end = self.data[0], self.data[-1] + 1

    def verify_row(self, position: int, kind: str) -> bool:
        """Return whether a row's numbers are the statistic `kind` of other rows."""
        is_outside = not self.data_start < position < self.data_end
        if kind in COINCIDENTAL_KINDS and not is_outside:
            return False
        # A subtotal summarizes the rows since the previous candidate.
        end = np.searchsorted(self.data, position)
        previous = np.searchsorted(self.candidates, self.data[end - 1]) if end else 0
        start = np.searchsorted(self.data, self.candidates[previous - 1]) if previous else 0
        references = [self.data[start:end]]
        if is_outside and len(references[0]) < len(self.data):
            references += [self.data, np.arange(position)]
        min_fraction = 1 if kind in COINCIDENTAL_KINDS else 0.5
        for reference in references:
            for statistic in SUMMARIES[kind][1]:
                matches = _match_cells(
                    self.columns, self.rows[position], self.rows[reference], statistic
                )
                if matches and np.mean(matches) >= min_fraction:
                    return True
        return False


def _match_cells(
    columns: list[Column], row: int, reference: RowIndices, statistic: Statistic
) -> list[bool]:
    """Return for each number of `row` whether it is the rounded `statistic` of `reference`."""
    matches = []
    for column in columns:
        if not np.isnan(number := float(column.numbers[row])):
            matches.append(_match_number(number, _select_numbers(column, reference), statistic))
    return matches


def _select_numbers(column: Column, rows: RowIndices | slice) -> Floats:
    numbers = column.numbers[rows]
    return numbers[~is_nan] if (is_nan := np.isnan(numbers)).any() else numbers


def _match_number(number: float, values: Floats, statistic: Statistic) -> bool:
    tolerance = 0.51 * 10.0 ** min(_split_digits(number)[1], 0) + 1e-9 * abs(number)
    with np.errstate(all="ignore"):
        return bool(len(values) > 1 and abs(statistic(values) - number) <= tolerance)


def _split_digits(number: float) -> tuple[int, int]:
    """Return the count of significant digits, and the exponent of the last one."""
    _, digits, exponent = Decimal(repr(number)).normalize().as_tuple()
    return len(digits), int(exponent)


def _clear_unlabelled_rows(table: Table) -> None:
    """Clear last rows that equal a sum, mean or deviation too precisely for a coincidence."""
    filled = find_filled_rows(table.columns)
    for count in range(min(MAX_UNLABELLED_ROWS, len(filled) - 4), 0, -1):
        rows = filled[-count:]
        kinds = []
        for row in rows:
            if not (kind := _identify_statistic(table, row, slice(rows[0]))):
                break
            kinds.append(kind)
        if len(kinds) == count and set(kinds) - set(COINCIDENTAL_KINDS):
            table.clear_rows(rows)
            table.notes.append(
                f"Skipped the last {format_count(count, 'row')}: the {', '.join(kinds)} of the "
                "rows above."
            )
            return


def _identify_statistic(table: Table, row: int, reference: slice) -> str:
    """Return which statistic of the `reference` rows all numbers of `row` are, if any."""
    columns = [column for column in table.columns if not np.isnan(column.numbers[row])]
    if len(columns) < 2:
        return ""
    numbers = [float(column.numbers[row]) for column in columns]
    digit_counts = sorted(_split_digits(number)[0] for number in numbers[:MAX_CHECKED_COLUMNS])
    select_numbers = cache(lambda index: _select_numbers(columns[index], reference))
    kinds = ["total"] * (sum(digit_counts) >= 4) + ["minimum", "maximum"]
    # The centre point of a designed experiment equals the mean, but has round coordinates.
    kinds += ["mean", "deviation", "error"] * (digit_counts[-2] >= 3)
    for kind in kinds:
        for statistic in SUMMARIES[kind][1]:
            if all(
                _match_number(number, select_numbers(i), statistic)
                for i, number in enumerate(numbers)
            ):
                return kind
    return ""
