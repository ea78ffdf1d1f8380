"""The CPU kernel that training needs."""

import numpy as np
from numba import njit

from unmurk.correction.stretching import Floats, row_taps


@njit(cache=True, nogil=True, fastmath={"contract"})
def resize_adjoint(gradient: Floats, out: Floats) -> None:
    """Carry a plane's gradient back through a bilinear resize."""
    height, width = gradient.shape
    columns = np.zeros((len(out), width), np.float32)
    for y in range(height):
        above, below, weight = row_taps(y, len(out), height)
        for row, share in ((above, np.float32(1) - weight), (below, weight)):
            for x in range(width):
                columns[row, x] += share * gradient[y, x]
    out[:] = 0
    for x in range(width):
        left, right, weight = row_taps(x, out.shape[1], width)
        for y in range(len(out)):
            share = weight * columns[y, x]
            out[y, left] += columns[y, x] - share
            out[y, right] += share
