"""Synthetic haze: the scattering model `O = t * B + (1 - t) * A`, in many weathers."""

from functools import partial

import cv2
import numpy as np

from unmurk.training.scenes import (
    Picture,
    Random,
    half_grey,
    lifted,
    random_depth,
    resized,
    smooth_noise,
    snap_to_edges,
    spread_over,
)

# Below this transmission nothing can be recovered. Targets keep the haze that lies
# beyond it, so that models leave such places calm and don't amplify their noise.
_FAINTEST = 0.06
_WEATHERS = ["veil", "distance", "fog", "smoke"]
_WEATHER_SHARES = [0.48, 0.08, 0.39, 0.05]


def add_haze(rng: Random, clean: Picture, layout: Picture) -> tuple[Picture, Picture]:
    """Return a hazy picture and the target that a model should make of it.

    `layout` is the picture's `Photo.layout`, at any size.
    """
    height, width = clean.shape[:2]
    grey, full = half_grey(clean), partial(spread_over, clean)
    small = grey.shape[0], grey.shape[1]
    layout = resized(layout, *small)
    weather = rng.choice(_WEATHERS, p=_WEATHER_SHARES)
    sky = snap_to_edges(layout[..., 0], grey, 3)
    sky = np.clip(1.3 * sky - 0.15, 0, 1)

    if weather == "smoke":
        billows = sum(smooth_noise(rng, *small, n) * 1.6 / n for n in (3, 6, 14))
        thickness = rng.uniform(0.4, 1.5) * np.exp(rng.uniform(0.3, 1) * billows)
    else:
        depth = snap_to_edges(random_depth(rng, layout), grey, 4)
        if weather == "veil":
            far = rng.uniform(0.15, 1.2)
            near = far * rng.uniform(0.35, 0.95)
            depth = np.maximum(depth, sky * rng.uniform(0, 0.8))
        elif weather == "distance":
            far, near = rng.uniform(0.4, 1.4), 0
            depth = depth * (1 - rng.uniform(0.6, 1) * sky)
        else:
            far = rng.uniform(0.6, 3.4)
            near = far * 0.75 * rng.random() ** 2
            depth = np.maximum(depth, sky)
        thickness = near + (far - near) * depth
        if rng.random() < (0.08 if weather == "veil" else 0.4):
            thickness *= 1 - _foreground(rng, layout, grey) * (1 - sky)
    transmission = np.exp(-np.maximum(thickness, 0)).astype(np.float32)

    airlight = _airlight(rng, height, width, plain=weather == "veil")
    if weather == "distance":
        airlight = _skylight(rng, clean, sky)
    # Dull haze goes with a dull scene, but less so, or results turn gloomy.
    scene = clean * min(1.0, float(airlight[0, 0].mean()) + rng.uniform(0.25, 0.7))
    if weather in ("fog", "smoke"):
        # Fog hides the sky altogether, and no model can know what was there.
        scene += full(sky) * (airlight - scene)
    in_linear_light = weather != "veil" and rng.random() < 0.45
    if in_linear_light:
        transmission **= rng.uniform(0.55, 1.1)

    def veiled(share: Picture) -> Picture:
        if in_linear_light:
            glow = airlight * airlight
            return np.asarray(
                np.abs(glow + full(share) * (scene * scene - glow)) ** 0.5
            )
        return np.asarray(airlight + full(share) * (scene - airlight))

    hazy = veiled(transmission)
    if transmission.min() >= _FAINTEST:
        return hazy, scene
    left = np.minimum(transmission / _FAINTEST, 1)
    return hazy, airlight + full(left) * (scene - airlight)


def with_fog_bank(
    rng: Random, hazy: Picture, clean: Picture
) -> tuple[Picture, Picture]:
    """Lose the top of a pair in cloud, which the target keeps.

    The real sets have no sky: behind their thickest smoke is always a dark garden.
    Left so, they teach painting one into any bank of fog.
    """
    height, width = hazy.shape[:2]
    rows = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    edge = rng.uniform(0.1, 0.55) + sum(
        0.25 / cells * smooth_noise(rng, height, width, cells) for cells in (3, 8)
    )
    clear = np.clip((rows - edge) / rng.uniform(0.08, 0.4) + 0.3, 0, 1) ** 2
    samples = hazy[::8, ::8].reshape(-1, 3)
    darkest = samples.min(axis=1)
    colour = samples[darkest >= np.quantile(darkest, 0.85)].mean(axis=0)
    shading = rng.uniform(0.95, 1.2) + rng.normal(0, 0.025, (3, 4, 1))
    cloud = resized(np.minimum(colour * shading, 1).astype(np.float32), height, width)
    seen, kept = (cv2.merge([share] * 3) for share in (clear, np.minimum(3 * clear, 1)))
    return cloud + seen * (hazy - cloud), cloud + kept * (clean - cloud)


