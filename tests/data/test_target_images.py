"""Images as targets: exact where that is possible, and with a note where it is not."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw, features

from islands.errors import InputError
from islands.problems.pattern.target import TargetSettings, read_target

# Colour 1 is the most frequent, as in a converted picture. No flip or rotation maps it to itself.
SITES = np.pad([[1, 1, 1, 2], [1, 0, 2, 3]], 1)
COLOURS = np.array([(255, 255, 255), (200, 0, 0), (0, 0, 200), (0, 160, 0)], np.uint8)
SPRITE = np.array(
    [
        [1, 0, 1, 0, 1, 1],
        [0, 3, 0, 3, 0, 1],
        [2, 2, 2, 2, 2, 0],
        [0, 3, 0, 1, 0, 1],
        [1, 0, 1, 0, 0, 1],
    ]
)
SPRITE_RGBA = np.column_stack([COLOURS, [0, 255, 255, 255]]).astype(np.uint8)[SPRITE]


def encode_image(image, image_format="PNG", **options):
    stream = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(stream, image_format, **options)
    return stream.getvalue()


def encode_png(samples, bit_depth, colour_type, transparent=()):
    """Write the PNG variants that Pillow cannot."""
    bits = np.asarray(samples)[..., None] >> np.arange(bit_depth)[::-1] & 1
    rows = np.packbits(bits.reshape(len(bits), -1), axis=1)
    height, width = bits.shape[:2]
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, bit_depth, colour_type, 0, 0, 0),
        *([b"tRNS" + np.array(transparent, ">u2").tobytes()] if transparent else []),
        b"IDAT" + zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


def read_image(data, name="target.png", **settings):
    """Return the sites, the palette and the notes as one string."""
    picture, notes = read_target(data, TargetSettings(target=name, **settings))
    return picture.sites.tolist(), picture.palette, " ".join(notes)


def draw_smooth_disc(side):
    image = Image.new("RGB", (8 * side, 8 * side), "white")
    ImageDraw.Draw(image).ellipse((side, side, 7 * side, 7 * side), fill="navy")
    return image.resize((side, side), Image.Resampling.LANCZOS)


@pytest.mark.parametrize("image_format", ["PNG", "GIF", "BMP", "TIFF", "TGA", "PPM", "PCX", "WEBP"])
@pytest.mark.parametrize("name", ["target", "target.jpg"])
def test_lossless_format_is_recognised_by_content(image_format, name):
    sites, palette, _ = read_image(encode_image(COLOURS[SITES], image_format, lossless=True), name)
    assert sites == SITES.tolist()
    assert np.array_equal(palette[:3], COLOURS[1:])


@pytest.mark.parametrize(("image_format", "name"), [("JPEG", "t.jfif"), ("AVIF", "t.avif")])
def test_lossy_format_is_reduced_to_its_main_colours(image_format, name):
    if image_format == "AVIF" and "avif" not in features.get_supported():
        pytest.skip("this Pillow has no AVIF support")
    data = encode_image(COLOURS[SITES].repeat(50, 0).repeat(50, 1), image_format)
    sites, _, notes = read_image(data, name, size=6)
    assert sites == SITES.tolist()
    assert "colours to 3" in notes


def test_icon_is_read():
    data = encode_image(SPRITE_RGBA[:, :5], "ICO", sizes=[(5, 5)])
    assert (np.array(read_image(data, "target.ico")[0]) > 0).tolist() == (
        SPRITE[:, :5] > 0
    ).tolist()


@pytest.mark.parametrize(
    ("dtype", "image_format"),
    [("u1", "PNG"), ("u1", "PPM"), ("u2", "PNG"), ("u2", "TIFF"), ("i4", "TIFF"), ("f4", "TIFF")],
)
def test_label_mask_keeps_its_numbers(dtype, image_format):
    labels = np.array([[2, 2, 0, 7], [2, 2, 0, 1]])
    sites, _, notes = read_image(encode_image(labels.astype(dtype), image_format))
    assert sites == labels.tolist()
    assert "label mask" in notes


def test_label_mask_is_read_from_rgb_palette_and_array_files():
    grey = Image.fromarray(SITES.astype(np.uint8))
    without_palette = Image.frombytes("P", grey.size, grey.tobytes())
    without_palette.putpalette(bytes(768))
    stream = io.BytesIO()
    np.save(stream, SITES)
    for data in (
        encode_image(grey.convert("RGB")),
        encode_image(without_palette),
        stream.getvalue(),
    ):
        assert read_image(data)[0] == SITES.tolist()


@pytest.mark.parametrize(
    "levels",
    [
        np.array([0, 1, 2, 255], "u1"),
        np.array([0, 10, 20, 30], "u1"),
        np.array([0, 1000, 1001, 1002], "u2"),
        np.array([0, -1, 1, 2], "i4"),
        np.array([0, 2**30, 2**30 + 1, 2**30 + 2], "i4"),
    ],
    ids=str,
)
def test_other_labels_are_numbered_in_order(levels):
    sites, _, notes = read_image(encode_image(levels[SITES], "TIFF"))
    assert sites == SITES.tolist()
    assert f"{levels[3]} is colour 3" in notes


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("i4", 65535), ("i4", 255), ("f4", 1)])
def test_deep_greys_are_read_as_at_8_bits(dtype, white):
    greys = np.array([255, 0, 85, 170])
    data = encode_image((greys * white / 255).astype(dtype)[SITES], "TIFF")
    sites, palette, _ = read_image(data)
    assert (sites, [red for red, _, _ in palette[:3]]) == (SITES.tolist(), [0, 85, 170])


def test_nan_is_empty():
    data = encode_image(np.array([np.nan, 0.0, 0.4, 0.9], "f4")[SPRITE], "TIFF")
    assert read_image(data)[0] == SPRITE.tolist()


@pytest.mark.parametrize("bit_depth", [2, 4, 8, 16])
def test_transparent_grey_is_empty_at_every_bit_depth(bit_depth):
    levels = np.array([2, 0, 1, 3]) * (2**bit_depth - 1) // 3
    data = encode_png(levels[SPRITE], bit_depth, colour_type=0, transparent=[levels[0]])
    assert read_image(data)[0] == SPRITE.tolist()


def test_transparent_colour_is_empty_at_16_bits():
    colours = COLOURS.astype(int) * 256 + 7
    sites, _, notes = read_image(encode_png(colours[SPRITE], 16, 2, colours[0].tolist()))
    assert sites == SPRITE.tolist()
    assert "upper 8 of 16 bits" in notes


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "store"),
    # How the EXIF standard stores an upright picture under each orientation.
    [
        (2, np.fliplr),
        (3, lambda pixels: np.rot90(pixels, 2)),
        (4, np.flipud),
        (5, lambda pixels: pixels.swapaxes(0, 1)),
        (6, np.rot90),
        (7, lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1)),
        (8, lambda pixels: np.rot90(pixels, -1)),
    ],
)
def test_exif_orientation_is_applied(image_format, orientation, store):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode_image(store(COLOURS[SITES]), image_format, exif=exif, lossless=True)
    assert read_image(data)[0] == SITES.tolist()


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40)), elements=st.integers(0, 9)),
    st.lists(st.tuples(*[st.integers(100, 104)] * 3), min_size=10, max_size=10, unique=True),
)
def test_up_to_nine_colours_are_kept_however_similar_or_rare(sites, colours):
    sites[0, 0] = 1
    rgba = np.column_stack([colours, [0] + [255] * 9]).astype(np.uint8)[sites]
    result, palette, _ = read_image(encode_image(rgba), background="none")
    expected = rgba[..., :3] * (sites > 0)[..., None]
    assert np.array_equal(np.array([(0, 0, 0), *palette])[np.array(result)], expected)


def test_shade_of_the_background_is_a_colour():
    colours = np.array([(255, 255, 255), (250, 250, 240), (255, 250, 250), (254, 255, 255)], "u1")
    sites, _, notes = read_image(encode_image(colours[SITES]))
    assert sites == SITES.tolist()
    assert "#ffffff is empty" in notes


def test_single_pixel_survives_in_an_anti_aliased_image():
    image = draw_smooth_disc(48)
    image.putpixel((20, 24), (255, 0, 0))
    sites, palette, notes = read_image(encode_image(image))
    assert np.argwhere(np.array(sites) > 1).tolist() == [[24, 20]]
    assert palette[1] == (255, 0, 0)
    assert "colours to 2" in notes


@pytest.mark.parametrize(
    ("settings", "expected_sites", "expected_note"),
    [
        ({"background": "none"}, [1, 2, 3, 4], ""),
        ({"background": "#c80000"}, [1, 0, 2, 3], ""),
        ({"background": "yellow"}, [1, 2, 3, 4], "No pixel has the background colour"),
        ({"colours": 1}, [0, 1, 1, 1], "Reduced 3 colours to 1"),
        ({"colours": ("lime", "blue", "red")}, [0, 3, 2, 1], ""),
        ({"colours": ("lime", "blue", "red", "snow")}, [4, 3, 2, 1], ""),
    ],
)
def test_colour_settings_apply_to_exact_images(settings, expected_sites, expected_note):
    sites, _, notes = read_image(encode_image(COLOURS[SITES]), **settings)
    assert sites == np.array(expected_sites)[SITES].tolist()
    assert expected_note in notes


@pytest.mark.parametrize("width", [66, 96, 100, 256, 500, 3000])
def test_enlarged_pixel_art_is_read_at_its_own_size(width):
    size = (width, round(width * 5 / 6))
    image = Image.fromarray(SPRITE_RGBA).resize(size, Image.Resampling.NEAREST)
    sites, _, notes = read_image(encode_image(image))
    assert sites == SPRITE.tolist()
    assert "pixel art of 6 × 5" in notes


def test_enlarged_pixel_art_is_found_inside_a_margin():
    pixels = np.pad(SPRITE_RGBA.repeat(20, 0).repeat(20, 1), ((13, 17), (21, 11), (0, 0)))
    assert read_image(encode_image(pixels))[0] == np.pad(SPRITE, 1).tolist()


def test_small_image_of_blocks_keeps_its_size():
    sites, _, notes = read_image(encode_image(SPRITE_RGBA.repeat(8, 0).repeat(8, 1)))
    assert sites == SPRITE.repeat(8, 0).repeat(8, 1).tolist()
    assert "problem.size = 6" in notes


def test_scaling_and_lost_colours_are_reported():
    pixels = COLOURS[np.repeat([[1, 2]], 50, 1).repeat(100, 0)]
    pixels[7, 7] = COLOURS[3]
    sites, _, notes = read_image(encode_image(pixels))
    assert [len(set(row)) for row in sites] == [2] * 16
    assert "Scaled 100 × 100 pixels down" in notes
    assert "Colour 3 covers no site" in notes
    assert read_image(encode_image(pixels), size=100)[0][7][7] == 3


def test_ignored_frames_and_faint_pixels_are_reported():
    frames = [Image.fromarray(COLOURS[sites]) for sites in (SITES, 3 - SITES)]
    data = encode_image(frames[0], "GIF", save_all=True, append_images=frames[1:])
    assert read_image(data)[0] == SITES.tolist()
    assert "first of 2 frames" in read_image(data)[2]
    faint = SPRITE_RGBA.copy()
    faint[SPRITE == 3, 3] = 100
    assert "less than half opaque (3)" in read_image(encode_image(faint))[2]


INVALID_IMAGES = {
    "label mask with 11 labels": encode_image(np.arange(12, dtype="u1").reshape(3, 4)),
    "every pixel is 0": encode_image(np.zeros((4, 4), "u1")),
    "less than half opaque": encode_image(np.zeros((4, 4, 4), "u1")),
    "too similar": encode_image(SITES.astype("u1").repeat(8, 0).repeat(8, 1), "JPEG"),
    "upper 8 bits are uniform": encode_png(np.dstack([SITES] * 3), 16, colour_type=2),
    "too thin": encode_image(np.eye(200, dtype="u1")),
    "cannot read the image": encode_image(draw_smooth_disc(48))[:200],
    "Save it as a PNG": b"<svg></svg>",
    "limit of 80,000,000 pixels": b"P5 9000 9000 255 ",
}


@pytest.mark.parametrize("message", INVALID_IMAGES)
def test_unusable_image_is_rejected_with_its_cause(message):
    with pytest.raises(InputError, match=message):
        read_image(INVALID_IMAGES[message])
