"""Reads a target as release 0.2 did. Its archives hold the target's file, but not the sites."""

import re

import numpy as np

from islands.data import palette as palettes
from islands.data.grid import COLOUR_ALPHABET, Row, convert_rows
from islands.errors import InputError
from islands.picture import MAX_SITE_VALUE, Picture
from islands.problems.pattern.target import MAX_SIDE, Target, TargetSettings, build_target

IMAGE_SUFFIXES = (".png", ".gif", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
NOTE = "Read as release 0.2 read it, which may differ from the file."


def read_legacy_target(data: bytes, settings: TargetSettings) -> Target | None:
    """Return the target that release 0.2 read from `data`, or None if it refused the input."""
    size = settings.size
    try:
        if settings.target.lower().endswith(IMAGE_SUFFIXES) or data.startswith(b"\x89PNG"):
            picture = _read_image(data, settings)
            size = size or (16 if max(picture.sites.shape) > 64 else None)
        else:
            picture = _read_text(data.decode("utf-8-sig"), settings.target)
        return build_target(picture, size, settings, [NOTE])
    except (InputError, OSError, SyntaxError, ValueError):
        return None


def _read_text(text: str, name: str) -> Picture:
    rows: list[Row] = []
    for line_number, line in enumerate(text.splitlines(), 1):
        fields = ["".join(field.split()).strip('"') for field in re.split("[,;\t]", line)]
        is_sheet = len(fields) > 1 and all(len(field) < 2 for field in fields)
        row = "".join(field or "." * is_sheet for field in fields)
        if row and not (row.startswith("#") and row.strip("#.")):
            rows.append((line_number, row))
    return Picture(convert_rows(rows, COLOUR_ALPHABET, name, MAX_SIDE), ())


def _read_image(data: bytes, settings: TargetSettings) -> Picture:
    from PIL import Image, ImageOps

    from islands.data.image import parse_background, parse_colour
    from islands.data.raster import open_image

    image = open_image(data, settings.target)
    image.thumbnail((1024, 1024), Image.Resampling.NEAREST, reducing_gap=None)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    rgba = np.asarray(image.convert("RGBA"), np.int32)
    pixels, visible = rgba[..., :3], rgba[..., 3] >= 128
    if settings.background is None:
        background = palettes.find_background(pixels, visible)
    else:
        background = parse_background(settings.background)
    if isinstance(settings.colours, tuple):
        palette = [parse_colour(colour, "colours") for colour in settings.colours]
        if settings.background is None:
            background = palettes.exclude_palette_shades(background, palette)
    else:
        palette = palettes.find_main_colours(pixels, visible, background)[: settings.colours]
    if not 0 < len(palette) <= MAX_SITE_VALUE:
        raise ValueError(f"{len(palette)} main colours")
    return Picture(palettes.assign_sites(pixels, visible, background, palette), tuple(palette))
