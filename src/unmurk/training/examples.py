"""Training examples for each task: real pairs, varied, mixed with synthetic ones."""

from collections.abc import Sequence

import cv2
import numpy as np

from unmurk.training.camera import as_floats, record, smear, stamp
from unmurk.training.darkness import (
    add_colour_noise,
    add_sensor_noise,
    as_colourful,
    darken,
)
from unmurk.training.data import Library
from unmurk.training.haze import add_haze, reachable_target, underexposed, with_fog_bank
from unmurk.training.rain import add_rain
from unmurk.training.scenes import Picture, Random
from unmurk.training.staging import restaged, with_true_blacks
from unmurk.training.views import Framing, Pair

# The shares of real pairs, and of their weather on other scenes. The rest is synthetic.
_SHARES = {"haze": (0.38, 0.1), "rain": (0.14, 0.32), "low-light": (0.48, 0.08)}
_SHARE_WHEN_FINE_TUNING = 0.65


def example(rng: Random, library: Library, task: str, framing: Framing) -> Pair:
    """Return a degraded picture and its target. "clean" gives one picture twice."""
    has_own = library.fine_tuning and library.sets(task)
    if has_own and rng.random() < _SHARE_WHEN_FINE_TUNING:
        # Users' pairs show just what they want, in their own camera's colours.
        degraded, clean = framing.of_pair(rng, library.real_pair(rng, task).pixels)
        return as_floats(degraded), as_floats(clean)
    pair: Sequence[Picture] = _plain_example(rng, library, task, framing)
    if rng.random() < 0.05:  # Infrared and monochrome cameras.
        pair = [cv2.transform(picture, np.full((3, 3), 1 / 3)) for picture in pair]
    if rng.random() < 0.03:  # Fades. Only low light is to be brightened, black never.
        level = rng.uniform(0, 0.01) if task == "low-light" else rng.random() ** 1.5
        pair = [picture * level for picture in pair]
    if rng.random() < 0.1:
        pair = stamp(rng, pair)
    return pair[0], pair[1]


def _plain_example(rng: Random, library: Library, task: str, framing: Framing) -> Pair:
    is_varied = library.sets(task) and not library.fine_tuning
    real, moved = _SHARES[task] if is_varied else (0, 0)
    chance = rng.random()
    if chance < real:
        pixels = library.real_pair(rng, task).pixels
        sideways = task != "rain" and rng.random() < 0.15
        degraded, clean = (framing.sideways if sideways else framing.of_pair)(
            rng, pixels
        )
        return _varied(rng, task, as_floats(degraded), as_floats(clean))
    photo = library.photo(rng)
    if chance < real + moved:
        # The real haze is smoke near the ground, which never hides a sky.
        for _ in range(3 if task == "haze" else 0):
            photo = library.photo(rng) if photo.has_sky else photo
        scene, _ = framing.of_photo(rng, photo)
        source = library.real_pair(rng, task)
        weather = {
            "haze": source.with_its_haze,
            "rain": source.with_its_rain,
            "low-light": source.with_its_dark,
        }[task]
        return _varied(rng, task, weather(rng, framing, scene).clip(0, 1), scene)
    for _ in range(rng.integers(3) if task == "haze" else 0):
        # Most hazy footage has sky in it, and that is where mistakes show.
        photo = photo if photo.has_sky else library.photo(rng)
    scene, layout = framing.of_photo(rng, photo)
    if task in ("haze", "clean"):
        scene, layout = restaged(rng, scene, layout, 0.3 if task == "haze" else 0.6)
    return synthetic_pair(rng, task, scene, layout)


def synthetic_pair(rng: Random, task: str, picture: Picture, layout: Picture) -> Pair:
    """Degrade a clean picture. Some get a mixture: rain in haze, or haze at dusk."""
    mixed = rng.random() < 0.05
    if task == "haze":
        hazy, target = add_haze(rng, with_true_blacks(picture), layout)
        if target.mean() < hazy.mean() - 0.1:
            hazy = underexposed(rng, hazy)
        return record(rng, smear(rng, hazy) if rng.random() < 0.4 else hazy), target
    if task == "rain":
        scene, target = add_haze(rng, picture, layout) if mixed else (picture, picture)
        if mixed:
            scene += rng.uniform(0.2, 0.7) * (target - scene)
        return record(rng, add_rain(rng, scene), noise=0.003, compression=0.3), target
    if task == "low-light":
        if mixed:
            hazy, target = add_haze(rng, picture, layout)
            dusk = hazy * rng.uniform(0.15, 0.4)
            return record(rng, add_sensor_noise(rng, dusk, 0.003), noise=0), target
        dark, target = darken(rng, picture, layout)
        return record(rng, dark, noise=0), target
    return picture, picture


def _varied(rng: Random, task: str, degraded: Picture, clean: Picture) -> Pair:
    """Make many examples of one real pair."""
    if task == "low-light":
        clean = as_colourful(clean, degraded)
        if rng.random() < 0.8:
            degraded = degraded * float(np.exp(rng.normal(0.03, 0.2)))
        # Compression and resizing have smoothed away some of the real noise.
        if rng.random() < 0.4:
            degraded = add_sensor_noise(rng, degraded, rng.uniform(0, 0.007))
        if rng.random() < 0.75:
            degraded = add_colour_noise(rng, degraded)
        return record(rng, degraded, noise=0, compression=0.1), clean
    if task == "haze":
        clean = reachable_target(degraded, clean)
        if rng.random() < 0.3:
            degraded, clean = degraded[::-1], clean[::-1]
        if rng.random() < 0.32:
            degraded, clean = with_fog_bank(rng, degraded, clean)
            degraded = record(rng, smear(rng, degraded))
        else:
            degraded = underexposed(rng, degraded)
    if rng.random() < (0.3 if task == "haze" else 0.1):
        degraded = degraded + 0.7 * rng.random() ** 1.5 * (clean - degraded)
    return _recoloured(rng, (degraded, clean)) if task == "haze" else (degraded, clean)


def _recoloured(rng: Random, pair: Pair) -> Pair:
    """Vary a real pair's tint and exposure.

    The real haze sets are all bluish smoke. Left so, they teach that blue is haze, and
    skies turn brown.
    """
    balance = np.exp(rng.normal(0, 0.035, 3) + rng.normal(0, 0.08))
    mix = np.diag(balance)
    if rng.random() < 0.2:
        mix = mix[rng.permutation(3)]
    if rng.random() < 0.3:
        mix += rng.uniform(0, 0.6) * (mix.mean(0) - mix)
    degraded, clean = (
        np.minimum(cv2.transform(picture, mix), 1, dtype=np.float32) for picture in pair
    )
    return degraded, clean
