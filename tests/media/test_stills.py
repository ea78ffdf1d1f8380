"""Pixels: every kind of picture is read right, written right or refused by name."""

import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.media.stills import Still, read_still, write_still

pytestmark = pytest.mark.filterwarnings("error::unmurk.errors.UnmurkWarning")


def noise(*shape, dtype=np.uint8):
    values = np.random.default_rng(0).random(shape)
    peak = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    return (values * peak).astype(dtype)


def scene(height=48, width=64):
    return cv2.resize(noise(4, 5, 3), (width, height), interpolation=cv2.INTER_CUBIC)


def rewritten(pixels, path):
    write_still(path, Still(pixels), overwrite=True)
    return read_still(path).pixels


@given(
    size=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    channels=st.sampled_from([(), (2,), (3,), (4,)]),
    kind=st.sampled_from(
        [(".png", dtype) for dtype in ("u1", "u2", ">u2")]
        + [(".TIF", dtype) for dtype in ("u1", "u2", "f2", "f4", "f8")]
    ),
    step=st.sampled_from([1, -1, 2]),
)
def test_lossless_formats_keep_every_value(
    tmp_path_factory, size, channels, kind, step
):
    pixels = noise(*size, *channels, dtype=kind[1])[::step, ::step]
    back = rewritten(pixels, tmp_path_factory.mktemp("still") / f"霧 50%: a{kind[0]}")
    assert back.dtype == pixels.dtype.newbyteorder("=")
    assert back.shape == pixels.shape
    assert back.flags.writeable
    assert_array_equal(back, pixels)


@pytest.mark.parametrize(("name", "channels"), [("a.webp", 4), ("a.bmp", 3)])
def test_webp_and_bmp_are_lossless(tmp_path, name, channels):
    pixels = noise(21, 33, channels)
    assert_array_equal(rewritten(pixels, tmp_path / name), pixels)


def test_jpeg_is_visually_lossless(tmp_path):
    error = rewritten(scene(), tmp_path / "a.jpg").astype(float) - scene()
    assert 10 * np.log10(255**2 / np.mean(error**2)) > 43


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_another_library_reads_the_16_bits(tmp_path, name):
    pixels = noise(5, 7, 3, dtype=np.uint16)
    write_still(tmp_path / name, Still(pixels))
    seen = cv2.imread(str(tmp_path / name), cv2.IMREAD_UNCHANGED)
    assert_array_equal(seen[..., ::-1], pixels)


@pytest.mark.parametrize(
    ("mode", "name", "options", "shown_as"),
    [
        ("P", "a.png", {}, "RGB"),
        ("P", "a.png", {"transparency": 3}, "RGBA"),
        ("L", "a.png", {"transparency": 120}, "LA"),
        ("RGB", "a.png", {"transparency": tuple(scene()[0, 0].tolist())}, "RGBA"),
        ("1", "a.png", {}, "L"),
        ("P", "a.bmp", {}, "RGB"),
        ("P", "a.tif", {}, "RGB"),
        ("1", "a.tif", {"compression": "group4"}, "L"),
        ("RGB", "a.tif", {"compression": "tiff_lzw"}, "RGB"),
        ("YCbCr", "a.tif", {"compression": "jpeg"}, "RGB"),
        ("CMYK", "a.tif", {}, "RGB"),
        ("CMYK", "a.jpg", {}, "RGB"),
        ("L", "a.jpg", {"progressive": True}, "L"),
        ("RGB", "a.avif", {}, "RGB"),
        ("RGB", "png-in-disguise.jpg", {"format": "PNG"}, "RGB"),
    ],
)
def test_every_mode_is_read_as_shown(tmp_path, mode, name, options, shown_as):
    Image.fromarray(scene()).convert(mode).save(tmp_path / name, **options)
    with Image.open(tmp_path / name) as image:
        shown = np.asarray(image.convert(shown_as), dtype=int)
    assert_allclose(read_still(tmp_path / name).pixels, shown, atol=1)


