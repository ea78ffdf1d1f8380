"""The layers as a script sees them, with no window."""

import copy
import pickle
import re
import subprocess
import sys
from pathlib import Path

import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from napari.components import ViewerModel
from napari.layers import Image, Points
from npe2 import PluginManifest

import unmurk
from unmurk.media.containers import CONTAINERS
from unmurk.media.stills import read_still
from unmurk.media.suffixes import VIDEO_SUFFIXES
from unmurk.plugin import dehaze_layer, restore_layer, video_layer
from unmurk.plugin.cache import PictureCache
from unmurk.plugin.reader import get_reader
from unmurk.plugin.sources import ArrayStack
from unmurk.samples import CREDIT, sample_path

ROOT = Path(__file__).parents[2]


def test_the_manifest_offers_the_formats_that_work():
    offered = PluginManifest.from_file(ROOT / "napari.yaml").contributions
    assert {each[1:] for each in offered.readers[0].filename_patterns} == VIDEO_SUFFIXES
    assert set(offered.writers[0].filename_extensions) <= set(CONTAINERS)


def test_the_reader_gives_exact_frames_in_any_order(clip):
    (layer,) = ViewerModel().open(clip, plugin="napari-unmurk")
    truth = np.stack(list(unmurk.VideoReader(clip)))
    for index in (7, 2, np.int64(11), -1, 0):
        assert np.array_equal(layer.data[index], truth[index])
    assert np.array_equal(np.asarray(layer.data), truth)
    assert layer.axis_labels == ("frame", "y", "x")
    assert layer.metadata == {"fps": 25, "video": str(clip)}
    assert get_reader("notes.txt") is None


