"""The command on one picture or video."""

import re
import signal
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import unmurk
from unmurk.cli.bars import bar, make_bars
from unmurk.media.stills import Still, read_still, write_still

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def test_version(run):
    assert run("--version").stdout == f"unmurk {version('napari-unmurk')}\n"


def test_a_picture_gets_the_pixels_that_python_gives(run, picture):
    hazy = read_still(picture("in.JPG")).pixels
    assert run("dehaze", "in.JPG", "out.png", "--strength", 0.7).exit_code == 0
    assert_array_equal(read_still("out.png").pixels, unmurk.dehaze(hazy, 0.7))
    assert not np.array_equal(read_still("out.png").pixels, hazy)


def test_the_white_level_reaches_the_model(run, picture):
    dim = read_still(picture("in.png")).pixels.astype(np.uint16) * 50
    write_still("dim.tif", Still(dim))
    run("dehaze", "dim.tif", "out.tif", "--white-level", 65535)
    expected = unmurk.dehaze(dim, white_level=65535)
    assert_array_equal(read_still("out.tif").pixels, expected)


def test_an_unchanged_jpeg_is_not_encoded_again(run, picture):
    source = picture("in.jpg")
    run("dehaze", source, "out.jpeg", "--strength", 0)
    assert Path("out.jpeg").read_bytes() == source.read_bytes()


def test_a_video_gets_the_frames_that_python_gives(run, clip):
    unmurk.dehaze_video(clip("in.mp4"), "expected.mkv", strength=1.5, codec="ffv1")
    result = run("dehaze", "in.mp4", "out.mkv", "--strength", 1.5, "--codec", "ffv1")
    assert re.fullmatch(r"wrote out.mkv: 6 frames in .* fps\n", result.stdout)
    with (
        unmurk.VideoReader("out.mkv") as out,
        unmurk.VideoReader("expected.mkv") as same,
    ):
        assert_array_equal(list(out), list(same))


@pytest.mark.parametrize("command", ["dehaze", "restore"])
def test_a_truncated_video_is_saved_by_the_option_that_its_error_names(
    run, clip, command
):
    source = clip("in.mkv", 20)
    whole = list(unmurk.VideoReader(source))
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 4 // 5])
    words = command, source, "out.mkv", "--strength", 0, "--codec", "ffv1"
    option, _, stop = re.search(r"--frame-range 0 \d+", run(*words).stderr)[0].split()
    assert "START < STOP" in run(*words, option, 2, 2).stderr
    assert run(*words, option, 2, stop).exit_code == 0
    assert_array_equal(list(unmurk.VideoReader("out.mkv")), whole[2 : int(stop)])


def test_a_closing_slash_makes_a_folder(run, picture):
    run("dehaze", picture("in.png"), "new/")
    assert Path("new/in.png").is_file()


@pytest.mark.parametrize(
    "line",
    [
        "restore in.png data/a.png --reference in.png data/a.png",
        "evaluate data --sheet data/a.png",
    ],
)
def test_no_picture_that_is_read_is_replaced(run, picture, line):
    picture("in.png")
    before = picture("data/a.png", "rain").read_bytes()
    assert "would replace its input" in run(*line.split(), "--overwrite").stderr
    assert Path("data/a.png").read_bytes() == before


def test_a_bad_name_for_the_sheet_is_refused_before_the_scoring(run, picture):
    result = run("evaluate", picture("data/a.png").parent, "--sheet", "sheet.pdf")
    assert "must end in" in result.stderr
    assert not result.stdout


def test_restore_names_the_task_that_it_detected(run, picture):
    dark = read_still(picture("in.png", "low-light", (300, 200))).pixels
    result = run("restore", "in.png", "out.png", "--steps", 2)
    assert "in.png: detected: low-light\n" in result.stdout
    assert_array_equal(read_still("out.png").pixels, unmurk.restore(dark, steps=2))


def test_restore_takes_a_reference_pair(run, picture):
    rainy = read_still(picture("in.png", "rain")).pixels
    pair = picture("degraded.png", "low-light"), picture("clean.png")
    run("restore", "in.png", "out.png", "--task", "rain", "--reference", *pair)
    assert_array_equal(
        read_still("out.png").pixels, unmurk.restore(rainy, "rain", pair)
    )


def test_restore_says_how_long_every_frame_will_take(run, clip):
    clip("in.mp4")
    result = run("restore", "in.mp4", "out.mp4", "--task", "haze", "--frames", "all")
    assert "in.mp4: DRM-IR restores every frame (haze)" in result.stdout
    with unmurk.VideoReader("out.mp4") as video:
        assert len(video) == 6


