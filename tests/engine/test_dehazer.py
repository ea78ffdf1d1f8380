"""The frame-by-frame object."""

import numpy as np
import pytest
import torch

import unmurk
from unmurk.engine.frames import dehaze_frames


@pytest.fixture
def pan(hazy):
    return [hazy[:200, 4 * at : 4 * at + 300] for at in range(8)]


def test_frames_get_what_the_video_pipeline_gives_them(pan, as_frame):
    frames = [as_frame(each, seconds=at / 30) for at, each in enumerate(pan)]
    pairs = zip(map(unmurk.Dehazer(), frames), dehaze_frames(frames), strict=True)
    for ours, theirs in pairs:
        assert all(map(np.array_equal, ours.planes, theirs.planes))


def test_bgr_is_rgb_reversed(pan):
    rgb, bgr = unmurk.Dehazer(), unmurk.Dehazer(bgr=True)
    for picture in pan:
        difference = bgr(picture[..., ::-1])[..., ::-1] - rgb(picture).astype(int)
        assert np.abs(difference).max() <= 1


def test_the_rate_stands_in_for_times(pan):
    counted, timed = unmurk.Dehazer(fps=8), unmurk.Dehazer()
    for at, picture in enumerate(pan):
        np.testing.assert_array_equal(counted(picture), timed(picture, 64 + at / 8))


@pytest.mark.parametrize("cause", ["reset", "size", "time"])
def test_starting_afresh(pan, psnr, cause):
    dehazer = unmurk.Dehazer()
    for picture in pan[:-1]:
        dehazer(picture)
    last = pan[-1][:, :-2] if cause == "size" else pan[-1]
    if cause == "reset":
        dehazer.reset()

    result = dehazer(last, 0 if cause == "time" else None)

    np.testing.assert_array_equal(result, unmurk.Dehazer()(last))
    assert psnr(result, unmurk.dehaze(last)) > 55


@pytest.mark.parametrize(
    "convert",
    [
        lambda rgb: rgb[..., 1],
        lambda rgb: np.dstack([rgb, rgb[..., 0]]),
        lambda rgb: rgb.astype(np.uint16) * 16,
        lambda rgb: torch.tensor(rgb / 255),
    ],
)
def test_every_kind_of_picture_keeps_its_kind(pan, convert):
    picture = convert(pan[0])
    result, still = unmurk.Dehazer()(picture), unmurk.dehaze(picture)
    assert (type(result), result.dtype) == (type(picture), picture.dtype)
    np.testing.assert_allclose(np.asarray(result, float), still, 0.01, 1e-3)


def test_strength_zero_changes_nothing(pan):
    dehazer = unmurk.Dehazer()
    dehazer(pan[0])
    dehazer.strength = 0
    np.testing.assert_array_equal(dehazer(pan[1]), pan[1])


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda pan: unmurk.Dehazer(fps=0), "fps"),
        (lambda pan: unmurk.Dehazer(3), "strength"),
        (lambda pan: unmurk.Dehazer(weights="absent.safetensors"), "absent"),
        (lambda pan: unmurk.Dehazer()(None), "NoneType"),
        (lambda pan: unmurk.Dehazer()(np.stack(pan)), "stack"),
        (lambda pan: unmurk.Dehazer()(pan[0], float("nan")), "seconds"),
    ],
)
def test_misuse_is_named(pan, misuse, cause):
    with pytest.raises(unmurk.UnmurkError, match=cause):
        misuse(pan)


def test_a_streams_clock_rate_is_not_taken_for_its_frame_rate():
    with pytest.raises(unmurk.UnmurkError, match="below 1000, not 90000"):
        unmurk.Dehazer(fps=90000.0)
