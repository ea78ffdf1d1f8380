import tempfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmurk import UnmurkError, VideoReader, VideoWriter
from unmurk.errors import UnmurkWarning
from unmurk.frames import Orientation
from unmurk.media.clock import Clock
from unmurk.media.describe import ColourTags
from unmurk.media.pixel_format import planar_format
from unmurk.media.recode import blank_frame
from unmurk.media.rgb import to_rgb, upright_size, with_rgb
from unmurk.media.writer import write_like

pytestmark = pytest.mark.filterwarnings("error::unmurk.errors.UnmurkWarning")

COLOURS = np.array([(200, 40, 40), (30, 190, 60), (40, 60, 220), (255, 255, 255)], "u1")
FLATS = np.broadcast_to(COLOURS[:, None, None], (4, 48, 64, 3))
sizes = st.tuples(st.integers(1, 140), st.integers(1, 40))


def write(path, pictures, **options):
    with VideoWriter(path, **options) as writer:
        for picture in pictures:
            writer.write(picture)
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", None),
        ("a.mp4", "hevc"),
        ("a.mp4", "av1"),
        ("a.webm", None),
        ("a.mov", "prores"),
        ("a.mkv", "ffv1"),
        ("a.avi", None),
        ("a.gif", None),
    ],
)
def test_ffmpeg_sees_the_colours_and_the_rate(name, codec, ffmpeg, difference):
    path = write(ffmpeg.folder / name, FLATS, fps=12.5, codec=codec)
    assert difference(ffmpeg.pictures(path), FLATS) < 1.5
    times = ffmpeg.probe(path, frames=True)["times"]
    np.testing.assert_allclose(times, np.arange(4) / 12.5, atol=0.001)


@pytest.mark.parametrize(
    ("pictures", "white", "pix_fmt"),
    [
        (FLATS, None, "yuv420p"),
        (FLATS / 255, None, "yuv420p"),
        (FLATS.astype(">u2") * 257, None, "yuv420p10le"),
        (FLATS.astype("u2") * 16, 4095, "yuv420p10le"),
    ],
)
def test_depth_and_tags(pictures, white, pix_fmt, ffmpeg, difference):
    path = write(ffmpeg.folder / "a.mp4", pictures, fps=29.97, white=white)
    video = ffmpeg.probe(path)["video"]
    assert (video["pix_fmt"], video["r_frame_rate"]) == (pix_fmt, "30000/1001")
    assert video["color_space"] == video["color_primaries"] == "bt709"
    assert difference(list(VideoReader(path)), FLATS) < 1.5


@given(
    size=sizes,
    channels=st.sampled_from([None, 1, 2, 3, 4]),
    dtype=st.sampled_from(["u1", "u2"]),
    step=st.sampled_from([1, 2, -1]),
)
def test_ffv1_gives_back_every_value(size, channels, dtype, step):
    shape = (2, size[0], size[1] * abs(step), *([channels] if channels else []))
    random = np.random.default_rng(0)
    pictures = random.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    pictures = pictures[:, :, ::step]
    pictures.flags.writeable = False
    with (
        tempfile.TemporaryDirectory() as folder,
        VideoReader(write(Path(folder, "a.mkv"), pictures, codec="ffv1")) as video,
    ):
        read = np.array(list(video))
    order = {2: [0, 0, 0, 1], 3: [0, 1, 2], 4: [0, 1, 2, 3]}.get(channels, [0, 0, 0])
    np.testing.assert_array_equal(read, pictures.reshape(2, *size, -1)[..., order])


@given(
    size=sizes,
    name=st.sampled_from(["a.mp4", "a.webm", "a.mov"]),
    dtype=st.sampled_from(["u1", "u2", "f2", "f8"]),
    count=st.integers(1, 3),
)
def test_any_size_and_dtype_can_be_written(size, name, dtype, count):
    white = 1 if "f" in dtype else np.iinfo(dtype).max
    pictures = np.full((count, *size, 3), COLOURS[0] / 255 * white).astype(dtype)
    with (
        tempfile.TemporaryDirectory() as folder,
        VideoReader(write(Path(folder, name), pictures)) as video,
    ):
        read = np.array(list(video)) / np.iinfo(video.dtype).max * 255
    assert read.shape == pictures.shape
    np.testing.assert_allclose(read, np.broadcast_to(COLOURS[0], read.shape), atol=4)


