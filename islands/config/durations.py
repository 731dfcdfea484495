"""Parses durations, such as the time limit of a run."""

import datetime
import math
import re

from islands.config.arguments import build_type_error, unwrap_scalar

SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
MAX_DURATION_CHARACTERS = 64
# Slurm's format: [days-]hours:minutes:seconds.
CLOCK_PATTERN = r"(?:(\d+)-)?(\d+):([0-5]?\d):([0-5]?\d)"
QUANTITY_PATTERN = r"(\d++\.?\d*+|\.\d++)(ms|min|[smhd]|$)"


def parse_duration(duration: str | float | datetime.timedelta, name: str) -> float:
    """Return a duration in seconds.

    Args:
        duration: Such as 90, "90s", "30m", "12h", "1h30m", "01:30:00" or "2-00:00:00".
        name: The setting or option, for the error message.

    Raises:
        InputError: If `duration` has another form, or is not positive and finite.
    """
    value, seconds = unwrap_scalar(duration), 0.0
    if isinstance(value, datetime.timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = float(value) if abs(value) < 2**63 else math.inf
    elif isinstance(value, str) and len(value) <= MAX_DURATION_CHARACTERS:
        quantities = _split_quantities(value.lower().replace(" ", ""))
        seconds = sum(float(number) * SECONDS_PER_UNIT[unit] for number, unit in quantities)
    if not 0 < seconds < math.inf:
        raise build_type_error(name, duration, "a time such as 90s, 30m, 12h or 01:30:00")
    return seconds


def _split_quantities(text: str) -> list[tuple[str, str]]:
    """Return the (number, unit) pairs of a duration, or none if `text` is not a duration."""
    if clock := re.fullmatch(CLOCK_PATTERN, text):
        return list(zip(clock.groups("0"), "dhms", strict=True))
    if re.fullmatch(f"(?:{QUANTITY_PATTERN})+", text):
        return re.findall(QUANTITY_PATTERN, text)
    return []
