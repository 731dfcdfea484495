"""Animated panels, which are rendered in a page's player, in a GIF or as frames of a figure."""

import base64
import functools
import io
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import findfont
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from islands.analysis.report import style
from islands.analysis.report.page.parts import Player, Plot, encode_data_url
from islands.analysis.sampling import sample_indices
from islands.picture import Colour

# Candidate colours for empty sites, in order of preference.
EMPTY_COLOURS = ((208, 213, 219), (52, 58, 66), (140, 147, 155), (255, 255, 255))
# The RGB distance beyond which two colours are easy to distinguish.
SUFFICIENT_COLOUR_DISTANCE = 60
MAX_FRAME_COUNT = 120
# The layout of a GIF, in pixels.
PANEL_HEIGHT, PANEL_GAP, LABEL_HEIGHT = 256, 12, 24
MAX_PANELS_PER_ROW = 5
FRAME_DURATION_MS, LAST_FRAME_DURATION_MS = 120, 1500


def add_empty_colour(palette: Sequence[Colour]) -> list[Colour]:
    """Return `palette`, preceded by a contrasting colour for the empty site value 0."""

    def compute_contrast(candidate: Colour) -> float:
        distances = (math.dist(candidate, colour) for colour in palette)
        return min([SUFFICIENT_COLOUR_DISTANCE, *distances])

    return [max(EMPTY_COLOURS, key=compute_contrast), *palette]


def sample_colormap(name: str, count: int) -> list[Colour]:
    """Return `count` evenly spaced RGB colours of a Matplotlib colormap."""
    rows = mpl.colormaps[name](np.linspace(0, 1, count), bytes=True).tolist()
    return [(red, green, blue) for red, green, blue, _ in rows]


