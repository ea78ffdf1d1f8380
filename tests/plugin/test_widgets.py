"""Each widget, worked through its controls in a real window."""

import os
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
from magicgui.widgets import Container, Label, Widget
from napari.layers._layer_actions import _duplicate_layer
from napari.settings import get_settings
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QMessageBox, QProgressDialog

import unmurk
from unmurk.plugin import dehaze_layer
from unmurk.plugin.live import live


def names(user):
    return [layer.name for layer in user.viewer.layers]


def test_the_widgets_are_in_the_menus_with_tooltips_and_the_device(user, frames):
    from napari._app_model import get_app_model

    menus = get_app_model().menus
    filters = menus.get_menu("napari/layers/filter")
    assert "unmurk" in [getattr(item, "submenu", None) for item in filters]
    assert len(menus.get_menu("unmurk")) == 4
    user.viewer.add_layer(dehaze_layer(user.viewer.add_image(frames)))
    for name in ("Dehaze", "Restore", "Export video", "Live"):
        widget = user.widget(name)
        for control in vars(widget).values():
            if isinstance(control, Widget) and not isinstance(
                control, Container | Label
            ):
                assert control.tooltip
        user.wait(lambda note=widget.device_note: "starting" not in note.value)
        assert widget.device_note.value.startswith("Device: ")
        assert not widget.more.isExpanded()


def test_from_opening_a_clip_to_the_exported_file(user, clip, tmp_path, monkeypatch):
    widget = user.widget("Dehaze")
    assert not widget.run_button.enabled
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(clip)], ""))
    widget.open_button.native.click()
    user.wait(lambda: widget.run_button.enabled)
    widget.run_button.native.click()
    layer = widget.result
    strong = user.settled(layer)

    widget.strength.value = 0
    assert np.array_equal(user.settled(layer), unmurk.VideoReader(clip)[0])
    assert not np.array_equal(strong, user.drawn(layer))
    widget.strength.value = 0.5
    widget.run_button.native.click()
    assert names(user) == ["FOG", "FOG dehazed"]
    assert layer.metadata["unmurk"]["strength"] == 0.5

    widget.export_button.native.click()
    export = user.widget("Export video")
    assert export.layer.value is layer
    assert export.path.value == str(clip.with_name("FOG dehazed.mp4"))
    export.path.value = str(tmp_path / "out.mp4")
    export.format.native.setCurrentText("MKV, lossless FFV1")
    export.first.value, export.last.value = 2, 6
    export.export_button.native.click()
    user.wait(lambda: not export.is_exporting)
    assert export.status.value == "Saved out.mkv"
    written = unmurk.VideoReader(tmp_path / "out.mkv")
    assert len(written) == 5
    assert np.array_equal(written[0], layer.data[2])


@pytest.mark.filterwarnings("ignore:.*cut short")
def test_the_next_export_has_its_own_name_and_may_be_a_truncated_clip(
    user, clip, frames, tmp_path, monkeypatch
):
    cut = tmp_path / "cut.mkv"
    with unmurk.VideoWriter(cut, codec="ffv1") as writer:
        for frame in frames:
            writer.write(frame)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    user.open(clip)
    export = user.widget("Export video")
    monkeypatch.setattr(QMessageBox, "question", lambda *_: pytest.fail("asked"))

    def press():
        export.export()
        user.wait(lambda: not export.is_exporting)
        return export.status.value

    export.path.value = str(clip)
    assert "would replace its input" in press()
    export.path.value = str(tmp_path / "mine.mp4")
    assert press() == "Saved mine.mp4"
    export.layer.value = layer = user.open(cut)
    assert press() == "Saved cut export.mp4"
    assert len(unmurk.VideoReader(tmp_path / "cut export.mp4")) == len(layer.data)


