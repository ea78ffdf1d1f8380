import subprocess
import threading

import numpy as np
import pytest
from napari.utils.notifications import notification_manager
from npe2 import PluginManager

import unmurk
from unmurk.media.stills import read_still
from unmurk.plugin.live import live
from unmurk.plugin.stack import Stack
from unmurk.samples import pan, sample_path

PLUGIN = "napari-unmurk"
PATIENCE_MS = 60_000


@pytest.fixture(scope="session", autouse=True)
def plugins():
    """napari looks for plugins only when its first window opens."""
    PluginManager.instance().discover()


@pytest.fixture(scope="session")
def frames():
    """Twelve 160x96 frames of a pan over the hazy sample, no two alike."""
    picture = read_still(sample_path("haze")).pixels[::8, ::8]
    return np.stack(list(pan(picture, 160, 96, 80))[20::5])


@pytest.fixture(scope="session")
def clip(frames, tmp_path_factory):
    """The frames at 25 fps, with sound."""
    folder = tmp_path_factory.mktemp("clip")
    with unmurk.VideoWriter(folder / "silent.mp4", fps=25) as writer:
        for frame in frames:
            writer.write(frame)
    sound = "-f", "lavfi", "-i", "sine=duration=0.48", "-c:v", "copy"
    command = "ffmpeg", "-v", "error", "-i", "silent.mp4", *sound, "FOG.MP4"
    subprocess.run(command, cwd=folder, check=True)
    return folder / "FOG.MP4"


@pytest.fixture
def small_previews(monkeypatch):
    """Make the tiny clips count as large: previews are then of half their size."""
    monkeypatch.setattr(Stack, "preview_shrink", 2)
    monkeypatch.setattr("unmurk.plugin.feed._QUICK_SECONDS", 0)


class Gated:
    """A lazy array whose pictures can be held back, or made to fail."""

    def __init__(self, array):
        self.array = array
        self.shape, self.dtype = array.shape, array.dtype
        self.ndim, self.size = array.ndim, array.size
        self.gate, self.error = threading.Event(), None
        self.gate.set()
        self.worker_reads = []

    def __getitem__(self, key):
        # napari draws the source layer itself, on the main thread.
        if threading.current_thread() is not threading.main_thread():
            self.worker_reads.append(key)
            assert self.gate.wait(60)
            if self.error:
                raise self.error
        return self.array[key]


@pytest.fixture
def gated(frames):
    array = Gated(frames)
    yield array
    array.gate.set()


@pytest.fixture
def notices():
    """The messages of the notifications shown since the test began."""
    notification_manager.records.clear()
    yield lambda: [each.message for each in notification_manager.records]
    notification_manager.records.clear()


class User:
    """Works a real window, through the manifest and the controls."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot

    def widget(self, name):
        return self.viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)[1]

    def open(self, path):
        return self.viewer.open(path, plugin=PLUGIN)[0]

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def go_to(self, frame):
        self.viewer.dims.set_current_step(0, frame)

    def drawn(self, layer):
        """Return the pixels that napari has been given to draw."""
        return layer._slice.image.raw

    def settled(self, layer):
        self.wait(lambda: live(layer).is_final)
        return self.drawn(layer)

    def wait_for_workers(self):
        names = {"unmurk-preview", "unmurk-detail", "unmurk-job", "unmurk-close"}
        self.wait(lambda: not any(each.name in names for each in threading.enumerate()))


@pytest.fixture
def user(make_napari_viewer, qtbot):
    """A window that is not shown, since drawing in software is slow."""
    user = User(make_napari_viewer(), qtbot)
    yield user
    user.viewer.layers.clear()
    user.wait_for_workers()
