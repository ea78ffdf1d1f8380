import numpy as np
import pytest
import torch

import unmurk
from unmurk.correction import samples
from unmurk.engine import recording
from unmurk.engine.fallback import until_gpu_fails
from unmurk.engine.frames import dehaze_frames
from unmurk.engine.gpu_frames import dehaze_in_lanes
from unmurk.engine.loading import loaded
from unmurk.frames import Coding, Frame, Orientation
from unmurk.models.pyramid import PyramidNet

BT2020 = 0.2627, 0.0593
FORMATS = {
    "plain": {},
    "10 bits": {"coding": Coding(bits=10, full_range=True)},
    "rgb": {"coding": Coding(luma_weights=None)},
    "hlg": {"coding": Coding(10, False, BT2020, "hlg")},
    "pq": {"coding": Coding(10, False, BT2020, "pq")},
    "turned": {"orientation": Orientation(1, mirrored=True)},
}


@pytest.fixture
def clip(hazy, as_frame):
    def clip(count, change=lambda picture: picture, **format_):
        return [
            as_frame(
                change(hazy[100:196, 3 * at :][:, :160]), seconds=at / 30, **format_
            )
            for at in range(count)
        ]

    return clip


def in_lanes(frames, device, strength=1.0):
    model = loaded(PyramidNet, None, device)
    return list(dehaze_in_lanes(frames, model, strength, device))


def assert_alike(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert result.seconds == wanted.seconds
        step = 2 ** (result.coding.bits - 8)
        for plane, other in zip(result.planes, wanted.planes, strict=True):
            assert plane.dtype == other.dtype
            errors = np.abs(plane.astype(int) - other) / step
            assert errors.max() <= 2
            assert errors.mean() < 0.25


def length_for(device):
    """Enough for every lane to work plainly, then record, then replay."""
    return recording.LANES + 1 if device.type == "cpu" else 4 * recording.LANES


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_matches_the_cpus(device, clip, name):
    frames = clip(length_for(device), **FORMATS[name])

    results = in_lanes(frames, device, 0.8)

    assert_alike(results, dehaze_frames(frames, strength=0.8, device="cpu"))


def test_the_format_may_change_on_the_way(device, clip):
    count = length_for(device)
    frames = [
        *clip(count, lambda picture: np.pad(picture, [(16,), (0,), (0,)])),
        *clip(count, lambda picture: picture[..., [1, 1, 1]]),
        *(Frame(each.planes[:1], seconds=each.seconds) for each in clip(count)),
    ]

    assert_alike(in_lanes(frames, device), dehaze_frames(frames, device="cpu"))


def test_two_videos_at_once_do_not_mix(device, clip):
    count = length_for(device)
    videos = clip(count), clip(count, lambda picture: picture[::-1])
    model = loaded(PyramidNet, None, device)

    pairs = zip(
        *(dehaze_in_lanes(each, model, 1, device) for each in videos), strict=True
    )

    for results, frames in zip(zip(*pairs, strict=True), videos, strict=True):
        assert_alike(results, dehaze_frames(frames, device="cpu"))


@pytest.mark.parametrize("has_triton", [True, False])
@pytest.mark.parametrize("name", ["plain", "hlg"])
def test_the_pipeline_and_the_dehazer_match_the_cpus(
    gpu, clip, monkeypatch, name, has_triton
):
    for module in () if has_triton else (samples, recording):
        monkeypatch.setattr(module, "fused_kernels", lambda *_: None)
    frames = clip(length_for(gpu), **FORMATS[name])
    expected = list(dehaze_frames(frames, device="cpu"))

    assert_alike(dehaze_frames(frames), expected)
    assert_alike(map(unmurk.Dehazer(), frames), expected)


@pytest.mark.parametrize("fails_at", [0, 3, 9])
def test_no_frame_is_lost_when_memory_runs_out(fails_at):
    def reading_ahead(frames):
        held = []
        for frame in frames:
            if frame == fails_at:
                raise torch.OutOfMemoryError
            held.append(frame)
            if len(held) > 2:
                yield held.pop(0)

    results = until_gpu_fails(reading_ahead, iter, range(10))

    assert list(results) == list(range(10))


def test_a_failing_gpu_is_reported_once(caplog):
    def broken(_frames):
        raise RuntimeError("no kernel image is available\nand advice")

    for _ in range(2):
        assert list(until_gpu_fails(broken, iter, range(3))) == [0, 1, 2]
    (message,) = caplog.messages
    assert "(no kernel image is available)" in message


def test_a_failing_source_is_not_taken_for_a_failing_gpu():
    def source():
        yield 0
        raise RuntimeError("the source broke")

    with pytest.raises(RuntimeError, match="source broke"):
        list(until_gpu_fails(iter, iter, source()))