def test_each_source_keeps_its_settings_and_a_duplicate_is_left_alone(user, frames):
    first = user.viewer.add_image(frames[0].copy(), name="first")
    widget = user.widget("Dehaze")
    widget.strength.value = 0.4
    widget.run()
    _duplicate_layer(user.viewer.layers)
    widget.strength.value = 0.6
    user.viewer.add_image(frames[1], name="second")
    widget.run()
    widget.strength.value = 1.5
    strengths = [
        each.metadata.get("unmurk", {}).get("strength") for each in user.viewer.layers
    ]
    assert strengths == [None, 0.6, 0.4, None, 1.5]

    user.viewer.layers.selection.active = first
    assert widget.strength.value == 0.6
    first.data[:] = frames[9]
    first.scale = 2, 3
    widget.run()
    assert np.array_equal(user.settled(widget.result), unmurk.dehaze(frames[9], 0.6))
    assert list(widget.result.scale) == [2, 3]


def test_bad_input_is_explained_in_plain_text(user, tmp_path, notices):
    widget = user.widget("Dehaze")
    (tmp_path / "empty.mp4").touch()
    widget.open_video(tmp_path / "empty.mp4")
    user.wait(lambda: "empty.mp4: the file is empty" in widget.status.value)
    user.viewer.add_image(np.zeros((8, 8), np.int32), name="<h1>counts")
    widget.compare.value = True
    assert widget.status.value.startswith("<h1>counts: pixels of type int32")
    assert widget.status.native.textFormat() == Qt.TextFormat.PlainText
    assert not widget.compare.value
    assert len(notices()) == 2


def test_the_wipe_is_dragged_and_changes_the_view_only(user, frames, qtbot):
    user.viewer.window.resize(900, 400)
    user.viewer.show()
    user.viewer.add_image(frames[0], scale=(2, 3))
    widget = user.widget("Dehaze")
    widget.compare.native.click()
    layer, wipe, after = widget.result, widget.screen.wipe, unmurk.dehaze(frames[0])

    def split_at(column):
        return np.hstack([frames[0][:, :column], after[:, column:]])

    assert np.array_equal(user.settled(layer), split_at(80))
    user.wait(wipe.isVisible)
    user.viewer.reset_view()
    user.wait(lambda: abs(wipe.knob.x() - wipe.width() / 2) < 1)
    start, centre = wipe.knob.toPoint(), user.viewer.scene.camera.center
    end = start - QPoint(round(40 * 3 * user.viewer.scene.camera.zoom), 0)
    qtbot.mousePress(wipe, Qt.MouseButton.LeftButton, pos=start)
    qtbot.mouseMove(wipe, end)
    qtbot.mouseRelease(wipe, Qt.MouseButton.LeftButton, pos=end)
    assert np.array_equal(user.settled(layer), split_at(40))
    assert user.viewer.scene.camera.center == centre
    assert np.array_equal(layer.data[...], after)

    widget.compare.native.click()
    assert np.array_equal(user.settled(layer), after)
    assert not wipe.isVisible()


