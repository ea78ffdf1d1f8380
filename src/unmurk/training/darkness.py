"""Synthetic low light: underexposure, backlight, and lamps at night."""

from functools import partial

import cv2
import numpy as np

from unmurk.training.camera import white_noise
from unmurk.training.scenes import (
    Picture,
    Random,
    half_grey,
    lifted,
    resized,
    smooth_noise,
    snap_to_edges,
    spread_over,
)

_WELL_EXPOSED = 0.44


def darken(rng: Random, clean: Picture, layout: Picture) -> tuple[Picture, Picture]:
    """Return a dark, noisy picture and the target that a model should make of it."""
    grey, full = half_grey(clean), partial(spread_over, clean)
    small = grey.shape[0], grey.shape[1]
    sky = np.clip(1.4 * snap_to_edges(resized(layout[..., 0], *small), grey, 2), 0, 1)
    glow = np.asarray(cv2.blur(grey, (3, 3)), np.float32)

    # A dim photograph would teach leaving pictures dim.
    lift = float(np.clip(_WELL_EXPOSED / (grey.mean() + 1e-3), 1, 1.8)) ** 0.7
    target = lifted(clean, lift)

    style = rng.choice(["underexposed", "backlit", "night"], p=[0.2, 0.25, 0.55])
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
        if rng.random() < 0.55:
            lit = _floodlit(rng, glow, sky)
            target += full(lit) * (lifted(target, rng.uniform(1, 5)) - target)
            unlit = np.maximum(rng.uniform(0.75, 1) * (1 - lit), sky)
            light = np.ones_like(lit)
        night = _night_glow(rng, *clean.shape[:2])
        if rng.random() < 0.5:
            night = night * full(_around_lamps(rng, lit, sky))
        target += full(unlit) * (night - target)
        light = light + unlit * (level - light)
        warmth = rng.uniform(0, 0.7) * (rng.random() < 0.6)
        target *= np.array([1, 1 - 0.4 * warmth, 1 - warmth], np.float32)

    dark = target * full(np.minimum(light, 1).astype(np.float32))
    if style == "underexposed":
        # Cameras' tone curves crush the shadows.
        dark *= 1 + rng.uniform(0, 0.6) * (target - 0.7)
    return add_sensor_noise(rng, dark, rng.uniform(0.002, 0.014)), target


def _floodlit(rng: Random, grey: Picture, sky: Picture) -> Picture:
    """Pick a few things to be lit. With so little to go by, night looks like a room."""
    score = grey + 0.25 * smooth_noise(rng, len(grey), grey.shape[1], 4) - 2 * sky
    level = np.quantile(score[::2, ::2], 1 - 0.25 * rng.random() ** 2 - 0.004)
    return np.asarray(np.clip((score - level) * rng.uniform(10, 40), 0, 1), np.float32)


def _night_glow(rng: Random, height: int, width: int) -> Picture:
    """Return a night sky: black, or faintly and unevenly lit by a town."""
    colour = rng.uniform(0, 0.2) * rng.uniform(0.6, 1, 3)
    corners = colour * np.exp(rng.normal(0, 0.35, (3, 2, 1)))
    return resized(corners.astype(np.float32), height, width)


def _around_lamps(rng: Random, lit: Picture, sky: Picture) -> Picture:
    """Make the night brighter near what is lit, and leave the ground in silhouette."""
    coarse = cv2.resize(lit, (24, 18), interpolation=cv2.INTER_AREA)
    bloom = cv2.GaussianBlur(coarse, (0, 0), rng.uniform(1, 5))
    bloom = resized(bloom / (bloom.max() + 1e-3), *lit.shape[:2])
    ground = rng.uniform(0.1, 0.7)
    return (0.25 + rng.uniform(0.5, 1.5) * bloom) * (ground + (1 - ground) * sky)


def as_colourful(clean: Picture, dark: Picture) -> Picture:
    """Give a real pair's target nearly the colour that its dark picture has.

    Long exposures are often washed out to half of it, and would teach washing out.
    """
    seen, there = (
        cv2.resize(each, (32, 24), interpolation=cv2.INTER_AREA)
        for each in (dark, clean)
    )
    seen_grey, there_grey = (each.mean(2, keepdims=True) for each in (seen, there))
    floor = 0.03 * seen.mean() / (there.mean() + 1e-3) + 1e-4
    relit = (seen - seen_grey) * (there_grey + 0.03) / (seen_grey + floor)
    boost = np.clip(0.85 * relit.std() / ((there - there_grey).std() + 1e-3), 1, 2)
    mix = boost * np.eye(3) + (1 - boost) / 3
    return np.asarray(cv2.transform(clean, mix).clip(0, 1))


def add_sensor_noise(rng: Random, picture: Picture, spread: float) -> Picture:
    """Add read and shot noise, partly smeared as demosaicing leaves it."""
    noise = white_noise(rng, picture.shape)
    if rng.random() < 0.6:
        sigma = rng.uniform(0.4, 0.9)
        noise = np.asarray(cv2.GaussianBlur(noise, (3, 3), sigma), np.float32)
        spread *= 1 + 1.3 * sigma
    shot = np.minimum(picture, 0.15) * rng.uniform(0, 8)
    return picture + noise * (spread * (0.6 + shot))


def add_colour_noise(rng: Random, picture: Picture) -> Picture:
    """Add the finest speckle of colour, which lossless files keep and JPEG drops."""
    grey_share = rng.uniform(0.7, 1) / 3
    mix = rng.uniform(0.003, 0.008) * (np.eye(3) - grey_share)
    return np.asarray(picture + cv2.transform(white_noise(rng, picture.shape), mix))
