"""`LiveVideo`, against cameras on loopback."""

import io
import logging
import math
import shutil
import ssl
import subprocess
import threading
import time
import traceback
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest

import unmurk
from unmurk.media.y4m import Y4mReader
from unmurk.samples import sample_path

PASSWORD = "QQ @:é%#ZZ"


def untouched(frame):
    return frame


def ffmpeg(arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    subprocess.run(["ffmpeg", "-v", "error", *arguments.split()], check=True)


@pytest.fixture
def patient(monkeypatch):
    """A busy computer must not fail a test of something other than lateness."""
    monkeypatch.setattr("unmurk.media.live._LATE_SECONDS", 60)


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("kind", ["rtsp", "mpegts", "mpjpeg"])
def test_every_frame_comes_dehazed_through_a_login(camera, stripes, kind):
    gate = camera(kind, [20], login=f"admin:{PASSWORD}")
    dehazer, numbers = unmurk.Dehazer(), []
    with unmurk.LiveVideo(gate.url(f"admin:{PASSWORD}"), reconnect=0) as live:
        assert (live.state, live.name) == ("connecting", gate.url())
        for frame in live.frames():
            numbers.append(stripes(live.original.planes[0]))
            np.testing.assert_array_equal(
                frame.planes[0], dehazer(live.original).planes[0]
            )
        assert (live.state, live.delivered, live.dropped) == ("ended", 20, 0)
    assert (np.diff(numbers) == 1).all()


def test_a_slow_loop_gets_fresh_frames_and_the_rest_are_counted(
    camera, stripes, played
):
    gate, numbers = camera("flv", [90]), []
    with unmurk.LiveVideo(gate.url(), untouched, reconnect=0) as live:
        live.record("slow.mp4")
        for picture in live:
            numbers.append(stripes(picture))
            time.sleep(0.2)
    assert live.dropped > 45
    assert live.delivered + live.dropped == 90
    assert numbers[-1] - numbers[0] == 89
    times, shown = played("slow.mp4")
    assert list(shown) == numbers
    assert times == pytest.approx((shown - shown[0]) / gate.fps, abs=0.002)


def test_a_decoder_that_falls_behind_goes_on_from_a_keyframe(
    camera, stripes, monkeypatch
):
    from unmurk.media.describe import Describer

    describe = Describer.__call__
    monkeypatch.setattr("unmurk.media.live._HOPELESS_SECONDS", 0)
    monkeypatch.setattr(
        Describer, "__call__", lambda *given: time.sleep(0.15) or describe(*given)
    )
    with unmurk.LiveVideo(camera("flv", [50]).url(), untouched, reconnect=0) as live:
        numbers = np.array([stripes(picture) for picture in live])
    assert live.delivered + live.dropped == 50
    resumed = numbers[1:][np.diff(numbers) > 1] - numbers[0]
    assert len(resumed)
    assert not (resumed % 10).any()


def test_frames_that_come_in_bursts_are_not_late(camera):
    with unmurk.LiveVideo(
        camera("flv", [50], burst=25).url(), untouched, reconnect=0
    ) as live:
        for _ in live:
            time.sleep(0.008)
    assert (live.delivered, live.dropped) == (50, 0)


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize(("kind", "name"), [("rtsp", "a.mp4"), ("mpegts", "a.mkv")])
def test_a_recording_keeps_true_time_through_a_break(camera, played, kind, name):
    gate, said = camera(kind, [20, 0, 0, 0, 20]), []
    live = unmurk.LiveVideo(gate.url(), untouched, notify=said.append)
    live.record(name)
    with live:
        assert len(list(islice(live, 40))) == 40
        assert live.breaks == 1
    assert "trying to reconnect" in said[0]
    assert "connected again" in said[1]
    times, numbers = played(name)
    assert len(times) == 40
    assert times[20] - times[19] > 1
    assert times == pytest.approx((numbers - numbers[0]) / gate.fps, abs=0.5)


@pytest.mark.usefixtures("patient")
def test_a_camera_without_timestamps_is_timed_as_it_comes(camera, played):
    live = unmurk.LiveVideo(camera("mpjpeg", [12], fps=8).url(), untouched, reconnect=0)
    live.record("a.mkv")
    live.run()
    assert live.fps == pytest.approx(8, abs=2)
    assert played("a.mkv")[0][-1] == pytest.approx(11 / 8, abs=0.4)


@pytest.mark.usefixtures("patient")
def test_a_pipe_keeps_its_first_size_when_the_camera_changes(camera, stripes):
    gate, pipe = camera("flv", [15, 15], sizes=[(128, 72), (256, 144)]), io.BytesIO()
    with unmurk.LiveVideo(gate.url(), untouched) as live:
        live.record(pipe)
        sizes = [picture.shape for picture in islice(live, 30)]
    assert sizes[-1] == (144, 256, 3)
    pipe.seek(0)
    numbers = [stripes(frame.planes[0]) for frame in Y4mReader(pipe, "pipe")]
    assert len(numbers) == 30
    assert (np.diff(numbers) > 0).all()


@pytest.mark.usefixtures("patient")
def test_a_source_that_ends_for_good_leaves_its_recording(camera, played, caplog):
    live = unmurk.LiveVideo(camera("flv", [15]).url(), untouched, reconnect=0.5)
    live.record("a.ts")
    live.run()
    assert live.state == "ended"
    assert "has not come back" in caplog.text
    assert len(played("a.ts")[0]) == 15


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("sessions", [[1000], [15]])
def test_a_duration_ends_it_even_during_a_break(camera, sessions):
    url = camera("flv", sessions).url()
    live = unmurk.LiveVideo(url, untouched, reconnect=math.inf, duration=1)
    live.run()
    assert live.delivered == min(25, *sessions)


@pytest.mark.parametrize("sessions", [[1000], [15]])
def test_another_thread_can_record_and_stop(camera, played, sessions):
    gate = camera("flv", sessions)
    live = unmurk.LiveVideo(gate.url(), untouched, reconnect=math.inf)
    live.record("a.mov")
    thread = threading.Thread(target=live.run)
    thread.start()
    while thread.is_alive() and live.delivered < 25 and live.state != "reconnecting":
        time.sleep(0.01)
    live.stop()
    thread.join(20)
    assert (thread.is_alive(), live.state) == (False, "stopped")
    assert len(played("a.mov")[0]) == live.delivered
    assert gate.hung_up.wait(20)


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".ts", ".flv"])
def test_a_recording_plays_while_it_grows(camera, played, suffix):
    with unmurk.LiveVideo(camera("flv", burst=50).url(), untouched) as live:
        live.record(f"a{suffix}")
        assert len(list(islice(live, 50))) == 50
        # The encoder's queue holds sixteen frames, and a fragment thirteen.
        shutil.copy(f"a{suffix}", f"crashed{suffix}")
    assert len(played(f"crashed{suffix}")[0]) >= 13
    assert len(played(f"a{suffix}")[0]) == 50


