"""What needs no restoring stays as it is, under the shipped weights."""

from functools import partial

import cv2
import numpy as np
import pytest

import unmurk
from unmurk.training.camera import as_bytes, as_floats, white_noise
from unmurk.training.scenes import resized, smooth_noise

SKIES = {
    "blue": [(0.42, 0.58, 0.82), (0.72, 0.78, 0.85)],
    "overcast": [(0.72, 0.73, 0.75), (0.8, 0.8, 0.81)],
    "sunset": [(0.45, 0.42, 0.55), (0.95, 0.62, 0.35)],
}
SMALL = 432, 768
both_models = pytest.mark.parametrize(
    "clear",
    [unmurk.dehaze, partial(unmurk.restore, task="haze")],
    ids=["pyramid", "drm-ir"],
)


def skyline(size):
    """Return each pixel's height above a line of hills, in picture heights."""
    rows, columns = (np.linspace(0, 1, side, dtype=np.float32) for side in size)
    hills = 0.42 + 0.05 * np.sin(9 * columns) + 0.015 * np.sin(31 * columns)
    return hills - rows[:, None]


def landscape(clean, sky, size=SMALL, thickness=1.5):
    """Return ground that fades into the sky's colour, before any camera saw it."""
    above = skyline(size)[..., None]
    top, horizon = np.float32(SKIES[sky])
    rows = np.linspace(0, 1, size[0], dtype=np.float32)[:, None, None]
    heaven = top + (horizon - top) * np.minimum(rows / 0.42, 1)
    ground = np.roll(resized(as_floats(clean[130:]), *size), size[0] // 3, axis=0)
    transmission = np.exp(-thickness * np.clip(1 + 1.5 * above, 0.1, 1))
    return np.where(above > 0, heaven, horizon + transmission * (ground - horizon))


def filmed(picture, noise=0.006):
    grain = noise * white_noise(np.random.default_rng(0), picture.shape)
    quality = [cv2.IMWRITE_JPEG_QUALITY, 80]
    encoded = cv2.imencode(".jpg", as_bytes(picture + grain), quality)[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


def roughness(picture, where, reach=9):
    values = picture.astype(np.float32)
    return (values - cv2.blur(values, (reach, reach)))[where].std()


@both_models
@pytest.mark.parametrize("sky", SKIES)
def test_a_sky_keeps_its_hue_and_gains_no_blotches_or_noise(clean, clear, sky):
    hazy, open_sky = filmed(landscape(clean, sky)), skyline(SMALL) > 0.08

    result = clear(hazy)

    before, after = (
        cv2.cvtColor(as_floats(cv2.blur(each, (9, 9))), cv2.COLOR_RGB2Lab)[open_sky]
        @ np.array([0, 1, 1j])
        for each in (hazy, result)
    )
    # A colour may deepen. What is left is a change of hue, or a tint on grey.
    deepening = np.clip((after / (before + 1e-6)).real, 0.8, 2)
    assert np.abs(after - deepening * before).mean() < 4
    change = cv2.blur(result.astype(np.float32) - hazy, (9, 9))
    assert roughness(change, open_sky, reach=49) < 1
    assert roughness(result, open_sky) < 1.5 * roughness(hazy, open_sky)


@pytest.mark.parametrize("sky", ["blue", "overcast"])
def test_a_4k_skyline_has_no_halo(clean, sky):
    size = 2160, 3840
    hazy, above = as_bytes(landscape(clean, sky, size)), skyline(size) * size[0]

    change = cv2.subtract(unmurk.dehaze(hazy), hazy, dtype=cv2.CV_16S)

    def at(low, high):
        return change[(low < above) & (above < high)].mean()

    assert at(-60, -20) < -25
    for low, high in ((2, 8), (8, 20), (20, 50)):
        assert abs(at(low, high) - at(90, 130)) < 6


@both_models
def test_distant_fog_is_reduced_behind_a_clear_foreground(clean, clear):
    hazy, above = filmed(landscape(clean, "overcast")), skyline(SMALL)
    far = (above > -0.15) & (above < -0.03)
    assert clear(hazy)[far].std() > 1.8 * hazy[far].std()


@both_models
def test_noise_is_not_blown_up_in_fog_that_hides_everything(clean, clear):
    hazy, above = filmed(landscape(clean, "overcast", thickness=7)), skyline(SMALL)
    hidden = (above > -0.1) & (above < 0)
    assert roughness(clear(hazy), hidden) < 2 * roughness(hazy, hidden)


def with_things_on(backdrop, clean):
    """Put two clear, deep-shadowed things before a backdrop."""
    picture = backdrop.astype(np.float32)
    picture[250:400, 60:260] = as_floats(clean[170:, :200]) ** 1.5
    picture[180:330, 560:660] = as_floats(clean[170:, 380:]) ** 1.5
    return filmed(picture, noise=0.002)


def shading(cells):
    return smooth_noise(np.random.default_rng(cells), *SMALL, cells)[..., None]


@pytest.mark.parametrize("clear", [unmurk.dehaze, unmurk.restore])
@pytest.mark.parametrize("scene", ["snow", "wall", "sunset"])
def test_clear_scenes_that_resemble_haze_stay_as_they_are(clean, psnr, clear, scene):
    drifts = 0.025 * shading(9) + 0.012 * shading(70)
    picture = {
        "snow": with_things_on(np.array([0.86, 0.88, 0.93]) + drifts, clean),
        "wall": with_things_on(np.array([0.88, 0.87, 0.84]) + 0.03 * shading(2), clean),
        "sunset": filmed(landscape(clean, "sunset", thickness=0), noise=0.002),
    }[scene]
    assert psnr(clear(picture), picture) > 35


@both_models
def test_a_dull_room_does_not_turn_gloomy(clean, clear):
    room = as_floats(with_things_on(0.4 + 0.07 * shading(3) * np.ones(3), clean))
    hazy = filmed(0.5 * room + 0.18, noise=0.002)
    assert clear(hazy).mean() > 0.7 * hazy.mean()


def test_a_night_sky_stays_dark_and_calm(clean):
    rows, columns = np.ogrid[: SMALL[0], : SMALL[1]]
    glow = np.exp(-np.hypot(rows - 230, columns - 384) / 120)[..., None]
    night = (0.02 + 0.12 * glow) * np.array([1, 0.9, 0.75])
    night *= np.where(skyline(SMALL) < -0.12, 0.4, 1)[..., None]
    night[120:260, 372:396] = 0.7 + 0.3 * as_floats(clean[170:310, :24])
    dark, sky = filmed(night), np.s_[:100]

    result = unmurk.restore(dark, "low-light")

    assert result[sky].mean() < 40
    assert roughness(result, sky) < 1.5 * roughness(dark, sky)


def test_brightening_keeps_the_colours(dark, clean):
    def colourfulness(picture):
        smooth = cv2.blur(as_floats(picture), (5, 5))
        return smooth.std(axis=2).mean() / smooth.mean()

    assert colourfulness(unmurk.restore(dark, "low-light")) > 0.75 * colourfulness(
        clean
    )
