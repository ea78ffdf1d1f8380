"""Synthetic low light: underexposure, backlight, and lamps at night."""

import cv2
import numpy as np

from unmurk.training.camera import white_noise
from unmurk.training.scenes import (
    Picture,
    Random,
    resized,
    smooth_noise,
    snap_to_edges,
)

_WELL_EXPOSED = 0.44


def darken(rng: Random, clean: Picture, layout: Picture) -> tuple[Picture, Picture]:
    """Return a dark, noisy picture and the target that a model should make of it."""
    height, width = clean.shape[:2]
    small = max(1, height // 2), max(1, width // 2)
    grey = cv2.cvtColor(resized(clean, *small), cv2.COLOR_RGB2GRAY).astype(np.float32)
    sky = np.clip(1.4 * snap_to_edges(resized(layout[..., 0], *small), grey, 2), 0, 1)
    glow = np.asarray(cv2.blur(grey, (3, 3)), np.float32)

    def full(field: Picture) -> Picture:
        return cv2.merge([resized(field, height, width)] * 3).astype(np.float32)

    # A dim photograph would teach leaving pictures dim.
    lift = float(np.clip(_WELL_EXPOSED / (grey.mean() + 1e-3), 1, 1.8)) ** 0.7
    target = clean * lift / (1 + (lift - 1) * clean)

    style = rng.choice(["underexposed", "backlit", "night"], p=[0.36, 0.28, 0.36])
    if style == "underexposed":
        level = float(np.exp(rng.uniform(np.log(0.05), np.log(0.5))))
        light = level * np.exp(rng.uniform(0, 0.25) * smooth_noise(rng, *small, 3))
    elif style == "backlit":
        level = rng.uniform(0.18, 0.55)
        bright = np.clip((glow - np.quantile(glow, rng.uniform(0.6, 0.95))) * 8, 0, 1)
        light = level + (1 - level) * np.maximum(sky, bright * (sky.mean() < 0.05))
    else:
        level = rng.uniform(0.12, 0.4)
        lamps = snap_to_edges(
            smooth_noise(rng, *small, int(rng.integers(3, 7))), grey, 5
        )
        lit = np.clip(0.35 * lamps + 2.5 * (glow - np.quantile(glow, 0.88)), 0, 1)
        light = level + (1 - level) * lit
        # What no lamp reaches is black at any exposure, and must stay so.
        unlit = np.clip(-rng.uniform(1, 3) * (lamps + rng.uniform(-0.3, 1.2)), 0, 1)
        unlit = np.maximum(unlit * (sky.mean() < 0.1), sky)
        target *= 1 - full(unlit)
        target += full(unlit) * (rng.uniform(0, 0.14) * rng.uniform(0.6, 1, 3)).astype(
            "f4"
        )
        light = light + unlit * (level - light)
        warmth = rng.uniform(0, 0.7) * (rng.random() < 0.6)
        target *= np.array([1, 1 - 0.4 * warmth, 1 - warmth], np.float32)

    dark = target * full(np.minimum(light, 1).astype(np.float32))
    if style == "underexposed":
        # Cameras' tone curves crush the shadows.
        dark *= 1 + rng.uniform(0, 0.6) * (target - 0.7)
    return add_sensor_noise(rng, dark, rng.uniform(0.002, 0.014)), target


def add_sensor_noise(rng: Random, picture: Picture, spread: float) -> Picture:
    """Add read and shot noise, partly smeared as demosaicing leaves it."""
    noise = white_noise(rng, picture.shape)
    if rng.random() < 0.6:
        sigma = rng.uniform(0.4, 0.9)
        noise = np.asarray(cv2.GaussianBlur(noise, (3, 3), sigma), np.float32)
        spread *= 1 + 1.3 * sigma
    shot = np.minimum(picture, 0.15) * rng.uniform(0, 8)
    return picture + noise * (spread * (0.6 + shot))
