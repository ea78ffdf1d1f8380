"""Orientation, colour profiles, EXIF and XMP on their way from input to output."""

import io
import itertools
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo

from unmurk.errors import UnmurkWarning
from unmurk.media.stills import Metadata, Still, read_still, write_still

SUFFIXES = [".jpg", ".png", ".tif", ".webp"]
ADOBE_RGB = imagecodecs.cms_profile("adobergb")
XMP = b'<rdf:Description tiff:Orientation="6" drone-dji:GimbalYawDegree="+12.5"/>'
PICTURE = Image.fromarray(
    np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
)


def camera_exif(orientation=6):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    exif[Base.Artist] = "Zoë".encode()
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: "2024:11:03 07:15:00",
        Base.ExifImageWidth: 24,
        Base.ExifImageHeight: 16,
    }
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (46.0, 30.0, 12.5)}
    return exif.tobytes()


def convert(source, name):
    write_still(source.with_name(name), read_still(source))
    return Image.open(io.BytesIO(source.with_name(name).read_bytes()))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".avif"])
def test_pictures_are_read_upright_and_not_turned_twice(tmp_path, orientation, suffix):
    source = tmp_path / f"in{suffix}"
    PICTURE.save(source, exif=camera_exif(orientation))
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(source.read_bytes())))
    assert_array_equal(read_still(source).pixels, shown)
    assert_array_equal(ImageOps.exif_transpose(convert(source, "out.png")), shown)


@pytest.mark.parametrize(
    ("before", "after"), list(itertools.product(SUFFIXES, repeat=2))
)
def test_metadata_crosses_between_all_formats(tmp_path, before, after):
    PICTURE.save(
        tmp_path / "camera.jpg", exif=camera_exif(), icc_profile=ADOBE_RGB, xmp=XMP
    )
    convert(tmp_path / "camera.jpg", f"first{before}")
    result = convert(tmp_path / f"first{before}", f"second{after}")
    exif = result.getexif()
    assert result.size == (16, 24)
    assert result.info["icc_profile"] == ADOBE_RGB
    assert result.info["xmp"] == XMP.replace(b'"6"', b'"1"')
    assert exif.get(Base.Orientation, 1) == 1
    assert exif[Base.Artist].encode("latin-1").decode() == "Zoë"
    assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (46, 30, 12.5)
    assert exif.get_ifd(IFD.Exif) == {
        Base.DateTimeOriginal: "2024:11:03 07:15:00",
        Base.ExifImageWidth: 16,
        Base.ExifImageHeight: 24,
    }


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bits_with_a_profile_keep_it_and_use_the_full_range(tmp_path, name):
    dark = np.full((4, 5, 3), 900, np.uint16)
    metadata = Metadata(icc_profile=ADOBE_RGB, exif=camera_exif(1)[6:], dpi=(300, 300))
    write_still(tmp_path / name, Still(dark, metadata))
    back = read_still(tmp_path / name)
    assert_array_equal(back.pixels, dark)
    assert (back.metadata.icc_profile, back.white_level) == (ADOBE_RGB, 65535)
    assert back.metadata.dpi == pytest.approx((300, 300), abs=0.01)
    assert b"2024:11:03" in back.metadata.exif


def test_heic_is_turned_once_and_keeps_its_gamut(tmp_path):
    heif = pillow_heif.from_pillow(PICTURE)
    heif.save(
        tmp_path / "a.heic",
        exif=camera_exif(),
        quality=-1,
        chroma=444,
        color_primaries=12,
    )
    result = convert(tmp_path / "a.heic", "a.png")
    assert_allclose(
        ImageOps.exif_transpose(result), np.rot90(PICTURE, -1) * 1.0, atol=2
    )
    profile = ImageCms.ImageCmsProfile(io.BytesIO(result.info["icc_profile"])).profile
    display_p3_red = (0.515, 0.241, -0.001)
    assert profile.red_colorant[0] == pytest.approx(display_p3_red, abs=0.002)


