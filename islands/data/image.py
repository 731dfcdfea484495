"""Converts a decoded image to sites, and reports whatever the conversion changes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from islands.data import palette as palettes
from islands.data.raster import MAX_WORKING_SIDE, Raster
from islands.data.resample import find_blocks, sample_indices
from islands.errors import InputError
from islands.picture import MAX_SITE_VALUE, Colour, Picture, Sites

# An image keeps its size up to this side. A larger one is scaled to DEFAULT_SIDE.
MAX_UNSCALED_SIDE = 64
DEFAULT_SIDE = 16
# Whole grey levels that are all below this are too dark to be a drawing, so they are labels.
MAX_LABEL_LEVEL = 48

ColourSetting = int | tuple[str, ...] | None
Size = int | tuple[int, ...] | None


def parse_colour(text: str, key: str) -> Colour:
    """Parse a CSS colour. `key` names the setting in an error."""
    try:
        red, green, blue = ImageColor.getrgb(text.strip())[:3]
    except ValueError:
        raise InputError(f'problem.{key}: {text!r} is not a colour like "red" or "#f00"') from None
    return red, green, blue


def parse_background(setting: str) -> list[Colour]:
    """Return the colour that `problem.background` names, or an empty list for "none"."""
    is_none = setting.lower() in ("none", "transparent")
    return [] if is_none else [parse_colour(setting, "background")]


def format_colour(colour: Colour) -> str:
    """Return the form "#rrggbb"."""
    return "#" + bytes(colour).hex()


class ImageConverter:
    """Converts one image under the settings `size`, `colours` and `background`.

    Afterwards `size` is the size to scale the result to, and `notes` lists every interpretation
    and reduction.
    """

    def __init__(
        self, raster: Raster, name: str, size: Size, colours: ColourSetting, background: str | None
    ) -> None:
        self.raster = raster
        self.name = name
        self.size = size
        self.colours = colours
        self.background = background
        self.notes = list(raster.notes)

    def convert(self) -> Picture:
        """Return the unscaled picture. A label mask has an empty palette."""
        if not self.raster.visible.any():
            raise InputError(f"{self.name} leaves nothing to grow: every pixel is transparent")
        if self.size is None:
            self._choose_size()
        levels, counts = np.unique(self.raster.values[self.raster.visible], return_counts=True)
        self._select_pixels(sample_indices(self.raster.values.shape, MAX_WORKING_SIDE))
        if self._is_label_mask(levels):
            return self._convert_labels(levels)
        is_exact = len(levels) <= MAX_SITE_VALUE + 1 and not self.raster.is_lossy
        picture = self._convert_exact_colours(levels, counts) if is_exact else None
        return picture or self._quantize_colours(len(levels))

    def _select_pixels(self, index: tuple[NDArray[np.intp], ...]) -> None:
        raster = self.raster
        self.raster = replace(raster, values=raster.values[index], visible=raster.visible[index])

    def _choose_size(self) -> None:
        height, width = self.raster.values.shape
        blocks = find_blocks(self.raster.values, MAX_UNSCALED_SIDE)
        if max(height, width) <= MAX_UNSCALED_SIDE:
            # A small image may be meant at its own size, whatever blocks it consists of.
            if blocks and 4 * blocks[0].size <= height:
                self.notes.append(
                    "Read one site per pixel. If this is enlarged pixel art, set problem.size = "
                    f"{max(blocks[0].size, blocks[1].size)}."
                )
        elif blocks:
            self._select_pixels(blocks)
            self.notes.append(
                f"Read {width:,} × {height:,} pixels as enlarged pixel art of {blocks[1].size} × "
                f"{blocks[0].size} sites. Set problem.size for another size."
            )
        else:
            self.size = DEFAULT_SIDE
            self.notes.append(
                f"Scaled {width:,} × {height:,} pixels down to a longer side of {DEFAULT_SIDE} "
                "sites. Set problem.size for another size."
            )

    def _is_label_mask(self, levels: NDArray[Any]) -> bool:
        """Whether the grey levels are class numbers, which cannot be told apart by eye."""
        raster = self.raster
        if raster.grey_range is None or raster.is_lossy or self.background is not None:
            return False
        if len(levels) > MAX_SITE_VALUE + 1:
            return bool(abs(levels).max() < MAX_LABEL_LEVEL and (levels % 1 == 0).all())
        if len(np.unique(raster.convert_to_rgb(levels), axis=0)) < len(levels):
            return True
        if (levels % 1 != 0).any() or (0 in levels and not raster.visible.all()):
            return False
        return bool(levels[-1] < MAX_LABEL_LEVEL or (levels <= MAX_SITE_VALUE).sum() > 1)

    def _convert_labels(self, levels: NDArray[Any]) -> Picture:
        labels = levels[levels != 0]
        if not len(labels):
            raise InputError(
                f"{self.name} leaves nothing to grow: every pixel is 0. To grow a black picture, "
                'set problem.background = "none".'
            )
        limit = self.colours if isinstance(self.colours, int) else MAX_SITE_VALUE
        if len(labels) > limit:
            raise InputError(
                f"{self.name} is a label mask with {len(labels)} labels besides 0, and the limit "
                f"is {limit} colours. Merge some labels."
            )
        if np.isin(labels, range(1, MAX_SITE_VALUE + 1)).all():
            numbers, mapping = labels.astype(np.uint8), "each other value is a colour number"
        else:
            numbers = np.arange(1, len(labels) + 1, dtype=np.uint8)
            mapping = ", ".join(
                f"{label} is colour {number}" for number, label in enumerate(labels.tolist(), 1)
            )
        self.notes.append(f"Read as a label mask: 0 is empty, {mapping}.")
        return Picture(self._map_levels(labels, numbers), ())

    def _map_levels(self, levels: NDArray[Any], numbers: NDArray[np.integer]) -> Sites:
        sites = np.zeros(self.raster.values.shape, np.uint8)
        for level, number in zip(levels, numbers, strict=True):
            sites[(self.raster.values == level) & self.raster.visible] = number
        return sites

    def _convert_exact_colours(self, levels: NDArray[Any], counts: NDArray[Any]) -> Picture | None:
        """Give each level a colour, most frequent first. Return None if there are too many."""
        levels = levels[np.argsort(-counts, kind="stable")]
        colours: list[Colour] = list(map(tuple, self.raster.convert_to_rgb(levels).tolist()))
        is_foreground = np.arange(len(levels)) != self._find_exact_background(levels, colours)
        foreground = [colours[index] for index in np.flatnonzero(is_foreground)]
        if isinstance(self.colours, tuple):
            palette = [parse_colour(colour, "colours") for colour in self.colours]
        elif self.colours is None and len(foreground) > MAX_SITE_VALUE:
            return None
        else:
            palette = foreground[: self.colours]
        background = [colours[index] for index in np.flatnonzero(~is_foreground)]
        self._add_background_note(background)
        numbers = np.arange(1, len(foreground) + 1)
        if palette != foreground:
            distances = [palettes.compute_distances(palette, colour) for colour in foreground]
            numbers = np.array([row.argmin() + 1 for row in distances], np.intp)
        if (kept_count := len(set(numbers))) < len(foreground):
            self.notes.append(f"Reduced {len(foreground)} colours to {kept_count}.")
        return Picture(self._map_levels(levels[is_foreground], numbers), tuple(palette))

    def _find_exact_background(self, levels: NDArray[Any], colours: list[Colour]) -> int | None:
        """Return the index of the level that means empty, if there is one."""

        def find_match(colour: Colour) -> int | None:
            distances = palettes.compute_distances(colours, colour)
            return int(distances.argmin()) if distances.min() <= palettes.SHADE_DISTANCE else None

        if self.background is not None:
            named = parse_background(self.background)
            index = find_match(named[0]) if named else None
            if named and index is None:
                self.notes.append(f"No pixel has the background colour {self.background!r}.")
            return index
        if len(levels) == 1 or not self.raster.visible.all():
            return None
        fractions = (palettes.get_border(self.raster.values) == levels[:, None]).mean(axis=1)
        index = int(fractions.argmax())
        listed = self.colours if isinstance(self.colours, tuple) else ()
        is_listed = index in (find_match(parse_colour(colour, "colours")) for colour in listed)
        return None if is_listed or fractions[index] < palettes.MIN_BORDER_FRACTION else index

    def _quantize_colours(self, level_count: int) -> Picture:
        pixels, visible = self.raster.convert_to_rgb(self.raster.values), self.raster.visible
        if self.background is None:
            background = palettes.find_background(pixels, visible)
        else:
            background = parse_background(self.background)
        if isinstance(self.colours, tuple):
            palette = [parse_colour(colour, "colours") for colour in self.colours]
            if self.background is None:
                background = palettes.exclude_palette_shades(background, palette)
        else:
            palette = self._choose_palette(pixels, background, self.colours)
        sites = palettes.assign_sites(pixels, visible, background, palette)
        if self.colours is None and level_count > 1 and (sites == 1).all():
            raise InputError(
                f"{self.name} has {level_count:,} shades that are too similar to separate. Save it "
                f"as a PNG with at most {MAX_SITE_VALUE} colours, or list them in problem.colours."
            )
        self._add_background_note(background)
        if level_count > len(palette) + len(background):
            self.notes.append(f"Reduced {level_count:,} colours to {len(palette)}.")
        return Picture(sites, tuple(palette))

    def _choose_palette(
        self, pixels: palettes.Pixels, background: list[Colour], max_count: int | None
    ) -> list[Colour]:
        visible, is_lossy = self.raster.visible, self.raster.is_lossy
        palette = palettes.find_main_colours(pixels, visible, background, is_lossy)[:max_count]
        if len(palette) > MAX_SITE_VALUE:
            raise InputError(
                f"{self.name} has more than {MAX_SITE_VALUE} main colours. Say how many to keep, "
                "as in problem.colours = 4"
            )
        is_unscaled = np.max(self.size or MAX_WORKING_SIDE) >= max(visible.shape)
        if is_unscaled and not is_lossy and background + palette:
            # Every pixel becomes a site, so even a single one of another colour is a feature.
            free_count = (max_count or MAX_SITE_VALUE) - len(palette)
            palette += palettes.find_accent_colours(
                pixels[visible], background + palette, free_count
            )
        return palette

    def _add_background_note(self, background: list[Colour]) -> None:
        if background and self.background is None:
            self.notes.append(
                f"The surrounding colour {format_colour(background[0])} is empty. Set "
                'problem.background = "none" to grow it.'
            )
