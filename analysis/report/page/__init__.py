"""Renders sections of parts as one self-contained HTML page."""

import re
from collections.abc import Iterable, Iterator

import jinja2
from markupsafe import Markup

from islands import __version__
from islands.analysis.report.page.animation import Grid, Scatter
from islands.analysis.report.page.live import LiveExample, LiveProgram
from islands.analysis.report.page.parts import (
    Deferred,
    Listing,
    Note,
    Part,
    Player,
    Plot,
    Section,
    Summary,
    Table,
)
from islands.errors import build_unknown_name_error

__all__ = [
    "Deferred",
    "Grid",
    "Listing",
    "LiveExample",
    "LiveProgram",
    "Note",
    "Part",
    "Player",
    "Plot",
    "Scatter",
    "Section",
    "Summary",
    "Table",
    "build_parts",
    "find_plot",
    "iterate_plots",
    "render_page",
]


def render_page(title: str, subtitle: str, sections: Iterable[Section]) -> bytes:
    """Return the page as UTF-8 HTML. Sections without parts are omitted."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["format_inline_code"] = _format_inline_code
    non_empty_sections = [
        Section(section.title, parts) for section in sections if (parts := build_parts(section))
    ]
    html = environment.get_template("page.html").render(
        title=title, subtitle=subtitle, sections=non_empty_sections, version=__version__
    )
    return html.encode(errors="replace")


def build_parts(section: Section) -> list[Part]:
    """Return a section's parts, with each `Deferred` replaced by the parts that it builds."""
    parts: list[Part] = []
    for part in section.parts:
        parts += part.build_parts() if isinstance(part, Deferred) else [part]
    return parts


def _format_inline_code(text: str) -> Markup:
    """Escape `text`, and convert spans between backticks to <code> elements."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(Markup.escape(text))))


def iterate_plots(sections: Iterable[Section]) -> Iterator[Plot]:
    """Yield the plots of `sections`, without building any `Deferred` part."""
    return (part for section in sections for part in section.parts if isinstance(part, Plot))


def find_plot(sections: Iterable[Section], name: str) -> Plot:
    """Return the plot called `name`, without building the parts that follow it.

    Raises:
        InputError: No plot has that name.
    """
    names = []
    for plot in iterate_plots(sections):
        if plot.name == name:
            return plot
        names.append(plot.name)
    raise build_unknown_name_error("figure", name, names)