def test_an_existing_folder_takes_the_output_under_its_own_name(run, picture):
    Path("out").mkdir()
    run("dehaze", picture("in.png"), "out")
    assert list(Path("out").iterdir()) == [Path("out/in.png")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dehaze missing.mp4 out.mp4", "missing.mp4: no such file"),
        ("dehaze empty.jpg out.jpg", "empty.jpg: the file is empty"),
        ("dehaze notes.txt out.jpg", "notes.txt: not a picture"),
        ("dehaze notes.txt out.mp4", "notes.txt"),
        ("dehaze in.png in.png --overwrite", "would replace its input"),
        ("dehaze in.png empty.jpg", "--overwrite"),
        ("dehaze in.png out.mp4", "out.mp4: a picture's output must end in"),
        ("dehaze in.mp4 out.png", "out.png: cannot write a video"),
        ("dehaze in.mp4 out.webm --codec prores", "cannot hold prores"),
        ("dehaze in.mp4 out.mp4 --preset quick", "unknown preset 'quick'"),
        ("dehaze in.png out.png --strength nan", "strength must be from 0 to 2"),
        ("dehaze in.png out.png --white-level 0", "white level must be above 0"),
        ("dehaze in.png out.png --device abacus", "unknown device 'abacus'"),
        ("dehaze in.png out.png --weights notes.txt", "notes.txt: damaged weights"),
        ("restore in.png out.png --task snow", "unknown task 'snow'"),
        ("restore in.mp4 out.mp4 --frames some", "unknown frames setting 'some'"),
        ("restore in.png out.png --steps 0", "steps must be"),
        ("restore in.png out.png --reference in.png small.png", "differ in size"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(
    run, picture, clip, words, message
):
    picture("in.png"), picture("small.png", size=(9, 9)), clip("in.mp4")
    Path("empty.jpg").touch()
    Path("notes.txt").write_text("fog at dawn")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*words.split())
    assert result.exit_code == 1
    assert re.fullmatch(f"error: .*{re.escape(message)}.*\n", result.stderr)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@posix_only
def test_names_and_warnings_are_plain_lines(run):
    write_still("in.png", Still(np.zeros((8, 8, 4), np.uint8)))
    result = run("dehaze", "in.png", "[red]霧 50%d:\x1b\n[b].jpg")
    shown = r"[red]霧 50%d:\x1b\n[b].jpg"
    assert result.stdout == f"wrote {shown}\n"
    assert result.stderr.startswith(f"warning: {shown}: JPEG cannot hold transparency")


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [
        ("--help", {"numpy", "torch", "av"}),
        ("dehaze in.png out.xyz", {"torch", "av"}),
        ("restore in.mp4 out.xyz", {"torch"}),
    ],
)
def test_help_and_mistakes_do_not_wait_for_torch(
    launch, picture, clip, words, unneeded
):
    picture("in.png"), clip("in.mp4")
    _, log = launch(*words.split(), python=["-X", "importtime"]).communicate()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unneeded


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_leaves_no_file(launch, clip, number):
    source = clip("in.mp4", frame_count=2000)
    # A shell without job control starts its background jobs deaf to Ctrl-C.
    process = launch(
        "dehaze",
        source,
        "out.mp4",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not list(Path().glob(".unmurk-partial*")):
        time.sleep(0.02)
    process.send_signal(number)
    assert (
        process.communicate(timeout=60)[1] == "stopped: only finished files are kept\n"
    )
    assert process.returncode == 128 + number
    assert list(Path().iterdir()) == [Path("in.mp4")]


def test_a_terminal_shows_a_bar_with_speed_and_time_left(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with make_bars() as bars, bar(bars, "[red]fog.mp4") as progress:
        progress(1, 40)
        time.sleep(0.02)
        progress(10, 40)
        with bars.console.capture() as capture:
            bars.console.print(bars.get_renderable())
    shown = re.sub(r"\x1b\[[\d;?]*\w", "", capture.get())
    assert re.search(r"\[red]fog.mp4 .* 10/40 [\d.]+ fps \d:\d\d:\d\d left", shown)


def test_the_demo_clears_its_clip_and_can_run_again(run, monkeypatch):
    monkeypatch.setattr("unmurk.cli.demo._WIDTH", 320)
    monkeypatch.setattr("unmurk.cli.demo._HEIGHT", 180)
    for _ in range(2):
        result = run("demo")
        assert len(re.findall(r"[\d.]+ fps", result.stdout)) == 2
    comparison = read_still("unmurk-demo/unmurk-before-after.jpg").pixels
    before, after = np.hsplit(comparison, 2)
    assert after.std() > before.std()


@pytest.mark.parametrize(
    "words",
    [
        "rtsp//admin:SECRET@127.0.0.1/live out.mp4",
        "127.0.0.1/live?pwd=SECRET out.mp4",
        "in.mp4 out.mp4 admin:SECRET@127.0.0.1/live",
    ],
)
def test_a_mistyped_url_keeps_its_password(run, monkeypatch, words):
    monkeypatch.setattr("sys.argv", ["unmurk", "dehaze", *words.split()])
    said = run("dehaze", *words.split()).stderr
    assert "127.0.0.1/live" in said
    assert "SECRET" not in said
