"""Colour quantisation for images with gradients, anti-aliased edges or compression noise."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from islands.picture import MAX_SITE_VALUE, Colour, Sites

# Colours within this RGB distance are shades of one colour.
SHADE_DISTANCE = 48
# A colour within this distance of the segment between two others may be their blend.
BLEND_DISTANCE = 24
# A colour this far from every blend of the palette is neither anti-aliasing nor noise.
ACCENT_DISTANCE = 96
# The smallest fraction of the foreground that a main colour covers.
MIN_COLOUR_FRACTION = 0.005
# The smallest fraction of the border that a background colour covers.
MIN_BORDER_FRACTION = 0.9
# The weights of red, green and blue in luma, in thousandths, from ITU-R BT.601.
LUMA_WEIGHTS = (299, 587, 114)

# The last axis is red, green and blue.
Pixels = NDArray[np.int32]
Mask = NDArray[np.bool_]


def compute_distances(pixels: Pixels | list[Colour], colour: Colour) -> NDArray[np.float64]:
    """Return the Euclidean RGB distance of each pixel from `colour`."""
    return np.sqrt(np.square(np.subtract(pixels, colour, dtype=np.int32)).sum(axis=-1))


def pack_colours(pixels: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return each pixel as the integer 0xRRGGBB."""
    codes = pixels[..., 0].astype(np.int32)
    for channel in (1, 2):
        codes <<= 8
        codes |= pixels[..., channel]
    return codes


def unpack_colours(codes: NDArray[np.integer]) -> Pixels:
    """Invert `pack_colours`."""
    return (codes[..., None] >> [16, 8, 0] & 255).astype(np.int32)


def get_border(array: NDArray[np.generic]) -> NDArray[np.generic]:
    """Return the first and last rows and columns of `array`, concatenated."""
    return np.concatenate([array[0], array[-1], array[:, 0], array[:, -1]])


def find_background(pixels: Pixels, visible: Mask) -> list[Colour]:
    """Return the colour that surrounds an opaque image, or an empty list if there is none."""
    border = get_border(pixels).astype(np.int32)
    colour = _find_most_frequent(border)
    surrounds = (compute_distances(border, colour) <= SHADE_DISTANCE).mean() >= MIN_BORDER_FRACTION
    is_uniform = (compute_distances(pixels, colour) <= SHADE_DISTANCE).all()
    return [colour] if visible.all() and surrounds and not is_uniform else []


def exclude_palette_shades(background: list[Colour], palette: list[Colour]) -> list[Colour]:
    """Return the colours of `background` that are not a shade of a colour in `palette`."""
    return [
        colour for colour in background if compute_distances(palette, colour).min() > SHADE_DISTANCE
    ]


def find_main_colours(
    pixels: Pixels, visible: Mask, background: list[Colour], is_lossy: bool = False
) -> list[Colour]:
    """Return the foreground colours, most frequent first, without the blends along edges.

    With `is_lossy`, the colour fringes that compression leaves along edges are also omitted.
    """
    remaining = visible.copy()
    for colour in background:
        remaining &= compute_distances(pixels, colour) > SHADE_DISTANCE
    min_pixel_count = MIN_COLOUR_FRACTION * remaining.sum()
    clusters: list[tuple[Colour, Mask]] = []
    while remaining.sum() > min_pixel_count and len(clusters) < 4 * MAX_SITE_VALUE:
        # Start from the fullest coarse bin, since noise can make every exact colour rare.
        candidates = pixels[remaining]
        in_fullest_bin = (candidates >> 4 == _find_most_frequent(candidates >> 4)).all(-1)
        colour = _find_most_frequent(candidates[in_fullest_bin])
        covered = remaining & (compute_distances(pixels, colour) <= SHADE_DISTANCE)
        remaining &= ~covered
        clusters.append((colour, covered))
    clusters.sort(key=lambda cluster: -cluster[1].sum())
    clusters = [cluster for cluster in clusters if cluster[1].sum() >= min_pixel_count]
    has_blends = len(np.unique(pack_colours(pixels[visible]))) > MAX_SITE_VALUE + 1
    all_colours = background + [colour for colour, _ in clusters]
    thin_colours = [colour for colour, covered in clusters if has_blends and _is_thin(covered)]
    area_colours = [colour for colour in all_colours if colour not in thin_colours]
    edge_colours = [
        colour
        for colour in thin_colours
        if _is_blend(colour, all_colours) or (is_lossy and _is_fringe(colour, area_colours))
    ]
    return [colour for colour, _ in clusters if colour not in edge_colours]


