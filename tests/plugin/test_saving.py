"""Writing layers as video, with no window."""

import subprocess

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Image

import unmurk
from unmurk.plugin import dehaze_layer, export_layer, restore_layer, video_layer


def pixels(path):
    with unmurk.VideoReader(path) as video:
        return np.stack(list(video))


def distance(ours, theirs):
    return np.abs(ours.astype(float) - theirs).mean()


def has_sound(path):
    probe = "ffprobe", "-v", "error", "-select_streams", "a", "-show_streams", path
    return bool(subprocess.check_output(probe))


@pytest.mark.parametrize(
    ("make", "function", "settings"),
    [
        (dehaze_layer, "dehaze_video", {"strength": 0.7}),
        (restore_layer, "restore_video", {"task": "haze", "steps": 2}),
        (restore_layer, "restore_video", {"task": "haze", "steps": 1, "frames": "all"}),
    ],
)
def test_an_export_is_the_functions_file_and_looks_like_the_layer(
    clip, tmp_path, make, function, settings
):
    layer = make(video_layer(clip), **settings)
    ours, theirs = tmp_path / "ours.mkv", tmp_path / "theirs.mkv"
    options = {"codec": "ffv1", "frame_range": range(4)}
    export_layer(layer, ours, **options)
    getattr(unmurk, function)(clip, theirs, **settings, **options)
    written = pixels(ours)
    assert np.array_equal(written, pixels(theirs))
    assert np.array_equal(layer.data[0], written[0])
    assert (
        distance(layer.data[3], written[3]) < distance(pixels(clip)[3], written[3]) / 2
    )


@pytest.mark.parametrize("reader", ["napari-unmurk", "napari"])
def test_a_layer_from_a_video_keeps_its_timing_and_sound(clip, tmp_path, reader):
    source = tmp_path / "fog.mp4"
    source.write_bytes(clip.read_bytes())
    (layer,) = ViewerModel().open(source, plugin=reader)
    (saved,) = dehaze_layer(layer).save(str(tmp_path / "out.mp4"), "napari-unmurk")
    assert has_sound(saved)
    assert np.allclose(unmurk.VideoReader(saved).times, unmurk.VideoReader(clip).times)


@pytest.mark.parametrize(
    ("convert", "limits"),
    [
        (lambda grey: grey, None),
        (lambda grey: grey.astype(np.uint16) * 16, None),
        (lambda grey: grey / 255, None),
        (lambda grey: grey.astype(np.int32) - 100, (-100, 155)),
        (lambda grey: grey - 128.0, (-128, 127)),
        (lambda grey: grey.reshape(2, 6, *grey.shape[1:]), None),
        (lambda grey: [grey, grey[:, ::2, ::2]], None),
    ],
    ids=["uint8", "12-bit", "float", "int32", "signed", "4-D", "multiscale"],
)
def test_file_save_writes_any_image_layer(frames, tmp_path, convert, limits):
    grey = frames[..., 1]
    layer = Image(convert(grey), contrast_limits=limits, metadata={"fps": 12})
    (saved,) = layer.save(str(tmp_path / "out.mp4"))
    written = pixels(saved)[..., 1]
    assert distance(written / np.iinfo(written.dtype).max * 255, grey) < 3
    assert unmurk.VideoReader(saved).fps == 12


def test_a_cropped_layer_is_written_without_its_videos_timing(clip, tmp_path):
    video = video_layer(clip)
    part = Image(video.data[2:7, :64, :64], metadata=video.metadata)
    assert export_layer(part, tmp_path / "part.mp4") == 5
    assert pixels(tmp_path / "part.mp4").shape == (5, 64, 64, 3)


def test_saving_never_replaces_the_source(clip):
    before = clip.read_bytes()
    with pytest.raises(unmurk.UnmurkError, match="replace its input"):
        export_layer(dehaze_layer(video_layer(clip)), clip, overwrite=True)
    assert clip.read_bytes() == before


@pytest.mark.parametrize("numbers", [range(0), range(5, 13), range(0, 8, 2)])
def test_a_range_outside_the_layer_is_refused(frames, tmp_path, numbers):
    with pytest.raises(unmurk.UnmurkError, match="not a run of frames"):
        export_layer(Image(frames), tmp_path / "out.mp4", frame_range=numbers)
    assert not list(tmp_path.iterdir())


def test_napari_can_save_a_restored_picture(frames, tmp_path):
    (saved,) = dehaze_layer(Image(frames[0])).save(str(tmp_path / "out.png"))
    (again,) = ViewerModel().open(saved)
    assert np.array_equal(again.data, unmurk.dehaze(frames[0]))