def test_the_reader_loads_neither_torch_nor_qt(clip):
    script = (
        "import sys; from unmurk.plugin.reader import get_reader;"
        "get_reader(sys.argv[1])(sys.argv[1])[0][0][3];"
        "assert not {'torch', 'qtpy.QtWidgets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, clip], check=True)


def test_a_file_that_is_no_video_is_named(tmp_path):
    (tmp_path / "bad.mp4").write_text("not a video")
    with pytest.raises(unmurk.UnmurkError, match=r"bad\.mp4"):
        video_layer(tmp_path / "bad.mp4")


@given(st.data(), st.sampled_from([(5, 6), (4, 5, 6), (4, 5, 6, 3), (2, 3, 5, 6, 3)]))
def test_a_stack_is_indexed_like_numpy(data, shape):
    array = np.arange(np.prod(shape), dtype=np.uint16).reshape(shape)
    stack = ArrayStack(array, is_rgb=shape[-1] == 3)
    for _ in range(10):
        key = data.draw(basic_indices(shape, allow_newaxis=True))
        assert np.shape(stack[key]) == np.shape(array[key])
        assert np.array_equal(stack[key], array[key])


def test_reading_a_whole_long_stack_is_refused_at_once():
    huge = dask.array.zeros((18_000, 2160, 3840, 3), dtype=np.uint8)
    with pytest.raises(unmurk.UnmurkError, match="18000 pictures at once"):
        np.asarray(ArrayStack(huge, is_rgb=True))


@given(st.lists(st.integers(1, 150)))
def test_the_cache_never_outgrows_its_size(sizes):
    cache = PictureCache(100)
    for key, size in enumerate(sizes):
        cache.put("owner", key, np.zeros(size, np.uint8))
        assert cache.bytes_used <= 100
        assert (cache.get("owner", key) is not None) == (size <= 100)


@pytest.mark.parametrize(
    "convert",
    [
        lambda stack: stack,
        lambda stack: stack[0],
        lambda stack: stack[..., 1].astype(np.uint16) * 16,
        lambda stack: dask.array.from_array(stack / 255, chunks=(2, 50, 50, 3)),
        lambda stack: stack.reshape(2, 2, *stack.shape[1:]),
    ],
    ids=["stack", "picture", "12-bit grey", "float dask", "4-D"],
)
def test_a_dehazed_layer_has_the_pixels_of_the_function(frames, convert):
    data = convert(frames[:4])
    layer = dehaze_layer(Image(data), 0.8)
    assert np.array_equal(layer.data[...], np.asarray(unmurk.dehaze(data, 0.8)))
    assert layer.contrast_limits == [
        0,
        {"uint8": 255, "uint16": 4095}.get(data.dtype.name, 1),
    ]


def test_a_restored_layer_has_the_pixels_of_the_function(frames):
    pair = frames[5], frames[5] // 2
    layers = Image(pair[0], name="wet"), Image(pair[1], name="dry")
    layer = restore_layer(Image(frames[0]), "rain", layers, steps=2)
    expected = unmurk.restore(frames[0], "rain", pair, steps=2)
    assert np.array_equal(layer.data[...], expected)
    assert layer.metadata["unmurk"]["reference"] == ["wet", "dry"]


def test_unrelated_pictures_each_get_their_own_task():
    names = "haze", "low-light", "rain"
    stack = np.stack(
        [read_still(sample_path(name)).pixels[:96, :128] for name in names]
    )
    layer = restore_layer(Image(stack), steps=1)
    assert np.array_equal(layer.data[::-1], unmurk.restore(stack, steps=1)[::-1])


def test_a_shot_keeps_its_task_when_the_classifier_wavers(clip, monkeypatch):
    import torch

    answers = iter(torch.eye(4).repeat(20, 1))
    monkeypatch.setattr("unmurk.plugin.shots.chances_of", lambda _: next(answers))
    restorer = restore_layer(video_layer(clip), steps=1).data.restorer
    assert {restorer.condition((at,)) for at in (1, 2, 3, 2, 4, 5, 6, 7)} == {"haze"}


@pytest.mark.parametrize("order", [(70, 30, 8, 2), (69, 70), (2, 8, 30, 69)])
def test_a_jump_into_a_borderline_shot_gets_the_task_of_its_start(
    frames, tmp_path, monkeypatch, order
):
    import torch

    def chances_of(surface):
        """Haze, then a shot whose first frame alone looks a little more like rain."""
        number = round(surface.frame.seconds * 25)
        rain = 0 if number < 5 else 0.6 if number == 5 else 0.4
        return torch.tensor([1 - rain, rain, 0, 0])

    for module in ("plugin.shots", "engine.detection"):
        monkeypatch.setattr(f"unmurk.{module}.chances_of", chances_of)
    path, notices = tmp_path / "two shots.mp4", []
    with unmurk.VideoWriter(path, fps=25) as writer:
        for picture in [frames[0]] * 5 + [frames[0, ::-1, ::-1]] * 70:
            writer.write(picture)
    options = {"steps": 1, "frame_range": range(7), "notify": notices.append}
    unmurk.restore_video(path, tmp_path / "out.mp4", **options)
    assert "(rain)" in notices[0]

    restorer = restore_layer(video_layer(path), steps=1).data.restorer
    for number in order:
        assert restorer.condition((number,)) == ("haze" if number < 5 else "rain")


def test_a_restored_layer_inherits_its_place_and_records_its_settings(frames):
    source = Image(
        frames,
        name="fog",
        scale=(0.04, 2, 3),
        translate=(1, 5, 7),
        rotate=30,
        shear=(0, 0, 0.2),
        affine=np.diag([1, 2, 2, 1]),
        units=("s", "m", "m"),
        axis_labels=("t", "north", "east"),
    )
    layer = dehaze_layer(source, strength=0.5)
    assert np.allclose(layer.data_to_world((3, 4, 5)), source.data_to_world((3, 4, 5)))
    assert (layer.units, layer.axis_labels) == (source.units, source.axis_labels)
    assert layer.name == "fog dehazed"
    recorded = {"method": "dehaze", "strength": 0.5, "source": "fog"}
    assert recorded.items() <= layer.metadata["unmurk"].items()


def test_only_the_pictures_asked_for_are_read(frames):
    read = []

    def note(block, block_id):
        read.append(block_id[0])
        return block

    lazy = dask.array.from_array(frames, (1, -1, -1, -1)).map_blocks(note, meta=frames)
    layer = dehaze_layer(Image(lazy))
    layer.data[7]
    assert set(read) == {0, 7}


def test_the_functions_stay_lazy_on_a_layers_data(clip):
    data = video_layer(clip).data
    lazy = unmurk.dehaze(data)
    assert isinstance(lazy, dask.array.Array)
    assert isinstance(unmurk.restore(data), dask.array.Array)
    assert np.array_equal(lazy[3].compute(), unmurk.dehaze(data[3]))


def test_copies_read_the_same_and_cannot_spoil_the_original(clip):
    data = dehaze_layer(video_layer(clip)).data
    expected = data[4]
    data[4][:] = 0
    for twin in (data, copy.deepcopy(data), pickle.loads(pickle.dumps(data))):
        assert np.array_equal(twin[4], expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: dehaze_layer(Image(np.zeros((8, 8), np.int32))), "int32"),
        (lambda: dehaze_layer(Points()), "image layer"),
        (lambda: dehaze_layer(Image(np.zeros((8, 8))), 3), "strength"),
        (lambda: restore_layer(Image(np.zeros((8, 8))), "snow"), "snow"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(unmurk.UnmurkError, match=cause):
        call()


@pytest.mark.parametrize("name", ["haze", "rain", "low-light", "hazy-video"])
def test_the_samples_open_with_their_credit(name):
    (layer,) = ViewerModel().open_sample("napari-unmurk", name)
    assert layer.rgb
    assert layer.ndim == (3 if "video" in name else 2)
    assert layer.metadata["credit"] == CREDIT


def test_the_manuals_examples_run(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("napari.Viewer", ViewerModel)
    Path("fog.mp4").write_bytes(clip.read_bytes())
    manual = (ROOT / "docs" / "napari.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)
    assert len(unmurk.VideoReader("clear.mp4")) == 12
