"""Made-up depth for clean photographs, so that synthetic haze follows their content."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import felzenszwalb

# Float32 from 0 to 1. NumPy's stubs widen that at each sum, so it is not spelt out.
Picture = NDArray[Any]
Bytes = NDArray[np.uint8]
Random = np.random.Generator

_LAYOUT_WIDTH = 160


@dataclass
class Photo:
    """A clean RGB photograph."""

    pixels: Bytes

    @cached_property
    def has_sky(self) -> bool:
        return bool(self.layout[..., 0].mean() > 0.05)

    @cached_property
    def layout(self) -> Picture:
        """A small map of three channels: sky, object footing and object identity.

        Footing is how high in the picture the object under a pixel starts, which for
        things that stand on the ground tells their distance.
        """
        height, width = self.pixels.shape[:2]
        size = _LAYOUT_WIDTH, max(8, _LAYOUT_WIDTH * height // width)
        small = cv2.resize(self.pixels, size, interpolation=cv2.INTER_AREA)
        objects = felzenszwalb(small, scale=250, sigma=0.6, min_size=120)
        lowest = np.zeros(objects.max() + 1)
        np.maximum.at(lowest, objects, np.indices(objects.shape)[0] / size[1])
        identity = np.random.default_rng(0).random(len(lowest))
        channels = [_sky(small), 1 - lowest[objects], identity[objects]]
        return np.dstack(channels).astype(np.float32)


def _sky(small: NDArray[Any]) -> NDArray[Any]:
    """Mark the smooth, bright or blue regions that reach the top of the picture."""
    colour = small.astype(np.float32) / 255
    red, green, blue = cv2.split(colour)
    roughness = cv2.morphologyEx(colour, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(2)
    sky_coloured = (blue > 0.45) & (blue > red - 0.06) & (blue > green - 0.06)
    candidates = (sky_coloured & (roughness < 0.07)).astype(np.uint8)
    _, regions = cv2.connectedComponents(candidates, connectivity=4)
    labels, counts = np.unique(regions[:3], return_counts=True)
    sky = np.isin(regions, labels[(labels > 0) & (counts > 15)]).astype(np.uint8)
    if sky[-len(sky) // 8 :].mean() > 0.2:
        return np.zeros_like(sky)  # A backdrop or a wall: it reaches the ground.
    grown: NDArray[Any] = cv2.dilate(sky, np.ones((5, 5))) * sky_coloured
    return grown


def resized(picture: NDArray[Any], height: int, width: int) -> Picture:
    return np.asarray(cv2.resize(picture, (width, height)), np.float32)


def half_grey(picture: Picture) -> Picture:
    """Return the picture in grey, at the size that weather is made at."""
    small = resized(picture, *(max(1, side // 2) for side in picture.shape[:2]))
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.float32)


def spread_over(picture: Picture, field: Picture) -> Picture:
    """Enlarge a field of one channel to a picture's size and channels."""
    return np.asarray(cv2.merge([resized(field, *picture.shape[:2])] * 3), np.float32)


def lifted(picture: Picture, lift: float) -> Picture:
    """Brighten the shadows `lift` times, and leave black and white as they are."""
    return picture * lift / (1 + (lift - 1) * picture)


def smooth_noise(rng: Random, height: int, width: int, cells: int) -> Picture:
    """Return noise of about unit spread, with `cells` bumps along each side."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(
        cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), np.float32
    )


def snap_to_edges(field: Picture, guide: Picture, radius: int) -> Picture:
    """Move a field's steps onto a grey picture's edges, with a guided filter."""

    def mean(values: Picture) -> Picture:
        return np.asarray(cv2.blur(values, (2 * radius + 1,) * 2), np.float32)

    guide_mean, field_mean = mean(guide), mean(field)
    variance = mean(guide * guide) - guide_mean**2
    slope = (mean(guide * field) - guide_mean * field_mean) / (variance + 2e-3)
    snapped: Picture = mean(slope) * guide + mean(field_mean - slope * guide_mean)
    return snapped


def random_depth(rng: Random, layout: Picture) -> Picture:
    """Return a plausible depth map for a layout, from 0 (near) to about 1 (far)."""
    height, width = layout.shape[:2]
    rows = np.linspace(1, 0, height, dtype=np.float32)[:, None]
    columns = np.linspace(0, 1, width, dtype=np.float32)
    sky, footing, identity = np.moveaxis(layout, 2, 0)
    horizon = max(0.3, 1 - float(sky.mean()))
    across = np.abs(columns - rng.uniform(0.2, 0.8))
    street = -np.maximum(across, np.abs(rows - rng.uniform(0.4, 0.7)))
    cues = [
        np.minimum(rows, horizon),
        footing,
        0.5 * identity,
        2 * street,
        0.2 * smooth_noise(rng, height, width, int(rng.integers(2, 6))),
    ]
    weights = rng.dirichlet([1.6, 0.9, 0.35, 0.4, 0.6]).tolist()
    depth = np.zeros((height, width), np.float32)
    for weight, cue in zip(weights, cues, strict=True):
        depth += weight * cue
    depth = (depth - depth.min()) / (np.ptp(depth) + 1e-6)
    curved: Picture = depth ** rng.uniform(0.8, 2.2)
    return curved
