"""What cameras and codecs do to a picture on its way to a file."""

from functools import cache

import cv2
import numpy as np

from unmurk.training.scenes import Bytes, Picture, Random


def as_floats(pixels: Bytes) -> Picture:
    return np.multiply(pixels, 1 / 255, dtype=np.float32)


def as_bytes(picture: Picture) -> Bytes:
    return np.asarray(cv2.convertScaleAbs(np.maximum(picture, 0), alpha=255), np.uint8)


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
