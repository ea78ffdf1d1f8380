"""Fused CPU kernels. Each is tested against its torch form."""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from unmurk.correction.ramp import LANES, write_ramp

Floats = NDArray[np.float32]
Pixel = tuple[int, ...]

# This many samples of four widened rows stay in the first-level cache.
_STRIP = 768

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
# would not vectorise over a 2-D array that it cannot prove contiguous. `pixel` is a
# tuple with an item for each channel, which makes their number known when compiling.


@kernel
def shrink_rows(
    source: NDArray[Any],
    stride: int,
    height: int,
    width: int,
    pixel: Pixel,
    out: Floats,
    first: int,
    last: int,
) -> None:
    """Fill rows `first` to `last` of `out`, (C, h, w), with area means of a picture."""
    channels = len(pixel)
    _, small_height, small_width = out.shape
    length = width * channels
    tall, wide = height / small_height, width / small_width
    sums = np.zeros(length + channels, np.float32)
    cells = np.empty(small_width + 1, np.uint64)
    parts = np.empty(small_width + 1, np.float32)
    for column in range(small_width + 1):
        cells[column] = column * width // small_width * channels
        parts[column] = column * width % small_width / small_width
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
    small: Floats, starts: NDArray[np.int64], weights: Floats, pixel: Pixel, out: Floats
) -> None:
    """Stretch an interleaved row. Each ramp writes over the last one's excess."""
    channels = len(pixel)
    for cell in range(len(starts) - 1):
        at = starts[cell]
        while at < starts[cell + 1]:
            write_ramp(out, weights, at, small, cell * channels, pixel)
            at += LANES - LANES % channels


@kernel
def correct_rows(
    source: NDArray[Any],
    stride: int,
    out: NDArray[Any],
    out_stride: int,
    height: int,
    width: int,
    pixel: Pixel,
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
    channels = len(pixel)
    _, small_height, small_width = offset.shape
    length = width * channels
    black, white = np.float32(limits[0]), np.float32(limits[1])
    rounding = np.float32(limits[2])
    starts = np.full(small_width + 1, length)
    weights = np.zeros(length + LANES, np.float32)
    reached = 0
    for x in range(width):
        left, _, weight = _neighbours(x, width, small_width)
        weights[x * channels : (x + 1) * channels] = weight
        starts[reached : left + 1] = x * channels
        reached = left + 1

    # Two field rows at a time are widened to the picture's width; each pixel row is
    # then a blend of them, which vectorises.
    small = np.zeros((2, small_width * channels + 2 * LANES), np.float32)
    wide = _aligned_rows(4, length + LANES)
    held = np.full(2, -1)
    y = first
    while y < last:
        above, below, _ = _neighbours(y, height, small_height)
        for row in (above, below):
            if held[row % 2] != row:
                held[row % 2] = row
                for x in range(small_width):
                    for channel in range(channels):
                        small[0, x * channels + channel] = gain[row, x]
                        small[1, x * channels + channel] = offset[channel, row, x]
                _widen(small[0], starts, weights, pixel, wide[row % 2])
                _widen(small[1], starts, weights, pixel, wide[row % 2 + 2])
        top = y
        while y < last and _neighbours(y, height, small_height)[0] == above:
            y += 1
        for start in range(0, length, _STRIP):
            end = min(start + _STRIP, length)
            gain_above, offset_above = (
                wide[above % 2, start:],
                wide[above % 2 + 2, start:],
            )
            gain_below, offset_below = (
                wide[below % 2, start:],
                wide[below % 2 + 2, start:],
            )
            for line_number in range(top, y):
                weight = _neighbours(line_number, height, small_height)[2]
                line = source[line_number * stride + start :]
                result = out[line_number * out_stride + start :]
                for x in range(end - start):
                    value = np.float32(line[x])
                    scale = gain_above[x] + weight * (gain_below[x] - gain_above[x])
                    shift = offset_above[x] + weight * (
                        offset_below[x] - offset_above[x]
                    )
                    new = scale * value + shift
                    # In this order, NaN comes out as it went in.
                    low = black if black < value else value
                    high = white if white > value else value
                    new = new if new > low else low
                    new = new if new < high else high
                    result[x] = new + rounding


@kernel
def _aligned_rows(count: int, length: int) -> Floats:
    """Return rows that start on cache lines, so that no vector load straddles two."""
    length += -length % LANES
    buffer = np.empty(count * length + LANES, np.float32)
    skip = -np.int64(buffer.ctypes.data // 4) % LANES
    return buffer[skip : skip + count * length].reshape(count, length)
