"""Finding the black bars around a picture, which must be left as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.correction.samples import Samples, to_numpy

_PROBES = 48
_DARKEST_PICTURE = 3 / 255
# Codecs ring along a bar's edge, and odd sizes make one bar a little deeper.
_SLACK = 4

Region = tuple[slice, slice]


def picture_region(samples: Samples, black: float, white: float) -> Region:
    """Return the rows and columns of (H, W, C) samples that lie inside any bars."""
    height, width, _ = samples.shape
    limit = black + _DARKEST_PICTURE * (white - black)
    if not to_numpy(samples[0, 0, :3]).max() <= limit:
        return slice(0, height), slice(0, width)

    def is_black(probes: Samples) -> NDArray[Any]:
        return np.asarray(to_numpy(probes).max(axis=2) <= limit)

    rows = _between_bars(is_black(samples[:, :: width // _PROBES + 1, :3]))
    columns = _between_bars(is_black(samples[rows][:: height // _PROBES + 1, :, :3]).T)
    return rows, columns


def _between_bars(black: NDArray[np.bool_]) -> slice:
    """Tell bars from night sky: they come as an equal pair, with a straight edge."""
    count = len(black)
    ends = black, black[::-1]
    depths = [int(np.argmin(end.all(axis=1))) for end in ends]
    depth = max(depths)
    if min(depths) == 0 or not _SLACK < depth < count // 2 - _SLACK:
        return slice(0, count)
    # Subtitles may sit in a bar.
    paired = all(end[: depth - _SLACK].mean() > 0.75 for end in ends)
    if not (paired and any(end[depth + _SLACK].mean() < 0.4 for end in ends)):
        return slice(0, count)
    start, end = (own if depth - own <= _SLACK else depth for own in depths)
    return slice(start, count - end)