def test_tiff_sample_layouts(tmp_path):
    def read(samples, **options):
        tifffile.imwrite(tmp_path / "a.tif", samples, **options)
        return read_still(tmp_path / "a.tif").pixels

    rgb = noise(20, 37, 3, dtype=np.uint16)
    planes = np.moveaxis(rgb, -1, 0)
    assert_array_equal(read(planes, photometric="rgb", planarconfig="separate"), rgb)
    assert_array_equal(read(rgb, tile=(16, 16), byteorder=">"), rgb)
    assert_array_equal(read(rgb, bigtiff=True), rgb)
    grey = rgb[..., 0]
    assert_array_equal(read(grey, photometric="miniswhite"), 65535 - grey)
    assert_allclose(read(grey >> 4, bitspersample=12), grey.astype(int), atol=16)
    premultiplied = np.full((2, 2, 4), (40, 20, 0, 51), np.uint8)
    straight = read(premultiplied, extrasamples=["assocalpha"])
    assert straight[0, 0].tolist() == [200, 100, 0, 51]


@pytest.mark.parametrize("shape", [(3, 6, 5, 1), (4, 6, 3, 1), (2, 6, 5, 3)])
def test_a_tiff_stack_keeps_every_page(tmp_path, shape):
    stack = noise(*shape)
    assert_array_equal(rewritten(stack, tmp_path / "a.tif"), stack)
    with Image.open(tmp_path / "a.tif") as image:
        assert image.n_frames == len(stack)
    with pytest.raises(UnmurkError, match="not a stack"):
        write_still(tmp_path / "a.png", Still(stack))


def test_previews_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(scene())
        tiff.write(scene(12, 16), subfiletype=1)
    assert_array_equal(read_still(tmp_path / "a.tif").pixels, scene())
    preview = Image.fromarray(scene(12, 16))
    Image.fromarray(scene()).save(
        tmp_path / "drone.jpg", "MPO", save_all=True, append_images=[preview]
    )
    assert read_still(tmp_path / "drone.jpg").pixels.shape == scene().shape


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("a.png", (48, 64), "animation of 2"),
        ("a.webp", (48, 64), "animation of 2"),
        ("a.tif", (20, 20), "2 pages differ"),
    ],
)
def test_pages_that_cannot_be_kept_are_refused(tmp_path, name, size, cause):
    second = Image.fromarray(255 - scene(*size))
    Image.fromarray(scene()).save(
        tmp_path / name, save_all=True, append_images=[second]
    )
    with pytest.raises(UnmurkError, match=f"{name}: .*{cause}"):
        read_still(tmp_path / name)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (noise(5, 6, 7), {"imagej": True, "truncate": True}, "1 of its 5"),
        (noise(5, 6, 7), {"truncate": True}, "1 of its 5"),
        (noise(6, 7, 5), {"planarconfig": "contig"}, "5 bands"),
        (noise(6, 7, 3), {"photometric": "cielab"}, "CIELAB"),
        (noise(6, 7, dtype=np.int32), {}, "int32"),
    ],
)
def test_other_tiffs_are_refused_by_name(tmp_path, samples, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    with pytest.raises(UnmurkError, match=cause):
        read_still(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "avif", "heic"])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_a_truncated_file_is_an_error(tmp_path, suffix, share):
    path, image = tmp_path / f"cut.{suffix}", Image.fromarray(noise(48, 64, 3))
    (pillow_heif.from_pillow(image) if suffix == "heic" else image).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UnmurkError, match=rf"cut\.{suffix}: [^\n]*truncated[^\n]*$"):
        read_still(path)


def test_a_stack_cut_between_pages_is_an_error(tmp_path):
    path = tmp_path / "cut.tif"
    write_still(path, Still(noise(4, 6, 5, 3)))
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[2].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(UnmurkError, match="pages are missing"):
        read_still(path)


def test_text_is_not_a_picture(tmp_path):
    (tmp_path / "notes.png").write_text("fog at dawn")
    with pytest.raises(UnmurkError, match=r"notes\.png: not a picture"):
        read_still(tmp_path / "notes.png")


def claim_size(path, side):
    """Make a tiny file's header declare a huge square."""
    Image.new("RGB", (8, 8)).save(path)
    content = bytearray(path.read_bytes())
    if path.suffix == ".jpg":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    elif path.suffix == ".png":
        struct.pack_into(">II", content, 16, side, side)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    elif path.suffix == ".bmp":
        struct.pack_into("<II", content, 18, side, side)
    path.write_bytes(content)
    if path.suffix == ".tif":
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                tiff.pages[0].tags[tag].overwrite(side)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp"])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, name):
    claim_size(tmp_path / name, 60000)
    with pytest.raises(UnmurkError, match=r"60000x60000 .* 250 megapixels"):
        read_still(tmp_path / name)


