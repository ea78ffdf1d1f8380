import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmurk import UnmurkError, VideoReader
from unmurk.errors import UnmurkWarning
from unmurk.media.describe import Describer
from unmurk.media.rewrite import rewrite_video

pytestmark = pytest.mark.filterwarnings("error::unmurk.errors.UnmurkWarning")

# Silence, then a tone from second 1: its start shows whether sound is in sync.
TONE = "-f lavfi -i \"aevalsrc='gte(t,1)*sin(2000*t)/2':d=2:s=48000\""
SUBTITLES = (
    "1\n00:00:00,200 --> 00:00:00,900\nFog\n\n"
    "2\n00:00:01,200 --> 00:00:01,900\n霧の朝\n"
)
CHAPTERS = ";FFMETADATA1\n" + "".join(
    f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={at}\nEND={at + 1000}\ntitle=At {at}\n"
    for at in (0, 1000)
)
HDR10 = (
    "-c:v libx265 -pix_fmt yuv420p10le -color_trc smpte2084 -color_primaries bt2020 "
    "-colorspace bt2020nc -x265-params 'log-level=none:max-cll=900,300:master-display="
    "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)'"
)
ALPHA = "-vf \"format=yuva444p,geq='lum(X,Y)':'cb(X,Y)':'cr(X,Y)':a='X*4'\""


def copied(frames):
    for frame in frames:
        yield replace(frame, planes=tuple(plane.copy() for plane in frame.planes))