@given(
    size=sizes,
    pix_fmt=st.sampled_from(
        ["yuv420p", "yuv422p10le", "yuv411p", "gbrp12le", "yuva444p"]
    ),
    tags=st.builds(ColourTags, st.sampled_from([1, 2, 6, 9]), st.integers(0, 2)),
    orientation=st.builds(Orientation, st.integers(0, 3), st.booleans()),
)
def test_rgb_and_planes_are_inverses(size, pix_fmt, tags, orientation):
    blank = blank_frame(planar_format(pix_fmt), tags, size)
    blank = replace(blank, orientation=orientation)
    shown = upright_size(blank)
    # Detail in brightness only, which every format can hold.
    detail = np.random.default_rng(0).integers(0, 100, (*shown, 1), "u1")
    picture = detail + np.array([120, 60, 30], "u1")
    frame = with_rgb(blank, picture)
    assert [plane.shape for plane in frame.planes] == [p.shape for p in blank.planes]
    scale = 1 if frame.coding.bits == 8 else 257
    np.testing.assert_allclose(to_rgb(frame)[..., :3] / scale, picture, atol=2)
    small = to_rgb(frame, (max(1, shown[0] // 2), max(1, shown[1] // 3)))
    assert small.shape[:2] == (max(1, shown[0] // 2), max(1, shown[1] // 3))


def test_chroma_is_enlarged_bilinearly_with_no_seams():
    blank = blank_frame(planar_format("yuv420p"), ColourTags(), (201, 35))
    random = np.random.default_rng(0)
    luma, *chroma = (random.integers(90, 160, p.shape, "u1") for p in blank.planes)
    large = [cv2.resize(plane, None, fx=2, fy=2)[:201, :35] for plane in chroma]
    matrix, black = blank.coding.from_rgb()
    expected = (np.dstack([luma, *large]) - black) @ np.linalg.inv(matrix).T * 255
    error = to_rgb(replace(blank, planes=(luma, *chroma))) - expected
    assert np.abs(error).max() < 3
    assert abs(error.mean()) < 0.3


@given(st.lists(st.none() | st.integers(-5000, 5000), max_size=30))
def test_the_clock_always_rises_and_keeps_good_times(stamps):
    clock = Clock(Fraction(1, 1000), 40)
    assert (np.diff([clock.tick(stamp, None) for stamp in stamps]) > 0).all()
    good, clock = sorted(set(stamps) - {None}), Clock(Fraction(1, 1000), 40)
    assert [clock.tick(stamp, None) for stamp in good] == good


def test_floats_out_of_range_are_clipped_and_nan_is_black(tmp_path):
    values = [np.nan, -3.0, 9.0, np.inf]
    path = write(tmp_path / "a.mp4", [np.full((16, 16), value) for value in values])
    assert [picture.mean() for picture in VideoReader(path)] == [0, 0, 255, 255]


def test_lost_transparency_is_named(tmp_path):
    write(tmp_path / "opaque.mp4", [np.full((16, 16, 4), 255, "u1")])
    with pytest.warns(UnmurkWarning, match="transparency is dropped"):
        write(tmp_path / "clear.mp4", [np.zeros((16, 16, 4), "u1")])


@pytest.mark.parametrize(
    ("pictures", "message"),
    [
        ([], "no frames"),
        ([FLATS[0], FLATS[0, 1:]], "64x47 pixels does not fit a video of 64x48"),
        ([FLATS], "not one picture"),
        ([FLATS[0].astype(int)], "not supported"),
    ],
)
def test_bad_pictures_leave_no_file(pictures, message, tmp_path):
    with pytest.raises(UnmurkError, match=message):
        write(tmp_path / "a.mp4", pictures)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("codec", ["hevc", "av1"])
def test_sizes_that_would_crash_an_encoder_are_refused(codec, tmp_path):
    with pytest.raises(UnmurkError, match="8x8 are too small"):
        write(tmp_path / "a.mp4", FLATS[:, :8, :8], codec=codec)


def test_an_existing_file_is_replaced_only_on_request(tmp_path):
    path = write(tmp_path / "a.mp4", FLATS)
    with pytest.raises(UnmurkError, match="exists"):
        VideoWriter(path)
    assert len(VideoReader(write(path, FLATS[:1], overwrite=True))) == 1


def test_pictures_take_the_place_of_a_videos_frames(ffmpeg, difference):
    made = "-f lavfi -i sine=d=0.2 -metadata title=Fog -r 20"
    source, output = ffmpeg.make("a.mp4", made, seconds=0.2), ffmpeg.folder / "b.mp4"
    pictures = [FLATS[number % 4] for number in range(len(VideoReader(source)))]
    write_like(source, output, pictures)
    before, after = (ffmpeg.probe(path, frames=True) for path in (source, output))
    assert difference(ffmpeg.pictures(output), pictures) < 1.5
    assert list(after["times"]) == list(before["times"])
    assert (len(after["streams"]), after["format"]["tags"]["title"]) == (2, "Fog")
    for wrong in (pictures[1:], pictures * 2):
        with pytest.raises(UnmurkError, match="frames than there are pictures"):
            write_like(source, ffmpeg.folder / "c.mp4", wrong)
