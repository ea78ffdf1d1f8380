"""Random views of the training pictures, and batches of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from unmurk.correction.resample import Size
from unmurk.training.camera import as_bytes, as_floats
from unmurk.training.scenes import Bytes, Photo, Picture, Random, resized

Pair = tuple[Picture, Picture]


@dataclass(frozen=True)
class Window:
    """A part of a picture, in fractions of its sides, perhaps mirrored."""

    top: float
    left: float
    height: float
    width: float
    mirrored: bool

    @classmethod
    def random(
        cls, rng: Random, source: Sequence[int], size: Size, zoom: float
    ) -> "Window":
        """Choose a window of about `size`'s shape, `zoom` of the largest that fits."""
        stretch = size[0] / size[1] * source[1] / source[0]
        stretch *= math.exp(rng.uniform(-0.2, 0.2))
        height, width = zoom * min(1, stretch), zoom * min(1, 1 / stretch)
        # Enlarging would soften the detail and noise that models must learn to tell.
        height = max(height, min(1, size[0] / source[0]))
        width = max(width, min(1, size[1] / source[1]))
        top, left = rng.uniform(0, 1 - height), rng.uniform(0, 1 - width)
        return cls(top, left, height, width, bool(rng.integers(2)))

    def of(self, picture: Bytes | Picture) -> np.ndarray:
        rows, columns = picture.shape[:2]
        top, left = int(self.top * rows), int(self.left * columns)
        part = picture[
            top : top + max(1, round(self.height * rows)),
            left : left + max(1, round(self.width * columns)),
        ]
        return cv2.flip(part, 1) if self.mirrored else part

    def pixels(self, pixels: Bytes, size: Size) -> Bytes:
        part = self.of(pixels)
        if len(part) > 2 * size[0]:
            part = cv2.pyrDown(part)
        return np.asarray(cv2.resize(part, size[::-1]), np.uint8)


@dataclass(frozen=True)
class Framing:
    """The size of a view, and how often it shows a source's own pixels, unresized."""

    size: Size
    unresized_share: float = 0.0

    def window(self, rng: Random, source: Sequence[int]) -> Window:
        zoom = 0 if rng.random() < self.unresized_share else rng.uniform(0.55, 1)
        # Most pictures are used whole, so the widest views come most often.
        return Window.random(rng, source, self.size, min(1, 1.12 * zoom))

    def of_photo(self, rng: Random, photo: Photo) -> Pair:
        """Return a part of a photograph, and its layout."""
        window, (height, width) = self.window(rng, photo.pixels.shape), self.size
        layout = resized(window.of(photo.layout), height // 2, width // 2)
        return as_floats(window.pixels(photo.pixels, self.size)), layout

    def of_pair(self, rng: Random, pair: tuple[Bytes, Bytes]) -> tuple[Bytes, Bytes]:
        """Return the same part of both pictures."""
        window = self.window(rng, pair[0].shape)
        return window.pixels(pair[0], self.size), window.pixels(pair[1], self.size)

    def sideways(self, rng: Random, pair: tuple[Bytes, Bytes]) -> tuple[Bytes, Bytes]:
        """As `of_pair`, with rows for columns."""
        first, second = replace(self, size=self.size[::-1]).of_pair(rng, pair)
        return np.asarray(cv2.transpose(first)), np.asarray(cv2.transpose(second))


def packed(pictures: Sequence[Picture]) -> Tensor:
    """Stack pictures as bytes, (N, H, W, 3), in which form they travel cheaply."""
    return torch.from_numpy(np.stack([as_bytes(picture) for picture in pictures]))


def unpacked(pixels: Tensor) -> Tensor:
    """Turn `packed` pictures into (N, 3, H, W) from 0 to 1."""
    return pixels.permute(0, 3, 1, 2).contiguous() / 255


def as_batch(picture: Picture, device: torch.device) -> Tensor:
    return unpacked(packed([picture]).to(device))
