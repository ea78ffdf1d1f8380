"""The Live widget, on a camera that the test serves on loopback."""

import base64
import logging
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from napari.settings import get_settings
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QLineEdit

import unmurk
from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import shipped_weights
from unmurk.plugin.widgets.address import AddressField

PASSWORD = "s3cret"


def as_jpeg(picture):
    return cv2.imencode(".jpg", picture[..., ::-1])[1]


def dehazed(picture):
    return unmurk.dehaze(cv2.imdecode(as_jpeg(picture), cv2.IMREAD_COLOR)[..., ::-1])


class Webcam(ThreadingHTTPServer):
    """Sends `picture` as Motion JPEG, 20 times a second, to those who log in."""

    def __init__(self, picture):
        super().__init__(("127.0.0.1", 0), Viewing)
        self.picture, self.is_on, self.is_silent = picture, True, False
        self.viewers = set()
        self.name = f"http://127.0.0.1:{self.server_port}/yard"
        self.url = self.name.replace("//", f"//me:{PASSWORD}@")

    def handle_error(self, *_):
        """A viewer has hung up."""


class Viewing(BaseHTTPRequestHandler):
    def do_GET(self):
        camera, login = self.server, base64.b64encode(f"me:{PASSWORD}".encode())
        is_known = self.headers["Authorization"] == f"Basic {login.decode()}"
        self.send_response((200 if is_known else 401) if camera.is_on else 503)
        self.send_header("WWW-Authenticate", 'Basic realm="yard"')
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
        self.end_headers()
        camera.viewers.add(self)
        try:
            while is_known and camera.is_on:
                if not camera.is_silent:
                    self.send_picture()
                time.sleep(0.05)
        finally:
            camera.viewers.remove(self)

    def send_picture(self):
        jpeg = as_jpeg(self.server.picture).tobytes()
        head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
        self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def webcam(frames):
    with Webcam(frames[0]) as webcam:
        threading.Thread(target=webcam.serve_forever, args=[0.01]).start()
        yield webcam
        webcam.is_on = False
        webcam.shutdown()


@pytest.fixture
def widget(user, webcam, tmp_path):
    widget = user.widget("Live")
    widget.source.value, widget.path.value = webcam.url, str(tmp_path / "yard.mp4")
    yield widget
    widget.stop()
    user.wait(lambda: not widget.is_running)


def start(user, widget):
    widget.start_button.native.click()
    user.wait(lambda: widget.record_button.enabled)
    return widget.monitor.layer


def record(user, widget):
    widget.record_button.native.click()
    user.wait(lambda: widget.record_button.enabled)
    seen = []
    widget.monitor.layer.events.data.connect(lambda: seen.append(True))
    user.wait(lambda: len(seen) > 4)


def looks_like(picture, expected):
    """Compare block by block, which JPEG's errors do not survive."""
    if picture.shape != expected.shape:
        return False
    return np.abs(cv2.blur(picture.astype(np.float32) - expected, (8, 8))).mean() < 3


def test_a_stream_is_shown_dehazed_until_it_is_stopped(user, widget, webcam, frames):
    layer, clear = start(user, widget), dehazed(frames[0])
    assert looks_like(layer.data, clear)
    assert not looks_like(layer.data, frames[0])
    assert widget.state.value.startswith("Live: 160x96 at ")

    widget.compare.native.click()
    halves = np.hstack([frames[0][:, :80], clear[:, 80:]])
    user.wait(lambda: not np.array_equal(user.drawn(layer), layer.data))
    assert looks_like(user.drawn(layer), halves)
    assert looks_like(layer.data, clear)

    widget.strength.value = 0
    user.wait(lambda: looks_like(layer.data, frames[0]))
    widget.start_button.native.click()
    user.wait(lambda: widget.start_button.text == "Start" and not webcam.viewers)
    assert widget.state.value.startswith("Stopped")
    assert widget.screen.wipe.target is None

    webcam.picture = frames[5]
    assert start(user, widget) is layer
    assert looks_like(layer.data, frames[5])
    assert len(user.viewer.layers) == 1


def test_a_busy_window_gets_only_the_newest_picture(user, widget, webcam, frames):
    widget.strength.value = 0
    layer, drawn = start(user, widget), []
    layer.events.data.connect(lambda: drawn.append(layer.data))
    webcam.picture, enough = frames[9], widget.monitor.not_drawn + 10
    while widget.monitor.not_drawn < enough:
        time.sleep(0.01)
    user.wait(lambda: drawn)
    assert looks_like(drawn[0], frames[9])


def test_a_slow_model_drops_frames_and_not_the_window(
    user, widget, webcam, monkeypatch
):
    start(user, widget)
    gate, dehaze = threading.Event(), unmurk.Dehazer.__call__
    monkeypatch.setattr(
        unmurk.Dehazer, "__call__", lambda *given: gate.wait(60) and dehaze(*given)
    )
    user.wait(lambda: widget.monitor.dropped > 5)
    user.wait(lambda: f"dropped: {widget.monitor.dropped}." in widget.state.value)
    gate.set()


def test_a_break_is_shown_and_the_recording_goes_on(
    user, widget, webcam, frames, tmp_path, monkeypatch
):
    monkeypatch.setattr("unmurk.plugin.monitor._SILENCE_SECONDS", 0.3)
    widget.strength.value = 0
    layer, badge = start(user, widget), widget.screen.badge
    record(user, widget)
    webcam.is_silent = True
    user.wait(lambda: badge.text().startswith("No picture for"))
    webcam.is_on = webcam.is_silent = False
    user.wait(lambda: badge.text() == "Reconnecting…" and not badge.isHidden())
    assert widget.state.value.startswith("Reconnecting…")
    webcam.picture, webcam.is_on = frames[9][:64, :128], True
    user.wait(lambda: looks_like(layer.data, webcam.picture) and badge.isHidden())
    widget.record_button.native.click()
    user.wait(lambda: widget.status.value == "Saved yard.mp4")
    video = unmurk.VideoReader(tmp_path / "yard.mp4")
    assert looks_like(video[0], frames[0])
    assert not looks_like(video[-1], frames[0])
    assert widget.is_running


