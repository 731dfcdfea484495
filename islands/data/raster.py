"""Decodes image files and NumPy arrays, without losing the difference between any two values."""

import io
import warnings
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from islands.data.palette import Mask, Pixels, pack_colours, unpack_colours
from islands.errors import InputError

MAX_PIXEL_COUNT = 80_000_000
# Larger images are sampled down to this side before their pixels are converted.
MAX_WORKING_SIDE = 1024
# Pillow's raster formats. Its others start external programs or need a separate decoder.
FORMATS = (
    *("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000", "ICO", "CUR", "ICNS"),
    *("PPM", "PCX", "PSD", "QOI", "SGI", "SUN", "DDS", "DIB", "XBM", "XPM", "TGA"),
)
# Suffixes of pictures that Pillow does not know.
OTHER_PICTURE_SUFFIXES = (".svg", ".heic", ".heif", ".jxl", ".xcf", ".ase", ".aseprite", ".avif")
MIN_VISIBLE_ALPHA = 128


@dataclass
class Raster:
    """A decoded image."""

    # 0xRRGGBB for colour, or the grey level at its full depth. Invisible pixels all have -1.
    values: NDArray[Any]
    visible: Mask
    # The grey levels of black and white. None for colour.
    grey_range: tuple[float, float] | None = None
    # Whether compression noise makes exact values meaningless.
    is_lossy: bool = False
    # Sentences for the user about whatever decoding left out.
    notes: list[str] = field(default_factory=list)

    def convert_to_rgb(self, values: NDArray[Any]) -> Pixels:
        """Return the 8-bit colour of each of `values`."""
        if self.grey_range is None:
            return unpack_colours(values)
        black, white = self.grey_range
        levels = np.clip((values.astype(float) - black) / (white - black) * 256, 0, 255)
        return np.repeat(levels.astype(np.int32)[..., None], 3, axis=-1)


