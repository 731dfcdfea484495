"""Recognizes columns of dates, and converts them to days."""

import itertools
import re
from datetime import datetime

import numpy as np
import pandas as pd

from islands.data.table import Column, Floats

DATE_PATTERN = re.compile(
    r"""(?: \d{4}[-/.]\d\d?[-/.]\d\d? | (?:19|20)\d\d-[01]\d | \d\d?\.\d\d?\.(?:\d{4}|\d\d)
        | \d\d?[-/]\d\d?[-/](?:\d{4}|\d\d) | \d\d?[- ]?[A-Za-z]{3,9}[- ]?(?:\d{4}|\d\d)
        | [A-Za-z]{3,9}\ \d\d?,\ \d{4} )
    (?: [T ]\d\d?:\d\d (?::\d\d(?:\.\d+)?)? \ ?(?:[AaPp][Mm]|Z|UTC|[-+]\d\d:?\d\d)? )?""",
    re.VERBOSE,
)
# The formats of each field order. Those under "" cannot be confused with another.
DATE_FORMATS = {
    "": (
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%d.%m.%Y", "%d.%m.%y", "%d%b%Y"),
        *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%b %d, %Y", "%B %d, %Y"),
    ),
    "dmy": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
}
TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# A column is one of dates if this fraction of its values are dates.
MIN_DATE_FRACTION = 0.8
# Formats are inferred from this many distinct texts.
SAMPLE_SIZE = 12


def parse_dates(column: Column, date_order: str | None, table_name: str) -> None:
    """Set `column.days` if the column holds dates, and `column.error` if they are ambiguous."""
    if column.is_numeric:
        _parse_compact_dates(column)
        return
    assert column.codes is not None
    texts = list(column.texts)
    step = -(-len(texts) // SAMPLE_SIZE)
    if not (sample := [text for text in texts[::step] if DATE_PATTERN.fullmatch(text)]):
        return
    orders = [date_order] if date_order else ["dmy", "mdy"]
    common = _convert_texts(texts, _find_formats(sample, ""))
    readings = [
        np.fmax(common, _convert_texts(texts, _find_formats(sample, order))) for order in orders
    ]
    best, *others = sorted(readings, key=lambda days: np.count_nonzero(np.isnan(days)))
    days = np.append(best, np.nan)[column.codes]
    if np.count_nonzero(~np.isnan(days)) < MIN_DATE_FRACTION * np.count_nonzero(~column.is_missing):
        return
    column.days = days
    for other in others:
        # The order is established only if one reading accepts every date that the other does.
        conflicts = ~np.isnan(other) & (other != best)
        is_superset = np.isnan(other[np.isnan(best)]).all()
        if conflicts.any() and not (is_superset and np.isnan(other).sum() > np.isnan(best).sum()):
            column.error = (
                f"{table_name}: the column {column.name!r} has dates such as "
                f"{texts[np.argmax(conflicts)]}, and does not show whether day or month comes "
                "first. Write them as 2024-01-31, or set problem.date_order to dmy or mdy."
            )


def _parse_compact_dates(column: Column) -> None:
    """Read integers such as 20240131, if the column is named as a date."""
    if not re.search(r"(?<![a-z])(date|datum|fecha)(?![a-z])", column.name.lower()):
        return
    numbers = column.numbers[is_number := ~np.isnan(column.numbers)]
    if len(numbers) and np.all((numbers > 1.8e7) & (numbers < 2.2e7) & (numbers % 1 == 0)):
        days = _convert_texts(numbers.astype(int).astype(str).tolist(), ["%Y%m%d"])
        if not np.isnan(days).any():
            column.days = column.numbers.copy()
            column.days[is_number] = days


def _find_formats(sample: list[str], order: str) -> list[str]:
    if not order and any(re.match(r"\d{4}-\d\d", text) for text in sample):
        return ["ISO8601"]
    # A spreadsheet omits the time at midnight, so the date alone is always tried.
    formats: dict[str, None] = {}
    for date, time in itertools.product(DATE_FORMATS[order], TIME_FORMATS):
        if any(_matches_format(text, date + time) for text in sample):
            formats |= {date + time: None, date: None}
    return list(formats)


def _matches_format(text: str, date_format: str) -> bool:
    try:
        datetime.strptime(text, date_format)
    except ValueError:
        return False
    return True


def _convert_texts(texts: list[str], formats: list[str]) -> Floats:
    """Return the days since 1970 by the first format that fits each text, or NaN."""
    days = np.full(len(texts), np.nan)
    if not formats:
        return days
    cells = pd.Series(texts, dtype=object).str.removesuffix(" UTC")
    # pandas would read these as the current time.
    cells = cells.mask(cells.isin(("now", "today")))
    for date_format in formats:
        pending = np.isnan(days)
        times = pd.to_datetime(cells[pending], format=date_format, errors="coerce", utc=True)
        elapsed = times.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
        days[pending] = elapsed / np.timedelta64(1, "D")
    return days
