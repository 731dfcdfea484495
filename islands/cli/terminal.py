"""Formats pictures and tables as text, for a terminal or a log file."""

import io
import locale
from collections.abc import Iterable, Sequence
from typing import TextIO

from islands import launcher
from islands.picture import Colour, Picture

# mpirun hides the terminal from its ranks. These characters show colour without escape codes.
SQUARE_COLOURS: dict[str, Colour] = {
    "🟦": (30, 90, 200),
    "⬜": (255, 255, 255),
    "🟥": (220, 40, 50),
    "🟨": (250, 215, 60),
    "🟩": (60, 160, 70),
    "🟧": (245, 145, 20),
    "🟪": (160, 90, 200),
    "🟫": (140, 85, 55),
    "⬛": (0, 0, 0),
}
EMPTY_SITE = "· "
MAX_COLOUR_PICTURE_WIDTH = 60
# Wide enough that no row wraps, since scripts read these tables line by line.
TABLE_WIDTH = 1_000_000


def format_table(rows: Iterable[Sequence[str]]) -> str:
    """Return `rows` in left-aligned columns, without borders or trailing spaces."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*map(Text, row))
    output = io.StringIO()
    Console(file=output, width=TABLE_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def format_picture(picture: Picture, stream: TextIO) -> str:
    """Return `picture` in the richest form that `stream` can show."""
    is_unicode = "utf" in locale.getpreferredencoding(False).lower()
    if picture.sites.shape[1] > MAX_COLOUR_PICTURE_WIDTH or not is_unicode:
        return picture.to_text()
    # Open MPI gives its ranks a terminal even when it writes to a log file.
    if stream.isatty() and not launcher.is_parallel():
        squares = [f"\x1b[48;2;{r};{g};{b}m  \x1b[0m" for r, g, b in picture.palette]
    else:
        squares = _choose_squares(picture.palette)
    symbols = [EMPTY_SITE, *squares]
    return "\n".join("".join(symbols[site] for site in row) for row in picture.sites)


def _choose_squares(palette: Sequence[Colour]) -> list[str]:
    """Return, for each colour, the nearest square that no earlier colour has."""
    unused, squares = dict(SQUARE_COLOURS), []
    for colour in palette:
        distances = {
            square: sum((a - b) ** 2 for a, b in zip(colour, square_colour, strict=True))
            for square, square_colour in unused.items()
        }
        squares.append(min(distances, key=distances.__getitem__))
        del unused[squares[-1]]
    return squares
