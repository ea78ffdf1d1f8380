"""Noticing pairs whose names do not say which half is which."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.media.stills import read_still
from unmurk.pixels import to_rgb_floats
from unmurk.training.matching import PathPair
from unmurk.training.pair_words import Words, words_of

_SIDE = 48
_MOST_COMPARED = 5
# Real pairs score from 0.7 up, and different views below 0.1.
_ALIKE = 0.4


def find_twins(pictures: list[Path]) -> PathPair | None:
    """Return an example, if most pictures have a namesake that shows the same view.

    Names alone prove nothing: every camera has an IMG_0001.
    """
    namesakes: defaultdict[Words, list[Path]] = defaultdict(list)
    for path in pictures:
        words = words_of(path.stem)
        numbers = tuple(word for word in words if word[0].isdecimal())
        namesakes[numbers or words].append(path)
    groups = [paths for paths in namesakes.values() if len(paths) > 1]
    if 2 * sum(map(len, groups)) <= len(pictures):
        return None
    some = groups[:: len(groups) // (_MOST_COMPARED + 1) + 1]
    twins = [(a, b) for a, *_, b in some if _edges(a) @ _edges(b) > _ALIKE]
    return twins[0] if 2 * len(twins) > len(some) else None


def _edges(path: Path) -> NDArray[np.float64]:
    """Return a unit vector that weather and exposure hardly turn."""
    still = read_still(path)
    grey = to_rgb_floats(still.pixels, still.white_level).mean(2)
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    edges = np.asarray(cv2.Laplacian(small, -1), np.float64).ravel()
    return edges / max(float(np.linalg.norm(edges)), 1e-9)
