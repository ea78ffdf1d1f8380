"""The command on a camera."""

import io
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from unmurk.cli.app import app
from unmurk.media.y4m import Y4mReader


@pytest.fixture
def run(monkeypatch):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["unmurk", *words])
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return run


@pytest.mark.parametrize("command", ["dehaze", "restore"])
def test_a_stream_goes_to_standard_output_and_all_text_to_standard_error(
    run, camera, stripes, command
):
    url = camera("flv", [15], login="admin:QQ").url("admin:QQ")
    result = run(command, url, "-", "--reconnect", "0.2")
    assert result.exit_code == 0
    frames = list(Y4mReader(io.BytesIO(result.stdout_bytes), "output"))
    assert (np.diff([stripes(frame.planes[0]) for frame in frames]) > 0).all()
    report = (
        rf"wrote standard output: {len(frames)} frames?, {15 - len(frames)} dropped"
    )
    assert re.search(report, result.stderr)
    assert "QQ" not in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dehaze URL a.mp4", "password was refused"),
        ("dehaze URL a.png", "needs one of .mp4"),
        ("dehaze URL a.mp4 --frame-range 0 9", "use --duration"),
        ("dehaze URL a.mp4 --duration 0", "above 0"),
        ("dehaze URL a.mp4 --reconnect nan", "0 or more"),
        ("dehaze URL a.mp4 --scheduler URL", "needs a folder"),
        ("dehaze URL - --crf 20", "need a file"),
        ("dehaze a.mp4 b.mp4 --duration 5", "needs a camera or a URL"),
        ("dehaze a.mp4 URL", "not a URL"),
        ("dehaze URL a.mp4 --weights URL", "not a URL"),
        ("dehaze URL a.mp4 --device URL", "unknown device"),
        ("dehaze URL a.mp4 --crf=URL", "Invalid value"),
        ("dehaze a b URL", "extra argument"),
        ("URL a.mp4", "No such command"),
        ("dehaze camera:0?colour=red a.mp4", "unknown camera setting 'colour'"),
    ],
)
def test_a_mistake_is_named_without_the_password(run, camera, words, message):
    url = camera(login="admin:other").url("admin:Q'\\QQ", "/a?token=QQ")
    result = run(*words.replace("URL", url).split())
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert "QQ" not in result.output
    assert not list(Path().iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_recording_plays(camera, played, name):
    gate, recording = camera("rtsp"), Path("a.mp4")
    with subprocess.Popen(
        [sys.executable, "-m", "unmurk", "dehaze", gate.url(), recording],
        stdout=subprocess.PIPE,
        text=True,
        # A shell without job control starts its background jobs deaf to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (
            recording.exists() and recording.read_bytes().count(b"moof") > 2
        ):
            time.sleep(0.05)
        process.send_signal(signal.Signals[name])
        said = process.communicate(timeout=60)[0]
    times, numbers = played(recording)
    assert times[-1] > 0.9
    assert times == pytest.approx((numbers - numbers[0]) / gate.fps, abs=0.045)
    assert list(Path().iterdir()) == [recording]
    if name != "SIGKILL":
        assert process.returncode == 0
        assert said.startswith(f"wrote a.mp4: {len(times)} frames")
