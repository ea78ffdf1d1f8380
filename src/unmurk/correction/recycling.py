"""Large arrays whose memory is used again once nothing refers to them.

The system takes as long to clear fresh pages for a picture as we take to correct it.
"""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_SMALLEST_BYTES = 2**18
_MOST_IDLE_BYTES = 128 * 2**20

# There is no lock, since the garbage collector can return a block at any moment.
_idle: dict[int, NDArray[np.uint8]] = {}


def recycled(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return what `np.empty` would."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SMALLEST_BYTES <= size <= _MOST_IDLE_BYTES:
        return np.empty(shape, dtype)
    block = _block_of(size)
    # The memoryview makes this array the base of every view, so it outlives them all.
    array = np.frombuffer(block.data, dtype)
    weakref.finalize(array, _keep, block).atexit = False
    return array.reshape(shape)


def _block_of(size: int) -> NDArray[np.uint8]:
    # The last one returned is the likeliest to be in a cache still.
    for key, block in reversed(_idle.copy().items()):
        if len(block) == size and _idle.pop(key, None) is not None:
            return block
    return np.empty(size, np.uint8)


def _keep(block: NDArray[np.uint8]) -> None:
    _idle[id(block)] = block
    room = _MOST_IDLE_BYTES
    for key, kept in reversed(_idle.copy().items()):
        room -= len(kept)
        if room < 0:
            _idle.pop(key, None)
