"""The elements of a page. All text is plain, and is escaped when the page is rendered."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from islands.analysis.export.output import write_bytes
from islands.analysis.report import style
from islands.errors import InputError

# Dates are omitted, so that the same archive always gives the same bytes.
METADATA_BY_FORMAT: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}
# The resolution of a figure's rasterised elements, in a page and in an exported file.
PAGE_DPI, PRINT_DPI = 200, 300
# Matches a table cell that starts with a number, or that is a placeholder for a missing one.
NUMERIC_CELL_PATTERN = re.compile(r"[-+−]?(\d[\d.,/%]*(e[-+]\d+)?( |$)|inf$)|[-–]?$")


class Part:
    """An element of a section. `macro` names the macro in parts.html that renders it."""

    macro: ClassVar[str]


@dataclass(frozen=True)
class Note(Part):
    """A highlighted paragraph. Spans between backticks are rendered as code."""

    macro = "note"
    text: str


@dataclass(frozen=True)
class Summary(Part):
    """Named values. Those that are empty strings are omitted."""

    macro = "summary"
    fields: Mapping[str, str]
    # Whether the values are rendered in a row in large type, instead of as a list.
    is_headline: bool = False


@dataclass(frozen=True)
class Listing(Part):
    """Preformatted text, such as a genome."""

    macro = "listing"
    title: str
    text: str
    caption: str = ""
    collapsed: bool = False


@dataclass(frozen=True)
class Table(Part):
    """A table whose cells are rendered with `str`."""

    macro = "table"
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""

    def find_numeric_columns(self) -> list[bool]:
        """Return for each column whether it holds only numbers, which are right-aligned."""
        return [
            all(NUMERIC_CELL_PATTERN.match(str(row[column])) for row in self.rows)
            for column in range(len(self.columns))
        ]


@dataclass(frozen=True)
class Plot(Part):
    """A Matplotlib figure that is drawn on demand.

    Attributes:
        name: The NAME of `islands export RUN figure NAME`.
        title: The heading above the figure.
        caption: The text below the heading.
        draw: Receives an empty figure with the report's style and constrained layout.
        height: The figure's height in inches.
        width: The figure's width in inches.
    """

    macro = "plot"
    name: str
    title: str
    caption: str
    draw: Callable[[Figure], object]
    height: float = 2.4
    width: float = style.FIGURE_WIDTH

    def create_figure(self) -> Figure:
        """Draw the plot on a new figure, which needs no display."""
        with style.apply_style():
            figure = Figure((self.width, self.height), layout="constrained")
            FigureCanvasAgg(figure)
            self.draw(figure)
        return figure

    def save_figure(self, path: Path) -> None:
        """Write the figure to `path`, whose suffix must be .pdf, .svg or .png."""
        if (file_format := path.suffix.lower().removeprefix(".")) not in METADATA_BY_FORMAT:
            raise InputError(f"{path} must end in .pdf, .svg or .png")
        write_bytes(path, self._encode_figure(file_format, PRINT_DPI))

    def to_data_url(self) -> str:
        """Return the figure as an SVG data URL."""
        return encode_data_url("image/svg+xml", self._encode_figure("svg", PAGE_DPI))

    def _encode_figure(self, file_format: str, dpi: int) -> bytes:
        buffer, metadata = io.BytesIO(), METADATA_BY_FORMAT[file_format]
        with style.apply_style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = self.create_figure()
            if file_format == "svg":
                # `savefig` writes the same bytes, but draws every artist twice.
                figure.set_dpi(dpi)
                FigureCanvasSVG(figure).print_svg(buffer, metadata=metadata)
            else:
                figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
        return buffer.getvalue()


@dataclass(frozen=True)
class Player(Part):
    """An animation with a play button and a slider.

    Attributes:
        name: Identifies the player's element in the page.
        title: The heading above the panels.
        caption: The text below the heading.
        labels: The label of each frame.
        panels: `Grid`, `Scatter` or `Ring` objects. page.js has a renderer for each type.
    """

    macro = "player"
    name: str
    title: str
    caption: str
    labels: Sequence[str]
    panels: Sequence[Any]

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serialisable data that page.js reads."""
        return {"labels": list(self.labels), "panels": [panel.to_json() for panel in self.panels]}


@dataclass(frozen=True)
class Deferred(Part):
    """Expensive parts other than plots. Listing or exporting figures does not build them."""

    build_parts: Callable[[], Iterable[Part]]


@dataclass(frozen=True)
class Section:
    """A titled sequence of parts. `parts` may be a generator, which is consumed once."""

    title: str
    parts: Iterable[Part]


def encode_data_url(media_type: str, data: bytes) -> str:
    """Return `data` as a base64 data URL."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
