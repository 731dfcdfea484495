"""Options that several commands share, and the conversion of their values."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from decimal import Decimal
from pathlib import Path

from islands.config.durations import parse_duration


def parse_count(text: str) -> int:
    """Return the integer that `text` denotes, such as 2000000, 2_000_000 or 2e6."""
    try:
        number = Decimal(text)
        if abs(number) < 2**63 and number == int(number):
            return int(number)
    except ArithmeticError:
        pass
    raise ArgumentTypeError(f"expected a whole number such as 2000000 or 2e6, not {text!r}")


def parse_time_limit(arguments: Namespace) -> float | None:
    """Return the value of --time in seconds, or None if it is absent."""
    return None if arguments.time is None else parse_duration(arguments.time, "--time")


def add_run_argument(parser: ArgumentParser) -> None:
    """Add the positional argument of a command that only reads a run."""
    parser.add_argument("run", type=Path, help="a run directory, or its archive.h5")


def add_time_option(parser: ArgumentParser) -> None:
    """Add --time, which `parse_time_limit` converts."""
    parser.add_argument(
        "--time", metavar="90s", help="wall-clock limit of this job: also 30m, 12h, 01:30:00"
    )


def add_set_option(parser: ArgumentParser, summary: str = "override any setting") -> None:
    """Add --set, whose values `parse_overrides` converts."""
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=summary)


def add_trust_code_option(parser: ArgumentParser) -> None:
    """Add --trust-code."""
    parser.add_argument(
        "--trust-code", action="store_true", help="run the Python source stored in the archive"
    )
