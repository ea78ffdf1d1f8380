"""Scenes that photographers seldom take, and on which a dehazer can do harm."""

import cv2
import numpy as np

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
from unmurk.training.views import Pair, Window


def restaged(rng: Random, scene: Picture, layout: Picture, share: float) -> Pair:
    """Return a scene and its layout, changed in `share` of the calls."""
    if rng.random() >= share:
        return scene, layout
    stagings = _close_up, _on_a_backdrop, _under_a_sky, _in_rare_light
    staging = stagings[rng.choice(4, p=[0.2, 0.25, 0.2, 0.35])]
    return staging(rng, scene, layout)


def _close_up(rng: Random, scene: Picture, layout: Picture) -> Pair:
    """Enlarge a small part, which may be little but sky or wall."""
    window = Window.random(rng, (16, 16), (1, 1), rng.uniform(0.3, 0.65))
    return (
        resized(window.of(scene), *scene.shape[:2]),
        resized(window.of(layout), *layout.shape[:2]),
    )


def _on_a_backdrop(rng: Random, scene: Picture, layout: Picture) -> Pair:
    """Keep a few things, on snow, sand, water or a wall."""
    height, width = layout.shape[:2]
    relief = np.zeros((height, width), np.float32)
    flatness = rng.choice([1, 1, 2, 4])
    for cells in (3, 8, 24, 70):
        bumps = smooth_noise(rng, height, width * flatness, cells)[:, :width]
        relief += 0.06 * cells**-0.3 * rng.random() ** 1.5 * bumps
    tint = 1 + rng.normal(0.015, 0.04) * np.array([-1, -0.2, 1])
    colour = (0.96 - 0.5 * rng.random() ** 2.5) * tint / tint.max()
    backdrop = np.minimum(spread_over(scene, 1 + relief) * colour.astype(np.float32), 1)

    grey = half_grey(scene)
    score = resized(layout[..., 2], *grey.shape[:2]) - rng.uniform(0, 1) * grey
    kept = score >= np.quantile(score[::3, ::3], rng.uniform(0.55, 0.95))
    cover = np.clip(2 * snap_to_edges(kept.astype(np.float32), grey, 1) - 0.5, 0, 1)
    things = with_true_blacks(scene).clip(0, 1)
    no_sky = layout * np.array([0, 1, 1], np.float32)
    return backdrop + spread_over(scene, cover) * (things - backdrop), no_sky


def _under_a_sky(rng: Random, scene: Picture, layout: Picture) -> Pair:
    """Cut the scene off at a line of hills or roofs, which is then known exactly."""
    height, width = scene.shape[:2]
    line = rng.uniform(0.15, 0.65) + sum(
        rng.uniform(0, 0.3) / cells * smooth_noise(rng, 1, width, cells)
        for cells in (4, 11, 40)
    )
    if rng.random() < 0.4:
        storey = int(rng.integers(8, 50))
        roofs = rng.normal(0, 0.07, width // storey + 1)
        line = line + roofs.repeat(storey)[:width]
    rows = np.linspace(0, 1, height)[:, None]
    is_sky = np.clip((line - rows) * height + 0.5, 0, 1).astype(np.float32)

    horizon = rng.uniform(0.6, 1) * (1 - rng.uniform(0, 0.15) * np.array([1, 0.6, 0]))
    zenith = horizon * (1 - 0.6 * rng.random() ** 2 * np.array([1, 0.65, 0.2]))
    if rng.random() < 0.2:
        horizon = horizon**0.3 * (1 - rng.uniform(0.2, 0.7) * np.array([0, 0.5, 1]))
    shades = zenith + np.minimum(rows / np.mean(line), 1) * (horizon - zenith)
    sky = resized(shades.astype(np.float32)[:, None], height, width)

    layout = layout.copy()
    layout[..., 0] = resized(is_sky, *layout.shape[:2])
    ground = resized(scene[height // 3 :], height, width)  # Without its own sky.
    return ground + spread_over(scene, is_sky) * (sky - ground), layout


def _in_rare_light(rng: Random, picture: Picture, layout: Picture) -> Pair:
    """Make a scene dull as a room, pale as snow or red as a sunset: all like haze."""
    light = rng.choice(["dull", "pale", "red"], p=[0.4, 0.3, 0.3])
    if light == "dull":
        daylight = np.exp(0.35 * smooth_noise(rng, 16, 16, 3)) * rng.uniform(0.55, 0.9)
        walls = cv2.transform(lifted(picture, rng.uniform(1, 4)), 0.4 * np.eye(3) + 0.2)
        return walls * spread_over(picture, np.minimum(daylight, 1)), layout
    if light == "pale":
        saturation = rng.uniform(0.2, 1)
        mix = saturation * np.eye(3) + (1 - saturation) / 3
        # Its shadows stay deep, as they do not in haze.
        deep = cv2.transform(with_true_blacks(picture), mix).clip(0, 1) ** 1.8
        return lifted(deep, rng.uniform(4, 16)) * rng.uniform(0.8, 1), layout
    warmth = rng.uniform(0.2, 0.7)
    # With red and blue swapped, a blue sky glows.
    mix = np.diag([1, 1 - 0.5 * warmth, 1 - warmth])[:, [2, 1, 0]]
    return np.asarray(cv2.transform(picture ** rng.uniform(1, 1.8), mix)), layout


def with_true_blacks(picture: Picture) -> Picture:
    """Take out the slight veil of many clean photographs; it would teach timidity."""
    black = float(picture[::4, ::4].min())
    if black > 0.12:
        return picture  # No veil, but a scene with nothing dark in it.
    return (picture - black) * (1 / (1 - black))