def test_a_200_megapixel_picture_is_within_the_limit(tmp_path):
    Image.new("L", (16320, 12288), 90).save(tmp_path / "phone.jpg")
    assert read_still(tmp_path / "phone.jpg").pixels.shape == (12288, 16320)


@pytest.mark.parametrize(
    ("values", "dtype", "name", "expected"),
    [
        ([0, 32896, 65535], np.uint16, "a.bmp", [0, 128, 255]),
        ([0, 2055, 4095], np.uint16, "a.bmp", [0, 128, 255]),
        ([np.nan, -1, 0.25, 1.5], np.float32, "a.png", [0, 0, 16384, 65535]),
    ],
)
def test_lost_depth_is_scaled_and_named(tmp_path, values, dtype, name, expected):
    with pytest.warns(UnmurkWarning, match="cannot hold .* written with"):
        back = rewritten(np.array([values], dtype), tmp_path / name)
    assert back.tolist() == [expected]


def test_lost_alpha_is_named_and_hides_what_it_hid(tmp_path):
    hidden = np.full((8, 8, 4), (200, 0, 0, 0), np.uint8)
    with pytest.warns(UnmurkWarning, match="JPEG cannot hold transparency"):
        assert rewritten(hidden, tmp_path / "a.jpg").min() == 255
    opaque = np.dstack([scene(), np.full((48, 64), 255, np.uint8)])
    assert_array_equal(rewritten(opaque, tmp_path / "a.bmp"), scene())


@pytest.mark.parametrize(
    ("name", "cause"), [("a.webp", "at most 16383"), ("a.mp4", r"end in one of \.jpg")]
)
def test_impossible_outputs_are_refused(tmp_path, name, cause):
    with pytest.raises(UnmurkError, match=cause):
        write_still(tmp_path / name, Still(noise(1, 16384)))
    assert not list(tmp_path.iterdir())


def test_tiled_ten_bit_heic(tmp_path):
    pixels = scene(130, 150).astype(np.uint16) * 257
    heif = pillow_heif.from_bytes("RGB;16", (150, 130), pixels.tobytes())
    heif.save(tmp_path / "a.heic", quality=-1, chroma=444, tile_size=64)
    back = read_still(tmp_path / "a.heic").pixels
    assert_allclose(back, pixels.astype(int), atol=300)


def test_hdr_heic_is_refused(tmp_path):
    heif = pillow_heif.from_pillow(Image.fromarray(scene()))
    heif.save(tmp_path / "a.heic", transfer_characteristics=16)
    with pytest.raises(UnmurkError, match=r"HDR \(PQ\)"):
        read_still(tmp_path / "a.heic")


def test_stills_need_neither_pyav_nor_torch():
    code = "import sys, unmurk.media.stills; print({'av', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("cmyk.jpg", (100, 100, 3), np.uint8),
        ("exif_orientation6.jpg", (1800, 1200, 3), np.uint8),
        ("gray16_bigendian.tif", (64, 64), np.uint16),
        ("icc_non_srgb.jpg", (250, 425, 3), np.uint8),
        ("palette_alpha.png", (150, 162, 4), np.uint8),
        ("photo.heic", (1920, 1080, 3), np.uint8),
        ("rgb16.png", (48, 64, 3), np.uint16),
        ("rgb16.tiff", (40, 100, 3), np.uint16),
        ("rgba.png", (150, 162, 4), np.uint8),
    ],
)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_real_files(shared_data, tmp_path, name, shape, dtype, suffix):
    source, copy = shared_data / "media" / name, tmp_path / f"copy{suffix}"
    still = read_still(source)
    assert (still.pixels.shape, still.pixels.dtype) == (shape, dtype)
    write_still(copy, still)
    assert_array_equal(read_still(copy).pixels, still.pixels)
    assert read_still(copy).metadata.icc_profile == still.metadata.icc_profile
    if dtype == np.uint8 and source.suffix != ".heic":
        with Image.open(source) as image:
            shown = ImageOps.exif_transpose(image).convert("RGBA")
        assert_allclose(still.pixels, np.array(shown, int)[..., : shape[2]], atol=1)
