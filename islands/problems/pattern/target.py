"""Reads the picture to grow."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from islands.config.settings import Settings
from islands.data.grid import GridParser
from islands.data.resample import scale_sites
from islands.data.text import TextEncoding, decode_text
from islands.errors import InputError
from islands.genomes.cells.layout import MAX_NUMBERED_COLOURS
from islands.picture import Picture
from islands.problems.cellular import PALETTE

MAX_SIDE = 1024
# Files with these suffixes are not probed for image formats other than PNG.
TEXT_SUFFIXES = (".txt", ".csv", ".tsv")

Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
# Not tuple[Side, Side]: in a union with a bounded int, that crashes msgspec.
Sides = Annotated[tuple[Side, ...], Meta(min_length=2, max_length=2)]


class TargetSettings(Settings, frozen=True):
    target: Annotated[
        str,
        Meta(description='An image, or a text, CSV or xlsx grid: "." empty, 1 to 9 colours.'),
    ]
    size: Annotated[
        Side | Sides | None,
        Meta(
            description="Scale the target to this longer side, or to [rows, columns]. "
            "Default: its own size. An image of more than 64 pixels a side gets one site per block "
            "if it is enlarged pixel art, and otherwise 16."
        ),
    ] = None
    colours: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_NUMBERED_COLOURS)]
        | Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_NUMBERED_COLOURS)]
        | None,
        Meta(
            description='The palette, such as ["navy", "#ff0000"], or how many colours to keep of '
            "an image. Default: all if there are at most 9, and otherwise its main ones."
        ),
    ] = None
    background: Annotated[
        str | None,
        Meta(
            description='The colour of an image that means empty, or "none". Default: transparent, '
            "or in an opaque image the colour that surrounds it."
        ),
    ] = None
    margin: Annotated[
        int, Meta(ge=0, le=MAX_SIDE, description="Empty sites to add on every side.")
    ] = 0
    header: Annotated[
        bool | None,
        Meta(description="Whether a grid's first row holds column labels. Default: detected."),
    ] = None
    index: Annotated[
        bool | None,
        Meta(description="Whether a grid's first column holds row labels. Default: detected."),
    ] = None
    text_encoding: TextEncoding = None
    target_reader: Annotated[
        Literal["0.2"] | None,
        Meta(
            description="Set by Islands, when it resumes a run whose target release 0.2 read "
            "differently."
        ),
    ] = None


class Target(NamedTuple):
    picture: Picture
    # Sentences for the user about each interpretation and reduction of the file.
    notes: list[str]


def read_target(data: bytes, settings: TargetSettings) -> Target:
    """Read an image, a NumPy array, a workbook or a text grid from the bytes of its file."""
    name = settings.target
    if data.startswith(b"\x89PNG") or not name.lower().endswith(TEXT_SUFFIXES):
        from islands.data.image import ImageConverter
        from islands.data.raster import decode_raster

        if raster := decode_raster(data, name):
            if settings.header or settings.index:
                raise InputError(f"[problem]: header and index are for grids, not the image {name}")
            converter = ImageConverter(
                raster, name, settings.size, settings.colours, settings.background
            )
            picture = converter.convert()
            return build_target(picture, converter.size, settings, converter.notes)
    if settings.background is not None or isinstance(settings.colours, int):
        key = "background" if settings.background is not None else "a number of colours"
        raise InputError(f"[problem]: {key} is for images, and {name} is not one")
    parser = GridParser(name, MAX_SIDE, settings.header, settings.index)
    if data.startswith(b"PK\x03\x04"):
        sites = parser.parse_workbook(data)
    else:
        sites = parser.parse_text(decode_text(data, name, settings.text_encoding))
    return build_target(Picture(sites, ()), settings.size, settings, parser.notes)


def build_target(
    picture: Picture, size: int | tuple[int, ...] | None, settings: TargetSettings, notes: list[str]
) -> Target:
    """Scale `picture` to `size`, add the margin, and complete the palette."""
    name, palette = settings.target, picture.palette
    if not picture.sites.any():
        raise InputError(f"{name} leaves nothing to grow: every site is empty")
    if not palette and isinstance(settings.colours, tuple):
        from islands.data.image import parse_colour

        palette = tuple(parse_colour(colour, "colours") for colour in settings.colours)
        if len(palette) < (highest := picture.sites.max()):
            raise InputError(f"problem.colours is too short: {name} uses colour {highest}")
    sites = scale_sites(picture.sites, size)
    if not sites.any():
        raise InputError(
            f"{name} leaves nothing to grow at {sites.shape[1]} × {sites.shape[0]} sites: its "
            "features are too thin. Raise problem.size."
        )
    if max(sites.shape) + 2 * settings.margin > MAX_SIDE:
        raise InputError(f"{name} with its margin is over the limit of {MAX_SIDE} sites a side")
    source_values = np.flatnonzero(np.bincount(picture.sites.ravel()))
    if lost := [str(value) for value in source_values if value and value not in sites]:
        subject = f"Colours {', '.join(lost)} cover" if lost[1:] else f"Colour {lost[0]} covers"
        notes = [*notes, f"{subject} no site at this size."]
    # A genome may use more colours than the target does.
    palette += PALETTE[len(palette) :]
    return Target(Picture(np.pad(sites, settings.margin), palette), notes)
