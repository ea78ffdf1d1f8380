"""Bilinear resampling inside kernels, with pixel centres aligned as in `resize`."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.correction.vectors import (
    LANES,
    RUN,
    inlined,
    lerp,
    load,
    loader,
    picked,
)

Floats = NDArray[np.float32]

_load_two = loader(2 * LANES)
_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    """Return an array that starts on a cache line, so that no vector straddles two."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start: int = -memory.ctypes.data % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)


def padded(length: int) -> int:
    """Return a row's length with room for the vectors that are read past its end."""
    return length + -length % LANES + 2 * LANES


def _position(index: Any, old: int, new: int) -> Any:
    """Return where a new sample lies among the old ones."""
    return np.minimum(np.maximum((index + 0.5) * old / new - 0.5, 0.0), old - 1.0)


position = inlined(_position)


def positions(old: int, new: int) -> NDArray[np.float64]:
    return np.asarray(_position(np.arange(new), old, new))


@lru_cache(maxsize=64)
def column_taps(old: int, new: int, channels: int = 1) -> Floats:
    """Say where each sample of a resized, interleaved row comes from.

    The rows are: where its vector's window on the old row starts; the lane of that
    window with its left neighbour; and the right neighbour's share.
    """
    length = new * channels
    samples = np.minimum(np.arange(length + -length % RUN), length - 1)
    at = positions(old, new)[samples // channels]
    left = np.floor(at) * channels + samples % channels
    start = left.reshape(-1, LANES).min(axis=1).repeat(LANES)
    taps = aligned_zeros((3, len(samples)))
    taps[:] = start, left - start, at % 1
    return taps


@inlined
def row_taps(y: int, old: int, new: int) -> tuple[int, int, np.float32]:
    """Return the two old rows around a new one, and the second's share."""
    at = position(y, old, new)
    above = int(at)
    return above, min(above + 1, old - 1), np.float32(at - above)


@inlined
def taps_at(taps: Floats, x: int) -> Any:
    return int(taps[0, x]), load(taps, (1, x)), load(taps, (2, x))


@inlined
def widened(row: Floats, column: Any, channels: int) -> Any:
    """Return a vector of a row that is made no shorter. `column` is from `taps_at`."""
    start, lanes, share = column
    left, right = load(row, start), load(row, start + channels)
    return lerp(picked(left, lanes), picked(right, lanes), share)


@inlined
def enlarged(planes: Floats, plane: int, row: Any, column: Any) -> Any:
    """Return a vector of a plane that is made no smaller. `row` is from `row_taps`."""
    (above, below, down), (start, lanes, across) = row, column
    left = lerp(
        load(planes, (plane, above, start)), load(planes, (plane, below, start)), down
    )
    right = lerp(
        load(planes, (plane, above, start + 1)),
        load(planes, (plane, below, start + 1)),
        down,
    )
    return lerp(picked(left, lanes), picked(right, lanes), across)


@inlined
def halved_row(rows: Floats, row: int, column: Any) -> Any:
    """Return a vector of a row that is made no less than half as long."""
    start, lanes, share = column
    left, right = _load_two(rows, (row, start)), _load_two(rows, (row, start + 1))
    return lerp(picked(left, lanes), picked(right, lanes), share)
