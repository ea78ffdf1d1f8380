import copy
import pickle
import random
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from unmurk import UnmurkError, VideoReader
from unmurk.errors import UnmurkWarning
from unmurk.media.source import VideoSource

pytestmark = pytest.mark.filterwarnings("error::unmurk.errors.UnmurkWarning")

B_FRAMES = "-c:v libx264 -g 12 -bf 3 -b_strategy 0 -sc_threshold 0 -crf 12"
OPEN_GOP = f"{B_FRAMES} -g 10 -x264-params open-gop=1"
HEVC = "-c:v libx265 -crf 12 -x265-params keyint=10:open-gop=1:log-level=none"
UNEVEN = "-vf \"settb=1/1000,setpts='N*20+300*floor(N/9)'\" -fps_mode passthrough"
KINDS = {
    "b_frames.mp4": B_FRAMES,
    "b_frames.mkv": B_FRAMES,
    "b_frames.avi": B_FRAMES,
    "b_frames.flv": B_FRAMES,
    "open_gop.mp4": OPEN_GOP,
    "camcorder.m2ts": f"{B_FRAMES} -flags +ildct",
    "open_gop.ts": OPEN_GOP,
    "open_gop_hevc.mp4": HEVC,
    "refresh.mp4": "-c:v libx264 -g 10 -crf 12 -intra-refresh 1",
    "uneven.mp4": f"{B_FRAMES} {UNEVEN} -enc_time_base 1/1000",
    "fragments.mp4": f"{B_FRAMES} -movflags dash+frag_keyframe+global_sidx",
    "table_then_fragments.mp4": f"{B_FRAMES} -movflags frag_keyframe",
    "no_timestamps.h264": OPEN_GOP,
    "no_timestamps.hevc": HEVC,
    "plain.h264": "-c:v libx264 -g 10 -bf 0 -crf 12",
    "program.mpg": "-c:v mpeg2video -g 9 -bf 2 -q:v 2",
    "xvid.avi": "-c:v libxvid -g 9 -bf 2 -q:v 2",
    "trap.avi": "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p",
    "windows.wmv": "-g 9 -q:v 2",
    "hidden_frames.webm": "-c:v libvpx -g 20 -auto-alt-ref 1 -b:v 1M",
    "animation.gif": "",
}


def assert_exact(path, ffmpeg, difference, tolerance=3):
    with VideoReader(path, cache_bytes=20_000) as video:
        in_order = list(video)
        expected = ffmpeg.pictures(path)
        assert len(video) == len(expected)
        assert difference(np.array(in_order)[..., :3], expected) < tolerance
        numbers = random.Random(0).sample(range(len(video)), len(video))
        with ThreadPoolExecutor(2) as pool:
            shuffled = pool.map(video.__getitem__, numbers)
            for number, picture in zip(numbers, shuffled, strict=True):
                np.testing.assert_array_equal(picture, in_order[number])
        assert (np.diff(video.times) > 0).all()
        assert [frame.seconds for frame in video.frames()] == list(video.times)


@pytest.mark.parametrize("name", KINDS)
def test_any_order_gives_ffmpegs_frames(name, ffmpeg, difference):
    assert_exact(ffmpeg.make(name, KINDS[name]), ffmpeg, difference)


@pytest.mark.parametrize("codec", [OPEN_GOP, HEVC], ids=["h264", "hevc"])
@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv"])
def test_a_cut_without_encoding(name, codec, ffmpeg, difference):
    path = ffmpeg.folder / name
    ffmpeg.run("-ss 0.55 -i {} -t 1 -c copy {}", ffmpeg.make("a.mp4", codec), path)
    assert_exact(path, ffmpeg, difference)


def test_b_frames_that_the_muxer_was_not_told_of(ffmpeg, difference):
    path = ffmpeg.folder / "a.mp4"
    ffmpeg.run("-i {} -c copy {}", ffmpeg.make("a.h264", B_FRAMES), path)
    assert_exact(path, ffmpeg, difference)


def test_a_transport_stream_joined_and_entered_midway(ffmpeg, difference):
    path = ffmpeg.make("a.ts", B_FRAMES, seconds=1)
    data = path.read_bytes()
    path.write_bytes(data[188 * 12 :] + data)
    assert_exact(path, ffmpeg, difference)


def test_times_and_rate_of_uneven_video(ffmpeg):
    path = ffmpeg.make("uneven.mp4", KINDS["uneven.mp4"])
    video = VideoReader(path)
    times = ffmpeg.probe(path, frames=True)["times"]
    np.testing.assert_allclose(video.times, times, atol=1e-6)
    assert video.fps == pytest.approx((len(times) - 1) / times[-1], rel=1e-3)


@pytest.mark.parametrize(
    ("pix_fmt", "codec"),
    [
        ("nv12", "rawvideo"),
        ("yuyv422", "rawvideo"),
        ("bgr24", "rawvideo"),
        ("pal8", "png"),
        ("rgb48be", "png"),
        ("gray16be", "png"),
        ("gray", "ffv1"),
        ("yuv411p", "ffv1"),
        ("yuv420p10le", "ffv1"),
        ("yuv444p12le", "ffv1"),
    ],
)
def test_pixel_formats(pix_fmt, codec, ffmpeg, difference):
    arguments = f"-c:v {codec} -pix_fmt {pix_fmt}"
    path = ffmpeg.make("a.avi", arguments, size="66x50", seconds=0.08)
    pictures = np.array(list(VideoReader(path)))
    assert pictures.dtype == (np.uint16 if pix_fmt.endswith("e") else np.uint8)
    is_stored_as_rgb = codec == "png" or pix_fmt == "bgr24"
    limit = 0.7 if is_stored_as_rgb else 2.5
    assert difference(pictures[..., :3], ffmpeg.pictures(path, (50, 66))) < limit