def test_an_older_file_outlives_a_source_that_does_not_open(camera):
    Path("a.mp4").write_bytes(b"yesterday")
    live = unmurk.LiveVideo(camera("flv", []).url(), untouched)
    with pytest.raises(unmurk.UnmurkError, match="the file exists"):
        live.record("a.mp4")
    with pytest.raises(unmurk.UnmurkError, match="keep the time of each frame"):
        live.record("a.avi")
    live.record("a.mp4", overwrite=True)
    with pytest.raises(unmurk.UnmurkError, match=r"cannot open: .*5XX"):
        live.run()
    assert [path.read_bytes() for path in Path().iterdir()] == [b"yesterday"]


@pytest.mark.parametrize("printer", [None, av.logging.restore_default_callback])
@pytest.mark.parametrize("kind", ["rtsp", "flv"])
def test_no_password_reaches_a_log_a_traceback_or_the_file(
    camera, kind, printer, caplog, capfd, request
):
    gate = camera(kind, [15], login=f"admin:{PASSWORD}")
    urls = [gate.url(f"{user}:{PASSWORD}", "/a?key=QQ") for user in ("admin", "nobody")]
    request.addfinalizer(lambda: av.logging.set_level(None))
    caplog.set_level(logging.DEBUG, "libav")
    av.logging.set_level(av.logging.DEBUG)
    if printer:
        av.logging.set_level(None)
        av.logging.set_libav_level(av.logging.DEBUG)
        request.addfinalizer(lambda: av.logging.set_libav_level(av.logging.INFO))
        printer()
    right, wrong = (unmurk.LiveVideo(url, untouched, reconnect=0.3) for url in urls)
    right.record("a.mkv", codec="ffv1")
    right.run()
    with pytest.raises(unmurk.UnmurkError, match="password was refused") as caught:
        wrong.run()

    assert caught.value.__context__ is None
    report = traceback.TracebackException(
        caught.type, caught.value, caught.tb.tb_next, capture_locals=True
    )
    said = "".join([*report.format(), caplog.text, *capfd.readouterr(), right.name])
    assert "QQ" not in said
    assert "Basic" not in said
    with av.open("a.mkv") as video:
        assert "127.0.0.1" not in str([video.metadata, video.streams[0].metadata])