def rewrite(source, name, transform=copied, **options):
    """Return the output's path and the warnings, as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnmurkWarning)
        rewrite_video(source, source.with_name(name), transform, **options)
    return source.with_name(name), "\n".join(str(w.message) for w in caught)


def onset(sound):
    return np.argmax(np.abs(sound) > 0.2) / 8000


def film(ffmpeg, name):
    """A video with two sound tracks, subtitles, chapters and tags."""
    (ffmpeg.folder / "words.srt").write_text(SUBTITLES, encoding="utf-8")
    (ffmpeg.folder / "chapters.txt").write_text(CHAPTERS)
    codecs = "-c:s mov_text" if name.endswith("mp4") else "-c:a:1 pcm_u8"
    return ffmpeg.make(
        name,
        f"{TONE} -i {{}} -i {{}} -map 0 -map 1 -map 1 -map 2 -map_chapters 3 -c:a aac "
        f"{codecs} -g 12 -metadata title=霧の朝 -metadata:s:a:1 language=ell "
        "-disposition:a:0 0 -disposition:a:1 default "
        "-metadata creation_time=2020-01-02T03:04:05Z -metadata location=+48.8+002.3/",
        ffmpeg.folder / "words.srt",
        ffmpeg.folder / "chapters.txt",
    )


@pytest.mark.parametrize(
    ("source", "name"),
    [("a.mp4", "b.MOV"), ("a.mp4", "b.mkv"), ("a.mkv", "b.mp4"), ("a.mkv", "b.webm")],
)
def test_only_the_pixels_change(source, name, ffmpeg, difference):
    source = film(ffmpeg, source)
    output, notes = rewrite(source, name)
    before, after = (ffmpeg.probe(path, frames=True) for path in (source, output))
    assert "dropped" not in notes
    assert bool(notes) <= (source.suffix != output.suffix)
    np.testing.assert_allclose(after["times"], before["times"], atol=0.002)
    assert difference(ffmpeg.pictures(output), ffmpeg.pictures(source)) < 2.5
    for track in (0, 1):
        starts = [onset(ffmpeg.sound(path, track)) for path in (source, output)]
        assert starts[1] == pytest.approx(starts[0], abs=0.003)
    words = [ffmpeg.run("-copyts -i {} -f webvtt -", p) for p in (source, output)]
    assert words[0] == words[1]
    assert [c["tags"]["title"] for c in after["chapters"]] == ["At 0", "At 1000"]
    tags = {key.lower(): value for key, value in after["format"]["tags"].items()}
    assert tags["title"] == "霧の朝"
    assert tags["creation_time"].startswith("2020-01-02T03:04:05")
    assert tags["location"].startswith("+48.8")
    assert after["streams"][2]["tags"]["language"] in ("ell", "gre")
    assert [s["disposition"]["default"] for s in after["streams"][1:3]] == [0, 1]


@pytest.mark.parametrize("name", ["b.ts", "b.avi", "b.flv", "b.gif", "b.h264"])
def test_plain_formats_name_what_they_cannot_hold_before_the_work(name, ffmpeg):
    source, at_start = film(ffmpeg, "a.mp4"), []
    output = source.with_name(name)
    with pytest.warns(UnmurkWarning) as caught:
        rewrite_video(
            source, output, copied, progress=lambda *_: at_start.append(len(caught))
        )
    assert at_start[0] == len(caught)
    notes = "\n".join(str(warning.message) for warning in caught)
    assert "chapters are dropped" in notes
    assert "subtitle track 3 (mov_text) is dropped" in notes
    video = VideoReader(output)
    assert (len(video), video.fps) == (50, 25)
    if name not in ("b.gif", "b.h264"):
        delay = (
            onset(ffmpeg.sound(output)) - ffmpeg.probe(output, frames=True)["times"][0]
        )
        assert delay == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_a_range_trims_sound_subtitles_and_chapters(name, ffmpeg, difference):
    source = film(ffmpeg, "a.mp4")
    output, _ = rewrite(source, name, frame_range=range(15, 40))
    report = ffmpeg.probe(output, frames=True)
    np.testing.assert_allclose(report["times"], np.arange(25) / 25, atol=0.002)
    assert difference(ffmpeg.pictures(output), ffmpeg.pictures(source)[15:40]) < 2.5
    sound = ffmpeg.sound(output)
    assert onset(sound) == pytest.approx(0.4, abs=0.003)
    assert len(sound) / 8000 == pytest.approx(1, abs=0.03)
    words = ffmpeg.run("-copyts -i {} -f webvtt -", output).decode()
    assert "00:00.000 --> 00:00.300\nFog" in words
    assert "00:00.600 --> 00:01.000\n霧の朝" in words
    assert [float(c["start_time"]) for c in report["chapters"]] == [0, 0.4]


@pytest.mark.parametrize(
    ("made", "name", "codec", "expected"),
    [
        ("-pix_fmt yuv422p10le", "b.mp4", None, ("hevc", "yuv422p10le")),
        ("-pix_fmt yuvj420p", "b.mp4", None, ("h264", "yuvj420p")),
        ("-pix_fmt yuv420p10le", "b.mp4", "av1", ("av1", "yuv420p10le")),
        ("-pix_fmt yuv444p", "b.mkv", "vp9", ("vp9", "yuv444p")),
        ("", "b.mov", "prores", ("prores", "yuv422p10le")),
        ("-pix_fmt yuvj420p", "b.mov", "prores", ("prores", "yuv422p10le")),
        ("-c:v ffv1 -pix_fmt gray16le", "b.mkv", None, ("ffv1", "gray16le")),
        ("-c:v ffv1 -pix_fmt bgr0", "b.mkv", None, ("ffv1", "bgr0")),
        ("-c:v ffv1 -pix_fmt bgr0", "b.mp4", None, ("h264", "yuv444p")),
        ("-c:v ffv1 -pix_fmt gray", "b.mp4", None, ("h264", "yuvj420p")),
        ("-c:v ffv1 -pix_fmt yuv411p", "b.mp4", None, ("h264", "yuv422p")),
        ("-c:v ffv1 -s 63x47", "b.mp4", None, ("h264", "yuv444p")),
        ("-c:v ffv1 -s 63x47", "b.webm", None, ("vp9", "yuv420p")),
    ],
)
def test_codecs_and_pixel_formats(made, name, codec, expected, ffmpeg, difference):
    source = ffmpeg.make("a.mkv", made, seconds=0.2)
    output, notes = rewrite(source, name, codec=codec)
    video = ffmpeg.probe(output)["video"]
    assert (video["codec_name"], video["pix_fmt"], notes) == (*expected, "")
    error = difference(ffmpeg.pictures(output), ffmpeg.pictures(source))
    assert error == 0 if expected[0] == "ffv1" else error < 3.5


@pytest.mark.parametrize("codec", ["hevc", "av1", "h264"])
def test_hdr10_metadata_is_kept(codec, ffmpeg):
    source = ffmpeg.make("a.mp4", HDR10, seconds=0.08)
    output, notes = rewrite(source, "b.mp4", codec=codec)
    video = ffmpeg.probe(output)["video"]
    assert (video["color_transfer"], video["color_primaries"]) == (
        "smpte2084",
        "bt2020",
    )
    assert VideoReader(output).frame(0).coding.transfer == "pq"
    # Older ffprobe programs do not show this for H.264.
    numbers = []
    for path in (source, output):
        with av.open(path) as container:
            data = next(container.decode(video=0)).side_data
            pairs = np.frombuffer(data["MASTERING_DISPLAY_METADATA"], "i4")[:20]
            light = np.frombuffer(data["CONTENT_LIGHT_LEVEL"], "i4")
            numbers.append([*(pairs[::2] / pairs[1::2]), *light])
    np.testing.assert_allclose(*numbers, atol=1e-4)
    assert not notes


@pytest.mark.parametrize("name", ["b.mov", "b.mkv", "b.webm", "b.mp4"])
def test_alpha_is_kept_or_its_loss_named(name, ffmpeg):
    source = ffmpeg.make("a.mov", f"{ALPHA} -c:v png -pix_fmt rgba", seconds=0.1)
    output, notes = rewrite(source, name)
    if name == "b.mp4":
        assert "transparency is dropped" in notes
        return
    decoder = "-c:v libvpx-vp9" if name == "b.webm" else ""
    judged = ffmpeg.pictures(output, pix_fmt="rgba", before=decoder)[0, 5, :, 3]
    read = VideoReader(output)[0][5, :, 3]
    np.testing.assert_allclose(judged, np.arange(64) * 4, atol=3)
    np.testing.assert_allclose(read / (257 if name == "b.mov" else 1), judged, atol=1.5)


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize("codec", ["h264", "prores", "ffv1"])
def test_interlacing_and_pixel_aspect_are_kept(order, codec, ffmpeg):
    made = f"-vf setfield={order},setsar=64/45 -flags +ildct"
    source = ffmpeg.make("a.mp4", made, seconds=0.12)
    output, _ = rewrite(source, "b.mkv" if codec == "ffv1" else "b.mov", codec=codec)
    frame = ffmpeg.probe(output, frames=True)["frames"][-1]
    assert (frame["interlaced_frame"], frame["top_field_first"]) == (1, order == "tff")
    assert frame["sample_aspect_ratio"] == "64:45"
    assert VideoReader(output).pixel_aspect == 64 / 45


@pytest.mark.parametrize("location", ["left", "center", "topleft"])
def test_the_chroma_location_is_kept(location, ffmpeg):
    source = ffmpeg.make("a.mp4", f"-chroma_sample_location {location}", seconds=0.1)
    video = ffmpeg.probe(rewrite(source, "b.mp4")[0])["video"]
    assert video["chroma_location"] == location


def test_pixels_are_made_square_where_their_shape_cannot_be_stored(ffmpeg):
    source = ffmpeg.make("a.mp4", "-vf setsar=3/2", seconds=0.1)
    output, notes = rewrite(source, "b.webm")
    assert VideoReader(output).frame_shape == (48, 96, 3)
    assert "square" in notes


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_every_orientation(degrees, mirrored, ffmpeg, difference):
    source = ffmpeg.folder / "turned.mp4"
    with (
        av.open(ffmpeg.make("a.mp4", seconds=0.1)) as plain,
        av.open(source, "w") as out,
    ):
        stream = out.add_stream_from_template(plain.streams[0], opaque=True)
        stream.set_display_rotation(degrees, hflip=mirrored)
        for packet in plain.demux():
            if packet.size:
                packet.stream = stream
                out.mux(packet)
    size = (64, 48) if degrees % 180 else (48, 64)
    expected = ffmpeg.pictures(source, size)
    assert difference(list(VideoReader(source)), expected) < 2
    # The first keeps the tag. The second has none, so its pixels are turned.
    for name in ("b.mp4", "b.ts"):
        assert difference(ffmpeg.pictures(rewrite(source, name)[0], size), expected) < 3


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.webm"])
def test_a_size_change_is_followed(name, ffmpeg, difference):
    sizes = ["64x48", "96x64", "64x48"]
    parts = [ffmpeg.make(f"{size}.h264", size=size, seconds=0.4) for size in sizes]
    source = ffmpeg.folder / "joined.h264"
    source.write_bytes(b"".join(part.read_bytes() for part in parts))
    output, _ = rewrite(source, name)
    widths = [frame["width"] for frame in ffmpeg.probe(output, frames=True)["frames"]]
    assert widths == [64] * 10 + [96] * 10 + [64] * 10
    backwards = VideoReader(output, cache_bytes=0)
    pictures = [backwards[number] for number in range(29, -1, -1)]
    assert difference(pictures[::-1], ffmpeg.pictures(source)) < 3


def test_untagged_video_that_grows_to_hd_keeps_its_values(ffmpeg):
    parts = [
        ffmpeg.make(f"{size}.h264", f"-s {size}", seconds=0.04)
        for size in ("64x48", "1280x48")
    ]
    source = ffmpeg.folder / "joined.h264"
    source.write_bytes(b"".join(part.read_bytes() for part in parts))
    output, _ = rewrite(source, "b.h264", crf=0)
    sums = [ffmpeg.run("-i {} -f md5 -", path) for path in (source, output)]
    assert sums[0] == sums[1]


def test_joined_recordings_play_on(ffmpeg):
    source = ffmpeg.make("a.ts", f"{TONE} -c:a aac")
    source.write_bytes(source.read_bytes() * 2)
    output, _ = rewrite(source, "b.mp4")
    times = ffmpeg.probe(output, frames=True)["times"]
    np.testing.assert_allclose(np.diff(times), [0.04] * 99, atol=0.025)
    second = ffmpeg.sound(output)[round(2.5 * 8000) :]
    assert 2.5 + onset(second) == pytest.approx(times[75], abs=0.005)


def test_closed_captions_are_kept(ffmpeg):
    source = ffmpeg.make("a.h264", "-bf 0 -x264-params aud=1", seconds=0.2)
    sei = b"\0\0\1\x06\x04\x0e\xb5\0\x31GA94\x03\x41\xff\xfc\xc8\xe9\xff\x80"
    data = source.read_bytes()
    for slice_start in (b"\0\0\1\x65", b"\0\0\1\x41"):
        data = data.replace(slice_start, sei + slice_start)
    source.write_bytes(data)
    frames = ffmpeg.probe(rewrite(source, "b.mp4")[0], frames=True)["frames"]
    assert ["Closed Captions" in str(frame) for frame in frames] == [True] * 5


def test_a_cover_and_an_attachment_are_kept(ffmpeg):
    cover = ffmpeg.make("cover.png", "-frames:v 1 -pix_fmt rgb24", size="96x96")
    made = "-i {} -map 0 -map 1 -c:v:1 copy -disposition:v:1 attached_pic"
    source = ffmpeg.make("a.mp4", made, cover, seconds=0.2)
    streams = ffmpeg.probe(rewrite(source, "b.mp4")[0])["streams"]
    assert [stream["disposition"]["attached_pic"] for stream in streams] == [0, 1]
    streams = ffmpeg.probe(rewrite(source, "c.mkv")[0])["streams"]
    assert [stream["disposition"]["attached_pic"] for stream in streams] == [0, 1]
    made = "-attach {} -metadata:s:t mimetype=font/ttf"
    source = ffmpeg.make("a.mkv", made, cover, seconds=0.2)
    streams = ffmpeg.probe(rewrite(source, "b.mkv")[0])["streams"]
    assert streams[1]["extradata_size"] == cover.stat().st_size


def test_gopro_telemetry_is_kept(ffmpeg):
    source = ffmpeg.make("a.mp4", "-timecode 01:02:03:04", seconds=0.2)
    source.write_bytes(source.read_bytes().replace(b"tmcd", b"gpmd"))
    output, _ = rewrite(source, "b.mp4")
    assert ffmpeg.probe(output)["streams"][1]["codec_tag_string"] == "gpmd"
    data = [ffmpeg.run("-i {} -map 0:d -c copy -f data -", p) for p in (source, output)]
    assert data[0] == data[1] != b""


@pytest.mark.parametrize("name", ["b.flv", "b.ts", "b.webm"])
def test_surround_pcm_is_converted(name, ffmpeg):
    source = ffmpeg.make(
        "a.mov", "-f lavfi -i sine=d=0.2 -ac 6 -c:a pcm_s16le", seconds=0.2
    )
    output, notes = rewrite(source, name)
    assert "audio track 1 (pcm_s16le) is converted" in notes
    assert 6 in [stream.get("channels") for stream in ffmpeg.probe(output)["streams"]]


@given(
    steps=st.lists(st.integers(1, 3000), min_size=1, max_size=12),
    name=st.sampled_from(["b.mp4", "b.mkv", "b.webm"]),
)
def test_any_frame_times_are_kept(steps, name):
    milliseconds = np.cumsum(steps)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "a.mkv")
        with av.open(source, "w") as output:
            stream = output.add_stream(
                "ffv1", width=16, height=16, time_base=Fraction(1, 1000)
            )
            for pts in milliseconds:
                picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), "u1"))
                picture.pts, picture.time_base = int(pts), stream.time_base
                output.mux(stream.encode(picture))
        with VideoReader(rewrite(source, name)[0]) as video:
            np.testing.assert_allclose(video.times, milliseconds / 1000, atol=0.001)


def test_a_transform_that_stops_early_leaves_no_file(ffmpeg):
    source = ffmpeg.make("a.mp4", seconds=0.2)
    with pytest.raises(ValueError, match="after 2 frames"):
        rewrite(source, "b.mp4", lambda frames: islice(frames, 2))
    assert list(ffmpeg.folder.iterdir()) == [source]


def test_a_transform_that_reads_ahead_sets_the_pixels(ffmpeg):
    def inverted(frames):
        for frame in list(frames):
            yield replace(frame, planes=tuple(255 - plane for plane in frame.planes))

    source, calls = ffmpeg.make("a.mp4"), []
    output, _ = rewrite(
        source, "b.mp4", inverted, crf=0, progress=lambda *a: calls.append(a)
    )
    before, after = (ffmpeg.run("-i {} -f rawvideo -", p) for p in (source, output))
    assert after == bytes(255 - value for value in before)
    assert calls == [(done, 50) for done in range(51)]


def test_the_decoder_does_not_run_far_ahead(ffmpeg, monkeypatch):
    decoded, describe, leads = [], Describer.__call__, []
    monkeypatch.setattr(
        Describer, "__call__", lambda *a: decoded.append(1) or describe(*a)
    )

    def dawdle(done, total):
        time.sleep(0.05 if done == 1 else 0)
        leads.append(len(decoded) - done)

    rewrite(ffmpeg.make("a.mp4", seconds=4), "b.mp4", progress=dawdle)
    assert max(leads) < 20


@pytest.mark.parametrize("where", ["progress", "transform", "encoder"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_a_failure_stops_everything_and_leaves_nothing(where, error, ffmpeg):
    source, closed = ffmpeg.make("a.mp4", TONE), []

    class Failing(tuple):
        def __iter__(self):
            if threading.current_thread() is not threading.main_thread():
                raise error
            return super().__iter__()

    def transform(frames):
        try:
            for number, frame in enumerate(frames):
                if number == 5 and where == "transform":
                    raise error
                is_bad = number == 5 and where == "encoder"
                yield replace(frame, planes=Failing(frame.planes)) if is_bad else frame
        finally:
            closed.append(True)

    def progress(done, total):
        if done == 5 and where == "progress":
            raise error

    with pytest.raises(error):
        rewrite(source, "b.mp4", transform, progress=progress)
    assert closed
    assert list(ffmpeg.folder.iterdir()) == [source]
    assert not [t for t in threading.enumerate() if t.name.startswith("unmurk")]


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_a_full_disk_is_an_error_and_leaves_nothing(name, ffmpeg):
    source = ffmpeg.make("a.mp4")
    code = (
        "import resource, sys; from unmurk.media.rewrite import rewrite_video;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000));"
        "rewrite_video(*sys.argv[1:], lambda frames: frames)"
    )
    command = [sys.executable, "-c", code, source, source.with_name(name)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert f"UnmurkError: {source.with_name(name)}: cannot write" in done.stderr
    assert list(ffmpeg.folder.iterdir()) == [source]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.m2ts", "a.ts", "a.avi"])
@pytest.mark.parametrize("fault", ["truncated", "overwritten"])
def test_damage_is_reported_and_the_readable_part_can_be_saved(name, fault, ffmpeg):
    source = ffmpeg.make(
        name, "-c:v libx264 -crf 5 -g 10 -movflags faststart", size="128x96"
    )
    data = source.read_bytes()
    cut = len(data) * 3 // 5 | 1
    rest = b"" if fault == "truncated" else bytes(3000) + data[cut + 3000 :]
    source.write_bytes(data[:cut] + rest)
    advice = r"only the first ([1-3]\d) frames .* --frame-range 0 \1 "
    with pytest.raises(UnmurkError, match=advice) as caught:
        rewrite(source, "b.mp4")
    assert list(ffmpeg.folder.iterdir()) == [source]
    count = int(re.search(advice, str(caught.value))[1])
    saved, _ = rewrite(source, "b.mp4", frame_range=range(count))
    assert len(VideoReader(saved)) == count


def test_a_frame_that_the_cut_runs_through_is_not_counted(ffmpeg):
    source = ffmpeg.make("a.ts", "-c:v libx264 -crf 1 -g 1", size="128x96", seconds=0.2)
    source.write_bytes(source.read_bytes()[:-1001])
    for frame_range in (None, range(99)):
        with pytest.raises(UnmurkError, match="cut short: only the first 4 frames"):
            rewrite(source, "b.mp4", frame_range=frame_range)
    with pytest.raises(UnmurkError, match="must be a range"):
        rewrite(source, "b.mp4", frame_range=(0, 4))


def test_the_input_is_never_replaced(ffmpeg):
    source = ffmpeg.make("a.mp4", seconds=0.1)
    data = source.read_bytes()
    os.link(source, source.with_name("link.mp4"))
    for name in ("a.mp4", "link.mp4"):
        with pytest.raises(UnmurkError, match="replace its input"):
            rewrite(source, name, overwrite=True)
    assert source.read_bytes() == data


@pytest.mark.skipif(os.name != "posix", reason="Windows forbids colons")
def test_awkward_names(ffmpeg, monkeypatch):
    ffmpeg.make("take1:霧 100%d.MP4", seconds=0.2)
    monkeypatch.chdir(ffmpeg.folder)
    assert rewrite_video("take1:霧 100%d.MP4", "pipe:%03d ü.MKV", copied) == 5
    assert len(VideoReader("pipe:%03d ü.MKV")) == 5


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("b.xyz", {}, "cannot write a video with this extension"),
        ("b.webm", {"codec": "h264"}, "cannot hold h264; use vp9, av1"),
        ("b.mp4", {"codec": "divx"}, "unknown codec"),
        ("b.mp4", {"preset": "quick"}, "unknown preset"),
        ("b.mp4", {"crf": 52}, "from 0 to 51"),
        ("b.mp4", {"frame_range": range(9, 12)}, "in a video of 5"),
    ],
)
def test_bad_settings_are_named(name, options, message, ffmpeg):
    source = ffmpeg.make("a.mp4", seconds=0.2)
    with pytest.raises(UnmurkError, match=message):
        rewrite(source, name, **options)
    assert list(ffmpeg.folder.iterdir()) == [source]