def test_maker_notes_stay_put_and_the_old_thumbnail_is_unlinked(tmp_path):
    first = struct.pack("<HHHII", 1, Base.Orientation, 3, 1, 1)
    thumbnail = struct.pack("<HHHIII", 1, Base.Compression, 3, 1, 6, 0)
    rest = thumbnail + b"maker's bytes at a fixed offset"
    head = b"Exif\0\0II*\0\x08\0\0\0" + first
    PICTURE.save(tmp_path / "in.jpg", exif=head + struct.pack("<I", 26) + rest)
    assert (
        convert(tmp_path / "in.jpg", "out.jpg").info["exif"] == head + bytes(4) + rest
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("length", [7, 12, 20, 40, 70])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damaged_exif_does_not_cost_the_picture(tmp_path, length, suffix):
    PICTURE.save(tmp_path / "in.jpg", exif=camera_exif(1)[:length])
    write_still(tmp_path / f"out{suffix}", read_still(tmp_path / "in.jpg"))
    assert read_still(tmp_path / f"out{suffix}").pixels.shape == (16, 24, 3)


def test_a_block_too_long_for_jpeg_is_named(tmp_path):
    still = Still(np.asarray(PICTURE), Metadata(xmp=b" " * 70000))
    with pytest.warns(UnmurkWarning, match="XMP block is too long"):
        write_still(tmp_path / "a.jpg", still)


def test_pointers_to_a_motion_clip_go_with_the_clip(tmp_path):
    xmp = (
        b'<d GCamera:MotionPhoto="1" a="b"><Container:Directory>x</Container:Directory>'
    )
    PICTURE.save(tmp_path / "in.jpg", xmp=xmp)
    assert convert(tmp_path / "in.jpg", "out.jpg").info["xmp"] == b'<d  a="b">'


def test_comments_and_png_gamma_are_kept(tmp_path):
    PICTURE.save(tmp_path / "in.jpg", comment="trap 7")
    assert convert(tmp_path / "in.jpg", "out.jpg").info["comment"] == b"trap 7"
    chunks = PngInfo()
    chunks.add_text("Title", "trap 7")
    chunks.add(b"gAMA", struct.pack(">I", 100000))
    PICTURE.save(tmp_path / "in.png", pnginfo=chunks)
    assert convert(tmp_path / "in.png", "out.png").info == {
        "Title": "trap 7",
        "gamma": 1,
    }


def test_a_geotiff_keeps_its_place_and_its_fourth_band(tmp_path):
    bands = np.dstack([PICTURE, np.zeros((16, 24), np.uint8)])
    tags = [(33550, "d", 3, (0.5, 0.5, 0.0)), (34737, "s", 0, "WGS 84|")]
    tifffile.imwrite(
        tmp_path / "in.tif", bands, extrasamples=["unspecified"], extratags=tags
    )
    convert(tmp_path / "in.tif", "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        page = tiff.pages[0]
        assert [page.tags[tag[0]].value for tag in tags] == [tag[3] for tag in tags]
        assert page.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,)
    with pytest.warns(UnmurkWarning, match="extra band|map position"):
        assert_array_equal(convert(tmp_path / "in.tif", "out.png"), PICTURE)


def test_an_imagej_hyperstack_keeps_its_axes(tmp_path):
    stack = np.arange(2 * 3 * 6 * 7, dtype=np.uint16).reshape(2, 3, 6, 7)
    tifffile.imwrite(tmp_path / "in.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    convert(tmp_path / "in.tif", "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.series[0].axes == "TZYX"
        assert_array_equal(tiff.asarray(), stack)


def grey_press_profile():
    """A CMYK profile in which only black ink shows."""
    ramp = bytes(range(256))
    corners = itertools.product((0, 1), repeat=4)
    lab = b"".join(bytes([0 if inks[3] else 255, 128, 128]) for inks in corners)
    identity = (np.eye(3) * 65536).astype(">i4").tobytes()
    table = b"mft1\0\0\0\0\4\3\2\0" + identity + ramp * 4 + lab + ramp * 3
    header = struct.pack(
        ">I4xI12s12x4s", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp"
    )
    index = struct.pack(">I4sII", 1, b"A2B0", 144, len(table))
    return header.ljust(128, b"\0") + index + table


@pytest.mark.parametrize("name", ["in.jpg", "in.tif"])
def test_cmyk_goes_through_its_profile(tmp_path, name):
    inks = Image.new("CMYK", (8, 8), (255, 0, 0, 127))
    inks.save(tmp_path / name, icc_profile=grey_press_profile())
    result = convert(tmp_path / name, "out.png")
    half_lightness = 119
    assert_allclose(result, np.full((8, 8, 3), half_lightness), atol=2)
    assert result.info["icc_profile"][16:20] == b"RGB "
