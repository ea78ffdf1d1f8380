"""Finding the black bars around a picture, which must be left as they are."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.correction.samples import Samples, to_numpy

_PROBES = 48
_BLACK = 3 / 255
# A bar with no partner opposite must stand out more, or it could be a night's shadow.
_CLEARLY_LIT = 20 / 255
# Codecs ring for a few pixels along a bar's edge.
_RINGING = 8

Region = tuple[slice, slice]


def picture_region(samples: Samples, black: float, white: float) -> Region:
    """Return the rows and columns of (H, W, C) samples that lie inside any bars."""
    height, width, _ = samples.shape
    rows, columns = slice(0, height), slice(0, width)

    levels = partial(_levels, black=black, white=white)
    if not may_have_bars(samples, black, white):
        return rows, columns
    # Wide side bars hide the others until they are out of the way.
    for _ in range(2):
        inside = samples[:, columns]
        rows = _between_bars(levels(inside[:, :: inside.shape[1] // _PROBES + 1]))
        inside = samples[rows]
        columns = _between_bars(levels(inside[:: len(inside) // _PROBES + 1]).T)
    return rows, columns


def may_have_bars(pictures: Samples, black: float, white: float) -> NDArray[np.bool_]:
    """Tell, for each of (..., H, W, C) pictures, whether its corners leave it open."""
    down, across = (max(1, side - 1) for side in pictures.shape[-3:-1])
    corners = _levels(pictures[..., ::down, ::across, :], black, white)
    return np.asarray(np.fmin(corners[..., 0, 0], corners[..., -1, -1]) <= _BLACK)


def _levels(probes: Samples, black: float, white: float) -> NDArray[Any]:
    values = to_numpy(probes)[..., :3].mean(axis=-1, dtype=np.float32)
    return np.asarray((values - black) / (white - black))


def _between_bars(lines: NDArray[Any]) -> slice:
    (start, start_step), (end, end_step) = _bar(lines), _bar(lines[::-1])
    paired = abs(start - end) <= _RINGING and min(start, end) > 0
    if not paired:
        start, end = (
            start * (start_step > _CLEARLY_LIT),
            end * (end_step > _CLEARLY_LIT),
        )
    return slice(start, len(lines) - end)


def _bar(lines: NDArray[Any]) -> tuple[int, float]:
    """Return the depth of a bar at the start of the lines, and the level past it."""
    # A low quantile looks past subtitles and a recorder's text.
    dim = np.sort(lines, axis=1)[:, lines.shape[1] // 3]
    depth = int(np.argmax(dim > _BLACK))
    edge = dim[depth : depth + _RINGING]
    level = float(edge.max())
    if not 0 < depth < len(lines) * 0.45 or not np.median(dim[:depth]) <= _BLACK / 2:
        return 0, 0
    rise = int(np.argmax(edge > level / 3))
    depth += rise
    # Night sky ends in a ragged line, or fades. A bar's edge is straight and sharp.
    before, after = lines[max(0, depth - 2)], lines[min(depth + 1, len(lines) - 1)]
    is_edge = np.mean(after > 2 * np.maximum(before, _BLACK / 2)) > 0.6
    return (depth, level) if is_edge else (0, 0)