@dataclass(frozen=True)
class Grid:
    """A panel of coloured sites.

    Attributes:
        title: The label above the panel.
        frames: Indices into `colours`, of shape (frame, row, column). The last frame is repeated
            if the player has more.
        colours: The RGB colour of each site value.
        aspect_override: The panel's width divided by its height. By default, sites are square.
        reveals_rows: Whether `frames` holds one space-time diagram, of which frame n of the
            player shows rows 0 to n.
    """

    title: str
    frames: NDArray[np.uint8]
    colours: Sequence[Colour]
    aspect_override: float | None = None
    reveals_rows: bool = False

    @property
    def aspect(self) -> float:
        """The panel's width divided by its height."""
        row_count, column_count = self.frames.shape[1:]
        return self.aspect_override or min(max(column_count / row_count, 1 / 4), 12)

    def get_pixels(self, frame: int) -> NDArray[np.uint8]:
        """Return a frame as an array of shape (row, column, 3). Frame -1 is the last."""
        pixels = np.array(self.colours, np.uint8)[self.frames[min(frame, len(self.frames) - 1)]]
        if self.reveals_rows and frame >= 0:
            pixels[frame + 1 :] = 255
        return pixels

    def draw_frame(self, axes: Axes, frame: int = -1) -> None:
        """Draw a frame on `axes`, with site (row, column) centred on x = column, y = row."""
        row_count, column_count = self.frames.shape[1:]
        axes.imshow(self.get_pixels(frame), aspect=column_count / row_count / self.aspect)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=style.GREY, linewidth=0.4)

    def render_image(self, frame: int) -> Image.Image:
        """Return a frame at the size of a GIF's panel."""
        row_count, column_count = self.frames.shape[1:]
        height = PANEL_HEIGHT / max(self.aspect / 3, 1)
        size = _round_length(height * self.aspect, column_count), _round_length(height, row_count)
        return Image.fromarray(self.get_pixels(frame)).resize(size, Image.Resampling.NEAREST)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serialisable data that page.js reads."""
        return {
            "type": "grid",
            "title": self.title,
            "aspect": self.aspect,
            "reveals_rows": self.reveals_rows,
            "shape": self.frames.shape,
            "colours": np.array(self.colours).tolist(),
            "sites": base64.b64encode(zlib.compress(self.frames.astype("u1").tobytes())).decode(),
        }


def _round_length(length: float, site_count: int) -> int:
    """Round a length in pixels to a multiple of `site_count`, if sites span at least 2 pixels."""
    return round(length / site_count) * site_count if length >= 2 * site_count else round(length)


@dataclass(frozen=True)
class Scatter:
    """A panel of points that move over a static plot.

    Attributes:
        title: The label above the panel.
        draw_background: Draws the static plot, which determines the axis limits.
        points: For each frame, data coordinates of shape (point, 2).
        aspect: The panel's width divided by its height.
    """

    title: str
    draw_background: Callable[[Axes], object]
    points: Sequence[NDArray[np.float64]]
    aspect: float = 1.5

    @functools.cached_property
    def _layers(self) -> tuple[Image.Image, list[list[list[float]]]]:
        """The background image, and each frame's points as fractions of its width and height."""
        height = 2.4
        plot = Plot(
            "",
            "",
            "",
            lambda new: self.draw_background(new.subplots()),
            height,
            height * self.aspect,
        )
        figure, buffer = plot.create_figure(), io.BytesIO()
        with style.apply_style():
            figure.savefig(buffer, format="png")
        data_to_figure = figure.axes[0].transData - figure.transFigure
        frames = []
        for points in self.points:
            fractions = data_to_figure.transform(np.reshape(points, (-1, 2)))
            # The y axis of an image points down.
            fractions = fractions[np.isfinite(fractions).all(axis=1)] * (1, -1) + (0, 1)
            frames.append(np.unique(fractions.round(3), axis=0).tolist())
        return Image.open(buffer).convert("RGB"), frames

    def render_image(self, frame: int) -> Image.Image:
        """Return a frame at the size of a GIF's panel."""
        background, points = self._layers
        image = background.copy()
        canvas, radius = ImageDraw.Draw(image), image.height / 70
        for x, y in np.reshape(points[frame], (-1, 2)) * image.size:
            box = x - radius, y - radius, x + radius, y + radius
            canvas.ellipse(box, style.VERMILION, "white", 2)
        return image.resize((round(PANEL_HEIGHT * self.aspect), PANEL_HEIGHT), Image.Resampling.BOX)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serialisable data that page.js reads."""
        background, points = self._layers
        buffer = io.BytesIO()
        background.save(buffer, "png")
        return {
            "type": "scatter",
            "title": self.title,
            "aspect": self.aspect,
            "background": encode_data_url("image/png", buffer.getvalue()),
            "points": points,
        }


def encode_gif(player: Player) -> bytes:
    """Return a player of `Grid` and `Scatter` panels as a looping GIF."""
    font = ImageFont.truetype(findfont("DejaVu Sans"), 14)
    frames = sample_indices(len(player.labels), MAX_FRAME_COUNT)
    first, *others = (_render_gif_frame(player, frame, font) for frame in frames)
    durations = [FRAME_DURATION_MS] * len(others) + [LAST_FRAME_DURATION_MS]
    buffer = io.BytesIO()
    first.save(buffer, "gif", save_all=True, append_images=others, duration=durations, loop=0)
    return buffer.getvalue()


def _render_gif_frame(player: Player, frame: int, font: ImageFont.FreeTypeFont) -> Image.Image:
    images = [panel.render_image(frame) for panel in player.panels]
    column_count = math.ceil(len(images) / math.ceil(len(images) / MAX_PANELS_PER_ROW))
    positions, x, y, right, bottom = [], PANEL_GAP, PANEL_GAP + LABEL_HEIGHT, 0, 0
    for index, image in enumerate(images):
        if index and not index % column_count:
            x, y = PANEL_GAP, bottom + PANEL_GAP + LABEL_HEIGHT
        positions.append((x, y))
        x += image.width + PANEL_GAP
        right, bottom = max(right, x), max(bottom, y + image.height)
    composite = Image.new("RGB", (right, bottom + PANEL_GAP + LABEL_HEIGHT), "white")
    canvas = ImageDraw.Draw(composite)
    for panel, image, (x, y) in zip(player.panels, images, positions, strict=True):
        composite.paste(image, (x, y))
        canvas.rectangle((x - 1, y - 1, x + image.width, y + image.height), outline=style.GREY)
        canvas.text((x, y - LABEL_HEIGHT + 3), panel.title, style.BLACK, font)
    canvas.text((PANEL_GAP, bottom + 9), player.labels[frame], style.BLACK, font)
    return composite.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
