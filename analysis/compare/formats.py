"""Renders a table as aligned text, as LaTeX or as CSV."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rich.box import Box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from islands.analysis.export.output import escape_cell

# The text of a cell that has no value.
MISSING = "-"
PARAGRAPH_WIDTH = 100
# Wider than any table, so that rich never wraps or truncates a cell.
CONSOLE_WIDTH = 1 << 16
# No borders, except for a line of hyphens below the header.
HEADER_RULE = Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
# Control characters, and whitespace other than a space.
CONTROL_PATTERN = re.compile(r"[^\S ]|[\x00-\x1f\x7f-\x9f]")
LATEX_PREAMBLE = r"% Needs \usepackage{booktabs}."
LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class FormattedTable(NamedTuple):
    """A table of strings. The first column holds names, and the others hold numbers."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str


def render_text_table(table: FormattedTable) -> str:
    """Return the title, the aligned cells and the caption, without a final newline."""
    grid = Table(box=HEADER_RULE, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for index, column in enumerate(table.columns):
        grid.add_column(Text(_sanitize_text(column)), justify="right" if index else "left")
    for row in table.rows:
        grid.add_row(*(Text(_sanitize_text(cell)) for cell in row))
    buffer = io.StringIO()
    Console(file=buffer, width=CONSOLE_WIDTH, force_terminal=False, force_jupyter=False).print(grid)
    return f"{_sanitize_text(table.title)}\n\n{buffer.getvalue()}\n{wrap_paragraph(table.caption)}"


def wrap_paragraph(text: str) -> str:
    """Wrap `text` for a terminal, with control characters replaced."""
    return textwrap.fill(_sanitize_text(text), PARAGRAPH_WIDTH, break_on_hyphens=False)


def _sanitize_text(text: str) -> str:
    """Replace control characters, so that a name cannot inject terminal escape sequences."""
    return CONTROL_PATTERN.sub("?", text)


def render_latex_table(table: FormattedTable) -> str:
    """Return a `table` environment, which needs `LATEX_PREAMBLE`'s package."""

    def format_row(name: str, cells: Iterable[str]) -> str:
        # Without braces, a name that starts with "[" would be an argument of the preceding "\\".
        return " & ".join([f"{{{_escape_latex(name)}}}", *cells]) + r" \\"

    caption = _escape_latex(f"{table.title}. {table.caption}".strip())
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.columns) - 1)}}}",
        r"\toprule",
        format_row(table.columns[0], map(_escape_latex, table.columns[1:])),
        r"\midrule",
        *(format_row(name, map(_format_latex_number, cells)) for name, *cells in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape_latex(text: str) -> str:
    return "".join(
        LATEX_ESCAPES.get(character, character) if character.isprintable() else " "
        for character in text
    )


def _format_latex_number(text: str) -> str:
    """Typeset exponents, minus signs and infinities."""
    if text == MISSING:
        return "--"
    text = re.sub(r"e\+?(-?)0*(\d+)", r"${}\\times10^{\1\2}$", _escape_latex(text))
    return re.sub(r"-(?=[\d.]+(?![\d}])|inf)", "$-$", text).replace("inf", r"$\infty$")


def render_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """Return CSV with the keys of all rows as columns. NaN and absent values are empty cells."""
    buffer = io.StringIO()
    columns = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    writer = csv.DictWriter(buffer, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _convert_cell(value) for name, value in row.items()} for row in rows)
    return buffer.getvalue()


def _convert_cell(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else escape_cell(value)