@pytest.mark.parametrize("ending", ["stop", "layer", "widget"])
def test_every_ending_frees_the_source_and_completes_the_recording(
    user, widget, webcam, frames, tmp_path, notices, ending
):
    (tmp_path / "yard.mp4").write_text("precious")
    start(user, widget)
    record(user, widget)
    {
        "stop": widget.start_button.native.click,
        "layer": user.viewer.layers.clear,
        "widget": lambda: user.viewer.window.remove_dock_widget("all"),
    }[ending]()
    user.wait(lambda: notices() and not webcam.viewers)
    assert notices() == [f"Saved {tmp_path / 'yard 2.mp4'}"]
    video = unmurk.VideoReader(tmp_path / "yard 2.mp4")
    assert len(video) >= 3
    assert looks_like(video[-1], dehazed(frames[0]))
    assert (tmp_path / "yard.mp4").read_text() == "precious"
    assert len(user.viewer.layers) == (ending != "layer")


def test_the_stream_outlives_a_bad_recording_or_weights_file(
    user, widget, webcam, frames, tmp_path
):
    layer, own = start(user, widget), tmp_path / "own.safetensors"
    widget.path.value = str(tmp_path / "yard.gif")
    widget.record_button.native.click()
    user.wait(lambda: "yard.gif: a live recording needs" in widget.status.value)

    own.write_bytes(shipped_weights(PyramidNet).read_bytes())
    widget.weights.choose(own)
    user.wait(lambda: layer.metadata["unmurk"]["weights"] == str(own))
    own.write_text("half written")
    user.wait(lambda: "own.safetensors: damaged" in widget.status.value)
    widget.strength.value, webcam.picture = 0, frames[9]
    user.wait(lambda: looks_like(layer.data, frames[9]))


def test_the_stream_outlives_a_full_disk(user, widget, webcam, frames, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    layer = start(user, widget)
    monkeypatch.setattr("unmurk.media.sink.Sink.write", full)
    widget.record_button.native.click()
    user.wait(lambda: "No space left" in widget.status.value)
    assert widget.record_button.text == "Record"
    widget.strength.value, webcam.picture = 0, frames[9]
    user.wait(lambda: looks_like(layer.data, frames[9]))


def test_the_password_is_nowhere_to_be_seen(
    user, widget, webcam, notices, tmp_path, caplog, capfd, qtbot
):
    caplog.set_level(logging.DEBUG)
    window, seen = user.viewer.window._qt_window, []

    def look():
        for kind in (QLabel, QLineEdit):
            seen.extend(
                each.text() + each.toolTip() for each in window.findChildren(kind)
            )

    for url, cause in [
        (webcam.url.replace("http", "htp"), "cannot open htp addresses"),
        (webcam.url.replace("http://", ""), "neither a camera"),
        (webcam.url.replace("me:", "you:"), "password was refused"),
    ]:
        widget.source.value = url
        widget.start_button.native.click()
        user.wait(lambda cause=cause: cause in widget.status.value)
        look()
    assert not user.viewer.layers
    qtbot.mouseClick(widget.source.native, Qt.MouseButton.LeftButton)
    assert widget.source.value == url

    widget.source.value = f"{webcam.url}?token={PASSWORD}"
    layer = start(user, widget)
    record(user, widget)
    qtbot.mouseClick(widget.source.native, Qt.MouseButton.LeftButton)
    widget.stop()
    user.wait(lambda: not widget.is_running)
    look()
    assert layer.name.startswith(webcam.name)
    seen += [
        layer.name,
        layer.metadata,
        layer.source,
        widget,
        notices(),
        get_settings(),
    ]
    assert PASSWORD not in repr(seen) + caplog.text + "".join(capfd.readouterr())
    assert PASSWORD.encode() not in (tmp_path / "yard.mp4").read_bytes()


def test_a_bare_number_is_a_camera(qtbot):
    field = AddressField()
    field.line.value = " 2 "
    assert field.address().name == "camera:2"


CLOSING = """
import sys, napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

viewer = napari.Viewer(show=False)
widget = viewer.window.add_plugin_dock_widget("napari-unmurk", "Live")[1]
widget.source.value, widget.path.value, ending = sys.argv[1:]
widget.start()
app, seen = QApplication.instance(), []
while not widget.record_button.enabled:
    assert widget.is_running, widget.status.value
    app.processEvents()
widget.record_button.native.click()
widget.monitor.layer.events.data.connect(lambda: seen.append(True))
while len(seen) < 10:
    app.processEvents()
if ending == "window":
    viewer.close()
    QTimer.singleShot(200, app.quit)
    app.exec()
"""


@pytest.mark.parametrize("ending", ["window", "program"])
def test_leaving_mid_recording_completes_the_file(webcam, tmp_path, ending):
    home = {"NAPARI_CONFIG": "", "XDG_CONFIG_HOME": str(tmp_path / "settings")}
    command = sys.executable, "-c", CLOSING, webcam.url, tmp_path / "out.mp4", ending
    done = subprocess.run(
        command, env=os.environ | home, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert "Error" not in done.stderr + done.stdout
    assert len(unmurk.VideoReader(tmp_path / "out.mp4")) >= 5
    # Only a completed file has its index, and not its first fragment, at the end.
    written = (tmp_path / "out.mp4").read_bytes()
    assert written.rindex(b"moov") > written.rindex(b"moof")
