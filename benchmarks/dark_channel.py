"""The peer: a dark channel prior (He, Sun and Tang), as fast as OpenCV makes it.

It estimates at 1/8 size, refines with a guided filter and applies in 8 bits. Its
full-size buffers are kept between calls. Left to glibc, they are handed back to the
system in some runs and not in others, and clearing new pages then triples its time.
"""

from functools import cache

import cv2
import numpy as np

from unmurk.correction.recycling import recycled

_PATCH = np.ones((5, 5), np.uint8)
_WINDOW = (15, 15)


@cache
def _kept(*shape: int) -> np.ndarray:
    return np.empty(shape, np.uint8)


def dark_channel_prior(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    small = picture
    for _ in range(3):
        half = _kept(round(len(small) / 2), round(small.shape[1] / 2), 3)
        small = cv2.resize(small, None, half, 0.5, 0.5, cv2.INTER_AREA)
    red, green, blue = cv2.split(small)
    dark = cv2.erode(cv2.min(cv2.min(red, green), blue), _PATCH)
    _, _, _, (column, row) = cv2.minMaxLoc(dark)
    airlight = tuple(float(value) for value in small[row, column])
    rough = 1 - dark.astype(np.float32) * (0.95 / max(1, *airlight))

    grey = green.astype(np.float32) / 255
    grey_mean, rough_mean = cv2.blur(grey, _WINDOW), cv2.blur(rough, _WINDOW)
    covariance = cv2.blur(grey * rough, _WINDOW) - grey_mean * rough_mean
    slope = covariance / (cv2.blur(grey * grey, _WINDOW) - grey_mean**2 + 1e-3)
    intercept = cv2.blur(rough_mean - slope * grey_mean, _WINDOW)
    transmission = np.maximum(cv2.blur(slope, _WINDOW) * grey + intercept, 0.125)

    # out = x - (A - x) * (1 / t - 1), with the gain in 5 fractional bits.
    gain = cv2.convertScaleAbs(32 / transmission - 32)
    gain = cv2.resize(gain, (width, height), _kept(height, width))
    gain = cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB, _kept(height, width, 3))
    depth = cv2.subtract((*airlight, 0), picture, recycled(picture.shape, np.uint8))
    cv2.multiply(depth, gain, depth, 1 / 32)
    return cv2.subtract(picture, depth, depth)
