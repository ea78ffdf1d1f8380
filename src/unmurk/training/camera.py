"""What cameras and codecs do to a picture on its way to a file."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from unmurk.training.scenes import Bytes, Picture, Random


def as_floats(pixels: Bytes) -> Picture:
    return np.multiply(pixels, 1 / 255, dtype=np.float32)


def as_bytes(picture: Picture) -> Bytes:
    return np.asarray(cv2.addWeighted(picture, 255, picture, 0, 0, dtype=cv2.CV_8U))


@cache
def _noise_bank(length: int) -> Picture:
    return np.random.default_rng(0).standard_normal(length, np.float32)


def white_noise(rng: Random, shape: tuple[int, ...]) -> Picture:
    """Return unit Gaussian noise, cut from a bank: drawing it anew is far slower."""
    count = int(np.prod(shape))
    bank = _noise_bank(max(2**22, 2 ** (count.bit_length() + 1)))
    start = int(rng.integers(len(bank) - count))
    return bank[start : start + count].reshape(shape)


def record(
    rng: Random, picture: Picture, *, noise: float = 0.008, compression: float = 0.4
) -> Picture:
    """Round to 8 bits, at times after sensor noise and before JPEG compression."""
    if noise and rng.random() < 0.4:
        picture = picture + rng.uniform(0, noise) * white_noise(rng, picture.shape)
    pixels = as_bytes(picture)
    if rng.random() < compression:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))]
        _, encoded = cv2.imencode(".jpg", pixels, quality)
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)
    return as_floats(pixels)


def smear(rng: Random, picture: Picture) -> Picture:
    """Add the faint streaks and patches of tint that video codecs leave in a sky."""
    height, width = picture.shape[:2]
    cells = (max(2, side // int(rng.integers(4, 28))) for side in (height, width))
    patches = rng.normal(0, rng.uniform(0.001, 0.005), (*cells, 3)).astype(np.float32)
    method = cv2.INTER_LINEAR if rng.random() < 0.6 else cv2.INTER_NEAREST
    return np.asarray(
        picture + cv2.resize(patches, (width, height), None, 0, 0, method)
    )


def streamed(rng: Random, picture: Picture) -> Picture:
    """Smear a picture as much as video at a low rate is."""
    return record(rng, smear(rng, smear(rng, picture)), noise=0, compression=0.7)


def stamp(rng: Random, pictures: Sequence[Picture]) -> list[Picture]:
    """Give pictures the same black border, or banner of text, as recorders do.

    Without these, one line of true black convinces a model that there is no haze.
    """
    height, width = pictures[0].shape[:2]
    ink = np.ones((height, width), np.uint8)
    if rng.random() < 0.5:
        top, bottom, left, right = rng.integers(-3, 7, 4).clip(0)
        ink[:] = 0
        ink[top : height - bottom, left : width - right] = 1
    else:
        depth = int(height * rng.uniform(0.03, 0.1)) + 1
        top = rng.choice([0, height - depth, height - 2 * depth])
        left = int(width * rng.uniform(0, 0.7) * (rng.random() < 0.5))
        ink[top : top + depth, left : width - left // 4] = 0
        text = " ".join(map(str, rng.integers(10**4, size=rng.integers(1, 9))))
        corner = left + 4, int(top + 0.8 * depth)
        cv2.putText(ink, text, corner, cv2.FONT_HERSHEY_PLAIN, depth / 18, 255)
    shade = as_floats(ink[..., None])
    return [np.where(ink[..., None] == 1, picture, shade) for picture in pictures]
