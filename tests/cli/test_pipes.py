"""The command between pipes."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import unmurk
from unmurk.cli.app import app
from unmurk.media.pipe_writer import PipeWriter
from unmurk.media.rgb import to_rgb
from unmurk.media.y4m import Y4mReader

FOG = "-f lavfi -i testsrc2=s=96x64:r=30000/1001,eq=0.4:0.15:0.4 -frames:v 4"
GREY = b"YUV4MPEG2 W16 H16 F25:1 Cmono\n"
FRAME = b"FRAME\n" + bytes(range(256))


def ffmpeg(arguments, given=None):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    command = ["ffmpeg", "-v", "error", *arguments.split()]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def y4m(arguments):
    return ffmpeg(f"{FOG} {arguments} -strict -1 -f yuv4mpegpipe -")


def piped(words, given=b""):
    return CliRunner().invoke(app, words.split(), given, catch_exceptions=False)


def frames_of(data):
    return list(Y4mReader(io.BytesIO(data), "output"))


@pytest.mark.parametrize(
    "arguments",
    [
        "-pix_fmt yuv420p -s 97x63",
        "-pix_fmt yuvj422p -vf setfield=bff,setsar=16/11",
        "-pix_fmt yuv411p",
        "-pix_fmt yuva444p",
        "-pix_fmt yuv420p10le -color_range tv -vf setfield=tff",
        "-pix_fmt yuv444p12le -color_range pc -s 97x63",
        "-pix_fmt yuv422p16le",
        "-pix_fmt gray",
        "-pix_fmt gray10le",
    ],
)
def test_a_pipe_keeps_its_format_and_gets_the_pixels_of_a_file(arguments):
    given = y4m(arguments)
    result = piped("dehaze - -", given)
    assert (result.exit_code, result.stderr) == (0, "")
    clear = result.stdout_bytes
    assert (clear.partition(b"\n")[0], len(clear)) == (
        given.partition(b"\n")[0],
        len(given),
    )
    assert clear != given

    Path("in.y4m").write_bytes(given)
    unmurk.dehaze_video("in.y4m", "out.mkv", codec="ffv1")
    raw = "-fps_mode passthrough -f rawvideo -"
    assert ffmpeg(f"-i - {raw}", clear) == ffmpeg(f"-i out.mkv {raw}")


def test_unknown_and_per_frame_tags_pass_through():
    given = b"YUV4MPEG2 W16 H16 Im F0:0 Cmono XLENS=wide\n" + 2 * FRAME.replace(
        b"FRAME", b"FRAME Itpp"
    )
    for command in ("dehaze", "restore"):
        assert piped(f"{command} - - --strength 0", given).stdout_bytes == given


def test_restore_works_on_pipes():
    given = y4m("-pix_fmt yuv420p -vf lutyuv=y=16+val/12")
    result = piped("restore - - --task low-light --frame-range 1 3", given)
    dark, bright = frames_of(given)[1:3], frames_of(result.stdout_bytes)
    for before, after in zip(dark, bright, strict=True):
        assert after.planes[0].mean() > 1.3 * before.planes[0].mean()


def test_a_pipe_becomes_a_file_with_its_tags():
    given = y4m("-pix_fmt yuvj420p -vf setfield=tff,setsar=4/3")
    assert "wrote out.mp4: 4 frames" in piped("dehaze - out.mp4", given).stdout
    again = ffmpeg("-i out.mp4 -f yuv4mpegpipe -")
    assert b" F30000:1001 It A4:3 " in again[:99]
    assert b"XCOLORRANGE=FULL" in again[:99]
    with unmurk.VideoReader("out.mp4") as video:
        assert video.times == pytest.approx(np.arange(4) * 1001 / 30000)


@pytest.mark.parametrize(
    ("making", "turn"),
    [
        ("-pix_fmt yuv420p10le -c:v libx264", 0),
        ("-pix_fmt yuv422p -c:v libx264", 90),
        ("-pix_fmt rgb24 -c:v png", 180),
    ],
)
def test_a_file_goes_down_a_pipe_upright(making, turn, psnr):
    ffmpeg(f"{FOG} {making} flat.mov")
    with av.open("flat.mov") as flat, av.open("in.mov", "w") as turned:
        stream = turned.add_stream_from_template(flat.streams.video[0])
        stream.set_display_rotation(turn)
        for packet in filter(lambda packet: packet.size, flat.demux()):
            packet.stream = stream
            turned.mux(packet)
    result = piped("dehaze in.mov - --strength 0")
    with unmurk.VideoReader("in.mov") as video:
        for frame, picture in zip(frames_of(result.stdout_bytes), video, strict=True):
            assert psnr(to_rgb(frame), picture) > 42
    assert ffmpeg("-i - -f null -", result.stdout_bytes) == b""


def test_colours_that_a_pipe_cannot_tag_are_named():
    ffmpeg(f"{FOG} -colorspace bt2020nc -color_trc arib-std-b67 hlg.mp4")
    assert "-colorspace bt2020nc -color_trc arib" in piped("dehaze hlg.mp4 -").stderr


def test_what_came_before_a_cut_is_kept():
    given = GREY + 2 * FRAME + FRAME[:99]
    result = piped("dehaze - -", given)
    assert result.exit_code == 1
    assert result.stderr.endswith("cut short: only the first 2 frames are whole\n")
    assert len(frames_of(result.stdout_bytes)) == 2
    assert piped("dehaze - a.mp4", given).stderr.endswith("; a.mp4 holds 2 frames\n")
    with unmurk.VideoReader("a.mp4") as video:
        assert len(video) == 2


@given(st.integers(0, len(GREY + 2 * FRAME) - 1))
def test_a_cut_anywhere_within_a_frame_is_noticed(length):
    if length != len(GREY + FRAME):
        with pytest.raises(unmurk.UnmurkError, match=r"cut short|empty|no frames"):
            frames_of((GREY + 2 * FRAME)[:length])


@pytest.mark.parametrize(
    ("words", "given", "message"),
    [
        ("- a.mp4", b"", "it is empty"),
        ("- -", b"\0\0\0 ftypisom" * 999, "give ffmpeg -f yuv4mpegpipe"),
        ("- -", b"YUV4MPEG2 W0 H8\n", "no frame size"),
        ("- -", b"YUV4MPEG2 W99999 H99999\n", "over the limit"),
        ("- -", b"YUV4MPEG2 W8 H8 C420p99\n", "'420p99' is not supported"),
        ("- -", b"YUV4MPEG2 W8 H8 F-1\n", "F-1 is not a ratio"),
        ("- -", GREY + b"x" * 999, "frame 0 does not start where"),
        ("- -", b"YUV4MPEG2 W7 H8 C420p10\n" + 2 * (b"FRAME\n" + bytes(168)), "odd"),
        ("- - --frame-range 5 9", GREY + FRAME, "ends before frame 5"),
        ("- a.png", GREY + FRAME, "cannot write a video with this extension"),
        ("- .", GREY + FRAME, "this is a folder"),
        ("a.png -", b"", "only a video"),
        (". -", b"", "this is a folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_and_no_output(words, given, message):
    result = piped(f"dehaze {words}", given)
    assert (result.exit_code, result.stdout_bytes) == (1, b"")
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not list(Path().iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")
def test_files_may_be_called_a_dash_or_a_camera(run, clip):
    for name in ("./-", "camera:0"):
        clip("a.mp4").rename(name)
        assert run("dehaze", name, "b.mp4", "--overwrite").exit_code == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")
def test_a_terminal_gets_no_video():
    screen, line = os.openpty()
    with (
        os.fdopen(screen),
        os.fdopen(line, "wb") as terminal,
        pytest.raises(unmurk.UnmurkError, match="this is a terminal"),
    ):
        PipeWriter(terminal, "standard output")


def test_each_frame_leaves_before_the_next_comes_and_a_closed_pipe_ends_quietly():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "unmurk", "dehaze", "-", "-"]
    with subprocess.Popen(command, **pipes) as process:
        for sent in (GREY + FRAME, FRAME, FRAME):
            process.stdin.write(sent)
            process.stdin.flush()
            assert process.stdout.read(len(sent))[:6] == sent[:6]
        process.stdout.close()
        process.stdin.write(FRAME)
        process.stdin.flush()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.mark.skipif(os.name != "posix", reason="needs preexec_fn")
@pytest.mark.parametrize(("descriptor", "name"), [(0, "input"), (1, "output")])
def test_a_closed_standard_stream_is_named(launch, descriptor, name):
    process = launch("dehaze", "-", "-", preexec_fn=lambda: os.close(descriptor))
    assert process.communicate()[1] == f"error: standard {name}: it is closed\n"