def underexposed(rng: Random, hazy: Picture) -> Picture:
    """Dim a picture at times, as a camera does that meters for the bright haze.

    Taking a veil away only darkens, so without these a dull scene ends up gloomy.
    """
    return hazy * rng.uniform(0.5, 0.9) if rng.random() < 0.15 else hazy


def reachable_target(hazy: Picture, clean: Picture) -> Picture:
    """Return a real pair's target, with the haze left where it hides everything."""

    def mean(values: Picture) -> Picture:
        return cv2.blur(cv2.blur(values, (9, 9)), (9, 9))

    greys = half_grey(hazy), half_grey(clean)
    seen, there = (grey - cv2.blur(grey, (7, 7)) for grey in greys)
    transmission = (mean(seen * there) + 2e-5) / (mean(there * there) + 2e-5)
    left = mean(np.clip(transmission / (0.6 * _FAINTEST), 0, 1))
    # Some sets' targets are far darker than their haze. Nobody wants such a result.
    lift = np.clip(0.54 * hazy.mean() / (clean.mean() + 1e-3), 1, 2).item() ** 0.7
    clean = lifted(clean, lift) if lift > 1 else clean
    kept: Picture = hazy + spread_over(hazy, left) * (clean - hazy)
    return kept


def _foreground(rng: Random, layout: Picture, grey: Picture) -> Picture:
    """Pick things at an edge of the picture to be close by, and so clear of haze.

    Without them, one crisp branch convinces a model that there is no haze behind it.
    """
    height, width = grey.shape
    rows = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    columns = np.linspace(0, 1, width, dtype=np.float32)
    nearness = rng.uniform(-0.3, 1) * rows + rng.uniform(-1, 1) * columns
    nearness = nearness + 0.7 * layout[..., 2] - rng.uniform(0, 1.5) * grey
    near = nearness > np.quantile(nearness[::4, ::4], rng.uniform(0.6, 0.92))
    return np.clip(snap_to_edges(near.astype(np.float32), grey, 2), 0, 1)


def _skylight(rng: Random, clean: Picture, sky: Picture) -> Picture:
    """Return the haze of a fine day, which is a paler shade of its sky."""
    usual = rng.uniform(0.7, 0.95) * (
        1 - rng.uniform(0.05, 0.3) * np.array([1, 0.6, 0])
    )
    seen = cv2.mean(resized(clean, *sky.shape[:2]), (sky > 0.8).astype(np.uint8))[:3]
    colour = usual + (max(seen) > 0) * rng.uniform(0.3, 0.9) * (seen - usual)
    return resized(colour.astype(np.float32).reshape(1, 1, 3), *clean.shape[:2])


def _airlight(rng: Random, height: int, width: int, *, plain: bool) -> Picture:
    """Return the haze's own colour: bright or dull, bluish or brown, uneven."""
    if plain and rng.random() < 0.75:
        return np.full((height, width, 3), rng.uniform(0.78, 1), np.float32)
    brightness = 1 - 0.65 * rng.random() ** 1.7
    blueness = rng.normal(0.005, 0.045) if rng.random() < 0.75 else rng.uniform(0, 0.22)
    if rng.random() < 0.06:
        blueness = -rng.uniform(0.08, 0.3)  # Dust, or a low sun.
    tint = 1 + blueness * np.array([-1, -0.1, 1]) + rng.normal(0, 0.014, 3)
    unevenness = rng.normal(0, rng.uniform(0, 0.05), (2, 3, 1))
    if rng.random() < 0.4:
        unevenness[1] -= rng.uniform(0, 0.3)  # Less daylight reaches low fog.
    corners = np.clip(brightness * tint / tint.max() * (1 + unevenness), 0, 1)
    return resized(corners.astype(np.float32), height, width)