def test_restore_shows_its_task_and_takes_every_setting(user, frames):
    wet, dry = user.viewer.add_image(frames[5]), user.viewer.add_image(frames[5] // 2)
    user.viewer.add_image(frames[0])
    widget = user.widget("Restore")
    user.wait(lambda: widget.detected)
    task = unmurk.detect(frames[0])
    assert widget.task.native.currentText() == f"Automatic: {task.replace('-', ' ')}"
    widget.run_button.native.click()
    assert np.array_equal(user.settled(widget.result), unmurk.restore(frames[0]))

    widget.task.value, widget.steps.value, widget.reference.value = "rain", 2, True
    widget.degraded.value, widget.clean.value = wet, dry
    expected = unmurk.restore(frames[0], "rain", (wet.data, dry.data), steps=2)
    assert np.array_equal(user.settled(widget.result), expected)

    dry.data = dry.data[:50]
    widget.run_button.native.click()
    user.wait(lambda: "differ in size" in widget.status.value)


def test_explain_lays_the_parts_on_their_frame(user, clip):
    video = user.open(clip)
    video.scale, video.translate = (1, 2, 2), (0, 5, 7)
    user.go_to(4)
    dehaze = user.widget("Dehaze")
    dehaze.explain_button.native.click()
    user.wait(lambda: dehaze.status.value == dehaze.explanation)
    *terms, attention = user.viewer.layers[1:]
    series = unmurk.explain_dehaze(video.data[4])
    assert np.allclose([term.data[0] for term in terms], series.terms)
    assert np.allclose(user.drawn(attention), series.attention)
    assert np.allclose(attention.extent.world, [[4, 5, 7], [4, 195, 325]])

    restore = user.widget("Restore")
    restore.task.value = "haze"
    restore.explain_button.native.click()
    user.wait(lambda: restore.status.value == restore.explanation)
    assert [name[0] for name in names(user)] == ["F", "D", "T", "B"]
    dims = user.viewer.dims
    assert (dims.axis_labels[0], dims.nsteps[:2]) == ("step", (6, 12))
    dims.set_current_step(0, 5)
    last = unmurk.explain_restore(video.data[4], "haze").clean[5]
    assert np.allclose(user.drawn(user.viewer.layers[-1]), last)


def test_play_every_frame_skips_none(user, clip, small_previews):
    user.open(clip)
    widget = user.widget("Dehaze")
    widget.run()
    shown, seen = live(widget.result), set()
    widget.result.events.set_data.connect(
        lambda: shown.shown and seen.add(shown.shown.request.place[0])
    )
    widget.play_every_frame.native.click()
    user.wait(lambda: not widget.play_every_frame.value)
    user.settled(widget.result)
    assert seen >= set(range(1, 12))


def test_our_reader_becomes_the_default_only_when_asked(user):
    settings = get_settings().plugins
    settings.extension2reader = {"*.tif": "napari"}
    widget = user.widget("Dehaze")
    widget.default_reader.native.click()
    assert settings.extension2reader["*.mp4"] == "napari-unmurk"
    widget.default_reader.native.click()
    assert settings.extension2reader == {"*.tif": "napari"}


@pytest.fixture
def held_export(user, gated, tmp_path):
    """An export that is held at its sixth frame."""
    user.viewer.add_image(gated)
    reached, read = threading.Event(), type(gated).__getitem__

    class HeldLater(type(gated)):
        def __getitem__(self, key):
            if key == (5,):
                self.gate.clear()
                reached.set()
            return read(self, key)

    gated.__class__ = HeldLater
    widget = user.widget("Export video")
    widget.path.value = str(tmp_path / "out.mp4")
    widget.export_button.native.click()
    user.wait(reached.is_set)
    return widget


def test_an_export_shows_progress_and_cancels_cleanly(
    user, gated, held_export, tmp_path
):
    user.wait(lambda: held_export.progress.value == 5)
    assert "5 of 12 frames" in held_export.status.value
    assert "fps, 0:0" in held_export.status.value
    assert not held_export.export_button.enabled
    held_export.cancel_button.native.click()
    gated.gate.set()
    user.wait(lambda: held_export.export_button.enabled)
    assert held_export.status.value.startswith("Cancelled")
    assert not list(tmp_path.glob("*.mp4"))


def test_an_export_outlasts_its_layer(user, gated, held_export, tmp_path):
    user.viewer.layers.clear()
    gated.gate.set()
    user.wait(lambda: not held_export.is_exporting)
    assert len(unmurk.VideoReader(tmp_path / "out.mp4")) == 12


def test_an_export_asks_before_replacing_a_file(user, frames, tmp_path, monkeypatch):
    user.viewer.add_image(frames)
    widget, path = user.widget("Export video"), tmp_path / "out.mp4"
    path.write_text("precious")
    widget.path.value, widget.fps.value = str(path), 5
    buttons = QMessageBox.StandardButton
    monkeypatch.setattr(QMessageBox, "question", lambda *_: buttons.No)
    widget.export_button.native.click()
    assert not widget.is_exporting
    assert path.read_text() == "precious"
    monkeypatch.setattr(QMessageBox, "question", lambda *_: buttons.Yes)
    widget.export_button.native.click()
    user.wait(lambda: not widget.is_exporting)
    assert unmurk.VideoReader(path).fps == 5


def test_file_save_keeps_the_window_running_and_can_be_cancelled(user, gated, tmp_path):
    layer = user.viewer.add_image(gated)
    assert layer.save(str(tmp_path / "whole.mp4")) == [str(tmp_path / "whole.mp4")]
    assert len(unmurk.VideoReader(tmp_path / "whole.mp4")) == 12

    def cancel():
        user.viewer.window._qt_window.findChildren(QProgressDialog)[-1].canceled.emit()
        gated.gate.set()

    gated.gate.clear()
    QTimer.singleShot(0, cancel)
    with pytest.raises(unmurk.UnmurkError, match="cancelled"):
        layer.save(str(tmp_path / "part.mp4"))
    assert [path.name for path in tmp_path.glob("*.mp4")] == ["whole.mp4"]


def test_a_closed_widget_lets_go_of_the_viewer(user, frames, qtbot):
    user.viewer.add_image(frames)
    widgets = [user.widget(name) for name in ("Dehaze", "Restore", "Export video")]
    widgets[0].compare.value = True
    for dock in list(user.viewer.window._wrapped_dock_widgets.values()):
        dock.destroyOnClose()
    qtbot.wait(50)
    user.viewer.add_image(frames)
    user.go_to(1)
    user.settled(user.viewer.layers[1])
    assert live(user.viewer.layers[1]).wipe is None


CLOSING = """
import sys, threading, napari
from qtpy.QtCore import QTimer

class Watch:
    def find_spec(self, name, *_):
        is_main = threading.current_thread() is threading.main_thread()
        assert not (name == "torch" and is_main), "torch was imported by the window"

sys.meta_path.insert(0, Watch())
viewer = napari.Viewer()
viewer.window.resize(500, 300)
viewer.open_sample("napari-unmurk", "hazy-video")
dock = lambda name: viewer.window.add_plugin_dock_widget("napari-unmurk", name)[1]
restore = dock("Restore")
restore.task.value = "rain"
restore.compare.value = True
export = dock("Export video")
export.path.value = sys.argv[1]
export.export()

def close_mid_job():
    if restore.screen.live_layers[1].is_current:
        timer.stop()
        print(export.is_exporting, flush=True)
        viewer.window._qt_window.close()

timer = QTimer()
timer.timeout.connect(close_mid_job)
timer.start(50)
napari.run()
"""


def test_closing_the_window_mid_job_ends_cleanly(tmp_path):
    home = {"NAPARI_CONFIG": "", "XDG_CONFIG_HOME": str(tmp_path / "settings")}
    command = sys.executable, "-c", CLOSING, tmp_path / "out.mp4"
    done = subprocess.run(
        command, env=os.environ | home, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("True\n")
    assert "cancelled" in done.stdout
    assert "Error" not in done.stderr + done.stdout
    assert not list(tmp_path.glob("*.mp4"))


def test_any_order_of_actions_ends_on_the_right_pixels(
    user, clip, small_previews, notices
):
    viewer, seeded = user.viewer, random.Random(0)
    dehaze, restore = user.widget("Dehaze"), user.widget("Restore")
    user.widget("Export video")
    restore.steps.value = 1
    user.open(clip)

    def toggle(holder, name):
        setattr(holder, name, not getattr(holder, name))

    actions = [
        lambda: user.open(clip),
        lambda: viewer.layers.remove(seeded.choice(viewer.layers)),
        lambda: toggle(seeded.choice(viewer.layers), "visible"),
        lambda: _duplicate_layer(viewer.layers),
        lambda: viewer.layers.move(len(viewer.layers) - 1, 0),
        lambda: setattr(viewer.dims, "ndisplay", seeded.choice([2, 2, 3])),
        lambda: viewer.dims.set_current_step(-3, seeded.randrange(12)),
        lambda: setattr(dehaze.strength, "value", seeded.random()),
        dehaze.run_button.native.click,
        dehaze.compare.native.click,
        dehaze.explain_button.native.click,
        restore.run_button.native.click,
        restore.compare.native.click,
    ]
    for _ in range(30):
        seeded.choice(actions if viewer.layers else actions[:1])()
        user.qtbot.wait(seeded.choice([1, 1, 30]))
    user.wait_for_workers()
    viewer.dims.ndisplay = 2
    dehaze.screen.wipe.follow(None)
    user.open(clip)
    for each in dehaze.screen.live_layers:
        each.layer.visible = True
        expected = each.layer.data[viewer.dims.current_step[-3]]
        assert np.array_equal(user.settled(each.layer), expected)
    assert all("one picture at a time" in notice for notice in notices())
