"""How one frame follows from the last: coarse motion, and cuts."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from unmurk.correction.resample import shrink

Sketch = NDArray[np.float32]

_HEIGHT, _WIDTH = 54, 96
_GRID = np.indices((_HEIGHT, _WIDTH), np.float32)[::-1].transpose(1, 2, 0).copy()
# Mismatch is judged against the picture's contrast, since all fog looks much alike.
_MISMATCH = 0.3
_LEAST_CONTRAST = 0.01
_TRUST_AT_A_CUT = 0.42


def sketch(batch: Tensor) -> Sketch:
    """Return a (1, C, h, w) field as a tiny (rows, columns, C) array."""
    return as_sketch(sketch_field(batch))


def sketch_field(batch: Tensor) -> Tensor:
    """Return the field at a sketch's size, still on its device."""
    return shrink(batch, (_HEIGHT, _WIDTH))


def as_sketch(small: Tensor) -> Sketch:
    return np.ascontiguousarray(small[0].numpy(force=True).transpose(1, 2, 0))


@dataclass(frozen=True)
class Motion:
    """Where each place was a frame ago, and how well it matches, from 0 to 1."""

    origins: Sketch
    trust: Sketch

    def follow(self, earlier: Sketch) -> Sketch:
        """Move a sketch of the last frame to where its content is now."""
        return _warp(earlier, self.origins)

    def follow_camera(self, earlier: Sketch) -> Sketch:
        """Move a sketch as the whole picture moved, so that no object drags on it."""
        shift = np.median((self.origins - _GRID)[::4, ::4], axis=(0, 1))
        return _warp(earlier, _GRID + shift)


class Tracker:
    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._last: tuple[Sketch, NDArray[np.uint8]] | None = None

    def track(self, picture: Sketch) -> Motion | None:
        """Take the next frame's RGB sketch. Return None where a shot begins."""
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        contrast = max(float(grey.std()), _LEAST_CONTRAST)
        stretched = np.clip((grey - grey.mean()) * (50 / contrast) + 128, 0, 255)
        last, self._last = self._last, (picture, stretched.astype(np.uint8))
        if last is None:
            return None
        flow = self._flow.calc(self._last[1], last[1], None)  # type: ignore[call-overload]
        origins = _GRID + flow
        # Fades and changes of exposure are not cuts.
        exposure = float(
            np.clip((picture.mean() + 1e-3) / (last[0].mean() + 1e-3), 0.45, 2.2)
        )
        change = picture - exposure * _warp(last[0], origins)
        error = cv2.cvtColor(change * change, cv2.COLOR_RGB2GRAY)
        trust = np.exp(error * (-1 / (_MISMATCH * contrast) ** 2))
        if trust.mean() < _TRUST_AT_A_CUT:
            return None
        # But what was done to a far brighter or darker frame is no guide to this one.
        trust *= math.exp(-((math.log(exposure) / 0.06) ** 2))
        return Motion(origins, trust[..., None].astype(np.float32))


def spread(values: Sketch, weights: Sketch, reach: int) -> Sketch:
    """Return the weighted mean of the values within about `reach` of each place."""

    def smooth(field: Sketch) -> Sketch:
        return np.atleast_3d(cv2.blur(cv2.blur(field, (reach, reach)), (reach, reach)))

    return smooth(values * weights) / (smooth(weights) + np.float32(0.005))


def _warp(earlier: Sketch, origins: Sketch) -> Sketch:
    moved = cv2.remap(
        earlier, origins, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    return np.atleast_3d(moved)
