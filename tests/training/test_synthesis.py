import numpy as np
import pytest

from unmurk.tasks import TASKS
from unmurk.training.camera import as_bytes, as_floats
from unmurk.training.examples import synthetic_pair
from unmurk.training.scenes import Photo
from unmurk.training.transplant import RealPair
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
