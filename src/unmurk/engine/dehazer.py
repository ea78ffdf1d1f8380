"""Dehazing video one frame at a time, for a loop that the caller runs."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.steady import Steadiness, nudged
from unmurk.correction.surfaces import FrameSurface, PictureSurface
from unmurk.correction.workers import pool
from unmurk.engine.arrays import Device, Job, check_white_level, map_pictures
from unmurk.engine.dehazing import dehaze, haze_corrector
from unmurk.engine.devices import choose_device
from unmurk.engine.gpu_pictures import white_level_of
from unmurk.engine.loading import AnyPath
from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.pixels import Layout, find_white_level
from unmurk.settings import check_strength

# At such a rate little time would seem to pass, and the correction would lag.
_CLOCK_RATE = 1000


class Dehazer:
    """Dehazes a video's frames as they come, as steadily as `dehaze_video` does.

    Call it with each frame in turn. It never waits for a later frame. Use one for each
    video, from one thread at a time.

    Parameters
    ----------
    fps
        The frame rate, which times the arrays that come without `seconds`.
    bgr
        Arrays are in OpenCV's order of colours, in and out.

    The other parameters are as in `dehaze`.
    """

    def __init__(
        self,
        strength: float = 1.0,
        *,
        fps: float = 30.0,
        bgr: bool = False,
        device: Device = "auto",
        weights: AnyPath | None = None,
        white_level: float | None = None,
    ) -> None:
        if not 0 < _number(fps) < math.inf:
            raise UnmurkError(f"fps must be above 0, not {fps!r}")
        if fps >= _CLOCK_RATE:
            raise UnmurkError(
                f"fps must be below {_CLOCK_RATE}, not {fps!r}; OpenCV gives some "
                "streams' clock rate in place of it, so pass the rate that it plays at"
            )
        check_white_level(white_level)
        self._corrector = haze_corrector(weights, choose_device(device))
        self.strength = strength
        self._interval, self._is_bgr = 1 / float(fps), bgr
        self._device, self._white_level = device, white_level
        self.reset()

    @property
    def strength(self) -> float:
        """From 0 to 2. It may be changed between frames."""
        return self._strength

    @strength.setter
    def strength(self, strength: float) -> None:
        self._strength = check_strength(strength)

    def reset(self) -> None:
        """Forget the frames so far. A cut, or a change of size, needs no such call."""
        self._steadiness = Steadiness()
        self._format: Hashable = None
        self._seconds = -self._interval
        self._highest_white = 0.0

    def __call__(self, frame: Any, seconds: float | None = None) -> Any:
        """Return the next frame, dehazed, with its shape, dtype and kind.

        `frame` is one picture as `dehaze` takes it, or a `Frame`. `seconds` is its time
        on any clock. A time before the last starts afresh.
        """
        if isinstance(frame, Frame):
            format_ = frame.planes[0].shape, frame.coding, frame.orientation
            self._advance(format_, frame.seconds if seconds is None else seconds)
            return pool().submit(self._dehazed_planes, frame).result()
        picture = _one_picture(frame)
        self._advance((picture.shape, picture.dtype), seconds)
        if not self.strength:
            return dehaze(picture, 0)
        job = _Steadily(
            device=self._device, correction=self._correction, is_bgr=self._is_bgr
        )
        return map_pictures(job, picture, self._white_level or self._white_of(picture))

    def _advance(self, format_: Hashable, seconds: float | None) -> None:
        if seconds is None:
            seconds = self._seconds + self._interval
        if not math.isfinite(_number(seconds)):
            raise UnmurkError(f"seconds must be a number, not {seconds!r}")
        if format_ != self._format or seconds < self._seconds:
            self.reset()
        self._format, self._seconds = format_, float(seconds)

    def _white_of(self, picture: Any) -> float:
        """Never lower it, or each dark frame would pass for one of fewer bits."""
        find = white_level_of if isinstance(picture, Tensor) else find_white_level
        self._highest_white = max(self._highest_white, find(picture))
        return self._highest_white

    def _dehazed_planes(self, frame: Frame) -> Frame:
        if not self.strength:
            return frame
        surface = FrameSurface(frame, choose_device(self._device))
        return surface.corrected(self._correction(surface.guide))

    def _correction(self, guide: Tensor) -> Correction:
        correction = self._corrector(guide)
        nudge = self._steadiness.nudge(guide, correction, self._seconds)
        return nudged(correction, guide, nudge).scaled(self.strength)


@dataclass(frozen=True, kw_only=True)
class _Steadily(Job):
    correction: Callable[[Tensor], Correction]
    is_bgr: bool
    is_light = True

    def run(self, surface: PictureSurface, out: Any) -> None:
        if self.is_bgr and surface.colours == 3:
            found = self.correction(surface.guide.flip(1))
            surface.correct(Correction(found.gain, found.offset.flip(1)), out)
        else:
            surface.correct(self.correction(surface.guide), out)


def _number(value: object) -> float:
    return float(value) if isinstance(value, Real) else math.nan


def _one_picture(frame: Any) -> Any:
    if not hasattr(frame, "shape"):
        # OpenCV's `read` gives None at the end of a video.
        raise UnmurkError(f"a frame must be an array, not {type(frame).__name__}")
    if Layout.of(frame.shape).stack:
        raise UnmurkError(
            f"one frame is needed here, not a stack of shape {tuple(frame.shape)}"
        )
    return frame if isinstance(frame, Tensor) else np.asarray(frame)
