import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmurk.tasks import TASKS
from unmurk.training.camera import as_bytes, as_floats
from unmurk.training.darkness import as_colourful
from unmurk.training.examples import synthetic_pair
from unmurk.training.scenes import Photo
from unmurk.training.staging import restaged
from unmurk.training.transplant import RealPair, chances_by_rarity
from unmurk.training.views import Framing


@pytest.mark.parametrize("task", TASKS)
def test_synthesis_is_seeded_varied_and_in_range(clean, task):
    photo = Photo(clean[::2, ::2].copy())

    def made(seed):
        rng = np.random.default_rng(seed)
        return np.stack(
            synthetic_pair(rng, task, as_floats(photo.pixels), photo.layout)
        )

    pairs = np.stack([made(seed) for seed in range(20)])
    change = (pairs[:, 0] - pairs[:, 1]).mean(axis=(1, 2, 3))

    np.testing.assert_array_equal(made(4), pairs[4])
    assert pairs.dtype == np.float32
    assert -0.01 <= pairs.min() < pairs.max() <= 1.01
    assert np.sign(np.median(change)) == (-1 if task == "low-light" else 1)
    assert change.std() > 0.01


@pytest.mark.parametrize(
    ("fixture", "weather"),
    [("hazy", "with_its_haze"), ("rainy", "with_its_rain"), ("dark", "with_its_dark")],
)
def test_a_pairs_weather_is_as_strong_on_another_scene(
    request, clean, psnr, fixture, weather
):
    degraded = request.getfixturevalue(fixture)
    scene = as_floats(np.ascontiguousarray(np.roll(clean, 200, axis=1)))
    put_on = getattr(RealPair(degraded, clean), weather)

    result = put_on(np.random.default_rng(0), Framing(clean.shape[:2]), scene)

    assert psnr(result, scene) == pytest.approx(psnr(degraded, clean), abs=1)
    assert result.mean() == pytest.approx(degraded.mean() / 255, abs=0.01)


def test_bytes_are_rounded_and_clipped():
    values = np.array([[-0.5, 0.4 / 255, 0.6 / 255, 1, 7]], np.float32)
    assert as_bytes(values).tolist() == [[0, 0, 1, 255, 255]]


@given(st.integers(0, 2**32), st.integers(32, 90), st.integers(32, 90))
def test_any_restaged_scene_can_take_haze(clean, seed, height, width):
    rng = np.random.default_rng(seed)
    view = Framing((height, width)).of_photo(rng, Photo(clean[:100, :100].copy()))

    pair = np.stack(synthetic_pair(rng, "haze", *restaged(rng, *view, share=1)))

    assert (pair.shape, pair.dtype) == ((2, height, width, 3), np.float32)
    assert -0.1 <= pair.min() <= pair.max() <= 1.1


def test_a_washed_out_target_gets_its_colour_back_and_a_good_one_is_kept(clean, psnr):
    true = as_floats(clean)
    washed = (true + true.mean(2, keepdims=True)) / 2

    assert psnr(as_colourful(washed, true / 8), true) > psnr(washed, true) + 8
    np.testing.assert_allclose(as_colourful(true, true / 8), true, atol=1e-6)


def test_a_pair_with_tones_of_its_own_is_drawn_more_often(clean, rainy):
    pairs = [RealPair(rainy, clean)] * 5 + [RealPair(rainy // 2, clean)]
    chances = chances_by_rarity(pairs)

    assert chances.sum() == pytest.approx(1)
    assert chances[-1] > 3 * chances[0]
