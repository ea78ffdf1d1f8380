"""The user's own weights, in the widgets and in scripts."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from napari.layers import Image
from qtpy.QtWidgets import QFileDialog

import unmurk
from unmurk.models.drmir.network import Drmir
from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import load_model, save_model, shipped_weights
from unmurk.plugin import dehaze_layer, export_layer, restore_layer, video_layer


def tune(path, seed=0, kind=PyramidNet, **config):
    """Write the shipped model, changed enough to show."""
    model, seeded = load_model(kind), torch.Generator().manual_seed(seed)
    model.config = replace(model.config, **config)
    for each in model.parameters():
        each.data *= 1 + 0.1 * torch.randn(each.shape, generator=seeded)
    save_model(model, path, overwrite=True)
    return path


@pytest.fixture
def own(tmp_path):
    return tune(tmp_path / "own.safetensors")


@pytest.fixture
def browse(user, monkeypatch):
    def browse(widget, path):
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        widget.weights.browse_button.native.click()
        user.wait(lambda: not widget.status.value.startswith("Reading"))

    return browse


def test_dehaze_shows_explains_and_exports_with_them(user, frames, own, browse):
    source = user.viewer.add_image(frames[:2])
    user.go_to(0)
    widget = user.widget("Dehaze")
    widget.run()
    layer, shipped = widget.result, unmurk.dehaze(frames[0])
    browse(widget, own)
    tuned = unmurk.dehaze(frames[0], weights=own)
    assert not np.array_equal(tuned, shipped)
    assert np.array_equal(user.settled(layer), tuned)
    assert layer.metadata["unmurk"]["weights"] == str(own)

    export_layer(layer, own.with_name("out.mkv"), codec="ffv1")
    written = unmurk.VideoReader(own.with_name("out.mkv"))[0].astype(int)
    assert np.abs(written - tuned).mean() < np.abs(written - shipped).mean()

    widget.explain_button.native.click()
    user.wait(lambda: widget.status.value == widget.explanation)
    attention = unmurk.explain_dehaze(frames[0], weights=own).attention
    assert np.allclose(user.viewer.layers[-1].data[0], attention)

    assert widget.layer.value is source
    assert widget.weights.menu.current_choice == "own.safetensors"
    widget.weights.menu.native.setCurrentText("Shipped")
    assert np.array_equal(user.settled(layer), shipped)


def test_restore_takes_them_with_their_own_steps(user, frames, tmp_path, browse):
    own = tune(tmp_path / "own.safetensors", kind=Drmir, steps=2)
    user.viewer.add_image(frames[0])
    widget = user.widget("Restore")
    widget.task.value = "haze"
    widget.run()
    browse(widget, own)
    expected = unmurk.restore(frames[0], "haze", weights=own)
    assert np.array_equal(user.settled(widget.result), expected)
    assert widget.steps.max == 2
    widget.weights.menu.native.setCurrentText("Shipped")
    expected = unmurk.restore(frames[0], "haze")
    assert np.array_equal(user.settled(widget.result), expected)


def test_an_unfit_file_is_named_and_changes_nothing(user, frames, own, browse, notices):
    user.viewer.add_image(frames[0])
    widget = user.widget("Dehaze")
    browse(widget, own)
    widget.run()
    cut = own.with_name("cut.safetensors")
    cut.write_bytes(own.read_bytes()[:-100])
    for path, cause in [(cut, "damaged"), (shipped_weights(Drmir), "these are drm-ir")]:
        browse(widget, path)
        assert widget.status.value.startswith(f"{path}: {cause}")
        assert widget.weights.menu.choices == ("", own)
    expected = unmurk.dehaze(frames[0], weights=own)
    assert np.array_equal(user.settled(widget.result), expected)
    assert len(notices()) == 2


def test_the_canvas_follows_a_file_that_is_rewritten(user, frames, own):
    source = user.viewer.add_image(frames[0])
    layer = user.viewer.add_layer(dehaze_layer(source, weights=own))
    widget = user.widget("Dehaze")
    assert widget.weights.value == own
    before = user.settled(layer)
    own.write_text("half written")
    user.wait(lambda: "damaged" in widget.status.value)
    expected = unmurk.dehaze(frames[0], weights=tune(own, seed=1))
    assert not np.array_equal(before, expected)
    user.wait(lambda: np.array_equal(user.drawn(layer), expected))
    user.wait(lambda: not widget.status.value)


def test_no_layer_built_on_retrained_weights_keeps_old_pictures(frames, own):
    layer = restore_layer(dehaze_layer(Image(frames[0]), weights=own), strength=0)
    before = layer.data[...]
    expected = unmurk.dehaze(frames[0], weights=tune(own, seed=1))
    assert np.array_equal(layer.data[...], expected)
    assert not np.array_equal(before, expected)


@pytest.mark.parametrize("is_video", [True, False])
def test_an_export_keeps_the_weights_it_began_with(frames, clip, own, is_video):
    layer = dehaze_layer(video_layer(clip) if is_video else Image(frames), weights=own)
    calm, busy = own.with_name("calm.mkv"), own.with_name("busy.mkv")
    export_layer(layer, calm, codec="ffv1")
    export_layer(layer, busy, codec="ffv1", progress=lambda *_: own.write_text("gone"))
    assert np.array_equal(*(list(unmurk.VideoReader(each)) for each in (calm, busy)))