def decode_raster(data: bytes, name: str) -> Raster | None:
    """Decode an image or a `.npy` array. Return None if neither content nor name suggests one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if data.startswith(b"\x93NUMPY"):
                return _decode_array(np.load(io.BytesIO(data), allow_pickle=False), name)
            image = open_image(data, name)
            is_lossy_webp = image.format == "WEBP" and b"VP8L" not in data
            is_lossy = is_lossy_webp or image.format in ("JPEG", "MPO", "AVIF")
            return _decode_image(image, name, is_lossy)
    except Image.UnidentifiedImageError:
        suffix = PurePath(name).suffix.lower()
        if suffix in (*Image.registered_extensions(), *OTHER_PICTURE_SUFFIXES):
            raise InputError(
                f"{name} is damaged, or not in a supported image format. Save it as a PNG."
            ) from None
        return None
    except InputError:
        raise
    except Exception as error:
        # The decoders raise many types of exception for damaged files.
        raise InputError(f"cannot read the image {name}: {error}") from None


def open_image(data: bytes, name: str) -> Image.Image:
    """Parse the header of an image in one of FORMATS, and check its size."""
    # Importing all of Pillow's decoders takes longer than reading a PNG.
    if not data.startswith(b"\x89PNG"):
        Image.init()
    formats = [key for key in FORMATS if key == "PNG" or key in Image.OPEN]
    image = Image.open(io.BytesIO(data), formats=formats)
    _check_pixel_count(image.width * image.height, name)
    return image


def _decode_image(image: Image.Image, name: str, is_lossy: bool = False) -> Raster:
    notes = []
    if image.format not in ("MPO", "PSD") and (frame_count := getattr(image, "n_frames", 1)) > 1:
        notes.append(f"Read the first of {frame_count:,} frames.")
    # The storage format, such as "L;2" or "RGB;16B", is only known before the pixels are loaded.
    raw_mode = str(image.tile[0][3]) if getattr(image, "tile", None) else ""  # type: ignore[attr-defined]
    is_truncated = image.mode.startswith("RGB") and ";16" in raw_mode
    if "transparency" in image.info and image.format == "PNG":
        _scale_transparent_colour(image, raw_mode)
    if is_lossy and max(image.size) > MAX_WORKING_SIDE:
        # Exact colours and blocks are not looked for, so the full resolution is not needed.
        notes.append(f"Sampled {max(image.size):,} pixels a side down to {MAX_WORKING_SIDE:,}.")
        image.thumbnail((MAX_WORKING_SIDE,) * 2, Image.Resampling.NEAREST, reducing_gap=None)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image)
        raster = _convert_levels(levels, levels != image.info.get("transparency", np.nan))
    else:
        raster = _convert_rgba(np.asarray(image.convert("RGBA")), name)
    if image.mode == "P" and np.ptp(raster.values) == 0 and np.ptp(np.asarray(image)):
        # A label mask that was saved without a palette.
        raster = _convert_levels(np.asarray(image), raster.visible)
    if is_truncated:
        if np.ptp(raster.values) == 0:
            raise InputError(
                f"{name} has 16 bits per colour channel, and its upper 8 bits are uniform. Save "
                "it as greyscale without alpha, or with 8 bits per channel."
            )
        notes.append("Read the upper 8 of 16 bits per channel.")
    raster.is_lossy, raster.notes = is_lossy, notes + raster.notes
    return raster


def _scale_transparent_colour(image: Image.Image, raw_mode: str) -> None:
    """Pillow scales the pixels of these PNG formats to 8 bits, but not the transparent colour."""
    colour = image.info["transparency"]
    if raw_mode == "RGB;16B":
        image.info["transparency"] = tuple(channel >> 8 for channel in colour)
    elif raw_mode in ("L;2", "L;4") and colour < (level_count := 2 ** int(raw_mode[-1])):
        image.info["transparency"] = colour * 255 // (level_count - 1)


def _decode_array(array: NDArray[Any], name: str) -> Raster:
    if array.ndim == 3 and array.shape[2] in (3, 4) and array.dtype == np.uint8 and array.size:
        return _decode_image(Image.fromarray(array), name)
    if array.ndim != 2 or array.dtype.kind not in "buif" or not array.size:
        raise InputError(
            f"{name} holds {array.dtype} values of shape {array.shape}. Expected a 2-D array of "
            "numbers, or uint8 values of shape (rows, columns, 3 or 4)."
        )
    _check_pixel_count(array.size, name)
    return _convert_levels(array, np.ones(array.shape, bool))


def _check_pixel_count(pixel_count: int, name: str) -> None:
    if pixel_count > MAX_PIXEL_COUNT:
        raise InputError(f"{name} is over the limit of {MAX_PIXEL_COUNT:,} pixels")


def _convert_rgba(rgba: NDArray[np.uint8], name: str) -> Raster:
    alpha = rgba[..., 3]
    visible = alpha >= MIN_VISIBLE_ALPHA
    if not visible.any():
        raise InputError(f"{name} leaves nothing to grow: every pixel is less than half opaque")
    is_grey = not (
        ((rgba[..., 0] != rgba[..., 1]) | (rgba[..., 1] != rgba[..., 2])) & visible
    ).any()
    values = rgba[..., 0].astype(np.int32) if is_grey else pack_colours(rgba)
    values[~visible] = -1
    raster = Raster(values, visible, (0, 255) if is_grey else None)
    if faint_count := np.count_nonzero(alpha) - np.count_nonzero(visible):
        raster.notes.append(f"Pixels less than half opaque ({faint_count:,}) are empty.")
    return raster


def _convert_levels(levels: NDArray[Any], visible: Mask) -> Raster:
    """Such files do not say which level is white, so take the first usual range that fits."""
    visible = visible & np.isfinite(levels)
    values = levels.astype(np.result_type(levels.dtype, np.int32))
    values[~visible] = -1
    lowest = float(values.min(where=visible, initial=0))
    highest = float(values.max(where=visible, initial=0))
    white = next((limit for limit in (1, 255, 65535) if highest <= limit), highest)
    if lowest < 0 or 255 < highest < 32768:
        white = highest
    return Raster(values, visible, (lowest, white))
