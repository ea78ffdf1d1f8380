"""Fused CPU kernels. Each is tested against its torch form."""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# No kernel is parallel in itself: numba's default threading layer does not survive
# being entered from two threads. They release the GIL and run on a plain pool.
kernel = njit(cache=True, nogil=True, fastmath={"contract"})


@kernel
def _neighbours(position: int, fine: int, coarse: int) -> tuple[int, int, np.float32]:
    """Return the two coarse samples around a fine one, and the second's weight."""
    at = min(max((position + 0.5) * coarse / fine - 0.5, 0.0), coarse - 1.0)
    before = int(at)
    return before, min(before + 1, coarse - 1), np.float32(at - before)


@kernel
def resize_adjoint(gradient: Floats, out: Floats) -> None:
    """Carry a plane's gradient back through a bilinear resize."""
    height, width = gradient.shape
    columns = np.zeros((len(out), width), np.float32)
    for y in range(height):
        above, below, weight = _neighbours(y, height, len(out))
        for row, share in ((above, np.float32(1) - weight), (below, weight)):
            for x in range(width):
                columns[row, x] += share * gradient[y, x]
    out[:] = 0
    for x in range(width):
        left, right, weight = _neighbours(x, width, out.shape[1])
        for y in range(len(out)):
            share = weight * columns[y, x]
            out[y, left] += columns[y, x] - share
            out[y, right] += share


# Pictures come as one flat buffer and a row stride. Decoders pad their rows, and numba
# would not vectorise over a 2-D array that it cannot prove contiguous.


@kernel
def shrink_rows(
    source: NDArray[Any],
    stride: int,
    height: int,
    width: int,
    out: Floats,
    first: int,
    last: int,
) -> None:
    """Fill rows `first` to `last` of `out`, (C, h, w), with area means of a picture."""
    channels, small_height, small_width = out.shape
    length = width * channels
    tall, wide = height / small_height, width / small_width
    sums = np.zeros(length + channels, np.float32)
    edges = np.arange(small_width + 1) * width / small_width
    cells = edges.astype(np.uint64)
    parts = (edges - cells).astype(np.float32)
    cells *= np.uint64(channels)
    for row in range(first, last):
        top, bottom = row * tall, (row + 1) * tall
        sums[:] = 0
        for y in range(int(top), min(math.ceil(bottom), height)):
            weight = np.float32((min(y + 1, bottom) - max(y, top)) / (tall * wide))
            line = source[y * stride : y * stride + length]
            for x in range(length):
                sums[x] += weight * np.float32(line[x])
        for channel in range(channels):
            samples = sums[channel:]
            means = out[channel, row]
            used = np.float32(0)
            for column in range(small_width):
                at, end = cells[column], cells[column + 1]
                total = -used
                while at < end:
                    total += samples[at]
                    at += np.uint64(channels)
                used = parts[column + 1] * samples[end]
                means[column] = total + used


@kernel
def _widen(
    row: Floats, lefts: NDArray[np.uint32], weights: Floats, step: int, out: Floats
) -> None:
    rights = row[step:]
    for x in range(len(out)):
        left = row[lefts[x]]
        out[x] = left + weights[x] * (rights[lefts[x]] - left)


@kernel
def correct_rows(
    source: NDArray[Any],
    stride: int,
    out: NDArray[Any],
    out_stride: int,
    height: int,
    width: int,
    gain: Floats,
    offset: Floats,
    limits: tuple[float, float, float],
    first: int,
    last: int,
) -> None:
    """Write rows `first` to `last` of `up(gain) * source + up(offset)`, clipped.

    `gain` is (h, w) and `offset` (C, h, w). `limits` are black, white, and what to add
    before the cast to round. Samples that were past a limit may stay as far past it.
    """
    channels, small_height, small_width = offset.shape
    length = width * channels
    black, white, rounding = (
        np.float32(limits[0]),
        np.float32(limits[1]),
        np.float32(limits[2]),
    )
    lefts = np.empty(length, np.uint32)
    weights = np.empty(length, np.float32)
    for x in range(width):
        left, _, weight = _neighbours(x, width, small_width)
        for channel in range(channels):
            lefts[x * channels + channel] = left * channels + channel
            weights[x * channels + channel] = weight

    # Two field rows at a time are widened to the picture's width; each pixel row is
    # then a blend of them, which vectorises.
    small = np.zeros((2, (small_width + 1) * channels), np.float32)
    wide = np.empty((2, 2, length), np.float32)
    held = np.full(2, -1)
    for y in range(first, last):
        above, below, weight = _neighbours(y, height, small_height)
        for row in (above, below):
            if held[row % 2] != row:
                held[row % 2] = row
                for channel in range(channels):
                    for x in range(small_width):
                        small[0, x * channels + channel] = gain[row, x]
                        small[1, x * channels + channel] = offset[channel, row, x]
                _widen(small[0], lefts, weights, channels, wide[row % 2, 0])
                _widen(small[1], lefts, weights, channels, wide[row % 2, 1])
        gain_above, offset_above = wide[above % 2, 0], wide[above % 2, 1]
        gain_below, offset_below = wide[below % 2, 0], wide[below % 2, 1]
        line = source[y * stride : y * stride + length]
        result = out[y * out_stride : y * out_stride + length]
        for x in range(length):
            value = np.float32(line[x])
            scale = gain_above[x] + weight * (gain_below[x] - gain_above[x])
            shift = offset_above[x] + weight * (offset_below[x] - offset_above[x])
            new = scale * value + shift
            low = value if value < black else black
            high = value if value > white else white
            new = low if new < low else new
            new = high if new > high else new
            result[x] = new + rounding
