"""Training examples for each task: real pairs, varied, mixed with synthetic ones."""

from collections.abc import Sequence

import cv2
import numpy as np

from unmurk.correction.resample import Size
from unmurk.training.camera import record, smear, stamp
from unmurk.training.darkness import add_sensor_noise, darken
from unmurk.training.data import Library, Pair, view_of_pair, view_of_photo
from unmurk.training.haze import add_haze, reachable_target, with_fog_bank
from unmurk.training.rain import add_rain
from unmurk.training.scenes import Picture, Random

_REAL_SHARE = {"haze": 0.36, "rain": 0.33, "low-light": 0.55}


def example(rng: Random, library: Library, task: str, size: Size) -> Pair:
    """Return a degraded picture and its target. "clean" gives one picture twice."""
    pair: Sequence[Picture] = _plain_example(rng, library, task, size)
    if rng.random() < 0.05:  # Infrared and monochrome cameras.
        pair = [cv2.transform(picture, np.full((3, 3), 1 / 3)) for picture in pair]
    if rng.random() < 0.05:  # Fades. Only low light is to be brightened, black never.
        level = rng.uniform(0, 0.01) if task == "low-light" else rng.random() ** 1.5
        pair = [picture * level for picture in pair]
    if rng.random() < 0.12:
        pair = stamp(rng, pair)
    return pair[0], pair[1]


def _plain_example(rng: Random, library: Library, task: str, size: Size) -> Pair:
    if task != "clean" and library.sets(task) and rng.random() < _REAL_SHARE[task]:
        degraded, clean = view_of_pair(rng, library.real_pair(rng, task), size)
        if task == "low-light":
            degraded = degraded * float(np.exp(rng.normal(0.1, 0.25)))
            if rng.random() < 0.6:
                # Compression and resizing have smoothed away some of the real noise.
                degraded = add_sensor_noise(rng, degraded, rng.uniform(0, 0.008))
            return record(rng, degraded, noise=0, compression=0.1), clean
        if task == "haze":
            clean = reachable_target(degraded, clean)
            if rng.random() < 0.4:
                degraded, clean = degraded[::-1], clean[::-1]
            if rng.random() < 0.3:
                degraded, clean = with_fog_bank(rng, degraded, clean)
                degraded = record(rng, smear(rng, degraded))
        if rng.random() < 0.3:
            degraded += 0.7 * rng.random() ** 1.5 * (clean - degraded)
        return _recoloured(rng, (degraded, clean))
    photo = library.photo(rng)
    for _ in range(rng.integers(3) if task == "haze" else 0):
        # Most hazy footage has sky in it, and that is where mistakes show.
        photo = photo if photo.layout[..., 0].mean() > 0.05 else library.photo(rng)
    return synthetic_pair(rng, task, *view_of_photo(rng, photo, size))


def synthetic_pair(rng: Random, task: str, picture: Picture, layout: Picture) -> Pair:
    """Degrade a clean picture. Some get a mixture: rain in haze, or haze at dusk."""
    mixed = rng.random() < 0.1
    if task == "haze":
        hazy, target = add_haze(rng, _with_true_blacks(picture), layout)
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


def _recoloured(rng: Random, pair: Pair) -> Pair:
    """Vary a real pair's tint and exposure.

    The real haze sets are all bluish smoke. Left so, they teach that blue is haze, and
    skies turn brown.
    """
    balance = np.exp(rng.normal(0, 0.035, 3) + rng.normal(0, 0.08))
    mix = np.diag(balance)
    if rng.random() < 0.25:
        mix = mix[rng.permutation(3)]
    if rng.random() < 0.3:
        mix += rng.uniform(0, 0.6) * (mix.mean(0) - mix)
    degraded, clean = (
        np.minimum(cv2.transform(picture, mix), 1, dtype=np.float32) for picture in pair
    )
    return degraded, clean


def _with_true_blacks(picture: Picture) -> Picture:
    """Take out the slight veil of many clean photographs; it would teach timidity."""
    black = float(picture[::4, ::4].min())
    if black > 0.12:
        return picture  # No veil, but a scene with nothing dark in it.
    return (picture - black) * (1 / (1 - black))
