"""Lazy layers in a real window."""

import threading
import time

import numpy as np
import pytest
from napari.layers._layer_actions import _duplicate_layer
from napari.settings import get_settings

import unmurk
from unmurk.plugin import dehaze_layer, restore_layer
from unmurk.plugin.live import live
from unmurk.plugin.restored import RestoredStack
from unmurk.plugin.screen import screen_of


@pytest.fixture(autouse=True)
def renders(monkeypatch):
    """What was restored. None of it may have been on the window's thread."""
    made, threads, render = [], set(), RestoredStack._render

    def noted(self, place, shrink):
        made.append((place, shrink))
        threads.add(threading.current_thread())
        return render(self, place, shrink)

    monkeypatch.setattr(RestoredStack, "_render", noted)
    yield made
    assert threading.main_thread() not in threads


def add_dehazed(user, data, **options):
    source = user.viewer.add_image(data, **options)
    return user.viewer.add_layer(dehaze_layer(source))


def test_a_video_opens_at_its_start_with_its_own_rate(user, clip, monkeypatch):
    decoded, frame = set(), unmurk.VideoReader.frame
    monkeypatch.setattr(
        unmurk.VideoReader, "frame", lambda self, at: decoded.add(at) or frame(self, at)
    )
    layer, dims = user.open(clip), user.viewer.dims
    user.wait_for_workers()
    assert decoded == {0, 1, 2}
    assert np.array_equal(user.settled(layer), layer.data[0])
    assert dims.current_step[0] == 0
    dims.roll()
    assert dims.order[0] == 0
    assert np.array_equal(user.settled(layer), layer.data[0].swapaxes(0, 1))
    user.viewer.add_image(np.zeros((2, 2, 8, 8)))
    assert user.viewer.window._qt_viewer.dims.slider_widgets[1].fps == 25
    assert get_settings().application.playback_fps == 10


def test_the_play_button_does_not_lose_time_when_drawing_is_late(user, clip):
    user.open(clip)
    sliders, threads = user.viewer.window._qt_viewer.dims, set()
    user.viewer.dims.events.current_step.connect(
        lambda: threads.add(threading.current_thread())
    )
    sliders.play(0, loop_mode="once")
    while sliders._animation_thread.current < 3:
        time.sleep(0.005)
    sliders.stop()
    reached = sliders._animation_thread.current
    user.wait(lambda: threads)
    assert threads == {threading.main_thread()}
    assert sliders._animation_thread.current == reached > user.viewer.dims.point[0]


def test_slow_pictures_never_block_and_stale_ones_are_dropped(user, gated, frames):
    source = user.viewer.add_image(gated)
    user.go_to(0)
    layer = user.viewer.add_layer(dehaze_layer(source))
    user.settled(layer)
    user.wait_for_workers()
    gated.gate.clear()
    gated.worker_reads.clear()
    for frame in (8, 9, 10, 11, 4):
        user.go_to(frame)
        user.wait(lambda: gated.worker_reads)
    badge = screen_of(user.viewer).badge
    user.wait(lambda: not badge.isHidden())
    assert badge.text() == "Restoring… showing 0"
    gated.gate.set()
    assert np.array_equal(user.settled(layer), unmurk.dehaze(frames[4]))
    assert gated.worker_reads[:2] == [(8,), (4,)]
    user.wait(badge.isHidden)


def test_a_preview_covers_the_picture_until_full_detail_comes(
    user, clip, small_previews, renders
):
    layer, drawn = dehaze_layer(user.open(clip)), []
    layer.events.set_data.connect(
        lambda: drawn.append((user.drawn(layer), layer._transforms[0].scale[-2:]))
    )
    full = user.settled(user.viewer.add_layer(layer))
    preview, scale = next(each for each in drawn if each[0].shape == (48, 80, 3))
    assert list(scale) == [2, 2]
    assert list(drawn[-1][1]) == [1, 1]
    shrunk = full.reshape(48, 2, 80, 2, 3).mean(axis=(1, 3))
    # Far smaller than any real preview, it is toned a little differently.
    assert np.corrcoef(shrunk.ravel(), preview.ravel())[0, 1] > 0.9
    user.wait_for_workers()
    assert set(renders) == {((0,), 1), ((0,), 2), ((1,), 2), ((2,), 2)}