def find_accent_colours(pixels: Pixels, palette: list[Colour], max_count: int) -> list[Colour]:
    """Return up to `max_count` colours of `pixels`, however rare, that `palette` cannot mix."""
    accents: list[Colour] = []
    while len(accents) < max_count:
        colours = palette + accents
        for pair in combinations([colours[0], *colours], 2):
            pixels = pixels[_compute_blend_distances(pixels, *pair) > ACCENT_DISTANCE]
        if not len(pixels):
            break
        accents.append(_find_most_frequent(pixels))
    return accents


def assign_sites(
    pixels: Pixels, visible: Mask, background: list[Colour], palette: list[Colour]
) -> Sites:
    """Return 0 for invisible and background pixels, and n for those that match `palette[n - 1]`.

    A blend goes to the nearer of the two colours that it mixes, even if a third is nearer still.
    """
    colours = background + palette
    codes, code_indices = np.unique(pack_colours(pixels), return_inverse=True)
    shades = unpack_colours(codes)
    distances = np.array([compute_distances(shades, colour) for colour in colours])
    choices = distances.argmin(axis=0)
    best_distances = np.full(len(shades), float(BLEND_DISTANCE))
    is_unmixed = distances.min(axis=0) <= BLEND_DISTANCE
    for first, second in combinations(range(len(colours)), 2):
        blend_distances = _compute_blend_distances(shades, colours[first], colours[second])
        nearer = np.where(distances[first] <= distances[second], first, second)
        choices = np.where((blend_distances < best_distances) & ~is_unmixed, nearer, choices)
        best_distances = np.minimum(blend_distances, best_distances)
    values = np.maximum(choices + 1 - len(background), 0).astype(np.uint8)
    return values[code_indices].reshape(visible.shape) * visible


def _find_most_frequent(pixels: Pixels) -> Colour:
    codes, counts = np.unique(pack_colours(pixels), return_counts=True)
    red, green, blue = int(codes[counts.argmax()]).to_bytes(3)
    return red, green, blue


def _is_thin(area: Mask) -> bool:
    inside = area[1:-1, 1:-1] & area[:-2, 1:-1] & area[2:, 1:-1] & area[1:-1, :-2] & area[1:-1, 2:]
    return bool(inside.sum() < 0.2 * area.sum())


def _compute_blend_distances(pixels: Pixels, first: Colour, second: Colour) -> NDArray[np.float64]:
    """Return the distance of each pixel from the nearest blend of two colours."""
    offsets, line = pixels - np.array(first), np.subtract(second, first)
    fractions = np.clip(offsets @ line / max(line @ line, 1), 0, 1)
    return np.sqrt(np.square(offsets - fractions[..., None] * line).sum(axis=-1))


def _is_blend(colour: Colour, palette: list[Colour]) -> bool:
    pairs = combinations([other for other in palette if other != colour], 2)
    return any(
        _compute_blend_distances(np.array(colour), *pair) <= BLEND_DISTANCE for pair in pairs
    )


def _is_fringe(colour: Colour, palette: list[Colour]) -> bool:
    """Whether luma and chroma each lie between two colours'. Compression blurs them separately."""
    for pair in combinations(palette, 2):
        colours = np.array([colour, *pair])
        lumas = colours @ LUMA_WEIGHTS // 1000
        chromas = colours - lumas[:, None]
        is_between = min(lumas[1:]) - BLEND_DISTANCE <= lumas[0] <= max(lumas[1:]) + BLEND_DISTANCE
        if is_between and _compute_blend_distances(*chromas) <= SHADE_DISTANCE:
            return True
    return False