@pytest.mark.parametrize(
    ("size", "coded", "tags", "matrix"),
    [
        ("1280x720", "bt709:out_range=tv", "", None),
        ("640x480", "bt601:out_range=tv", "", None),
        ("640x480", "bt709:out_range=tv", "", "bt709"),
        ("1280x720", "bt601:out_range=pc", "-colorspace 6 -color_range pc", "bt709"),
        ("64x48", "bt2020:out_range=tv", "-colorspace bt2020nc", None),
    ],
)
def test_tags_decide_the_matrix_then_the_user_then_the_size(
    size, coded, tags, matrix, ffmpeg
):
    path = ffmpeg.folder / "a.mp4"
    ffmpeg.run(
        f"-f lavfi -i color=0x20C040:size={size},format=rgb24 -frames:v 1 "
        f"-vf scale=out_color_matrix={coded},format=yuv420p {tags} -qp 0 {{}}",
        path,
    )
    colour = VideoReader(path, matrix=matrix)[0][9, 9]
    np.testing.assert_allclose(colour, (0x20, 0xC0, 0x40), atol=2)


def test_copies_are_independent_and_a_closed_reader_reopens(ffmpeg):
    video = VideoReader(ffmpeg.make("a.mp4", B_FRAMES), matrix="bt709")
    expected = video[30]
    twins = [pickle.loads(pickle.dumps(video)), copy.copy(video), copy.deepcopy(video)]
    video[30][:] = 0
    video.close()
    for twin in [*twins, video]:
        np.testing.assert_array_equal(twin[np.int64(-20)], expected)
    assert video.shape == (50, 48, 64, 3)
    with pytest.raises(IndexError):
        video[50]


def test_steps_back_and_short_skips_do_not_restart_the_decoder(ffmpeg, monkeypatch):
    path = ffmpeg.make("a.mp4", "-g 250 -sc_threshold 0")
    video = VideoReader(path, cache_bytes=10 * 64 * 48 * 3 // 2)
    video[20]
    starts, decode = [], VideoSource.decode
    monkeypatch.setattr(
        VideoSource, "decode", lambda *given: starts.append(1) or decode(*given)
    )
    for number in [*range(20, 10, -1), *range(22, 50, 2)]:
        video[number]
    assert not starts
    video[20]
    assert starts, "the cache has room for ten frames only"


def test_reading_in_order_keeps_few_frames_and_going_back_fills_the_cache(
    ffmpeg, monkeypatch
):
    monkeypatch.setattr("unmurk.media.reader._TRAIL_BYTES", 4 * 64 * 48 * 3 // 2)
    video = VideoReader(ffmpeg.make("a.mp4", "-g 250 -sc_threshold 0"))
    first_pass = [video.frame(number) for number in range(40)]
    assert video.frame(36) is first_pass[36]
    assert video.frame(35) is not first_pass[35]
    early = video.frame(1)
    video.frame(40)
    assert video.frame(1) is early


@pytest.mark.parametrize(
    "name", ["a.mkv", "a.avi", "a.flv", "faststart.mp4", "fragments.mp4"]
)
def test_a_truncated_video_says_so_and_gives_what_is_left(name, ffmpeg):
    flags = {"faststart.mp4": "faststart", "fragments.mp4": "frag_keyframe+empty_moov"}
    path = ffmpeg.make(name, f"{B_FRAMES} -movflags {flags.get(name, 0)}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    video = VideoReader(path)
    with pytest.warns(UnmurkWarning, match=r"cut short: only the first \d+ frames"):
        assert video.is_truncated
    assert 20 < len(list(video)) == len(video) < 50


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ts"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_a_playlist_cannot_read_another_file(name, playlist, ffmpeg):
    ffmpeg.make("other.ts", seconds=0.2)
    (ffmpeg.folder / name).write_text(playlist)
    with pytest.raises(UnmurkError, match="not a video"):
        VideoReader(ffmpeg.folder / name)


def test_frames_over_the_limit_are_refused_from_the_header(tmp_path):
    path = tmp_path / "huge.y4m"
    path.write_bytes(b"YUV4MPEG2 W16000 H12000 F25:1 C420jpeg\nFRAME\n")
    with pytest.raises(UnmurkError, match="limit of 160 million pixels"):
        VideoReader(path)


def test_a_size_that_ffmpeg_withholds_is_refused_too(ffmpeg):
    path = ffmpeg.make("a.avi", "-c:v ffv1", seconds=0.04)
    sizes = (struct.pack("<2i", *size) for size in ((64, 48), (14000, 14000)))
    path.write_bytes(path.read_bytes().replace(*sizes))
    with pytest.raises(UnmurkError, match="limit of 160 million pixels"):
        VideoReader(path)


def test_files_without_pictures_name_the_cause(ffmpeg):
    ffmpeg.run("-f lavfi -i sine=d=0.1 {}", ffmpeg.folder / "sound.mp4")
    (ffmpeg.folder / "text.mp4").write_text("not much of a film")
    causes = {"sound": "no video stream", "text": "not a video", "gone": "no such file"}
    for name, cause in causes.items():
        with pytest.raises(UnmurkError, match=f"{name}.mp4: .*{cause}"):
            VideoReader(ffmpeg.folder / f"{name}.mp4")


def test_names_and_menus_load_no_codec():
    code = (
        "import sys, unmurk.media.containers, unmurk.media.suffixes as names;"
        "assert names.is_video('A.MP4') and names.is_still('a.JPG');"
        "assert 'av' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