def test_hovering_over_a_preview_gives_the_pixel_under_the_pointer(
    user, frames, small_previews, monkeypatch
):
    monkeypatch.setattr("unmurk.plugin.feed._REST_SECONDS", 60)
    layer = add_dehazed(user, frames[0])
    user.wait(lambda: live(layer).is_current)
    preview = user.drawn(layer)
    assert preview.shape == (48, 80, 3)
    for row, column in [(0, 1), (41, 30), (95, 159)]:
        value = layer.get_value((row, column))
        assert np.array_equal(value, preview[row // 2, column // 2])
    assert layer.get_value((96, 0)) is None
    live(layer).settle()
    assert np.array_equal(layer.get_value((41, 30)), layer.data[41, 30])


def test_a_frame_is_the_same_by_a_jump_or_by_steps(user, clip, small_previews):
    layer = user.viewer.add_layer(restore_layer(user.open(clip), "haze", steps=1))
    user.settled(layer)
    user.go_to(5)
    direct = user.settled(layer)
    layer.data.close()
    for frame in range(6):
        user.go_to(frame)
        user.wait(lambda: live(layer).is_current)
    assert np.array_equal(user.settled(layer), direct)


def test_a_screenshot_waits_for_full_detail(user, frames, small_previews):
    user.viewer.window.resize(400, 300)
    user.viewer.show()
    layer = add_dehazed(user, frames)
    user.go_to(9)
    ours = user.viewer.screenshot(flash=False)
    user.viewer.layers.remove(layer)
    user.viewer.add_image(unmurk.dehaze(frames))
    assert np.array_equal(ours, user.viewer.screenshot(flash=False))


def test_3d_rolling_and_thick_slices_read_nothing(user, frames, renders, notices):
    layer, dims = add_dehazed(user, frames, name="<b>fog"), user.viewer.dims
    flat = user.settled(layer)
    user.wait_for_workers()
    layer.projection_mode = "mean"
    for name, value in (
        ("ndisplay", 3),
        ("order", (2, 0, 1)),
        ("thickness", (6, 0, 0)),
    ):
        usual, count = getattr(dims, name), len(renders)
        setattr(dims, name, value)
        assert layer._slice.empty
        assert len(renders) == count
        user.wait(notices)
        setattr(dims, name, usual)
        assert np.array_equal(user.settled(layer), flat)
    assert "one picture at a time" in notices()[0]
    assert "<b>" not in notices()[0]


def test_a_duplicate_is_live_and_outlasts_its_original(user, frames):
    layer = add_dehazed(user, frames)
    _duplicate_layer(user.viewer.layers)
    twin = user.viewer.layers[-1]
    user.viewer.layers.remove(layer)
    del user.viewer.layers[0]
    user.go_to(3)
    expected = unmurk.dehaze(frames[3])
    assert np.array_equal(user.settled(twin), expected)
    assert np.array_equal(twin.data[3], expected)


def test_a_layer_can_be_deleted_or_replaced_mid_job(user, gated, frames, notices):
    gated.gate.clear()
    deleted, replaced = add_dehazed(user, gated), add_dehazed(user, gated)
    user.wait(lambda: gated.worker_reads)
    user.viewer.layers.remove(deleted)
    replaced.data = 255 - frames
    gated.gate.set()
    user.wait_for_workers()
    user.go_to(2)
    assert np.array_equal(user.drawn(replaced), 255 - frames[2])
    assert not notices()


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "Not enough memory"),
        (RuntimeError("CUDA out of memory. Tried to allocate"), "Not enough memory"),
        (unmurk.UnmurkError("a.tif: damaged"), "a.tif: damaged"),
    ],
)
def test_a_failure_is_told_once_and_passes(user, gated, frames, notices, error, words):
    gated.error = error
    layer = add_dehazed(user, gated)
    for frame in (1, 2, 3):
        user.go_to(frame)
        user.wait_for_workers()
        user.qtbot.wait(10)
    assert len(notices()) == 1
    assert words in notices()[0]
    assert layer._slice.empty
    gated.error = None
    user.go_to(4)
    assert np.array_equal(user.settled(layer), unmurk.dehaze(frames[4]))


def test_a_pyramid_is_restored_at_the_level_and_place_in_view(user, frames):
    layer = add_dehazed(user, [frames, frames[:, ::2, ::2]], multiscale=True)
    user.go_to(2)
    layer.locked_data_level = 1
    assert np.array_equal(user.settled(layer), unmurk.dehaze(frames[2, ::2, ::2]))
    layer.locked_data_level = None
    layer.corner_pixels = np.array([[0, 10, 20], [0, 49, 99]])
    layer.data_level = 0
    assert np.array_equal(user.settled(layer), unmurk.dehaze(frames[2])[10:50, 20:100])
    assert list(layer._transforms[0].translate) == [0, 10, 20]


def test_dark_deep_pictures_get_the_limits_of_their_white(user, frames):
    deep = frames.astype(np.uint16) * 16
    deep[0] //= 64
    layer = add_dehazed(user, deep, contrast_limits=(0, 60))
    user.go_to(5)
    user.settled(layer)
    user.wait(lambda: layer.contrast_limits == [0, 4095])
    assert 30 < layer.thumbnail[16, :, :3].mean() < 225


def test_it_works_with_napari_slicing_in_the_background(user, frames):
    get_settings().experimental.async_ = True
    layer = add_dehazed(user, frames)
    user.go_to(8)
    expected = unmurk.dehaze(frames[8])
    user.wait(lambda: np.array_equal(user.drawn(layer), expected))
    assert live(layer).is_final
