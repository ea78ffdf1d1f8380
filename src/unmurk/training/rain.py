"""Synthetic rain, from sparse bright streaks to dense drizzle and sleet."""

import math

import cv2
import numpy as np

from unmurk.training.camera import white_noise
from unmurk.training.scenes import Picture, Random, smooth_noise


def add_rain(rng: Random, scene: Picture) -> Picture:
    """Return the scene behind one to three curtains of rain."""
    height, width = scene.shape[:2]
    slant = float(np.clip(rng.normal(0, 0.33), -1, 1))
    style = rng.choice(["streaks", "sheets", "drops"], p=[0.81, 0.12, 0.07])
    draw = {"streaks": _streaks, "sheets": _sheets, "drops": _drops}[str(style)]
    rain = np.zeros((height, width), np.float32)
    for _ in range(rng.choice([1, 2, 3], p=[0.6, 0.3, 0.1])):
        lean = slant + rng.normal(0, 0.05)
        margin = math.ceil(abs(lean) * height) + 2
        upright = draw(rng, height, width + margin)
        shear = np.array([[1, lean, 1 + max(0, -lean * height)], [0, 1, 0]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rain += cv2.warpAffine(upright, shear, (width, height), flags=flags)
        draw = draw if rng.random() < 0.6 else _streaks
    if rng.random() < 0.3:
        rain *= np.exp(0.35 * smooth_noise(rng, height, width, 4))

    if style == "sheets" and rng.random() < 0.6:
        # A downpour takes much of the light.
        scene = cv2.pow(scene, rng.uniform(1.1, 1.8)) * rng.uniform(0.8, 1)
    cover = cv2.merge([np.minimum(rain, 1)] * 3).astype(np.float32)
    if rng.random() < (0.6 if style == "streaks" else 0.2):
        return np.asarray(np.minimum(scene + cover, 1))
    glint = 1.0 if rng.random() < 0.6 else rng.uniform(0.7, 1)
    return scene + cover * (glint - scene)


def _streaks(rng: Random, height: int, width: int) -> Picture:
    """Separate drops, each drawn out by the exposure."""
    is_close = rng.random() < 0.3
    length = _log_uniform(rng, 35, 130) if is_close else _log_uniform(rng, 10, 70)
    thickness = _log_uniform(rng, 0.6, 2.2) if is_close else _log_uniform(rng, 0.3, 1.3)
    cover = _log_uniform(rng, 0.03, 0.3) / (length * (0.6 + thickness))
    trails = np.zeros((height, width), np.float32)
    brightness = rng.uniform(0.2, 0.85)
    for stretch in (0.6, 1.3):
        drops = _scatter(rng, height, width, cover / 2)
        breadth = thickness * rng.uniform(0.7, 1.2)
        trails += _drawn_out(rng, drops, length * stretch, breadth)
    if rng.random() < 0.5:
        # A falling drop wobbles, so its trail glitters.
        glitter = cv2.blur(white_noise(rng, trails.shape), (2, int(rng.integers(3, 9))))
        trails *= np.maximum(1 + rng.uniform(0.4, 1.5) * glitter, 0)
    return trails * brightness


def _drops(rng: Random, height: int, width: int) -> Picture:
    """Rain caught by a short exposure, or sleet."""
    thickness = _log_uniform(rng, 0.5, 1.6)
    length = thickness * rng.uniform(3, 10)
    cover = _log_uniform(rng, 0.01, 0.12) / (length * 2 * thickness)
    drops = _scatter(rng, height, width, cover)
    return _drawn_out(rng, drops, length, thickness) * rng.uniform(0.3, 0.9)


def _sheets(rng: Random, height: int, width: int) -> Picture:
    """Drops too many to tell apart."""
    grain = rng.uniform(1, 3)
    coarse = white_noise(rng, (int(height / grain) + 1, int(width / grain) + 1))
    length = max(2, round(_log_uniform(rng, 8, 60) / grain))
    sheet = cv2.blur(cv2.blur(coarse, (1, length)), (1, length // 3 + 1))
    sheet = np.maximum(sheet * math.sqrt(length) - rng.uniform(-1.5, 1.2), 0)
    sheet = sheet * _log_uniform(rng, 0.04, 0.26)
    return np.asarray(cv2.resize(sheet, (width, height)), np.float32)


def _scatter(rng: Random, height: int, width: int, density: float) -> Picture:
    drops = np.zeros(height * width, np.float32)
    count = int(density * drops.size) + 1
    drops[rng.integers(drops.size, size=count)] = 0.15 + 0.85 * rng.random(count) ** 1.5
    return drops.reshape(height, width)


def _drawn_out(rng: Random, drops: Picture, length: float, thickness: float) -> Picture:
    along = np.hanning(round(length) + 3)[1:-1] ** rng.uniform(0.2, 1)
    across = cv2.getGaussianKernel(2 * math.ceil(2 * thickness) + 1, thickness)
    trails = cv2.sepFilter2D(drops, -1, across / across.max(), along)
    return np.asarray(trails, np.float32)


def _log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