def test_a_url_in_place_of_a_file_is_neither_opened_nor_quoted(camera):
    gate = camera()
    url = gate.url("admin:QQ")
    for call in (
        lambda: unmurk.VideoReader(url),
        lambda: unmurk.dehaze_video(url, "a.mp4"),
        lambda: unmurk.dehaze_video(sample_path("hazy-video"), url),
        lambda: unmurk.dehaze_video(sample_path("hazy-video"), f"{url}.flv"),
        lambda: unmurk.VideoWriter(url),
        lambda: unmurk.dehaze(url),
        lambda: unmurk.Dehazer(weights=url),
        lambda: unmurk.LiveVideo(gate.url(), untouched).record(url),
    ):
        with pytest.raises(unmurk.UnmurkError, match=r"^http://127\.0\.0\.1"):
            call()
    assert not gate.requests
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_sound_stays_with_its_picture_through_drops_and_a_break(camera, name):
    """The camera beeps for as long as it sees white."""
    when = "between(t,0.6,0.99)"
    ffmpeg(
        f"-f lavfi -i color=black:128x72:d=1.4,drawbox=t=fill:c=white:enable='{when}' "
        f"-f lavfi -i aevalsrc='sin(3000*t)*{when}':s=8000:d=1.4 -c:a pcm_mulaw in.flv"
    )
    gate = camera(replies=[Path("in.flv").read_bytes(), b"", b"", b""] * 2)
    live = unmurk.LiveVideo(gate.url(), untouched, reconnect=9)
    live.record(name)
    with live:
        for _ in live:
            time.sleep(0.07)
            if live.delivered + live.dropped == 70:
                break
    assert live.dropped
    with av.open(name) as video:
        seen = [
            (f.time, f.to_ndarray(format="gray").mean()) for f in video.decode(video=0)
        ]
    with av.open(name) as video:
        heard = [(f.time, f.to_ndarray().std()) for f in video.decode(audio=0)]
    beeps = np.array([time for time, loudness in heard if loudness > 0.3])
    distances = np.array([(np.abs(beeps - time).min(), grey) for time, grey in seen])
    is_white = distances[:, 1] > 128
    assert np.ptp(beeps) > 2
    assert distances[is_white, 0].max() < 0.03
    assert distances[~is_white, 0].min() > 0.005
    assert len(beeps) == pytest.approx(0.8 / 0.0207, abs=6)


def playlist(*segments):
    listed = "".join(f"#EXTINF:0.6,\n{segment}\n" for segment in segments)
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{listed}#EXT-X-ENDLIST\n".encode()


def test_a_local_playlist_cannot_reach_the_network(camera):
    gate = camera("mpegts")
    for name in ("a.m3u8", "a.mp4"):
        Path(name).write_bytes(playlist(gate.url(path="/a.ts")))
        with pytest.raises(unmurk.UnmurkError, match="not a video"):
            unmurk.dehaze_video(name, "out.mp4")
        with pytest.raises(unmurk.UnmurkError, match="neither a camera"):
            unmurk.LiveVideo(name)
    assert not gate.requests


def test_a_served_playlist_plays_once_and_cannot_read_a_local_file(camera):
    ffmpeg("-f lavfi -i testsrc2=s=128x72:d=0.6 -f lavfi -i sine=d=0.6 a.ts")
    files = {
        "/a.ts": Path("a.ts").read_bytes(),
        "/a.m3u8": playlist("a.ts"),
        "/local.m3u8": playlist(Path("a.ts").absolute().as_uri()),
    }
    gate = camera(files=files)
    for path in ("/a.m3u8", "/a.ts"):
        live = unmurk.LiveVideo(gate.url(path=path), lambda f: time.sleep(0.1) or f)
        live.record("a.mp4", overwrite=True)
        live.run()
        assert (live.delivered, live.dropped, live.breaks) == (15, 0, 0)
    with pytest.raises(unmurk.UnmurkError, match="cannot open"):
        unmurk.LiveVideo(gate.url(path="/local.m3u8"), untouched).run()


@pytest.mark.parametrize(("kind", "scheme"), [("flv", "https"), ("rtsp", "rtsps")])
def test_a_password_goes_only_to_a_trusted_certificate(
    camera, monkeypatch, kind, scheme
):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    making = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=gate -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    )
    subprocess.run(making.split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    gate = camera(kind, [15], login="admin:QQ", tls=tls)
    url = gate.url("admin:QQ", scheme=scheme)

    with pytest.raises(unmurk.UnmurkError, match="certificate"):
        unmurk.LiveVideo(url, untouched, reconnect=0).run()
    assert not gate.requests
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("cert").absolute()))
    assert list(unmurk.LiveVideo(url, untouched, reconnect=0))


@pytest.mark.parametrize(
    ("platform", "source", "opened"),
    [
        ("linux", 2, ("/dev/video2", "v4l2", {})),
        ("linux", "/dev/video0?fps=15", ("/dev/video0", "v4l2", {"framerate": "15"})),
        ("darwin", "camera:", ("0:none", "avfoundation", {"framerate": "30"})),
        ("win32", "camera:HD Cam", ("video=HD Cam", "dshow", {})),
    ],
)
def test_a_camera_is_opened_by_the_system_s_driver(
    monkeypatch, platform, source, opened
):
    really_open, asked = av.open, []

    def open_a_stand_in(location, _mode, format, container_options, **_):
        asked.append((location, format, container_options))
        return really_open("testsrc2=s=64x48,format=yuyv422,realtime", format="lavfi")

    monkeypatch.setattr("unmurk.media.connection.av.open", open_a_stand_in)
    monkeypatch.setattr("unmurk.media.connection._PLATFORM", platform)
    with unmurk.LiveVideo(source, untouched) as live:
        assert [picture.shape for picture in islice(live, 3)] == [(48, 64, 3)] * 3
    ((location, driver, options),) = asked
    assert (location, driver) == opened[:2]
    assert opened[2].items() <= options.items()
