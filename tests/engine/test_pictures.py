"""The shipped weights really restore."""

import cv2
import numpy as np
import pytest
import torch

import unmurk
from unmurk.engine import unfolding


@pytest.fixture(scope="module")
def degraded(hazy, rainy, dark):
    return {"haze": hazy, "rain": rainy, "low-light": dark}


def test_dehazing_clears_haze_and_spares_a_clean_picture(hazy, clean, psnr):
    assert psnr(unmurk.dehaze(hazy), clean) > psnr(hazy, clean) + 9
    assert psnr(unmurk.dehaze(clean), clean) > 33


def test_a_720p_copy_gets_the_look_of_its_4k_original(hazy, psnr):
    large = cv2.resize(hazy, (3840, 2160))

    def small(picture):
        return cv2.resize(picture, (1280, 720), interpolation=cv2.INTER_AREA)

    assert psnr(unmurk.dehaze(small(large)), small(unmurk.dehaze(large))) > 45


@pytest.mark.parametrize("task", ["haze", "rain", "low-light"])
def test_each_degradation_is_detected_and_cleared(degraded, clean, psnr, task):
    picture = degraded[task]
    assert unmurk.detect(picture) == task
    assert psnr(unmurk.restore(picture), clean) > psnr(picture, clean) + 4


def test_a_clean_picture_comes_back_untouched(clean):
    assert unmurk.detect(np.stack([clean, clean])) == "clean"
    np.testing.assert_array_equal(unmurk.restore(clean), clean)


def test_the_reference_decides_what_is_undone(degraded, clean, psnr):
    def score(kind):
        pair = degraded[kind][::-1, 100:], clean[::-1, 100:]
        return psnr(unmurk.restore(degraded["rain"], "rain", pair), clean)

    assert score("rain") > score("low-light") + 1


@pytest.mark.parametrize("task", ["rain", "low-light"])
def test_tiles_leave_no_seams(degraded, monkeypatch, psnr, task):
    whole = unmurk.restore(degraded[task], task)
    monkeypatch.setattr(unfolding, "TILE", 128)
    tiled = unmurk.restore(degraded[task], task)

    assert psnr(tiled, whole) > 48
    assert np.abs(tiled.astype(int) - whole).mean(axis=(0, 2)).max() < 1


def test_tiles_shrink_when_memory_runs_out(rainy, monkeypatch, psnr):
    expected, unfold = unmurk.restore(rainy, "rain"), unfolding.Survey.unfold

    def within_a_small_gpu(survey, tile, *place):
        if tile[0, 0].numel() > 300 * 300:
            raise torch.OutOfMemoryError
        return unfold(survey, tile, *place)

    monkeypatch.setattr(unfolding.Survey, "unfold", within_a_small_gpu)
    assert psnr(unmurk.restore(rainy, "rain"), expected) > 48


def test_explanations_add_up_to_the_results(hazy, rainy, clean, psnr):
    series = unmurk.explain_dehaze(hazy)
    steps = unmurk.explain_restore(rainy)

    assert psnr(series.terms.sum(0).clip(0, 1), unmurk.dehaze(hazy)) > 30
    assert series.attention.mean() > 1.2
    assert steps.transmission.shape == steps.degradation.shape == (6, *rainy.shape)
    assert psnr(steps.clean[-1], unmurk.restore(rainy)) > 50
    assert psnr(steps.clean[1], unmurk.restore(rainy, steps=2)) > 50
    assert psnr(steps.clean[-1], clean) > psnr(steps.clean[0], clean)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "snow"}, "unknown task 'snow'"),
        ({"steps": 7}, "steps must be from 1 to 6"),
        ({"reference": (np.zeros((8, 9, 3)), np.zeros((9, 9, 3)))}, "9x8 .* 9x9"),
        ({"reference": np.zeros((8, 9, 3))}, "pair"),
        ({"reference": (np.zeros((5, 8, 9, 3)),) * 2}, "stack"),
    ],
)
def test_bad_settings_name_their_cause(hazy, settings, cause):
    with pytest.raises(unmurk.UnmurkError, match=cause):
        unmurk.restore(hazy, **settings)


@pytest.mark.parametrize("task", ["auto", "haze", "rain", "low-light"])
def test_black_stays_black(task):
    assert unmurk.restore(np.zeros((90, 160, 3), np.uint8), task).max() <= 2
